//! Dead letters and reports: what is made of a message besides its delivery.

use super::put::Load;
use super::*;
use xmitq_core::message::report::{self, Excerpt, Kind};
use xmitq_core::message::{Address, Content, DeadLetter, Envelope, Id, Message};

/// What has become of a message that was not delivered, and why.
#[derive(Clone, Debug, PartialEq)]
pub enum Undelivered {
    DeadLetter(Refusal),
    Dropped(Refusal),
}

impl Manager {
    /// Fails if the dead-letter queue cannot take it. An operator's skip overrides that.
    pub(super) fn give_up(&mut self, message: Message, dead: DeadLetter) -> Checked<Undelivered> {
        let why = dead.why.clone();
        // What an exit has stopped may be forged, and its wish to be discarded with it.
        let is_suspect = matches!(why.reason, Reason::RejectedByExit | Reason::Skipped);
        // One that only lacks an exit here is delivered as soon as that is added.
        let lacks_exit = matches!(why.reason, Reason::Encrypted | Reason::Compressed);
        if message.content.report() & report::DISCARD != 0 && !is_suspect && !lacks_exit {
            self.report_exception(&message, &dead);
            return Ok(Undelivered::Dropped(why));
        }
        if why.reason != Reason::Skipped {
            self.admit_dead_letter(Load::of([&message.content])).map_err(|cause| {
                let detail = format!("{why}, and it cannot become a dead letter: {cause}");
                Reason::NoDeadLetterQueue.because(detail)
            })?;
        }
        self.report_exception(&message, &dead);
        self.set_aside(message, dead);
        Ok(Undelivered::DeadLetter(why))
    }

    pub(super) fn admit_dead_letter(&mut self, load: Load) -> std::result::Result<(), String> {
        let Some(name) = self.definitions.dead_letter.clone() else {
            return Err(format!("{} has `dead_letter_queue = false`", self.name));
        };
        let needed = put::DEAD_LETTER_RESERVE + load.bytes;
        if self.stage.free_space().is_some_and(|free| free < needed) {
            return Err(format!("the disk of {} is full", self.name));
        }
        self.admit_to(&name, load).map_err(|refusal| refusal.detail)
    }

    /// Makes a dead letter whatever the limits, for a message that can neither stay nor wait.
    pub(super) fn set_aside(&mut self, mut message: Message, dead: DeadLetter) {
        let time = Some(self.stage.wall());
        message.envelope.dead_letter = Some(Box::new(DeadLetter { time, ..dead }));
        if let Some(queue) = self.queues.get_mut(&self.definitions.set_aside) {
            self.stage.content(&message.content);
            self.stage.add(queue, &message.content, &message.envelope);
        }
    }

    pub(super) fn report_exception(&mut self, message: &Message, dead: &DeadLetter) {
        if let Some(destination) = &message.envelope.destination {
            self.report(
                Kind::Exception,
                &message.envelope,
                &message.content,
                destination,
                Some(dead),
            );
        }
    }

    /// Stages the report, if the message has asked for it, in the commit of what it tells of. One
    /// that cannot be put is a dead letter, so that it never holds up the original.
    pub(super) fn report(
        &mut self,
        kind: Kind,
        envelope: &Envelope,
        content: &Content,
        about: &Address,
        dead: Option<&DeadLetter>,
    ) {
        let Some(excerpt) = kind.excerpt(content.report()) else { return };
        let Some(reply_to) = content.headers().reply_to else { return };
        let report = report::Report {
            kind,
            id: Id::Uuid(uuid::Builder::from_random_bytes((self.random)()).into_uuid()),
            manager: &self.name,
            queue: about.on(&self.name).to_string(),
            why: dead.map(|dead| &dead.why),
            time: self.stage.wall(),
        };
        // A body must not get past an exit, or past a partner's authority, inside a report.
        let excerpt = if envelope.reports_barred
            || content.encoding().is_some()
            || dead.is_some_and(|dead| !dead.exits.is_empty())
        {
            Excerpt::None
        } else {
            excerpt
        };
        let expiry = report::expiry(content.report(), envelope.expiry, self.stage.wall());
        match report.about(content, excerpt) {
            Ok(content) => {
                let report =
                    Message { envelope: Envelope { expiry, ..Envelope::default() }, content };
                self.send_report(report, reply_to, envelope.reports_barred)
            }
            Err(oversized) => tracing::warn!("a report to {reply_to} cannot be made: {oversized}"),
        }
    }

    fn send_report(&mut self, report: Message, to: Address, is_barred: bool) {
        let Message { envelope, content } = report;
        let resolved = self.lead(&to);
        let placed = match is_barred {
            false => resolved.and_then(|targets| self.place(&targets, &envelope, &content)),
            true => Err(barred(&to, resolved.err())),
        };
        if is_barred && self.admit_dead_letter(Load::of([&content])).is_err() {
            self.warn_once("reports that a partner asked for without authority have been dropped, as they cannot become dead letters");
        } else if let Err(why) = placed {
            let envelope = Envelope { destination: Some(to), ..envelope };
            self.set_aside(Message { envelope, content }, why.into());
        }
    }
}

/// It has this reason even with no route, so that a route added later does not let a replay deliver it.
fn barred(to: &Address, no_route: Option<Refusal>) -> Refusal {
    let partner = "a partner that its original came through";
    Reason::NotAuthorized.because(match no_route {
        None => format!("this is a report for {to}, and {partner} may not put there"),
        Some(why) => format!(
            "this is a report for {to}, which had no route, so nothing shows that {partner} may put there: {}",
            why.detail
        ),
    })
}
