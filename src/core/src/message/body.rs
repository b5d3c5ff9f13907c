//! Converts the six kinds of body that JMS has to and from the bytes that an agent carries.

use super::amqp::{Item, code, read_value, write_list, write_map};
use super::{BodyKind, Content, Headers, Value};
use bytes::Bytes;
use std::borrow::Cow;

/// The most values that a map or a stream may have.
pub const MAX_VALUES: usize = 100_000;

/// The payload of a message, which is one of the six kinds that JMS has.
///
/// A `&str` or a `String` converts into [`Body::Text`], and a `Vec<u8>` into [`Body::Bytes`].
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Body {
    /// The message has only headers and properties.
    #[default]
    Empty,
    /// Text, which travels as UTF-8.
    Text(String),
    /// Uninterpreted bytes. A body of another kind also arrives as this if it cannot be decoded,
    /// such as text in a character set other than UTF-8.
    Bytes(Bytes),
    /// Up to 100,000 named values, which keep their order. JMS calls this a `MapMessage`.
    Map(Vec<(String, Value)>),
    /// A sequence of up to 100,000 values. JMS calls this a `StreamMessage`.
    Stream(Vec<Value>),
    /// A serialised object, such as that of a JMS `ObjectMessage`. xmitq never looks inside it.
    Object(Bytes),
}

impl Body {
    /// Returns the kind and the bytes of the body, or `None` if it has too many values.
    #[doc(hidden)]
    pub fn encode(&self) -> Option<(BodyKind, Cow<'_, [u8]>)> {
        let mut out = Vec::new();
        Some(match self {
            Self::Empty => (BodyKind::EMPTY, out.into()),
            Self::Text(text) => (BodyKind::TEXT, text.as_bytes().into()),
            Self::Bytes(bytes) => (BodyKind::BYTES, bytes[..].into()),
            Self::Object(bytes) => (BodyKind::OBJECT, bytes[..].into()),
            Self::Map(items) if items.len() <= MAX_VALUES => {
                write_map(items, &mut out);
                (BodyKind::MAP, out.into())
            }
            Self::Stream(values) if values.len() <= MAX_VALUES => {
                write_list(values, &mut out);
                (BodyKind::STREAM, out.into())
            }
            Self::Map(_) | Self::Stream(_) => return None,
        })
    }

    /// Decodes the body of `content`, as its headers describe it.
    #[doc(hidden)]
    pub fn from_content(content: &Content, headers: &Headers) -> Self {
        let bytes = content.encoded().slice_ref(content.body());
        let is_utf8 =
            headers.charset.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("UTF-8"));
        let decoded = match headers.body_kind {
            BodyKind::EMPTY if bytes.is_empty() => Some(Self::Empty),
            BodyKind::TEXT if is_utf8 => str::from_utf8(&bytes).ok().map(Self::from),
            BodyKind::OBJECT => Some(Self::Object(bytes.clone())),
            BodyKind::MAP => read_map(&bytes),
            BodyKind::STREAM => read_stream(&bytes),
            _ => None,
        };
        decoded.unwrap_or(Self::Bytes(bytes))
    }
}

fn read_map(bytes: &[u8]) -> Option<Body> {
    let pairs = Item::only(bytes).filter(|map| map.is(code::MAP))?.pairs().take(MAX_VALUES + 1);
    let items: Vec<_> = pairs
        .map(|(name, item)| Some((name.text()?.into(), read_value(item))))
        .collect::<Option<_>>()?;
    (items.len() <= MAX_VALUES).then_some(Body::Map(items))
}

/// Reads a stream, which may be several lists, one after another.
fn read_stream(mut bytes: &[u8]) -> Option<Body> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let list = Item::take_checked(&mut bytes).ok().filter(|list| list.is(code::LIST))?;
        values.extend(list.items().take(MAX_VALUES + 1 - values.len()).map(read_value));
    }
    (values.len() <= MAX_VALUES).then_some(Body::Stream(values))
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}
