//! Who may be at the other end, and what the two hellos agree on.

use super::{fault, violation};
use bytes::Bytes;
use std::time::Duration;
use xmitq_core::config::{CertRole, CertSubject, ChannelDef, ChannelType};
use xmitq_core::message::Name;
use xmitq_core::message::text::joined;
use xmitq_core::wire::{CloseReason, FRAME_ALLOWANCE, Hello, VERSION, Window, segment};

/// Enough batches in flight to keep both disks and the line busy.
const BATCHES_IN_WINDOW: usize = 16;
/// Exits for IBM MQ may have buffers of 32 KiB, with 8 bytes before the segment.
const IBM_SEGMENT: usize = (32 << 10) - 8;
const MIN_HEARTBEAT: Duration = Duration::from_millis(100);

/// The other end of a connection, before it has said anything.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: std::net::SocketAddr,
    /// None without TLS.
    pub identity: Option<Identity>,
}

/// What TLS has proved.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Only a client may have none.
    pub certificate: Option<Bytes>,
    pub bearer: CertSubject,
    pub exporter: [u8; 32],
}

impl Peer {
    /// The CA vouches for every agent that it has signed for. Only the name says which this is.
    pub fn check(&self, manager: &Name, def: &ChannelDef) -> Result<(), CloseReason> {
        let ChannelDef { name, partner, .. } = def;
        let problem = match (&self.identity, def.tls) {
            (None, false) => return Ok(()),
            (None, true) => {
                format!("{name} requires TLS; remove `tls = false` at the end that calls")
            }
            (Some(_), false) => {
                format!("{name} has `tls = false` on {manager}; both ends must agree")
            }
            // Its name is a user, whose rights are looked up later.
            (Some(_), true) if def.channel_type == ChannelType::Client && !def.dials() => {
                return Ok(());
            }
            (Some(Identity { bearer, .. }), true) => {
                let Err(bears) = bearer.check_agent(partner.as_str(), &def.partner_cert_name)
                else {
                    return Ok(());
                };
                if bearer.role() == Some(CertRole::User) {
                    return Err(fault(format!(
                        "the certificate from {} {bears}; {partner} needs one from `xmitq cert issue`",
                        self.address.ip()
                    )));
                }
                let (expected, keys) = match &def.partner_cert_name[..] {
                    [] => (partner.to_string(), "`partner` or `partner_cert_name`"),
                    names => (joined(names, " or "), "`partner_cert_name`"),
                };
                let address = if def.is_clustered {
                    "`repositories`, each member's `address`"
                } else {
                    "`connect`"
                };
                format!(
                    "the certificate from {} {bears}, but {manager} expects {expected} on {name}; \
                     check {keys}, {address}, and which certificate that agent uses",
                    self.address.ip()
                )
            }
        };
        Err(fault(problem))
    }
}

/// The lower of each limit.
#[derive(Clone, Debug)]
pub struct Terms {
    pub max_message_size: usize,
    pub segment_size: usize,
    pub window: Window,
    pub heartbeat: Duration,
    pub idle_disconnect: Option<Duration>,
    /// The connection moves no messages.
    pub is_probe: bool,
}

impl Terms {
    /// The longest frame that an end must take.
    pub fn max_frame(&self, sends: bool) -> usize {
        FRAME_ALLOWANCE + if sends { 0 } else { self.max_message_size }
    }
}

pub fn offer(manager: &Name, def: &ChannelDef, nonce: [u8; 32]) -> Hello {
    let has_ibm_exit = def.exits.segment.iter().any(|(_, exit)| exit.ibm_function.is_some());
    Hello {
        versions: VERSION..=VERSION,
        manager: manager.clone(),
        partner: def.partner.clone(),
        channel: def.name.clone(),
        channel_type: def.channel_type.word().into(),
        sends: def.sends(),
        max_message_size: def.max_message_size,
        segment_size: if has_ibm_exit { IBM_SEGMENT } else { segment::MAX_SIZE },
        window_bytes: def.window,
        window_messages: def.batch_size * BATCHES_IN_WINDOW,
        heartbeat: def.heartbeat,
        paired_exits: def.exits.paired(),
        nonce,
        idle_disconnect: def.idle_disconnect,
        is_probe: false,
        takes_no_calls: !def.listens,
        has_security_exit: def.exits.security.is_some(),
    }
}

pub fn agree(ours: &Hello, theirs: &Hello, dialled: bool) -> Result<Terms, CloseReason> {
    let (caller, answerer) = if dialled { (ours, theirs) } else { (theirs, ours) };
    if let Some(problem) = mismatch(ours, theirs).or_else(|| no_way_back(caller, answerer)) {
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
        is_probe: caller.is_probe,
    };
    if terms.segment_size < segment::MIN_SIZE
        || terms.heartbeat < MIN_HEARTBEAT
        || terms.idle_disconnect.is_some_and(|idle| idle < MIN_HEARTBEAT)
        || terms.window.bytes.min(terms.window.messages) == 0
    {
        return Err(violation(&ours.partner, "the limits in its hello are too low to work with"));
    }
    Ok(terms)
}

fn no_way_back(caller: &Hello, answerer: &Hello) -> Option<String> {
    let calls_back = answerer.channel_type == ChannelType::Sender.word();
    (calls_back && caller.takes_no_calls).then(|| {
        format!(
            "{} is a sender on {}, which calls a requester back, but {} has no `listen`; \
             add that, or make the sender a server",
            caller.channel, answerer.manager, caller.manager
        )
    })
}

/// Worded with names, since both ends show it.
fn mismatch(ours: &Hello, theirs: &Hello) -> Option<String> {
    let (us, them, channel) = (&ours.manager, &theirs.manager, &ours.channel);
    let is_client = |hello: &Hello| hello.channel_type == ChannelType::Client.word();
    Some(if !theirs.versions.contains(&VERSION) {
        let (from, to) = (theirs.versions.start(), theirs.versions.end());
        format!(
            "{us} speaks protocol {VERSION}, and {them} speaks {from} to {to}; upgrade the older one"
        )
    } else if is_client(ours) != is_client(theirs) {
        format!(
            "{channel} has type {} on {us} and {} on {them}; only a program calls a client channel",
            ours.channel_type, theirs.channel_type
        )
    } else if *them != ours.partner {
        format!(
            "{us} expects {} on {channel}, not {them}; check `partner` and `connect`",
            ours.partner
        )
    } else if theirs.partner != *us {
        format!(
            "{them} expects {} on {channel}, not {us}; check `partner` and `connect`",
            theirs.partner
        )
    } else if theirs.channel != *channel {
        format!("{us} asked for channel {channel}, and {them} answered for {}", theirs.channel)
    } else if theirs.sends == ours.sends && !is_client(ours) {
        let (our_type, their_type) = (&ours.channel_type, &theirs.channel_type);
        format!(
            "{channel} is a {our_type} on {us} and a {their_type} on {them}; one end must send, \
             as a sender or server does, and the other receive, as a receiver or requester does"
        )
    } else if theirs.paired_exits != ours.paired_exits {
        format!(
            "`send_receive_exits` of {channel} is [{}] on {us} and [{}] on {them}; both ends must list the same",
            ours.paired_exits.join(", "),
            theirs.paired_exits.join(", ")
        )
    } else {
        return None;
    })
}
