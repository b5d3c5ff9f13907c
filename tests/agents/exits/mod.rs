//! Tests of every result of every kind of exit, through `libraries/probe.c`.

mod lifecycle;
mod message;
mod retry;
mod sandbox;
mod security;
mod segment;

use crate::support::*;

/// Returns the TOML for one instance of the probe. The label begins each line that it logs.
pub fn probe(label: &str, settings: &str) -> String {
    let comma = if settings.is_empty() { "" } else { ", " };
    format!("{{ name = \"probe\", label = \"{label}\"{comma}{settings} }}")
}

/// Makes the agent's probes pass everything from now on.
fn heal(agent: &Agent) {
    std::fs::write(agent.dir.join("healed"), "").unwrap();
}

/// Returns the lines that the agent's probes have logged, if they start with `prefix`.
pub fn probe_log(agent: &Agent, prefix: &str) -> Vec<String> {
    let log = agent.log();
    let lines = log
        .lines()
        .filter_map(|line| line.split_once("LONDON.TO.PARIS: exit probe: "))
        .map(|(_, text)| text);
    lines.filter(|text| text.starts_with(prefix)).map(String::from).collect()
}
