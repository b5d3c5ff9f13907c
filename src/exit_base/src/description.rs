//! What an exit declares about itself.

use crate::exit::Hook;
use serde::{Deserialize, Serialize};

/// The most settings that an exit may declare.
pub const MAX_SETTINGS: usize = 1000;

/// What an exit offers, as known once it is loaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub version: Option<String>,
    /// The keys that the exit accepts in the configuration.
    pub settings: Vec<String>,
    pub hooks: Vec<Hook>,
}

/// Something that an exit does, and that a check of the configuration depends on. Such a check
/// asks for a capability and never compares the exit's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// It hides segments or messages, and detects changes to them.
    Encrypts,
    Compresses,
    /// It signs messages, so no later exit may change them.
    Signs,
    /// It verifies the partner's certificate, and accepts revocation lists in `crl_file`.
    VerifiesCertificate,
    /// It decides by itself how often a put is retried, and ignores the channel's `put_retries`.
    OverridesPutRetries,
}
