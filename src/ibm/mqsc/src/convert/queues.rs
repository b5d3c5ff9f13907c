//! Queues.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use std::collections::BTreeMap;
use xmitq_core::message::MAX_BODY;

const HEADING: Heading = Heading::Repeated("queue");
/// IBM's highest number, which people write for no limit.
pub const ENDLESS: u64 = 999_999_999;
const OUR_MAX_MESSAGE_SIZE: u64 = 4 << 20;

/// Unless that is our default too.
pub fn max_message_size(table: &mut Table, bytes: Option<u64>) {
    let bytes = bytes
        .map(|bytes| bytes.clamp(1, MAX_BODY as u64))
        .filter(|&bytes| bytes != OUR_MAX_MESSAGE_SIZE);
    bytes.into_iter().for_each(|bytes| table.set_size("max_message_size", bytes));
}

pub fn is_transmission(queue: &Object) -> bool {
    queue.kind == Kind::Local && queue.peek("USAGE") == "XMITQ"
}

impl Converter<'_> {
    pub(super) fn queues(&self) -> Vec<Table> {
        let (named, dead_letter) =
            (self.named_queues(), self.dead_letter_queue().unwrap_or_default());
        let all = self.wanted(
            |kind| kind.is_queue() && kind != Kind::Model,
            |it| named.contains_key(&it.name) || it.name == dead_letter,
        );
        if let Some(first) = all.iter().find(|it| it.kind == Kind::Local) {
            let text = "where the script says nothing, a queue has no limit on its depth, and a program that leaves \
                        persistence to the queue puts persistent messages";
            self.notes.add(first.line, Level::Remark, text);
        }
        let mut tables: Vec<_> =
            all.into_iter().filter_map(|queue| self.queue(queue, &dead_letter)).collect();
        for (name, (line, is_transmission)) in named {
            let is_ibms = Object::new(Kind::Local, &name, line).is_ibms_own();
            if self.estate.get(Kind::Local, &name).is_none()
                && (is_transmission || is_ibms)
                && name != dead_letter
            {
                let mut table = Table::for_object(HEADING, &Object::new(Kind::Local, &name, line));
                is_transmission.then(|| table.set_string("type", "transmission"));
                self.notes.add(
                    line,
                    Level::Remark,
                    format!("the script does not define the queue {name}, so it is added"),
                );
                tables.push(table);
            }
        }
        tables
    }

    pub(super) fn default_transmission_queue(&self) -> Option<String> {
        let manager = &self.estate.manager;
        let is_fit = |name: &String| self.estate.get(Kind::Local, name).is_none_or(is_transmission);
        let name =
            Some(manager.peek("DEFXMITQ")).filter(|name| !name.is_empty() && is_fit(name))?;
        manager.take("DEFXMITQ").and(Some(name))
    }

    /// Those that something else needs, each with the line of that, and whether as a transmission queue.
    fn named_queues(&self) -> BTreeMap<String, (usize, bool)> {
        let (mut named, default) = (BTreeMap::new(), self.default_transmission_queue());
        named.extend(
            default.clone().map(|name| (name, (self.estate.manager.line_of("DEFXMITQ"), true))),
        );
        for object in self.estate.all(|_| true).into_iter().filter(|it| !it.is_ibms_own()) {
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
            let name = Some(object.peek(attribute)).filter(|name| !name.is_empty());
            if let Some(name) = name {
                named.entry(name).or_insert((object.line_of(attribute), is_transmission));
            }
        }
        named
    }

    fn queue(&self, queue: &Object, dead_letter: &str) -> Option<Table> {
        let mut table = Table::for_object(HEADING, queue);
        let made = match queue.kind {
            Kind::Remote => self.remote(queue, &mut table),
            Kind::Alias => self.alias(queue, &mut table),
            _ => {
                self.local(queue, &mut table, queue.name == dead_letter);
                Ok(())
            }
        };
        if let Err(why) = made {
            self.leave_out(queue, Level::Task, why);
            return None;
        }
        for (attribute, option) in [("PUT", "--put"), ("GET", "--get")] {
            if queue.is(attribute, "DISABLED") && attribute == "GET" && is_transmission(queue) {
                self.say(
                    queue,
                    attribute,
                    Level::Remark,
                    "GET(DISABLED) is not carried over; `xmitq channel stop` holds its messages",
                );
            } else if queue.is(attribute, "DISABLED") {
                let text = format!(
                    "{attribute}(DISABLED) is no part of the file; run `xmitq queue inhibit {} {option}`",
                    queue.name
                );
                self.say(queue, attribute, Level::Task, text);
            }
        }
        queue.list_rest(self.notes);
        Some(table)
    }

    fn local(&self, queue: &Object, table: &mut Table, takes_dead_letters: bool) {
        let is_transmission = queue.is("USAGE", "XMITQ");
        if is_transmission {
            table.set_string("type", "transmission");
            // They start its channel, which now starts by itself.
            queue.take_all(&["TRIGGER", "TRIGTYPE", "TRIGDATA", "INITQ", "PROCESS"]);
        }
        if let Some(depth) = queue.number("MAXDEPTH").filter(|&depth| depth < ENDLESS) {
            table.set_number("max_depth", depth.max(1));
        }
        max_message_size(table, queue.number("MAXMSGL"));
        for attribute in ["MAXDEPTH", "MAXMSGL"].into_iter().filter(|name| queue.peek(name) == "0")
        {
            self.say(
                queue,
                attribute,
                Level::Remark,
                format_args!("{attribute}(0) becomes 1, which is the least"),
            );
        }
        if queue.peek("BOTHRESH") != "0" && !is_transmission && !takes_dead_letters {
            queue
                .number("BOTHRESH")
                .into_iter()
                .for_each(|limit| table.set_number("max_deliveries", limit));
            let not = queue
                .text("BOQNAME")
                .map(|name| format!(", and not to {name}"))
                .unwrap_or_default();
            self.say(
                queue,
                "BOTHRESH",
                Level::Remark,
                format_args!(
                    "at BOTHRESH the agent itself moves a message to the dead-letter queue{not}"
                ),
            );
        }
        if queue.name.ends_with(".STREAM") && !self.streams().contains(&queue.name.as_str()) {
            self.say(queue, "", Level::Remark, "if it is a stream of the broker, list it in `streams` in [ibm], with `broker = true`");
        }
    }

    fn remote(&self, queue: &Object, table: &mut Table) -> Result<(), String> {
        let manager = queue.text("RQMNAME").ok_or("it has no RQMNAME")?;
        match queue.text("RNAME") {
            Some(target) if manager == self.name => {
                table.set_string("type", "alias");
                table.set_string("target", &target);
            }
            target => {
                table.set_string("type", "remote");
                target.iter().for_each(|target| table.set_string("remote_queue", target));
                table.set_string("remote_manager", &manager);
            }
        }
        let through = if manager == self.name { None } else { queue.text("XMITQ") };
        through
            .iter()
            .filter(|name| **name != manager)
            .for_each(|name| table.set_string("transmission_queue", name));
        Ok(())
    }

    fn alias(&self, queue: &Object, table: &mut Table) -> Result<(), String> {
        let target = queue.text("TARGET").ok_or("it has no TARGET")?;
        if queue.is("TARGTYPE", "TOPIC") {
            return Err(
                "an alias cannot stand for a topic; have its programs open the topic".into()
            );
        }
        match self.estate.get(Kind::Local, &target) {
            None if !target.starts_with("SYSTEM.") => {
                return Err(format!("the script does not define its target, {target}"));
            }
            Some(Object { kind: Kind::Model, .. }) => {
                return Err("its target is a model; list it in `model_queues` in [ibm]".into());
            }
            _ => {}
        }
        table.set_string("type", "alias");
        table.set_string("target", &target);
        Ok(())
    }
}
