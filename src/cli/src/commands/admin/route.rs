//! `xmitq route` shows the path that a message would take, and where it would stop.

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, unexpected_reply};
use crate::terminal::print_line;
use xmitq_core::message::Address;
use xmitq_core::message::json;
use xmitq_core::wire::RouteStep;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

pub fn run(agent: &AgentArgs, queue: Address, as_json: bool) -> Outcome {
    let AdminResponse::Route(steps) =
        agent.connect("xmitq route")?.admin_request(AdminRequest::Route(queue.clone()))?
    else {
        return Err(unexpected_reply());
    };
    steps
        .iter()
        .try_for_each(|step| print_line(if as_json { json::line(step) } else { describe(step) }))?;
    let mut possible_steps = steps.iter().filter(|step| step.share != Some(0.0));
    match possible_steps.find_map(|step| Some((&step.manager, &step.stop.as_ref()?.reason))) {
        Some((manager, reason)) => Err(ExitStatus::Failed.because(format_args!(
            "a message for {queue} would stop at agent {manager} ({reason})"
        ))),
        None => Ok(()),
    }
}

fn describe(
    RouteStep { hop, manager, destination, queue, channel, share, stop }: &RouteStep,
) -> String {
    let outcome = match (stop, queue, channel) {
        (Some(stop), ..) if *share == Some(0.0) => format!("is avoided: {}", stop.detail),
        (Some(stop), ..) => format!("stops: {stop}"),
        (_, Some(queue), Some(channel)) => {
            format!("goes through transmission queue {queue} and channel {channel}")
        }
        _ => "arrives".into(),
    };
    let share = share
        .filter(|share| *share > 0.0)
        .map(|share| format!(" ({:.0}%)", share * 100.0))
        .unwrap_or_default();
    format!("{}{manager}: {destination}{share} {outcome}", "  ".repeat((*hop).min(64)))
}
