//! Telling a new message from a repeat, by its dedupe key.

use super::{Dedupe, sha256};
use crate::base::Base;
use crate::catalog::Catalog;
use crate::outcome::{Checked, or_refuse};
use crate::records::{FirstMessage, Key, KeyUse, Watch};
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::DedupeScope;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Content, Name, Reason, Refusal, Topic};
use xmitq_core::routing::Target;
use xmitq_core::wire::command::{self, NewMessage, PutOptions, Stored, TakenFrom};
use xmitq_store::{Result, Span, Store};

/// The messages of a put, with the repeats taken out and counted.
#[derive(Default)]
pub struct NewMessages<'a> {
    pub messages: Vec<(&'a Content, Option<KeyClaim>)>,
    /// What to reply once the new messages are stored.
    pub stored: Stored,
}

/// A put whose dedupe key is already known.
pub struct KnownPut<'a> {
    pub key: Key,
    pub key_use: &'a KeyUse,
    pub content: &'a Content,
    /// Where the program says that it got the message, if it is passing on one that it has read.
    pub taken_from: Option<&'a TakenFrom>,
    /// The queues of this agent that the message would go on.
    pub queues: &'a BTreeSet<Name>,
}

/// The dedupe record to write for a message once the message is stored.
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
    /// The queues that those addresses lead to now.
    queues: BTreeSet<Name>,
    scope: DedupeScope,
}

impl KeySpace {
    /// Returns None if no message has a key, which spares most puts all the work of this module.
    pub fn for_put(
        catalog: &Catalog,
        options: &PutOptions,
        messages: &[NewMessage],
    ) -> Option<Self> {
        if messages.iter().all(|message| message.dedupe.is_none()) {
            return None;
        }
        let addresses: BTreeSet<_> =
            options.to.iter().map(|to| to.or_manager(catalog.name())).collect();
        let mut destinations = Vec::new();
        for address in &addresses {
            address.write(2, &mut destinations);
        }
        destinations.optional(3, options.topic.as_ref().map(Topic::as_str));
        // A put with no valid targets is refused later.
        let targets = catalog.put_targets(options, 1).unwrap_or_default();
        let scope = scope_of(catalog, options, &targets);
        let queues = targets.into_iter().map(|target| target.queue).collect();
        Some(Self { destinations, queues, scope })
    }

    /// Returns two record keys: first for the current scope, under which a new key is stored, and
    /// then for the other scope. Both are looked up, because a key keeps the scope that it was
    /// stored with until it is forgotten.
    fn keys(&self, dedupe: &command::Dedupe) -> [Key; 2] {
        let mut encoded = Vec::new();
        encoded.field(1, dedupe.key.as_str());
        encoded.extend_from_slice(&self.destinations);
        let shared = sha256(&encoded);
        match &dedupe.owner {
            Some(user) => encoded.field(4, user),
            None => encoded.field(5, []),
        }
        match self.scope {
            DedupeScope::User => [sha256(&encoded), shared],
            DedupeScope::Shared => [shared, sha256(&encoded)],
        }
    }
}

/// Keys are shared only if every queue that gets the message says so, or an alias for it does.
fn scope_of(catalog: &Catalog, options: &PutOptions, targets: &[Target]) -> DedupeScope {
    let definitions = catalog.definitions();
    if options.topic.is_some() {
        return definitions.topics.dedupe_scope;
    }
    let shares_keys = |target: &Target| {
        let names = target.via.iter().chain([&target.queue]);
        let mut defs = names.filter_map(|name| definitions.by_name.get(name));
        defs.any(|def| def.dedupe_scope == DedupeScope::Shared)
    };
    if targets.iter().all(shares_keys) { DedupeScope::Shared } else { DedupeScope::User }
}

impl Dedupe {
    /// Reads the keys of all these puts at once, ahead of [`Dedupe::drop_repeats`].
    pub fn load_keys<'a>(
        &mut self,
        store: &mut dyn Store,
        catalog: &Catalog,
        puts: impl IntoIterator<Item = (&'a PutOptions, &'a [NewMessage])>,
    ) -> Result<()> {
        let mut keys = Vec::new();
        for (options, messages) in puts {
            if let Some(space) = KeySpace::for_put(catalog, options, messages) {
                let keyed = messages.iter().filter_map(|message| message.dedupe.as_ref());
                keys.extend(keyed.flat_map(|dedupe| space.keys(dedupe)));
            }
        }
        self.keys.load(store, keys.into_iter())
    }

    /// Refuses all the messages if one differs from what was first put with its key. A message with
    /// a known key is still new if `is_put_back` says that its consumer is returning it.
    pub fn drop_repeats<'a>(
        &self,
        space: Option<&KeySpace>,
        messages: &'a [NewMessage],
        pending: &mut PendingKeys,
        mut is_put_back: impl FnMut(&KnownPut) -> Result<Checked<bool>>,
    ) -> Result<Checked<NewMessages<'a>>> {
        let mut new = NewMessages::default();
        new.stored.count = messages.len() as u64;
        for NewMessage { content, dedupe } in messages {
            let Some((space, dedupe)) = space.zip(dedupe.as_deref()) else {
                new.messages.push((content, None));
                continue;
            };
            let keys = space.keys(dedupe);
            let stored = keys.iter().find_map(|key| Some((*key, self.keys.get(key)?)));
            let first = if let Some((key, key_use)) = stored {
                let taken_from = dedupe.taken_from.as_ref();
                let put = KnownPut { key, key_use, content, taken_from, queues: &space.queues };
                if or_refuse!(is_put_back(&put)?) {
                    let claim = KeyClaim { key, first: key_use.first.clone() };
                    new.messages.push((content, Some(claim)));
                    continue;
                }
                &key_use.first
            } else if let Some(first) = pending.get(&keys[0]) {
                first
            } else {
                let first = FirstMessage::from_content(content);
                pending.insert(keys[0], first.clone());
                new.messages.push((content, Some(KeyClaim { key: keys[0], first })));
                continue;
            };
            if !first.is_repeated_by(content) {
                return Ok(Err(key_reused_refusal()));
            }
            let index = new.stored.repeated + new.messages.len() as u64;
            new.stored.first_ids.push((index, first.id().cloned()));
            new.stored.repeated += 1;
        }
        Ok(Ok(new))
    }

    /// Call this once the message's copies are staged. `after` is the last `n` from before them. A
    /// publication has no `targets`, and its key ages from the start.
    pub fn remember_key(
        &mut self,
        base: &mut Base,
        claim: KeyClaim,
        after: u64,
        targets: &[Target],
        content: &Content,
    ) {
        let KeyClaim { key, first } = claim;
        let earlier = self.keys.get(&key);
        let mut key_use = KeyUse {
            first,
            watch_count: earlier
                .filter(|earlier| earlier.left_at.is_none())
                .map_or(0, |earlier| earlier.watch_count),
            positions: Span {
                after: earlier.map_or(after, |earlier| earlier.positions.after),
                through: base.stage.last_n(),
            },
            latest_after: after,
            left_at: None,
        };
        let lane = content.lane();
        let names: BTreeSet<_> = targets.iter().map(|target| &target.queue).collect();
        for name in names {
            let queue = base.queues.existing_mut(name);
            let n = queue.lane(lane).newest;
            queue.lane_mut(lane).newest_keyed = n;
            base.stage.push(Watch { n, lane: queue.key(lane), key }.save());
            key_use.watch_count += 1;
        }
        if key_use.watch_count == 0 {
            key_use.left_at = Some(base.stage.wall());
            self.forget_soon(base.stage.instant());
        }
        self.keys.set(key, Some(key_use));
        base.stage.count_rows(1);
        base.stage.require_commit(true);
    }
}

fn key_reused_refusal() -> Refusal {
    Reason::KeyReused.because(
        "the message was not stored, because its dedupe key was already used for a message with a \
         different body, type or properties; use a new dedupe key for new data",
    )
}
