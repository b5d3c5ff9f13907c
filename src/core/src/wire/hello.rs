//! Defines the first frame that each end of a channel sends.

use crate::message::Name;
use crate::message::fields::{self, Malformed, Record, WriteFields};
use bytes::Bytes;
use std::ops::RangeInclusive;
use std::time::Duration;

pub const VERSION: u32 = 1;

/// What one end says about itself. It does not say who opened the connection, because both ends
/// know that, and either may be the one that sends messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Hello {
    /// The protocol versions that this end speaks. The highest shared one is used.
    pub versions: RangeInclusive<u32>,
    pub manager: Name,
    /// Who this end believes it is talking to.
    pub partner: Name,
    pub channel: Name,
    pub channel_type: String,
    /// Whether messages leave this end.
    pub sends: bool,
    pub max_message_size: usize,
    pub segment_size: usize,
    pub window_bytes: usize,
    pub window_messages: usize,
    pub heartbeat: Duration,
    /// The names in `send_receive_exits`.
    pub paired_exits: Vec<String>,
    pub nonce: [u8; 32],
    pub idle_disconnect: Option<Duration>,
    /// The connecting end wants only its probes answered, and no messages moved.
    pub is_probe: bool,
    /// This end's agent does not listen, so the partner cannot connect back to it.
    pub does_not_listen: bool,
    pub has_security_exit: bool,
    /// This end knows the frames for slow links, which carry parts, flow control and limits.
    pub has_parts: bool,
}

impl Hello {
    pub fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        out.number(1, *self.versions.start());
        out.number(2, *self.versions.end());
        out.field(3, &self.manager);
        out.field(4, &self.partner);
        out.field(5, &self.channel);
        out.field(6, &self.channel_type);
        out.number(7, self.sends);
        out.number(8, self.max_message_size as u64);
        out.number(9, self.segment_size as u64);
        out.number(10, self.window_bytes as u64);
        out.number(11, self.window_messages as u64);
        out.number(12, self.heartbeat.as_millis() as u64);
        for name in &self.paired_exits {
            out.field(13, name);
        }
        out.field(14, self.nonce);
        out.optional_number(15, self.idle_disconnect.map(|idle| idle.as_millis() as u64));
        out.nonzero(16, self.is_probe);
        out.nonzero(17, self.does_not_listen);
        out.nonzero(18, self.has_security_exit);
        out.nonzero(19, self.has_parts);
        out.into()
    }

    pub fn decode(encoded: &Bytes) -> Result<Self, Malformed> {
        let hello = Record::new(fields::read(encoded))?;
        Ok(Self {
            versions: hello.number(1)?..=hello.number(2)?,
            manager: hello.required(3, "agent's name")?.text()?,
            partner: hello.required(4, "partner's name")?.text()?,
            channel: hello.required(5, "channel's name")?.text()?,
            channel_type: hello.required(6, "channel's type")?.text()?,
            sends: hello.flag(7)?,
            max_message_size: hello.number(8)?,
            segment_size: hello.number(9)?,
            window_bytes: hello.number(10)?,
            window_messages: hello.number(11)?,
            heartbeat: Duration::from_millis(hello.number(12)?),
            paired_exits: hello.all(13).map(|name| name.text()).collect::<Result<_, _>>()?,
            nonce: hello.required(14, "nonce")?.array()?,
            idle_disconnect: hello.optional_number(15)?.map(Duration::from_millis),
            is_probe: hello.flag(16)?,
            does_not_listen: hello.flag(17)?,
            has_security_exit: hello.flag(18)?,
            has_parts: hello.flag(19)?,
        })
    }
}
