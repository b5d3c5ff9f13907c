//! Links on which the client receives: credit, drain, and from gets to transfers.
//!
//! No more is leased than there is credit for, so a message never waits here for a slow client while
//! another could have it.

use super::completion::{Completed, CompletionSink};
use super::connection::Connection;
use super::error::{Result, fault};
use super::frame::Layer;
use super::message;
use super::parcel::{Parcel, Scales, Sending};
use super::session::{End, LinkId, left};
use super::terminus::Wish;
use fe2o3_amqp_types::definitions::{AmqpError, LinkError};
use fe2o3_amqp_types::performatives::{Flow, Transfer};
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_core::message::{Name, Reason};
use xmitq_core::wire::command::{Among, BATCH_BYTES, Cursor, Delivery, MAX_BATCH, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, Reply, Seen, holds_too_many};
use xmitq_session::{Principal, consume};
use xmitq_store::Limit;

/// No more of a message is added to an output of this size.
const FULL: usize = 256 << 10;
/// The least of a get's limit in bytes, however many share [`BATCH_BYTES`].
const MIN_BATCH: usize = 64 << 10;
/// How often a browser at the end of its queue looks for more, and a consumer of an inhibited one.
const REST: Duration = Duration::from_millis(500);

pub struct Outlet {
    pub number: u32,
    pub wish: Wish,
    /// The name of this agent.
    manager: Name,
    /// Messages are removed first, and then sent as settled.
    settles: bool,
    max_size: Option<u64>,
    pub count: u32,
    pub credit: u32,
    pub is_draining: bool,
    pub ready: VecDeque<Parcel>,
    sending: Option<Sending>,
    is_open: bool,
    /// Messages that are to be sent as settled are on their way out of the store.
    is_removing: bool,
    asking: Asking,
    /// Of a browser.
    cursor: Cursor,
}

#[derive(Clone, Copy, PartialEq)]
enum Asking {
    No,
    /// A get or a browse is out, which began before the latest flow.
    Waiting,
    /// One that does not wait has been sent since, so if it finds nothing, a drain is over.
    Probing,
    FoundNothing,
    /// A get has been told to stop waiting, and so many answers are due.
    Ending(u8),
}

impl Outlet {
    pub fn new(
        number: u32,
        wish: Wish,
        manager: Name,
        settles: bool,
        max_size: Option<u64>,
    ) -> Self {
        let (count, credit, is_draining, ready, sending, is_removing, cursor) = Default::default();
        let (max_size, is_open, asking) =
            (max_size.filter(|&max| max > 0), wish.browses, Asking::No);
        Self {
            number,
            wish,
            manager,
            settles,
            max_size,
            count,
            credit,
            is_draining,
            ready,
            sending,
            is_open,
            is_removing,
            asking,
            cursor,
        }
    }

    pub fn open(&mut self, principal: &Principal, reply: Reply<()>) -> ClientRequest {
        self.is_open = true;
        consume::open_reader(principal, self.number, self.wish.from.clone(), reply)
    }

    pub fn durable_name(&self) -> Option<String> {
        match &self.wish.from {
            ReadFrom::Topic(asked) if asked.durable => asked.name.clone(),
            _ => None,
        }
    }

    fn answered(&mut self, is_empty: bool) {
        self.asking = match self.asking {
            Asking::Probing if is_empty => Asking::FoundNothing,
            Asking::Ending(2) => Asking::Ending(1),
            _ => Asking::No,
        };
    }

    fn pack(
        &self,
        Delivery { n, message, .. }: Delivery,
        scales: &Scales,
        now: u64,
    ) -> Result<Parcel> {
        let position = (self.manager.clone(), n);
        // Encoding adds less than this, so most messages need not be measured.
        let most = 2 * message.content.encoded().len() as u64 + 8192;
        if let Some(max) = self.max_size.filter(|&max| max < most)
            && let len = message::write(&message, Some(&position), now).len()
            && len as u64 > max
        {
            let why = format!(
                "the next message has {len} bytes, and the link's max-message-size is {max}; it stays where it is"
            );
            return Err(fault(LinkError::MessageSizeExceeded, why));
        }
        Ok(scales.pack(message, position, (!self.wish.browses && !self.settles).then_some(n)))
    }

    /// As many as there is credit for. Those ahead of one that is too large still go, so the link fails
    /// only when that is next.
    fn pack_all(&self, all: Vec<Delivery>, scales: &Scales, now: u64) -> Result<Vec<Parcel>> {
        let mut parcels = Vec::new();
        for delivery in all.into_iter().take(self.credit as usize) {
            match self.pack(delivery, scales, now) {
                Ok(parcel) => parcels.push(parcel),
                Err(error) if parcels.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(parcels)
    }

    /// The next request, if one is due.
    fn ask(&mut self, id: LinkId, bytes: usize, sink: &CompletionSink) -> Option<ClientRequest> {
        let (reader, messages) = (self.number, MAX_BATCH.min(self.credit as usize));
        let get = |messages, wait| {
            let reply = sink.reply(move |got| Completed::Got(reader, got));
            ClientRequest::Get { reader, limit: Limit { messages, bytes }, wait, reply }
        };
        let (asking, request) = match (self.asking, &self.wish) {
            (Asking::Waiting, Wish { browses: false, .. }) if self.is_draining || messages == 0 => {
                (Asking::Ending(2), get(0, Duration::ZERO))
            }
            (Asking::No, _) if messages == 0 || !self.ready.is_empty() => return None,
            (Asking::No, Wish { from: ReadFrom::Queue { address, filter }, browses: true }) => {
                let limit = Limit {
                    messages: if filter.takes_all() { messages } else { messages.max(100) },
                    bytes,
                };
                let (queue, cursor) = (address.clone(), self.cursor.clone());
                let reply = sink.reply(move |page| Completed::Page(id, page));
                (
                    Asking::Probing,
                    ClientRequest::Browse { queue, limit, cursor, among: Among::All, reply },
                )
            }
            (Asking::No, _) if self.is_draining => (Asking::Probing, get(messages, Duration::ZERO)),
            (Asking::No, _) => (Asking::Waiting, get(messages, Duration::MAX)),
            _ => return None,
        };
        self.asking = asking;
        Some(request)
    }
}

impl Connection {
    fn outlet(&mut self, id: LinkId) -> Option<&mut Outlet> {
        match &mut self.links.get_mut(&id)?.end {
            End::Out(outlet) => Some(outlet),
            _ => None,
        }
    }

    pub(super) fn credit(&mut self, id: LinkId, flow: &Flow) {
        if flow.properties.as_ref().is_some_and(|it| it.keys().any(|key| key.as_str() == "txn-id"))
        {
            let why = "acquiring within a transaction is not supported; settle within one instead";
            return self.fail_link(id, fault(AmqpError::NotImplemented, why));
        }
        let Some(outlet) = self.outlet(id) else { return };
        if let Some(credit) = flow.link_credit {
            outlet.credit = left(credit, flow.delivery_count, outlet.count);
        }
        outlet.is_draining = flow.drain;
        outlet.asking = match outlet.asking {
            Asking::Probing => Asking::Waiting,
            Asking::FoundNothing => Asking::No,
            asking => asking,
        };
        self.stirred.insert(id);
    }

    pub(super) fn got(&mut self, reader: u32, got: Checked<Vec<Delivery>>) {
        let id = self.readers.get(&reader).copied();
        let leases: Vec<_> = got.iter().flatten().map(|delivery| delivery.n).collect();
        let Some((id, End::Out(outlet))) =
            id.and_then(|id| Some((id, &mut self.links.get_mut(&id)?.end)))
        else {
            return self.orders.release(leases, Seen::No);
        };
        outlet.answered(leases.is_empty());
        let got = match got {
            Ok(got) => got,
            // JMS would not make a listener anew once gets are allowed again.
            Err(refusal) if refusal.reason == Reason::GetInhibited => {
                outlet.asking =
                    if outlet.asking == Asking::No { Asking::FoundNothing } else { outlet.asking };
                Vec::new()
            }
            Err(refusal) if refusal != holds_too_many() => return self.refuse_link(id, refusal),
            Err(_) if outlet.asking != Asking::No => Vec::new(),
            Err(_) => {
                self.starved.insert(id);
                return self.end_drain(id);
            }
        };
        got.iter().for_each(|delivery| self.host.count(&delivery.message.content));
        let (parcels, failure) = match outlet.pack_all(got, &self.scales, self.now.wall) {
            Ok(parcels) => (parcels, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let (taken, rest) = leases.split_at(parcels.len());
        if outlet.settles && !taken.is_empty() {
            outlet.is_removing = true;
            let reply =
                self.orders.sink.reply(move |result| Completed::Removed(id, parcels, result));
            self.orders.post(ClientRequest::acknowledge(taken.to_vec(), reply));
        } else {
            outlet.ready.extend(parcels);
        }
        self.orders.release(rest.to_vec(), Seen::No);
        self.stirred.insert(id);
        failure.into_iter().for_each(|error| self.fail_link(id, error));
    }

    pub(super) fn removed(&mut self, id: LinkId, parcels: Vec<Parcel>) {
        if let Some(outlet) = self.outlet(id) {
            outlet.is_removing = false;
            outlet.ready.extend(parcels);
            self.stirred.insert(id);
        }
    }

    /// The filter is applied here, where it holds up no commit.
    pub(super) fn browsed(&mut self, id: LinkId, page: Vec<Delivery>) {
        let (now, link) = (self.now.wall, self.links.get_mut(&id));
        let Some(End::Out(outlet)) = link.map(|link| &mut link.end) else { return };
        outlet.answered(page.is_empty());
        for delivery in page {
            let (lane, n) = (delivery.lane, delivery.n);
            let is_wanted = matches!(&outlet.wish.from, ReadFrom::Queue { filter, .. } if filter.takes(&delivery.message));
            if is_wanted && delivery.message.envelope.delayed_until(now).is_none() {
                match outlet.pack(delivery, &self.scales, now) {
                    Ok(parcel) if outlet.ready.len() < outlet.credit as usize => {
                        outlet.ready.push_back(parcel)
                    }
                    Err(error) if outlet.ready.is_empty() => return self.fail_link(id, error),
                    _ => break,
                }
            }
            outlet.cursor[lane.index()] = n;
        }
        self.stirred.insert(id);
    }

    /// Those that were leased and never sent.
    pub(super) fn give_back(&mut self, parcels: impl IntoIterator<Item = Parcel>) {
        self.orders
            .release(parcels.into_iter().filter_map(|parcel| parcel.lease).collect(), Seen::No);
    }

    pub(super) fn serve(&mut self, id: LinkId) {
        while self.send_frame(id) {}
        let bytes = MIN_BATCH.max(BATCH_BYTES / self.readers.len().max(1));
        let Some(outlet) = self.outlet(id) else { return };
        if outlet.sending.is_some() || (outlet.credit > 0 && !outlet.ready.is_empty()) {
            // It waits for the session's window, or for the socket.
            self.stirred.insert(id);
            return;
        }
        if outlet.is_removing {
            return;
        }
        if outlet.ready.front().is_some_and(|parcel| parcel.lease.is_some()) {
            let unwanted = std::mem::take(&mut outlet.ready);
            self.give_back(unwanted);
        }
        self.end_drain(id);
        self.ask_for_more(id, bytes);
    }

    /// The credit that is left is used up, and the client is told.
    fn end_drain(&mut self, id: LinkId) {
        let is_starved = self.starved.contains(&id);
        let is_over = |it: &&mut Outlet| {
            it.is_draining && (it.credit == 0 || it.asking == Asking::FoundNothing || is_starved)
        };
        let Some(outlet) = self.outlet(id).filter(is_over) else { return };
        outlet.count = outlet.count.wrapping_add(std::mem::take(&mut outlet.credit));
        self.send_flow(id.channel, Some(id.handle));
        self.outlet(id).into_iter().for_each(|outlet| outlet.is_draining = false);
    }

    fn ask_for_more(&mut self, id: LinkId, bytes: usize) {
        let Some(End::Out(outlet)) = self.links.get_mut(&id).map(|link| &mut link.end) else {
            return;
        };
        if outlet.asking == Asking::FoundNothing {
            outlet.asking = Asking::No;
            if outlet.credit > 0 {
                self.resting.0.insert(id);
                self.resting.1.get_or_insert(self.now.instant + REST);
                return;
            }
        }
        if !outlet.is_open && outlet.credit > 0 {
            let reply = self.orders.sink.reply(move |result| Completed::Opened(id, result));
            let (wish, open) = (outlet.wish.clone(), outlet.open(self.host.principal(), reply));
            match self.check_get(&wish) {
                Ok(()) => self.orders.post(open),
                Err(refusal) => return self.refuse_link(id, refusal),
            }
            return self.ask_for_more(id, bytes);
        }
        // Browsers take turns, since each would read a copy of its own.
        let must_wait =
            self.scales.is_full() || (outlet.wish.browses && self.orders.awaits_a_page());
        if must_wait && outlet.asking == Asking::No {
            return self.stirred.extend((outlet.credit > 0).then_some(id));
        }
        match outlet.ask(id, bytes, &self.orders.sink) {
            Some(browse @ ClientRequest::Browse { .. }) => self.orders.post_page(browse),
            Some(get) => self.orders.tell(get),
            None => {}
        }
    }

    /// Says whether it has sent one.
    fn send_frame(&mut self, id: LinkId) -> bool {
        let session = self
            .sessions
            .get_mut(&id.channel)
            .filter(|it| it.window > 0 && self.out.pending().len() < FULL);
        let (Some(session), Some(End::Out(outlet))) =
            (session, self.links.get_mut(&id).map(|link| &mut link.end))
        else {
            return false;
        };
        let (mut sending, first) = match outlet.sending.take() {
            Some(sending) => (sending, None),
            None => {
                let may_begin =
                    |next: &mut Parcel| outlet.credit > 0 && self.scales.may_begin(next);
                let Some(parcel) = outlet.ready.pop_front_if(may_begin) else { return false };
                let delivery = session.next_delivery;
                session.next_delivery = delivery.wrapping_add(1);
                parcel
                    .lease
                    .into_iter()
                    .for_each(|lease| session.unsettled.add(delivery, id.handle, lease));
                (outlet.count, outlet.credit) = (outlet.count.wrapping_add(1), outlet.credit - 1);
                (self.scales.begin(parcel, self.now.wall), Some(delivery))
            }
        };
        let rest = &mut sending.rest;
        let part = rest.split_to(rest.len().min(self.out.max_payload()));
        let transfer = Transfer {
            handle: id.handle.into(),
            delivery_id: first,
            delivery_tag: first.map(|delivery| delivery.to_be_bytes().to_vec().into()),
            message_format: first.map(|_| 0),
            settled: Some(outlet.settles),
            more: !rest.is_empty(),
            rcv_settle_mode: None,
            state: None,
            resume: false,
            aborted: false,
            batchable: false,
        };
        self.out.write(Layer::Amqp, id.channel, &transfer, &part);
        (session.next_outgoing, session.window) =
            (session.next_outgoing.wrapping_add(1), session.window - 1);
        outlet.sending = Some(sending).filter(|it| !it.rest.is_empty());
        // rhea widens its window only when it hears something other than a part of a message.
        if session.window == 0 && outlet.sending.is_some() {
            self.send_flow(id.channel, None);
        }
        true
    }
}
