//! From SET AUTHREC to `[[access]]`.

use super::queues::is_transmission;
use super::{Converter, profile};
use crate::notes::Level;
use crate::object::Object;
use crate::rules::{Grant, Holder, Profile};
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::ibm::{BASE_TOPIC, CONTROL_QUEUE, DEFAULT_STREAM};
use xmitq_core::message::text::{count, joined};
use xmitq_core::message::{AddressPattern, Name, Topic, TopicPattern};

/// They administer IBM MQ, as the agent's own user administers the agent.
const ADMINISTRATORS: [&str; 4] = ["mqm", "root", "MUSR_MQADMIN", "QMQM"];
/// For each of our keys: its type of object, and IBM's authority.
const KEYS: [(&str, &str, &str); 5] = [
    ("put", "QUEUE", "PUT"),
    ("get", "QUEUE", "GET"),
    ("browse", "QUEUE", "BROWSE"),
    ("publish", "TOPIC", "PUB"),
    ("subscribe", "TOPIC", "SUB"),
];

const CONTEXTS: [&str; 4] = ["PASSID", "PASSALL", "SETID", "SETALL"];

type Held = BTreeMap<Profile, Grant>;

pub fn is_administrator(user: &str) -> bool {
    ADMINISTRATORS
        .iter()
        .any(|known| user.split('@').next().is_some_and(|user| known.eq_ignore_ascii_case(user)))
}

fn on<'a>(held: &'a Held, object_type: &'a str) -> impl Iterator<Item = (&'a str, &'a Grant)> {
    let all = held.iter().filter(move |(profile, _)| profile.object_type == object_type);
    all.map(|(profile, grant)| (profile.pattern.as_str(), grant))
}

fn exactly<'a>(held: &'a Held, object_type: &str, name: &str) -> Option<&'a Grant> {
    held.get(&Profile { object_type: object_type.into(), pattern: name.into() })
}

/// Returns a test of a name. Only the most specific profile counts.
fn granting<'a>(
    held: &'a Held,
    object_type: &'a str,
    right: &'a str,
) -> impl Fn(&str) -> bool + 'a {
    let mut generic: Vec<_> =
        on(held, object_type).filter(|(it, _)| profile::plain_start(it) != *it).collect();
    generic.sort_by_cached_key(|(pattern, _)| profile::specificity(pattern));
    move |name| {
        let widely = || generic.iter().rfind(|(it, _)| profile::matches(it, name)).map(|it| it.1);
        exactly(held, object_type, name)
            .or_else(widely)
            .is_some_and(|grant| grant.rights.contains(right))
    }
}

/// ALL stands for those that mean something on the type.
fn applies(right: &str, object_type: &str) -> bool {
    match right {
        "CONNECT" | "ALTUSR" | "SYSTEM" => object_type == "QMGR",
        "PUT" | "GET" | "BROWSE" => ["QUEUE", "RQMNAME"].contains(&object_type),
        "PUB" | "SUB" | "RESUME" => object_type == "TOPIC",
        "CTRL" | "CTRLX" => object_type != "QUEUE",
        _ if CONTEXTS.contains(&right) => {
            ["QMGR", "QUEUE", "TOPIC", "RQMNAME"].contains(&object_type)
        }
        _ => true,
    }
}

fn has_on_manager(held: &Held, right: &str) -> Option<bool> {
    exactly(held, "QMGR", "self").map(|grant| grant.rights.contains(right))
}

impl Converter<'_> {
    pub(super) fn access(&self) -> Vec<Table> {
        let all = self.estate.rules.authorities.iter().filter(|(_, held)| !held.is_empty());
        all.filter_map(|(holder, held)| self.entry(holder, held)).collect()
    }

    /// Whether an entry will name it.
    pub(super) fn has_authorities(&self, user: &str) -> bool {
        self.holders_of(user).next().is_some()
    }

    fn holders_of(&self, user: &str) -> impl Iterator<Item = &Held> {
        let groups =
            self.answers.groups.iter().filter(move |(_, users)| users.iter().any(|it| it == user));
        let holders =
            groups.map(|(name, _)| Holder::Group(name.clone())).chain([Holder::User(user.into())]);
        holders.filter_map(|holder| self.estate.rules.authorities.get(&holder))
    }

    fn entry(&self, holder: &Holder, held: &Held) -> Option<Table> {
        let lines: BTreeSet<_> = held.values().flat_map(|grant| &grant.lines).collect();
        let (first, label) = (**lines.first()?, label(holder));
        let users = self.users(holder).inspect_err(|why| {
            let (all, lines) = (count(lines.len(), "record"), joined(&lines, ", "));
            self.notes.add(
                first,
                Level::Security,
                format!("{label}: nothing is carried over of {all}, at {lines}: {why}"),
            );
        });
        let (users, mut table) =
            (users.ok()?, Table::new(Heading::Repeated("access"), first, label.clone()));
        table.set_one_or_more("user", &users);
        let gets = self.patterns(held, KEYS[1]);
        for key in KEYS {
            table.set_strings(
                key.0,
                self.patterns(held, key)
                    .iter()
                    .filter(|it| key.0 != "browse" || !gets.contains(*it)),
            );
        }
        let has_context = has_on_manager(held, "SETALL") == Some(true);
        if has_context {
            table.set("context", true);
        }
        if has_on_manager(held, "CONNECT").is_none() {
            self.notes.add(first, Level::Security, format!("{label} has no record for the queue manager, and any [[access]] entry lets it connect"));
        }
        held.iter().for_each(|(profile, grant)| self.explain(&label, profile, grant, has_context));
        Some(table)
    }

    /// Those who are to have its entry, or why nobody is.
    fn users(&self, holder: &Holder) -> Result<Vec<String>, String> {
        let mut users = match holder {
            Holder::Group(name) if self.answers.groups.contains_key(name) => {
                self.answers.groups[name].clone()
            }
            Holder::User(name) | Holder::Group(name) if is_administrator(name) => {
                return Err("the agent's own user and root may do everything on its host".into());
            }
            Holder::User(name) => vec![name.clone()],
            Holder::Group(name) => {
                return Err(format!(
                    "[[access]] names users; list them with --group {name}=USER,USER"
                ));
            }
        };
        users.retain(|user| {
            let said: Vec<_> =
                self.holders_of(user).filter_map(|held| has_on_manager(held, "CONNECT")).collect();
            said.is_empty() || said.contains(&true)
        });
        Some(users)
            .filter(|users| !users.is_empty())
            .ok_or("it may not connect to the queue manager".into())
    }

    fn patterns(
        &self,
        held: &Held,
        (_, object_type, right): (&str, &str, &str),
    ) -> BTreeSet<String> {
        let grants = granting(held, object_type, right);
        if object_type == "TOPIC" {
            let granted = self.topic_objects().into_iter().filter(|(name, _)| grants(name));
            let patterns = granted
                .map(|(_, topic)| if topic.is_empty() { "#".into() } else { format!("{topic}/#") });
            return patterns.filter(|it| it.parse::<TopicPattern>().is_ok()).collect();
        }
        let whole = whole_patterns(held, right);
        let mut patterns = whole.clone();
        let is_covered = |name: &str| whole.iter().any(|it| xmitq_core::message::fits(it, name));
        let is_left_out = |name: &String| {
            Object::new(Kind::Local, name, 0).is_ibms_own()
                && self.estate.manager.peek("DEADQ") != *name
        };
        let plain = on(held, "QUEUE")
            .map(|(pattern, _)| pattern.to_owned())
            .filter(|name| name.parse::<Name>().is_ok() && !is_left_out(name));
        for name in self.queue_names().into_iter().chain(plain).filter(|name| grants(name)) {
            let pattern = match self.estate.get(Kind::Local, &name) {
                // IBM MQ checks the queue for a put that names another queue manager.
                Some(queue) if is_transmission(queue) && right == "PUT" => format!("*@{name}"),
                Some(queue) if queue.kind == Kind::Model => continue,
                _ if is_covered(&name) => continue,
                _ => name,
            };
            patterns.insert(pattern);
        }
        let managers = on(held, "RQMNAME").filter(|(name, grant)| {
            right == "PUT"
                && grant.rights.contains(right)
                && name.parse::<Name>().is_ok()
                && *name != self.name
        });
        patterns.extend(managers.map(|(name, _)| format!("*@{name}")));
        patterns
    }

    fn queue_names(&self) -> Vec<String> {
        let queues =
            self.estate.all(Kind::is_queue).into_iter().filter(|queue| !queue.is_ibms_own());
        let brokers = [CONTROL_QUEUE, DEFAULT_STREAM].into_iter().filter(|_| self.has_broker());
        queues.map(|queue| queue.name.clone()).chain(brokers.map(String::from)).collect()
    }

    fn topic_objects(&self) -> Vec<(String, String)> {
        let defined = self
            .estate
            .all(|kind| kind == Kind::Topic)
            .into_iter()
            .filter(|topic| topic.peek("TOPICSTR").parse::<Topic>().is_ok());
        defined
            .map(|topic| (topic.name.clone(), topic.peek("TOPICSTR")))
            .chain([(BASE_TOPIC.into(), String::new())])
            .collect()
    }

    /// Says what of one record is lost, or is now more or less than it was.
    fn explain(
        &self,
        label: &str,
        Profile { object_type, pattern }: &Profile,
        grant: &Grant,
        has_context: bool,
    ) {
        let has = |right| grant.rights.contains(right);
        let is_generic = profile::plain_start(pattern) != pattern;
        let knows_topic = || match self.estate.get(Kind::Topic, pattern) {
            Some(topic) if topic.peek("TOPICSTR").parse::<Topic>().is_ok() => true,
            _ => self.topic_objects().iter().any(|(name, _)| profile::matches(pattern, name)),
        };
        // Any entry allows what INQ and DSP do.
        let kept: &[_] = match &**object_type {
            _ if pattern.eq_ignore_ascii_case("@class") => &[],
            "QUEUE" => &["PUT", "GET", "BROWSE", "INQ", "DSP"],
            "TOPIC" if knows_topic() => &["PUB", "SUB", "RESUME", "INQ", "DSP"],
            "QMGR" => &["CONNECT", "INQ", "DSP"],
            "RQMNAME" if !is_generic && *pattern != self.name => &["PUT"],
            _ => &[],
        };
        let is_kept = |right| kept.contains(right) || (has_context && CONTEXTS.contains(right));
        let lost =
            grant.rights.iter().filter(|right| !is_kept(right) && applies(right, object_type));
        let lost = joined(lost, ", ");
        let is_on_queue = object_type == "QUEUE";
        let remarks = [
            (!lost.is_empty()).then(|| format!("is not given {lost}; `admin` and `context` would give more")),
            (object_type == "QMGR" && has("SETALL")).then(|| "has `context`, which holds for all its puts".into()),
            (object_type == "QMGR" && has("CONNECT")).then(|| "may now see the status of all queues and channels".into()),
            (is_on_queue && has("GET") && !has("BROWSE")).then(|| "may now browse what it may get".into()),
            (is_on_queue && is_generic && (has("PUT") || has("GET") || has("BROWSE")))
                .then(|| "is given the script's queues that match, or a pattern where one matches no more".into()),
            grant.rights.is_empty().then(|| "is given nothing by this record; what a group of its has, or what it has on a topic above, still holds".into()),
        ];
        let remarks = joined(remarks.into_iter().flatten(), "; it ");
        for &line in grant.lines.iter().filter(|_| !remarks.is_empty()) {
            self.notes.add(
                line,
                Level::Security,
                format!("{label} on {object_type} {pattern:.48}: it {remarks}"),
            );
        }
    }
}

/// Those that also fit queues which are defined later, where no narrower profile takes the right away.
fn whole_patterns(held: &Held, right: &str) -> BTreeSet<String> {
    let is_narrowed = |wide: &str| {
        on(held, "QUEUE").any(|(other, grant)| {
            let (ours, theirs) = (profile::plain_start(wide), profile::plain_start(other));
            let overlaps =
                theirs.starts_with(ours) || (theirs != other && ours.starts_with(theirs));
            let is_class = other.eq_ignore_ascii_case("@class");
            overlaps
                && !is_class
                && !grant.rights.contains(right)
                && profile::specificity(other) > profile::specificity(wide)
        })
    };
    on(held, "QUEUE")
        .filter(|(_, grant)| grant.rights.contains(right))
        .filter_map(|(pattern, _)| profile::as_pattern(pattern).filter(|_| !is_narrowed(pattern)))
        .filter(|it| it.parse::<AddressPattern>().is_ok())
        .collect()
}

fn label(holder: &Holder) -> String {
    match holder {
        Holder::User(name) => format!("PRINCIPAL({name:.64})"),
        Holder::Group(name) => format!("GROUP({name:.64})"),
    }
}
