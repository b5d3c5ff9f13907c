//! What the pointer to a message stands for in C.

use super::value::{BadValue, LentData};
use crate::draft::Draft;
use xmitq_core::message::{Message, Oversized, Value};

/// A message during one call of a hook.
pub struct LentMessage {
    pub draft: Draft,
    writable: bool,
    /// The first misuse of a callback on this message.
    pub misuse: Option<String>,
    pub lent: LentData,
}

impl LentMessage {
    pub fn new(message: Message, writable: bool) -> Self {
        Self { draft: Draft::new(message), writable, misuse: None, lent: LentData::default() }
    }

    /// Returns the value to write, if the hook may write and the value is valid.
    pub fn check_write(
        &mut self,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<Option<Value>, &'static str> {
        if !self.writable {
            return Err("this hook is not allowed to change the message");
        }
        value.map_err(|error| match error {
            BadValue::Invalid(problem) => problem,
            BadValue::TooLong(len) => {
                self.draft.oversized = Some(Oversized::Body(len));
                "the value is too long"
            }
        })
    }

    /// Returns the first misuse, unless the message grew too large. Growing too large is the fault
    /// of one message and not of the exit, so the message is rejected and the channel stays open.
    pub fn take_misuse(&mut self) -> Option<String> {
        self.misuse.take().filter(|_| self.draft.oversized.is_none())
    }
}
