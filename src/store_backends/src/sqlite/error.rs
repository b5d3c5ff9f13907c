//! The error of functions that run SQL.
//!
//! This crate cannot convert [`rusqlite::Error`] to [`StoreError`] with `From`, because it defines
//! neither. Both convert to [`DbError`], and that converts to [`StoreError`], so `?` works throughout.

use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
use rusqlite::ffi::SQLITE_IOERR_DATA;
use xmitq_store::StoreError;

pub type DbResult<T> = Result<T, DbError>;

#[derive(Debug)]
pub struct DbError(StoreError);

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        if is_bad_page(&error) {
            Self(StoreError::BadPage)
        } else {
            Self(StoreError::Database(error.into()))
        }
    }
}

impl From<StoreError> for DbError {
    fn from(error: StoreError) -> Self {
        Self(error)
    }
}

impl From<DbError> for StoreError {
    fn from(error: DbError) -> Self {
        error.0
    }
}

/// Whether SQLite has found a page malformed, or the page's seal has not matched.
pub fn is_bad_page(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| {
        matches!(error.code, DatabaseCorrupt | NotADatabase)
            || error.extended_code.get() == SQLITE_IOERR_DATA
    })
}
