//! Giving disk space back, in steps short enough not to hold up a commit.

use super::db_error;
use super::pack::Pack;
use super::*;
use rusqlite::OptionalExtension;
use std::collections::BTreeMap;

/// The head of every busy queue is in a mostly empty file. Those soon go by themselves.
const SPARSE_FILES_TOLERATED: i64 = 4;
const FREE_PAGES_TOLERATED: i64 = 256;

#[derive(Clone, Copy)]
pub enum Chore {
    /// Any synced commit lets unused files go.
    Sync,
    /// Move what is left in a mostly empty file into the database.
    Evacuate {
        file: i64,
        first_n: i64,
        last_n: i64,
    },
    Vacuum,
}

/// An evacuation takes room before it gives any back.
pub fn next(db: &Connection, files: &ContentFiles, has_room: bool) -> Result<Option<Chore>> {
    if files.has_unused() {
        return Ok(Some(Chore::Sync));
    }
    let sql = "SELECT id, first_n, last_n FROM file WHERE live * 4 < size AND id IS NOT ?
        ORDER BY id DESC LIMIT 1 OFFSET ?";
    let evacuation = db
        .prepare_cached(sql)
        .map_err(db_error)?
        .query_row((files.active(), SPARSE_FILES_TOLERATED), |row| {
            Ok(Chore::Evacuate { file: row.get(0)?, first_n: row.get(1)?, last_n: row.get(2)? })
        });
    let free_pages = free_pages(db)?;
    Ok(evacuation
        .optional()
        .map_err(db_error)?
        .filter(|_| has_room)
        .or((free_pages > FREE_PAGES_TOLERATED).then_some(Chore::Vacuum)))
}

pub fn free_pages(db: &Connection) -> Result<i64> {
    db.pragma_query_value(None, "freelist_count", |row| row.get(0)).map_err(db_error)
}

impl Chore {
    pub fn run(self, db: &Connection, files: &mut ContentFiles) -> Result<()> {
        match self {
            Self::Sync => Ok(()),
            Self::Evacuate { file, first_n, last_n } => {
                evacuate(db, files, file, [first_n, last_n])
            }
            Self::Vacuum => db
                .pragma(None, "incremental_vacuum", FREE_PAGES_TOLERATED, |_| Ok(()))
                .map_err(db_error),
        }
    }
}

/// Files are written in the order of `n`, so their entries are found without an index.
/// Checksums are not recomputed: damage stays visible.
fn evacuate(
    db: &Connection,
    files: &mut ContentFiles,
    file: i64,
    [first_n, last_n]: [i64; 2],
) -> Result<()> {
    let mut take_out = db.prepare(
        "DELETE FROM pack WHERE lane IN (SELECT id FROM lane) AND last BETWEEN ? AND ? AND file = ?
         RETURNING *",
    ).map_err(db_error)?;
    let mut sharers: BTreeMap<(u64, usize), Vec<Pack>> = BTreeMap::new();
    for pack in take_out.query_map([first_n, last_n, file], Pack::read).map_err(db_error)? {
        let pack = pack.map_err(db_error)?;
        for (n, content) in pack.entries() {
            sharers.entry((content.at, content.size)).or_default().push(pack.within(Span::only(n)));
        }
    }
    for ((at, size), entries) in sharers {
        let id = entries[0].span().through;
        write::insert_content(db, int(id), int(entries.len()), &files.read(file, at, size)?)?;
        entries.into_iter().try_for_each(|entry| entry.in_row(id).insert(db))?;
    }
    db.execute("DELETE FROM file WHERE id = ?", [file]).map_err(db_error)?;
    files.release(file);
    Ok(())
}
