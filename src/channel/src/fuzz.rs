//! Any frames, from a partner that has connected, through the handshake and a link into the queue
//! manager. The connection may end, but only for the partner's fault, and the store never fails.

use super::*;
use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::fuzz::{every_header, full_envelope};
use xmitq_core::message::{
    Content, Envelope, Headers, Lane, Message, Position, QueueId, RunId, StoreId,
};
use xmitq_core::wire::{FrameReader, Hello, Mark, Marks, ResyncRequest, Transfer};
use xmitq_handshake::{Handshake, Heard, Next, Opening, Peer};
use xmitq_manager::fuzz::{Rig, channel};
use xmitq_manager::{OperatorRequest, Reply};

/// The first byte says whether this end sends, and how many seconds pass after each frame.
pub fn check(input: &[u8]) {
    let Some((&how, frames)) = input.split_first() else { return };
    let (mut reader, mut piece) = (FrameReader::new(1 << 20), Bytes::copy_from_slice(frames));
    let mut frames = std::iter::from_fn(|| {
        Frame::decode(&reader.next(&mut piece).ok()??, &mut Default::default()).ok()?
    });
    let (sends, pause) = (how % 2 == 1, Duration::from_secs(u64::from(how / 2 % 16)));
    let Some(terms) = shake(sends, &mut frames) else { return };
    if let Err(Closed::Ours(ending)) = stream(sends, terms, frames, pause) {
        assert_ne!(ending, unasked());
    }
}

fn shake(sends: bool, frames: &mut impl Iterator<Item = Frame>) -> Option<Terms> {
    let Frame::Hello(hello) = frames.next()? else { return None };
    let peer = Peer { address: "192.0.2.1:1".parse().unwrap(), identity: None };
    let (mut handshake, mut next) = Handshake::new(
        &"B".parse().unwrap(),
        &channel(sends),
        &peer,
        Opening::Answer(hello),
        [0; 32],
    )
    .ok()?;
    loop {
        let heard = match next {
            Next::Frame => Heard::Frame(frames.next()?),
            Next::Exit(_) => Heard::Exit(ExitReply::Ready),
            Next::Done(terms) => return Some(terms),
        };
        next = handshake.advance(heard).ok()?;
    }
}

fn stream(
    sends: bool,
    terms: Terms,
    frames: impl Iterator<Item = Frame>,
    pause: Duration,
) -> Result<(), Closed> {
    let mut rig = Rig::loaded();
    let mut link = Link::new(channel(sends), None, terms, Pool::default(), rig.now.instant);
    let outcome = frames.into_iter().try_for_each(|frame| {
        let mut inputs = VecDeque::from([Input::Tick]);
        for then in [Some(Input::Frames(vec![frame])), None] {
            while let Some(input) = inputs.pop_front() {
                link.observe_clock(rig.now);
                link.handle(input, rig.now.instant)?;
                for action in link.take_actions() {
                    let Action::Queue(request) = action else { continue };
                    inputs.extend(rig.ask(1, request).unwrap().into_iter().map(Input::Queue));
                }
            }
            inputs.extend(then);
        }
        assert!(link.deadline(rig.now.instant) > rig.now.instant, "its driver would spin");
        rig.now.instant += pause;
        Ok(())
    });
    rig.ask(1, Request::Close).unwrap();
    rig.ask(1, OperatorRequest::Summary { reply: Reply::ignore() }).unwrap();
    outcome
}

pub fn specimens() -> Vec<Vec<u8>> {
    let (store, run, priority) = (StoreId([9; 16]), RunId([1; 16]), Default::default());
    let (lane, opening) = (Lane::durable(priority), Some(run));
    let message = |n, envelope, headers: &Headers| {
        let message = Message { envelope, content: Content::new(headers, b"hi").unwrap() };
        Frame::Message(Box::new(Transfer { position: Position { run, n }, message }))
    };
    let plain = Envelope { destination: "IN@B".parse().ok(), ..Envelope::default() };
    let mut arriving = vec![
        Frame::Ask(ResyncRequest {
            store,
            queue: QueueId([2; 16]),
            lanes: vec![(priority, run)],
            opening,
            settled: Some((store, 1)),
        }),
        Frame::Clock(xmitq_core::wire::ClockReading {
            wall: 1,
            age: 2,
            echo: Some(0),
            wants_answer: true,
        }),
        message(1, full_envelope(), &every_header()),
        message(2, plain.clone(), &Headers::default()),
    ];
    arriving.extend((3..8).map(|n| message(n, plain.clone(), &every_header())));
    let marks = |marks| Frame::Marks(Marks { store, marks, opening, settled: Some(1) });
    let narrow = Frame::Window(Window { messages: 2, bytes: 900 });
    let confirming =
        vec![narrow, marks(Vec::new()), Frame::Confirm(vec![(lane, 2)]), Frame::Return];
    let surprising = vec![marks(vec![Mark { priority, position: Position { run, n: 2 } }])];
    [(false, arriving), (true, confirming), (true, surprising)]
        .map(|(sends, frames)| call(sends, frames))
        .into()
}

fn call(sends: bool, frames: Vec<Frame>) -> Vec<u8> {
    let ours = xmitq_handshake::offer(&"B".parse().unwrap(), &channel(sends), [0; 32]);
    let hello = Hello {
        manager: ours.partner.clone(),
        partner: ours.manager.clone(),
        sends: !sends,
        ..ours
    };
    let last = [
        Frame::Pause("p".into()),
        Frame::Heartbeat { progress: 1 },
        Frame::Resume,
        Frame::Finish("f".into()),
        Frame::Close(CloseKind::Idle.because("c")),
    ];
    let all = [Frame::Hello(hello.encode()), Frame::Accept].into_iter().chain(frames).chain(last);
    let bytes = xmitq_core::wire::fuzz::encoded(|out| all.for_each(|frame| frame.encode(out)));
    [vec![sends.into()], bytes].concat()
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
