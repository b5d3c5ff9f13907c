//! Tests of client channels: who gets in, as which user, and with which permissions.

use super::*;
use rustix::process::Signal;
use std::io::Write;
use xmitq::{Error, Message};

/// Removes the certificate from a client's file, and adds `keys` at its top.
fn remove_certificate(folder: &Agent, keys: &str) {
    let other_lines = folder
        .config()
        .lines()
        .filter(|line| !line.starts_with("cert") && !line.starts_with("key"))
        .collect::<Vec<_>>()
        .join("\n");
    folder.replace_config(&format!("{keys}\n{other_lines}\n"));
}

/// Puts a message from the client's folder, and returns the user that the agent records for it.
fn user_of_put(folder: &Agent, agent: &Agent) -> String {
    folder.sh("put INBOX a").ok();
    agent.next("INBOX")["context"]["user"].as_str().unwrap().into()
}

#[test]
fn each_permission_is_refused_without_it_and_is_enough_by_itself() {
    let (mut london, _, net) = served("");
    london.append("[[access]]\nuser = \"root\"\n# grant");
    london.start();
    // The name root gives this user no permissions.
    let root = new_client_folder(&net, &london, "root");
    london.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    london.sh("publish a/b kept --retain").ok();
    let grants = [
        ("put = 'INBOX'", &["put INBOX a", "route INBOX"][..]),
        ("get = 'INBOX'", &["get INBOX", "browse INBOX"]),
        (
            "subscribe = 'a/+'",
            &["subscribe a/b --count 1", "retained get a/+", "subscription add s a/+"],
        ),
        ("publish = 'a/#'", &["publish a/b x", "retained delete a/+"]),
        ("admin = true", &["queue allow INBOX", "reload", "channel start CLIENTS"]),
    ];
    let mut last = "# grant";
    for (grant, allowed) in grants {
        london.edit(last, grant);
        london.reload();
        last = grant;
        for line in grants.iter().flat_map(|(_, lines)| *lines) {
            let is_seen_by_admin = grant.starts_with("admin")
                && ["route", "browse", "retained"].iter().any(|command| line.starts_with(command));
            if allowed.contains(line) {
                root.sh(line).ok();
            } else if !is_seen_by_admin {
                root.sh(line)
                    .fails(1, &["user root does not have permission to", "not_authorized"]);
            }
        }
    }
    london.await_log("user root does not have permission to put to INBOX");
    london.edit(last, "put = 'INBOX'\nget = '*'\nsubscribe = 'a/+'");
    london.reload();
    root.sh("put INBOX a --context none")
        .fails(1, &["does not have permission to set a message's context"]);
    root.sh("subscribe a/# --all").fails(1, &["does not have permission to subscribe to a/#"]);
    root.sh("browse SYSTEM.RETAINED").fails(1, &["does not have permission to administer"]);
    london.sh("subscription add other a/b").ok();
    let queue = london.status_row("subscriptions", "s")["queue"].as_str().unwrap().to_owned();
    root.run(&["browse", &queue]).fails(1, &["does not have permission to administer"]);
    root.run(&["get", &queue]).fails(1, &["subscribe instead"]);
    london.run(&["put", &queue, "a"]).fails(1, &["unknown_queue"]);
    london.edit("get = '*'\nsubscribe = 'a/+'", "context = true");
    london.reload();
    root.sh("put INBOX a --context none").ok();
    new_client_folder(&net, &london, "stranger")
        .sh("status")
        .fails(1, &["user stranger does not have permission to use the agent"]);
}

#[test]
fn a_password_names_the_user_and_is_never_printed() {
    let (mut london, app, _net) = served("");
    let hash = |password: &str| london.feed(&["client", "password"], password.as_bytes()).text();
    let first = hash("\u{feff}sésame\r\n");
    let second = hash("other");
    london.append(&first);
    london.start();
    remove_certificate(&app, "");
    app.sh("status").fails(1, &["cannot identify the client's user"]);
    app.edit("connect =", "user = \"app\"\nconnect =");
    app.sh("status").fails(1, &["cannot identify the client's user"]);
    app.edit("connect =", "password = { file = \"secret\" }\nconnect =");
    std::fs::write(app.dir.join("secret"), "sésame\n").unwrap();
    assert_eq!(user_of_put(&app, &london), "app");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(connect(&app));
    london.edit(&first, &second);
    london.reload();
    let refusal = runtime.block_on(client.put("INBOX", &Message::new("a"))).unwrap_err();
    assert_has(&refusal.to_string(), &["has been changed"]);
    let wrong = app.sh("status").fails(1, &["unknown, or the password is wrong"]).stderr;
    app.edit("user = \"app\"", "user = \"nobody\"");
    assert_eq!(app.sh("status").stderr.replace("nobody", "app"), wrong);

    app.edit("{ file = \"secret\" }", "\"sésame");
    london.edit(&second, "password_hash = \"sésame\"");
    let checks = [
        app.sh("check").fails(2, &["not valid TOML"]),
        london.sh("check").fails(2, &["xmitq client password"]),
    ];
    assert!(
        ![&checks[0].stderr, &checks[1].stderr, &london.log()]
            .iter()
            .any(|text| text.contains("sésame"))
    );
    app.replace_config("connect = 'a:1'\npartner = 'A'\ntls = false\nuser = 'u'\npassword = 'p'");
    app.sh("status").fails(2, &["the password would be sent unencrypted"]);
}

#[test]
fn a_certificate_names_the_user_and_the_agent() {
    let (mut london, app, mut net) = served("user = \"guest\"\nrequire_certificate = false");
    london.append("[[access]]\nuser = [\"guest\", \"PARIS\"]\nput = \"INBOX\"");
    london.start();
    app.sh("put INBOX a").ok();
    let context = london.next("INBOX")["context"].clone();
    assert_eq!([&context["user"], &context["put_application_type"]], ["app", "client"]);
    assert_has(&app.sh("check").text(), &["a client of channel CLIENTS on agent LONDON"]);
    app.sh("run").fails(2, &["is a client configuration file"]);
    app.sh(&format!("status --connect PARIS=127.0.0.1:{}", london.port))
        .fails(3, &["has the name [LONDON]"]);

    let paris = net.add("PARIS");
    let address = format!("127.0.0.1:{}", london.port);
    paris.sh(&format!("put INBOX a --connect {address}")).fails(2, &["--connect NAME=HOST:PORT"]);
    paris.sh(&format!("put INBOX a --connect LONDON={address}")).ok();
    assert_eq!(london.next("INBOX")["context"]["user"], "PARIS");

    app.edit("connect =", "user = \"guest\"\nconnect =");
    app.sh("status").fails(1, &["identifies the client as user app"]);
    remove_certificate(&app, "");
    assert_eq!(user_of_put(&app, &london), "guest");
    london.edit("require_certificate = false", "require_certificate = true");
    london.reload();
    app.sh("status").fails(3, &["requires a certificate"]);
    app.edit("\"CLIENTS\"", "\"OTHER\"");
    app.sh("status").fails(3, &["LONDON has no client channel OTHER"]);

    let (other_ca, other_net) = Net::new(["LONDON"]);
    let forged = new_client_folder(&other_net, &other_ca[0], "app");
    std::fs::copy(app.dir.join("certs/ca.pem"), forged.dir.join("certs/ca.pem")).unwrap();
    forged.sh(&format!("status --connect {address}")).fails(3, &["does not trust"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn exits_run_at_both_ends_and_a_security_exit_names_the_user() {
    let exits = format!(
        "security_exit = {{ name = \"allowlist\", addresses = \"127.0.0.1\", token = \"sesame\" }}\n\
         send_receive_exits = [\"compress\", {}, \"checksum\"]\n",
        exit_with_key("encrypt", "wire.key")
    );
    let (mut london, app, _net) = served(&exits);
    london.edit("user = \"app\"", "user = \"client\"");
    london.new_key("wire", "secret");
    std::fs::copy(london.dir.join("wire.key"), app.dir.join("wire.key")).unwrap();
    std::fs::create_dir(app.dir.join("exits")).unwrap();
    for end in [&london, &app] {
        for exit in ["allowlist", "checksum"] {
            end.install_exit(exit);
        }
    }
    london.start();
    app.sh("status").fails(3, &["both ends must list the same"]);
    app.replace_config(&(exits + &app.config()));
    assert_eq!(user_of_put(&app, &london), "client");

    let client = connect(&app).await;
    let body = random_bytes(1, 1 << 20);
    client.put("INBOX", &Message::new(body.clone())).await.unwrap();
    assert!(app.sh("get INBOX").ok().stdout == body);
    client.close().await;
    app.edit("sesame", "sesamo");
    app.sh("status").fails(3, &["wrong token"]);
    app.edit("sesamo\"", "sesame\", isolate = true");
    let result = Client::connect(&settings(&app)).await;
    assert!(matches!(result, Err(Error::Invalid(why)) if why.contains("isolate")));
    std::fs::remove_file(app.dir.join("wire.key")).unwrap();
    app.new_key("wire", "secret");
    app.sh("status").fails(3, &["encrypt"]);
}

#[test]
fn pki_names_the_user_where_there_is_no_tls() {
    let pki = |stem| {
        format!(
            "tls = false\nsecurity_exit = {{ name = \"pki\", \
             cert_file = \"certs/{stem}.pem\", key_file = \"certs/{stem}.key\", \
             ca_file = \"certs/ca.pem\" }}\n"
        )
    };
    let (mut london, app, _net) = served(&pki("london"));
    app.replace_config(&(app.config().split("[tls]").next().unwrap().to_owned() + &pki("app")));
    london.start();
    assert_eq!(user_of_put(&app, &london), "app");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_operator_sees_limits_and_stops_the_connections() {
    let (mut london, app, _net) = served("max_connections = 1");
    london.start();
    london.sh("status --check").ok();
    let client = connect(&app).await;
    app.sh("status").fails(3, &["(`max_connections` is 1)"]);
    london.add_queue("MORE", "");
    london.reload();
    client.put("MORE", &Message::new("abc")).await.unwrap();
    let row = london.status_row("channels", "CLIENTS");
    assert_eq!([&row["connections"], &row["messages"], &row["bytes"]], [1, 1, 3]);

    let mut waiting = client.consumer("INBOX").await.unwrap();
    london.sh("channel stop CLIENTS").ok();
    let result = waiting.receive().await;
    assert!(
        matches!(result, Err(Error::Disconnected(why)) if why.contains("stopped by an operator"))
    );
    london.restart();
    app.sh("status").fails(3, &["stopped by an operator"]);
    london.sh("channel skip CLIENTS").fails(1, &["client channel"]);
    london.edit("max_connections = 1", "max_connections = 7");
    london.sh("channel start CLIENTS").fails(1, &["has changed in the configuration"]);
    london.edit("max_connections = 7", "max_connections = 1");
    london.sh("channel start CLIENTS").ok();
    let mut waiting = connect(&app).await.consumer("INBOX").await.unwrap();
    london.edit("max_connections = 1", "max_connections = 2");
    assert_has(&london.reload(), &["channel CLIENTS: its definition changed"]);
    let result = waiting.receive().await;
    assert!(matches!(result, Err(Error::Disconnected(why)) if why.contains("reload")));
    app.sh("status").ok();
}

#[test]
fn heartbeats_keep_a_busy_client_and_a_frozen_one_loses_what_it_holds() {
    let (mut london, app, _net) = served("heartbeat = \"400ms\"");
    london.start();
    london.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    let inner =
        format!("sleep 1.5; '{}' put DLQ c --context pass-all", env!("CARGO_BIN_EXE_xmitq"));
    app.run(&["get", "INBOX", "--exec", &inner]).ok();
    let mut frozen = spawn(
        &app.dir,
        &["get", "INBOX", "--exec", "touch held; while [ -e held ]; do sleep 0.1; done"],
    );
    until("it holds the message", || app.dir.join("held").exists());
    Process(frozen.id()).signal(Signal::STOP);
    let again = london.next("INBOX");
    assert_eq!((&again["body"], &again["redelivered"]), (&"b".into(), &true.into()));
    london.await_log("received nothing from client for");
    std::fs::remove_file(app.dir.join("held")).unwrap();
    Process(frozen.id()).signal(Signal::CONT);
    assert_eq!(frozen.wait().unwrap().code(), Some(5));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_client_that_stops_reading_is_cut_off() {
    let (mut london, app, _net) = served("heartbeat = \"400ms\"");
    london.start();
    let proxy = Proxy::to(london.port);
    app.edit(&london.port.to_string(), &proxy.port.to_string());
    let client = connect(&app).await;
    let mut readers = Vec::new();
    for _ in 0..8 {
        london.feed(&["put", "INBOX"], &random_bytes(1, 4 << 20)).ok();
        readers.push(client.consumer("INBOX").await.unwrap());
    }
    proxy.faults().stall_replies = true;
    for reader in &mut readers {
        assert!(tokio::time::timeout(NOW, reader.receive()).await.is_err());
    }
    london.await_log("client has stopped reading");
    assert_eq!(london.status_row("channels", "CLIENTS")["connections"], 0);
}

#[test]
fn a_client_that_is_not_yet_known_can_make_the_agent_hold_little() {
    let (mut london, _, _net) = served("tls = false");
    london.start();
    let names =
        [(3, "client"), (6, "client"), (4, "LONDON")].map(|(tag, name)| raw::field(tag, name));
    let opening =
        [raw::hello("CLIENTS", &names.concat()), raw::clear(&raw::frame(3, &[]))].concat();
    for (frame, explanation) in
        [(vec![33, 0, 16, 0, 0], "the limit is 16384"), (raw::frame(43, &[]), "must be a hello")]
    {
        let mut stream = raw::connect(&london);
        stream.write_all(&[opening.clone(), raw::data(&frame)].concat()).unwrap();
        assert_has(&raw::read_until_closed(stream), &[explanation]);
    }
}
