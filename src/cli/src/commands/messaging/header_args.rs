//! The options with which `put`, `publish` and `request` set a message's headers.

use super::context_args::ContextArgs;
use crate::failure::{ExitStatus, Outcome};
use std::time::Duration;
use xmitq_core::message::user_input::{distinct, duration, lifetime, priority, property};
use xmitq_core::message::{Address, BodyKind, Charset, Headers, Id, Priority, Value};
use xmitq_core::wire::command::PutOptions;

#[derive(clap::Args)]
pub struct HeaderArgs {
    /// Remove it, wherever it is, if it has not been got in this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    expiry: Option<Duration>,
    /// Let no reader get it for this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = duration)]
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
    context: ContextArgs,
}

impl HeaderArgs {
    /// Builds the headers. `is_text` says that the body comes from an argument or from lines.
    pub fn headers(&self, is_text: bool) -> Outcome<Headers> {
        if let Some(charset) = self.charset.filter(|charset| is_text && !charset.extends_ascii()) {
            return Err(ExitStatus::Usage.because(format_args!(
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
            properties: distinct(&self.property).map_err(|why| ExitStatus::Usage.because(why))?,
            context: self.context.fields()?,
            ..Headers::default()
        })
    }

    /// Builds the options of the put, to which the caller adds the destination.
    pub fn options(&self) -> Outcome<PutOptions> {
        if self.expiry.is_some() && self.expiry <= self.delay {
            return Err(ExitStatus::Usage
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
