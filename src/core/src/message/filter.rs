//! Decides which messages a consumer wants.

use super::{Id, Message, Selector, TopicPattern, correlation_tag};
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
    pub fn matches_all(&self) -> bool {
        matches!(self, Self { id: None, correlation_id: None, selector: None, topic: None })
    }

    /// Whether the filter asks for a particular id or correlation id.
    pub fn selects_by_id(&self) -> bool {
        self.id.is_some() || self.correlation_id.is_some()
    }

    pub fn matches(&self, message: &Message) -> bool {
        if self.matches_all() {
            return true;
        }
        let headers = message.content.headers();
        let id_matches = |required: &Option<String>, id: &Option<Id>| {
            required.is_none() || *required == id.as_ref().map(Id::to_string)
        };
        let topic_matches = |pattern: &TopicPattern| {
            headers.topic.as_ref().is_some_and(|topic| pattern.matches(topic))
        };
        id_matches(&self.id, &headers.id)
            && id_matches(&self.correlation_id, &headers.correlation_id)
            && self.topic.as_ref().is_none_or(topic_matches)
            && self
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&message.envelope, &headers))
    }

    /// Returns the correlation tag that every matching message has, so that a store can use its
    /// index.
    pub fn tag(&self) -> Option<u32> {
        let selected = || self.selector.as_ref()?.correlation_id();
        self.correlation_id.as_deref().or_else(selected).map(correlation_tag)
    }
}
