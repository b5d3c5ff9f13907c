//! Tests of `queue export` and `queue import`.

use crate::support::*;
use serde_json::Value as Json;

fn start(tables: &str) -> (Agent, Net) {
    let ([mut a], net) = Net::new(["A"]);
    a.add_queue("COPY", "");
    a.append(tables);
    a.start();
    (a, net)
}

fn import(agent: &Agent, queue: &str, lines: impl AsRef<[u8]>) -> CommandResult {
    agent.feed(&["queue", "import", queue], lines.as_ref())
}

/// Leaves out the one field that differs from export to export.
fn export_without_keys(agent: &Agent, queue: &str) -> Vec<Json> {
    let mut lines = agent.sh(&format!("queue export {queue}")).json();
    for line in &mut lines {
        assert!(line["import_key"].take().is_string());
    }
    lines
}

#[test]
fn an_import_restores_ids_headers_typed_properties_and_context() {
    let (a, _net) = start("[[subscription]]\nname = 's'\ntopic = 'news'\nqueue = 'INBOX'");
    a.sh("put INBOX text --property n:short=7 --property t=7 --property f:float=0.1 --priority 8 \
          --correlation-id c --reply-to R --group g --context set-identity --set user=alice")
        .ok();
    a.feed(&["put", "INBOX", "--non-persistent"], b"\xff\x00").ok();
    a.sh("publish news item").ok();
    let export = a.sh("queue export INBOX").text();
    assert_eq!(a.depth("INBOX"), 3);

    assert_has(&import(&a, "COPY", &export).ok().stderr, &["imported 3 messages to COPY"]);
    let copies = export_without_keys(&a, "COPY");
    assert_eq!(copies, export_without_keys(&a, "INBOX"));
    assert_eq!(copies[0]["property_types"]["n"], "short");
    assert_eq!(copies[0]["context"]["user"], "alice");
    assert_eq!(copies[2]["topic"], "news");
}

#[test]
fn a_file_is_stored_once_but_a_new_export_of_the_same_messages_is_not_taken_for_it() {
    let (a, _net) = start("");
    a.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    a.sh("put INBOX c --non-persistent").ok();
    for _ in 0..2 {
        let export = a.sh("queue export INBOX").text();
        a.sh("queue clear INBOX --all").ok();
        import(&a, "INBOX", &export).ok();
        assert_has(
            &import(&a, "INBOX", &export).ok().stderr,
            &["imported 0 messages", "skipped 3 messages"],
        );
        assert_eq!(a.depth("INBOX"), 3);
    }
    let export = a.sh("queue export INBOX").text();
    for _ in 0..2 {
        a.feed(&["queue", "import", "COPY", "--again"], export.as_bytes()).ok();
    }
    assert_eq!(a.depth("COPY"), 6);
}

#[test]
fn a_bad_line_is_named_and_nothing_is_stored_until_it_is_corrected() {
    let (a, _net) = start("");
    let lines =
        |third: &str| format!("\u{feff}{{\"body\":\"a\"}}\r\n\r\n{third}\r\n{{\"body\":\"a\"}}");
    import(&a, "COPY", lines("{\"body\":"))
        .fails(1, &["line 3: each line must be one whole JSON object", "nothing was imported"]);
    import(&a, "COPY", lines("{\"bdy\":\"b\"}")).fails(1, &["line 3", "unknown field `bdy`"]);
    import(&a, "COPY", r#"{"body":{"a":1}}"#).fails(1, &["in `body`", "expected a string"]);
    import(&a, "COPY", r#"{"body":"a","property_types":{"n":"int"}}"#).fails(1, &["has no `n`"]);
    import(&a, "COPY", r#"{"body":"a","id_types":{"ID":"uuid"}}"#).fails(1, &["has `ID`"]);
    import(&a, "COPY", b"{\"body\":\"\xe9\"}").fails(1, &["save the file as UTF-8"]);
    import(&a, "COPY", b"\xff\xfe{\0").fails(1, &["UTF-16"]);
    assert_eq!(a.depth("COPY"), 0);
    for _ in 0..2 {
        import(&a, "COPY", lines("{\"body\":\"b\"}")).ok();
    }
    assert_eq!(bodies(&a.get_all("COPY")), ["a", "b", "a"]);
    import(&a, "COPY", "{\"body\":\"c\"}\n\u{feff}{\"body\":\"b\"}\n{\"body\":\"a\"}").ok();
    assert_eq!(bodies(&a.get_all("COPY")), ["c", "b", "a"], "another file keeps all its lines");
    import(&a, "NOWHERE", "").fails(1, &["unknown_queue"]);
}

#[test]
fn an_import_that_is_refused_halfway_goes_on_where_it_stopped() {
    let (a, _net) = start("[[queue]]\nname = 'SMALL'\nmax_depth = 2");
    let lines = "{\"body\":\"a\"}\n\n{\"body\":\"b\",\"persistent\":false}\n{\"body\":\"c\"}\n";
    import(&a, "SMALL", lines).fails(1, &["queue_full", "line 4 was not imported", "safe to run"]);
    assert_eq!(bodies(&a.get_all("SMALL")), ["a", "b"]);
    import(&a, "SMALL", lines).ok();
    assert_eq!(bodies(&a.get_all("SMALL")), ["c"]);

    import(&a, "COPY", r#"{"body":"a","import_key":"k"}"#).ok();
    import(&a, "COPY", r#"{"body":"edited","import_key":"k"}"#)
        .fails(1, &["remove its `import_key`"]);
}

#[test]
fn a_message_keeps_its_expiry_and_its_delay() {
    let (a, _net) = start("");
    let lines = r#"{"body":"past","expiry":"2001-01-01T00:00:00Z"}
        {"body":"later","delivery_time":"2900-01-01T00:00:00.500Z","expiry":"2901-01-01T00:00:00.500Z"}
        {"body":"plain"}"#;
    assert_has(
        &import(&a, "COPY", lines).ok().stderr,
        &["imported 2", "1 message whose expiry has passed"],
    );
    let stored = a.sh("browse COPY --all --json").json();
    assert_has(stored[0]["delivery_time"].as_str().unwrap(), &["2900-01-01T00:"]);
    assert_has(stored[0]["expiry"].as_str().unwrap(), &["2901-01-01T00:"]);
    assert!(stored[1]["expiry"].is_null());
}

#[test]
fn importing_needs_the_context_permission_and_cannot_be_used_to_publish() {
    let (a, net) = start(
        "[[channel]]\nname = 'CLIENTS'\ntype = 'client'\n[[access]]\nuser = 'app'\nput = '*'\n\
         [[queue]]\nname = 'NEWS'\ntype = 'topic'\ntopic = '#'",
    );
    xmitq(net.dir.path(), &["client", "new", "app", &format!("A=127.0.0.1:{}", a.port)], b"").ok();
    let app = Agent::new(net.dir.path().join("app"), a.port);
    let line = r#"{"body":"x","topic":"news","context":{"user":"root"}}"#;
    app.sh("queue export COPY").fails(1, &["permission to browse"]);
    import(&app, "COPY", line).fails(1, &["`context = true`"]);
    a.edit("put = '*'", "put = '*'\ncontext = true");
    a.reload();
    import(&app, "NEWS", line).fails(1, &["permission to publish"]);
    import(&app, "COPY", line).ok();
    assert_eq!(a.next("COPY")["context"]["user"], "root");
}
