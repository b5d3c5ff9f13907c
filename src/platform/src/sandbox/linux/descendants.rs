//! Finds and measures this process's descendants. The kernel's own limits apply to each process
//! separately, and an unprivileged service cannot create a control group for their total.

use rustix::process::{self, Pid, Signal};
use std::fs;
use std::path::{Path, PathBuf};

/// The search stops at this many, because a program that forks in a loop would outrun it.
const MAX_FOUND: usize = 1000;
/// Makes `kcmp` compare the memory of two processes.
const KCMP_VM: i32 = 1;

/// The descendants at one moment. Each comes after its parent.
pub struct Descendants(Vec<Process>);

struct Process {
    id: Pid,
    parent: Pid,
    /// The folder in `/proc` of each thread. There is none if the process has just ended.
    threads: Vec<PathBuf>,
}

impl Descendants {
    pub fn find() -> Self {
        let own_id = process::getpid();
        let mut pending = Process::new(own_id, own_id).children();
        let mut found = Vec::new();
        while let Some((id, parent)) = pending.pop().filter(|_| found.len() < MAX_FOUND) {
            pending.extend(found.push_mut(Process::new(id, parent)).children());
        }
        Self(found)
    }

    pub fn processes(&self) -> usize {
        self.0.len()
    }

    pub fn threads(&self) -> usize {
        self.0.iter().map(|process| process.threads.len()).sum()
    }

    /// Returns whether they use more than `limit` bytes of memory that no file holds a copy of.
    pub fn use_more_than(&self, limit: u64) -> bool {
        // The first sum is quick, but counts a page again for each process that shares it.
        let quick = self.0.iter().map(|process| process.sum("status", ["RssAnon", "VmSwap"]));
        let separate = self.0.iter().filter(|process| !process.borrows_parents_memory());
        let exact = separate.map(|process| process.sum("smaps_rollup", ["Pss_Anon", "SwapPss"]));
        quick.sum::<u64>() > limit && exact.sum::<u64>() > limit
    }

    pub fn kill(&self) {
        for process in &self.0 {
            // It may have ended by itself.
            let _ = process::kill_process(process.id, Signal::KILL);
        }
    }
}

impl Process {
    fn new(id: Pid, parent: Pid) -> Self {
        let entries = fs::read_dir(format!("/proc/{}/task", id.as_raw_pid())).into_iter().flatten();
        Self { id, parent, threads: entries.flatten().map(|entry| entry.path()).collect() }
    }

    /// Returns the id of each child, paired with this process's id.
    fn children(&self) -> Vec<(Pid, Pid)> {
        let mut children = Vec::new();
        for thread in &self.threads {
            let list = fs::read_to_string(thread.join("children")).unwrap_or_default();
            let ids = list.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
            children.extend(ids.map(|id| (id, self.id)));
        }
        children
    }

    /// Returns whether this is a child of `vfork` that has not yet started its own program.
    fn borrows_parents_memory(&self) -> bool {
        let (id, parent) = (self.id.as_raw_pid(), self.parent.as_raw_pid());
        // SAFETY: the call only compares two processes, and takes no pointer.
        unsafe { libc::syscall(libc::SYS_kcmp, id, parent, KCMP_VM, 0, 0) == 0 }
    }

    /// Returns the total of some sizes in one of the process's files, in bytes.
    fn sum(&self, file: &str, fields: [&str; 2]) -> u64 {
        // The first thread shows no memory if it has ended before the others.
        self.threads.iter().find_map(|thread| read_sizes(&thread.join(file), fields)).unwrap_or(0)
    }
}

fn read_sizes(path: &Path, fields: [&str; 2]) -> Option<u64> {
    // The file may also have the thread's name, which need not be UTF-8.
    let bytes = fs::read(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let size = |field: &str| -> Option<u64> {
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    };
    fields.into_iter().map(size).sum()
}
