//! Tests of exits with IBM's interface: the example of each kind, and every response through
//! `c/probe.c`.

use super::*;

fn exit(library: &str, function: &str, data: &str) -> String {
    format!("{{ name = '{library}', abi = 'ibm', function = '{function}', data = '{data}' }}")
}

/// Returns the TOML that sets `key` to one probe for each entry of `all`. An entry is that probe's
/// exit data.
fn probes(key: &str, all: &[&str]) -> String {
    let all: Vec<_> = all.iter().map(|data| exit("probe", "Probe", data)).collect();
    if key.ends_with('s') {
        format!("{key} = [{}]\n", all.join(", "))
    } else {
        format!("{key} = {}\n", all[0])
    }
}

/// Makes a pair with these channel keys. The probe's file has no suffix, which is how IBM's manuals
/// build an exit.
fn pair(london: &str, paris: &str) -> Pair {
    let pair = Pair::with(london, paris);
    for agent in [&pair.london, &pair.paris] {
        let files =
            [("tests/agents/ibm/c/probe.c", "probe"), ("mqi/examples/sampler.c", "sampler.so")];
        for (source, name) in files {
            std::fs::copy(compiled(source, "-shared"), agent.dir.join("exits").join(name)).unwrap();
        }
    }
    pair.reconnect_after("1h");
    pair
}

/// Returns the lines of the probes' trace that contain one of these words.
fn trace(agent: &Agent, words: &[&str]) -> Vec<String> {
    let all = std::fs::read_to_string(agent.dir.join("trace")).unwrap_or_default();
    all.lines()
        .filter(|line| words.iter().any(|word| line.contains(word)))
        .map(|line| line.trim_end().into())
        .collect()
}

/// Makes a pair with the probes A and B at LONDON, and C and D at PARIS.
fn with_four_probes(more_keys: &str) -> Pair {
    let pair = pair(
        &probes("message_exits", &["A", "B"]),
        &(probes("message_exits", &["C", "D"]) + more_keys),
    );
    pair.paris.append("[[queue]]\nname = 'OTHER'");
    pair
}

#[test]
fn the_example_of_each_kind_works_on_one_channel() {
    let sampler =
        |key: &str, function, data| format!("{key} = {}\n", exit("sampler", function, data));
    let both = sampler("security_exit", "SecExit", "sesame")
        + &sampler("send_exits", "SendExit", "")
        + &sampler("receive_exits", "RcvExit", "");
    let retrying = sampler("retry_exit", "RetryExit", "") + "put_retry_interval = '1ms'";
    let pair =
        pair(&(both.clone() + &sampler("message_exits", "MsgExit", "seen")), &(both + &retrying));
    pair.paris.add_keys("INBOX", "max_depth = 2");
    pair.paris.allow_puts_by("partner");
    let pair = pair.started();
    let large = "x".repeat(200_000);
    pair.send(&format!("a\n{large}\n"));
    pair.london.run(&["put", "INBOX@PARIS", ""]).ok();
    pair.send("no room\n");
    assert_eq!(reasons(&pair.paris.await_dead_letters(1)), ["queue_full"]);
    assert_has(
        &pair.london.await_dead_letters(1)[0].to_string(),
        &["rejected_by_exit", "feedback 65536"],
    );
    let got = pair.delivered();
    assert_eq!(
        (bodies(&got), &got[0]["context"]["identity_data"]),
        (vec!["a", &large], &"seen".into())
    );
    pair.london.edit("sesame", "barley");
    pair.london.reload();
    pair.london.await_state(
        "retrying",
        &["security exit `sampler` on PARIS refused", "MQXCC_SUPPRESS_FUNCTION"],
    );
}

#[test]
fn message_exits_are_told_their_places_and_shape_the_chain() {
    let mut pair = with_four_probes("").started();
    pair.send("-\nA:k-\nA:b-\nD:w-\nB:y\nC:d\nD:X\nB:q-\n-\n");
    assert_eq!(
        bodies(&pair.delivered()),
        ["-ABDC", "A:k-ADC", "A:b-ABDC", "D:w-ABDC", "B:q-ABDC", "-ADC"]
    );
    assert_eq!(pair.paris.next("OTHER")["body"], "C:dABDC");
    for (agent, body) in [(&pair.london, "B:y"), (&pair.paris, "D:XAB")] {
        let dead = agent.await_dead_letters(1);
        assert_eq!(bodies(&dead), [body]);
        assert_has(&dead[0]["dead_letter"].to_string(), &["feedback 65600"]);
    }
    assert_eq!(trace(&pair.paris, &["C MSG 428 INBOX MQSTR 8"]).len(), 8);
    pair.london.stop();
    let life = [
        "A INIT 12 #1 LONDON.TO.PARIS 1 LONDON PARIS probe(Probe) 2",
        "B INIT 12 #2 LONDON.TO.PARIS 1 LONDON PARIS probe(Probe) 2",
        "A TERM 12",
        "B TERM 12",
    ];
    assert_eq!(trace(&pair.london, &["INIT", "TERM"]), life);
    assert_eq!(
        trace(&pair.paris, &["D INIT"]),
        ["D INIT 12 #1 LONDON.TO.PARIS 3 PARIS LONDON probe(Probe) 2"]
    );
}

#[test]
fn what_an_mqmd_cannot_hold_survives_exits_that_change_the_rest() {
    let pair = with_four_probes("").started();
    put_with_long_fields(&pair.london, "INBOX", "B:i,C:t,ABDC");
    put_with_long_fields(&pair.london, "INBOX@PARIS", "B:i,C:t,");
    let plain = pair.london.next("INBOX");
    let passed = pair.paris.next("INBOX");
    for key in ["id", "group", "properties", "type", "reply_to", "content_type", "context", "body"]
    {
        assert!(!plain[key].is_null() && plain[key] == passed[key], "{key}: {plain} {passed}");
    }
    assert_eq!(passed["correlation_id"], LONG_ID);
    assert_has(&passed.to_string(), &["\"expiry\":\"2"]);
    assert_eq!(trace(&pair.london, &["A MSG"]), ["A MSG 500 INBOX MQHMDE 1"]);
}

#[test]
fn a_message_exit_that_breaks_the_rules_closes_the_channel_and_loses_nothing() {
    let pair = pair(&probes("message_exits", &["A"]), "").started();
    for (instruction, why) in [
        ('c', "returned MQXCC_CLOSE_CHANNEL when called with MQXR_MSG"),
        ('s', "MQXCC_SEND_SEC_MSG when called with MQXR_MSG, but that response is not valid"),
        ('n', "DataLength -1,"),
        ('N', "must be from 0 to 4194804"),
        ('z', "ExitBufferAddr is NULL"),
        ('h', "does not begin with an MQXQH"),
        ('p', "changed Priority"),
        ('m', "at the sending end"),
        ('!', "crashed with SIGABRT"),
    ] {
        pair.send(&format!("A:{instruction}\n"));
        pair.london.await_state("retrying", &["message exit `probe` on LONDON", why]);
        assert_eq!(pair.london.depth("PARIS"), 1);
        for line in [
            "channel stop LONDON.TO.PARIS",
            "queue clear PARIS --all",
            "channel start LONDON.TO.PARIS",
        ] {
            pair.london.sh(line).ok();
        }
    }
    assert_eq!(pair.paris.depth("INBOX"), 0);
}

#[test]
fn an_exit_may_fork_and_its_mqi_calls_fail_in_a_helper_and_in_the_agent() {
    let here = probes("message_exits", &["B"]).replace(" }", ", isolate = false }");
    let pair = pair(&probes("message_exits", &["AD"]), &here).started();
    pair.send("A:f,B:M,\nA:M,B:f,\n");
    assert_eq!(bodies(&pair.delivered()), ["A:f,B:M,AB", "A:M,B:f,AB"]);
    assert_eq!(trace(&pair.london, &["mqi", "system"]), ["A system 3", "A mqi 2 2012 2 2012"]);
    assert_eq!(trace(&pair.paris, &["mqi", "system"]), ["B mqi 2 2012 2 2012", "B system 3"]);
    pair.london.await_log("changed BatchSize in MQCD, but xmitq ignores such changes");
}

#[test]
fn a_body_that_claims_to_be_an_extension_stays_a_body() {
    let pair = pair(&probes("message_exits", &["A"]), "");
    pair.london.append("[[queue]]\nname = 'WORK'");
    let pair = pair.started();
    run_program(&pair.london, "tests/agents/ibm/c/calls.c", &["extension"]).ok();
    pair.london.sh("queue move WORK INBOX@PARIS --all").ok();
    let got = pair.paris.next("INBOX");
    assert_eq!([&got["body"], &got["format"]], ["helloA", "MQHMDE"]);
}

#[test]
fn a_receiving_exit_chooses_whose_permission_a_put_needs() {
    for (keys, delivered) in
        [("", ["-", "D:e"].as_slice()), ("put_authority = 'message'", &["D:e"])]
    {
        let pair = with_four_probes(keys).started();
        pair.send("-\nD:m\nD:e\n");
        let expected: Vec<_> = delivered.iter().map(|body| format!("{body}ABDC")).collect();
        assert_eq!(bodies(&pair.delivered()), expected);
        assert!(
            reasons(&pair.paris.await_dead_letters(3 - expected.len()))
                .iter()
                .all(|reason| *reason == "not_authorized")
        );
        pair.paris.sh("dlq replay --all").fails(1, &["does not have permission to put"]);
        assert_eq!(pair.paris.depth("INBOX"), 0);
    }
}

/// Returns the calls of each end's security exit, once the channel runs. If `why` is not empty, the
/// channel must instead fail with a reason that contains it.
fn dialogue(london: &str, paris: &str, why: &str) -> [String; 2] {
    let keys = |name, instructions: &str| {
        if instructions.is_empty() {
            String::new()
        } else {
            probes("security_exit", &[&format!("{name}{instructions}")])
        }
    };
    let pair = pair(&keys("L", london), &keys("P", paris)).started();
    if why.is_empty() {
        pair.london.await_state("running", &[])
    } else {
        pair.london.await_state("retrying", &[why])
    };
    [&pair.london, &pair.paris].map(|agent| {
        trace(agent, &["SEC"]).iter().map(|line| &line[2..]).collect::<Vec<_>>().join(", ")
    })
}

#[test]
fn the_security_dialogue_takes_ibms_turns() {
    assert_eq!(dialogue("o", "o", ""), ["INIT_SEC 0", "INIT_SEC 0"]);
    assert_eq!(dialogue("o", "so", ""), ["SEC_MSG 3 hiP", "INIT_SEC 0, SEC_MSG 0"]);
    assert_eq!(dialogue("ro", "o", ""), ["INIT_SEC 0, SEC_MSG 0", "INIT_SEC 0, SEC_MSG 3 hiL"]);
    assert_eq!(dialogue("Bx", "ro", ""), ["SEC_MSG 3 hiP", "INIT_SEC 0, SEC_MSG 20000 hiL"]);
    assert_eq!(dialogue("", "so", ""), ["", "INIT_SEC 0, SEC_MSG 0"]);
}

#[test]
fn either_end_of_the_security_dialogue_can_refuse() {
    assert_eq!(
        dialogue("rx", "so", "on LONDON refused"),
        ["SEC_MSG 3 hiP, SEC_MSG 0", "INIT_SEC 0, SEC_MSG 3 hiL"]
    );
    dialogue("", "ro", "required a reply");
    dialogue("", "sx", "on PARIS refused");
    dialogue("F", "", "MQXCC_FAILED when called with MQXR_INIT_SEC");
    dialogue(
        "q",
        "",
        "MQXCC_SUPPRESS_EXIT when called with MQXR_INIT_SEC, but that response is not valid",
    );
}

#[test]
fn a_requester_that_has_connected_is_never_asked_to_begin() {
    let pair = pair(&probes("security_exit", &["Lo"]), &probes("security_exit", &["Po"]));
    pair.london.edit(
        "type = \"sender\"\nreconnect_min = \"1h\"\nreconnect_max = \"1h\"",
        "type = \"server\"",
    );
    pair.london.edit(&format!("connect = \"127.0.0.1:{}\"", pair.paris.port), "");
    pair.paris.edit(
        "type = \"receiver\"",
        &format!("type = \"requester\"\nconnect = \"127.0.0.1:{}\"", pair.london.port),
    );
    let pair = pair.started();
    pair.paris.await_state("running", &[]);
    assert_eq!(
        [trace(&pair.london, &["SEC"]), trace(&pair.paris, &["SEC"])],
        [["L INIT_SEC 0"], ["P SEC_MSG 0"]]
    );
}

#[test]
fn a_security_exit_sees_the_certificate_and_names_the_user_even_by_overrunning() {
    for (instruction, user) in [("u", "short"), ("l", "a.rather.long.user.name")] {
        let pair = pair(
            &probes("security_exit", &["Li"]),
            &(probes("security_exit", &[&format!("P{instruction}")]) + "user = 'mover'"),
        )
        .started();
        pair.send("a\n");
        assert_has(
            &pair.paris.await_dead_letters(1)[0].to_string(),
            &[&format!("user {user} does not have permission to put")],
        );
        assert_has(&trace(&pair.london, &[" by "])[0], &["L CN=PARIS", "by CN="]);
    }
}

#[test]
fn on_a_client_channel_a_security_exit_gives_or_judges_the_credentials() {
    let mut pair = pair("", "");
    let app = new_client_folder(&pair, "put = 'INBOX'");
    pair.london.edit(
        "type = 'client'\n",
        &format!("type = 'client'\n{}", probes("security_exit", &["Soa"])),
    );
    pair.london.start();
    app.sh("put INBOX a").fails(1, &["security exit `probe` on LONDON refused", "MQXR_SEC_PARMS"]);
    let exit = probes("security_exit", &["CoBarley"]);
    app.replace_config(&format!("exits_dir = '../london/exits'\n{exit}{}", app.config()));
    app.sh("put INBOX a").fails(1, &["refused"]);
    app.edit("Barley", "sesame");
    app.sh("put INBOX a").ok();
    assert_eq!(pair.london.next("INBOX")["context"]["user"], "app");
    assert_eq!(trace(&pair.london, &["PARMS"]), ["S PARMS ann ann"]);
    // An exit that names nobody leaves the password to the agent.
    pair.london.edit("Soa", "Son");
    pair.london.reload();
    app.sh("put INBOX a").fails(1, &["user ann is unknown"]);
}

#[test]
fn send_exits_have_the_space_that_they_reserve_and_receive_exits_undo_them() {
    let both = probes("send_receive_exits", &["A+", "B+"]);
    let pair = pair(&both, &both).started();
    pair.fill_a_segment();
    pair.assert_delivered("full\n");
    let full = BTreeSet::from_iter(trace(&pair.london, &["full"]));
    assert_eq!(Vec::from_iter(full), ["A full 32668 of 32768", "B full 32768 of 32768"]);
    let started: Vec<_> =
        trace(&pair.london, &["INIT"]).iter().map(|line| line[..12].to_owned()).collect();
    assert_eq!(started, ["A INIT 13 #1", "A INIT 14 #2", "B INIT 13 #2", "B INIT 14 #1"]);
}

#[test]
fn a_send_exit_steps_aside_or_closes_the_channel() {
    let mut quiet = pair(&probes("send_exits", &["Abq", "BQ"]), "").started();
    quiet.send("a\n");
    quiet.assert_delivered("a\n");
    quiet.london.stop();
    assert_eq!(
        trace(&quiet.london, &["XMIT", "TERM"]),
        ["A XMIT b", "A XMIT q", "A TERM 13", "B TERM 13"]
    );
    for (data, why) in [
        ("Ah", "first 8 bytes"),
        ("Ax", "that response is not valid"),
        ("A-", "negative ExitSpace"),
        ("A=", "must leave at least 1024"),
    ] {
        pair(&probes("send_exits", &[data]), "").started().london.await_state("retrying", &[why]);
    }
}

#[test]
fn a_retry_exit_counts_keeps_its_interval_and_hands_over_to_the_channel() {
    let pair = pair(
        "",
        &(probes("retry_exit", &["Rooxxoq"]) + "put_retry_interval = '5ms'\nput_retries = 2"),
    )
    .started();
    pair.paris.sh("queue inhibit INBOX").ok();
    pair.send("given up\n");
    pair.london.sh("put NONE@PARIS unknown").ok();
    pair.send("handed over\nnever asked\n");
    assert_eq!(
        bodies(&pair.paris.await_dead_letters(4)),
        ["given up", "unknown", "handed over", "never asked"]
    );
    let calls = ["0 5 2051", "1 6 2051", "2 7 2051", "0 5 2085", "0 5 2051", "1 6 2051"];
    assert_eq!(trace(&pair.paris, &["RETRY"]), calls.map(|call| format!("R RETRY {call}")));
}

#[test]
fn the_commands_list_try_and_check_such_an_exit() {
    let Pair { london, .. } =
        &pair("message_exits = { name = 'sampler', abi = 'IBM', function = 'MsgExit' }", "");
    let listed = london.sh("exit list").text();
    assert_has(&listed, &["function=Probe", "function=MsgExit|RcvExit|RetryExit|SecExit|SendExit"]);
    let tried = london
        .sh("exit test exits/sampler.so --function MsgExit --kind message --set data=x --text hi")
        .text();
    assert_has(&tried, &["identity_data = \"x\"", "passed"]);
    assert_has(
        &london.sh("exit test probe --function Probe --kind segment --set data=A+").text(),
        &["passed"],
    );
    london.sh("check").ok();
    for (right, wrong, why) in [
        ("'MsgExit'", "'msgexit'", "one of the exported functions: MsgExit, "),
        ("'MsgExit'", &format!("'MsgExit', data = '{}'", "x".repeat(33)), "more than 32 bytes"),
        (", abi = 'IBM', function = 'MsgExit'", " ", "set `abi = \"ibm\"`"),
    ] {
        let config = london.config();
        london.edit(right, wrong);
        london.sh("check").fails(2, &[why]);
        london.replace_config(&config);
    }
}
