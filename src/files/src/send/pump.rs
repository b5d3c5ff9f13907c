//! Choosing the next chunks, and reading them.

use super::Sender;
use super::destination::{FILE_OVERHEAD, MAX_LARGE_FILES, is_small};
use super::source::SourceError;
use super::transfer::{Leg, LegKey, Phase};
use crate::protocol::{Author, Chunk, Put, Request};
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;
use xmitq_core::message::{Address, Reason};
use xmitq_manager::{Checked, ServiceWork};

/// One turn reads this much at most, which bounds the worker's memory.
const BYTES_PER_TURN: u64 = 8 << 20;

/// What one commit sends to one destination. Its legs take on their new states only if the commit
/// succeeds, so a refusal for one destination changes nothing else.
pub struct Shipment {
    to: Address,
    legs: Vec<(LegKey, Leg)>,
    largest_body: usize,
}

/// For each leg, its state after the chunks, and the chunks.
type Plan = BTreeMap<LegKey, (Leg, Vec<Put>)>;

/// Legs that take turns with the other lanes of a destination. All the small files share one lane,
/// and each large file has its own, so neither kind holds up the other.
struct Lane {
    legs: VecDeque<LegKey>,
    in_flight: u64,
}

impl Sender<'_> {
    /// Returns the shipments, and the commit for each.
    pub(super) fn plan_shipments(&mut self) -> (Vec<Shipment>, Vec<ServiceWork>) {
        let mut order: Vec<_> = self.table.destinations.keys().cloned().collect();
        let served = order.partition_point(|to| Some(to) <= self.last_served.as_ref());
        order.rotate_left(served);
        let mut budget = BYTES_PER_TURN;
        let mut plans = Vec::new();
        for to in order {
            plans.push((to.clone(), self.plan(&to, &mut budget)));
            self.last_served = Some(to);
            if budget == 0 {
                break;
            }
        }
        plans.into_iter().filter_map(|(to, plan)| self.pack(to, plan)).unzip()
    }

    fn plan(&mut self, to: &Address, budget: &mut u64) -> Plan {
        let destination = &self.table.destinations[to];
        let mut room = destination.room(self.table.destinations.len(), Instant::now());
        let mut messages = destination.max_messages;
        let chunk_size = destination.chunk_size;
        let mut plan = Plan::new();
        let mut lanes = if room > 0 { self.lanes(to) } else { Vec::new() };
        while room > 0 && *budget > 0 && messages > 0 {
            let busy = lanes.iter_mut().filter(|lane| !lane.legs.is_empty());
            let Some(lane) = busy.min_by_key(|lane| lane.in_flight) else { break };
            let key = lane.legs[0];
            let (leg, puts) =
                plan.entry(key).or_insert_with(|| (self.table.leg(key).clone(), vec![]));
            let Some(chunk) = self.next_chunk(key, leg, chunk_size) else {
                lane.legs.pop_front();
                continue;
            };
            let cost = chunk.data.len() as u64 + FILE_OVERHEAD;
            lane.in_flight += cost;
            room = room.saturating_sub(cost);
            *budget = budget.saturating_sub(cost);
            messages -= 1;
            leg.sent += chunk.data.len() as u64;
            if chunk.sha256.is_some() {
                leg.phase = Phase::Sent;
            }
            let transfer = &self.table[key.transfer];
            let author = Author { agent: &self.agent.name, user: &transfer.user };
            puts.push(Request::Chunk(chunk).put(transfer.ticket(key), to, author));
        }
        plan
    }

    fn lanes(&self, to: &Address) -> Vec<Lane> {
        let destination = &self.table.destinations[to];
        let small_flights = destination.flights.values().filter(|flight| flight.is_small);
        let small = Lane {
            legs: destination.small.iter().take(destination.max_messages).copied().collect(),
            in_flight: small_flights.map(|flight| flight.bytes).sum(),
        };
        let large = destination.large.iter().take(MAX_LARGE_FILES).map(|key| Lane {
            legs: [*key].into(),
            in_flight: destination.flights.get(key).map_or(0, |flight| flight.bytes),
        });
        std::iter::once(small).chain(large).collect()
    }

    /// Returns `None` if the leg has nothing more to send now. `planned` is its state after the
    /// chunks that this turn has already read.
    fn next_chunk(&mut self, key: LegKey, planned: &Leg, chunk_size: usize) -> Option<Chunk> {
        if planned.phase != Phase::Sending || self.table.leg(key).phase != Phase::Sending {
            return None;
        }
        self.read_chunk(key, planned.sent, chunk_size).unwrap_or_else(|error| {
            self.fail_to_read(key.transfer, &error);
            None
        })
    }

    /// The last chunk carries the file's hash, so it waits until that is known. A large file is
    /// hashed on another thread, while its other chunks are sent.
    fn read_chunk(
        &mut self,
        key: LegKey,
        offset: u64,
        chunk_size: usize,
    ) -> Result<Option<Chunk>, SourceError> {
        let id = key.transfer;
        let size = self.table[id].source.size();
        let len = (size - offset).min(chunk_size as u64);
        let is_last = offset + len == size;
        if is_last && self.jobs.is_hashing(id) {
            return Ok(None);
        }
        let source = &self.table[id].source;
        let (data, stamp) = source.read(offset, len as usize)?;
        if self.table[id].sha256.is_none() || stamp != source.stamp {
            if is_small(size) {
                let hashed = source.hash(&source.open()?)?;
                self.accept_hash(id, hashed)?;
            } else {
                self.jobs.hash(id);
                if is_last {
                    return Ok(None);
                }
            }
        }
        let transfer = &self.table[id];
        let start = (offset == 0).then(|| (transfer.source.name.clone(), stamp.version));
        Ok(Some(Chunk { offset, data, start, sha256: transfer.sha256.filter(|_| is_last) }))
    }

    /// Leaves out the legs that have failed since their chunks were read.
    fn pack(&self, to: Address, plan: Plan) -> Option<(Shipment, ServiceWork)> {
        let mut work = ServiceWork::default();
        let mut legs = Vec::new();
        for (key, (leg, puts)) in plan {
            if !puts.is_empty() && self.table.leg(key).phase == Phase::Sending {
                work.puts.extend(puts);
                work.records.push(key.change(Some(&leg)));
                legs.push((key, leg));
            }
        }
        let messages = work.puts.iter().flat_map(|(_, messages)| messages);
        let largest_body = messages.map(|message| message.content.body().len()).max()?;
        Some((Shipment { to, legs, largest_body }, work))
    }

    pub(super) fn finish_shipment(&mut self, shipment: Shipment, outcome: Checked) {
        let Shipment { to, legs, largest_body } = shipment;
        let destination = self.table.destinations.entry(to).or_default();
        match outcome {
            Ok(()) => {
                destination.note_commit();
                for (key, leg) in legs {
                    self.table.set_saved_leg(key, leg);
                    self.table.destination_of(key).note_put(key);
                }
            }
            Err(why) if why.reason.is_transient() => destination.note_refusal(why),
            Err(why) if why.reason == Reason::TooBig && destination.shrink_chunks(largest_body) => {
            }
            Err(why) => legs.into_iter().for_each(|(key, _)| self.fail(key, why.detail.clone())),
        }
    }
}
