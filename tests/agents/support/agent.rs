use super::*;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::path::PathBuf;

pub struct Agent {
    pub dir: PathBuf,
    pub port: u16,
    process: Option<Child>,
    /// From its next start.
    pub environment: Vec<(&'static str, std::ffi::OsString)>,
}

impl Agent {
    pub fn new(dir: PathBuf, port: u16) -> Self {
        Self { dir, port, process: None, environment: Vec::new() }
    }

    pub fn config(&self) -> String {
        fs::read_to_string(self.dir.join("xmitq.toml")).unwrap()
    }

    /// By renaming, since a command that another thread runs must not read half of the file.
    pub fn replace_config(&self, text: &str) {
        let path = self.dir.join("xmitq.toml");
        let mut draft = tempfile::NamedTempFile::new_in(&self.dir).unwrap();
        draft.write_all(text.as_bytes()).unwrap();
        draft.as_file().set_permissions(path.metadata().unwrap().permissions()).unwrap();
        draft.persist(path).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, from: &str, to: &str) {
        let text = self.config();
        assert_has(&text, &[from]);
        self.replace_config(&text.replacen(from, to, 1));
    }

    /// Adds keys to the first table of this name. The agent's own name is the top of the file.
    pub fn set(&self, name: &str, keys: &str) {
        let line = format!("name = \"{name}\"\n");
        self.edit(&line, &format!("{line}{keys}\n"));
    }

    pub fn define(&self, tables: &str) {
        self.edit("[[queue]]", &format!("{tables}\n[[queue]]"));
    }

    /// Adds tables at the end of the file.
    pub fn append(&self, tables: &str) {
        self.replace_config(&(self.config() + tables + "\n"));
    }

    /// Runs a command whose arguments have no spaces.
    pub fn sh(&self, line: &str) -> Run {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Waits for one message.
    pub fn next(&self, queue: &str) -> Json {
        self.run(&["get", queue, "--json", "--wait", "90s"]).json().remove(0)
    }

    /// Waits for so many, and leaves them there.
    #[track_caller]
    pub fn dead_letters(&self, count: usize) -> Vec<Json> {
        let list = || self.sh("dlq list --json").json();
        until(&format!("there are {count} dead letters"), || list().len() == count);
        list()
    }

    /// Does what its refusal to start would tell an operator, so that it may make a new store.
    pub fn allow_new_store(&self) {
        fs::remove_file(self.dir.join(format!("xmitq-{}.started", self.name()))).unwrap();
    }

    /// Gives the user the authority to put to any queue of this agent.
    pub fn let_put(&self, user: &str) {
        self.append(&format!("[[access]]\nuser = '{user}'\nput = '*'"));
    }

    pub fn copy_data(&self, from: &str, to: &str) {
        fs::remove_dir_all(self.dir.join(to)).ok();
        assert!(
            Command::new("cp")
                .args(["-R", from, to])
                .current_dir(&self.dir)
                .status()
                .unwrap()
                .success()
        );
    }

    /// Whether any file of the store has this text.
    pub fn stores(&self, text: &str) -> bool {
        let files = ["data", "data/content"]
            .into_iter()
            .flat_map(|dir| self.dir.join(dir).read_dir().unwrap());
        let mut contents = files.filter_map(|file| fs::read(file.unwrap().path()).ok());
        contents.any(|bytes| bytes.windows(text.len()).any(|part| part == text.as_bytes()))
    }

    pub fn install(&self, name: &str) {
        fs::write(self.dir.join(format!("exits/{name}.so")), library::built(name)).unwrap();
    }

    /// Writes `NAME.key`, and returns its id.
    pub fn new_key(&self, name: &str, kind: &str) -> String {
        let said = self.run(&["key", "new", &format!("{name}.key"), "--kind", kind]).ok().err;
        said.split_once("key id ").unwrap().1[..16].into()
    }

    /// From its next start, a library of `libraries/` takes the place of system calls.
    pub fn preload(&mut self, name: &str) {
        let to = self.dir.join(format!("{name}.so"));
        compile(&format!("tests/agents/libraries/{name}.c"), &["-shared"], &to);
        self.environment.push(("LD_PRELOAD", to.into()));
    }

    /// Does not wait for it to answer.
    pub fn launch(&mut self) {
        let log = File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_xmitq"));
        let process = command
            .arg("run")
            .current_dir(&self.dir)
            .env_remove("XMITQ_CONFIG")
            .envs(self.environment.iter().cloned())
            .stderr(log)
            .spawn();
        self.process = Some(process.unwrap());
    }

    pub fn start(&mut self) {
        self.launch();
        until("the agent answers", || {
            assert_eq!(
                self.process.as_mut().unwrap().try_wait().unwrap(),
                None,
                "the agent has ended"
            );
            self.run(&["status"]).code == Some(0)
        });
    }

    pub fn process(&self) -> Process {
        Process(self.process.as_ref().unwrap().id())
    }

    #[track_caller]
    pub fn reload(&self) -> String {
        self.run(&["reload"]).text()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.await_end();
    }

    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.await_end(), Some(0));
    }

    pub fn await_end(&mut self) -> Option<i32> {
        self.process.take().unwrap().wait().unwrap().code()
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.feed(args, b"")
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Run {
        xmitq(&self.dir, args, input)
    }

    pub fn status(&self) -> Json {
        self.run(&["status", "--json"]).json().remove(0)
    }

    pub fn row(&self, list: &str, name: &str) -> Json {
        self.status()[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()
            .clone()
    }

    pub fn channel(&self) -> Json {
        self.row("channels", CHANNEL)
    }

    pub fn queue(&self, name: &str) -> Json {
        self.row("queues", name)
    }

    pub fn depth(&self, queue: &str) -> u64 {
        self.queue(queue)["depth"].as_u64().unwrap()
    }

    /// Gets all that is there.
    pub fn take(&self, queue: &str) -> Vec<Json> {
        let run = self.run(&["get", queue, "--all", "--json"]);
        if run.code == Some(4) { Vec::new() } else { run.json() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn await_depth(&self, queue: &str, depth: u64) {
        until(&format!("{queue} holds {depth}"), || self.depth(queue) == depth);
    }

    /// Waits for the channel to be in a state, with a reason that has all the parts.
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

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        until(&format!("the log has {part:?}"), || self.log().contains(part));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.dir.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        } else {
            assert!(!log.contains("internal error"), "{log}");
        }
    }
}
