//! Running a shared library in this process, be that the agent or a helper. All of the crate's `unsafe` is in here.
//!
//! A library is trusted to keep the contract of `exits/include/xmitq_exit.h`. What can
//! be checked all the same (null pointers, lengths, answers) is checked.

mod draft;
mod host;
mod instance;
mod load;
mod process;
mod value;

pub use instance::Instance;
pub use load::{Loaded, load};
pub use process::{Counter, leave_stopping_to_agent, print_by_lines};

use xmitq_exit::abi;
