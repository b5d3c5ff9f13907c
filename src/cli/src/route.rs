//! `route`.

use super::failure::{Code, garbled};
use super::terminal::say;
use super::{Agent, Outcome, json};
use xmitq_core::message::Address;
use xmitq_core::wire::RouteStep;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

pub fn run(agent: &Agent, queue: Address, as_json: bool) -> Outcome {
    let AdminResponse::Route(steps) =
        agent.connect("xmitq route")?.order(AdminRequest::Route(queue.clone()))?
    else {
        return Err(garbled());
    };
    steps
        .iter()
        .try_for_each(|step| say(if as_json { json::line(step) } else { describe(step) }))?;
    let mut taken = steps.iter().filter(|step| step.share != Some(0.0));
    match taken.find_map(|step| Some((&step.manager, &step.stop.as_ref()?.reason))) {
        Some((manager, reason)) => Err(Code::Failed
            .because(format_args!("a message for {queue} would stop at {manager} ({reason})"))),
        None => Ok(()),
    }
}

fn describe(
    RouteStep { hop, manager, destination, queue, channel, share, stop }: &RouteStep,
) -> String {
    let fate = match (stop, queue, channel) {
        (Some(stop), ..) if *share == Some(0.0) => format!("is avoided: {}", stop.detail),
        (Some(stop), ..) => format!("stops: {stop}"),
        (_, Some(queue), Some(channel)) => {
            format!("goes through {queue} and the channel {channel}")
        }
        _ => "arrives".into(),
    };
    let share =
        share.filter(|it| *it > 0.0).map(|it| format!(" ({:.0}%)", it * 100.0)).unwrap_or_default();
    format!("{}{manager}: {destination}{share} {fate}", "  ".repeat((*hop).min(64)))
}
