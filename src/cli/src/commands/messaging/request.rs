//! `xmitq request` puts a message and waits for its reply.

use super::get::{self, Drained};
use super::header_args::HeaderArgs;
use super::put::{self, InputArgs};
use super::sink::{Format, Sink};
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Failure, Outcome, cannot};
use crate::retry;
use std::time::Duration;
use xmitq_core::message::text::duration;
use xmitq_core::message::{Address, Filter, Headers, Id, user_input};
use xmitq_core::wire::command::{PutOptions, ReadFrom};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct RequestArgs {
    /// The queue to put the request on: QUEUE or QUEUE@AGENT
    queue: Address,
    #[command(flatten)]
    input: InputArgs,
    /// How long to wait for the reply. If you give this option, the command also waits this long for
    /// the agent to start [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = user_input::duration)]
    wait: Option<Duration>,
    /// Write the reply as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: HeaderArgs,
}

pub fn run(
    agent: &AgentArgs,
    RequestArgs { queue, input, wait, json, labels }: RequestArgs,
) -> Outcome {
    let headers = labels.headers(input.is_text())?;
    let id = Id::Uuid(uuid::Uuid::new_v4());
    let options = PutOptions { to: vec![queue.clone()], ..labels.options()? };
    let body = put::read_body(input.open()?)?;
    let sink = Sink::standard_output(if json { Format::Json } else { Format::Exact })?;
    let reply_wait = wait.unwrap_or(DEFAULT_WAIT);
    let (client, temporary, address, reader) = retry::when_available(wait, || {
        let client = agent.connect("xmitq request")?;
        // A named reply queue may hold replies to other requests, so it is read by correlation id.
        let (temporary, address, correlation_id) = match headers.reply_to.clone() {
            Some(named) => (None, named, Some(id.to_string())),
            None => {
                let created = client.block_on(async |client| client.temporary_queue().await)?;
                let address = created
                    .name()
                    .parse::<Address>()
                    .map_err(cannot(format_args!("use the temporary queue {}", created.name())))?;
                (Some(created), address, None)
            }
        };
        let filter = Filter { correlation_id, ..Filter::default() };
        let from = ReadFrom::Queue { address: address.clone(), filter };
        let reader = client.clone().into_reader(from, 1, reply_wait)?;
        Ok((client, temporary, address, reader))
    })?;
    let headers = Headers { id: Some(id.clone()), reply_to: Some(address), ..headers };
    let content = put::content(&headers, &body)?;
    client.put(options, content).map_err(|error| match error {
        xmitq_client::Error::Unknown(_) => {
            Failure::from(error).with_note("the request may or may not have been put")
        }
        error => error.into(),
    })?;
    let was_put = format!("request {id} was put to {queue}, and may still be processed");
    let rest = if temporary.is_some() {
        "the reply was on a temporary queue, so the reply is deleted when this command ends"
    } else {
        get::REST_ON_QUEUE_NOTE
    };
    match get::drain(reader, sink, rest, || {})
        .map_err(|failure| failure.with_note(&was_put).with_status(ExitStatus::Unknown))?
    {
        Drained::Ended(0) => Err(ExitStatus::NoMessage
            .because(format_args!("no reply arrived within {}; {was_put}", duration(reply_wait)))),
        Drained::Interrupted(0) => {
            Err(ExitStatus::Failed.because("interrupted").with_note(was_put))
        }
        _ => Ok(()),
    }
}
