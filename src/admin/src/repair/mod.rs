//! Moving and discarding messages, for `dlq replay`, `dlq discard`, `queue move` and `queue clear`.
//!
//! The messages are chosen here, a page at a time, since that may run exits. The queue manager then
//! checks that each is still free, and moves or removes it.

mod exit_replay;
mod mover;

use mover::Mover;
use std::collections::BTreeSet;
use xmitq_core::message::text::{count, joined};
use xmitq_core::message::{Address, Reason, Refusal};
use xmitq_core::wire::admin::{Repair, RepairAction, Repaired};
use xmitq_core::wire::command::{BATCH_BYTES, BrowseScope, Cursor, Delivery, MAX_BATCH};
use xmitq_history::IdDigest;
use xmitq_manager::{Checked, ClientRequest, Fix, OperatorRequest, RepairOrder};
use xmitq_runtime::Agent;
use xmitq_runtime::store::StoreSession;
use xmitq_store::Limit;

const PAGE: Limit = Limit { messages: MAX_BATCH, bytes: BATCH_BYTES };
/// Exits may make the messages of a page much larger, so a page may be submitted in parts.
const MAX_PENDING_BYTES: usize = 4 * BATCH_BYTES;

struct Repairer<'a> {
    repair: &'a Repair,
    order: RepairOrder,
    session: StoreSession,
    mover: Mover<'a>,
    /// These fixes have not been given to the queue manager yet.
    pending: Vec<Fix>,
    pending_bytes: usize,
    outcome: Repaired,
}

pub(crate) async fn run(agent: &Agent, user: &str, repair: Repair) -> Checked<Repaired> {
    let queues = &agent.config().queues;
    let queue = repair.queue.clone().unwrap_or(queues.set_aside_queue.clone());
    if let Some(def) = queues.by_name.get(&queue)
        && !def.kind.holds_messages()
    {
        return Err(Reason::WrongType.because(format!(
            "queue {queue} has type {}, so it does not store messages; use the name of the local \
             queue or transmission queue that has the messages",
            def.kind.as_str()
        )));
    }
    let session = agent.store.session();
    let directory = agent.store.ask(|reply| OperatorRequest::Directory { reply }).await?;
    let mut repairer = Repairer {
        repair: &repair,
        session,
        mover: Mover::new(agent, directory, queue.clone(), repair.dry_run),
        order: RepairOrder {
            queue,
            user: user.into(),
            is_redirect: matches!(repair.action, RepairAction::Move { to: Some(_), .. }),
            dry_run: repair.dry_run,
        },
        pending: Vec::new(),
        pending_bytes: 0,
        outcome: Repaired::default(),
    };
    let result = repairer.repair_all().await;
    if !repair.dry_run {
        repairer.log(result.as_ref().err());
    }
    result.map(|()| repairer.outcome)
}

impl Repairer<'_> {
    /// Messages that arrive meanwhile are left alone, since they may be those just replayed.
    async fn repair_all(&mut self) -> Checked {
        let last_n = self.session.ask(|reply| OperatorRequest::Summary { reply }).await?.last_n;
        self.outcome.through = last_n;
        let selection = &self.repair.selection;
        let mut missing_ids: BTreeSet<_> = selection.ids.iter().cloned().collect();
        let mut cursor = Cursor::default();
        loop {
            let page = self.read_page(cursor.clone()).await?;
            if page.is_empty() {
                self.outcome.missing = missing_ids.into_iter().collect();
                return Ok(());
            }
            for delivery in page {
                let is_new = delivery.n > last_n;
                cursor[delivery.lane.index()] = if is_new { u64::MAX } else { delivery.n };
                if is_new || !selection.matches(&delivery) {
                    continue;
                }
                if !missing_ids.is_empty()
                    && let Some(id) = delivery.message.content.headers().id
                {
                    missing_ids.remove(&id.to_string());
                }
                self.add(delivery).await?;
            }
            self.submit().await?;
        }
    }

    async fn read_page(&mut self, cursor: Cursor) -> Checked<Vec<Delivery>> {
        let queue = self.order.queue.clone().into();
        let scope = BrowseScope::All;
        self.session
            .ask(|reply| ClientRequest::Browse { queue, limit: PAGE, cursor, scope, reply })
            .await
    }

    async fn add(&mut self, Delivery { n, lane, message, in_doubt }: Delivery) -> Checked {
        let id = IdDigest::of(&message.content);
        let onto = match &self.repair.action {
            _ if in_doubt == Some(true) => Err(xmitq_manager::in_doubt_refusal()),
            RepairAction::Discard => Ok(None),
            RepairAction::Move { to, force: true } => {
                self.mover.force(message, to.as_ref()).map(Some)
            }
            RepairAction::Move { to, force: false } => {
                self.mover.prepare(message, to.as_ref()).await.map(Some)
            }
        };
        match onto {
            Ok(onto) => {
                if let Some((message, _)) = &onto {
                    self.pending_bytes += message.content.encoded().len();
                }
                self.pending.push(Fix { lane, n, id, onto });
            }
            Err(refusal) => self.record_left_behind(refusal),
        }
        if self.pending_bytes > MAX_PENDING_BYTES { self.submit().await } else { Ok(()) }
    }

    async fn submit(&mut self) -> Checked {
        let order = self.order.clone();
        let fixes = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        let request = |reply| OperatorRequest::Repair { order, fixes, reply };
        for result in self.session.ask(request).await? {
            match result {
                Ok(()) => self.outcome.done += 1,
                Err(refusal) => self.record_left_behind(refusal),
            }
        }
        Ok(())
    }

    /// The operator is shown the first detail for each reason, with a count.
    fn record_left_behind(&mut self, Refusal { reason, detail }: Refusal) {
        let (messages, _) = self.outcome.left.entry(reason).or_insert((0, detail));
        *messages += 1;
    }

    fn log(&self, failure: Option<&Refusal>) {
        let Repair { selection, action, .. } = self.repair;
        let RepairOrder { queue, user, .. } = &self.order;
        let done = count(self.outcome.done, "message");
        let action = match action {
            RepairAction::Discard => format!("discarded {done} from {queue}"),
            RepairAction::Move { to, force } => format!(
                "moved {done} from {queue} to {}{}",
                to.as_ref().map_or("their destinations".into(), Address::to_string),
                if *force { " with `--force`" } else { "" }
            ),
        };
        let selector = selection.selector.as_ref().map(ToString::to_string);
        let reasons = selection.reasons.iter().map(Reason::as_str);
        let listed = (!selection.positions.is_empty())
            .then(|| count(selection.positions.len(), "listed message"));
        let others =
            selection.ids.iter().chain(&selection.destinations).chain(&selector).chain(&listed);
        let others = others.map(String::as_str);
        let chosen = joined(reasons.chain(others), ", ");
        let chosen = if chosen.is_empty() { "all" } else { &chosen };
        let left: u64 = self.outcome.left.values().map(|(messages, _)| messages).sum();
        let rest =
            failure.map_or(format!("left {left} in place"), |why| format!("then failed: {why}"));
        tracing::warn!("{user} has {action}, and {rest} (selection: {chosen})");
    }
}
