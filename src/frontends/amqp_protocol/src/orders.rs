//! A connection's requests of the queue manager, from when they are made until they are answered.

use super::completion::{Completed, CompletionSink};
use fe2o3_amqp_types::performatives::Disposition;
use std::time::{Duration, Instant};
use xmitq_manager::{ClientRequest, Request, Seen};
use xmitq_session::Pipeline;

/// A client is not read while this many of its requests wait for the store.
const MAX_UNANSWERED: usize = 2048;

/// Acknowledgements that nobody waits for are gathered for this long. Clients send each by itself,
/// and a sync for every few would take much of the store's time.
const GATHER: Duration = Duration::from_millis(5);

/// What must be remembered about a request until its reply.
enum Purpose {
    Other,
    BrowsePage,
    /// The request settles messages. These frames then go to the client, each on its channel.
    Settlement(Vec<(u16, Disposition)>),
}

pub struct Orders {
    pub sink: CompletionSink,
    pipeline: Pipeline<Purpose>,
    pages: usize,
    gathering_until: Option<Instant>,
}

impl Orders {
    pub fn new(sink: CompletionSink) -> Self {
        Self { sink, pipeline: Pipeline::new(MAX_UNANSWERED), pages: 0, gathering_until: None }
    }

    pub fn post(&mut self, request: impl Into<Request>) {
        self.pipeline.push(request, Purpose::Other, 0);
    }

    /// Posts a request that holds so many bytes of messages.
    pub fn post_heavy(&mut self, request: ClientRequest, bytes: usize) {
        self.pipeline.push(request, Purpose::Other, bytes);
    }

    /// Posts a browser's request for its next page.
    pub fn post_page(&mut self, request: ClientRequest) {
        self.pages += 1;
        self.pipeline.push(request, Purpose::BrowsePage, 0);
    }

    /// Posts a get, or a request that has no reply.
    pub fn tell(&mut self, request: ClientRequest) {
        self.pipeline.push_unordered(request);
    }

    fn last_is_settlement(&self) -> bool {
        matches!(self.pipeline.last_note(), Some(Purpose::Settlement(_)))
    }

    /// Acknowledgements that come together share a request.
    pub fn remove(&mut self, mut more: Vec<u64>, mut why: Vec<(u64, String)>) {
        if self.last_is_settlement()
            && let Some(Request::Client(ClientRequest::Commit { puts, leases, rejected, .. })) =
                self.pipeline.last_unsent_mut()
            && puts.is_empty()
        {
            leases.append(&mut more);
            rejected.append(&mut why);
            return;
        }
        let reply = self.sink.reply(Completed::Settled);
        let commit = ClientRequest::Commit { puts: Vec::new(), leases: more, rejected: why, reply };
        self.pipeline.push(commit, Purpose::Settlement(Vec::new()), 0);
    }

    pub fn release(&mut self, leases: Vec<u64>, seen: Seen) {
        if !leases.is_empty() {
            self.push_release(leases, seen);
        }
    }

    fn push_release(&mut self, leases: Vec<u64>, seen: Seen) {
        let reply = self.sink.reply(Completed::Settled);
        let release = ClientRequest::Release { leases, seen, reply };
        self.pipeline.push(release, Purpose::Settlement(Vec::new()), 0);
    }

    /// Has the frame sent once all that is posted has been done.
    pub fn then(&mut self, channel: u16, frame: Disposition) {
        if !self.last_is_settlement() {
            // Releasing nothing gives the frame a reply to wait for.
            self.push_release(Vec::new(), Seen::No);
        }
        let Some(Purpose::Settlement(frames)) =
            self.pipeline.grow_last_note(size_of::<Disposition>())
        else {
            unreachable!("the last request is a settlement by now");
        };
        frames.push((channel, frame));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.gathering_until
    }

    fn has_only_acknowledgements(&self) -> bool {
        let unsent = self.pipeline.unsent();
        unsent.len() == 1
            && matches!(unsent[0], Request::Client(ClientRequest::Commit { .. }))
            && matches!(self.pipeline.last_note(), Some(Purpose::Settlement(frames)) if frames.is_empty())
    }

    pub fn next_request(&mut self, now: Instant, is_urgent: bool) -> Option<Request> {
        if !is_urgent
            && self.has_only_acknowledgements()
            && now < *self.gathering_until.get_or_insert(now + GATHER)
        {
            return None;
        }
        self.gathering_until = None;
        self.pipeline.next_request()
    }

    pub fn awaits_a_page(&self) -> bool {
        self.pages > 0
    }

    /// Notes that the oldest request is answered, and returns the frames that waited for that.
    /// Returns `None` if the connection has been aborted, and so waits for no answer.
    pub fn answered(&mut self) -> Option<Vec<(u16, Disposition)>> {
        Some(match self.pipeline.complete()? {
            Purpose::Settlement(frames) => frames,
            Purpose::BrowsePage => {
                self.pages -= 1;
                Vec::new()
            }
            Purpose::Other => Vec::new(),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.pipeline.is_idle()
    }

    pub fn has_room(&self) -> bool {
        self.pipeline.has_room()
    }
}
