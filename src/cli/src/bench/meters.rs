//! What Linux says of memory, processor time and the disk. Each is None on a system that does not.

use super::report::{Figures, Unit};
use crate::lab::{Agent, Pair};
use std::fs::read_to_string;
use std::path::Path;

/// The unit of the times in /proc, in seconds.
const TICK: f64 = 0.01;
const SECTOR: f64 = 512.0;

fn sum_of_columns(line: &str, columns: &[usize]) -> Option<f64> {
    columns.iter().map(|&at| line.split_whitespace().nth(at)?.parse::<f64>().ok()).sum()
}

fn status_bytes(agent: &Agent, field: &str) -> Option<f64> {
    let status = read_to_string(format!("/proc/{}/status", agent.pid()?)).ok()?;
    Some(sum_of_columns(status.lines().find(|line| line.starts_with(field))?, &[1])? * 1024.0)
}

/// Resident, the pages of the program included.
pub fn memory(agent: &Agent) -> Option<f64> {
    status_bytes(agent, "VmRSS:")
}

pub fn peak_memory(agent: &Agent) -> Option<f64> {
    status_bytes(agent, "VmHWM:")
}

pub fn with_peaks(figures: Figures, [sender, receiver]: [Option<f64>; 2]) -> Figures {
    figures.with("sender_peak_memory", "most memory of the sender", Unit::Bytes, sender).with(
        "receiver_peak_memory",
        "most memory of the receiver",
        Unit::Bytes,
        receiver,
    )
}

pub fn peaks(pair: &Pair) -> [Option<f64>; 2] {
    pair.agents().map(peak_memory)
}

/// Seconds, in its own code and in the kernel.
pub fn processor_time(agent: &Agent) -> Option<f64> {
    let stat = read_to_string(format!("/proc/{}/stat", agent.pid()?)).ok()?;
    Some(sum_of_columns(stat.rsplit_once(')')?.1, &[11, 12])? * TICK)
}

/// Seconds, of the whole machine, so that helpers and the kernel's own threads count.
pub fn machine_time() -> Option<f64> {
    Some(sum_of_columns(&read_to_string("/proc/stat").ok()?, &[1, 2, 3, 6, 7])? * TICK)
}

/// Bytes that the device has been given, so that the file system's own writes count.
pub fn written(dir: &Path) -> Option<f64> {
    let (major, minor) = xmitq_platform::files::device(dir)?;
    let stat = read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
    Some(sum_of_columns(&stat, &[6])? * SECTOR)
}

/// How far a meter has risen, for each of `units`.
pub fn rise(before: Option<f64>, after: Option<f64>, units: f64) -> Option<f64> {
    Some((after? - before?) / units)
}
