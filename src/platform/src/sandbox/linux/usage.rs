//! Measures this process's descendants. The kernel's own limits apply to each process separately,
//! and an unprivileged service cannot create a control group for their total.

use crate::sandbox::Usage;
use std::fs;
use std::path::{Path, PathBuf};

pub fn usage_of_children() -> Usage {
    let mut usage = Usage::default();
    let mut pending = children(&threads("self"));
    while let Some(process) = pending.pop() {
        let threads = threads(&process);
        usage.processes += 1;
        usage.threads += threads.len();
        // The first thread shows no memory if it has ended before the others.
        usage.memory += threads.iter().find_map(|thread| memory(thread)).unwrap_or(0);
        pending.extend(children(&threads));
    }
    usage
}

/// Returns the folder of each thread. There is none if the process has just ended.
fn threads(process: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
    entries.flatten().map(|entry| entry.path()).collect()
}

fn children(threads: &[PathBuf]) -> Vec<String> {
    let mut children = Vec::new();
    for thread in threads {
        let list = fs::read_to_string(thread.join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().map(String::from));
    }
    children
}

fn memory(thread: &Path) -> Option<u64> {
    // The file also has the thread's name, which need not be UTF-8.
    let status = fs::read(thread.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let kibibytes = |field: &str| -> Option<u64> {
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        value.trim().strip_suffix(" kB")?.parse().ok()
    };
    Some((kibibytes("RssAnon:")? + kibibytes("RssShmem:")? + kibibytes("VmSwap:")?) << 10)
}
