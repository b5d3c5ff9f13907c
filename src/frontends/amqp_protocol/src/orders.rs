//! A connection's requests of the queue manager, and what each answer is for.

use super::parcel::Parcel;
use super::session::{Answer, LinkId};
use super::transaction::Discharging;
use fe2o3_amqp_types::performatives::Disposition;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use xmitq_core::wire::command::ReadFrom;
use xmitq_manager::{Request, Seen};

/// A client is not read while this much of its work is waiting for the store.
const MAX_UNANSWERED: usize = 2048;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

/// How long acknowledgements that nobody waits for are gathered. Clients send each by itself, and a
/// sync for every few would take much of the store's time.
const GATHER: Duration = Duration::from_millis(5);

pub enum Awaited {
    Nothing,
    /// A step of the attach or the detach that is under way.
    Attach,
    Unsubscribed,
    Put(Answer),
    /// Messages have been removed or given back. The client waits for these, each on its channel.
    Settled(Vec<(u16, Disposition)>),
    Discharged(Box<Discharging>),
    Opened(LinkId),
    Page(LinkId),
    /// They have been removed, and may now be sent as settled.
    Removed(LinkId, Vec<Parcel>),
}

#[derive(Default)]
pub struct Orders {
    unsent: VecDeque<Request>,
    /// Each with the bytes of its request, and whether that is late.
    awaited: VecDeque<(Awaited, usize, bool)>,
    bytes: usize,
    pages: usize,
    /// A late request is out.
    is_held: bool,
    gathering_until: Option<Instant>,
}

/// Whether the queue manager may answer a later request first. Nothing is sent after such a one until
/// it is answered, so answers come in order.
fn is_late(request: &Request) -> bool {
    match request {
        Request::Open { from, .. } => matches!(**from, ReadFrom::Topic(_)),
        request => matches!(request, Request::Browse { .. } | Request::Trace { .. }),
    }
}

impl Orders {
    pub fn post(&mut self, request: Request, awaited: Awaited) {
        self.post_heavy(request, awaited, 0);
    }

    pub fn post_heavy(&mut self, request: Request, awaited: Awaited, bytes: usize) {
        self.pages += usize::from(matches!(awaited, Awaited::Page(_)));
        self.awaited.push_back((awaited, bytes, is_late(&request)));
        self.bytes += bytes;
        self.unsent.push_back(request);
    }

    /// For a request that has no answer, or none in order.
    pub fn tell(&mut self, request: Request) {
        self.unsent.push_back(request);
    }

    /// Acknowledgements that come together share a request.
    pub fn remove(&mut self, mut more: Vec<u64>, mut why: Vec<(u64, String)>) {
        match self.unsent.back_mut() {
            Some(Request::Commit { puts, leases, rejected })
                if puts.is_empty()
                    && matches!(self.awaited.back(), Some((Awaited::Settled(_), ..))) =>
            {
                leases.append(&mut more);
                rejected.append(&mut why);
            }
            _ => self.post(
                Request::Commit { puts: Vec::new(), leases: more, rejected: why },
                Awaited::Settled(Vec::new()),
            ),
        }
    }

    pub fn release(&mut self, leases: Vec<u64>, seen: Seen) {
        if !leases.is_empty() {
            self.post(Request::Release { leases, seen }, Awaited::Settled(Vec::new()));
        }
    }

    /// Has the frame sent once all that is posted has been done.
    pub fn then(&mut self, channel: u16, frame: Disposition) {
        match self.awaited.back_mut() {
            Some((Awaited::Settled(frames), bytes, _)) => {
                frames.push((channel, frame));
                (*bytes, self.bytes) =
                    (*bytes + size_of::<Disposition>(), self.bytes + size_of::<Disposition>());
            }
            _ => self.post(
                Request::Release { leases: Vec::new(), seen: Seen::No },
                Awaited::Settled(vec![(channel, frame)]),
            ),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.gathering_until
    }

    fn has_only_acknowledgements(&self) -> bool {
        matches!((self.unsent.len(), self.unsent.front()), (1, Some(Request::Commit { .. })))
            && matches!(self.awaited.back(), Some((Awaited::Settled(frames), ..)) if frames.is_empty())
    }

    pub fn next_request(&mut self, now: Instant, is_urgent: bool) -> Option<Request> {
        if !is_urgent
            && self.has_only_acknowledgements()
            && now < *self.gathering_until.get_or_insert(now + GATHER)
        {
            return None;
        }
        self.gathering_until = None;
        self.unsent
            .pop_front_if(|_| !self.is_held)
            .inspect(|request| self.is_held = is_late(request))
    }

    pub fn awaits_a_page(&self) -> bool {
        self.pages > 0
    }

    /// For the next answer in order.
    pub fn answered(&mut self) -> Option<Awaited> {
        let (awaited, bytes, is_late) = self.awaited.pop_front()?;
        self.bytes -= bytes;
        self.pages -= usize::from(matches!(awaited, Awaited::Page(_)));
        self.is_held &= !is_late;
        Some(awaited)
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.awaited.len().max(self.unsent.len()) < MAX_UNANSWERED
            && self.bytes < MAX_UNANSWERED_BYTES
    }
}
