//! What the user has asked for, and agents made to match.

use super::Args;
use super::cargo::Cargo;
use crate::Outcome;
use crate::failure::{Code, cannot};
use crate::lab::{Agent, CHANNEL, Pair};
use std::path::PathBuf;
use std::time::Instant;
use toml::Table;
use xmitq_core::message::text::size;
use xmitq_core::wire::status::{ChannelState, Status};

/// The usual `max_message_size`. Up to it, the agents run with their defaults.
const USUAL_LIMIT: usize = 4 << 20;
/// Beyond its messages, a store keeps a reserve, and refuses puts well before the disk is full.
const HEADROOM: u64 = 150 << 20;

const OURS: [&str; 5] = ["name", "type", "partner", "connect", "start"];

#[derive(Clone)]
pub struct Setup {
    pub dir: PathBuf,
    size: Option<usize>,
    count: Option<u64>,
    /// For the sending and the receiving end.
    keys: [Table; 2],
    /// None unless the user has named an exit.
    exits_dir: Option<PathBuf>,
    /// The variable that has its URL.
    postgres: Option<String>,
}

fn table<'a>(lines: impl IntoIterator<Item = &'a str>) -> Outcome<Table> {
    let mut all = Table::new();
    for line in lines {
        let keys = line.parse::<Table>().map_err(|error| {
            Code::Usage.because(format_args!(
                "`{line}` is not a line of a channel's table: {}; write one such as 'window = \"4MiB\"'",
                error.message()
            ))
        })?;
        for (key, value) in keys {
            let wrong = |why| Err(Code::Usage.because(format_args!("`{key}` {why}")));
            if OURS.contains(&&*key) {
                return wrong("is set by bench itself; leave it out");
            }
            if all.insert(key.clone(), value).is_some() {
                return wrong(
                    "is set twice for one end; give it once, with a list if it takes one",
                );
            }
        }
    }
    Ok(all)
}

/// Inline, since a table's header would end the channel's.
fn lines(keys: &Table) -> String {
    keys.iter().map(|(key, value)| format!("{} = {value}\n", toml::Value::from(&**key))).collect()
}

impl Setup {
    pub fn new(args: &Args) -> Outcome<Self> {
        let end = |own: &[String]| table(args.set.iter().chain(own).map(String::as_str));
        let keys = [end(&args.set_sender)?, end(&args.set_receiver)?];
        let has_exits = keys.iter().flat_map(Table::keys).any(|key| key.contains("_exit"));
        if args.exits_dir.is_some() && !has_exits {
            return Err(Code::Usage.because(
                "--exits-dir runs no exit by itself; name one, as with --set 'message_exits = [\"vet\"]'",
            ));
        }
        let exits_dir = std::path::absolute(args.exits_dir.as_deref().unwrap_or("exits".as_ref()))
            .map_err(cannot("use --exits-dir"))?;
        Ok(Self {
            dir: args.dir.clone().unwrap_or_else(std::env::temp_dir),
            size: args.size,
            count: args.count,
            exits_dir: has_exits.then_some(exits_dir),
            postgres: args.postgres.clone(),
            keys,
        })
    }

    pub fn has_own_keys(&self) -> bool {
        self.keys.iter().any(|keys| !keys.is_empty())
    }

    /// With these lines in place of the user's.
    pub fn with_only(&self, [sending, receiving]: [&str; 2]) -> Outcome<Self> {
        Ok(Self { keys: [table([sending])?, table([receiving])?], exits_dir: None, ..self.clone() })
    }

    /// With a key at both ends, unless the user has set it.
    pub fn with_default(&self, key: &str, value: &str) -> Self {
        let mut setup = self.clone();
        for keys in &mut setup.keys {
            keys.entry(key).or_insert(value.into());
        }
        setup
    }

    /// The user's size, or else each of the measure's.
    pub fn sizes(&self, usual: &[usize]) -> Vec<usize> {
        self.size.map_or(usual.to_vec(), |size| vec![size])
    }

    /// Unless the user says otherwise, `count` messages of `size`, and fewer if they make over `bytes`.
    pub fn cargo(&self, size: usize, count: u64, bytes: u64) -> Cargo {
        let size = self.size.unwrap_or(size);
        let count = self.count.unwrap_or(count.min(bytes / size as u64).max(1));
        Cargo { size, count, is_text: false, may_change: self.exits_dir.is_some() }
    }

    pub fn check_room(&self, bytes: u64) -> Outcome {
        let (needed, dir) = (bytes + HEADROOM, self.dir.display());
        match fs4::available_space(&self.dir).map_err(cannot(format_args!("use {dir}")))? {
            free if free >= needed => Ok(()),
            free => Err(Code::Failed.because(format_args!(
                "this needs {} in {dir}, which has {} free; measure less, or name another --dir",
                size(needed),
                size(free)
            ))),
        }
    }

    /// Neither agent runs yet, and the channel waits for an order.
    pub fn pair(&self, cargo: Cargo) -> Outcome<Pair> {
        self.check_room(2 * cargo.disk())?;
        let mut pair = Pair::create(&self.dir, ["", ""])?;
        if let Some(variable) = &self.postgres {
            pair.london.use_postgres(variable)?;
            pair.paris.use_postgres(variable)?;
        }
        self.equip(&pair.london, [Some(CHANNEL), None], cargo)?;
        self.equip(&pair.paris, [None, Some(CHANNEL)], cargo)?;
        Ok(pair)
    }

    /// `channels` are the agent's sending and receiving one.
    pub fn equip(&self, agent: &Agent, channels: [Option<&str>; 2], cargo: Cargo) -> Outcome {
        let limit = (cargo.size > USUAL_LIMIT).then(|| format!("{}B", cargo.size));
        let setup = limit
            .iter()
            .fold(self.clone(), |setup, limit| setup.with_default("max_message_size", limit));
        for (channel, keys) in channels.into_iter().zip(&setup.keys) {
            channel.map_or(Ok(()), |channel| agent.add_keys(channel, &lines(keys)))?;
        }
        if let Some(limit) = limit {
            agent.add_keys("INBOX", &format!("max_message_size = \"{limit}\""))?;
        }
        let Some(dir) = &self.exits_dir else { return Ok(()) };
        let dir = toml::Value::from(&*dir.to_string_lossy());
        agent.edit(|text| format!("exits_dir = {dir}\n{text}"))
    }
}

/// Starts both agents, and returns once the channel runs.
pub fn start_all(pair: &mut Pair) -> Outcome {
    pair.london.start()?;
    pair.paris.start()?;
    connect(pair).map(drop)
}

/// Starts the channel. Returns the last moment at which it was seen not to run yet.
pub fn connect(pair: &Pair) -> Outcome<Instant> {
    let (london, mut waiting) = (pair.london.client()?, Instant::now());
    pair.start_channel()?;
    let runs = |status: &Status| {
        let asked = Instant::now();
        let is_up = status.channels.iter().any(|channel| {
            channel.name == CHANNEL
                && matches!(channel.state, ChannelState::Running | ChannelState::Paused)
        });
        if !is_up {
            check_not_failing(&london.status()?)?;
            waiting = asked;
        }
        Ok(is_up.into())
    };
    pair.paris.await_count(1, "the channel did not start", runs).map(|_| waiting)
}

/// A channel whose settings are wrong would try again for ever.
pub fn check_not_failing(status: &Status) -> Outcome {
    let mut failing = status
        .channels
        .iter()
        .filter(|channel| channel.name == CHANNEL && channel.state == ChannelState::Retrying);
    match failing.next().and_then(|channel| channel.reason.as_ref()) {
        Some(why) => Err(Code::Failed.because(format_args!("the channel has failed: {why}"))),
        None => Ok(()),
    }
}
