//! What goes wrong during the fault phase.

use crate::checker::Exemption;
use crate::host::{Backup, Crash, random_id};
use crate::messages::serial_of;
use crate::world::{ChannelId, Event, HostId, World};
use xmitq_channel::Input;
use xmitq_core::message::{Reason, StoreId};
use xmitq_core::wire::admin::Resolution;
use xmitq_core::wire::{Hold, MIN_RATE, TrafficLimits};
use xmitq_manager::backup_label_changes;
use xmitq_store::Batch;
use xmitq_store::simulated::{Failure, Image};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Cut,
    Stall,
    Kill,
    PowerCut,
    /// A write or a sync fails, or the host dies in the middle of one.
    FailedCommit,
    SlowDisk,
    FullDisk,
    ClockJump,
    Stop,
    /// A schedule begins to hold back some or all priorities, or to limit the rate.
    Schedule,
    Inhibit,
    Skip,
    Move,
    /// An operator resolves a channel with no cause, while the partner's store is still there.
    Resolve,
    Backup,
    Restore,
    /// A store is replaced by a new, empty one.
    Recreate,
    /// Producers put messages that may expire.
    Expiry,
    /// Exits are slow, reject messages, pause, or close the channel.
    Exits,
    /// Consumers die while they hold messages.
    Readers,
    /// An operator repairs everything. Every plan has this, so that the other faults come and go.
    Repair,
}

impl Fault {
    /// A plan has a random choice of these.
    pub const OPTIONAL: [Self; 20] = [
        Self::Cut,
        Self::Stall,
        Self::Kill,
        Self::PowerCut,
        Self::FailedCommit,
        Self::SlowDisk,
        Self::FullDisk,
        Self::ClockJump,
        Self::Stop,
        Self::Schedule,
        Self::Inhibit,
        Self::Skip,
        Self::Move,
        Self::Resolve,
        Self::Backup,
        Self::Restore,
        Self::Recreate,
        Self::Expiry,
        Self::Exits,
        Self::Readers,
    ];

    pub fn is_restore(self) -> bool {
        matches!(self, Self::Backup | Self::Restore | Self::Recreate)
    }
}

impl World {
    pub fn inject_random_fault(&mut self) {
        if !self.is_fault_phase() {
            return;
        }
        self.schedule_in(1..self.plan.max_fault_gap_millis, Event::Fault);
        let fault = *self.rng.choice(&self.plan.faults).unwrap();
        let host = self.rng.usize(..self.hosts.len());
        let channel = self.rng.usize(..self.channels.len());
        self.log(format_args!("{fault:?}, at host {host} or route {channel}"));
        if self.inject(fault, host, channel).is_some() {
            self.checker.count(format!("fault {fault:?}"));
        }
    }

    /// Applies the fault to the host, the channel or a random endpoint, as its kind requires.
    /// Returns `None` if there was nothing to apply it to.
    fn inject(&mut self, fault: Fault, host: HostId, channel: ChannelId) -> Option<()> {
        let endpoint = self.rng.choice(self.endpoints.keys()).copied();
        let is_up = self.hosts[host].is_up();
        match fault {
            Fault::Cut => {
                let cut = self.random_cut();
                self.endpoint_mut(endpoint?).outgoing.planned_cut = Some(cut);
            }
            Fault::Stall => self.stall(endpoint?),
            Fault::Kill | Fault::PowerCut | Fault::Restore | Fault::Recreate if !is_up => {
                return None;
            }
            Fault::Kill => self.crash(host, Crash::Kill),
            Fault::PowerCut => self.crash(host, Crash::PowerCut),
            Fault::FailedCommit => self.fail_next_commit(host),
            Fault::SlowDisk => self.hosts[host].has_slow_disk = true,
            Fault::FullDisk => self.hosts[host].disk.set_free_space(Some(0)),
            Fault::ClockJump => {
                let max_millis = self.rng.choice([2000, 3_600_000]).unwrap();
                let clock = &mut self.hosts[host].wall_clock_at_start;
                *clock = clock.strict_add_signed(self.rng.i64(-max_millis..max_millis));
            }
            Fault::Stop => {
                let end = &mut self.channels[channel].ends[self.rng.usize(..2)];
                end.is_stopped = true;
                let endpoint = end.endpoint?;
                self.drive(endpoint, Input::Stop("an operator has stopped it".into()));
            }
            Fault::Schedule => {
                let min_priority = self.rng.u64(0..=10).try_into().ok();
                let hold = self.rng.bool().then_some(Hold { min_priority, until: None });
                let max_rate = self.rng.bool().then(|| self.rng.u64(MIN_RATE..100_000));
                let end = &mut self.channels[channel].ends[self.rng.usize(..2)];
                end.limits = TrafficLimits { max_rate, hold, schedules: 1 };
                let endpoint = end.endpoint?;
                self.drive(endpoint, Input::Tick);
            }
            Fault::Inhibit => {
                let queue = self.rng.choice(self.hosts[host].queue_names())?;
                self.set_puts_inhibited(host, queue, true);
            }
            Fault::Skip => {
                let endpoint = endpoint?;
                if !self.endpoint_mut(endpoint).link()?.skip("an operator") {
                    return None;
                }
                self.checker.allowed_reasons.push(Reason::Skipped);
                self.drive(endpoint, Input::Tick);
            }
            Fault::Move => self.start_move(channel),
            Fault::Resolve => self.resolve(channel, Resolution::Resend),
            Fault::Backup => self.back_up(host),
            Fault::Restore => self.restore(host, self.hosts[host].backup.clone()?),
            Fault::Recreate => {
                let image = Image::empty(StoreId(random_id(&mut self.rng)));
                self.restore(host, Backup { image, history_len: 0 });
            }
            Fault::Repair => self.repair_all(),
            // Producers, exits and consumers inject these themselves.
            Fault::Expiry | Fault::Exits | Fault::Readers => return None,
        }
        Some(())
    }

    fn fail_next_commit(&mut self, host: HostId) {
        let host = &mut self.hosts[host];
        host.disk.fail_next_commit(self.rng.choice([Failure::Write, Failure::Sync]));
        host.crash_on_failed_commit =
            self.rng.choice([Crash::StoreClosed, Crash::Kill, Crash::PowerCut]).unwrap();
    }

    /// Takes a backup in one of two ways: as the backup command does, which labels the copy, or as
    /// a plain copy of the files.
    fn back_up(&mut self, host: HostId) {
        let host = &mut self.hosts[host];
        let mut image = host.disk.image();
        if self.rng.bool() {
            image.apply(&Batch { changes: backup_label_changes(), ..Batch::default() });
        }
        host.backup = Some(Backup { image, history_len: host.disk.history().len() });
    }

    /// A restore loses the messages that came after the backup, and brings back the messages in the
    /// backup.
    fn restore(&mut self, host: HostId, backup: Backup) {
        self.crash(host, Crash::Kill);
        let host = &self.hosts[host];
        self.checker.has_restores = true;
        let history = host.disk.history();
        self.checker.exempt(history[backup.history_len..].iter().map(serial_of), Exemption::Any);
        host.disk.overwrite(backup.image);
        self.checker.exempt(host.stored_serials(), Exemption::SecondFate);
    }
}
