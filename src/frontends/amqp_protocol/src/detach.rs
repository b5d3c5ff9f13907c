//! Ending links and sessions, and releasing what they held.

use crate::completion::Completed;
use crate::connection::{Connection, PendingReply};
use crate::delivery::LinkId;
use crate::error::{Error, Result, from_refusal};
use crate::link::{Endpoint, Link, unattached_handle_error};
use crate::node::Node;
use crate::receiver::TargetSpec;
use crate::sender::SenderLink;
use fe2o3_amqp_types::performatives::{Detach, End, Performative};
use std::ops::RangeBounds;
use xmitq_core::message::{Reason, Refusal};
use xmitq_manager::{ClientRequest, Seen};

impl Connection {
    /// Closing a durable subscription's link deletes the subscription. Merely detaching keeps it.
    pub(crate) fn handle_detach(&mut self, channel: u16, detach: &Detach) -> Result {
        let id = LinkId { channel, handle: detach.handle.0 };
        let link = self.links.remove(&id).ok_or_else(|| unattached_handle_error(id))?;
        let subscription =
            link.sender().and_then(SenderLink::durable_subscription).map(String::from);
        let reply = (!link.is_detached()).then(|| Detach { error: None, ..detach.clone() });
        self.end_link(id, link, Seen::from(detach.error.is_some()));
        if let Some(name) = subscription
            && detach.closed
            && detach.error.is_none()
        {
            let user = Some(self.host.user().into());
            let reply = self.requests.sink.reply(Completed::Unsubscribe);
            self.requests.push(ClientRequest::Unsubscribe { name, user, force: false, reply });
        }
        self.pending_reply = Some(PendingReply::Detach { channel, reply });
        Ok(())
    }

    /// Adds the refusal to the reply to the client's `detach`.
    pub(crate) fn report_failed_unsubscribe(&mut self, refusal: Refusal) {
        // A subscription that expires with its link is gone before it can be deleted.
        if refusal.reason != Reason::UnknownSubscription
            && let Some(PendingReply::Detach { reply: Some(reply), .. }) = &mut self.pending_reply
        {
            reply.error = Some(from_refusal(refusal));
        }
    }

    pub(crate) fn handle_end(&mut self, channel: u16, end: &End) -> Result {
        self.sessions.require(channel)?;
        self.end_links(LinkId::all_on(channel), Seen::from(end.error.is_some()));
        self.pending_reply = Some(PendingReply::End { channel });
        Ok(())
    }

    /// Ends several links. Every reader is closed first, so that none is handed the messages that
    /// another releases.
    pub(crate) fn end_links(&mut self, ids: impl RangeBounds<LinkId>, seen: Seen) {
        let ended: Vec<_> = self.links.extract_if(ids, |_, _| true).collect();
        for (_, link) in &ended {
            self.close_reader(link);
        }
        for (id, link) in ended {
            self.end_link(id, link, seen);
        }
    }

    pub(crate) fn refuse_link(&mut self, id: LinkId, refusal: Refusal) {
        self.fail_link(id, from_refusal(refusal));
    }

    /// Detaches a link from the agent's side, unless it has ended already.
    pub(crate) fn fail_link(&mut self, id: LinkId, error: Error) {
        let Some(entry) = self.links.get_mut(&id).filter(|link| !link.is_detached()) else {
            return;
        };
        let link = std::mem::replace(entry, Link::detached());
        // Closing the link would tell the client that its durable subscription is gone.
        let closed = link.sender().and_then(SenderLink::durable_subscription).is_none();
        self.tear_down(id, link);
        self.send_detach(id, closed, error);
    }

    pub(crate) fn send_detach(&mut self, id: LinkId, closed: bool, error: Error) {
        let detach = Detach { handle: id.handle.into(), closed, error: Some(error) };
        self.writer.send(id.channel, Performative::Detach(detach));
    }

    fn close_reader(&mut self, link: &Link) {
        if let Some(sender) = link.sender()
            && self.readers.remove(sender.reader)
        {
            let reply = self.requests.sink.reply(|_| Completed::Ignored);
            self.requests.push(ClientRequest::CloseReader { reader: sender.reader, reply });
        }
    }

    /// Releases what the client has not settled. `seen` is `No` if the client left cleanly.
    ///
    /// Most such messages were only prefetched, so at most the oldest counts as a failed delivery.
    fn end_link(&mut self, id: LinkId, link: Link, seen: Seen) {
        let was_ended_by_agent = link.is_detached();
        let seen = if seen == Seen::No && was_ended_by_agent { Seen::Perhaps } else { seen };
        self.tear_down(id, link);
        let Some(session) = self.sessions.get_mut(id.channel) else { return };
        let unsettled = &mut session.unsettled;
        let deliveries = unsettled.end_link(id.handle);
        let (oldest, rest) = deliveries.split_at(deliveries.len().min(1));
        let oldest_seen = match oldest {
            // Qpid JMS gives an outcome for each message that its program has seen.
            _ if seen != Seen::No || self.client.is_qpid_jms => seen,
            // If it is a poison message, it comes first on the next link, and is counted there.
            [sent] if unsettled.follows_finished_work(sent) => Seen::Perhaps,
            _ => Seen::Yes,
        };
        unsettled.forget_outcomes(id.handle);
        self.release(oldest, oldest_seen);
        self.release(rest, if seen == Seen::Yes { Seen::Perhaps } else { seen });
    }

    /// Frees all that a link holds, except the messages that the client was sent and may yet
    /// settle.
    fn tear_down(&mut self, id: LinkId, link: Link) {
        self.close_reader(&link);
        self.schedule.stop_awaiting_settlement(id);
        match link.endpoint {
            Endpoint::Receiver(receiver) => {
                self.partial_bytes -= receiver.partial_bytes();
                if let Some(transaction) = receiver.partial_transaction() {
                    self.transactions.mark_incomplete(transaction);
                }
                if receiver.target == TargetSpec::Coordinator {
                    self.roll_back_transactions_of(id);
                }
            }
            Endpoint::Sender(sender) => self.release_unsent(sender.queued),
            Endpoint::Detached => {}
        }
        if let Some(node) = link.dynamic_node {
            self.delete_dynamic_node(node);
        }
    }

    pub(crate) fn delete_dynamic_node(&mut self, node: Node) {
        self.temporary_nodes.remove(&node);
        if let Node::Queue(address) = node {
            let reply = self.requests.sink.reply(|_| Completed::Ignored);
            self.requests.push(ClientRequest::DeleteTemporary { queue: address.queue, reply });
        }
    }
}
