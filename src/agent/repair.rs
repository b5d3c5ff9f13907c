//! `dlq replay|discard` and `queue move|clear`: choosing messages a page at a time, and deciding where
//! each may go. The queue manager then checks that each is still free, and moves it.

use super::rescreen::Rescreener;
use super::storage::{Session, out_of_turn};
use super::{Current, Shared, wall_clock};
use crate::config::{QueueKind, Target};
use crate::exit::is_encrypted;
use crate::message::text::{count, joined};
use crate::message::{Address, DeadLetter, Message, Name, Reason, Refusal};
use crate::queue::{self, Checked, Event, Fix, Request, Resolver, Source};
use crate::store::Limit;
use crate::wire::admin::{Remedy, Repair, Repaired};
use crate::wire::command::{BATCH_BYTES, Cursor, Delivery, MAX_BATCH};
use std::collections::BTreeSet;
use std::sync::Arc;

const PAGE: Limit = Limit { messages: MAX_BATCH, bytes: BATCH_BYTES };

struct Repairer<'a> {
    shared: &'a Shared,
    current: Arc<Current>,
    order: &'a Repair,
    queue: Name,
    session: Session,
    exits: Rescreener,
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
    let (session, (exits, fixes, outcome)) = (shared.storage.session(), Default::default());
    let mut repairer =
        Repairer { shared, current, order: &order, queue, session, exits, fixes, outcome };
    let ended = repairer.work().await;
    if !order.dry_run {
        repairer.log(by);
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
            let browse = Request::Browse {
                queue,
                limit: PAGE,
                cursor: cursor.clone(),
                only_in_doubt: false,
            };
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
            _ if in_doubt == Some(true) => Err(queue::in_doubt()),
            Remedy::Discard => Ok(None),
            Remedy::Move { to, force: true } => self.force(message, to.as_ref()).map(Some),
            Remedy::Move { to, force: false } => self.prepare(message, to.as_ref()).await.map(Some),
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

    fn force(&self, mut message: Message, to: Option<&Address>) -> Checked<(Message, Vec<Target>)> {
        message.envelope.expiry.take_if(|time| *time <= wall_clock());
        self.targets(&message, to).map(|targets| (message, targets))
    }

    async fn prepare(
        &mut self,
        mut message: Message,
        to: Option<&Address>,
    ) -> Checked<(Message, Vec<Target>)> {
        let dead = message.envelope.dead_letter.clone();
        check_state(&message, dead.as_deref(), to)?;
        let source = dead
            .as_deref()
            .filter(|dead| dead.was_arriving)
            .map(|dead| self.source(&message, dead));
        let needs_exits = dead.as_ref().is_some_and(|dead| !dead.exits.is_empty());
        let mut is_sealed = is_encrypted(&message.content);
        if let (Some(source), Some(dead)) = (&source, &dead)
            && (needs_exits || (is_sealed && self.can_open(source, &message, to)))
        {
            let source = source.clone()?;
            check_exits_are_there(dead, &source.def.exits.message_names())?;
            // A dry run calls no exit, since one may write files. It takes them to pass.
            if !self.order.dry_run {
                message = self.exits.screen(self.shared, &source, message).await?;
            }
            is_sealed = !self.order.dry_run && is_encrypted(&message.content);
        }
        let mut targets = self.targets(&message, to);
        if let (Some(source), None, Some(destination)) = (source, to, &message.envelope.destination)
        {
            let (source, queues) = (source?, &self.current.config.queues);
            let author = source.author(&message.content);
            targets = source.permit(queues, destination, targets, author.as_deref());
        }
        let targets = targets?;
        if is_sealed && targets.iter().any(|target| target.onward.is_none()) {
            return Err(Reason::Encrypted.because(
                "it has not been decrypted; add `encrypt` to its channel, or use --force",
            ));
        }
        if let Some(dead) = dead.filter(|dead| needs_exits && !dead.was_arriving) {
            targets
                .iter()
                .try_for_each(|target| check_exits_are_there(&dead, &self.exits_after(target)))?;
        }
        Ok((message, targets))
    }

    /// The channel that a dead letter came on, as it is defined now.
    fn source(&self, message: &Message, dead: &DeadLetter) -> Checked<Source> {
        let named = dead.channel.as_ref().zip(message.envelope.received_from.as_ref());
        let def = named.and_then(|(channel, partner)| {
            self.current
                .config
                .channels
                .find(channel, partner)
                .filter(|def| def.partner == *partner && !def.sends())
        });
        let gone = || {
            Reason::UnknownChannel
                .because("the channel that it came on is gone, so only --force replays it")
        };
        def.map(|def| Source { user: dead.user.clone().or(def.user.clone()), def }).ok_or_else(gone)
    }

    /// Whether it is for a queue here, and its channel has since been given `encrypt`.
    fn can_open(&self, source: &Checked<Source>, message: &Message, to: Option<&Address>) -> bool {
        source
            .as_ref()
            .is_ok_and(|source| source.def.exits.message.iter().any(|exit| exit.name == "encrypt"))
            && self
                .targets(message, to)
                .is_ok_and(|all| all.iter().any(|target| target.onward.is_none()))
    }

    fn exits_after(&self, target: &Target) -> Vec<String> {
        self.current
            .reader(&target.queue)
            .map(|channel| channel.def().exits.message_names())
            .unwrap_or_default()
    }

    /// A transmission queue as `to` changes the way, and not the destination.
    fn targets(&self, message: &Message, to: Option<&Address>) -> Checked<Vec<Target>> {
        let (queues, destination) =
            (&self.current.config.queues, message.envelope.destination.as_ref());
        let is_way = |to: &Address| {
            to.manager.is_none()
                && queues
                    .by_name
                    .get(&to.queue)
                    .is_some_and(|def| def.kind == QueueKind::Transmission)
        };
        let targets = match (to, destination) {
            (Some(to), Some(destination)) if is_way(to) => {
                vec![Target {
                    queue: to.queue.clone(),
                    onward: Some(destination.on(&queues.manager)),
                    via: Vec::new(),
                }]
            }
            (Some(address), _) | (_, Some(address)) => Resolver::resolve(queues, address)?,
            (None, None) => {
                return Err(Reason::BadRequest
                    .because("it has no destination of its own; name a queue for it"));
            }
        };
        if targets.iter().any(|target| target.queue == self.queue) {
            return Err(Reason::BadRequest.because(format!("it would come back to {}", self.queue)));
        }
        Ok(targets)
    }

    fn log(&self, by: &str) {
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
        let chosen = joined(
            selection
                .reasons
                .iter()
                .map(Reason::as_str)
                .chain(selection.ids.iter().map(String::as_str)),
            ", ",
        );
        let left: u64 = self.outcome.left.values().map(|(count, _)| count).sum();
        tracing::warn!(
            "{by} has {deed}, and left {left} (chosen: {})",
            if chosen.is_empty() { "all" } else { &chosen }
        );
    }
}

fn check_state(message: &Message, dead: Option<&DeadLetter>, to: Option<&Address>) -> Checked {
    let needs_force =
        |reason: Reason, why: &str| Err(reason.because(format!("{why}, so only --force moves it")));
    match dead.map(|dead| (&dead.why.reason, &dead.channel)) {
        Some((Reason::AlreadyDelivered, _)) => {
            needs_force(Reason::AlreadyDelivered, "the partner has had it")
        }
        Some((Reason::Damaged, _)) => needs_force(Reason::Damaged, "it is not what was put"),
        Some((_, None))
            if message.envelope.reports_barred
                && message.envelope.received_from.is_none()
                && to.is_none() =>
        {
            needs_force(
                Reason::NotAuthorized,
                "it is a report for a queue that the partner may not put to",
            )
        }
        _ if message.envelope.expiry.is_some_and(|time| time <= wall_clock()) => {
            needs_force(Reason::Expired, "it has expired")
        }
        _ => Ok(()),
    }
}

fn check_exits_are_there(dead: &DeadLetter, exits: &[String]) -> Checked {
    match dead.exits.iter().find(|exit| !exits.contains(exit)) {
        Some(exit) => Err(Reason::RejectedByExit.because(format!(
            "exit {exit} has not passed it, and would not see it again; only --force moves it past that exit"
        ))),
        None => Ok(()),
    }
}
