//! Bringing a transmission queue into step with the partner's marks, by the table in
//! `docs/design.md`.

use super::outbound::{Outbound, count_in};
use super::records::Progress;
use super::*;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::text::count;
use xmitq_core::message::{DeadLetter, Priority};
use xmitq_core::wire::admin::Resolution;
use xmitq_core::wire::{Mark, Marks, ResyncRequest};

const PAGE: Limit = Limit { messages: 4000, bytes: 8 << 20 };

/// A mark, and the positions here that it covers.
struct Covered {
    mark: Mark,
    lane: Lane,
    span: Span,
    /// The mark is past the last `n` that its run gave out.
    beyond_run: bool,
}

impl Manager {
    pub(super) fn begin_sending(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        def: Arc<ChannelDef>,
    ) -> Result<Checked<ResyncRequest>> {
        let Some(name) = def.transmission_queue().cloned() else {
            return Ok(Err(no_transmission_queue()));
        };
        if let Some(other) = self.reader(&name) {
            return Ok(Err(Reason::InUse.because(format!("{} is reading {name}", other.def.name))));
        }
        let Some(queue) = self.queues.get(&name).filter(|queue| queue.is_transmission()) else {
            return Ok(Err(no_transmission_queue()));
        };
        let mut lanes = BTreeSet::new();
        for priority in Priority::all() {
            lanes.extend(
                self.runs_to_ask(store, queue, priority)?.into_iter().map(|run| (priority, run)),
            );
        }
        let (lanes, opening) = (lanes.into_iter().collect(), Some(self.opening));
        let settled = queue.progress.partner.zip(queue.progress.settled);
        let question =
            ResyncRequest { store: store.id(), queue: queue.id, lanes, opening, settled };
        self.outbound.insert(session, Outbound::new(def, name));
        Ok(Ok(question))
    }

    /// The runs that have messages in the lane, the last confirmed, and the current.
    fn runs_to_ask(
        &self,
        store: &mut dyn Store,
        queue: &Queue,
        priority: Priority,
    ) -> Result<Vec<RunId>> {
        let lane = Lane::durable(priority);
        let mut runs = vec![self.runs.current()];
        runs.extend(queue.progress.confirmed[priority.index()].map(|position| position.run));
        let mut after = 0;
        while let Some(span) = queue.occupied(lane, Span::after(after)) {
            let Some(head) = store.heads(queue.key(lane), span, 1)?.pop() else { break };
            runs.push(self.runs.position(head.n).run);
            after = self.runs.end_of(head.n);
        }
        Ok(runs)
    }

    /// None if it has more to do after the next commit.
    pub(super) fn resynchronise(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        marks: &Marks,
    ) -> Result<Checked<Option<u64>>> {
        let Some(outbound) =
            self.outbound.get(&session).filter(|outbound| !outbound.resynchronised)
        else {
            return Ok(Err(no_transmission_queue()));
        };
        let (def, name) = (outbound.def.clone(), outbound.queue.clone());
        if !outbound.has_compared
            && let Err(refusal) = self.compare(store, &def, &name, marks)?
        {
            return Ok(Err(refusal));
        }
        self.outbound.entry(session).and_modify(|outbound| outbound.has_compared = true);
        let covered = self.cover(&marks.marks);
        if self.set_aside_delivered(store, &def, &name, &covered)? {
            return Ok(Ok(None));
        }
        let removed = self.adopt(store, &name, &covered, marks.settled)?;
        self.outbound.entry(session).and_modify(|outbound| outbound.resynchronised = true);
        self.greet_member(&name);
        Ok(Ok(Some(removed)))
    }

    /// Finds the row of the table, and makes the store that answered the queue's partner.
    fn compare(
        &mut self,
        store: &mut dyn Store,
        def: &ChannelDef,
        name: &Name,
        marks: &Marks,
    ) -> Result<Checked> {
        let (channel, partner) = (def.key(), marks.store);
        if let Err(refusal) = self.openings.meet(def, partner, marks.opening) {
            return Ok(Err(refusal));
        }
        let Some(queue) = self.queues.get(name) else { return Ok(Ok(())) };
        let replaced = queue.progress.partner.filter(|&known| known != partner);
        if let Some(known) = replaced {
            let in_doubt = self.count_in_doubt(store, queue)?;
            if in_doubt > 0 {
                return Ok(Err(Reason::InDoubt.because(format!(
                    "the partner now has store {partner}, but {} may have reached its former store {known}; \
                     bring that store back and start the channel, or decide with `xmitq channel resolve {}`",
                    count(in_doubt, "message"),
                    channel.arguments()
                ))));
            }
            tracing::warn!(
                "{channel}: the partner now has store {partner}, not {known}; nothing was in doubt"
            );
        }
        let mut progress =
            if replaced.is_some() { Progress::default() } else { queue.progress.clone() };
        let backwards =
            went_backwards(store, queue, &progress, &self.cover(&marks.marks), replaced.is_none())?;
        if partner_forgot(&progress, &marks.marks) {
            let forgotten = match progress.settled.zip(marks.settled) {
                Some((ours, theirs)) if ours > theirs => {
                    format!("at least {}", count(ours - theirs, "message"))
                }
                _ => "messages".into(),
            };
            self.warn(format!(
                "{channel}: the partner has forgotten {forgotten} that it confirmed, as after a restore; \
                 they are no longer here and cannot be sent again"
            ));
        }
        if backwards || progress.restored {
            self.step_past_marks(&channel, progress.restored);
            progress.doubt_all(self.stage.last_n());
        }
        if let Some(queue) = self.queues.get_mut(name) {
            let sent_by = ChannelKey { name: def.name.clone(), partner: Some(def.partner.clone()) };
            queue.progress =
                Progress { partner: Some(partner), sent_by: Some(sent_by), ..progress };
            self.stage.progressed(queue);
        }
        Ok(Ok(()))
    }

    /// After a restore, a position at or below a mark may name another message than the one that was
    /// delivered. It is neither sent nor dropped. Moves a page of such, and says if there were any.
    fn set_aside_delivered(
        &mut self,
        store: &mut dyn Store,
        def: &ChannelDef,
        name: &Name,
        covered: &[Covered],
    ) -> Result<bool> {
        let Some(queue) = self.queues.get(name).filter(|queue| queue.progress.restored) else {
            return Ok(false);
        };
        let mut items = Vec::new();
        for &Covered { lane, span, .. } in covered {
            let only = |other| if other == lane { span } else { Span { after: 0, through: 0 } };
            items = reading::read(store, queue, only, PAGE)?.items;
            if !items.is_empty() {
                break;
            }
        }
        let why = Reason::AlreadyDelivered
            .because("the partner had settled it before this store went backwards");
        let (dead, found) =
            (DeadLetter { channel: Some(def.name.clone()), ..why.into() }, !items.is_empty());
        items.into_iter().for_each(|item| self.move_aside(name, item, dead.clone()));
        Ok(found)
    }

    /// In the order of the runs. A run that is unknown here covers nothing.
    fn cover(&self, marks: &[Mark]) -> Vec<Covered> {
        let spans = self.runs.spans(self.stage.last_n());
        let cover = |&mark: &Mark| {
            let run =
                spans.get(&mark.position.run).copied().unwrap_or(Span { after: 0, through: 0 });
            let span = Span { through: run.through.min(mark.position.n), ..run };
            Covered {
                mark,
                lane: Lane::durable(mark.priority),
                span,
                beyond_run: mark.position.n > run.through,
            }
        };
        let mut covered: Vec<_> = marks.iter().map(cover).collect();
        covered.sort_by_key(|covered| covered.span.after);
        covered
    }

    /// Removes what the partner has settled, and reads the rest from the start.
    fn adopt(
        &mut self,
        store: &mut dyn Store,
        name: &Name,
        settled: &[Covered],
        settled_in_all: Option<u64>,
    ) -> Result<u64> {
        let Some(queue) = self.queues.get_mut(name) else { return Ok(0) };
        let mut removed = 0;
        for &Covered { lane, span, .. } in settled {
            let count = count_in(store, queue, lane, span)?;
            if count > 0 {
                self.stage.remove(queue, lane, span, count);
                removed += count;
            }
        }
        queue.lanes.iter_mut().for_each(|lane| lane.cursor = lane.floor);
        let progress = &mut queue.progress;
        if std::mem::take(&mut progress.restored) {
            // It only stood for not knowing, and now the marks are known.
            progress.horizon = Default::default();
        }
        (progress.confirmed, progress.resolved) = (highest(settled), false);
        progress.settled = settled_in_all;
        self.stage.progressed(queue);
        self.stage.sweeps.advance(name, 0);
        self.stage.hurry(true);
        Ok(removed)
    }

    fn step_past_marks(&mut self, channel: &ChannelKey, is_known: bool) {
        let new_run = self.runs.start(RunId((self.random)()), self.stage.last_n());
        self.stage.push_synced(new_run);
        let cause = match is_known {
            true => "this store is from a backup",
            false => {
                "the partner has settled more than this store remembers sending, as after a restore"
            }
        };
        self.warn(format!(
            "{channel}: {cause}; messages that the partner has had and that are still here go to {} \
             as already_delivered",
            self.definitions.set_aside
        ));
    }

    pub(super) fn resolve(
        &mut self,
        store: &mut dyn Store,
        name: &Name,
        resolution: Resolution,
    ) -> Result<Checked<u64>> {
        if let Some(Outbound { def, .. }) = self.reader(name) {
            let detail = format!(
                "{} is connected, and settles what is in doubt by itself; if its partner is gone, stop it first",
                def.key()
            );
            return Ok(Err(Reason::InUse.because(detail)));
        }
        let doubt = self.queues.get(name).map(|queue| self.doubt(queue)).unwrap_or_default();
        let Some(queue) = self.queues.get_mut(name) else {
            return Ok(Err(no_transmission_queue()));
        };
        queue.progress.resolved = true;
        let mut resolved = 0;
        for (lane, through) in Lane::all().zip(doubt) {
            let span = Span { after: 0, through };
            let count = count_in(store, queue, lane, span)?;
            if count > 0 && resolution == Resolution::Discard {
                self.stage.remove(queue, lane, span, count);
            }
            resolved += count;
        }
        self.stage.progressed(queue);
        self.stage.sweeps.advance(name, 0);
        self.stage.hurry(true);
        Ok(Ok(resolved))
    }
}

/// Whether a mark shows that more was sent than this store knows of. With another
/// partner store than last time, only a queued message under a mark can show it.
fn went_backwards(
    store: &mut dyn Store,
    queue: &Queue,
    before: &Progress,
    covered: &[Covered],
    same_partner: bool,
) -> Result<bool> {
    for Covered { mark, lane, span, beyond_run } in covered {
        let (horizon, confirmed) =
            (before.horizon[mark.priority.index()], before.confirmed[mark.priority.index()]);
        let expected = horizon.max(confirmed.map_or(0, |position| position.n));
        let surprising = *beyond_run || (same_partner && mark.position.n > expected);
        let never_sent = Span { after: span.after.max(horizon), ..*span };
        if (surprising && confirmed != Some(mark.position))
            || count_in(store, queue, *lane, never_sent)? > 0
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn partner_forgot(before: &Progress, marks: &[Mark]) -> bool {
    Priority::all().zip(before.confirmed).any(|(priority, confirmed)| {
        confirmed.is_some_and(|confirmed| {
            let reaches =
                |mark: &Mark| mark.position.run == confirmed.run && mark.position.n >= confirmed.n;
            !marks.iter().any(|mark| mark.priority == priority && reaches(mark))
        })
    })
}

/// For each priority, the mark of the latest run.
fn highest(covered: &[Covered]) -> [Option<xmitq_core::message::Position>; Priority::COUNT] {
    let mut highest = [None; Priority::COUNT];
    covered
        .iter()
        .for_each(|Covered { mark, .. }| highest[mark.priority.index()] = Some(mark.position));
    highest
}
