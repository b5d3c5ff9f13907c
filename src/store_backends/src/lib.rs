//! The two implementations of [`xmitq_store::Store`]: SQLite with content files, and PostgreSQL.

mod directory;
mod durable;
pub mod moving;
pub mod postgres;
mod sqlite;
mod values;

pub use directory::DataDir;
pub use durable::{Backup, Durable, Metadata};
pub use sqlite::SqliteStore;
