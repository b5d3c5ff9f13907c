//! From settings to a link that the agent has accepted.

use super::error::{Error, Result};
use super::link::{Link, Parting};
use super::settings::{Settings, invalid};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use xmitq_core::config::{Directions, Location, Remote};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::command::{Command, Introduction, Password, VERSION};
use xmitq_handshake::Opening;
use xmitq_net::exits::LoadedChannel;
use xmitq_net::greet::{self, TIMEOUT};
use xmitq_net::transport::LINGER;
use xmitq_net::{tls, tunnel};
use xmitq_platform::local;

/// For the answers that wait for no disk and no partner.
pub const PATIENCE: Duration = Duration::from_secs(8);

pub fn silent(time: Duration) -> Error {
    Error::Unreachable(format!(
        "the agent has not answered in {}; it may be frozen, or starved of memory",
        duration(time)
    ))
}

pub async fn connect(Settings { location, application }: &Settings) -> Result<Link> {
    let mut hello = Introduction {
        version: VERSION,
        application: application.clone(),
        user: None,
        password: None,
    };
    let (link, patience) = match location {
        Location::Local(data_dir) => {
            let absent = |cause| Error::Unreachable(unreachable(&local::path(data_dir), &cause));
            let stream = local::connect(data_dir).await.map_err(absent)?;
            (Link::open(Box::new(stream), Box::pin(async { None })), PATIENCE)
        }
        Location::Remote(remote) => {
            let (link, Credentials { user, password }) = call(remote).await?;
            (hello.user, hello.password) = (user, password.map(Password));
            (link, TIMEOUT)
        }
    };
    match timeout(patience, link.ask([Command::Hello(hello)])).await {
        Ok(Ok(_)) => Ok(link),
        Ok(Err(Error::Disconnected(why))) => Err(Error::Unreachable(why)),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(silent(patience)),
    }
}

fn unreachable(socket: &Path, cause: &io::Error) -> String {
    let socket = socket.display();
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            format!(
                "the agent is not running (nothing answers at {socket}); start it with `xmitq run`"
            )
        }
        io::ErrorKind::PermissionDenied => format!(
            "cannot reach the agent at {socket}: {cause}; this user must be able to pass through every \
             folder on that path, and the agent opens its own to others only if it has an [[access]] entry"
        ),
        _ => format!("cannot reach the agent at {socket}: {cause}"),
    }
}

fn check_hidden(remote: &Remote, password: &Option<String>) -> Result<()> {
    let seals = |(way, exit): &(_, xmitq_core::config::ExitDef)| {
        *way != Directions::Receive && exit.name == "encrypt"
    };
    if password.is_some() && remote.tls.is_none() && !remote.def.exits.segment.iter().any(seals) {
        let why = "anyone on the path could read the password; remove `tls = false`, or add the exit `encrypt`";
        return Err(Error::Invalid(why.into()));
    }
    Ok(())
}

/// Reads the certificates and the exits.
pub async fn prepare(remote: &Remote) -> Result<(Option<TlsConnector>, Arc<LoadedChannel>)> {
    check_hidden(remote, &remote.password)?;
    let connector = remote.tls.as_ref().map(tls::connector).transpose().map_err(invalid)?;
    let kit = LoadedChannel::load(remote.def.clone(), remote.exits_dir.clone()).await;
    Ok((connector, kit.map_err(Error::Invalid)?))
}

/// Also returns what to say of the user.
async fn call(remote: &Remote) -> Result<(Link, Credentials)> {
    let ((connector, kit), name) = (prepare(remote).await?, Name::client());
    let (work, mut all_work) = tokio::sync::mpsc::channel(1);
    let shake =
        |transport| greet::greet(&name, Some(work.clone()), kit.clone(), transport, Opening::Dial);
    let greeted = greet::dial(&remote.def, connector.as_ref(), shake).await;
    drop(work);
    let exits_ended = async move { drop(timeout(LINGER, all_work.recv()).await) };
    let (examiner, (stream, tunnel)) = match greeted {
        Ok(greeted) => (greeted.exits.examiner(), tunnel::open(greeted, None)),
        Err(ending) => {
            exits_ended.await;
            return Err(Error::Unreachable(ending.text));
        }
    };
    let parting: Parting = Box::pin(async move {
        let ending = tunnel.ending().await;
        exits_ended.await;
        ending.map(|ending| ending.text)
    });
    let link = Link::open(stream, parting);
    let given = Credentials { user: remote.def.user.clone(), password: remote.password.clone() };
    let Some(examiner) = examiner else { return Ok((link, given)) };
    let (left, _) = examiner.ask(given).await.map_err(Error::Unreachable)?;
    check_hidden(remote, &left.password).map(|()| (link, left))
}
