//! The port on which partners call.

use super::crowd::{Crowd, MAX_CALLERS, Progress};
use super::log::Throttle;
use super::{AgentError, Shared, answer};
use crate::config::Endpoint;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub async fn bind(address: &Endpoint) -> Result<TcpListener, AgentError> {
    let bound = TcpListener::bind((address.host.as_str(), address.port)).await;
    bound.map_err(|cause| AgentError::Listen { address: address.clone(), cause })
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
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
                    let call = calls.spawn(answer::answer(tcp, from, progress.clone(), shared.clone()));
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
