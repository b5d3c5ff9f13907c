//! The commands that need the `admin` permission. Each change is logged with the user who made it.

use crate::{channels, repair};
use std::path::PathBuf;
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Permission};
use xmitq_core::message::{Name, Reason};
use xmitq_core::wire::admin::{ChannelAction, Inhibits, Repair, Repaired};
use xmitq_core::wire::connections::ConnectionStatus;
use xmitq_core::wire::notice::MemberState;
use xmitq_core::wire::status::Reloaded;
use xmitq_manager::{Checked, OperatorRequest};
use xmitq_runtime::Agent;
use xmitq_runtime::channels::OperationResult;
use xmitq_session::Principal;

/// A user who has been found to have the `admin` permission.
pub struct Operator {
    agent: Arc<Agent>,
    user: String,
}

impl Operator {
    pub fn authorize(agent: &Arc<Agent>, principal: &Principal) -> Checked<Self> {
        agent.authorize(principal, Permission::Admin)?;
        Ok(Self { agent: agent.clone(), user: principal.user().into() })
    }

    /// A standby can be reloaded too, so that it takes over with the new configuration.
    pub async fn reload(&self, dry_run: bool) -> Checked<Reloaded> {
        xmitq_runtime::reload(&self.agent, &self.user, dry_run).await
    }

    /// Returns one result for each partner that `channel` selects.
    pub async fn operate_channel(
        &self,
        channel: ChannelKey,
        action: ChannelAction,
    ) -> Checked<Vec<OperationResult>> {
        if action != ChannelAction::Ping {
            require_active(&self.agent)?;
        }
        channels::operate(&self.agent, &self.user, channel, action).await
    }

    pub async fn repair(&self, repair: Repair) -> Checked<Repaired> {
        require_active(&self.agent)?;
        repair::run(&self.agent, &self.user, repair).await
    }

    pub async fn inhibit(&self, queue: Name, which: Inhibits, inhibited: bool) -> Checked {
        require_active(&self.agent)?;
        let request =
            |reply| OperatorRequest::Inhibit { queue: queue.clone(), which, inhibited, reply };
        self.agent.store.ask(request).await?;
        let verb = if inhibited { "inhibited" } else { "allowed" };
        tracing::info!("{} has {verb} {which} on queue {queue}", self.user);
        Ok(())
    }

    /// With no `member`, this sets the state of this agent.
    pub async fn set_member_state(&self, member: Option<Name>, state: MemberState) -> Checked {
        require_active(&self.agent)?;
        let name = member.clone().unwrap_or_else(|| self.agent.name.clone());
        let request = |reply| OperatorRequest::SetMemberState { member, state, reply };
        self.agent.store.ask(request).await?;
        tracing::info!("cluster member {name} is now {state}, as requested by {}", self.user);
        Ok(())
    }

    pub async fn connections(&self) -> Checked<Vec<ConnectionStatus>> {
        require_active(&self.agent)?;
        let mut usage =
            self.agent.store.ask_with_timeout(|reply| OperatorRequest::Usage { reply }).await?;
        let with_queues = |(status, session)| ConnectionStatus {
            queues: usage.remove(&session).unwrap_or_default(),
            ..status
        };
        Ok(self.agent.clients.list().into_iter().map(with_queues).collect())
    }

    /// Returns once the client's messages are back on their queues.
    pub async fn close_connection(&self, id: u64) -> Checked {
        let Some(closed) = self.agent.clients.close(id).await else {
            return Err(Reason::BadRequest.because(format!(
                "there is no connection {id}; it may have ended already; run `xmitq connections` to \
                 list the others"
            )));
        };
        let ConnectionStatus { user, application, .. } = closed;
        tracing::warn!(
            "{} has closed connection {id}, of user {user:.100} with {application}",
            self.user
        );
        self.agent.store.wait_for_dropped_sessions().await;
        Ok(())
    }

    pub async fn backup(&self, to: PathBuf) -> Checked {
        require_active(&self.agent)?;
        let user = &self.user;
        let result = self.agent.store.backup(to.clone()).await;
        match &result {
            Ok(()) => tracing::info!("{user} has created a backup in {}", to.display()),
            Err(refusal) => {
                tracing::warn!("the backup requested by {user} failed: {}", refusal.detail)
            }
        }
        result
    }
}

/// Refuses a command that needs the store, if this agent is a standby.
pub(crate) fn require_active(agent: &Agent) -> Checked {
    match agent.why_inactive() {
        Some(why) => {
            Err(Reason::NotActive.because(format!("{why}; run this command on the active agent")))
        }
        None => Ok(()),
    }
}
