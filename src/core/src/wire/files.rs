//! The requests of `xmitq file`, their responses, and the files' part of the status.
//!
//! They travel as JSON, and scripts depend on the field names. The doc comments of the types that
//! derive `ToSchema` are copied to `docs/openapi.json`.

use crate::message::Address;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt;

/// The names of the agent's own working files begin with this. Such a file is never transferred.
pub const WORKING_PREFIX: &str = ".xmitq-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileRequest {
    /// Starts a transfer for each file. The client chooses `batch` at random, and may send several
    /// requests with the same one.
    Send {
        batch: u64,
        to: Vec<Address>,
        files: Vec<FileToSend>,
    },
    /// Sums up the transfers of one batch.
    Progress {
        batch: u64,
    },
    List,
    Cancel {
        id: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileToSend {
    /// An absolute path on the agent's host.
    pub folder: OsString,
    /// The file's path within `folder`, which is also its name at the destination.
    pub name: OsString,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileResponse {
    /// For each file, the id of its transfer, or why that has not started.
    Started(Vec<Result<String, String>>),
    Progress(BatchProgress),
    /// Some transfers, and how many more there are.
    Transfers(Vec<FileTransfer>, u64),
}

/// The state of a batch. A file counts once for each of its destinations, except in `files`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BatchProgress {
    pub files: u64,
    pub size: u64,
    pub bytes: u64,
    pub unfinished: u64,
    /// How many have failed or been cancelled.
    pub failed: u64,
    /// The first of the transfers that have a cause to show.
    pub troubled: Vec<FileTransfer>,
}

/// The agent's file transfers. A file counts once for each of its destinations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Files))]
pub struct FilesStatus {
    /// How many files are being sent, or are waiting to be sent or confirmed.
    pub sending: u64,
    /// How many files have partly arrived.
    pub receiving: u64,
    /// How many files this agent has failed to send, and has not sent since.
    pub failed: u64,
    /// How many bytes of the files in `sending` have not been confirmed yet.
    pub bytes_left: u64,
    /// How many files their destinations have confirmed since the agent started.
    pub sent: u64,
    /// The total size of the files in `sent`, in bytes.
    pub sent_bytes: u64,
    /// How many files have been received since the agent started.
    pub received: u64,
    /// The total size of the files in `received`, in bytes.
    pub received_bytes: u64,
    /// How many attempts to send or receive a file have failed since the agent started.
    pub failures: u64,
    /// Up to 10 transfers that have not finished. Those that are running come first.
    pub transfers: Vec<FileTransfer>,
}

/// The transfer of one file to one destination.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FileTransfer {
    /// The id is the same at both ends, and for all destinations of the file.
    pub id: String,
    pub direction: FileDirection,
    /// The file's path within its folder. A byte that is not UTF-8 is written as `\xNN`.
    pub name: String,
    /// The address that the file is sent to, or the agent that it comes from.
    pub partner: String,
    pub state: FileState,
    /// The file's size, in bytes.
    pub size: u64,
    /// How many bytes the receiver has stored.
    pub bytes: u64,
    /// How many bytes per second have been stored in the last 5 seconds. Null unless the transfer
    /// is running.
    pub bytes_per_s: Option<u64>,
    /// An estimate of how many seconds the rest will take. Null while no bytes are moving.
    pub left_s: Option<f64>,
    /// Why the transfer is waiting, has failed or was cancelled. Null if there is nothing to tell.
    pub cause: Option<String>,
    /// The SHA-256 hash of the file. Null until it is known.
    pub sha256: Option<String>,
}

impl FileTransfer {
    /// Fills in the rate, and the time that is left at that rate.
    pub fn at_rate(self, bytes_per_s: f64) -> Self {
        let left = self.size.saturating_sub(self.bytes) as f64;
        let left_s = (bytes_per_s >= 1.0).then(|| left / bytes_per_s);
        Self { bytes_per_s: Some(bytes_per_s as u64), left_s, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum FileDirection {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum FileState {
    Running,
    Failed,
    Waiting,
    Cancelled,
    Done,
}

impl fmt::Display for FileState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Cancelled => "cancelled",
            Self::Done => "done",
        })
    }
}
