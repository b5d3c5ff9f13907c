//! Putters at LONDON and a reader at PARIS, which go on whatever befalls the agents, and the
//! judgement of what they saw.

use super::*;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;

/// Each has a putter. The first sends long streams, and the second a few messages at a time.
const LANES: [Lane; 2] = [Lane { priority: "4", most: 1500 }, Lane { priority: "7", most: 3 }];
/// Putters wait at this, so that the disks need not be large.
const MAX_BACKLOG: usize = 10_000;

struct Lane {
    priority: &'static str,
    most: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Acknowledged,
    Unknown,
    Refused,
}

/// The lane and number of each message that one `get` wrote.
struct Reading {
    messages: Vec<(usize, usize)>,
    /// If not, they may come again.
    is_acknowledged: bool,
}

#[derive(Default)]
struct Shared {
    put: AtomicUsize,
    got: AtomicUsize,
    is_over: AtomicBool,
}

pub struct Load {
    shared: Arc<Shared>,
    putters: Vec<JoinHandle<Vec<Outcome>>>,
    reader: Option<JoinHandle<Vec<Reading>>>,
}

/// Some are large enough to be stored in files, and the rest go in rows.
fn body(lane: usize, n: usize) -> String {
    format!(
        "{lane} {n} {}",
        n.to_string().repeat(if n.is_multiple_of(499) { 25_000 } else { n % 20 })
    )
}

/// How many a put that has failed says are stored, and how many more may be.
pub fn stored_and_unknown(run: &Run) -> (usize, usize) {
    let after = |words| {
        let digits = |(_, rest): (_, &str)| rest.split([' ', ';', '\n']).next()?.parse().ok();
        run.err.split_once(words).map_or(0, |parts| digits(parts).expect(&run.err))
    };
    let counts = (after("put the first "), after("the next "));
    let certain = if run.err.contains("disk_full") { 1 } else { 3 };
    assert_eq!(run.code, Some(if counts.1 > 0 { 5 } else { certain }), "{}", run.err);
    counts
}

fn put(dir: &Path, lane: usize, numbers: Range<usize>) -> Vec<Outcome> {
    let lines: String = numbers.clone().map(|n| body(lane, n) + "\n").collect();
    let args = ["put", "INBOX@PARIS", "--lines", "--priority", LANES[lane].priority];
    let run = xmitq(dir, &args, lines.as_bytes());
    let (stored, unknown) =
        if run.code == Some(0) { (numbers.len(), 0) } else { stored_and_unknown(&run) };
    let mut outcomes =
        [vec![Outcome::Acknowledged; stored], vec![Outcome::Unknown; unknown]].concat();
    outcomes.resize(numbers.len(), Outcome::Refused);
    outcomes
}

fn keep_putting(dir: &Path, lane: usize, shared: &Shared) -> Vec<Outcome> {
    let (mut outcomes, mut rng) = (Vec::new(), fastrand::Rng::with_seed(lane as u64));
    while !shared.is_over.load(Relaxed) {
        let count = rng.usize(1..=LANES[lane].most);
        let more = put(dir, lane, outcomes.len()..outcomes.len() + count);
        let stored = more.iter().filter(|&&outcome| outcome == Outcome::Acknowledged).count();
        shared.put.fetch_add(stored, Relaxed);
        outcomes.extend(more);
        until("the backlog shrinks", || {
            shared.is_over.load(Relaxed)
                || shared.put.load(Relaxed) < shared.got.load(Relaxed) + MAX_BACKLOG
        });
    }
    outcomes
}

fn read(dir: &Path, how_many: &str) -> Reading {
    let run = xmitq(dir, &["get", "INBOX", "--lines", how_many], b"");
    // The agent outlives its disk by a moment.
    let has_no_disk = run.err.contains("Input/output error");
    assert!(has_no_disk || matches!(run.code, Some(0 | 3..=5)), "{}", run.err);
    let parse = |line: &str| {
        let mut numbers = line.split(' ').map(|word| word.parse().unwrap());
        let (lane, n) = (numbers.next().unwrap(), numbers.next().unwrap());
        assert!(line == body(lane, n), "message {n} of lane {lane} has changed");
        (lane, n)
    };
    let messages = str::from_utf8(&run.out).unwrap().lines().map(parse).collect();
    Reading { messages, is_acknowledged: run.code == Some(0) }
}

fn keep_reading(dir: &Path, shared: &Shared) -> Vec<Reading> {
    let mut readings = Vec::new();
    while !shared.is_over.load(Relaxed) {
        let reading = read(dir, "--count=2000");
        shared.got.fetch_add(reading.messages.len(), Relaxed);
        readings.push(reading);
    }
    readings
}

/// The numbers of one lane as they came. A repeat passes only where it follows on a `get` that wrote
/// the same messages and then lost its agent.
fn arrivals(readings: &[Reading], lane: usize) -> Vec<usize> {
    let (mut all, mut settled) = (Vec::new(), 0);
    for reading in readings {
        let got: Vec<_> = reading.messages.iter().filter(|m| m.0 == lane).map(|m| m.1).collect();
        let Some(first) = got.first() else { continue };
        let start =
            all[settled..].iter().position(|n| n == first).map_or(all.len(), |at| settled + at);
        let again = (all.len() - start).min(got.len());
        assert!(
            all[start..start + again] == got[..again],
            "lane {lane} differs on a second reading"
        );
        all.extend(&got[again..]);
        settled = if reading.is_acknowledged { start + got.len() } else { start };
    }
    all
}

fn judge(lane: usize, outcomes: &[Outcome], arrived: &[usize]) {
    let disorder = arrived.windows(2).find(|pair| pair[0] >= pair[1]);
    assert_eq!(disorder, None, "lane {lane} has a repeat, or is out of order");
    for (n, outcome) in outcomes.iter().enumerate() {
        match (outcome, arrived.binary_search(&n).is_ok()) {
            (Outcome::Acknowledged, false) => panic!("message {n} of lane {lane} is lost"),
            (Outcome::Refused, true) => {
                panic!("message {n} of lane {lane} was refused, and has come")
            }
            _ => {}
        }
    }
}

impl Load {
    pub fn on(pair: &Pair) -> Self {
        let shared = Arc::<Shared>::default();
        let putter = |lane| {
            let (dir, shared) = (pair.london.dir.clone(), shared.clone());
            std::thread::spawn(move || keep_putting(&dir, lane, &shared))
        };
        let (putters, dir, reader) =
            ((0..LANES.len()).map(putter).collect(), pair.paris.dir.clone(), shared.clone());
        Self {
            shared,
            putters,
            reader: Some(std::thread::spawn(move || keep_reading(&dir, &reader))),
        }
    }

    /// Waits until more messages have been put, and more have been got.
    pub fn await_flow(&self) {
        for count in [&self.shared.put, &self.shared.got] {
            let before = count.load(Relaxed);
            until("messages flow", || {
                let mut ended = self.putters.iter().map(JoinHandle::is_finished);
                assert!(
                    !ended.any(|ended| ended) && !self.reader.iter().any(JoinHandle::is_finished)
                );
                count.load(Relaxed) > before
            });
        }
    }

    /// Lets the queues drain, checks the promise, and returns a sentence of figures.
    pub fn judge(mut self, pair: &Pair) -> String {
        self.shared.is_over.store(true, Relaxed);
        let lanes: Vec<_> = self.putters.drain(..).map(|putter| putter.join().unwrap()).collect();
        let mut readings = self.reader.take().unwrap().join().unwrap();
        pair.london.await_depth("PARIS", 0);
        readings.push(read(&pair.paris.dir, "--all"));
        for (lane, outcomes) in lanes.iter().enumerate() {
            judge(lane, outcomes, &arrivals(&readings, lane));
        }
        let [acknowledged, unknown] = [Outcome::Acknowledged, Outcome::Unknown]
            .map(|wanted| lanes.iter().flatten().filter(|&&outcome| outcome == wanted).count());
        format!(
            "{acknowledged} acknowledged puts arrived once and in order; {unknown} had no answer"
        )
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}

#[test]
fn the_judgement_can_fail() {
    let passes = |readings: &[(&[usize], bool)]| {
        let reading = |&(numbers, is_acknowledged): &(&[usize], bool)| Reading {
            messages: numbers.iter().map(|&n| (0, n)).collect(),
            is_acknowledged,
        };
        let readings: Vec<_> = readings.iter().map(reading).collect();
        let outcomes =
            [Outcome::Acknowledged, Outcome::Acknowledged, Outcome::Unknown, Outcome::Refused];
        std::panic::catch_unwind(|| judge(0, &outcomes, &arrivals(&readings, 0))).is_ok()
    };
    assert!(passes(&[(&[0, 1], true)]) && passes(&[(&[0, 1], false), (&[1, 2], true)]));
    assert!(!passes(&[(&[0, 2], true)]), "lost");
    assert!(!passes(&[(&[1, 0], true)]), "reordered");
    assert!(!passes(&[(&[0, 1], true), (&[1], true)]), "repeated");
    assert!(!passes(&[(&[0, 1, 3], true)]), "refused");
}
