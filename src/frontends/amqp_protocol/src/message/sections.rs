//! The sections that a message is made of.

use xmitq_core::message::amqp::{Invalid, Item, code, read_value, write_map};
use xmitq_core::message::{MAX_PROPERTIES, Value};

const MAX_BODY_SECTIONS: usize = 10_000;

/// In the order in which they come, each as its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Kind {
    Header = 0x70,
    DeliveryAnnotations,
    Annotations,
    Properties,
    Application,
    Data,
    Sequence,
    Value,
    Footer,
}

/// Each with its symbolic descriptor, and the type that it holds if that is fixed.
const KINDS: [(Kind, &str, Option<u8>); 9] = [
    (Kind::Header, "amqp:header:list", Some(code::LIST)),
    (Kind::DeliveryAnnotations, "amqp:delivery-annotations:map", Some(code::MAP)),
    (Kind::Annotations, "amqp:message-annotations:map", Some(code::MAP)),
    (Kind::Properties, "amqp:properties:list", Some(code::LIST)),
    (Kind::Application, "amqp:application-properties:map", Some(code::MAP)),
    (Kind::Data, "amqp:data:binary", Some(code::BINARY)),
    (Kind::Sequence, "amqp:amqp-sequence:list", Some(code::LIST)),
    (Kind::Value, "amqp:amqp-value:*", None),
    (Kind::Footer, "amqp:footer:map", Some(code::MAP)),
];

impl Kind {
    pub fn is_body(self) -> bool {
        matches!(self, Self::Data | Self::Sequence | Self::Value)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend([code::DESCRIBED, 0x53, self as u8]);
    }

    fn may_follow(self, last: Self) -> bool {
        match self.is_body() && last.is_body() {
            true => self == last && self != Self::Value,
            false => self > last,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub kind: Kind,
    /// All of it.
    pub bytes: &'a [u8],
    pub value: Item<'a>,
    /// The end of `bytes`, after the descriptor.
    pub encoded: &'a [u8],
}

impl<'a> Section<'a> {
    fn take(input: &mut &'a [u8]) -> Result<Self, Invalid> {
        let (start, section) = (*input, Item::take_checked(input)?);
        let bytes = &start[..start.len() - input.len()];
        if section.code != code::DESCRIBED {
            return Err(Invalid::Shape("it has a value outside any section"));
        }
        let mut encoded = section.data;
        let (descriptor, value) =
            (read_value(Item::take(&mut encoded)?), Item::take(&mut { encoded })?);
        let is_it = |(kind, name, _): &&(Kind, &str, _)| match &descriptor {
            Value::String(text) => text == name,
            number => *number == Value::U64(*kind as u64),
        };
        match KINDS.iter().find(is_it) {
            None => Err(Invalid::Shape("it has a section of an unknown kind")),
            Some(&(_, _, Some(held))) if !value.is(held) && value != Item::NULL => {
                Err(Invalid::Shape("a section holds a value of the wrong type"))
            }
            Some(&(kind, ..)) => Ok(Self { kind, bytes, value, encoded }),
        }
    }

    /// If the bytes are one section, of this kind.
    pub fn only(kind: Kind, mut bytes: &'a [u8]) -> Option<Self> {
        Self::take(&mut bytes).ok().filter(|it| it.kind == kind && bytes.is_empty())
    }
}

pub struct Sections<'a>(Vec<Section<'a>>);

impl<'a> Sections<'a> {
    pub fn split(mut bytes: &'a [u8]) -> Result<Self, Invalid> {
        let mut all = Vec::<Section>::with_capacity(5);
        while !bytes.is_empty() {
            let section = Section::take(&mut bytes)?;
            if all.last().is_some_and(|last| !section.kind.may_follow(last.kind)) {
                return Err(Invalid::Shape("its sections are out of order, or one is repeated"));
            }
            if all.len() == MAX_BODY_SECTIONS {
                return Err(Invalid::Shape("it has over 10,000 sections, which is the limit"));
            }
            all.push(section);
        }
        Ok(Self(all))
    }

    pub fn get(&self, kind: Kind) -> Option<Section<'a>> {
        self.0.iter().find(|section| section.kind == kind).copied()
    }

    pub fn bytes(&self, kind: Kind) -> &'a [u8] {
        self.get(kind).map_or(&[], |section| section.bytes)
    }

    /// Null if there is no such section, which has no items.
    pub fn value(&self, kind: Kind) -> Item<'a> {
        self.get(kind).map_or(Item::NULL, |section| section.value)
    }

    pub fn body(&self) -> impl Iterator<Item = &Section<'a>> {
        self.0.iter().filter(|section| section.kind.is_body())
    }

    pub fn is_all_body(&self) -> bool {
        self.body().count() == self.0.len()
    }

    /// Of what comes before the bare message.
    #[cfg(any(test, feature = "testing"))]
    pub fn annotated_len(&self) -> usize {
        self.0.iter().filter(|it| it.kind < Kind::Properties).map(|it| it.bytes.len()).sum()
    }

    /// The encoded value of a body that is one value.
    pub fn command(&self) -> Option<&'a [u8]> {
        self.get(Kind::Value).map(|section| section.encoded)
    }
}

/// The first fields of a list. Those that it lacks are null.
pub fn fields<const N: usize>(list: Item) -> [Item; N] {
    let mut items = list.items();
    std::array::from_fn(|_| items.next().unwrap_or(Item::NULL))
}

/// At most one more than a message may have, so that too many are refused.
pub fn read_application(map: Item) -> Result<Vec<(String, Value)>, Invalid> {
    let property = |(name, value): (Item, Item)| {
        let name = name.text().ok_or(Invalid::Shape("the name of a property is not a string"))?;
        Ok((name.into(), read_value(value)))
    };
    map.pairs().take(MAX_PROPERTIES + 1).map(property).collect()
}

/// Nothing if there are none.
pub fn write_application(properties: &[(String, Value)]) -> Vec<u8> {
    let mut out = Vec::new();
    if !properties.is_empty() {
        Kind::Application.write(&mut out);
        write_map(properties, &mut out);
    }
    out
}
