//! One agent: its folder, its process, and the commands that a test runs there.

use super::checks::{TIMEOUT, assert_has, until};
use super::command::{CommandResult, xmitq};
use super::library::{compile, compiled_exit};
use super::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

/// The channel that most tests watch.
pub const CHANNEL: &str = "LONDON.TO.PARIS";
pub const RETURN_CHANNEL: &str = "PARIS.TO.LONDON";

/// A folder with an `xmitq.toml`, and the agent's process while it runs. Tests also use this for a
/// client's folder, in which they run commands and start nothing.
pub struct Agent {
    pub dir: PathBuf,
    pub port: u16,
    process: Option<Child>,
    /// Extra environment variables, which take effect at the next start.
    pub environment: Vec<(&'static str, OsString)>,
    /// Extra arguments for `xmitq run`, which take effect at the next start.
    pub run_args: Vec<&'static str>,
}

impl Agent {
    pub fn new(dir: PathBuf, port: u16) -> Self {
        Self { dir, port, process: None, environment: Vec::new(), run_args: Vec::new() }
    }

    /// Returns the name of the folder in upper case, which is how the tests name their agents.
    pub fn name(&self) -> String {
        self.dir.file_name().unwrap().to_str().unwrap().to_uppercase()
    }
}

/// These methods edit the configuration and other files. A running agent sees the changes at its
/// next reload.
impl Agent {
    pub fn config(&self) -> String {
        fs::read_to_string(self.dir.join("xmitq.toml")).unwrap()
    }

    /// Replaces the file by a rename, so that a command in another thread cannot read half of it.
    pub fn replace_config(&self, text: &str) {
        let path = self.dir.join("xmitq.toml");
        let mut draft = tempfile::NamedTempFile::new_in(&self.dir).unwrap();
        draft.write_all(text.as_bytes()).unwrap();
        draft.as_file().set_permissions(path.metadata().unwrap().permissions()).unwrap();
        draft.persist(path).unwrap();
    }

    /// Replaces the first occurrence of `from` in the configuration. Fails if there is none.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        let text = self.config();
        assert_has(&text, &[from]);
        self.replace_config(&text.replacen(from, to, 1));
    }

    /// Adds keys to the first table that has this name. For the agent's own name, the keys go at
    /// the top level of the file.
    pub fn add_keys(&self, name: &str, keys: &str) {
        let line = format!("name = \"{name}\"\n");
        self.edit(&line, &format!("{line}{keys}\n"));
    }

    /// Adds tables before the first queue.
    pub fn insert_tables(&self, tables: &str) {
        self.edit("[[queue]]", &format!("{tables}\n[[queue]]"));
    }

    /// Adds tables at the end of the file.
    pub fn append(&self, tables: &str) {
        self.replace_config(&(self.config() + tables + "\n"));
    }

    /// Returns the keys with which another agent's channel connects to this agent.
    pub fn connect_keys(&self) -> String {
        format!("connect = \"127.0.0.1:{}\"\nreconnect_max = \"100ms\"\n", self.port)
    }

    pub fn add_queue(&self, name: &str, keys: &str) {
        self.append(&format!("[[queue]]\nname = \"{name}\"\n{keys}"));
    }

    /// Adds one end of a channel. An end that sends also gets a transmission queue, named after the
    /// partner.
    pub fn add_channel(&self, name: &str, kind: &str, partner: &Agent, keys: &str) {
        let partner = partner.name();
        if matches!(kind, "sender" | "server") {
            self.add_queue(&partner, "type = \"transmission\"");
        }
        self.append(&format!(
            "[[channel]]\nname = \"{name}\"\ntype = \"{kind}\"\npartner = \"{partner}\"\n{keys}"
        ));
    }

    /// Routes the messages for `manager` through the transmission queue `through`.
    pub fn add_route(&self, manager: &str, through: &str) {
        self.add_queue(
            manager,
            &format!(
                "type = \"remote\"\nremote_manager = \"{manager}\"\n\
             transmission_queue = \"{through}\""
            ),
        );
    }

    /// Adds a sender here and a receiver at `to`, named as `xmitq init` would name them. `sending`
    /// and `receiving` are more keys for each end.
    pub fn link_to(&self, to: &Agent, sending: &str, receiving: &str) {
        let name = format!("{}.TO.{}", self.name(), to.name());
        self.add_channel(&name, "sender", to, &(to.connect_keys() + sending));
        to.add_channel(&name, "receiver", self, receiving);
    }

    /// Permits the user to put to any queue of this agent.
    pub fn allow_puts_by(&self, user: &str) {
        self.append(&format!("[[access]]\nuser = '{user}'\nput = '*'"));
    }

    /// Copies one of the test exits into the agent's `exits` folder.
    pub fn install_exit(&self, name: &str) {
        fs::write(self.dir.join(format!("exits/{name}.so")), compiled_exit(name)).unwrap();
    }

    /// Writes `NAME.key`, and returns its id.
    pub fn new_key(&self, name: &str, kind: &str) -> String {
        let report = self.run(&["key", "new", &format!("{name}.key"), "--kind", kind]).ok().stderr;
        report.split_once("key id ").unwrap().1[..16].into()
    }
}

/// These methods work on the files of the store.
impl Agent {
    /// Lets the agent make a new store, by removing the file that records that it has run before.
    /// Its refusal to start tells an operator to do the same.
    pub fn allow_new_store(&self) {
        fs::remove_file(self.dir.join(format!("xmitq-{}.started", self.name()))).unwrap();
    }

    /// Replaces the folder `to` with a copy of `from`. Both are relative to the agent's folder.
    pub fn copy_data(&self, from: &str, to: &str) {
        fs::remove_dir_all(self.dir.join(to)).ok();
        let status = Command::new("cp").args(["-R", from, to]).current_dir(&self.dir).status();
        assert!(status.unwrap().success());
    }

    /// Whether any file of the store contains this text.
    pub fn store_contains(&self, text: &str) -> bool {
        let files = ["data", "data/content"]
            .into_iter()
            .flat_map(|dir| self.dir.join(dir).read_dir().unwrap());
        let mut contents = files.filter_map(|file| fs::read(file.unwrap().path()).ok());
        contents.any(|bytes| bytes.windows(text.len()).any(|part| part == text.as_bytes()))
    }
}

/// These methods control the agent's process.
impl Agent {
    /// Makes a library of `libraries/` replace some system calls, from the agent's next start.
    pub fn preload(&mut self, name: &str) {
        let to = self.dir.join(format!("{name}.so"));
        compile(&format!("tests/agents/libraries/{name}.c"), &["-shared"], &to);
        self.environment.push(("LD_PRELOAD", to.into()));
    }

    /// Starts the process, and does not wait until it is ready.
    pub fn launch(&mut self) {
        let log = File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_xmitq"));
        let process = command
            .arg("run")
            .args(&self.run_args)
            .current_dir(&self.dir)
            .env_remove("XMITQ_CONFIG")
            .env_remove("XMITQ_LOG_LEVEL")
            .envs(self.environment.iter().cloned())
            .stderr(log)
            .spawn();
        self.process = Some(process.unwrap());
    }

    /// Starts the process, and waits until it accepts commands.
    pub fn start(&mut self) {
        self.launch();
        until("the agent answers", || {
            let exit_status = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(exit_status, None, "the agent has ended");
            self.run(&["status"]).code == Some(0)
        });
    }

    pub fn process(&self) -> Process {
        Process(self.process.as_ref().unwrap().id())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.await_exit();
    }

    /// Stops the agent with SIGTERM, and asserts that it exits cleanly.
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.await_exit(), Some(0));
    }

    /// Waits for the process to exit, and returns its exit status.
    pub fn await_exit(&mut self) -> Option<i32> {
        self.process.take().unwrap().wait().unwrap().code()
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }
}

/// These methods run commands in the agent's folder.
impl Agent {
    pub fn run(&self, args: &[&str]) -> CommandResult {
        self.feed(args, b"")
    }

    /// Runs a command, given as one line that is split at each space. No shell is involved.
    pub fn sh(&self, line: &str) -> CommandResult {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Runs a command with `input` as its standard input.
    pub fn feed(&self, args: &[&str], input: &[u8]) -> CommandResult {
        xmitq(&self.dir, args, input)
    }

    /// Reloads the configuration, and returns the list of changes that the command prints.
    #[track_caller]
    pub fn reload(&self) -> String {
        self.run(&["reload"]).text()
    }

    /// Gets one message, and waits for it if need be.
    pub fn next(&self, queue: &str) -> Json {
        self.run(&["get", queue, "--json", "--wait", "90s"]).json().remove(0)
    }

    /// Gets every message that is on the queue now.
    pub fn get_all(&self, queue: &str) -> Vec<Json> {
        let result = self.run(&["get", queue, "--all", "--json"]);
        let was_empty = result.code == Some(4);
        if was_empty { Vec::new() } else { result.json() }
    }
}

/// These methods observe the agent. Those that wait fail the test if they time out.
impl Agent {
    /// Tests poll this thousands of times, so it asks through the client library and starts no
    /// process.
    pub fn status(&self) -> Json {
        let settings = xmitq::Settings::load(self.dir.join("xmitq.toml")).unwrap();
        let ask = async {
            let client = xmitq::Client::connect(&settings).await?;
            let response = client.admin_request(AdminRequest::Status).await;
            client.close().await;
            response
        };
        // The calling thread may already be inside an asynchronous test's runtime.
        let response = std::thread::scope(|scope| {
            let asking = scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.unwrap().block_on(async { tokio::time::timeout(TIMEOUT, ask).await })
            });
            asking.join().unwrap().expect("the agent gives no status")
        });
        let AdminResponse::Status(status) = response.unwrap() else { panic!("that is no status") };
        serde_json::to_value(status).unwrap()
    }

    /// Returns the entry with this name from a list of the status, such as "channels".
    pub fn status_row(&self, list: &str, name: &str) -> Json {
        let status = self.status();
        let rows = status[list].as_array().unwrap();
        rows.iter().find(|row| row["name"] == name).unwrap().clone()
    }

    /// Returns the status of [`CHANNEL`].
    pub fn channel(&self) -> Json {
        self.status_row("channels", CHANNEL)
    }

    pub fn queue(&self, name: &str) -> Json {
        self.status_row("queues", name)
    }

    pub fn depth(&self, queue: &str) -> u64 {
        self.queue(queue)["depth"].as_u64().unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn await_depth(&self, queue: &str, depth: u64) {
        until(&format!("{queue} holds {depth}"), || self.depth(queue) == depth);
    }

    /// Waits for [`CHANNEL`] to be in a state, with a reason that contains all the parts. Returns
    /// the channel's status.
    #[track_caller]
    pub fn await_state(&self, state: &str, parts: &[&str]) -> Json {
        let mut channel = Json::Null;
        until(&format!("the channel is {state} with {parts:?}"), || {
            channel = self.channel();
            let reason = channel["reason"].as_str().unwrap_or_default();
            channel["state"] == state && parts.iter().all(|part| reason.contains(part))
        });
        channel
    }

    pub fn await_healthy(&self) {
        until(&format!("{} is healthy", self.name()), || self.sh("status --check").code == Some(0));
    }

    /// Waits until there are exactly `count` dead letters. Returns them, and leaves them in place.
    #[track_caller]
    pub fn await_dead_letters(&self, count: usize) -> Vec<Json> {
        let list = || self.sh("dlq list --json").json();
        until(&format!("there are {count} dead letters"), || list().len() == count);
        list()
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        until(&format!("the log has {part:?}"), || self.log().contains(part));
    }
}

/// Kills the process. A test fails here if the agent has logged an internal error.
impl Drop for Agent {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(40)..];
            eprintln!("--- {}\n{}", self.dir.display(), tail.join("\n"));
        } else {
            assert!(!log.contains("internal error"), "{log}");
        }
    }
}

/// Starts the agents in order.
pub fn start_all<const N: usize>(agents: [&mut Agent; N]) {
    for agent in agents {
        agent.start();
    }
}
