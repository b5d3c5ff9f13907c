//! Running a batch through a list of exits.

use super::*;
use xmitq_core::message::Refusal;
use xmitq_core::message::text::clipped;

/// An instance whose `init` is called. Dropping it calls its `end`.
pub struct Running {
    pub exit: Box<dyn Exit>,
    /// Of each segment that is sent.
    pub reserved: usize,
    /// Such as "message exit stamp on PARIS".
    title: String,
    /// The hooks that it is still called for.
    hooks: Vec<Hook>,
    /// False for a built-in, so that no library can send past `encrypt` or deliver past `sign`.
    skippable: bool,
    ended: bool,
}

impl Running {
    pub fn new(exit: Box<dyn Exit>, setup: &Setup, site: &ExitContext, skippable: bool) -> Self {
        Self {
            exit,
            reserved: 0,
            title: format!("{} exit {} on {}", setup.kind(), setup.name, site.manager),
            hooks: setup.hooks.clone(),
            skippable,
            ended: false,
        }
    }

    pub fn has(&self, hook: Hook) -> bool {
        self.hooks.contains(&hook)
    }

    pub fn end(&mut self, why: &str) -> Result<(), String> {
        if std::mem::replace(&mut self.ended, true) {
            return Ok(());
        }
        self.exit.end(why).map_err(|halt| self.blame(halt, None))
    }

    /// Words a halt for the operators of both ends. `label` names what it was given.
    pub fn blame(&self, halt: Halt, label: Option<String>) -> String {
        let what = match halt {
            Halt::Close(why) => format!("closed the channel: {why}"),
            Halt::Refuse(why) => format!("refused the connection: {why}"),
            Halt::Pause(why) => format!("is waiting: {why}"),
            Halt::Fault { what, .. } => what,
        };
        let label = label.map(|label| format!(" ({label})")).unwrap_or_default();
        format!("{} {}{label}", self.title, clipped(&what))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end("the connection ended").unwrap_or_else(|fault| tracing::warn!("{fault}"));
    }
}

/// An item on its way through a chain.
pub struct Item<T> {
    pub value: T,
    pub changed: bool,
    pub rejection: Option<Refusal>,
    skips: bool,
    /// Later exits see it even if it is rejected, which it stays.
    is_shown: bool,
}

/// What is left of a batch: stretches of items, each with the place in the chain at which it
/// goes on, the first of them last. So no exit sees an item twice for having stopped early.
pub struct Unfinished<T>(Vec<(usize, Vec<Item<T>>)>);

impl<T> Unfinished<T> {
    pub fn new(batch: Vec<T>) -> Self {
        let fresh =
            |value| Item { value, changed: false, rejection: None, skips: false, is_shown: false };
        Self(vec![(0, batch.into_iter().map(fresh).collect())])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Takes the first stretch as far as every exit answers. Returns the items that are through.
pub fn run<'a, T: Cargo>(
    exits: impl Iterator<Item = &'a mut Running>,
    hook: Hook,
    unfinished: &mut Unfinished<T>,
    call: impl Fn(&mut dyn Exit, Vec<T>) -> Answers<T>,
) -> (Vec<Item<T>>, Option<Stop>) {
    let ((from, mut items), mut stop) = (unfinished.0.pop().unwrap_or_default(), None);
    for (place, running) in exits.enumerate().skip(from).filter(|(_, running)| running.has(hook)) {
        let Some((index, halt)) = pass_through(running, hook, &mut items, &call) else { continue };
        unfinished.0.push((place, items.split_off(index)));
        // A pause at a later item will be met again. A close will not: that exit is done with.
        if matches!(halt, Some(Stop::Close(_))) || !matches!(stop, Some(Stop::Close(_))) {
            stop = halt;
        }
    }
    (items, stop)
}

/// Returns the first item that the exit has left for later, if any, and why.
fn pass_through<T: Cargo>(
    running: &mut Running,
    hook: Hook,
    items: &mut [Item<T>],
    call: impl Fn(&mut dyn Exit, Vec<T>) -> Answers<T>,
) -> Option<(usize, Option<Stop>)> {
    let is_open = |item: &Item<T>| {
        (item.rejection.is_none() || item.is_shown) && !(item.skips && running.skippable)
    };
    let open: Vec<usize> = (0..items.len()).filter(|&index| is_open(&items[index])).collect();
    open.first()?;
    let batch = open.iter().map(|&index| items[index].value.clone()).collect();
    let answers = call(running.exit.as_mut(), batch);
    let unanswered = open.get(answers.len());
    for (&index, answer) in open.iter().zip(answers) {
        let halt = match answer {
            Ok(answer) => {
                running.hooks.retain(|&kept| kept != hook || !answer.last_call);
                items[index].apply(answer, &running.title);
                continue;
            }
            Err(halt) => halt,
        };
        let (stop, culprit): (fn(String) -> Stop, _) = match halt {
            Halt::Pause(_) => (Stop::Pause, Some(&index)),
            Halt::Fault { item, .. } => (Stop::Close, item.and_then(|item| open.get(item))),
            _ => (Stop::Close, Some(&index)),
        };
        let label = culprit.and_then(|&culprit| items[culprit].value.label());
        return Some((index, Some(stop(running.blame(halt, label)))));
    }
    unanswered.filter(|_| running.has(hook)).map(|&index| (index, None))
}

impl<T> Item<T> {
    fn apply(&mut self, answer: Answer<Verdict<T>>, title: &str) {
        match answer.value {
            Verdict::Pass => {}
            Verdict::Replace(value) => (self.value, self.changed) = (value, true),
            Verdict::Reject(why) => {
                let detail = format!("{title}: {}", clipped(&why.detail));
                self.rejection.get_or_insert(why.reason.because(detail));
                self.is_shown = answer.show_rest;
            }
        }
        self.skips |= answer.skip_rest;
    }
}
