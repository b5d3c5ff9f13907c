//! The records that services beside the queue manager keep in its store. Only their owners
//! interpret them.

use super::SERVICES;
use bytes::Bytes;
use xmitq_store::{Change, Result, Store};

/// Writes a service's record, or with no value removes it.
#[derive(Clone, Debug)]
pub struct RecordChange {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl From<RecordChange> for Change {
    fn from(RecordChange { key, value }: RecordChange) -> Self {
        match value {
            Some(value) => Self::SetRecord { space: SERVICES, key, value },
            None => Self::RemoveRecord { space: SERVICES, key },
        }
    }
}

/// Which of the services' records to read.
#[derive(Clone, Debug)]
pub enum RecordQuery {
    /// Those of these keys that exist.
    Keys(Vec<Vec<u8>>),
    /// Up to `limit` records whose key is `from` or later, in the order of their keys.
    Page { from: Vec<u8>, limit: usize },
}

impl RecordQuery {
    pub(crate) fn run(self, store: &mut dyn Store) -> Result<Vec<(Vec<u8>, Bytes)>> {
        match self {
            Self::Page { from, limit } => store.records(SERVICES, &from, limit),
            Self::Keys(keys) => {
                store
                    .prefetch_records(SERVICES, &Vec::from_iter(keys.iter().map(Vec::as_slice)))?;
                let mut found = Vec::new();
                for key in keys {
                    found.extend(store.record(SERVICES, &key)?.map(|value| (key, value)));
                }
                Ok(found)
            }
        }
    }
}
