//! `put`.

use super::failure::{Code, cannot};
use super::lines::Lines;
use super::terminal::{self, note};
use super::{Agent, Failure, Outcome, json};
use crate::client::{PutError, Putter};
use crate::message::text::{count, size};
use crate::message::{
    Address, BodyKind, Charset, Content, Headers, Id, MAX_BODY, Priority, Reason, Refusal, Value,
};
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::mpsc;

#[derive(clap::Args)]
pub struct Args {
    /// QUEUE, or QUEUE@MANAGER
    queue: Address,
    /// The body [default: standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    text: Option<OsString>,
    /// Read the body from this file
    #[arg(long)]
    file: Option<PathBuf>,
    /// One message for each line that is not empty
    #[arg(long)]
    lines: bool,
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
    /// Label the body as text in this character set, such as IBM037; it is not converted
    #[arg(long)]
    charset: Option<Charset>,
    /// KEY=TEXT, or KEY:=JSON for a number, true, false or null; may be repeated
    #[arg(long, value_name = "KEY=TEXT", value_parser = property)]
    property: Vec<(String, Value)>,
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
            ..Headers::default()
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
    let (mut putter, receipts) = agent.connect("xmitq put")?.into_putter(args.queue.clone());

    // Whoever ends the stream says why before it does.
    let (ended, why_ended) = mpsc::channel();
    let (interrupted, close) = (ended.clone(), putter.closer());
    terminal::on_interrupt(move || {
        let _ = interrupted.send(Err(Code::Failed.because("interrupted")));
        close();
    })?;
    std::thread::spawn(move || {
        let read = if lines {
            put_lines(input, headers, &mut putter)
        } else {
            put_whole(input, headers, &mut putter)
        };
        let _ = ended.send(read);
    });
    let bar = if lines { terminal::progress("stored") } else { indicatif::ProgressBar::hidden() };
    let counted = receipts.count(|stored| bar.set_position(stored));
    drop(bar);
    let stored = counted.map_err(|error| refused(error, lines))?;
    let endings: Outcome<Vec<u64>> = why_ended.try_iter().collect();
    let skipped: u64 =
        endings.map_err(|failure| failure.and(tally(stored, 0, lines)))?.iter().sum();
    if lines {
        let skipped = if skipped > 0 {
            format!("; skipped {}", count(skipped, "empty line"))
        } else {
            String::new()
        };
        note(format_args!("put {} to {}{skipped}", count(stored, "message"), args.queue));
    }
    Ok(())
}

fn refused(PutError { stored, unknown, cause }: PutError, lines: bool) -> Failure {
    let failure = Failure::from(cause).and(tally(stored, unknown, lines));
    if unknown > 0 { failure.with_code(Code::Unknown) } else { failure }
}

fn tally(stored: u64, unknown: u64, lines: bool) -> String {
    match (stored, unknown) {
        (0, 0) => "nothing was put".into(),
        (0, _) if !lines => "the message may or may not have been put".into(),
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
fn put_whole(input: Input, headers: Headers, putter: &mut Putter) -> Outcome<u64> {
    putter.put(content(&headers, &read_body(input)?)?);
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

fn put_lines(input: Input, headers: Headers, putter: &mut Putter) -> Outcome<u64> {
    let (mut lines, mut skipped) = (Lines::new(input), 0);
    while !lines.may_block() || putter.flush() {
        match lines.next().map_err(|bad| Code::Failed.because(bad))? {
            Some([]) => skipped += 1,
            Some(line) if putter.put(content(&headers, line)?) => {}
            _ => break,
        }
    }
    Ok(skipped)
}
