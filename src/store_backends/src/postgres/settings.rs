//! The settings of a server with which it could lose a commit that it has acknowledged.

use super::session::{Session, get};
use xmitq_store::Result;

const QUERY: &str =
    "SELECT current_setting('fsync') = 'off', current_setting('full_page_writes') = 'off',
    current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication),
    current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')";

/// The warning for each column of [`QUERY`] that is true.
const WARNINGS: [&str; 4] = [
    "the database has fsync = off, so a power cut there loses acknowledged messages; set it to on",
    "the database has full_page_writes = off, so a power cut there can damage acknowledged \
     messages; set it to on, unless its file system never tears a page",
    "the database has a replica and no synchronous_standby_names, so promoting that replica loses \
     acknowledged messages; name it there",
    "the database's synchronous_commit is neither on nor remote_apply, which would lose \
     acknowledged messages; the agent sets it to on for its own connection",
];

/// Returns a warning for each unsafe setting.
pub async fn warnings(session: &Session) -> Result<Vec<String>> {
    let row = session.query_one(QUERY, &[]).await?;
    let mut warnings = Vec::new();
    for (column, warning) in WARNINGS.into_iter().enumerate() {
        if get(&row, column)? {
            warnings.push(warning.to_owned());
        }
    }
    Ok(warnings)
}
