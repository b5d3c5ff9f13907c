//! The `open` frames: what the agent says about itself, and what it learns about the client.

use crate::error::Error;
use crate::frame::MAX_FRAME_SIZE;
use crate::node::TOPIC_PREFIX;
use crate::output::Output;
use crate::session::MAX_SESSIONS;
use crate::terminus::has_capability;
use fe2o3_amqp_types::definitions::Fields;
use fe2o3_amqp_types::performatives::{Close, Open, Performative};
use std::time::Duration;
use xmitq_core::message::Name;

const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 4] =
    [SOLE_CONNECTION, "ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS"];

/// The parts of the agent's `open` that come from its configuration.
pub struct OpenSettings {
    /// The agent's name is its container id.
    pub agent_name: Name,
    /// The agent closes a connection that has been silent for this long.
    pub idle_timeout: Duration,
}

impl OpenSettings {
    pub(crate) fn to_open(&self) -> Open {
        let properties = [
            ("product", "xmitq"),
            ("version", env!("CARGO_PKG_VERSION")),
            ("topic-prefix", TOPIC_PREFIX),
        ];
        let properties = properties.map(|(key, text)| (key.into(), text.into()));
        Open {
            container_id: self.agent_name.to_string(),
            hostname: None,
            max_frame_size: (MAX_FRAME_SIZE as u32).into(),
            channel_max: (MAX_SESSIONS - 1).into(),
            // AMQP asks a peer to advertise half of its real limit.
            idle_time_out: u32::try_from(self.idle_timeout.as_millis() / 2).ok(),
            outgoing_locales: None,
            incoming_locales: None,
            offered_capabilities: Some(Vec::from(CAPABILITIES.map(Into::into)).into()),
            desired_capabilities: None,
            properties: Some(Fields::from_iter(properties)),
        }
    }
}

/// Says whether the client asks to be the only connection with its container id.
pub fn wants_sole_connection(open: &Open) -> bool {
    has_capability(&open.desired_capabilities, SOLE_CONNECTION)
}

/// Writes an `open` and then a `close`, because only an open connection can be closed with a
/// reason.
pub fn refuse_open(settings: &OpenSettings, error: Error, output: &mut Output) {
    let mut open = settings.to_open();
    let properties = open.properties.get_or_insert_default();
    properties.insert("amqp:connection-establishment-failed".into(), true.into());
    output.send(0, Performative::Open(open));
    output.send(0, Performative::Close(Close { error: Some(error) }));
}
