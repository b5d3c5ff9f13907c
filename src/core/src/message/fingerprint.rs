//! A digest of what a message says, which tells a retry from a different message under the same
//! dedupe key. Stores keep these digests, so the way that they are computed must not change.

use super::amqp::{Item, code};
use super::fields::WriteFields;
use super::{BodyKind, Content, DedupeKey};
use ring::digest::{Context, Digest, SHA256};

/// Tracing libraries set these properties again on each attempt. The names are in lower case
/// without separators, and each also matches longer names that begin with it.
const TRACE_PROPERTIES: [&str; 19] = [
    "traceparent",
    "tracestate",
    "xb3",
    "ubertraceid",
    "uberctx",
    "ottracer",
    "diagnosticid",
    "xamzntraceid",
    "awstraceheader",
    "xcloudtracecontext",
    "grpctracebin",
    "xdatadog",
    "xinstana",
    "xdynatrace",
    "dtdtracetaginfo",
    "elasticapmtraceparent",
    "singularityheader",
    "sentrytrace",
    "newrelic",
];
/// These are too short to match as prefixes.
const SHORT_TRACE_PROPERTIES: [&str; 4] = ["b3", "baggage", "sw8", "sw8correlation"];

/// Hashes the body, the type and the application properties. It omits ids, times and trace
/// properties, which may differ when a program retries the same put.
pub fn fingerprint(content: &Content) -> [u8; 16] {
    let headers = content.headers();
    let mut properties: Vec<_> = headers
        .properties
        .iter()
        .filter(|(name, _)| name != DedupeKey::PROPERTY && !is_trace_property(name))
        .collect();
    // Some clients, such as those in Go, write the entries of a map in a different order each time.
    properties.sort_by_key(|(name, _)| name);

    let mut metadata = Vec::new();
    metadata.optional(1, headers.message_type.as_ref());
    for (name, value) in properties {
        metadata.field(2, name);
        value.write(3, &mut metadata);
    }
    let is_structured =
        matches!(headers.body_kind, BodyKind::MAP | BodyKind::STREAM | BodyKind::VALUE);
    let structure = is_structured.then(|| Item::only(content.body())).flatten();
    metadata.number(4, structure.is_some());

    let mut hash = Context::new(&SHA256);
    hash.update(&metadata);
    match structure {
        Some(item) => hash_item(item, &mut hash),
        None => hash.update(content.body()),
    }
    let mut fingerprint = [0; 16];
    fingerprint.copy_from_slice(&hash.finish().as_ref()[..16]);
    fingerprint
}

fn is_trace_property(name: &str) -> bool {
    // JMS allows no hyphen in a name, so tracing libraries spell it out in one of these ways.
    let mut name = name.to_ascii_lowercase().replace("$dash$", "").replace("__dash__", "");
    name.retain(|c| c.is_ascii_alphanumeric());
    TRACE_PROPERTIES.iter().any(|prefix| name.starts_with(prefix))
        || SHORT_TRACE_PROPERTIES.contains(&name.as_str())
}

/// Hashes a value so that the order of a map's entries makes no difference. `Item::only` has
/// bounded the nesting.
fn hash_item(item: Item, hash: &mut Context) {
    if item.is(code::MAP) {
        let mut entries: Vec<_> = item.pairs().map(digest_of_entry).collect();
        entries.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        hash.update(&[code::MAP]);
        hash.update(&(entries.len() as u64).to_be_bytes());
        for entry in entries {
            hash.update(entry.as_ref());
        }
    } else if item.is(code::LIST) {
        hash.update(&[code::LIST]);
        hash.update(&(item.items().count() as u64).to_be_bytes());
        for element in item.items() {
            hash_item(element, hash);
        }
    } else {
        hash.update(&[item.code]);
        hash.update(&(item.data.len() as u64).to_be_bytes());
        hash.update(item.data);
    }
}

fn digest_of_entry((key, value): (Item, Item)) -> Digest {
    let mut hash = Context::new(&SHA256);
    hash_item(key, &mut hash);
    hash_item(value, &mut hash);
    hash.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Body, Headers, Id, Value};

    fn of(properties: &[(&str, i32)], body: Body) -> [u8; 16] {
        let (body_kind, body) = body.encode().unwrap();
        let properties = properties.iter().map(|&(name, n)| (name.into(), n.into())).collect();
        let id = Some(Id::Uuid(uuid::Uuid::new_v4()));
        let headers = Headers { id, properties, body_kind, ..Headers::default() };
        fingerprint(&Content::new(&headers, &body).unwrap())
    }

    #[test]
    fn a_retry_may_differ_in_ids_trace_properties_and_order() {
        let first = of(&[("a", 1), ("b", 2), ("traceparent", 1)], "pay".into());
        let traced = [("b", 2), ("a", 1), ("X-B3-SpanId", 7), ("uber_$dash$_trace_$dash$_id", 7)];
        assert_eq!(of(&traced, "pay".into()), first);
        assert_ne!(of(&[("a", 1), ("b", 3)], "pay".into()), first);
        assert_ne!(of(&[("a", 1), ("b", 2), ("baggage_tag", 1)], "pay".into()), first);
        assert_ne!(of(&[("a", 1), ("b", 2)], "Pay".into()), first);
    }

    #[test]
    fn the_order_of_a_map_does_not_count_and_that_of_a_stream_does() {
        let map = |entries: [(&str, i32); 2]| {
            of(&[], Body::Map(entries.map(|(key, n)| (key.into(), Value::from(n))).into()))
        };
        assert_eq!(map([("a", 1), ("b", 2)]), map([("b", 2), ("a", 1)]));
        assert_ne!(map([("a", 1), ("b", 2)]), map([("a", 2), ("b", 1)]));
        let stream = |values: [i32; 2]| of(&[], Body::Stream(values.map(Value::from).into()));
        assert_ne!(stream([1, 2]), stream([2, 1]));
    }
}
