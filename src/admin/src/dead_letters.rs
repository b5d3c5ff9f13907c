//! Counting the dead letters by their reason and their destination.

use serde::Serialize;
use std::collections::BTreeMap;
use xmitq_core::message::json::to_text;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Envelope, Filter};
use xmitq_core::wire::command::Browse;
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_runtime::memory::Meter;
use xmitq_runtime::store::StoreSession;
use xmitq_session::{Principal, consume};

/// A partner can make up any number of destinations.
const MAX_GROUPS: usize = 1000;

/// The dead letters, counted by reason and destination.
#[derive(Default, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeadLetterGroups {
    /// How many messages are on the dead-letter queue.
    total: u64,
    /// How many dead letters have each reason.
    reasons: BTreeMap<String, u64>,
    /// At most 1,000 groups, the largest first. If there are more, their dead letters are still
    /// counted in `total` and `reasons`.
    groups: Vec<DeadLetterGroup>,
}

/// The dead letters that have the same reason and the same destination.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct DeadLetterGroup {
    reason: String,
    /// Where the messages were going. It is empty if that is not known.
    destination: String,
    count: u64,
    /// When the oldest of them became a dead letter.
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    oldest: Option<String>,
    /// The explanation of one of them.
    detail: String,
}

/// Reads the whole dead-letter queue, if the user may browse it.
pub async fn group_dead_letters(
    agent: &Agent,
    principal: &Principal,
    meter: &Meter,
) -> Checked<DeadLetterGroups> {
    let queue = agent.config().queues.set_aside_queue.clone();
    let mut browse = Browse::new(queue.into(), Filter::default());
    let mut session: StoreSession = agent.store.session();
    let mut counts = DeadLetterGroups::default();
    let mut groups = BTreeMap::new();
    loop {
        let request = consume::browse_request(principal, &agent.config().queues.access, &browse)?;
        let (page, _charge) = session.ask_for_messages(meter, request).await?;
        let Some(deliveries) = consume::filter_page(&mut browse, page) else { break };
        for delivery in deliveries {
            counts.total += 1;
            let Envelope { dead_letter, destination, .. } = delivery.message.envelope;
            // A program may have put an ordinary message on the queue.
            let Some(dead) = dead_letter else { continue };
            *counts.reasons.entry(dead.why.reason.to_string()).or_default() += 1;
            let key = (dead.why.reason, to_text(&destination).unwrap_or_default());
            if groups.len() < MAX_GROUPS || groups.contains_key(&key) {
                let (count, oldest, _) =
                    groups.entry(key).or_insert((0, dead.time, dead.why.detail));
                *count += 1;
                *oldest = dead.time.min(*oldest);
            }
        }
    }
    for ((reason, destination), (count, oldest, detail)) in groups {
        let (reason, oldest) = (reason.to_string(), oldest.map(timestamp));
        counts.groups.push(DeadLetterGroup { reason, destination, count, oldest, detail });
    }
    counts.groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    Ok(counts)
}
