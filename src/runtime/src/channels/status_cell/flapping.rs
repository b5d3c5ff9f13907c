//! Noticing a channel whose connections keep breaking before they achieve anything.
//!
//! Such a channel is connected most of the time, and would otherwise look healthy.

use super::traffic::Traffic;
use xmitq_channel::Resumption;
use xmitq_core::message::{Name, Position};

/// One broken connection is normal on a bad link.
const MIN_FRUITLESS_CONNECTIONS: u64 = 2;
const RESTART_CAUSE: &str = "a large message starts again on each connection, because the message \
                             exits at the sending end give it a different body each time; change \
                             the exit that does so, or list it after `encrypt` if it only sets \
                             properties";

#[derive(Default)]
pub struct Flapping {
    /// How many connections in a row were lost with work to do, and achieved nothing.
    fruitless_connections: u64,
    /// Why the last of them achieved nothing, and what to do about it.
    cause: String,
    /// Where a large message was last continued. A different place shows that it is advancing.
    last_continued: Option<Resumption>,
    /// The last message that started again, was unfinished when its connection was lost, and has
    /// not been continued since.
    last_restarted: Option<Position>,
}

impl Flapping {
    /// Notes a report of the open connection. `is_idle` says that it has run long enough to show
    /// that there is nothing to deliver.
    pub fn observe(&mut self, traffic: &Traffic, is_idle: bool) {
        let continued =
            traffic.progress.resumption.filter(|how| matches!(how, Resumption::Continued { .. }));
        let has_advanced = continued.is_some() && continued != self.last_continued;
        self.last_continued = continued.or(self.last_continued);
        self.last_restarted
            .take_if(|restarted| continued.is_some_and(|how| how.position() == *restarted));
        if traffic.has_delivered || has_advanced || is_idle {
            self.fruitless_connections = 0;
        }
    }

    pub fn note_lost(&mut self, traffic: &Traffic, partner: &Name, why: &str) {
        let restarted = restarted_message(traffic);
        self.last_restarted = restarted.or(self.last_restarted);
        if traffic.has_delivered || !traffic.progress.has_work {
            return;
        }
        self.fruitless_connections += 1;
        self.cause = if !traffic.has_parts {
            format!(
                "{partner} runs an older version of xmitq, so a large message starts again on each \
                 connection; upgrade xmitq on {partner}, or repair the network"
            )
        } else if restarted.is_some() {
            RESTART_CAUSE.into()
        } else {
            format!("check the network; the last connection ended with \"{why}\"")
        };
    }

    /// Reports a message that keeps starting again on the open connection. Other messages may pass
    /// it meanwhile, so that the connections are not fruitless.
    pub fn restart_problem(&self, traffic: &Traffic) -> Option<String> {
        let restarted = restarted_message(traffic)?;
        (self.last_restarted == Some(restarted)).then(|| RESTART_CAUSE.into())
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

/// Returns the message that has started again on this connection, while it is unfinished.
fn restarted_message(traffic: &Traffic) -> Option<Position> {
    match traffic.progress.resumption? {
        Resumption::Restarted { position } if traffic.progress.is_resumed_unfinished => {
            Some(position)
        }
        _ => None,
    }
}
