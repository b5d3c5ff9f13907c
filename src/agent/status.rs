//! The status of the whole agent.

use super::Shared;
use super::supervisor::Channel;
use crate::message::text::{count, duration};
use crate::queue::{Event, Report, Request};
use crate::wire::status::Status;
use std::time::Duration;

/// A store that hangs must not take the status with it.
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn gather(shared: &Shared) -> Status {
    let Report { disk_free, queues, in_doubt, mut warnings } = report(shared).await;
    let current = shared.current();
    let channels = &current.channels;
    warnings.extend(current.warnings());
    warnings.extend(channels.iter().filter_map(|channel| channel.board.warning()));
    let reads = |channel: &Channel, queue: &str| {
        channel.def().transmission_queue().is_some_and(|name| name.as_str() == queue)
    };
    for queue in queues.iter().filter(|queue| queue.kind == "transmission" && queue.depth > 0) {
        if !channels.iter().any(|channel| reads(channel, &queue.name)) {
            warnings.push(format!(
                "{} holds {}, and no channel reads it; define a sender",
                queue.name,
                count(queue.depth, "message")
            ));
        }
    }
    let doubt = |channel: &Channel| {
        channel.def().transmission_queue().and_then(|queue| in_doubt.get(queue).copied())
    };
    let channels =
        channels.iter().map(|channel| channel.board.status(doubt(channel).unwrap_or(0))).collect();
    Status { name: shared.name.to_string(), disk_free, queues, channels, warnings }
}

async fn report(shared: &Shared) -> Report {
    let why = match tokio::time::timeout(PATIENCE, shared.storage.ask(Request::Report)).await {
        Ok(Ok(Event::Report(report))) => return report,
        Ok(Err(refusal)) => refusal.detail,
        _ => format!("the store has not answered in {}", duration(PATIENCE)),
    };
    Report {
        warnings: vec![format!("queues and messages in doubt cannot be shown: {why}")],
        ..Report::default()
    }
}
