use super::*;
use std::time::Duration;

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
    let channel = &config.channels[0];
    let settings = channel.exits.message[1].resolve_settings(&channel.partner).unwrap().0;
    format!("{:?} {:?} {:?} {settings:?}", config.queues, channel.role, channel.heartbeat)
}

#[test]
fn defaults_are_filled_in() {
    let config = Config::parse(GOOD).unwrap();
    let channel = &config.channels[0];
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
        ("\"sender\"", "\"receiver\"", 18, "`connect` does not apply", "remove it"),
        ("paris.example:1414", "paris.example(1414)", 18, "`connect` is not valid", "HOST:PORT"),
        ("connect = \"paris.example:1414\"", "", 14, "`connect` is missing", "add connect"),
        ("partner = \"PARIS\"", "partner = \"PARYS\"", 17, "no transmission queue", "mean PARIS"),
        ("type = \"transmission\"", "", 12, "PARIS is a local queue", "\"transmission\""),
        ("name = \"ORDERS\"", "name = \"PARIS\"", 9, "defined twice", "rename"),
        ("name = \"ORDERS\"", "name = \"MY ORDERS\"", 9, "`name` is not valid", "' '"),
        ("name = \"ORDERS\"", "name = \"DLQ\"", 1, "cannot take dead letters", "local queue"),
        ("manager = \"PARIS\"", "manager = \"LONDON\"", 12, "not remote", "other agent"),
        ("tls = false", "", 14, "no [tls] table", "tls = false"),
        ("tls = false", "tls = false\nTLS = true", 20, "two different letter cases", "one way"),
        ("\"a\"", "\"exits/a.so\"", 22, "cannot name an exit", "extension"),
        ("level", "abi", 22, "reserved", "remove it"),
        ("level", "isolate", 22, "true or false", "false"),
        ("level = 0x10", "isolate = false, timeout = '1s'", 22, "cannot be kept", "remove one"),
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
fn deep_nesting_is_refused() {
    let error = Config::parse(&format!("name = {}", "[".repeat(100_000))).unwrap_err();
    assert!(error.problem.contains("not valid TOML"));
}
