//! Tests of the built-in exits on real channels.

mod chains;
mod keys;
mod messages;
mod route;
mod security;
mod segments;

use crate::support::*;
use std::fs;

fn contains(haystack: &[u8], needle: &str) -> bool {
    haystack.windows(needle.len()).any(|bytes| bytes == needle.as_bytes())
}

#[track_caller]
fn assert_arrives_unchanged(pair: &Pair, body: &[u8]) {
    pair.london.feed(&["put", "INBOX@PARIS"], body).ok();
    assert!(
        pair.paris.run(&["get", "INBOX", "--wait", "90s"]).ok().stdout == body,
        "{}",
        body.len()
    );
}
