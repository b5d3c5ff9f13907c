//! Runs a script, and holds the objects and rules that it leaves defined.

use crate::command::{Command, Verb, has_verb};
use crate::lexer::{self, LineError};
use crate::notes::{Level, Notes};
use crate::object::Object;
use crate::rules::Rules;
use crate::skipped::Skipped;
use crate::vocabulary::Kind;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use xmitq_core::message::Name;
use xmitq_ibm_structures::connection_name;

/// Everything that a queue manager would have after running the script.
pub struct Definitions {
    /// The queue manager's name, if the comments of a dump give it.
    pub name: Option<Name>,
    pub manager: Object,
    pub rules: Rules,
    pub skipped: Vec<Skipped>,
    /// The key is a namespace and a name. All queues share the namespace `Kind::Local`.
    objects: BTreeMap<(Kind, String), Object>,
}

fn key(kind: Kind, name: &str) -> (Kind, String) {
    (if kind.is_queue() { Kind::Local } else { kind }, name.into())
}

fn name_in_comments(script: &str) -> Option<Name> {
    let comments =
        script.lines().filter_map(|line| line.trim_start_matches('\u{feff}').strip_prefix('*'));
    let mut names =
        comments.map(str::trim).filter_map(|comment| comment.strip_prefix("Queue manager name:"));
    names.find_map(|name| name.trim().parse().ok())
}

impl Definitions {
    /// Runs each command in turn. Returns `None` if the script has no command.
    pub fn run(script: &str, notes: &Notes) -> Option<Self> {
        let manager = Object::new(Kind::Manager, "", 1);
        let rules = Rules::default();
        let objects = BTreeMap::new();
        let name = name_in_comments(script);
        let mut definitions = Self { name, manager, rules, skipped: Vec::new(), objects };
        let mut last_command = String::new();
        let mut statements = lexer::statements(script).into_iter().peekable();
        statements.peek()?;
        for (order, statement) in statements.by_ref().enumerate() {
            let line = statement.line();
            let text = statement.text();
            if has_verb(&text) {
                last_command.clone_from(&text);
            }
            let applied = match statement.words().and_then(|words| Command::read(line, words)) {
                Ok(Command { verb: Verb::End, .. }) => break,
                command => {
                    command.and_then(|command| definitions.apply(order, line, command, notes))
                }
            };
            if let Err((at, why)) = applied {
                let from =
                    if at == line { String::new() } else { format!(" that starts at line {line}") };
                notes.add(at, Level::Error, format!("{why} (the command{from} is skipped)"));
                let skipped = Skipped::from_command(line, &text)
                    .or_else(|| Skipped::from_command(line, &last_command));
                definitions.skipped.extend(skipped);
            }
        }
        for unread in statements {
            notes.add(
                unread.line(),
                Level::Remark,
                "this command is ignored, because it comes after END",
            );
        }
        Some(definitions)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.objects.get(&key(kind, name))
    }

    /// Returns the objects of the matching kinds, in the order of the script.
    pub fn all(&self, is_kind: impl Fn(Kind) -> bool) -> Vec<&Object> {
        let mut all: Vec<_> = self.objects.values().filter(|object| is_kind(object.kind)).collect();
        all.sort_by_key(|object| object.order);
        all
    }

    fn apply(
        &mut self,
        order: usize,
        line: usize,
        mut command: Command,
        notes: &Notes,
    ) -> Result<(), LineError> {
        let remark = |text: String| notes.add(line, Level::Remark, text);
        let Some(object) = command.object.take().map(|object| Object { order, ..object }) else {
            remark(format!("{} is ignored, because it does not define anything", command.title));
            return Ok(());
        };
        object.note_suspicious_values(notes);
        let label = object.label();
        let mut outcome = Ok(());
        match (command.verb, object.kind) {
            (_, Kind::Other("POLICY")) => {
                let text = "is not imported, so the queue's messages are not protected; to protect \
                            messages on a channel, use the built-in exits `encrypt` and `sign`";
                notes.add(line, Level::Security, format!("{label} {text}"));
            }
            (_, Kind::Other(_)) | (Verb::Start | Verb::Stop, Kind::Manager) => {
                remark(format!(
                    "{} is not imported: xmitq has no equivalent of this command for {label}",
                    command.title
                ));
            }
            (_, Kind::ChannelRule) => outcome = self.rules.set_channel_rule(object),
            (verb, Kind::Authority) => {
                outcome = self.rules.set_authority(&object, verb == Verb::Delete)
            }
            (_, Kind::Manager) => self.manager.attributes.extend(object.attributes),
            (Verb::Define, _) => outcome = self.define(object, &command),
            (Verb::Alter, _) => outcome = self.alter(object),
            (Verb::Delete, _) => {
                if !self.delete(&object, &command) {
                    remark(format!(
                        "DELETE names {label}, which the script has not defined, so there is no \
                         object to delete"
                    ));
                }
            }
            (verb, _) => {
                if let Err(why) = self.start_or_stop(object, verb == Verb::Start) {
                    remark(format!("{label} {why}"));
                }
            }
        }
        outcome.map_err(|why| (line, format!("{label}: {why}")))
    }

    fn define(&mut self, mut object: Object, command: &Command) -> Result<(), String> {
        // A CLNTCONN channel may have the same name as its SVRCONN channel.
        if object.kind == Kind::Channel && object.peek("CHLTYPE") == "CLNTCONN" {
            object.name += " (client)";
        }
        match self.get(object.kind, &object.name) {
            Some(old) if !command.replaces => {
                return Err(format!(
                    "the object is already defined at line {}; to redefine it, add REPLACE",
                    old.line
                ));
            }
            Some(old) => check_type(old, &object)?,
            None => {}
        }
        let subtype =
            object.peek(if object.kind == Kind::AuthInfo { "AUTHTYPE" } else { "CHLTYPE" });
        let template = command.like.as_deref().unwrap_or(object.kind.template(&subtype));
        match self.get(object.kind, template) {
            Some(template) => {
                check_type(template, &object)?;
                let own = std::mem::replace(&mut object.attributes, template.attributes.clone());
                object.attributes.remove("TOPICSTR");
                object.attributes.extend(own);
            }
            None if template.is_empty() || template.starts_with("SYSTEM.") => {}
            None => {
                return Err(format!("LIKE names {template:.48}, which the script has not defined"));
            }
        }
        self.insert(object)
    }

    /// Returns whether the object existed.
    fn delete(&mut self, Object { kind, name, .. }: &Object, command: &Command) -> bool {
        let object_type = if kind.is_queue() { "QUEUE" } else { kind.as_str() };
        if !command.keeps_authorities {
            self.rules.remove_authorities(object_type, name);
        }
        let name = if command.is_for_client { format!("{name} (client)") } else { name.clone() };
        self.objects.remove(&key(*kind, &name)).is_some()
    }

    fn alter(&mut self, mut change: Object) -> Result<(), String> {
        if change.kind == Kind::Channel && change.peek("CHLTYPE") == "CLNTCONN" {
            change.name += " (client)";
        }
        let mut object = match self.get(change.kind, &change.name) {
            Some(known) => known.clone(),
            None if change.is_ibm_default() => return self.insert(change),
            None => {
                return Err("cannot alter an object that the script has not defined, because the \
                            object's other attributes are unknown; add a DEFINE command for the \
                            object before this line"
                    .into());
            }
        };
        check_type(&object, &change)?;
        object.attributes.extend(change.attributes);
        self.insert(object)
    }

    fn start_or_stop(&mut self, object: Object, is_started: bool) -> Result<(), String> {
        let is_listener = object.kind == Kind::Listener;
        let entry = self.objects.entry(key(object.kind, &object.name));
        let known = match entry {
            Entry::Occupied(known) => known.into_mut(),
            _ if (is_listener && object.name.is_empty()) || object.is_ibm_default() => {
                entry.or_insert(object)
            }
            _ => {
                return Err(
                    "is not defined earlier in the script, so this START or STOP is ignored".into(),
                );
            }
        };
        known.started = Some(is_started);
        Ok(())
    }

    fn insert(&mut self, object: Object) -> Result<(), String> {
        if object.kind == Kind::Channel && !object.is_ibm_default() {
            check_channel(&object)?;
        }
        self.objects.insert(key(object.kind, &object.name), object);
        Ok(())
    }
}

fn check_type(old: &Object, new: &Object) -> Result<(), String> {
    let channel_types = [old, new].map(|object| object.peek("CHLTYPE"));
    match &channel_types {
        _ if old.kind != new.kind => Err(format!(
            "the type does not match an earlier definition: line {} defines {}",
            old.line,
            old.label()
        )),
        [old_type, new_type]
            if old_type != new_type && !old_type.is_empty() && !new_type.is_empty() =>
        {
            Err(format!(
                "the channel type does not match an earlier definition: line {} defines {} with \
                 CHLTYPE({old_type})",
                old.line,
                old.label()
            ))
        }
        _ => Ok(()),
    }
}

fn check_channel(channel: &Object) -> Result<(), String> {
    let kind = channel.peek("CHLTYPE");
    let address = channel.peek("CONNAME");
    let needed: &[_] = match &*kind {
        "" => &["CHLTYPE"],
        "SDR" => &["CONNAME", "XMITQ"],
        "SVR" => &["XMITQ"],
        "RQSTR" => &["CONNAME"],
        _ => return Ok(()),
    };
    match needed.iter().find(|name| channel.peek(name).is_empty()) {
        Some(name) => Err(format!("the required attribute {name} is missing")),
        None if address.is_empty() || connection_name::endpoints(&address).is_some() => Ok(()),
        None => {
            Err("CONNAME must be HOST(PORT), or a list of HOST(PORT) addresses separated by commas"
                .into())
        }
    }
}
