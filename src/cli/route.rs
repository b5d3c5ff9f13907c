//! `route`.

use super::failure::{Code, garbled};
use super::terminal::say;
use super::{Agent, Outcome, json};
use crate::message::Address;
use crate::wire::Step;
use crate::wire::admin::{Answer, Order};

pub fn run(agent: &Agent, queue: Address, as_json: bool) -> Outcome {
    let Answer::Route(steps) = agent.connect("xmitq route")?.order(Order::Route(queue.clone()))?
    else {
        return Err(garbled());
    };
    steps
        .iter()
        .try_for_each(|step| say(if as_json { json::line(step) } else { describe(step) }))?;
    match steps.iter().find_map(|step| Some((&step.manager, &step.stop.as_ref()?.reason))) {
        Some((manager, reason)) => Err(Code::Failed
            .because(format_args!("a message for {queue} would stop at {manager} ({reason})"))),
        None => Ok(()),
    }
}

fn describe(Step { hop, manager, destination, queue, channel, stop }: &Step) -> String {
    let fate = match (stop, queue, channel) {
        (Some(stop), ..) => format!("stops: {stop}"),
        (_, Some(queue), Some(channel)) => {
            format!("goes through {queue} and the channel {channel}")
        }
        _ => "arrives".into(),
    };
    format!("{}{manager}: {destination} {fate}", "  ".repeat((*hop).min(64)))
}
