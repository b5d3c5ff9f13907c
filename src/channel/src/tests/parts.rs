//! Tests of the frames for slow links: parts, resumption, overtaking, limits and giving back.

use super::{TestLink, arrivals, default_lane, define, one_settled, sent};
use crate::{Action, Input, Pool, Resumption, SharedMemory};
use xmitq_core::exit_call::{ExitCall, ExitReply, MessageVerdicts};
use xmitq_core::message::{Content, Envelope, Headers, Message, Position, Priority, Reason, RunId};
use xmitq_core::wire::{Begin, Frame, Hold, Partial, TrafficLimits, Transfer, Window};
use xmitq_handshake::Terms;
use xmitq_manager::{ReceiverEvent, Request, SenderEvent, SenderRequest, Settled};

const MAX_MESSAGE_SIZE: usize = 1 << 20;

fn open(agent: &str, keys: &str, memory: &SharedMemory) -> TestLink {
    let (_, def) = define(agent, keys);
    let terms = Terms {
        max_message_size: MAX_MESSAGE_SIZE,
        segment_size: 1024,
        window: Window { bytes: 100_000, messages: 1000 },
        heartbeat: def.heartbeat,
        idle_disconnect: None,
        is_probe: false,
        has_parts: true,
    };
    TestLink::new(def, terms, memory.clone())
}

/// Returns a sender that is streaming, to a partner that has kept these partial messages.
fn sender(keys: &str, partials: Vec<Partial>) -> TestLink {
    let mut end = open("A", keys, &SharedMemory::default());
    end.resynchronise(true, partials);
    end.frame(Frame::Pong).unwrap();
    end
}

/// Returns a receiver that is streaming, and the partial messages that it has reported.
fn receiver(memory: &SharedMemory) -> (TestLink, Vec<Partial>) {
    let mut end = open("B", "", memory);
    let partials = match frames(end.resynchronise(false, Vec::new())).remove(0) {
        Frame::Partials(partials) => partials,
        _ => Vec::new(),
    };
    (end, partials)
}

fn priority(number: u64) -> Priority {
    number.try_into().unwrap()
}

fn message(n: u64, urgency: u64, body: &[u8]) -> Transfer {
    let headers = Headers { persistent: true, priority: priority(urgency), ..Headers::default() };
    let content = Content::new(&headers, body).unwrap();
    let message = Message { envelope: Envelope::default(), content };
    Transfer { position: Position { run: RunId([1; 16]), n }, message: Box::new(message) }
}

fn begin(transfer: &Transfer, offset: usize) -> Frame {
    let (headers, body) = transfer.message.content.split();
    Frame::Begin(Box::new(Begin {
        lane: transfer.lane(),
        position: transfer.position,
        envelope: Envelope::default(),
        headers,
        body_len: body.len(),
        offset,
    }))
}

fn part(data: &'static str) -> Frame {
    Frame::Part(Priority::default(), data.into())
}

fn frames(actions: Vec<Action>) -> Vec<Frame> {
    let frame = |action| if let Action::Send(frame) = action { Some(frame) } else { None };
    actions.into_iter().filter_map(frame).collect()
}

fn requests(actions: &[Action]) -> Vec<&SenderRequest> {
    let request = |action| match action {
        &Action::Queue(Request::Sender(ref request)) => Some(request),
        _ => None,
    };
    actions.iter().filter_map(request).collect()
}

fn fetches_from(actions: &[Action]) -> Option<usize> {
    requests(actions).into_iter().find_map(|request| match request {
        SenderRequest::Fetch { min_priority, .. } => Some(min_priority.index()),
        _ => None,
    })
}

#[test]
fn an_urgent_message_passes_the_exits_and_the_network_ahead_of_a_large_one() {
    let mut sender = sender("message_exits = ['x']", Vec::new());
    let passes = || {
        Input::Exit(ExitReply::Messages(MessageVerdicts { verdicts: vec![Ok(None)], stop: None }))
    };
    let large = |n| message(n, 4, &[0; MAX_MESSAGE_SIZE]);
    sender.event(SenderEvent::Fetched(vec![large(1), large(2)]));
    let actions = sender.handle(passes()).unwrap();
    assert!(requests(&actions).is_empty(), "a message is not in doubt before its last part");
    sender.handle(passes()).unwrap();
    // This message must wait for the exits, since the one before it still fills the window.
    assert!(
        sender
            .event(SenderEvent::Fetched(vec![large(3)]))
            .iter()
            .all(|action| !matches!(action, Action::Exit(_)))
    );

    let actions = sender.event(SenderEvent::Fetched(vec![message(4, 9, b"urgent")]));
    let Some(Action::Exit(ExitCall::Messages(batch))) = actions.first() else {
        panic!("{actions:?}")
    };
    assert_eq!(batch[0].content.body(), b"urgent");
    sender.handle(passes()).unwrap();
    assert_eq!(sent(&sender.frame(Frame::Pong).unwrap()), [4]);
    assert!(sender.link.progress().transfer.is_some_and(|large| large.bytes < large.size / 10));
}

#[test]
fn a_sender_continues_only_where_the_digest_matches() {
    let large = message(1, 4, b"abcdef");
    for (kept, offset) in [("abc", 3), ("abcdef", 6), ("abX", 0), ("abcdefg", 0)] {
        let partial = Partial::new(large.lane(), large.position, kept.as_bytes());
        let mut sender = sender("", vec![partial]);
        let sent = frames(sender.event(SenderEvent::Fetched(vec![large.clone()])));
        let resumption = sender.link.progress().resumption;
        if offset == 0 {
            assert_eq!(sent, [Frame::Message(large.clone())]);
            assert_eq!(resumption, Some(Resumption::Restarted { position: large.position }));
        } else {
            assert_eq!(sent, [begin(&large, offset), part(&"abcdef"[offset..])]);
        }
    }
}

#[test]
fn a_receiver_continues_with_the_newest_headers_and_keeps_a_whole_message_until_it_is_settled() {
    let memory = SharedMemory::default();
    let mut large = message(1, 4, b"abcdef");
    let kept = |body: &str| vec![Partial::new(default_lane(), large.position, body.as_bytes())];
    let (mut first, _) = receiver(&memory);
    first.handle(Input::Frames(vec![begin(&large, 0), part("ab"), part("c")])).unwrap();
    drop(first);

    let (mut second, partials) = receiver(&memory);
    assert_eq!(partials, kept("abc"));
    second.handle(Input::Frames(vec![begin(&large, 3), part("def")])).unwrap();
    drop(second);

    let (mut third, partials) = receiver(&memory);
    assert_eq!(partials, kept("abcdef"));
    let stamped = Headers { format: Some("later".into()), ..large.message.content.headers() };
    large.message.content = Content::new(&stamped, b"abcdef").unwrap();
    let actions = third.handle(Input::Frames(vec![begin(&large, 6), part("")])).unwrap();
    assert_eq!(arrivals(actions)[0].transfer, large);
    third.event(one_settled());
    drop(third);
    assert_eq!(receiver(&memory).1, []);
}

#[test]
fn a_partial_message_is_dropped_once_it_cannot_be_continued() {
    let later_in_lane = Frame::Message(message(2, 4, b""));
    let in_other_lane = Frame::Message(message(2, 5, b""));
    let forget = Frame::Forget(vec![(default_lane(), 1)]);
    for (frame, left) in [(later_in_lane, 0), (forget, 0), (in_other_lane, 1)] {
        let memory = SharedMemory::default();
        let start = vec![begin(&message(1, 4, b"abcdef"), 0), part("abc")];
        receiver(&memory).0.handle(Input::Frames(start)).unwrap();
        receiver(&memory).0.frame(frame).unwrap();
        assert_eq!(receiver(&memory).1.len(), left);
    }
}

#[test]
fn a_bad_part_closes_the_connection_and_stores_nothing() {
    let large = message(1, 4, b"abcdef");
    let altered = |alter: fn(&mut Begin)| {
        let Frame::Begin(mut begin) = begin(&large, 0) else { unreachable!() };
        alter(&mut begin);
        Frame::Begin(begin)
    };
    let whole = Frame::Message(message(2, 4, b""));
    let cases = [
        (vec![part("a")], "had not begun"),
        (vec![begin(&large, 0), part("abcdefg")], "more of a message than it had announced"),
        (vec![begin(&large, 0), begin(&large, 0)], "in the middle of another"),
        (vec![begin(&large, 0), whole], "in the middle of another"),
        (vec![begin(&large, 2)], "from the wrong place"),
        (vec![begin(&message(7, 4, b"abcdef"), 3)], "no longer has the start"),
        (vec![altered(|begin| begin.body_len = usize::MAX)], "larger than the agreed maximum"),
        (vec![altered(|begin| (begin.body_len, begin.offset) = (2, 3))], "from the wrong place"),
        (vec![altered(|begin| begin.body_len = 2), part("ab")], "do not make a valid message"),
        (vec![altered(|begin| begin.lane.persistent = false), part("abcdef")], "valid message"),
        (vec![Frame::Rewound], "an unexpected rewound frame"),
    ];
    for (frames, explanation) in cases {
        let memory = SharedMemory::default();
        receiver(&memory).0.handle(Input::Frames(vec![begin(&large, 0), part("abc")])).unwrap();
        let (mut receiver, _) = receiver(&memory);
        let error = receiver.handle(Input::Frames(frames)).unwrap_err();
        assert!(error.contains(explanation), "{error}");
        assert!(
            receiver.link.take_actions().iter().all(|action| matches!(action, Action::Send(_)))
        );
    }
    let unagreed = TestLink::streaming("B", "").frame(begin(&large, 0)).unwrap_err();
    assert!(unagreed.contains("an unexpected begin frame"), "{unagreed}");
    assert!(sender("", Vec::new()).frame(Frame::Pong).unwrap_err().contains("was not sent"));
}

#[test]
fn the_stricter_hold_applies_and_releases_what_has_not_begun() {
    let hold = |min_priority| TrafficLimits {
        max_rate: None,
        hold: Some(Hold { min_priority, until: None }),
        schedules: 1,
    };
    let mut sender = sender("", Vec::new());
    let large = |n| message(n, 4, &[0; 50_000]);
    assert_eq!(
        fetches_from(&sender.event(SenderEvent::Fetched(vec![large(1), large(2)]))),
        Some(5)
    );

    let actions = sender.frame(Frame::Limits(hold(Some(priority(7))))).unwrap();
    let [SenderRequest::Release(held)] = requests(&actions)[..] else { panic!("{actions:?}") };
    assert_eq!(held[default_lane().index()], 1);
    assert_eq!(fetches_from(&sender.event(SenderEvent::Released)), Some(7));
    assert_eq!(frames(sender.frame(Frame::Pong).unwrap()), []);

    sender.link.set_limits(hold(Some(priority(2))));
    assert_eq!(
        frames(sender.handle(Input::Tick).unwrap()),
        [Frame::Limits(hold(Some(priority(2))))]
    );
    let resumed = frames(sender.frame(Frame::Limits(TrafficLimits::default())).unwrap());
    assert!(matches!(resumed[0], Frame::Part(..)), "{resumed:?}");
}

#[test]
fn a_blocked_receiver_gives_messages_back_only_if_other_connections_need_the_memory() {
    for (window_pool, is_contended) in [(Pool::default(), false), (Pool::contended(), true)] {
        let (mut receiver, _) = receiver(&SharedMemory { window_pool, ..SharedMemory::default() });
        let whole = |n| Frame::Message(message(n, 4, &[0; 20_000]));
        let mut actions = receiver.handle(Input::Frames((1..=5).map(whole).collect())).unwrap();
        let mut sent = Vec::new();
        for _ in 0..3 {
            let failure = Some(Reason::QueueFull.because(""));
            let full = Settled { rest: arrivals(actions), failure, ..Settled::default() };
            sent.extend(frames(receiver.event(ReceiverEvent::Settled(full))));
            actions = receiver.wait(1.0).unwrap();
            actions.retain(|action| {
                let Action::Send(frame) = action else { return true };
                sent.push(frame.clone());
                false
            });
        }
        assert_eq!(sent.contains(&Frame::Rewind(vec![(default_lane(), 2)])), is_contended);
        if is_contended {
            // The first message was already on its way, and the second is sent again.
            receiver.handle(Input::Frames(vec![whole(6), Frame::Rewound, whole(3)])).unwrap();
            let next = arrivals(
                receiver.event(ReceiverEvent::Settled(Settled { count: 2, ..Settled::default() })),
            );
            assert_eq!(
                next.iter().map(|arrival| arrival.transfer.position.n).collect::<Vec<_>>(),
                [3]
            );
        }
    }
}
