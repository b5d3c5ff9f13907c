//! The status as metrics for Prometheus. Alerts depend on these names; `docs/monitoring.md` lists them.

use crate::status;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;
use xmitq_core::wire::status::{
    ChannelState, ChannelStatus, ExitCounters, ListenerStatus, QueueStatus, Status,
    SubscriptionStatus,
};
use xmitq_runtime::{Agent, Snapshot};

type Labels<'a> = Vec<(&'static str, &'a str)>;
/// A metric has a name, a type, a help text and a function that reads it from a row of the status.
/// A counter's name gains `_total`.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);

fn number(n: u64) -> Option<f64> {
    Some(n as f64)
}

fn flag(is_set: bool) -> Option<f64> {
    number(is_set.into())
}

#[rustfmt::skip]
const AGENT: &[Metric<Status>] = &[
    ("store_open", Gauge, "Whether the store is open and answers.", |row| flag(row.store_open)),
    ("standby", Gauge, "Whether the agent is well, and waits while another of its name is active.", |row| flag(row.standby.is_some())),
    ("disk_free_bytes", Gauge, "Free space on the disk of the store.", |row| number(row.disk_free?)),
    ("warnings", Gauge, "Warnings in the status.", |row| number(row.warnings.len() as u64)),
    ("dead_letters", Gauge, "Messages on the dead-letter queue.", |row| row.store_open.then(|| row.dead_letters() as f64)),
];

#[rustfmt::skip]
const QUEUE: &[Metric<QueueStatus>] = &[
    ("queue_depth", Gauge, "Messages on the queue.", |row| number(row.depth)),
    ("queue_max_depth", Gauge, "The max_depth of the queue, if it has one.", |row| number(row.max_depth?)),
    ("queue_oldest_age_seconds", Gauge, "Since the oldest message came onto the queue; 0 if it is empty.", |row| row.oldest_age_s.or(Some(0.0))),
    ("queue_consumers", Gauge, "Programs and channels that read the queue.", |row| number(row.consumers)),
    ("queue_put_inhibited", Gauge, "Whether puts are inhibited.", |row| flag(row.put_inhibited)),
    ("queue_get_inhibited", Gauge, "Whether gets are inhibited.", |row| flag(row.get_inhibited)),
    ("queue_arrivals", Counter, "Messages that have come onto the queue.", |row| number(row.arrivals)),
    ("queue_departures", Counter, "Messages that have left the queue, for any reason.", |row| number(row.departures)),
    ("queue_dropped", Counter, "Non-persistent messages lost to the last restart, or to a broken connection since.", |row| number(row.dropped)),
];

#[rustfmt::skip]
const SUBSCRIPTION: &[Metric<SubscriptionStatus>] = &[
    ("subscription_depth", Gauge, "Messages that wait on the durable subscription.", |row| number(row.depth?)),
    ("subscription_oldest_age_seconds", Gauge, "Since the oldest of them came; 0 if there is none.", |row| row.oldest_age_s.or(Some(0.0))),
];

#[rustfmt::skip]
const CHANNEL: &[Metric<ChannelStatus>] = &[
    ("channel_well", Gauge, "Whether the channel is running or idle with no trouble.", |row| flag(row.reason.is_none())),
    ("channel_messages", Counter, "Messages that the channel has moved.", |row| number(row.messages)),
    ("channel_bytes", Counter, "Bytes of those messages.", |row| number(row.bytes)),
    ("channel_reconnections", Counter, "Connections after the first.", |row| number(row.reconnections)),
    ("channel_connections", Gauge, "Programs that are connected to the client channel.", |row| number(row.connections?)),
];

/// This is separate from `CHANNEL`, since the count is known only while the store is open.
#[rustfmt::skip]
const IN_DOUBT: &[Metric<ChannelStatus>] = &[
    ("channel_in_doubt", Gauge, "Messages that were sent and are not confirmed.", |row| number(row.in_doubt)),
];

#[rustfmt::skip]
const EXIT: &[Metric<ExitCounters>] = &[
    ("exit_calls", Counter, "Calls of the exit.", |row| number(row.calls)),
    ("exit_seconds", Counter, "Time that the channel has waited for the exit.", |row| Some(row.seconds)),
    ("exit_failures", Counter, "Calls in which the exit crashed, hung or closed the channel.", |row| number(row.failures)),
    ("exit_rejections", Counter, "Messages and connections that the exit has turned away.", |row| number(row.rejections)),
];

#[rustfmt::skip]
const LISTENER: &[Metric<ListenerStatus>] = &[
    ("listener_well", Gauge, "Whether the listener takes more callers.", |row| flag(row.reason.is_none())),
    ("listener_connections", Gauge, "Known callers that are connected.", |row| number(row.connections)),
    ("listener_messages", Counter, "Messages that callers have sent and been sent.", |row| number(row.messages)),
    ("listener_bytes", Counter, "Bytes of their bodies.", |row| number(row.bytes)),
];

#[rustfmt::skip]
const EXPIRY: &[Metric<u64>] = &[
    ("certificate_expiry_timestamp_seconds", Gauge, "When the certificate expires, or the revocation list is due.", |ms| number(ms / 1000)),
];

const STATE: &[Metric<bool>] =
    &[("channel_state", Gauge, "Whether the channel is in this state.", |&is_set| flag(is_set))];
const INFO: &[Metric<()>] =
    &[("info", Gauge, "The name and the version of the agent.", |()| number(1))];

/// Returns the metrics in Prometheus's text format.
pub async fn render(agent: &Agent) -> String {
    let scrape = Scrape { status: status(agent).await, expiries: expiries(&agent.snapshot()) };
    let mut registry = Registry::with_prefix("xmitq");
    let mut text = String::new();
    let help = "Time to write and sync a commit";
    registry.register("store_sync_seconds", help, agent.store.sync_times());
    registry.register_collector(Box::new(scrape));
    // Writing to a string does not fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

#[derive(Debug)]
struct Scrape {
    status: Status,
    /// This maps each certificate's role and name to its expiry, in milliseconds since 1970.
    expiries: BTreeMap<(&'static str, String), u64>,
}

/// If two certificates share a role and a name, the earlier expiry counts.
fn expiries(snapshot: &Snapshot) -> BTreeMap<(&'static str, String), u64> {
    let own =
        snapshot.certificates.validities().map(|term| ((term.role(), term.name.clone()), term.end));
    let partners = snapshot.channels.iter().filter_map(|channel| {
        Some((("partner", channel.def().partner.to_string()), channel.status.certificate_expiry()?))
    });
    let mut all = BTreeMap::new();
    for (key, end) in own.chain(partners) {
        all.entry(key).and_modify(|known| *known = end.min(*known)).or_insert(end);
    }
    all
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let status = &self.status;
        let out = &mut out;
        write(
            out,
            INFO,
            [(vec![("manager", &*status.name), ("version", env!("CARGO_PKG_VERSION"))], &())],
        )?;
        write(out, AGENT, [(Vec::new(), status)])?;
        write_queues(out, status)?;
        write_channels(out, status)?;
        write(
            out,
            LISTENER,
            status.listeners.iter().map(|row| (vec![("protocol", &*row.protocol)], row)),
        )?;
        let expiries = self.expiries.iter();
        write(
            out,
            EXPIRY,
            expiries.map(|((role, name), end)| (vec![("role", *role), ("name", name)], end)),
        )
    }
}

/// Queues that last no longer than a connection are left out, since each would be a new series.
fn write_queues(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let queues = status
        .queues
        .iter()
        .filter(|row| ["local", "transmission", "retained"].contains(&&*row.kind));
    write(out, QUEUE, queues.map(|row| (vec![("queue", &*row.name), ("type", &row.kind)], row)))?;
    let durable = status.subscriptions.iter().filter(|row| row.kind.starts_with("durable"));
    write(out, SUBSCRIPTION, durable.map(|row| (vec![("subscription", &*row.name)], row)))
}

fn write_channels(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let channels = || status.channels.iter().map(|row| (labels(row, &[]), row));
    write(out, CHANNEL, channels())?;
    write(out, IN_DOUBT, channels().filter(|_| status.store_open))?;
    let states = status.channels.iter().flat_map(|row| {
        ChannelState::ALL.map(|state| {
            (
                labels(row, &[("state", state.as_str())]),
                if state == row.state { &true } else { &false },
            )
        })
    });
    write(out, STATE, states)?;
    // One exit may appear twice in a list, so its place is a label too.
    let max_exit_count = status.channels.iter().map(|row| row.exits.len()).max().unwrap_or(0);
    let places: Vec<_> = (1..=max_exit_count).map(|place| place.to_string()).collect();
    let exits = status.channels.iter().flat_map(|row| {
        row.exits.iter().zip(&places).map(|(exit, place)| {
            (
                labels(row, &[("exit", &exit.name), ("kind", &exit.kind), ("place", place)]),
                &exit.counters,
            )
        })
    });
    write(out, EXIT, exits)
}

fn labels<'a>(channel: &'a ChannelStatus, more: &[(&'static str, &'a str)]) -> Labels<'a> {
    [&[("channel", &*channel.name), ("partner", &channel.partner), ("type", &channel.kind)], more]
        .concat()
}

fn write<'a, T: 'a>(
    out: &mut DescriptorEncoder,
    metrics: &[Metric<T>],
    rows: impl IntoIterator<Item = (Labels<'a>, &'a T)>,
) -> fmt::Result {
    let rows = Vec::from_iter(rows);
    for &(name, kind, help, read) in metrics {
        let mut family = out.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in rows.iter().filter_map(|(labels, row)| Some((labels, read(row)?))) {
            let mut series = family.encode_family(labels)?;
            match kind {
                Counter => ConstCounter::new(value).encode(series)?,
                _ => series.encode_gauge(&value)?,
            }
        }
    }
    Ok(())
}
