//! Tests of the encoding of frames and segments.

use super::fuzz::{frames as specimens, from_wire, hello, to_wire, transfer};
use super::*;
use crate::message::Content;
use proptest::prelude::*;
use xmitq_testing::seeded;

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
fn a_notice_has_the_documented_encoding() {
    let fields = "010143 020101 031f 01014d 020102 030103 040102 0503683a31 060152 0709 010151 020104 030101";
    assert_eq!(hex::encode(fuzz::notice()), fields.replace(' ', ""));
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
        let frame = Frame::decode(&raw, &mut Default::default()).unwrap();
        assert!(frame.is_some() && raw.fields.is_unique());
    }
}
