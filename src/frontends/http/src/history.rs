//! The last hour of depths and rates, so that a console that has just been opened can show how a
//! trouble began. It is kept in memory, and only while there is an `[http]`.

use async_trait::async_trait;
use serde_json::{Value, json};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::config::Protocol;
use xmitq_core::message::text::joined;
use xmitq_core::wire::status::Status;
use xmitq_platform::wall_clock;
use xmitq_runtime::{Activation, Agent, AgentError, Service};

const INTERVAL: Duration = Duration::from_secs(5);
const SAMPLES: usize = 720;
/// Of each kind in one sample, so that a hub's history stays small. The largest are kept.
const MAX_FIGURES: usize = 100;

/// Each sample with its time, as JSON.
#[derive(Default)]
pub struct History(Mutex<VecDeque<(u64, Box<str>)>>);

type Figures = BTreeMap<String, f64>;

/// The counts that rates are made from.
struct Counts {
    at: Instant,
    arrivals: Figures,
    moved: Figures,
}

impl History {
    fn samples(&self) -> MutexGuard<'_, VecDeque<(u64, Box<str>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn json(&self, after: u64) -> String {
        let samples = self.samples();
        let later = samples.iter().filter(|(time, _)| *time > after).map(|(_, sample)| sample);
        format!(r#"{{"interval_s":{},"samples":[{}]}}"#, INTERVAL.as_secs(), joined(later, ","))
    }

    fn add(&self, time: u64, sample: &Value) {
        let mut samples = self.samples();
        // The clock may have been set back.
        samples.retain(|(earlier, _)| *earlier < time);
        if samples.len() == SAMPLES {
            samples.pop_front();
        }
        samples.push_back((time, sample.to_string().into()));
    }
}

#[async_trait]
impl Service for History {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::spawning(keep_sampling(self, agent.clone())))
    }
}

async fn keep_sampling(history: Arc<History>, agent: Arc<Agent>) {
    let (mut reloads, mut last) = (agent.watch_snapshot(), None::<Counts>);
    while reloads.wait_for(|it| it.config.listeners.contains_key(&Protocol::Http)).await.is_ok() {
        let status = xmitq_admin::status(&agent).await;
        let (counts, time) = (Counts::of(&status), wall_clock());
        if status.store_open {
            let before = last.as_ref().unwrap_or(&counts);
            history.add(time, &sample(time, &status, before, &counts));
            last = Some(counts);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Counts {
    fn of(Status { queues, channels, .. }: &Status) -> Self {
        let moved =
            channels.iter().map(|it| (format!("{} {}", it.name, it.partner), it.messages as f64));
        let arrivals = queues.iter().map(|it| (it.name.clone(), it.arrivals as f64));
        Self { at: Instant::now(), arrivals: arrivals.collect(), moved: moved.collect() }
    }
}

fn sample(time: u64, status: &Status, before: &Counts, now: &Counts) -> Value {
    let seconds = (now.at - before.at).as_secs_f64().max(1.0);
    let depths = status.queues.iter().map(|it| (it.name.clone(), it.depth as f64)).collect();
    let all = [
        depths,
        rates(&before.arrivals, &now.arrivals, seconds),
        rates(&before.moved, &now.moved, seconds),
    ];
    let [depths, arrivals, moved] = all.map(largest);
    let complete = depths.1 && arrivals.1 && moved.1;
    json!({ "time": time, "depths": depths.0, "arrivals": arrivals.0, "moved": moved.0, "complete": complete })
}

/// A count that has fallen has begun again.
fn rates(before: &Figures, now: &Figures, seconds: f64) -> Figures {
    let rate = |(name, &count): (&String, &f64)| {
        let added = count - before.get(name).filter(|&&was| was <= count).unwrap_or(&0.0);
        (name.clone(), (added / seconds * 100.0).round() / 100.0)
    };
    now.iter().map(rate).collect()
}

/// Without the zeros, and with whether those are all that is left out.
fn largest(figures: Figures) -> (Figures, bool) {
    let mut all: Vec<_> = figures.into_iter().filter(|(_, figure)| *figure > 0.0).collect();
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    let is_whole = all.len() <= MAX_FIGURES;
    (all.into_iter().take(MAX_FIGURES).collect(), is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(all: &[(&str, f64)]) -> Figures {
        all.iter().map(|&(name, figure)| (name.into(), figure)).collect()
    }

    #[test]
    fn a_count_that_begins_again_gives_no_negative_rate() {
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
        let (kept, is_whole) = largest(many(MAX_FIGURES + 1));
        assert!(!is_whole && kept.len() == MAX_FIGURES && !kept.contains_key("1"));

        let history = History::default();
        (1..=1000).for_each(|time| history.add(time, &time.into()));
        assert_eq!(history.samples().len(), SAMPLES);
        history.add(999, &0.into());
        assert_eq!(history.json(997), r#"{"interval_s":5,"samples":[998,0]}"#);
    }
}
