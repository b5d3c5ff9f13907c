//! `demo`.

use super::Outcome;
use super::pair::{Pair, compile};
use super::terminal::say;
use crate::message::text::duration;
use crate::message::{Message, Value};
use std::io::Write;
use std::time::Instant;

const STAMP: &str = include_str!("../../exits/examples/stamp.c");
const COUNT: u64 = 100_000;

pub fn run() -> Outcome {
    // An installed xmitq may have no compiler beside it.
    let stamp = compile(STAMP);
    let stamping = if stamp.is_ok() { "message_exits = [\"stamp\"]" } else { "" };
    let mut pair = Pair::create(
        &std::env::temp_dir(),
        &format!("send_receive_exits = [\"compress\"]\n{stamping}"),
        "",
    )?;
    say(format_args!(
        "Two agents, LONDON and PARIS, in {}, with mutual TLS.",
        pair.dir.path().display()
    ))?;
    match &stamp {
        Ok(library) => {
            pair.install("stamp", library)?;
            say(
                "Exits at both ends: the built-in compress, and stamp.so, just compiled from the C example.",
            )
        }
        Err(why) => say(format_args!(
            "Exits at both ends: the built-in compress. The C example is left out: cc did not build it ({why})."
        )),
    }?;

    pair.london.start()?;
    pair.load(COUNT, fill)?;
    say(format_args!(
        "PARIS is not running. LONDON took {COUNT} numbered messages for it, and has them on disk."
    ))?;
    pair.paris.start()?;
    let started = Instant::now();
    pair.start_channel()?;
    let arrived = pair.await_arrivals(COUNT / 4)?;
    pair.paris.kill();
    say(format_args!(
        "Started PARIS and the channel. When {arrived} had arrived, killed PARIS with SIGKILL."
    ))?;
    pair.paris.start()?;
    pair.await_arrivals(COUNT)?;
    say(format_args!(
        "Started PARIS again. LONDON reconnected by itself; all was over in {}.",
        duration(started.elapsed())
    ))?;

    let mut body = Vec::new();
    pair.verify(COUNT, |number, message| {
        fill(number, &mut body);
        message.content.body() == body && (stamp.is_err() || is_stamped(message))
    })?;
    let stamped = if stamp.is_ok() { ", each stamped at both ends" } else { "" };
    say(format_args!(
        "Read INBOX on PARIS: {COUNT} messages{stamped}. None lost, repeated or out of order."
    ))
}

fn fill(number: u64, body: &mut Vec<u8>) {
    body.clear();
    // A vector takes whatever is written to it.
    let _ = write!(
        body,
        r#"{{"order":{number},"item":"part {}","quantity":{}}}"#,
        number % 97,
        1 + number % 12
    );
}

fn is_stamped(message: &Message) -> bool {
    let headers = message.content.headers();
    let bears = |key, manager| matches!(headers.property(key), Some(Value::String(stamp)) if stamp.starts_with(manager));
    bears("sent_by", "LONDON/") && bears("received_by", "PARIS/")
}
