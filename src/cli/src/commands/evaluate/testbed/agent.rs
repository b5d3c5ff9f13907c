//! Runs and drives one agent as a child process.

use super::{TIMEOUT, check_interrupt, parse_name};
use crate::agent_spec::AgentSpec;
use crate::blocking::{Client, Reader};
use crate::failure::{ExitStatus, Failure, Outcome, cannot};
use crate::terminal;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use xmitq_core::config::{Config, Location};
use xmitq_core::message::{Address, Content, Message};
use xmitq_core::wire::admin::AdminRequest;
use xmitq_core::wire::command::PutOptions;
use xmitq_core::wire::status::Status;
use xmitq_store_backends::postgres::Database;

/// Polling is infrequent, because each poll slows what is being measured.
const POLL: Duration = Duration::from_millis(20);
const QUICK_POLL: Duration = Duration::from_millis(2);

pub struct AgentProcess {
    pub dir: PathBuf,
    process: Option<Child>,
    /// The agent's PostgreSQL store, if it has one, which is deleted when this is dropped.
    database: Option<Database>,
}

pub fn depth(status: &Status, queue: &str) -> u64 {
    status.queues.iter().find(|known| known.name == queue).map_or(0, |queue| queue.depth)
}

impl AgentProcess {
    pub fn new(folder: &Path, spec: &AgentSpec) -> Self {
        Self { dir: folder.join(spec.folder()), process: None, database: None }
    }

    pub fn edit_config(&self, change: impl FnOnce(String) -> String) -> Outcome {
        let path = self.dir.join("xmitq.toml");
        let edited = fs::read_to_string(&path).and_then(|text| fs::write(&path, change(text)));
        edited.map_err(cannot("write the configuration"))
    }

    /// Adds keys to the table that has this name.
    pub fn add_keys(&self, name: &str, keys: &str) -> Outcome {
        let line = format!("name = \"{name}\"\n");
        self.edit_config(|text| text.replacen(&line, &format!("{line}{keys}\n"), 1))
    }

    /// Gives the agent a new schema in the database whose URL is in this environment variable.
    pub fn use_postgres(&mut self, variable: &str) -> Outcome {
        let variable = toml::Value::from(variable);
        let number = fastrand::u32(..);
        let keys =
            format!("postgres = {{ env = {variable} }}\nschema_prefix = \"bench_{number:08x}_\"");
        self.edit_config(|text| format!("{text}\n[store]\n{keys}\n"))?;
        let database =
            xmitq_runtime::store::database(&Config::load(&self.dir.join("xmitq.toml"))?)?;
        if let Some(database) = &database {
            database.warnings(None).map_err(cannot("use the `--postgres` database"))?;
        }
        self.database = database;
        Ok(())
    }

    /// Prepares an `xmitq` command for this agent.
    pub fn command(&self, arguments: &[&str]) -> Outcome<Command> {
        let mut command =
            Command::new(std::env::current_exe().map_err(cannot("find the xmitq executable"))?);
        command
            .args(["-c", "xmitq.toml"])
            .args(arguments)
            .current_dir(&self.dir)
            .env_remove("XMITQ_CONNECT");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }

    /// Runs a command to its end. If it fails, the failure includes its standard error.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let output = self.command(arguments)?.output().map_err(cannot("run xmitq"))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let failed =
            ExitStatus::Failed.because(format_args!("`xmitq {}` failed:", arguments.join(" ")));
        if output.status.success() {
            Ok(())
        } else {
            Err(stderr.lines().fold(failed, Failure::with_note))
        }
    }

    /// Starts the agent, and returns once it accepts connections.
    pub fn start(&mut self) -> Outcome {
        let log = File::options().create(true).append(true).open(self.dir.join("log"));
        let spawned = self
            .command(&["run"])?
            .stderr(log.map_err(cannot("create the agent's log file"))?)
            .spawn();
        let mut process = spawned.map_err(cannot("start an agent"))?;
        let started = Instant::now();
        while self.client().is_err()
            && matches!(process.try_wait(), Ok(None))
            && started.elapsed() < TIMEOUT
        {
            std::thread::sleep(QUICK_POLL);
        }
        self.process = Some(process);
        check_interrupt()?;
        self.client().map_err(|_| self.failure_with_log("an agent did not start"))?;
        Ok(())
    }

    /// Kills the agent without giving it a chance to finish anything.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // These fail only if the process has already ended.
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn location(&self) -> Location {
        Location::Local(self.dir.join("data"))
    }

    pub fn client(&self) -> Outcome<Client> {
        Ok(Client::connect(self.location(), "xmitq")?)
    }

    pub fn admin_request(&self, request: AdminRequest) -> Outcome {
        self.client()?.admin_request(request)?;
        Ok(())
    }

    /// Puts `count` messages as one stream. `make` builds each from its number, starting at 1.
    pub fn put_stream(
        &self,
        to: &str,
        count: u64,
        mut make: impl FnMut(u64) -> Outcome<Content> + Send,
    ) -> Outcome {
        let options = PutOptions { to: vec![parse_name(to)?], ..PutOptions::default() };
        let (mut putter, receipts) = self.client()?.into_putter(options);
        let bar = terminal::progress("put");
        let send = move || {
            (1..=count).all(|number| {
                let content = check_interrupt().and_then(|()| make(number));
                content.is_ok_and(|content| putter.put(content.into()))
            })
        };
        let stored = std::thread::scope(|scope| {
            scope.spawn(send);
            receipts.count(|stored| bar.inc(stored.count))
        });
        check_interrupt()?;
        match stored.map_err(|error| error.cause)?.count {
            stored if stored == count => Ok(()),
            stored => Err(ExitStatus::Failed
                .because(format_args!("only {stored} of {count} messages were put"))),
        }
    }

    /// Opens a reader of INBOX.
    pub fn reader(&self, count: u64, wait: Duration) -> Outcome<Reader> {
        Ok(self.client()?.into_reader(parse_name::<Address>("INBOX")?, count, wait)?)
    }

    /// Gets all that INBOX holds.
    pub fn take_all(&self, mut take: impl FnMut(&Message) -> Outcome) -> Outcome {
        let mut reader = self.reader(u64::MAX, Duration::ZERO)?;
        while let batch @ [_, ..] = &reader.next()?[..] {
            check_interrupt()?;
            batch.iter().try_for_each(|delivery| take(&delivery.message))?;
        }
        Ok(())
    }

    /// Polls the status until `progress` reaches `target`, and returns the count. If the count
    /// stops changing, it fails with `stall_message`.
    pub fn wait_for_count(
        &self,
        target: u64,
        stall_message: &str,
        mut progress: impl FnMut(&Status) -> Outcome<u64>,
    ) -> Outcome<u64> {
        let client = self.client()?;
        let mut last_count = 0;
        let mut last_change = Instant::now();
        loop {
            let polled_at = Instant::now();
            match progress(&client.status()?)? {
                count if count >= target => return Ok(count),
                count if count != last_count => {
                    last_count = count;
                    last_change = Instant::now();
                }
                _ if last_change.elapsed() > TIMEOUT => {
                    return Err(self.failure_with_log(stall_message));
                }
                _ => {}
            }
            check_interrupt()?;
            // The status of a thousand channels is costly, so pause at least as long as it took.
            let mut pause = if last_count == 0 { QUICK_POLL } else { POLL };
            if target > 1 {
                pause = pause.max(polled_at.elapsed());
            }
            std::thread::sleep(pause);
        }
    }

    /// Waits until every transmission queue is empty, by when any duplicate would have arrived.
    pub fn wait_until_all_sent(&self) -> Outcome {
        let unsent = |status: &Status| -> u64 {
            let outward = status.queues.iter().filter(|queue| queue.kind == "transmission");
            outward.map(|queue| queue.depth).sum()
        };
        // The wait needs a count that rises, so this count reaches `u64::MAX` when nothing is left.
        let progress = |status: &Status| Ok(u64::MAX - unsent(status));
        self.wait_for_count(u64::MAX, "a transmission queue still has unsent messages", progress)?;
        Ok(())
    }

    /// Makes a failure that includes the end of the agent's log.
    pub fn failure_with_log(&self, what: &str) -> Failure {
        let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(20)..].iter();
        last.fold(
            ExitStatus::Failed.because(format_args!("{what}; the agent's log ends with:")),
            Failure::with_note,
        )
    }
}

impl Drop for AgentProcess {
    fn drop(&mut self) {
        self.kill();
        if let Some(Err(error)) = self.database.as_ref().map(Database::destroy) {
            terminal::print_note(format_args!(
                "warning: cannot drop the benchmark's PostgreSQL schema, whose name starts with \
                 bench_: {error}"
            ));
        }
    }
}
