//! Tests of `--selector`.

use super::*;

const SELECTOR: &str = "SYMBOL IN ('AAPL', 'CSCO') AND PRICE > 101.5 AND PE_RATIO < 30";

#[test]
fn a_selector_picks_the_right_messages_after_two_hops_and_a_restart() {
    let ([mut shop, mut hub, mut bank], _net) = Net::new(["SHOP", "HUB", "BANK"]);
    shop.link_to(&hub, "", "allow_queues = \"*@BANK\"");
    shop.add_route("BANK", "HUB");
    hub.link_to(&bank, "", "");
    start_all([&mut shop, &mut hub, &mut bank]);
    for (body, properties) in [
        ("cheap", "SYMBOL=AAPL PRICE:=101.5 PE_RATIO:=20"),
        ("first", "SYMBOL=AAPL PRICE:float=101.75 PE_RATIO:byte=29"),
        ("other", "SYMBOL=IBM PRICE:=200 PE_RATIO:=20"),
        ("dear", "SYMBOL=CSCO PRICE:=200 PE_RATIO:short=30"),
        ("text", "SYMBOL=CSCO PRICE=200 PE_RATIO:=20"),
        ("unknown", "SYMBOL=CSCO PRICE:=200"),
        ("second", "SYMBOL=CSCO PRICE:int=102 PE_RATIO:double=29.9"),
    ] {
        shop.sh(&format!(
            "put INBOX@BANK {body} --property {}",
            properties.replace(' ', " --property ")
        ))
        .ok();
    }
    bank.await_depth("INBOX", 7);
    bank.kill();
    bank.start();
    let select = |command, selector| {
        bank.run(&[command, "INBOX", "--all", "--json", "--selector", selector])
    };
    assert_eq!(bodies(&select("browse", SELECTOR).json()), ["first", "second"]);
    let picked = select("get", SELECTOR).json();
    assert_eq!((bodies(&picked), &picked[0]["hops"]), (vec!["first", "second"], &2.into()));
    assert_eq!(
        picked[0]["property_types"],
        serde_json::json!({"SYMBOL": "string", "PRICE": "float", "PE_RATIO": "byte"})
    );
    select("get", SELECTOR).fails(4, &["no message on INBOX matching the filter"]);
    select("get", "PRICE > AND").fails(2, &["at character 9", "\n  PRICE > AND\n          ^"]);
    bank.run(&["queue", "clear", "INBOX", "--selector", ""]).fails(2, &["the selector is empty"]);
    bank.run(&["queue", "clear", "INBOX", "--selector", "SYMBOL LIKE 'C%'"]).ok();
    assert_eq!(bodies(&bank.get_all("INBOX")), ["cheap", "other"]);
}

#[test]
fn a_property_that_no_selector_would_find_is_refused() {
    let (mut london, _, _net) = served("");
    london.start();
    london
        .sh("put INBOX x --property a:integer=3")
        .fails(2, &["unknown property type `integer`", "KEY:string"]);
    london.sh("put INBOX x --property JMSType=t").fails(2, &["--type"]);
    london.sh("put INBOX x --property a:b:string=c --property n:int=3").ok();
    assert_eq!(london.run(&["get", "INBOX", "--selector", "-n < 0 AND \"a:b\" = 'c'"]).text(), "x");
}
