//! Running the sender links: fetching messages from the queue manager, and writing their transfers.
//!
//! A link may end between being scheduled and being run, or while a request is unanswered. So the
//! functions here do nothing for an id that no longer names a sender link.

use crate::budget::PendingDelivery;
use crate::completion::Completed;
use crate::connection::Connection;
use crate::delivery::LinkId;
use crate::frame::Layer;
use crate::link::Link;
use crate::sender::{FetchState, SenderLink};
use fe2o3_amqp_types::performatives::Performative;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery};
use xmitq_manager::{Checked, ClientRequest, Seen, too_many_leases_refusal};

/// No transfer is added to an output that holds this much.
const MAX_TRANSFER_BACKLOG: usize = 256 << 10;
/// A get may fetch at least this much, however many links share [`BATCH_BYTES`].
const MIN_FETCH_BYTES: usize = 64 << 10;

impl Connection {
    /// Sends what a link can send now, ends its drain if that is over, and fetches more messages.
    pub(crate) fn run_sender(&mut self, id: LinkId) {
        self.write_transfers(id);
        let Some(sender) = self.sender_mut(id) else { return };
        if sender.has_frames_to_send() {
            // The link waits for the session's window, the socket or the memory budget.
            self.schedule.wake(id);
            return;
        }
        if sender.is_removing {
            return;
        }
        // The client has withdrawn its credit, so other consumers may have the leased messages.
        if sender.queued.front().is_some_and(|delivery| delivery.lease.is_some()) {
            let unsent = std::mem::take(&mut sender.queued);
            self.release_unsent(unsent);
        }
        self.finish_drain_if_over(id);
        self.fetch_more(id);
    }

    fn sender_mut(&mut self, id: LinkId) -> Option<&mut SenderLink> {
        self.links.get_mut(&id)?.sender_mut()
    }

    fn write_transfers(&mut self, id: LinkId) {
        let Some(sender) = self.links.get_mut(&id).and_then(Link::sender_mut) else { return };
        let Some(session) = self.sessions.get_mut(id.channel) else { return };
        let max_payload = self.writer.output.max_payload();
        while session.remote_incoming_window > 0
            && self.writer.output.pending().len() < MAX_TRANSFER_BACKLOG
            && let Some((transfer, payload)) =
                sender.next_transfer(id.handle, session, &self.budget, max_payload, self.now.wall)
        {
            self.writer.output.write(Layer::Amqp, id.channel, &transfer, &payload);
            session.next_outgoing_id = session.next_outgoing_id.wrapping_add(1);
            session.remote_incoming_window -= 1;
            // The JavaScript client `rhea` widens its window only after a frame that is not part of
            // a message.
            if session.remote_incoming_window == 0 && sender.is_mid_message() {
                self.writer.send(id.channel, Performative::Flow(session.to_flow()));
            }
        }
    }

    /// Returns to their queues the messages that were leased and never sent.
    pub(crate) fn release_unsent(&mut self, unsent: impl IntoIterator<Item = PendingDelivery>) {
        let leases = unsent.into_iter().filter_map(|delivery| delivery.lease).collect();
        self.requests.release(leases, Seen::No);
    }

    fn finish_drain_if_over(&mut self, id: LinkId) {
        let Some(sender) = self.links.get_mut(&id).and_then(Link::sender_mut) else { return };
        let can_send_no_more = sender.credit == 0
            || sender.fetch == FetchState::FoundNothing
            || self.schedule.is_awaiting_settlement(id);
        if sender.is_draining
            && can_send_no_more
            && let Some(session) = self.sessions.get_mut(id.channel)
        {
            let flow = sender.finish_drain(id.handle, session);
            self.writer.send(id.channel, Performative::Flow(flow));
        }
    }

    fn fetch_more(&mut self, id: LinkId) {
        let Some(sender) = self.links.get_mut(&id).and_then(Link::sender_mut) else { return };
        let has_credit = sender.credit > 0;
        if sender.fetch == FetchState::FoundNothing {
            sender.fetch = FetchState::Idle;
            if has_credit {
                self.schedule.poll_later(id, self.now.instant);
                return;
            }
        }
        if sender.needs_reader && has_credit {
            let reply = self.requests.sink.reply(move |result| Completed::OpenReader(id, result));
            let request = sender.open_reader(self.host.principal(), reply);
            let source = sender.source.clone();
            match self.authorize_source(&source) {
                Ok(()) => {
                    self.requests.push(request);
                    self.fetch_more(id);
                }
                Err(refusal) => self.refuse_link(id, refusal),
            }
            return;
        }
        // Browsers take turns, because each would read its own copy of the messages.
        let must_wait = self.budget.is_full()
            || (sender.source.is_browser && self.requests.has_unanswered_browse());
        if must_wait && sender.fetch == FetchState::Idle {
            if has_credit {
                self.schedule.wake(id);
            }
            return;
        }
        let bytes = MIN_FETCH_BYTES.max(BATCH_BYTES / self.readers.count().max(1));
        match sender.next_fetch(id, bytes, &self.requests.sink) {
            Some(browse @ ClientRequest::Browse { .. }) => self.requests.push_browse(browse),
            Some(get) => self.requests.push_unordered(get),
            None => {}
        }
    }

    pub(crate) fn complete_get(&mut self, reader: u32, result: Checked<Vec<Delivery>>) {
        let batch = result.as_deref().unwrap_or_default();
        let leases: Vec<_> = batch.iter().map(|delivery| delivery.n).collect();
        let id = self.readers.link_of(reader);
        let sender = id.and_then(|id| self.links.get_mut(&id)?.sender_mut());
        let (Some(id), Some(sender)) = (id, sender) else {
            // The link ended while the get was unanswered.
            self.requests.release(leases, Seen::No);
            return;
        };
        sender.finish_fetch(leases.is_empty());
        let batch = match result {
            Ok(batch) => batch,
            Err(refusal) => return self.handle_refused_get(id, refusal),
        };
        for delivery in &batch {
            self.host.count_message(&delivery.message.content);
        }
        self.schedule.wake(id);
        let prepared = match sender.prepare_batch(batch, &self.budget, self.now.wall) {
            Ok(prepared) => prepared,
            Err(error) => {
                self.requests.release(leases, Seen::No);
                return self.fail_link(id, error);
            }
        };
        let (used, surplus) = leases.split_at(prepared.len());
        if sender.sends_settled && !used.is_empty() {
            sender.is_removing = true;
            let reply =
                self.requests.sink.reply(move |result| Completed::Remove(id, prepared, result));
            self.requests.push(ClientRequest::acknowledge(used.to_vec(), reply));
        } else {
            sender.queued.extend(prepared);
        }
        self.requests.release(surplus.to_vec(), Seen::No);
    }

    fn handle_refused_get(&mut self, id: LinkId, refusal: Refusal) {
        let Some(sender) = self.sender_mut(id) else { return };
        let is_idle = sender.fetch == FetchState::Idle;
        if refusal.reason == Reason::GetInhibited {
            // The link stays and polls, because JMS would not create a listener again once gets
            // are allowed.
            if is_idle {
                sender.fetch = FetchState::FoundNothing;
            }
            self.schedule.wake(id);
        } else if refusal != too_many_leases_refusal() {
            self.refuse_link(id, refusal);
        } else if is_idle {
            self.schedule.await_settlement(id);
            self.finish_drain_if_over(id);
        } else {
            self.schedule.wake(id);
        }
    }

    /// Queues messages that the store has removed, and that may now be sent as settled.
    pub(crate) fn complete_removal(&mut self, id: LinkId, deliveries: Vec<PendingDelivery>) {
        let Some(sender) = self.sender_mut(id) else { return };
        sender.is_removing = false;
        sender.queued.extend(deliveries);
        self.schedule.wake(id);
    }

    pub(crate) fn complete_browse(&mut self, id: LinkId, page: Vec<Delivery>) {
        let Some(sender) = self.links.get_mut(&id).and_then(Link::sender_mut) else { return };
        sender.finish_fetch(page.is_empty());
        match sender.queue_page(page, &self.budget, self.now.wall) {
            Ok(()) => self.schedule.wake(id),
            Err(error) => self.fail_link(id, error),
        }
    }
}
