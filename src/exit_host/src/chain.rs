//! Runs a batch of segments or messages through a list of exits.

use xmitq_core::exit_call::Stop;
use xmitq_core::message::Refusal;
use xmitq_core::message::text::clipped;
use xmitq_exit_base::{
    Answer, BatchAnswers, BatchItem, Exit, ExitContext, ExitSetup, Halt, Hook, Verdict,
};

/// An instance in a chain. Dropping it ends the instance.
pub struct RunningExit {
    pub exit: Box<dyn Exit>,
    /// How many bytes the exit reserves in each segment that is sent.
    pub reserved_bytes: usize,
    /// The name of the instance in errors and in the log, such as "message exit `stamp` on PARIS".
    title: String,
    /// The hooks that the instance is still called for.
    hooks: Vec<Hook>,
    skippable: bool,
    ended: bool,
}

impl RunningExit {
    pub fn new(
        exit: Box<dyn Exit>,
        setup: &ExitSetup,
        context: &ExitContext,
        skippable: bool,
    ) -> Self {
        Self {
            exit,
            reserved_bytes: 0,
            title: format!("{} exit `{}` on {}", setup.kind(), setup.name, context.manager),
            hooks: setup.hooks.clone(),
            skippable,
            ended: false,
        }
    }

    pub fn has_hook(&self, hook: Hook) -> bool {
        self.hooks.contains(&hook)
    }

    /// Ends the instance, unless it has already ended.
    pub fn end(&mut self, reason: &str) -> Result<(), String> {
        if self.ended {
            return Ok(());
        }
        self.ended = true;
        self.exit.end(reason).map_err(|halt| self.describe_halt(halt, None))
    }

    /// Describes a halt for the operators of both ends. `label` names the item that caused it.
    pub fn describe_halt(&self, halt: Halt, label: Option<String>) -> String {
        let event = match halt {
            Halt::Close(reason) => format!("closed the channel: {reason}"),
            Halt::Refuse(reason) => format!("refused the connection: {reason}"),
            Halt::Pause(reason) => format!("cannot continue yet: {reason}"),
            Halt::Fault { problem, .. } => problem,
        };
        let label = label.map(|label| format!(" ({label})")).unwrap_or_default();
        format!("{} {}{label}", self.title, clipped(&event))
    }
}

impl Drop for RunningExit {
    fn drop(&mut self) {
        if let Err(fault) = self.end("the connection ended") {
            tracing::warn!("{fault}");
        }
    }
}

/// A segment or a message on its way through a chain.
pub struct Item<T> {
    pub value: T,
    pub changed: bool,
    pub rejection: Option<Refusal>,
    /// Whether an exit has asked that the later exits be skipped.
    skips_rest: bool,
    /// Whether later exits see the item although it is rejected. It stays rejected.
    continues_chain: bool,
}

impl<T> Item<T> {
    fn new(value: T) -> Self {
        Self { value, changed: false, rejection: None, skips_rest: false, continues_chain: false }
    }

    fn is_visible_to(&self, exit: &RunningExit) -> bool {
        let is_dropped = self.rejection.is_some() && !self.continues_chain;
        let is_skipped = self.skips_rest && exit.skippable;
        !is_dropped && !is_skipped
    }

    fn apply(&mut self, answer: Answer<Verdict<T>>, exit_title: &str) {
        match answer.value {
            Verdict::Pass => {}
            Verdict::Replace(value) => {
                self.value = value;
                self.changed = true;
            }
            Verdict::Reject(refusal) => {
                let detail = format!("{exit_title}: {}", clipped(&refusal.detail));
                self.rejection.get_or_insert(refusal.reason.because(detail));
                self.continues_chain = answer.continue_chain;
            }
        }
        self.skips_rest |= answer.skip_rest;
    }
}

/// The items of a batch that have not been through the whole chain.
///
/// An exit may answer only the start of a batch. The rest then waits at that exit, so that the
/// earlier exits do not see it twice.
pub struct PendingItems<T> {
    /// The last group holds the earliest items.
    groups: Vec<Group<T>>,
}

/// Consecutive items that wait at the same exit.
struct Group<T> {
    /// The index in the chain of the exit that comes next.
    next_exit: usize,
    items: Vec<Item<T>>,
}

impl<T> PendingItems<T> {
    pub fn new(batch: Vec<T>) -> Self {
        let items = batch.into_iter().map(Item::new).collect();
        Self { groups: vec![Group { next_exit: 0, items }] }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }
}

/// Runs the earliest pending items through the rest of the chain. Returns the items that reached
/// the end, and why the next item did not, if an exit halted.
pub fn run<'a, T: BatchItem>(
    exits: impl Iterator<Item = &'a mut RunningExit>,
    hook: Hook,
    pending: &mut PendingItems<T>,
    call: impl Fn(&mut dyn Exit, Vec<T>) -> BatchAnswers<T>,
) -> (Vec<Item<T>>, Option<Stop>) {
    let Some(Group { next_exit, mut items }) = pending.groups.pop() else {
        return (Vec::new(), None);
    };
    let mut stop = None;
    for (position, exit) in exits.enumerate().skip(next_exit) {
        if !exit.has_hook(hook) {
            continue;
        }
        let Some(cutoff) = run_exit(exit, hook, &mut items, &call) else { continue };
        pending.groups.push(Group { next_exit: position, items: items.split_off(cutoff.index) });
        // This cutoff is at an earlier item than any cutoff before it. Its stop replaces a pause,
        // because the exit that paused will be asked again. A close would be lost that way, so only
        // another close replaces a close.
        let is_close = |stop: &Option<Stop>| matches!(stop, Some(Stop::Close(_)));
        if is_close(&cutoff.stop) || !is_close(&stop) {
            stop = cutoff.stop;
        }
    }
    (items, stop)
}

/// The point in a batch at which an exit stopped answering.
struct Cutoff {
    /// The index of the first item that has not passed the exit.
    index: usize,
    /// This is `None` if the exit only ended its answers early.
    stop: Option<Stop>,
}

/// Gives the items to one exit, and applies its answers. Returns `None` if all have passed it.
fn run_exit<T: BatchItem>(
    running: &mut RunningExit,
    hook: Hook,
    items: &mut [Item<T>],
    call: impl Fn(&mut dyn Exit, Vec<T>) -> BatchAnswers<T>,
) -> Option<Cutoff> {
    let visible: Vec<usize> =
        (0..items.len()).filter(|&index| items[index].is_visible_to(running)).collect();
    if visible.is_empty() {
        return None;
    }
    let batch = visible.iter().map(|&index| items[index].value.clone()).collect();
    let answers = call(running.exit.as_mut(), batch);
    let first_unanswered = visible.get(answers.len()).copied();
    for (&index, answer) in visible.iter().zip(answers) {
        match answer {
            Ok(answer) => {
                if answer.last_call {
                    running.hooks.retain(|&other| other != hook);
                }
                items[index].apply(answer, &running.title);
            }
            Err(halt) => {
                let culprit = match halt {
                    Halt::Fault { item, .. } => item.and_then(|item| visible.get(item).copied()),
                    Halt::Close(_) | Halt::Refuse(_) | Halt::Pause(_) => Some(index),
                };
                let label = culprit.and_then(|culprit| items[culprit].value.label());
                let stop = if matches!(halt, Halt::Pause(_)) { Stop::Pause } else { Stop::Close };
                return Some(Cutoff {
                    index,
                    stop: Some(stop(running.describe_halt(halt, label))),
                });
            }
        }
    }
    // After its last call, the exit lets the rest of the batch go by.
    if !running.has_hook(hook) {
        return None;
    }
    first_unanswered.map(|index| Cutoff { index, stop: None })
}
