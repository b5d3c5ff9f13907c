//! What `put`, `publish` and `request` say of a message besides its body.

use super::failure::Code;
use super::{Outcome, context, json};
use crate::message::{Address, BodyKind, Charset, Headers, Id, Priority, Selector, Value};
use crate::wire::command::PutOptions;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Labels {
    /// Remove it, wherever it is, if it has not been got in this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    expiry: Option<Duration>,
    /// Let no reader get it for this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// Do not wait for the disk; a restart or a broken link may lose the message
    #[arg(long)]
    non_persistent: bool,
    /// 0 to 9; higher goes first
    #[arg(long, default_value = "4", value_parser = priority)]
    priority: Priority,
    /// Text that ties a reply to its request
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Where replies should go
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<Address>,
    /// A label for what it means, which selectors know as JMSType
    #[arg(long = "type", value_name = "TEXT")]
    message_type: Option<String>,
    /// The messages of one group go to one reader, in order
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Its number in the group; with --lines, that of the first [default: with --lines, 1]
    #[arg(long, value_name = "N", requires = "group")]
    sequence: Option<u32>,
    /// It ends its group
    #[arg(long, requires = "group")]
    last_in_group: bool,
    /// Label the body as text in this character set, such as IBM037; it is not converted
    #[arg(long)]
    charset: Option<Charset>,
    /// KEY=TEXT; KEY:=JSON for a number, true, false or null; or KEY:TYPE=TEXT, as in shop:int=12; may be repeated
    #[arg(long, value_name = "KEY=TEXT", value_parser = property)]
    property: Vec<(String, Value)>,
    #[command(flatten)]
    context: context::Args,
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if lifetime.as_millis() == 0 {
        Err("it would expire at once; leave it out for no expiry".into())
    } else {
        Ok(lifetime)
    }
}

fn priority(text: &str) -> Result<Priority, &'static str> {
    text.parse::<u64>()
        .ok()
        .and_then(|n| n.try_into().ok())
        .ok_or("a priority is a number from 0 to 9")
}

pub fn property(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=TEXT or KEY:=JSON")?;
    let (key, value) = match key.rsplit_once(':') {
        Some((key, kind)) => (key, typed(kind, value)?),
        None => (key, Value::String(value.into())),
    };
    match key {
        "" => Err("the key is empty".into()),
        _ if Selector::is_header(key) => Err(format!(
            "a selector takes {key} for a header, and not a property; set it with its own option, such as --type or --group"
        )),
        _ => Ok((key.into(), value)),
    }
}

pub fn distinct(properties: &[(String, Value)]) -> Outcome<Vec<(String, Value)>> {
    let mut seen = std::collections::BTreeSet::new();
    match properties.iter().find(|(key, _)| !seen.insert(key)) {
        Some((key, _)) => {
            Err(Code::Usage.because(format_args!("the property {key} is given twice")))
        }
        None => Ok(properties.to_vec()),
    }
}

fn typed(kind: &str, text: &str) -> Result<Value, String> {
    let value = match &*kind.to_lowercase() {
        "" => return json::parse_value(text),
        "boolean" => text.to_lowercase().parse().ok().map(Value::Bool),
        "byte" => text.parse().ok().map(Value::I8),
        "short" => text.parse().ok().map(Value::I16),
        "int" => text.parse().ok().map(Value::I32),
        "long" => text.parse().ok().map(Value::I64),
        "float" => text.parse().ok().filter(|it: &f32| it.is_finite()).map(Value::F32),
        "double" => text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::F64),
        "string" => Some(Value::String(text.into())),
        _ => {
            return Err(format!(
                "{kind} is none of boolean, byte, short, int, long, float, double and string; \
                 if the : is part of the key, write KEY:string=TEXT"
            ));
        }
    };
    value.ok_or_else(|| format!("the value is not of the type {kind}, or does not fit it"))
}

impl Labels {
    /// `is_text` if the body comes as an argument or as lines.
    pub fn headers(&self, is_text: bool) -> Outcome<Headers> {
        if let Some(charset) = self.charset.filter(|charset| is_text && !charset.extends_ascii()) {
            return Err(Code::Usage.because(format_args!(
                "--charset only labels, and neither TEXT nor --lines can be in {charset}; put the body whole, with --file"
            )));
        }
        Ok(Headers {
            priority: self.priority,
            persistent: !self.non_persistent,
            correlation_id: self.correlation_id.clone().map(Id::String),
            reply_to: self.reply_to.clone(),
            message_type: self.message_type.clone(),
            group: self.group.clone().map(Id::String),
            sequence: self.sequence.map(u64::from),
            last_in_group: self.last_in_group,
            body_kind: if is_text || self.charset.is_some() {
                BodyKind::TEXT
            } else {
                BodyKind::BYTES
            },
            charset: self.charset.map(|charset| charset.to_string()),
            properties: distinct(&self.property)?,
            context: self.context.given()?,
            ..Headers::default()
        })
    }

    /// With no destination yet.
    pub fn options(&self) -> Outcome<PutOptions> {
        if self.expiry.is_some() && self.expiry <= self.delay {
            return Err(Code::Usage
                .because("it would expire before its --delay is over; give a longer --expiry"));
        }
        Ok(PutOptions {
            delay: self.delay,
            expiry: self.expiry,
            context: self.context.choice()?,
            ..PutOptions::default()
        })
    }
}
