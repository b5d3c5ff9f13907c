//! `xmitq queue export` writes a queue's messages as JSON lines, and `xmitq queue import` puts such
//! lines on a queue.

use crate::agent_args::AgentArgs;
use crate::blocking::{PutError, Putter};
use crate::failure::{ExitStatus, Failure, Outcome, cannot};
use crate::lines::Lines;
use crate::terminal::{self, print_note};
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::sync::mpsc;
use std::time::Duration;
use xmitq_core::message::json::{self, ExportedMessage, ImportedMessage};
use xmitq_core::message::text::{count, joined};
use xmitq_core::message::{Address, DedupeKey, Filter, MAX_BODY, Reason};
use xmitq_core::wire::command::{Browse, ContextChoice, Dedupe, NewMessage, PutOptions};
use xmitq_platform::wall_clock;

/// JSON may take six bytes for each byte of a body.
const MAX_LINE: usize = 7 * MAX_BODY;

pub fn export(agent: &AgentArgs, queue: Address) -> Outcome {
    let browse = Browse::new(queue.clone(), Filter::default());
    let mut browser = agent.connect("xmitq queue export")?.into_browser(browse, u64::MAX);
    // Each export has keys of its own. Otherwise a message that is exported and imported a second
    // time would be taken for a repeat.
    let export_id = uuid::Uuid::new_v4().simple();
    let mut output = BufWriter::new(io::stdout().lock());
    let mut exported = 0;
    loop {
        let incomplete = |error| match exported {
            0 => Failure::from(error),
            _ => Failure::from(error).with_note("the export is incomplete"),
        };
        let page = browser.next().map_err(incomplete)?;
        if page.is_empty() {
            break;
        }
        for delivery in page {
            exported += 1;
            let key = format!("{export_id}/{exported}");
            let line = json::line(&ExportedMessage::new(&delivery.message, delivery.in_doubt, key));
            writeln!(output, "{line}").map_err(cannot("write the output"))?;
        }
    }
    output.flush().map_err(cannot("write the output"))?;
    print_note(format_args!("exported {} from {queue}", count(exported, "message")));
    Ok(())
}

/// Checks every line before it stores any, so that a bad line leaves nothing half done. With
/// `again`, lines that have been imported before are stored too.
pub fn import(agent: &AgentArgs, queue: Address, again: bool) -> Outcome {
    let client = agent.connect("xmitq queue import")?;
    if io::stdin().is_terminal() {
        print_note("reading JSON lines from the terminal");
    }
    let mut copy = copy_input()?;
    let nothing_stored = |failure: Failure| failure.with_note("nothing was imported");
    for_each_message(&mut copy, |_| true).map_err(nothing_stored)?;

    let options = PutOptions {
        to: vec![queue.clone()],
        context: ContextChoice::Import,
        ..PutOptions::default()
    };
    let (mut putter, receipts) = client.into_putter(options);
    let (line_sender, line_numbers) = mpsc::channel();
    let sending = std::thread::spawn(move || {
        let mut expired = 0;
        for_each_message(&mut copy, |line| {
            if line.message.expiry.is_some_and(|time| time <= wall_clock()) {
                expired += 1;
                return true;
            }
            line_sender.send(line.number).is_ok() && put(&mut putter, line, again)
        })?;
        Outcome::Ok(expired)
    });
    let bar = terminal::progress("imported");
    let stored = receipts.count(|stored| bar.inc(stored.count));
    drop(bar);
    let stored = stored.map_err(|error| import_failure(error, &line_numbers, again))?;
    let expired: u64 = sending.join().expect("the thread does not panic")?;
    let parts = [
        Some(format!("imported {} to {queue}", count(stored.count - stored.repeated, "message"))),
        (stored.repeated > 0).then(|| {
            let skipped = count(stored.repeated, "message");
            format!("skipped {skipped} that had been imported before (`--again` stores those too)")
        }),
        (expired > 0)
            .then(|| format!("skipped {} whose expiry has passed", count(expired, "message"))),
    ];
    print_note(joined(parts.into_iter().flatten(), "; "));
    Ok(())
}

/// The input is read twice, and a pipe can be read only once.
fn copy_input() -> Outcome<File> {
    let what = "copy the input to a temporary file";
    let mut copy = tempfile::tempfile().map_err(cannot(what))?;
    io::copy(&mut io::stdin().lock(), &mut copy).map_err(cannot(what))?;
    Ok(copy)
}

struct ImportLine {
    number: u64,
    message: ImportedMessage,
    key: DedupeKey,
}

/// Passes on the message of each line, until `handle` returns false.
fn for_each_message(
    input: &mut (impl Read + Seek),
    mut handle: impl FnMut(ImportLine) -> bool,
) -> Outcome {
    input.rewind().map_err(cannot("read the input"))?;
    let mut lines = Lines::with_limit(input, MAX_LINE);
    let mut text_so_far = ring::digest::Context::new(&ring::digest::SHA256);
    for number in 1.. {
        let Some(line) = lines.next().map_err(|bad| ExitStatus::Failed.because(bad))? else {
            break;
        };
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let bad_line =
            |why: String| ExitStatus::Failed.because(format_args!("line {number}: {why}"));
        let message = ImportedMessage::parse(line).map_err(bad_line)?;
        // A line that no export has written is known by all the text up to its end. So a file that
        // is corrected further down goes on where it stopped, and other files keep their lines.
        text_so_far.update(line);
        let key = message.import_key.clone();
        let key = key.unwrap_or_else(|| hex::encode(text_so_far.clone().finish()));
        let key = DedupeKey::for_import(&key).map_err(|why| bad_line(why.to_string()))?;
        if !handle(ImportLine { number, message, key }) {
            break;
        }
    }
    Ok(())
}

/// Returns false once the agent accepts no more.
fn put(putter: &mut Putter, ImportLine { message, key, .. }: ImportLine, again: bool) -> bool {
    let now = wall_clock();
    let remaining = |time: u64| Duration::from_millis(time.saturating_sub(now));
    let expiry = message.expiry.map(remaining);
    let delay = message.delivery_time.filter(|&time| time > now).map(remaining);
    let dedupe = (!again).then(|| Dedupe::new(key));
    putter.set_times(expiry, delay) && putter.put(NewMessage { content: message.content, dedupe })
}

fn import_failure(
    PutError { stored, unknown, cause }: PutError,
    line_numbers: &mpsc::Receiver<u64>,
    again: bool,
) -> Failure {
    let is_edited = match &cause {
        xmitq_client::Error::Refused { reason, .. } => reason == Reason::KeyReused.as_str(),
        _ => false,
    };
    let mut failure = Failure::from(cause);
    if let Some(line) = line_numbers.try_iter().nth(stored as usize) {
        let note = match unknown {
            0 if stored == 0 => format!("line {line} was not imported, and none after it"),
            0 => {
                format!("line {line} was not imported; the lines before it were, and none after it")
            }
            _ => format!(
                "the lines before line {line} were imported, and some later ones may have been"
            ),
        };
        failure = failure.with_note(note);
    }
    match (is_edited, again) {
        (true, _) => failure.with_note(
            "that line has changed since it was imported; to import it as a new message, remove \
             its `import_key`",
        ),
        (false, false) => failure
            .with_note("after a fix, it is safe to run this again, since it stores no line twice"),
        (false, true) => failure,
    }
}
