//! The callers that are in their handshakes, and which of them gives way to the next.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use tokio::task::AbortHandle;

pub const MAX_CALLERS: usize = 256;

/// How far a call has got: it has said nothing, or something, or its hello.
#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicU8>);

impl Progress {
    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

struct Caller {
    from: IpAddr,
    progress: Progress,
    task: AbortHandle,
}

/// Oldest first.
#[derive(Default)]
pub struct Crowd(Vec<Caller>);

impl Crowd {
    /// If there are now too many, ends one call, and returns where that was from.
    pub fn admit(&mut self, from: IpAddr, progress: Progress, task: AbortHandle) -> Option<IpAddr> {
        self.0.retain(|caller| !caller.task.is_finished());
        self.0.push(Caller { from, progress, task });
        if self.0.len() <= MAX_CALLERS {
            return None;
        }
        let standing = |caller: &Caller| (caller.progress.0.load(Ordering::Relaxed), caller.from);
        let dropped =
            self.0.remove(least_missed(&self.0.iter().map(standing).collect::<Vec<_>>())?);
        dropped.task.abort();
        Some(dropped.from)
    }
}

/// At the stage where most are waiting, the oldest from the address that has most there. So a crowd
/// displaces its own, however long a partner's handshake takes.
fn least_missed(callers: &[(u8, IpAddr)]) -> Option<usize> {
    let (mut at_stage, mut alike) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for caller in callers {
        *at_stage.entry(caller.0).or_default() += 1;
        *alike.entry(caller).or_default() += 1;
    }
    (0..callers.len())
        .rev()
        .max_by_key(|&index| (at_stage[&callers[index].0], alike[&callers[index]]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_displaces_its_own() {
        let dropped = |callers: &[(u8, u8)]| {
            least_missed(
                &callers
                    .iter()
                    .map(|&(stage, host)| (stage, [192, 0, 2, host].into()))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(dropped(&[(1, 1), (0, 1), (0, 1)]), Some(1), "by their stage");
        assert_eq!(dropped(&[(0, 1), (2, 2), (2, 3)]), Some(1), "from any address");
        assert_eq!(dropped(&[(1, 1), (1, 2), (1, 2)]), Some(1), "by their address");
        assert_eq!(dropped(&[(1, 1), (1, 2), (1, 3)]), Some(0), "by their age");
    }
}
