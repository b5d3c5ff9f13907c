//! Copying one store into another, and moving it so that the two are never both in use.
//!
//! A store that is being filled, or has been left, bears a mark, and no agent opens it. A move that
//! is cut short at any point is finished by running it again.

use super::*;
use std::path::Path;

const MARKS: Space = Space(0);
const MARK: &[u8] = b"move";
const PAGE: Limit = Limit { messages: 4000, bytes: 8 << 20 };
/// No content can begin with these. A damaged one gets them, since its new checksum will match.
const SPOILER: [u8; 10] = [0xff; 10];

/// Each has the random number of its move.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Filling([u8; 16]),
    Left([u8; 16]),
}

impl Mark {
    fn load(store: &mut dyn Store) -> Result<Option<Self>> {
        let Some(value) = store.record(MARKS, MARK)? else { return Ok(None) };
        match value.split_last_chunk() {
            Some(([0], number)) => Ok(Some(Self::Filling(*number))),
            Some(([1], number)) => Ok(Some(Self::Left(*number))),
            _ => Err(StoreError::Damaged("the mark of a move cannot be read".into())),
        }
    }

    fn save(self, store: &mut dyn Store) -> Result<()> {
        let value = match self {
            Self::Filling(number) => [&[0], &number[..]].concat(),
            Self::Left(number) => [&[1], &number[..]].concat(),
        };
        commit(store, vec![Change::SetRecord { space: MARKS, key: MARK.into(), value }])
    }

    fn erase() -> Change {
        Change::RemoveRecord { space: MARKS, key: MARK.into() }
    }

    fn refusal(self) -> StoreError {
        StoreError::Moving(
            match self {
                Self::Filling(_) => {
                    "the store is a copy that was cut short; run the `xmitq store move` \
                                 or the backup that made it again"
                }
                Self::Left(_) => {
                    "`xmitq store move` has taken the store elsewhere; add or remove \
                              `postgres` in [store] to match, or move it back from the host that has it"
                }
            }
            .into(),
        )
    }
}

fn commit(store: &mut dyn Store, changes: Vec<Change>) -> Result<()> {
    store.commit(&Batch { contents: Vec::new(), changes, sync: true })
}

/// Whether an agent may use it.
pub fn check_settled(store: &mut dyn Store) -> Result<()> {
    Mark::load(store)?.map_or(Ok(()), |mark| Err(mark.refusal()))
}

/// It has been left, or no agent has ever used it.
pub fn is_vacant(store: &mut dyn Durable) -> Result<bool> {
    Ok(matches!(Mark::load(store)?, Some(Mark::Left(_))) || store.spaces()?.is_empty())
}

/// Leaves `from` empty and marked. `progress` hears of each page of entries that is copied.
pub fn relocate(
    from: &mut dyn Durable,
    to: &mut dyn Durable,
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    let is_same = from.id() == to.id();
    match (Mark::load(from)?, Mark::load(to)?) {
        (Some(Mark::Left(ours)), Some(Mark::Filling(theirs))) if ours == theirs => {}
        (Some(Mark::Left(_)), None) if is_same => {}
        (Some(mark), _) => return Err(mark.refusal()),
        (None, _) if from.spaces()?.is_empty() => {
            return Err(StoreError::Moving(
                "no agent has used the store, so there is nothing to move".into(),
            ));
        }
        (None, None) if !to.spaces()?.is_empty() => return Err(occupied(to)?),
        (None, Some(Mark::Filling(_))) if !is_same => return Err(occupied(to)?),
        (None, _) => {
            let number = uuid::Uuid::new_v4().into_bytes();
            fill(from, to, number, progress)?;
            Mark::Left(number).save(from)?;
        }
    }
    commit(to, vec![Mark::erase()])?;
    clear(from)
}

fn occupied(store: &mut dyn Durable) -> Result<StoreError> {
    Ok(StoreError::Moving(format!(
        "the destination has store {}, which holds {}, and a move overwrites nothing; run an agent on it to \
         get what you need, and then drop its schema or move its data directory away",
        store.id(),
        xmitq_core::message::text::count(messages(store)?, "message")
    )))
}

pub fn messages(store: &mut dyn Durable) -> Result<u64> {
    Ok(store.lanes()?.iter().map(|(_, depth)| depth).sum())
}

/// Writes a new embedded store, with `changes` made in it. One that is cut short does not open.
pub(super) fn back_up(from: &mut dyn Durable, to: &Path, mut changes: Vec<Change>) -> Result<()> {
    if std::fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(StoreError::Occupied(to.into()));
    }
    let dir = DataDir::lock(to)?;
    let mut copy = SqliteStore::open(&dir)?;
    fill(from, &mut copy, uuid::Uuid::new_v4().into_bytes(), &mut |_| {})?;
    changes.push(Mark::erase());
    commit(&mut copy, changes)
}

fn fill(
    from: &mut dyn Durable,
    to: &mut dyn Durable,
    number: [u8; 16],
    progress: &mut dyn FnMut(u64),
) -> Result<()> {
    Mark::Left([0; 16]).save(to)?;
    clear(to)?;
    to.set_id(from.id())?;
    Mark::Filling(number).save(to)?;
    each_page_of_records(from, |_, space, page| {
        let set = |(key, value): (_, Bytes)| Change::SetRecord { space, key, value: value.into() };
        commit(to, page.into_iter().map(set).collect())
    })?;
    let lanes = from.lanes()?;
    lanes.iter().try_for_each(|&(lane, _)| copy_lane(from, to, lane, progress))?;
    let differs = || StoreError::Damaged("a queue does not hold as many as its depth says".into());
    (to.lanes()? == lanes).then_some(()).ok_or_else(differs)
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
        let labels = from.labels(lane, span, entries.len())?;
        let Some(last) = entries.last() else { return Ok(()) };
        span.after = last.n;
        let mut batch = Batch { sync: true, ..Batch::default() };
        for (entry, Labels { arrived, expiry, tag }) in entries.into_iter().zip(labels) {
            let (Entry { n, envelope, .. }, content) = (entry.clone(), batch.contents.len());
            batch.changes.push(Change::Add { lane, n, arrived, expiry, tag, envelope, content });
            batch.contents.push(match entry.damage {
                Some(_) => [&SPOILER[..], &entry.content].concat().into(),
                None => entry.content,
            });
        }
        to.commit(&batch)?;
        progress(batch.changes.len() as u64);
    }
}

/// Of all but its mark.
fn clear(store: &mut dyn Durable) -> Result<()> {
    for (lane, _) in store.lanes()? {
        let mut after = 0;
        while let Some(last) = store.heads(lane, Span::after(after), 10 * PAGE.messages)?.pop() {
            commit(store, vec![Change::Remove { lane, span: Span { after, through: last.n } }])?;
            after = last.n;
        }
    }
    each_page_of_records(store, |store, space, page| {
        commit(
            store,
            page.into_iter().map(|(key, _)| Change::RemoveRecord { space, key }).collect(),
        )
    })?;
    while store.tidy()? {}
    Ok(())
}

fn each_page_of_records(
    store: &mut dyn Durable,
    mut take: impl FnMut(&mut dyn Durable, Space, Vec<(Vec<u8>, Bytes)>) -> Result<()>,
) -> Result<()> {
    for space in store.spaces()?.into_iter().filter(|space| *space != MARKS) {
        let mut from = Vec::new();
        loop {
            let page = store.records(space, &from, PAGE.messages)?;
            let Some((last, _)) = page.last() else { break };
            from = [last, &[0][..]].concat();
            take(store, space, page)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
