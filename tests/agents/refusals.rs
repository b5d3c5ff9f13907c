//! Tests of where the status reports a connection that was refused.

use crate::support::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

/// Gives the agent a certificate in its own name, from a CA that nobody trusts.
fn give_untrusted_certificate(agent: &Agent) {
    let ([forged], _net) = Net::new([&agent.name()]);
    for extension in ["pem", "key"] {
        let file = format!("certs/{}.{extension}", agent.name().to_lowercase());
        std::fs::copy(forged.dir.join(&file), agent.dir.join(&file)).unwrap();
    }
}

/// Returns once the agent has closed the connection.
fn send_and_close(port: u16, bytes: &[u8]) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let _ = stream.read_to_end(&mut Vec::new());
}

#[test]
fn a_refused_certificate_is_named_on_its_own_row_alone() {
    let ([mut hub, mut one, two], _net) = Net::new(["HUB", "ONE", "TWO"]);
    one.link_to(&hub, "", "");
    two.link_to(&hub, "", "");
    hub.append("[[channel]]\nname = 'ALL'\ntype = 'receiver'\npartner = ['ONE', 'TWO']");
    give_untrusted_certificate(&one);
    start_all([&mut hub, &mut one]);
    hub.await_log("refused a connection");
    send_and_close(hub.port, b"GET / HTTP/1.1\r\n\r\n");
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
    let amqp = net.spare_port();
    let http = net.spare_port();
    one.link_to(&hub, "", "");
    hub.append(&format!(
        "[amqp]\nlisten = '127.0.0.1:{amqp}'\n[http]\nlisten = '127.0.0.1:{http}'"
    ));
    hub.start();
    for port in [hub.port, amqp, http] {
        send_and_close(port, b"");
    }
    hub.restart();
    assert!(!hub.log().contains("refused a connection"), "{}", hub.log());

    let reason = |hub: &Agent| hub.status_row("channels", "ONE.TO.HUB")["reason"].to_string();
    give_untrusted_certificate(&one);
    one.start();
    until("it is refused", || reason(&hub).contains("CN=ONE"));
    one.stop();
    send_and_close(hub.port, b"");
    send_and_close(hub.port, b"GET / HTTP/1.1\r\n\r\n");
    assert_has(&reason(&hub), &["CN=ONE"]);
}
