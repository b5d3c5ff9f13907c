//! A connection's sessions, with their counters and windows.

use crate::error::{Result, amqp_error};
use crate::unsettled::Unsettled;
use fe2o3_amqp_types::definitions::AmqpError;
use fe2o3_amqp_types::performatives::{Begin, Flow};
use std::collections::BTreeMap;

pub const MAX_SESSIONS: u16 = 1024;
/// A connection may have this many links, over all its sessions.
pub const MAX_LINKS: usize = 4096;
/// The agent's windows never close. It is the socket that holds back a client which is too fast.
const WINDOW_FRAMES: u32 = i32::MAX as u32;

#[derive(Default)]
pub struct Session {
    pub next_incoming_id: u32,
    pub next_outgoing_id: u32,
    /// The client has room for this many more transfer frames.
    pub remote_incoming_window: u32,
    pub next_delivery_id: u32,
    pub unsettled: Unsettled,
    pub has_declared_transaction: bool,
}

impl Session {
    /// Returns a `flow` with the state of the session, and of no link.
    pub fn to_flow(&self) -> Flow {
        Flow {
            next_incoming_id: Some(self.next_incoming_id),
            incoming_window: WINDOW_FRAMES,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW_FRAMES,
            handle: None,
            delivery_count: None,
            link_credit: None,
            available: None,
            drain: false,
            echo: false,
            properties: None,
        }
    }
}

/// Returns what is left of a window or of link credit. When the client made the grant, it had seen
/// only `counted_by_client` of the `sent` frames or deliveries. The others were in flight, and
/// count against the grant.
pub fn remaining_allowance(granted: u32, counted_by_client: Option<u32>, sent: u32) -> u32 {
    let in_flight = sent.wrapping_sub(counted_by_client.unwrap_or(0));
    granted.saturating_sub(in_flight)
}

/// The sessions that have begun, by channel.
#[derive(Default)]
pub struct Sessions(BTreeMap<u16, Session>);

impl Sessions {
    /// Begins a session, and returns the reply to the client's `begin`.
    pub fn begin(&mut self, channel: u16, begin: &Begin) -> Result<Begin> {
        if channel >= MAX_SESSIONS {
            let why = format!(
                "cannot begin a session on AMQP channel {channel}: a connection can have at most \
                 {MAX_SESSIONS} sessions, numbered from 0"
            );
            return Err(amqp_error(AmqpError::ResourceLimitExceeded, why));
        }
        if self.0.contains_key(&channel) || begin.remote_channel.is_some() {
            let why = format!(
                "cannot begin a session on AMQP channel {channel}: either the channel already has \
                 a session, or the client's `begin` frame sets remote-channel, which is not \
                 allowed"
            );
            return Err(amqp_error(AmqpError::IllegalState, why));
        }
        let session = Session {
            next_incoming_id: begin.next_outgoing_id,
            remote_incoming_window: begin.incoming_window,
            ..Session::default()
        };
        self.0.insert(channel, session);
        Ok(Begin {
            remote_channel: Some(channel),
            next_outgoing_id: 0,
            incoming_window: WINDOW_FRAMES,
            outgoing_window: WINDOW_FRAMES,
            handle_max: (MAX_LINKS as u32 - 1).into(),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        })
    }

    pub fn remove(&mut self, channel: u16) {
        self.0.remove(&channel);
    }

    pub fn get_mut(&mut self, channel: u16) -> Option<&mut Session> {
        self.0.get_mut(&channel)
    }

    /// Returns the session on which a frame has come, or the error for a frame without one.
    pub fn require(&mut self, channel: u16) -> Result<&mut Session> {
        self.get_mut(channel).ok_or_else(|| {
            let why =
                format!("the client sent a frame on AMQP channel {channel}, which has no session");
            amqp_error(AmqpError::IllegalState, why)
        })
    }
}
