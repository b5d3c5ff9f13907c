//! The settings of a server with which it could lose a commit that it has acknowledged.

use super::session::{Session, get};
use xmitq_store::Result;

const QUERY: &str =
    "SELECT current_setting('fsync') = 'off', current_setting('full_page_writes') = 'off',
    current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT FROM pg_stat_replication),
    current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')";

/// The warning for each column of [`QUERY`] that is true.
const WARNINGS: [&str; 4] = [
    "PostgreSQL has `fsync = off`, so a power failure on the database server can lose acknowledged \
     messages; set `fsync = on`",
    "PostgreSQL has `full_page_writes = off`, so a power failure on the database server can damage \
     acknowledged messages; set `full_page_writes = on`, unless the server's file system never \
     writes a partial page",
    "PostgreSQL has a replica but `synchronous_standby_names` is empty, so promoting that replica \
     can lose acknowledged messages; add the replica to `synchronous_standby_names`",
    "PostgreSQL's `synchronous_commit` is neither `on` nor `remote_apply`, which could lose \
     acknowledged messages; the agent avoids that risk by using `synchronous_commit = on` for its \
     own connection",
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
