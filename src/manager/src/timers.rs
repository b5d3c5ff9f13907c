//! For each queue, the time of the wall clock at which it must next be looked at.

use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::Name;

#[derive(Default)]
pub struct Timers {
    by_queue: BTreeMap<Name, u64>,
    /// This index keeps finding the first timer cheap. Every turn asks for it, and each
    /// subscription may have a timer.
    by_time: BTreeSet<(u64, Name)>,
}

impl Timers {
    pub fn set(&mut self, queue: &Name, time: u64) {
        self.remove(queue);
        self.by_queue.insert(queue.clone(), time);
        self.by_time.insert((time, queue.clone()));
    }

    /// Sets the queue's timer, unless it is due sooner already.
    pub fn bring_forward(&mut self, queue: &Name, time: u64) {
        if self.by_queue.get(queue).is_none_or(|&due| time < due) {
            self.set(queue, time);
        }
    }

    pub fn remove(&mut self, queue: &Name) {
        if let Some((queue, time)) = self.by_queue.remove_entry(queue) {
            self.by_time.remove(&(time, queue));
        }
    }

    pub fn next(&self) -> Option<u64> {
        self.by_time.first().map(|&(time, _)| time)
    }

    /// Removes the first timer if it is due, and returns its queue.
    pub fn take_due(&mut self, now: u64) -> Option<Name> {
        let (_, queue) = self.by_time.first().filter(|(time, _)| *time <= now)?.clone();
        self.remove(&queue);
        Some(queue)
    }
}
