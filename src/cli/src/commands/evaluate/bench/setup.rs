//! Turns the user's options into workloads, and into agents configured to match.

use super::args::BenchArgs;
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentPair, AgentProcess, CHANNEL};
use crate::failure::{ExitStatus, Outcome, cannot};
use std::path::PathBuf;
use std::time::Instant;
use toml::Table;
use xmitq_core::message::text::size;
use xmitq_core::wire::status::{ChannelState, Status};

/// The default `max_message_size`. Up to this size the agents need no extra keys.
const DEFAULT_MAX_MESSAGE_SIZE: usize = 4 << 20;
/// A store keeps a reserve besides its messages, and refuses puts well before the disk is full.
const HEADROOM: u64 = 150 << 20;

/// The keys that the benchmark itself sets.
const RESERVED_KEYS: [&str; 5] = ["name", "type", "partner", "connect", "start"];

#[derive(Clone)]
pub struct BenchSetup {
    pub dir: PathBuf,
    size: Option<usize>,
    count: Option<u64>,
    /// The user's keys for the sending and the receiving end.
    keys: [Table; 2],
    /// This is set only if the user has named an exit.
    exits_dir: Option<PathBuf>,
    /// The name of the environment variable that holds the database's URL.
    postgres: Option<String>,
}

fn parse_keys<'a>(lines: impl IntoIterator<Item = &'a str>) -> Outcome<Table> {
    let mut all = Table::new();
    for line in lines {
        let keys = line.parse::<Table>().map_err(|error| {
            ExitStatus::Usage.because(format_args!(
                "`{line}` is not a valid line of channel configuration: {}; use TOML, such as \
                 'window = \"4MiB\"'",
                error.message()
            ))
        })?;
        for (key, value) in keys {
            let invalid = |why| Err(ExitStatus::Usage.because(format_args!("`{key}` {why}")));
            if RESERVED_KEYS.contains(&&*key) {
                return invalid("is set by `xmitq bench` itself; omit it");
            }
            if all.insert(key.clone(), value).is_some() {
                return invalid(
                    "is set twice for the same end; set it once, with a list of values if it \
                     accepts a list",
                );
            }
        }
    }
    Ok(all)
}

/// Writes the keys with inline values, since a table heading would end the channel's table.
fn format_keys(keys: &Table) -> String {
    keys.iter().map(|(key, value)| format!("{} = {value}\n", toml::Value::from(&**key))).collect()
}

impl BenchSetup {
    pub fn new(args: &BenchArgs) -> Outcome<Self> {
        let end = |own: &[String]| parse_keys(args.set.iter().chain(own).map(String::as_str));
        let keys = [end(&args.set_sender)?, end(&args.set_receiver)?];
        let has_exits = keys.iter().flat_map(Table::keys).any(|key| key.contains("_exit"));
        if args.exits_dir.is_some() && !has_exits {
            return Err(ExitStatus::Usage.because(
                "`--exits-dir` has no effect unless an exit is named; add an option such as `--set \
                 'message_exits = [\"vet\"]'`",
            ));
        }
        let exits_dir = std::path::absolute(args.exits_dir.as_deref().unwrap_or("exits".as_ref()))
            .map_err(cannot("use the `--exits-dir` folder"))?;
        Ok(Self {
            dir: args.dir.clone().unwrap_or_else(std::env::temp_dir),
            size: args.size,
            count: args.count,
            exits_dir: has_exits.then_some(exits_dir),
            postgres: args.postgres.clone(),
            keys,
        })
    }

    pub fn has_user_keys(&self) -> bool {
        self.keys.iter().any(|keys| !keys.is_empty())
    }

    pub fn has_user_workload(&self) -> bool {
        self.size.is_some() || self.count.is_some()
    }

    /// Returns a copy with these lines in place of the user's.
    pub fn with_keys_replaced(&self, sending: &str, receiving: &str) -> Outcome<Self> {
        Ok(Self {
            keys: [parse_keys([sending])?, parse_keys([receiving])?],
            exits_dir: None,
            ..self.clone()
        })
    }

    /// Returns a copy with this key at both ends, unless the user has set it.
    pub fn with_default(&self, key: &str, value: &str) -> Self {
        let mut setup = self.clone();
        for keys in &mut setup.keys {
            keys.entry(key).or_insert(value.into());
        }
        setup
    }

    /// Returns the user's size, or else the measure's usual sizes.
    pub fn sizes(&self, usual: &[usize]) -> Vec<usize> {
        self.size.map_or(usual.to_vec(), |size| vec![size])
    }

    /// Returns `count` messages of `size`, or fewer if they would exceed `bytes`. The user's
    /// options override both.
    pub fn workload(&self, size: usize, count: u64, bytes: u64) -> Workload {
        let size = self.size.unwrap_or(size);
        let count = self.count.unwrap_or(count.min(bytes / size as u64).max(1));
        Workload { size, count, is_text: false, may_change: self.exits_dir.is_some() }
    }

    pub fn check_room(&self, bytes: u64) -> Outcome {
        let needed = bytes + HEADROOM;
        let dir = self.dir.display();
        match fs4::available_space(&self.dir).map_err(cannot(format_args!("use {dir}")))? {
            free if free >= needed => Ok(()),
            free => Err(ExitStatus::Failed.because(format_args!(
                "this benchmark needs {} in {dir}, which has only {} free; use a smaller workload, \
                 or choose another folder with `--dir`",
                size(needed),
                size(free)
            ))),
        }
    }

    /// Creates two agents. Neither is running yet, and the channel waits to be started.
    pub fn pair(&self, workload: Workload) -> Outcome<AgentPair> {
        self.check_room(2 * workload.disk())?;
        let mut pair = AgentPair::create(&self.dir, "", "")?;
        if let Some(variable) = &self.postgres {
            pair.london.use_postgres(variable)?;
            pair.paris.use_postgres(variable)?;
        }
        self.configure(&pair.london, Some(CHANNEL), None, workload)?;
        self.configure(&pair.paris, None, Some(CHANNEL), workload)?;
        Ok(pair)
    }

    /// Adds the user's keys to the agent's sending and receiving channel.
    pub fn configure(
        &self,
        agent: &AgentProcess,
        sending: Option<&str>,
        receiving: Option<&str>,
        workload: Workload,
    ) -> Outcome {
        let limit =
            (workload.size > DEFAULT_MAX_MESSAGE_SIZE).then(|| format!("{}B", workload.size));
        let setup = match &limit {
            Some(limit) => self.with_default("max_message_size", limit),
            None => self.clone(),
        };
        for (channel, keys) in [sending, receiving].into_iter().zip(&setup.keys) {
            if let Some(channel) = channel {
                agent.add_keys(channel, &format_keys(keys))?;
            }
        }
        if let Some(limit) = limit {
            agent.add_keys("INBOX", &format!("max_message_size = \"{limit}\""))?;
        }
        let Some(dir) = &self.exits_dir else { return Ok(()) };
        let dir = toml::Value::from(&*dir.to_string_lossy());
        agent.edit_config(|text| format!("exits_dir = {dir}\n{text}"))
    }
}

/// Starts both agents, and returns once the channel runs.
pub fn start_all(pair: &mut AgentPair) -> Outcome {
    pair.london.start()?;
    pair.paris.start()?;
    connect(pair)?;
    Ok(())
}

/// Starts the channel, and returns the last moment at which it was seen not to be running.
pub fn connect(pair: &AgentPair) -> Outcome<Instant> {
    let london = pair.london.client()?;
    let mut last_seen_down = Instant::now();
    pair.start_channel()?;
    let runs = |status: &Status| {
        let polled_at = Instant::now();
        let is_up = status.channels.iter().any(|channel| {
            channel.name == CHANNEL
                && matches!(channel.state, ChannelState::Running | ChannelState::Paused)
        });
        if !is_up {
            check_not_failing(&london.status()?)?;
            last_seen_down = polled_at;
        }
        Ok(is_up.into())
    };
    pair.paris.wait_for_count(1, "the channel did not start", runs)?;
    Ok(last_seen_down)
}

/// Fails if the channel is retrying, since with wrong settings it would retry forever.
pub fn check_not_failing(status: &Status) -> Outcome {
    let mut failing = status
        .channels
        .iter()
        .filter(|channel| channel.name == CHANNEL && channel.state == ChannelState::Retrying);
    match failing.next().and_then(|channel| channel.reason.as_ref()) {
        Some(why) => Err(ExitStatus::Failed.because(format_args!("the channel has failed: {why}"))),
        None => Ok(()),
    }
}
