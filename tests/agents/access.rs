//! Tests of message context, and of who may do what.

use crate::support::*;
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

#[test]
fn each_choice_of_context_gives_its_fields() {
    let mut pair = Pair::new();
    pair.london.start();
    let london = &pair.london;
    let context = |options: &str| {
        london.sh(&format!("put INBOX a{options}")).ok();
        london.next("INBOX")["context"].clone()
    };
    let default_context = context("");
    assert!(
        default_context["user"].is_string()
            && default_context["accounting_token"].is_string()
            && default_context["put_application_type"] == "unix"
    );
    assert!(context(" --context none").as_object().unwrap().values().all(|field| field.is_null()));
    let all = " --context set-all --set user=u --set accounting_token=ff --set identity_data=i \
               --set put_application_type=t --set put_application=p \
               --set put_time=2030-01-31T12:00:00Z --set origin_data=o";
    let expected = json!({
        "user": "u",
        "accounting_token": "ff",
        "identity_data": "i",
        "put_application_type": "t",
        "put_application": "p",
        "put_time": "2030-01-31T12:00:00.000Z",
        "origin_data": "o",
    });
    assert_eq!(context(all), expected);
    london.sh("put INBOX a --set user=u").fails(2, &["needs `--context set-identity`"]);
    london
        .sh("put INBOX a --context set-identity --set origin_data=o")
        .fails(2, &["needs `--context set-all`"]);
    london.sh("put INBOX a --context pass-all").fails(2, &["get --exec"]);

    let xmitq = env!("CARGO_BIN_EXE_xmitq");
    london.sh(&format!("put INBOX a{all}")).ok();
    let pass =
        format!("'{xmitq}' put INBOX b --context pass-identity && echo $XMITQ_LEASE $XMITQ_ID");
    let printed = london.run(&["get", "INBOX", "--exec", &pass]).text();
    let passed = london.next("INBOX")["context"].clone();
    assert_eq!(
        ["user", "identity_data", "put_application", "origin_data"].map(|key| passed[key].clone()),
        [json!("u"), json!("i"), json!("xmitq put"), json!(null)]
    );

    // Context cannot be passed from a message that has been removed, or that was only browsed.
    london.sh("put INBOX c").ok();
    let (lease, id) = printed.trim().split_once(' ').unwrap();
    let browsed = london.sh("browse INBOX --json").json()[0]["id"].as_str().unwrap().to_owned();
    for (lease, id) in
        [(lease.parse::<u64>().unwrap(), id), (lease.parse::<u64>().unwrap() + 2, &browsed)]
    {
        let mut put = Command::new(xmitq);
        put.args(["put", "INBOX", "d", "--context", "pass-all"])
            .current_dir(&london.dir)
            .stderr(Stdio::piped());
        CommandResult::wait_for(
            put.env("XMITQ_LEASE", lease.to_string()).env("XMITQ_ID", id).spawn().unwrap(),
        )
        .fails(1, &["does not have a lease on message"]);
    }
}

#[test]
fn a_receiver_checks_the_original_user_or_its_own() {
    let pair = Pair::with("", "put_authority = \"message\"");
    pair.paris.append(
        "[[access]]\nuser = \"alice\"\nput = [\"IN*\"]\n[[access]]\nuser = \"mover\"\n\
         put = [\"OTHER\"]",
    );
    let pair = pair.started();
    let put_as = |user: &str| {
        pair.london
            .sh(&format!("put INBOX@PARIS {user} --context set-identity --set user={user}"))
            .ok()
    };
    for user in ["alice", "bob"] {
        put_as(user);
    }
    pair.london.sh("put INBOX@PARIS nobody --context none").ok();
    pair.send("the agent's own user is nobody special on another host\n");
    assert_eq!(bodies(&pair.delivered()), ["alice"]);
    assert_eq!(reasons(&pair.paris.await_dead_letters(3)), ["not_authorized"; 3]);
    pair.paris.edit("user = \"alice\"", "user = [\"alice\", \"bob\"]");
    assert_has(&pair.paris.reload(), &["access: changed"]);
    pair.paris.sh("dlq replay --all").fails(1, &["left 2 messages"]);
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["bob"]);

    pair.paris.add_keys(CHANNEL, "user = \"mover\"");
    pair.paris.reload();
    put_as("alice");
    assert_has(
        &pair.paris.await_dead_letters(3)[2].to_string(),
        &["user mover does not have permission to put to INBOX"],
    );
    assert_eq!(pair.paris.channel()["user"], "mover");
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn another_user_of_the_host_may_do_only_what_is_listed() {
    assert_root("to run commands as other users");
    let mut pair = Pair::new();
    let binary = pair.dir.path().join("xmitq");
    let dir = pair.london.dir.clone();
    // Another process makes the copy, so that no child of this process can inherit the file while
    // it is open for writing.
    let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_xmitq")).arg(&binary).status();
    assert!(copied.unwrap().success());
    for path in [pair.dir.path(), &dir, &dir.join("xmitq.toml"), &binary] {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let run = |uid: u32, line: &str| {
        let mut command = Command::new(&binary);
        command
            .args(line.split(' '))
            .current_dir(&dir)
            .uid(uid)
            .gid(uid)
            .env_remove("XMITQ_CONFIG");
        CommandResult::wait_for(
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
        )
    };
    let app = 61_001;
    let stranger = 61_002;
    // This makes the socket's path too long for a socket address.
    let data = "d".repeat(120);
    pair.london.add_keys("LONDON", &format!("data_dir = '{data}'"));
    pair.london.start();
    run(app, "status").fails(3, &["[[access]]"]);
    pair.london.append(
        "[[access]]\nuser = \"61001\"\nput = [\"IN*\", \"ORDERS@PARIS\"]\nget = [\"INBOX\"]",
    );
    pair.london.reload();
    run(stranger, "status").fails(1, &["user 61002 does not have permission to use the agent"]);
    for line in [
        "status",
        "put INBOX a",
        "put ORDERS@PARIS a --reply-to INBOX --report arrival",
        "browse INBOX",
    ] {
        run(app, line).ok();
    }
    assert_eq!(run(app, "get INBOX --json").json()[0]["context"]["user"], "61001");
    let needs_context =
        ["put INBOX a --context none", "put INBOX a --context set-identity --set user=root"];
    let needs_admin = [
        "reload",
        "channel stop LONDON.TO.PARIS",
        "queue inhibit INBOX",
        "queue clear PARIS --all",
        "dlq discard --all",
        "dlq list",
        "backup copy",
    ];
    let never = [
        "put INBOX@PARIS a",
        "put INBOX,DLQ a",
        "get DLQ",
        "put INBOX a --reply-to DLQ --report arrival",
    ];
    for line in
        needs_context.iter().chain(&needs_admin).chain(&never).chain(&["browse PARIS", "route DLQ"])
    {
        run(app, line).fails(1, &["user 61001 does not have permission", "not_authorized"]);
    }
    assert_eq!(["INBOX", "PARIS", "DLQ"].map(|queue| pair.london.depth(queue)), [0, 1, 0]);

    // The agent reads a file with its own rights, so it must not do so for just any user.
    fs::write(dir.join("own"), "").unwrap();
    fs::write(dir.join("roots"), "").unwrap();
    std::os::unix::fs::chown(dir.join("own"), Some(app), None).unwrap();
    run(app, "file send own --to INBOX@PARIS").fails(1, &["not_authorized"]);
    run(app, "file send roots --to ORDERS@PARIS").fails(1, &["only their own files"]);
    let own = run(app, "file send own --to ORDERS@PARIS").text();
    let roots = run(0, "file send roots --to ORDERS@PARIS").text();
    run(app, &format!("file cancel {}", &roots[..16])).fails(1, &["did not start this transfer"]);
    run(app, &format!("file cancel {}", &own[..16])).ok();

    pair.london.append("context = true\nadmin = true");
    pair.london.reload();
    for line in needs_context.iter().chain(&needs_admin) {
        run(app, line).ok();
    }
    for line in never {
        run(app, line).fails(1, &["not_authorized"]);
    }
    pair.london.await_log("61001 has inhibited puts on queue INBOX");
    for file in
        dir.join(data).read_dir().unwrap().flatten().filter(|file| file.file_name() != "xmitq.sock")
    {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}
