//! Fuzzes the decoding of contents and envelopes. Whatever is accepted must mean the same once it
//! has been written again.

use super::{
    Body, BodyKind, Content, Context, DeadLetter, Envelope, Headers, Id, Reason, Retention, Stamp,
    Value,
};
use bytes::Bytes;

pub fn check(input: &[u8]) {
    let input = Bytes::copy_from_slice(input);
    if let Ok(envelope) = Envelope::decode(&input) {
        assert_eq!(Envelope::decode(&envelope.encode().into()), Ok(envelope));
    }
    let Ok(content) = Content::decode(input) else { return };
    let headers = content.headers();
    assert_eq!((content.lane(), content.report()), (headers.lane(), headers.report));
    // Whatever kind a body claims to be, reading it must not panic.
    for body_kind in [BodyKind::TEXT, BodyKind::MAP, BodyKind::STREAM] {
        Body::from_content(&content, &Headers { body_kind, ..Headers::default() });
    }
    // The contents are compared as bytes, because a property may be NaN.
    let Ok(written) = Content::new(&headers, content.body()) else { return };
    let read = Content::decode(written.encoded().clone()).unwrap();
    assert_eq!(Content::new(&read.headers(), read.body()), Ok(written));
    assert_eq!(read.body(), content.body());
}

/// Returns valid inputs for a fuzzer to start from.
pub fn specimens() -> Vec<Vec<u8>> {
    vec![
        Content::new(&every_header(), b"body").unwrap().encoded().to_vec(),
        full_envelope().encode(),
    ]
}

pub fn every_header() -> Headers {
    Headers {
        id: Some(Id::Uuid(uuid::Uuid::from_u128(1))),
        correlation_id: Some(Id::String("c".into())),
        priority: 9.try_into().unwrap(),
        persistent: true,
        message_type: Some("t".into()),
        reply_to: "R@A".parse().ok(),
        topic: "a/b".parse().ok(),
        reply_topic: "c".parse().ok(),
        addressed_to: "Q@B".parse().ok(),
        group: Some(Id::U64(7)),
        sequence: Some(0),
        last_in_group: true,
        report: 0x100,
        feedback: 259,
        properties: vec![("p".into(), Value::I16(-2))],
        body_kind: BodyKind::TEXT,
        content_type: Some("text/plain".into()),
        format: Some("MQSTR".into()),
        charset: Some("utf-8".into()),
        context: Context {
            user: Some("u".into()),
            accounting_token: Some(Bytes::from_static(&[0, 255])),
            identity_data: Some("i".into()),
            application_type: Some("unix".into()),
            application: Some("a".into()),
            put_time: Some(1 << 40),
            origin_data: Some("o".into()),
        },
        created: Some(5),
        amqp: Some(Bytes::from_static(&[1, 0])),
        unknown: Default::default(),
    }
}

pub fn full_envelope() -> Envelope {
    let why = Reason::TooBig.because("d");
    Envelope {
        retention: Retention::Asked,
        needs_author_permission: None,
        is_for_any_member: false,
        has_uncounted_delivery: true,
        stamp: Some(Stamp { group: [5; 16], token: [6; 4] }),
        published_at: vec!["A".parse().unwrap()],
        destination: "Q@B".parse().ok(),
        hops: 1,
        deliveries: 2,
        expiry: Some(3),
        delivery_time: Some(4),
        received_from: "A".parse().ok(),
        forwarded_for: vec!["B".parse().unwrap()],
        received_as: Some("u".into()),
        reports_barred: true,
        dead_letter: Some(Box::new(DeadLetter {
            why,
            channel: "C".parse().ok(),
            was_arriving: true,
            exits: vec!["e".into()],
            user: Some("u".into()),
            time: Some(5),
        })),
        unknown: Default::default(),
    }
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
