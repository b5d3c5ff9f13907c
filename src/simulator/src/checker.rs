//! The checker, which tests whether a run has kept the delivery promise.
//!
//! It knows only what the clients were told, and what an operator has knowingly put at risk.

use crate::messages::{MessageSpec, Path, is_selected};
use crate::world::HostId;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::Reason;
use xmitq_core::wire::{CloseKind, CloseReason};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Violation {
    Lost,
    Repeated,
    /// A message has, for example, been delivered and also become a dead letter.
    TwoFates,
    Reordered,
    Altered,
    /// A message has met a fate that its put rules out. A refused put rules out every fate.
    Unexpected,
    /// The queues did not drain in the healthy phase.
    Stuck,
    /// An agent has reported trouble that was not there.
    FalseAlarm,
}

/// What a client knows about its put or commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Refused,
    Unknown,
    Acknowledged,
}

/// Where a message has ended up.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Delivered,
    Dead(Reason),
    Expired,
    Moved,
}

/// Where a message is stored. A message that is read twice from one location has been released
/// by its reader, which is not a repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub host: HostId,
    /// The message's number in that host's store.
    pub n: u64,
}

/// How much of the promise an operator has given up for a message. A later variant gives up more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exemption {
    None,
    /// The message was in a backup that was restored, or an operator had it sent again while it
    /// was in doubt. It must still meet a fate, and reach its queue no more than once.
    SecondFate,
    /// The message was on a store that was restored to an earlier time, or an operator has
    /// discarded it.
    Any,
}

#[derive(Default)]
pub struct Findings {
    pub violations: Vec<(Violation, String)>,
    /// How often each fault, close reason and fate occurred.
    pub counts: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Checker {
    pub has_restores: bool,
    /// The dead-letter reasons for which the run has given cause.
    pub allowed_reasons: Vec<Reason>,
    /// The index is the serial number, which is also the order of the puts.
    messages: Vec<MessageRecord>,
    /// The serial numbers of the delivered messages, in the order in which they were first read.
    delivery_order: Vec<usize>,
    findings: Findings,
}

#[derive(Debug)]
struct MessageRecord {
    from: HostId,
    spec: MessageSpec,
    may_expire: bool,
    destination_exists: bool,
    /// There is one outcome for each time that the message was put.
    outcomes: Vec<Outcome>,
    observations: Vec<Observation>,
    exemption: Exemption,
    /// The durable subscriber's copy of this publication has been read, or is a dead letter.
    has_durable_copy: bool,
    /// Where the subscriber with a selector has found copies of this publication.
    selected_copies: BTreeSet<Location>,
}

#[derive(Debug)]
struct Observation {
    location: Location,
    fate: Fate,
    /// The reader's commit was acknowledged, so the message must not be read there again.
    is_consumed: bool,
}

impl Checker {
    pub fn next_serial(&self) -> usize {
        self.messages.len()
    }

    pub fn add_message(
        &mut self,
        from: HostId,
        spec: MessageSpec,
        may_expire: bool,
        destination_exists: bool,
    ) {
        self.messages.push(MessageRecord {
            from,
            spec,
            may_expire,
            destination_exists,
            outcomes: Vec::new(),
            observations: Vec::new(),
            exemption: Exemption::None,
            has_durable_copy: false,
            selected_copies: BTreeSet::new(),
        });
    }

    pub fn spec(&self, serial: usize) -> MessageSpec {
        self.messages[serial].spec
    }

    pub fn record_put(&mut self, serial: usize, outcome: Outcome) {
        self.count(format!("put {outcome:?}"));
        self.messages[serial].outcomes.push(outcome);
    }

    pub fn record_durable_copy(&mut self, serial: usize) {
        if !self.messages[serial].has_durable_copy {
            self.messages[serial].has_durable_copy = true;
            self.count("publication fanned out");
        }
    }

    pub fn record_selected_copy(&mut self, serial: usize, location: Location) {
        if self.messages[serial].selected_copies.insert(location) {
            self.count("publication selected");
        }
    }

    pub fn record_fate(&mut self, serial: usize, location: Location, fate: Fate) {
        // `MessageRecord::allows` checks the two reasons that depend on the message.
        if let Fate::Dead(reason) = &fate
            && !matches!(reason, Reason::AlreadyDelivered | Reason::UnknownQueue)
            && !self.allowed_reasons.contains(reason)
        {
            let detail = format!("message {serial} is {fate:?} with no cause");
            self.report(Violation::Unexpected, detail);
        }
        let observations = &mut self.messages[serial].observations;
        let was_given_back = observations
            .iter()
            .any(|seen| seen.location == location && seen.fate == fate && !seen.is_consumed);
        if was_given_back {
            return;
        }
        if fate == Fate::Delivered && observations.iter().all(|seen| seen.fate != fate) {
            self.delivery_order.push(serial);
        }
        observations.push(Observation { location, fate: fate.clone(), is_consumed: false });
        self.count(format!("fate {fate:?}"));
    }

    pub fn record_consumed(&mut self, serial: usize, location: Location) {
        for seen in &mut self.messages[serial].observations {
            if seen.location == location {
                seen.is_consumed = true;
            }
        }
    }

    pub fn exempt(&mut self, serials: impl IntoIterator<Item = usize>, exemption: Exemption) {
        for serial in serials {
            let message = &mut self.messages[serial];
            message.exemption = message.exemption.max(exemption);
        }
    }

    /// Checks why a connection has closed. Most causes of `CloseKind::Fault` cannot occur here,
    /// because two copies of a store never run at once, and both ends keep to the protocol.
    pub fn record_close(&mut self, reason: &CloseReason) {
        let CloseReason { kind, text } = reason;
        self.count(format!("ending {kind:?}"));
        let has_cause = match kind {
            CloseKind::Blocked => {
                self.has_restores && text.contains("may have reached its former store")
            }
            CloseKind::Fault => text == "the exit says so" || text == "the store is closed",
            _ => true,
        };
        if !has_cause {
            self.report(Violation::FalseAlarm, format!("a connection ended: {text}"));
        }
    }

    pub fn record_warning(&mut self, warning: &str) {
        let mentions = |parts: &[&str]| parts.iter().any(|part| warning.contains(part));
        let has_cause = if mentions(&["cannot be sent again", "already_delivered"]) {
            self.has_restores
        } else {
            mentions(&["dead letter", "of disk space is free", "reached `max_depth` in [topics]"])
        };
        if !has_cause {
            self.report(Violation::FalseAlarm, format!("the status warns: {warning}"));
        }
    }

    pub fn report(&mut self, violation: Violation, detail: String) {
        self.findings.violations.push((violation, detail));
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.findings.counts.entry(what.into()).or_default() += 1;
    }

    /// Makes the checks that need the whole run.
    pub fn finish(mut self) -> Findings {
        let messages = std::mem::take(&mut self.messages);
        for (serial, message) in messages.iter().enumerate() {
            self.count(format!("exempt {:?}", message.exemption));
            if let Some(violation) = message.violation().or(message.copy_violation(serial)) {
                self.report(violation, format!("message {serial}: {message:?}"));
            }
        }
        self.check_order(&messages);
        self.findings
    }

    /// Messages from one host with the same spec must be delivered in the order of their puts.
    fn check_order(&mut self, messages: &[MessageRecord]) {
        let mut last_delivered = BTreeMap::new();
        for serial in std::mem::take(&mut self.delivery_order) {
            let message = &messages[serial];
            // A message that was put more than once has no single place in the order.
            if message.outcomes.len() != 1 || message.exemption == Exemption::Any {
                continue;
            }
            if let Some(previous) = last_delivered.insert((message.from, message.spec), serial)
                && previous > serial
            {
                let detail = format!("message {serial} arrived after {previous}");
                self.report(Violation::Reordered, detail);
            }
        }
    }
}

impl MessageRecord {
    fn violation(&self) -> Option<Violation> {
        let deliveries: Vec<_> =
            self.observations.iter().filter(|seen| seen.fate == Fate::Delivered).collect();
        let locations: BTreeSet<_> = deliveries.iter().map(|seen| seen.location).collect();
        let final_fates = self.observations.iter().filter(|seen| self.is_final(seen)).count();
        let is_promised =
            self.spec.lane.persistent && self.outcomes.contains(&Outcome::Acknowledged);
        let is_strict = self.exemption == Exemption::None;

        if !self.observations.iter().all(|seen| self.allows(seen)) {
            Some(Violation::Unexpected)
        } else if self.exemption == Exemption::Any {
            None
        } else if is_promised && self.observations.is_empty() {
            Some(Violation::Lost)
        } else if locations.len() > 1 || (is_strict && deliveries.len() > 1) {
            Some(Violation::Repeated)
        } else if is_strict && final_fates > 1 {
            Some(Violation::TwoFates)
        } else {
            None
        }
    }

    /// If the selector matches a publication, both subscribers must get it, since one commit makes
    /// both copies.
    fn copy_violation(&self, serial: usize) -> Option<Violation> {
        let matches_selector = self.spec.path == Path::Published && is_selected(serial);
        match (self.selected_copies.len(), self.has_durable_copy) {
            (1.., _) if !matches_selector => Some(Violation::Unexpected),
            _ if self.exemption == Exemption::Any => None,
            (2.., _) => Some(Violation::Repeated),
            _ if !matches_selector || !self.spec.lane.persistent => None,
            (0, true) => Some(Violation::Lost),
            (1, false) => Some(Violation::TwoFates),
            (0, false) | (1, true) => None,
        }
    }

    /// Says whether the way in which the message was put allows this fate.
    fn allows(&self, seen: &Observation) -> bool {
        let may_be_stored = self.outcomes.iter().any(|&outcome| outcome != Outcome::Refused);
        let is_possible = match seen.fate {
            Fate::Delivered => seen.location.host == self.spec.to && self.destination_exists,
            Fate::Dead(Reason::UnknownQueue) => !self.destination_exists,
            Fate::Expired => self.may_expire,
            Fate::Dead(Reason::AlreadyDelivered) => self.exemption != Exemption::None,
            Fate::Dead(_) | Fate::Moved => true,
        };
        may_be_stored && is_possible
    }

    /// An observation is not final if the reader released the message and it then expired there.
    fn is_final(&self, seen: &Observation) -> bool {
        let was_given_back =
            !seen.is_consumed && matches!(seen.fate, Fate::Delivered | Fate::Moved);
        let expired_there = self
            .observations
            .iter()
            .any(|other| other.fate == Fate::Expired && other.location.host == seen.location.host);
        !(was_given_back && expired_there)
    }
}
