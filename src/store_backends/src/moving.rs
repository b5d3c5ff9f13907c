//! Copying one store into another, and moving it so that the two are never both in use.
//!
//! A store that is being filled, or has been moved away, has a marker record, and no agent opens it.
//! A move that is interrupted at any point is finished by running it again.

use crate::directory::DataDir;
use crate::durable::{Durable, Metadata};
use crate::sqlite::SqliteStore;
use bytes::Bytes;
use std::path::Path;
use xmitq_core::message::text::count;
use xmitq_store::{Batch, Change, Entry, LaneKey, Limit, Result, Space, Span, Store, StoreError};

const MARKER_SPACE: Space = Space(0);
const MARKER_KEY: &[u8] = b"move";
/// The most that is copied in one commit.
const PAGE: Limit = Limit { messages: 4000, bytes: 8 << 20 };
/// No valid content begins with these bytes. They are put before a damaged content in the copy,
/// because its new checksum would otherwise hide the damage.
const INVALID_PREFIX: [u8; 10] = [0xff; 10];

/// The state of a store that no agent may open. Each variant has the random id of its move.
#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Filling([u8; 16]),
    MovedAway([u8; 16]),
}

impl Marker {
    fn load(store: &mut dyn Store) -> Result<Option<Self>> {
        let Some(value) = store.record(MARKER_SPACE, MARKER_KEY)? else { return Ok(None) };
        match value.split_last_chunk() {
            Some(([0], move_id)) => Ok(Some(Self::Filling(*move_id))),
            Some(([1], move_id)) => Ok(Some(Self::MovedAway(*move_id))),
            _ => Err(StoreError::Damaged(
                "the record that `xmitq store move` left in the store cannot be read".into(),
            )),
        }
    }

    fn save(self, store: &mut dyn Store) -> Result<()> {
        let value = match self {
            Self::Filling(move_id) => [&[0], &move_id[..]].concat(),
            Self::MovedAway(move_id) => [&[1], &move_id[..]].concat(),
        };
        commit(
            store,
            vec![Change::SetRecord { space: MARKER_SPACE, key: MARKER_KEY.into(), value }],
        )
    }

    fn removal_change() -> Change {
        Change::RemoveRecord { space: MARKER_SPACE, key: MARKER_KEY.into() }
    }

    fn refusal(self) -> StoreError {
        let why = match self {
            Self::Filling(_) => {
                "the store is an incomplete copy, because the move or backup that was writing it \
                 was interrupted; run that `xmitq store move` or `xmitq backup` again"
            }
            Self::MovedAway(_) => {
                "the store has been moved elsewhere by `xmitq store move`; if the store was moved \
                 to PostgreSQL, add `postgres` to [store]; if it was moved out of PostgreSQL, \
                 remove `postgres`; to undo the move, run `xmitq store move` in the other \
                 direction on the host that now has the store"
            }
        };
        StoreError::Moving(why.into())
    }
}

fn commit(store: &mut dyn Store, changes: Vec<Change>) -> Result<()> {
    store.commit(&Batch { contents: Vec::new(), changes, sync: true })
}

/// Fails if the store is an unfinished copy or has been moved away, so that no agent may use it.
pub fn check_not_moved_or_partial(store: &mut dyn Store) -> Result<()> {
    match Marker::load(store)? {
        Some(marker) => Err(marker.refusal()),
        None => Ok(()),
    }
}

/// Whether the store has been moved away, or no agent has ever used it.
pub fn is_vacant(store: &mut dyn Durable) -> Result<bool> {
    Ok(matches!(Marker::load(store)?, Some(Marker::MovedAway(_))) || store.spaces()?.is_empty())
}

/// Moves a store, and leaves `from` empty with a marker. `progress` is called with the number of
/// entries in each page that is copied.
pub fn relocate(
    from: &mut dyn Durable,
    to: &mut dyn Durable,
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    let has_same_id = from.id() == to.id();
    match (Marker::load(from)?, Marker::load(to)?) {
        // In these two cases an earlier run has copied everything, and only the last steps are left.
        (Some(Marker::MovedAway(ours)), Some(Marker::Filling(theirs))) if ours == theirs => {}
        (Some(Marker::MovedAway(_)), None) if has_same_id => {}
        (Some(marker), _) => return Err(marker.refusal()),
        (None, _) if from.spaces()?.is_empty() => {
            return Err(StoreError::Moving(
                "no agent has used the store, so there is nothing to move".into(),
            ));
        }
        (None, None) if !to.spaces()?.is_empty() => return Err(occupied_error(to)?),
        (None, Some(Marker::Filling(_))) if !has_same_id => return Err(occupied_error(to)?),
        (None, _) => {
            let move_id = uuid::Uuid::new_v4().into_bytes();
            fill(from, to, move_id, progress)?;
            Marker::MovedAway(move_id).save(from)?;
        }
    }
    commit(to, vec![Marker::removal_change()])?;
    clear(from)
}

fn occupied_error(store: &mut dyn Durable) -> Result<StoreError> {
    Ok(StoreError::Moving(format!(
        "the destination already contains store {} with {}, and a move never overwrites a store; \
         start an agent on the destination's store and get any messages that you need; then drop \
         the destination's PostgreSQL schema, or move its data directory away",
        store.id(),
        count(messages(store)?, "message")
    )))
}

/// Counts the messages in all of the store's lanes.
pub fn messages(store: &mut dyn Durable) -> Result<u64> {
    Ok(store.lanes()?.iter().map(|(_, depth)| depth).sum())
}

/// Writes a copy as a new embedded store, and makes `changes` in it. A copy that is interrupted
/// does not open.
pub(super) fn back_up(from: &mut dyn Durable, to: &Path, mut changes: Vec<Change>) -> Result<()> {
    if std::fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(StoreError::Occupied(to.into()));
    }
    let dir = DataDir::lock(to)?;
    let mut copy = SqliteStore::open(&dir)?;
    fill(from, &mut copy, uuid::Uuid::new_v4().into_bytes(), &mut |_| {})?;
    changes.push(Marker::removal_change());
    commit(&mut copy, changes)
}

/// Replaces the contents of `to` with a copy of `from`, and leaves `to` marked as being filled.
fn fill(
    from: &mut dyn Durable,
    to: &mut dyn Durable,
    move_id: [u8; 16],
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    // No agent may open `to` while it is half cleared. A `Filling` marker is not used yet, because
    // a repeated move accepts that marker only if the two stores have the same id.
    Marker::MovedAway([0; 16]).save(to)?;
    clear(to)?;
    to.set_id(from.id())?;
    Marker::Filling(move_id).save(to)?;
    for_each_record_page(from, |_, space, page| {
        let set = |(key, value): (_, Bytes)| Change::SetRecord { space, key, value: value.into() };
        commit(to, page.into_iter().map(set).collect())
    })?;
    let lanes = from.lanes()?;
    for &(lane, _) in &lanes {
        copy_lane(from, to, lane, progress)?;
    }
    if to.lanes()? != lanes {
        return Err(StoreError::Damaged(
            "the number of messages on a queue does not match the depth that the store has \
             recorded for that queue"
                .into(),
        ));
    }
    Ok(())
}

fn copy_lane(
    from: &mut dyn Durable,
    to: &mut dyn Durable,
    lane: LaneKey,
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    let mut span = Span::after(0);
    loop {
        let entries = from.entries(lane, span, PAGE)?.entries;
        let metadata = from.metadata(lane, span, entries.len())?;
        let Some(last) = entries.last() else { return Ok(()) };
        span.after = last.n;
        let mut batch = Batch { sync: true, ..Batch::default() };
        for (entry, Metadata { arrived, expiry, tag }) in entries.into_iter().zip(metadata) {
            let Entry { n, envelope, .. } = entry;
            let content = batch.contents.len();
            batch.changes.push(Change::Add { lane, n, arrived, expiry, tag, envelope, content });
            batch.contents.push(match entry.damage {
                Some(_) => [&INVALID_PREFIX[..], &entry.content].concat().into(),
                None => entry.content,
            });
        }
        to.commit(&batch)?;
        progress(batch.changes.len() as u64);
    }
}

/// Removes every entry and record except the marker.
fn clear(store: &mut dyn Durable) -> Result<()> {
    for (lane, _) in store.lanes()? {
        let mut after = 0;
        while let Some(last) = store.heads(lane, Span::after(after), 10 * PAGE.messages)?.pop() {
            commit(store, vec![Change::Remove { lane, span: Span { after, through: last.n } }])?;
            after = last.n;
        }
    }
    for_each_record_page(store, |store, space, page| {
        let removals = page.into_iter().map(|(key, _)| Change::RemoveRecord { space, key });
        commit(store, removals.collect())
    })?;
    while store.tidy()? {}
    Ok(())
}

fn for_each_record_page(
    store: &mut dyn Durable,
    mut visit: impl FnMut(&mut dyn Durable, Space, Vec<(Vec<u8>, Bytes)>) -> Result<()>,
) -> Result<()> {
    for space in store.spaces()?.into_iter().filter(|space| *space != MARKER_SPACE) {
        let mut from = Vec::new();
        loop {
            let page = store.records(space, &from, PAGE.messages)?;
            let Some((last, _)) = page.last() else { break };
            // Appending a zero byte gives the smallest key that comes after `last`.
            from = [last, &[0][..]].concat();
            visit(store, space, page)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
