//! The status of the whole agent.

use super::Shared;
use super::current::{Current, Vacancy};
use super::storage::{Duty, out_of_turn};
use super::supervisor::Channel;
use std::collections::BTreeMap;
use std::time::Duration;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::text::{count, duration};
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::status::{ChannelState, ChannelStatus, Status, StrandedStatus};
use xmitq_manager::{Event, Request, Summary};

/// A store that hangs must not take the status with it.
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn gather(shared: &Shared) -> Status {
    let (summary, current) = (summary(shared).await, shared.current());
    let store_open = summary.is_ok();
    let standby = match &*shared.storage.duty().borrow() {
        Duty::Standby(why) if !store_open && shared.storage.outage().is_none() => Some(why.clone()),
        _ => None,
    };
    let summary = summary.unwrap_or_else(|why| {
        let warning = format!("queues and messages in doubt cannot be shown: {}", why.detail);
        Summary {
            warnings: Vec::from_iter(standby.is_none().then_some(warning)),
            ..Summary::default()
        }
    });
    let waiting =
        summary.queues.iter().filter(|queue| queue.kind == "transmission" && queue.depth > 0);
    let mut unread: BTreeMap<_, _> =
        waiting.map(|queue| (queue.name.as_str(), queue.depth)).collect();
    let mut channels: Vec<_> =
        current.channels.iter().map(|channel| row(channel, &summary, &mut unread)).collect();
    channels.extend(
        current.vacancies.iter().filter_map(|vacancy| vacant_row(vacancy, &current, &summary)),
    );
    channels.extend(current.desks.iter().map(|desk| desk.status()));
    channels.retain(|_| standby.is_none());

    let mut warnings = summary.warnings.clone();
    warnings.extend(current.certificate_warnings());
    warnings.extend(current.channels.iter().filter_map(|channel| channel.board.warning()));
    // A partner usually has a channel each way, and one warning is enough.
    let skews = current
        .channels
        .iter()
        .filter_map(|channel| Some((channel.def().partner.clone(), channel.board.skew_warning()?)));
    warnings.extend(BTreeMap::from_iter(skews).into_values());
    for stranded in &summary.stranded {
        unread.remove(stranded.queue.as_str());
        warnings.push(stranded_warning(stranded));
    }
    // The channel to a member comes a moment after its queue.
    unread.retain(|queue, _| !queue.starts_with(Name::notices().as_str()));
    warnings.extend(unread.iter().map(|(queue, depth)| {
        format!(
            "{queue} holds {}, and no channel reads it; define a sender or a server",
            count(*depth, "message")
        )
    }));
    let (name, dead_letter_queue) =
        (shared.name.to_string(), current.config.queues.set_aside.to_string());
    Status {
        name,
        store: if current.config.store.postgres.is_some() { "postgres" } else { "embedded" }.into(),
        store_open,
        standby,
        disk_free: summary.disk_free,
        dead_letter_queue,
        queues: summary.queues,
        channels,
        cluster: summary.cluster,
        stranded: summary.stranded,
        subscriptions: summary.subscriptions,
        listeners: current
            .config
            .listeners
            .values()
            .map(|def| shared.register(def.protocol).status(def))
            .collect(),
        warnings,
    }
}

fn stranded_warning(StrandedStatus { queue, in_doubt, partner, .. }: &StrandedStatus) -> String {
    let partner = partner.as_ref().map_or("their partner", Name::as_str);
    format!(
        "{queue} holds {} in doubt, and no channel reads it; give it a channel to {partner} again, \
         which settles them, or decide with `xmitq channel resolve {queue}`",
        count(*in_doubt, "message")
    )
}

/// Takes its transmission queue out of `unread`.
fn row(channel: &Channel, summary: &Summary, unread: &mut BTreeMap<&str, u64>) -> ChannelStatus {
    let def = channel.def();
    let queue = def.transmission_queue();
    let mut row =
        channel.board.status(queue.and_then(|queue| summary.in_doubt.get(queue)).map_or(0, |n| *n));
    // An idle server is well only while it has nothing to send.
    if let Some(depth) = queue.and_then(|queue| unread.remove(queue.as_str()))
        && row.state == ChannelState::Inactive
        && !def.dials()
    {
        row.reason.get_or_insert(format!(
            "waiting for {} to call for {}",
            def.partner,
            count(depth, "message")
        ));
    }
    row
}

fn vacant_row(
    Vacancy { template, board }: &Vacancy,
    current: &Current,
    summary: &Summary,
) -> Option<ChannelStatus> {
    let name = template.name();
    if current.named(name).next().is_some() {
        return None;
    }
    let mut row =
        ChannelStatus { partner: template.partners(), transmission_queue: None, ..board.status(0) };
    if summary.stops.has(&ChannelKey { name: name.clone(), partner: None }) {
        row.state = ChannelState::Stopped;
        row.reason = Some(format!(
            "the channel was stopped by an operator; `xmitq channel start {name}` starts it"
        ));
    }
    Some(row)
}

pub async fn summary(shared: &Shared) -> Result<Summary, Refusal> {
    match ask_briefly(shared, Request::Summary).await? {
        Event::Summary(summary) => Ok(summary),
        _ => Err(out_of_turn()),
    }
}

pub async fn ask_briefly(shared: &Shared, request: Request) -> Result<Event, Refusal> {
    let late = |_| {
        let detail = format!("the store has not answered in {}", duration(PATIENCE));
        Reason::StoreUnavailable.because(detail)
    };
    tokio::time::timeout(PATIENCE, shared.storage.ask_in_turn(request)).await.map_err(late)?
}
