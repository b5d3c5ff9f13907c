//! Splitting a message into its sections, and reading the values in them.

use xmitq_core::message::amqp::{Invalid, Item, code, read_value, write_map};
use xmitq_core::message::{MAX_PROPERTIES, Value};

const MAX_SECTIONS: usize = 10_000;
/// AMQP's type code for an unsigned long that is written in one byte.
const SMALL_ULONG: u8 = 0x53;

/// The kinds are in the order in which sections must come. Each has its descriptor as its value.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum SectionKind {
    Header = 0x70,
    DeliveryAnnotations,
    MessageAnnotations,
    Properties,
    ApplicationProperties,
    Data,
    AmqpSequence,
    AmqpValue,
    Footer,
}

/// Lists each kind with its symbolic descriptor, and with the type of its value if that is fixed.
const KINDS: [(SectionKind, &str, Option<u8>); 9] = [
    (SectionKind::Header, "amqp:header:list", Some(code::LIST)),
    (SectionKind::DeliveryAnnotations, "amqp:delivery-annotations:map", Some(code::MAP)),
    (SectionKind::MessageAnnotations, "amqp:message-annotations:map", Some(code::MAP)),
    (SectionKind::Properties, "amqp:properties:list", Some(code::LIST)),
    (SectionKind::ApplicationProperties, "amqp:application-properties:map", Some(code::MAP)),
    (SectionKind::Data, "amqp:data:binary", Some(code::BINARY)),
    (SectionKind::AmqpSequence, "amqp:amqp-sequence:list", Some(code::LIST)),
    (SectionKind::AmqpValue, "amqp:amqp-value:*", None),
    (SectionKind::Footer, "amqp:footer:map", Some(code::MAP)),
];

impl SectionKind {
    pub fn is_body(self) -> bool {
        matches!(self, Self::Data | Self::AmqpSequence | Self::AmqpValue)
    }

    pub fn write_descriptor(self, out: &mut Vec<u8>) {
        out.extend([code::DESCRIBED, SMALL_ULONG, self as u8]);
    }

    /// Only `data` and `amqp-sequence` may be repeated, and a body has sections of one kind.
    fn may_follow(self, previous: Self) -> bool {
        if self.is_body() && previous.is_body() {
            self == previous && self != Self::AmqpValue
        } else {
            self > previous
        }
    }
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub kind: SectionKind,
    /// These are the bytes of the whole section.
    pub bytes: &'a [u8],
    pub value: Item<'a>,
    /// This is the part of `bytes` that follows the descriptor.
    pub encoded_value: &'a [u8],
}

impl<'a> Section<'a> {
    fn take(input: &mut &'a [u8]) -> Result<Self, Invalid> {
        let start = *input;
        let section = Item::take_checked(input)?;
        let bytes = &start[..start.len() - input.len()];
        if section.code != code::DESCRIBED {
            return Err(Invalid::Structure("the message has a value outside any section"));
        }
        let mut rest = section.data;
        let descriptor = read_value(Item::take(&mut rest)?);
        let encoded_value = rest;
        let value = Item::take(&mut rest)?;
        let known = KINDS.iter().find(|(kind, name, _)| match &descriptor {
            Value::String(text) => text == name,
            number => *number == Value::U64(*kind as u64),
        });
        let Some(&(kind, _, value_type)) = known else {
            return Err(Invalid::Structure("the message has a section of an unknown type"));
        };
        if value != Item::NULL && value_type.is_some_and(|code| !value.is(code)) {
            return Err(Invalid::Structure("a section contains a value of the wrong type"));
        }
        Ok(Self { kind, bytes, value, encoded_value })
    }

    /// Returns the section if the bytes are exactly one section of this kind.
    pub fn only(kind: SectionKind, mut bytes: &'a [u8]) -> Option<Self> {
        let section = Self::take(&mut bytes).ok()?;
        (section.kind == kind && bytes.is_empty()).then_some(section)
    }
}

/// The sections of one message, which are known to be in a valid order.
pub struct Sections<'a>(Vec<Section<'a>>);

impl<'a> Sections<'a> {
    pub fn split(mut bytes: &'a [u8]) -> Result<Self, Invalid> {
        let mut sections = Vec::<Section>::with_capacity(5);
        while !bytes.is_empty() {
            let section = Section::take(&mut bytes)?;
            if sections.last().is_some_and(|last| !section.kind.may_follow(last.kind)) {
                return Err(Invalid::Structure(
                    "the message's sections are out of order, or a section is repeated",
                ));
            }
            if sections.len() == MAX_SECTIONS {
                return Err(Invalid::Structure(
                    "the message has more than 10,000 sections, which is the limit",
                ));
            }
            sections.push(section);
        }
        Ok(Self(sections))
    }

    fn get(&self, kind: SectionKind) -> Option<Section<'a>> {
        self.0.iter().find(|section| section.kind == kind).copied()
    }

    pub fn bytes(&self, kind: SectionKind) -> &'a [u8] {
        self.get(kind).map_or(&[], |section| section.bytes)
    }

    /// Returns null for a missing section. That reads like an empty list or map.
    pub fn value(&self, kind: SectionKind) -> Item<'a> {
        self.get(kind).map_or(Item::NULL, |section| section.value)
    }

    pub fn body(&self) -> impl Iterator<Item = &Section<'a>> {
        self.0.iter().filter(|section| section.kind.is_body())
    }

    pub fn is_all_body(&self) -> bool {
        self.0.iter().all(|section| section.kind.is_body())
    }

    /// Returns where the bare message starts. That is the part which AMQP forbids changing.
    #[cfg(any(test, feature = "testing"))]
    pub fn bare_message_offset(&self) -> usize {
        let before = self.0.iter().filter(|section| section.kind < SectionKind::Properties);
        before.map(|section| section.bytes.len()).sum()
    }

    /// Returns the encoded value of a body that is an `amqp-value` section.
    pub fn encoded_amqp_value(&self) -> Option<&'a [u8]> {
        self.get(SectionKind::AmqpValue).map(|section| section.encoded_value)
    }
}

/// Returns the first `N` fields of a list. Missing fields are null.
pub fn list_fields<const N: usize>(list: Item) -> [Item; N] {
    let mut items = list.items();
    std::array::from_fn(|_| items.next().unwrap_or(Item::NULL))
}

/// Reads an integer of any type, or a timestamp, unless it is negative.
pub fn read_unsigned(item: Item) -> Option<u64> {
    match read_value(item) {
        Value::U8(n) => Some(n.into()),
        Value::U16(n) => Some(n.into()),
        Value::U32(n) => Some(n.into()),
        Value::U64(n) => Some(n),
        Value::I8(n) => n.try_into().ok(),
        Value::I16(n) => n.try_into().ok(),
        Value::I32(n) => n.try_into().ok(),
        Value::I64(n) | Value::Timestamp(n) => n.try_into().ok(),
        _ => None,
    }
}

/// Reads a time or a duration. Some clients write 0 for one that is not set.
pub fn read_milliseconds(item: Item) -> Option<u64> {
    read_unsigned(item).filter(|&milliseconds| milliseconds > 0)
}

/// Reads the application properties. It stops at one more than `MAX_PROPERTIES`, which is enough
/// for the message to be refused.
pub fn read_application_properties(map: Item) -> Result<Vec<(String, Value)>, Invalid> {
    let mut properties = Vec::new();
    for (name, value) in map.pairs().take(MAX_PROPERTIES + 1) {
        let name = name
            .text()
            .ok_or(Invalid::Structure("the name of an application property is not a string"))?;
        properties.push((name.into(), read_value(value)));
    }
    Ok(properties)
}

/// Returns the `application-properties` section, or no bytes if there are no properties.
pub fn encode_application_properties(properties: &[(String, Value)]) -> Vec<u8> {
    let mut out = Vec::new();
    if !properties.is_empty() {
        SectionKind::ApplicationProperties.write_descriptor(&mut out);
        write_map(properties, &mut out);
    }
    out
}
