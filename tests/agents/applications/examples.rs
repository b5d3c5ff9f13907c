//! Tests that the example programs do what they say.

use super::*;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use xmitq::Message;

/// A running example program, which is killed when this is dropped.
struct Program(Child);

impl Program {
    fn start(name: &str, folder: &Agent) -> Self {
        let mut command = Command::new(example(name));
        command.current_dir(&folder.dir).stdout(Stdio::piped()).stderr(Stdio::null());
        Self(command.spawn().unwrap())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn start_with_requests_queue() -> (Agent, Agent, Net) {
    let (mut london, app, net) = served("");
    london.add_queue("REQUESTS", "");
    london.start();
    (london, app, net)
}

/// `XMITQ_KILLS` sets the number of kills.
#[test]
fn each_request_has_exactly_one_reply_while_the_responder_and_the_agent_are_killed() {
    let kills = std::env::var("XMITQ_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (mut london, app, _net) = start_with_requests_queue();
    let mut rng = fastrand::Rng::with_seed(7);
    let mut responder = Program::start("responder", &app);
    let mut requests = 0;
    for kill in 0..kills {
        if london.depth("REQUESTS") < 200 {
            let put =
                "put REQUESTS --lines --reply-to INBOX --context set-identity --set user=alice";
            london
                .feed(
                    &put.split(' ').collect::<Vec<_>>(),
                    numbered_lines(requests + 1..=requests + 400).as_bytes(),
                )
                .ok();
            requests += 400;
        }
        let enough = (london.depth("INBOX") + rng.u64(1..30)).min(requests);
        until("it is at work", || london.depth("INBOX") >= enough);
        if kill % 2 == 0 {
            responder = Program::start("responder", &app);
        } else {
            london.kill();
            london.start();
        }
    }
    london.await_depth("REQUESTS", 0);
    drop(responder);
    let replies = london.get_all("INBOX");
    for reply in &replies {
        assert!(reply["context"]["user"] == "alice" && reply["correlation_id"].is_string());
    }
    let mut numbers: Vec<u64> = bodies(&replies).iter().map(|body| body.parse().unwrap()).collect();
    numbers.sort();
    assert!(numbers.into_iter().eq(1..=requests));
    println!("{requests} requests, {kills} kills");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_request_waits_for_its_own_reply() {
    let (london, app, _net) = start_with_requests_queue();
    app.sh("request REQUESTS early --wait 10ms")
        .fails(4, &["no reply arrived within 10 ms", "may still be processed"]);
    let _responder = Program::start("responder", &app);
    assert_eq!(app.sh("request REQUESTS hello --wait 90s").text(), "HELLO");
    london.sh("put INBOX stranger").ok();
    assert_eq!(london.sh("request REQUESTS there --wait 90s --reply-to INBOX").text(), "THERE");
    let reply = connect(&app).await.request("REQUESTS", &Message::new("again"), LONG).await;
    assert_eq!(reply.unwrap().unwrap().text(), Some("AGAIN"));
    assert_eq!((london.depth("REQUESTS"), london.depth("INBOX")), (0, 1));
}

#[test]
fn a_request_that_cannot_be_answered_becomes_a_dead_letter() {
    let (mut london, app, _net) = served("");
    london.add_queue("REQUESTS", "max_deliveries = 2");
    london.start();
    london.sh("put REQUESTS astray --reply-to NOWHERE").ok();
    let _responder = Program::start("responder", &app);
    assert_eq!(app.sh("request REQUESTS hello --wait 90s").text(), "HELLO");
    assert_eq!(bodies(&london.await_dead_letters(1)), ["astray"]);
}

#[test]
fn a_reply_finds_a_temporary_queue_across_channels() {
    let pair = Pair::new();
    pair.paris.add_queue("REQUESTS", "");
    let pair = pair.started();
    let _responder = Program::start("responder", &pair.paris);
    assert_eq!(pair.london.sh("request REQUESTS@PARIS far --wait 90s").text(), "FAR");
}

#[test]
fn orders_and_scores_run() {
    let (london, app, _net) = start_with_requests_queue();
    let orders = Command::new(example("orders")).current_dir(&app.dir).output().unwrap();
    assert_eq!((&orders.stdout[..], london.depth("INBOX")), (&b"order 999\norder 1000\n"[..], 998));
    app.sh("subscription add scores Sport/Soccer/#").ok();
    london.sh("publish Sport/Soccer/Event/ScoreUpdate 1-0").ok();
    let mut scores = Program::start("scores", &app);
    let line = BufReader::new(scores.0.stdout.take().unwrap()).lines().next();
    assert_eq!(line.unwrap().unwrap(), "Sport/Soccer/Event/ScoreUpdate: 1-0");
}
