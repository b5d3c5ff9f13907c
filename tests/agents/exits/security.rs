//! Tests of security exits.

use super::*;

/// Starts a pair, and sends one message. Each argument lists what that end's security probe does in
/// its turns, or is `None` for no exit.
fn start_with_turns(london: Option<&str>, paris: Option<&str>) -> Pair {
    let exit = |label, turns: Option<&str>| {
        turns.map(|turns| format!("security_exit = {}", probe(label, &format!("turns = {turns}"))))
    };
    let pair =
        Pair::with(&exit("L", london).unwrap_or_default(), &exit("P", paris).unwrap_or_default())
            .started();
    pair.send("a\n");
    pair
}

#[track_caller]
fn assert_refused(pair: &Pair, explanation: &str) {
    pair.london.await_state("retrying", &[explanation]);
    pair.paris.await_state("inactive", &[explanation]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
}

#[test]
fn tokens_pass_in_turns_from_the_accepting_end() {
    let pair =
        start_with_turns(Some(r#"["token", "accept"]"#), Some(r#"["require", "token", "accept"]"#));
    pair.assert_delivered("a\n");
    assert_eq!(
        probe_log(&pair.paris, "P turn"),
        ["P turn 1 heard []", "P turn 3 heard [L]", "P turn 5 heard []"]
    );
    assert_eq!(probe_log(&pair.london, "L turn"), ["L turn 2 heard [P]", "L turn 4 heard [P]"]);
}

#[test]
fn an_exit_that_has_accepted_is_asked_again_about_a_token() {
    let pair = start_with_turns(Some(r#""token""#), Some(r#"["accept", "refuse"]"#));
    assert_refused(
        &pair,
        "security exit `probe` on PARIS refused the connection: P was told to refuse",
    );
}

#[test]
fn the_partners_accept_does_not_accept_for_this_end() {
    assert_refused(
        &start_with_turns(Some(r#""refuse""#), Some(r#""accept""#)),
        "on LONDON refused the connection",
    );
    assert_refused(&start_with_turns(Some(r#""close""#), None), "on LONDON closed the channel");
}

#[test]
fn a_missing_partner_exit_is_an_empty_token_unless_a_reply_is_required() {
    let pair = start_with_turns(None, Some(r#"["token", "accept"]"#));
    pair.assert_delivered("a\n");
    assert_eq!(probe_log(&pair.paris, "P turn"), ["P turn 1 heard []", "P turn 3 heard []"]);
    assert_refused(
        &start_with_turns(None, Some(r#"["require", "accept"]"#)),
        "required a reply, but LONDON did not send one",
    );
}

#[test]
fn an_endless_exchange_and_a_wrong_answer_are_refusals() {
    assert_refused(
        &start_with_turns(Some(r#""token""#), Some(r#""token""#)),
        "did not finish their exchange within 32 turns",
    );
    assert_refused(
        &start_with_turns(None, Some(r#""pass""#)),
        "the security hook returned 0x1, which is not a valid result",
    );
    assert_refused(
        &start_with_turns(None, Some(r#""accept+last""#)),
        "the security hook returned 0x205, which is not a valid result",
    );
}

#[test]
fn the_user_needs_an_entry_and_reaches_the_status_and_other_exits() {
    let keys =
        format!("security_exit = {}\nmessage_exits = [\"probe\"]", probe("P", "user = \"teller\""));
    let pair = Pair::with("", &keys).started();
    pair.send("a\n");
    assert_has(
        &pair.paris.await_dead_letters(1)[0].to_string(),
        &["user teller does not have permission to put"],
    );
    pair.paris.allow_puts_by("teller");
    pair.paris.reload();
    pair.paris.sh("dlq replay --all").ok();
    assert_eq!(pair.delivered()[0]["properties"]["channel_user"], "teller");
    assert_eq!(
        (&pair.paris.channel()["user"], &pair.london.channel()["user"]),
        (&"teller".into(), &().into())
    );
}
