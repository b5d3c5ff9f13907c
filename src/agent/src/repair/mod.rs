//! `dlq replay|discard` and `queue move|clear`: choosing messages a page at a time. The queue manager
//! then checks that each is still free, and moves it.

mod passage;
mod rescreen;

use super::Shared;
use super::storage::{Session, out_of_turn};
use passage::Passage;
use std::collections::BTreeSet;
use xmitq_core::message::text::{count, joined};
use xmitq_core::message::{Address, Name, Reason, Refusal};
use xmitq_core::wire::admin::{Remedy, Repair, Repaired};
use xmitq_core::wire::command::{Among, BATCH_BYTES, Cursor, Delivery, MAX_BATCH};
use xmitq_manager::{Checked, Event, Fix, Request};
use xmitq_store::Limit;

const PAGE: Limit = Limit { messages: MAX_BATCH, bytes: BATCH_BYTES };

struct Repairer<'a> {
    order: &'a Repair,
    queue: Name,
    session: Session,
    passage: Passage<'a>,
    /// Not yet given to the queue manager, and the bytes that they hold.
    fixes: (Vec<Fix>, usize),
    outcome: Repaired,
}

pub async fn run(shared: &Shared, by: &str, order: Repair) -> Checked<Repaired> {
    let current = shared.current();
    let queue = order.queue.clone().unwrap_or(current.config.queues.set_aside.clone());
    if let Some(def) =
        current.config.queues.by_name.get(&queue).filter(|def| !def.kind.holds_messages())
    {
        let kind = def.kind.word();
        return Err(Reason::WrongType.because(format!(
            "{queue} has type {kind}, and holds no messages; name the queue that does"
        )));
    }
    let (session, (fixes, outcome)) = (shared.storage.session(), Default::default());
    let Event::Directory(directory) = shared.storage.ask(Request::Directory).await? else {
        return Err(out_of_turn());
    };
    let passage = Passage::new(shared, directory, queue.clone(), order.dry_run);
    let mut repairer = Repairer { order: &order, queue, session, passage, fixes, outcome };
    let ended = repairer.work().await;
    if !order.dry_run {
        repairer.log(by, ended.as_ref().err());
    }
    ended.map(|()| repairer.outcome)
}

impl Repairer<'_> {
    /// Leaves alone what arrives meanwhile, which may be what it has just replayed.
    async fn work(&mut self) -> Checked {
        let Event::Summary(summary) = self.session.ask(Request::Summary).await? else {
            return Err(out_of_turn());
        };
        let (mut cursor, selection) = (Cursor::default(), &self.order.selection);
        let mut missing: BTreeSet<_> = selection.ids.iter().cloned().collect();
        loop {
            let queue = self.queue.clone().into();
            let browse =
                Request::Browse { queue, limit: PAGE, cursor: cursor.clone(), among: Among::All };
            let Event::Messages(page) = self.session.ask(browse).await? else {
                return Err(out_of_turn());
            };
            if page.is_empty() {
                self.outcome.missing = missing.into_iter().collect();
                return Ok(());
            }
            for delivery in page {
                let is_new = delivery.n > summary.last_n;
                cursor[delivery.lane.index()] = if is_new { u64::MAX } else { delivery.n };
                if !is_new && selection.takes(&delivery.message) {
                    if !missing.is_empty() {
                        delivery
                            .message
                            .content
                            .headers()
                            .id
                            .map(|id| missing.remove(&id.to_string()));
                    }
                    self.take(delivery).await?;
                }
            }
            self.flush().await?;
        }
    }

    async fn take(&mut self, Delivery { n, lane, message, in_doubt }: Delivery) -> Checked {
        let onto = match &self.order.remedy {
            _ if in_doubt == Some(true) => Err(xmitq_manager::in_doubt()),
            Remedy::Discard => Ok(None),
            Remedy::Move { to, force: true } => self.passage.force(message, to.as_ref()).map(Some),
            Remedy::Move { to, force: false } => {
                self.passage.prepare(message, to.as_ref()).await.map(Some)
            }
        };
        match onto {
            Ok(onto) => {
                self.fixes.1 +=
                    onto.as_ref().map_or(0, |(message, _)| message.content.encoded().len());
                self.fixes.0.push(Fix { lane, n, onto });
            }
            Err(refusal) => self.leave(refusal),
        }
        // An exit may have made them larger.
        if self.fixes.1 > 4 * BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Checked {
        let ((fixes, _), queue) = (std::mem::take(&mut self.fixes), self.queue.clone());
        let request = Request::Repair { queue, fixes, dry_run: self.order.dry_run };
        let Event::Repaired(outcomes) = self.session.ask(request).await? else {
            return Err(out_of_turn());
        };
        for outcome in outcomes {
            match outcome {
                Ok(()) => self.outcome.done += 1,
                Err(refusal) => self.leave(refusal),
            }
        }
        Ok(())
    }

    fn leave(&mut self, Refusal { reason, detail }: Refusal) {
        self.outcome.left.entry(reason).or_insert((0, detail)).0 += 1;
    }

    fn log(&self, by: &str, failure: Option<&Refusal>) {
        let (Repair { selection, remedy, .. }, queue) = (self.order, &self.queue);
        let done = count(self.outcome.done, "message");
        let deed = match remedy {
            Remedy::Discard => format!("discarded {done} from {queue}"),
            Remedy::Move { to, force } => format!(
                "moved {done} from {queue} to {}{}",
                to.as_ref().map_or("their destinations".into(), Address::to_string),
                if *force { " by force" } else { "" }
            ),
        };
        let selector = selection.selector.as_ref().map(ToString::to_string);
        let chosen = joined(
            selection
                .reasons
                .iter()
                .map(Reason::as_str)
                .chain(selection.ids.iter().chain(&selector).map(String::as_str)),
            ", ",
        );
        let left: u64 = self.outcome.left.values().map(|(count, _)| count).sum();
        let rest = failure.map_or(format!("left {left}"), |why| format!("got no further: {why}"));
        tracing::warn!(
            "{by} has {deed}, and {rest} (chosen: {})",
            if chosen.is_empty() { "all" } else { &chosen }
        );
    }
}
