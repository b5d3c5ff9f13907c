//! A channel as an MQCD.

use super::lent::{Lent, Texts, text_at};
use crate::{Answered, ExitContext, Hook};
use serde::{Deserialize, Serialize};
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{FromDer, X509Certificate, X509Name};
use xmitq_core::config::{ChannelDef, ChannelType, Directions, ExitDef, PutAuthority};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::text::joined;
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::*;
use zerocopy::IntoBytes;

/// IBM's number for a count that has no limit.
const ENDLESS: i32 = 999_999_999;

/// What an exit is told of its channel and its own place there. It is plain data, for a helper.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mention {
    pub function: String,
    pub(super) put_retries: Option<u64>,
    /// An MQCD with no pointer yet.
    fixed: Vec<u8>,
    /// The exits of each hook in the order in which they run.
    exits: Vec<Listed>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Listed {
    hook: Hook,
    name: String,
    data: String,
    is_this: bool,
}

impl Mention {
    pub fn new(channel: &ChannelDef, this: &ExitDef, function: &str) -> Self {
        let list = |(hook, exit): (Hook, &ExitDef)| {
            let function = exit.ibm_function.as_ref();
            let settings = function.and_then(|_| exit.resolve_settings(&channel.partner).ok());
            Listed {
                hook,
                name: function.map_or(exit.name.clone(), |it| format!("{}({it})", exit.name)),
                data: settings.unwrap_or_default().get("data").concat(),
                is_this: std::ptr::eq(exit, this),
            }
        };
        Self {
            function: function.into(),
            put_retries: channel.put_retries,
            fixed: fixed(channel).as_bytes().into(),
            exits: in_order(channel).into_iter().map(list).collect(),
        }
    }

    /// Its place in its list, from 1.
    pub(super) fn number(&self, hook: Hook) -> i32 {
        clamped(self.of(hook).take_while(|exit| !exit.is_this).count() + 1)
    }

    fn of(&self, hook: Hook) -> impl Iterator<Item = &Listed> {
        self.exits.iter().filter(move |exit| exit.hook == hook)
    }

    fn first(&self, hook: Hook) -> (Text<128>, Text<32>) {
        let first = self.of(hook).next();
        (Text::of_any(first.map(|it| &it.name)), Text::of_any(first.map(|it| &it.data)))
    }
}

fn in_order(channel: &ChannelDef) -> Vec<(Hook, &ExitDef)> {
    let exits = &channel.exits;
    let mut messages: Vec<_> = exits.message.iter().map(|exit| (Hook::Message, exit)).collect();
    if !channel.sends() {
        messages.reverse();
    }
    let unless = |way| exits.segment.iter().filter(move |(ways, _)| *ways != way);
    (exits.security.iter().map(|exit| (Hook::Security, exit)))
        .chain(messages)
        .chain(unless(Directions::Receive).map(|(_, exit)| (Hook::Send, exit)))
        .chain(unless(Directions::Send).rev().map(|(_, exit)| (Hook::Receive, exit)))
        .chain(exits.retry.iter().map(|exit| (Hook::Retry, exit)))
        .collect()
}

fn fixed(channel: &ChannelDef) -> MQCD {
    let mut cd = MQCD::from_prefix(&[]);
    let seconds = |time: std::time::Duration| clamped(time.as_millis().div_ceil(1000));
    cd.ChannelName = Text::of(channel.name.as_str());
    (cd.Version, cd.StrucLength) = (MQCD_CURRENT_VERSION, MQCD_CURRENT_LENGTH);
    cd.ChannelType = match channel.channel_type {
        ChannelType::Sender => MQCHT_SENDER,
        ChannelType::Server => MQCHT_SERVER,
        ChannelType::Receiver => MQCHT_RECEIVER,
        ChannelType::Requester => MQCHT_REQUESTER,
        ChannelType::Client if channel.dials() => MQCHT_CLNTCONN,
        ChannelType::Client => MQCHT_SVRCONN,
    };
    (cd.TransportType, cd.MCAType) = (MQXPT_TCP, MQMCAT_THREAD);
    cd.XmitQName = Text::of_any(channel.transmission_queue());
    let addresses = channel.connect.iter().map(|it| format!("{}({})", it.host, it.port));
    cd.ConnectionName = Text::of(&joined(addresses, ","));
    (cd.BatchSize, cd.MaxMsgLength) =
        (clamped(channel.batch_size), clamped(channel.max_message_size));
    cd.DiscInterval = channel.idle_disconnect.map_or(0, seconds);
    (cd.ShortRetryCount, cd.ShortRetryInterval) = (ENDLESS, seconds(channel.reconnect_min));
    (cd.LongRetryCount, cd.LongRetryInterval) = (ENDLESS, seconds(channel.reconnect_max));
    cd.MsgRetryCount = channel.put_retries.map_or(ENDLESS, clamped);
    cd.MsgRetryInterval = clamped(channel.put_retry_interval.as_millis());
    (cd.HeartbeatInterval, cd.KeepAliveInterval) = (seconds(channel.heartbeat), MQKAI_AUTO);
    let by_message = channel.put_authority == PutAuthority::Message;
    cd.PutAuthority = if by_message { MQPA_CONTEXT } else { MQPA_DEFAULT };
    (cd.SeqNumberWrap, cd.NonPersistentMsgSpeed, cd.UseDLQ) = (ENDLESS, MQNPMS_FAST, MQUSEDLQ_YES);
    (cd.ExitNameLength, cd.ExitDataLength) = (MQ_EXIT_NAME_LENGTH, MQ_EXIT_DATA_LENGTH);
    cd.SSLCipherSpec = Text::of_any(channel.tls.then_some("ANY_TLS13"));
    cd.HdrCompList[1..].fill(MQCOMPRESS_NOT_AVAILABLE);
    cd.MsgCompList[1..].fill(MQCOMPRESS_NOT_AVAILABLE);
    // Exits take a field that begins with NUL for one that they may write any length into.
    (cd.Desc, cd.MCAName, cd.ModeName, cd.TpName) =
        (Text::BLANK, Text::BLANK, Text::BLANK, Text::BLANK);
    (cd.UserIdentifier, cd.Password, cd.LocalAddress) = (Text::BLANK, Text::BLANK, Text::BLANK);
    (cd.RemoteUserIdentifier, cd.RemotePassword) = (Text::BLANK, Text::BLANK);
    cd.CertificateLabel = Text::BLANK;
    cd
}

/// It is not made anew for each call, since an exit finds its own allocations there to free them.
pub struct Definition {
    shown: Lent<MQCD>,
    /// What that points to.
    texts: Texts,
    /// The channel's user, as it was last seen in the short field and in the long one.
    user: (Text<12>, String),
}

impl Definition {
    pub fn new(mention: &Mention, site: &ExitContext) -> Self {
        let (mut cd, user) = (MQCD::from_prefix(&mention.fixed), site.user().unwrap_or_default());
        let mut this =
            Self { shown: Lent::new(cd), texts: Texts::default(), user: (Text::of(&user), user) };
        cd.QMgrName = Text::of(&site.manager);
        if !site.dialled {
            cd.ConnectionName = Text::of_any(site.address.map(|address| address.ip()));
        }
        cd.ShortConnectionName = Text::of(&cd.ConnectionName.get());
        cd.MCAUserIdentifier = this.user.0;
        (cd.LongMCAUserIdPtr, cd.LongMCAUserIdLength) = this.texts.lend(this.user.1.clone().into());
        (cd.SecurityExit, cd.SecurityUserData) = mention.first(Hook::Security);
        (cd.MsgRetryExit, cd.MsgRetryUserData) = mention.first(Hook::Retry);
        (cd.MsgExit, cd.MsgUserData) = mention.first(Hook::Message);
        (cd.SendExit, cd.SendUserData) = mention.first(Hook::Send);
        (cd.ReceiveExit, cd.ReceiveUserData) = mention.first(Hook::Receive);
        (cd.MsgExitsDefined, cd.MsgExitPtr, cd.MsgUserDataPtr) = this.list(mention, Hook::Message);
        (cd.SendExitsDefined, cd.SendExitPtr, cd.SendUserDataPtr) = this.list(mention, Hook::Send);
        (cd.ReceiveExitsDefined, cd.ReceiveExitPtr, cd.ReceiveUserDataPtr) =
            this.list(mention, Hook::Receive);
        this.shown.write(cd);
        this
    }

    pub fn as_ptr(&mut self) -> *mut MQCD {
        self.shown.as_ptr()
    }

    pub fn read(&self) -> MQCD {
        self.shown.read()
    }

    /// Shows the subject of the partner's certificate, and returns its issuer for the MQCXP.
    pub fn meet(&mut self, certificate: Option<&[u8]>) -> (Pointer, i32) {
        let Some(Ok((_, certificate))) = certificate.map(X509Certificate::from_der) else {
            return (0, 0);
        };
        let mut cd = self.read();
        (cd.SSLPeerNamePtr, cd.SSLPeerNameLength) =
            self.texts.lend(distinguished(certificate.subject()));
        self.shown.write(cd);
        self.texts.lend(distinguished(certificate.issuer()))
    }

    /// Exits from before MQCSP look for them here.
    pub fn show(&mut self, Credentials { user, password }: &Credentials) {
        let mut cd = self.read();
        (cd.RemoteUserIdentifier, cd.RemotePassword) =
            (Text::of_any(user.as_ref()), Text::of_any(password.as_ref()));
        (cd.LongRemoteUserIdPtr, cd.LongRemoteUserIdLength) =
            self.texts.lend(user.clone().unwrap_or_default().into());
        self.shown.write(cd);
    }

    /// The user that the exit has named since this was last asked. The long field wins.
    pub fn user(&mut self) -> Answered<Option<String>> {
        let cd = self.read();
        // SAFETY: it is the agent's own text, or the exit has said that so many bytes are there.
        let long =
            unsafe { text_at(cd.LongMCAUserIdPtr, cd.LongMCAUserIdLength, "LongMCAUserId") }?;
        let (short, long) = (cd.MCAUserIdentifier, long.trim_end().to_owned());
        let was = std::mem::replace(&mut self.user, (short, long.clone()));
        let long = Some(long).filter(|long| *long != was.1 && !long.is_empty());
        Ok(long.or(short.unless_blank().filter(|_| short != was.0)))
    }

    /// Returns how many there are, their names and their data.
    fn list(&mut self, mention: &Mention, hook: Hook) -> (i32, Pointer, Pointer) {
        let names = mention.of(hook).flat_map(|exit| Text::<128>::of(&exit.name).0).collect();
        let data = mention.of(hook).flat_map(|exit| Text::<32>::of(&exit.data).0).collect();
        match mention.of(hook).count() {
            0 => (0, 0, 0),
            count => (clamped(count), self.texts.lend(names).0, self.texts.lend(data).0),
        }
    }
}

/// As IBM writes it: the most particular part first. No value can pass for two.
fn distinguished(name: &X509Name) -> Vec<u8> {
    let part = |attribute: &x509_parser::x509::AttributeTypeAndValue| {
        let key = oid2abbrev(attribute.attr_type(), oid_registry()).ok()?;
        let value = attribute.as_str().ok()?.replace('\\', "\\\\").replace(',', "\\,");
        Some(format!("{key}={}", value.replace('=', "\\=").replace('\0', "\\00")))
    };
    let parts: Vec<_> = name.iter_attributes().filter_map(part).collect();
    joined(parts.iter().rev(), ",").into()
}
