//! One agent, as a child process.

use super::{PATIENCE, check_interrupt, parsed};
use crate::blocking::{Client, Reader};
use crate::failure::{Code, cannot};
use crate::init::Site;
use crate::{Failure, Outcome, terminal};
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

/// Each look takes a little from what is being measured.
const POLL: Duration = Duration::from_millis(20);
const QUICK_POLL: Duration = Duration::from_millis(2);

pub struct Agent {
    pub dir: PathBuf,
    process: Option<Child>,
    /// Its store there is deleted with it.
    database: Option<Database>,
}

pub fn depth(status: &Status, queue: &str) -> u64 {
    status.queues.iter().find(|known| known.name == queue).map_or(0, |queue| queue.depth)
}

impl Agent {
    pub fn of(folder: &Path, site: &Site) -> Self {
        Self { dir: folder.join(site.folder()), process: None, database: None }
    }

    pub fn edit(&self, change: impl FnOnce(String) -> String) -> Outcome {
        let path = self.dir.join("xmitq.toml");
        let edited = fs::read_to_string(&path).and_then(|text| fs::write(&path, change(text)));
        edited.map_err(cannot("write the configuration"))
    }

    /// Adds keys to the table that has this name.
    pub fn add_keys(&self, name: &str, keys: &str) -> Outcome {
        let line = format!("name = \"{name}\"\n");
        self.edit(|text| text.replacen(&line, &format!("{line}{keys}\n"), 1))
    }

    /// Gives it a new schema in the database whose URL is in this variable.
    pub fn use_postgres(&mut self, variable: &str) -> Outcome {
        let (variable, number) = (toml::Value::from(variable), fastrand::u32(..));
        let keys =
            format!("postgres = {{ env = {variable} }}\nschema_prefix = \"bench_{number:08x}_\"");
        self.edit(|text| format!("{text}\n[store]\n{keys}\n"))?;
        let database = xmitq_agent::database(&Config::load(&self.dir.join("xmitq.toml"))?)?;
        database
            .iter()
            .try_for_each(|it| it.doubts(None).map(drop))
            .map_err(cannot("use --postgres"))?;
        self.database = database;
        Ok(())
    }

    /// `xmitq`, for this agent.
    pub fn command(&self, arguments: &[&str]) -> Outcome<Command> {
        let mut command = Command::new(std::env::current_exe().map_err(cannot("find xmitq"))?);
        command
            .args(["-c", "xmitq.toml"])
            .args(arguments)
            .current_dir(&self.dir)
            .env_remove("XMITQ_CONNECT");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }

    /// Runs a command to its end, and fails with what it said if it fails.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let output = self.command(arguments)?.output().map_err(cannot("run xmitq"))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let failed = Code::Failed.because(format_args!("`xmitq {}` failed:", arguments.join(" ")));
        if output.status.success() { Ok(()) } else { Err(said.lines().fold(failed, Failure::and)) }
    }

    /// Returns once it answers.
    pub fn start(&mut self) -> Outcome {
        let log = File::options().create(true).append(true).open(self.dir.join("log"));
        let spawned = self.command(&["run"])?.stderr(log.map_err(cannot("make a log"))?).spawn();
        let (mut process, started) = (spawned.map_err(cannot("start an agent"))?, Instant::now());
        while self.client().is_err()
            && matches!(process.try_wait(), Ok(None))
            && started.elapsed() < PATIENCE
        {
            std::thread::sleep(QUICK_POLL);
        }
        self.process = Some(process);
        check_interrupt()?;
        self.client().map(drop).map_err(|_| self.failed("an agent did not start"))
    }

    /// It gets no chance to finish anything.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Either fails only if it has already ended.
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

    pub fn order(&self, order: AdminRequest) -> Outcome {
        Ok(self.client()?.order(order).map(drop)?)
    }

    /// Puts `count` messages as one stream, each as `make` makes it of its number, from 1.
    pub fn load(
        &self,
        to: &str,
        count: u64,
        mut make: impl FnMut(u64) -> Outcome<Content> + Send,
    ) -> Outcome {
        let options = PutOptions { to: vec![parsed(to)?], ..PutOptions::default() };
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
            receipts.count(|stored| bar.set_position(stored))
        });
        check_interrupt()?;
        match stored.map_err(|error| error.cause)?.count {
            stored if stored == count => Ok(()),
            stored => {
                Err(Code::Failed
                    .because(format_args!("only {stored} of {count} messages were put")))
            }
        }
    }

    /// Of INBOX.
    pub fn reader(&self, count: u64, wait: Duration) -> Outcome<Reader> {
        Ok(self.client()?.into_reader(parsed::<Address>("INBOX")?, count, wait)?)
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

    /// Waits until what `progress` reads from the status reaches `wanted`, and returns it.
    pub fn await_count(
        &self,
        wanted: u64,
        otherwise: &str,
        mut progress: impl FnMut(&Status) -> Outcome<u64>,
    ) -> Outcome<u64> {
        let (client, mut last) = (self.client()?, (0, Instant::now()));
        loop {
            let asked = Instant::now();
            match progress(&client.status()?)? {
                count if count >= wanted => return Ok(count),
                count if count != last.0 => last = (count, Instant::now()),
                _ if last.1.elapsed() > PATIENCE => return Err(self.failed(otherwise)),
                _ => {}
            }
            check_interrupt()?;
            // The status of a thousand channels is work in itself.
            let pause = if last.0 == 0 { QUICK_POLL } else { POLL };
            std::thread::sleep(pause.max(asked.elapsed() * u32::from(wanted > 1)));
        }
    }

    /// Waits until no transmission queue holds anything, so that a repeat would have arrived.
    pub fn await_all_sent(&self) -> Outcome {
        let unsent = |status: &Status| -> u64 {
            let outward = status.queues.iter().filter(|queue| queue.kind == "transmission");
            outward.map(|queue| queue.depth).sum()
        };
        let progress = |status: &Status| Ok(u64::MAX - unsent(status));
        self.await_count(u64::MAX, "a transmission queue did not empty", progress).map(drop)
    }

    pub fn failed(&self, what: &str) -> Failure {
        let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(20)..].iter();
        last.fold(Code::Failed.because(format_args!("{what}; its log:")), Failure::and)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
        if let Some(Err(error)) = self.database.as_ref().map(Database::destroy) {
            terminal::note(format_args!(
                "warning: a schema named bench_... is left behind: {error}"
            ));
        }
    }
}
