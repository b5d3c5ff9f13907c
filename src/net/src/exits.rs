//! The exits of a channel and of its connections. They run on threads of their own, because an exit
//! may block.

use crate::ShutdownGuard;
use crate::worker::{BusySince, THREAD_ENDED, Worker};
use bytes::Bytes;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use xmitq_core::config::{ChannelDef, ExitPaths};
use xmitq_core::exit_call::{Credentials, ExitCall, ExitReply};
use xmitq_core::message::Name;
use xmitq_core::message::text::{duration, joined};
use xmitq_exit_host::{ControlExits, ExitContext, ExitPlan, Hook, SegmentExits};

/// The most threads of one channel that may be stuck in an exit. Such a thread cannot be ended, so
/// without a limit each new connection would leak another thread.
const MAX_STUCK: usize = 4;

/// A channel's definition with its exits loaded. Each connection starts its own exits from this.
pub struct LoadedChannel {
    pub def: Arc<ChannelDef>,
    pub plan: ExitPlan,
    /// For each exit thread of this channel, when its current job began. This reveals stuck
    /// threads.
    threads: Mutex<Vec<Weak<BusySince>>>,
}

impl LoadedChannel {
    pub fn new(def: Arc<ChannelDef>, plan: ExitPlan) -> Arc<Self> {
        Arc::new(Self { def, plan, threads: Mutex::default() })
    }

    /// Loads the channel's exits, reading their files and keys again.
    pub async fn load(def: Arc<ChannelDef>, paths: Arc<ExitPaths>) -> Result<Arc<Self>, String> {
        let span = tracing::Span::current();
        let load = move || match span.in_scope(|| ExitPlan::load(&def, &paths)) {
            Ok(plan) => Ok(Self::new(def, plan)),
            Err(errors) => Err(joined(errors, "; and ")),
        };
        tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?
    }

    /// Starts a thread for some of the exits, unless too many earlier threads are stuck.
    fn spawn<T: 'static>(
        &self,
        name: &str,
        guard: ShutdownGuard,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Worker<T>, String> {
        let mut threads = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| thread.strong_count() > 0);
        let alive = threads.iter().filter_map(Weak::upgrade);
        if alive.filter(|busy| busy.exceeds(self.def.heartbeat)).count() >= MAX_STUCK {
            let names: Vec<_> = self.plan.status().into_iter().map(|exit| exit.name).collect();
            return Err(format!(
                "exit {} is stuck: it has not returned from {MAX_STUCK} earlier calls; fix the \
                 exit, and run `xmitq reload`",
                names.join(" or ")
            ));
        }
        let worker = Worker::spawn(name, guard, make)
            .map_err(|error| format!("cannot create a thread for the exits: {error}"))?;
        threads.push(Arc::downgrade(&worker.busy));
        Ok(worker)
    }
}

/// The running exits of one connection. A channel without exits has no threads.
pub struct Exits {
    pub manager: Name,
    pub channel: Arc<LoadedChannel>,
    pub context: Arc<ExitContext>,
    /// The thread of the security, message and retry exits.
    control: Option<Worker<ControlExits>>,
    /// The thread of the send and receive exits.
    segments: Option<Worker<SegmentExits>>,
    /// The size of a segment's payload, after the space that the send exits have reserved.
    pub payload_size: usize,
}

impl Exits {
    pub fn start(
        manager: &Name,
        guard: ShutdownGuard,
        channel: Arc<LoadedChannel>,
        dialled: bool,
        address: Option<SocketAddr>,
    ) -> Result<Self, String> {
        let context = ExitContext::new(manager, &channel.def, dialled, address);
        let mut control = None;
        if channel.plan.has_control_exits() {
            let loaded = channel.clone();
            let context = context.clone();
            let make = move || ControlExits::new(&loaded.plan, context);
            control = Some(channel.spawn("exits", guard.clone(), make)?);
        }
        let mut segments = None;
        if channel.plan.has_segment_exits() {
            let loaded = channel.clone();
            let context = context.clone();
            let make = move || SegmentExits::new(&loaded.plan, context);
            segments = Some(channel.spawn("segment exits", guard, make)?);
        }
        Ok(Self { manager: manager.clone(), channel, context, control, segments, payload_size: 0 })
    }

    /// Calls the exits during the handshake. `Init` and `Connected` go to the send and receive
    /// exits first, and every call goes to the control exits.
    pub async fn call(&mut self, call: ExitCall) -> ExitReply {
        if let Err(why) = self.prepare_segments(&call).await {
            return ExitReply::Close(why);
        }
        let Some(control) = &self.control else { return ExitReply::Ready };
        control.run(|exits| exits.call(call)).await.unwrap_or_else(ExitReply::Close)
    }

    async fn prepare_segments(&mut self, call: &ExitCall) -> Result<(), String> {
        match (call.clone(), &self.segments) {
            (ExitCall::Init, Some(worker)) => worker.run(SegmentExits::init).await??,
            (ExitCall::Connected(partner), Some(worker)) => {
                self.payload_size = worker.run(move |exits| exits.connected(&partner)).await??;
            }
            (ExitCall::Connected(partner), None) => self.payload_size = partner.segment_size,
            _ => {}
        }
        Ok(())
    }

    /// Queues a call to the message or retry exits. `reply` runs on their thread.
    pub fn post(&self, call: ExitCall, reply: impl FnOnce(ExitReply) + Send + 'static) {
        match &self.control {
            Some(control) => control.post(|exits| reply(exits.call(call))),
            None => reply(ExitReply::Close(THREAD_ENDED.into())),
        }
    }

    /// Returns a handle on the security exit if it has IBM's interface. Only that interface has a
    /// call for a client's credentials.
    pub fn credentials_exit(&self) -> Option<CredentialsExit> {
        let security_exit = self.channel.def.exits.security.as_ref()?;
        security_exit.ibm_function.as_ref()?;
        Some(CredentialsExit { worker: self.control.clone()?, context: self.context.clone() })
    }

    pub fn segments(&self) -> Option<Segments> {
        self.segments.clone().map(Segments)
    }

    /// Describes a send or receive exit that hangs, if there is one. Heartbeats pass through those
    /// exits, so a hung exit makes the partner seem silent.
    pub fn describe_hang(&self, heartbeat: Duration) -> Option<String> {
        if !self.segments.as_ref()?.busy.exceeds(heartbeat) {
            return None;
        }
        let names =
            joined(self.channel.def.exits.segment.iter().map(|(_, exit)| &exit.name), " or ");
        let manager = &self.manager;
        let limit = duration(heartbeat);
        Some(format!(
            "send/receive exit {names} on {manager} has not returned for more than {limit}, and \
             may be stuck"
        ))
    }

    /// Ends the exits, and tells them why. Dropping this ends them too, but without a reason.
    pub fn end(self, why: &str) {
        if let Some(worker) = &self.control {
            let why = why.to_owned();
            worker.post(move |exits| log_faults(exits.end(&why)));
        }
        if let Some(worker) = &self.segments {
            let why = why.to_owned();
            worker.post(move |exits| log_faults(exits.end(&why)));
        }
    }
}

fn log_faults(faults: Vec<String>) {
    for fault in faults {
        tracing::warn!("{fault}");
    }
}

impl Drop for Exits {
    fn drop(&mut self) {
        self.context.mark_disconnected();
    }
}

/// A security exit that can check or change a client's credentials.
pub struct CredentialsExit {
    worker: Worker<ControlExits>,
    context: Arc<ExitContext>,
}

impl CredentialsExit {
    /// Returns the credentials as the exit leaves them, and the user that the exit has named.
    pub async fn ask(self, given: Credentials) -> Result<(Credentials, Option<String>), String> {
        let credentials = self.worker.run(|exits| exits.credentials(given)).await??;
        Ok((credentials, self.context.user()))
    }
}

/// A handle on the thread of a connection's send and receive exits.
pub struct Segments(Worker<SegmentExits>);

impl Segments {
    /// Passes the segments through the exits. If an exit closes the channel, this returns the
    /// segments before that point, and the exit's reason.
    pub async fn run(&self, hook: Hook, batch: Vec<Bytes>) -> (Vec<Bytes>, Option<String>) {
        self.0
            .run(move |exits| exits.run(hook, batch))
            .await
            .unwrap_or_else(|why| (Vec::new(), Some(why)))
    }
}
