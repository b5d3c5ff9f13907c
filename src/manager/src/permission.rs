//! Checking which queues a partner may put to.

use crate::outcome::Checked;
use std::borrow::Cow;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, Permission, PutAuthority, Queues};
use xmitq_core::message::text::without_suggestion;
use xmitq_core::message::{Address, Content, Envelope, Reason, Refusal};
use xmitq_core::routing::{HostChoice, Target};

/// The receiving end of a channel, with the user of its connection.
#[derive(Clone, Debug)]
pub struct IncomingChannel {
    pub def: Arc<ChannelDef>,
    pub user: Option<String>,
}

impl IncomingChannel {
    /// Returns the channel with the `put_authority` that an exit has chosen for this message, or
    /// unchanged if no exit has chosen one.
    pub fn for_message(&self, envelope: &Envelope) -> Cow<'_, Self> {
        let Some(by_author) = envelope.needs_author_permission else { return Cow::Borrowed(self) };
        let put_authority = if by_author { PutAuthority::Message } else { PutAuthority::Channel };
        let def = Arc::new(ChannelDef { put_authority, ..ChannelDef::clone(&self.def) });
        Cow::Owned(Self { def, user: self.user.clone() })
    }

    /// The user in the message's context, if the channel checks that user's permissions.
    pub fn author(&self, content: &Content) -> Option<String> {
        match self.def.put_authority {
            PutAuthority::Message => content.headers().context.user,
            PutAuthority::Channel => None,
        }
    }

    /// Returns the targets if the partner may put to all of them. `resolved` is what `to` means
    /// here. A partner is not told whether a queue exists unless it may put to that queue.
    /// A target that is one of this agent's queues is fixed to this agent.
    pub fn authorize_targets(
        &self,
        queues: &Queues,
        to: &Address,
        resolved: Checked<Vec<Target>>,
        author: Option<&str>,
    ) -> Checked<Vec<Target>> {
        if to.queue.is_file_receipts() {
            // A receipt proves itself with a token, so it needs no permission. It only has to go
            // where a file could have come from.
            let may_go_to = |target| {
                queues.next_hop(target).is_none_or(|next| queues.may_relay(next, &self.def.partner))
            };
            match &resolved {
                Ok(targets) if targets.iter().all(may_go_to) => return resolved,
                Err(why) => {
                    return Err(why.reason.clone().because(without_suggestion(&why.detail)));
                }
                Ok(_) => {}
            }
        }
        self.check_users(queues, to, author)?;
        let mut targets = resolved.map_err(|refusal| match self.def.allow_queues {
            Some(_) if !self.is_in_allow_queues(queues, to) => self.not_allowed_refusal(queues, to),
            None if refusal.reason == Reason::UnknownQueue => refusal,
            _ => refusal.reason.because(without_suggestion(&refusal.detail)),
        })?;
        // The sender has already chosen this cluster member as the host.
        for target in targets.iter_mut().filter(|target| queues.by_name.contains_key(&target.queue))
        {
            target.host_choice = HostChoice::Fixed;
        }
        let is_allowed = |target: &Target| match self.def.allow_queues {
            Some(_) => self.is_in_allow_queues(queues, &target.destination()),
            // The agent trusts what is on its own queues: a dead letter says where to replay it,
            // and the broker carries out commands.
            None => target.is_local() && !queues.is_agents_own(&target.queue),
        };
        if targets.iter().all(is_allowed) {
            Ok(targets)
        } else {
            Err(self.not_allowed_refusal(queues, to))
        }
    }

    /// A report can carry a body, so it may go only back to the partner, or where the partner may put.
    pub(crate) fn may_report_to(
        &self,
        queues: &Queues,
        to: &Address,
        resolved: Checked<Vec<Target>>,
        author: Option<&str>,
    ) -> bool {
        let partner = &self.def.partner;
        let leads_back = |target| queues.next_hop(target) == Some(partner);
        match &resolved {
            // A reply address with no manager would resolve to a local queue at each hop.
            _ if to.manager.is_none() => false,
            Ok(targets) if targets.iter().all(leads_back) => true,
            Ok(_) => self.authorize_targets(queues, to, resolved, author).is_ok(),
            // A later hop may have the route.
            Err(_) => to.manager.as_ref() == Some(partner) || self.is_in_allow_queues(queues, to),
        }
    }

    /// The user whose permissions a message has on this agent.
    pub(crate) fn acting_user(&self, author: Option<&str>) -> Option<String> {
        match self.def.put_authority {
            PutAuthority::Channel => self.user.clone(),
            PutAuthority::Message => author.map(str::to_owned),
        }
    }

    fn check_users(&self, queues: &Queues, to: &Address, author: Option<&str>) -> Checked {
        let access = &queues.access;
        if let Some(user) = &self.user {
            access.check(user, Permission::Put(to))?;
        }
        match (self.def.put_authority, author) {
            (PutAuthority::Channel, _) => Ok(()),
            (PutAuthority::Message, Some(author)) => access.check(author, Permission::Put(to)),
            (PutAuthority::Message, None) => Err(Reason::NotAuthorized.because(format!(
                "the message has no user in its context, but channel {} on {} requires a user \
                 because it has `put_authority = \"message\"`",
                self.def.name, queues.manager
            ))),
        }
    }

    fn is_in_allow_queues(&self, queues: &Queues, address: &Address) -> bool {
        let mut patterns = self.def.allow_queues.iter().flatten();
        patterns.any(|pattern| pattern.matches(address, &queues.manager))
    }

    fn not_allowed_refusal(&self, queues: &Queues, address: &Address) -> Refusal {
        let ChannelDef { name, partner, .. } = &*self.def;
        Reason::NotAuthorized.because(format!(
            "{partner} does not have permission to put to {address}; to allow it, add the queue to \
             `allow_queues` of channel {name} on {} (if the address is another name for one or \
             more queues, add those queues instead)",
            queues.manager
        ))
    }
}
