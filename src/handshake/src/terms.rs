//! What each end offers in its hello, and the terms that the two hellos agree on.

use crate::close::{fault, violation};
use std::time::Duration;
use xmitq_core::config::{ChannelDef, ChannelType};
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseReason, FRAME_ALLOWANCE, Hello, VERSION, Window, segment};

/// This many batches in flight keep both disks and the network busy.
const BATCHES_IN_WINDOW: usize = 16;
/// Exits for IBM MQ may have buffers of 32 KiB, with 8 bytes before the segment.
const IBM_SEGMENT_SIZE: usize = (32 << 10) - 8;
const MIN_HEARTBEAT: Duration = Duration::from_millis(100);

/// The limits of a connection. For each, the end with the lower value decides.
#[derive(Clone, Debug)]
pub struct Terms {
    pub max_message_size: usize,
    pub segment_size: usize,
    pub window: Window,
    pub heartbeat: Duration,
    pub idle_disconnect: Option<Duration>,
    /// Whether the connection carries only probes, and no messages.
    pub is_probe: bool,
    /// Whether both ends know the frames for slow links, which carry parts, flow control and
    /// limits.
    pub has_parts: bool,
}

impl Terms {
    /// Returns the length of the longest frame that an end must accept.
    pub fn max_frame(&self, sends: bool) -> usize {
        FRAME_ALLOWANCE + if sends { 0 } else { self.max_message_size }
    }
}

/// Builds this end's hello from the channel's definition.
pub fn offer(manager: &Name, def: &ChannelDef, nonce: [u8; 32]) -> Hello {
    let has_ibm_exit = def.exits.segment.iter().any(|(_, exit)| exit.ibm_function.is_some());
    Hello {
        versions: VERSION..=VERSION,
        manager: manager.clone(),
        partner: def.partner.clone(),
        channel: def.name.clone(),
        channel_type: def.channel_type.as_str().into(),
        sends: def.sends(),
        max_message_size: def.max_message_size,
        segment_size: if has_ibm_exit { IBM_SEGMENT_SIZE } else { segment::MAX_SIZE },
        window_bytes: def.window,
        window_messages: def.batch_size * BATCHES_IN_WINDOW,
        heartbeat: def.heartbeat,
        paired_exits: def.exits.paired(),
        nonce,
        idle_disconnect: def.idle_disconnect,
        is_probe: false,
        does_not_listen: !def.listens,
        has_security_exit: def.exits.security.is_some(),
        has_parts: true,
    }
}

/// Checks that the two hellos match, and returns the terms that follow from them.
pub(crate) fn agree(ours: &Hello, theirs: &Hello, dialled: bool) -> Result<Terms, CloseReason> {
    let (dialler, acceptor) = if dialled { (ours, theirs) } else { (theirs, ours) };
    if let Some(problem) =
        mismatch(ours, theirs).or_else(|| connect_back_problem(dialler, acceptor))
    {
        return Err(fault(problem));
    }
    let terms = Terms {
        max_message_size: ours.max_message_size.min(theirs.max_message_size),
        segment_size: ours.segment_size.min(theirs.segment_size),
        window: Window {
            bytes: ours.window_bytes.min(theirs.window_bytes),
            messages: ours.window_messages.min(theirs.window_messages),
        },
        heartbeat: ours.heartbeat.min(theirs.heartbeat),
        idle_disconnect: ours.idle_disconnect.into_iter().chain(theirs.idle_disconnect).min(),
        is_probe: dialler.is_probe,
        has_parts: ours.has_parts && theirs.has_parts,
    };
    if terms.segment_size < segment::MIN_SIZE
        || terms.heartbeat < MIN_HEARTBEAT
        || terms.idle_disconnect.is_some_and(|idle| idle < MIN_HEARTBEAT)
        || terms.window.bytes.min(terms.window.messages) == 0
    {
        return Err(violation(
            &ours.partner,
            "the limits that it offered in the handshake are too low",
        ));
    }
    Ok(terms)
}

/// Describes the problem if a sender would have to connect back to a requester that does not listen.
fn connect_back_problem(dialler: &Hello, acceptor: &Hello) -> Option<String> {
    let connects_back = acceptor.channel_type == ChannelType::Sender.as_str();
    (connects_back && dialler.does_not_listen).then(|| {
        format!(
            "channel {0} is a sender on {1}, so {1} must connect back to the requester, but {2} \
             has no `listen`; add `listen` on {2}, or change the channel's type on {1} to \
             \"server\"",
            dialler.channel, acceptor.manager, dialler.manager
        )
    })
}

/// Describes the first way in which the hellos do not match. The text names the agents instead of
/// saying "this end", because both ends show it.
fn mismatch(ours: &Hello, theirs: &Hello) -> Option<String> {
    let us = &ours.manager;
    let them = &theirs.manager;
    let channel = &ours.channel;
    let is_client = |hello: &Hello| hello.channel_type == ChannelType::Client.as_str();
    Some(if !theirs.versions.contains(&VERSION) {
        let from = theirs.versions.start();
        let to = theirs.versions.end();
        format!(
            "{us} uses protocol version {VERSION}, but {them} supports versions {from} to {to}; \
             upgrade the older xmitq"
        )
    } else if is_client(ours) != is_client(theirs) {
        format!(
            "channel {channel} has type {} on {us} and type {} on {them}; a client program needs a \
             client channel, and an agent cannot connect to a client channel",
            ours.channel_type, theirs.channel_type
        )
    } else if *them != ours.partner {
        format!(
            "{us} expects partner {} on channel {channel}, but the other end is {them}; check \
             `partner` and `connect`",
            ours.partner
        )
    } else if theirs.partner != *us {
        format!(
            "{them} expects partner {} on channel {channel}, but the other end is {us}; check \
             `partner` and `connect`",
            theirs.partner
        )
    } else if theirs.channel != *channel {
        format!(
            "{us} asked for channel {channel}, but {them} responded with a different channel name, \
             {}",
            theirs.channel
        )
    } else if theirs.sends == ours.sends && !is_client(ours) {
        let our_type = &ours.channel_type;
        let their_type = &theirs.channel_type;
        format!(
            "channel {channel} is a {our_type} on {us} and a {their_type} on {them}; one end must \
             be a sender or a server, and the other end must be a receiver or a requester"
        )
    } else if theirs.paired_exits != ours.paired_exits {
        format!(
            "`send_receive_exits` of channel {channel} is [{}] on {us} but [{}] on {them}; both \
             ends must list the same exits in the same order",
            ours.paired_exits.join(", "),
            theirs.paired_exits.join(", ")
        )
    } else {
        return None;
    })
}
