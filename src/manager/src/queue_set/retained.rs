//! Retained publications: the latest of each topic that was published to be kept. All of them are
//! on one queue, which this module indexes by topic.

use super::{QueueSet, Removal};
use crate::records;
use crate::stage::Stage;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::{Content, Envelope, Lane, Name, Retention, Topic, TopicPattern};
use xmitq_history::{Fate, Source, reason};
use xmitq_store::{Result, Span, Store};

#[derive(Default)]
pub struct RetainedIndex {
    /// The `n` and lane of each topic's publication.
    places: BTreeMap<Topic, (u64, Lane)>,
    topics_by_n: BTreeMap<u64, Topic>,
}

impl RetainedIndex {
    pub(super) fn load(store: &mut dyn Store) -> Result<Self> {
        let mut index = Self::default();
        for (topic, (n, lane)) in records::load_retained(store)? {
            index.insert(topic, n, lane);
        }
        Ok(index)
    }

    pub fn topic_count(&self) -> usize {
        self.places.len()
    }

    pub fn contains(&self, topic: &Topic) -> bool {
        self.places.contains_key(topic)
    }

    /// The `n` and lane of each publication that matches, oldest first.
    pub fn matching(&self, pattern: &TopicPattern) -> BTreeSet<(u64, Lane)> {
        if let Ok(topic) = pattern.as_str().parse::<Topic>() {
            return self.places.get(&topic).copied().into_iter().collect();
        }
        let matching = self.places.iter().filter(|(topic, _)| pattern.matches(topic));
        matching.map(|(_, place)| *place).collect()
    }

    fn insert(&mut self, topic: Topic, n: u64, lane: Lane) {
        self.topics_by_n.insert(n, topic.clone());
        self.places.insert(topic, (n, lane));
    }

    /// Forgets the message at `n`, if it is a retained publication.
    pub(super) fn forget(&mut self, stage: &mut Stage, n: u64) {
        if let Some(topic) = self.topics_by_n.remove(&n) {
            self.places.remove(&topic);
            stage.push(records::save_retained(&topic, None));
        }
    }
}

impl QueueSet {
    pub fn retained(&self) -> &RetainedIndex {
        &self.retained
    }

    /// Makes the content that was staged last the topic's retained publication.
    pub fn retain(
        &mut self,
        stage: &mut Stage,
        topic: Topic,
        envelope: Envelope,
        content: &Content,
        source: Source,
    ) {
        self.delete_retained(stage, &topic.clone().into());
        let envelope = Envelope { retention: Retention::Retained, ..envelope };
        self.add(stage, &Name::retained(), content, &envelope, source);
        let n = stage.last_n();
        let lane = content.lane();
        if lane.persistent {
            stage.push(records::save_retained(&topic, Some((n, lane))));
        }
        self.retained.insert(topic, n, lane);
    }

    /// Returns how many publications are deleted.
    pub fn delete_retained(&mut self, stage: &mut Stage, pattern: &TopicPattern) -> u64 {
        let places = self.retained.matching(pattern);
        let queue = Name::retained();
        let fate = Fate::Discarded { user: None, reason: Some(reason::RETENTION_ENDED) };
        for &(n, lane) in &places {
            self.remove(stage, &queue, lane, Span::only(n), Removal::Ended(fate, None));
        }
        places.len() as u64
    }
}
