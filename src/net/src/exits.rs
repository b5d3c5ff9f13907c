//! The threads on which a connection's exits run, since an exit may block.

use super::ShutdownGuard;
use bytes::Bytes;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{Credentials, ExitCall, ExitReply};
use xmitq_core::message::Name;
use xmitq_core::message::text::{duration, joined};
use xmitq_exit_host::{ControlExits, ExitContext, ExitPlan, Hook, SegmentExits};

/// C code expects as much as a main thread has.
const STACK: usize = 8 << 20;
const GONE: &str = "the thread of the exits has ended";

/// A thread in a call that hangs cannot be ended, so each new connection would leave one more.
const MAX_STUCK: usize = 4;

/// A channel's definition with its exits loaded: what its connections are made from.
pub struct LoadedChannel {
    pub def: Arc<ChannelDef>,
    pub plan: ExitPlan,
    threads: Mutex<Vec<Weak<Busy>>>,
}

impl LoadedChannel {
    pub fn new(def: Arc<ChannelDef>, plan: ExitPlan) -> Arc<Self> {
        Arc::new(Self { def, plan, threads: Mutex::default() })
    }

    /// Reads its libraries and keys anew.
    pub async fn load(def: Arc<ChannelDef>, exits_dir: PathBuf) -> Result<Arc<Self>, String> {
        let span = tracing::Span::current();
        let load = move || {
            let plan = span.in_scope(|| ExitPlan::load(&def, &exits_dir));
            plan.map(|plan| Self::new(def, plan)).map_err(|errors| joined(errors, "; and "))
        };
        tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?
    }

    fn spawn<T: 'static>(
        &self,
        name: &str,
        work: ShutdownGuard,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Worker<T>, String> {
        let mut threads = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| thread.strong_count() > 0);
        let alive = threads.iter().filter_map(Weak::upgrade);
        if alive.filter(|busy| busy.for_over(self.def.heartbeat)).count() >= MAX_STUCK {
            let names: Vec<_> = self.plan.status().into_iter().map(|exit| exit.name).collect();
            return Err(format!(
                "exit {} still hangs in {MAX_STUCK} earlier calls; mend it, and reload",
                names.join(" or ")
            ));
        }
        let worker = Worker::spawn(name, work, make)
            .map_err(|error| format!("the system gives it no thread for its exits: {error}"))?;
        threads.push(Arc::downgrade(&worker.busy));
        Ok(worker)
    }
}

/// When a thread began the job that it is doing.
#[derive(Default)]
struct Busy(Mutex<Option<Instant>>);

impl Busy {
    fn set(&self, since: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
    }

    fn for_over(&self, limit: Duration) -> bool {
        let since = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        since.is_some_and(|since| since.elapsed() > limit)
    }
}

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A thread that owns a `T`, and drops it once every clone of this has gone.
struct Worker<T> {
    jobs: mpsc::Sender<Job<T>>,
    busy: Arc<Busy>,
}

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self { jobs: self.jobs.clone(), busy: self.busy.clone() }
    }
}

impl<T: 'static> Worker<T> {
    fn spawn(
        name: &str,
        work: ShutdownGuard,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Self> {
        let ((jobs, inbox), span) = (mpsc::channel::<Job<T>>(), tracing::Span::current());
        let worker = Self { jobs, busy: Arc::default() };
        let busy = worker.busy.clone();
        std::thread::Builder::new().name(name.into()).stack_size(STACK).spawn(move || {
            let (_work, _span, mut owned) = (work, span.entered(), make());
            for job in inbox {
                busy.set(Some(Instant::now()));
                job(&mut owned);
                busy.set(None);
            }
            // Dropping calls each exit's end.
            busy.set(Some(Instant::now()));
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
    pub manager: Name,
    pub kit: Arc<LoadedChannel>,
    pub site: Arc<ExitContext>,
    control: Option<Worker<ControlExits>>,
    segments: Option<Worker<SegmentExits>>,
    /// What the send exits leave of a segment.
    pub room: usize,
}

impl Exits {
    pub fn start(
        manager: &Name,
        work: ShutdownGuard,
        kit: Arc<LoadedChannel>,
        dialled: bool,
        address: Option<SocketAddr>,
    ) -> Result<Self, String> {
        let site = ExitContext::new(manager, &kit.def, dialled, address);
        let parts = || (kit.clone(), site.clone());
        let control = kit.plan.has_control_exits().then(parts).map(|(own, site)| {
            kit.spawn("exits", work.clone(), move || ControlExits::new(&own.plan, site))
        });
        let segments = kit.plan.has_segment_exits().then(parts).map(|(own, site)| {
            kit.spawn("segment exits", work.clone(), move || SegmentExits::new(&own.plan, site))
        });
        let (control, segments) = (control.transpose()?, segments.transpose()?);
        Ok(Self { manager: manager.clone(), kit, site, control, segments, room: 0 })
    }

    /// For the handshake, whose calls go to both threads.
    pub async fn call(&mut self, call: ExitCall) -> ExitReply {
        if let Err(why) = self.prepare_segments(&call).await {
            return ExitReply::Close(why);
        }
        let Some(control) = &self.control else { return ExitReply::Ready };
        control.ask(|exits| exits.call(call)).await.unwrap_or_else(ExitReply::Close)
    }

    async fn prepare_segments(&mut self, call: &ExitCall) -> Result<(), String> {
        match (call.clone(), &self.segments) {
            (ExitCall::Init, Some(worker)) => worker.ask(SegmentExits::init).await??,
            (ExitCall::Connected(partner), Some(worker)) => {
                self.room = worker.ask(move |exits| exits.connected(&partner)).await??;
            }
            (ExitCall::Connected(partner), None) => self.room = partner.segment_size,
            _ => {}
        }
        Ok(())
    }

    /// For a message or retry exit. `reply` runs on its thread.
    pub fn post(&self, call: ExitCall, reply: impl FnOnce(ExitReply) + Send + 'static) {
        match &self.control {
            Some(control) => control.post(|exits| reply(exits.call(call))),
            None => reply(ExitReply::Close(GONE.into())),
        }
    }

    /// None unless the security exit has IBM's interface, which has a call for that.
    pub fn examiner(&self) -> Option<CredentialsExit> {
        self.kit.def.exits.security.as_ref()?.ibm_function.as_ref()?;
        Some(CredentialsExit { worker: self.control.clone()?, site: self.site.clone() })
    }

    pub fn segments(&self) -> Option<Segments> {
        self.segments.clone().map(Segments)
    }

    /// Heartbeats pass through the send and receive exits, so one that hangs makes the
    /// partner seem silent. This says if that is the cause.
    pub fn stall(&self, heartbeat: Duration) -> Option<String> {
        let names: Vec<_> =
            self.kit.def.exits.segment.iter().map(|(_, exit)| &*exit.name).collect();
        let (names, manager, limit) = (names.join(" or "), &self.manager, duration(heartbeat));
        self.segments.as_ref()?.busy.for_over(heartbeat).then(|| {
            format!("send/receive exit {names} on {manager} has not answered for over {limit}")
        })
    }

    /// Dropping ends the exits too, but tells them less.
    pub fn end(self, why: &str) {
        let warn = |faults: Vec<String>| faults.iter().for_each(|fault| tracing::warn!("{fault}"));
        if let (Some(worker), why) = (&self.control, why.to_owned()) {
            worker.post(move |exits| warn(exits.end(&why)));
        }
        if let (Some(worker), why) = (&self.segments, why.to_owned()) {
            worker.post(move |exits| warn(exits.end(&why)));
        }
    }
}

impl Drop for Exits {
    fn drop(&mut self) {
        self.site.disconnect();
    }
}

/// Shows a client's credentials to the security exit.
pub struct CredentialsExit {
    worker: Worker<ControlExits>,
    site: Arc<ExitContext>,
}

impl CredentialsExit {
    /// Returns them as the exit leaves them, and the user that it has named.
    pub async fn ask(self, given: Credentials) -> Result<(Credentials, Option<String>), String> {
        let left = self.worker.ask(|exits| exits.credentials(given)).await??;
        Ok((left, self.site.user()))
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
