//! Removing the records, and the hidden files, that no worker will use again.

use super::inbox::HiddenNames;
use super::records::{Key, Partial, Settled};
use crate::protocol::RECEIVER_MEMORY;
use crate::session::{self, RecordPages, kind};
use std::convert::Infallible;
use std::time::Duration;
use xmitq_manager::{Checked, ClientRequest, ServiceWork};
use xmitq_platform::wall_clock;
use xmitq_runtime::Agent;

const INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub async fn sweep_daily(agent: &Agent) -> Checked<Infallible> {
    loop {
        sweep(agent, kind::PARTIAL, |value| {
            Ok(discard_if_unwanted(agent, &session::decode(value)?))
        })
        .await?;
        let oldest = wall_clock().saturating_sub(RECEIVER_MEMORY.as_millis() as u64);
        sweep(
            agent,
            kind::SETTLED,
            |value| Ok(session::decode::<Settled>(value)?.touched < oldest),
        )
        .await?;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn sweep(agent: &Agent, kind: u8, must_go: impl Fn(&[u8]) -> Checked<bool>) -> Checked {
    let mut pages = RecordPages::new(vec![kind]);
    while let Some(page) = pages.next(agent).await? {
        let mut work = Box::<ServiceWork>::default();
        for (key, value) in page {
            if must_go(&value)? {
                work.records.push(session::removal(key));
            }
        }
        if !work.records.is_empty() {
            agent.store.ask(|reply| ClientRequest::CommitWithRecords { work, reply }).await?;
        }
    }
    Ok(())
}

/// Removes a partial file whose folder has left the configuration, and returns whether it did. A
/// file that was being placed is left for the folder's return, since it may have been delivered.
fn discard_if_unwanted(agent: &Agent, partial: &Partial) -> bool {
    let is_unwanted =
        !partial.is_placing && !agent.config().queues.folders.contains(&partial.queue);
    if is_unwanted {
        let names = HiddenNames::new(&agent.name, &partial.queue);
        names.remove(partial.root.as_ref(), &Key::of(&partial.ticket));
    }
    is_unwanted
}
