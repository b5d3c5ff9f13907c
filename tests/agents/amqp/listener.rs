//! Tests of who is let in, and of what the operator sees and changes.

use super::*;
use fe2o3_amqp_types::sasl::{SaslCode, SaslMechanisms, SaslOutcome};
use serde_amqp::Value;

/// Authenticates, and returns the mechanisms that were offered and whether the client was let in.
/// The response is sent only after a challenge.
fn sasl(port: u16, mechanism: &str, response: &str) -> (Peer, String, bool) {
    let mut peer = Peer::connect(port);
    peer.write(
        &[SASL, &frame(1, &encode(&list(SASL_INIT, [Value::Symbol(mechanism.into())])))].concat(),
    );
    assert_eq!(peer.read(8), SASL);
    let offered: SaslMechanisms = serde_amqp::from_slice(&peer.read_frame_body()).unwrap();
    if mechanism == "PLAIN" {
        peer.read_frame_body();
        peer.write(&frame(
            1,
            &encode(&list(SASL_RESPONSE, [Value::Binary(response.as_bytes().to_vec().into())])),
        ));
    }
    let outcome: SaslOutcome = serde_amqp::from_slice(&peer.read_frame_body()).unwrap();
    let offered: Vec<_> =
        offered.sasl_server_mechanisms.0.into_iter().map(|symbol| symbol.0).collect();
    (peer, offered.join(" "), matches!(outcome.code, SaslCode::Ok))
}

#[test]
fn only_a_known_user_is_let_in() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let port = add_listener(&london, &mut net, "tls = false");
    london.append(&london.feed(&["client", "password"], b"sesame").text());
    london.start();
    for (mechanism, response, words) in [
        ("ANONYMOUS", "", "did not offer"),
        ("EXTERNAL", "", "did not offer"),
        ("PLAIN", "\0app\0guess", "the password is wrong"),
        ("PLAIN", "root\0app\0sesame", "names a different user, root"),
        ("PLAIN", "sesame", "SASL response is malformed"),
    ] {
        let (_, offered, is_admitted) = sasl(port, mechanism, response);
        assert_eq!((&*offered, is_admitted), ("PLAIN", false));
        london.await_log(words);
    }
    let mut without_sasl = Peer::connect(port);
    without_sasl.write(AMQP);
    assert_eq!(without_sasl.read_to_close(), SASL);

    let (mut peer, _, is_admitted) = sasl(port, "PLAIN", "\0app\0sesame");
    assert!(is_admitted);
    peer.open_connection();
    assert!(!london.log().contains("sesame") && !london.log().contains("guess"));
}

#[test]
fn tls_is_the_default() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let port = add_listener(&london, &mut net, "anonymous = 'app'");
    london.start();
    let mut peer = Peer::connect(port);
    peer.write(AMQP);
    assert_eq!(peer.read_to_close(), b"AMQP\x02\x01\0\0");
    drop(peer);
    london.await_log("the client did not use TLS");
}

#[test]
fn a_reload_acts_on_open_connections() {
    let (mut london, port, mut net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    peer.attach_receiver(1, "INBOX", 0);
    peer.grant_credit(1, 0, 1, false);
    let moved = net.spare_port();
    london.edit(&format!(":{port}'"), &format!(":{moved}'"));
    london.edit("put = '*@*'\nget = '*'", "");
    assert_has(&london.reload(), &["amqp: changed"]);
    assert_has(&peer.detach_error(), &["UnauthorizedAccess", "does not have permission to get"]);
    assert_has(
        &format!("{:?}", peer.put(0, &data(b""))),
        &["UnauthorizedAccess", "does not have permission to put"],
    );

    london.edit("anonymous = 'app'", "anonymous = 'nobody'");
    london.reload();
    assert_has(&peer.close_error(), &["ConnectionForced", "changed `anonymous`"]);
    let mut stranger = Peer::connect(moved);
    stranger.open_connection();
    assert_has(
        &stranger.close_error(),
        &["UnauthorizedAccess", "nobody does not have permission to use the agent"],
    );

    london.edit("anonymous = 'nobody'", "anonymous = 'app'");
    london.reload();
    let mut last = Peer::open(moved);
    london.signal(rustix::process::Signal::TERM);
    assert_has(&last.close_error(), &["ConnectionForced", "LONDON is stopping"]);
    drop((peer, stranger, last));
    assert_eq!(london.await_exit(), Some(0));
}

#[test]
fn the_status_shows_a_listener_that_is_full() {
    let (london, port, _net) = start_london("max_connections = 1");
    let mut first = Peer::open(port);
    let mut second = Peer::connect(port);
    first.attach_sender(0, Some("INBOX"));
    first.put(0, &data(b"four"));
    second.open_connection();
    assert_has(&second.close_error(), &["ResourceLimitExceeded", "(`max_connections` is 1)"]);
    let row = london.status()["listeners"][0].clone();
    assert_eq!([&row["connections"], &row["messages"], &row["bytes"]], [1, 1, 4]);
    london.sh("status --check").fails(1, &["(`max_connections` is 1)"]);
    first.close();
    london.sh("status --check").ok();
}

#[test]
fn a_silent_client_is_dropped_and_its_message_goes_back() {
    let (london, port, _net) = start_london("idle_timeout = '2s'");
    london.sh("put INBOX a").ok();
    let mut peer = Peer::open(port);
    peer.attach_receiver(0, "INBOX", 0);
    peer.grant_credit(0, 0, 1, false);
    assert!(matches!(peer.next(), Performative::Transfer(_)));
    assert_has(&peer.close_error(), &["`idle_timeout`"]);
    assert_eq!(london.next("INBOX")["redelivered"], true);
}

#[test]
fn mistakes_in_the_table_are_explained() {
    let ([london], _net) = Net::new(["LONDON"]);
    let clean = london.config();
    let own = format!("listen = '127.0.0.1:{}'", london.port);
    let check = |keys: &str| {
        london.replace_config(&format!("{clean}[amqp]\n{keys}"));
        london.sh("check")
    };
    check("tls = false").fails(2, &["`listen` is missing"]);
    check(&own).fails(2, &["where partners connect"]);
    check("listen = 'h:1'\nanonymus = 'a'").fails(2, &["did you mean `anonymous`"]);
    check("listen = 'h:1'\ntls = false\nrequire_certificate = true")
        .fails(2, &["clients present certificates only over TLS"]);
    check("listen = 'h:1'\ntls = { cert = 'no.pem', key = 'no.key' }").fails(2, &["no.pem"]);
    check("listen = 'h:1'\ntls = false\nanonymous = 'a'")
        .fails(0, &["cross the network unencrypted", "no [[access]] entry"]);
}
