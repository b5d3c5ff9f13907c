//! The port on which partners call.

use super::log::Throttle;
use super::{AgentError, Shared, answer};
use crate::config::Endpoint;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

/// Past this many callers in their handshakes, each new one ends the oldest. A crowd
/// that says nothing therefore cannot keep a partner out.
const MAX_CALLERS: usize = 256;

pub async fn bind(address: &Endpoint) -> Result<TcpListener, AgentError> {
    let bound = TcpListener::bind((address.host.as_str(), address.port)).await;
    bound.map_err(|cause| AgentError::Listen { address: address.clone(), cause })
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let (mut calls, mut oldest_first) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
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
                    oldest_first.retain(|call| !call.is_finished());
                    oldest_first.push_back(calls.spawn(answer::answer(tcp, from.ip().to_canonical(), shared.clone())));
                    if oldest_first.len() > MAX_CALLERS && let Some(oldest) = oldest_first.pop_front() {
                        oldest.abort();
                        refusals.warn(&format!("over {MAX_CALLERS} callers are in their handshakes; dropped the oldest"));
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
