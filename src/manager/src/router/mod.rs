//! Putting a message on its queues, wherever it comes from.
//!
//! A put has two steps. *Admitting* it may refuse, and stages no message. *Enqueuing* it cannot
//! fail. No queue is deleted between the two, so a message is on all of its queues or on none.

mod dead_letters;
mod plan;
mod publish;
mod reports;

pub use plan::Plan;

use crate::base::Base;
use crate::catalog::MAX_ENTRIES;
use crate::cluster::Cluster;
use crate::dedupe::Dedupe;
use crate::outcome::Checked;
use crate::queue_set::Load;
use crate::request::Route;
use crate::topics::Topics;
use std::collections::BTreeMap;
use xmitq_core::message::{Address, Content, Envelope, MAX_BODY, Name, Refusal};
use xmitq_core::routing::Target;
use xmitq_history::Source;

/// Borrows the parts that have a say in where a message goes. It has no state of its own.
pub struct Router<'a> {
    pub base: &'a mut Base,
    pub cluster: &'a mut Cluster,
    pub topics: &'a Topics,
    pub dedupe: &'a mut Dedupe,
}

/// Whether the queues that get a message depend on the message, so that its put needs a [`Plan`].
pub fn needs_plan(targets: &[Target]) -> bool {
    targets.iter().any(|target| target.publishes || target.needs_host())
}

impl Router<'_> {
    /// Puts one message on every target, or on none.
    pub fn place(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
        source: Source,
    ) -> Checked {
        if needs_plan(targets) {
            let plan = self.plan_arrival(targets, envelope, content)?;
            self.carry_out(plan, source);
        } else {
            self.admit(targets, Load::from_contents([content]))?;
            self.enqueue(targets, envelope, content, source);
            self.report_arrival(targets, envelope, content);
        }
        Ok(())
    }

    /// Checks that every target, and the disk, can take the load.
    pub fn admit(&mut self, targets: &[Target], load: Load) -> Checked {
        // Several destinations may wait on one transmission queue.
        let mut copies_by_queue = BTreeMap::<&Name, u64>::new();
        for target in targets {
            self.base.catalog.check_aliases_allow_put(target)?;
            let mut load = load;
            // Most puts have one target, and are spared the map.
            if targets.len() > 1 {
                let copies = copies_by_queue.entry(&target.queue).or_default();
                *copies += 1;
                load.messages *= *copies;
            }
            if target.needs_host() {
                let chosen = self.cluster.choose(self.base, target, None, None)?;
                self.admit_to(&chosen.queue, load)?;
            } else {
                self.admit_to(&target.queue, load)?;
            }
        }
        self.check_disk(load)
    }

    /// Checks that one queue can take the load. If it can, the queue is open afterwards.
    pub fn admit_to(&mut self, name: &Name, load: Load) -> Checked {
        self.base.catalog.check_put_allowed(name)?;
        self.cluster.ensure_queue(self.base, name);
        self.base.queues.admit(&self.base.catalog, name, load)
    }

    pub fn check_disk(&self, load: Load) -> Checked {
        load.check_disk(&self.base.catalog, &self.base.stage)
    }

    /// Stages a message whose targets have been admitted. They share one copy of the content.
    pub fn enqueue(
        &mut self,
        targets: &[Target],
        envelope: &Envelope,
        content: &Content,
        source: Source,
    ) {
        if targets.is_empty() {
            return;
        }
        let mut envelope = envelope.clone();
        self.base.stage.push_content(content);
        for target in targets {
            let chosen = target.needs_host().then(|| {
                let chosen = self.cluster.choose(self.base, target, Some(content), None);
                chosen.expect("admission has found a host for the queue")
            });
            let target = chosen.as_ref().unwrap_or(target);
            self.cluster.address_and_pin(self.base, &mut envelope, target, content);
            self.cluster.ensure_queue(self.base, &target.queue);
            self.base.queues.add(&mut self.base.stage, &target.queue, content, &envelope, source);
        }
    }

    /// Checks that a program's put of `messages` messages would be accepted, the largest with
    /// `body` bytes.
    pub fn check_put(&mut self, to: &Address, messages: u64, body: usize) -> Checked {
        let targets = self.base.catalog.resolve_for_put(std::slice::from_ref(to), 1)?;
        // Both numbers come from a client, so they are capped to keep later arithmetic from
        // overflowing.
        let messages = messages.min(MAX_ENTRIES as u64);
        let body = body.min(MAX_BODY + 1);
        self.admit(&targets, Load { messages, largest_body: body, bytes: body as u64 })
    }

    /// Returns each queue that a message for these targets could go on, with any reason why that
    /// queue would not get it now.
    pub fn trace(&mut self, targets: Vec<Target>) -> Vec<Route> {
        let mut routes = Vec::new();
        for target in targets {
            if target.needs_host() {
                for mut route in self.cluster.routes(&self.base.queues, &target) {
                    route.obstacle = route.obstacle.or_else(|| self.obstacle(&route.target));
                    routes.push(route);
                }
            } else {
                let obstacle = self.obstacle(&target);
                routes.push(Route { target, share: None, obstacle });
            }
        }
        routes
    }

    fn obstacle(&mut self, target: &Target) -> Option<Refusal> {
        if target.publishes {
            self.base.catalog.check_put_allowed(&target.queue).err()
        } else {
            self.admit(std::slice::from_ref(target), Load::ONE_EMPTY_MESSAGE).err()
        }
    }
}
