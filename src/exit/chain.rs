//! Running a batch through a list of exits.

use super::*;
use crate::message::Refusal;
use crate::message::text::clipped;

/// An instance whose `init` has been called. Dropping it calls its `end`.
pub struct Running {
    pub exit: Box<dyn Exit>,
    /// Such as "message exit stamp on PARIS".
    title: String,
    /// The hooks that it is still called for.
    hooks: Vec<Hook>,
    pub ending: String,
}

impl Running {
    pub fn new(module: &dyn Module, setup: &Setup, site: &Arc<Site>) -> Self {
        let kind: Vec<_> = setup.hooks.iter().map(|hook| hook.word()).collect();
        Self {
            exit: module.instance(setup, site),
            title: format!("{} exit {} on {}", kind.join("/"), setup.name, site.manager),
            hooks: setup.hooks.to_vec(),
            ending: "the connection ended".into(),
        }
    }

    pub fn has(&self, hook: Hook) -> bool {
        self.hooks.contains(&hook)
    }

    /// Words a halt for the operators of both ends.
    pub fn blame(&self, halt: Halt) -> String {
        match halt {
            Halt::Close(why) => format!("{} closed the channel: {}", self.title, clipped(&why)),
            Halt::Refuse(why) => {
                format!("{} refused the connection: {}", self.title, clipped(&why))
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.exit.end(&self.ending);
    }
}

/// An item on its way through a chain.
pub struct Item<T> {
    pub value: T,
    pub changed: bool,
    pub rejection: Option<Refusal>,
    /// No further exit sees it.
    done: bool,
}

/// Returns the items up to the first on which an exit halted, and why it did.
pub fn run<'a, T: Clone>(
    exits: impl Iterator<Item = &'a mut Running>,
    hook: Hook,
    batch: Vec<T>,
    call: impl Fn(&mut dyn Exit, Vec<T>) -> Answers<T>,
) -> (Vec<Item<T>>, Option<String>) {
    let fresh = |value| Item { value, changed: false, rejection: None, done: false };
    let (mut items, mut close): (Vec<_>, _) = (batch.into_iter().map(fresh).collect(), None);
    for running in exits.filter(|running| running.has(hook)) {
        let open: Vec<usize> = (0..items.len()).filter(|&index| !items[index].done).collect();
        let batch = open.iter().map(|&index| items[index].value.clone()).collect();
        for (index, answer) in open.into_iter().zip(call(running.exit.as_mut(), batch)) {
            match answer {
                Ok(answer) => {
                    running.hooks.retain(|&kept| kept != hook || !answer.last_call);
                    items[index].apply(answer, &running.title);
                }
                Err(halt) => {
                    close = Some(running.blame(halt));
                    items.truncate(index);
                    break;
                }
            }
        }
    }
    (items, close)
}

impl<T> Item<T> {
    fn apply(&mut self, answer: Answer<Verdict<T>>, title: &str) {
        match answer.value {
            Verdict::Pass => {}
            Verdict::Replace(value) => (self.value, self.changed) = (value, true),
            Verdict::Reject(why) => {
                self.rejection =
                    Some(why.reason.because(format!("{title}: {}", clipped(&why.detail))));
            }
        }
        self.done = answer.skip_rest || self.rejection.is_some();
    }
}
