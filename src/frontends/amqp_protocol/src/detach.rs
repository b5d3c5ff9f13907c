//! The end of a link or a session, and giving back what it held.

use super::completion::Completed;
use super::connection::{Connection, Pending};
use super::error::{Error, Result, from_refusal};
use super::inlet::Intake;
use super::node::Node;
use super::session::{End, Link, LinkId, no_link};
use super::transaction::cut_short;
use fe2o3_amqp_types::performatives::{Detach, Performative};
use std::ops::RangeBounds;
use xmitq_core::message::{Reason, Refusal};
use xmitq_manager::{ClientRequest, Seen};

impl Connection {
    /// To close a durable subscription's link is to delete it. To detach is not.
    pub(super) fn detach(&mut self, channel: u16, detach: &Detach) -> Result {
        let id = LinkId { channel, handle: detach.handle.0 };
        let link = self.links.remove(&id).ok_or_else(|| no_link(id))?;
        let durable = match &link.end {
            End::Out(outlet) if detach.closed && detach.error.is_none() => outlet.durable_name(),
            _ => None,
        };
        let reply =
            (!matches!(link.end, End::Detached)).then(|| Detach { error: None, ..detach.clone() });
        self.end_link(id, link, Seen::from(detach.error.is_some()));
        if let Some(name) = durable {
            let user = Some(self.host.user().into());
            let reply = self.orders.sink.reply(Completed::Unsubscribed);
            self.orders.post(ClientRequest::Unsubscribe { name, user, force: false, reply });
        }
        self.pending = Some(Pending::Detach(channel, reply));
        Ok(())
    }

    pub(super) fn refuse_detach(&mut self, refusal: Refusal) {
        // A subscription that ends with its link has gone before it can be removed.
        if refusal.reason != Reason::UnknownSubscription
            && let Some(Pending::Detach(_, Some(reply))) = &mut self.pending
        {
            reply.error = Some(from_refusal(refusal));
        }
    }

    pub(super) fn end(&mut self, channel: u16, has_failed: bool) -> Result {
        self.session(channel)?;
        self.end_links(
            LinkId { channel, handle: 0 }..=LinkId { channel, handle: u32::MAX },
            Seen::from(has_failed),
        );
        self.pending = Some(Pending::End(channel));
        Ok(())
    }

    /// Every reader is closed first, so that none is handed what another gives back.
    pub(super) fn end_links(&mut self, which: impl RangeBounds<LinkId>, seen: Seen) {
        let ended: Vec<_> = self.links.extract_if(which, |_, _| true).collect();
        ended.iter().for_each(|(_, link)| self.close_reader(link));
        ended.into_iter().for_each(|(id, link)| self.end_link(id, link, seen));
    }

    pub(super) fn refuse_link(&mut self, id: LinkId, refusal: Refusal) {
        self.fail_link(id, from_refusal(refusal));
    }

    pub(super) fn fail_link(&mut self, id: LinkId, error: Error) {
        let Some(place) = self.links.get_mut(&id).filter(|link| !matches!(link.end, End::Detached))
        else {
            return;
        };
        let link = std::mem::replace(place, Link { end: End::Detached, made: None });
        let closed = !matches!(&link.end, End::Out(outlet) if outlet.durable_name().is_some());
        self.retire(id, link);
        self.send_detach(id, closed, error);
    }

    pub(super) fn send_detach(&mut self, id: LinkId, closed: bool, error: Error) {
        self.send(
            id.channel,
            Performative::Detach(Detach { handle: id.handle.into(), closed, error: Some(error) }),
        );
    }

    /// After a reload. A link that sends is checked with each message.
    pub fn check_links(&mut self) {
        self.is_check_due = matches!(self.pending, Some(Pending::Attach(_)));
        let refusal = |(&id, link): (&LinkId, &Link)| match &link.end {
            End::Out(outlet) => Some((id, self.check_get(&outlet.wish).err()?)),
            _ => None,
        };
        for (id, refusal) in self.links.iter().filter_map(refusal).collect::<Vec<_>>() {
            self.refuse_link(id, refusal);
        }
    }

    fn close_reader(&mut self, link: &Link) {
        if let End::Out(outlet) = &link.end
            && self.readers.remove(&outlet.number).is_some()
        {
            let reply = self.orders.sink.reply(|_| Completed::Ignored);
            self.orders.post(ClientRequest::CloseReader { reader: outlet.number, reply });
        }
    }

    /// Gives back what the client has not settled. `seen` is `No` if it has left in good order.
    ///
    /// Most such messages were only prefetched, so at most the oldest counts as a failed delivery.
    fn end_link(&mut self, id: LinkId, link: Link, seen: Seen) {
        let was_ended_by_agent = matches!(link.end, End::Detached);
        let seen = if seen == Seen::No && was_ended_by_agent { Seen::Perhaps } else { seen };
        self.retire(id, link);
        let Some(session) = self.sessions.get_mut(&id.channel) else { return };
        let held = session.unsettled.end_link(id.handle);
        let (oldest, rest) = held.split_at(held.len().min(1));
        let oldest_seen = match oldest {
            // Qpid JMS gives an outcome for each message that its program has seen.
            _ if seen != Seen::No || self.is_qpid_jms => seen,
            // If it is poison, it comes first on the next link, and is counted there.
            [sent] if session.unsettled.follows_finished_work(sent) => Seen::Perhaps,
            _ => Seen::Yes,
        };
        session.unsettled.forget_outcomes(id.handle);
        self.release(oldest, oldest_seen);
        self.release(rest, if seen == Seen::Yes { Seen::Perhaps } else { seen });
    }

    /// What it has been sent stays the client's.
    fn retire(&mut self, id: LinkId, link: Link) {
        self.close_reader(&link);
        self.starved.remove(&id);
        match link.end {
            End::In(inlet) => {
                self.partial_bytes -= inlet.partial_bytes();
                self.transactions.doom(inlet.arriving_in(), &cut_short());
                if inlet.intake == Intake::Coordinator {
                    self.roll_back_all(id);
                }
            }
            End::Out(outlet) => self.give_back(outlet.ready),
            End::Detached => {}
        }
        link.made.into_iter().for_each(|made| self.delete_made(made));
    }

    pub(super) fn delete_made(&mut self, made: Node) {
        self.temporaries.retain(|other| *other != made);
        if let Node::Queue(address) = made {
            let reply = self.orders.sink.reply(|_| Completed::Ignored);
            self.orders.post(ClientRequest::DeleteTemporary { queue: address.queue, reply });
        }
    }
}
