//! What the exits of one connection share. It is plain data, so that a helper can have a copy.

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::config::{CertName, CertSubject, ChannelDef, ChannelType};
use xmitq_core::message::Name;

#[derive(Serialize, Deserialize)]
pub struct ExitContext {
    pub(super) manager: String,
    pub(super) partner: String,
    pub(super) partner_cert_name: Vec<CertName>,
    pub(super) channel: String,
    pub(super) channel_type: String,
    pub(super) sends: bool,
    pub dialled: bool,
    /// None in a rehearsal.
    pub(super) address: Option<SocketAddr>,
    pub(super) put_retry_interval: Duration,
    pub(super) max_message_size: usize,
    user: Mutex<Option<String>>,
    /// Whose certificate the exit `pki` has accepted.
    #[serde(skip)]
    pub bearer: OnceLock<CertSubject>,
    #[serde(skip)]
    disconnected: OnceLock<Instant>,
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
            channel_type: def.channel_type.word().into(),
            sends: def.sends(),
            dialled,
            address,
            put_retry_interval: def.put_retry_interval,
            max_message_size: def.max_message_size,
            user: def.user.clone().into(),
            bearer: OnceLock::new(),
            disconnected: OnceLock::new(),
        })
    }

    pub(super) fn answers_clients(&self) -> bool {
        self.channel_type == ChannelType::Client.word() && !self.dialled
    }

    /// From now on, a helper that hangs is not waited for.
    pub fn disconnect(&self) {
        self.disconnected.get_or_init(Instant::now);
    }

    pub(super) fn disconnected(&self) -> Option<Instant> {
        self.disconnected.get().copied()
    }

    /// As the security exit has set it, or else the definition.
    pub fn user(&self) -> Option<String> {
        self.user.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_user(&self, user: String) {
        *self.user.lock().unwrap_or_else(PoisonError::into_inner) = Some(user);
    }
}
