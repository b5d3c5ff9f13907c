//! Handling the requests of operators. Each comes here once all earlier changes are committed.

use super::Manager;
use crate::outcome::Checked;
use crate::receivers::route_arrival;
use crate::request::{OperatorRequest, Route, SessionId, TracedArrival};
use xmitq_core::message::text::suggestion;
use xmitq_core::message::{Address, Name, Reason};
use xmitq_core::wire::admin::Inhibits;
use xmitq_store::{Result, Store};

impl Manager {
    pub(super) fn handle_operator(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: OperatorRequest,
    ) -> Result<()> {
        match request {
            OperatorRequest::Summary { reply } => {
                let summary = self.summary(store)?;
                self.base.stage.reply(reply, Ok(summary));
            }
            OperatorRequest::QueueStatus { queue, reply } => {
                let status = self.queue_status(&queue);
                self.base.stage.reply(reply, status);
            }
            OperatorRequest::WatchDepth { queue, at_least, reply } => {
                self.depth_watchers.add(session, queue.clone(), at_least, reply);
                self.serve_depth_watchers(&queue);
            }
            OperatorRequest::Trace { to, from, reply } => {
                let routes = self.trace(&to, from);
                self.base.stage.reply(reply, routes);
            }
            OperatorRequest::WatchContacts { known, reply } => {
                self.cluster.watch_contacts(session, known, reply)
            }
            OperatorRequest::Directory { reply } => {
                self.base.stage.reply(reply, Ok(self.base.catalog.directory().clone()))
            }
            OperatorRequest::SetMemberState { member, state, reply } => {
                let outcome = self.cluster.set_member_state(&mut self.base, member, state);
                self.base.stage.reply(reply, outcome);
            }
            OperatorRequest::AwaitClosingSessions { reply } => self.await_closing_sessions(reply),
            OperatorRequest::StoppedChannels { reply } => {
                self.base.stage.reply(reply, Ok(self.stops.clone()))
            }
            OperatorRequest::SetStopped { channel, stopped, reply } => {
                for change in self.stops.set(channel, stopped) {
                    self.base.stage.push_synced(change);
                }
                self.base.stage.reply(reply, Ok(self.stops.clone()));
            }
            OperatorRequest::Inhibit { queue, which, inhibited, reply } => {
                let outcome = self.inhibit(queue, which, inhibited);
                self.base.stage.reply(reply, outcome);
            }
            OperatorRequest::Repair { order, fixes, reply } => {
                let repair = self.repairs.for_session(session);
                let router = &mut router!(self);
                let fixes = repair.apply(store, router, &self.senders, &order, fixes)?;
                if fixes.is_empty() {
                    self.base.stage.reply(reply, Ok(repair.take_outcomes()));
                } else {
                    let rest = OperatorRequest::Repair { order, fixes, reply };
                    self.defer_operator(session, rest);
                }
            }
            OperatorRequest::Resolve { queue, resolution, user, reply } => {
                let resolved =
                    self.senders.resolve(store, &mut self.base, &queue, resolution, &user)?;
                self.base.stage.reply(reply, resolved);
            }
            OperatorRequest::ReadHistory { after, reply } => {
                let page = self.read_history(store, after)?;
                self.base.stage.reply(reply, Ok(page));
            }
            OperatorRequest::Locate { messages, reply } => {
                let presences = self.locate(store, &messages)?;
                self.base.stage.reply(reply, Ok(presences));
            }
            OperatorRequest::Usage { reply } => {
                let usage = self.readers.usage(|queue| self.topics.name_for_queue(queue));
                self.base.stage.reply(reply, Ok(usage));
            }
            OperatorRequest::Redefine { definitions, dry_run, reply } => {
                let outcome = self.redefine(store, *definitions, dry_run)?;
                self.base.stage.reply(reply, outcome.map(|()| self.stops.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn serve_depth_watchers(&mut self, queue: &Name) {
        if self.depth_watchers.has_any(queue) {
            let depth = self.depth_for_channel(queue);
            self.depth_watchers.serve(&mut self.base.stage, queue, depth);
        }
    }

    fn trace(&mut self, to: &Address, from: Option<TracedArrival>) -> Checked<Vec<Route>> {
        let catalog = &self.base.catalog;
        let targets = match from {
            Some(TracedArrival { source, author, hops }) => {
                route_arrival(catalog, &source, to, author.as_deref(), hops)?
            }
            None => catalog.resolve(to)?,
        };
        Ok(router!(self).trace(targets))
    }

    fn inhibit(&mut self, name: Name, which: Inhibits, inhibited: bool) -> Checked {
        let base = &mut self.base;
        let defined = &base.catalog.definitions().by_name;
        let Some(def) = defined.get(&name) else {
            let hint = suggestion(name.as_str(), defined.keys().map(Name::as_str));
            return Err(Reason::UnknownQueue
                .because(format!("{} has no queue {name}{hint}", base.catalog.name())));
        };
        let found = base.queues.find_readable(&base.catalog, &name.clone().into());
        let has_gets = found.is_ok_and(|(queue, _)| !queue.is_transmission());
        if which.gets && inhibited && !has_gets {
            return Err(Reason::WrongType.because(format!(
                "cannot inhibit gets on {name}, because consumers cannot get from this queue (its \
                 type is {}); to keep messages from being sent to another agent, stop their \
                 channel with `xmitq channel stop`",
                def.kind.as_str()
            )));
        }
        base.catalog.set_inhibits(&mut base.stage, name, which, inhibited);
        self.cluster.advertise(base);
        self.readers.refuse_inhibited_gets(base);
        base.queues.announce_room(&mut base.stage);
        Ok(())
    }
}
