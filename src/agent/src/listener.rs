//! The ports on which the agent is called.

use super::clients::{amqp, http};
use super::crowd::{Crowd, MAX_CALLERS, Progress};
use super::log::Throttle;
use super::{AgentError, Shared, answer};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use xmitq_core::config::{Config, Endpoint, Protocol};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    /// For partners, and for client channels.
    Channels,
    Listener(Protocol),
}

impl Port {
    pub const ALL: [Self; 3] =
        [Self::Channels, Self::Listener(Protocol::Amqp), Self::Listener(Protocol::Http)];

    pub fn address(self, config: &Config) -> Option<&Endpoint> {
        match self {
            Self::Channels => config.listen.as_ref(),
            Self::Listener(protocol) => config.listeners.get(&protocol).map(|def| &def.listen),
        }
    }

    /// None if the configuration leaves it closed.
    pub async fn bind(self, config: &Config) -> Result<Option<TcpListener>, AgentError> {
        let Some(address) = self.address(config) else { return Ok(None) };
        let bound = TcpListener::bind((address.host.as_str(), address.port)).await;
        bound.map(Some).map_err(|cause| AgentError::Listen { address: address.clone(), cause })
    }
}

pub async fn serve(port: Port, listener: TcpListener, shared: Arc<Shared>) {
    let (mut calls, mut crowd) = (JoinSet::new(), Crowd::default());
    let (mut refusals, _work) = (Throttle::default(), shared.work());
    loop {
        tokio::select! {
            // A handshake that is cut short still has exits to end.
            () = shared.stopping() => return calls.shutdown().await,
            Some(ended) = calls.join_next() => if let Ok(Err::<(), String>(why)) = ended {
                refusals.warn(&why);
            },
            accepted = listener.accept() => match accepted {
                Ok((tcp, from)) => {
                    let (from, progress) = (from.ip().to_canonical(), Progress::default());
                    let call = match port {
                        Port::Channels => calls.spawn(answer::answer(tcp, from, progress.clone(), shared.clone())),
                        Port::Listener(Protocol::Amqp) => calls.spawn(amqp::answer(tcp, from, progress.clone(), shared.clone())),
                        Port::Listener(Protocol::Http) => calls.spawn(http::answer(tcp, from, progress.clone(), shared.clone())),
                    };
                    if let Some(dropped) = crowd.admit(from, progress, call) {
                        refusals.warn(&format!("over {MAX_CALLERS} callers are in their handshakes; dropped one from {dropped}"));
                    }
                }
                Err(error) => {
                    refusals.warn(&format!("cannot take a call: {error}"));
                    // Such as running out of descriptors, which trying at once would not mend.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
}
