//! What an instance of a library logs or prints, at a rate that cannot fill a disk.

use std::cell::Cell;
use std::time::{Duration, Instant};
use xmitq_core::message::text::count;
use xmitq_exit::abi;

const PERIOD: Duration = Duration::from_secs(10);
const MAX_LINES: u64 = 1000;

pub struct Voice {
    /// Leads each line.
    speaker: String,
    since: Cell<Instant>,
    lines: Cell<u64>,
}

impl Voice {
    pub fn logging(name: &str) -> Self {
        Self { speaker: format!("exit {name}"), since: Instant::now().into(), lines: 0.into() }
    }

    pub fn printing(name: &str) -> Self {
        Self::logging(&format!("{name} printed"))
    }

    pub fn say(&self, level: u32, text: &str) {
        if self.since.get().elapsed() > PERIOD {
            self.end_period();
        }
        self.lines.update(|lines| lines + 1);
        let speaker = &self.speaker;
        match level {
            _ if self.lines.get() > MAX_LINES => {}
            ..=abi::INFO => tracing::info!("{speaker}: {text}"),
            abi::WARN => tracing::warn!("{speaker}: {text}"),
            _ => tracing::error!("{speaker}: {text}"),
        }
    }

    fn end_period(&self) {
        self.since.set(Instant::now());
        if let dropped @ 1.. = self.lines.take().saturating_sub(MAX_LINES) {
            tracing::warn!("{}: {} not logged", self.speaker, count(dropped, "more line"));
        }
    }
}

impl Drop for Voice {
    fn drop(&mut self) {
        self.end_period();
    }
}
