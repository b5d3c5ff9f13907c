//! Running a shared library in this process, be that the agent or a helper.
//!
//! A library is trusted to keep the contract of `exits/include/xmitq_exit.h`. What can
//! be checked all the same (null pointers, lengths, answers) is checked.

mod counter;
mod draft;
mod host;
mod instance;
mod load;
mod value;

pub use counter::Counter;
pub use instance::Instance;
pub use load::{Loaded, load};

use xmitq_exit::abi;
