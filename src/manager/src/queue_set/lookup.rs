//! From the address that a program reads to the queue that holds its messages.

use super::QueueSet;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::queue::Queue;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Address, Name, Reason};
use xmitq_core::routing::Target;

impl QueueSet {
    /// Returns the queue, and the path to it: the aliases on the way, and then the queue's name.
    pub fn find_readable(
        &self,
        catalog: &Catalog,
        address: &Address,
    ) -> Checked<(&Queue, Vec<Name>)> {
        let path = self.path_to(catalog, address)?;
        let queue = path.last().and_then(|name| self.get(name));
        Ok((queue.ok_or_else(|| catalog.unknown_queue_refusal(&address.queue))?, path))
    }

    fn path_to(&self, catalog: &Catalog, address: &Address) -> Checked<Vec<Name>> {
        let is_here = address.manager.as_ref().is_none_or(|manager| manager == catalog.name());
        if is_here && self.contains(&address.queue) {
            return Ok(vec![address.queue.clone()]);
        }
        let detail = match &catalog.resolve(address)?[..] {
            [Target { queue, publishes: true, .. }] => {
                return Err(catalog.topic_queue_refusal(queue));
            }
            [target] if target.needs_host() && !self.contains(&target.queue) => {
                format!(
                    "queue {} is hosted on other members of the cluster; read it on one of those \
                     members",
                    target.queue
                )
            }
            [Target { queue, onward: None, via, .. }] => {
                return Ok(via.iter().chain([queue]).cloned().collect());
            }
            [Target { queue, onward: Some(destination), .. }] => format!(
                "messages for {address} are sent to {destination}, so they must be read on that \
                 agent; `xmitq browse {queue}` shows the messages that are still waiting here"
            ),
            all => format!(
                "{address} is a list of queues and cannot be read directly; read one of its \
                 queues, such as {}",
                joined(all.iter().take(3).map(Target::destination), " or ")
            ),
        };
        Err(Reason::WrongType.because(detail))
    }
}
