//! Durable subscriptions that a part of the agent keeps for somebody, each with a note of its own on it.

use super::*;
use xmitq_core::message::{Selector, TopicPattern};

impl Manager {
    /// Makes it, or changes it and keeps its messages. It takes nothing from a publisher
    /// that goes by its name. Returns the last `n` from before the change.
    pub(crate) fn note(
        &mut self,
        (name, user): (String, &str),
        (topic, selector): (TopicPattern, Option<Selector>),
        note: Note,
    ) -> Checked<u64> {
        let known = self.topics.named(&name).filter(|known| known.note.is_some());
        let queue = match known.map(|known| known.queue.clone()) {
            Some(queue) => queue,
            None => {
                let (name, ignores) = (Some(name.clone()), Some(name));
                let asked = Subscribe { name, ignores, durable: true, ..topic.clone().into() };
                if self.find(&asked, user)?.is_some() {
                    return Err(Reason::InUse.because("a program has a subscription of that name"));
                }
                self.make_subscription(&asked, user, Vec::new())
            }
        };
        let old = self.topics.remove(&queue).ok_or_else(removed)?;
        let new = Subscription { topic, selector, note: Some(note), ..old };
        self.stage.push_synced(new.save());
        self.topics.add(new);
        Ok(self.stage.last_n())
    }

    /// Of the one with this name, or else of all.
    pub(crate) fn notes(&self, name: Option<&str>) -> Vec<String> {
        let text = |it: &Subscription| it.note.as_ref().map(|note| note.text.clone());
        match name {
            Some(name) => self.topics.named(name).and_then(text).into_iter().collect(),
            None => self.topics.by_queue.values().filter_map(text).collect(),
        }
    }
}
