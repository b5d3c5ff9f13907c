//! What an exit is told about its channel, as far as the configuration decides it.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use xmitq_core::config::{ChannelDef, ChannelType, Directions, ExitDef, PutAuthority};
use xmitq_core::message::text::joined;
use xmitq_exit_base::Hook;
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::*;
use zerocopy::IntoBytes;

/// IBM's number for a count that has no limit.
const UNLIMITED: i32 = 999_999_999;

/// Describes a channel, and the place of one exit in it. It is plain data, so that it can be sent
/// to a helper process.
#[derive(Serialize, Deserialize)]
pub struct ChannelInfo {
    /// The function that the definition names.
    pub function: String,
    pub put_retries: Option<u64>,
    /// The bytes of an MQCD in which no pointer is set yet.
    mqcd: Vec<u8>,
    /// All the exits of the channel. Those of each hook are in the order in which they run.
    exits: Vec<ListedExit>,
}

/// An exit as an MQCD lists it.
#[derive(Serialize, Deserialize)]
pub struct ListedExit {
    hook: Hook,
    pub name: String,
    pub data: String,
    /// Whether this is the exit that the information is for.
    is_this: bool,
}

impl ChannelInfo {
    /// `this` must be a reference into `channel`, and not a copy, because it is matched by address.
    pub fn new(channel: &ChannelDef, this: &ExitDef, function: &str) -> Self {
        let mut exits = Vec::new();
        for (hook, exit) in exits_in_order(channel) {
            let (name, data) = match &exit.ibm_function {
                Some(function) => {
                    let settings = exit.resolve_settings(&channel.partner).unwrap_or_default();
                    (format!("{}({function})", exit.name), settings.get("data").concat())
                }
                None => (exit.name.clone(), String::new()),
            };
            exits.push(ListedExit { hook, name, data, is_this: std::ptr::eq(exit, this) });
        }
        Self {
            function: function.into(),
            put_retries: channel.put_retries,
            mqcd: to_mqcd(channel).as_bytes().into(),
            exits,
        }
    }

    pub fn mqcd(&self) -> MQCD {
        MQCD::from_prefix(&self.mqcd)
    }

    /// Returns this exit's place among the exits of a hook, counting from 1.
    pub fn exit_number(&self, hook: Hook) -> i32 {
        clamped(self.exits_of(hook).take_while(|exit| !exit.is_this).count() + 1)
    }

    pub fn exits_of(&self, hook: Hook) -> impl Iterator<Item = &ListedExit> {
        self.exits.iter().filter(move |exit| exit.hook == hook)
    }

    /// Returns the name and the data of a hook's first exit. Both are blank if it has none.
    pub fn first_exit(&self, hook: Hook) -> (Text<128>, Text<32>) {
        let first = self.exits_of(hook).next();
        (
            Text::from_option(first.map(|exit| &exit.name)),
            Text::from_option(first.map(|exit| &exit.data)),
        )
    }
}

fn exits_in_order(channel: &ChannelDef) -> Vec<(Hook, &ExitDef)> {
    let exits = &channel.exits;
    let mut ordered: Vec<_> = exits.security.iter().map(|exit| (Hook::Security, exit)).collect();
    let message_exits = exits.message.iter().map(|exit| (Hook::Message, exit));
    if channel.sends() {
        ordered.extend(message_exits);
    } else {
        ordered.extend(message_exits.rev());
    }
    for (directions, exit) in &exits.segment {
        if *directions != Directions::Receive {
            ordered.push((Hook::Send, exit));
        }
    }
    for (directions, exit) in exits.segment.iter().rev() {
        if *directions != Directions::Send {
            ordered.push((Hook::Receive, exit));
        }
    }
    ordered.extend(exits.retry.iter().map(|exit| (Hook::Retry, exit)));
    ordered
}

fn to_mqcd(channel: &ChannelDef) -> MQCD {
    let seconds = |time: Duration| clamped(time.as_millis().div_ceil(1000));
    let addresses =
        channel.connect.iter().map(|address| format!("{}({})", address.host, address.port));
    let mut cd = MQCD {
        ChannelName: Text::new(channel.name.as_str()),
        Version: MQCD_CURRENT_VERSION,
        StrucLength: MQCD_CURRENT_LENGTH,
        ChannelType: channel_type(channel),
        TransportType: MQXPT_TCP,
        MCAType: MQMCAT_THREAD,
        XmitQName: Text::from_option(channel.transmission_queue()),
        ConnectionName: Text::new(&joined(addresses, ",")),
        BatchSize: clamped(channel.batch_size),
        MaxMsgLength: clamped(channel.max_message_size),
        DiscInterval: channel.idle_disconnect.map_or(0, seconds),
        ShortRetryCount: UNLIMITED,
        ShortRetryInterval: seconds(channel.reconnect_min),
        LongRetryCount: UNLIMITED,
        LongRetryInterval: seconds(channel.reconnect_max),
        MsgRetryCount: channel.put_retries.map_or(UNLIMITED, clamped),
        MsgRetryInterval: clamped(channel.put_retry_interval.as_millis()),
        HeartbeatInterval: seconds(channel.heartbeat),
        KeepAliveInterval: MQKAI_AUTO,
        PutAuthority: if channel.put_authority == PutAuthority::Message {
            MQPA_CONTEXT
        } else {
            MQPA_DEFAULT
        },
        SeqNumberWrap: UNLIMITED,
        NonPersistentMsgSpeed: MQNPMS_FAST,
        UseDLQ: MQUSEDLQ_YES,
        ExitNameLength: MQ_EXIT_NAME_LENGTH,
        ExitDataLength: MQ_EXIT_DATA_LENGTH,
        SSLCipherSpec: Text::from_option(channel.tls.then_some("ANY_TLS13")),
        // These fields are filled with blanks, not zeros. Exits assume that they may write text of
        // any length into a field that begins with NUL.
        Desc: Text::BLANK,
        MCAName: Text::BLANK,
        ModeName: Text::BLANK,
        TpName: Text::BLANK,
        UserIdentifier: Text::BLANK,
        Password: Text::BLANK,
        LocalAddress: Text::BLANK,
        RemoteUserIdentifier: Text::BLANK,
        RemotePassword: Text::BLANK,
        CertificateLabel: Text::BLANK,
        ..MQCD::from_prefix(&[])
    };
    cd.HdrCompList[1..].fill(MQCOMPRESS_NOT_AVAILABLE);
    cd.MsgCompList[1..].fill(MQCOMPRESS_NOT_AVAILABLE);
    cd
}

fn channel_type(channel: &ChannelDef) -> i32 {
    match channel.channel_type {
        ChannelType::Sender => MQCHT_SENDER,
        ChannelType::Server => MQCHT_SERVER,
        ChannelType::Receiver => MQCHT_RECEIVER,
        ChannelType::Requester => MQCHT_REQUESTER,
        ChannelType::Client if channel.dials() => MQCHT_CLNTCONN,
        ChannelType::Client => MQCHT_SVRCONN,
    }
}
