//! Reads memory, processor time and disk writes from Linux. On other systems each reading is
//! `None`.

use super::report::{Figures, Unit};
use crate::commands::evaluate::testbed::{AgentPair, AgentProcess};
use std::fs::read_to_string;
use std::path::Path;

/// The unit of the times in /proc, in seconds.
const TICK: f64 = 0.01;
const SECTOR: f64 = 512.0;

fn sum_of_columns(line: &str, columns: &[usize]) -> Option<f64> {
    columns.iter().map(|&at| line.split_whitespace().nth(at)?.parse::<f64>().ok()).sum()
}

fn status_bytes(agent: &AgentProcess, field: &str) -> Option<f64> {
    let status = read_to_string(format!("/proc/{}/status", agent.pid()?)).ok()?;
    Some(sum_of_columns(status.lines().find(|line| line.starts_with(field))?, &[1])? * 1024.0)
}

/// Returns the resident memory in bytes, including the program's own pages.
pub fn memory(agent: &AgentProcess) -> Option<f64> {
    status_bytes(agent, "VmRSS:")
}

pub fn peak_memory(agent: &AgentProcess) -> Option<f64> {
    status_bytes(agent, "VmHWM:")
}

pub fn with_peaks(figures: Figures, [sender, receiver]: [Option<f64>; 2]) -> Figures {
    figures
        .with("sender_peak_memory", "peak memory of the sending agent", Unit::Bytes, sender)
        .with("receiver_peak_memory", "peak memory of the receiving agent", Unit::Bytes, receiver)
}

pub fn peaks(pair: &AgentPair) -> [Option<f64>; 2] {
    pair.agents().map(peak_memory)
}

/// Returns the agent's user and system time in seconds.
pub fn processor_time(agent: &AgentProcess) -> Option<f64> {
    let stat = read_to_string(format!("/proc/{}/stat", agent.pid()?)).ok()?;
    Some(sum_of_columns(stat.rsplit_once(')')?.1, &[11, 12])? * TICK)
}

/// Returns the whole machine's busy time in seconds, so that exit helpers and kernel threads count.
pub fn machine_time() -> Option<f64> {
    Some(sum_of_columns(&read_to_string("/proc/stat").ok()?, &[1, 2, 3, 6, 7])? * TICK)
}

/// Returns the bytes written to the folder's device, so that the file system's own writes count.
pub fn written(dir: &Path) -> Option<f64> {
    let (major, minor) = xmitq_platform::files::device(dir)?;
    let stat = read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
    Some(sum_of_columns(&stat, &[6])? * SECTOR)
}

/// Returns the increase in a reading, divided by `units`.
pub fn increase_per(before: Option<f64>, after: Option<f64>, units: f64) -> Option<f64> {
    Some((after? - before?) / units)
}

pub fn higher(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    Some(first?.max(second?))
}
