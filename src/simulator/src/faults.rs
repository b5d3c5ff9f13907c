//! What goes wrong during the storm, and what an operator does about it.

use super::host::{Downfall, random_id};
use super::ledger::Excuse;
use super::*;
use xmitq_channel::Input;
use xmitq_core::message::{Name, Reason, StoreId};
use xmitq_core::wire::admin::{Inhibits, Resolution};
use xmitq_core::wire::command::Among;
use xmitq_manager::backup_marks;
use xmitq_store::simulated::{Failure, Image};
use xmitq_store::{Batch, Limit};

const PUTS: Inhibits = Inhibits { puts: true, gets: false };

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
    Inhibit,
    Skip,
    Move,
    /// With no cause: the partner's store is still there.
    Resolve,
    Backup,
    Restore,
    Recreate,
    /// These three strike where messages are put, screened and read.
    Expiry,
    Exits,
    Readers,
    Mend,
}

impl Fault {
    pub const ALL: [Self; 19] = {
        use Fault::*;
        [
            Cut,
            Stall,
            Kill,
            PowerCut,
            FailedCommit,
            SlowDisk,
            FullDisk,
            ClockJump,
            Stop,
            Inhibit,
            Skip,
            Move,
            Resolve,
            Backup,
            Restore,
            Recreate,
            Expiry,
            Exits,
            Readers,
        ]
    };

    pub fn is_restore(self) -> bool {
        matches!(self, Self::Backup | Self::Restore | Self::Recreate)
    }
}

impl World {
    pub(super) fn strike(&mut self) {
        if !self.is_stormy() {
            return;
        }
        self.soon(1..self.plan.fault_gap, Happening::Fault);
        let fault = *self.rng.choice(&self.plan.faults).unwrap();
        let (host, route) =
            (self.rng.usize(..self.hosts.len()), self.rng.usize(..self.routes.len()));
        self.note(format_args!("{fault:?}, at host {host} or route {route}"));
        if self.inflict(fault, host, route).is_some() {
            self.ledger.count(format!("fault {fault:?}"));
        }
    }

    /// None if it has found nothing to strike.
    fn inflict(&mut self, fault: Fault, host: usize, route: usize) -> Option<()> {
        let (end, is_up) = (self.rng.choice(self.ends.keys()).copied(), self.hosts[host].is_up());
        match fault {
            Fault::Cut => self.ends.get_mut(&end?)?.line.fuse = Some(self.draw_fuse()),
            Fault::Stall => self.stall(end?),
            Fault::Kill if is_up => self.fall(host, Downfall::Kill),
            Fault::PowerCut if is_up => self.fall(host, Downfall::PowerCut),
            Fault::FailedCommit => self.doom(host),
            Fault::SlowDisk => self.hosts[host].is_slow = true,
            Fault::FullDisk => self.hosts[host].disk.set_free_space(Some(0)),
            Fault::ClockJump => {
                let reach = self.rng.choice([2000, 3_600_000])?;
                self.hosts[host].clock =
                    self.hosts[host].clock.strict_add_signed(self.rng.i64(-reach..reach))
            }
            Fault::Stop => {
                let post = &mut self.routes[route].posts[self.rng.usize(..2)];
                post.is_stopped = true;
                let end = post.current?;
                self.drive(end, Input::Stop("an operator has stopped it".into()));
            }
            Fault::Inhibit => {
                let queue = self.rng.choice(self.queues(host))?;
                self.open(host, Client::Operator, |reply| OperatorRequest::Inhibit {
                    queue,
                    which: PUTS,
                    inhibited: true,
                    reply,
                })
            }
            Fault::Skip if self.ends.get_mut(&end?)?.link()?.skip("an operator") => {
                self.ledger.reasons.push(Reason::Skipped);
                self.drive(end?, Input::Tick)
            }
            Fault::Move => self.move_some(route),
            Fault::Resolve => self.resolve(route, Resolution::Resend),
            Fault::Backup => self.back_up(host),
            Fault::Restore if is_up => self.restore(host, self.hosts[host].backup.clone()?),
            Fault::Recreate if is_up => {
                let empty = Image::empty(StoreId(random_id(&mut self.rng)));
                self.restore(host, (empty, 0))
            }
            Fault::Mend => self.mend(),
            _ => return None,
        }
        Some(())
    }

    fn doom(&mut self, host: usize) {
        let host = &mut self.hosts[host];
        host.disk.fail_next_commit(self.rng.choice([Failure::Write, Failure::Sync]));
        host.doom =
            self.rng.choice([Downfall::StoreClosed, Downfall::Kill, Downfall::PowerCut]).unwrap();
    }

    fn queues(&self, host: usize) -> Vec<Name> {
        self.hosts[host].config.queues.by_name.keys().cloned().collect()
    }

    fn transmission_queue(&self, route: usize) -> (usize, Name) {
        let post = self.routes[route].sending();
        (post.host, post.def.transmission_queue().unwrap().clone())
    }

    fn move_some(&mut self, route: usize) {
        let ((host, queue), limit) =
            (self.transmission_queue(route), Limit { messages: 8, bytes: 1 << 20 });
        let address = queue.clone().into();
        let browse = |reply| ClientRequest::Browse {
            queue: address,
            limit,
            cursor: Default::default(),
            among: Among::All,
            reply,
        };
        self.open(host, Client::Mover(queue), browse);
    }

    fn resolve(&mut self, route: usize, resolution: Resolution) {
        let (host, queue) = self.transmission_queue(route);
        let excuse =
            if resolution == Resolution::Discard { Excuse::Anything } else { Excuse::SecondFate };
        self.ledger.excuse(self.hosts[host].serials(), excuse);
        self.open(host, Client::Operator, |reply| OperatorRequest::Resolve {
            queue,
            resolution,
            reply,
        });
    }

    /// By the command, which marks the copy, or as a plain copy of the files.
    fn back_up(&mut self, host: usize) {
        let host = &mut self.hosts[host];
        let mut image = host.disk.image();
        if self.rng.bool() {
            image.apply(&Batch { changes: backup_marks(), ..Batch::default() });
        }
        host.backup = Some((image, host.disk.history().len()));
    }

    /// A restore forgets what came after the backup, and meets again what was in it.
    fn restore(&mut self, index: usize, (image, since): (Image, usize)) {
        self.fall(index, Downfall::Kill);
        let host = &self.hosts[index];
        self.ledger.has_restores = true;
        self.ledger
            .excuse(host.disk.history()[since..].iter().map(clients::serial_of), Excuse::Anything);
        host.disk.overwrite(image);
        self.ledger.excuse(host.serials(), Excuse::SecondFate);
    }

    pub(super) fn mend(&mut self) {
        for index in 0..self.hosts.len() {
            let host = &mut self.hosts[index];
            host.is_slow = false;
            host.disk.set_free_space(None);
            // An operator waits for an answer, and does not outrun a slow disk.
            let is_waiting = self
                .clients
                .values()
                .any(|held| matches!(held, (at, Client::Operator) if *at == index));
            if self.plan.faults.contains(&Fault::Inhibit) && !is_waiting {
                for queue in self.queues(index) {
                    self.open(index, Client::Operator, |reply| OperatorRequest::Inhibit {
                        queue,
                        which: PUTS,
                        inhibited: false,
                        reply,
                    });
                }
            }
            self.open(index, Client::Auditor { expects_empty: self.is_drained }, |reply| {
                OperatorRequest::Summary { reply }
            });
        }
        for route in 0..self.routes.len() {
            self.routes[route].posts.iter_mut().for_each(|post| post.is_stopped = false);
            if std::mem::take(&mut self.routes[route].is_blocked) {
                let resolution =
                    self.rng.choice([Resolution::Resend, Resolution::Discard]).unwrap();
                self.resolve(route, resolution);
            }
        }
    }
}
