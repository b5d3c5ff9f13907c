//! The process between the agent and a program, or a confined library.
//!
//! It stays outside the sandbox, so it can do what the exit cannot be trusted with. It limits the
//! exit's processes as a whole, and it ends them and deletes their files when the agent dies.

use super::launch::{Orders, Outcome};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, io};
use xmitq_platform::helper::{self, Socket};
use xmitq_platform::sandbox::{self, Descendants};
use xmitq_platform::supervisor;

/// The most processes that a confined exit may have at once.
pub const MAX_PROCESSES: usize = 32;
/// The most threads that those processes may have together.
pub const MAX_THREADS: usize = 1000;
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Runs this process as a supervisor. `folder` is the helper's folder, which has the orders.
pub fn supervise(folder: &Path) -> io::Result<()> {
    let socket = helper::join_agent()?;
    let orders = Orders::read(folder)?;
    let outcome = match start(&orders, &socket) {
        Ok(child) => watch(child, &socket, orders.max_memory),
        Err(error) => Some(Outcome::NotStarted(error.to_string())),
    };
    // A failure here must not leave the exit's processes running.
    let _ = match outcome {
        Some(outcome) => outcome.write(folder),
        None => super::folder::delete(folder),
    };
    helper::end_own_group()
}

fn start(orders: &Orders, socket: &Socket) -> io::Result<Child> {
    let mut command = Command::new(&orders.program);
    command.args(&orders.arguments).current_dir(&orders.directory);
    if orders.inherited.is_some() {
        command.env_clear();
    }
    command.envs(orders.variables.iter().cloned());
    for name in orders.inherited.iter().flatten() {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    if let Some(policy) = &orders.policy {
        sandbox::confine(&mut command, policy)?;
    }
    supervisor::spawn(command, socket)
}

/// Waits until the child ends or exceeds a limit. Returns `None` if the agent ends first.
fn watch(mut child: Child, socket: &Socket, max_memory: Option<u64>) -> Option<Outcome> {
    let mut last_check = Instant::now();
    loop {
        // The child also ends when the agent does, so the agent is checked afterwards.
        let end = supervisor::reap(&child);
        let wait = if end.is_some() { Duration::ZERO } else { CHECK_INTERVAL };
        if supervisor::wait_for_hangup(socket, wait) {
            if end.is_none() {
                let _ = child.kill().and_then(|()| child.wait());
            }
            end_descendants(&child);
            return None;
        }
        if let Some(end) = end {
            return Some(Outcome::Ended(end));
        }
        if let Some(max_memory) = max_memory
            && last_check.elapsed() >= CHECK_INTERVAL
        {
            last_check = Instant::now();
            let descendants = Descendants::find();
            if descendants.processes() > MAX_PROCESSES || descendants.threads() > MAX_THREADS {
                return Some(Outcome::TooManyProcesses);
            }
            if descendants.use_more_than(max_memory) {
                return Some(Outcome::TooMuchMemory);
            }
        }
    }
}

/// Ends the processes that could otherwise write to the folder while it is being deleted. Killing
/// the group would do that at once, but would kill this process too.
fn end_descendants(child: &Child) {
    let start = Instant::now();
    while start.elapsed() < CHECK_INTERVAL {
        let descendants = Descendants::find();
        if descendants.processes() == 0 {
            return;
        }
        descendants.kill();
        supervisor::reap(child);
    }
}
