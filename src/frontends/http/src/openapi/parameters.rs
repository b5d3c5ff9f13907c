//! Describes the parameters of the API. Their limits are the constants that the handlers use.

use crate::messages::MAX_MESSAGES;
use crate::{admin, browse, get};
use humantime::format_duration;
use serde_json::json;
use std::time::Duration;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{ArrayBuilder, KnownFormat, ObjectBuilder, SchemaFormat, Type};
use utoipa::openapi::{RefOr, Required, Schema};
use xmitq_core::message::MAX_BODY;

/// The pattern for the name of a queue, a channel or an agent.
const NAME: &str = "[A-Za-z0-9._/%-]{1,48}";

pub fn put() -> Vec<ParameterBuilder> {
    let lease = query(
        "lease",
        uuid(),
        "The token of a lease. Set this parameter when you put a leased message back on a queue \
         with its original dedupe key. Requires the Idempotency-Key header.",
    );
    [queue(), dedupe_key(), lease].into_iter().chain(message_options()).collect()
}

pub fn publish() -> Vec<ParameterBuilder> {
    let topic = path(
        "topic",
        text(),
        "The topic to publish to. Its slashes do not need to be encoded.",
        "Sport/Tennis",
    );
    let retain =
        query("retain", boolean(), "Keep the publication for subscribers that subscribe later.");
    [topic, retain, dedupe_key()].into_iter().chain(message_options()).collect()
}

pub fn browse() -> Vec<ParameterBuilder> {
    [queue()].into_iter().chain(page()).collect()
}

pub fn page() -> Vec<ParameterBuilder> {
    let paging = [
        query("limit", limit(browse::DEFAULT_LIMIT), "The maximum number of messages on a page."),
        query("max_body", integer(0, MAX_BODY), "Truncate each message body to this many bytes."),
        query("cursor", string(), "The value of `next` from the previous page."),
        one_position(),
    ];
    paging.into_iter().chain(filter()).collect()
}

pub fn create_lease() -> Vec<ParameterBuilder> {
    let wait = format!(
        "How long to wait for the first message, up to {}.",
        format_duration(get::MAX_WAIT)
    );
    let term = format!(
        "How long the lease lasts, from {} to {}.",
        format_duration(*get::TERM_RANGE.start()),
        format_duration(*get::TERM_RANGE.end())
    );
    let options = [
        queue(),
        query("limit", limit(get::DEFAULT_LIMIT), "The maximum number of messages to get."),
        query("wait", time_span(Duration::ZERO), &wait),
        query("lease", time_span(get::DEFAULT_TERM), &term),
    ];
    options.into_iter().chain(filter()).collect()
}

pub fn update_lease() -> Vec<ParameterBuilder> {
    let example = "0b0e4c2e-7d55-4f0e-9a3c-5f6f0a1d2b3c";
    vec![path(
        "lease",
        uuid(),
        "The value of `lease` from the response that contained the messages.",
        example,
    )]
}

pub fn channel() -> Vec<ParameterBuilder> {
    vec![
        path("channel", name(), "The channel's name.", "LONDON.TO.PARIS"),
        query(
            "partner",
            name(),
            "The partner that the command applies to, if the channel has several partners.",
        ),
    ]
}

pub fn resolve_channel() -> Vec<ParameterBuilder> {
    let choices = string().enum_values(Some(admin::RESOLUTIONS.map(|(name, _)| name)));
    let description = "What to do with the in-doubt messages. `resend` can deliver a message \
                       twice, and `discard` can lose a message.";
    let mut parameters = channel();
    parameters.push(query("resolution", choices, description).required(Required::True));
    parameters
}

pub fn list_dead_letters() -> Vec<ParameterBuilder> {
    let mut parameters = page();
    parameters.extend(dead_letter_group());
    parameters
}

pub fn download() -> Vec<ParameterBuilder> {
    let mut parameters = vec![queue(), one_position().required(Required::True)];
    parameters.extend(filter());
    parameters
}

pub fn trace() -> Vec<ParameterBuilder> {
    vec![
        query("id", text(), "The id of a message, or of a file's transfer."),
        query("correlation_id", text(), "Trace the messages with this correlation id instead."),
    ]
}

pub fn queue_name() -> ParameterBuilder {
    path("queue", name(), "The name of the queue.", "INBOX")
}

pub fn inhibit() -> Vec<ParameterBuilder> {
    let choices = string().enum_values(Some(admin::OPERATIONS.map(|(name, _)| name)));
    vec![query("operation", choices, "What to block or allow.").required(Required::True)]
}

pub fn discard_messages() -> Vec<ParameterBuilder> {
    let mut parameters = dead_letter_group();
    parameters.extend([
        query("id", list(text()), "Select only messages with one of these ids."),
        query("position", list(position()), "Select only the messages at these positions."),
        selector(),
        query("all", boolean(), "Select every message. Required unless another parameter selects."),
        query(
            "through",
            string().pattern(Some("^[0-9]+$")),
            "Leave out the messages that have arrived since the dry run that returned this value.",
        ),
        query("dry_run", boolean(), "Only count the selected messages, and change nothing."),
    ]);
    parameters
}

pub fn move_messages() -> Vec<ParameterBuilder> {
    let mut parameters = discard_messages();
    parameters.extend([
        query(
            "to",
            address(),
            "Send the messages to this queue instead of their own destinations.",
        ),
        query(
            "force",
            boolean(),
            "Send the messages without running the exits. Also skip the other checks of a replay, \
             such as the check of the partner's permissions. A message that has expired is sent \
             with no expiry time.",
        ),
    ]);
    parameters
}

pub fn history() -> Vec<ParameterBuilder> {
    let int64 = SchemaFormat::KnownFormat(KnownFormat::Int64);
    let time = of_type(Type::Integer).format(Some(int64)).minimum(Some(0));
    vec![query(
        "after",
        time,
        "Return only samples whose `time` is later than this value, in milliseconds since 1970.",
    )]
}

// Parameters that several operations share.

fn queue() -> ParameterBuilder {
    path("queue", address(), "The queue, as QUEUE or QUEUE@AGENT.", "INBOX")
}

fn dedupe_key() -> ParameterBuilder {
    let description = "The dedupe key. If the same user sends the same key again, with the same \
                       body and properties, the message is not stored again.";
    query("Idempotency-Key", text(), description).parameter_in(ParameterIn::Header)
}

fn message_options() -> Vec<ParameterBuilder> {
    let persistent = boolean().default(Some(json!(true)));
    let properties = list(string().pattern(Some("^[^=]+=.*$")));
    vec![
        query(
            "priority",
            integer(0, 9),
            "The message's priority. Messages with a higher priority are delivered first.",
        ),
        query("persistent", persistent, "If false, the message is lost when the agent stops."),
        query("correlation_id", text(), "The message's correlation id."),
        query("reply_to", address(), "The queue to send replies to, as QUEUE or QUEUE@AGENT."),
        query("type", text(), "The message's type."),
        query(
            "group",
            text(),
            "The message's group. All messages of one group go to the same consumer, in order.",
        ),
        query(
            "property",
            properties,
            "A message property, in one of three forms: `KEY=TEXT`, `KEY:=JSON` or \
             `KEY:TYPE=VALUE`. Repeat the parameter for each property.",
        ),
        query("expiry", string(), "How long until the message expires, such as 1h."),
        query("delay", string(), "How long the message is hidden from consumers, such as 10m."),
    ]
}

fn filter() -> Vec<ParameterBuilder> {
    vec![
        query("id", text(), "Select only the message with this id."),
        query("correlation_id", text(), "Select only messages with this correlation id."),
        selector(),
    ]
}

fn dead_letter_group() -> Vec<ParameterBuilder> {
    vec![
        query("reason", list(text()), "Select only dead letters with one of these reason codes."),
        query(
            "destination",
            list(string()),
            "Select only messages that were going to one of these addresses, written as in \
             `/v1/dead-letters/groups`.",
        ),
    ]
}

fn one_position() -> ParameterBuilder {
    query("position", position(), "Select only the message that was browsed with this `position`.")
}

fn position() -> ObjectBuilder {
    string().pattern(Some("^[0-9]+-[0-9]+$"))
}

fn selector() -> ParameterBuilder {
    query(
        "selector",
        string(),
        "Select only messages that match this selector, such as `shop = 12`.",
    )
}

fn query(name: &str, schema: impl Into<RefOr<Schema>>, description: &str) -> ParameterBuilder {
    ParameterBuilder::new()
        .name(name)
        .parameter_in(ParameterIn::Query)
        .description(Some(description))
        .schema(Some(schema))
}

fn path(name: &str, schema: ObjectBuilder, description: &str, example: &str) -> ParameterBuilder {
    query(name, schema, description)
        .parameter_in(ParameterIn::Path)
        .required(Required::True)
        .example(Some(json!(example)))
}

// The schemas of the parameters' values.

fn of_type(schema_type: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(schema_type)
}

pub fn string() -> ObjectBuilder {
    of_type(Type::String)
}

/// A string that must not be empty.
fn text() -> ObjectBuilder {
    string().min_length(Some(1))
}

fn name() -> ObjectBuilder {
    string().pattern(Some(format!("^{NAME}$")))
}

fn address() -> ObjectBuilder {
    string().pattern(Some(format!("^{NAME}(@{NAME})?$")))
}

fn uuid() -> ObjectBuilder {
    string().format(Some(SchemaFormat::Custom("uuid".into())))
}

fn time_span(default: Duration) -> ObjectBuilder {
    string().default(Some(json!(format_duration(default).to_string())))
}

fn boolean() -> ObjectBuilder {
    of_type(Type::Boolean)
}

fn integer(minimum: usize, maximum: usize) -> ObjectBuilder {
    of_type(Type::Integer).minimum(Some(minimum)).maximum(Some(maximum))
}

fn limit(default: usize) -> ObjectBuilder {
    integer(1, MAX_MESSAGES).default(Some(json!(default)))
}

/// A parameter that may be given several times.
fn list(item: ObjectBuilder) -> ArrayBuilder {
    ArrayBuilder::new().items(item)
}
