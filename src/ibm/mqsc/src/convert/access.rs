//! Converts SET AUTHREC records to `[[access]]` entries.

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

/// These users administer IBM MQ, just as the user who runs the agent administers xmitq.
const ADMINISTRATORS: [&str; 4] = ["mqm", "root", "MUSR_MQADMIN", "QMQM"];
/// Each permission key of an `[[access]]` entry, with IBM's object type and authority for that key.
const PERMISSION_KEYS: [(&str, &str, &str); 5] = [
    ("put", "QUEUE", "PUT"),
    ("get", "QUEUE", "GET"),
    ("browse", "QUEUE", "BROWSE"),
    ("publish", "TOPIC", "PUB"),
    ("subscribe", "TOPIC", "SUB"),
];

const CONTEXT_RIGHTS: [&str; 4] = ["PASSID", "PASSALL", "SETID", "SETALL"];

type Grants = BTreeMap<Profile, Grant>;

pub fn is_administrator(user: &str) -> bool {
    ADMINISTRATORS
        .iter()
        .any(|known| user.split('@').next().is_some_and(|user| known.eq_ignore_ascii_case(user)))
}

/// Returns the pattern and grant of each profile for this type of object.
fn grants_on<'a>(
    grants: &'a Grants,
    object_type: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Grant)> {
    let all = grants.iter().filter(move |(profile, _)| profile.object_type == object_type);
    all.map(|(profile, grant)| (profile.pattern.as_str(), grant))
}

fn exact_grant<'a>(grants: &'a Grants, object_type: &str, name: &str) -> Option<&'a Grant> {
    grants.get(&Profile { object_type: object_type.into(), pattern: name.into() })
}

/// Returns a test of whether `right` is granted on a name. Only the most specific profile counts.
fn grant_checker<'a>(
    grants: &'a Grants,
    object_type: &'a str,
    right: &'a str,
) -> impl Fn(&str) -> bool + 'a {
    let mut generic: Vec<_> = grants_on(grants, object_type)
        .filter(|(pattern, _)| profile::literal_prefix(pattern) != *pattern)
        .collect();
    generic.sort_by_cached_key(|(pattern, _)| profile::specificity(pattern));
    move |name| {
        let generic_grant = || {
            let best = generic.iter().rfind(|(pattern, _)| profile::matches(pattern, name));
            best.map(|(_, grant)| *grant)
        };
        exact_grant(grants, object_type, name)
            .or_else(generic_grant)
            .is_some_and(|grant| grant.rights.contains(right))
    }
}

/// Returns whether the right means anything on this type of object. The authority ALL grants only
/// the rights that do.
fn applies(right: &str, object_type: &str) -> bool {
    match right {
        "CONNECT" | "ALTUSR" | "SYSTEM" => object_type == "QMGR",
        "PUT" | "GET" | "BROWSE" => ["QUEUE", "RQMNAME"].contains(&object_type),
        "PUB" | "SUB" | "RESUME" => object_type == "TOPIC",
        "CTRL" | "CTRLX" => object_type != "QUEUE",
        _ if CONTEXT_RIGHTS.contains(&right) => {
            ["QMGR", "QUEUE", "TOPIC", "RQMNAME"].contains(&object_type)
        }
        _ => true,
    }
}

/// Returns whether `right` is granted on the queue manager, or `None` if there is no record for the
/// queue manager.
fn has_on_manager(grants: &Grants, right: &str) -> Option<bool> {
    exact_grant(grants, "QMGR", "self").map(|grant| grant.rights.contains(right))
}

impl Converter<'_> {
    pub(super) fn access(&self) -> Vec<Table> {
        let all =
            self.definitions.rules.authorities.iter().filter(|(_, grants)| !grants.is_empty());
        all.filter_map(|(holder, grants)| self.entry(holder, grants)).collect()
    }

    /// Returns whether an `[[access]]` entry will name the user.
    pub(super) fn has_authorities(&self, user: &str) -> bool {
        self.grants_of(user).next().is_some()
    }

    fn grants_of(&self, user: &str) -> impl Iterator<Item = &Grants> {
        let groups = self
            .options
            .groups
            .iter()
            .filter(move |(_, users)| users.iter().any(|member| member == user));
        let holders =
            groups.map(|(name, _)| Holder::Group(name.clone())).chain([Holder::User(user.into())]);
        holders.filter_map(|holder| self.definitions.rules.authorities.get(&holder))
    }

    fn entry(&self, holder: &Holder, grants: &Grants) -> Option<Table> {
        let lines: BTreeSet<_> = grants.values().flat_map(|grant| &grant.lines).collect();
        let first = **lines.first()?;
        let label = label(holder);
        let users = match self.users(holder) {
            Ok(users) => users,
            Err(why) => {
                let all = count(lines.len(), "authority record");
                let noun = if lines.len() == 1 { "line" } else { "lines" };
                let lines = joined(&lines, ", ");
                self.notes.add(
                    first,
                    Level::Security,
                    format!("{label}: skipped {all} at {noun} {lines}: {why}"),
                );
                return None;
            }
        };
        let mut table = Table::new(Heading::Repeated("access"), first, label.clone());
        table.set_one_or_more("user", &users);
        for (key, object_type, right) in PERMISSION_KEYS {
            let mut patterns = self.patterns(grants, object_type, right);
            if key == "browse" {
                // Whoever may get from a queue may browse it too.
                patterns = &patterns - &self.patterns(grants, "QUEUE", "GET");
            }
            table.set_strings(key, patterns);
        }
        let has_context = has_on_manager(grants, "SETALL") == Some(true);
        if has_context {
            table.set("context", true);
        }
        if has_on_manager(grants, "CONNECT").is_none() {
            self.notes.add(
                first,
                Level::Security,
                format!(
                    "{label} has no authority record for the queue manager, but can connect to the \
                     agent after the import, because every user with an [[access]] entry may \
                     connect"
                ),
            );
        }
        for (profile, grant) in grants {
            self.explain_grant(&label, profile, grant, has_context);
        }
        Some(table)
    }

    /// Returns the users who get the holder's entry, or the reason why nobody does.
    fn users(&self, holder: &Holder) -> Result<Vec<String>, String> {
        let mut users = match holder {
            Holder::Group(name) if self.options.groups.contains_key(name) => {
                self.options.groups[name].clone()
            }
            Holder::User(name) | Holder::Group(name) if is_administrator(name) => {
                return Err("the name belongs to an IBM MQ administrator; xmitq's administrators \
                            need no [[access]] entry on the agent's host (they are root and the \
                            user that runs the agent)"
                    .into());
            }
            Holder::User(name) => vec![name.clone()],
            Holder::Group(name) => {
                return Err(format!(
                    "[[access]] accepts users, not groups; to list the group's members, import \
                     again with `--group {name}=USER,USER`"
                ));
            }
        };
        users.retain(|user| {
            let may_connect: Vec<_> = self
                .grants_of(user)
                .filter_map(|grants| has_on_manager(grants, "CONNECT"))
                .collect();
            may_connect.is_empty() || may_connect.contains(&true)
        });
        if users.is_empty() {
            let subject = match holder {
                Holder::User(_) => "the user does not have",
                Holder::Group(_) => "no member of the group has",
            };
            return Err(format!("{subject} the CONNECT authority on the queue manager"));
        }
        Ok(users)
    }

    /// Returns the patterns of the queues or topics on which `right` is granted.
    fn patterns(&self, grants: &Grants, object_type: &str, right: &str) -> BTreeSet<String> {
        let is_granted = grant_checker(grants, object_type, right);
        if object_type == "TOPIC" {
            let granted = self.topic_objects().into_iter().filter(|(name, _)| is_granted(name));
            let patterns = granted
                .map(|(_, topic)| if topic.is_empty() { "#".into() } else { format!("{topic}/#") });
            return patterns.filter(|pattern| pattern.parse::<TopicPattern>().is_ok()).collect();
        }
        let generic = generic_patterns(grants, right);
        let mut patterns = generic.clone();
        let is_covered = |name: &str| {
            generic.iter().any(|pattern| xmitq_core::message::matches_glob(pattern, name))
        };
        let is_left_out = |name: &String| {
            Object::new(Kind::Local, name, 0).is_ibm_default()
                && self.definitions.manager.peek("DEADQ") != *name
        };
        let plain = grants_on(grants, "QUEUE")
            .map(|(pattern, _)| pattern.to_owned())
            .filter(|name| name.parse::<Name>().is_ok() && !is_left_out(name));
        for name in self.queue_names().into_iter().chain(plain).filter(|name| is_granted(name)) {
            let pattern = match self.definitions.get(Kind::Local, &name) {
                // For a put to another queue manager, IBM MQ checks the transmission queue.
                Some(queue) if is_transmission(queue) && right == "PUT" => format!("*@{name}"),
                Some(queue) if queue.kind == Kind::Model => continue,
                _ if is_covered(&name) => continue,
                _ => name,
            };
            patterns.insert(pattern);
        }
        let managers = grants_on(grants, "RQMNAME").filter(|(name, grant)| {
            right == "PUT"
                && grant.rights.contains(right)
                && name.parse::<Name>().is_ok()
                && *name != self.name
        });
        patterns.extend(managers.map(|(name, _)| format!("*@{name}")));
        patterns
    }

    fn queue_names(&self) -> Vec<String> {
        let queues = self
            .definitions
            .all(Kind::is_queue)
            .into_iter()
            .filter(|queue| !queue.is_ibm_default());
        let broker_queues =
            [CONTROL_QUEUE, DEFAULT_STREAM].into_iter().filter(|_| self.has_broker());
        queues.map(|queue| queue.name.clone()).chain(broker_queues.map(String::from)).collect()
    }

    /// Returns the name and the topic string of each valid topic object, including the base topic.
    fn topic_objects(&self) -> Vec<(String, String)> {
        let defined = self
            .definitions
            .all(|kind| kind == Kind::Topic)
            .into_iter()
            .filter(|topic| topic.peek("TOPICSTR").parse::<Topic>().is_ok());
        defined
            .map(|topic| (topic.name.clone(), topic.peek("TOPICSTR")))
            .chain([(BASE_TOPIC.into(), String::new())])
            .collect()
    }

    /// Adds a note on what one record loses or gains in the conversion.
    fn explain_grant(
        &self,
        label: &str,
        Profile { object_type, pattern }: &Profile,
        grant: &Grant,
        has_context: bool,
    ) {
        let has = |right| grant.rights.contains(right);
        let is_generic = profile::literal_prefix(pattern) != pattern;
        let matches_known_topic = || match self.definitions.get(Kind::Topic, pattern) {
            Some(topic) if topic.peek("TOPICSTR").parse::<Topic>().is_ok() => true,
            _ => self.topic_objects().iter().any(|(name, _)| profile::matches(pattern, name)),
        };
        // Every `[[access]]` entry allows what INQ and DSP allow, so those rights count as kept.
        let kept: &[_] = match &**object_type {
            _ if pattern.eq_ignore_ascii_case("@class") => &[],
            "QUEUE" => &["PUT", "GET", "BROWSE", "INQ", "DSP"],
            "TOPIC" if matches_known_topic() => &["PUB", "SUB", "RESUME", "INQ", "DSP"],
            "QMGR" => &["CONNECT", "INQ", "DSP"],
            "RQMNAME" if !is_generic && *pattern != self.name => &["PUT"],
            _ => &[],
        };
        let is_kept =
            |right| kept.contains(right) || (has_context && CONTEXT_RIGHTS.contains(right));
        let lost =
            grant.rights.iter().filter(|right| !is_kept(right) && applies(right, object_type));
        let lost = joined(lost, ", ");
        let is_on_queue = object_type == "QUEUE";
        let mut remarks = Vec::new();
        if !lost.is_empty() {
            remarks.push(format!(
                "the import does not grant {lost}, because xmitq has no exact equivalent (the \
                 closest settings, `admin` and `context` in [[access]], would allow more than this \
                 record does)"
            ));
        }
        if object_type == "QMGR" && has("SETALL") {
            remarks.push(
                "SETALL becomes `context = true`, which lets the user set the message context on \
                 every queue that the user may put to"
                    .into(),
            );
        }
        if object_type == "QMGR" && has("CONNECT") {
            remarks.push(
                "in xmitq, a user who may connect can see the status of all queues and channels"
                    .into(),
            );
        }
        if is_on_queue && has("GET") && !has("BROWSE") {
            remarks.push(
                "in xmitq, a user who may get from a queue may also browse that queue".into(),
            );
        }
        if is_on_queue && is_generic && (has("PUT") || has("GET") || has("BROWSE")) {
            remarks.push(
                "the generic profile becomes an xmitq pattern if a pattern would give no extra \
                 access; otherwise, it becomes a list of the matching queues in the script"
                    .into(),
            );
        }
        if grant.rights.is_empty() {
            remarks.push(
                "this record grants nothing, but in xmitq it does not block access: the user keeps \
                 any permissions that come from a group or from a parent topic"
                .into(),
            );
        }
        if remarks.is_empty() {
            return;
        }
        let remarks = remarks.join("; ");
        for &line in &grant.lines {
            self.notes.add(
                line,
                Level::Security,
                format!("{label} on {object_type} {pattern:.48}: {remarks}"),
            );
        }
    }
}

/// Returns the patterns that can stay generic, and so also match queues that are defined later.
/// That is safe only where no narrower profile takes the right away.
fn generic_patterns(grants: &Grants, right: &str) -> BTreeSet<String> {
    let is_narrowed = |wide: &str| {
        grants_on(grants, "QUEUE").any(|(other, grant)| {
            let ours = profile::literal_prefix(wide);
            let theirs = profile::literal_prefix(other);
            let overlaps =
                theirs.starts_with(ours) || (theirs != other && ours.starts_with(theirs));
            let is_class = other.eq_ignore_ascii_case("@class");
            overlaps
                && !is_class
                && !grant.rights.contains(right)
                && profile::specificity(other) > profile::specificity(wide)
        })
    };
    grants_on(grants, "QUEUE")
        .filter(|(_, grant)| grant.rights.contains(right))
        .filter_map(|(pattern, _)| profile::as_pattern(pattern).filter(|_| !is_narrowed(pattern)))
        .filter(|pattern| pattern.parse::<AddressPattern>().is_ok())
        .collect()
}

fn label(holder: &Holder) -> String {
    match holder {
        Holder::User(name) => format!("PRINCIPAL({name:.64})"),
        Holder::Group(name) => format!("GROUP({name:.64})"),
    }
}
