//! What operators turn off until further notice: channels, and a queue's puts or gets.

use super::*;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::text::suggestion;

/// Whether each channel is stopped. What is said of one partner overrides what is said of all.
#[derive(Clone, Debug, Default)]
pub struct StoppedChannels(pub(super) BTreeMap<ChannelKey, bool>);

impl StoppedChannels {
    pub fn has(&self, key: &ChannelKey) -> bool {
        let own = self.0.iter().find(|(known, _)| known.is_like(key)).map(|(_, stopped)| stopped);
        let all = ChannelKey { name: key.name.clone(), partner: None };
        own.or(self.0.get(&all)).is_some_and(|&stopped| stopped)
    }

    /// The partners that have been stopped or started by name.
    pub fn partners(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.keys().filter_map(|key| Some((&key.name, key.partner.as_ref()?)))
    }
}

impl Manager {
    /// A partner that was stopped by name stays so through a stop and a start of all.
    pub(super) fn set_stopped(&mut self, key: ChannelKey, stopped: bool) {
        let is_overridden = |known: &ChannelKey, was_stopped: bool| {
            known.is_like(&key) || (known.name == key.name && key.partner.is_none() && !was_stopped)
        };
        for (old, _) in self.stops.0.extract_if(.., |known, was| is_overridden(known, *was)) {
            self.stage.push_synced(records::stop(&old, None));
        }
        if stopped || self.stops.has(&key) {
            self.stage.push_synced(records::stop(&key, Some(stopped)));
            self.stops.0.insert(key, stopped);
        }
    }

    pub(super) fn inhibit(&mut self, name: Name, which: Inhibits, inhibited: bool) -> Checked {
        let Some(def) = self.definitions.by_name.get(&name) else {
            let hint = suggestion(name.as_str(), self.definitions.by_name.keys().map(Name::as_str));
            return Err(
                Reason::UnknownQueue.because(format!("{} has no queue {name}{hint}", self.name))
            );
        };
        if which.gets
            && inhibited
            && self.readable(&name.clone().into()).map_or(true, Queue::is_transmission)
        {
            return Err(Reason::WrongType.because(format!(
                "`get` does not read {name}, whose type is {}; to hold its messages, stop their channel",
                def.kind.word()
            )));
        }
        let mut state = self.inhibits(&name);
        state.puts = if which.puts { inhibited } else { state.puts };
        state.gets = if which.gets { inhibited } else { state.gets };
        self.stage.push_synced(records::inhibits(&name, state));
        self.inhibited.insert(name, state);
        self.advertise();
        self.dismiss_inhibited();
        self.announce_room();
        Ok(())
    }

    pub(super) fn inhibits(&self, name: &Name) -> Inhibits {
        self.inhibited.get(name).copied().unwrap_or_default()
    }

    pub(super) fn check_put_allowed(&self, name: &Name) -> Checked {
        if self.inhibits(name).puts {
            Err(self.inhibition(Reason::PutInhibited, "puts", name))
        } else {
            Ok(())
        }
    }

    /// `names` are the aliases on the way, and the queue.
    pub(super) fn check_get_allowed(&self, names: &[Name]) -> Checked {
        let inhibited = names.iter().find(|name| self.inhibits(name).gets);
        inhibited.map_or(Ok(()), |name| Err(self.inhibition(Reason::GetInhibited, "gets", name)))
    }

    fn inhibition(&self, reason: Reason, what: &str, name: &Name) -> Refusal {
        reason.because(format!(
            "an operator has inhibited {what} on {name} at {}; `xmitq queue allow {name}` there lifts that",
            self.name
        ))
    }

    fn dismiss_inhibited(&mut self) {
        self.dismiss(|manager, waiter| {
            manager.check_get_allowed(&waiter.asker.as_ref()?.path).err().map(Err)
        });
    }

    /// So that a later queue of the same name does not begin inhibited.
    pub(super) fn forget_inhibits(&mut self, definitions: &Queues) {
        for (name, _) in
            self.inhibited.extract_if(.., |name, _| !definitions.by_name.contains_key(name))
        {
            self.stage.push(records::inhibits(&name, Inhibits::default()));
        }
    }
}
