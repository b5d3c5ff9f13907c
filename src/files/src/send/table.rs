//! All the outgoing transfers, their indexes, and which of their records must be written.

use super::destination::Destination;
use super::transfer::{Leg, LegKey, Phase, Stage, Transfer, transfer_record};
use crate::name::FileName;
use crate::protocol::{Ticket, TransferId};
use crate::session::{self, RecordPages, kind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use xmitq_core::message::Address;
use xmitq_manager::{Checked, RecordChange};
use xmitq_runtime::Agent;

#[derive(Default)]
pub struct Table {
    transfers: BTreeMap<TransferId, Transfer>,
    pub destinations: BTreeMap<Address, Destination>,
    /// For each watched folder, the files that have a transfer, and so must not get another.
    claims: BTreeMap<String, BTreeMap<FileName, TransferId>>,
    /// A leg of each of these has changed, so the transfer may have ended.
    pub to_review: BTreeSet<TransferId>,
    unsaved_transfers: BTreeSet<TransferId>,
    unsaved_legs: BTreeSet<LegKey>,
    last_id: TransferId,
}

impl Index<TransferId> for Table {
    type Output = Transfer;

    fn index(&self, id: TransferId) -> &Transfer {
        &self.transfers[&id]
    }
}

/// Reads every transfer from the store.
pub async fn load_transfers(agent: &Agent) -> Checked<Vec<Transfer>> {
    let mut transfers = Vec::<Transfer>::new();
    let mut pages = RecordPages::new(vec![kind::OUTGOING]);
    while let Some(page) = pages.next(agent).await? {
        for (record, value) in page {
            if let Some(key) = LegKey::from_record(&record) {
                let owner = transfers.last_mut().filter(|last| last.id == key.transfer);
                if let Some(leg) = owner.and_then(|owner| owner.legs.get_mut(key.index as usize)) {
                    *leg = session::decode(&value)?;
                }
                continue;
            }
            let mut transfer: Transfer = session::decode(&value)?;
            transfer.legs = vec![Leg::default(); transfer.to.len()];
            // Many files go to the same long list, which is then kept in memory only once.
            if let Some(last) = transfers.last().filter(|last| last.to == transfer.to) {
                transfer.to = last.to.clone();
            }
            transfers.push(transfer);
        }
    }
    Ok(transfers)
}

impl Table {
    pub fn new_id(&mut self) -> TransferId {
        self.last_id = self.last_id.next();
        self.last_id
    }

    pub fn add(&mut self, transfer: Transfer) {
        self.unsaved_transfers.insert(transfer.id);
        self.add_saved(transfer);
    }

    pub fn add_saved(&mut self, transfer: Transfer) {
        let id = transfer.id;
        self.last_id = self.last_id.max(id);
        if let (Some(label), Stage::Sending) = (transfer.folder(), transfer.stage) {
            self.claims.entry(label.into()).or_default().insert(transfer.source.name.clone(), id);
        }
        for key in transfer.keys().filter(|&key| transfer.leg(key).is_under_way()) {
            let destination = self.destinations.entry(transfer.address(key).clone()).or_default();
            destination.update(key, transfer.leg(key), transfer.source.size());
        }
        self.to_review.insert(id);
        self.transfers.insert(id, transfer);
    }

    /// No leg of the transfer may be under way.
    pub fn remove(&mut self, id: TransferId) {
        self.release_claim(id);
        self.unsaved_legs.extend(self.transfers.remove(&id).iter().flat_map(Transfer::keys));
        self.unsaved_transfers.insert(id);
    }

    pub fn get(&self, id: TransferId) -> Option<&Transfer> {
        self.transfers.get(&id)
    }

    /// Lets the caller change anything but the transfer's legs and stage.
    pub fn edit(&mut self, id: TransferId) -> Option<&mut Transfer> {
        self.unsaved_transfers.insert(id);
        self.transfers.get_mut(&id)
    }

    /// Returns the transfers, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Transfer> {
        self.transfers.values()
    }

    pub fn claims(&self, label: &str) -> impl Iterator<Item = (&FileName, TransferId)> {
        self.claims.get(label).into_iter().flatten().map(|(name, id)| (name, *id))
    }

    pub fn is_claimed(&self, label: &str, name: &FileName) -> bool {
        self.claims.get(label).is_some_and(|claims| claims.contains_key(name))
    }

    /// Returns the leg that a ticket is for, unless the ticket is forged or its transfer has ended.
    pub fn authenticate(&self, ticket: &Ticket) -> Option<LegKey> {
        let transfer = self.get(ticket.transfer)?;
        let key = LegKey { transfer: ticket.transfer, index: ticket.leg };
        transfer.legs.get(key.index as usize)?;
        (transfer.ticket(key).token == ticket.token).then_some(key)
    }

    pub fn leg(&self, key: LegKey) -> &Leg {
        self[key.transfer].leg(key)
    }

    pub fn destination_of(&mut self, key: LegKey) -> &mut Destination {
        let address = self[key.transfer].address(key).clone();
        self.destinations.entry(address).or_default()
    }

    /// After the stage `Sending`, a file with the same name is another file.
    pub fn set_stage(&mut self, id: TransferId, stage: Stage) {
        self.release_claim(id);
        self.to_review.insert(id);
        if let Some(transfer) = self.edit(id) {
            transfer.stage = stage;
        }
    }

    pub fn set_phase(&mut self, key: LegKey, phase: Phase) {
        self.set_leg(key, Leg { phase, ..self.leg(key).clone() });
    }

    pub fn set_leg(&mut self, key: LegKey, leg: Leg) {
        self.unsaved_legs.insert(key);
        self.to_review.insert(key.transfer);
        self.set_saved_leg(key, leg);
    }

    /// Takes on a state that the store already holds.
    pub fn set_saved_leg(&mut self, key: LegKey, leg: Leg) {
        let size = self[key.transfer].source.size();
        self.destination_of(key).update(key, &leg, size);
        if let Some(transfer) = self.transfers.get_mut(&key.transfer) {
            transfer.legs[key.index as usize] = leg;
        }
    }

    pub fn take_changes(&mut self) -> Vec<RecordChange> {
        let mut changes = Vec::new();
        for id in std::mem::take(&mut self.unsaved_transfers) {
            changes.push(session::change(transfer_record(id), self.get(id)));
        }
        for key in std::mem::take(&mut self.unsaved_legs) {
            changes.push(key.change(self.get(key.transfer).map(|transfer| transfer.leg(key))));
        }
        changes
    }

    fn release_claim(&mut self, id: TransferId) {
        if let Some(transfer) = self.transfers.get(&id).filter(|it| it.stage == Stage::Sending)
            && let Some(claims) = transfer.folder().and_then(|label| self.claims.get_mut(label))
        {
            claims.remove(&transfer.source.name);
        }
    }
}
