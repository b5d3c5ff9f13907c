//! Telling a new message from a repeat, by its dedupe key. The keys are all on disk, so any number
//! of them take no memory. `lapse.rs` forgets them.

use super::put_back::KnownPut;
use super::records::{FirstMessage, Key, KeyUse, Watch};
use super::{Checked, Manager, SessionId};
use ring::digest;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::{DedupeScope, Target};
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Content, Name, Reason, Refusal, Topic};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored};
use xmitq_store::{Result, Span, Store};

/// The messages of a put, with the repeats taken out and counted.
#[derive(Default)]
pub struct Sorted<'a> {
    pub new: Vec<(&'a Content, Option<KeyClaim>)>,
    /// What to answer once the new messages are stored.
    pub stored: Stored,
}

/// The record that a message will be entered in when it is stored.
pub struct KeyClaim {
    key: Key,
    first: FirstMessage,
}

/// The keys of messages that are to be stored in the same commit, and are not staged yet.
pub type PendingKeys = BTreeMap<Key, FirstMessage>;

/// Turns the dedupe keys of one put into the keys of records.
pub struct KeySpace {
    /// The addresses as they were given, so that a key outlasts a change of route.
    destinations: Vec<u8>,
    /// The queues that those lead to now.
    queues: BTreeSet<Name>,
    scope: DedupeScope,
}

impl KeySpace {
    /// The first is where a new key is stored. The second is where it would be under the other
    /// scope: a key keeps the meaning that it was stored with until it lapses.
    fn keys(&self, dedupe: &Dedupe) -> [Key; 2] {
        let mut form = Vec::new();
        form.field(1, dedupe.key.as_str());
        form.extend_from_slice(&self.destinations);
        let shared = sha256(&form);
        match &dedupe.owner {
            Some(user) => form.field(4, user),
            None => form.field(5, []),
        }
        match self.scope {
            DedupeScope::User => [sha256(&form), shared],
            DedupeScope::Shared => [shared, sha256(&form)],
        }
    }
}

pub fn sha256(bytes: &[u8]) -> Key {
    let mut key = Key::default();
    key.copy_from_slice(digest::digest(&digest::SHA256, bytes).as_ref());
    key
}

impl Manager {
    /// None if no message has a key, which spares most puts all the work of this module.
    pub(super) fn key_space(
        &self,
        options: &PutOptions,
        messages: &[NewMessage],
    ) -> Option<KeySpace> {
        messages.iter().find(|message| message.dedupe.is_some())?;
        let addresses: BTreeSet<_> = options.to.iter().map(|to| to.on(&self.name)).collect();
        let mut destinations = Vec::new();
        for address in &addresses {
            address.write(2, &mut destinations);
        }
        destinations.optional(3, options.topic.as_ref().map(Topic::as_str));
        let targets = self.targets(options, 1).unwrap_or_default();
        let scope = self.dedupe_scope(options, &targets);
        let queues = targets.into_iter().map(|target| target.queue).collect();
        Some(KeySpace { destinations, queues, scope })
    }

    /// Keys are shared only if every queue that gets the message says so, or an alias for it does.
    fn dedupe_scope(&self, options: &PutOptions, targets: &[Target]) -> DedupeScope {
        if options.topic.is_some() {
            return self.definitions.topics.dedupe_scope;
        }
        let shares_keys = |target: &Target| {
            let names = target.via.iter().chain([&target.queue]);
            let mut defs = names.filter_map(|name| self.definitions.by_name.get(name));
            defs.any(|def| def.dedupe_scope == DedupeScope::Shared)
        };
        if targets.iter().all(shares_keys) { DedupeScope::Shared } else { DedupeScope::User }
    }

    /// Reads the keys of all these puts at once, ahead of [`Manager::sort_out_repeats`].
    pub(super) fn load_keys<'a>(
        &mut self,
        store: &mut dyn Store,
        puts: impl IntoIterator<Item = (&'a PutOptions, &'a [NewMessage])>,
    ) -> Result<()> {
        let mut keys = Vec::new();
        for (options, messages) in puts {
            if let Some(space) = self.key_space(options, messages) {
                let keyed = messages.iter().filter_map(|message| message.dedupe.as_ref());
                keys.extend(keyed.flat_map(|dedupe| space.keys(dedupe)));
            }
        }
        self.stage.keys.load(store, keys.into_iter())
    }

    /// Refuses all the messages if one differs from what was first put with its key.
    pub(super) fn sort_out_repeats<'a>(
        &self,
        store: &mut dyn Store,
        session: SessionId,
        space: Option<&KeySpace>,
        messages: &'a [NewMessage],
        pending: &mut PendingKeys,
    ) -> Result<Checked<Sorted<'a>>> {
        let mut sorted = Sorted::default();
        sorted.stored.count = messages.len() as u64;
        for NewMessage { content, dedupe } in messages {
            let Some((space, dedupe)) = space.zip(dedupe.as_deref()) else {
                sorted.new.push((content, None));
                continue;
            };
            let keys = space.keys(dedupe);
            let stored = keys.iter().find_map(|key| Some((*key, self.stage.keys.get(key)?)));
            let first = match (stored, pending.get(&keys[0])) {
                (Some((key, used)), _) => {
                    let put = KnownPut { key, used, content, queues: &space.queues };
                    match self.is_put_back(store, session, dedupe.taken_from.as_ref(), &put)? {
                        Ok(false) => &used.first,
                        Ok(true) => {
                            let claim = KeyClaim { key, first: used.first.clone() };
                            sorted.new.push((content, Some(claim)));
                            continue;
                        }
                        Err(refusal) => return Ok(Err(refusal)),
                    }
                }
                (None, Some(first)) => first,
                (None, None) => {
                    let first = FirstMessage::of(content);
                    pending.insert(keys[0], first.clone());
                    sorted.new.push((content, Some(KeyClaim { key: keys[0], first })));
                    continue;
                }
            };
            if !first.is_repeated_by(content) {
                return Ok(Err(key_reused()));
            }
            sorted.stored.repeated += 1;
            sorted.stored.first_id = first.id().cloned();
        }
        Ok(Ok(sorted))
    }

    /// Call it once the message's copies are staged, with the last `n` from before them. A
    /// publication has no `targets`, and its key ages from the start.
    pub(super) fn remember_key(
        &mut self,
        KeyClaim { key, first }: KeyClaim,
        after: u64,
        targets: &[Target],
        content: &Content,
    ) {
        let earlier = self.stage.keys.get(&key);
        let mut used = KeyUse {
            first,
            watches: earlier.filter(|used| used.left.is_none()).map_or(0, |used| used.watches),
            positions: Span {
                after: earlier.map_or(after, |used| used.positions.after),
                through: self.stage.last_n(),
            },
            latest_after: after,
            left: None,
        };
        let lane = content.lane();
        for name in BTreeSet::from_iter(targets.iter().map(|target| &target.queue)) {
            let Some(queue) = self.queues.get_mut(name) else { continue };
            let state = queue.lane_mut(lane);
            state.newest_keyed = state.newest;
            self.stage.push(Watch { n: state.newest, lane: queue.key(lane), key }.save());
            used.watches += 1;
        }
        if used.watches == 0 {
            used.left = Some(self.stage.wall());
            self.lapse_soon();
        }
        self.stage.keys.set(key, Some(used));
        self.stage.hurry(true);
    }
}

fn key_reused() -> Refusal {
    Reason::KeyReused.because(
        "a message with another body, type or properties was put with this dedupe key, so this \
         one is not stored; give new data a new key",
    )
}
