//! Logging in at one server: with TLS or without, and not through a pooler.

use super::session::Session;
use super::session::db_error;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use xmitq_store::Result;

pub enum Encryption {
    Never,
    /// As libpq's `sslmode=prefer`: TLS where it works, with whatever certificate is shown.
    Preferred(rustls::ClientConfig),
    Required(rustls::ClientConfig),
}

pub async fn log_in(server: &Config, encryption: &Encryption) -> Result<Session> {
    let in_mode = |mode| server.clone().ssl_mode(mode).clone();
    let is_over_tcp = matches!(server.get_hosts(), [Host::Tcp(_)]);
    match encryption {
        Encryption::Required(tls) => {
            let tls = MakeRustlsConnect::new(tls.clone());
            return Ok(Session::new(
                in_mode(SslMode::Require).connect(tls).await.map_err(db_error)?,
            ));
        }
        Encryption::Preferred(tls) if is_over_tcp => {
            match in_mode(SslMode::Prefer).connect(MakeRustlsConnect::new(tls.clone())).await {
                Err(error) if is_tls_unusable(&error) => {}
                connected => return Ok(Session::new(connected.map_err(db_error)?)),
            }
        }
        Encryption::Preferred(_) | Encryption::Never => {}
    }
    Ok(Session::new(in_mode(SslMode::Disable).connect(NoTls).await.map_err(db_error)?))
}

/// The server has no TLS 1.3, or its `pg_hba.conf` admits this role only without TLS. The library
/// tells the first only in words.
fn is_tls_unusable(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS handshake")
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Whether two connections fail to keep a server process each, as behind a pooler that hands one
/// out for each transaction. It sets nothing, since other clients of a pool would inherit that.
pub async fn are_pooled(sessions: [&Session; 2]) -> Result<bool> {
    let mut processes = [None, None];
    // This order catches both a pool that reuses its latest process and one that takes turns.
    for index in [0, 0, 1, 0, 1, 1, 0, 1] {
        let answer =
            sessions[index].simple_query("SELECT pg_backend_pid()").await.map_err(db_error)?;
        let process = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(str::to_owned),
            _ => None,
        });
        if *processes[index].get_or_insert(process.clone()) != process {
            return Ok(true);
        }
    }
    Ok(processes[0] == processes[1])
}
