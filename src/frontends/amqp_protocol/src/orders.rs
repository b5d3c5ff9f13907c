//! A connection's requests of the queue manager, from when they are made until they are answered.

use super::completion::{Completed, CompletionSink};
use fe2o3_amqp_types::performatives::Disposition;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use xmitq_manager::{ClientRequest, Request, Seen};

/// A client is not read while this much of its work is waiting for the store.
const MAX_UNANSWERED: usize = 2048;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

/// How long acknowledgements that nobody waits for are gathered. Clients send each by itself, and a
/// sync for every few would take much of the store's time.
const GATHER: Duration = Duration::from_millis(5);

/// A request that is answered in order, and has not been yet.
#[derive(Default)]
struct Unanswered {
    bytes: usize,
    may_be_overtaken: bool,
    is_page: bool,
    /// If the request settles messages, the frames that then go to the client, each on its channel.
    dispositions: Option<Vec<(u16, Disposition)>>,
}

pub struct Orders {
    pub sink: CompletionSink,
    unsent: VecDeque<Request>,
    awaited: VecDeque<Unanswered>,
    bytes: usize,
    pages: usize,
    /// A request that may be overtaken is out. Nothing is sent after it until it is answered, so
    /// answers come in order.
    is_held: bool,
    gathering_until: Option<Instant>,
}

impl Orders {
    pub fn new(sink: CompletionSink) -> Self {
        Self {
            sink,
            unsent: VecDeque::new(),
            awaited: VecDeque::new(),
            bytes: 0,
            pages: 0,
            is_held: false,
            gathering_until: None,
        }
    }

    pub fn post(&mut self, request: impl Into<Request>) {
        self.push(request.into(), Unanswered::default());
    }

    /// Posts a request that holds so many bytes of messages.
    pub fn post_heavy(&mut self, request: ClientRequest, bytes: usize) {
        self.push(request.into(), Unanswered { bytes, ..Unanswered::default() });
    }

    /// Posts a browser's request for its next page.
    pub fn post_page(&mut self, request: ClientRequest) {
        self.push(request.into(), Unanswered { is_page: true, ..Unanswered::default() });
    }

    fn post_settlement(&mut self, request: ClientRequest, dispositions: Vec<(u16, Disposition)>) {
        self.push(
            request.into(),
            Unanswered { dispositions: Some(dispositions), ..Unanswered::default() },
        );
    }

    fn push(&mut self, request: Request, unanswered: Unanswered) {
        self.pages += usize::from(unanswered.is_page);
        self.bytes += unanswered.bytes;
        self.awaited
            .push_back(Unanswered { may_be_overtaken: request.may_be_overtaken(), ..unanswered });
        self.unsent.push_back(request);
    }

    /// For a request that has no answer, or none in order.
    pub fn tell(&mut self, request: ClientRequest) {
        self.unsent.push_back(request.into());
    }

    /// Acknowledgements that come together share a request.
    pub fn remove(&mut self, mut more: Vec<u64>, mut why: Vec<(u64, String)>) {
        if let Some(Request::Client(ClientRequest::Commit { puts, leases, rejected, .. })) =
            self.unsent.back_mut()
            && puts.is_empty()
            && self.awaited.back().is_some_and(|last| last.dispositions.is_some())
        {
            leases.append(&mut more);
            rejected.append(&mut why);
            return;
        }
        let reply = self.sink.reply(Completed::Settled);
        let commit = ClientRequest::Commit { puts: Vec::new(), leases: more, rejected: why, reply };
        self.post_settlement(commit, Vec::new());
    }

    pub fn release(&mut self, leases: Vec<u64>, seen: Seen) {
        if !leases.is_empty() {
            let reply = self.sink.reply(Completed::Settled);
            self.post_settlement(ClientRequest::Release { leases, seen, reply }, Vec::new());
        }
    }

    /// Has the frame sent once all that is posted has been done.
    pub fn then(&mut self, channel: u16, frame: Disposition) {
        if let Some(Unanswered { dispositions: Some(frames), bytes, .. }) = self.awaited.back_mut()
        {
            frames.push((channel, frame));
            *bytes += size_of::<Disposition>();
            self.bytes += size_of::<Disposition>();
            return;
        }
        let reply = self.sink.reply(Completed::Settled);
        let nothing = ClientRequest::Release { leases: Vec::new(), seen: Seen::No, reply };
        self.post_settlement(nothing, vec![(channel, frame)]);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.gathering_until
    }

    fn has_only_acknowledgements(&self) -> bool {
        matches!(
            (self.unsent.len(), self.unsent.front()),
            (1, Some(Request::Client(ClientRequest::Commit { .. })))
        ) && matches!(self.awaited.back(), Some(Unanswered { dispositions: Some(frames), .. }) if frames.is_empty())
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
            .inspect(|request| self.is_held = request.may_be_overtaken())
    }

    pub fn awaits_a_page(&self) -> bool {
        self.pages > 0
    }

    /// Notes that the oldest request is answered, and returns the frames that waited for that.
    /// Returns None if the connection has been aborted, and so waits for no answer.
    pub fn answered(&mut self) -> Option<Vec<(u16, Disposition)>> {
        let answered = self.awaited.pop_front()?;
        self.bytes -= answered.bytes;
        self.pages -= usize::from(answered.is_page);
        self.is_held &= !answered.may_be_overtaken;
        Some(answered.dispositions.unwrap_or_default())
    }

    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.awaited.len().max(self.unsent.len()) < MAX_UNANSWERED
            && self.bytes < MAX_UNANSWERED_BYTES
    }
}
