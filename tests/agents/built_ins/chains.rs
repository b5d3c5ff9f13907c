//! Tests of the built-in exits alone and in chains, with bodies of many sizes.

use super::*;

const SEGMENT: usize = 65536;

/// Sends bodies of sizes around the size of a segment. The unit tests of the built-ins cover
/// segments that are exactly full.
fn assert_round_trips(keys: &str) {
    // The receiver reads a message however it was compressed, so it may not name an algorithm.
    let receiver_line = |line: &str| {
        if line.starts_with("message_exits") {
            ALGORITHMS.iter().fold(line.into(), |line: String, name| {
                line.replace(&compress(name), "\"compress\"")
            })
        } else {
            line.into()
        }
    };
    let pair = Pair::with(keys, &keys.lines().map(receiver_line).collect::<Vec<_>>().join("\n"));
    for kind in ["secret", "ed25519", "x25519"] {
        pair.share_key(kind, kind);
    }
    let pair = pair.started();
    for len in [0, 1, SEGMENT - 1, SEGMENT, SEGMENT + 1, 2 * SEGMENT, 3 * SEGMENT, 16 * SEGMENT] {
        assert_arrives_unchanged(&pair, &random_bytes(len as u64, len));
        assert_arrives_unchanged(&pair, &vec![b'a'; len]);
    }
    assert!(pair.delivered().is_empty());
    assert!(!pair.london.log().contains("will retry"), "{keys}");
}

const ALGORITHMS: [&str; 3] = ["deflate", "lz4", "zstd"];

fn compress(algorithm: &str) -> String {
    format!("{{ name = \"compress\", algorithm = \"{algorithm}\" }}")
}

#[test]
fn bodies_survive_each_chain_of_segment_exits() {
    let encrypt = exit_with_key("encrypt", "secret.key");
    assert_round_trips(&format!("send_receive_exits = [{encrypt}]"));
    for compress in ALGORITHMS.map(compress) {
        assert_round_trips(&format!("send_receive_exits = [{compress}]"));
        assert_round_trips(&format!("send_receive_exits = [{compress}, {encrypt}]"));
    }
}

#[test]
fn bodies_survive_each_message_exit() {
    let with_keys =
        [("encrypt", "secret"), ("encrypt", "x25519"), ("sign", "secret"), ("sign", "ed25519")]
            .map(|(exit, key)| exit_with_key(exit, &format!("{key}.key")));
    for exit in ALGORITHMS.map(compress).iter().chain(&with_keys) {
        assert_round_trips(&format!("message_exits = [{exit}]"));
    }
}

#[test]
fn bodies_survive_all_the_exits_together() {
    let auth = exit_with_key("auth", "secret.key");
    let on_segments = exit_with_key("encrypt", "secret.key");
    let [hmac, ed25519] = ["secret.key", "ed25519.key"].map(|key| exit_with_key("sign", key));
    let [shared, public] = ["secret.key", "x25519.key"].map(|key| exit_with_key("encrypt", key));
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
fn check_refuses_a_useless_order_and_warns_of_an_unencrypted_connection() {
    let encrypt = exit_with_key("encrypt", "k.key");
    let check = |keys: String| {
        let pair = Pair::with(&keys, "");
        pair.london.new_key("k", "secret");
        pair.london.run(&["check"])
    };
    for list in ["send_receive_exits", "send_exits", "message_exits"] {
        check(format!("{list} = [{encrypt}, \"compress\"]"))
            .fails(2, &["`compress` is listed after `encrypt`"]);
    }
    check(format!("receive_exits = [{encrypt}, \"compress\"]")).ok();
    let unencrypted_warning = "has `tls = false` and no `encrypt` exit";
    assert_has(&check("tls = false".into()).ok().stderr, &[unencrypted_warning]);
    for list in ["send_exits", "receive_exits", "message_exits"] {
        assert_has(
            &check(format!("tls = false\n{list} = [{encrypt}]")).ok().stderr,
            &[unencrypted_warning],
        );
    }
    check(format!("receive_exits = [{}]", compress("zstd")))
        .fails(2, &["no effect on incoming data"]);
    assert!(
        !check(format!("tls = false\nsend_receive_exits = [{encrypt}]"))
            .ok()
            .stderr
            .contains(unencrypted_warning)
    );
}
