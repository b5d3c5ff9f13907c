//! Inspecting and limiting a process, through `/proc` and signals.

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use std::fs;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process(pub u32);

impl Process {
    fn status(self, key: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next().map(String::from)
    }

    /// A zombie counts as dead, since it only waits for its parent to notice.
    pub fn is_alive(self) -> bool {
        self.status("State:").is_some_and(|state| state != "Z")
    }

    pub fn is_stopped(self) -> bool {
        self.status("State:").is_some_and(|state| state == "T")
    }

    pub fn signal(self, signal: Signal) {
        kill_process(Pid::from_raw(self.0 as i32).unwrap(), signal).unwrap();
    }

    pub fn threads(self) -> u64 {
        self.status("Threads:").unwrap().parse().unwrap()
    }

    pub fn memory_kib(self) -> u64 {
        self.status("RssAnon:").unwrap().parse().unwrap()
    }

    pub fn peak_memory_kib(self) -> u64 {
        self.status("VmHWM:").unwrap().parse().unwrap()
    }

    /// Returns the memory that holds the program and its libraries.
    pub fn program_kib(self) -> u64 {
        self.status("RssFile:").unwrap().parse().unwrap()
    }

    pub fn cap_descriptors(self, count: u64) {
        let limit = Rlimit { current: Some(count), maximum: Some(count) };
        prlimit(Pid::from_raw(self.0 as i32), Resource::Nofile, limit).unwrap();
    }

    /// Limits the process to this much more memory than it has now. An allocation beyond that
    /// fails, and so ends the process.
    pub fn cap_memory(self, mebibytes: u64) {
        let current_kib: u64 = self.status("VmData:").unwrap().parse().unwrap();
        assert!(current_kib < 512 << 10, "the process could grow into {current_kib} KiB unnoticed");
        let max_bytes = Some((current_kib << 10) + (mebibytes << 20));
        let limit = Rlimit { current: max_bytes, maximum: max_bytes };
        prlimit(Pid::from_raw(self.0 as i32), Resource::Data, limit).unwrap();
    }

    pub fn descriptors(self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count()
    }

    /// Returns the child processes, including zombies.
    pub fn children(self) -> Vec<Process> {
        let all = fs::read_dir("/proc").unwrap().flatten();
        all.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Process))
            .filter(|process| process.status("PPid:") == Some(self.0.to_string()))
            .collect()
    }
}
