use super::{DecodedMessage, Sections, encode};
use proptest::prelude::*;
use proptest::sample::select;
use xmitq_core::message::amqp::code;
use xmitq_core::message::{Body, BodyKind, Content, Envelope, Headers, Message, Value};
use xmitq_testing::seeded;

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex.replace(' ', "")).unwrap()
}

fn stored(hex: &str) -> Content {
    DecodedMessage::decode(&bytes(hex)).unwrap().into_content().unwrap()
}

/// Returns the bare message and the footer that a consumer is sent, in hex.
fn sent(headers: &Headers, body: &[u8]) -> String {
    let message =
        Message { envelope: Envelope::default(), content: Content::new(headers, body).unwrap() };
    let written = encode(&message, None, 0);
    hex::encode(&written[Sections::split(&written).unwrap().bare_message_offset()..])
}

/// Encodes a value of variable size, in its long form or, if it fits, in its short form.
fn sized(short: u8, is_long: bool, count: Option<usize>, data: &[u8]) -> Vec<u8> {
    let (code, skipped) =
        if is_long || data.len() > 250 { (short | code::LONG, 0) } else { (short, 3) };
    let number = |n: usize| (n as u32).to_be_bytes()[skipped..].to_vec();
    let count = count.map(number).unwrap_or_default();
    [vec![code], number(count.len() + data.len()), count, data.to_vec()].concat()
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    (select(&[code::STRING, code::SYMBOL][..]), any::<bool>(), "[a-zA-Z@:/ ]{0,6}")
        .prop_map(|(code, is_long, text)| sized(code, is_long, None, text.as_bytes()))
}

fn list(of: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (any::<bool>(), prop::collection::vec(of, 0..14))
        .prop_map(|(is_long, items)| sized(code::LIST, is_long, Some(items.len()), &items.concat()))
}

fn map(of: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let pair = (text(), of).prop_map(|(key, value)| [key, value].concat());
    (any::<bool>(), prop::collection::vec(pair, 0..4)).prop_map(|(is_long, pairs)| {
        sized(code::MAP, is_long, Some(pairs.len() * 2), &pairs.concat())
    })
}

fn binary() -> impl Strategy<Value = Vec<u8>> {
    any::<(bool, Vec<u8>)>().prop_map(|(is_long, data)| sized(code::BINARY, is_long, None, &data))
}

/// Generates every type, in each of its encodings.
fn value() -> BoxedStrategy<Vec<u8>> {
    let widths = [
        (0x40u8, 0x45, 0),
        (0x50, 0x56, 1),
        (0x60, 0x61, 2),
        (0x70, 0x74, 4),
        (0x80, 0x84, 8),
        (0x94, 0x94, 16),
        (0x98, 0x98, 16),
    ];
    let fixed = select(widths.to_vec()).prop_flat_map(|(first, last, width)| {
        (first..=last, prop::collection::vec(any::<u8>(), width))
    });
    let simple =
        prop_oneof![fixed.prop_map(|(code, data)| [vec![code], data].concat()), text(), binary()];
    let described = |(descriptor, value)| [vec![code::DESCRIBED], descriptor, value].concat();
    simple
        .prop_recursive(2, 8, 4, move |inner| {
            prop_oneof![
                list(inner.clone()),
                map(inner.clone()),
                (text(), inner).prop_map(described)
            ]
        })
        .boxed()
}

fn sections(
    kind: u8,
    max_count: usize,
    of: impl Strategy<Value = Vec<u8>>,
) -> impl Strategy<Value = Vec<u8>> {
    let descriptor = select(vec![vec![0, 0x53, kind], vec![0, 0x80, 0, 0, 0, 0, 0, 0, 0, kind]]);
    prop::collection::vec((descriptor, of).prop_map(|(a, b)| [a, b].concat()), 0..=max_count)
        .prop_map(|all| all.concat())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_bare_message_comes_out_byte_for_byte(
        annotated in (sections(0x70, 1, list(value())), sections(0x72, 1, map(value()))),
        properties in (sections(0x73, 1, list(value())), sections(0x74, 1, map(value()))),
        body in prop_oneof![sections(0x75, 3, binary()), sections(0x76, 3, list(value())), sections(0x77, 1, value())],
        footer in sections(0x78, 1, map(value())),
    ) {
        let bare = hex::encode([properties.0, properties.1, body, footer].concat());
        let content = stored(&(hex::encode([annotated.0, annotated.1].concat()) + &bare));
        prop_assert_eq!(sent(&content.headers(), content.body()), bare);
    }

    #[test]
    fn whatever_a_partner_has_made_of_a_message_it_is_sent_well_formed(
        damage in any::<[u8; 2]>(), kind in 0..8u32, body in prop_oneof![value(), any::<Vec<u8>>()], raw in any::<Vec<u8>>(),
    ) {
        let mut headers = stored("005373c003015307 005377a10168 005378c10100").headers();
        let mut amqp = headers.amqp.unwrap().to_vec();
        let at = usize::from(damage[0]) % amqp.len();
        amqp[at] = damage[1];
        headers.amqp = Some(amqp.into());
        headers.body_kind = BodyKind(kind);
        headers.properties.push(("p".into(), Value::Other(16, raw.into())));
        prop_assert!(DecodedMessage::decode(&bytes(&sent(&headers, &body))).is_ok());
    }
}

#[test]
fn each_body_is_stored_as_what_it_is() {
    let latin = format!("005373c01f07 404040404040 a316{}", hex::encode("text/x; charset=latin1"));
    for (hex, body) in [
        ("", Body::Empty),
        ("005377 40", Body::Empty),
        ("005377 a1026869", "hi".into()),
        ("005375 a00168 005375 a00169", b"hi".to_vec().into()),
        ("005376 c0020141 005376 c0020142", Body::Stream(vec![true.into(), false.into()])),
        ("005377 c10602 a3016b 5407", Body::Map(vec![("k".into(), 7.into())])),
    ] {
        let content = stored(hex);
        assert_eq!(Body::from_content(&content, &content.headers()), body, "{hex}");
    }
    let headers = stored(&format!("{latin} 005375 a001e9")).headers();
    assert_eq!(
        (headers.body_kind, headers.charset.as_deref()),
        (BodyKind::TEXT, Some("ISO-8859-1"))
    );
}

#[test]
fn what_an_exit_changes_is_sent_and_the_rest_stays() {
    let properties = "005373 c00a04 5307 40 a10151 a10173";
    let application = "005374 c10702 a10170 a30171";
    let content = stored(&format!("{properties} {application} 005377 b10000000168"));
    let expect = |change: fn(&mut Headers), body: &[u8], parts: [&str; 3]| {
        let mut headers = content.headers();
        change(&mut headers);
        assert_eq!(sent(&headers, body), parts.concat().replace(' ', ""));
    };
    expect(|_| {}, b"H", [properties, application, "005377 b10000000148"]);
    expect(|_| {}, b"hi", [properties, application, "005377 a1026869"]);
    expect(
        |headers| headers.body_kind = BodyKind::BYTES,
        b"h",
        [properties, application, "005375 a00168"],
    );
    expect(|headers| headers.properties.clear(), b"h", [properties, "", "005377 b10000000168"]);
    let changed = "005373 c0150d 5307 40 a10151 a10174 a10152 4040404040404040";
    let change = |headers: &mut Headers| {
        headers.message_type = Some("t".into());
        headers.reply_to = "R".parse().ok();
    };
    expect(change, b"h", [changed, application, "005377 b10000000168"]);
}

#[test]
fn text_in_another_character_set_says_so() {
    let headers =
        Headers { body_kind: BodyKind::TEXT, charset: Some("IBM037".into()), ..Headers::default() };
    let sent = sent(&headers, &[0xc1]);
    assert!(
        sent.contains(&hex::encode("text/plain; charset=IBM037")) && sent.ends_with("005375a001c1")
    );
}

#[test]
fn sections_out_of_place_are_refused() {
    for hex in [
        "40",
        "005379 40",
        "005375 a100",
        "005377 40 005377 40",
        "005375 a000 005376 45",
        "005375 a000 005373 45",
        "005374 c103024040",
    ] {
        assert!(DecodedMessage::decode(&bytes(hex)).is_err(), "{hex}");
    }
}
