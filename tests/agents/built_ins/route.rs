//! Tests of the exit `route`.

use super::*;
use serde_json::json;

const RULES: &str = r#"message_exits = [{ name = "route", rules = [
    { when = "test = TRUE", reject = "a test order" },
    { when = "total > 1000", to = "BIG", set = { Tier = "gold", "rate.max" = 1.5, checks = 2 } },
    { when = "total > 100", to = "SECRET" },
    { set = { small = true } },
] }]"#;

#[test]
fn the_first_rule_that_matches_decides_and_the_new_destination_needs_permission() {
    let allowed = "allow_queues = ['INBOX', 'BIG']";
    for is_at_sender in [true, false] {
        let (at_london, at_paris) = if is_at_sender { (RULES, "") } else { ("", RULES) };
        let pair = Pair::with(at_london, &format!("{allowed}\n{at_paris}"));
        pair.paris.add_queue("BIG", "");
        pair.paris.add_queue("SECRET", "");
        let pair = pair.started();
        for line in [
            "test --property test:=true --property total:=5000",
            "big --property total:=5000",
            "secret --property total:=500",
            "plain",
        ] {
            pair.london.sh(&format!("put INBOX@PARIS {line}")).ok();
        }

        let plain = pair.delivered();
        assert_eq!(bodies(&plain), ["plain"]);
        assert_eq!(plain[0]["properties"], json!({ "small": true }));
        let expected = json!({ "total": 5000, "Tier": "gold", "rate.max": 1.5, "checks": 2 });
        assert_eq!(pair.paris.next("BIG")["properties"], expected);
        assert_eq!(pair.paris.depth("SECRET"), 0);
        let dead = [pair.london.get_all("DLQ"), pair.paris.get_all("DLQ")].concat();
        assert_eq!(bodies(&dead), ["test", "secret"]);
        assert_has(&dead[0]["dead_letter"].to_string(), &["rejected_by_exit", "a test order"]);
        assert_has(&dead[1]["dead_letter"].to_string(), &["not_authorized", "SECRET"]);
    }
}

#[test]
fn check_explains_each_mistake_in_the_rules() {
    let pair = Pair::with("# EXITS", "");
    let config = pair.london.config();
    for (settings, explanation) in [
        ("rules = []", "one or more tables"),
        ("rules = 'total > 1'", "one or more tables"),
        ("rules = [{ when = 'total >', to = 'A' }]", "`when` is not valid"),
        ("rules = [{ when = ' ', to = 'A' }]", "`when` is empty"),
        ("rules = [{ when = 'a = 1' }]", "does not say what to do"),
        ("rules = [{ to = 'A', reject = 'no' }]", "`to` has no effect"),
        ("rules = [{ reject = true }]", "the reason for the dead letter"),
        ("rules = [{ to = 'A' }, { to = 'B' }]", "can never apply"),
        ("rules = [{ wen = 'a = 1', to = 'A' }]", "did you mean `when`?"),
        ("rules = [{ set = { JMSType = 'a' } }]", "cannot be the name of a property"),
        ("rules = [{ set = { a.b = 1 } }]", "contains a dot"),
    ] {
        let line = format!("message_exits = [{{ name = 'route', {settings} }}]");
        pair.london.replace_config(&config.replace("# EXITS", &line));
        pair.london.run(&["check"]).fails(2, &[explanation]);
    }
}

#[test]
fn a_library_named_route_is_still_the_one_used() {
    let pair = Pair::with("message_exits = ['route']", "");
    compile("exits/examples/pass.c", &["-shared"], &pair.london.dir.join("exits/route.so"));
    assert_has(&pair.london.run(&["check"]).text(), &["exit route: exits/route.so"]);
    let listed = pair.london.run(&["exit", "list", "--json"]).json();
    let named: Vec<_> = listed.iter().filter(|exit| exit["name"] == "route").collect();
    assert!(matches!(named[..], [only] if only["path"] == "exits/route.so"), "{named:?}");
    pair.london.edit("message_exits = ['route']", RULES);
    pair.london.run(&["check"]).fails(2, &["takes the built-in exit's place"]);
}
