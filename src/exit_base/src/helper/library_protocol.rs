//! What an agent and the helper of a library send in their frames. Both are the same build, so this
//! has no version, and a message travels in the form in which it is stored.

use super::frames::ITEM;
use crate::context::{ExitContext, ExitSetup};
use crate::exit::{BatchItem, Hook, ItemAnswer};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::exit_call::{Credentials, Partner};
use xmitq_core::message::fields::{self, WriteFields};
use xmitq_core::message::{Content, EnvelopeCodec, Message, Refusal};
use xmitq_core::wire::Chunks;

/// The first request. The reply is the library's description, or why it cannot be loaded.
#[derive(Serialize, Deserialize)]
pub struct LoadRequest {
    /// The name of the library in error messages.
    pub label: String,
}

/// Every later request. The reply is what the hook returns.
#[derive(Serialize, Deserialize)]
pub struct HookRequest {
    pub call: HookCall,
    /// The channel's user, which a security exit in another process may have changed.
    pub user: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum HookCall {
    Init { abi: String, setup: ExitSetup, context: Arc<ExitContext> },
    Connected(Partner),
    Security { turn: u32, token: Bytes },
    Credentials(Credentials),
    Segments(Hook),
    Messages,
    Retry { refusal: Refusal, attempts: u32 },
    End(String),
}

/// The answers for a batch. Most items simply pass, so only the other answers are listed.
#[derive(Serialize, Deserialize)]
pub struct BatchReply {
    /// How many items have an answer.
    pub count: usize,
    /// The answers that are not a plain pass, by the indexes of their items.
    pub exceptions: BTreeMap<usize, ItemAnswer<()>>,
}

/// An item that travels in a frame of its own, because it is too large for JSON.
pub trait Packed: BatchItem {
    /// Appends the item's frame.
    fn pack(&self, envelopes: &mut EnvelopeCodec, out: &mut Chunks);

    /// Reads the contents of a frame. Returns `None` if they are damaged.
    fn unpack(item: &Bytes, envelopes: &mut EnvelopeCodec) -> Option<Self>;
}

impl Packed for Bytes {
    fn pack(&self, _: &mut EnvelopeCodec, out: &mut Chunks) {
        out.frame(ITEM, |out| out.extend_from_slice(self));
    }

    fn unpack(item: &Bytes, _: &mut EnvelopeCodec) -> Option<Self> {
        Some(item.clone())
    }
}

impl Packed for Message {
    fn pack(&self, envelopes: &mut EnvelopeCodec, out: &mut Chunks) {
        let envelope = |out: &mut Vec<u8>| out.field(1, envelopes.encode(&self.envelope));
        out.frame_ending_in(ITEM, envelope, 2, self.content.encoded());
    }

    fn unpack(item: &Bytes, envelopes: &mut EnvelopeCodec) -> Option<Self> {
        let mut fields = fields::read(item).map_while(Result::ok);
        let envelope = envelopes.decode(fields.next()?.data).ok()?;
        let content = Content::decode(fields.next()?.bytes()).ok()?;
        Some(Self { envelope, content })
    }
}
