//! The agent's end of a link, and the queue manager's readers that feed the sender links.

use crate::delivery::LinkId;
use crate::error::{Error, Result, amqp_error};
use crate::node::Node;
use crate::receiver::ReceiverLink;
use crate::sender::SenderLink;
use fe2o3_amqp_types::definitions::{AmqpError, SessionError};
use std::collections::BTreeMap;
use xmitq_core::wire::command::MAX_READERS;

pub struct Link {
    pub endpoint: Endpoint,
    /// The temporary node that was created for this link, and that is deleted with it.
    pub dynamic_node: Option<Node>,
}

pub enum Endpoint {
    Receiver(ReceiverLink),
    Sender(Box<SenderLink>),
    /// The agent has detached the link. The client may go on using the handle until it reads the
    /// `detach`, and may still settle the messages that it holds.
    Detached,
}

impl Link {
    pub fn detached() -> Self {
        Self { endpoint: Endpoint::Detached, dynamic_node: None }
    }

    pub fn is_detached(&self) -> bool {
        matches!(self.endpoint, Endpoint::Detached)
    }

    pub fn receiver(&self) -> Option<&ReceiverLink> {
        match &self.endpoint {
            Endpoint::Receiver(receiver) => Some(receiver),
            _ => None,
        }
    }

    pub fn sender(&self) -> Option<&SenderLink> {
        match &self.endpoint {
            Endpoint::Sender(sender) => Some(sender),
            _ => None,
        }
    }

    pub fn sender_mut(&mut self) -> Option<&mut SenderLink> {
        match &mut self.endpoint {
            Endpoint::Sender(sender) => Some(sender),
            _ => None,
        }
    }
}

pub fn unattached_handle_error(id: LinkId) -> Error {
    let why =
        format!("the client used handle {}, but no link is attached with that handle", id.handle);
    amqp_error(SessionError::UnattachedHandle, why)
}

/// Maps the numbers by which the queue manager knows readers to their sender links.
#[derive(Default)]
pub struct Readers {
    links: BTreeMap<u32, LinkId>,
    last_number: u32,
}

impl Readers {
    /// Returns an unused number. Numbers count up, so that a late reply to a closed reader's get is
    /// not taken for a reply to a new reader's.
    pub fn next_number(&mut self) -> Result<u32> {
        self.last_number = self.last_number.wrapping_add(1);
        if self.links.len() >= MAX_READERS || self.links.contains_key(&self.last_number) {
            let why = format!(
                "too many consumers: a connection can have at most {MAX_READERS} consumers"
            );
            return Err(amqp_error(AmqpError::ResourceLimitExceeded, why));
        }
        Ok(self.last_number)
    }

    pub fn insert(&mut self, reader: u32, link: LinkId) {
        self.links.insert(reader, link);
    }

    /// Removes a reader, and says whether it was still there.
    pub fn remove(&mut self, reader: u32) -> bool {
        self.links.remove(&reader).is_some()
    }

    pub fn link_of(&self, reader: u32) -> Option<LinkId> {
        self.links.get(&reader).copied()
    }

    pub fn count(&self) -> usize {
        self.links.len()
    }
}
