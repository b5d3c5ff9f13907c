//! Noticing a channel whose connections keep breaking before they achieve anything.
//!
//! Such a channel is connected most of the time, and would otherwise look healthy.

use super::traffic::Traffic;
use xmitq_channel::Resumption;
use xmitq_core::message::Name;

/// One broken connection is normal on a bad link.
const MIN_FRUITLESS_CONNECTIONS: u64 = 2;

#[derive(Default)]
pub struct Flapping {
    /// How many connections in a row were lost with work to do, and achieved nothing.
    fruitless_connections: u64,
    /// Why the last of them achieved nothing, and what to do about it.
    cause: String,
    /// Where a large message was last continued. A different place shows that it is advancing.
    last_continued: Option<Resumption>,
}

impl Flapping {
    /// Notes a report of the open connection. `is_idle` says that it has run long enough to show
    /// that there is nothing to deliver.
    pub fn observe(&mut self, traffic: &Traffic, is_idle: bool) {
        let continued = traffic.progress.resumption.filter(|&how| how != Resumption::Restarted);
        let has_advanced = continued.is_some() && continued != self.last_continued;
        self.last_continued = continued.or(self.last_continued);
        if traffic.has_delivered || has_advanced || is_idle {
            self.fruitless_connections = 0;
        }
    }

    pub fn note_lost(&mut self, traffic: &Traffic, partner: &Name, why: &str) {
        if traffic.has_delivered || !traffic.progress.has_work {
            return;
        }
        self.fruitless_connections += 1;
        self.cause = if !traffic.has_parts {
            format!(
                "{partner} runs an older version of xmitq, so a large message starts again on each \
                 connection; upgrade xmitq on {partner}, or repair the network"
            )
        } else if traffic.progress.resumption == Some(Resumption::Restarted) {
            "a large message starts again on each connection, because the message exits at the \
             sending end give it a different body each time; change the exit that does so, or list \
             it after `encrypt` if it only sets properties"
                .into()
        } else {
            format!("check the network; the last connection ended with \"{why}\"")
        };
    }

    pub fn problem(&self, partner: &Name) -> Option<String> {
        let count = self.fruitless_connections;
        (count >= MIN_FRUITLESS_CONNECTIONS).then(|| {
            format!(
                "the last {count} connections with {partner} were lost before they delivered any \
                 message; {}",
                self.cause
            )
        })
    }
}
