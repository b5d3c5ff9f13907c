//! Every answer of every kind of exit, through `libraries/probe.c`.

mod life;
mod message;
mod retry;
mod security;
mod segment;

use crate::support::*;

pub fn probe(label: &str, settings: &str) -> String {
    let comma = if settings.is_empty() { "" } else { ", " };
    format!("{{ name = \"probe\", label = \"{label}\"{comma}{settings} }}")
}

/// From now on the agent's probes just pass.
fn heal(agent: &Agent) {
    std::fs::write(agent.dir.join("healed"), "").unwrap();
}

/// What the probes have logged that starts with `what`.
pub fn said(agent: &Agent, what: &str) -> Vec<String> {
    let log = agent.log();
    let lines = log
        .lines()
        .filter_map(|line| line.split_once("LONDON.TO.PARIS: exit probe: "))
        .map(|(_, said)| said);
    lines.filter(|said| said.starts_with(what)).map(String::from).collect()
}
