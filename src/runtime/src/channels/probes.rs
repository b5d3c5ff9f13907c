//! The probes that are under way on one connection, in both directions.

use super::route;
use crate::{Agent, trace};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use xmitq_core::message::text::{clipped, printable};
use xmitq_core::wire::{Frame, Probe, ProbeReply, RouteStep};
use xmitq_manager::IncomingChannel;

/// While this many of a partner's probes are being traced, further ones get no reply.
const MAX_INCOMING: usize = 32;
// A reply must fit in one frame. It keeps the first `MAX_STEPS` steps, and after those only steps
// at which a message would stop.
const MAX_STEPS: usize = 1000;
const MAX_EXTRA_STOPPING_STEPS: usize = 200;

pub(super) struct Probes {
    agent: Arc<Agent>,
    channel: IncomingChannel,
    /// These are this agent's own probes that await a reply, by their ids.
    outgoing: BTreeMap<u64, oneshot::Sender<ProbeReply>>,
    last_id: u64,
    /// Each task traces one probe from the partner, and returns the frame to reply with.
    incoming: JoinSet<Frame>,
}

impl Probes {
    pub fn new(agent: Arc<Agent>, channel: IncomingChannel) -> Self {
        Self { agent, channel, outgoing: BTreeMap::new(), last_id: 0, incoming: JoinSet::new() }
    }

    /// Returns the frame that sends `probe` to the partner.
    pub fn begin(&mut self, probe: Box<Probe>, reply: oneshot::Sender<ProbeReply>) -> Frame {
        self.outgoing.retain(|_, reply| !reply.is_closed());
        self.last_id += 1;
        self.outgoing.insert(self.last_id, reply);
        Frame::Probe(self.last_id, probe)
    }

    /// Handles the probes and their replies among `frames`. It leaves a heartbeat in place of each,
    /// since to the channel's state machine they are only a sign of life.
    pub fn intercept(&mut self, frames: &mut [Frame]) {
        for frame in frames {
            match std::mem::replace(frame, Frame::Heartbeat { progress: 0 }) {
                Frame::Trace(id, answer) => {
                    if let Some(reply) = self.outgoing.remove(&id) {
                        let _ = reply.send(answer);
                    }
                }
                Frame::Probe(id, probe) => self.trace(id, *probe),
                other => *frame = other,
            }
        }
    }

    fn trace(&mut self, id: u64, probe: Probe) {
        if self.incoming.len() >= MAX_INCOMING {
            return;
        }
        let agent = self.agent.clone();
        let channel = self.channel.clone();
        self.incoming.spawn(async move {
            let reply = match probe.history {
                Some(query) => {
                    let stretches = trace::answer_partner(&agent, &channel.def, query).await;
                    ProbeReply::History { stretches }
                }
                // A partner that only receives can send no message, so it may learn of no route.
                None if channel.def.sends() => ProbeReply::Route(Vec::new()),
                None => {
                    ProbeReply::Route(shorten(route::trace(&agent, probe, Some(channel)).await))
                }
            };
            Frame::Trace(id, reply)
        });
    }

    /// Waits for the next reply to send to the partner. It is safe to cancel.
    pub async fn next_reply(&mut self) -> Frame {
        match self.incoming.join_next().await {
            Some(Ok(frame)) => frame,
            _ => std::future::pending().await,
        }
    }
}

fn shorten(mut steps: Vec<RouteStep>) -> Vec<RouteStep> {
    let rest = steps.split_off(steps.len().min(MAX_STEPS));
    steps
        .extend(rest.into_iter().filter(|step| step.stop.is_some()).take(MAX_EXTRA_STOPPING_STEPS));
    for stop in steps.iter_mut().filter_map(|step| step.stop.as_mut()) {
        stop.detail = clipped(&printable(&stop.detail));
    }
    steps
}
