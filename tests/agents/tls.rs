//! Tests of which partners TLS lets in.

use crate::support::*;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

fn copy_credentials(from: &Agent, from_name: &str, to: &Agent, to_name: &str) {
    for kind in ["pem", "key"] {
        fs::copy(
            from.dir.join(format!("certs/{from_name}.{kind}")),
            to.dir.join(format!("certs/{to_name}.{kind}")),
        )
        .unwrap();
    }
}

#[test]
fn a_client_with_another_certificate_of_the_same_ca_is_refused() {
    let pair = Pair::new();
    copy_credentials(&pair.paris, "paris", &pair.london, "london");
    pair.london.run(&["check"]).fails(2, &["has the name [PARIS], but this agent is LONDON"]);
    let pair = pair.started();
    pair.send("forged\n");
    pair.paris.await_state("inactive", &["has the name [PARIS], but PARIS expects LONDON"]);
    pair.london.await_state("retrying", &["has the name [PARIS]"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
}

#[test]
fn a_server_with_another_certificate_of_the_same_ca_is_sent_nothing() {
    let pair = Pair::new();
    copy_credentials(&pair.london, "london", &pair.paris, "paris");
    let pair = pair.started();
    pair.send("secret\n");
    pair.london.await_state("retrying", &["has the name [LONDON], but LONDON expects PARIS"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
}

#[test]
fn the_right_name_from_another_ca_is_refused_at_either_end() {
    let pair = Pair::new();
    let other = Pair::new();
    copy_credentials(&other.london, "london", &pair.london, "london");
    let pair = pair.started();
    pair.london.await_state("retrying", &["does not trust this end's certificate"]);
    pair.paris.await_state(
        "inactive",
        &[
            "waiting for LONDON",
            "refused a connection from 127.0.0.1: the other end's certificate is not signed by \
             a CA",
        ],
    );
    assert_has(
        &pair.london.run(&["check"]).ok().stderr,
        &["warning: the certificate certs/london.pem is not signed by a CA in certs/ca.pem"],
    );
    pair.paris.await_log("PARIS.TO.LONDON: will retry: cannot connect to LONDON");
    until("PARIS has dialled", || {
        pair.paris
            .status()
            .to_string()
            .contains("the other end's certificate is not signed by a CA")
    });
}

#[test]
fn only_a_channel_that_says_so_goes_without_tls() {
    for (settings, in_the_clear) in [("", false), ("tls = false", true)] {
        let pair = Pair::with(settings, settings);
        let proxy = pair.proxy();
        let pair = pair.started();
        pair.send("plain words\n");
        pair.assert_delivered("plain words\n");
        assert_eq!(
            proxy.faults().sent_by_clients.windows(11).any(|bytes| bytes == b"plain words"),
            in_the_clear
        );
    }
    let pair = Pair::with("tls = false", "").started();
    pair.london.await_state("retrying", &["PARIS says", "requires TLS"]);
}

#[test]
fn strangers_are_named_in_the_log_and_disturb_nothing() {
    let pair = Pair::new().started();
    let since = pair.paris.await_state("running", &[])["since"].clone();
    let strangers: [(&[u8], &str); 5] = [
        (b"GET / HTTP/1.1\r\n\r\n", "it looks like HTTP"),
        (b"TSH \0\0\0\x10", "it looks like IBM MQ"),
        (b"\x16\x03\x01\0\x05hello", "the other end is not using TLS"),
        (b"XMQH\xff\xff\xff\xff", "segment declares a length of 4294967295 bytes"),
        (b"XMQH\0\0\0\x06\x01\x01\0\0\0\0", "the other end sent an invalid handshake"),
    ];
    for (bytes, explanation) in strangers {
        let mut stream = TcpStream::connect(("127.0.0.1", pair.paris.port)).unwrap();
        stream.write_all(bytes).unwrap();
        stream.read_to_end(&mut Vec::new()).ok();
        drop(stream);
        pair.paris.await_log(explanation);
    }
    pair.send("a\n");
    pair.assert_delivered("a\n");
    assert_eq!(pair.paris.channel()["since"], since);
}

#[test]
fn check_finds_a_certificate_that_is_out_of_date_or_for_one_end_only() {
    use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
    let cases = [
        (vec![ServerAuth], 3000, "usage clientAuth"),
        (vec![ClientAuth], 3000, "usage serverAuth"),
        (vec![], 2001, "is valid only from"),
    ];
    for (usages, until_year, explanation) in cases {
        let pair = Pair::new();
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new(["LONDON".into()]).unwrap();
        params.extended_key_usages = usages;
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        fs::write(
            pair.london.dir.join("certs/london.pem"),
            params.self_signed(&key).unwrap().pem(),
        )
        .unwrap();
        fs::write(pair.london.dir.join("certs/london.key"), key.serialize_pem()).unwrap();
        pair.london.run(&["check"]).fails(2, &[explanation]);
    }
}
