//! Follows the README, the tutorial, the guides and the runbooks as a reader would, and compares
//! the real output with the output that each page shows.

use super::examples::{apply_example, with_password_hashes};
use super::page::{Block, Page, all_pages};
use crate::support::*;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// The ports that the pages use on loopback. Each walkthrough replaces them with free ports.
const EXAMPLE_PORTS: [u16; 5] = [1414, 1415, 1416, 5672, 8080];
/// These commands change nothing, so they are repeated until the agents have caught up.
const READ_ONLY_COMMANDS: [&str; 6] = [
    "xmitq status",
    "xmitq trace",
    "xmitq file list",
    "xmitq route",
    "xmitq browse",
    "xmitq dlq list",
];

/// What happens between the steps of a page: the faults that a runbook is about, and steps that
/// depend on how the reader runs the agent. Each entry has the page, a part of the block that it
/// comes before, and a script to run in the folder that contains `site`.
const EVENTS: &[(&str, &str, &str)] = &[
    (
        "docs/runbooks/stuck-channel.md",
        "xmitq status",
        "xmitq queue inhibit INBOX -c site/paris/xmitq.toml
         seq 3 | xmitq put INBOX@PARIS --lines -c site/london/xmitq.toml",
    ),
    (
        "docs/runbooks/stuck-channel.md",
        "xmitq channel resolve LONDON.TO.PARIS",
        "kill -STOP $(cat paris.pid)
         xmitq put INBOX@PARIS 'order 4711' -c site/london/xmitq.toml
         until xmitq browse PARIS --json -c site/london/xmitq.toml | grep '\"in_doubt\":true'
         do sleep 0.05; done
         kill -KILL $(cat paris.pid); await_stop paris
         rm -r site/paris/data site/paris/*.started; start paris
         until xmitq status -c site/london/xmitq.toml | grep stopped; do sleep 0.05; done",
    ),
    (
        "docs/runbooks/dead-letters.md",
        "xmitq dlq list",
        "xmitq put ORDERS@PARIS 'order 4711' -c site/london/xmitq.toml",
    ),
    (
        "docs/runbooks/missing-message.md",
        "xmitq trace --correlation-id",
        "xmitq put ORDERS@PARIS 'order 4711' --correlation-id 4711 -c site/london/xmitq.toml",
    ),
    ("docs/runbooks/restore.md", "xmitq backup", "xmitq put INBOX kept -c site/london/xmitq.toml"),
    ("docs/runbooks/restore.md", "mv data", "kill $(cat london.pid); await_stop london"),
    ("docs/runbooks/restore.md", "xmitq status", "start london"),
    (
        "docs/runbooks/expiring-certificate.md",
        "xmitq check",
        "cd site; xmitq cert issue LONDON --days 9 --out old; cp old/london.* london/certs",
    ),
    (
        "docs/guides/scripts.md",
        "for file in",
        "mkdir site/london/outbox; echo 'sale 1' >site/london/outbox/monday.csv",
    ),
    (
        "docs/guides/scripts.md",
        "xmitq get INBOX --exec",
        "xmitq put INBOX@LONDON ping --reply-to INBOX -c site/paris/xmitq.toml",
    ),
];

/// Shell functions for the scripts in [`EVENTS`]. An agent has ended once it is gone or a zombie.
const EVENT_FUNCTIONS: &str = r#"
start() { xmitq run -c site/$1/xmitq.toml 2>>$1.log & echo $! >$1.pid; }
await_stop() { while grep -qs '^State:.[^Z]' /proc/$(cat $1.pid)/status; do sleep 0.05; done; }
"#;

/// An empty folder in which to follow a page. Dropping it ends all that the page has started.
struct Sandbox {
    dir: TempDir,
    ports: Vec<(TcpSocket, u16)>,
    /// This process leads the process group that every script joins. It kills that group when its
    /// input closes, which also happens if the tests are interrupted.
    leader: Child,
}

impl Sandbox {
    fn new() -> Self {
        let mut leader = Command::new("sh");
        leader.args(["-c", "cat; kill -KILL 0"]).stdin(Stdio::piped()).process_group(0);
        let leader = leader.spawn().unwrap();
        let ports = EXAMPLE_PORTS.map(|_| reserve_port()).into();
        Self { dir: tempfile::tempdir().unwrap(), ports, leader }
    }

    fn with_free_ports(&self, text: &str) -> String {
        // The first pass keeps a free port such as 56721 from being taken for the example's 5672.
        let marked = EXAMPLE_PORTS.iter().fold(text.to_owned(), |text, port| {
            text.replace(&format!("127.0.0.1:{port}"), &format!("<{port}>"))
        });
        EXAMPLE_PORTS.iter().zip(&self.ports).fold(marked, |text, (port, (_, free))| {
            text.replace(&format!("<{port}>"), &format!("127.0.0.1:{free}"))
        })
    }

    /// Runs a script that stops at its first failure. Returns whether it succeeded, and all that
    /// it wrote.
    fn run(&self, folder: &str, script: &str) -> (bool, String) {
        let programs = Path::new(env!("CARGO_BIN_EXE_xmitq")).parent().unwrap();
        // A pipe would stay open for as long as an agent that the script starts.
        let output = tempfile::NamedTempFile::new().unwrap();
        let file = File::options().append(true).open(&output).unwrap();
        let mut shell = Command::new("sh")
            .args(["-ec", &self.with_free_ports(script)])
            .current_dir(self.dir.path().join(folder))
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .env_remove("XMITQ_CONFIG")
            .process_group(self.leader.id() as i32)
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        until(&format!("this script ends:\n{script}"), || shell.try_wait().unwrap().is_some());
        (shell.wait().unwrap().success(), fs::read_to_string(output).unwrap())
    }

    #[track_caller]
    fn run_ok(&self, folder: &str, script: &str) {
        let (succeeded, output) = self.run(folder, script);
        assert!(succeeded, "this failed in {folder}:\n{script}\n{output}");
    }

    /// Runs a page's commands, and checks their exit status and any output that the page shows.
    fn run_step(&self, page: &Page, folder: &str, step: &Block, shown: Option<&Block>) {
        let shown = shown.map(|block| self.with_free_ports(&block.text));
        let is_read_only = |line: &str| READ_ONLY_COMMANDS.iter().any(|c| line.starts_with(c));
        let may_repeat = step.text.lines().all(is_read_only);
        let started = Instant::now();
        loop {
            let (succeeded, output) = self.run(folder, &step.text);
            let is_as_shown = shown.as_ref().is_none_or(|shown| matches(shown, &output));
            if succeeded != step.has_mark("fails") && is_as_shown {
                return;
            }
            assert!(
                may_repeat && started.elapsed() < TIMEOUT,
                "{}:\n{}\nsucceeded: {succeeded}\nthe page shows:\n{}\nthe output was:\n{output}",
                page.name,
                step.text,
                shown.unwrap_or_default(),
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Follows each block that `folder_of` gives a folder.
    fn follow(&self, page: &Page, folder_of: impl Fn(&Block) -> Option<&str>) {
        let mut events = EVENTS.iter().filter(|(name, ..)| *name == page.name).peekable();
        let mut blocks = page.blocks().peekable();
        while let Some(block) = blocks.next() {
            let Some(folder) = folder_of(block) else { continue };
            if let Some((.., script)) = events.next_if(|(_, part, _)| block.text.contains(part)) {
                self.run_ok(".", &format!("{EVENT_FUNCTIONS}{script}"));
            }
            if block.language == "toml" {
                let path = self.dir.path().join(folder);
                let example = with_password_hashes(&path, &self.with_free_ports(&block.text));
                apply_example(&path, &example);
                self.run_ok(folder, "xmitq check");
            } else {
                let shown = blocks.next_if(|next| next.language == "text");
                self.run_step(page, folder, block, shown);
            }
        }
        assert_eq!(events.next(), None, "no step of {} matches this event", page.name);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the input first.
        self.leader.wait().unwrap();
    }
}

/// Whether the output is as shown, where `…` stands for any text. Differences in white space are
/// ignored, because columns vary in width and a page may wrap long lines.
fn matches(shown: &str, output: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let (shown, output) = (squeeze(shown), squeeze(output));
    let mut parts = shown.split('…');
    let Some(mut rest) = output.strip_prefix(parts.next().unwrap()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

#[test]
fn shown_output_must_match_from_start_to_end() {
    assert!(matches("id …\n  on  PARIS", "id 12\non PARIS\n"));
    assert!(!matches("id … on PARIS", "id 12 on ROME"));
    assert!(!matches("hello", "hello again"));
    assert!(!matches("hello …", "error: hello"));
    assert!(!matches("a … b … c", "a c b"));
}

/// Follows every command of a page, whether or not it is marked. The exception is `cargo`, which
/// built the program that is being tested.
fn follow_whole_page(name: &str) {
    Sandbox::new().follow(&Page::read(name), |block| match &*block.language {
        "sh" if block.text.lines().all(|line| line.starts_with("cargo ")) => None,
        "sh" => Some("."),
        "toml" => Some(block.folder().expect("a TOML block here needs the mark in=FOLDER")),
        _ => None,
    });
}

#[test]
fn the_readme_works_as_written() {
    follow_whole_page("README.md");
}

#[test]
fn the_tutorial_works_as_written() {
    follow_whole_page("docs/tutorial.md");
}

/// Follows the marked steps of each page that `is_chosen`. A page starts with the README's two
/// agents running, unless it has a step in the empty folder.
fn follow_marked_steps(is_chosen: impl Fn(&str) -> bool) {
    let readme = Page::read("README.md");
    let two_agents = readme.blocks().find(|block| block.text.starts_with("xmitq init")).unwrap();
    let mut pages = all_pages();
    pages.retain(|page| is_chosen(&page.name) && page.blocks().any(|b| b.folder().is_some()));
    assert!(pages.len() >= 4, "only {} pages have steps", pages.len());
    for page in pages {
        let sandbox = Sandbox::new();
        if page.blocks().all(|block| block.folder() != Some(".")) {
            sandbox.run_ok(".", &two_agents.text);
        }
        sandbox.follow(&page, Block::folder);
    }
}

#[test]
fn the_runbooks_work_as_written() {
    follow_marked_steps(|name| name.starts_with("docs/runbooks/"));
}

#[test]
fn the_guides_work_as_written() {
    let has_own_test = ["README.md", "docs/tutorial.md", "docs/runbooks/"];
    follow_marked_steps(|name| !has_own_test.iter().any(|prefix| name.starts_with(prefix)));
}

#[test]
fn the_outbox_loop_does_nothing_in_an_empty_folder() {
    let page = Page::read("docs/guides/scripts.md");
    let outbox_loop = page.blocks().find(|block| block.text.starts_with("for file in")).unwrap();
    let script = format!("mkdir outbox\n{}", outbox_loop.text);
    assert_eq!(Sandbox::new().run(".", &script), (true, String::new()));
}
