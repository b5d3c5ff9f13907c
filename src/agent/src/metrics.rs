//! The status as metrics for Prometheus. Alerts depend on these names; `docs/monitoring.md` lists them.

use super::current::Current;
use super::{Shared, status};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;
use xmitq_core::wire::status::{
    ChannelState, ChannelStatus, Effort, ListenerStatus, QueueStatus, Status, SubscriptionStatus,
};

type Labels<'a> = Vec<(&'static str, &'a str)>;
/// A name, its type, its help, and how to read it off a row. A counter's name gains `_total`.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);

fn whole(n: u64) -> Option<f64> {
    Some(n as f64)
}

fn flag(is_set: bool) -> Option<f64> {
    whole(is_set.into())
}

#[rustfmt::skip]
const AGENT: &[Metric<Status>] = &[
    ("store_open", Gauge, "Whether the store is open and answers.", |it| flag(it.store_open)),
    ("standby", Gauge, "Whether the agent is well, and waits while another of its name is active.", |it| flag(it.standby.is_some())),
    ("disk_free_bytes", Gauge, "Free space on the disk of the store.", |it| whole(it.disk_free?)),
    ("warnings", Gauge, "Warnings in the status.", |it| whole(it.warnings.len() as u64)),
    ("dead_letters", Gauge, "Messages on the dead-letter queue.", |it| it.store_open.then(|| it.dead_letters() as f64)),
];

#[rustfmt::skip]
const QUEUE: &[Metric<QueueStatus>] = &[
    ("queue_depth", Gauge, "Messages on the queue.", |it| whole(it.depth)),
    ("queue_max_depth", Gauge, "The max_depth of the queue, if it has one.", |it| whole(it.max_depth?)),
    ("queue_oldest_age_seconds", Gauge, "Since the oldest message came onto the queue; 0 if it is empty.", |it| it.oldest_age_s.or(Some(0.0))),
    ("queue_consumers", Gauge, "Programs and channels that read the queue.", |it| whole(it.consumers)),
    ("queue_put_inhibited", Gauge, "Whether puts are inhibited.", |it| flag(it.put_inhibited)),
    ("queue_get_inhibited", Gauge, "Whether gets are inhibited.", |it| flag(it.get_inhibited)),
    ("queue_arrivals", Counter, "Messages that have come onto the queue.", |it| whole(it.arrivals)),
    ("queue_departures", Counter, "Messages that have left the queue, for any reason.", |it| whole(it.departures)),
    ("queue_dropped", Counter, "Non-persistent messages lost to the last restart, or to a broken connection since.", |it| whole(it.dropped)),
];

#[rustfmt::skip]
const SUBSCRIPTION: &[Metric<SubscriptionStatus>] = &[
    ("subscription_depth", Gauge, "Messages that wait on the durable subscription.", |it| whole(it.depth?)),
    ("subscription_oldest_age_seconds", Gauge, "Since the oldest of them came; 0 if there is none.", |it| it.oldest_age_s.or(Some(0.0))),
];

#[rustfmt::skip]
const CHANNEL: &[Metric<ChannelStatus>] = &[
    ("channel_well", Gauge, "Whether the channel is running or idle with no trouble.", |it| flag(it.reason.is_none())),
    ("channel_messages", Counter, "Messages that the channel has moved.", |it| whole(it.messages)),
    ("channel_bytes", Counter, "Bytes of those messages.", |it| whole(it.bytes)),
    ("channel_reconnections", Counter, "Connections after the first.", |it| whole(it.reconnections)),
    ("channel_connections", Gauge, "Programs that are connected to the client channel.", |it| whole(it.connections?)),
];

/// Apart from the others, since only an open store knows it.
#[rustfmt::skip]
const DOUBT: &[Metric<ChannelStatus>] = &[
    ("channel_in_doubt", Gauge, "Messages that were sent and are not confirmed.", |it| whole(it.in_doubt)),
];

#[rustfmt::skip]
const EXIT: &[Metric<Effort>] = &[
    ("exit_calls", Counter, "Calls of the exit.", |it| whole(it.calls)),
    ("exit_seconds", Counter, "Time that the channel has waited for the exit.", |it| Some(it.seconds)),
    ("exit_failures", Counter, "Calls in which the exit crashed, hung or closed the channel.", |it| whole(it.failures)),
    ("exit_rejections", Counter, "Messages and connections that the exit has turned away.", |it| whole(it.rejections)),
];

#[rustfmt::skip]
const LISTENER: &[Metric<ListenerStatus>] = &[
    ("listener_well", Gauge, "Whether the listener takes more callers.", |it| flag(it.reason.is_none())),
    ("listener_connections", Gauge, "Known callers that are connected.", |it| whole(it.connections)),
    ("listener_messages", Counter, "Messages that callers have sent and been sent.", |it| whole(it.messages)),
    ("listener_bytes", Counter, "Bytes of their bodies.", |it| whole(it.bytes)),
];

#[rustfmt::skip]
const EXPIRY: &[Metric<u64>] = &[
    ("certificate_expiry_timestamp_seconds", Gauge, "When the certificate expires, or the revocation list is due.", |ms| whole(ms / 1000)),
];

const STATE: &[Metric<bool>] =
    &[("channel_state", Gauge, "Whether the channel is in this state.", |&it| flag(it))];
const INFO: &[Metric<()>] =
    &[("info", Gauge, "The name and the version of the agent.", |()| whole(1))];

pub async fn render(shared: &Shared) -> String {
    let scrape =
        Scrape { status: status::gather(shared).await, expiries: expiries(&shared.current()) };
    let (mut registry, mut text) = (Registry::with_prefix("xmitq"), String::new());
    let help = "Time to write and sync a commit";
    registry.register("store_sync_seconds", help, shared.storage.sync_times());
    registry.register_collector(Box::new(scrape));
    // Writing to a string does not fail.
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

#[derive(Debug)]
struct Scrape {
    status: Status,
    /// By role and name.
    expiries: BTreeMap<(&'static str, String), u64>,
}

/// Where two share a role and a name, the earlier counts.
fn expiries(current: &Current) -> BTreeMap<(&'static str, String), u64> {
    let own = current.certificates.terms().map(|term| ((term.role(), term.name.clone()), term.end));
    let partners = current.channels.iter().filter_map(|channel| {
        Some((("partner", channel.def().partner.to_string()), channel.board.expiry()?))
    });
    let mut all = BTreeMap::new();
    for (key, end) in own.chain(partners) {
        all.entry(key).and_modify(|known| *known = end.min(*known)).or_insert(end);
    }
    all
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (status, out) = (&self.status, &mut out);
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
            status.listeners.iter().map(|it| (vec![("protocol", &*it.protocol)], it)),
        )?;
        let expiries = self.expiries.iter();
        write(
            out,
            EXPIRY,
            expiries.map(|((role, name), end)| (vec![("role", *role), ("name", name)], end)),
        )
    }
}

/// What lasts no longer than a connection is left out, since each would be a new series.
fn write_queues(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let queues = status
        .queues
        .iter()
        .filter(|it| ["local", "transmission", "retained"].contains(&&*it.kind));
    write(out, QUEUE, queues.map(|it| (vec![("queue", &*it.name), ("type", &it.kind)], it)))?;
    let durable = status.subscriptions.iter().filter(|it| it.kind.starts_with("durable"));
    write(out, SUBSCRIPTION, durable.map(|it| (vec![("subscription", &*it.name)], it)))
}

fn write_channels(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let channels = || status.channels.iter().map(|it| (labels(it, &[]), it));
    write(out, CHANNEL, channels())?;
    write(out, DOUBT, channels().filter(|_| status.store_open))?;
    let states = status.channels.iter().flat_map(|it| {
        ChannelState::ALL.map(|state| {
            (labels(it, &[("state", state.word())]), if state == it.state { &true } else { &false })
        })
    });
    write(out, STATE, states)?;
    // One exit may stand twice in a list.
    let most = status.channels.iter().map(|it| it.exits.len()).max().unwrap_or(0);
    let places: Vec<_> = (1..=most).map(|place| place.to_string()).collect();
    let exits = status.channels.iter().flat_map(|it| {
        it.exits.iter().zip(&places).map(|(exit, place)| {
            (
                labels(it, &[("exit", &exit.name), ("kind", &exit.kind), ("place", place)]),
                &exit.effort,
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
