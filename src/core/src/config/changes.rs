//! Compares two configurations, for a reload.
//!
//! The patterns here name every field, so a new field does not compile until a reload accounts
//! for it.

use super::key;
use super::{Config, Queues, StoreDef, TopicDefs};
use crate::message::Name;
use crate::message::text::size;

impl Config {
    /// Names the first setting that differs from `old` and cannot change while the agent runs.
    pub fn first_change_needing_restart(&self, old: &Config) -> Option<&'static str> {
        if self.store.postgres != old.store.postgres {
            Some("[store]")
        } else if self.name != old.name {
            Some(key::NAME.as_str())
        } else if self.data_dir != old.data_dir {
            Some(key::DATA_DIR.as_str())
        } else {
            None
        }
    }

    /// Describes what differs from `old`, with one line for each change.
    ///
    /// Certificates, `listen`, `[amqp]`, `[http]` and channels are left to the agent, which
    /// compares them with what it has loaded.
    pub fn changes_since(&self, old: &Config) -> Vec<String> {
        let Self {
            ibm,
            folders,
            exit_paths,
            client_memory,
            queues,
            // `first_change_needing_restart` compares these, except `create`, which is compared
            // below.
            store: StoreDef { create, postgres: _ },
            name: _,
            data_dir: _,
            // The agent compares these.
            tls: _,
            listen: _,
            listeners: _,
            channels: _,
            // A reload reads the same file again.
            path: _,
        } = self;
        let mut lines = Vec::new();
        if *create != old.store.create {
            let setting = create.map_or("is unset".into(), |create| format!("= {create}"));
            lines.push(format!(
                "{}: {} {setting} (applies at the next start)",
                key::STORE,
                key::CREATE
            ));
        }
        if *ibm != old.ibm {
            lines.push(format!("{}: changed", key::IBM));
        }
        if *folders != old.folders {
            lines.push("folders: changed".into());
        }
        if exit_paths.dir != old.exit_paths.dir {
            lines.push(format!("{}: changed to {}", key::EXITS_DIR, exit_paths.dir.display()));
        }
        if *client_memory != old.client_memory {
            lines.push(format!("{}: changed to {}", key::CLIENT_MEMORY, size(*client_memory)));
        }
        lines.extend(queue_changes(queues, &old.queues));
        lines
    }
}

fn queue_changes(new: &Queues, old: &Queues) -> Vec<String> {
    let Queues {
        by_name,
        dead_letter,
        default_transmission,
        max_hops,
        dedupe_window,
        history,
        cluster,
        access,
        topics,
        // These follow from `name`, `dead_letter_queue`, `[ibm]`, the folders and the channels.
        manager: _,
        set_aside_queue: _,
        broker: _,
        folders: _,
        forwarding: _,
    } = new;
    let mut lines = Vec::new();
    for (name, def) in by_name {
        match old.by_name.get(name) {
            None => lines.push(format!("queue {name}: added")),
            Some(old_def) if old_def != def => {
                lines.push(format!("queue {name}: its definition changed"));
            }
            Some(_) => {}
        }
    }
    for name in old.by_name.keys().filter(|name| !by_name.contains_key(name)) {
        lines.push(format!("queue {name}: removed"));
    }
    if *dead_letter != old.dead_letter {
        let value = dead_letter.as_ref().map_or("false", Name::as_str);
        lines.push(format!("{}: changed to {value}", key::DEAD_LETTER_QUEUE));
    }

    let without_subscriptions =
        |topics: &TopicDefs| TopicDefs { subscriptions: Vec::new(), ..topics.clone() };
    for (key, has_changed) in [
        (key::DEFAULT_TRANSMISSION_QUEUE, *default_transmission != old.default_transmission),
        (key::MAX_HOPS, *max_hops != old.max_hops),
        (key::DEDUPE_WINDOW, *dedupe_window != old.dedupe_window),
        (key::HISTORY, *history != old.history),
        (key::CLUSTER, *cluster != old.cluster),
        (key::ACCESS, *access != old.access),
        (key::TOPICS, without_subscriptions(topics) != without_subscriptions(&old.topics)),
    ] {
        if has_changed {
            lines.push(format!("{key}: changed"));
        }
    }
    if topics.subscriptions != old.topics.subscriptions {
        lines.push("subscriptions: changed".into());
    }
    lines
}
