//! The forms in which the history stores ids. Each is a type byte followed by data, as in a
//! message.

use std::num::NonZeroU64;
use xmitq_core::message::fields::{self, WriteFields};
use xmitq_core::message::{Content, Id};

/// A longer id is stored only as its digest, so that one client cannot fill the history with a few
/// messages.
const MAX_ID_LEN: usize = 256;

// No id in a message has one of these types.
const FILE_TRANSFER: u8 = 254;
const DIGEST: u8 = 255;

/// The id of each message of a file begins with this many bytes, which identify the transfer.
const TRANSFER_ID_LEN: usize = 8;

/// A hash of an id, which is small enough to keep for every message in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdDigest(NonZeroU64);

impl IdDigest {
    /// Returns `None` for a message without an id, which has no history.
    pub fn of(content: &Content) -> Option<Self> {
        with_id(content, Self::of_bytes)
    }

    /// Digests are stored, so the function may never change. It runs several times for each
    /// message, so it takes eight bytes at a time.
    pub(crate) fn of_bytes(id: &[u8]) -> Self {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        let (words, rest) = id.as_chunks();
        let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = words.iter().copied().map(u64::from_le_bytes).chain([last]);
        Self(NonZeroU64::new(words.fold(!(id.len() as u64), mix)).unwrap_or(NonZeroU64::MIN))
    }

    pub(crate) fn to_bytes(self) -> [u8; 8] {
        self.0.get().to_be_bytes()
    }

    pub(crate) fn as_stored_id(self) -> [u8; 9] {
        with_type(DIGEST, self.to_bytes())
    }
}

fn with_type(id_type: u8, data: [u8; 8]) -> [u8; 9] {
    let mut id = [id_type; 9];
    id[1..].copy_from_slice(&data);
    id
}

/// Passes on the id under which a message is traced. For a part of a file that is the id of its
/// transfer, since the rest of its own id is a secret between the two ends.
fn with_id<T>(content: &Content, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    let id = content.encoded_id()?;
    let transfer = id.get(1..).and_then(<[u8]>::first_chunk::<TRANSFER_ID_LEN>);
    Some(match transfer.filter(|_| content.is_file_part()) {
        Some(transfer) => read(&with_type(FILE_TRANSFER, *transfer)),
        None => read(id),
    })
}

/// Passes on the id as it is stored when the message enters a queue. A digest is enough for a
/// search that has the id already, so only a message that can be found in another way needs the
/// whole id.
pub fn with_stored_id(content: &Content, write: impl FnOnce(&[u8])) {
    let is_found_otherwise = content.correlation_tag().is_some();
    with_id(content, |id| {
        if is_file_transfer(id) || (is_found_otherwise && id.len() <= MAX_ID_LEN) {
            write(id);
        } else {
            write(&IdDigest::of_bytes(id).as_stored_id());
        }
    });
}

/// Returns every id that is shown as this text. Users name an id without its type.
pub fn ids_shown_as(text: &str) -> Vec<Vec<u8>> {
    let plain = Id::without_jms_type(text);
    [Some(text), plain.as_deref()].into_iter().flatten().flat_map(ids_of_each_type).collect()
}

fn ids_of_each_type(text: &str) -> Vec<Vec<u8>> {
    let bytes = hex::decode(text).ok();
    let transfer = bytes.as_deref().and_then(|bytes| bytes.try_into().ok());
    let ids = [
        Some(Id::from(text)),
        bytes.map(Id::from),
        text.parse().ok().filter(|_| text.contains('-')).map(Id::Uuid),
        text.parse().ok().filter(|number: &u64| number.to_string() == text).map(Id::U64),
    ];
    let encoded = ids.into_iter().flatten().map(|id| encode(&id));
    encoded.chain(transfer.map(|transfer| with_type(FILE_TRANSFER, transfer).to_vec())).collect()
}

fn encode(id: &Id) -> Vec<u8> {
    let mut field = Vec::new();
    id.write(0, &mut field);
    fields::read(&field.into()).flatten().flat_map(|field| field.data).copied().collect()
}

/// Returns the text of a stored id, unless only its digest is stored.
pub fn text_of(stored: &[u8]) -> Option<String> {
    match stored {
        [DIGEST, ..] => None,
        [FILE_TRANSFER, transfer @ ..] => Some(hex::encode(transfer)),
        _ => {
            let mut field = Vec::new();
            field.field(0, stored);
            let field = field.into();
            Some(Id::read(&fields::read(&field).next()?.ok()?).ok()?.to_string())
        }
    }
}

pub fn is_file_transfer(stored: &[u8]) -> bool {
    stored.first() == Some(&FILE_TRANSFER)
}
