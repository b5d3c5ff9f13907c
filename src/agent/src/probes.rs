//! The probes that are under way on one connection, in both directions.

use super::{Shared, route};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use xmitq_core::message::text::{clipped, printable};
use xmitq_core::wire::{Frame, Probe, RouteStep};
use xmitq_manager::IncomingChannel;

/// A partner's further probes get no answer while this many are being worked on.
const MAX_ANSWERING: usize = 32;

pub struct Probes {
    shared: Arc<Shared>,
    source: IncomingChannel,
    asked: BTreeMap<u64, oneshot::Sender<Vec<RouteStep>>>,
    last_id: u64,
    answering: JoinSet<Frame>,
}

impl Probes {
    pub fn new(shared: Arc<Shared>, source: IncomingChannel) -> Self {
        Self { shared, source, asked: BTreeMap::new(), last_id: 0, answering: JoinSet::new() }
    }

    pub fn ask(&mut self, probe: Box<Probe>, reply: oneshot::Sender<Vec<RouteStep>>) -> Frame {
        self.asked.retain(|_, reply| !reply.is_closed());
        self.last_id += 1;
        self.asked.insert(self.last_id, reply);
        Frame::Probe(self.last_id, probe)
    }

    /// Takes out probes and traces. To the link, each is only a sign of life.
    pub fn sift(&mut self, frames: &mut [Frame]) {
        for frame in
            frames.iter_mut().filter(|frame| matches!(frame, Frame::Probe(..) | Frame::Trace(..)))
        {
            match std::mem::replace(frame, Frame::Heartbeat { progress: 0 }) {
                Frame::Trace(id, steps) => {
                    drop(self.asked.remove(&id).map(|reply| reply.send(steps)))
                }
                Frame::Probe(id, probe) if self.answering.len() < MAX_ANSWERING => {
                    let (shared, source) = (self.shared.clone(), self.source.clone());
                    // No message comes from a partner that only receives, so it learns of no route.
                    let probe = if source.def.sends() { Probe::default() } else { *probe };
                    let answer = async move {
                        Frame::Trace(id, abridge(route::walk(&shared, probe, Some(source)).await))
                    };
                    self.answering.spawn(answer);
                }
                _ => {}
            }
        }
    }

    /// Safe to cancel.
    pub async fn answer(&mut self) -> Frame {
        match self.answering.join_next().await {
            Some(Ok(frame)) => frame,
            _ => std::future::pending().await,
        }
    }
}

/// So that the trace fits in a frame, and still shows whether the message would stop.
fn abridge(mut steps: Vec<RouteStep>) -> Vec<RouteStep> {
    let rest = steps.split_off(steps.len().min(1000));
    steps.extend(rest.into_iter().filter(|step| step.stop.is_some()).take(200));
    for stop in steps.iter_mut().filter_map(|step| step.stop.as_mut()) {
        stop.detail = clipped(&printable(&stop.detail));
    }
    steps
}
