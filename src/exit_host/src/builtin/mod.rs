//! The exits that need no library. `docs/built-in-exits.md` gives their settings, and
//! `docs/protocol.md` their formats.

mod audit;
mod auth;
mod backoff;
mod challenge;
mod compress;
mod convert;
mod crypto;
mod encrypt;
pub mod key;
mod keyring;
mod mark;
mod options;
mod pki;
#[cfg(any(test, feature = "testing"))]
pub(super) mod rig;
mod sign;

pub(super) use options::Options;

use super::*;
use xmitq_core::config::ConfigError;
use xmitq_core::message::{Content, Headers, Reason, Refusal};

pub(super) static ALL: [Builtin; 8] = [
    audit::EXIT,
    auth::EXIT,
    backoff::EXIT,
    compress::EXIT,
    convert::EXIT,
    encrypt::EXIT,
    pki::EXIT,
    sign::EXIT,
];

pub(super) struct Builtin {
    pub name: &'static str,
    pub hooks: &'static [Hook],
    pub settings: &'static [&'static str],
    /// Reads the settings and keys once, so that a connection never meets a half-written file.
    read: fn(&mut Options) -> Configured,
}

type Configured<T = Maker> = Result<T, ConfigError>;

impl Builtin {
    pub fn configure(&self, options: &mut Options) -> Configured {
        let maker = (self.read)(options)?;
        options.check_all_used().map(|()| maker)
    }
}

fn maker<E: Exit + 'static>(
    make: impl Fn(&Arc<ExitContext>) -> E + Send + Sync + 'static,
) -> Configured {
    Ok(Arc::new(move |site| Box::new(make(site))))
}

/// Why a message does not go on.
#[derive(Debug)]
enum Objection {
    Reject(Refusal),
    Halt(Halt),
}

fn reject(why: impl Into<String>) -> Objection {
    Objection::Reject(Reason::RejectedByExit.because(why))
}

/// The new content of a message, if it changes.
type Rewritten = Result<Option<Content>, Objection>;

fn rewritten(headers: &Headers, body: &[u8]) -> Rewritten {
    Content::new(headers, body).map(Some).map_err(|oversized| Objection::Reject(oversized.into()))
}

/// A message exit that works on each message by itself. A change to the envelope counts only with
/// new content.
struct Rewriter<F>(F);

impl<F: FnMut(&mut Message) -> Rewritten> Exit for Rewriter<F> {
    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        each(batch, |mut message| {
            Ok(Answer::from(match self.0(&mut message) {
                Ok(None) => Verdict::Pass,
                Ok(Some(content)) => Verdict::Replace(Message { content, ..message }),
                Err(Objection::Reject(why)) => Verdict::Reject(why),
                Err(Objection::Halt(halt)) => return Err(halt),
            }))
        })
    }
}

#[cfg(test)]
mod tests;
