//! Who has put a command, and what the broker may do on their behalf.

use serde::{Deserialize, Serialize};
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, Context, Envelope, Name, Reason};
use xmitq_manager::Checked;
use xmitq_platform::local;
use xmitq_runtime::Agent;

/// This is stored in a registration, so its field names are part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub user: Option<String>,
    /// The agent's own user and root need no permission, if they put from the agent's host.
    is_privileged: bool,
    /// This is the agent that the command came from, if it came over a channel.
    partner: Option<Name>,
}

impl Author {
    /// Identifies the author of a command. A partner can write any user in a message's context, so
    /// a command from a partner gets the user of the channel that received it.
    pub fn from_message(envelope: &Envelope, context: &Context) -> Self {
        let partner = envelope.received_from.clone();
        let is_privileged = partner.is_none()
            && context.application_type.as_deref() == Some(local::APPLICATION_TYPE)
            && context.accounting_token.as_deref().is_some_and(local::is_privileged);
        let user = if partner.is_some() { &envelope.received_as } else { &context.user };
        Self { user: user.clone(), is_privileged, partner }
    }

    pub fn check(&self, agent: &Agent, permission: Permission) -> Checked {
        match &self.user {
            _ if self.is_privileged => Ok(()),
            Some(user) => agent.config().queues.access.check(user, permission),
            None => Err(Reason::NotAuthorized.because(match &self.partner {
                Some(partner) => format!(
                    "the publish/subscribe command from agent {partner} has no user whose \
                     permissions can be checked; set `user` on the channel that receives from \
                     {partner}, or set `put_authority = \"message\"` to trust the user that \
                     {partner} names"
                ),
                None => "the command is refused, because its message has no UserIdentifier whose \
                         permissions can be checked"
                    .into(),
            })),
        }
    }

    /// Checks that the broker may put to a queue for this author. As with a report, the queue must
    /// be on the partner that the command came from, or be a queue that the user may get from or
    /// put to.
    pub fn check_destination(&self, agent: &Agent, to: &Address) -> Checked {
        if self.partner.is_some() && self.partner == to.manager {
            return Ok(());
        }
        let get = if self.partner.is_some() { Permission::Get(to) } else { Permission::to_get(to) };
        self.check(agent, get).or_else(|_| self.check(agent, Permission::Put(to)))
    }
}
