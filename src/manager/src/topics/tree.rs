//! Finding the patterns that match a topic, without trying each.

use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::topic::{ONE, REST};
use xmitq_core::message::{Topic, TopicPattern};

/// A set of patterns, each with a key, with one node for each level of a pattern.
pub struct Tree<K> {
    /// The keys of the patterns that end at this node.
    keys: BTreeSet<K>,
    by_level: BTreeMap<String, Tree<K>>,
}

impl<K> Default for Tree<K> {
    fn default() -> Self {
        Self { keys: BTreeSet::new(), by_level: BTreeMap::new() }
    }
}

impl<K: Ord> Tree<K> {
    pub fn insert(&mut self, pattern: &TopicPattern, key: K) {
        let mut node = self;
        for level in pattern.as_str().split('/') {
            node = node.by_level.entry(level.into()).or_default();
        }
        node.keys.insert(key);
    }

    pub fn remove(&mut self, pattern: &TopicPattern, key: &K) {
        self.prune(pattern.as_str().split('/'), key);
    }

    /// Removes the key and the nodes that it leaves empty. Returns whether this node is empty too.
    fn prune(&mut self, mut levels: std::str::Split<char>, key: &K) -> bool {
        match levels.next() {
            None => {
                self.keys.remove(key);
            }
            Some(level) => {
                if self.by_level.get_mut(level).is_some_and(|node| node.prune(levels, key)) {
                    self.by_level.remove(level);
                }
            }
        }
        self.keys.is_empty() && self.by_level.is_empty()
    }

    pub fn matches(&self, topic: &Topic) -> impl Iterator<Item = &K> + use<'_, K> {
        let mut reached = vec![self];
        let mut ends = Vec::new();
        for level in topic.as_str().split('/') {
            ends.extend(reached.iter().filter_map(|node| node.by_level.get(REST)));
            let next = reached
                .into_iter()
                .flat_map(|node| [level, ONE].map(|child| node.by_level.get(child)));
            reached = next.flatten().collect();
        }
        ends.extend(reached.iter().filter_map(|node| node.by_level.get(REST)));
        ends.into_iter().chain(reached).flat_map(|node| &node.keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(xmitq_testing::seeded(300))]

        #[test]
        fn it_finds_each_pattern_that_matches_once(
            patterns in prop::collection::vec("([ab+]?/){0,3}[ab+#]", 0..30),
            topic in "([ab]?/){0,3}[ab]",
        ) {
            let mut tree = Tree::default();
            let topic = topic.parse().unwrap();
            let patterns: Vec<TopicPattern> = patterns.iter().map(|text| text.parse().unwrap()).collect();
            for (pattern, key) in patterns.iter().zip(0..) {
                tree.insert(pattern, key);
            }
            for (pattern, key) in patterns.iter().zip(0..) {
                let mut found: Vec<usize> = tree.matches(&topic).copied().collect();
                found.sort();
                let left = (key..patterns.len()).filter(|&key| patterns[key].matches(&topic));
                prop_assert_eq!(found, left.collect::<Vec<_>>());
                tree.remove(pattern, &key);
            }
            prop_assert!(tree.by_level.is_empty());
        }
    }
}
