//! Reporting the outcome of a command: in a response, in the log, or as a dead letter.

use crate::author::Author;
use crate::broker::Broker;
use crate::error::CommandError;
use crate::unit_of_work::{Put, UnitOfWork, new_put};
use xmitq_core::message::text::clipped;
use xmitq_core::message::{Content, Envelope, Headers, Id, Reason, report};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::descriptor::{self, DataFormat};
use xmitq_ibm_structures::{
    MQCC_FAILED, MQCC_OK, MQCC_WARNING, MQMT_REPLY, MQMT_REQUEST, MQRC_NONE, MQRO_NAN, MQRO_PAN,
    reasons, rfh,
};
use xmitq_manager::Checked;
use xmitq_platform::wall_clock;

/// Adds any response to `work`, and logs any error. A failed command that gets no response becomes
/// a dead letter, unless it asks to be discarded.
pub async fn report_outcome(
    broker: &Broker,
    work: &mut UnitOfWork,
    command: &Delivery,
    error: Option<&CommandError>,
) -> Checked {
    let headers = command.message.content.headers();
    let has_failed = error.is_some_and(|error| error.completion_code == MQCC_FAILED);
    let mut has_response = false;
    if wants_response(&headers, error) {
        let response = match build_response(broker, &command.message.envelope, &headers, error) {
            // Check first that the reply queue accepts the response. If a failure cannot be
            // reported, the command must become the dead letter, and not its response.
            Ok(response) if has_failed => {
                check_accepted(broker, &response).await.map(|()| response)
            }
            response => response,
        };
        match response {
            Ok((mut options, messages)) => {
                // A response that its queue refuses becomes a dead letter, and the commit goes on.
                options.dead_letter_if_refused = true;
                work.puts.push((options, messages));
                has_response = true;
            }
            Err(refusal) if refusal.reason == Reason::StoreUnavailable => return Err(refusal),
            Err(refusal) => {
                broker.warn(format_args!("cannot send the response to a command: {refusal}"))
            }
        }
    }
    if let Some(error) = error {
        let description = describe(error);
        broker.warn(&description);
        let asks_for_discard = headers.report & report::DISCARD != 0;
        if has_failed && !has_response && !asks_for_discard {
            work.rejected.push((command.n, description));
        }
    }
    Ok(())
}

/// A request always wants a response. Any other message asks for one with its report options.
fn wants_response(command: &Headers, error: Option<&CommandError>) -> bool {
    let options = match error.map(|error| error.completion_code) {
        None => MQRO_PAN,
        Some(MQCC_WARNING) => MQRO_PAN | MQRO_NAN,
        Some(_) => MQRO_NAN,
    };
    descriptor::message_type(command) == MQMT_REQUEST || command.report.cast_signed() & options != 0
}

fn describe(error: &CommandError) -> String {
    let reason = reasons::name("MQRC", error.reason_code);
    let location = match &error.parameter {
        Some((name, value)) => format!(" at the parameter `{name:.100} {value:.200}`"),
        None => String::new(),
    };
    clipped(&format!(
        "a publish/subscribe command failed with {reason}{location}: {}",
        error.detail
    ))
}

async fn check_accepted(broker: &Broker, (options, messages): &Put) -> Checked {
    for (queue, message) in options.to.iter().zip(messages) {
        broker.check_put(queue, message.content.body().len()).await?;
    }
    Ok(())
}

fn build_response(
    broker: &Broker,
    envelope: &Envelope,
    command: &Headers,
    error: Option<&CommandError>,
) -> Checked<Put> {
    let Some(reply_to) = &command.reply_to else {
        return Err(Reason::BadRequest.because("the command has no ReplyToQ"));
    };
    Author::from_message(envelope, &command.context).check_destination(&broker.agent, reply_to)?;
    let completion_code = error.map_or(MQCC_OK, |error| error.completion_code);
    let reason_code = error.map_or(MQRC_NONE, |error| error.reason_code);
    let mut pairs = vec![
        ("MQPSCompCode".into(), completion_code.to_string()),
        ("MQPSReason".into(), reason_code.to_string()),
        ("MQPSReasonText".into(), reasons::name("MQRC", reason_code)),
    ];
    let mut headers = report::response_headers(command, Id::Uuid(uuid::Uuid::new_v4()));
    headers.context = broker.context(command.context.user.clone());
    if let Some(error) = error {
        pairs.extend(error.parameter.clone());
        headers.properties.push(("detail".into(), clipped(&error.detail).into()));
    }
    descriptor::set_message_type(&mut headers, Some(MQMT_REPLY));
    DataFormat::native(rfh::FORMAT).apply(&mut headers);
    let content = Content::new(&headers, &rfh::Header::without_data(pairs).write(&[]))?;
    Ok(new_put(reply_to, content, report::expiry(command.report, envelope.expiry, wall_clock())))
}
