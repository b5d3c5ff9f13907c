//! The AMQP listener: sockets, TLS and clocks around [`xmitq_amqp_protocol`].

mod attend;
mod containers;
mod greet;

use super::Register;
use crate::Shared;
use crate::crowd::Progress;
use crate::greet::TIMEOUT;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tracing::Instrument;
use xmitq_core::message::text::duration;

/// What the connections share.
#[derive(Default)]
pub struct Amqp {
    pub register: Arc<Register>,
    containers: containers::Containers,
}

/// Returns once the connection is open. The error is for the log.
pub async fn answer(
    tcp: TcpStream,
    from: IpAddr,
    progress: Progress,
    shared: Arc<Shared>,
) -> Result<(), String> {
    let late = |_| format!("it has not opened its connection in {}", duration(TIMEOUT));
    let opened = tokio::time::timeout(TIMEOUT, greet::greet(tcp, from, &progress, &shared))
        .await
        .map_err(late)
        .flatten();
    let opened = opened.map_err(|why| format!("amqp: refused a caller from {from}: {why}"))?;
    let Some(opened) = opened else { return Ok(()) };
    let span = tracing::info_span!(parent: None, "listener", name = %"amqp");
    tokio::spawn(attend::attend(opened, from, shared).instrument(span));
    Ok(())
}
