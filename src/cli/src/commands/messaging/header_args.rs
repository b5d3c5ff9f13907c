//! The options with which `put`, `publish` and `request` set a message's headers.

use super::context_args::ContextArgs;
use crate::failure::{ExitStatus, Outcome};
use std::time::Duration;
use xmitq_core::message::user_input::{distinct, duration, lifetime, priority, property};
use xmitq_core::message::{Address, BodyKind, Charset, Headers, Id, Priority, Value};
use xmitq_core::wire::command::PutOptions;

#[derive(clap::Args)]
pub struct HeaderArgs {
    /// Remove the message, wherever it is, if no consumer gets it within this duration, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    expiry: Option<Duration>,
    /// Hide the message from consumers for this duration, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    delay: Option<Duration>,
    /// Do not wait for the message to be written to disk; a restart or a broken connection may lose
    /// it
    #[arg(long)]
    non_persistent: bool,
    /// The priority, from 0 to 9; messages with a higher priority are delivered first
    #[arg(long, default_value = "4", value_parser = priority)]
    priority: Priority,
    /// The correlation id, which links a reply to its request
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The queue that replies should be sent to: QUEUE or QUEUE@AGENT
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<Address>,
    /// The message type, a label of your choice; selectors refer to it as JMSType
    #[arg(long = "type", value_name = "TEXT")]
    message_type: Option<String>,
    /// The group that the message belongs to; all messages of a group go to one consumer, in order
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// The message's number in its group; with --lines, the number of the first message [default
    /// with --lines: 1]
    #[arg(long, value_name = "N", requires = "group")]
    sequence: Option<u32>,
    /// Mark the message as the last in its group
    #[arg(long, requires = "group")]
    last_in_group: bool,
    /// Label the body as text in this character set, such as IBM037; the body is not converted
    #[arg(long)]
    charset: Option<Charset>,
    /// Set a message property; may be repeated. Use KEY=TEXT for text. Use KEY:=JSON for a number,
    /// true, false or null. Use KEY:TYPE=TEXT to choose the type, as in shop:int=12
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
                "a TEXT argument or `--lines` input cannot be in {charset}; `--charset` only \
                 labels the body, and does not convert it. To send a body that is already in \
                 {charset}, use `--file` without `--lines`"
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
            return Err(ExitStatus::Usage.because(
                "the message would expire before its delay ends; make `--expiry` longer than \
                 `--delay`",
            ));
        }
        Ok(PutOptions {
            delay: self.delay,
            expiry: self.expiry,
            context: self.context.choice()?,
            ..PutOptions::default()
        })
    }
}
