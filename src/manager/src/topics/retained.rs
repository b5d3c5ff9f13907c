//! Retained publications: the latest of each topic that was published to be kept. All are on one queue.

use super::*;
use crate::plan::Plan;
use crate::put::Load;
use crate::reading::read_one;
use xmitq_core::message::text::{count, size};
use xmitq_core::message::{Content, Envelope, MAX_BODY, Retention, TopicPattern};

/// It bounds the memory of the index.
const MAX_TOPICS: usize = 100_000;

#[derive(Default)]
pub struct Retained {
    places: BTreeMap<Topic, (u64, Lane)>,
    topics: BTreeMap<u64, Topic>,
}

impl Retained {
    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let mut retained = Self::default();
        records::load_retained(store)?
            .into_iter()
            .for_each(|(topic, place)| retained.add(topic, place));
        Ok(retained)
    }

    fn add(&mut self, topic: Topic, place: (u64, Lane)) {
        self.topics.insert(place.0, topic.clone());
        self.places.insert(topic, place);
    }

    /// The oldest first.
    fn matching(&self, pattern: &TopicPattern) -> BTreeSet<(u64, Lane)> {
        match pattern.as_str().parse::<Topic>() {
            Ok(topic) => self.places.get(&topic).copied().into_iter().collect(),
            Err(_) => self
                .places
                .iter()
                .filter(|(it, _)| pattern.matches(it))
                .map(|(_, place)| *place)
                .collect(),
        }
    }
}

impl Manager {
    pub(super) fn plan_retaining(&self, plan: &mut Plan, topic: &Topic) -> Checked {
        let known = &self.topics.retained.places;
        if !known.contains_key(topic)
            && plan.new_topics.insert(topic.clone())
            && known.len() + plan.new_topics.len() > MAX_TOPICS
        {
            return Err(Reason::TooBig.because(format!(
                "{} retains {MAX_TOPICS} topics, which is the limit; `xmitq retained delete` makes room",
                self.name
            )));
        }
        Ok(())
    }

    /// Its content is the one that was staged last.
    pub(super) fn retain(&mut self, topic: Topic, envelope: Envelope, content: &Content) {
        self.delete_retained(&topic.clone().into());
        let Some(queue) = self.queues.get_mut(&Name::retained()) else { return };
        self.stage.add(queue, content, &Envelope { retention: Retention::Retained, ..envelope });
        let place = (self.stage.last_n(), content.lane());
        if content.lane().persistent {
            self.stage.push(records::retained(&topic, Some(place)));
        }
        self.topics.retained.add(topic, place);
    }

    /// Returns how many.
    pub(crate) fn delete_retained(&mut self, pattern: &TopicPattern) -> u64 {
        let (places, queue) = (self.topics.retained.matching(pattern), Name::retained());
        places.iter().for_each(|&(n, lane)| self.remove(&queue, lane, Span::only(n)));
        places.len() as u64
    }

    /// For any message that leaves any queue, however it does.
    pub(crate) fn forget_if_retained(&mut self, n: u64) {
        if let Some(topic) = self.topics.retained.topics.remove(&n) {
            self.topics.retained.places.remove(&topic);
            self.stage.push(records::retained(&topic, None));
        }
    }

    /// What a new subscription begins with.
    pub(super) fn retained_for(
        &mut self,
        store: &mut dyn Store,
        asked: &Subscribe,
    ) -> Result<Checked<Vec<Message>>> {
        let name = Name::retained();
        let Some(queue) = self.queues.get(&name).filter(|_| !asked.new_only) else {
            return Ok(Ok(Vec::new()));
        };
        let filter = Filter { selector: asked.selector.clone(), ..Filter::default() };
        let (mut wanted, mut unfit, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (n, lane) in self.topics.retained.matching(&asked.topic) {
            let Some(item) = read_one(store, queue, lane, n)? else { continue };
            bytes += item.message.content.encoded().len();
            if bytes > MAX_BODY {
                let what = format!("take over {}", size(MAX_BODY));
                return Ok(Err(Reason::TooBig.because(too_much(asked, &what))));
            }
            if item.is_unfit(self.stage.wall()) {
                unfit.push(item);
            } else if filter.takes(&item.message) {
                wanted.push(item.message);
            }
        }
        self.remove_unfit(store, &name, unfit)?;
        Ok(match self.definitions.topics.queue.max_depth {
            Some(max) if wanted.len() as u64 > max => {
                let what =
                    format!("are over the {} of `max_depth` in [topics]", count(max, "message"));
                Err(Reason::QueueFull.because(too_much(asked, &what)))
            }
            _ if wanted.is_empty() => Ok(wanted),
            _ => self.check_disk(Load::of(wanted.iter().map(|it| &it.content))).map(|()| wanted),
        })
    }
}

fn too_much(asked: &Subscribe, what: &str) -> String {
    format!(
        "the retained publications of {} {what}; narrow the pattern, or ask for new ones only",
        asked.topic
    )
}
