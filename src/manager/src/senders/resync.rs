//! Bringing a transmission queue into step with the partner's marks, by the table in
//! `docs/internals/delivery.md`.

use super::fetched::sent_by;
use super::{EMPTY_SPAN, Phase, Sender, Senders, no_transmission_queue_refusal, sync_doubt_change};
use crate::base::Base;
use crate::openings::Openings;
use crate::outcome::{Checked, or_refuse};
use crate::queue::Queue;
use crate::records::Progress;
use crate::request::SessionId;
use crate::router::Router;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::text::count;
use xmitq_core::message::{DeadLetter, Lane, Name, Position, Priority, Reason, RunId};
use xmitq_core::wire::{Mark, Marks, ResyncRequest};
use xmitq_history::reason;
use xmitq_store::{Limit, Result, Span, Store};

/// How much one turn sets aside.
const PAGE: Limit = Limit { messages: 4000, bytes: 8 << 20 };

/// A mark, and the positions here that it covers.
struct Covered {
    mark: Mark,
    lane: Lane,
    span: Span,
    /// The mark is past the last `n` that its run gave out.
    is_beyond_run: bool,
}

impl Senders {
    /// Makes the session the only reader of its channel's transmission queue, and returns what to
    /// ask the partner.
    pub fn open(
        &mut self,
        store: &mut dyn Store,
        base: &Base,
        openings: &Openings,
        session: SessionId,
        def: Arc<ChannelDef>,
    ) -> Result<Checked<ResyncRequest>> {
        let name = def.transmission_queue().expect("a channel that sends has a transmission queue");
        if let Some(other) = self.sender_on(name) {
            return Ok(Err(Reason::InUse.because(format!(
                "channel {} is already reading transmission queue {name}, and only one channel at \
                 a time can read it",
                other.def.name
            ))));
        }
        let Some(queue) = base.queues.get(name).filter(|queue| queue.is_transmission()) else {
            return Ok(Err(no_transmission_queue_refusal()));
        };
        let mut lanes = BTreeSet::new();
        for priority in Priority::all() {
            for run in self.runs_to_ask(store, queue, priority)? {
                lanes.insert((priority, run));
            }
        }
        tracing::debug!(
            "{}: asking for the partner's marks: queue={name} depth={} lanes={}",
            def.key(),
            queue.depth(),
            lanes.len()
        );
        let sender = Sender {
            def,
            queue: queue.name.clone(),
            phase: Phase::AwaitingMarks,
            fetched: Default::default(),
            sent: [0; Lane::COUNT],
        };
        self.sessions.insert(session, sender);
        Ok(Ok(ResyncRequest {
            store: store.id(),
            queue: queue.id,
            lanes: lanes.into_iter().collect(),
            opening: Some(openings.own()),
            settled: queue.progress.partner.zip(queue.progress.settled),
        }))
    }

    /// The current run, the run that was last confirmed, and those that have messages in the lane.
    fn runs_to_ask(
        &self,
        store: &mut dyn Store,
        queue: &Queue,
        priority: Priority,
    ) -> Result<Vec<RunId>> {
        let lane = Lane::persistent(priority);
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

    /// Applies the partner's marks, and returns how many messages the partner already had. Returns
    /// None if it must be called again after the next commit.
    pub fn resynchronise(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        openings: &mut Openings,
        session: SessionId,
        marks: &Marks,
    ) -> Result<Checked<Option<u64>>> {
        let Some(sender) = self.sessions.get(&session) else {
            return Ok(Err(no_transmission_queue_refusal()));
        };
        assert_ne!(sender.phase, Phase::Streaming, "a connection resynchronises only once");
        let def = sender.def.clone();
        let name = sender.queue.clone();
        if sender.phase == Phase::AwaitingMarks {
            or_refuse!(openings.observe(&def, marks.store, marks.opening));
            or_refuse!(self.accept_marks(store, router.base, &def, &name, marks)?);
            self.set_phase(session, Phase::SettingAside);
        }
        let covered = self.coverage(&marks.marks, router.base.stage.last_n());
        if set_aside_delivered(store, router, &def, &name, &covered)? {
            return Ok(Ok(None));
        }
        let removed = remove_settled(store, router.base, &def, &name, &covered, marks.settled)?;
        tracing::debug!(
            "{}: resynchronised: already_received={removed} left_to_send={}",
            def.key(),
            router.base.queues.depth(&name)
        );
        self.set_phase(session, Phase::Streaming);
        router.cluster.greet(router.base, &name);
        Ok(Ok(Some(removed)))
    }

    fn set_phase(&mut self, session: SessionId, phase: Phase) {
        self.sessions.get_mut(&session).expect("the session has just been found").phase = phase;
    }

    /// Decides which case of the resynchronisation table in `docs/internals/delivery.md` applies.
    /// Unless that case is a refusal, records the store that sent the marks as the queue's partner.
    fn accept_marks(
        &mut self,
        store: &mut dyn Store,
        base: &mut Base,
        def: &ChannelDef,
        name: &Name,
        marks: &Marks,
    ) -> Result<Checked> {
        let channel = def.key();
        let partner = marks.store;
        let queue = base.queues.existing(name);
        let former_partner = queue.progress.partner.filter(|&known| known != partner);
        if let Some(known) = former_partner {
            let in_doubt = self.count_in_doubt(store, queue)?;
            if in_doubt > 0 {
                return Ok(Err(Reason::InDoubt.because(format!(
                    "partner {0} now has a different store ({partner}), and {1} in doubt may have \
                     reached its former store ({known}); if you can bring the former store back, \
                     do so and run `xmitq channel start {2}` on {3}; otherwise run `xmitq channel \
                     resolve {2}` on {3} to list what is in doubt, then repeat that command with \
                     `--resend` or `--discard`",
                    def.partner,
                    count(in_doubt, "message"),
                    channel.arguments(),
                    base.catalog.name()
                ))));
            }
            tracing::warn!(
                "{channel}: the partner now has a different store ({partner}, previously {known}); \
                 no messages were in doubt, so the channel continues"
            );
        }
        let is_same_partner = former_partner.is_none();
        let mut progress =
            if is_same_partner { queue.progress.clone() } else { Progress::default() };
        let covered = self.coverage(&marks.marks, base.stage.last_n());
        let went_backwards = went_backwards(store, queue, &progress, &covered, is_same_partner)?;
        let partner_forgot = partner_forgot(&progress, &marks.marks);
        tracing::debug!(
            "{channel}: comparing the partner's marks: store={partner} marks={} \
             same_partner={is_same_partner} partner_forgot={partner_forgot} \
             went_backwards={went_backwards} restored={}",
            marks.marks.len(),
            progress.restored,
        );
        if partner_forgot {
            let forgotten = match progress.settled.zip(marks.settled) {
                Some((ours, theirs)) if ours > theirs => {
                    format!("at least {}", count(ours - theirs, "message"))
                }
                _ => "messages".into(),
            };
            base.warnings.warn(&format!(
                "{channel}: the partner has lost {forgotten} that it had received and confirmed; \
                 this can happen when its store is restored from a backup; lost messages cannot be \
                 sent again, because this agent no longer has them; see docs/runbooks/restore.md"
            ));
        }
        if went_backwards || progress.restored {
            self.start_run_after_restore(base, &channel, progress.restored);
            progress.doubt_all(base.stage.last_n());
        }
        progress.partner = Some(partner);
        progress.sent_by =
            Some(ChannelKey { name: def.name.clone(), partner: Some(def.partner.clone()) });
        *base.queues.progress_mut(&mut base.stage, name) = progress;
        Ok(Ok(()))
    }

    /// Returns what each mark covers, in the order of the runs. The mark of a run that is unknown
    /// here covers nothing.
    fn coverage(&self, marks: &[Mark], last_n: u64) -> Vec<Covered> {
        let spans = self.runs.spans(last_n);
        let coverage = |&mark: &Mark| {
            let run = spans.get(&mark.position.run).copied().unwrap_or(EMPTY_SPAN);
            Covered {
                mark,
                lane: Lane::persistent(mark.priority),
                span: Span { through: run.through.min(mark.position.n), ..run },
                is_beyond_run: mark.position.n > run.through,
            }
        };
        // If a faulty partner repeats a mark, its messages must still be counted only once.
        let mut highest: BTreeMap<_, &Mark> = BTreeMap::new();
        for mark in marks {
            let kept = highest.entry((mark.priority, mark.position.run)).or_insert(mark);
            if mark.position.n > kept.position.n {
                *kept = mark;
            }
        }
        let mut covered: Vec<_> = highest.into_values().map(coverage).collect();
        covered.sort_by_key(|covered| covered.span.after);
        covered
    }

    /// Starts a new run, so that no mark of the partner can cover a message that is put from now on.
    fn start_run_after_restore(&mut self, base: &mut Base, channel: &ChannelKey, is_backup: bool) {
        let new_run = self.runs.start(RunId(base.ids.random()), base.stage.last_n());
        base.stage.push_synced(new_run);
        let cause = if is_backup {
            "this agent's store was restored from a backup"
        } else {
            "the partner has received messages that this agent has no record of sending, which can \
             happen after this agent's store is restored"
        };
        base.warnings.warn(&format!(
            "{channel}: {cause}; any queued message that the partner has already received is not \
             sent again, but is moved to the dead-letter queue {} with the reason \
             `already_delivered`; see docs/runbooks/restore.md",
            base.catalog.definitions().set_aside_queue
        ));
    }
}

/// After a restore, a position at or below a mark may name another message than the one that was
/// delivered, so such a message is neither sent nor dropped. This sets a page of them aside, and
/// returns whether there were any.
fn set_aside_delivered(
    store: &mut dyn Store,
    router: &mut Router,
    def: &ChannelDef,
    name: &Name,
    covered: &[Covered],
) -> Result<bool> {
    let queue = router.base.queues.existing(name);
    if !queue.progress.restored {
        return Ok(false);
    }
    for &Covered { lane, span, .. } in covered {
        let span_of = |other| if other == lane { span } else { EMPTY_SPAN };
        let items = queue.read(store, span_of, PAGE)?.items;
        if items.is_empty() {
            continue;
        }
        tracing::debug!(
            "{}: moving messages that the partner already has to the dead-letter queue: \
             messages={}",
            def.key(),
            items.len()
        );
        let why = Reason::AlreadyDelivered.because(
            "the partner had already received this message before this agent's store was restored \
             to an earlier state",
        );
        let dead = DeadLetter { channel: Some(def.name.clone()), ..why.into() };
        for item in items {
            router.move_aside(name, item, dead.clone());
        }
        return Ok(true);
    }
    Ok(false)
}

/// Removes what the partner has settled, and has the rest read from the start. Returns how many
/// messages are removed.
fn remove_settled(
    store: &mut dyn Store,
    base: &mut Base,
    def: &ChannelDef,
    name: &Name,
    covered: &[Covered],
    settled_in_all: Option<u64>,
) -> Result<u64> {
    let mut removed = 0;
    for &Covered { lane, span, .. } in covered {
        let count = base.queues.existing(name).count(store, lane, span)?;
        if count > 0 {
            base.queues.remove_lazily(&mut base.stage, name, lane, span, count);
            base.stage.record_all_left(
                (name, lane),
                span,
                sent_by(def, Some(reason::CONFIRMED_LATE)),
            );
            removed += count;
        }
    }
    for lane in &mut base.queues.existing_mut(name).lanes {
        lane.cursor = lane.floor;
    }
    let progress = base.queues.progress_mut(&mut base.stage, name);
    if std::mem::take(&mut progress.restored) {
        // The horizon was raised only because the restored store could not know what had been sent.
        // The marks have now settled that.
        progress.horizon = Default::default();
    }
    progress.confirmed = latest_marks(covered);
    progress.resolved = false;
    progress.settled = settled_in_all;
    sync_doubt_change(base, name);
    Ok(removed)
}

/// Whether a mark shows that more was sent than this store knows of. If the partner's store has
/// changed, a mark is not compared with the horizon directly, since the horizon was for the former
/// store.
fn went_backwards(
    store: &mut dyn Store,
    queue: &Queue,
    before: &Progress,
    covered: &[Covered],
    is_same_partner: bool,
) -> Result<bool> {
    for Covered { mark, lane, span, is_beyond_run } in covered {
        let horizon = before.horizon[mark.priority.index()];
        let confirmed = before.confirmed[mark.priority.index()];
        let expected = horizon.max(confirmed.map_or(0, |position| position.n));
        let is_surprising = *is_beyond_run || (is_same_partner && mark.position.n > expected);
        if is_surprising && confirmed != Some(mark.position) {
            return Ok(true);
        }
        let never_sent = Span { after: span.after.max(horizon), ..*span };
        if queue.count(store, *lane, never_sent)? > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the partner has confirmed a position that its marks no longer reach.
fn partner_forgot(before: &Progress, marks: &[Mark]) -> bool {
    let is_marked = |priority: Priority, position: Position| {
        marks.iter().any(|mark| {
            mark.priority == priority
                && mark.position.run == position.run
                && mark.position.n >= position.n
        })
    };
    let mut confirmed = Priority::all().zip(before.confirmed);
    confirmed
        .any(|(priority, position)| position.is_some_and(|position| !is_marked(priority, position)))
}

/// For each priority, the mark of the latest run.
fn latest_marks(covered: &[Covered]) -> [Option<Position>; Priority::COUNT] {
    let mut latest = [None; Priority::COUNT];
    for Covered { mark, .. } in covered {
        latest[mark.priority.index()] = Some(mark.position);
    }
    latest
}
