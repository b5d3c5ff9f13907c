//! Tests of what is hard to stage with real sockets: timers to the millisecond, a partner that
//! breaks the rules, and a receiver that opens the connection.

mod parts;

use crate::{Action, Backoff, Condition, Input, Link, SharedMemory, Tally};
use std::cell::RefCell;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tracing::Level;
use xmitq_core::config::{ChannelDef, Config};
use xmitq_core::exit_call::{ExitCall, ExitReply, MessageVerdicts, Retry};
use xmitq_core::message::{
    Content, Envelope, Headers, Lane, Message, Name, Position, QueueId, Reason, RunId, StoreId,
    Value,
};
use xmitq_core::wire::{Frame, Hello, Marks, Partial, ResyncRequest, Transfer, Window};
use xmitq_handshake::{Handshake, HandshakeInput, Next, Opening, Peer, Terms};
use xmitq_manager::{
    Arrival, ChannelEvent, Disposal, ReceiverEvent, ReceiverRequest, Request, SenderEvent,
    SenderRequest, Settled,
};

/// Returns an agent's name and its channel, with more `keys`. Agent A sends, and agent B receives.
fn define(agent: &str, keys: &str) -> (Name, Arc<ChannelDef>) {
    let ends = match agent {
        "A" => "type = 'sender'\npartner = 'B'\nconnect = 'b:1'\ntransmission_queue = 'X'",
        _ => "type = 'receiver'\npartner = 'A'",
    };
    let queue = "[[queue]]\nname = 'X'\ntype = 'transmission'";
    let text = format!(
        "name = '{agent}'\nlisten = 'h:1'\n{queue}\n[[channel]]\nname = 'C'\ntls = false\n{ends}\n{keys}"
    );
    let mut config = Config::parse(&text).unwrap();
    (config.name, config.channels.known.remove(0))
}

fn peer() -> Peer {
    Peer { address: "192.0.2.1:1".parse().unwrap(), identity: None }
}

/// Runs both ends of a handshake, and returns their terms and bindings.
fn run_handshake(
    connecting: (Name, Arc<ChannelDef>),
    accepting: (Name, Arc<ChannelDef>),
) -> Vec<(Terms, [u8; 32])> {
    let (mut first, _) =
        Handshake::new(&connecting.0, &connecting.1, &peer(), Opening::Dial, [1; 32]).unwrap();
    let next = first.advance(HandshakeInput::Exit(ExitReply::Ready)).unwrap();
    let Some(Frame::Hello(hello)) = first.take_frames().pop() else { panic!("no hello") };
    let mut ends = [
        (first, next),
        Handshake::new(&accepting.0, &accepting.1, &peer(), Opening::Accept(hello), [2; 32])
            .unwrap(),
    ];
    let mut inboxes = [vec![], vec![]];
    let mut bindings = [[0; 32]; 2];
    for side in [1, 0].repeat(10) {
        let (handshake, next) = &mut ends[side];
        let input = match next {
            Next::Exit(call) => {
                if let ExitCall::Connected(partner) = call {
                    bindings[side] = partner.binding;
                }
                HandshakeInput::Exit(ExitReply::Ready)
            }
            Next::Frame if !inboxes[side].is_empty() => {
                HandshakeInput::Frame(inboxes[side].remove(0))
            }
            _ => continue,
        };
        *next = handshake.advance(input).unwrap();
        inboxes[1 - side].extend(handshake.take_frames());
    }
    let done = |((_, next), binding)| {
        if let Next::Done(terms) = next { (terms, binding) } else { panic!("{next:?}") }
    };
    ends.into_iter().zip(bindings).map(done).collect()
}

#[test]
fn either_end_may_connect_and_the_lower_limits_hold() {
    let sender = define("A", "window = '1MiB'");
    let receiver = define("B", "heartbeat = '1s'");
    for ends in [run_handshake(sender.clone(), receiver.clone()), run_handshake(receiver, sender)] {
        assert!(ends[0].1 == ends[1].1 && ends[0].1 != [0; 32]);
        for (terms, _) in ends {
            assert_eq!((terms.window.bytes, terms.heartbeat), (1 << 20, Duration::from_secs(1)));
        }
    }
}

#[test]
fn a_hello_that_does_not_match_is_explained() {
    let (sender, sends) = define("A", "");
    let (receiver, receives) = define("B", "");
    let good = xmitq_handshake::offer(&sender, &sends, [0; 32]);
    let cases = [
        (Hello { versions: 2..=3, ..good.clone() }, "A supports versions 2 to 3"),
        (
            Hello { manager: "Z".parse().unwrap(), ..good.clone() },
            "B expects partner A on channel C, but the other end is Z",
        ),
        (
            Hello { partner: "Z".parse().unwrap(), ..good.clone() },
            "A expects partner Z on channel C, but the other end is B",
        ),
        (Hello { sends: false, ..good.clone() }, "one end must be a sender or a server"),
        (Hello { heartbeat: Duration::ZERO, ..good.clone() }, "too low"),
        (Hello { idle_disconnect: Some(Duration::ZERO), ..good.clone() }, "too low"),
        (Hello { window_messages: 0, ..good.clone() }, "too low"),
        (Hello { segment_size: 1, ..good.clone() }, "too low"),
    ];
    for (hello, explanation) in cases {
        let refusal =
            Handshake::new(&receiver, &receives, &peer(), Opening::Accept(hello.encode()), [0; 32])
                .err()
                .unwrap();
        assert!(refusal.text.contains(explanation), "{refusal}");
    }
}

/// One end of a channel, with a clock that moves only when a test moves it. The heartbeat is 10 s.
struct TestLink {
    link: Link,
    now: Instant,
}

fn default_lane() -> Lane {
    Lane::persistent(Default::default())
}

fn transfer(n: u64, size: usize) -> Transfer {
    let content =
        Content::new(&Headers { persistent: true, ..Headers::default() }, &vec![0; size]).unwrap();
    Transfer {
        position: Position { run: RunId([1; 16]), n },
        message: Box::new(Message { envelope: Envelope::default(), content }),
    }
}

/// Returns the `n` of each message that the actions send.
fn sent(actions: &[Action]) -> Vec<u64> {
    let number = |action: &Action| {
        if let Action::Send(Frame::Message(sent)) = action { Some(sent.position.n) } else { None }
    };
    actions.iter().filter_map(number).collect()
}

fn one_settled() -> ReceiverEvent {
    ReceiverEvent::Settled(Settled { count: 1, ..Settled::default() })
}

/// Returns the messages that the actions ask the queue manager to settle.
fn arrivals(actions: Vec<Action>) -> Vec<Arrival> {
    for action in actions {
        if let Action::Queue(Request::Receiver(ReceiverRequest::Settle { arrivals, .. })) = action {
            return arrivals;
        }
    }
    panic!("no action settles messages");
}

impl TestLink {
    /// Returns the end of this agent, just after its resynchronisation with a partner that takes
    /// each message whole.
    fn streaming(agent: &str, keys: &str) -> Self {
        let (_, def) = define(agent, keys);
        let terms = Terms {
            max_message_size: 10_000,
            segment_size: 1024,
            window: Window { bytes: 2000, messages: 4 },
            heartbeat: def.heartbeat,
            idle_disconnect: def.idle_disconnect,
            is_probe: false,
            has_parts: false,
        };
        let mut end = Self::new(def, terms, SharedMemory::default());
        end.resynchronise(agent == "A", Vec::new());
        end
    }

    fn new(def: Arc<ChannelDef>, terms: Terms, memory: SharedMemory) -> Self {
        let now = Instant::now();
        Self { link: Link::new(def, None, terms, memory, now), now }
    }

    /// Returns the actions of the last step. A sender is told that its partner has `partials`.
    fn resynchronise(&mut self, sends: bool, partials: Vec<Partial>) -> Vec<Action> {
        let store = StoreId([0; 16]);
        let marks = Marks { store, marks: Vec::new(), opening: None, settled: None };
        let request = ResyncRequest {
            store,
            queue: QueueId([0; 16]),
            lanes: Vec::new(),
            opening: None,
            settled: None,
        };
        assert_eq!(self.link.condition(), Condition::Resynchronising);
        let actions = if sends {
            self.event(SenderEvent::Opened(request));
            if !partials.is_empty() {
                self.frame(Frame::Partials(partials)).unwrap();
            }
            self.frame(Frame::Marks(marks)).unwrap();
            self.event(SenderEvent::Resynchronised { removed: 0 })
        } else {
            self.frame(Frame::Resync(request)).unwrap();
            self.event(ReceiverEvent::Marks(marks))
        };
        assert_eq!(self.link.condition(), Condition::Running);
        actions
    }

    fn handle(&mut self, input: Input) -> Result<Vec<Action>, String> {
        self.link.handle(input, self.now).map_err(|outcome| outcome.reason().to_string())?;
        Ok(self.link.take_actions())
    }

    fn frame(&mut self, frame: Frame) -> Result<Vec<Action>, String> {
        self.handle(Input::Frames(vec![frame]))
    }

    fn event(&mut self, event: impl Into<ChannelEvent>) -> Vec<Action> {
        self.handle(Input::Queue(event.into())).unwrap()
    }

    fn fetched(&mut self, numbers: RangeInclusive<u64>, size: usize) -> Vec<Action> {
        self.event(SenderEvent::Fetched(numbers.map(|n| transfer(n, size)).collect()))
    }

    fn message(&mut self, n: u64, size: usize) -> Result<Vec<Action>, String> {
        self.frame(Frame::Message(transfer(n, size)))
    }

    fn confirm(&mut self, n: u64) -> Result<Vec<Action>, String> {
        self.frame(Frame::Confirm(vec![(default_lane(), n)]))
    }

    /// Ticks at each deadline, as a driver would.
    fn wait(&mut self, seconds: f64) -> Result<Vec<Action>, String> {
        let end = self.now + Duration::from_secs_f64(seconds);
        let mut actions = Vec::new();
        while self.link.deadline(self.now) <= end {
            self.now = self.link.deadline(self.now);
            actions.extend(self.handle(Input::Tick)?);
        }
        self.now = end;
        Ok(actions)
    }
}

#[test]
fn the_window_holds_in_messages_and_bytes_and_admits_the_largest() {
    let mut sender = TestLink::streaming("A", "");
    let actions = sender.fetched(1..=6, 10);
    assert_eq!(sent(&actions), [1, 2, 3, 4]);
    assert!(
        matches!(&actions[0], Action::Queue(Request::Sender(SenderRequest::Sent(lanes))) if *lanes == [(default_lane(), 4)])
    );
    assert_eq!(sent(&sender.confirm(1).unwrap()), [5]);
    assert_eq!(sent(&sender.confirm(5).unwrap()), [6]);
    assert_eq!(sent(&sender.fetched(7..=8, 10_000)), [7]);
    assert_eq!(sent(&sender.confirm(6).unwrap()), [0; 0]);
    assert_eq!(sent(&sender.confirm(7).unwrap()), [8]);
    assert_eq!(sender.link.take_tally(), Tally { messages: 7, bytes: 10_060 });
}

#[test]
fn a_sender_keeps_within_what_the_receiver_can_spare() {
    let window = |messages, bytes| Frame::Window(Window { messages, bytes });
    let mut sender = TestLink::streaming("A", "");
    sender.frame(window(2, 2000)).unwrap();
    assert_eq!(sent(&sender.fetched(1..=9, 10)), [1, 2]);
    sender.frame(window(4, 1)).unwrap();
    assert_eq!(sent(&sender.confirm(2).unwrap()), [3]);
    assert_eq!(sent(&sender.frame(window(usize::MAX, usize::MAX)).unwrap()), [4, 5, 6]);
    assert!(sender.frame(window(0, 9)).unwrap_err().contains("window size of zero"));
}

#[test]
fn a_confirmation_of_what_is_not_in_flight_deletes_nothing() {
    for wrong in [0, 5, 99] {
        let mut sender = TestLink::streaming("A", "");
        sender.fetched(1..=6, 10);
        assert!(sender.confirm(wrong).unwrap_err().contains("was not awaiting confirmation"));
        assert!(sender.link.take_actions().is_empty());
    }
}

#[test]
fn a_sender_that_breaks_the_rules_is_cut_off() {
    let cases: [(&[(u64, usize)], &str); 4] = [
        (&[(1, 1), (2, 1), (3, 1), (4, 1), (5, 1)], "than the agreed window allows"),
        (&[(1, 2000), (2, 1)], "than the agreed window allows"),
        (&[(1, 10_001)], "larger than the agreed maximum size"),
        (&[(2, 1), (2, 1)], "out of order"),
    ];
    for (messages, explanation) in cases {
        let mut receiver = TestLink::streaming("B", "");
        let (&(n, size), before) = messages.split_last().unwrap();
        for &(n, size) in before {
            receiver.message(n, size).unwrap();
        }
        assert!(receiver.message(n, size).unwrap_err().contains(explanation));
    }
    assert!(
        TestLink::streaming("B", "")
            .confirm(1)
            .unwrap_err()
            .contains("an unexpected confirm frame")
    );
}

#[test]
fn only_what_the_store_has_synced_is_confirmed() {
    let mut receiver = TestLink::streaming("B", "");
    assert!(matches!(
        receiver.message(1, 1).unwrap()[..],
        [Action::Queue(Request::Receiver(ReceiverRequest::Settle { .. }))]
    ));
    assert!(receiver.message(2, 1).unwrap().is_empty());
    let actions = receiver.event(one_settled());
    assert!(
        matches!(&actions[..], [Action::Send(Frame::Confirm(lanes)), Action::Queue(Request::Receiver(ReceiverRequest::Settle { .. }))] if *lanes == [(default_lane(), 1)])
    );
}

#[test]
fn an_idle_link_beats_and_silence_ends_it() {
    let mut sender = TestLink::streaming("A", "");
    let beats = sender.wait(24.9).unwrap();
    assert!(matches!(
        beats[..],
        [Action::Send(Frame::Heartbeat { .. }), Action::Send(Frame::Heartbeat { .. })]
    ));
    assert_eq!(sender.wait(0.1).unwrap_err(), "B has sent no data and no heartbeat for 25 s");
}

#[test]
fn heartbeats_alone_do_not_pass_for_progress() {
    let beat_for = |progress_per_beat: u64, paused: bool| {
        let mut sender = TestLink::streaming("A", "");
        sender.fetched(1..=1, 10);
        if paused {
            sender.frame(Frame::Pause("full".into()))?;
        }
        for n in 1..100 {
            sender.wait(10.0)?;
            sender.frame(Frame::Heartbeat { progress: n * progress_per_beat })?;
        }
        Ok::<(), String>(())
    };
    assert_eq!(
        beat_for(0, false),
        Err("B is still connected, but has made no progress for 25 s".into())
    );
    assert_eq!((beat_for(1, false), beat_for(0, true)), (Ok(()), Ok(())));
}

#[test]
fn a_partner_that_takes_messages_and_never_confirms_is_shown_within_three_heartbeats() {
    let mut sender = TestLink::streaming("A", "");
    sender.fetched(1..=1, 10);
    for _ in 0..2 {
        sender.wait(10.0).unwrap();
        sender.frame(Frame::Heartbeat { progress: 1 }).unwrap();
        assert_eq!(sender.link.condition(), Condition::Running);
    }
    sender.wait(5.0).unwrap();
    assert_eq!(
        sender.link.condition(),
        Condition::Paused("B has not confirmed any message for more than 15 s".into())
    );
    sender.confirm(1).unwrap();
    assert_eq!(sender.link.condition(), Condition::Running);
}

#[test]
fn a_slow_commit_is_announced_and_heartbeats_go_on() {
    let mut receiver = TestLink::streaming("B", "");
    receiver.message(1, 1).unwrap();
    let actions = receiver.wait(20.0).unwrap();
    assert!(
        matches!(
            actions[..],
            [Action::Send(Frame::Pause(_)), Action::Send(Frame::Heartbeat { progress: 1 })]
        ),
        "{actions:?}"
    );
    assert_eq!(
        receiver.link.condition(),
        Condition::Paused("the store has not responded for more than 10 s".into())
    );
    let actions = receiver.event(one_settled());
    assert!(matches!(actions[..], [Action::Send(Frame::Confirm(_)), Action::Send(Frame::Resume)]));
}

#[test]
fn nothing_overtakes_a_rejected_message_before_its_removal_is_synced() {
    let mut sender = TestLink::streaming("A", "message_exits = ['x']");
    sender.fetched(1..=4, 1);
    let verdicts =
        |verdicts| Input::Exit(ExitReply::Messages(MessageVerdicts { verdicts, stop: None }));
    assert_eq!(sent(&sender.handle(verdicts(vec![Ok(None)])).unwrap()), [1]);
    let rejection = Err(Box::new(Reason::RejectedByExit.because("no")));
    assert_eq!(sent(&sender.handle(verdicts(vec![Ok(None), rejection, Ok(None)])).unwrap()), [2]);
    assert_eq!(
        sent(&sender.event(SenderEvent::DeadLettered {
            done: Vec::new(),
            rest: Vec::new(),
            failure: None
        })),
        [4]
    );
}

#[test]
fn a_stop_waits_for_confirmations_but_not_for_ever() {
    let stopping = || {
        let mut sender = TestLink::streaming("A", "");
        sender.fetched(1..=6, 10);
        sender.handle(Input::Stop("enough".into())).unwrap();
        assert_eq!(sent(&sender.confirm(3).unwrap()), [0; 0]);
        sender.wait(4.9).unwrap();
        sender
    };
    assert_eq!(stopping().confirm(4).unwrap_err(), "enough");
    assert_eq!(stopping().wait(0.1).unwrap_err(), "enough");
}

#[test]
fn a_receiver_that_is_out_of_time_returns_the_rest_unless_a_commit_is_under_way() {
    let stopping = || {
        let mut receiver = TestLink::streaming("B", "");
        receiver.message(1, 1).unwrap();
        receiver.message(2, 1).unwrap();
        receiver.frame(Frame::Finish("enough".into())).unwrap();
        receiver.wait(4.5).unwrap();
        receiver
    };
    let mut receiver = stopping();
    let settled = Input::Queue(one_settled().into());
    assert_eq!(receiver.handle(settled).unwrap_err(), "A says: enough");
    let actions = receiver.link.take_actions();
    assert!(matches!(actions[..], [Action::Send(Frame::Confirm(_)), Action::Send(Frame::Return)]));

    let mut receiver = stopping();
    assert_eq!(receiver.wait(0.5).unwrap_err(), "A says: enough");
    assert!(receiver.link.take_actions().is_empty());
}

#[test]
fn a_receiver_whose_pause_ends_during_a_stop_closes_at_once() {
    let mut receiver = TestLink::streaming("B", "");
    receiver.message(1, 1).unwrap();
    receiver.message(2, 1).unwrap();
    receiver.wait(11.0).unwrap();
    assert!(matches!(receiver.link.condition(), Condition::Paused(_)));
    receiver.frame(Frame::Finish("enough".into())).unwrap();
    let settled = Input::Queue(one_settled().into());
    assert_eq!(receiver.handle(settled).unwrap_err(), "A says: enough");
}

#[test]
fn backoff_starts_within_a_second_doubles_and_is_capped() {
    let def = define("A", "").1;
    let delays = |random| {
        let mut backoff = Backoff::new(def.reconnect_min, def.reconnect_max);
        (0..100).map(|_| backoff.next(random).as_millis()).collect::<Vec<_>>()
    };
    assert_eq!(delays(1.0)[..7], [500, 1000, 2000, 4000, 8000, 10_000, 10_000]);
    assert_eq!((delays(0.0)[0], delays(0.0)[99]), (250, 5000));
}

#[test]
fn the_idle_time_counts_from_the_last_confirmation() {
    let mut sender = TestLink::streaming("A", "idle_disconnect = '5s'");
    sender.wait(4.9).unwrap();
    sender.fetched(1..=1, 10);
    sender.wait(9.0).unwrap();
    sender.confirm(1).unwrap();
    assert!(sender.wait(4.9).unwrap().iter().all(|action| matches!(action, Action::Send(_))));
    assert!(matches!(
        sender.wait(0.1).unwrap()[..],
        [Action::Queue(Request::Sender(SenderRequest::Depth(_)))]
    ));
    assert_eq!(
        sender.handle(Input::Queue(SenderEvent::Depth(0).into())).unwrap_err(),
        "idle for 5 s"
    );
}

#[test]
fn a_store_that_is_slower_than_the_idle_time_still_gets_its_messages_sent() {
    let mut sender = TestLink::streaming("A", "idle_disconnect = '1s'");
    sender.wait(9.0).unwrap();
    assert_eq!(sent(&sender.fetched(1..=1, 10)), [1]);
    sender.event(SenderEvent::Depth(1));
    sender.confirm(1).unwrap();
}

#[test]
fn a_skip_during_a_retry_takes_that_message_and_no_later_one() {
    for succeeds in [false, true] {
        let mut receiver = TestLink::streaming("B", "");
        let full = |count, rest| {
            ReceiverEvent::Settled(Settled {
                count,
                rest,
                failure: Some(Reason::QueueFull.because("")),
                ..Settled::default()
            })
        };
        let rest = arrivals(receiver.message(1, 1).unwrap());
        assert!(!receiver.link.skip("op"));
        receiver.message(2, 1).unwrap();
        receiver.event(full(0, rest));
        let mut rest = arrivals(receiver.wait(1.0).unwrap());
        assert!(receiver.link.skip("op"));
        let mut actions = receiver.event(full(succeeds.into(), rest.split_off(succeeds.into())));
        actions.extend(receiver.wait(1.0).unwrap());
        let is_skipped = matches!(arrivals(actions)[0].disposal, Disposal::Skip(_));
        assert_eq!(is_skipped, !succeeds);
    }
}

#[test]
fn an_input_that_nothing_asked_for_closes_the_link() {
    let retry = || Input::Exit(ExitReply::Retry { retry: Retry::GiveUp, last_call: false });
    let cases = [
        ("A", Input::Queue(ReceiverEvent::Room.into())),
        ("B", Input::Queue(SenderEvent::Depth(0).into())),
        ("A", retry()),
        ("B", retry()),
        ("B", Input::Exit(ExitReply::Ready)),
    ];
    for (agent, input) in cases {
        let error = TestLink::streaming(agent, "").handle(input).unwrap_err();
        assert!(error.starts_with("internal error"), "{error}");
    }
}

#[test]
fn the_debug_log_follows_a_connection_and_shows_no_content() {
    let log = capture_log(|| {
        let mut secret = transfer(1, 0);
        let properties = vec![("secret".into(), Value::U64(1))];
        let headers = Headers { persistent: true, properties, ..Headers::default() };
        secret.message.content = Content::new(&headers, b"secret").unwrap();

        let mut sender = TestLink::streaming("A", "");
        sender.event(SenderEvent::Fetched(vec![secret.clone()]));
        sender.frame(Frame::Window(Window { messages: 2, bytes: 900 })).unwrap();
        sender.frame(Frame::Pause("full".into())).unwrap();
        sender.frame(Frame::Resume).unwrap();
        sender.confirm(1).unwrap();

        let mut receiver = TestLink::streaming("B", "");
        receiver.frame(Frame::Message(secret)).unwrap();
        receiver.wait(11.0).unwrap();
        receiver.event(one_settled());
    });
    let expected = [
        "agreed with B on a window of 4 messages",
        "asking B for its marks for queue 00000000 of store 00000000: none",
        "B reported the marks of store 00000000: none",
        "resynchronised with B",
        "sending 1 message, up to n=1 at priority 4; in flight: 1 message",
        "B set its window to 2 messages and 900 B",
        "B paused: full",
        "B resumed",
        "B confirmed 1 message, up to n=1 at priority 4; in flight: 0 messages",
        "agreed with A on a window of 4 messages",
        "A asked for the marks for queue 00000000 of store 00000000: none",
        "reporting the marks of store 00000000: none",
        "committing 1 message; in flight: 1 message",
        "pausing: the store has not responded for more than 10 s",
        "committed 1 message; confirming up to n=1 at priority 4",
        "resuming",
    ];
    assert_eq!(log.lines().count(), expected.len(), "{log}");
    for (line, part) in log.lines().zip(expected) {
        assert!(line.contains(part), "{part:?} is not in {line:?}");
    }
    assert!(!log.contains("secret"), "{log}");
}

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Writes to the current thread's log, so that tests which run at the same time stay apart.
struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the lines that `run` logs. The subscriber is global, because `tracing` caches for all
/// threads whether a line is enabled, and another test could turn a line off for a scoped one.
fn capture_log(run: impl FnOnce()) -> String {
    tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(|| ThreadLog).init();
    run();
    String::from_utf8(LOG.take()).unwrap()
}
