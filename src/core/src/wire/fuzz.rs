//! Fuzzes the decoding of what a partner, a client or an agent sends. However the input is cut into
//! reads, it must give the same frames, and those must mean the same once they are written again.

use super::admin::{AdminRequest, AdminResponse};
use super::command::{
    Browse, ClientHello, Command, Dedupe, Delivery, NewMessage, Password, PutOptions, ReadFrom,
    Reply, Stored, Subscribe,
};
use super::notice::{Advert, MemberState, Notice, Offer};
use super::segment::{self, Segment};
use super::{
    Begin, Chunks, ClockReading, CloseKind, Frame, FrameReader, Hello, Hold, Mark, Marks, Partial,
    Probe, RawFrame, ResyncRequest, RouteStep, TrafficLimits, Transfer, Window, WireError, command,
};
use crate::message::{
    Address, Content, Envelope, Filter, Headers, Lane, Message, Position, Priority, QueueId,
    Reason, RunId, StoreId,
};
use bytes::{Bytes, BytesMut};
use std::time::Duration;

pub fn check(input: &[u8]) {
    if let Ok(Notice { cluster, asks, adverts }) = Notice::decode(input) {
        let again = |body: Vec<u8>| Notice::decode(&body).unwrap().adverts;
        assert!(Notice::bodies(&cluster, asks, &adverts).into_iter().flat_map(again).eq(adverts));
    }
    let frames = from_wire(input, usize::MAX).ok();
    assert_eq!(from_wire(input, 7).ok(), frames);
    for frame in frames.unwrap_or_default() {
        check_frame(frame);
    }
    let mut reader = FrameReader::new(1 << 20);
    let mut piece = Bytes::copy_from_slice(input);
    while let Ok(Some(raw)) = reader.next(&mut piece) {
        if let Ok(Some(frame)) = Frame::decode(&raw, &mut Default::default()) {
            check_frame(frame);
        }
        if let Ok(command) = Command::decode(&raw) {
            assert_eq!(Command::decode(&raw_frame(|out| command.encode(out))), Ok(command));
        }
        if let Ok(reply) = Reply::decode(&raw) {
            assert!(Reply::decode(&raw_frame(|out| reply.encode(out))).is_ok());
        }
    }
}

fn check_frame(frame: Frame) {
    if let Frame::Hello(encoded) = &frame
        && let Ok(hello) = Hello::decode(encoded)
    {
        assert_eq!(Hello::decode(&hello.encode()), Ok(hello));
    }
    let frames = vec![frame];
    assert_eq!(from_wire(&to_wire(&frames, 100), 50), Ok(frames));
}

pub fn encoded(write: impl FnOnce(&mut Chunks)) -> Vec<u8> {
    let mut chunks = Chunks::default();
    let mut out = Vec::new();
    write(&mut chunks);
    chunks.fill(&mut out, usize::MAX);
    out
}

fn raw_frame(write: impl FnOnce(&mut Chunks)) -> RawFrame {
    FrameReader::new(usize::MAX).next(&mut encoded(write).into()).unwrap().unwrap()
}

pub fn notice() -> Vec<u8> {
    let name = |text: &str| text.parse().unwrap();
    let advert = Advert {
        joined: 2,
        version: 3,
        state: MemberState::Draining,
        repositories: [name("R")].into(),
        queues: [(name("Q"), Offer { weight: 4, put_inhibited: true })].into(),
        ..Advert::blank(name("M"), vec!["h:1".parse().unwrap()])
    };
    Notice::bodies(&name("C"), true, [&advert]).concat()
}

/// Returns valid inputs for a fuzzer to start from.
pub fn specimens() -> Vec<Vec<u8>> {
    let mut all = streams();
    all.push(notice());
    all
}

fn streams() -> Vec<Vec<u8>> {
    let frames: Vec<_> = frames().into_iter().map(|(frame, _)| frame).collect();
    let mut clear = Vec::new();
    for frame in &frames[..3] {
        segment::write_clear(frame, &mut clear);
    }
    let mut all = vec![clear, to_wire(&frames, 100)];
    all.extend(frames.iter().map(|frame| encoded(|out| frame.encode(out))));
    all.extend(commands().iter().map(|command| encoded(|out| command.encode(out))));
    all.extend(replies().iter().map(|reply| encoded(|out| reply.encode(out))));
    all
}

fn commands() -> Vec<Command> {
    let queue = || "Q".parse::<Address>().unwrap();
    let content = Content::new(&Headers::default(), b"hi").unwrap();
    let options =
        PutOptions { to: vec![queue()], expiry: Some(Duration::MAX), ..Default::default() };
    let user = Some("u".into());
    let password = Some(Password("p".into()));
    let filter =
        Filter { selector: "a = 1".parse().ok(), topic: "a/#".parse().ok(), ..Filter::default() };
    vec![
        Command::Hello(ClientHello {
            version: command::VERSION,
            application: "a".into(),
            user,
            password,
        }),
        Command::Content(NewMessage { content, dedupe: Some(Dedupe::new("k".parse().unwrap())) }),
        Command::Put(options.into()),
        Command::Stage(PutOptions { topic: "t".parse().ok(), ..Default::default() }.into()),
        Command::Commit(vec![1, 2]),
        Command::Open(1, ReadFrom::from(queue()).into()),
        Command::Open(2, ReadFrom::Topic(Subscribe::from(filter.topic.clone().unwrap())).into()),
        Command::Get { reader: 1, max: 1, max_bytes: 9, wait: Duration::from_secs(1) },
        Command::Release { leases: vec![1], were_seen: true },
        Command::Close(1),
        Command::Browse(Browse::new(queue(), filter).into()),
        Command::MakeTemporary,
        Command::DeleteTemporary(queue().queue),
        Command::Admin(AdminRequest::Route(queue()).into()),
    ]
}

fn replies() -> Vec<Reply> {
    let Frame::Message(transfer) = transfer(b"hi") else { unreachable!() };
    let delivery =
        Delivery { n: 1, lane: transfer.lane(), in_doubt: Some(true), message: *transfer.message };
    vec![
        Reply::Stored(Stored {
            count: 1,
            refusal: Some(Reason::TooBig.because("d")),
            ..Stored::default()
        }),
        Reply::Delivery(Box::new(delivery)),
        Reply::GetDone(1, None),
        Reply::BrowseDone(Some(Default::default())),
        Reply::Closing(Reason::ChannelDown.because("d")),
        Reply::Admin(Box::new(AdminResponse::Operated(vec![Ok(None)]))),
    ]
}

pub fn transfer(body: &[u8]) -> Frame {
    let envelope = Envelope { destination: "Q@B".parse().ok(), ..Default::default() };
    let message = Message { envelope, content: Content::new(&Headers::default(), body).unwrap() };
    Frame::Message(Transfer {
        position: Position { run: RunId([3; 16]), n: 300 },
        message: Box::new(message),
    })
}

pub fn hello() -> Hello {
    Hello {
        versions: 1..=1,
        manager: "A".parse().unwrap(),
        partner: "B".parse().unwrap(),
        channel: "C".parse().unwrap(),
        channel_type: "sender".into(),
        sends: true,
        max_message_size: 1,
        segment_size: 2,
        window_bytes: 3,
        window_messages: 4,
        heartbeat: Duration::from_millis(5),
        paired_exits: vec!["x".into()],
        nonce: [0; 32],
        idle_disconnect: Some(Duration::from_millis(6)),
        is_probe: true,
        does_not_listen: true,
        has_security_exit: true,
        has_parts: true,
    }
}

/// Returns each frame with its bytes. Partners depend on these, so they may never change meaning.
pub fn frames() -> Vec<(Frame, String)> {
    let store = StoreId([1; 16]);
    let queue = QueueId([2; 16]);
    let run = RunId([3; 16]);
    let [s, q, r] = [store.0, queue.0, run.0].map(hex::encode);
    let priority = Priority::default();
    let marks = vec![Mark { priority, position: Position { run, n: 9 } }];
    let marks = Marks { store, marks, opening: Some(run), settled: None };
    let lanes = vec![(priority, run)];
    let request = ResyncRequest { store, queue, lanes, opening: Some(run), settled: None };
    let hello_fields = "010101 020101 030141 040142 050143 060673656e646572 070101 \
                        080101 090102 0a0103 0b0104 0c0105 0d0178 0e20";
    let name = |text: &str| text.parse().unwrap();
    let to = || "Q@B".parse().unwrap();
    let probe = Probe {
        to: Some(to()),
        user: Some("u".into()),
        trail: vec![(name("A"), to())],
        file_from: Some(name("A")),
        history: None,
    };
    let stop = Some(Reason::TooBig.because("d"));
    let step = RouteStep {
        share: None,
        hop: 1,
        manager: name("B"),
        destination: to(),
        queue: Some(name("Q")),
        channel: None,
        stop,
    };
    let with_json = |kind: u8, json: &str| {
        format!(
            "{kind:02x} {:08x} 01{:02x}{} 020107",
            json.len() + 5,
            json.len(),
            hex::encode(json)
        )
    };
    let lane = Lane::persistent(priority);
    let position = Position { run, n: 9 };
    let envelope = Envelope { destination: Some(to()), ..Envelope::default() };
    let begin = Begin { lane, position, envelope, headers: "h".into(), body_len: 5, offset: 3 };
    let digest_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let hold = Some(Hold { min_priority: Some(priority), until: Some(7) });
    vec![
        (
            Frame::Hello(hello().encode()),
            format!(
                "01 0000005d {hello_fields} {} 0f0106 100101 110101 120101 130101",
                "00".repeat(32)
            ),
        ),
        (Frame::Token("t".into()), "02 00000003 010174".into()),
        (Frame::Accept, "03 00000000".into()),
        (
            Frame::Resync(request.clone()),
            format!("04 0000004d 0110{s} 0210{q} 0315 010104 0210{r} 0410{r}"),
        ),
        (
            Frame::Resync(ResyncRequest { settled: Some((store, 9)), ..request }),
            format!("04 00000062 0110{s} 0210{q} 0315 010104 0210{r} 0410{r} 0510{s} 060109"),
        ),
        (
            Frame::Marks(marks.clone()),
            format!("05 0000003e 0110{s} 0218 010104 0210{r} 030109 0310{r}"),
        ),
        (
            Frame::Marks(Marks { settled: Some(9), ..marks }),
            format!("05 00000041 0110{s} 0218 010104 0210{r} 030109 0310{r} 040109"),
        ),
        (
            Frame::Clock(ClockReading { wall: 1, age: 2, echo: Some(3), wants_answer: true }),
            "81 0000000c 010101 020102 030103 040101".into(),
        ),
        (
            transfer(b"hi"),
            format!("06 00000026 0110{r} 0202012c 0305 0103514042 0407 040104 01026869"),
        ),
        (
            Frame::Confirm(vec![(Lane::persistent(priority), 9)]),
            "07 00000008 0106 010109 020109".into(),
        ),
        (Frame::Heartbeat { progress: 0 }, "08 00000002 0100".into()),
        (Frame::Pause("p".into()), "09 00000003 010170".into()),
        (Frame::Window(Window { bytes: 256, messages: 2 }), "10 00000007 01020100 020102".into()),
        (Frame::Resume, "0a 00000000".into()),
        (Frame::Return, "0d 00000000".into()),
        (
            Frame::Begin(Box::new(begin)),
            format!("11 00000028 010109 0210{r} 030109 0405 0103514042 050168 060105 070103"),
        ),
        (Frame::Part(priority, "de".into()), "12 00000007 010104 02026465".into()),
        (
            Frame::Partials(vec![Partial::new(lane, position, b"abc")]),
            format!("13 0000003f 013d 010109 0210{r} 030109 040103 0520{digest_of_abc}"),
        ),
        (Frame::Forget(vec![(lane, 9)]), "14 00000008 0106 010109 020109".into()),
        (Frame::Ping(Some(Duration::from_micros(9))), "15 00000003 010109".into()),
        (Frame::Pong, "16 00000000".into()),
        (Frame::Rewind(vec![(lane, 9)]), "17 00000008 0106 010109 020109".into()),
        (Frame::Rewound, "18 00000000".into()),
        (
            Frame::Limits(TrafficLimits { max_rate: Some(1024), hold, schedules: 1 }),
            "19 00000010 01020400 020101 030104 040107 050101".into(),
        ),
        (Frame::Finish("f".into()), "0b 00000003 010166".into()),
        (Frame::Close(CloseKind::Blocked.because("c")), "0c 00000006 010163 020103".into()),
        (
            Frame::Probe(7, Box::new(probe)),
            with_json(14, r#"{"to":"Q@B","user":"u","trail":[["A","Q@B"]],"file_from":"A"}"#),
        ),
        (
            Frame::Trace(7, super::ProbeReply::Route(vec![step])),
            with_json(
                15,
                r#"[{"hop":1,"manager":"B","destination":"Q@B","queue":"Q","channel":null,"stop":{"reason":"too_big","detail":"d"}}]"#,
            ),
        ),
    ]
}

pub(super) fn to_wire(frames: &[Frame], segment_size: usize) -> Vec<u8> {
    let mut chunks = Chunks::default();
    for frame in frames {
        frame.encode(&mut chunks);
    }
    let mut wire = Vec::new();
    while !chunks.is_empty() {
        segment::pack_data(&mut chunks, segment_size, &mut wire);
    }
    wire
}

pub(super) fn from_wire(wire: &[u8], read_size: usize) -> Result<Vec<Frame>, WireError> {
    let mut input = BytesMut::new();
    let mut reader = FrameReader::new(1 << 20);
    let mut frames = Vec::new();
    for piece in wire.chunks(read_size) {
        input.extend_from_slice(piece);
        while let Some(segment) = segment::read(&mut input)? {
            match segment {
                Segment::Data(payload) => segment::unpack(payload, &mut reader, &mut frames)?,
                Segment::Clear(frame) => frames.push(frame),
            }
        }
    }
    Ok(frames)
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
