//! `xmitq demo` sends messages between two agents, kills one midway, and checks what arrived.

use super::testbed::{AgentPair, compile};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_line;
use std::time::Instant;
use xmitq_core::message::text::duration;
use xmitq_core::message::{Content, Headers, Message, Value};
use xmitq_platform::library::SUFFIX;

const STAMP: &str = include_str!("../../../../../exits/examples/stamp.c");
const COUNT: u64 = 100_000;

pub fn run() -> Outcome {
    // The host may have no C compiler, so the demo also works without this exit.
    let stamp = compile(STAMP);
    let stamping = if stamp.is_ok() { "message_exits = [\"stamp\"]" } else { "" };
    let keys = format!("send_receive_exits = [\"compress\"]\n{stamping}");
    let mut pair = AgentPair::create(&std::env::temp_dir(), &keys, &keys)?;
    print_line(format_args!(
        "Created two agents, LONDON and PARIS, in {}. They use mutual TLS.",
        pair.dir.path().display()
    ))?;
    match &stamp {
        Ok(library) => {
            pair.install(&format!("stamp{SUFFIX}"), library)?;
            print_line(
                "Both ends run two exits: the built-in `compress`, and `stamp`, which this demo \
                 has just compiled from the example C exit.",
            )?;
        }
        Err(why) => print_line(format_args!(
            "Both ends run the built-in exit `compress`. The example C exit is omitted, because \
             `cc` could not build it ({why})."
        ))?,
    }

    pair.london.start()?;
    let headers = Headers { persistent: true, ..Headers::default() };
    pair.london.put_stream("INBOX@PARIS", COUNT, |number| {
        Content::new(&headers, body(number).as_bytes()).map_err(cannot("create a message"))
    })?;
    print_line(format_args!(
        "PARIS is not running yet. LONDON accepted {COUNT} numbered messages for PARIS, and stored \
         them on disk."
    ))?;
    pair.paris.start()?;
    let started = Instant::now();
    pair.start_channel()?;
    let arrived = pair.wait_for_arrivals(COUNT / 4)?;
    pair.paris.kill();
    print_line(format_args!(
        "Started PARIS and the channel. After {arrived} messages had arrived, killed PARIS without \
         warning."
    ))?;
    pair.paris.start()?;
    pair.wait_for_arrivals(COUNT)?;
    print_line(format_args!(
        "Restarted PARIS. LONDON reconnected automatically, and the whole transfer took {}.",
        duration(started.elapsed())
    ))?;

    verify(&pair, stamp.is_ok())?;
    let stamped = if stamp.is_ok() { ", each stamped at both ends" } else { "" };
    print_line(format_args!(
        "Read INBOX on PARIS: {COUNT} messages{stamped}. None lost, repeated or out of order."
    ))
}

fn body(number: u64) -> String {
    let part = number % 97;
    let quantity = 1 + number % 12;
    format!(r#"{{"order":{number},"item":"part {part}","quantity":{quantity}}}"#)
}

fn verify(pair: &AgentPair, stamped: bool) -> Outcome {
    let mut number = 0;
    pair.london.wait_until_all_sent()?;
    pair.paris.take_all(|message| {
        number += 1;
        if message.content.body() == body(number).as_bytes() && (!stamped || is_stamped(message)) {
            return Ok(());
        }
        Err(ExitStatus::Failed.because(format_args!(
            "received message {number} does not match the message that was sent"
        )))
    })?;
    match number {
        COUNT => Ok(()),
        _ => Err(ExitStatus::Failed
            .because(format_args!("{COUNT} messages were sent, but {number} arrived"))),
    }
}

fn is_stamped(message: &Message) -> bool {
    let headers = message.content.headers();
    let has_stamp = |key, agent| match headers.property(key) {
        Some(Value::String(stamp)) => stamp.starts_with(agent),
        _ => false,
    };
    has_stamp("sent_by", "LONDON/") && has_stamp("received_by", "PARIS/")
}
