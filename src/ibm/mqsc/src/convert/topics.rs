//! Converts subscriptions, and what goes into `[ibm]`: topic objects, model queues and the broker.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use xmitq_core::config::ibm::{BASE_TOPIC, CONTROL_QUEUE, DEFAULT_STREAM};

pub const STREAMS_NAMELIST: &str = "SYSTEM.QPUBSUB.QUEUE.NAMELIST";

impl Converter<'_> {
    pub(super) fn subscriptions(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        for subscription in self.select(|kind| kind == Kind::Subscription, |_| false) {
            match self.subscription(subscription) {
                Ok(table) => tables.push(table),
                Err(why) => self.leave_out(subscription, Level::Task, why),
            }
        }
        tables
    }

    fn subscription(&self, subscription: &Object) -> Result<Table, String> {
        if subscription.take_equals("DESTCLAS", "MANAGED") {
            return Err(
                "a managed subscription cannot be defined in the configuration; create it with \
                 `xmitq subscription add`"
                    .into(),
            );
        }
        if subscription.take_equals("WSCHEMA", "CHAR") || subscription.take_equals("REQONLY", "YES")
        {
            return Err("[[subscription]] does not support WSCHEMA(CHAR) or REQONLY(YES); to use \
                        the wildcards `*` and `?`, or to receive publications only on request, \
                        subscribe by sending an MQRFH RegSub command to the publish/subscribe \
                        broker"
                .into());
        }
        let queue = subscription.take_text("DEST").ok_or("DEST is not set")?;
        let manager = subscription.take_text("DESTQMGR").filter(|manager| *manager != self.name);
        let prefix = match subscription.take_text("TOPICOBJ").filter(|name| name != BASE_TOPIC) {
            Some(name) => {
                let object = self.definitions.get(Kind::Topic, &name);
                Some(
                    object
                        .ok_or_else(|| {
                            format!("TOPICOBJ names {name}, which the script does not define")
                        })?
                        .peek("TOPICSTR"),
                )
            }
            None => None,
        };
        let levels: Vec<_> = prefix
            .into_iter()
            .chain(subscription.take_text("TOPICSTR"))
            .filter(|level| !level.is_empty())
            .collect();
        let mut table = Table::for_object(Heading::Repeated("subscription"), subscription);
        table.set_string("topic", &levels.join("/"));
        if let Some(selector) = subscription.take_text("SELECTOR") {
            table.set_string("selector", &selector);
        }
        table.set_string(
            "queue",
            &manager.map_or(queue.clone(), |manager| format!("{queue}@{manager}")),
        );
        subscription.note_untaken(self.notes);
        Ok(table)
    }

    /// Returns the broker streams that the script lists, except IBM's own.
    pub(super) fn streams(&self) -> Vec<&str> {
        let mut streams = self
            .definitions
            .get(Kind::Namelist, STREAMS_NAMELIST)
            .map(|list| list.take_list("NAMES"))
            .unwrap_or_default();
        streams.retain(|name| !name.is_empty() && !name.starts_with("SYSTEM.BROKER."));
        streams
    }

    /// IBM's broker runs unless it is switched off. xmitq's broker is enabled only if the script
    /// also mentions PSMODE, a queue of the broker or a stream.
    pub(super) fn has_broker(&self) -> bool {
        let manager = &self.definitions.manager;
        let has_queue = [CONTROL_QUEUE, DEFAULT_STREAM]
            .iter()
            .any(|name| self.definitions.get(Kind::Local, name).is_some());
        manager.take_equals("PSMODE", "ENABLED")
            && (manager.attributes.contains_key("PSMODE")
                || has_queue
                || !self.streams().is_empty())
    }

    pub(super) fn ibm(&self) -> Vec<Table> {
        let mut table = Table::new(
            Heading::Single("ibm"),
            self.definitions.manager.line_of("PSMODE"),
            "[ibm]".into(),
        );
        if self.has_broker() {
            table.set("broker", true);
            table.set_strings("streams", self.streams());
        } else if let Some(list) = self
            .definitions
            .get(Kind::Namelist, STREAMS_NAMELIST)
            .filter(|_| !self.streams().is_empty())
        {
            self.leave_out(list, Level::Remark, "PSMODE disables the publish/subscribe broker");
        }
        let models = self.select(|kind| kind == Kind::Model, |_| false);
        for model in &models {
            model.take("DESCR");
            self.note(
                model,
                "",
                Level::Remark,
                "opening this model queue creates a temporary queue named SYSTEM.TEMP.*; the model \
                 queue's limits do not apply to the temporary queue, and only the connection that \
                 created the temporary queue can read it",
            );
            model.note_untaken(self.notes);
        }
        table.set_strings("model_queues", models.iter().map(|model| &model.name));
        let topics = self
            .select(|kind| kind == Kind::Topic, |topic| topic.name == BASE_TOPIC)
            .into_iter()
            .filter_map(|topic| self.topic(topic));
        (!table.is_empty()).then_some(table).into_iter().chain(topics).collect()
    }

    fn topic(&self, topic: &Object) -> Option<Table> {
        let mut table = Table::for_object(Heading::Repeated("ibm.topic"), topic);
        let text = topic.take_text("TOPICSTR");
        for attribute in ["PUB", "SUB"].into_iter().filter(|name| topic.peek(name) == "ENABLED") {
            topic.take(attribute);
        }
        topic.note_untaken(self.notes);
        match text {
            Some(text) => table.set_string("topic", &text),
            None if topic.name == BASE_TOPIC => return None,
            None => {
                self.leave_out(topic, Level::Task, "TOPICSTR is not set");
                return None;
            }
        }
        Some(table)
    }
}
