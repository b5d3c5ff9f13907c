//! What a receiver keeps in the store.

use crate::disk::{FolderId, Sha256, Version};
use crate::name::FileName;
use crate::protocol::{Receipt, Ticket, TransferId};
use crate::session::kind;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use xmitq_core::message::Name;
use xmitq_core::wire::files::{FileDirection, FileState, FileTransfer};

/// Identifies a file at its receiver, whatever the attempt. The id comes first, so that new records
/// lie together in the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub TransferId, pub [u8; 16]);

impl Key {
    pub fn of(ticket: &Ticket) -> Self {
        Self(ticket.transfer, ticket.token)
    }

    pub fn partial_record(&self, queue: &Name) -> Vec<u8> {
        self.after(&partial_prefix(queue))
    }

    pub fn settled_record(&self) -> Vec<u8> {
        self.after(&[kind::SETTLED])
    }

    fn after(&self, prefix: &[u8]) -> Vec<u8> {
        [prefix, &self.0.0.to_be_bytes(), &self.1].concat()
    }
}

pub fn partial_prefix(queue: &Name) -> Vec<u8> {
    [&[kind::PARTIAL], queue.as_ref(), &[0]].concat()
}

/// A file that has begun to arrive, and is not yet known to be in its place.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    pub queue: Name,
    pub ticket: Ticket,
    pub reply_to: Name,
    /// The agent that `{from}` stands for.
    pub from: Name,
    pub name: FileName,
    pub version: Version,
    /// This many bytes of the hidden file have been synced.
    pub received: u64,
    /// This is known once the last chunk has come.
    pub sha256: Option<Sha256>,
    /// The hidden file is whole and checked, and is about to be renamed. If it is missing from the
    /// same folder, the rename has happened.
    pub is_placing: bool,
    /// The folder that holds the hidden file.
    pub root: OsString,
    pub root_id: FolderId,
    /// When the last message came, in milliseconds since 1970.
    pub touched: u64,
}

impl Partial {
    pub fn row(&self, state: FileState, cause: Option<String>) -> FileTransfer {
        FileTransfer {
            bytes: self.received,
            sha256: self.sha256.map(|hash| hash.to_string()),
            ..row(self.ticket.transfer, &self.from, (&self.name, self.version), state, cause)
        }
    }
}

/// Describes a file of which nothing has been stored.
pub fn row(
    id: TransferId,
    from: &Name,
    (name, version): (&FileName, Version),
    state: FileState,
    cause: Option<String>,
) -> FileTransfer {
    FileTransfer {
        id: id.to_string(),
        direction: FileDirection::Receive,
        name: name.to_string(),
        partner: from.to_string(),
        state,
        size: version.size,
        bytes: 0,
        bytes_per_s: None,
        left_s: None,
        cause,
        sha256: None,
    }
}

/// A file that was delivered or cancelled, so that no later message may deliver it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settled {
    /// A cancelled file has no hash.
    pub sha256: Option<Sha256>,
    /// When the last message came, in milliseconds since 1970.
    pub touched: u64,
}

impl Settled {
    pub fn receipt(self) -> Receipt {
        self.sha256.map_or(Receipt::Cancelled, Receipt::Delivered)
    }
}
