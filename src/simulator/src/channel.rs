//! The supervision of a channel: when it connects, and which connection each of its ends uses.

use crate::clients::Client;
use crate::endpoint::{Endpoint, Side};
use crate::host::Host;
use crate::messages::HOST_NAMES;
use crate::world::{ChannelId, Event, HostId, World};
use std::sync::Arc;
use xmitq_channel::Backoff;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseKind, TrafficLimits};
use xmitq_handshake::Closed;
use xmitq_manager::{OperatorRequest, SessionId};

pub struct Channel {
    /// The sending end, and then the receiving end.
    pub ends: [ChannelEnd; 2],
    /// The channel does not connect until an operator runs `channel resolve`.
    pub is_blocked: bool,
    backoff: Backoff,
}

/// One host's part in a channel, which outlasts each connection.
pub struct ChannelEnd {
    pub host: HostId,
    pub def: Arc<ChannelDef>,
    pub is_stopped: bool,
    /// What the end's schedule allows now.
    pub limits: TrafficLimits,
    /// The endpoint of the latest connection, which may have closed since.
    pub endpoint: Option<SessionId>,
}

impl ChannelEnd {
    pub fn new(host: HostId, def: Arc<ChannelDef>) -> Self {
        Self { host, def, is_stopped: false, limits: TrafficLimits::default(), endpoint: None }
    }
}

impl Channel {
    pub fn new(sending: ChannelEnd, receiving: ChannelEnd) -> Self {
        let connecting = if sending.def.dials() { &sending.def } else { &receiving.def };
        let backoff = Backoff::new(connecting.reconnect_min, connecting.reconnect_max);
        Self { ends: [sending, receiving], is_blocked: false, backoff }
    }

    /// Makes the channel that the two hosts' configurations define.
    pub fn from_configs(hosts: &[Host], from: HostId, to: HostId) -> Self {
        let name = format!("{}.{}", HOST_NAMES[from], HOST_NAMES[to]);
        let end = |host: HostId| {
            let defs = &hosts[host].config.channels.known;
            let def = defs.iter().find(|def| def.name.as_str() == name).unwrap();
            ChannelEnd::new(host, def.clone())
        };
        Self::new(end(from), end(to))
    }

    pub fn end(&self, side: Side) -> &ChannelEnd {
        &self.ends[side as usize]
    }

    /// Returns the sending host, and the name of the queue there.
    pub fn transmission_queue(&self) -> (HostId, Name) {
        let sending = self.end(Side::Sending);
        (sending.host, sending.def.transmission_queue().unwrap().clone())
    }
}

impl World {
    /// At any time, each channel has exactly one attempt to connect that is scheduled, under way,
    /// or waiting for a message.
    pub fn try_connect(&mut self, id: ChannelId) {
        let channel = &self.channels[id];
        let is_ready =
            |end: &ChannelEnd| self.hosts[end.host].is_up() && !(end.is_stopped && end.def.dials());
        if channel.ends.iter().all(is_ready) && !channel.is_blocked {
            self.connect(id);
        } else {
            self.connect_later(id);
        }
    }

    pub fn connect_later(&mut self, channel: ChannelId) {
        let wait = self.channels[channel].backoff.next(self.rng.f64());
        self.schedule_at(self.now + wait, Event::Connect(channel));
    }

    /// Makes a new connection the current one. A real agent always closes the older connection. At
    /// the receiving end the queue manager must not depend on that, so the older connection is
    /// sometimes left open.
    pub fn replace_endpoint(&mut self, channel: ChannelId, side: Side, new: SessionId) {
        if let Some(old) = self.channels[channel].ends[side as usize].endpoint.replace(new)
            && (side == Side::Sending || self.rng.bool())
        {
            self.lose_connection(old, "a newer connection took over");
        }
    }

    /// Records why a connection has closed, and arranges the next one.
    pub fn handle_disconnect(&mut self, endpoint: &Endpoint, closed: &Closed) {
        let channel = &mut self.channels[endpoint.channel];
        let reason = closed.reason();
        if let Closed::Ours(_) = closed {
            self.checker.record_close(reason);
            channel.is_blocked |= reason.kind == CloseKind::Blocked;
        }
        let def = channel.end(endpoint.side).def.clone();
        if !def.dials() {
            return;
        }
        if endpoint.has_streamed() {
            channel.backoff.reset();
        }
        match def.transmission_queue().cloned() {
            Some(queue) if reason.kind == CloseKind::Idle => {
                let request = |reply| OperatorRequest::WatchDepth { queue, at_least: 1, reply };
                self.start_client(endpoint.host, Client::IdleChannel(endpoint.channel), request);
            }
            _ => self.connect_later(endpoint.channel),
        }
    }
}
