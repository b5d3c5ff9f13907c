//! The runs of a store. A new run begins at each start, and whenever the store has gone backwards.

use super::{RUNS, load_all, read_n, set};
use std::collections::BTreeMap;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Position, RunId};
use xmitq_store::{Change, Result, Span, Store};

/// Says which run gave out each `n`, so that entries need not store their runs.
pub struct Runs {
    /// The key is the last `n` before the run. A run that gave out none is overwritten by the next.
    by_start: BTreeMap<u64, RunId>,
    current: RunId,
}

impl Runs {
    /// Loads the earlier runs and starts `run`.
    pub fn open(store: &mut dyn Store, run: RunId, last_n: u64) -> Result<(Self, Change)> {
        let earlier = load_all(store, RUNS, |record| {
            Ok((read_n(record, 1)?, RunId(record.required(2, "run")?.array()?)))
        })?;
        let mut runs = Self { by_start: earlier.into_iter().collect(), current: run };
        let change = runs.start(run, last_n);
        Ok((runs, change))
    }

    pub fn start(&mut self, run: RunId, last_n: u64) -> Change {
        self.by_start.insert(last_n, run);
        self.current = run;
        set(RUNS, last_n.to_be_bytes(), |out| {
            out.number(1, last_n);
            out.field(2, run.0);
        })
    }

    pub fn current(&self) -> RunId {
        self.current
    }

    pub fn position(&self, n: u64) -> Position {
        Position {
            run: self.by_start.range(..n).next_back().map_or(self.current, |(_, run)| *run),
            n,
        }
    }

    /// The last `n` that belongs to the same run as `n`.
    pub fn end_of(&self, n: u64) -> u64 {
        self.by_start.range(n..).next().map_or(u64::MAX, |(start, _)| *start)
    }

    /// The span of `n` that each run has given out, if the counter stands at `last_n`.
    pub fn spans(&self, last_n: u64) -> BTreeMap<RunId, Span> {
        let span = |after: u64| Span { after, through: self.end_of(after + 1).min(last_n) };
        self.by_start.iter().map(|(&after, &run)| (run, span(after))).collect()
    }
}
