//! Tests the importer from script to configuration and notes.

use super::*;
use xmitq_core::config::Config;
use xmitq_core::message::text::joined;

/// Returns the configuration on one line, with `; ` for each line end, and the notes.
fn imported(script: &str) -> (String, String) {
    let groups = script
        .contains("GROUP('staff')")
        .then(|| ("staff".into(), vec!["ann".into(), "bob".into()]));
    let options = ImportOptions {
        manager: "HUB".parse().ok(),
        groups: groups.into_iter().collect(),
        ..ImportOptions::default()
    };
    let Imported { config, notes } = import(script, &options).unwrap();
    Config::parse(&config.replace("\"?\"", "\"OTHER\"")).unwrap();
    let notes = notes.iter().map(|note| format!("{}: {}: {}", note.line, note.level, note.text));
    (
        joined(config.lines().skip(1).filter(|line| !line.is_empty()), "; ").replace('"', "'"),
        joined(notes, "\n"),
    )
}

/// Asserts that each part is present. A part that begins with `!` must be absent.
#[track_caller]
fn check(script: &str, in_config: &[&str], in_notes: &[&str]) {
    let (config, notes) = imported(script);
    for (text, parts) in [(&config, in_config), (&notes, in_notes)] {
        for part in parts {
            let is_right =
                part.strip_prefix('!').map_or(text.contains(part), |absent| !text.contains(absent));
            assert!(is_right, "{part}\n{config}\n{notes}");
        }
    }
}

#[test]
fn scripts_as_people_write_them_give_what_a_clean_one_does() {
    let clean =
        imported("DEFINE QLOCAL('a.B') MAXDEPTH(12) DESCR('it''s (so); x')\nDEFINE QLOCAL(C/D)").0;
    assert_eq!(
        clean,
        "[[queue]]; name = 'a.B'; max_depth = 12; [[queue]]; name = 'C/D'".replacen(
            "[[",
            "# it's (so); x; [[",
            1
        )
    );
    for script in [
        "\u{feff}def ql('a.B') maxdepth(12) descr('it''s (so); x')\r\n\r\ndef ql(c/d)\r\n\u{1a}",
        "DEFINE\tQLOCAL ( 'a.B' ),MAXDEPTH( 012 ) DESCR('it''s (so); x');DEFINE QLOCAL(C/D); * ©",
        "* DEFINE QLOCAL(X) +\nDEFINE QLOCAL('a.B')+  \n* gone -\n\n  ,MAXDEP+\n  TH('12') DESCR('it''s-\n (so); x')\rDEF QL(C/D) +",
        "  * indented\nDEFINE QLOCAL('a.B  ') +\n   * CRDATE(x) +\n DESCR('it''s +\n   (so); x') MAXDEPTH(12) NOTRIGGER CLUSTER(' ') REPLACE\nDEF QL(C/D)\nend\nDEF QL(E)",
    ] {
        let (config, notes) = imported(script);
        assert_eq!((config, notes.contains("error")), (clean.clone(), false), "{script}\n{notes}");
    }
}

#[test]
fn a_bad_command_has_its_line_and_no_effect() {
    for (bad, why) in [
        ("DEFI QLOCAL(B)", "DEFI is not an MQSC command"),
        ("DEFINE QUEUE(B)", "not a valid MQSC command"),
        ("MAXDEPTH(5)", "end the previous line with +"),
        ("DEFINE QLOCAL(B) MAXDEPTH(1) MAXDEPTH(1)", "given twice"),
        ("DEFINE QLOCAL(B) MAXDEPTH(1,000)", "accepts only one value"),
        ("DEFINE QLOCAL(B) MAXDEPTH(ten)", "must be a number"),
        ("DEFINE QLOCAL(B) USAGE(XMIT)", "must be one of NORMAL, XMITQ"),
        ("DEFINE QLOCAL(B) DESCR('open", "quote is not closed"),
        ("DEFINE QLOCAL(\"B\")", "straight single quote"),
        ("DEFINE QLOCAL({{ name }})", "placeholder"),
        ("DEFINE QLOCAL('+QMNAME+')", "cannot contain"),
        ("DEFINE QLOCAL(B) LIKE(NONE)", "LIKE names NONE"),
        ("DEFINE QLOCAL(B) REPLACE NOREPLACE", "both"),
        ("DEFINE QLOCAL(A) MAXDEPTH(1)", "add REPLACE"),
        ("DEFINE QALIAS(A) TARGET(Z) REPLACE", "the type does not match"),
        ("ALTER QLOCAL(B) MAXDEPTH(1)", "the script has not defined"),
        ("DEFINE CHANNEL(B) CHLTYPE(SDR) XMITQ(A)", "CONNAME is missing"),
        ("DEFINE CHANNEL(B) CHLTYPE(RQSTR) CONNAME('<host>(1)')", "must be HOST(PORT)"),
        ("SET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*)", "MCAUSER is missing"),
        (
            "SET AUTHREC OBJTYPE(QMGR) GROUP(G) AUTHADD(FLY)",
            "FLY, which is not an IBM MQ authority",
        ),
        ("# comment", "begins with *"),
    ] {
        let (config, notes) = imported(&format!("DEFINE QLOCAL(A)\n{bad}\nDEFINE QLOCAL(Z)"));
        assert_eq!(config, "[[queue]]; name = 'A'; [[queue]]; name = 'Z'", "{bad}");
        assert!(
            notes.lines().any(|note| note.starts_with("2: error") && note.contains(why)),
            "{notes}"
        );
    }
}

#[test]
fn like_alter_replace_and_changed_defaults_are_honoured_in_their_order() {
    let script = "DEF QL(EARLY)\nALTER QL(SYSTEM.DEFAULT.LOCAL.QUEUE) MAXDEPTH(7)\nDEF QL(A) MAXMSGL(2048)\n\
        DEF QL(B) LIKE(A)\nALTER QL(B) MAXDEPTH(9)\nDEF QL(A) REPLACE\nDEF QL(GONE)\nDELETE QL(GONE) PURGE\n\
        ALTER CHL(SYSTEM.DEF.RECEIVER) CHLTYPE(RCVR) MRRTY(3)\nDEF CHL(IN) CHLTYPE(RCVR)";
    let queues = "'EARLY'; [[queue]]; name = 'B'; max_depth = 9; max_message_size = '2KiB'; [[queue]]; name = 'A'; max_depth = 7; [[ch";
    check(
        script,
        &[queues, "put_retries = 3", "!SYSTEM", "!GONE"],
        &["2: note: QLOCAL(SYSTEM.DEFAULT.LOCAL.QUEUE) is an IBM MQ system object"],
    );
}

#[test]
fn whatever_is_lost_is_listed_at_its_own_line_and_no_secret_is() {
    let script = "DEF QL(A) +\nTRIGGER +\nDEFPSIST(NO) +\nPUT(DISABLED) DEFPRTY(0)\nDEF PROCESS(P)\nREFRESH SECURITY\n\
        DEF CHL(R) CHLTYPE(RQSTR) CONNAME(h(1)) PASSWORD('sesame')\nALTER QMGR NEWPWD('sesame') CCSID(819)\n\
        DEF QA(LOOP) TARGET(LOOP)\nDEF QA(T) TARGET(X) TARGTYPE(TOPIC)\nSET POLICY(A) SIGNALG(SHA256)\nDEF CHL(C) CHLTYPE(CLUSSDR)";
    let notes = [
        "2: note: QLOCAL(A): TRIGGER(YES) is not",
        "3: note: QLOCAL(A): DEFPSIST(NO)",
        "4: to do: QLOCAL(A): PUT(DISABLED)",
        "!DEFPRTY",
        "5: note",
        "6: note",
        "7: security: CHANNEL(R): PASSWORD is not",
        "7: to do: CHANNEL(R): the script does not name the channel's partner",
        "8: note: QMGR: NEWPWD is not",
        "CCSID(819)",
        "!sesame",
        "9: to do: QALIAS(LOOP) is commented out",
        "10: to do",
        "11: security",
        "12: to do",
    ];
    check(script, &["partner = '?'", "# name = 'LOOP'", "!sesame"], &notes);
}

#[test]
fn a_non_breaking_space_in_a_topic_is_imported_as_an_escape() {
    check("DEFINE TOPIC(ICE) TOPICSTR('Ice\u{a0}Hockey')", &["; topic = 'Ice\\u00A0Hockey'"], &[]);
}

#[test]
fn routes_topics_and_exits_are_carried_over() {
    let script = "ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE) DEFXMITQ(OUT)\nDEF QL(OUT) USAGE(XMITQ) TRIGGER\n\
        DEF QR(EAST) RQMNAME(ROME) XMITQ(OUT)\nDEF QR(HERE) RNAME(IN) RQMNAME(HUB)\nDEF QL(IN) BOTHRESH(3)\nDEF QM(MODEL)\n\
        DEF CHL(OUT) CHLTYPE(SDR) XMITQ(OUT) CONNAME('a, ::1(2)') HBINT(300) DISCINT(90) SENDEXIT('C:\\x\\compress.dll(F)')\n\
        DEF CHL(IN) CHLTYPE(RCVR) MSGEXIT('a(F)','/x/libb.so(G)') MSGDATA(' ','two')\nDEF TOPIC(T) TOPICSTR('Price')\n\
        DEF SUB('my sub') TOPICOBJ(T) TOPICSTR('+/x') DEST(Q) DESTQMGR(ROME) SELECTOR('a > 1')\n\
        ALTER NL(SYSTEM.QPUBSUB.QUEUE.NAMELIST) NAMES(SYSTEM.BROKER.ADMIN.STREAM,NEWS)";
    let config = [
        "listen = '0.0.0.0:1414'; dead_letter_queue = 'SYSTEM.DEAD.LETTER.QUEUE'; default_transmission_queue = 'OUT'",
        "'EAST'; type = 'remote'; remote_manager = 'ROME'; transmission_queue = 'OUT'",
        "'HERE'; type = 'alias'; target = 'IN'",
        "max_deliveries = 3",
        "partner = 'ROME'; connect = ['a:1414', '[::1]:2']; transmission_queue = 'OUT'; tls = false; start = 'on_message'; idle_disconnect = '1m 30s'",
        "send_exits = [{ name = 'compress_ibm', abi = 'ibm', function = 'F' }]",
        "{ name = 'b', abi = 'ibm', function = 'G', data = 'two' },;     { name = 'a', abi = 'ibm', function = 'F' }",
        "'my sub'; topic = 'Price/+/x'; selector = 'a > 1'; queue = 'Q@ROME'",
        "[ibm]; broker = true; streams = ['NEWS']; model_queues = ['MODEL']; [[ibm.topic]]; name = 'T'; topic = 'Price'",
    ];
    check(script, &config, &["7: note: CHANNEL(OUT): the script has IBM's default for HBINT, so"]);
}

#[test]
fn a_channel_rule_is_carried_over_or_closes_its_channel() {
    const BACKSTOP: &str = "SET CHLAUTH('*') TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)";
    const SHOPS: &str = "SET CHLAUTH(I*) TYPE(QMGRMAP) QMNAME(SHOP*) MCAUSER('shop')";
    for (attributes, rules, expected) in [
        ("", &[][..], &["partner = '*'", "!start"][..]),
        ("", &[BACKSTOP], &["!channel"]),
        ("MCAUSER('*NOACCESS')", &[], &["!channel"]),
        ("", &[BACKSTOP, "ALTER QMGR CHLAUTH(DISABLED)"], &["partner = '*'"]),
        (
            "",
            &[BACKSTOP, "SET CHLAUTH('*') TYPE(ADDRESSMAP) ADDRESS('*') ACTION(REMOVE)"],
            &["partner = '*'"],
        ),
        ("", &[BACKSTOP, SHOPS], &["partner = 'SHOP*'", "user = 'shop'", "!start"]),
        ("", &[SHOPS], &["partner = 'SHOP*'", "user = 'shop'"]),
        (
            "",
            &[SHOPS, "SET CHLAUTH(IN) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)"],
            &["!channel"],
        ),
        (
            "",
            &[BACKSTOP, SHOPS, "SET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME(HQ) USERSRC(CHANNEL)"],
            &["'manual'"],
        ),
        (
            "",
            &[BACKSTOP, "SET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME(HQ) ADDRESS('10.*') MCAUSER('mqm')"],
            &["'HQ'", "'manual'", "!user"],
        ),
        (
            "",
            &[BACKSTOP, "SET CHLAUTH(IN) TYPE(ADDRESSMAP) ADDRESS('10.*') USERSRC(CHANNEL)"],
            &["'manual'"],
        ),
        ("", &["SET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME(BAD) USERSRC(NOACCESS)"], &["'manual'"]),
        ("", &["SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('10.*')"], &["'manual'"]),
        ("", &["SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('10.*') WARN(YES)"], &["!start"]),
        ("", &["STOP CHANNEL(IN)"], &["'manual'"]),
        (
            "SSLCIPH(ANY) SSLPEER('CN=a*,O=b')",
            &[],
            &["partner_cert_name = 'CN=a*, O=b'", "!start", "!false"],
        ),
        ("SSLCIPH(ANY) SSLPEER('SERIALNUMBER=1,CN=a')", &[], &["'manual'"]),
        (
            "SSLCIPH(ANY)",
            &[BACKSTOP, "SET CHLAUTH(IN) TYPE(SSLPEERMAP) SSLPEER('O=b') MCAUSER('b')"],
            &["'O=b'", "user = 'b'"],
        ),
        ("PUTAUT(CTX)", &[], &["put_authority = 'message'"]),
    ] {
        check(
            &format!("DEF CHL(IN) CHLTYPE(RCVR) {attributes}\n{}", rules.join("\n")),
            expected,
            &["security", "!error"],
        );
    }
}

#[test]
fn a_command_that_cannot_be_read_closes_the_channels_that_it_may_guard() {
    for (broken, expected) in [
        ("SET CHLAUTH(IN) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACESS)", "'manual'"),
        ("set chlauth('I*') type(addressmap) address('* usersrc(noaccess)", "'manual'"),
        ("SET CHLAUTH(IN) TYPE(QMGRMAP) USERSRC(NOACCESS)", "'manual'"),
        ("SET CHLAUTH(\"X\") TYPE(BLOCKADDR)", "'manual'"),
        ("SET CHLAUT(*) TYPE(BLOCKADDR) ADDRLIST('10.*')", "'manual'"),
        ("ALTER CHANNEL(IN) CHLTYPE(RCVR) SSLPER('CN=a')", "'manual'"),
        ("SSLPEER('CN=a')", "'manual'"),
        ("SET CHLAUTH(OTHER) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACESS)", "!start"),
        ("DEFINE QLOCAL(Q) MAXDEPT(1)", "!start"),
    ] {
        check(&format!("DEF CHL(IN) CHLTYPE(RCVR)\n{broken}"), &[expected], &["2: error"]);
    }
    let client = "DEF CHL(C) CHLTYPE(SVRCONN) MCAUSER('app')\nSET CHLAUTH(C) TYPE(BLOCKUSER)";
    check(client, &["!user"], &["2: error"]);
}

#[test]
fn a_client_needs_credentials_unless_anyone_could_connect_as_one_plain_user() {
    for (attributes, more, expected) in [
        ("MCAUSER('app')", "", "user = 'app'"),
        ("", "SET CHLAUTH(C) TYPE(ADDRESSMAP) ADDRESS(*) MCAUSER('app')", "user = 'app'"),
        ("MCAUSER('mqm')", "", "!user"),
        (
            "MCAUSER('app')",
            "ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKCLNT(REQUIRED)",
            "!user",
        ),
        (
            "MCAUSER('app')",
            "SET CHLAUTH(C) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(CHANNEL) CHCKCLNT(REQUIRED)",
            "!user",
        ),
        ("MCAUSER('app')", "SET CHLAUTH(C) TYPE(BLOCKUSER) USERLIST('nobody','app')", "!user"),
        ("MCAUSER('app')", "SET CHLAUTH(C) TYPE(USERMAP) CLNTUSER('x') MCAUSER('y')", "!user"),
        ("MCAUSER('app') SSLCIPH(ANY) SSLPEER('CN=a')", "", "!user"),
        ("SSLCIPH(ANY) MAXINST(5)", "", "require_certificate = true; max_connections = 5"),
        ("MCAUSER('app') SCYEXIT('a(F)')", "", "security_exit = { name = 'a'"),
        ("MCAUSER('app') SCYEXIT('a.Class')", "", "!channel"),
    ] {
        check(
            &format!("DEF CHL(C) CHLTYPE(SVRCONN) {attributes}\n{more}"),
            &[expected],
            &["1: security", "!error"],
        );
    }
}

#[test]
fn an_authority_never_reaches_a_queue_that_it_did_not() {
    let queues = "DEF QL(A.X)\nDEF QL(A.X.Y)\nDEF QL(A.SECRET)\nDEF QL(ROME) USAGE(XMITQ)\nDEF TOPIC(T) TOPICSTR('t')\n";
    for (records, expected) in [
        (&[("A.**", "AUTHADD(PUT,INQ)")][..], "put = ['A.*']"),
        (&[("A.*", "AUTHADD(GET,BROWSE)")], "get = ['A.SECRET', 'A.X']"),
        (
            &[("A.**", "AUTHADD(ALLMQI) AUTHRMV(NONE)"), ("A.**", "AUTHRMV(GET,PUT)")],
            "browse = ['A.*']",
        ),
        (
            &[("**", "AUTHADD(PUT)"), ("A.SECRET", "AUTHADD(NONE)")],
            "put = ['*@ROME', 'A.X', 'A.X.Y']",
        ),
        (&[("A.**", "AUTHADD(PUT)"), ("A.?.**", "AUTHADD(INQ)")], "put = ['A.SECRET']"),
        (&[("**", "AUTHADD(INQ)"), ("A.**", "AUTHADD(PUT)")], "put = ['A.*']"),
    ] {
        let set = |(profile, rights)| {
            format!("SET AUTHREC PROFILE('{profile}') OBJTYPE(QUEUE) PRINCIPAL('u') {rights}\n")
        };
        let (config, _) =
            imported(&(queues.to_owned() + &records.iter().copied().map(set).collect::<String>()));
        assert!(config.contains(&format!("[[access]]; user = 'u'; {expected}; [[ibm")), "{config}");
    }
    let records = "SET AUTHREC PROFILE(T) OBJTYPE(TOPIC) GROUP('staff') AUTHADD(SUB,CHG)\n\
        SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('bob') AUTHRMV(CONNECT)\nSET AUTHREC OBJTYPE(QMGR) GROUP(admins) AUTHADD(ALL)";
    let notes = [
        "6: security: GROUP(staff) on TOPIC T: the import does not grant CHG",
        "7: security",
        "--group ADMINS=",
        "8: note",
    ];
    check(
        &format!("{queues}{records}"),
        &["[[access]]; user = 'ann'; subscribe = ['t/#']; [[ibm", "!admin"],
        &notes,
    );
}

#[test]
fn the_name_comes_from_a_dump_or_from_the_channels_or_is_asked_for() {
    for (script, name) in [
        ("****\n* Queue manager name: QM.A  \nDEF CHL(X.TO.Y) CHLTYPE(RCVR)", "QM.A"),
        ("DEF CHL(X.TO.Y) CHLTYPE(RCVR)", "Y"),
        ("DEF QL(QM2) USAGE(XMITQ)\nDEF CHL(QM1.QM2) CHLTYPE(SVR) XMITQ(QM2)", "QM1"),
        ("DEF CHL(X.TO.Y) CHLTYPE(RCVR)\nDEF CHL(X.TO.Z) CHLTYPE(RCVR)", "?"),
    ] {
        let config = import(script, &ImportOptions::default()).unwrap().config;
        assert!(config.starts_with(&format!("name = \"{name}\"\n")), "{config}");
    }
}

#[test]
fn a_change_to_the_default_password_check_is_a_matter_of_security() {
    let script =
        "ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKLOCL(REQUIRED)";
    check(script, &[], &["1: security: AUTHINFO"]);
}

#[test]
fn what_a_script_has_closed_or_taken_back_stays_so() {
    let granted =
        "DEF QL(PAY)\nSET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('a') AUTHADD(PUT,GET)";
    let app = "DEF CHL(APP) CHLTYPE(SVRCONN) MCAUSER('app')";
    let requester = "DEF CHL(R) CHLTYPE(RQSTR) CONNAME('h(1)') MCAUSER('low')";
    for (first, more, in_config, in_notes) in [
        (granted, "DELETE QL(PAY)\nDEF QL(PAY)", "!put", "!error"),
        (granted, "DELETE QL(PAY) AUTHREC(NO)\nDEF QL(PAY)", "put = ['PAY']", "!error"),
        (
            granted,
            "SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('a') AUTHADD(ALL) AUTHRMV(GET)",
            "!get",
            "!error",
        ),
        (
            granted,
            "SET AUTHREC PROFILE(HUB) OBJTYPE(RQMNAME) PRINCIPAL('a') AUTHADD(PUT)",
            "!@",
            "does not grant PUT",
        ),
        (
            granted,
            "DEF TOPIC(T) TOPICSTR('a/+')\nSET AUTHREC PROFILE(T) OBJTYPE(TOPIC) PRINCIPAL('a') AUTHADD(PUB)",
            "!publish",
            "does not grant PUB",
        ),
        (
            app,
            "DEF CHL(APP) CHLTYPE(CLNTCONN)\nDELETE CHL(APP) CHLTABLE(CLNTTBL)",
            "'APP'",
            "!client has its own configuration file",
        ),
        (
            app,
            "SET CHLAUTH(*) TYPE(BLOCKUSER) USERLIST('batch')",
            "'APP'",
            "(batch) can connect to APP",
        ),
        (
            app,
            "DEF AUTHINFO(L) AUTHTYPE(IDPWLDAP)\nALTER QMGR CONNAUTH(L)",
            "!user",
            "to do: CHANNEL(APP): clients can send credentials only over TLS",
        ),
        (
            app,
            "ALTER CHL(APP) CHLTYPE(SVRCONN) SSLCIPH(ANY) SSLPEER('CN=a')",
            "!user",
            "MCAUSER(app) is not imported; the agent does not enforce the IBM MQ restrictions on \
             the channel (SSLPEER",
        ),
        (app, "DEF CHL(A) CHLTYPE(AMQP)\nSTOP CHL(A)", "!amqp", "no client may connect"),
        (app, "DEF CHL(S) CHLTYPE(SVR) XMITQ(X) PASSWORD('ab')hunter2('x')", "!'S'", "!HUNTER"),
        (
            requester,
            "SET CHLAUTH(*) TYPE(QMGRMAP) QMNAME(HQ) MCAUSER('mqm')",
            "user = 'low'",
            "a different user",
        ),
        (requester, "ALTER CHL(R) CHLTYPE(RQSTR) MCAUSER('mqm')", "!user", "is an administrator"),
        (
            requester,
            "ALTER CHL(R) CHLTYPE(RQSTR) MREXIT('a(F)') MSGEXIT('a(G)') MSGDATA('1','2')",
            "put_retries = 10",
            "more values",
        ),
    ] {
        check(&format!("{first}\n{more}"), &[in_config], &[in_notes]);
    }
}

#[test]
fn text_from_the_script_stays_inside_its_string_or_comment() {
    let script = "DEF SUB('a\"b\\c') TOPICSTR('t') DEST(Q) DESCR('x\u{1b}[2J\u{2028}y') SELECTOR('a = ''name = \"?\"\t''')\n\
        DEF QA(LOOP) TARGET(LOOP) DESCR('refused')\nDEF QL(Q)\nDEF TOPIC(T) TOPICSTR('a\"b')";
    let options = ImportOptions { manager: "HUB".parse().ok(), ..ImportOptions::default() };
    let expected = r#"name = "HUB"

# refused
# [[queue]]
# name = "LOOP"
# type = "alias"
# target = "LOOP"

[[queue]]
name = "Q"

# x\u{1b}[2J\u{2028}y
[[subscription]]
name = "a\"b\\c"
topic = "t"
selector = "a = 'name = \"?\"\t'"
queue = "Q"

[[ibm.topic]]
name = "T"
topic = "a\"b"
"#;
    assert_eq!(import(script, &options).unwrap().config, expected);
}
