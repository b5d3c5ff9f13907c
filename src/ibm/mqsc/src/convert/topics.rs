//! Subscriptions, and `[ibm]`: topic objects, model queues and the broker.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use xmitq_core::config::ibm::{BASE_TOPIC, CONTROL_QUEUE, DEFAULT_STREAM};

pub const STREAMS: &str = "SYSTEM.QPUBSUB.QUEUE.NAMELIST";

impl Converter<'_> {
    pub(super) fn subscriptions(&self) -> Vec<Table> {
        let convert =
            |it| self.subscription(it).map_err(|why| self.leave_out(it, Level::Task, why)).ok();
        self.wanted(|kind| kind == Kind::Subscription, |_| false)
            .into_iter()
            .filter_map(convert)
            .collect()
    }

    fn subscription(&self, subscription: &Object) -> Result<Table, String> {
        if subscription.is("DESTCLAS", "MANAGED") {
            return Err("it has no queue; `xmitq subscription add` makes such a one".into());
        }
        if subscription.is("WSCHEMA", "CHAR") || subscription.is("REQONLY", "YES") {
            return Err(
                "only a RegSub to the broker has the wildcards * and ?, or publications on request"
                    .into(),
            );
        }
        let queue = subscription.text("DEST").ok_or("it has no DEST")?;
        let manager = subscription.text("DESTQMGR").filter(|manager| *manager != self.name);
        let prefix = match subscription.text("TOPICOBJ").filter(|name| name != BASE_TOPIC) {
            Some(name) => {
                let object = self.estate.get(Kind::Topic, &name);
                Some(
                    object
                        .ok_or_else(|| format!("the script does not define its TOPICOBJ, {name}"))?
                        .peek("TOPICSTR"),
                )
            }
            None => None,
        };
        let levels: Vec<_> = prefix
            .into_iter()
            .chain(subscription.text("TOPICSTR"))
            .filter(|it| !it.is_empty())
            .collect();
        let mut table = Table::for_object(Heading::Repeated("subscription"), subscription);
        table.set_string("topic", &levels.join("/"));
        subscription
            .text("SELECTOR")
            .iter()
            .for_each(|selector| table.set_string("selector", selector));
        table.set_string(
            "queue",
            &manager.map_or(queue.clone(), |manager| format!("{queue}@{manager}")),
        );
        subscription.list_rest(self.notes);
        Ok(table)
    }

    /// Those that the script lists, but for IBM's own.
    pub(super) fn streams(&self) -> Vec<&str> {
        let mut streams = self
            .estate
            .get(Kind::Namelist, STREAMS)
            .map(|list| list.list("NAMES"))
            .unwrap_or_default();
        streams.retain(|name| !name.is_empty() && !name.starts_with("SYSTEM.BROKER."));
        streams
    }

    /// IBM's runs unless it is switched off. Ours runs where a script shows that it is thought of.
    pub(super) fn has_broker(&self) -> bool {
        let manager = &self.estate.manager;
        let has_queue = [CONTROL_QUEUE, DEFAULT_STREAM]
            .iter()
            .any(|name| self.estate.get(Kind::Local, name).is_some());
        manager.is("PSMODE", "ENABLED")
            && (manager.attributes.contains_key("PSMODE")
                || has_queue
                || !self.streams().is_empty())
    }

    pub(super) fn ibm(&self) -> Vec<Table> {
        let mut table = Table::new(
            Heading::Single("ibm"),
            self.estate.manager.line_of("PSMODE"),
            "[ibm]".into(),
        );
        if self.has_broker() {
            table.set("broker", true);
            table.set_strings("streams", self.streams());
        } else if let Some(list) =
            self.estate.get(Kind::Namelist, STREAMS).filter(|_| !self.streams().is_empty())
        {
            self.leave_out(list, Level::Remark, "PSMODE switches the broker off");
        }
        let models = self.wanted(|kind| kind == Kind::Model, |_| false);
        for model in &models {
            model.take("DESCR");
            self.say(model, "", Level::Remark, "it makes queues named SYSTEM.TEMP.*, with no limits, which only their connection reads");
            model.list_rest(self.notes);
        }
        table.set_strings("model_queues", models.iter().map(|model| &model.name));
        let topics = self
            .wanted(|kind| kind == Kind::Topic, |topic| topic.name == BASE_TOPIC)
            .into_iter()
            .filter_map(|topic| self.topic(topic));
        (!table.is_empty()).then_some(table).into_iter().chain(topics).collect()
    }

    fn topic(&self, topic: &Object) -> Option<Table> {
        let (mut table, text) =
            (Table::for_object(Heading::Repeated("ibm.topic"), topic), topic.text("TOPICSTR"));
        for attribute in ["PUB", "SUB"].into_iter().filter(|name| topic.peek(name) == "ENABLED") {
            topic.take(attribute);
        }
        topic.list_rest(self.notes);
        match text {
            Some(text) => table.set_string("topic", &text),
            None if topic.name == BASE_TOPIC => return None,
            None => {
                self.leave_out(topic, Level::Task, "it has no TOPICSTR");
                return None;
            }
        }
        Some(table)
    }
}
