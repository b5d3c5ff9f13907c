//! Tests of retry exits.

use super::*;

/// Starts a pair with a probe as its retry exit, and sends "a" and "b". INBOX has room only for
/// "a".
fn blocked_on_full_queue(settings: &str, more_keys: &str) -> Pair {
    let pair = Pair::with("", &format!("retry_exit = {}\n{more_keys}", probe("R", settings)));
    pair.paris.add_keys("INBOX", "max_depth = 1");
    let pair = pair.started();
    pair.send("a\nb\n");
    pair
}

#[test]
fn retry_is_asked_with_reason_and_count_until_it_gives_up() {
    let pair =
        blocked_on_full_queue(r#"retries = ["retry", "retry", "give_up"]"#, "put_retries = 0");
    assert_eq!(bodies(&pair.delivered()), ["a"]);
    let expected_calls = [1, 2, 3].map(|n| {
        format!(
            "R retry {n} of [b] queue_full: queue INBOX on PARIS is full: it has reached its \
             `max_depth` of 1"
        )
    });
    assert_eq!(probe_log(&pair.paris, "R retry"), expected_calls);
    let dead = pair.paris.get_all("DLQ");
    assert_eq!(
        (bodies(&dead), &dead[0]["dead_letter"]["reason"]),
        (vec!["b"], &"queue_full".into())
    );
}

#[test]
fn retry_delivers_once_there_is_room() {
    let pair = blocked_on_full_queue(r#"retries = "retry", delay_ms = 10"#, "");
    pair.london.await_state("paused", &["queue_full"]);
    assert_eq!(pair.paris.run(&["get", "INBOX", "--count", "2", "--wait", "90s"]).text(), "ab");
    assert_eq!(pair.paris.depth("DLQ"), 0);
}

#[test]
fn the_delay_is_the_exits() {
    let pair = blocked_on_full_queue(
        r#"retries = "retry", delay_ms = 3600000"#,
        "put_retry_interval = \"1ms\"",
    );
    pair.london.await_state("paused", &["queue_full"]);
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["a"]);
    assert_eq!((probe_log(&pair.paris, "R retry").len(), pair.paris.depth("INBOX")), (1, 0));
}

#[test]
fn the_exit_also_decides_about_failures_that_would_be_dead_letters_at_once() {
    let pair = Pair::with(
        "",
        &format!("retry_exit = {}", probe("R", r#"retries = "retry", delay_ms = 10"#)),
    )
    .started();
    pair.london.run(&["put", "NOPE@PARIS", "a"]).ok();
    pair.london.await_state("paused", &["unknown_queue"]);
    assert_eq!(pair.paris.depth("DLQ"), 0);
}

#[test]
fn after_last_call_the_channels_own_settings_decide() {
    let pair = blocked_on_full_queue(
        r#"retries = "retry+last""#,
        "put_retries = 2\nput_retry_interval = \"1ms\"",
    );
    pair.send("c\n");
    assert_eq!(bodies(&pair.delivered()), ["a"]);
    assert_eq!(
        (bodies(&pair.paris.get_all("DLQ")), probe_log(&pair.paris, "R retry").len()),
        (vec!["b", "c"], 1)
    );
}

#[test]
fn close_and_wrong_answers_leave_the_message_with_the_sender() {
    let cases = [
        (
            r#"retries = "close""#,
            "retry exit `probe` on PARIS closed the channel: R was told to close",
        ),
        (r#"retries = "pass""#, "the retry hook returned 0x1, which is not a valid result"),
        (
            r#"retries = "retry", delay_ms = 86400001"#,
            "invalid call to `set_delay`: the delay is longer than 1 day",
        ),
    ];
    for (settings, explanation) in cases {
        let pair = blocked_on_full_queue(settings, "");
        pair.london.await_state("retrying", &[explanation]);
        assert_eq!((pair.london.depth("PARIS"), pair.paris.depth("DLQ")), (1, 0));
        assert_eq!(pair.paris.run(&["get", "INBOX", "--count", "2", "--wait", "90s"]).text(), "ab");
    }
}
