//! The reports that a message may ask for: of its arrival, delivery, expiry or failure.

use super::Router;
use crate::queue_set::Load;
use xmitq_core::message::report::{self, Excerpt, Kind, Report};
use xmitq_core::message::{Address, Content, DeadLetter, Envelope, Message, Name, Reason, Refusal};
use xmitq_core::routing::Target;
use xmitq_history::Source;

impl Router<'_> {
    /// Reports the arrival on each target that is the message's last stop.
    pub fn report_arrival(&mut self, targets: &[Target], envelope: &Envelope, content: &Content) {
        if content.report() == 0 {
            return;
        }
        for target in targets.iter().filter(|target| target.onward.is_none()) {
            self.report(Kind::Arrival, envelope, content, &target.queue.clone().into(), None);
        }
    }

    pub fn report_delivery(&mut self, message: &Message, queue: &Name) {
        self.report(
            Kind::Delivery,
            &message.envelope,
            &message.content,
            &queue.clone().into(),
            None,
        );
    }

    /// The report names the message's destination, or else `place`, where it has expired.
    pub fn report_expiry(&mut self, message: &Message, place: &Name) {
        let about = message.envelope.destination.clone().unwrap_or_else(|| place.clone().into());
        self.report(Kind::Expiry, &message.envelope, &message.content, &about, None);
    }

    pub fn report_exception(&mut self, message: &Message, dead: &DeadLetter) {
        let Message { envelope, content } = message;
        if let Some(destination) = &envelope.destination {
            self.report(Kind::Exception, envelope, content, destination, Some(dead));
        }
    }

    /// Stages the report, if the message has asked for it, in the same commit as the event that it
    /// reports.
    fn report(
        &mut self,
        kind: Kind,
        envelope: &Envelope,
        content: &Content,
        about: &Address,
        dead: Option<&DeadLetter>,
    ) {
        let Some(excerpt) = kind.excerpt(content.report()) else { return };
        let Some(reply_to) = content.headers().reply_to else { return };
        let manager = self.base.catalog.name();
        let now = self.base.stage.wall();
        let report = Report {
            kind,
            id: self.base.ids.message_id(),
            manager,
            queue: about.or_manager(manager).to_string(),
            why: dead.map(|dead| &dead.why),
            time: now,
        };
        // A body must not get past an exit, or past a partner's permissions, inside a report.
        let must_hide_body = envelope.reports_barred
            || content.encoding().is_some()
            || dead.is_some_and(|dead| !dead.exits.is_empty());
        let excerpt = if must_hide_body { Excerpt::None } else { excerpt };
        let expiry = report::expiry(content.report(), envelope.expiry, now);
        match report.about(content, excerpt) {
            Ok(content) => {
                let report =
                    Message { envelope: Envelope { expiry, ..Envelope::default() }, content };
                self.send_report(report, reply_to, envelope.reports_barred);
            }
            Err(oversized) => tracing::warn!("cannot create a report for {reply_to}: {oversized}"),
        }
    }

    /// A report that cannot be put becomes a dead letter, so that it never blocks the original.
    fn send_report(&mut self, mut report: Message, to: Address, is_barred: bool) {
        let resolved = self.base.catalog.resolve(&to);
        let why = if is_barred {
            if self.admit_dead_letter(Load::from_contents([&report.content])).is_err() {
                self.base.warnings.warn_once(
                    "some reports have been dropped; messages from a partner asked for these \
                     reports, but the partner does not have permission to put to the queue for the \
                     reports; the reports also could not become dead letters",
                );
                return;
            }
            barred_report_refusal(&to, resolved.err())
        } else {
            let placed = resolved.and_then(|targets| {
                self.place(&targets, &report.envelope, &report.content, Source::AGENT)
            });
            let Err(why) = placed else { return };
            why
        };
        report.envelope.destination = Some(to);
        self.set_aside(report, why.into(), Source::AGENT);
    }
}

/// Returns the refusal for a barred report. Its reason is `NotAuthorized` even if there is no
/// route, so that a route added later does not let a replay deliver it.
fn barred_report_refusal(to: &Address, no_route: Option<Refusal>) -> Refusal {
    let partner = "a partner on the original message's route";
    Reason::NotAuthorized.because(match no_route {
        None => format!(
            "this report is addressed to {to}, but {partner} does not have permission to put there"
        ),
        Some(why) => format!(
            "this report is addressed to {to}, which had no route; without a route, the agent \
             could not verify that {partner} has permission to put there; the routing error was: \
             {}",
            why.detail
        ),
    })
}
