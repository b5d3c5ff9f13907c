//! Two real agents in a temporary folder, for `demo` and `bench`.

use super::failure::{Code, cannot};
use super::init::{self, Site};
use super::{Failure, Outcome, terminal};
use crate::client::{Client, Wanted};
use crate::config::Endpoint;
use crate::message::{Address, Content, Headers, Message};
use crate::wire::admin::{ChannelAction, Order};
use crate::wire::command::PutOptions;
use crate::wire::status::Status;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const CHANNEL: &str = "LONDON.TO.PARIS";
/// For any one thing to happen, such as the next message to arrive.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);

/// So that Ctrl-C unwinds, and the agents and their folder go.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn check_interrupt() -> Outcome {
    if INTERRUPTED.load(Ordering::Relaxed) {
        Err(Code::Failed.because("interrupted"))
    } else {
        Ok(())
    }
}

/// LONDON sends to INBOX on PARIS.
pub struct Pair {
    pub london: Agent,
    pub paris: Agent,
    /// Last, so that it goes after the agents.
    pub dir: TempDir,
}

pub struct Agent {
    pub dir: PathBuf,
    process: Option<Child>,
}

impl Pair {
    /// `settings` are more keys for both ends of the channel. It starts stopped.
    pub fn create(parent: &Path, settings: &str, queue_settings: &str) -> Outcome<Self> {
        static WATCH: Once = Once::new();
        let mut watching = Ok(());
        WATCH.call_once(|| {
            watching = terminal::on_interrupt(|| INTERRUPTED.store(true, Ordering::Relaxed))
        });
        watching?;
        let dir = TempDir::with_prefix_in("xmitq-", parent)
            .map_err(cannot(format_args!("make a folder in {}", parent.display())))?;
        let [(london, _held), (paris, _held_too)] = [site("LONDON")?, site("PARIS")?];
        init::write(dir.path(), &[london.clone(), paris.clone()])?;
        let agent = |site: &Site| Agent { dir: dir.path().join(site.folder()), process: None };
        let (london, paris) = (agent(&london), agent(&paris));
        london.add_after(CHANNEL, &format!("start = \"manual\"\n{settings}"))?;
        paris.add_after(CHANNEL, settings)?;
        paris.add_after("INBOX", queue_settings)?;
        Ok(Self { london, paris, dir })
    }

    pub fn install(&self, exit: &str, library: &[u8]) -> Outcome {
        let write = |agent: &Agent| fs::write(agent.dir.join(format!("exits/{exit}.so")), library);
        [&self.london, &self.paris].into_iter().try_for_each(write).map_err(cannot("copy the exit"))
    }

    /// Puts `count` persistent messages, each with the body that `fill` makes of its number.
    pub fn load(&self, count: u64, mut fill: impl FnMut(u64, &mut Vec<u8>) + Send) -> Outcome {
        let options = PutOptions { to: vec![parsed("INBOX@PARIS")?], ..PutOptions::default() };
        let (mut putter, receipts) = self.london.client()?.into_putter(options);
        let (headers, mut body, bar) = (
            Headers { persistent: true, ..Headers::default() },
            Vec::new(),
            terminal::progress("put"),
        );
        let send = move || {
            (1..=count).all(|number| {
                fill(number, &mut body);
                check_interrupt().is_ok()
                    && Content::new(&headers, &body).is_ok_and(|content| putter.put(content.into()))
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

    pub fn start_channel(&self) -> Outcome {
        let order =
            Order::Channel { name: parsed(CHANNEL)?, partner: None, action: ChannelAction::Start };
        Ok(self.london.client()?.order(order).map(drop)?)
    }

    /// Waits until INBOX holds at least `wanted`, and returns its depth.
    pub fn await_arrivals(&self, wanted: u64) -> Outcome<u64> {
        let (mut client, mut last) = (self.paris.client()?, (0, Instant::now()));
        loop {
            match depth(&client.status()?, "INBOX") {
                depth if depth >= wanted => return Ok(depth),
                depth if depth != last.0 => last = (depth, Instant::now()),
                _ if last.1.elapsed() > PATIENCE => {
                    return Err(self.london.failed("messages stopped arriving"));
                }
                _ => check_interrupt()?,
            }
            std::thread::sleep(POLL);
        }
    }

    /// Waits until LONDON has nothing left to send, so that a repeat would be seen.
    /// Then gets everything from INBOX, and fails unless it is `count` messages that each pass.
    pub fn verify(&self, count: u64, mut is_right: impl FnMut(u64, &Message) -> bool) -> Outcome {
        let mut london = self.london.client()?;
        self.london.await_that("its transmission queue did not empty", || {
            Ok(depth(&london.status()?, "PARIS") == 0)
        })?;
        let wanted = Wanted { queue: parsed::<Address>("INBOX")?, count: u64::MAX };
        let (mut reader, mut number) =
            (self.paris.client()?.into_reader(wanted, Duration::ZERO), 0);
        while let batch @ [_, ..] = &reader.next()?[..] {
            check_interrupt()?;
            for delivery in batch {
                number += 1;
                if !is_right(number, &delivery.message) {
                    return Err(Code::Failed
                        .because(format_args!("message {number} is not the one that was sent")));
                }
            }
        }
        if number == count {
            Ok(())
        } else {
            Err(Code::Failed.because(format_args!("{count} were sent, and {number} arrived")))
        }
    }
}

/// Makes a library of an exit in C.
pub fn compile(source: &str) -> std::io::Result<Vec<u8>> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("xmitq_exit.h"), super::files::HEADER)?;
    fs::write(dir.path().join("exit.c"), source)?;
    let arguments = ["-shared", "-fPIC", "-o", "exit.so", "exit.c"];
    match Command::new("cc").args(arguments).current_dir(&dir).status()? {
        status if status.success() => fs::read(dir.path().join("exit.so")),
        status => Err(std::io::Error::other(status.to_string())),
    }
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Outcome<T> {
    text.parse().map_err(cannot(format_args!("use the name {text}")))
}

/// The listener keeps the other agent from being given the same port.
fn site(name: &str) -> Outcome<(Site, TcpListener)> {
    let bound = TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
    let (port, listener) = bound.map_err(cannot("find a free port"))?;
    Ok((
        Site { name: parsed(name)?, address: Some(Endpoint { host: "127.0.0.1".into(), port }) },
        listener,
    ))
}

fn depth(status: &Status, queue: &str) -> u64 {
    status.queues.iter().find(|known| known.name == queue).map_or(0, |queue| queue.depth)
}

impl Agent {
    /// Adds keys to the table that has this name.
    fn add_after(&self, name: &str, keys: &str) -> Outcome {
        let (path, line) = (self.dir.join("xmitq.toml"), format!("name = \"{name}\"\n"));
        let edited = fs::read_to_string(&path)
            .and_then(|text| fs::write(&path, text.replace(&line, &format!("{line}{keys}\n"))));
        edited.map_err(cannot("write the configuration"))
    }

    pub fn start(&mut self) -> Outcome {
        let spawn = || {
            let log = File::options().create(true).append(true).open(self.dir.join("log"))?;
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args(["run", "-c", "xmitq.toml"])
                .current_dir(&self.dir)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
        };
        let (mut process, started) = (spawn().map_err(cannot("start an agent"))?, Instant::now());
        while self.client().is_err()
            && matches!(process.try_wait(), Ok(None))
            && started.elapsed() < PATIENCE
        {
            std::thread::sleep(POLL);
        }
        self.process = Some(process);
        self.client().map(drop).map_err(|_| self.failed("an agent did not start"))
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Either fails only if it has already ended.
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// The most memory that it has had, where the system tells.
    pub fn peak_memory(&self) -> Option<u64> {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.as_ref()?.id())).ok()?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .trim()
            .strip_suffix(" kB")?;
        kib.parse::<u64>().ok().map(|kib| kib * 1024)
    }

    fn client(&self) -> Outcome<Client> {
        Ok(Client::connect(&self.dir.join("data"), "xmitq")?)
    }

    fn await_that(&self, otherwise: &str, mut holds: impl FnMut() -> Outcome<bool>) -> Outcome {
        let started = Instant::now();
        while !holds()? {
            check_interrupt()?;
            if started.elapsed() > PATIENCE {
                return Err(self.failed(otherwise));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn failed(&self, what: &str) -> Failure {
        let log = fs::read_to_string(self.dir.join("log")).unwrap_or_default();
        log.lines().fold(Code::Failed.because(format_args!("{what}; its log:")), Failure::and)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
    }
}
