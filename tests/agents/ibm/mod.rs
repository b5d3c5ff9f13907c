//! Tests of what users bring from IBM MQ: scripts, exits, MQI programs and the broker's clients.

mod broker;
mod exits;
mod import;
mod programs;

use crate::support::*;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

/// The MQI as `mqi/install` lays it out, with the library that Cargo has built beside this test.
static MQI_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mqi");
    let library = std::env::current_exe().unwrap().with_file_name("libmqm.so");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/mqi/install");
    assert!(Command::new(script).arg(&dir).arg(library).status().unwrap().success());
    dir
});

/// Compiles a file of the project against the MQI, once for all tests, and returns the output's
/// path.
fn compiled(source: &str, flag: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let to = MQI_DIR.join(Path::new(source).file_stem().unwrap());
    let dir = MQI_DIR.display();
    let mut done = COMPILED.lock().unwrap();
    if done.insert(to.clone()) {
        let paths =
            [format!("-I{dir}/inc"), format!("-L{dir}/lib64"), format!("-Wl,-rpath,{dir}/lib64")];
        compile(source, &[flag, &paths[0], &paths[1], &paths[2], "-lmqm_r"], &to);
    }
    to
}

/// Prepares a C program to run in the folder of an agent or a client. The MQI logs the cause of
/// each failure to standard error.
fn program(folder: &Agent, source: &str, args: &[&str]) -> Command {
    let mut command = Command::new(compiled(source, "-pthread"));
    command.args(args).current_dir(&folder.dir).env_remove("XMITQ_CONFIG").env_remove("MQSERVER");
    command.env("XMITQ_MQI_LOG", "/dev/stderr").env_remove("LD_LIBRARY_PATH");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run_program(folder: &Agent, source: &str, args: &[&str]) -> CommandResult {
    CommandResult::wait_for(program(folder, source, args).spawn().unwrap())
}

const LONG_ID: &str = "ID:an-id-that-is-much-longer-than-24-bytes";
const LONG_USER: &str = "a.very.long.user.name";

/// Puts a request with much that an MQMD cannot hold.
#[tokio::main(flavor = "current_thread")]
async fn put_with_long_fields(agent: &Agent, to: &str, body: &str) {
    let context = xmitq::Context {
        user: Some(LONG_USER.into()),
        application: Some("till".into()),
        ..xmitq::Context::default()
    };
    let mut message = xmitq::Message::new(body).with("shop", 12).set_context(context);
    message.id = Some(LONG_ID.into());
    message.group = Some(7.into());
    message.message_type = Some("order".into());
    message.content_type = Some("text/x-order".into());
    message.reply_to = Some("INBOX".into());
    let settings = xmitq::Settings::load(agent.dir.join("xmitq.toml")).unwrap();
    xmitq::Client::connect(&settings).await.unwrap().put(to, &message).await.unwrap();
}

/// Asserts that the child's output begins with this line, and reads no further.
#[track_caller]
fn await_line(child: &mut Child, line: &str) {
    let mut output = vec![0; line.len()];
    child.stdout.as_mut().unwrap().read_exact(&mut output).unwrap();
    assert_eq!(output, line.as_bytes());
}

/// Gives LONDON a client channel and a user with these permissions. Returns that user's folder.
fn new_client_folder(pair: &Pair, permissions: &str) -> Agent {
    let london = &pair.london;
    london.append(&format!(
        "[[channel]]\nname = 'CLIENTS'\ntype = 'client'\n[[access]]\nuser = 'app'\n{permissions}"
    ));
    xmitq(
        pair.dir.path(),
        &["client", "new", "app", &format!("LONDON=127.0.0.1:{}", london.port)],
        b"",
    )
    .ok();
    Agent::new(pair.dir.path().join("app"), london.port)
}

#[test]
fn the_headers_have_every_documented_size_and_offset() {
    compiled("tests/agents/ibm/c/layout.c", "-shared");
}

#[test]
fn each_header_works_alone_in_c89() {
    for header in ["cmqc", "cmqxc", "cmqec", "cmqcfc", "cmqpsc", "cmqbc"] {
        let flags = ["-std=c89", "-Wall", "-Werror", "-c", "-Imqi/include"];
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(
            dir.path().join("a.c"),
            format!("#include <{header}.h>\n#include <{header}.h>\n"),
        )
        .unwrap();
        compile(dir.path().join("a.c").to_str().unwrap(), &flags, &dir.path().join("a.o"));
    }
}
