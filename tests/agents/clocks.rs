//! Tests of lifetimes and delays between hosts whose clocks differ.

use crate::support::*;
use std::time::{Duration, SystemTime};

#[test]
fn a_lifetime_and_a_delay_keep_their_length_across_a_skew() {
    for (offset, direction) in [(-300, "behind"), (7200, "ahead of")] {
        let mut pair = Pair::new();
        pair.london.preload("clock");
        std::fs::write(pair.london.dir.join("clock"), offset.to_string()).unwrap();
        let pair = pair.started();
        let before = SystemTime::now();
        pair.london.sh("put INBOX@PARIS a --expiry 4m --delay 3m").ok();
        pair.paris.await_depth("INBOX", 1);
        let message = &pair.paris.sh("browse INBOX --json").json()[0];
        let after = SystemTime::now();
        for (field, minutes) in [("expiry", 4), ("delivery_time", 3)] {
            let time = humantime::parse_rfc3339(message[field].as_str().unwrap()).unwrap();
            let start = time - Duration::from_secs(60 * minutes);
            let elapsed = after.duration_since(before).unwrap();
            let slack = elapsed + Duration::from_secs(1);
            assert!(before - slack <= start && start <= after + slack, "{message}");
        }
        until("both ends warn", || {
            let warnings =
                [&pair.london, &pair.paris].map(|agent| agent.status()["warnings"].to_string());
            warnings[0].contains("the clock on PARIS") && warnings[1].contains(direction)
        });
    }
}
