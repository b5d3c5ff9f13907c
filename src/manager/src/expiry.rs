//! Removing messages whose time is up, whether or not anyone reads their queue.

use super::reading::{Item, read_one};
use super::*;
use xmitq_core::message::Message;
use xmitq_core::message::report::Kind;
use xmitq_core::message::text::count;

/// Bounds on one step, so that no answer waits long behind it.
const STEP: Limit = Limit { messages: 1000, bytes: 8 << 20 };
/// Milliseconds from one sweep of a queue to the next. No reader sees an expired message meanwhile.
const INTERVAL: u64 = 1000;

impl Manager {
    /// Sweeps one queue that is due.
    pub(super) fn sweep_expired(&mut self, store: &mut dyn Store) -> Result<()> {
        let (now, mut left, mut expired) = (self.stage.wall(), STEP, Vec::new());
        let Some(name) = self.stage.sweeps.take_due(now) else { return Ok(()) };
        let Some(queue) = self.queues.get(&name) else { return Ok(()) };
        for (lane, held) in Lane::all().zip(self.held_by_channel(queue)) {
            let Some(span) = queue.occupied(lane, Span::after(held)) else { continue };
            let leased = &queue.lane(lane).leased;
            let soonest =
                store.expiries(queue.key(lane), span, leased.len() + STEP.messages + 1)?;
            for expiry in soonest.iter().filter(|expiry| !leased.contains(&expiry.n)) {
                if expiry.time > now {
                    self.stage.sweeps.advance(&name, expiry.time.max(now + INTERVAL));
                    break;
                }
                if left.messages == 0 || left.bytes == 0 {
                    self.stage.sweeps.advance(&name, now);
                    break;
                }
                left.messages -= 1;
                // One that cannot be read is left to its reader, who is told why.
                let item = match read_one(store, queue, lane, expiry.n) {
                    Err(StoreError::Unreadable { .. }) => continue,
                    item => item?.filter(|item| item.damage.is_none()),
                };
                let size = item.as_ref().map_or(0, |item| item.message.content.encoded().len());
                left.bytes = left.bytes.saturating_sub(size);
                expired.extend(item);
            }
        }
        if expired.is_empty() && left.messages == 0 {
            self.stage.sweeps.set(&name, now + INTERVAL);
        }
        self.expire(&name, expired);
        Ok(())
    }

    /// The removals are synced before any later message is handed out.
    pub(super) fn expire(&mut self, name: &Name, items: Vec<Item>) {
        if items.is_empty() {
            return;
        }
        tracing::info!("{} expired on {name}", count(items.len(), "message"));
        for Item { lane, span, message, .. } in items {
            self.remove(name, lane, span);
            self.report_expiry(&message, name);
        }
    }

    pub(super) fn report_expiry(&mut self, Message { envelope, content }: &Message, on: &Name) {
        let about = envelope.destination.clone().unwrap_or_else(|| on.clone().into());
        self.report(Kind::Expiry, envelope, content, &about, None);
    }
}
