//! `audit`: a line of JSON for each message, on disk before the message goes on.

use super::*;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use xmitq_core::message::json::{self, shown};
use xmitq_core::message::text::timestamp;
use xmitq_platform::files::{self, FileExt};

pub const EXIT: Builtin =
    Builtin { name: "audit", hooks: &[Hook::Message], settings: &["file"], read };

fn read(options: &mut Options) -> Configured {
    let file = options.one("file", ("a path", "\"audit.jsonl\""), |text| Some(text.to_owned()))?;
    let path = options.path(".").join(file.as_deref().unwrap_or("audit.jsonl"));
    if !path.parent().is_some_and(Path::is_dir) || path.metadata().is_ok_and(|file| !file.is_file())
    {
        let problem = "`file` must be an ordinary file, in a folder that exists";
        return Err(options.error("file", problem, "make the folder, or correct the path"));
    }
    let is_written = options.values("file").iter().all(|&(_, written)| written);
    let shown = if is_written { path.display().to_string() } else { "its `file`".into() };
    maker(move |site| Audit { path: path.clone(), shown: shown.clone(), site: site.clone() })
}

struct Audit {
    path: PathBuf,
    /// The path, unless that came from a secret.
    shown: String,
    site: Arc<ExitContext>,
}

impl Audit {
    fn line(&self, time: &str, Message { envelope, content }: &Message) -> String {
        let (headers, site) = (content.headers(), &self.site);
        json::line(&serde_json::json!({
            "time": time,
            "event": if site.sends { "send" } else { "receive" },
            "id": shown(&headers.id),
            "correlation_id": shown(&headers.correlation_id),
            "context": json::context(&headers.context),
            "route": {
                "manager": site.manager,
                "channel": site.channel,
                "partner": site.partner,
                "addressed_to": shown(&headers.addressed_to),
                "destination": shown(&envelope.destination),
                "hops": envelope.hops,
            },
            "size": content.body().len(),
            "sha256": hex::encode(crypto::sha256(content.body())),
        }))
    }

    /// Opened anew each time, so that the file may be rotated by renaming it.
    fn append(&self, lines: &str) -> io::Result<()> {
        let mut file = files::private().create(true).append(true).open(&self.path)?;
        // Channels may share a file.
        file.lock()?;
        let mut last = [b'\n'];
        match file.metadata()?.len().checked_sub(1) {
            Some(end) => file.read_exact_at(&mut last, end)?,
            // The name of a new file is on disk only once its folder is.
            None => self.path.parent().map_or(Ok(()), files::sync_directory)?,
        }
        // A crash or a full disk may have left half a line.
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        file.write_all(lines.as_bytes())?;
        // So that others need not wait for the sync. If this fails, closing the file does it.
        let _ = file.unlock();
        file.sync_data()
    }
}

impl Exit for Audit {
    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        let time =
            timestamp(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
        let lines: String = batch.iter().map(|message| self.line(&time, message) + "\n").collect();
        match self.append(&lines) {
            Ok(()) => each(batch, |_| Ok(Verdict::Pass.into())),
            Err(error) => {
                vec![Err(Halt::Pause(format!("{} cannot be written: {error}", self.shown)))]
            }
        }
    }
}
