//! The exit `audit`, which writes a line of JSON to disk before each message goes on.

use super::crypto;
use super::declaration::{BuiltIn, factory};
use super::options::{Configured, Options};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xmitq_core::message::Message;
use xmitq_core::message::json::{self, ContextJson, to_text};
use xmitq_core::message::text::timestamp;
use xmitq_exit_base::{
    BatchAnswers, Exit, ExitContext, ExitFactory, Halt, Hook, Verdict, answer_each,
};
use xmitq_platform::files::{self, FileExt};
use xmitq_platform::wall_clock;

pub const EXIT: BuiltIn = BuiltIn {
    name: "audit",
    hooks: &[Hook::Message],
    settings: &["file"],
    capabilities: &[],
    configure,
};

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    let file =
        options.parse_one("file", "a path", "\"audit.jsonl\"", |text| Some(text.to_owned()))?;
    let path = options.path(".").join(file.as_deref().unwrap_or("audit.jsonl"));
    let has_folder = path.parent().is_some_and(Path::is_dir);
    let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
    if !has_folder || is_special {
        let problem = "`file` must be a regular file in a folder that exists";
        return Err(options.error("file", problem, "create the folder, or correct the path"));
    }
    let is_literal = options.values("file").iter().all(|value| value.is_literal);
    let label = if is_literal { path.display().to_string() } else { "named in `file`".into() };
    Ok(factory(move |context| Audit {
        path: path.clone(),
        label: label.clone(),
        context: context.clone(),
    }))
}

struct Audit {
    path: PathBuf,
    /// The name of the file in error messages. It is the path, unless the path may be a secret.
    label: String,
    context: Arc<ExitContext>,
}

impl Audit {
    fn line(&self, time: &str, Message { envelope, content }: &Message) -> String {
        let headers = content.headers();
        let context = &self.context;
        json::line(&serde_json::json!({
            "time": time,
            "event": if context.sends { "send" } else { "receive" },
            "id": to_text(&headers.id),
            "correlation_id": to_text(&headers.correlation_id),
            "context": ContextJson::from(&headers.context),
            "route": {
                "manager": context.manager,
                "channel": context.channel,
                "partner": context.partner,
                "addressed_to": to_text(&headers.addressed_to),
                "destination": to_text(&envelope.destination),
                "hops": envelope.hops,
            },
            "size": content.body().len(),
            "sha256": hex::encode(crypto::sha256(content.body())),
        }))
    }

    /// Appends the lines and syncs them. The file is opened for each batch, so that an operator can
    /// rotate it by renaming it.
    fn append(&self, lines: &str) -> io::Result<()> {
        let mut file = files::private().create(true).append(true).open(&self.path)?;
        // The file is locked, because several channels may write to it.
        file.lock()?;
        let mut last_byte = [b'\n'];
        match file.metadata()?.len().checked_sub(1) {
            Some(end) => file.read_exact_at(&mut last_byte, end)?,
            // The name of a new file is on disk only once its folder is synced.
            None => self.path.parent().map_or(Ok(()), files::sync_directory)?,
        }
        // A crash or a full disk may have left half a line.
        if last_byte != [b'\n'] {
            file.write_all(b"\n")?;
        }
        file.write_all(lines.as_bytes())?;
        // Other channels need not wait for the sync. If unlocking fails, closing the file unlocks
        // it.
        let _ = file.unlock();
        file.sync_data()
    }
}

impl Exit for Audit {
    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        let time = timestamp(wall_clock());
        let lines: String = batch.iter().map(|message| self.line(&time, message) + "\n").collect();
        match self.append(&lines) {
            Ok(()) => answer_each(batch, |_| Ok(Verdict::Pass.into())),
            Err(error) => {
                vec![Err(Halt::Pause(format!(
                    "cannot write to the audit file {}: {error}",
                    self.label
                )))]
            }
        }
    }
}
