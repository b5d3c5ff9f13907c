//! The store in PostgreSQL, which agents of one name share, one at a time.
//! `docs/reference/postgres.md` describes takeover, and `docs/internals/store-format.md` the
//! tables.

mod contender;
mod database;
mod lease;
mod login;
mod open;
mod prepared;
mod read;
mod read_ahead;
mod schema;
mod session;
mod settings;
mod store;
mod write;

pub use contender::Contender;
pub use database::Database;
pub use login::Encryption;
pub use store::PostgresStore;

use std::time::Duration;

/// How long the active agent keeps its clients and partners waiting for the database, before it
/// steps down.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);
/// The time between two checks of the database or of the lease.
pub const POLL: Duration = Duration::from_millis(200);

#[cfg(test)]
mod tests;
