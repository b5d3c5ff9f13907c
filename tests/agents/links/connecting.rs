//! Tests of reaching a partner that has several addresses, or that is behind a faulty proxy.

use super::*;
use std::io::{Read, Write};
use std::net::TcpListener;

#[test]
#[cfg(target_os = "linux")]
fn every_address_of_a_name_is_tried() {
    for tls in ["tls = true", "tls = false"] {
        let mut pair = Pair::with(tls, tls);
        let port = pair.paris.port;
        // The first address takes each call and hangs up, as a proxy with nothing behind it does.
        let first = TcpListener::bind(("127.0.0.2", port)).unwrap();
        std::thread::spawn(move || first.incoming().for_each(drop));
        pair.london.edit(&format!("127.0.0.1:{port}"), &format!("two.test:{port}"));
        pair.london.preload("resolver");
        pair.london.start();
        pair.london.await_state("retrying", &["(127.0.0.2)", "(127.0.0.1): connection refused"]);
        pair.paris.start();
        pair.send("a\n");
        pair.assert_delivered("a\n");
    }
}

/// Starts a proxy that gives this answer to every request, and then keeps the connection open.
fn proxy_that_answers(answer: &'static [u8]) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            if stream.read(&mut [0; 1024]).is_ok() && stream.write_all(answer).is_ok() {
                std::io::copy(&mut stream, &mut std::io::sink()).ok();
            }
        }
    });
    port
}

#[test]
fn a_partner_that_a_proxy_cannot_reach_is_no_problem_outside_the_channels_hours() {
    let port = proxy_that_answers(b"HTTP/1.1 503 Service Unavailable\r\n\r\n");
    let keys = format!("proxy = \"http://127.0.0.1:{port}\"\nschedule = [{{ paused = true }}]");
    let mut pair = Pair::with(&keys, "");
    pair.london.start();
    until("the proxy has answered", || {
        pair.london.channel()["waiting"].as_str().is_some_and(|text| text.contains("\"503 Service"))
    });
    assert!(pair.london.channel()["reason"].is_null());
}

#[test]
fn a_proxy_that_refuses_or_hangs_shows_in_the_status_with_its_answer() {
    let cases: [(&str, &[u8], &str); 6] = [
        ("http", b"", "did not answer within 10 s"),
        ("http", b"HTTP/1.1 403 Blocked by policy\r\n\r\n", "answered \"403 Blocked by policy\""),
        (
            "http",
            b"HTTP/1.0 407 Log in\r\nContent-Length: 9\r\n\r\n",
            "check the user and password",
        ),
        ("http", b"\x05\xff", "gave no HTTP answer"),
        ("socks5", b"\x05\xff", "check the user and password"),
        ("socks5", b"HTTP/1.1 400 Bad Request\r\n\r\n", "gave no SOCKS5 answer"),
    ];
    let ([mut london], _net) = Net::new(["LONDON"]);
    for (n, (scheme, answer, _)) in cases.iter().enumerate() {
        let port = proxy_that_answers(answer);
        london.append(&format!(
            "[[queue]]\nname = \"P{n}\"\ntype = \"transmission\"\n\
             [[channel]]\nname = \"C{n}\"\ntype = \"sender\"\npartner = \"P{n}\"\n\
             connect = \"paris.invalid:1414\"\nproxy = \"{scheme}://ann:sesame@127.0.0.1:{port}\""
        ));
    }
    london.start();
    for (n, (scheme, _, explanation)) in cases.iter().enumerate() {
        let channel = || london.status_row("channels", &format!("C{n}"));
        until("the attempt has failed", || channel()["state"] == "retrying");
        let through = format!("at paris.invalid:1414 through the proxy {scheme}://127.0.0.1:");
        assert_has(channel()["reason"].as_str().unwrap(), &[&through, explanation]);
    }
    assert!(!london.log().contains("sesame") && !london.sh("status").text().contains("sesame"));
}
