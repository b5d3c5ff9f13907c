//! Logs what an instance of an exit writes, at a rate that cannot fill a disk.

use std::sync::{Mutex, MutexGuard, PoisonError};
use xmitq_core::message::text::count;
use xmitq_core::throttle::Throttle;
use xmitq_exit::abi;

pub struct ExitLogger {
    prefix: String,
    throttle: Mutex<Throttle>,
}

impl ExitLogger {
    /// Returns a logger for the lines that an exit passes to the agent's `log` function.
    pub fn new(name: &str) -> Self {
        Self { prefix: format!("exit {name}"), throttle: Mutex::new(Throttle::for_output()) }
    }

    /// Returns a logger for an exit's standard output and standard error.
    pub fn for_printed_output(name: &str) -> Self {
        Self::new(&format!("{name} printed"))
    }

    /// Logs a line. `level` is one of the levels in `xmitq_exit.h`.
    pub fn log(&self, level: u32, text: &str) {
        let Some(suppressed) = self.throttle().admit(text) else { return };
        self.report_suppressed(suppressed);
        let prefix = &self.prefix;
        match level {
            ..=abi::INFO => tracing::info!("{prefix}: {text}"),
            abi::WARN => tracing::warn!("{prefix}: {text}"),
            _ => tracing::error!("{prefix}: {text}"),
        }
    }

    fn throttle(&self) -> MutexGuard<'_, Throttle> {
        self.throttle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn report_suppressed(&self, lines: u64) {
        if lines > 0 {
            tracing::warn!(
                "{}: {} not logged, because the exit is writing too many lines",
                self.prefix,
                count(lines, "more line")
            );
        }
    }
}

impl Drop for ExitLogger {
    fn drop(&mut self) {
        let suppressed = self.throttle().take_suppressed();
        self.report_suppressed(suppressed);
    }
}
