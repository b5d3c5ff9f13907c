//! A fuzz target that feeds a partner's frames through the handshake and a link into the queue
//! manager.
//!
//! The connection may end, but never with an internal error, and the store must never fail.

use crate::{Action, Input, Link, Pool, SharedMemory};
use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::fuzz::{every_header, full_envelope};
use xmitq_core::message::{
    Content, Envelope, Headers, Lane, Message, Position, Priority, QueueId, RunId, StoreId,
};
use xmitq_core::wire::{
    Begin, ClockReading, CloseKind, Frame, FrameReader, Hello, Hold, Mark, Marks, Partial,
    ResyncRequest, TrafficLimits, Transfer, Window,
};
use xmitq_handshake::{
    Closed, Handshake, HandshakeInput, Next, Opening, Peer, Terms, unrequested_reply,
};
use xmitq_manager::fuzz::{Rig, channel};
use xmitq_manager::{OperatorRequest, Reply, Request};

/// The first byte says whether this end sends, how many seconds pass after each frame, and whether
/// other connections compete for memory. The remaining bytes are the partner's frames. When one
/// connection ends, a hello may begin another, which finds what the earlier ones have kept.
pub fn check(input: &[u8]) {
    let Some((&settings, frames)) = input.split_first() else { return };
    let sends = settings % 2 == 1;
    let frame_gap = Duration::from_secs(u64::from(settings / 2 % 16));
    let window_pool = if settings / 32 % 2 == 1 { Pool::contended() } else { Pool::default() };
    let memory = SharedMemory { window_pool, ..SharedMemory::default() };
    let mut reader = FrameReader::new(1 << 20);
    let mut unread = Bytes::copy_from_slice(frames);
    let mut frames = std::iter::from_fn(|| {
        let encoded = reader.next(&mut unread).ok()??;
        Frame::decode(&encoded, &mut Default::default()).ok()?
    });
    let mut rig = None;
    while let Some(terms) = run_handshake(sends, &mut frames) {
        let rig = rig.get_or_insert_with(Rig::loaded);
        let link = Link::new(channel(sends), None, terms, memory.clone(), rig.now.instant);
        if let Err(Closed::Ours(reason)) = run_link(link, rig, &mut frames, frame_gap) {
            assert_ne!(reason, unrequested_reply());
        }
    }
}

fn run_handshake(sends: bool, frames: &mut impl Iterator<Item = Frame>) -> Option<Terms> {
    let Frame::Hello(hello) = frames.next()? else { return None };
    let name = "B".parse().unwrap();
    let peer = Peer { address: "192.0.2.1:1".parse().unwrap(), identity: None };
    let (mut handshake, mut next) =
        Handshake::new(&name, &channel(sends), &peer, Opening::Accept(hello), [0; 32]).ok()?;
    loop {
        let input = match next {
            Next::Frame => HandshakeInput::Frame(frames.next()?),
            Next::Exit(_) => HandshakeInput::Exit(ExitReply::Ready),
            Next::Done(terms) => return Some(terms),
        };
        next = handshake.advance(input).ok()?;
    }
}

fn run_link(
    mut link: Link,
    rig: &mut Rig,
    mut frames: impl Iterator<Item = Frame>,
    frame_gap: Duration,
) -> Result<(), Closed> {
    let outcome = frames.try_for_each(|frame| {
        drive(&mut link, rig, Input::Tick)?;
        drive(&mut link, rig, Input::Frames(vec![frame]))?;
        assert!(link.deadline(rig.now.instant) > rig.now.instant, "its driver would spin");
        let progress = link.progress();
        assert!(progress.transfer.is_none_or(|transfer| transfer.bytes <= transfer.size));
        rig.now.instant += frame_gap;
        Ok(())
    });
    rig.ask(1, Request::Close).unwrap();
    rig.ask(1, OperatorRequest::Summary { reply: Reply::ignore() }).unwrap();
    outcome
}

/// Gives the link one input, and then every event of the queue manager that follows from it.
fn drive(link: &mut Link, rig: &mut Rig, first: Input) -> Result<(), Closed> {
    let mut inputs = VecDeque::from([first]);
    while let Some(input) = inputs.pop_front() {
        link.observe_clock(rig.now);
        link.handle(input, rig.now.instant)?;
        for action in link.take_actions() {
            if let Action::Queue(request) = action {
                inputs.extend(rig.ask(1, request).unwrap().into_iter().map(Input::Queue));
            }
        }
    }
    Ok(())
}

/// Returns valid inputs for the fuzzer to start from.
pub fn specimens() -> Vec<Vec<u8>> {
    let store = StoreId([9; 16]);
    let run = RunId([1; 16]);
    let priority = Priority::default();
    let opening = Some(run);

    let message = |n, envelope, headers: &Headers| {
        let message = Message { envelope, content: Content::new(headers, b"hi").unwrap() };
        Frame::Message(Transfer { position: Position { run, n }, message: Box::new(message) })
    };
    let plain = Envelope { destination: "IN@B".parse().ok(), ..Envelope::default() };
    let resync = Frame::Resync(ResyncRequest {
        store,
        queue: QueueId([2; 16]),
        lanes: vec![(priority, run)],
        opening,
        settled: Some((store, 1)),
    });
    let mut messages_arrive = vec![
        resync.clone(),
        Frame::Clock(ClockReading { wall: 1, age: 2, echo: Some(0), wants_answer: true }),
        message(1, full_envelope(), &every_header()),
        message(2, plain.clone(), &Headers::default()),
    ];
    messages_arrive.extend((3..8).map(|n| message(n, plain.clone(), &every_header())));

    let marks = |marks| Frame::Marks(Marks { store, marks, opening, settled: Some(1) });
    let partner_confirms = vec![
        Frame::Window(Window { messages: 2, bytes: 900 }),
        Frame::Pong,
        marks(Vec::new()),
        Frame::Confirm(vec![(Lane::persistent(priority), 2)]),
        Frame::Return,
    ];
    let unexpected_mark = vec![marks(vec![Mark { priority, position: Position { run, n: 2 } }])];

    let lane = Lane::persistent(priority);
    let begin = |n, offset| {
        let headers = Headers { persistent: true, ..Headers::default() };
        let (headers, _) = Content::new(&headers, b"abcdef").unwrap().split();
        let position = Position { run, n };
        let envelope = plain.clone();
        Frame::Begin(Box::new(Begin { lane, position, envelope, headers, body_len: 6, offset }))
    };
    let part = |data: &'static str| Frame::Part(priority, data.into());
    let hold = Some(Hold { min_priority: priority.next_higher(), until: Some(1) });
    let limits = Frame::Limits(TrafficLimits { max_rate: Some(2000), hold, schedules: 1 });
    let is_cut = vec![Frame::Ping(None), resync.clone(), limits.clone(), begin(1, 0), part("abc")];
    let continues = vec![
        resync,
        Frame::Forget(vec![(lane, 9)]),
        begin(1, 3),
        part("de"),
        Frame::Ping(Some(Duration::from_millis(1))),
        part("f"),
        begin(2, 0),
        Frame::Rewound,
    ];
    let partner_gives_back = vec![
        Frame::Pong,
        Frame::Partials(vec![Partial::new(lane, Position { run, n: 1 }, b"h")]),
        marks(Vec::new()),
        Frame::Rewind(vec![(lane, 1)]),
        limits,
        Frame::Limits(TrafficLimits::default()),
        Frame::Confirm(vec![(lane, 2)]),
    ];

    vec![
        [encode_connection(false, is_cut), encode_connection(false, continues).split_off(1)]
            .concat(),
        encode_connection(true, partner_gives_back),
        encode_connection(false, messages_arrive),
        encode_connection(true, partner_confirms),
        encode_connection(true, unexpected_mark),
    ]
}

/// Makes an input for [`check`], with a handshake before `frames` and an orderly close after them.
fn encode_connection(sends: bool, frames: Vec<Frame>) -> Vec<u8> {
    let ours = xmitq_handshake::offer(&"B".parse().unwrap(), &channel(sends), [0; 32]);
    let theirs = Hello {
        manager: ours.partner.clone(),
        partner: ours.manager.clone(),
        sends: !sends,
        ..ours
    };
    let mut all = vec![Frame::Hello(theirs.encode()), Frame::Accept];
    all.extend(frames);
    all.extend([
        Frame::Pause("p".into()),
        Frame::Heartbeat { progress: 1 },
        Frame::Resume,
        Frame::Finish("f".into()),
        Frame::Close(CloseKind::Idle.because("c")),
    ]);
    let bytes = xmitq_core::wire::fuzz::encoded(|out| {
        for frame in &all {
            frame.encode(out);
        }
    });
    [vec![sends.into()], bytes].concat()
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
