//! Converts message ids to IBM's 24-byte fields, and back.
//!
//! Ids are compared by their text. A field's bytes therefore depend only on that text, and are the
//! same in every process.

use ring::digest::{SHA256, digest};
use std::collections::{BTreeMap, VecDeque};
use uuid::Uuid;
use xmitq_core::message::Id;

pub type Field = [u8; 24];

const UUID_PREFIX: &[u8; 8] = b"XMQ UUID";
const DIGEST_PREFIX: &[u8; 8] = b"XMQ HASH";
/// `MAX_IDS` and `MAX_BYTES` limit the memory that an `Ids` table uses.
const MAX_IDS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;

/// Remembers recent ids that cannot be recovered from their 24 bytes, so that an id which is copied
/// to another field or message is restored.
#[derive(Default)]
pub struct Ids {
    known: BTreeMap<Field, Id>,
    /// The remembered fields, oldest first, each with the length of its id's text.
    order: VecDeque<(Field, usize)>,
    /// The sum of the lengths in `order`.
    bytes: usize,
}

impl Ids {
    /// Returns the field for an id, or zeros for no id.
    pub fn encode(&mut self, id: Option<&Id>) -> Field {
        let Some(id) = id else { return [0; 24] };
        let text = id.to_string();
        let field = to_field(&text);
        if from_field(&field).as_ref() != Some(id) && self.known.insert(field, id.clone()).is_none()
        {
            self.order.push_back((field, text.len()));
            self.bytes += text.len();
        }
        while (self.order.len() > MAX_IDS || self.bytes > MAX_BYTES)
            && let Some((oldest, len)) = self.order.pop_front()
        {
            self.known.remove(&oldest);
            self.bytes -= len;
        }
        field
    }

    /// Returns the id in a field, or `None` if the field is all zeros.
    pub fn decode(&self, field: &Field) -> Option<Id> {
        from_field(field).map(|plain| self.known.get(field).cloned().unwrap_or(plain))
    }
}

fn to_field(text: &str) -> Field {
    let mut field = [0; 24];
    let uuid = Uuid::try_parse(text).ok().filter(|uuid| uuid.to_string() == text);
    let bytes =
        hex::decode(text).ok().filter(|bytes| bytes.len() == 24 && hex::encode(bytes) == text);
    let bytes = match (uuid, bytes) {
        (Some(uuid), _) => [UUID_PREFIX, &uuid.as_bytes()[..]].concat(),
        (_, Some(bytes)) => bytes,
        _ if (1..=24).contains(&text.len()) && is_printable_ascii(text.as_bytes()) => text.into(),
        _ => [DIGEST_PREFIX, &digest(&SHA256, text.as_bytes()).as_ref()[..16]].concat(),
    };
    field[..bytes.len()].copy_from_slice(&bytes);
    field
}

fn from_field(field: &Field) -> Option<Id> {
    let used = &field[..=field.iter().rposition(|&byte| byte != 0)?];
    Some(match field.strip_prefix(UUID_PREFIX).and_then(|rest| Uuid::from_slice(rest).ok()) {
        Some(uuid) => Id::Uuid(uuid),
        None if is_printable_ascii(used) => Id::String(String::from_utf8_lossy(used).into()),
        None => Id::Bytes(field.to_vec().into()),
    })
}

fn is_printable_ascii(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| (b' '..=b'~').contains(byte))
}
