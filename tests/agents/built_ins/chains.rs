use super::*;

const SEGMENT: usize = 65536;

/// `src/exit/builtin/tests` has segments that are exactly full, whatever the headers take.
fn assert_round_trips(keys: &str) {
    // What arrives is read however it was compressed, so that end may not name an algorithm.
    let arriving = |line: &str| match line.starts_with("message_exits") {
        true => ALGORITHMS
            .iter()
            .fold(line.into(), |line: String, name| line.replace(&compress(name), "\"compress\"")),
        false => line.into(),
    };
    let pair = Pair::with(keys, &keys.lines().map(arriving).collect::<Vec<_>>().join("\n"));
    for kind in ["secret", "ed25519", "x25519"] {
        pair.share_key(kind, kind);
    }
    let pair = pair.started();
    for len in [0, 1, SEGMENT - 1, SEGMENT, SEGMENT + 1, 2 * SEGMENT, 3 * SEGMENT, 16 * SEGMENT] {
        assert_crosses(&pair, &noise(len as u64, len));
        assert_crosses(&pair, &vec![b'a'; len]);
    }
    assert!(pair.delivered().is_empty());
    assert!(!pair.london.log().contains("will retry"), "{keys}");
}

const ALGORITHMS: [&str; 3] = ["deflate", "lz4", "zstd"];

fn compress(algorithm: &str) -> String {
    format!("{{ name = \"compress\", algorithm = \"{algorithm}\" }}")
}

#[test]
fn on_segments() {
    let encrypt = keyed("encrypt", "secret.key");
    assert_round_trips(&format!("send_receive_exits = [{encrypt}]"));
    for compress in ALGORITHMS.map(compress) {
        assert_round_trips(&format!("send_receive_exits = [{compress}]"));
        assert_round_trips(&format!("send_receive_exits = [{compress}, {encrypt}]"));
    }
}

#[test]
fn alone_on_messages() {
    let keyed =
        [("encrypt", "secret"), ("encrypt", "x25519"), ("sign", "secret"), ("sign", "ed25519")]
            .map(|(exit, key)| keyed(exit, &format!("{key}.key")));
    for exit in ALGORITHMS.map(compress).iter().chain(&keyed) {
        assert_round_trips(&format!("message_exits = [{exit}]"));
    }
}

#[test]
fn all_together() {
    let (auth, on_segments) = (keyed("auth", "secret.key"), keyed("encrypt", "secret.key"));
    let [hmac, ed25519] = ["secret.key", "ed25519.key"].map(|key| keyed("sign", key));
    let [shared, public] = ["secret.key", "x25519.key"].map(|key| keyed("encrypt", key));
    let lists = [
        [compress("deflate"), ed25519.clone(), public.clone()],
        [compress("lz4"), public, hmac],
        [ed25519, compress("zstd"), shared],
    ];
    for list in lists.map(|list| list.join(", ")) {
        assert_round_trips(&format!(
            "security_exit = {auth}\nsend_receive_exits = [\"compress\", {on_segments}]\n\
             message_exits = [\"audit\", {{ name = \"convert\", to = \"UTF-8\" }}, {list}]"
        ));
    }
}

#[test]
fn check_refuses_a_useless_order_and_warns_of_a_bare_line() {
    let encrypt = keyed("encrypt", "k.key");
    let check = |keys: String| {
        let pair = Pair::with(&keys, "");
        pair.london.new_key("k", "secret");
        pair.london.run(&["check"])
    };
    for list in ["send_receive_exits", "send_exits", "message_exits"] {
        check(format!("{list} = [{encrypt}, \"compress\"]"))
            .fails(2, &["`compress` comes after `encrypt`"]);
    }
    check(format!("receive_exits = [{encrypt}, \"compress\"]")).ok();
    let bare = "has `tls = false` and no `encrypt` exit";
    assert_has(&check("tls = false".into()).ok().err, &[bare]);
    for list in ["send_exits", "receive_exits", "message_exits"] {
        assert_has(&check(format!("tls = false\n{list} = [{encrypt}]")).ok().err, &[bare]);
    }
    check(format!("receive_exits = [{}]", compress("zstd")))
        .fails(2, &["no effect on what arrives"]);
    assert!(
        !check(format!("tls = false\nsend_receive_exits = [{encrypt}]")).ok().err.contains(bare)
    );
}
