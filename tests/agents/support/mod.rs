//! The tools that every test is written with. They make agents and drive them as a user would.
//!
//! Most tests begin in one of two ways:
//!
//! - [`Pair::new`] runs `xmitq init` for two agents, LONDON and PARIS, with a channel each way.
//! - [`Net::new`] makes any number of agents, with no channels.
//!
//! A test then edits the configuration files, starts the agents, and runs commands:
//!
//! ```ignore
//! let pair = Pair::new();
//! pair.paris.add_keys("INBOX", "max_depth = 1");
//! let pair = pair.started();
//! pair.send("a\nb\n");
//! pair.london.await_state("paused", &["queue_full"]);
//! ```
//!
//! Each agent has its own temporary folder and loopback port, so tests run in parallel. A test
//! polls for the state that it expects, and does not sleep. Dropping an [`Agent`] kills its
//! process, and prints the end of its log if the test has failed.

mod agent;
mod checks;
mod command;
mod data;
mod disk;
mod library;
mod line;
mod load;
mod net;
mod pair;
mod port;
mod process;
mod proxy;
pub mod raw;

pub use agent::{Agent, CHANNEL, RETURN_CHANNEL, start_all};
pub use checks::{TIMEOUT, assert_has, assert_root, until};
pub use command::{CommandResult, spawn, xmitq};
pub use data::{bodies, exit_with_key, numbered_lines, random_bytes, reasons, sha256};
pub use disk::Disk;
pub use library::{compile, compile_faulty_exit};
pub use line::{Line, LineState};
pub use load::{Load, stored_and_unknown};
pub use net::Net;
pub use pair::Pair;
pub use port::reserve_port;
pub use process::Process;
pub use proxy::{Faults, Proxy, Tamper};
