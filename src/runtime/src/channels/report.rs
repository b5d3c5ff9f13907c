//! The channels' rows and warnings in the status.

use super::{ChannelHandle, PatternPlaceholder};
use crate::Snapshot;
use std::collections::BTreeMap;
use xmitq_channel::Blocker;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::Name;
use xmitq_core::message::text::count;
use xmitq_core::wire::status::{
    BlockerStatus, ChannelState, ChannelStatus, Status, StrandedStatus,
};
use xmitq_manager::Summary;

pub(super) fn add_channels(snapshot: &Snapshot, summary: &Summary, status: &mut Status) {
    // This starts with every transmission queue that holds messages, and each channel then removes
    // the queue that it reads.
    let mut unread: BTreeMap<_, _> = summary
        .queues
        .iter()
        .filter(|queue| queue.kind == "transmission" && queue.depth > 0)
        .map(|queue| (queue.name.as_str(), queue.depth))
        .collect();
    let mut rows = Vec::new();
    for channel in &snapshot.channels {
        let depth =
            channel.def().transmission_queue().and_then(|name| unread.remove(name.as_str()));
        let blocker = channel.status.blocker().map(|blocker| describe_blocker(blocker, snapshot));
        rows.push(ChannelStatus { blocker, ..channel_row(channel, summary, depth) });
    }
    for placeholder in &snapshot.placeholders {
        if snapshot.channels_named(placeholder.template.name()).next().is_none() {
            rows.push(placeholder_row(placeholder, summary));
        }
    }
    rows.extend(snapshot.client_channels.iter().map(|channel| channel.row()));
    if status.standby.is_none() {
        status.channels.append(&mut rows);
    }

    let warnings = &mut status.warnings;
    warnings.extend(snapshot.channels.iter().filter_map(|channel| channel.status.fault_warning()));
    warnings.extend(skew_warnings(snapshot));
    for stranded in &summary.stranded {
        unread.remove(stranded.queue.as_str());
        warnings.push(stranded_warning(stranded));
    }
    // The channel to a member of the cluster is created a moment after its queue.
    unread.retain(|queue, _| !queue.starts_with(Name::notices().as_str()));
    for (queue, depth) in unread {
        warnings.push(format!(
            "transmission queue {queue} has {}, but no channel sends from it; define a sender or \
             server channel for this queue",
            count(depth, "message")
        ));
    }
}

/// `backlog` is the depth of the channel's transmission queue, unless that is empty.
fn channel_row(channel: &ChannelHandle, summary: &Summary, backlog: Option<u64>) -> ChannelStatus {
    let def = channel.def();
    let mut row = channel.status.row();
    if let Some(&in_doubt) = def.transmission_queue().and_then(|name| summary.in_doubt.get(name)) {
        row.in_doubt = in_doubt;
    }
    let backlog_bytes = def.transmission_queue().and_then(|name| summary.backlog_bytes.get(name));
    row.backlog_s = backlog_bytes.and_then(|bytes| channel.status.backlog_seconds(bytes));
    // An idle server is healthy only while it has nothing to send, or may send nothing.
    if let Some(depth) = backlog
        && row.state == ChannelState::Inactive
        && !def.dials()
        && !channel.status.is_paused_by_schedule()
    {
        row.reason.get_or_insert(format!(
            "waiting for {} to connect and fetch {}",
            def.partner,
            count(depth, "message")
        ));
    }
    row
}

fn describe_blocker(blocker: Blocker, snapshot: &Snapshot) -> BlockerStatus {
    let queues = &snapshot.config.queues;
    let names = match blocker {
        Blocker::Exit => Vec::new(),
        Blocker::DeadLetterQueue => Vec::from_iter(queues.dead_letter.clone()),
        Blocker::Destination(to) => {
            let targets = to.and_then(|to| queues.resolve(&to).ok()).unwrap_or_default();
            targets
                .into_iter()
                .flat_map(|target| target.via.into_iter().chain([target.queue]))
                .collect()
        }
    };
    BlockerStatus { queues: names.iter().map(Name::to_string).collect() }
}

fn placeholder_row(placeholder: &PatternPlaceholder, summary: &Summary) -> ChannelStatus {
    let name = placeholder.template.name();
    let mut row = ChannelStatus {
        partner: placeholder.template.partners(),
        transmission_queue: None,
        ..placeholder.status.row()
    };
    if summary.stops.is_stopped(&ChannelKey { name: name.clone(), partner: None }) {
        row.state = ChannelState::Stopped;
        row.reason = Some(format!(
            "the channel was stopped by an operator; to start it, run `xmitq channel start {name}`"
        ));
    }
    row
}

/// A partner usually has a channel in each direction, and one warning about its clock is enough.
fn skew_warnings(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let by_partner: BTreeMap<_, _> = snapshot
        .channels
        .iter()
        .filter_map(|channel| Some((channel.def().partner.clone(), channel.status.skew_warning()?)))
        .collect();
    by_partner.into_values()
}

fn stranded_warning(StrandedStatus { queue, in_doubt, partner, .. }: &StrandedStatus) -> String {
    let partner = partner.as_ref().map_or("the former partner", Name::as_str);
    format!(
        "transmission queue {queue} has {} in doubt, but no channel sends from it; define a \
         channel to {partner} again, and it will find out automatically what was delivered; or \
         decide yourself with `xmitq channel resolve {queue}`",
        count(*in_doubt, "message")
    )
}
