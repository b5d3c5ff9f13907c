//! Defines and encodes everything in a message's content but the body.

use super::fields::{self, Field, Malformed, Record, Unknown, WriteFields};
use super::{Address, Id, Lane, Topic, Value};
use bytes::Bytes;

pub(super) mod tag {
    pub const ID: u64 = 2;
    pub const CORRELATION_ID: u64 = 3;
    pub const PRIORITY: u64 = 4;
    pub const PERSISTENT: u64 = 5;
    pub const TYPE: u64 = 6;
    pub const REPLY_TO: u64 = 7;
    pub const ADDRESSED_TO: u64 = 8;
    pub const GROUP: u64 = 9;
    pub const SEQUENCE: u64 = 10;
    pub const LAST_IN_GROUP: u64 = 11;
    pub const REPORT: u64 = 12;
    pub const FEEDBACK: u64 = 13;
    pub const PROPERTY: u64 = 14;
    pub const BODY_KIND: u64 = 15;
    pub const CONTENT_TYPE: u64 = 16;
    pub const FORMAT: u64 = 17;
    pub const CHARSET: u64 = 18;
    pub const USER: u64 = 19;
    pub const ACCOUNTING_TOKEN: u64 = 20;
    pub const IDENTITY_DATA: u64 = 21;
    pub const APPLICATION_TYPE: u64 = 22;
    pub const APPLICATION: u64 = 23;
    pub const PUT_TIME: u64 = 24;
    pub const ORIGIN_DATA: u64 = 25;
    pub const TOPIC: u64 = 26;
    pub const REPLY_TOPIC: u64 = 27;
    pub const CREATED: u64 = 28;
    pub const AMQP: u64 = 29;

    pub const PROPERTY_NAME: u64 = 1;
    pub const PROPERTY_VALUE: u64 = 2;
}

/// A priority from 0 to 9. Messages with a higher one go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(u8);

impl Priority {
    pub const COUNT: usize = 10;
    pub const LOWEST: Self = Self(0);
    pub const HIGHEST: Self = Self(Self::COUNT as u8 - 1);

    /// Returns every priority, lowest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Priority> {
        (0..Self::COUNT as u8).map(Priority)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Returns the next higher priority, if there is one.
    pub fn next_higher(self) -> Option<Self> {
        Self::try_from(u64::from(self.0) + 1).ok()
    }
}

impl Default for Priority {
    /// Returns 4, which is the default of JMS and AMQP.
    fn default() -> Self {
        Self(4)
    }
}

impl TryFrom<u64> for Priority {
    type Error = ();

    fn try_from(value: u64) -> Result<Self, ()> {
        if value < Self::COUNT as u64 { Ok(Self(value as u8)) } else { Err(()) }
    }
}

impl From<Priority> for u64 {
    fn from(priority: Priority) -> u64 {
        priority.0.into()
    }
}

/// How the body is to be read. This is a number and not an enum, so that the kinds of a later
/// version survive a hop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BodyKind(pub u32);

impl BodyKind {
    pub const BYTES: Self = Self(0);
    pub const TEXT: Self = Self(1);
    pub const EMPTY: Self = Self(2);
    pub const MAP: Self = Self(3);
    pub const STREAM: Self = Self(4);
    pub const OBJECT: Self = Self(5);
    /// The body is one value in AMQP's encoding, and is none of the other kinds.
    pub const VALUE: Self = Self(6);
}

/// Who put a message, from where and when.
///
/// As in IBM MQ, the context has two parts. The *identity* is `user`, `accounting_token` and
/// `identity_data`, and the *origin* is the rest. The agent fills the context in at the put. Only a
/// user who has `context = true` in `[[access]]`, or the agent's own user, may choose it instead.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// The user that the agent authenticated.
    pub user: Option<String>,
    /// For a user of the agent's host, a token that holds the user's number.
    pub accounting_token: Option<Bytes>,
    /// More about the user, which applications may use as they like.
    pub identity_data: Option<String>,
    /// How the message was put: `unix`, `client`, `amqp`, `http`, or `manager` if the agent made
    /// it.
    pub application_type: Option<String>,
    /// The name that the putting program gave itself.
    pub application: Option<String>,
    /// The time of the put, in milliseconds since the start of 1970 in UTC.
    pub put_time: Option<u64>,
    /// More about the origin, which applications may use as they like.
    pub origin_data: Option<String>,
}

/// The headers and properties of a message. They stay the same from hop to hop, unless an exit
/// changes them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headers {
    pub id: Option<Id>,
    pub correlation_id: Option<Id>,
    pub priority: Priority,
    pub persistent: bool,
    pub message_type: Option<String>,
    pub reply_to: Option<Address>,
    /// Where the sender addressed the message, whatever hops and exits do with its destination.
    pub addressed_to: Option<Address>,
    /// A publication has this in place of `addressed_to`.
    pub topic: Option<Topic>,
    /// A message has this in place of `reply_to` if replies are to be published.
    pub reply_topic: Option<Topic>,
    pub group: Option<Id>,
    pub sequence: Option<u64>,
    pub last_in_group: bool,
    /// The option bits that ask for [reports](super::report).
    pub report: u32,
    /// In a report, IBM MQ's number for what happened.
    pub feedback: u32,
    /// The properties, in the order in which they were set.
    pub properties: Vec<(String, Value)>,
    pub body_kind: BodyKind,
    pub content_type: Option<String>,
    /// IBM MQ's name for the format of the body, such as `MQSTR`.
    pub format: Option<String>,
    pub charset: Option<String>,
    pub context: Context,
    /// When the sender says that it made the message, in milliseconds since 1970.
    pub created: Option<u64>,
    /// For a message that came by AMQP, whatever else is needed to deliver it exactly as it came.
    pub amqp: Option<Bytes>,
    pub unknown: Unknown,
}

impl Headers {
    pub fn lane(&self) -> Lane {
        Lane { priority: self.priority, persistent: self.persistent }
    }

    /// Returns `JMSTimestamp`: the time that the sender gave, or else the time of the put.
    pub fn timestamp(&self) -> Option<u64> {
        self.created.or(self.context.put_time)
    }

    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// Sets a property. One that is already there keeps its place in the order.
    pub fn set_property(&mut self, name: String, value: Value) {
        match self.properties.iter_mut().find(|(known, _)| *known == name) {
            Some(property) => property.1 = value,
            None => self.properties.push((name, value)),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let ids = [
            (tag::ID, &self.id),
            (tag::CORRELATION_ID, &self.correlation_id),
            (tag::GROUP, &self.group),
        ];
        for (tag, id) in ids {
            if let Some(id) = id {
                id.write(tag, out);
            }
        }
        out.number(tag::PRIORITY, self.priority);
        out.nonzero(tag::PERSISTENT, self.persistent);
        out.optional(tag::TYPE, self.message_type.as_ref());
        if let Some(address) = &self.reply_to {
            address.write(tag::REPLY_TO, out);
        }
        if let Some(address) = &self.addressed_to {
            address.write(tag::ADDRESSED_TO, out);
        }
        out.optional_number(tag::SEQUENCE, self.sequence);
        out.nonzero(tag::LAST_IN_GROUP, self.last_in_group);
        out.nonzero(tag::REPORT, self.report);
        out.nonzero(tag::FEEDBACK, self.feedback);
        for (name, value) in &self.properties {
            out.nested(tag::PROPERTY, |property| {
                property.field(tag::PROPERTY_NAME, name);
                value.write(tag::PROPERTY_VALUE, property);
            });
        }
        out.nonzero(tag::BODY_KIND, self.body_kind.0);
        out.optional(tag::CONTENT_TYPE, self.content_type.as_ref());
        out.optional(tag::FORMAT, self.format.as_ref());
        out.optional(tag::CHARSET, self.charset.as_ref());
        self.context.write(out);
        out.optional(tag::TOPIC, self.topic.as_ref().map(Topic::as_str));
        out.optional(tag::REPLY_TOPIC, self.reply_topic.as_ref().map(Topic::as_str));
        out.optional_number(tag::CREATED, self.created);
        out.optional(tag::AMQP, self.amqp.as_ref());
        self.unknown.write(out);
    }

    /// Encodes the headers that only the agent can interpret: what AMQP needs, and those of later
    /// versions.
    pub(super) fn encode_opaque(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.optional(tag::AMQP, self.amqp.as_ref());
        self.unknown.write(&mut out);
        out
    }

    /// Adds the headers that [`Headers::encode_opaque`] has encoded.
    pub(super) fn read_opaque(&mut self, encoded: &Bytes) -> Result<(), Malformed> {
        fields::read(encoded).try_for_each(|field| match field? {
            field if field.tag >= tag::AMQP => self.read(&field),
            field => Err(field.invalid()),
        })
    }

    /// Fails where [`Headers::read`] would, but does not keep the fields that every message has.
    /// That saves allocations, because most messages pass an agent unread.
    pub(super) fn check(&mut self, field: &Field) -> Result<(), Malformed> {
        let is_valid = match field.tag {
            tag::ACCOUNTING_TOKEN | tag::AMQP => true,
            tag::USER | tag::APPLICATION_TYPE | tag::APPLICATION => {
                str::from_utf8(field.data).is_ok()
            }
            tag::ADDRESSED_TO => str::from_utf8(field.data).is_ok_and(Address::is_valid),
            _ => return self.read(field),
        };
        if is_valid { Ok(()) } else { Err(field.invalid()) }
    }

    pub(super) fn read(&mut self, field: &Field) -> Result<(), Malformed> {
        let context = &mut self.context;
        match field.tag {
            tag::ID => self.id = Some(Id::read(field)?),
            tag::CORRELATION_ID => self.correlation_id = Some(Id::read(field)?),
            tag::PRIORITY => self.priority = field.number()?,
            tag::PERSISTENT => self.persistent = field.flag()?,
            tag::TYPE => self.message_type = Some(field.text()?),
            tag::REPLY_TO => self.reply_to = Some(field.text()?),
            tag::ADDRESSED_TO => self.addressed_to = Some(field.text()?),
            tag::GROUP => self.group = Some(Id::read(field)?),
            tag::SEQUENCE => self.sequence = Some(field.number()?),
            tag::LAST_IN_GROUP => self.last_in_group = field.flag()?,
            tag::REPORT => self.report = field.number()?,
            tag::FEEDBACK => self.feedback = field.number()?,
            tag::PROPERTY => self.properties.push(read_property(field)?),
            tag::BODY_KIND => self.body_kind = BodyKind(field.number()?),
            tag::CONTENT_TYPE => self.content_type = Some(field.text()?),
            tag::FORMAT => self.format = Some(field.text()?),
            tag::CHARSET => self.charset = Some(field.text()?),
            tag::USER => context.user = Some(field.text()?),
            tag::ACCOUNTING_TOKEN => context.accounting_token = Some(field.bytes()),
            tag::IDENTITY_DATA => context.identity_data = Some(field.text()?),
            tag::APPLICATION_TYPE => context.application_type = Some(field.text()?),
            tag::APPLICATION => context.application = Some(field.text()?),
            tag::PUT_TIME => context.put_time = Some(field.number()?),
            tag::ORIGIN_DATA => context.origin_data = Some(field.text()?),
            tag::TOPIC => self.topic = Some(field.text()?),
            tag::REPLY_TOPIC => self.reply_topic = Some(field.text()?),
            tag::CREATED => self.created = Some(field.number()?),
            tag::AMQP => self.amqp = Some(field.bytes()),
            _ => self.unknown.keep(field),
        }
        Ok(())
    }
}

fn read_property(field: &Field) -> Result<(String, Value), Malformed> {
    let property = Record::new(field.nested())?;
    let name = property.required(tag::PROPERTY_NAME, "name of a property")?.text()?;
    Ok((name, Value::read(property.required(tag::PROPERTY_VALUE, "value of a property")?)?))
}

impl Context {
    /// Combines this identity with the origin of another context.
    #[doc(hidden)]
    pub fn with_origin(self, origin: Self) -> Self {
        let Self { user, accounting_token, identity_data, .. } = self;
        Self { user, accounting_token, identity_data, ..origin }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.optional(tag::USER, self.user.as_ref());
        out.optional(tag::ACCOUNTING_TOKEN, self.accounting_token.as_ref());
        out.optional(tag::IDENTITY_DATA, self.identity_data.as_ref());
        out.optional(tag::APPLICATION_TYPE, self.application_type.as_ref());
        out.optional(tag::APPLICATION, self.application.as_ref());
        out.optional_number(tag::PUT_TIME, self.put_time);
        out.optional(tag::ORIGIN_DATA, self.origin_data.as_ref());
    }
}
