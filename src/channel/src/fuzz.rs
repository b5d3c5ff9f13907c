//! A fuzz target that feeds a partner's frames through the handshake and a link into the queue
//! manager.
//!
//! The connection may end, but never with an internal error, and the store must never fail.

use crate::{Action, Input, Link, Pool};
use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::fuzz::{every_header, full_envelope};
use xmitq_core::message::{
    Content, Envelope, Headers, Lane, Message, Position, Priority, QueueId, RunId, StoreId,
};
use xmitq_core::wire::{
    ClockReading, CloseKind, Frame, FrameReader, Hello, Mark, Marks, ResyncRequest, Transfer,
    Window,
};
use xmitq_handshake::{
    Closed, Handshake, HandshakeInput, Next, Opening, Peer, Terms, unrequested_reply,
};
use xmitq_manager::fuzz::{Rig, channel};
use xmitq_manager::{OperatorRequest, Reply, Request};

/// The first byte says whether this end sends, and how many seconds pass after each frame. The
/// remaining bytes are the partner's frames.
pub fn check(input: &[u8]) {
    let Some((&settings, frames)) = input.split_first() else { return };
    let sends = settings % 2 == 1;
    let frame_gap = Duration::from_secs(u64::from(settings / 2 % 16));
    let mut reader = FrameReader::new(1 << 20);
    let mut unread = Bytes::copy_from_slice(frames);
    let mut frames = std::iter::from_fn(|| {
        let encoded = reader.next(&mut unread).ok()??;
        Frame::decode(&encoded, &mut Default::default()).ok()?
    });
    let Some(terms) = run_handshake(sends, &mut frames) else { return };
    if let Err(Closed::Ours(reason)) = run_link(sends, terms, frames, frame_gap) {
        assert_ne!(reason, unrequested_reply());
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
    sends: bool,
    terms: Terms,
    mut frames: impl Iterator<Item = Frame>,
    frame_gap: Duration,
) -> Result<(), Closed> {
    let mut rig = Rig::loaded();
    let mut link = Link::new(channel(sends), None, terms, Pool::default(), rig.now.instant);
    let outcome = frames.try_for_each(|frame| {
        drive(&mut link, &mut rig, Input::Tick)?;
        drive(&mut link, &mut rig, Input::Frames(vec![frame]))?;
        assert!(link.deadline(rig.now.instant) > rig.now.instant, "its driver would spin");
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
        Frame::Message(Box::new(Transfer { position: Position { run, n }, message }))
    };
    let plain = Envelope { destination: "IN@B".parse().ok(), ..Envelope::default() };
    let mut messages_arrive = vec![
        Frame::Resync(ResyncRequest {
            store,
            queue: QueueId([2; 16]),
            lanes: vec![(priority, run)],
            opening,
            settled: Some((store, 1)),
        }),
        Frame::Clock(ClockReading { wall: 1, age: 2, echo: Some(0), wants_answer: true }),
        message(1, full_envelope(), &every_header()),
        message(2, plain.clone(), &Headers::default()),
    ];
    messages_arrive.extend((3..8).map(|n| message(n, plain.clone(), &every_header())));

    let marks = |marks| Frame::Marks(Marks { store, marks, opening, settled: Some(1) });
    let partner_confirms = vec![
        Frame::Window(Window { messages: 2, bytes: 900 }),
        marks(Vec::new()),
        Frame::Confirm(vec![(Lane::persistent(priority), 2)]),
        Frame::Return,
    ];
    let unexpected_mark = vec![marks(vec![Mark { priority, position: Position { run, n: 2 } }])];

    vec![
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
