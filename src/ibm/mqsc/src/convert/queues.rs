//! Converts local, remote and alias queues.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use std::collections::BTreeMap;
use xmitq_core::message::MAX_BODY;

const HEADING: Heading = Heading::Repeated("queue");
/// The highest number that IBM MQ accepts, which people write to mean no limit.
pub const UNLIMITED: u64 = 999_999_999;
const DEFAULT_MAX_MESSAGE_SIZE: u64 = 4 << 20;

/// Sets `max_message_size`, unless the size is xmitq's default.
pub fn set_max_message_size(table: &mut Table, bytes: Option<u64>) {
    let Some(bytes) = bytes else { return };
    let bytes = bytes.clamp(1, MAX_BODY as u64);
    if bytes != DEFAULT_MAX_MESSAGE_SIZE {
        table.set_size("max_message_size", bytes);
    }
}

pub fn is_transmission(queue: &Object) -> bool {
    queue.kind == Kind::Local && queue.peek("USAGE") == "XMITQ"
}

impl Converter<'_> {
    pub(super) fn queues(&self) -> Vec<Table> {
        let referenced = self.referenced_queues();
        let dead_letter = self.dead_letter_queue().unwrap_or_default();
        let all = self.select(
            |kind| kind.is_queue() && kind != Kind::Model,
            |queue| referenced.contains_key(&queue.name) || queue.name == dead_letter,
        );
        if let Some(first) = all.iter().find(|queue| queue.kind == Kind::Local) {
            let text = "xmitq's queue defaults differ from IBM MQ's: in xmitq, a queue without \
                        MAXDEPTH has no depth limit, and messages are persistent by default";
            self.notes.add(first.line, Level::Remark, text);
        }
        let mut tables: Vec<_> =
            all.into_iter().filter_map(|queue| self.queue(queue, &dead_letter)).collect();
        for (name, (line, is_transmission)) in referenced {
            let is_ibm_queue = Object::new(Kind::Local, &name, line).is_ibm_default();
            if self.definitions.get(Kind::Local, &name).is_none()
                && (is_transmission || is_ibm_queue)
                && name != dead_letter
            {
                let mut table = Table::for_object(HEADING, &Object::new(Kind::Local, &name, line));
                if is_transmission {
                    table.set_string("type", "transmission");
                }
                self.notes.add(
                    line,
                    Level::Remark,
                    format!(
                        "the script uses the queue {name} but does not define it, so the queue is \
                         added to the configuration"
                    ),
                );
                tables.push(table);
            }
        }
        tables
    }

    pub(super) fn default_transmission_queue(&self) -> Option<String> {
        let manager = &self.definitions.manager;
        let is_usable =
            |name: &String| self.definitions.get(Kind::Local, name).is_none_or(is_transmission);
        let name =
            Some(manager.peek("DEFXMITQ")).filter(|name| !name.is_empty() && is_usable(name))?;
        manager.take("DEFXMITQ").and(Some(name))
    }

    /// Returns the queues that other objects refer to. Each has the line of the reference, and
    /// whether it must be a transmission queue.
    fn referenced_queues(&self) -> BTreeMap<String, (usize, bool)> {
        let mut referenced = BTreeMap::new();
        let default = self.default_transmission_queue();
        if let Some(name) = &default {
            referenced.insert(name.clone(), (self.definitions.manager.line_of("DEFXMITQ"), true));
        }
        for object in
            self.definitions.all(|_| true).into_iter().filter(|object| !object.is_ibm_default())
        {
            let is_remote = || ![self.name.as_str(), ""].contains(&&*object.peek("RQMNAME"));
            let (attribute, is_transmission) = match object.kind {
                Kind::Channel if ["SDR", "SVR"].contains(&&*object.peek("CHLTYPE")) => {
                    ("XMITQ", true)
                }
                Kind::Remote if is_remote() && !object.peek("XMITQ").is_empty() => ("XMITQ", true),
                Kind::Remote if is_remote() && default.is_none() => ("RQMNAME", true),
                Kind::Alias if object.peek("TARGTYPE") == "QUEUE" => ("TARGET", false),
                Kind::Subscription if object.peek("DESTCLAS") == "PROVIDED" => ("DEST", false),
                _ => continue,
            };
            let name = object.peek(attribute);
            if !name.is_empty() {
                referenced.entry(name).or_insert((object.line_of(attribute), is_transmission));
            }
        }
        referenced
    }

    fn queue(&self, queue: &Object, dead_letter: &str) -> Option<Table> {
        let mut table = Table::for_object(HEADING, queue);
        let converted = match queue.kind {
            Kind::Remote => self.remote(queue, &mut table),
            Kind::Alias => self.alias(queue, &mut table),
            _ => {
                self.local(queue, &mut table, queue.name == dead_letter);
                Ok(())
            }
        };
        if let Err(why) = converted {
            self.leave_out(queue, Level::Task, why);
            return None;
        }
        for (attribute, option) in [("PUT", "--put"), ("GET", "--get")] {
            if queue.take_equals(attribute, "DISABLED")
                && attribute == "GET"
                && is_transmission(queue)
            {
                self.note(
                    queue,
                    attribute,
                    Level::Remark,
                    "GET(DISABLED) is not imported for a transmission queue; to keep messages on \
                     the queue, stop its channel with `xmitq channel stop`",
                );
            } else if queue.take_equals(attribute, "DISABLED") {
                let text = format!(
                    "{attribute}(DISABLED) cannot be set in the configuration; run \
                     `xmitq queue inhibit {} {option}`",
                    queue.name
                );
                self.note(queue, attribute, Level::Task, text);
            }
        }
        queue.note_untaken(self.notes);
        Some(table)
    }

    fn local(&self, queue: &Object, table: &mut Table, takes_dead_letters: bool) {
        let is_transmission = queue.take_equals("USAGE", "XMITQ");
        if is_transmission {
            table.set_string("type", "transmission");
            // These attributes trigger the queue's channel, which now starts by itself.
            queue.take_all(&["TRIGGER", "TRIGTYPE", "TRIGDATA", "INITQ", "PROCESS"]);
        }
        if let Some(depth) = queue.take_number("MAXDEPTH").filter(|&depth| depth < UNLIMITED) {
            table.set_number("max_depth", depth.max(1));
        }
        set_max_message_size(table, queue.take_number("MAXMSGL"));
        for attribute in ["MAXDEPTH", "MAXMSGL"].into_iter().filter(|name| queue.peek(name) == "0")
        {
            self.note(
                queue,
                attribute,
                Level::Remark,
                format_args!("{attribute}(0) becomes 1, the lowest value that xmitq allows"),
            );
        }
        if queue.peek("BOTHRESH") != "0" && !is_transmission && !takes_dead_letters {
            if let Some(limit) = queue.take_number("BOTHRESH") {
                table.set_number("max_deliveries", limit);
            }
            let instead_of = queue
                .take_text("BOQNAME")
                .map(|name| format!(", not to the BOQNAME queue {name}"))
                .unwrap_or_default();
            self.note(
                queue,
                "BOTHRESH",
                Level::Remark,
                format_args!(
                    "BOTHRESH becomes `max_deliveries`: when a message reaches that limit, the \
                     agent itself moves the message to the dead-letter queue{instead_of}"
                ),
            );
        }
        if queue.name.ends_with(".STREAM") && !self.streams().contains(&queue.name.as_str()) {
            self.note(
                queue,
                "",
                Level::Remark,
                "the queue's name ends in .STREAM, so the queue may be a publish/subscribe stream; \
                 if so, add the queue to `streams` in [ibm], and set `broker = true` there",
            );
        }
    }

    fn remote(&self, queue: &Object, table: &mut Table) -> Result<(), String> {
        let manager = queue.take_text("RQMNAME").ok_or("RQMNAME is not set")?;
        match queue.take_text("RNAME") {
            Some(target) if manager == self.name => {
                table.set_string("type", "alias");
                table.set_string("target", &target);
            }
            target => {
                table.set_string("type", "remote");
                if let Some(target) = &target {
                    table.set_string("remote_queue", target);
                }
                table.set_string("remote_manager", &manager);
            }
        }
        if manager != self.name
            && let Some(name) = queue.take_text("XMITQ")
            && name != manager
        {
            table.set_string("transmission_queue", &name);
        }
        Ok(())
    }

    fn alias(&self, queue: &Object, table: &mut Table) -> Result<(), String> {
        let target = queue.take_text("TARGET").ok_or("TARGET is not set")?;
        if queue.take_equals("TARGTYPE", "TOPIC") {
            return Err("an alias for a topic is not supported; change the programs that use the \
                        alias to open the topic directly"
                .into());
        }
        match self.definitions.get(Kind::Local, &target) {
            None if !target.starts_with("SYSTEM.") => {
                return Err(format!("the script does not define the target queue {target}"));
            }
            Some(Object { kind: Kind::Model, .. }) => {
                return Err(
                    "the target is a model queue; add the alias's name to `model_queues` in [ibm] \
                     instead"
                        .into(),
                );
            }
            _ => {}
        }
        table.set_string("type", "alias");
        table.set_string("target", &target);
        Ok(())
    }
}
