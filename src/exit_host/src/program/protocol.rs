//! The requests and replies of `docs/reference/exit-protocol.md`, as they are in JSON.
//!
//! Hosts that were written for a released version must keep working. So a member may be added, but
//! none may be removed or change its meaning without a new [`VERSION`].

use super::values::JsonValue;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use std::collections::BTreeMap;
use std::path::Path;

pub const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub enum Request<'a> {
    Describe {
        protocols: [u32; 1],
        file: &'a Path,
        counter: &'a Path,
    },
    Init(InitRequest<'a>),
    /// The certificate and the binding are in hex.
    Connected {
        certificate: Option<String>,
        binding: String,
        segment_size: usize,
    },
    Security {
        turn: u32,
    },
    Send,
    Receive,
    Message,
    Retry {
        attempts: u32,
        reason: &'a str,
        detail: &'a str,
    },
    End {
        reason: &'a str,
    },
}

/// A request, with the member that every call of a hook has.
#[derive(Serialize)]
pub struct HookRequest<R> {
    #[serde(flatten)]
    pub request: R,
    /// The channel's user, which a security exit in another process may have changed.
    pub user: Option<String>,
}

#[derive(Serialize)]
pub struct InitRequest<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub settings: BTreeMap<&'a str, &'a [String]>,
    pub directory: &'a Path,
    pub scratch: &'a Path,
    pub manager: &'a str,
    pub partner: &'a str,
    pub channel: &'a str,
    pub channel_type: &'a str,
    pub sends: bool,
    pub dialled: bool,
    pub checking: bool,
    pub address: Option<String>,
    pub port: Option<u16>,
}

#[derive(Deserialize)]
pub struct DescribeReply {
    pub protocol: u32,
    pub version: Option<String>,
    #[serde(default)]
    pub settings: Vec<String>,
    #[serde(default)]
    pub hooks: Vec<String>,
    pub error: Option<Exception>,
}

#[derive(Deserialize)]
pub struct HookReply {
    pub answers: Vec<RawAnswer>,
}

/// The answer to one call of a hook, before it has been checked. An unknown member is an error,
/// because a misspelt change would otherwise be lost without a sign.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawAnswer {
    pub result: String,
    pub reason: Option<String>,
    pub error: Option<Box<Exception>>,
    /// Whether the next of the reply's items belongs to this answer.
    #[serde(default)]
    pub data: bool,
    pub changes: Option<Box<Changes>>,
    #[serde(default)]
    pub skip_rest: bool,
    #[serde(default)]
    pub last_call: bool,
    pub reserve: Option<usize>,
    pub user: Option<String>,
    pub delay_ms: Option<u64>,
}

/// What a message exit has changed, apart from the body.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// The value null clears a header.
    pub headers: Map<String, JsonValue>,
    pub properties: Map<String, JsonValue>,
    /// The names of the properties to remove.
    pub remove: Vec<String>,
}

/// An exception that a program's code has raised.
#[derive(Deserialize)]
pub struct Exception {
    #[serde(default)]
    pub kind: ExceptionKind,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    #[serde(default)]
    pub traceback: String,
}

/// The exceptions that have remedies of their own.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExceptionKind {
    Syntax,
    Import,
    Memory,
    #[default]
    #[serde(other)]
    Other,
}
