//! Running a shared library in this process, be that the agent or a helper.
//!
//! A library is trusted to keep the contract of `exits/include/xmitq_exit.h`, or of `mqi/include/cmqxc.h`. What can
//! be checked all the same (null pointers, lengths, answers) is checked.

mod counter;
mod draft;
mod host;
mod ibm;
mod instance;
mod load;
mod value;

pub use counter::Counter;
pub use ibm::Mention;
pub use load::{Loaded, load};

use super::{Answer, Answered, Exit, Hook, Verdict};
use bytes::Bytes;
use xmitq_core::message::Message;
use xmitq_exit::abi;

/// An instance of a library. A helper gives it a batch item by item, so that it can count the calls.
pub(super) trait Hosted: Exit {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> Answered<Answer<Verdict<Bytes>>>;

    fn message(&mut self, message: Message) -> Answered<Answer<Verdict<Message>>>;
}
