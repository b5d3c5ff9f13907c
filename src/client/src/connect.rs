//! Opening a connection to an agent, through its local socket or a client channel.

use crate::error::{Error, Result};
use crate::link::{Link, TransportEnd};
use crate::settings::Settings;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use xmitq_core::config::{Directions, Location, Remote};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::command::{ClientHello, Command, Password, VERSION};
use xmitq_handshake::Opening;
use xmitq_net::exits::LoadedChannel;
use xmitq_net::transport::LINGER;
use xmitq_net::{handshake, tls, tunnel};
use xmitq_platform::local;

/// How long to wait for a reply that depends on neither the disk nor a partner.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

/// Returns the error for an agent that has not replied within `time`.
pub fn no_reply_error(time: Duration) -> Error {
    Error::Unreachable(format!(
        "the agent has not responded in {}; it may be frozen or short of memory",
        duration(time)
    ))
}

/// Connects, and returns once the agent has accepted the client's hello.
pub(crate) async fn connect(settings: &Settings) -> Result<Link> {
    let mut hello = ClientHello {
        version: VERSION,
        application: settings.application.clone(),
        user: None,
        password: None,
    };
    let (link, hello_timeout) = match &settings.location {
        Location::Local(data_dir) => (connect_local(data_dir).await?, CONNECT_TIMEOUT),
        Location::Remote(remote) => {
            let (link, credentials) = connect_remote(remote).await?;
            hello.user = credentials.user;
            hello.password = credentials.password.map(Password);
            (link, handshake::TIMEOUT)
        }
    };
    let started = Instant::now();
    match timeout(hello_timeout, link.ask([Command::Hello(hello)])).await {
        Ok(Ok(_)) => {
            if matches!(settings.location, Location::Remote(_)) {
                link.set_round_trip(started.elapsed());
            }
            Ok(link)
        }
        Ok(Err(Error::Disconnected(why))) => Err(Error::Unreachable(why)),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(no_reply_error(hello_timeout)),
    }
}

async fn connect_local(data_dir: &Path) -> Result<Link> {
    match local::connect(data_dir).await {
        Ok(stream) => Ok(Link::open(Box::new(stream), Box::pin(async { None }))),
        Err(cause) => Err(Error::Unreachable(explain_local_failure(data_dir, &cause))),
    }
}

fn explain_local_failure(data_dir: &Path, cause: &io::Error) -> String {
    let socket = local::path(data_dir);
    let socket = socket.display();
    let is_empty = || data_dir.read_dir().map_or(true, |mut entries| entries.next().is_none());
    match cause.kind() {
        // An agent keeps running if its volume goes, and waits for the store to return.
        io::ErrorKind::NotFound if is_empty() => format!(
            "the agent is not running, or has lost its data directory (nothing is listening at \
             {socket}); if there is no `xmitq run` process, start one, and otherwise read its log"
        ),
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            format!(
                "the agent is not running (nothing is listening at {socket}); start it with `xmitq \
                 run`"
            )
        }
        io::ErrorKind::PermissionDenied => {
            format!(
                "cannot reach the agent at {socket}: {cause}; this user needs permission to enter \
                 every folder in that path. The agent opens its data directory to other users only \
                 if its configuration has an [[access]] entry"
            )
        }
        _ => format!("cannot reach the agent at {socket}: {cause}"),
    }
}

/// Refuses to send a password over a connection that neither TLS nor an exit encrypts.
fn check_password_is_encrypted(remote: &Remote, password: Option<&str>) -> Result<()> {
    let mut exits = remote.def.exits.segment.iter();
    let has_encrypting_exit = exits
        .any(|(directions, exit)| *directions != Directions::Receive && exit.name == "encrypt");
    if password.is_some() && remote.tls.is_none() && !has_encrypting_exit {
        let why = "the password would be sent unencrypted, so anyone on the network path could \
                   read it; remove `tls = false` from the client's configuration, or add the exit \
                   `encrypt`";
        return Err(Error::Invalid(why.into()));
    }
    Ok(())
}

/// Loads the certificates and the exits that a client's file names, without connecting.
pub async fn prepare(remote: &Remote) -> Result<(Option<TlsConnector>, Arc<LoadedChannel>)> {
    check_password_is_encrypted(remote, remote.password.as_deref())?;
    let connector = remote.tls.as_ref().map(tls::connector).transpose().map_err(Error::invalid)?;
    let channel = LoadedChannel::load(remote.def.clone(), remote.exit_paths.clone()).await;
    Ok((connector, channel.map_err(Error::Invalid)?))
}

/// Opens a client channel. Also returns the credentials to send, which a security exit may have
/// changed.
async fn connect_remote(remote: &Remote) -> Result<(Link, Credentials)> {
    let (connector, channel) = prepare(remote).await?;
    let own_name = Name::client();

    // Each exit thread holds a clone of the guard, so `recv` returns once all of them have ended.
    let (guard, mut guards) = tokio::sync::mpsc::channel(1);
    let handshake = |transport| {
        handshake::run(&own_name, Some(guard.clone()), channel.clone(), transport, Opening::Dial)
    };
    let outcome = xmitq_net::dial(&remote.def, connector.as_ref(), handshake).await;
    drop(guard);
    let exits_ended = async move {
        let _ = timeout(LINGER, guards.recv()).await;
    };
    let established = match outcome {
        Ok(established) => established,
        Err(reason) => {
            exits_ended.await;
            return Err(Error::Unreachable(reason.text));
        }
    };

    let credentials_exit = established.exits.credentials_exit();
    let (stream, tunnel) = tunnel::open(established, None);
    let transport_end: TransportEnd = Box::pin(async move {
        let reason = tunnel.close_reason().await;
        exits_ended.await;
        reason.map(|reason| reason.text)
    });
    let link = Link::open(stream, transport_end);

    let mut credentials =
        Credentials { user: remote.def.user.clone(), password: remote.password.clone() };
    if let Some(exit) = credentials_exit {
        (credentials, _) = exit.ask(credentials).await.map_err(Error::Unreachable)?;
        check_password_is_encrypted(remote, credentials.password.as_deref())?;
    }
    Ok((link, credentials))
}
