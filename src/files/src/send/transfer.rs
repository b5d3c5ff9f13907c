//! A file that is being sent, as the store records it.
//!
//! A transfer has one *leg* for each destination. Legs move independently, so a destination that is
//! down or refuses the file holds up no other.

use super::source::{Source, SourceError};
use crate::disk::Sha256;
use crate::protocol::{Ticket, TransferId};
use crate::session::{self, kind};
use ring::hmac;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::sync::Arc;
use xmitq_core::message::Address;
use xmitq_manager::RecordChange;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LegKey {
    pub transfer: TransferId,
    pub index: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Transfer {
    pub id: TransferId,
    /// Each destination's token is derived from this.
    #[serde(with = "hex")]
    secret: [u8; 32],
    pub source: Source,
    /// This is the hash of the file while it has the source's stamp.
    pub sha256: Option<Sha256>,
    pub to: Arc<[Address]>,
    /// The messages are put in this user's name.
    pub user: String,
    pub origin: Origin,
    pub stage: Stage,
    /// Each leg that has begun has a record of its own, so that a commit writes only its own legs.
    #[serde(skip)]
    pub legs: Vec<Leg>,
    /// Why the confirmed file could not be deleted or moved.
    #[serde(skip)]
    pub disposal_problem: Option<SourceError>,
    #[serde(skip)]
    pub disposal_failures: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    /// The file is in the watched folder with this label, and leaves it once it is confirmed.
    Folder { label: String, move_to: Option<OsString> },
    /// `xmitq file send` has started the transfer, and the file stays.
    Command { batch: u64 },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Sending,
    /// The file has changed or gone. The legs that had sent all of it still wait for receipts.
    SourceLost,
    /// The confirmed file has a hidden name, and only needs to be deleted or moved.
    SetAside,
    /// A command's transfer is kept for a while after this time, for the command that waits for it.
    Ended(u64),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Leg {
    pub attempt: u32,
    /// This many bytes of the attempt have been put.
    pub sent: u64,
    /// The receiver has confirmed this many of them.
    pub stored: u64,
    pub phase: Phase,
    /// How often the leg has had to wait for a retry.
    pub failures: u32,
    /// The last failure was only in reading the source, so the retry can go on from `sent`.
    pub can_resume: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Sending,
    /// The last chunk has been put.
    Sent,
    Confirmed,
    /// The leg has failed for this cause, and will be tried again.
    Retrying(String),
    Failed(String),
    Cancelled(String),
}

impl Leg {
    pub fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::Sending | Phase::Sent)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Confirmed | Phase::Failed(_) | Phase::Cancelled(_))
    }

    /// Whether the receiver may have, or may yet get, some of the file.
    pub fn has_begun(&self) -> bool {
        self.attempt > 0 || self.sent > 0 || self.phase == Phase::Sent
    }

    pub fn next_attempt(&self) -> Self {
        Self { attempt: self.attempt.saturating_add(1), failures: self.failures, ..Self::default() }
    }

    pub fn retried(&self) -> Self {
        match self.can_resume {
            true => Self { phase: Phase::Sending, can_resume: false, ..self.clone() },
            false => self.next_attempt(),
        }
    }
}

impl Transfer {
    pub fn new(
        id: TransferId,
        source: Source,
        to: Arc<[Address]>,
        user: String,
        origin: Origin,
    ) -> Self {
        let random = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()];
        let mut secret = [0; 32];
        secret.copy_from_slice(random.as_flattened());
        Self {
            id,
            secret,
            source,
            sha256: None,
            legs: vec![Leg::default(); to.len()],
            to,
            user,
            origin,
            stage: Stage::Sending,
            disposal_problem: None,
            disposal_failures: 0,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = LegKey> + use<> {
        let transfer = self.id;
        (0..self.legs.len() as u32).map(move |index| LegKey { transfer, index })
    }

    pub fn leg(&self, key: LegKey) -> &Leg {
        &self.legs[key.index as usize]
    }

    pub fn address(&self, key: LegKey) -> &Address {
        &self.to[key.index as usize]
    }

    /// Returns the ticket of the leg's current attempt.
    pub fn ticket(&self, key: LegKey) -> Ticket {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &self.secret);
        let mut token = [0; 16];
        token.copy_from_slice(&hmac::sign(&secret, &key.index.to_be_bytes()).as_ref()[..16]);
        Ticket { transfer: self.id, leg: key.index, attempt: self.leg(key).attempt, token }
    }

    pub fn is_confirmed(&self) -> bool {
        self.legs.iter().all(|leg| leg.phase == Phase::Confirmed)
    }

    /// Returns the label of the folder that the file came from, unless a command has sent it.
    pub fn folder(&self) -> Option<&str> {
        match &self.origin {
            Origin::Folder { label, .. } => Some(label),
            Origin::Command { .. } => None,
        }
    }
}

/// A transfer's record comes just before those of its legs.
pub fn transfer_record(id: TransferId) -> Vec<u8> {
    [&[kind::OUTGOING], &id.0.to_be_bytes()[..]].concat()
}

impl LegKey {
    pub fn record(self) -> Vec<u8> {
        [&transfer_record(self.transfer)[..], &self.index.to_be_bytes()].concat()
    }

    /// Returns `None` for the key of a transfer's own record.
    pub fn from_record(key: &[u8]) -> Option<Self> {
        let (transfer, index) = key.get(1..)?.split_first_chunk()?;
        let transfer = TransferId(u64::from_be_bytes(*transfer));
        Some(Self { transfer, index: u32::from_be_bytes(index.try_into().ok()?) })
    }

    pub fn change(self, leg: Option<&Leg>) -> RecordChange {
        session::change(self.record(), leg)
    }
}
