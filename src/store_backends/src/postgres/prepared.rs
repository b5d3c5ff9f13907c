//! A connection on which a fixed set of statements has been prepared.

use super::session::{Parameters, Session, db_error};
use futures_util::future::try_join_all;
use std::collections::BTreeMap;
use tokio_postgres::{Row, Statement};
use xmitq_store::{Result, StoreError};

pub struct PreparedSession {
    pub inner: Session,
    statements: BTreeMap<&'static str, Statement>,
}

impl PreparedSession {
    /// Prepares all of the statements, without waiting for one before sending the next.
    pub async fn new(inner: Session, all_sql: &[&'static str]) -> Result<Self> {
        let preparing = all_sql.iter().map(|sql| inner.client.prepare(sql));
        let prepared = try_join_all(preparing).await.map_err(db_error)?;
        let statements = all_sql.iter().copied().zip(prepared).collect();
        Ok(Self { inner, statements })
    }

    pub fn statement(&self, sql: &str) -> Result<&Statement> {
        let unknown = || {
            StoreError::Database("internal error: an SQL statement has not been prepared".into())
        };
        self.statements.get(sql).ok_or_else(unknown)
    }

    /// Runs a prepared statement. It is sent when the future is first polled.
    pub async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        self.inner.client.query(self.statement(sql)?, parameters).await.map_err(db_error)
    }
}
