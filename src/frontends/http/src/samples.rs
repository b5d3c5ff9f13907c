//! Samples the depths and rates of the last hour.
//!
//! With the samples, a console that has just been opened can show how a problem began. The samples
//! are kept in memory, and are taken only while the configuration has an `[http]`.

use async_trait::async_trait;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::config::Protocol;
use xmitq_core::wire::status::Status;
use xmitq_platform::wall_clock;
use xmitq_runtime::{Activation, Agent, AgentError, Service, Snapshot};

const INTERVAL: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 720;
/// The most figures of each kind in one sample, so that a hub's history stays small. The largest
/// are kept.
pub const MAX_FIGURES: usize = 100;

#[derive(Default)]
pub struct Sampler(Mutex<VecDeque<StoredSample>>);

/// A sample is kept as JSON text, which takes far less memory than its maps.
struct StoredSample {
    time: u64,
    json: Arc<RawValue>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Samples {
    /// The number of seconds between samples.
    interval_s: u64,
    #[cfg_attr(test, schema(value_type = Vec<Sample>))]
    samples: Vec<Arc<RawValue>>,
}

/// The queue depths and message rates at one moment.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct Sample {
    /// When the sample was taken, in milliseconds since 1970 (Unix time).
    time: u64,
    /// The number of messages on each queue, by queue name.
    depths: BTreeMap<String, f64>,
    /// The messages that arrived per second, by queue name.
    arrivals: BTreeMap<String, f64>,
    /// The messages that each channel moved per second. Each key is the channel name, a space and
    /// the partner name.
    moved: BTreeMap<String, f64>,
    /// If true, every value that the sample omits is zero. If false, the sample also omits the
    /// smallest values, to limit its size.
    complete: bool,
}

/// A number for each queue, or for each channel and partner.
type Figures = BTreeMap<String, f64>;

/// The running totals that rates are calculated from.
struct Counters {
    read_at: Instant,
    arrivals: Figures,
    moved: Figures,
}

impl Sampler {
    fn lock(&self) -> MutexGuard<'_, VecDeque<StoredSample>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the samples that are later than `time`, oldest first.
    pub fn samples_after(&self, time: u64) -> Samples {
        let stored = self.lock();
        let later = stored.iter().filter(|sample| sample.time > time);
        let samples = later.map(|sample| sample.json.clone()).collect();
        Samples { interval_s: INTERVAL.as_secs(), samples }
    }

    fn add(&self, time: u64, sample: &impl Serialize) {
        // Serializing fails only for a map whose keys are not text, and a sample has none.
        let Ok(json) = to_raw_value(sample) else { return };
        let mut samples = self.lock();
        // The clock may have been set back.
        samples.retain(|sample| sample.time < time);
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(StoredSample { time, json: json.into() });
    }
}

#[async_trait]
impl Service for Sampler {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::spawning(keep_sampling(self, agent.clone())))
    }
}

async fn keep_sampling(history: Arc<Sampler>, agent: Arc<Agent>) {
    let has_http =
        |snapshot: &Arc<Snapshot>| snapshot.config.listeners.contains_key(&Protocol::Http);
    let mut reloads = agent.watch_snapshot();
    let mut previous = None;
    while reloads.wait_for(has_http).await.is_ok() {
        let status = xmitq_admin::status(&agent).await;
        if status.store_open {
            let current = Counters::new(&status);
            let before = previous.as_ref().unwrap_or(&current);
            let sample = Sample::new(wall_clock(), &status, before, &current);
            history.add(sample.time, &sample);
            previous = Some(current);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Counters {
    fn new(Status { queues, channels, .. }: &Status) -> Self {
        let arrivals = queues.iter().map(|queue| (queue.name.clone(), queue.arrivals as f64));
        let moved = channels.iter().map(|channel| {
            (format!("{} {}", channel.name, channel.partner), channel.messages as f64)
        });
        Self { read_at: Instant::now(), arrivals: arrivals.collect(), moved: moved.collect() }
    }
}

impl Sample {
    fn new(time: u64, status: &Status, before: &Counters, now: &Counters) -> Self {
        let seconds = (now.read_at - before.read_at).as_secs_f64().max(1.0);
        let depths = status.queues.iter().map(|queue| (queue.name.clone(), queue.depth as f64));
        let (depths, has_all_depths) = largest(depths.collect());
        let (arrivals, has_all_arrivals) = largest(rates(&before.arrivals, &now.arrivals, seconds));
        let (moved, has_all_moved) = largest(rates(&before.moved, &now.moved, seconds));
        let complete = has_all_depths && has_all_arrivals && has_all_moved;
        Self { time, depths, arrivals, moved, complete }
    }
}

/// Returns how much each counter has grown per second, to two decimal places.
fn rates(before: &Figures, now: &Figures, seconds: f64) -> Figures {
    let mut rates = Figures::new();
    for (name, &count) in now {
        // A counter that has fallen has started again from zero.
        let start = before.get(name).copied().filter(|&earlier| earlier <= count).unwrap_or(0.0);
        rates.insert(name.clone(), ((count - start) / seconds * 100.0).round() / 100.0);
    }
    rates
}

/// Returns the [`MAX_FIGURES`] largest figures above zero, and whether only zeros were omitted.
fn largest(figures: Figures) -> (Figures, bool) {
    let mut positive: Vec<_> = figures.into_iter().filter(|(_, figure)| *figure > 0.0).collect();
    positive.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let is_complete = positive.len() <= MAX_FIGURES;
    (positive.into_iter().take(MAX_FIGURES).collect(), is_complete)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(pairs: &[(&str, f64)]) -> Figures {
        pairs.iter().map(|&(name, figure)| (name.into(), figure)).collect()
    }

    #[test]
    fn a_counter_that_starts_again_gives_no_negative_rate() {
        let before = figures(&[("steady", 10.0), ("reset", 500.0), ("gone", 1.0)]);
        let now = figures(&[("steady", 60.0), ("reset", 5.0), ("new", 1.0)]);
        assert_eq!(
            rates(&before, &now, 5.0),
            figures(&[("steady", 10.0), ("reset", 1.0), ("new", 0.2)])
        );
    }

    #[test]
    fn memory_is_bounded_and_a_sample_says_when_it_is_partial() {
        let many = |count: usize| (0..=count).map(|n| (n.to_string(), n as f64)).collect();
        assert!(largest(many(MAX_FIGURES)).1);
        let (kept, is_complete) = largest(many(MAX_FIGURES + 1));
        assert!(!is_complete && kept.len() == MAX_FIGURES && !kept.contains_key("1"));

        let history = Sampler::default();
        for time in 1..=1000 {
            history.add(time, &time);
        }
        assert_eq!(history.lock().len(), MAX_SAMPLES);
        history.add(999, &0);
        let json = serde_json::to_string(&history.samples_after(997)).unwrap();
        assert_eq!(json, r#"{"interval_s":5,"samples":[998,0]}"#);
    }
}
