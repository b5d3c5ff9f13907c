//! `xmitq put` and `xmitq publish` send one message, or one for each line of the input.

use super::context_args;
use super::header_args::HeaderArgs;
use super::ids::{IdIssuer, IdPrinter};
use crate::agent_args::AgentArgs;
use crate::blocking::{Client, PutError, Putter};
use crate::failure::{ExitStatus, Failure, Outcome, cannot};
use crate::lines::Lines;
use crate::signals;
use crate::terminal::{self, print_note};
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::mpsc;
use xmitq_core::message::report::{self, Excerpt, Kind};
use xmitq_core::message::text::{count, joined, printable, size};
use xmitq_core::message::{
    Address, BodyKind, Content, DedupeKey, Headers, MAX_BODY, Reason, Refusal, Topic,
};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored, TakenFrom};

#[derive(clap::Args)]
pub struct PutArgs {
    /// The destination: QUEUE or QUEUE@AGENT. Separate several destinations with commas; either all
    /// of them get the message or none does
    queue: Destinations,
    #[command(flatten)]
    stream: StreamArgs,
    /// Ask the agents to send these reports to the --reply-to queue
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', requires = "reply_to")]
    report: Vec<ReportKind>,
    /// How much of the message body each report includes [default: none]
    #[arg(long, value_enum, ignore_case = true, value_name = "PART", requires = "report")]
    report_body: Option<ReportBody>,
    /// If the message cannot be delivered, discard it instead of moving it to the dead-letter queue
    #[arg(long)]
    discard_undeliverable: bool,
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// The topic, with levels separated by /, such as Sport/Soccer/Event/ScoreUpdate
    topic: Topic,
    #[command(flatten)]
    stream: StreamArgs,
    /// Retain the publication for future subscribers, replacing the topic's previous retained
    /// publication
    #[arg(long)]
    retain: bool,
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// The message body [default: read it from standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    text: Option<OsString>,
    /// Read the message body from this file
    #[arg(long)]
    file: Option<PathBuf>,
}

/// One message, or one for each line.
#[derive(clap::Args)]
struct StreamArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Send each line of the input as a separate message, skipping empty lines
    #[arg(long, conflicts_with = "last_in_group")]
    lines: bool,
    /// With --lines, store either all of the messages or none
    #[arg(long, requires = "lines")]
    atomic: bool,
    /// A key that makes this command safe to repeat. If you put the same message to the same
    /// destination with the same key again, the agent does not store a second copy. The agent
    /// refuses a different message that has the same key. With --lines, each message's number is
    /// added to the key
    #[arg(long, value_name = "KEY", conflicts_with = "non_persistent")]
    dedupe_key: Option<DedupeKey>,
    /// Print the id of each message once it is stored, as a JSON object on a line of its own
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    labels: HeaderArgs,
}

#[derive(Clone)]
pub struct Destinations(Vec<Address>);

impl std::str::FromStr for Destinations {
    type Err = <Address as std::str::FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(',').map(|address| address.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportKind {
    /// Report when the message arrives on its destination queue
    #[value(alias = "coa")]
    Arrival,
    /// Report when a consumer gets the message from its destination queue
    #[value(alias = "cod")]
    Delivery,
    /// Report if the message expires before a consumer gets it
    Expiry,
    /// Report if the message cannot be delivered
    Exception,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportBody {
    /// No part of the body
    None,
    /// The first 100 bytes
    Start,
    /// The whole body
    All,
}

type Source = Box<dyn Read + Send>;

impl StreamArgs {
    fn headers(&self) -> Outcome<Headers> {
        self.labels.headers(self.lines || self.input.is_text())
    }
}

impl PutArgs {
    fn report_options(&self) -> u32 {
        let excerpt = match self.report_body {
            None | Some(ReportBody::None) => Excerpt::None,
            Some(ReportBody::Start) => Excerpt::Start,
            Some(ReportBody::All) => Excerpt::All,
        };
        let kinds = self.report.iter().map(|report| match report {
            ReportKind::Arrival => Kind::Arrival,
            ReportKind::Delivery => Kind::Delivery,
            ReportKind::Expiry => Kind::Expiry,
            ReportKind::Exception => Kind::Exception,
        });
        let discard = if self.discard_undeliverable { report::DISCARD } else { 0 };
        kinds.fold(discard, |options, kind| options | kind.option(excerpt))
    }
}

impl InputArgs {
    pub fn is_text(&self) -> bool {
        self.text.is_some()
    }

    pub fn open(&self) -> Outcome<Source> {
        Ok(match (&self.text, &self.file) {
            (Some(text), _) => Box::new(io::Cursor::new(text.clone().into_encoded_bytes())),
            (_, Some(path)) => Box::new(
                std::fs::File::open(path)
                    .map_err(cannot(format_args!("read {}", path.display())))?,
            ),
            _ => {
                if io::stdin().is_terminal() {
                    let keys = if cfg!(windows) { "Ctrl-Z and Enter" } else { "Ctrl-D" };
                    print_note(format_args!(
                        "reading the message from the terminal; press {keys} to finish"
                    ));
                }
                Box::new(io::stdin())
            }
        })
    }
}

pub fn put(agent: &AgentArgs, args: PutArgs) -> Outcome {
    let headers = Headers { report: args.report_options(), ..args.stream.headers()? };
    let destination = joined(&args.queue.0, ",");
    let options = PutOptions { to: args.queue.0, ..args.stream.labels.options()? };
    send(agent.connect("xmitq put")?, &args.stream, headers, options, "put", &destination)
}

pub fn publish(agent: &AgentArgs, PublishArgs { topic, stream, retain }: PublishArgs) -> Outcome {
    let headers = stream.headers()?;
    let destination = topic.as_str().to_owned();
    let options = PutOptions { topic: Some(topic), retain, ..stream.labels.options()? };
    send(agent.connect("xmitq publish")?, &stream, headers, options, "published", &destination)
}

/// Sends the input. `verb` and `destination` are for the summary.
fn send(
    client: Client,
    args: &StreamArgs,
    headers: Headers,
    options: PutOptions,
    verb: &str,
    destination: &str,
) -> Outcome {
    let input = args.input.open()?;
    let key = args.dedupe_key.clone();
    let &StreamArgs { lines, atomic, .. } = args;
    let is_retained = options.retain;
    let (mut putter, receipts) = client.into_putter(PutOptions { atomic, ..options });

    // The thread that ends the stream first sends its reason here.
    let (ended, why_ended) = mpsc::channel();
    let interrupted = ended.clone();
    let close = putter.closer();
    signals::on_interrupt(move || {
        let _ = interrupted.send(Err(ExitStatus::Failed.because("interrupted")));
        close();
    })?;
    let (ids, mut id_printer) = args.json.then(IdPrinter::new).unzip();
    std::thread::spawn(move || {
        let read = if lines {
            put_lines(input, headers, key, atomic, ids, &mut putter)
        } else {
            put_whole(input, headers, key, ids, &mut putter)
        };
        let _ = ended.send(read);
    });
    let bar = if lines && !args.json {
        terminal::progress("stored")
    } else {
        indicatif::ProgressBar::hidden()
    };
    let counted = receipts.count(|stored| {
        bar.inc(stored.count);
        if let Some(printer) = &mut id_printer {
            printer.print(stored);
        }
    });
    drop(bar);
    let stored = counted.map_err(|error| put_failure(error, args))?;
    let results: Outcome<Vec<u64>> = why_ended.try_iter().collect();
    let skipped: u64 = results
        .map_err(|failure| failure.with_note(describe_progress(stored.count, 0, args)))?
        .iter()
        .sum();
    print_summary(&stored, skipped, args, verb, destination);
    if is_retained && stored.unmatched > 0 {
        print_note("the latest publication is retained for future subscribers");
    }
    id_printer.map_or(Ok(()), IdPrinter::finish)
}

fn print_summary(stored: &Stored, skipped: u64, args: &StreamArgs, verb: &str, to: &str) {
    let &Stored { count: total, repeated, unmatched, .. } = stored;
    if args.lines {
        let parts = [
            Some(format!("{verb} {} to {to}", count(total - repeated, "message"))),
            (repeated > 0).then(|| {
                format!(
                    "skipped {} already put with the same dedupe key",
                    count(repeated, "message")
                )
            }),
            (unmatched > 0)
                .then(|| format!("{} matched no subscription", count(unmatched, "message"))),
            (skipped > 0).then(|| format!("skipped {}", count(skipped, "empty line"))),
        ];
        print_note(joined(parts.into_iter().flatten(), "; "));
    } else if repeated > 0 {
        let first = stored.first_id().map(|id| format!("; its id is {id}")).unwrap_or_default();
        print_note(format_args!(
            "the message was already put with the same dedupe key, so it was not stored again{}",
            printable(&first)
        ));
    } else if unmatched > 0 {
        print_note(format_args!("no subscription matched the message published to {to}"));
    }
}

fn put_failure(PutError { stored, unknown, cause }: PutError, args: &StreamArgs) -> Failure {
    let is_connection_lost = matches!(cause, xmitq_client::Error::Unknown(_));
    let failure = Failure::from(cause).with_note(describe_progress(stored, unknown, args));
    match (unknown, &args.dedupe_key) {
        (0, _) if is_connection_lost => failure.with_status(ExitStatus::Unreachable),
        (0, _) => failure,
        (_, Some(_)) => failure
            .with_note(
                "it is safe to run this command again, because the dedupe key prevents duplicates",
            )
            .with_status(ExitStatus::Unknown),
        (_, None) => failure.with_status(ExitStatus::Unknown),
    }
}

/// Says how many messages were stored before a failure.
fn describe_progress(stored: u64, unknown: u64, args: &StreamArgs) -> String {
    match (stored, unknown) {
        (0, 0) => "nothing was put".into(),
        (0, _) if args.atomic => {
            "either all of the messages were put, or none; the command cannot tell which".into()
        }
        (0, _) if !args.lines => "the message may or may not have been put".into(),
        (_, 0) => format!("stored the first {}, and none of the rest", count(stored, "message")),
        _ => format!(
            "stored the first {}; some or all of the next {unknown} may also have been stored",
            count(stored, "message")
        ),
    }
}

/// Text that is not UTF-8 is labelled as bytes, unless its character set is given.
pub fn content(headers: &Headers, body: &[u8]) -> Outcome<Content> {
    let content = if headers.body_kind == BodyKind::TEXT
        && headers.charset.is_none()
        && str::from_utf8(body).is_err()
    {
        Content::new(&Headers { body_kind: BodyKind::BYTES, ..headers.clone() }, body)
    } else {
        Content::new(headers, body)
    };
    content.map_err(|oversized| ExitStatus::Failed.because(Refusal::from(oversized)))
}

/// Returns the number of skipped lines, as [`put_lines`] does. It is always zero.
fn put_whole(
    input: Source,
    mut headers: Headers,
    key: Option<DedupeKey>,
    ids: Option<IdIssuer>,
    putter: &mut Putter,
) -> Outcome<u64> {
    headers.id = ids.map(|ids| ids.next());
    putter.put(NewMessage {
        content: content(&headers, &read_body(input)?)?,
        dedupe: key.map(dedupe),
    });
    Ok(0)
}

/// Under `get --exec`, the put may be returning the message that is being got, so the agent is told
/// which message that is.
fn dedupe(key: DedupeKey) -> Box<Dedupe> {
    let id = std::env::var(context_args::ID_VARIABLE).unwrap_or_default();
    let taken_from = context_args::held_lease().map(|n| TakenFrom::Lease { n, id });
    Box::new(Dedupe { key, owner: None, taken_from })
}

pub fn read_body(input: impl Read) -> Outcome<Vec<u8>> {
    let mut body = Vec::new();
    input.take(MAX_BODY as u64 + 1).read_to_end(&mut body).map_err(cannot("read the input"))?;
    if body.len() > MAX_BODY {
        let detail = format!(
            "the input is larger than {}, the maximum size of a message; split it into several \
             messages",
            size(MAX_BODY)
        );
        return Err(ExitStatus::Failed.because(Reason::TooBig.because(detail)));
    }
    Ok(body)
}

fn put_lines(
    input: Source,
    mut headers: Headers,
    key: Option<DedupeKey>,
    atomic: bool,
    ids: Option<IdIssuer>,
    putter: &mut Putter,
) -> Outcome<u64> {
    let mut lines = Lines::new(input);
    let mut number = 0u64;
    let mut skipped = 0;
    let first = headers.sequence.unwrap_or(1);
    while atomic || !lines.may_block() || putter.flush() {
        let Some(line) = lines.next().map_err(|bad| ExitStatus::Failed.because(bad))? else {
            break;
        };
        if line.is_empty() {
            skipped += 1;
            continue;
        }
        number += 1;
        let line_key = key.as_ref().map(|key| key.for_line(number)).transpose();
        let dedupe = line_key.map_err(|why| ExitStatus::Failed.because(why))?.map(dedupe);
        headers.id = ids.as_ref().map(IdIssuer::next);
        headers.sequence = headers.group.as_ref().map(|_| first + number - 1);
        if !putter.put(NewMessage { content: content(&headers, line)?, dedupe }) {
            return Ok(skipped);
        }
    }
    if atomic {
        putter.flush();
    }
    Ok(skipped)
}
