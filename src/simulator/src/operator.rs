//! The commands that an operator runs, whether to cause trouble or to repair it.

use crate::checker::{Exemption, Violation};
use crate::clients::Client;
use crate::faults::Fault;
use crate::world::{ChannelId, HostId, World};
use xmitq_core::message::Name;
use xmitq_core::wire::admin::{Inhibits, Resolution};
use xmitq_core::wire::command::{BrowseScope, Delivery};
use xmitq_manager::{ClientRequest, Fix, OperatorRequest, RepairOrder, SessionId, Summary};
use xmitq_store::Limit;

impl World {
    pub fn set_puts_inhibited(&mut self, host: HostId, queue: Name, inhibited: bool) {
        let which = Inhibits { puts: true, gets: false };
        let request = |reply| OperatorRequest::Inhibit { queue, which, inhibited, reply };
        self.start_client(host, Client::Command, request);
    }

    /// Browses a channel's transmission queue. [`World::move_some`] gets the result.
    pub fn start_move(&mut self, channel: ChannelId) {
        let (host, queue) = self.channels[channel].transmission_queue();
        let address = queue.clone().into();
        self.start_client(host, Client::Mover(queue), |reply| ClientRequest::Browse {
            queue: address,
            limit: Limit { messages: 8, bytes: 1 << 20 },
            cursor: Default::default(),
            scope: BrowseScope::All,
            reply,
        });
    }

    /// Moves about half of the browsed messages to the queue MOVED.
    pub fn move_some(
        &mut self,
        session: SessionId,
        host: HostId,
        queue: Name,
        browsed: Vec<Delivery>,
    ) {
        let targets = self.hosts[host].config.queues.resolve(&"MOVED".parse().unwrap()).unwrap();
        let mut fixes = Vec::new();
        for Delivery { n, lane, message, .. } in browsed {
            if self.rng.bool() {
                fixes.push(Fix { lane, n, id: None, onto: Some((message, targets.clone())) });
            }
        }
        let order =
            RepairOrder { queue, user: "operator".into(), is_redirect: true, dry_run: false };
        let request = |reply| OperatorRequest::Repair { order, fixes, reply };
        self.continue_client(session, host, Client::Command, request);
    }

    /// Runs `channel resolve`, and tells the checker what that puts at risk.
    pub fn resolve(&mut self, channel: ChannelId, resolution: Resolution) {
        let (host, queue) = self.channels[channel].transmission_queue();
        let exemption =
            if resolution == Resolution::Discard { Exemption::Any } else { Exemption::SecondFate };
        self.checker.exempt(self.hosts[host].stored_serials(), exemption);
        let request =
            |reply| OperatorRequest::Resolve { queue, resolution, user: "operator".into(), reply };
        self.start_client(host, Client::Command, request);
    }

    /// Undoes every fault that lasts until an operator acts, and checks each host's status.
    pub fn repair_all(&mut self) {
        for host in 0..self.hosts.len() {
            self.repair_host(host);
        }
        for channel in 0..self.channels.len() {
            for end in &mut self.channels[channel].ends {
                end.is_stopped = false;
                end.limits = Default::default();
            }
            if std::mem::take(&mut self.channels[channel].is_blocked) {
                let resolution = self.rng.choice([Resolution::Resend, Resolution::Discard]);
                self.resolve(channel, resolution.unwrap());
            }
        }
    }

    fn repair_host(&mut self, host: HostId) {
        self.hosts[host].has_slow_disk = false;
        self.hosts[host].disk.set_free_space(None);
        // An operator waits for each command to finish, and so does not outrun a slow disk.
        let has_open_command = self
            .clients
            .values()
            .any(|(client_host, client)| *client_host == host && matches!(client, Client::Command));
        if self.plan.has(Fault::Inhibit) && !has_open_command {
            for queue in self.hosts[host].queue_names() {
                self.set_puts_inhibited(host, queue, false);
            }
        }
        let auditor = Client::Auditor { expects_empty: self.is_drained };
        self.start_client(host, auditor, |reply| OperatorRequest::Summary { reply });
    }

    pub fn is_auditing(&self) -> bool {
        self.clients.values().any(|(_, client)| matches!(client, Client::Auditor { .. }))
    }

    /// Checks that a host's status shows no trouble that is not there.
    pub fn audit(&mut self, summary: &Summary, expects_empty: bool) {
        for warning in &summary.warnings {
            self.checker.record_warning(warning);
        }
        let depths = summary.queues.iter().map(|queue| &queue.depth);
        let backlogs = summary.subscriptions.iter().flat_map(|subscription| &subscription.depth);
        let mut counts = depths.chain(summary.in_doubt.values()).chain(backlogs);
        if expects_empty && counts.any(|&count| count > 0) {
            let detail = format!("the disks are empty, yet {summary:?}");
            self.checker.report(Violation::FalseAlarm, detail);
        }
    }
}
