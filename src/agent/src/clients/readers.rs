//! What one client reads, so that a reload can take away its authority even while it waits.

use std::collections::BTreeMap;
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, DynamicQueueKind, Reason, Refusal, TopicPattern};
use xmitq_core::wire::command::{MAX_READERS, ReadFrom};
use xmitq_manager::Checked;

/// By the numbers that the client has given them.
#[derive(Default)]
pub struct Readers(BTreeMap<u32, Reader>);

enum Reader {
    Queue(Address),
    /// With any queue that it delivers to.
    Topic(TopicPattern, Option<Address>),
    /// The queue manager has closed it.
    Revoked(Refusal),
}

impl Reader {
    fn check(&self, may: impl Fn(Permission) -> Checked) -> Checked {
        match self {
            Self::Queue(address) => may(Permission::to_get(address)),
            Self::Topic(pattern, to) => {
                may(Permission::Subscribe(pattern))?;
                // The queue manager lets it deliver to no temporary queue but its own.
                let is_own = |to: &&Address| {
                    to.manager.is_none()
                        && to.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary)
                };
                to.iter().filter(|to| !is_own(to)).try_for_each(|to| may(Permission::Put(to)))
            }
            Self::Revoked(why) => Err(why.clone()),
        }
    }
}

impl Readers {
    pub fn open(
        &mut self,
        number: u32,
        from: &ReadFrom,
        may: impl Fn(Permission) -> Checked,
    ) -> Checked {
        let reader = match from {
            ReadFrom::Queue { address, .. } => Reader::Queue(address.clone()),
            ReadFrom::Topic(asked) => Reader::Topic(asked.topic.clone(), asked.queue.clone()),
        };
        reader.check(may)?;
        if self.0.len() >= MAX_READERS || self.0.contains_key(&number) {
            return Err(Reason::BadRequest.because(format!(
                "a connection may have {MAX_READERS} consumers, each with a number of its own"
            )));
        }
        self.0.insert(number, reader);
        Ok(())
    }

    pub fn close(&mut self, number: u32) {
        self.0.remove(&number);
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    /// One that has been refused stays so.
    pub fn check(&mut self, number: u32, may: impl Fn(Permission) -> Checked) -> Checked {
        let Some(reader) = self.0.get_mut(&number) else { return Ok(()) };
        reader.check(may).inspect_err(|why| *reader = Reader::Revoked(why.clone()))
    }
}
