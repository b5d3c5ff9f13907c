//! `channel start|stop|resolve`.

use super::failure::Code;
use super::get::{Format, Output};
use super::terminal::note;
use super::{Agent, Outcome, status};
use crate::client::{Client, Wanted};
use crate::message::Name;
use crate::message::text::{count, suggestion};
use crate::wire::command::{ChannelAction, Resolution};
use crate::wire::status::ChannelStatus;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a channel that is stopped, or have one that is waiting try again now
    Start {
        /// The channel
        name: Name,
    },
    /// Settle what is in flight and stop, until `channel start`, across restarts too
    Stop {
        /// The channel
        name: Name,
    },
    /// List the messages in doubt as JSON, or decide what becomes of them
    Resolve {
        /// The channel
        name: Name,
        /// Send them again; any that did arrive will then have arrived twice
        #[arg(long)]
        resend: bool,
        /// Delete them, from a stopped channel; any that did not arrive are then lost
        #[arg(long, conflicts_with = "resend")]
        discard: bool,
    },
}

pub fn run(agent: &Agent, command: Command) -> Outcome {
    let mut client = agent.connect("xmitq channel")?;
    let (name, action) = match command {
        Command::Start { name } => (name, ChannelAction::Start),
        Command::Stop { name } => (name, ChannelAction::Stop),
        Command::Resolve { name, resend: true, .. } => {
            (name, ChannelAction::Resolve(Resolution::Resend))
        }
        Command::Resolve { name, discard: true, .. } => {
            (name, ChannelAction::Resolve(Resolution::Discard))
        }
        Command::Resolve { name, .. } => return list_in_doubt(client, &name),
    };
    let settled = client.operate(name.clone(), action)?;
    match action {
        ChannelAction::Resolve(Resolution::Resend) => note(format_args!(
            "{} will be sent again, unless the store that has them comes back",
            count(settled, "message")
        )),
        ChannelAction::Resolve(Resolution::Discard) => {
            note(format_args!("discarded {}", count(settled, "message")))
        }
        ChannelAction::Start | ChannelAction::Stop => {}
    }
    let channel = find(&mut client, &name)?;
    let reason = status::reason(&channel).map(|reason| format!(": {reason}")).unwrap_or_default();
    note(format_args!("{name} is {}{reason}", channel.state));
    Ok(())
}

fn find(client: &mut Client, name: &Name) -> Outcome<ChannelStatus> {
    let status = client.status()?;
    let hint =
        suggestion(name.as_str(), status.channels.iter().map(|channel| channel.name.as_str()));
    let found = status.channels.into_iter().find(|channel| channel.name == name.as_str());
    found.ok_or_else(|| {
        Code::Failed.because(format_args!("{} has no channel {name}{hint}", status.name))
    })
}

fn list_in_doubt(mut client: Client, name: &Name) -> Outcome {
    let Some(queue) =
        find(&mut client, name)?.transmission_queue.and_then(|queue| queue.parse().ok())
    else {
        return Err(Code::Failed
            .because("messages are in doubt only at the end that sends; resolve them there"));
    };
    match Output::new(Format::Json)?
        .show(client.into_browser(Wanted { queue, count: u64::MAX }, true))?
    {
        0 => note("nothing is in doubt"),
        listed => note(format_args!(
            "{} in doubt, which may or may not have arrived. The channel finds out by itself when it \
             reaches the same partner store. Use --resend or --discard only if that store is gone for good",
            count(listed, "message")
        )),
    }
    Ok(())
}
