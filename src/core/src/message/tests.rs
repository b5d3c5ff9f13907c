//! Tests of the encoding of messages, and of names and patterns.

use super::fields::{Malformed, WriteFields};
use super::fuzz::{every_header, full_envelope};
use super::*;
use bytes::Bytes;
use proptest::prelude::*;
use xmitq_testing::seeded;

fn bytes() -> impl Strategy<Value = Bytes> {
    any::<Vec<u8>>().prop_map(Bytes::from)
}

fn value() -> impl Strategy<Value = Value> {
    prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i8>().prop_map(Value::I8),
        any::<i16>().prop_map(Value::I16),
        any::<i32>().prop_map(Value::I32),
        any::<i64>().prop_map(Value::I64),
        any::<u8>().prop_map(Value::U8),
        any::<u16>().prop_map(Value::U16),
        any::<u32>().prop_map(Value::U32),
        any::<u64>().prop_map(Value::U64),
        any::<f32>().prop_map(Value::F32),
        any::<f64>().prop_map(Value::F64),
        any::<String>().prop_map(Value::String),
        bytes().prop_map(Value::Bytes),
        any::<u128>().prop_map(|v| Value::Uuid(uuid::Uuid::from_u128(v))),
        any::<i64>().prop_map(Value::Timestamp),
        (16u8.., bytes()).prop_map(|(kind, data)| Value::Other(kind, data)),
    ]
}

/// Stores and partners hold these bytes, so they may never change meaning.
#[test]
fn content_has_the_documented_encoding() {
    let expected = concat!(
        "02110e00000000000000000000000000000001",
        "03020c63",
        "0909090000000000000007",
        "040109050101060174070352404108035140420a000b01010c0201000d020103",
        "0e08010170020303fffe",
        "0f0101100a746578742f706c61696e11054d5153545212057574662d38",
        "130175140200ff1501691604756e697817016118060100000000001901",
        "6f1a03612f621b01631c01051d02010001026869",
    );
    let content = Content::new(&every_header(), b"hi").unwrap();
    assert_eq!(hex::encode(content.encoded()), expected);
    let read = Content::decode(hex::decode(expected).unwrap().into()).unwrap();
    assert_eq!((read.headers(), read.body()), (every_header(), &b"hi"[..]));
}

#[test]
fn envelope_has_the_documented_encoding() {
    let envelope = full_envelope();
    let expected = "01035140420201010301020401030501040601410707746f6f5f626967080164090143\
                    0a01650b01010c01750d01050e01010f0101100141130101\
                    14140505050505050505050505050505050506060606150175160142";
    assert_eq!(hex::encode(envelope.encode()), expected);
    assert_eq!(Envelope::decode(&hex::decode(expected).unwrap().into()), Ok(envelope));
}

#[test]
fn unknown_fields_survive_a_rewrite() {
    let mut later = Vec::new();
    later.field(900, b"from a later version");
    let holds_later = |bytes: &[u8]| bytes.windows(later.len()).any(|part| part == later);

    let mut envelope = Envelope::decode(&later.clone().into()).unwrap();
    envelope.hops += 1;
    assert!(holds_later(&envelope.encode()));

    let encoded = [&later, &Content::new(&every_header(), b"x").unwrap().encoded()[..]].concat();
    let mut headers = Content::decode(encoded.into()).unwrap().headers();
    headers.set_property("added".into(), Value::Null);
    assert!(holds_later(Content::new(&headers, b"y").unwrap().encoded()));
}

#[test]
fn headers_over_the_limit_are_refused_both_ways() {
    let long = "x".repeat(MAX_HEADERS);
    let headers = Headers { message_type: Some(long.clone()), ..Default::default() };
    assert!(matches!(Content::new(&headers, b""), Err(Oversized::Headers(_))));

    let mut encoded = Vec::new();
    encoded.field(6, long);
    encoded.field(1, b"");
    assert_eq!(Content::decode(encoded.into()), Err(Malformed::TooLong("header part")));
}

#[test]
fn properties_over_the_limit_are_refused_both_ways() {
    let with = |count| Headers {
        properties: vec![("p".into(), Value::Null); count],
        ..Default::default()
    };
    let most = Content::new(&with(content::MAX_PROPERTIES), b"").unwrap().into_encoded();
    assert!(Content::decode(most.clone()).is_ok());
    assert_eq!(Content::new(&with(1001), b""), Err(Oversized::Properties(1001)));

    let mut encoded = Vec::new();
    with(1).write(&mut encoded);
    encoded.extend_from_slice(&most);
    assert_eq!(Content::decode(encoded.into()), Err(Malformed::TooMany("properties", 1000)));
}

#[test]
fn names_follow_the_rules() {
    assert!("a.Z_9/%-".parse::<Name>().is_ok());
    assert!("Q".repeat(48).parse::<Name>().is_ok());
    for bad in ["", "a b", "é", "A@B", &"Q".repeat(49)] {
        assert!(bad.parse::<Name>().is_err(), "{bad}");
    }
    for bad in ["Q@", "@M", "Q@M@N"] {
        assert!(bad.parse::<Address>().is_err(), "{bad}");
    }
}

#[test]
fn control_characters_are_escaped() {
    assert_eq!(text::printable("é\n\x1b[2J\u{202e}"), "é\\n\\u{1b}[2J\\u{202e}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn properties_keep_order_and_type(
        properties in prop::collection::vec((any::<String>(), value()), 0..8),
        body in bytes(),
    ) {
        let headers = Headers { properties, ..every_header() };
        let read = Content::decode(Content::new(&headers, &body).unwrap().encoded().clone()).unwrap();
        prop_assert_eq!(read.headers(), headers);
        prop_assert_eq!(read.body(), &body[..]);
    }
}

#[test]
fn a_star_stands_for_any_run_and_a_bare_name_is_local() {
    let cases = [
        ("SHOP*", "SHOP", true),
        ("SHOP*", "SHOP12@HERE", true),
        ("SHOP*", "SHOP12@FAR", false),
        ("SHOP", "SHOP1", false),
        ("A*B*A", "ABA", true),
        ("AB*BA", "ABA", false),
        ("*", "Q@FAR", false),
        ("*@FAR", "Q@FAR", true),
        ("*@FAR", "Q", false),
        ("Q@*", "Q", true),
        ("q", "Q", false),
    ];
    for (pattern, address, expected) in cases {
        let matches = (pattern.parse::<AddressPattern>().unwrap())
            .matches(&address.parse().unwrap(), &"HERE".parse().unwrap());
        assert_eq!(matches, expected, "{pattern} on {address}");
    }
}

#[test]
fn context_that_is_not_text_is_refused_though_it_is_not_kept() {
    for tag in [19, 21, 22, 23, 25] {
        let mut encoded = Vec::new();
        encoded.field(tag, [0xff]);
        encoded.field(1, []);
        assert_eq!(Content::decode(encoded.into()), Err(fields::Malformed::Invalid(tag)));
    }
}

#[test]
fn no_member_can_be_named_so_as_to_share_the_queue_of_another() {
    let long: Name = "WAREHOUSE.NORTH.EAST.LONDON.BRANCH01".parse().unwrap();
    let queue = long.cluster_queue();
    let twin: Name = queue.as_str().strip_prefix("SYSTEM.CLUSTER.").unwrap().parse().unwrap();
    assert_eq!(queue.as_str().len(), 48);
    assert_ne!(twin.cluster_queue(), queue);
}
