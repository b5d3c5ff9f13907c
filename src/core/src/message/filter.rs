//! Which messages a reader wants.

use super::{Headers, Id, Message, Selector, TopicPattern, correlation_tag};
use serde::{Deserialize, Serialize};

/// A message must pass each part that is set. Ids are compared as text, whatever their types.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub id: Option<String>,
    pub correlation_id: Option<String>,
    pub selector: Option<Selector>,
    pub topic: Option<TopicPattern>,
}

impl Filter {
    pub fn takes_all(&self) -> bool {
        matches!(self, Self { id: None, correlation_id: None, selector: None, topic: None })
    }

    pub fn goes_by_ids(&self) -> bool {
        self.id.is_some() || self.correlation_id.is_some()
    }

    pub fn takes(&self, message: &Message) -> bool {
        if self.takes_all() {
            return true;
        }
        let headers @ Headers { id, correlation_id, topic, .. } = &message.content.headers();
        let has = |wanted: &Option<String>, id: &Option<Id>| {
            wanted.is_none() || *wanted == id.as_ref().map(Id::to_string)
        };
        has(&self.id, id)
            && has(&self.correlation_id, correlation_id)
            && (self.topic.iter()).all(|all| topic.as_ref().is_some_and(|topic| all.matches(topic)))
            && self.selector.iter().all(|selector| selector.takes(&message.envelope, headers))
    }

    /// What a store has indexed every message that it takes by.
    pub fn tag(&self) -> Option<u32> {
        let selected = || self.selector.as_ref()?.correlation_id();
        self.correlation_id.as_deref().or_else(selected).map(correlation_tag)
    }
}
