//! Guesses the names that a script does not give: the agent's own, and its partners'.
//!
//! Both ends of a channel check both names, so a wrong guess admits nobody. The channel then
//! reports which name it expected.

use super::Converter;
use super::queues::is_transmission;
use crate::ImportOptions;
use crate::definitions::Definitions;
use crate::document::UNKNOWN;
use crate::notes::{Level, Notes};
use crate::object::Object;
use crate::vocabulary::Kind;
use std::collections::BTreeSet;
use xmitq_core::message::Name;

/// Channels are usually named after the sending and the receiving end, with one of these between.
/// The first four are explicit enough to trust without other evidence.
const SEPARATORS: [&str; 6] = [".TO.", "_TO_", ".to.", "_to_", ".", "_"];

/// Returns whether the channel sends messages, or `None` if it is not a message channel.
fn sends(channel: &Object) -> Option<bool> {
    match &*channel.peek("CHLTYPE") {
        "SDR" | "SVR" => Some(true),
        "RCVR" | "RQSTR" => Some(false),
        _ => None,
    }
}

/// Returns each way to read the channel's name as the names of this end and the other end.
fn possible_ends<'a>(
    channel: &'a Object,
    separators: &'a [&str],
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let splits = separators.iter().flat_map(|separator| {
        channel.name.match_indices(separator).map(|(at, _)| (at, at + separator.len()))
    });
    let pairs = splits.map(|(from, to)| (&channel.name[..from], &channel.name[to..]));
    let pairs = pairs.filter(|(from, to)| !from.is_empty() && !to.is_empty() && *from != "TO");
    pairs.filter_map(|(from, to)| {
        sends(channel).map(|sends| if sends { (from, to) } else { (to, from) })
    })
}

/// Returns the item if there is exactly one distinct item.
fn single<T: Ord>(all: impl IntoIterator<Item = T>) -> Option<T> {
    let mut all = BTreeSet::from_iter(all);
    all.pop_first().filter(|_| all.is_empty())
}

/// Returns the other queue managers that the script's queues name.
fn other_managers(definitions: &Definitions) -> BTreeSet<String> {
    let queues =
        definitions.all(Kind::is_queue).into_iter().filter(|queue| !queue.is_ibm_default());
    let name = |queue: &Object| {
        if is_transmission(queue) { queue.name.clone() } else { queue.peek("RQMNAME") }
    };
    queues.map(name).filter(|name| !name.is_empty()).collect()
}

pub fn own_name(definitions: &Definitions, options: &ImportOptions, notes: &Notes) -> String {
    if let Some(name) = options.manager.as_ref().or(definitions.name.as_ref()) {
        return name.to_string();
    }
    let channels = definitions.all(|kind| kind == Kind::Channel);
    let others = other_managers(definitions);
    let guesses =
        channels.iter().filter(|channel| !channel.is_ibm_default()).filter_map(|channel| {
            let by_partner =
                possible_ends(channel, &SEPARATORS).find(|(_, other)| others.contains(*other));
            by_partner
                .or_else(|| possible_ends(channel, &SEPARATORS[..4]).next())
                .map(|(own, _)| own)
        });
    let guess = single(guesses).filter(|name| !others.contains(*name));
    match guess {
        Some(name) => notes.add(
            1,
            Level::Remark,
            format!(
                "guessed the agent's name, {name}, from the channel names; if that is wrong, \
                 import again with `--name NAME`"
            ),
        ),
        None => notes.add(
            1,
            Level::Task,
            "the script does not name its queue manager; import again with `--name NAME`",
        ),
    }
    guess.unwrap_or(UNKNOWN).into()
}

impl Converter<'_> {
    /// Guesses a channel's partner. With `may_be_any`, a receiver accepts any partner, as in IBM
    /// MQ, unless the channel's name clearly identifies the partner.
    pub(super) fn guess_partner(&self, channel: &Object, may_be_any: bool) -> String {
        let others = other_managers(self.definitions);
        let named = possible_ends(channel, &SEPARATORS)
            .find(|(own, _)| *own == self.name)
            .map(|(_, other)| other.to_owned());
        let remedy = format!("import again with `--partner {}=NAME`", channel.name);
        let guess = match sends(channel) {
            Some(true) => self
                .guess_next_hop(&channel.peek("XMITQ"), channel)
                .or(named)
                .or(Some(channel.peek("XMITQ"))),
            _ if may_be_any => named.filter(|name| others.contains(name)).or(Some("*".into())),
            _ => named.or_else(|| single(others)),
        };
        let guess = guess
            .filter(|name| *name != self.name && (name == "*" || name.parse::<Name>().is_ok()));
        match guess.as_deref() {
            Some("*") => self.note(
                channel,
                "",
                Level::Security,
                format_args!(
                    "any partner may connect, as in IBM MQ; to accept only one partner, {remedy}"
                ),
            ),
            Some(name) => self.note(
                channel,
                "",
                Level::Remark,
                format_args!("guessed that the partner is {name}; if that is wrong, {remedy}"),
            ),
            None => self.note(
                channel,
                "",
                Level::Task,
                format_args!("the script does not name the channel's partner; {remedy}"),
            ),
        }
        guess.unwrap_or(UNKNOWN.into())
    }

    /// Guesses the next hop from the remote queues that use a transmission queue.
    fn guess_next_hop(&self, transmission: &str, channel: &Object) -> Option<String> {
        let uses_queue = |queue: &&Object| {
            let xmit_queue = queue.peek("XMITQ");
            xmit_queue == transmission
                || (xmit_queue.is_empty() && queue.peek("RQMNAME") == transmission)
        };
        let remotes =
            self.definitions.all(|kind| kind == Kind::Remote).into_iter().filter(uses_queue);
        let managers: BTreeSet<_> =
            remotes.map(|queue| queue.peek("RQMNAME")).filter(|name| !name.is_empty()).collect();
        let is_named = |name: &&str| *name == transmission || managers.contains(*name);
        let in_name = possible_ends(channel, &SEPARATORS)
            .map(|(_, other)| other)
            .chain(channel.name.strip_prefix("TO."))
            .find(is_named);
        let own = managers.get(transmission).cloned();
        in_name.map(String::from).or(own).or_else(|| single(managers.clone()))
    }
}
