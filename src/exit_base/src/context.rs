//! What an instance of an exit is told when it starts. It is plain data, so that a helper process
//! can have a copy.

use crate::exit::Hook;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::config::{CertName, CertSubject, ChannelDef, ChannelType, Settings};
use xmitq_core::message::Name;
use xmitq_core::message::text::joined;

/// The configuration of one exit on one channel, which is the same for every connection.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExitSetup {
    pub name: String,
    /// The hooks that the channel names the exit for.
    pub hooks: Vec<Hook>,
    pub settings: Settings,
    /// The absolute path of the configuration's folder.
    pub directory: OsString,
    /// Anything more that the exit's host needs in order to start an instance. Only that host
    /// writes and reads it.
    pub host_data: String,
}

impl ExitSetup {
    /// Returns the kind of exit as messages name it, such as "message" or "send/receive".
    pub fn kind(&self) -> String {
        joined(self.hooks.iter().map(|hook| hook.as_str()), "/")
    }
}

/// What all the exits of one connection share.
#[derive(Serialize, Deserialize)]
pub struct ExitContext {
    /// The name of this agent.
    pub manager: String,
    pub partner: String,
    /// The names that the partner's certificate may have in place of the partner's own name.
    pub partner_cert_name: Vec<CertName>,
    pub channel: String,
    pub channel_type: String,
    /// Whether messages leave this end.
    pub sends: bool,
    /// Whether this end opened the connection.
    pub dialled: bool,
    /// The partner's address. It is `None` when the exit is only being checked.
    pub address: Option<SocketAddr>,
    pub put_retry_interval: Duration,
    pub max_message_size: usize,
    user: Mutex<Option<String>>,
    /// The subject of the partner's certificate, once a security exit has verified it.
    #[serde(skip)]
    pub subject: OnceLock<CertSubject>,
    #[serde(skip)]
    disconnected_at: OnceLock<Instant>,
}

impl ExitContext {
    pub fn new(
        manager: &Name,
        def: &ChannelDef,
        dialled: bool,
        address: Option<SocketAddr>,
    ) -> Arc<Self> {
        Arc::new(Self {
            manager: manager.to_string(),
            partner: def.partner.to_string(),
            partner_cert_name: def.partner_cert_name.clone(),
            channel: def.name.to_string(),
            channel_type: def.channel_type.as_str().into(),
            sends: def.sends(),
            dialled,
            address,
            put_retry_interval: def.put_retry_interval,
            max_message_size: def.max_message_size,
            user: def.user.clone().into(),
            subject: OnceLock::new(),
            disconnected_at: OnceLock::new(),
        })
    }

    /// Returns whether this is the agent's end of a client channel.
    pub fn accepts_clients(&self) -> bool {
        self.channel_type == ChannelType::Client.as_str() && !self.dialled
    }

    /// Records that the connection has ended. From now on, a helper that hangs is soon killed.
    pub fn mark_disconnected(&self) {
        self.disconnected_at.get_or_init(Instant::now);
    }

    pub(crate) fn disconnected_at(&self) -> Option<Instant> {
        self.disconnected_at.get().copied()
    }

    /// Returns the user that the security exit has set, or else the user in the definition.
    pub fn user(&self) -> Option<String> {
        self.user.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_user(&self, user: String) {
        *self.user.lock().unwrap_or_else(PoisonError::into_inner) = Some(user);
    }
}
