//! Tests of the history, and of `xmitq trace`.

mod events;
mod hops;
mod limits;
mod privacy;

use crate::support::*;
use serde_json::Value as Json;

impl Agent {
    /// Runs `put` or `publish` with these arguments, and returns the message's id.
    #[track_caller]
    fn id_from(&self, line: &str) -> String {
        self.sh(&format!("{line} --json")).json()[0]["id"].as_str().unwrap().into()
    }

    #[track_caller]
    fn trace(&self, id: &str) -> Vec<Json> {
        self.sh(&format!("trace {id} --json")).json()
    }

    /// Waits until the trace has exactly these steps, and returns its events.
    #[track_caller]
    fn await_steps(&self, id: &str, expected: &[&str]) -> Vec<Json> {
        let deadline = std::time::Instant::now() + TIMEOUT;
        let mut events = Vec::new();
        until("the trace has settled", || {
            events = self.trace(id);
            steps(&events) == expected || std::time::Instant::now() + TIMEOUT / 9 > deadline
        });
        assert_eq!(steps(&events), expected);
        events
    }
}

/// Sums up each event as its agent, kind, queue and reason. The last of each copy also has the
/// copy's state.
fn steps(events: &[Json]) -> Vec<String> {
    let describe = |event: &Json| {
        let words = ["manager", "event", "queue", "reason"].map(|key| event[key].as_str());
        let step = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        match event["now"]["state"].as_str() {
            Some(state) => format!("{step} => {state}"),
            None => step,
        }
    };
    events.iter().map(describe).collect()
}

/// Lets A reach C through B.
fn chain() -> ([Agent; 3], Net) {
    let ([a, b, c], net) = Net::new(["A", "B", "C"]);
    a.link_to(&b, "", "allow_queues = [\"*@C\"]");
    b.link_to(&c, "", "");
    a.add_route("C", "B");
    ([a, b, c], net)
}

fn alone(tables: &str) -> (Agent, Net) {
    let ([mut agent], net) = Net::new(["A"]);
    agent.append(tables);
    agent.start();
    (agent, net)
}
