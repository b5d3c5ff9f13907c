//! `put`.

use super::failure::{Code, cannot};
use super::lines::Lines;
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome, context, json};
use crate::client::{PutError, Putter};
use crate::message::report::{self, Excerpt, Kind};
use crate::message::text::{count, joined, size};
use crate::message::{
    Address, BodyKind, Charset, Content, Headers, Id, MAX_BODY, Priority, Reason, Refusal, Value,
};
use crate::wire::command::{Fresh, PutOptions, Stored};
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// QUEUE or QUEUE@MANAGER; several, with commas between, all get the message or none does
    queue: Destinations,
    /// The body [default: standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    text: Option<OsString>,
    /// Read the body from this file
    #[arg(long)]
    file: Option<PathBuf>,
    /// One message for each line that is not empty
    #[arg(long)]
    lines: bool,
    /// Store all of the lines, or none
    #[arg(long, requires = "lines")]
    atomic: bool,
    /// Store nothing if a message with this key has been put here; with --lines, each line's number is added
    #[arg(long, value_name = "KEY", conflicts_with = "non_persistent", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    dedupe_key: Option<String>,
    /// Remove it, wherever it is, if it has not been got in this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    expiry: Option<Duration>,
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
    /// Have the agents send these reports to the reply queue
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', requires = "reply_to")]
    report: Vec<Report>,
    /// How much of the body each report carries [default: none]
    #[arg(long, value_enum, ignore_case = true, value_name = "PART", requires = "report")]
    report_body: Option<Part>,
    /// If it cannot be delivered, drop it instead of making a dead letter
    #[arg(long)]
    discard_undeliverable: bool,
    /// Label the body as text in this character set, such as IBM037; it is not converted
    #[arg(long)]
    charset: Option<Charset>,
    /// KEY=TEXT, or KEY:=JSON for a number, true, false or null; may be repeated
    #[arg(long, value_name = "KEY=TEXT", value_parser = property)]
    property: Vec<(String, Value)>,
    #[command(flatten)]
    context: context::Args,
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
    let (key, value) = match key.strip_suffix(':') {
        Some(key) => (key, json::parse_value(value)?),
        None => (key, Value::String(value.into())),
    };
    if key.is_empty() { Err("the key is empty".into()) } else { Ok((key.into(), value)) }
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

type Input = Box<dyn Read + Send>;

impl Args {
    fn headers(&self) -> Outcome<Headers> {
        if let Some(charset) = self.charset.filter(|charset| !charset.extends_ascii())
            && (self.lines || self.text.is_some())
        {
            return Err(Code::Usage.because(format_args!(
                "--charset only labels, and neither TEXT nor --lines can be in {charset}; put the body whole, with --file"
            )));
        }
        Ok(Headers {
            priority: self.priority,
            persistent: !self.non_persistent,
            correlation_id: self.correlation_id.clone().map(Id::String),
            reply_to: self.reply_to.clone(),
            body_kind: if self.lines || self.text.is_some() || self.charset.is_some() {
                BodyKind::TEXT
            } else {
                BodyKind::BYTES
            },
            charset: self.charset.map(|charset| charset.to_string()),
            properties: distinct(&self.property)?,
            report: self.report_options(),
            context: self.context.given()?,
            ..Headers::default()
        })
    }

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

    fn options(&self) -> Outcome<PutOptions> {
        let (to, context) = (self.queue.0.clone(), self.context.choice()?);
        Ok(PutOptions {
            to,
            atomic: self.atomic,
            expiry: self.expiry,
            context,
            ..PutOptions::default()
        })
    }

    fn input(&self) -> Outcome<Input> {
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

pub fn run(agent: &Agent, args: Args) -> Outcome {
    let (headers, input, lines) = (args.headers()?, args.input()?, args.lines);
    let (options, key, atomic) = (args.options()?, args.dedupe_key.clone(), args.atomic);
    let (mut putter, receipts) = agent.connect("xmitq put")?.into_putter(options);

    // Whoever ends the stream says why before it does.
    let (ended, why_ended) = mpsc::channel();
    let (interrupted, close) = (ended.clone(), putter.closer());
    terminal::on_interrupt(move || {
        let _ = interrupted.send(Err(Code::Failed.because("interrupted")));
        close();
    })?;
    std::thread::spawn(move || {
        let read = if lines {
            put_lines(input, &headers, key, atomic, &mut putter)
        } else {
            put_whole(input, &headers, key, &mut putter)
        };
        let _ = ended.send(read);
    });
    let bar = if lines { terminal::progress("stored") } else { indicatif::ProgressBar::hidden() };
    let counted = receipts.count(|stored| bar.set_position(stored));
    drop(bar);
    let stored = counted.map_err(|error| refused(error, &args))?;
    let endings: Outcome<Vec<u64>> = why_ended.try_iter().collect();
    let skipped: u64 =
        endings.map_err(|failure| failure.and(tally(stored.count, 0, &args)))?.iter().sum();
    conclude(&stored, skipped, &args);
    Ok(())
}

fn conclude(&Stored { count: total, repeated, differing, .. }: &Stored, skipped: u64, args: &Args) {
    if args.lines {
        let parts = [
            Some(format!(
                "put {} to {}",
                count(total - repeated, "message"),
                joined(&args.queue.0, ",")
            )),
            (repeated > 0).then(|| format!("{repeated} had been put before, by the dedupe key")),
            (skipped > 0).then(|| format!("skipped {}", count(skipped, "empty line"))),
        ];
        note(joined(parts.into_iter().flatten(), "; "));
    } else if repeated > 0 {
        note("it had been put before, by the dedupe key, and is not stored again");
    }
    if differing > 0 {
        note(format_args!(
            "warning: {} not stored differed from what was put with the same key; new data needs a new key",
            count(differing, "message")
        ));
    }
}

fn refused(PutError { stored, unknown, cause }: PutError, args: &Args) -> Failure {
    let failure = Failure::from(cause).and(tally(stored, unknown, args));
    match (unknown, &args.dedupe_key) {
        (0, _) => failure,
        (_, Some(_)) => failure.and("it is safe to run this again").with_code(Code::Unknown),
        (_, None) => failure.with_code(Code::Unknown),
    }
}

fn tally(stored: u64, unknown: u64, args: &Args) -> String {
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
fn content(headers: &Headers, body: &[u8]) -> Outcome<Content> {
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
    input: Input,
    headers: &Headers,
    dedupe_key: Option<String>,
    putter: &mut Putter,
) -> Outcome<u64> {
    putter.put(Fresh { content: content(headers, &read_body(input)?)?, dedupe_key });
    Ok(0)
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
    input: Input,
    headers: &Headers,
    key: Option<String>,
    atomic: bool,
    putter: &mut Putter,
) -> Outcome<u64> {
    let (mut lines, mut number, mut skipped) = (Lines::new(input), 0u64, 0);
    while atomic || !lines.may_block() || putter.flush() {
        let Some(line) = lines.next().map_err(|bad| Code::Failed.because(bad))? else { break };
        if line.is_empty() {
            skipped += 1;
            continue;
        }
        number += 1;
        // No argument can hold a zero byte, so this key is that of no other put.
        let dedupe_key = key.as_ref().map(|key| format!("{key}\0{number}"));
        if !putter.put(Fresh { content: content(headers, line)?, dedupe_key }) {
            return Ok(skipped);
        }
    }
    if atomic {
        putter.flush();
    }
    Ok(skipped)
}
