//! A steady load of producers at LONDON and a consumer at PARIS, and the check of what they saw.
//!
//! The load keeps going whatever happens to the agents.

use super::checks::until;
use super::command::{CommandResult, xmitq};
use super::pair::Pair;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;

/// Each lane has one producer. The first puts long streams, and the second a few messages at a
/// time.
const LANES: [Lane; 2] =
    [Lane { priority: "4", max_batch: 1500 }, Lane { priority: "7", max_batch: 3 }];
/// Producers wait once this many messages are unread, so that the disks need not be large.
const MAX_BACKLOG: usize = 10_000;

struct Lane {
    priority: &'static str,
    max_batch: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Acknowledged,
    Unknown,
    Refused,
}

/// The result of one `xmitq get`.
struct Get {
    /// The lane and the number of each message that the command wrote.
    messages: Vec<(usize, usize)>,
    /// If the command did not succeed, its messages may be delivered again.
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
    producers: Vec<JoinHandle<Vec<Outcome>>>,
    reader: Option<JoinHandle<Vec<Get>>>,
}

/// Some bodies are large enough to be stored in files, and the rest go in rows of the database.
fn body(lane: usize, n: usize) -> String {
    format!(
        "{lane} {n} {}",
        n.to_string().repeat(if n.is_multiple_of(499) { 25_000 } else { n % 20 })
    )
}

/// Reads the error of a failed `xmitq put`. Returns how many messages it says are stored, and how
/// many more may be.
pub fn stored_and_unknown(result: &CommandResult) -> (usize, usize) {
    let after = |words| {
        let digits = |(_, rest): (_, &str)| rest.split([' ', ';', '\n']).next()?.parse().ok();
        result.stderr.split_once(words).map_or(0, |parts| digits(parts).expect(&result.stderr))
    };
    let counts = (after("stored the first "), after("all of the next "));
    let certain = if result.stderr.contains("disk_full") { 1 } else { 3 };
    assert_eq!(result.code, Some(if counts.1 > 0 { 5 } else { certain }), "{}", result.stderr);
    counts
}

fn put(dir: &Path, lane: usize, numbers: Range<usize>) -> Vec<Outcome> {
    let lines: String = numbers.clone().map(|n| body(lane, n) + "\n").collect();
    let args = ["put", "INBOX@PARIS", "--lines", "--priority", LANES[lane].priority];
    let result = xmitq(dir, &args, lines.as_bytes());
    let (stored, unknown) =
        if result.code == Some(0) { (numbers.len(), 0) } else { stored_and_unknown(&result) };
    let mut outcomes =
        [vec![Outcome::Acknowledged; stored], vec![Outcome::Unknown; unknown]].concat();
    outcomes.resize(numbers.len(), Outcome::Refused);
    outcomes
}

fn keep_putting(dir: &Path, lane: usize, shared: &Shared) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    let mut rng = fastrand::Rng::with_seed(lane as u64);
    while !shared.is_over.load(Relaxed) {
        let count = rng.usize(1..=LANES[lane].max_batch);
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

fn read(dir: &Path, how_many: &str) -> Get {
    let result = xmitq(dir, &["get", "INBOX", "--lines", how_many], b"");
    // The agent outlives its disk by a moment.
    let has_no_disk = result.stderr.contains("Input/output error");
    assert!(has_no_disk || matches!(result.code, Some(0 | 3..=5)), "{}", result.stderr);
    let parse = |line: &str| {
        let mut numbers = line.split(' ').map(|word| word.parse().unwrap());
        let lane = numbers.next().unwrap();
        let n = numbers.next().unwrap();
        assert!(line == body(lane, n), "message {n} of lane {lane} has changed");
        (lane, n)
    };
    let messages = str::from_utf8(&result.stdout).unwrap().lines().map(parse).collect();
    Get { messages, is_acknowledged: result.code == Some(0) }
}

fn keep_reading(dir: &Path, shared: &Shared) -> Vec<Get> {
    let mut gets = Vec::new();
    while !shared.is_over.load(Relaxed) {
        let get = read(dir, "--count=2000");
        shared.got.fetch_add(get.messages.len(), Relaxed);
        gets.push(get);
    }
    gets
}

/// Returns the numbers of one lane in their order of arrival. A repeat is left out only if it
/// follows a `get` that wrote the same messages and then lost its agent.
fn arrivals(gets: &[Get], lane: usize) -> Vec<usize> {
    let mut all = Vec::new();
    let mut settled = 0;
    for get in gets {
        let in_lane = get.messages.iter().filter(|(its_lane, _)| *its_lane == lane);
        let got: Vec<_> = in_lane.map(|(_, n)| *n).collect();
        let Some(first) = got.first() else { continue };
        let start =
            all[settled..].iter().position(|n| n == first).map_or(all.len(), |at| settled + at);
        let repeated = (all.len() - start).min(got.len());
        assert!(
            all[start..start + repeated] == got[..repeated],
            "lane {lane} differs on a second reading"
        );
        all.extend(&got[repeated..]);
        settled = if get.is_acknowledged { start + got.len() } else { start };
    }
    all
}

/// Checks that each acknowledged message arrived once and in order, and that no refused one
/// arrived.
fn check_lane(lane: usize, outcomes: &[Outcome], arrived: &[usize]) {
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
    /// Starts the load.
    pub fn on(pair: &Pair) -> Self {
        let shared = Arc::<Shared>::default();
        let producer = |lane| {
            let dir = pair.london.dir.clone();
            let shared = shared.clone();
            std::thread::spawn(move || keep_putting(&dir, lane, &shared))
        };
        let producers = (0..LANES.len()).map(producer).collect();
        let dir = pair.paris.dir.clone();
        let reader_shared = shared.clone();
        Self {
            shared,
            producers,
            reader: Some(std::thread::spawn(move || keep_reading(&dir, &reader_shared))),
        }
    }

    /// Waits until more messages have been put, and more have been got.
    pub fn await_flow(&self) {
        for count in [&self.shared.put, &self.shared.got] {
            let before = count.load(Relaxed);
            until("messages flow", || {
                let has_thread_ended = self.producers.iter().any(JoinHandle::is_finished)
                    || self.reader.iter().any(JoinHandle::is_finished);
                assert!(!has_thread_ended);
                count.load(Relaxed) > before
            });
        }
    }

    /// Stops the load, lets the queues drain, and checks the delivery promise. Returns a sentence
    /// with the totals.
    pub fn finish_and_check(mut self, pair: &Pair) -> String {
        self.shared.is_over.store(true, Relaxed);
        let lanes: Vec<_> =
            self.producers.drain(..).map(|producer| producer.join().unwrap()).collect();
        let mut gets = self.reader.take().unwrap().join().unwrap();
        pair.london.await_depth("PARIS", 0);
        gets.push(read(&pair.paris.dir, "--all"));
        for (lane, outcomes) in lanes.iter().enumerate() {
            check_lane(lane, outcomes, &arrivals(&gets, lane));
        }
        let [acknowledged, unknown] = [Outcome::Acknowledged, Outcome::Unknown]
            .map(|expected| lanes.iter().flatten().filter(|&&outcome| outcome == expected).count());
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
fn the_check_can_fail() {
    let passes = |gets: &[(&[usize], bool)]| {
        let get = |&(numbers, is_acknowledged): &(&[usize], bool)| Get {
            messages: numbers.iter().map(|&n| (0, n)).collect(),
            is_acknowledged,
        };
        let gets: Vec<_> = gets.iter().map(get).collect();
        let outcomes =
            [Outcome::Acknowledged, Outcome::Acknowledged, Outcome::Unknown, Outcome::Refused];
        std::panic::catch_unwind(|| check_lane(0, &outcomes, &arrivals(&gets, 0))).is_ok()
    };
    assert!(passes(&[(&[0, 1], true)]) && passes(&[(&[0, 1], false), (&[1, 2], true)]));
    assert!(!passes(&[(&[0, 2], true)]), "lost");
    assert!(!passes(&[(&[1, 0], true)]), "reordered");
    assert!(!passes(&[(&[0, 1], true), (&[1], true)]), "repeated");
    assert!(!passes(&[(&[0, 1, 3], true)]), "refused");
}
