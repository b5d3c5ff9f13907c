//! Where the status tells of a caller that was turned away.

use crate::support::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

/// Gives the agent a certificate of its name from a CA that nobody trusts.
fn forge(agent: &Agent) {
    let ([forged], _net) = Net::new([&agent.name()]);
    for ending in ["pem", "key"] {
        let file = format!("certs/{}.{ending}", agent.name().to_lowercase());
        std::fs::copy(forged.dir.join(&file), agent.dir.join(&file)).unwrap();
    }
}

/// Returns once the agent has closed the connection.
fn knock(port: u16, words: &[u8]) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(words).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let _ = stream.read_to_end(&mut Vec::new());
}

#[test]
fn a_refused_certificate_is_named_on_its_own_row_alone() {
    let ([mut hub, mut one, two], _net) = Net::new(["HUB", "ONE", "TWO"]);
    one.link(&hub, "", "");
    two.link(&hub, "", "");
    hub.append("[[channel]]\nname = 'ALL'\ntype = 'receiver'\npartner = ['ONE', 'TWO']");
    forge(&one);
    start_all([&mut hub, &mut one]);
    hub.await_log("refused a caller");
    knock(hub.port, b"GET / HTTP/1.1\r\n\r\n");
    for row in hub.status()["channels"].as_array().unwrap() {
        let reason = row["reason"].as_str().unwrap();
        if row["partner"] == "ONE" {
            assert_has(reason, &["CN=ONE", "issued by CN=xmitq CA", "valid from 20"]);
        } else {
            assert!(!reason.contains("refused"), "{row}");
        }
    }
}

#[test]
fn a_health_check_neither_replaces_the_reason_nor_fills_the_log() {
    let ([mut hub, mut one], mut net) = Net::new(["HUB", "ONE"]);
    let (amqp, http) = (net.spare_port(), net.spare_port());
    one.link(&hub, "", "");
    hub.append(&format!(
        "[amqp]\nlisten = '127.0.0.1:{amqp}'\n[http]\nlisten = '127.0.0.1:{http}'"
    ));
    hub.start();
    for port in [hub.port, amqp, http] {
        knock(port, b"");
    }
    hub.restart();
    assert!(!hub.log().contains("refused a caller"), "{}", hub.log());

    let reason = |hub: &Agent| hub.row("channels", "ONE.TO.HUB")["reason"].to_string();
    forge(&one);
    one.start();
    until("it is refused", || reason(&hub).contains("CN=ONE"));
    one.stop();
    knock(hub.port, b"");
    knock(hub.port, b"GET / HTTP/1.1\r\n\r\n");
    assert_has(&reason(&hub), &["CN=ONE"]);
}
