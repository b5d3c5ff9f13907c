//! Tests of reading configurations, and of the errors that mistakes give.

use super::*;

const GOOD: &str = r#"name = "LONDON"
listen = "127.0.0.1:1414"

[[queue]]
name = "PARIS"
type = "transmission"

[[queue]]
name = "ORDERS"
type = "remote"
remote_queue = "ORDERS"
remote_manager = "PARIS"

[[channel]]
name = "LONDON.TO.PARIS"
type = "sender"
partner = "PARIS"
connect = "paris.example:1414"
tls = false
heartbeat = "2s"
max_message_size = "8MiB"
message_exits = ["a", { name = "b", level = 0x10, allow = ["{partner}.x", true] }]
"#;

fn summary(text: &str) -> String {
    let config = Config::parse(text).unwrap();
    let channel = &config.channels.known[0];
    let settings = channel.exits.message[1].resolve_settings(&channel.partner).unwrap().0;
    format!("{:?} {:?} {:?} {settings:?}", config.queues, channel.role, channel.heartbeat)
}

#[test]
fn defaults_are_filled_in() {
    let config = Config::parse(GOOD).unwrap();
    let channel = &config.channels.known[0];
    let queue = |name: &str| &config.queues.by_name[&name.parse().unwrap()];
    assert_eq!(channel.transmission_queue().unwrap().as_str(), "PARIS");
    assert_eq!(channel.heartbeat, Duration::from_secs(2));
    assert!(channel.reconnect_min < Duration::from_secs(1));
    assert_eq!(queue("PARIS").max_message_size(), 8 << 20);
    assert_eq!(queue("DLQ").max_message_size(), 100 << 20);
    let settings = channel.exits.message[1].resolve_settings(&channel.partner).unwrap();
    assert_eq!(settings.get("level"), ["16"]);
    assert_eq!(settings.get("allow"), ["PARIS.x", "true"]);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for variant in [
        GOOD.replace('\n', "\r\n"),
        format!("\u{feff}{GOOD}"),
        GOOD.replace('\n', "  \n\n"),
        GOOD.replace("\"sender\"", "\"SENDER\"").replace("\"remote\"", "\"Remote\""),
        GOOD.replace("heartbeat", "HeartBeat").replace("[[channel]]", "[[Channel]]"),
        GOOD.replace("8MiB", "8 mib"),
    ] {
        assert_eq!(summary(&variant), summary(GOOD), "{variant}");
    }
}

#[test]
fn each_mistake_has_its_line_cause_and_remedy() {
    let second_channel = "\n[[channel]]\nname = \"B\"\ntype = \"sender\"\npartner = \"PARIS\"\n\
                          connect = \"h:1\"\ntls = false\nmessage_exits";
    let mistakes = [
        ("heartbeat", "hartbeat", 20, "unknown key `hartbeat`", "`heartbeat`"),
        ("heartbeat = \"2s\"", "data_dir = \"d\"", 20, "unknown key", "top of the file"),
        ("\"2s\"", "2", 20, "duration with its unit", "\"30s\""),
        ("\"8MiB\"", "\"101MiB\"", 21, "to 100.0 MiB", "\"4MiB\""),
        ("\"sender\"", "\"sendr\"", 16, "cannot be \"sendr\"", "\"sender\" or \"receiver\""),
        ("\"sender\"", "sender", 16, "not valid TOML", "quotes"),
        ("\"sender\"", "\"receiver\"", 18, "`connect` does not apply", "remove this key"),
        ("paris.example:1414", "paris.example(1414)", 18, "`connect` is not valid", "HOST:PORT"),
        ("connect = \"paris.example:1414\"", "", 14, "`connect` is missing", "add `connect"),
        ("partner = \"PARIS\"", "partner = \"PARYS\"", 17, "no transmission queue", "mean PARIS"),
        ("type = \"transmission\"", "", 12, "PARIS is a local queue", "\"transmission\""),
        ("name = \"ORDERS\"", "name = \"PARIS\"", 9, "defined twice", "rename"),
        ("name = \"ORDERS\"", "name = \"MY ORDERS\"", 9, "`name` is not valid", "' '"),
        (
            "name = \"ORDERS\"",
            "name = \"DLQ\"",
            1,
            "cannot be the dead-letter queue",
            "local queue",
        ),
        ("manager = \"PARIS\"", "manager = \"LONDON\"", 12, "not remote", "other agent"),
        ("tls = false", "", 14, "no [tls] table", "tls = false"),
        ("tls = false", "tls = false\nTLS = true", 20, "different letter cases", "one spelling"),
        ("\"a\"", "\"exits/a.so\"", 22, "not a valid exit name", "extension"),
        ("level", "host", 22, "a command and its arguments", "host = ["),
        ("level = 0x10", "host = []", 22, "a command and its arguments", "venv/bin/python"),
        ("level", "data", 22, "written for IBM MQ", "abi = \"ibm\""),
        ("level", "isolate", 22, "true or false", "{ network = true }"),
        ("level = 0x10", "isolate = { netwrok = true }", 22, "unknown key", "`network`?"),
        ("level = 0x10", "isolate = { read = [''] }", 22, "files and folders", "rates"),
        ("level = 0x10", "isolate = { memory = 512 }", 22, "from 16.0 MiB", "256MiB"),
        ("\nmessage_exits", second_channel, 22, "both read transmission queue", "of its own"),
    ];
    for (from, to, line, problem, remedy) in mistakes {
        let error = Config::parse(&GOOD.replacen(from, to, 1)).unwrap_err();
        assert!(error.problem.contains(problem) && error.remedy.contains(remedy), "{to}: {error}");
        assert!(error.report().contains(&format!("xmitq.toml:{line}\n")), "{}", error.report());
    }
}

#[test]
fn a_report_quotes_no_other_line_and_no_control_character() {
    let report = Config::parse("name = \"A\" # hunter2\nlisten = \x1b[2J\n").unwrap_err().report();
    assert!(report.contains("listen = \\u{1b}[2J") && !report.contains("hunter2"), "{report}");
}

#[test]
fn a_report_marks_the_fault_in_its_line() {
    let report = Config::parse(&GOOD.replace("heartbeat", "hartbeat")).unwrap_err().report();
    let expected = [
        "error: unknown key `hartbeat`",
        "  --> xmitq.toml:20",
        "   |",
        "20 | hartbeat = \"2s\"",
        "   | ^^^^^^^^",
        "   = help: did you mean `heartbeat`?",
    ];
    assert_eq!(report, expected.join("\n"));
}

#[test]
fn a_report_hides_a_password_however_long_its_line() {
    let line = format!("password_hash = \"{}sesame\" oops", "x".repeat(200));
    let report = Config::parse(&format!("name = \"A\"\n{line}")).unwrap_err().report();
    assert!(report.contains("xmitq.toml:2\n") && !report.contains("sesame"), "{report}");
}

#[test]
fn a_pasted_character_is_named_wherever_it_causes_an_error() {
    let mut refused = 0;
    for character in ['\u{a0}', '\u{200b}', '\u{201c}', '\u{2019}', '\u{2013}', '\u{feff}'] {
        let code = format!("(U+{:04X})", u32::from(character));
        for at in 1..GOOD.len() {
            let inserted = format!("{}{character}{}", &GOOD[..at], &GOOD[at..]);
            let replaced = format!("{}{character}{}", &GOOD[..at], &GOOD[at + 1..]);
            for text in [inserted, replaced] {
                match Config::parse(&text) {
                    // An exit's settings may be secrets, so their characters are not named.
                    Err(error) if error.problem.starts_with("`allow` contains an invisible") => {}
                    Err(error) => {
                        assert!(error.report().contains(&code), "{}", error.report());
                        assert!(error.to_string().contains(&code), "{error}");
                        refused += 1;
                    }
                    // An exit's own settings may contain quotes and dashes.
                    Ok(_)
                        if at > GOOD.find("allow").unwrap()
                            && !pasted::INVISIBLE.contains(&character) => {}
                    Ok(_) => assert_eq!(summary(&text), summary(GOOD), "misread:\n{text}"),
                }
            }
        }
    }
    assert!(refused > 4000, "{refused}");
}

#[test]
fn an_invisible_character_in_free_text_is_refused_unless_it_is_an_escape() {
    let parse = |topic: &str| {
        let table = format!("[[subscription]]\nname = 's'\nqueue = 'ORDERS'\ntopic = \"{topic}\"");
        Config::parse(&format!("{GOOD}{table}"))
    };
    for (topic, code) in [("Sport/#\u{200b}", "U+200B"), ("Ice\u{a0}Hockey", "U+00A0")] {
        assert!(parse(topic).err().unwrap().report().contains(code));
    }
    assert!(parse("Ice\\u00A0Hockey").is_ok());
    assert!(parse("Sport/\u{645}\u{6cc}\u{200c}\u{631}\u{648}\u{62f}").is_ok());
}

#[test]
fn pasted_characters_are_not_blamed_in_a_comment_or_revealed_in_a_password() {
    let report = |line: &str| Config::parse(&format!("{line}\n{GOOD}")).err().unwrap().report();
    let quotes = "a curly double quote (U+201C, U+201D)";
    assert!(report("data_dir = \u{201c}data\u{201d}").contains(quotes));
    assert!(report("password = \u{201c}sesame\u{201d}").contains(quotes));
    assert!(report("```toml").contains("Markdown code fence"));
    assert!(!report("data_dir = data # it\u{2019}s here").contains("U+"));
    for value in ["\"a\u{2013}b\"", "\u{201c}a\u{2013}b\u{201d}", "\"a\u{2013}", "\"a\u{2013}#b\""]
    {
        assert!(!report(&format!("password = {value}")).contains("U+2013"), "{value}");
    }
    let with_token = GOOD.replace("level = 0x10", "token = \"sesame\u{200b}\"");
    let hidden = Config::parse(&with_token).err().unwrap().report();
    assert!(hidden.contains("`token` contains an invisible") && !hidden.contains("sesame"));
}

#[test]
fn a_reload_names_each_change() {
    let old = Config::parse(GOOD).unwrap();
    assert!(Config::parse(&format!("\n\n{GOOD}")).unwrap().changes_since(&old).is_empty());
    let top = r#"exits_dir = "other"
        dead_letter_queue = false
        default_transmission_queue = "PARIS"
        max_hops = 3
        dedupe_window = "1h"
        store = { create = true }
        ibm = { model_queues = ["MODEL"] }
        cluster = { name = "C", address = "h:1", repositories = "HUB=h:2", tls = false }
        access = [{ user = "app" }]
        topics = { warn_depth = 5 }
        subscription = [{ name = "all", topic = "+", queue = "ORDERS" }]
    "#;
    let new = Config::parse(&format!("{top}{}", GOOD.replace("8MiB", "1MiB"))).unwrap();
    let expected = [
        "store: create = true (applies at the next start)",
        "ibm: changed",
        "exits_dir: changed to other",
        "queue PARIS: its definition changed",
        "queue SYSTEM.SET.ASIDE: added",
        "queue DLQ: removed",
        "dead_letter_queue: changed to false",
        "default_transmission_queue: changed",
        "max_hops: changed",
        "dedupe_window: changed",
        "cluster: changed",
        "access: changed",
        "topics: changed",
        "subscriptions: changed",
    ];
    assert_eq!(new.changes_since(&old), expected);
    assert_eq!(new.first_change_needing_restart(&old), None);
}

#[test]
fn the_store_the_name_and_the_data_directory_need_a_restart() {
    let old = Config::parse("name = 'A'").unwrap();
    for (text, key) in [
        ("name = 'B'\nstore = { postgres = 'host=db' }", "[store]"),
        ("name = 'B'\ndata_dir = 'd'", "name"),
        ("name = 'A'\ndata_dir = 'd'", "data_dir"),
    ] {
        assert_eq!(Config::parse(text).unwrap().first_change_needing_restart(&old), Some(key));
    }
}

#[test]
fn deep_nesting_is_refused() {
    let error = Config::parse(&format!("name = {}", "[".repeat(100_000))).unwrap_err();
    assert!(error.problem.contains("not valid TOML"));
}

const ROUTES: &str = r#"name = "HUB"
listen = "h:1"
default_transmission_queue = "UP"
queue = [
  { name = "IN" },
  { name = "UP", type = "transmission" },
  { name = "S1", type = "transmission" },
  { name = "S2", type = "transmission" },
  { name = "SHORT", type = "alias", target = "IN" },
  { name = "ALL", type = "alias", target = ["SHORT", "Q@S1", "FAR"] },
  { name = "FAR", type = "remote", remote_queue = "Q", remote_manager = "BANK" },
  { name = "BANK", type = "remote", remote_manager = "BANK2", transmission_queue = "S2" },
  { name = "OLD", type = "remote", remote_manager = "HUB" },
  { name = "LEEDS", type = "remote", remote_manager = "S1" },
]
channel = [
  { name = "OUT", type = "server", partner = "S*", tls = false },
  { name = "IN", type = "receiver", partner = ["A", "S*"], tls = false },
]
"#;

#[test]
fn each_kind_of_name_resolves() {
    let queues = Config::parse(ROUTES).unwrap().queues;
    let cases = [
        ("SHORT@HUB", "IN:IN"),
        ("SHORT@OLD", "IN:IN"),
        ("Q@S1", "S1:Q@S1"),
        ("Q@LEEDS", "S1:Q@S1"),
        ("Q@BANK", "S2:Q@BANK2"),
        ("Q@ELSEWHERE", "UP:Q@ELSEWHERE"),
        ("ALL", "IN:IN S1:Q@S1 S2:Q@BANK2"),
    ];
    for (address, expected) in cases {
        let targets = queues.resolve(&address.parse().unwrap()).unwrap();
        let routes =
            targets.iter().map(|target| format!("{}:{}", target.queue, target.destination()));
        assert_eq!(routes.collect::<Vec<_>>().join(" "), expected);
    }
    let reply = |address: &str| queues.reply_address(&address.parse().unwrap()).to_string();
    assert_eq!([reply("IN"), reply("FAR"), reply("IN@OLD")], ["IN@HUB", "Q@BANK", "IN@OLD"]);
}

#[test]
fn a_pattern_gives_a_server_its_queues_and_a_receiver_any_partner_that_matches() {
    let channels = Config::parse(ROUTES).unwrap().channels;
    let known: Vec<_> = channels.known.iter().map(|def| def.key().to_string()).collect();
    assert_eq!(known, ["IN (A)", "OUT (S1)", "OUT (S2)"]);
    let finds = |name: &str, partner: &str| {
        channels.find(&name.parse().unwrap(), &partner.parse().unwrap()).is_some()
    };
    assert!(finds("IN", "S9") && !finds("IN", "B") && !finds("OUT", "S9") && !finds("OUT", "UP"));
    assert!(!finds("IN", "S9/../S1"), "a name could lead to another partner's key file");
}

#[test]
fn mistakes_in_routes_and_partners_are_named() {
    let mistakes = [
        ("target = \"IN\"", "target = \"ALL\"", "form a loop"),
        ("target = \"IN\"", "target = \"INN\"", "did you mean IN?"),
        ("target = \"IN\"", "target = []", "the list is empty"),
        ("target = \"IN\"", "target = \"UP\"", "name the queue on the other agent"),
        ("manager = \"S1\"", "manager = \"LEEDS\"", "form a loop"),
        ("_queue = \"UP\"", "_queue = \"SHORT\"", "SHORT is an alias, not a transmission queue"),
        ("\"S*\",", "\"S*\", connect = \"h:1\",", "only accepts connections"),
        ("\"S*\",", "\"S*\", start = \"manual\",", "channel stop"),
        ("\"S*\",", "\"S*\", transmission_queue = \"UP\",", "named after each partner"),
        ("\"S*\",", "\"S*\", partner_cert_name = \"shop.example\",", "could impersonate another"),
        ("\"S*\",", "\"S1\", partner_cert_name = \"CM=x\",", "attributes are CN"),
        ("\"S*\",", "\"S1\", partner_cert_name = \"x\",", "no certificate"),
        ("\"S*\",", "[\"S1\", \"S3\"],", "no transmission queue S3"),
        ("\"S*\",", "\"S*\", allow_queues = [\"IN\"],", "does not apply to a server"),
        ("\"S*\"],", "\"S*\"], allow_queues = [\"A B\"],", "cannot contain ' '"),
        ("\"receiver\", partner = [\"A\",", "\"server\", partner = [", "OUT and IN both read"),
    ];
    for (from, to, explanation) in mistakes {
        let error = Config::parse(&ROUTES.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(explanation), "{to}: {error}");
    }
}

const APPLICATIONS: &str = r#"name = "HUB"
listen = "h:1"
topics = { when_full = "fail" }
queue = [{ name = "IN" }, { name = "AGAIN", type = "topic", topic = "News/#" }]
channel = [{ name = "APPS", type = "client", tls = false }]
access = [{ user = "app", publish = ["Shop/+"] }]
subscription = [
  { name = "one", topic = "Sport/#", queue = "IN", selector = "goal" },
  { name = "two", topic = "+", queue = 'IN' },
]
"#;

#[test]
fn mistakes_in_client_channels_and_subscriptions_are_named() {
    Config::parse(APPLICATIONS).unwrap();
    let mistakes = [
        ("\"fail\"", "\"drop\"", "dead_letter"),
        ("\"two\"", "\"one\"", "defined twice"),
        ("Sport/#", "#/Sport", "must be the last"),
        ("Shop/+", "Shop/#/x", "must be the last"),
        ("\"goal\"", "\"goal =\"", "selector"),
        ("'IN'", "'INN'", "did you mean IN?"),
        ("'IN'", "'AGAIN'", "published here again"),
        ("tls = false", "tls = false, require_certificate = true", "no certificate"),
        ("tls = false", "tls = false, partner = \"A\"", "does not apply to a client"),
        ("tls = false", "tls = false, message_exits = [\"audit\"]", "does not apply to a client"),
        ("\"app\",", "\"app\", password_hash = \"secret\",", "xmitq client password"),
    ];
    for (from, to, explanation) in mistakes {
        let error = Config::parse(&APPLICATIONS.replacen(from, to, 1)).unwrap_err();
        let message = format!("{}; {}", error.problem, error.remedy);
        assert!(message.contains(explanation) && !message.contains("secret"), "{to}: {message}");
    }
}

#[test]
fn no_mistake_in_the_store_shows_its_password() {
    let url = "postgres://app:sesame@db/app";
    for line in [
        format!("postgres = {{ env = \"{url}\" }}"),
        format!("postgres = [\"{url}\"]"),
        format!("postgres = {url}"),
        format!("url = \"{url}\""),
    ] {
        let error = Config::parse(&format!("name = \"A\"\n[store]\n{line}")).unwrap_err();
        assert!(!error.report().contains("sesame"), "{}", error.report());
    }
}
