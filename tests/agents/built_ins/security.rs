//! Tests of the built-in security exits, `auth` and `pki`.

use super::*;

/// Makes a pair without TLS, which shares the keys `a` and `b`. An empty string means no exit.
fn with_security_exits(london: &str, paris: &str) -> Pair {
    let keys = |exit: &str| match exit {
        "" => "tls = false".into(),
        exit => format!("tls = false\nsecurity_exit = {exit}"),
    };
    let pair = Pair::with(&keys(london), &keys(paris));
    pair.share_key("a", "secret");
    pair.share_key("b", "secret");
    pair
}

fn pki(own: &str, ca: &str) -> String {
    format!(
        "{{ name = \"pki\", cert_file = \"{own}.pem\", key_file = \"{own}.key\", \
         ca_file = \"{ca}.pem\" }}"
    )
}

#[track_caller]
fn assert_refused(pair: Pair, explanation: &[&str]) {
    let pair = pair.started();
    pair.send("a\n");
    pair.london.await_state("retrying", explanation);
    pair.paris.await_state("inactive", explanation);
    assert_eq!(pair.paris.depth("INBOX"), 0);
}

#[test]
fn partners_that_prove_themselves_are_admitted() {
    let both = "{ name = \"auth\", key_file = [\"b.key\", \"a.key\"] }";
    let reversed = "{ name = \"auth\", key_file = [\"a.key\", \"b.key\"] }";
    let certified = [pki("certs/london", "certs/ca"), pki("certs/paris", "certs/ca")];
    for [london, paris] in [[both.into(), reversed.into()], certified] {
        let pair = with_security_exits(&london, &paris).started();
        pair.send("a\n");
        pair.assert_delivered("a\n");
    }
}

#[test]
fn auth_refuses_at_either_end() {
    let [a, b] = ["a.key", "b.key"].map(|key| exit_with_key("auth", key));
    let b_and_a = "{ name = \"auth\", key_file = [\"b.key\", \"a.key\"] }";
    assert_refused(
        with_security_exits(&a, &b),
        &["`auth` on PARIS refused", "LONDON uses the key"],
    );
    assert_refused(
        with_security_exits(&a, b_and_a),
        &["`auth` on LONDON refused", "PARIS uses the key"],
    );
    assert_refused(
        with_security_exits("", &a),
        &["LONDON did not respond as the `auth` exit expects"],
    );
    assert_refused(
        with_security_exits(&a, ""),
        &["PARIS did not respond as the `auth` exit expects"],
    );
    assert_refused(
        with_security_exits(&a, &pki("certs/paris", "certs/ca")),
        &["did not respond as the `auth` exit expects"],
    );
}

#[test]
fn pki_refuses_another_ca_and_another_name() {
    let london = pki("certs/london", "certs/ca");
    let paris = pki("certs/paris", "certs/ca");
    let strangers = Pair::new();
    let stranger = |agent: &Agent, name| {
        pki(&agent.dir.join("certs").join::<&str>(name).display().to_string(), "certs/ca")
    };
    assert_refused(
        with_security_exits(&stranger(&strangers.london, "london"), &paris),
        &["the certificate of LONDON is not signed by a CA"],
    );
    assert_refused(
        with_security_exits(&london, &stranger(&strangers.paris, "paris")),
        &["the certificate of PARIS is not signed by a CA"],
    );
    assert_refused(
        with_security_exits(&pki("../paris/certs/paris", "certs/ca"), &paris),
        &["has the name [PARIS], but this end expects LONDON"],
    );
}

#[test]
fn a_proof_does_not_survive_a_changed_hello() {
    let auth = exit_with_key("auth", "a.key");
    let certified = [pki("certs/london", "certs/ca"), pki("certs/paris", "certs/ca")];
    for [london, paris] in [[auth.clone(), auth], certified] {
        let pair = with_security_exits(&london, &paris);
        let proxy = pair.proxy();
        let mut pair = pair.started();
        pair.london.await_state("running", &[]);
        pair.london.stop();
        // The hello is the first segment, and ends with its nonce.
        let seen = std::mem::take(&mut proxy.faults().sent_by_clients);
        proxy.faults().flip_at =
            Some(7 + u32::from_be_bytes(seen[4..8].try_into().unwrap()) as usize);
        pair.london.start();
        pair.paris.await_log("LONDON failed authentication: either it does not have");
    }
}
