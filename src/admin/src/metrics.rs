//! The status as metrics for Prometheus. Alerts depend on these names;
//! `docs/reference/monitoring.md` lists them.

use crate::status;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;
use xmitq_core::wire::files::FilesStatus;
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
    ("store_open", Gauge, "1 if the store is open and responding, otherwise 0.", |row| flag(row.store_open)),
    ("standby", Gauge, "1 if this agent is a healthy standby while another agent with the same name is active, otherwise 0.", |row| flag(row.standby.is_some())),
    ("disk_free_bytes", Gauge, "Free space on the disk that contains the store, in bytes.", |row| number(row.disk_free?)),
    ("warnings", Gauge, "Number of warnings that xmitq status shows.", |row| number(row.warnings.len() as u64)),
    ("dead_letters", Gauge, "Number of messages on the dead-letter queue.", |row| row.store_open.then(|| row.dead_letters() as f64)),
];

#[rustfmt::skip]
const FILES: &[Metric<FilesStatus>] = &[
    ("files_sending", Gauge, "Number of files that are being sent, or are waiting to be sent or confirmed, counted once for each destination.", |row| number(row.sending)),
    ("files_receiving", Gauge, "Number of files that have partly arrived.", |row| number(row.receiving)),
    ("files_failed", Gauge, "Number of files that the agent has failed to send, and has not sent since.", |row| number(row.failed)),
    ("files_left_bytes", Gauge, "Bytes of the files being sent that have not been confirmed yet.", |row| number(row.bytes_left)),
    ("files_sent", Counter, "Number of files that their destinations have confirmed.", |row| number(row.sent)),
    ("files_sent_bytes", Counter, "Total size of the files that their destinations have confirmed, in bytes.", |row| number(row.sent_bytes)),
    ("files_received", Counter, "Number of files that the agent has received.", |row| number(row.received)),
    ("files_received_bytes", Counter, "Total size of the files that the agent has received, in bytes.", |row| number(row.received_bytes)),
    ("files_failures", Counter, "Number of attempts to send or receive a file that have failed.", |row| number(row.failures)),
];

#[rustfmt::skip]
const QUEUE: &[Metric<QueueStatus>] = &[
    ("queue_depth", Gauge, "Number of messages on the queue.", |row| number(row.depth)),
    ("queue_max_depth", Gauge, "Maximum number of messages on the queue (max_depth), if a limit is set.", |row| number(row.max_depth?)),
    ("queue_oldest_age_seconds", Gauge, "Seconds since the oldest message arrived on the queue; 0 if the queue is empty.", |row| row.oldest_age_s.or(Some(0.0))),
    ("queue_consumers", Gauge, "Number of programs and channels that consume from the queue.", |row| number(row.consumers)),
    ("queue_put_inhibited", Gauge, "1 if puts to the queue are inhibited, otherwise 0.", |row| flag(row.put_inhibited)),
    ("queue_get_inhibited", Gauge, "1 if gets from the queue are inhibited, otherwise 0.", |row| flag(row.get_inhibited)),
    ("queue_arrivals", Counter, "Number of messages that have arrived on the queue.", |row| number(row.arrivals)),
    ("queue_departures", Counter, "Number of messages that have left the queue, for any reason.", |row| number(row.departures)),
    ("queue_dropped", Counter, "Number of non-persistent messages that the queue has lost, either when the agent last restarted or when a connection broke after that restart.", |row| number(row.dropped)),
];

#[rustfmt::skip]
const SUBSCRIPTION: &[Metric<SubscriptionStatus>] = &[
    ("subscription_depth", Gauge, "Number of messages waiting on the durable subscription.", |row| number(row.depth?)),
    ("subscription_oldest_age_seconds", Gauge, "Seconds since the oldest waiting message arrived on the durable subscription; 0 if there are no messages.", |row| row.oldest_age_s.or(Some(0.0))),
];

#[rustfmt::skip]
const CHANNEL: &[Metric<ChannelStatus>] = &[
    ("channel_well", Gauge, "1 if the channel is healthy (running or idle); 0 if xmitq status shows a reason why it is not healthy.", |row| flag(row.reason.is_none())),
    ("channel_messages", Counter, "Number of messages that the channel has transferred.", |row| number(row.messages)),
    ("channel_bytes", Counter, "Total size of the message bodies that the channel has transferred, in bytes.", |row| number(row.bytes)),
    ("channel_reconnections", Counter, "Number of times that the channel has reconnected after its first connection.", |row| number(row.reconnections)),
    ("channel_wire_bytes_per_second", Gauge, "Bytes per second that have recently crossed in the direction of the messages, after exits.", |row| number(row.bytes_per_s?)),
    ("channel_round_trip_seconds", Gauge, "Round-trip time of the network between the two agents, in seconds.", |row| row.round_trip_s),
    ("channel_backlog_seconds", Gauge, "Estimated seconds that the waiting messages need to cross at the current rate, while messages are moving.", |row| row.backlog_s),
    ("channel_waiting", Gauge, "1 if a schedule makes some or all of the channel's messages wait, otherwise 0.", |row| flag(row.waiting.is_some())),
    ("channel_connections", Gauge, "Number of clients connected to the client channel.", |row| number(row.connections?)),
];

/// This is separate from `CHANNEL`, since the count is known only while the store is open.
#[rustfmt::skip]
const IN_DOUBT: &[Metric<ChannelStatus>] = &[
    ("channel_in_doubt", Gauge, "Number of messages that were sent but that the partner has not yet confirmed.", |row| number(row.in_doubt)),
];

#[rustfmt::skip]
const EXIT: &[Metric<ExitCounters>] = &[
    ("exit_calls", Counter, "Number of calls to the exit.", |row| number(row.calls)),
    ("exit_seconds", Counter, "Total time that the channel has waited for the exit, in seconds.", |row| Some(row.seconds)),
    ("exit_failures", Counter, "Number of calls in which the exit crashed, stopped responding, or closed the channel.", |row| number(row.failures)),
    ("exit_rejections", Counter, "Number of messages that the exit has rejected, plus the number of connections that it has refused.", |row| number(row.rejections)),
];

#[rustfmt::skip]
const LISTENER: &[Metric<ListenerStatus>] = &[
    ("listener_well", Gauge, "1 if the listener can accept more clients; 0 if it has reached max_connections.", |row| flag(row.reason.is_none())),
    ("listener_connections", Gauge, "Number of authenticated clients connected to the listener.", |row| number(row.connections)),
    ("listener_messages", Counter, "Number of messages that the listener's clients have sent and received.", |row| number(row.messages)),
    ("listener_bytes", Counter, "Total size of the message bodies that the listener's clients have sent and received, in bytes.", |row| number(row.bytes)),
];

#[rustfmt::skip]
const EXPIRY: &[Metric<u64>] = &[
    ("certificate_expiry_timestamp_seconds", Gauge, "Unix time at which the certificate expires, or at which the revocation list is due for an update.", |ms| number(ms / 1000)),
];

const STATE: &[Metric<bool>] = &[(
    "channel_state",
    Gauge,
    "1 if the channel is in the state given by the state label, otherwise 0.",
    |&is_set| flag(is_set),
)];
const INFO: &[Metric<()>] =
    &[("info", Gauge, "Always 1; the labels give the agent's name and version.", |()| number(1))];

/// Returns the metrics in Prometheus's text format.
pub async fn render(agent: &Agent) -> String {
    let scrape = Scrape { status: status(agent).await, expiries: expiries(&agent.snapshot()) };
    let mut registry = Registry::with_prefix("xmitq");
    let mut text = String::new();
    let help = "Time taken to write and sync a commit to the store, in seconds";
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
        write(out, FILES, [(Vec::new(), &status.files)])?;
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

/// Queues that last no longer than a connection are omitted, since each would be a new series.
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
