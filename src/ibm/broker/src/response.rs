//! What a command's sender is told.

use super::Broker;
use super::author::Author;
use super::command::Fault;
use super::intake::{Put, Work, put_to};
use xmitq_core::message::text::clipped;
use xmitq_core::message::{Content, Headers, Id, Message, Reason, report};
use xmitq_core::wire::command::{Delivery, PutOptions};
use xmitq_ibm_structures::descriptor::{self, Form};
use xmitq_ibm_structures::*;
use xmitq_manager::{Checked, ClientRequest};
use xmitq_platform::wall_clock;

/// Adds what comes of a command to `work`. A failure that nobody is told of becomes a dead letter,
/// and so does any other response that its queue refuses.
pub async fn conclude(
    broker: &Broker,
    work: &mut Work,
    Delivery { n, message, .. }: &Delivery,
    outcome: Result<Vec<Put>, Fault>,
) -> Checked {
    let (headers, fault) =
        (message.content.headers(), outcome.map(|puts| work.puts.extend(puts)).err());
    let has_failed = fault.as_ref().is_some_and(|fault| fault.completion == MQCC_FAILED);
    let mut is_told = false;
    if is_wanted(&headers, fault.as_ref()) {
        let response = match respond(broker, message, &headers, fault.as_ref()) {
            Ok(response) if has_failed => vet(broker, &response).await.map(|()| response),
            response => response,
        };
        match response {
            Ok((options, messages)) => {
                work.puts.push((PutOptions { sets_aside: true, ..options }, messages));
                is_told = true;
            }
            Err(why) if why.reason == Reason::StoreUnavailable => return Err(why),
            Err(why) => broker.warn(format_args!("a response cannot be put: {why}")),
        }
    }
    if let Some(fault) = fault {
        let why = explain(&fault);
        broker.warn(&why);
        if !is_told && has_failed && headers.report & report::DISCARD == 0 {
            work.rejected.push((*n, why));
        }
    }
    Ok(())
}

fn is_wanted(command: &Headers, fault: Option<&Fault>) -> bool {
    let options = match fault.map(|fault| fault.completion) {
        None => MQRO_PAN,
        Some(MQCC_WARNING) => MQRO_PAN | MQRO_NAN,
        Some(_) => MQRO_NAN,
    };
    descriptor::message_type(command) == MQMT_REQUEST || command.report.cast_signed() & options != 0
}

fn explain(Fault { reason, detail, culprit, .. }: &Fault) -> String {
    let at = culprit.as_ref().map(|(name, value)| format!(" at {name:.100} {value:.200}"));
    let reason = reasons::name("MQRC", *reason);
    clipped(&format!("a command has failed with {reason}{}: {detail}", at.unwrap_or_default()))
}

async fn vet(broker: &Broker, (options, messages): &Put) -> Checked {
    for (to, message) in options.to.iter().zip(messages) {
        let body = message.content.body().len();
        broker
            .agent
            .store
            .ask(|reply| ClientRequest::CheckPut { to: to.clone(), messages: 1, body, reply })
            .await?;
    }
    Ok(())
}

fn respond(
    broker: &Broker,
    Message { envelope, .. }: &Message,
    command: &Headers,
    fault: Option<&Fault>,
) -> Checked<Put> {
    let lacking = || Reason::BadRequest.because("its command has no ReplyToQ");
    let to = command.reply_to.as_ref().ok_or_else(lacking)?;
    Author::of(envelope, &command.context).check_sending_to(&broker.agent, to)?;
    let (completion, reason) = fault.map_or((MQCC_OK, MQRC_NONE), |it| (it.completion, it.reason));
    let mut pairs = vec![
        ("MQPSCompCode".into(), completion.to_string()),
        ("MQPSReason".into(), reason.to_string()),
        ("MQPSReasonText".into(), reasons::name("MQRC", reason)),
    ];
    pairs.extend(fault.and_then(|fault| fault.culprit.clone()));
    let mut headers = report::answer_to(command, Id::Uuid(uuid::Uuid::new_v4()));
    headers.context = broker.context(command.context.user.clone());
    headers.properties.extend(fault.map(|fault| ("detail".into(), clipped(&fault.detail).into())));
    descriptor::set_message_type(&mut headers, Some(MQMT_REPLY));
    Form::native(rfh::FORMAT).apply(&mut headers);
    let content = Content::new(&headers, &rfh::Header::alone(pairs).write(&[]))?;
    Ok(put_to(to, content, report::expiry(command.report, envelope.expiry, wall_clock())))
}
