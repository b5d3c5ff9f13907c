//! What a partner may put to.

use super::Checked;
use std::borrow::Cow;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, Permission, PutAuthority, Queues, Spread, Target};
use xmitq_core::message::text::without_suggestion;
use xmitq_core::message::{Address, Content, Envelope, Reason, Refusal};

/// A receiving end, with the user of its connection.
#[derive(Clone, Debug)]
pub struct IncomingChannel {
    pub def: Arc<ChannelDef>,
    pub user: Option<String>,
}

impl IncomingChannel {
    /// As an exit has had it for this message.
    pub fn for_message(&self, envelope: &Envelope) -> Cow<'_, Self> {
        let Some(by_author) = envelope.needs_authors_authority else { return Cow::Borrowed(self) };
        let put_authority = if by_author { PutAuthority::Message } else { PutAuthority::Channel };
        let def = Arc::new(ChannelDef { put_authority, ..ChannelDef::clone(&self.def) });
        Cow::Owned(Self { def, user: self.user.clone() })
    }

    /// The user in the message's context, if the channel goes by that.
    pub fn author(&self, content: &Content) -> Option<String> {
        (self.def.put_authority == PutAuthority::Message).then(|| content.headers().context.user)?
    }

    /// `resolved` is what `to` means here. A partner is not told whether a queue that it was not
    /// given exists.
    pub fn permit(
        &self,
        queues: &Queues,
        to: &Address,
        resolved: Checked<Vec<Target>>,
        author: Option<&str>,
    ) -> Checked<Vec<Target>> {
        self.check_users(queues, to, author)?;
        let mut targets = resolved.map_err(|refusal| match self.def.allow_queues {
            Some(_) if !self.lists(queues, to) => self.refusal(queues, to),
            None if refusal.reason == Reason::UnknownQueue => refusal,
            _ => refusal.reason.because(without_suggestion(&refusal.detail)),
        })?;
        // What a partner brings to a queue that is here has arrived.
        for target in targets.iter_mut().filter(|target| queues.by_name.contains_key(&target.queue))
        {
            target.spread = Spread::No;
        }
        let is_given = |target: &Target| match self.def.allow_queues {
            Some(_) => self.lists(queues, &target.destination()),
            // What is on the agent's own queues is believed: a dead letter says where to replay
            // it, and the broker carries out commands.
            None => {
                let is_own =
                    target.queue == queues.set_aside || queues.broker.contains(&target.queue);
                target.onward.is_none() && !target.is_open() && !is_own
            }
        };
        if targets.iter().all(is_given) { Ok(targets) } else { Err(self.refusal(queues, to)) }
    }

    /// A report can carry a body, so it may go only back to the partner, or where the partner may put.
    pub(super) fn may_report_to(
        &self,
        queues: &Queues,
        to: &Address,
        resolved: Checked<Vec<Target>>,
        author: Option<&str>,
    ) -> bool {
        let partner = &self.def.partner;
        let leads_back = |Target { queue, onward, .. }: &Target| {
            let reader = queues.by_name.get(queue).and_then(|def| def.partner.as_ref());
            onward.is_some()
                && (reader.unwrap_or(queue) == partner || *queue == partner.cluster_queue())
        };
        match &resolved {
            // Each hop would take it for a queue of its own.
            _ if to.manager.is_none() => false,
            Ok(targets) if targets.iter().all(leads_back) => true,
            Ok(_) => self.permit(queues, to, resolved, author).is_ok(),
            // A later hop may have the route.
            Err(_) => to.manager.as_ref() == Some(partner) || self.lists(queues, to),
        }
    }

    /// The user whose authority a message has here: its author only if the channel goes by that.
    pub(super) fn acting_user(&self, author: Option<&str>) -> Option<String> {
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
                "the message names no user, and {} on {} has put_authority = \"message\"",
                self.def.name, queues.manager
            ))),
        }
    }

    fn lists(&self, queues: &Queues, address: &Address) -> bool {
        let mut patterns = self.def.allow_queues.iter().flatten();
        patterns.any(|pattern| pattern.matches(address, &queues.manager))
    }

    fn refusal(&self, queues: &Queues, address: &Address) -> Refusal {
        let ChannelDef { name, partner, .. } = &*self.def;
        Reason::NotAuthorized.because(format!(
            "{partner} may not put to {address}; that needs `allow_queues` on {name} at {} to list it, or what it stands for",
            queues.manager
        ))
    }
}
