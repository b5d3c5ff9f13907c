//! Logging in at one server, with or without TLS, and detecting a pooler.

use super::session::{Session, db_error};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use xmitq_store::Result;

/// Whether connections to the database use TLS.
pub enum Encryption {
    Never,
    /// This is libpq's `sslmode=prefer`, which uses TLS where it works and accepts any certificate.
    Preferred(rustls::ClientConfig),
    Required(rustls::ClientConfig),
}

pub async fn log_in(server: &Config, encryption: &Encryption) -> Result<Session> {
    try_log_in(server, encryption).await.map_err(db_error)
}

async fn try_log_in(
    server: &Config,
    encryption: &Encryption,
) -> std::result::Result<Session, tokio_postgres::Error> {
    let with_mode = |mode| server.clone().ssl_mode(mode).clone();
    let is_over_tcp = matches!(server.get_hosts(), [Host::Tcp(_)]);
    match encryption {
        Encryption::Required(tls) => {
            let tls = MakeRustlsConnect::new(tls.clone());
            return with_mode(SslMode::Require).connect(tls).await.map(Session::new);
        }
        Encryption::Preferred(tls) if is_over_tcp => {
            let tls = MakeRustlsConnect::new(tls.clone());
            match with_mode(SslMode::Prefer).connect(tls).await {
                Err(error) if is_tls_unusable(&error) => {}
                outcome => return outcome.map(Session::new),
            }
        }
        Encryption::Preferred(_) | Encryption::Never => {}
    }
    with_mode(SslMode::Disable).connect(NoTls).await.map(Session::new)
}

/// Whether the TLS handshake failed, as it does if the server does not support TLS 1.3, or
/// `pg_hba.conf` admits this role only without TLS. The library reveals a failed handshake only in
/// the error's text.
fn is_tls_unusable(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS handshake")
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Whether two connections fail to keep one server process each, as happens behind a pooler in
/// transaction mode. This changes no setting, because other clients of the pool would inherit it.
pub async fn are_pooled(sessions: [&Session; 2]) -> Result<bool> {
    let mut pids = [None, None];
    // This order catches both a pool that reuses its latest process and a pool that rotates its
    // processes.
    for index in [0, 0, 1, 0, 1, 1, 0, 1] {
        let row = sessions[index].simple_query_row("SELECT pg_backend_pid()").await?;
        let pid = row.and_then(|row| row.try_get(0).ok()?.map(str::to_owned));
        if *pids[index].get_or_insert(pid.clone()) != pid {
            return Ok(true);
        }
    }
    Ok(pids[0] == pids[1])
}
