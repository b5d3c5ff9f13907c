//! Running a channel's message exits again on a dead letter, with no connection.

use crate::Shared;
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey, ExitDefs};
use xmitq_core::exit_call::{ExitCall, ExitReply, MessageVerdicts, Partner, Stop};
use xmitq_core::message::{Message, Reason};
use xmitq_core::wire::segment;
use xmitq_manager::{Checked, IncomingChannel};
use xmitq_net::exits::Exits;

/// Each has a thread, and may have helpers.
const MAX_OPEN: usize = 16;

/// The exits of each channel and user met so far, or why they cannot run.
#[derive(Default)]
pub struct Rescreener(BTreeMap<(ChannelKey, Option<String>), Result<Exits, String>>);

impl Rescreener {
    /// The dead letter as the exits leave it. They see it as it arrived.
    pub async fn screen(
        &mut self,
        shared: &Shared,
        source: &IncomingChannel,
        mut message: Message,
    ) -> Checked<Message> {
        let (key, failed) =
            ((source.def.key(), source.user.clone()), |why| Reason::RejectedByExit.because(why));
        let exits = match self.0.remove(&key) {
            Some(exits) => exits,
            None => start(shared, source).await,
        };
        if self.0.len() == MAX_OPEN {
            self.0.pop_first();
        }
        let exits = self
            .0
            .entry(key.clone())
            .or_insert(exits)
            .as_mut()
            .map_err(|why| failed(why.clone()))?;
        let dead_letter = message.envelope.dead_letter.take();
        let MessageVerdicts { mut verdicts, stop } =
            match exits.call(ExitCall::Messages(vec![message.clone()])).await {
                ExitReply::Messages(screening) => screening,
                _ => MessageVerdicts { verdicts: Vec::new(), stop: None },
            };
        match (verdicts.pop(), stop) {
            (Some(Ok(changed)), _) => {
                let mut message = changed.map_or(message, |changed| *changed);
                message.envelope.dead_letter = dead_letter;
                Ok(message)
            }
            (Some(Err(why)), _) => Err(*why),
            (None, Some(Stop::Pause(why))) => Err(failed(why)),
            (None, stop) => {
                // An instance that has closed is done with. The next message gets a new one.
                self.0.remove(&key);
                Err(failed(if let Some(Stop::Close(why)) = stop {
                    why
                } else {
                    "the exits gave no answer".into()
                }))
            }
        }
    }
}

async fn start(
    shared: &Shared,
    IncomingChannel { def, user }: &IncomingChannel,
) -> Result<Exits, String> {
    let exits = ExitDefs { message: def.exits.message.clone(), ..ExitDefs::default() };
    let def = ChannelDef { exits, user: user.clone(), ..ChannelDef::clone(def) };
    let (dialled, kit) = (def.dials(), shared.load_kit(Arc::new(def)).await?);
    let mut exits = Exits::start(&shared.name, shared.work(), kit, dialled, None)?;
    let partner = Partner { segment_size: segment::MAX_SIZE, ..Partner::default() };
    for call in [ExitCall::Init, ExitCall::Connected(partner)] {
        if let ExitReply::Close(why) = exits.call(call).await {
            return Err(why);
        }
    }
    Ok(exits)
}
