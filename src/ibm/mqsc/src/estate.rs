//! What a queue manager has once a script has run.

use super::command::{Command, Verb, has_verb};
use super::lexer::{self, Mistake};
use super::notes::{Level, Notes};
use super::object::Object;
use super::rules::Rules;
use super::skipped::Skipped;
use super::vocabulary::Kind;
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_ibm_structures::connection_name;

pub struct Estate {
    /// As a dump's comments give it.
    pub name: Option<Name>,
    pub manager: Object,
    pub rules: Rules,
    pub skipped: Vec<Skipped>,
    /// By the kind whose names they share, which for all queues is `Local`.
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

impl Estate {
    /// None if the script has no command.
    pub fn run(script: &str, notes: &Notes) -> Option<Self> {
        let (manager, rules, objects) =
            (Object::new(Kind::Manager, "", 1), Rules::default(), BTreeMap::new());
        let name = name_in_comments(script);
        let mut estate = Self { name, manager, rules, skipped: Vec::new(), objects };
        let mut last_command = String::new();
        let mut statements = lexer::statements(script).into_iter().peekable();
        statements.peek()?;
        for (order, statement) in (&mut statements).enumerate() {
            let (line, text) = (statement.line(), statement.text());
            if has_verb(&text) {
                last_command.clone_from(&text);
            }
            let obeyed = match statement.words().and_then(|words| Command::read(line, words)) {
                Ok(Command { verb: Verb::End, .. }) => break,
                command => command.and_then(|command| estate.obey((order, line), command, notes)),
            };
            if let Err((at, why)) = obeyed {
                let from = if at == line { String::new() } else { format!(" from line {line}") };
                notes.add(at, Level::Error, format!("{why} (the command{from} is skipped)"));
                let skipped = Skipped::of(line, &text).or_else(|| Skipped::of(line, &last_command));
                estate.skipped.extend(skipped);
            }
        }
        for unread in statements {
            notes.add(
                unread.line(),
                Level::Remark,
                "this command comes after END, and is not read",
            );
        }
        Some(estate)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.objects.get(&key(kind, name))
    }

    /// In the order of the script.
    pub fn all(&self, is_wanted: impl Fn(Kind) -> bool) -> Vec<&Object> {
        let mut all: Vec<_> =
            self.objects.values().filter(|object| is_wanted(object.kind)).collect();
        all.sort_by_key(|object| object.order);
        all
    }

    fn obey(
        &mut self,
        (order, line): (usize, usize),
        mut command: Command,
        notes: &Notes,
    ) -> Result<(), Mistake> {
        let remark = |text: String| notes.add(line, Level::Remark, text);
        let Some(object) = command.object.take().map(|object| Object { order, ..object }) else {
            remark(format!("{} defines nothing, and is left out", command.title));
            return Ok(());
        };
        object.list_doubts(notes);
        let label = object.label();
        let mut outcome = Ok(());
        match (command.verb, object.kind) {
            (_, Kind::Other("POLICY")) => {
                let text = "is not carried over, so its messages are not protected; see the exits `encrypt` and `sign`";
                notes.add(line, Level::Security, format!("{label} {text}"));
            }
            (_, Kind::Other(_)) | (Verb::Start | Verb::Stop, Kind::Manager) => {
                remark(format!("{} is not carried over: {label} has no equivalent", command.title));
            }
            (_, Kind::ChannelRule) => outcome = self.rules.set_for_channels(object),
            (verb, Kind::Authority) => {
                outcome = self.rules.set_authority(&object, verb == Verb::Delete)
            }
            (_, Kind::Manager) => self.manager.attributes.extend(object.attributes),
            (Verb::Define, _) => outcome = self.define(object, &command),
            (Verb::Alter, _) => outcome = self.alter(object),
            (Verb::Delete, _) => {
                if !self.delete(&object, &command) {
                    remark(format!("{label} is deleted, and the script has not defined it"));
                }
            }
            (verb, _) => {
                if let Err(why) = self.switch(object, verb == Verb::Start) {
                    remark(format!("{label} {why}"));
                }
            }
        }
        outcome.map_err(|why| (line, format!("{label}: {why}")))
    }

    fn define(&mut self, mut object: Object, command: &Command) -> Result<(), String> {
        // A client's end may have the name of the server's.
        if object.kind == Kind::Channel && object.peek("CHLTYPE") == "CLNTCONN" {
            object.name += " (client)";
        }
        match self.get(object.kind, &object.name) {
            Some(old) if !command.replaces => {
                return Err(format!("line {} has defined it; add REPLACE", old.line));
            }
            Some(old) => check_type(old, &object)?,
            None => {}
        }
        let subtype =
            object.peek(if object.kind == Kind::AuthInfo { "AUTHTYPE" } else { "CHLTYPE" });
        let model = command.like.as_deref().unwrap_or(object.kind.template(&subtype));
        match self.get(object.kind, model) {
            Some(model) => {
                check_type(model, &object)?;
                let own = std::mem::replace(&mut object.attributes, model.attributes.clone());
                object.attributes.remove("TOPICSTR");
                object.attributes.extend(own);
            }
            None if model.is_empty() || model.starts_with("SYSTEM.") => {}
            None => {
                return Err(format!("LIKE names {model:.48}, which the script has not defined"));
            }
        }
        self.keep(object)
    }

    /// Says whether it was there.
    fn delete(&mut self, Object { kind, name, .. }: &Object, command: &Command) -> bool {
        let object_type = if kind.is_queue() { "QUEUE" } else { kind.word() };
        if !command.keeps_authorities {
            self.rules.forget(object_type, name);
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
            None if change.is_ibms_own() => return self.keep(change),
            None => {
                return Err(
                    "the script has not defined it, so its other attributes are not known".into()
                );
            }
        };
        check_type(&object, &change)?;
        object.attributes.extend(change.attributes);
        self.keep(object)
    }

    fn switch(&mut self, object: Object, is_started: bool) -> Result<(), String> {
        let (line, is_listener) = (object.line, object.kind == Kind::Listener);
        let entry = self.objects.entry(key(object.kind, &object.name));
        let known = match entry {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            _ if (is_listener && object.name.is_empty()) || object.is_ibms_own() => {
                entry.or_insert(object)
            }
            _ => return Err("is started or stopped, and the script has not defined it".into()),
        };
        known.switched = Some((line, is_started));
        Ok(())
    }

    fn keep(&mut self, object: Object) -> Result<(), String> {
        if object.kind == Kind::Channel && !object.is_ibms_own() {
            check_channel(&object)?;
        }
        self.objects.insert(key(object.kind, &object.name), object);
        Ok(())
    }
}

fn check_type(old: &Object, new: &Object) -> Result<(), String> {
    let channel_types = [old, new].map(|object| object.peek("CHLTYPE"));
    match &channel_types {
        _ if old.kind != new.kind => {
            Err(format!("line {} has {}, of another type", old.line, old.label()))
        }
        [was, is] if was != is && !was.is_empty() && !is.is_empty() => {
            Err(format!("line {} has {} with CHLTYPE({was})", old.line, old.label()))
        }
        _ => Ok(()),
    }
}

fn check_channel(channel: &Object) -> Result<(), String> {
    let (kind, address) = (channel.peek("CHLTYPE"), channel.peek("CONNAME"));
    let needed: &[_] = match &*kind {
        "" => &["CHLTYPE"],
        "SDR" => &["CONNAME", "XMITQ"],
        "SVR" => &["XMITQ"],
        "RQSTR" => &["CONNAME"],
        _ => return Ok(()),
    };
    match needed.iter().find(|name| channel.peek(name).is_empty()) {
        Some(name) => Err(format!("it needs {name}")),
        None if address.is_empty() || connection_name::endpoints(&address).is_some() => Ok(()),
        None => Err("CONNAME is not HOST(PORT), or a list of those".into()),
    }
}
