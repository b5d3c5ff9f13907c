//! The settings of a server with which it could lose a commit that it has acknowledged.

use super::session::Session;
use super::session::db_error;
use super::*;

const ASK: &str =
    "SELECT current_setting('fsync') = 'off', current_setting('full_page_writes') = 'off',
    current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication),
    current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')";

/// For each column of that.
const DOUBTS: [&str; 4] = [
    "the database has fsync = off, so a power cut there loses acknowledged messages; set it to on",
    "the database has full_page_writes = off, so a power cut there can damage acknowledged \
     messages; set it to on, unless its file system never tears a page",
    "the database has a replica and no synchronous_standby_names, so promoting that replica loses \
     acknowledged messages; name it there",
    "the database's synchronous_commit is neither on nor remote_apply, which would lose \
     acknowledged messages; the agent sets it to on for its own connection",
];

pub async fn doubts(session: &Session) -> Result<Vec<String>> {
    let (row, mut doubts) = (session.query_one(ASK, &[]).await.map_err(db_error)?, Vec::new());
    for (column, doubt) in DOUBTS.into_iter().enumerate() {
        doubts.extend(row.try_get::<_, bool>(column).map_err(db_error)?.then(|| doubt.to_owned()));
    }
    Ok(doubts)
}
