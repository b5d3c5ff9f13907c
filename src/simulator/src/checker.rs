//! The checker. It knows only what clients were told, and what an operator has knowingly given up.

use super::applications::{Way, is_selected};
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::{Lane, Reason};
use xmitq_core::wire::{CloseKind, CloseReason};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Lost,
    Repeated,
    /// Such as delivered and also a dead letter.
    TwoFates,
    Reordered,
    Altered,
    /// It has met a fate that its put rules out: any at all, if that was refused.
    Uncalled,
    Stuck,
    /// An agent has reported a trouble that was not there.
    FalseAlarm,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Outcome {
    Refused,
    Unknown,
    Acknowledged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Delivered,
    Dead(Reason),
    Expired,
    Moved,
}

/// A message that is read twice from one place has been given back, and not repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub host: usize,
    pub n: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    None,
    /// It was in a backup that was restored, or its doubt was lifted by decree. It must still meet a
    /// fate, and reach its queue no more than once.
    SecondFate,
    /// It was on a store that was set back to before it came, or an operator has discarded it.
    Anything,
}

#[derive(Default)]
pub struct Ledger {
    pub has_restores: bool,
    /// Those for which the run has given cause to make a dead letter.
    pub reasons: Vec<Reason>,
    /// By serial, which is the order of their puts.
    messages: Vec<Entry>,
    /// In the order in which they were first read.
    deliveries: Vec<usize>,
    flaws: Vec<(Flaw, String)>,
    tally: BTreeMap<String, u64>,
}

#[derive(Debug)]
struct Entry {
    from: usize,
    to: usize,
    lane: Lane,
    way: Way,
    may_expire: bool,
    /// Its destination exists.
    has_queue: bool,
    /// One for each time that it was put.
    outcomes: Vec<Outcome>,
    sightings: Vec<Sighting>,
    excuse: Excuse,
    /// Of a publication: the durable subscriber has had its copy, or that is a dead letter.
    has_fanned_out: bool,
    /// Where the subscriber with a selector has found one.
    copies: BTreeSet<Place>,
}

#[derive(Debug)]
struct Sighting {
    place: Place,
    fate: Fate,
    is_consumed: bool,
}

impl Ledger {
    pub fn next_serial(&self) -> usize {
        self.messages.len()
    }

    pub fn enter(
        &mut self,
        from: usize,
        (lane, way, to): (Lane, Way, usize),
        may_expire: bool,
        has_queue: bool,
    ) {
        let (outcomes, sightings, has_fanned_out, copies) = Default::default();
        self.messages.push(Entry {
            from,
            to,
            lane,
            way,
            has_fanned_out,
            copies,
            may_expire,
            has_queue,
            outcomes,
            sightings,
            excuse: Excuse::None,
        });
    }

    /// With the host that it is for.
    pub fn route(&self, serial: usize) -> (Lane, Way, usize) {
        let Entry { lane, way, to, .. } = self.messages[serial];
        (lane, way, to)
    }

    pub fn fanned_out(&mut self, serial: usize) {
        if !std::mem::replace(&mut self.messages[serial].has_fanned_out, true) {
            self.count("publication fanned out".into());
        }
    }

    pub fn saw_copy(&mut self, serial: usize, place: Place) {
        if self.messages[serial].copies.insert(place) {
            self.count("publication selected".into());
        }
    }

    pub fn answered(&mut self, serial: usize, outcome: Outcome) {
        self.count(format!("put {outcome:?}"));
        self.messages[serial].outcomes.push(outcome);
    }

    pub fn saw(&mut self, serial: usize, place: Place, fate: Fate) {
        if let Fate::Dead(reason) = &fate
            && !matches!(reason, Reason::AlreadyDelivered | Reason::UnknownQueue)
            && !self.reasons.contains(reason)
        {
            self.complain(Flaw::Uncalled, format!("message {serial} is {fate:?} with no cause"));
        }
        let sightings = &mut self.messages[serial].sightings;
        if sightings
            .iter()
            .any(|seen| seen.place == place && seen.fate == fate && !seen.is_consumed)
        {
            return;
        }
        if fate == Fate::Delivered && sightings.iter().all(|seen| seen.fate != fate) {
            self.deliveries.push(serial);
        }
        sightings.push(Sighting { place, fate: fate.clone(), is_consumed: false });
        self.count(format!("fate {fate:?}"));
    }

    pub fn consumed(&mut self, serial: usize, place: Place) {
        let sightings = self.messages[serial].sightings.iter_mut();
        sightings.filter(|seen| seen.place == place).for_each(|seen| seen.is_consumed = true);
    }

    pub fn excuse(&mut self, serials: impl IntoIterator<Item = usize>, excuse: Excuse) {
        for serial in serials {
            self.messages[serial].excuse = excuse.max(self.messages[serial].excuse);
        }
    }

    /// No two copies of a store ever run, and both ends keep to the protocol.
    pub fn ended(&mut self, CloseReason { kind, text }: &CloseReason) {
        self.count(format!("ending {kind:?}"));
        let is_caused = match kind {
            CloseKind::Blocked => {
                self.has_restores && text.contains("may have reached its former store")
            }
            CloseKind::Fault => {
                ["the exit says so", "the store is closed"].contains(&text.as_str())
            }
            _ => true,
        };
        if !is_caused {
            self.complain(Flaw::FalseAlarm, format!("a connection ended: {text}"));
        }
    }

    pub fn warned(&mut self, warning: &str) {
        let says = |parts: &[&str]| parts.iter().any(|part| warning.contains(part));
        let is_caused = says(&["dead letter", "of disk is free", "in [topics] is reached"])
            || (self.has_restores && says(&["has forgotten", "as already_delivered"]));
        if !is_caused {
            self.complain(Flaw::FalseAlarm, format!("the status warns: {warning}"));
        }
    }

    pub fn complain(&mut self, flaw: Flaw, detail: String) {
        self.flaws.push((flaw, detail));
    }

    pub fn count(&mut self, what: String) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn judge(mut self) -> (Vec<(Flaw, String)>, BTreeMap<String, u64>) {
        for (serial, entry) in std::mem::take(&mut self.messages).into_iter().enumerate() {
            self.count(format!("excused {:?}", entry.excuse));
            entry
                .flaw()
                .or(entry.flaw_of_copy(serial))
                .into_iter()
                .for_each(|flaw| self.complain(flaw, format!("message {serial}: {entry:?}")));
            self.messages.push(entry);
        }
        let mut latest = BTreeMap::new();
        for &serial in &self.deliveries {
            let Entry { from, to, lane, way, outcomes, excuse, .. } = &self.messages[serial];
            // One that was put again has no one place in the order.
            if outcomes.len() == 1
                && *excuse < Excuse::Anything
                && let Some(later) =
                    latest.insert((from, to, lane, way), serial).filter(|&last| last > serial)
            {
                self.flaws
                    .push((Flaw::Reordered, format!("message {serial} arrived after {later}")));
            }
        }
        (self.flaws, self.tally)
    }
}

impl Entry {
    fn flaw(&self) -> Option<Flaw> {
        let delivered: Vec<_> =
            self.sightings.iter().filter(|seen| seen.fate == Fate::Delivered).collect();
        let places: BTreeSet<_> = delivered.iter().map(|seen| seen.place).collect();
        let is_owed = self.lane.persistent && self.outcomes.contains(&Outcome::Acknowledged);
        Some(match self.excuse {
            _ if self.sightings.iter().any(|seen| !self.allows(seen)) => Flaw::Uncalled,
            Excuse::Anything => return None,
            _ if is_owed && self.sightings.is_empty() => Flaw::Lost,
            _ if places.len() > 1 => Flaw::Repeated,
            Excuse::None if delivered.len() > 1 => Flaw::Repeated,
            Excuse::None
                if self.sightings.iter().filter(|seen| self.is_final(seen)).count() > 1 =>
            {
                Flaw::TwoFates
            }
            _ => return None,
        })
    }

    /// Both subscribers get a publication in one commit, if the selector takes it.
    fn flaw_of_copy(&self, serial: usize) -> Option<Flaw> {
        let is_wanted = self.way == Way::Published && is_selected(serial);
        Some(match (self.copies.len(), self.has_fanned_out) {
            (1.., _) if !is_wanted => Flaw::Uncalled,
            _ if self.excuse == Excuse::Anything => return None,
            (2.., _) => Flaw::Repeated,
            _ if !is_wanted || !self.lane.persistent => return None,
            (0, true) => Flaw::Lost,
            (1, false) => Flaw::TwoFates,
            _ => return None,
        })
    }

    fn allows(&self, seen: &Sighting) -> bool {
        self.outcomes.iter().any(|&outcome| outcome > Outcome::Refused)
            && match seen.fate {
                Fate::Delivered => seen.place.host == self.to && self.has_queue,
                Fate::Dead(Reason::UnknownQueue) => !self.has_queue,
                Fate::Expired => self.may_expire,
                Fate::Dead(Reason::AlreadyDelivered) => self.excuse > Excuse::None,
                Fate::Dead(_) | Fate::Moved => true,
            }
    }

    /// A message that its reader has given back may expire where it lies.
    fn is_final(&self, seen: &Sighting) -> bool {
        let expired_there =
            |other: &Sighting| other.fate == Fate::Expired && other.place.host == seen.place.host;
        seen.is_consumed
            || !matches!(seen.fate, Fate::Delivered | Fate::Moved)
            || !self.sightings.iter().any(expired_there)
    }
}
