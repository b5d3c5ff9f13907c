//! The ALPN protocol names by which a connecting end names its channel, so that the accepting end
//! can choose that channel's certificates.

use xmitq_core::config::{ChannelDef, ChannelType};
use xmitq_core::message::Name;

const AGENT_PREFIX: &str = "xmitq/";
/// A client has its own prefix, because it need not have a certificate.
const CLIENT_PREFIX: &str = "xmitq-client/";

/// Returns the protocol name for a connection on this channel.
pub fn alpn(channel: &ChannelDef) -> Vec<u8> {
    let is_client = channel.channel_type == ChannelType::Client;
    let prefix = if is_client { CLIENT_PREFIX } else { AGENT_PREFIX };
    format!("{prefix}{}", channel.name).into()
}

/// Returns the channel in a protocol name, and whether the connecting end is a client.
pub fn parse_alpn(protocol: &[u8]) -> Option<(Name, bool)> {
    let protocol = str::from_utf8(protocol).ok()?;
    let (channel, is_client) = match protocol.strip_prefix(CLIENT_PREFIX) {
        Some(channel) => (channel, true),
        None => (protocol.strip_prefix(AGENT_PREFIX)?, false),
    };
    Some((channel.parse().ok()?, is_client))
}
