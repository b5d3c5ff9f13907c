//! Printing the ids of stored messages, for `put --json` and `publish --json`.
//!
//! The agent's reply does not list the ids that it makes up, so the command makes them up itself.

use crate::failure::Outcome;
use crate::terminal::print_line;
use serde_json::json;
use std::sync::mpsc;
use xmitq_core::message::Id;
use xmitq_core::message::json::{self, to_text};
use xmitq_core::wire::command::Stored;

/// Makes an id for each message, in the order in which they are put.
pub struct IdIssuer(mpsc::Sender<Id>);

pub struct IdPrinter {
    issued: mpsc::Receiver<Id>,
    /// A failure to print does not stop the puts, so that their outcome is still reported.
    outcome: Outcome,
}

impl IdIssuer {
    pub fn next(&self) -> Id {
        let id = Id::Uuid(uuid::Uuid::new_v4());
        // If the printer has gone, the stream has failed, and no further message is stored.
        let _ = self.0.send(id.clone());
        id
    }
}

impl IdPrinter {
    pub fn new() -> (IdIssuer, Self) {
        let (sender, issued) = mpsc::channel();
        (IdIssuer(sender), Self { issued, outcome: Ok(()) })
    }

    /// A message that had been stored before is printed with the id that it got then.
    pub fn print(&mut self, stored: &Stored) {
        let mut repeats = stored.first_ids.iter().peekable();
        for (index, id) in (0..stored.count).zip(self.issued.try_iter()) {
            let line = match repeats.next_if(|(repeat, _)| *repeat == index) {
                Some((_, first_id)) => json!({ "id": to_text(first_id), "repeated": true }),
                None => json!({ "id": id.to_string() }),
            };
            if self.outcome.is_ok() {
                self.outcome = print_line(json::line(&line));
            }
        }
    }

    pub fn finish(self) -> Outcome {
        self.outcome.map_err(|failure| failure.with_note("every message was stored all the same"))
    }
}
