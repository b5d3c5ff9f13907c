//! Dedupe keys. They are all on disk, so that any number of them take no memory.
//!
//! A key is known from its put on. A *watch* names its message's place on each queue. Once nothing
//! that old is left in any of those lanes, the key gets a time at which it is forgotten.

use super::records::{self, Key, KeyUse, Watch};
use super::*;
use crate::message::fields::WriteFields;
use crate::message::{Content, QueueId, Topic};
use crate::wire::command::{Fresh, PutOptions, Stored};
use ring::digest;

const STEP: usize = 1000;
const INTERVAL: Duration = Duration::from_millis(500);

/// Messages, with the repeats taken out and counted.
#[derive(Default)]
pub struct Sorted<'a> {
    pub new: Vec<(&'a Content, Option<Key>)>,
    /// Once the new ones are.
    pub stored: Stored,
}

impl Manager {
    /// Has the store fetch the keys of all these puts at once.
    pub(super) fn expect_keys<'a>(
        &self,
        store: &mut dyn Store,
        puts: impl IntoIterator<Item = (&'a PutOptions, &'a [Fresh])>,
    ) -> Result<()> {
        let mut keys = Vec::new();
        for (options, messages) in puts {
            let texts = messages.iter().filter_map(|message| message.dedupe_key.as_ref());
            keys.extend(texts.map(|text| self.key(options, text)));
        }
        KeyUse::expect(store, keys.iter())
    }

    pub(super) fn sort_out_repeats<'a>(
        &self,
        store: &mut dyn Store,
        options: &PutOptions,
        messages: &'a [Fresh],
        among_these: &mut BTreeMap<Key, u32>,
    ) -> Result<Sorted<'a>> {
        let mut sorted = Sorted::default();
        sorted.stored.count = messages.len() as u64;
        for Fresh { content, dedupe_key } in messages {
            let Some(key) = dedupe_key.as_ref().map(|key| self.key(options, key)) else {
                sorted.new.push((content, None));
                continue;
            };
            let body = crc32fast::hash(content.body());
            let known = match among_these.get(&key).copied().or(self.stage.key(&key)) {
                Some(known) => Some(known),
                None => KeyUse::load(store, &key)?.map(|known| known.body),
            };
            sorted.stored.repeated += u64::from(known.is_some());
            sorted.stored.differing += u64::from(known.is_some_and(|known| known != body));
            if known.is_none() {
                among_these.insert(key, body);
                sorted.new.push((content, Some(key)));
            }
        }
        Ok(sorted)
    }

    /// By the addresses as they were given, so that it outlasts a change of route.
    fn key(&self, PutOptions { to, topic, .. }: &PutOptions, text: &str) -> Key {
        let mut form = Vec::new();
        form.field(1, text);
        let destinations: BTreeSet<_> = to.iter().map(|address| address.on(&self.name)).collect();
        destinations.iter().for_each(|destination| destination.write(2, &mut form));
        form.optional(3, topic.as_ref().map(Topic::as_str));
        let mut key = Key::default();
        key.copy_from_slice(digest::digest(&digest::SHA256, &form).as_ref());
        key
    }

    /// Call it when the message is the newest on each of its targets. A publication has none, and
    /// its key is kept as if it had left at once.
    pub(super) fn remember(&mut self, key: Key, targets: &[Target], content: &Content) {
        let (lane, body) = (content.lane(), crc32fast::hash(content.body()));
        let names: BTreeSet<_> = targets.iter().map(|target| &target.queue).collect();
        for queue in names.iter().filter_map(|name| self.queues.get(name)) {
            let watch = Watch { lane: queue.key(lane), n: queue.lane(lane).newest, key };
            self.stage.push(watch.save());
        }
        if names.is_empty() {
            self.stage.push(records::key_left(&key, self.stage.wall()));
        }
        self.stage.add_key(key, KeyUse { body, watches: names.len() as u64 });
        let soon = self.stage.instant() + INTERVAL;
        self.keys_due = Some(self.keys_due.map_or(soon, |due| due.min(soon)));
    }

    pub(super) fn sweep_keys(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        if self.keys_due.is_none_or(|due| due > now.instant) {
            return Ok(());
        }
        let (ended, any_left) = self.ended_watches(store)?;
        let cutoff = self.clock.ago(self.definitions.dedupe_window);
        let (lapsed, next) = records::lapsed_keys(store, cutoff, STEP)?;
        let wait = match (ended.len().max(lapsed.len()), any_left || !ended.is_empty(), next) {
            (STEP.., ..) => Some(Duration::ZERO),
            (_, true, _) => Some(INTERVAL),
            (.., next) => next.map(|left| until(left, Now { wall: cutoff, ..now }).max(INTERVAL)),
        };
        self.keys_due = wait.map(|wait| now.instant + wait);
        if !ended.is_empty() || !lapsed.is_empty() {
            self.stage.hurry(false);
        }
        lapsed.into_iter().flatten().for_each(|change| self.stage.push(change));
        self.end_watches(store, ended, now.wall)
    }

    /// Also says whether others are left.
    fn ended_watches(&self, store: &mut dyn Store) -> Result<(Vec<Watch>, bool)> {
        let by_id: BTreeMap<QueueId, &Queue> =
            self.queues.values().map(|queue| (queue.id, queue)).collect();
        let (mut ended, mut any_left, mut after) = (Vec::new(), false, None);
        while let Some(first) =
            Watch::first_of_next_lane(store, after)?.filter(|_| ended.len() < STEP)
        {
            let oldest = match by_id.get(&first.lane.queue) {
                Some(queue) => oldest(store, queue, first.lane.lane)?,
                None => u64::MAX,
            };
            any_left |= oldest < u64::MAX;
            if first.n < oldest {
                ended.extend(Watch::before(store, first.lane, oldest, STEP)?);
            }
            after = Some(first.lane);
        }
        Ok((ended, any_left))
    }

    fn end_watches(&mut self, store: &mut dyn Store, watches: Vec<Watch>, now: u64) -> Result<()> {
        let mut ended = BTreeMap::<Key, u64>::new();
        for watch in watches {
            *ended.entry(watch.key).or_default() += 1;
            self.stage.push(watch.forget());
        }
        KeyUse::expect(store, ended.keys())?;
        for (key, count) in ended {
            let Some(known) = KeyUse::load(store, &key)? else { continue };
            self.stage.push(match known.watches.saturating_sub(count) {
                0 => records::key_left(&key, now),
                watches => KeyUse { watches, ..known }.save(&key),
            });
        }
        Ok(())
    }
}

fn oldest(store: &mut dyn Store, queue: &Queue, lane: Lane) -> Result<u64> {
    let Some(span) = queue.occupied(lane, Span::after(0)) else { return Ok(u64::MAX) };
    Ok(store.heads(queue.key(lane), span, 1)?.first().map_or(u64::MAX, |head| head.n))
}
