//! Whether a queue and the disk have room for more messages.

use super::QueueSet;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::stage::Stage;
use xmitq_core::message::text::size;
use xmitq_core::message::{Content, Name, Reason};

/// Puts are refused below this much free disk, because gets and channels need some disk space to
/// remove messages.
pub const DISK_RESERVE: u64 = 64 << 20;
/// Dead letters may use some of the reserve, but not what the store needs to remove messages.
pub const DEAD_LETTER_RESERVE: u64 = 16 << 20;

/// The number and size of the messages that a put adds to each of its targets.
#[derive(Clone, Copy)]
pub struct Load {
    pub messages: u64,
    pub largest_body: usize,
    pub bytes: u64,
}

impl Load {
    pub const ONE_EMPTY_MESSAGE: Self = Self { messages: 1, largest_body: 0, bytes: 0 };

    pub fn from_contents<'a>(contents: impl IntoIterator<Item = &'a Content>) -> Self {
        let mut load = Self { messages: 0, largest_body: 0, bytes: 0 };
        for content in contents {
            load.messages += 1;
            load.largest_body = load.largest_body.max(content.body().len());
            load.bytes += content.encoded().len() as u64;
        }
        load
    }

    /// Checks that storing this would leave [`DISK_RESERVE`] free.
    pub fn check_disk(self, catalog: &Catalog, stage: &Stage) -> Checked {
        if stage.free_space().is_some_and(|free| free < DISK_RESERVE + self.bytes) {
            return Err(Reason::DiskFull.because(format!(
                "the disk of agent {} is nearly full, and a put must leave at least {} free; make \
                 more disk space available on that agent's host",
                catalog.name(),
                size(DISK_RESERVE)
            )));
        }
        Ok(())
    }
}

impl QueueSet {
    /// Checks that the queue is open, and that the load is within its limits.
    pub fn admit(&mut self, catalog: &Catalog, name: &Name, load: Load) -> Checked {
        let manager = catalog.name();
        let queue = self.get_mut(name).ok_or_else(|| catalog.unknown_queue_refusal(name))?;
        let max_size = queue.def.max_message_size();
        if load.largest_body > max_size {
            let place = if queue.is_transmission() {
                "both ends of the queue's channel, and on the destination queue"
            } else {
                "the queue"
            };
            return Err(Reason::TooBig.because(format!(
                "the message body is {} bytes, but queue {name} on {manager} accepts at most {}; \
                 raise `max_message_size` on {place}",
                load.largest_body,
                size(max_size),
            )));
        }
        if let Some(max) = queue.def.max_depth
            && queue.depth() + load.messages > max
        {
            queue.has_refused_put = true;
            return Err(Reason::QueueFull.because(match load.messages {
                1 => format!(
                    "queue {name} on {manager} is full: it has reached its `max_depth` of {max}"
                ),
                more => format!(
                    "queue {name} on {manager} has no room for {more} more messages within its \
                     `max_depth` of {max}"
                ),
            }));
        }
        Ok(())
    }
}
