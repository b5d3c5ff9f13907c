//! What comes along from IBM MQ: scripts, exits, MQI programs and the broker's clients.

mod broker;
mod exits;
mod import;
mod programs;

use crate::support::*;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

/// As `mqi/install` lays it out, from the library that Cargo has built beside this test.
static MQI: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mqi");
    let library = std::env::current_exe().unwrap().with_file_name("libmqm.so");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/mqi/install");
    assert!(Command::new(script).arg(&dir).arg(library).status().unwrap().success());
    dir
});

/// Compiles a file of the project against the MQI, once.
fn built(source: &str, flag: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let (to, dir) = (MQI.join(Path::new(source).file_stem().unwrap()), MQI.display());
    let mut built = BUILT.lock().unwrap();
    if built.insert(to.clone()) {
        let paths =
            [format!("-I{dir}/inc"), format!("-L{dir}/lib64"), format!("-Wl,-rpath,{dir}/lib64")];
        compile(source, &[flag, &paths[0], &paths[1], &paths[2], "-lmqm_r"], &to);
    }
    to
}

/// In the folder of an agent or a client, with the cause of each failure on standard error.
fn program(folder: &Agent, source: &str, args: &[&str]) -> Command {
    let mut command = Command::new(built(source, "-pthread"));
    command.args(args).current_dir(&folder.dir).env_remove("XMITQ_CONFIG").env_remove("MQSERVER");
    command.env("XMITQ_MQI_LOG", "/dev/stderr").env_remove("LD_LIBRARY_PATH");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(folder: &Agent, source: &str, args: &[&str]) -> Run {
    Run::of(program(folder, source, args).spawn().unwrap())
}

const LONG_ID: &str = "ID:an-id-that-is-much-longer-than-24-bytes";
const LONG_USER: &str = "a.very.long.user.name";

/// Puts a request with much that an MQMD cannot hold.
#[tokio::main(flavor = "current_thread")]
async fn put_rich(agent: &Agent, to: &str, body: &str) {
    let mut context = xmitq::Context::default();
    (context.user, context.application) = (Some(LONG_USER.into()), Some("till".into()));
    let mut message = xmitq::Message::new(body).with("shop", 12).set_context(context);
    (message.id, message.group) = (Some(LONG_ID.into()), Some(7.into()));
    (message.message_type, message.content_type) =
        (Some("order".into()), Some("text/x-order".into()));
    message.reply_to = Some("INBOX".into());
    let settings = xmitq::Settings::load(agent.dir.join("xmitq.toml")).unwrap();
    xmitq::Client::connect(&settings).await.unwrap().put(to, &message).await.unwrap();
}

/// Reads no further than its first line.
#[track_caller]
fn await_line(child: &mut Child, line: &str) {
    let mut said = vec![0; line.len()];
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut said).unwrap();
    assert_eq!(said, line.as_bytes());
}

/// The folder of a user of the client channel, who has these authorities.
fn client(pair: &Pair, authorities: &str) -> Agent {
    let london = &pair.london;
    london.append(&format!(
        "[[channel]]\nname = 'CLIENTS'\ntype = 'client'\n[[access]]\nuser = 'app'\n{authorities}"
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
    built("tests/agents/ibm/c/layout.c", "-shared");
}

#[test]
fn each_header_works_alone_in_c89() {
    for header in ["cmqc", "cmqxc", "cmqec", "cmqcfc", "cmqpsc", "cmqbc"] {
        let (flags, dir) =
            (["-std=c89", "-Wall", "-Werror", "-c", "-Imqi/include"], tempfile::tempdir().unwrap());
        std::fs::write(
            dir.path().join("a.c"),
            format!("#include <{header}.h>\n#include <{header}.h>\n"),
        )
        .unwrap();
        compile(dir.path().join("a.c").to_str().unwrap(), &flags, &dir.path().join("a.o"));
    }
}
