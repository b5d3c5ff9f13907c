//! Running a channel's message exits again on a dead letter, without a connection.

use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::config::{ChannelDef, ChannelKey, ExitDefs};
use xmitq_core::exit_call::{ExitCall, ExitReply, MessageVerdicts, Partner, Stop};
use xmitq_core::message::{Message, Reason};
use xmitq_core::wire::segment;
use xmitq_manager::{Checked, IncomingChannel};
use xmitq_net::exits::Exits;
use xmitq_runtime::Agent;
use xmitq_runtime::channels::load_channel;

/// Each running set of exits has a thread, and may have helper processes.
const MAX_RUNNING: usize = 16;

/// Keeps the exits of each channel and user met so far, or the reason why they cannot run.
#[derive(Default)]
pub(super) struct ExitReplayer {
    running: BTreeMap<(ChannelKey, Option<String>), Result<Exits, String>>,
}

impl ExitReplayer {
    /// Returns the dead letter as the exits leave it. They see it as it was when it arrived.
    pub async fn replay(
        &mut self,
        agent: &Agent,
        channel: &IncomingChannel,
        mut message: Message,
    ) -> Checked<Message> {
        let rejected = |why: String| Reason::RejectedByExit.because(why);
        let key = (channel.def.key(), channel.user.clone());
        let started = match self.running.remove(&key) {
            Some(started) => started,
            None => start_exits(agent, channel).await,
        };
        if self.running.len() == MAX_RUNNING {
            self.running.pop_first();
        }
        let started = self.running.entry(key.clone()).or_insert(started);
        let exits = started.as_mut().map_err(|why| rejected(why.clone()))?;

        let dead_letter = message.envelope.dead_letter.take();
        let (verdict, stop) = match exits.call(ExitCall::Messages(vec![message.clone()])).await {
            ExitReply::Messages(MessageVerdicts { mut verdicts, stop }) => (verdicts.pop(), stop),
            _ => (None, None),
        };
        let why_closed = match (verdict, stop) {
            (Some(Ok(changed)), _) => {
                let mut message = changed.map_or(message, |changed| *changed);
                message.envelope.dead_letter = dead_letter;
                return Ok(message);
            }
            (Some(Err(refusal)), _) => return Err(*refusal),
            (None, Some(Stop::Pause(why))) => return Err(rejected(why)),
            (None, Some(Stop::Close(why))) => why,
            (None, None) => "the message exits returned no result".into(),
        };
        // Exits that have closed cannot be called again, so the next message gets new ones.
        self.running.remove(&key);
        Err(rejected(why_closed))
    }
}

/// Starts the channel's message exits only, as if its partner had just connected.
async fn start_exits(agent: &Agent, channel: &IncomingChannel) -> Result<Exits, String> {
    let exits = ExitDefs { message: channel.def.exits.message.clone(), ..ExitDefs::default() };
    let def = ChannelDef { exits, user: channel.user.clone(), ..ChannelDef::clone(&channel.def) };
    let dialled = def.dials();
    let loaded = load_channel(agent, Arc::new(def)).await?;
    let mut exits = Exits::start(&agent.name, agent.shutdown_guard(), loaded, dialled, None)?;
    let partner = Partner { segment_size: segment::MAX_SIZE, ..Partner::default() };
    for call in [ExitCall::Init, ExitCall::Connected(partner)] {
        if let ExitReply::Close(why) = exits.call(call).await {
            return Err(why);
        }
    }
    Ok(exits)
}
