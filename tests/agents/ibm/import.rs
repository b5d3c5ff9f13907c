//! Tests of `xmitq import`, and of agents that run the files it writes. The unit tests in
//! `src/ibm/mqsc` cover the details.

use super::*;

const SENDER: &str = include_str!("../../../mqi/examples/london.mqsc");
const RECEIVER: &str = include_str!("../../../mqi/examples/paris.mqsc");

/// Replaces the agent's file with the converted script, in which `port` replaces 1414.
fn import(agent: &Agent, script: &str, port: u16, args: &[&str]) {
    let script = script.replace("(1414)", &format!("({port})"));
    agent.replace_config(&agent.feed(&[&["import", "-"], args].concat(), script.as_bytes()).text());
    agent.sh("check").ok();
}

#[test]
fn scripts_for_a_sender_and_a_receiver_move_messages() {
    let pair = Pair::new();
    import(&pair.london, SENDER, pair.paris.port, &[]);
    import(&pair.paris, RECEIVER, pair.paris.port, &[]);
    let pair = pair.started();
    pair.london.sh("put ORDERS pears").ok();
    assert_eq!(pair.paris.next("ORDERS")["body"], "pears");
}

#[test]
fn scripts_for_a_server_and_a_requester_move_messages_over_tls_and_through_an_exit() {
    let server = "def ql(shop) usage(xmitq)\ndef qr(prices) rname(prices) rqmname(paris) xmitq(shop)\n\
        def listener(l) trptype(tcp) ipaddr('127.0.0.1') port(1414)\n\
        def chl(fetch) chltype(svr) xmitq(shop) sslciph(any_tls13) sslpeer('CN=PARIS') +\n\
        msgexit('/var/mqm/exits64/sampler(MsgExit)') msgdata('from the hub')";
    let requester = "def ql(prices)\ndef chl(fetch) chltype(rqstr) conname('127.0.0.1(1414)') \
         sslciph(any_tls13)";
    let pair = Pair::new();
    std::fs::copy(
        compiled("mqi/examples/sampler.c", "-shared"),
        pair.london.dir.join("exits/sampler.so"),
    )
    .unwrap();
    import(&pair.london, server, pair.london.port, &["--name", "LONDON"]);
    import(
        &pair.paris,
        requester,
        pair.london.port,
        &["--name", "PARIS", "--partner", "FETCH=LONDON"],
    );
    let pair = pair.started();
    pair.london.sh("put PRICES 12").ok();
    let got = pair.paris.next("PRICES");
    assert_eq!([&got["body"], &got["context"]["identity_data"]], ["12", "from the hub"]);
}

#[test]
fn a_bad_command_is_reported_with_its_line_and_the_rest_is_converted() {
    let dir = tempfile::tempdir().unwrap();
    let import =
        |args: &[&str], script: &[u8]| xmitq(dir.path(), &[&["import"], args].concat(), script);
    std::fs::write(
        dir.path().join("a.mqsc"),
        "DEFINE QLOCAL(A)\nDEFINE QLOCAL(B) MAXDEPT(1)\nDEFINE QLOCAL(C) DESCR('\x1b[2J')",
    )
    .unwrap();
    let run = import(&["a.mqsc", "--name", "QM"], b"")
        .fails(1, &["a.mqsc:2: error: QLOCAL(B): MAXDEPT is not an attribute", "MAXDEPTH?"]);
    assert_eq!(
        String::from_utf8(run.stdout).unwrap(),
        "name = \"QM\"\n\n[[queue]]\nname = \"A\"\n\n# \\u{1b}[2J\n[[queue]]\nname = \"C\"\n"
    );
    import(&["-"], b"D\0E\0F\0").fails(2, &["line 1 is not UTF-8"]);
    import(&["-"], b"DEF QL(A)\n* caf\xe9").fails(2, &["line 2 is not UTF-8"]);
    import(&["-"], b"* AMQ8146E\n\n").fails(2, &["no commands"]);
    import(&["none.mqsc"], b"").fails(2, &["cannot read none.mqsc"]);
    import(&["a.mqsc", "--partner", "X=Y"], b"").fails(2, &["no such message channel"]);
    import(&["a.mqsc", "--group", "staff=ann"], b"").fails(2, &["no SET AUTHREC"]);
}
