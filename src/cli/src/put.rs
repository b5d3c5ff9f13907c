//! `put` and `publish`.

use super::blocking::{Client, PutError, Putter};
use super::failure::{Code, cannot};
use super::labels::Labels;
use super::lines::Lines;
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome, context};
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
    /// QUEUE or QUEUE@MANAGER; several, with commas between, all get the message or none does
    queue: Destinations,
    #[command(flatten)]
    stream: Stream,
    /// Have the agents send these reports to the reply queue
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', requires = "reply_to")]
    report: Vec<Report>,
    /// How much of the body each report carries [default: none]
    #[arg(long, value_enum, ignore_case = true, value_name = "PART", requires = "report")]
    report_body: Option<Part>,
    /// If it cannot be delivered, drop it instead of making a dead letter
    #[arg(long)]
    discard_undeliverable: bool,
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// Levels with / between them, such as Sport/Soccer/Event/ScoreUpdate
    topic: Topic,
    #[command(flatten)]
    stream: Stream,
    /// Keep it for later subscribers, in place of the topic's last one
    #[arg(long)]
    retain: bool,
}

#[derive(clap::Args)]
pub struct Input {
    /// The body [default: standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    text: Option<OsString>,
    /// Read the body from this file
    #[arg(long)]
    file: Option<PathBuf>,
}

/// One message, or one for each line.
#[derive(clap::Args)]
struct Stream {
    #[command(flatten)]
    input: Input,
    /// One message for each line that is not empty
    #[arg(long, conflicts_with = "last_in_group")]
    lines: bool,
    /// Store all of the lines, or none
    #[arg(long, requires = "lines")]
    atomic: bool,
    /// Store nothing if you have put the same message here with this key, and refuse another; with --lines, each line's number is added
    #[arg(long, value_name = "KEY", conflicts_with = "non_persistent")]
    dedupe_key: Option<DedupeKey>,
    #[command(flatten)]
    labels: Labels,
}

#[derive(Clone)]
pub(super) struct Destinations(Vec<Address>);

impl std::str::FromStr for Destinations {
    type Err = <Address as std::str::FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(',').map(|address| address.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Report {
    /// It is on the queue that it is for
    #[value(alias = "coa")]
    Arrival,
    /// It has been got from there
    #[value(alias = "cod")]
    Delivery,
    /// Its time ran out first
    Expiry,
    /// It could not be delivered
    Exception,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    None,
    /// The first 100 bytes
    Start,
    All,
}

type Source = Box<dyn Read + Send>;

impl Stream {
    fn headers(&self) -> Outcome<Headers> {
        self.labels.headers(self.lines || self.input.is_text())
    }
}

impl PutArgs {
    fn report_options(&self) -> u32 {
        let excerpt = match self.report_body {
            None | Some(Part::None) => Excerpt::None,
            Some(Part::Start) => Excerpt::Start,
            Some(Part::All) => Excerpt::All,
        };
        let kinds = self.report.iter().map(|report| match report {
            Report::Arrival => Kind::Arrival,
            Report::Delivery => Kind::Delivery,
            Report::Expiry => Kind::Expiry,
            Report::Exception => Kind::Exception,
        });
        let discard = if self.discard_undeliverable { report::DISCARD } else { 0 };
        kinds.fold(discard, |options, kind| options | kind.option(excerpt))
    }
}

impl Input {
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
                    note("reading from the terminal; end with Ctrl-D");
                }
                Box::new(io::stdin())
            }
        })
    }
}

pub fn put(agent: &Agent, args: PutArgs) -> Outcome {
    let headers = Headers { report: args.report_options(), ..args.stream.headers()? };
    let deed = ["put", &joined(&args.queue.0, ",")].map(String::from);
    let options = PutOptions { to: args.queue.0, ..args.stream.labels.options()? };
    send(agent.connect("xmitq put")?, &args.stream, headers, options, deed)
}

pub fn publish(agent: &Agent, PublishArgs { topic, stream, retain }: PublishArgs) -> Outcome {
    let (headers, deed) = (stream.headers()?, ["published", topic.as_str()].map(String::from));
    let options = PutOptions { topic: Some(topic), retain, ..stream.labels.options()? };
    send(agent.connect("xmitq publish")?, &stream, headers, options, deed)
}

/// `deed` is the verb and the destination, for the summary.
fn send(
    client: Client,
    args: &Stream,
    headers: Headers,
    options: PutOptions,
    deed: [String; 2],
) -> Outcome {
    let (input, key, &Stream { lines, atomic, .. }) =
        (args.input.open()?, args.dedupe_key.clone(), args);
    let is_retained = options.retain;
    let (mut putter, receipts) = client.into_putter(PutOptions { atomic, ..options });

    // Whoever ends the stream says why before it does.
    let (ended, why_ended) = mpsc::channel();
    let (interrupted, close) = (ended.clone(), putter.closer());
    terminal::on_interrupt(move || {
        let _ = interrupted.send(Err(Code::Failed.because("interrupted")));
        close();
    })?;
    std::thread::spawn(move || {
        let read = if lines {
            put_lines(input, headers, key, atomic, &mut putter)
        } else {
            put_whole(input, &headers, key, &mut putter)
        };
        let _ = ended.send(read);
    });
    let bar = if lines { terminal::progress("stored") } else { indicatif::ProgressBar::hidden() };
    let counted = receipts.count(|stored| bar.set_position(stored));
    drop(bar);
    let stored = counted.map_err(|error| refused(error, args))?;
    let endings: Outcome<Vec<u64>> = why_ended.try_iter().collect();
    let skipped: u64 =
        endings.map_err(|failure| failure.and(tally(stored.count, 0, args)))?.iter().sum();
    conclude(&stored, skipped, args, deed);
    if is_retained && stored.unheard > 0 {
        note("the latest is retained for later subscribers");
    }
    Ok(())
}

fn conclude(
    &Stored { count: total, repeated, ref first_id, unheard, .. }: &Stored,
    skipped: u64,
    args: &Stream,
    [verb, to]: [String; 2],
) {
    if args.lines {
        let parts = [
            Some(format!("{verb} {} to {to}", count(total - repeated, "message"))),
            (repeated > 0).then(|| format!("{repeated} had been put before, by the dedupe key")),
            (unheard > 0).then(|| format!("no subscription wanted {unheard} of them")),
            (skipped > 0).then(|| format!("skipped {}", count(skipped, "empty line"))),
        ];
        note(joined(parts.into_iter().flatten(), "; "));
    } else if repeated > 0 {
        let first = first_id.as_ref().map(|id| format!("; its id is {id}")).unwrap_or_default();
        note(format_args!(
            "it had been put before, by the dedupe key, and is not stored again{}",
            printable(&first)
        ));
    } else if unheard > 0 {
        note(format_args!("no subscription to {to} wanted it"));
    }
}

fn refused(PutError { stored, unknown, cause }: PutError, args: &Stream) -> Failure {
    let is_lost = matches!(cause, xmitq_client::Error::Unknown(_));
    let failure = Failure::from(cause).and(tally(stored, unknown, args));
    match (unknown, &args.dedupe_key) {
        (0, _) if is_lost => failure.with_code(Code::Unreachable),
        (0, _) => failure,
        (_, Some(_)) => failure.and("it is safe to run this again").with_code(Code::Unknown),
        (_, None) => failure.with_code(Code::Unknown),
    }
}

fn tally(stored: u64, unknown: u64, args: &Stream) -> String {
    match (stored, unknown) {
        (0, 0) => "nothing was put".into(),
        (0, _) if args.atomic => "either all of the messages were put, or none".into(),
        (0, _) if !args.lines => "the message may or may not have been put".into(),
        (_, 0) => format!("put the first {}, and no more", count(stored, "message")),
        _ => format!(
            "put the first {}; some or all of the next {unknown} may have been put too",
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
    content.map_err(|oversized| Code::Failed.because(Refusal::from(oversized)))
}

/// Returns, like [`put_lines`], the number of lines skipped.
fn put_whole(
    input: Source,
    headers: &Headers,
    key: Option<DedupeKey>,
    putter: &mut Putter,
) -> Outcome<u64> {
    putter.put(NewMessage {
        content: content(headers, &read_body(input)?)?,
        dedupe: key.map(dedupe),
    });
    Ok(0)
}

/// In the command of `get --exec`, the put may be giving back the message that is being got.
fn dedupe(key: DedupeKey) -> Box<Dedupe> {
    let id = std::env::var(context::ID).unwrap_or_default();
    let taken_from = context::held_lease().map(|n| TakenFrom::Lease { n, id });
    Box::new(Dedupe { key, owner: None, taken_from })
}

pub fn read_body(input: impl Read) -> Outcome<Vec<u8>> {
    let mut body = Vec::new();
    input.take(MAX_BODY as u64 + 1).read_to_end(&mut body).map_err(cannot("read the input"))?;
    if body.len() > MAX_BODY {
        let detail =
            format!("the input is over {}, which no message can be; split it", size(MAX_BODY));
        return Err(Code::Failed.because(Reason::TooBig.because(detail)));
    }
    Ok(body)
}

fn put_lines(
    input: Source,
    mut headers: Headers,
    key: Option<DedupeKey>,
    atomic: bool,
    putter: &mut Putter,
) -> Outcome<u64> {
    let (mut lines, mut number, mut skipped) = (Lines::new(input), 0u64, 0);
    let first = headers.sequence.unwrap_or(1);
    while atomic || !lines.may_block() || putter.flush() {
        let Some(line) = lines.next().map_err(|bad| Code::Failed.because(bad))? else { break };
        if line.is_empty() {
            skipped += 1;
            continue;
        }
        number += 1;
        let line_key = key.as_ref().map(|key| key.for_line(number)).transpose();
        let dedupe = line_key.map_err(|why| Code::Failed.because(why))?.map(dedupe);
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
