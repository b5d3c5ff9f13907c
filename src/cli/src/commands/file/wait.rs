//! `xmitq file send --wait` follows its transfers until they have ended, even across a restart of
//! the agent.

use crate::agent_args::AgentArgs;
use crate::blocking::Client;
use crate::failure::{ExitStatus, Outcome, unexpected_reply};
use crate::terminal::{format_seconds, print_note};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use xmitq_core::message::text::{count, duration, size};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::files::{BatchProgress, FileRequest, FileResponse, FileState};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Returns how many transfers have failed. The batch has `files` files.
pub fn wait_for_batch(
    agent: &AgentArgs,
    batch: u64,
    files: u64,
    timeout: Option<Duration>,
) -> Outcome<u64> {
    let style = ProgressStyle::with_template("{bar:30} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let mut told = BTreeSet::new();
    let mut tell = |line: String| {
        if !told.contains(&line) {
            bar.suspend(|| print_note(&line));
            told.insert(line);
        }
    };
    let began = Instant::now();
    let mut client = None;
    loop {
        match fetch(agent, &mut client, batch) {
            Ok(progress) if progress.files < files => {
                return Err(ExitStatus::Unknown.because(
                    "the outcome is unknown, because the agent no longer has a record of all these \
                     transfers; see the agent's log",
                ));
            }
            Ok(progress) => {
                bar.set_length(progress.size);
                bar.set_position(progress.bytes);
                bar.set_message(describe(&progress, bar.per_sec()));
                troubles(&progress).for_each(&mut tell);
                if progress.unfinished == 0 {
                    bar.finish_and_clear();
                    if progress.failed == 0 {
                        let (files, time) = (count(files, "file"), duration(began.elapsed()));
                        print_note(format_args!(
                            "sent {files} in {time}, moving {}",
                            size(progress.size)
                        ));
                    }
                    return Ok(progress.failed);
                }
            }
            Err(failure) if failure.is_agent_unavailable() => {
                client = None;
                tell(format!("waiting for the agent: {}", failure.cause()));
            }
            Err(failure) => return Err(failure.with_status(ExitStatus::Unknown)),
        }
        if let Some(timeout) = timeout.filter(|&timeout| began.elapsed() >= timeout) {
            return Err(ExitStatus::Unknown.because(format_args!(
                "not every file was confirmed within {}; the transfers go on, and `xmitq file \
                 list` shows them",
                duration(timeout)
            )));
        }
        std::thread::sleep((began.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

fn fetch(agent: &AgentArgs, client: &mut Option<Client>, batch: u64) -> Outcome<BatchProgress> {
    let client = match client {
        Some(client) => client,
        None => client.insert(agent.connect("xmitq file send")?),
    };
    match client.admin_request(AdminRequest::File(FileRequest::Progress { batch }))? {
        AdminResponse::File(FileResponse::Progress(progress)) => Ok(progress),
        _ => Err(unexpected_reply()),
    }
}

fn describe(progress: &BatchProgress, bytes_per_s: f64) -> String {
    let done = format!("{} of {}", size(progress.bytes), size(progress.size));
    if bytes_per_s < 1.0 {
        return done;
    }
    let left =
        format_seconds((progress.size.saturating_sub(progress.bytes) as f64 / bytes_per_s).ceil());
    format!("{done}, {}/s, {left} left", size(bytes_per_s as u64))
}

fn troubles(progress: &BatchProgress) -> impl Iterator<Item = String> {
    progress.troubled.iter().map(|transfer| {
        let (name, to) = (&transfer.name, &transfer.partner);
        let cause = transfer.cause.as_deref().unwrap_or_default();
        match transfer.state {
            FileState::Failed | FileState::Cancelled => {
                format!("{}: {name} to {to}: {cause}", transfer.state)
            }
            _ => format!("waiting for {to}: {cause}"),
        }
    })
}
