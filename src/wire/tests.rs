use super::segment::{self, Segment};
use super::*;
use crate::message::{
    Content, Envelope, Headers, Lane, Message, Position, Priority, QueueId, RunId, StoreId,
};
use crate::testing::seeded;
use bytes::BytesMut;
use proptest::prelude::*;
use std::time::Duration;

fn transfer(body: &[u8]) -> Frame {
    let envelope = Envelope { destination: "Q@B".parse().ok(), ..Default::default() };
    let message = Message { envelope, content: Content::new(&Headers::default(), body).unwrap() };
    Frame::Message(Box::new(Transfer {
        position: Position { run: RunId([3; 16]), n: 300 },
        message,
    }))
}

fn hello() -> Hello {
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
        takes_no_calls: true,
    }
}

/// Each frame with its bytes. Partners depend on these, so they may never change meaning.
fn specimens() -> Vec<(Frame, String)> {
    let (store, queue, run) = (StoreId([1; 16]), QueueId([2; 16]), RunId([3; 16]));
    let (s, q, r) = (hex::encode(store.0), hex::encode(queue.0), hex::encode(run.0));
    let priority = Priority::default();
    let marks = vec![Mark { priority, position: Position { run, n: 9 } }];
    let hello_fields = "010101 020101 030141 040142 050143 060673656e646572 070101 \
                        080101 090102 0a0103 0b0104 0c0105 0d0178 0e20";
    let (name, to) = (|text: &str| text.parse().unwrap(), || "Q@B".parse().unwrap());
    let probe = Probe { to: Some(to()), user: Some("u".into()), trail: vec![(name("A"), to())] };
    let stop = Some(crate::message::Reason::TooBig.because("d"));
    let step = Step {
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
    vec![
        (
            Frame::Hello(hello().encode()),
            format!("01 00000057 {hello_fields} {} 0f0106 100101 110101", "00".repeat(32)),
        ),
        (Frame::Token("t".into()), "02 00000003 010174".into()),
        (Frame::Accept, "03 00000000".into()),
        (
            Frame::Ask(Question { store, queue, lanes: vec![(priority, run)], opening: Some(run) }),
            format!("04 0000004d 0110{s} 0210{q} 0315 010104 0210{r} 0410{r}"),
        ),
        (
            Frame::Marks(Marks { store, marks, opening: Some(run) }),
            format!("05 0000003e 0110{s} 0218 010104 0210{r} 030109 0310{r}"),
        ),
        (
            transfer(b"hi"),
            format!("06 00000026 0110{r} 0202012c 0305 0103514042 0407 040104 01026869"),
        ),
        (
            Frame::Confirm(vec![(Lane::durable(priority), 9)]),
            "07 00000008 0106 010109 020109".into(),
        ),
        (Frame::Heartbeat { progress: 0 }, "08 00000002 0100".into()),
        (Frame::Pause("p".into()), "09 00000003 010170".into()),
        (Frame::Resume, "0a 00000000".into()),
        (Frame::Return, "0d 00000000".into()),
        (Frame::Finish("f".into()), "0b 00000003 010166".into()),
        (Frame::Close(EndingKind::Blocked.because("c")), "0c 00000006 010163 020103".into()),
        (
            Frame::Probe(7, Box::new(probe)),
            with_json(14, r#"{"to":"Q@B","user":"u","trail":[["A","Q@B"]]}"#),
        ),
        (
            Frame::Trace(7, vec![step]),
            with_json(
                15,
                r#"[{"hop":1,"manager":"B","destination":"Q@B","queue":"Q","channel":null,"stop":{"reason":"too_big","detail":"d"}}]"#,
            ),
        ),
    ]
}

fn to_wire(frames: &[Frame], segment_size: usize) -> Vec<u8> {
    let (mut chunks, mut wire) = (Chunks::default(), Vec::new());
    frames.iter().for_each(|frame| frame.encode(&mut chunks));
    while !chunks.is_empty() {
        segment::pack_data(&mut chunks, segment_size, &mut wire);
    }
    wire
}

fn from_wire(wire: &[u8], read_size: usize) -> Result<Vec<Frame>, WireError> {
    let (mut input, mut reader, mut frames) =
        (BytesMut::new(), FrameReader::new(1 << 20), Vec::new());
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
fn frames_have_the_documented_encoding() {
    for (frame, expected) in specimens() {
        let expected = expected.replace(' ', "");
        let mut wire = Vec::new();
        segment::write_clear(&frame, &mut wire);
        assert_eq!(
            hex::encode(&wire),
            format!("584d5148{:08x}01{expected}", 1 + expected.len() / 2)
        );
        assert_eq!(from_wire(&wire, 1), Ok(vec![frame]));
    }
    assert_eq!(Hello::decode(&hello().encode()), Ok(hello()));
}

#[test]
fn lengths_are_refused_before_their_bytes_arrive() {
    let too_long = |wire: &[u8]| matches!(from_wire(wire, 64), Err(WireError::TooLong { .. }));
    assert!(too_long(b"XMQD\xff\xff\xff\xff"));
    assert!(too_long(b"XMQD\0\0\0\x06\x01\x06\xff\xff\xff\xff"));
    assert!(too_long(b"XMQH\0\0\0\x06\x01\x01\x00\x02\x00\x00"));
}

#[test]
fn only_optional_frames_may_be_unknown() {
    assert_eq!(from_wire(b"XMQD\0\0\0\x07\x01\x80\0\0\0\x01\xff", 64), Ok(vec![]));
    assert!(from_wire(b"XMQD\0\0\0\x06\x01\x7f\0\0\0\0", 64).is_err());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn frames_survive_any_cut_into_segments_and_reads(
        sizes in prop::collection::vec(0..5000usize, 0..8),
        segment_size in 2..3000usize,
        read_size in 1..4000usize,
    ) {
        let mut frames: Vec<_> = sizes.iter().map(|&size| transfer(&vec![size as u8; size])).collect();
        frames.extend(specimens().into_iter().map(|(frame, _)| frame));
        prop_assert_eq!(from_wire(&to_wire(&frames, segment_size), read_size), Ok(frames));
    }

    #[test]
    fn an_altered_stream_is_refused_or_yields_sound_frames(at in any::<prop::sample::Index>(), byte: u8) {
        let frames: Vec<_> = specimens().into_iter().map(|(frame, _)| frame).collect();
        let mut wire = to_wire(&frames, 100);
        *at.get_mut(&mut wire) = byte;
        if let Ok(frames) = from_wire(&wire, 50) {
            prop_assert_eq!(from_wire(&to_wire(&frames, 100), 50), Ok(frames));
        }
    }
}

#[test]
fn an_optional_frame_is_skipped_in_the_handshake_too() {
    let mut wire = b"XMQH\0\0\0\x06\x01\xc8\0\0\0\0".to_vec();
    segment::write_clear(&Frame::Accept, &mut wire);
    assert_eq!(from_wire(&wire, 64), Ok(vec![Frame::Accept]));
}

#[test]
fn a_message_keeps_no_padding_alive() {
    use crate::message::fields::WriteFields;
    for body in [1, 100_000] {
        let mut fields = Vec::new();
        fields.field(1, [0; 16]);
        fields.field(3, []);
        fields.field(4, Content::new(&Default::default(), &vec![0; body]).unwrap().encoded());
        fields.field(99, vec![0; 1 << 20]);
        let raw = RawFrame { kind: 6, fields: fields.into() };
        let frame = Frame::decode(&raw).unwrap();
        assert!(frame.is_some() && raw.fields.is_unique());
    }
}
