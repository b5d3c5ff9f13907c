//! The names that no script gives: the agent's own, and its partners'.
//!
//! Both ends check both names, so a wrong guess lets nobody in: the channel says whom it expected.

use super::Converter;
use super::queues::is_transmission;
use crate::Answers;
use crate::document::UNKNOWN;
use crate::estate::Estate;
use crate::notes::{Level, Notes};
use crate::object::Object;
use crate::vocabulary::Kind;
use std::collections::BTreeSet;
use xmitq_core::message::Name;

/// The ways in which channels are named from the end that sends to the end that receives.
const JOINTS: [&str; 6] = [".TO.", "_TO_", ".to.", "_to_", ".", "_"];

fn sends(channel: &Object) -> Option<bool> {
    match &*channel.peek("CHLTYPE") {
        "SDR" | "SVR" => Some(true),
        "RCVR" | "RQSTR" => Some(false),
        _ => None,
    }
}

/// What a channel's name may say of its own end and of the other, by these joints.
fn ends<'a>(channel: &'a Object, joints: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let splits = joints
        .iter()
        .flat_map(|joint| channel.name.match_indices(joint).map(|(at, _)| (at, at + joint.len())));
    let pairs = splits.map(|(from, to)| (&channel.name[..from], &channel.name[to..]));
    let pairs = pairs.filter(|(from, to)| !from.is_empty() && !to.is_empty() && *from != "TO");
    pairs.filter_map(|(from, to)| {
        sends(channel).map(|sends| if sends { (from, to) } else { (to, from) })
    })
}

fn only<T: Ord>(all: impl IntoIterator<Item = T>) -> Option<T> {
    let mut all = BTreeSet::from_iter(all);
    all.pop_first().filter(|_| all.is_empty())
}

/// The other queue managers that the script's queues name.
fn others(estate: &Estate) -> BTreeSet<String> {
    let queues = estate.all(Kind::is_queue).into_iter().filter(|queue| !queue.is_ibms_own());
    let name = |queue: &Object| {
        if is_transmission(queue) { queue.name.clone() } else { queue.peek("RQMNAME") }
    };
    queues.map(name).filter(|name| !name.is_empty()).collect()
}

pub fn own_name(estate: &Estate, answers: &Answers, notes: &Notes) -> String {
    if let Some(name) = answers.manager.as_ref().or(estate.name.as_ref()) {
        return name.to_string();
    }
    let (channels, others) = (estate.all(|kind| kind == Kind::Channel), others(estate));
    let guesses = channels.iter().filter(|channel| !channel.is_ibms_own()).filter_map(|channel| {
        let by_partner = ends(channel, &JOINTS).find(|(_, other)| others.contains(*other));
        by_partner.or_else(|| ends(channel, &JOINTS[..4]).next()).map(|(own, _)| own)
    });
    let guess = only(guesses).filter(|name| !others.contains(*name));
    match guess {
        Some(name) => notes.add(
            1,
            Level::Remark,
            format!("the agent is named {name}, after its channels; --name gives it another name"),
        ),
        None => notes.add(
            1,
            Level::Task,
            "the script does not name its queue manager; import it with --name NAME",
        ),
    }
    guess.unwrap_or(UNKNOWN).into()
}

impl Converter<'_> {
    /// With `may_be_any`, a receiver takes any partner, as IBM's does, unless its own is plain.
    pub(super) fn partner(&self, channel: &Object, may_be_any: bool) -> String {
        let others = others(self.estate);
        let named = ends(channel, &JOINTS)
            .find(|(own, _)| *own == self.name)
            .map(|(_, other)| other.to_owned());
        let remedy = format!("--partner {}=NAME", channel.name);
        let guess = match sends(channel) {
            Some(true) => self
                .behind(&channel.peek("XMITQ"), channel)
                .or(named)
                .or(Some(channel.peek("XMITQ"))),
            _ if may_be_any => named.filter(|name| others.contains(name)).or(Some("*".into())),
            _ => named.or_else(|| only(others)),
        };
        let guess = guess
            .filter(|name| *name != self.name && (name == "*" || name.parse::<Name>().is_ok()));
        match guess.as_deref() {
            Some("*") => self.say(
                channel,
                "",
                Level::Security,
                format_args!("as in IBM MQ, any partner may call; {remedy} lets only one"),
            ),
            Some(name) => self.say(
                channel,
                "",
                Level::Remark,
                format_args!("its partner is taken to be {name}; {remedy} names another"),
            ),
            None => self.say(
                channel,
                "",
                Level::Task,
                format_args!("the script does not name its partner; import it with {remedy}"),
            ),
        }
        guess.unwrap_or(UNKNOWN.into())
    }

    /// The next hop of the remote queues that use a transmission queue, if they tell.
    fn behind(&self, transmission: &str, channel: &Object) -> Option<String> {
        let uses_it = |queue: &&Object| {
            let through = queue.peek("XMITQ");
            through == transmission || (through.is_empty() && queue.peek("RQMNAME") == transmission)
        };
        let remotes = self.estate.all(|kind| kind == Kind::Remote).into_iter().filter(uses_it);
        let managers: BTreeSet<_> =
            remotes.map(|queue| queue.peek("RQMNAME")).filter(|name| !name.is_empty()).collect();
        let is_named = |name: &&str| *name == transmission || managers.contains(*name);
        let in_name = ends(channel, &JOINTS)
            .map(|(_, other)| other)
            .chain(channel.name.strip_prefix("TO."))
            .find(is_named);
        let own = managers.get(transmission).cloned();
        in_name.map(String::from).or(own).or_else(|| only(managers.clone()))
    }
}
