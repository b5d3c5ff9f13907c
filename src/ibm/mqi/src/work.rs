//! Implements the unit of work, with MQCMIT and MQBACK.
//!
//! Puts wait in the program until the commit, and gets are held as leases at the agent. Anything
//! that ends the connection therefore backs the unit of work out.

use crate::connection::Connection;
use crate::failure::{Failure, Outcome, failed, require};
use std::collections::BTreeMap;
use xmitq_core::message::Address;
use xmitq_core::wire::command::MAX_LEASES;
use xmitq_core::wire::command::{Command, NewMessage, PutOptions, PutSize};
use xmitq_ibm_structures::*;

#[derive(Default)]
pub struct UnitOfWork {
    puts: Vec<Command>,
    size: PutSize,
    /// How many of the puts go to each queue.
    counts: BTreeMap<Address, u64>,
    leases: Vec<u64>,
}

impl UnitOfWork {
    pub fn is_empty(&self) -> bool {
        self.puts.is_empty() && self.leases.is_empty()
    }

    pub fn put_count_for(&self, queue: &Address) -> u64 {
        self.counts.get(queue).copied().unwrap_or(0)
    }

    pub fn put(&mut self, message: NewMessage, options: PutOptions) -> Outcome {
        self.size.add(&message).map_err(|why| failed(MQRC_SYNCPOINT_LIMIT_REACHED, why.detail))?;
        for to in &options.to {
            *self.counts.entry(to.clone()).or_default() += 1;
        }
        self.puts.extend([Command::Content(message), Command::Stage(options.into())]);
        Ok(())
    }

    pub fn check_room_for_get(&self) -> Outcome {
        let detail = format!(
            "the unit of work has reached the limit of {MAX_LEASES} MQGET calls; call MQCMIT or \
             MQBACK first"
        );
        require(self.leases.len() < MAX_LEASES, MQRC_SYNCPOINT_LIMIT_REACHED, &detail)
    }

    pub fn hold(&mut self, lease: u64) {
        self.leases.push(lease);
    }
}

impl Connection {
    pub fn commit(&mut self) -> Outcome {
        let UnitOfWork { puts, leases, .. } = std::mem::take(&mut self.work);
        match self.blocking.request(puts.into_iter().chain([Command::Commit(leases.clone())])) {
            Err(failure) if failure.reason != MQRC_CONNECTION_BROKEN => {
                self.work.leases = leases;
                self.back_out()?;
                Err(Failure { reason: MQRC_BACKED_OUT, ..failure })
            }
            Err(failure) => Err(failure),
            Ok(_) => Ok(()),
        }
    }

    pub fn back_out(&mut self) -> Outcome {
        let UnitOfWork { leases, .. } = std::mem::take(&mut self.work);
        self.blocking.release(leases, true)
    }
}
