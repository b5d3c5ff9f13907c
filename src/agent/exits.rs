//! The threads on which a connection's exits run, since an exit may block.

use super::Work;
use crate::exit::{Call, ControlExits, Hook, Plan, Reply, SegmentExits, Site};
use crate::message::text::duration;
use bytes::Bytes;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// C code expects as much as a main thread has.
const STACK: usize = 8 << 20;
const GONE: &str = "the thread of the exits has ended";

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A thread that owns a `T`, and drops it once every clone of this has gone.
struct Worker<T> {
    jobs: mpsc::Sender<Job<T>>,
    /// When it began the job that it is doing.
    busy: Arc<Mutex<Option<Instant>>>,
}

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self { jobs: self.jobs.clone(), busy: self.busy.clone() }
    }
}

impl<T: 'static> Worker<T> {
    fn spawn(
        name: &str,
        work: Work,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Self> {
        let ((jobs, inbox), span) = (mpsc::channel::<Job<T>>(), tracing::Span::current());
        let worker = Self { jobs, busy: Arc::default() };
        let busy = worker.busy.clone();
        let set_busy = move |since| *busy.lock().unwrap_or_else(PoisonError::into_inner) = since;
        std::thread::Builder::new().name(name.into()).stack_size(STACK).spawn(move || {
            let (_work, _span, mut owned) = (work, span.entered(), make());
            for job in inbox {
                set_busy(Some(Instant::now()));
                job(&mut owned);
                set_busy(None);
            }
        })?;
        Ok(worker)
    }

    fn post(&self, job: impl FnOnce(&mut T) + Send + 'static) {
        // The thread outlives every sender.
        let _ = self.jobs.send(Box::new(job));
    }

    async fn ask<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Result<R, String> {
        let (reply, answer) = oneshot::channel();
        self.post(|owned| drop(reply.send(job(owned))));
        answer.await.map_err(|_| GONE.into())
    }
}

/// The exits of one connection. A channel with none has no threads.
pub struct Exits {
    pub site: Arc<Site>,
    control: Option<Worker<ControlExits>>,
    segments: Option<Worker<SegmentExits>>,
    /// What the send exits leave of a segment.
    pub room: usize,
}

impl Exits {
    pub fn start(plan: &Arc<Plan>, site: Arc<Site>, work: Work) -> io::Result<Self> {
        let parts = || (plan.clone(), site.clone());
        let control = plan.has_control_exits().then(parts).map(|(plan, site)| {
            Worker::spawn("exits", work.clone(), move || ControlExits::new(&plan, site))
        });
        let segments = plan.has_segment_exits().then(parts).map(|(plan, site)| {
            Worker::spawn("segment exits", work.clone(), move || SegmentExits::new(&plan, site))
        });
        Ok(Self { control: control.transpose()?, segments: segments.transpose()?, site, room: 0 })
    }

    /// For the handshake, whose calls go to both threads.
    pub async fn call(&mut self, call: Call) -> Reply {
        if let Err(why) = self.prepare_segments(&call).await {
            return Reply::Close(why);
        }
        let Some(control) = &self.control else { return Reply::Ready };
        control.ask(|exits| exits.call(call)).await.unwrap_or_else(Reply::Close)
    }

    async fn prepare_segments(&mut self, call: &Call) -> Result<(), String> {
        match (call.clone(), &self.segments) {
            (Call::Init, Some(worker)) => worker.ask(SegmentExits::init).await??,
            (Call::Connected(partner), Some(worker)) => {
                self.room = worker.ask(move |exits| exits.connected(&partner)).await??;
            }
            (Call::Connected(partner), None) => self.room = partner.segment_size,
            _ => {}
        }
        Ok(())
    }

    /// For a message or retry exit. `reply` runs on its thread.
    pub fn post(&self, call: Call, reply: impl FnOnce(Reply) + Send + 'static) {
        match &self.control {
            Some(control) => control.post(|exits| reply(exits.call(call))),
            None => reply(Reply::Close(GONE.into())),
        }
    }

    pub fn segments(&self) -> Option<Segments> {
        self.segments.clone().map(Segments)
    }

    /// Heartbeats pass through the send and receive exits, so one that hangs makes the
    /// partner seem silent. This says if that is the cause.
    pub fn stall(&self, heartbeat: Duration) -> Option<String> {
        let since = (*self.segments.as_ref()?.busy.lock().unwrap_or_else(PoisonError::into_inner))?;
        let names: Vec<_> =
            self.site.def.exits.segment.iter().map(|(_, exit)| &*exit.name).collect();
        let (names, manager, limit) = (names.join(" or "), &self.site.manager, duration(heartbeat));
        (since.elapsed() > heartbeat).then(|| {
            format!("send/receive exit {names} on {manager} has not answered for over {limit}")
        })
    }

    /// Dropping ends the exits too, but tells them less.
    pub fn end(self, why: &str) {
        if let (Some(worker), why) = (self.control, why.to_owned()) {
            worker.post(move |exits| exits.end(&why));
        }
        if let (Some(worker), why) = (self.segments, why.to_owned()) {
            worker.post(move |exits| exits.end(&why));
        }
    }
}

pub struct Segments(Worker<SegmentExits>);

impl Segments {
    /// Returns the segments up to one on which an exit closed the channel, and why it did.
    pub async fn run(&self, hook: Hook, batch: Vec<Bytes>) -> (Vec<Bytes>, Option<String>) {
        self.0
            .ask(move |exits| exits.run(hook, batch))
            .await
            .unwrap_or_else(|why| (Vec::new(), Some(why)))
    }
}
