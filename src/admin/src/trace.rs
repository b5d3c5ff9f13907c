//! Tracing messages, as far as the user may see their queues.

use crate::operator::require_active;
use std::sync::Arc;
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, Name, Reason};
use xmitq_core::wire::trace::{Trace, TraceQuery};
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_session::Principal;

pub async fn trace(
    agent: &Arc<Agent>,
    principal: &Principal,
    query: &TraceQuery,
) -> Checked<Trace> {
    agent.authorize(principal, Permission::UseAgent)?;
    let is_operator = agent.authorize(principal, Permission::Admin).is_ok();
    if !is_operator && !agent.config().queues.access.may_browse_any(principal.user()) {
        return Err(Reason::NotAuthorized.because(format!(
            "user {:.100} does not have permission to trace messages; on {}, the user needs an \
             [[access]] entry that lists the messages' queues in `browse` or `get`, or that has \
             `admin = true`",
            principal.user(),
            agent.name
        )));
    }
    require_active(agent)?;
    // The history does not say whose a temporary queue or a subscription was.
    let may_browse = |queue: &Name| {
        let address = Address::from(queue.clone());
        queue.dynamic_kind().is_none()
            && agent.authorize(principal, Permission::Browse(&address)).is_ok()
    };
    let may_see = |queue: Option<&Name>| is_operator || queue.is_some_and(may_browse);
    let mut trace = xmitq_runtime::trace::trace(agent, query, may_see).await?;
    if trace.journeys.is_empty() && !is_operator {
        let user = principal.user();
        trace.notes.push(format!("only the queues that user {user:.100} may browse were searched"));
    }
    Ok(trace)
}
