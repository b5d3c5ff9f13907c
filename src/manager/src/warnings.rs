//! The warnings that stay in the status until the agent restarts.

use std::collections::BTreeSet;
use xmitq_store::Store;

/// A faulty partner could otherwise add warnings without end.
const MAX_FROM_PARTNERS: usize = 1000;

#[derive(Default)]
pub struct Warnings(BTreeSet<String>);

impl Warnings {
    /// Logs the warning, and keeps it.
    pub fn warn(&mut self, warning: &str) {
        tracing::warn!("{warning}");
        self.keep(warning);
    }

    /// Logs the warning only if it is new, for a cause that may come with every message.
    pub fn warn_once(&mut self, warning: &str) {
        if self.keep(warning) {
            tracing::warn!("{warning}");
        }
    }

    /// Like [`Warnings::warn_once`], for a warning whose text a partner can vary.
    pub fn warn_once_within_limit(&mut self, warning: &str) {
        if self.0.len() < MAX_FROM_PARTNERS {
            self.warn_once(warning);
        }
    }

    /// Keeps a warning without logging it, and returns whether it is new.
    pub fn keep(&mut self, warning: &str) -> bool {
        self.0.insert(format!("{warning} (shown until the agent restarts)"))
    }

    /// Warns of the damage that the store has found since it was last asked.
    pub fn collect_findings(&mut self, store: &mut dyn Store) {
        for finding in store.take_findings() {
            self.warn_once(&finding.to_string());
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    pub fn to_vec(&self) -> Vec<String> {
        self.0.iter().cloned().collect()
    }
}
