//! A scenario with a cluster of fifty members, each of which is told only of the repositories.
//!
//! A run goes through fixed phases. The seed decides the timing, the faults, and which host dies.

use crate::channel::{Channel, ChannelEnd};
use crate::clients::Client;
use crate::faults::Fault;
use crate::host::Crash;
use crate::plan::Plan;
use crate::response::Response;
use crate::tests::env_number;
use crate::world::{Event, HostId, World};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;
use xmitq_core::config::Contact;
use xmitq_core::message::{Content, Headers, Id};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions};
use xmitq_manager::rules::{BROKEN, Rule};
use xmitq_manager::{ClientRequest, OperatorRequest, Summary};

const MEMBERS: usize = 50;
const REPOSITORIES: Range<HostId> = 0..2;
/// These members host the cluster queue WORK.
const QUEUE_HOSTS: Range<HostId> = 2..22;
/// Once groups are in use, the last message of each put belongs to its member's group.
const MESSAGES_PER_PUT: usize = 6;

/// What the scenario's clients have put and seen.
#[derive(Default)]
pub struct ClusterScenario {
    messages_put: usize,
    summaries: BTreeMap<HostId, Summary>,
    /// The host and the serial numbers of each put whose outcome is not known. Dedupe keys make it
    /// safe to repeat these puts.
    unknown_puts: Vec<(HostId, Range<usize>)>,
    uses_groups: bool,
}

pub enum MemberTask {
    /// Waits for updates about other members, to which a real agent would then start channels.
    WatchContacts,
    /// Puts the messages with these serial numbers.
    Put(Range<usize>),
    ReadStatus,
}

fn weight(host: HostId) -> usize {
    1 + host % 4
}

fn member_config(host: HostId) -> String {
    let mut config = format!(
        "name = 'M{host}'\nlisten = 'h:1'\n\
         [cluster]\nname = 'ALL'\naddress = 'm{host}:1'\nrepositories = ['M0=m0:1', 'M1=m1:1']\n\
         tls = false\nheartbeat = '3s'\nreconnect_max = '2s'\nreroute_after = '2s'\n"
    );
    if QUEUE_HOSTS.contains(&host) {
        config += &format!("[[queue]]\nname = 'WORK'\ncluster = true\nweight = {}", weight(host));
    }
    config
}

impl World {
    fn new_cluster(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan {
            channels: Vec::new(),
            configs: (0..MEMBERS).map(member_config).collect(),
            faults: vec![Fault::Cut, Fault::Stall, Fault::Kill, Fault::PowerCut],
            faults_until: Duration::ZERO,
            max_fault_gap_millis: 200,
            max_latency_millis: 20,
            network_rate: None,
            max_commit_millis: 5,
            ..Plan::random(&mut rng)
        };
        let mut world = Self::new(rng, plan, false);
        for host in 0..MEMBERS {
            world.schedule_in(0..3000, Event::Boot(host));
        }
        world
    }

    pub fn watch_contacts(&mut self, host: HostId, known: Vec<Contact>) {
        let request = |reply| OperatorRequest::WatchContacts { known, reply };
        self.start_client(host, Client::ClusterMember(MemberTask::WatchContacts), request);
    }

    pub fn finish_member_task(
        &mut self,
        host: HostId,
        task: MemberTask,
        response: Option<Response>,
    ) {
        match (task, response) {
            (MemberTask::WatchContacts, Some(Response::Contacts(contacts))) => {
                for contact in &contacts {
                    self.add_channel_to(host, contact);
                }
                self.watch_contacts(host, contacts);
            }
            (MemberTask::ReadStatus, Some(Response::Summary(summary))) => {
                self.cluster.summaries.insert(host, summary);
            }
            (MemberTask::Put(_), Some(Response::Stored(stored))) => {
                assert_eq!(stored.refusal, None);
            }
            (MemberTask::Put(serials), _) => self.cluster.unknown_puts.push((host, serials)),
            (MemberTask::WatchContacts | MemberTask::ReadStatus, _) => {}
        }
    }

    /// Adds a channel to the host that has the contact's address, unless that channel exists.
    fn add_channel_to(&mut self, from: HostId, contact: &Contact) {
        let to: HostId = contact.address[0].host[1..].parse().unwrap();
        let hosts_of = |channel: &Channel| channel.ends.each_ref().map(|end| end.host);
        if self.channels.iter().any(|channel| hosts_of(channel) == [from, to]) {
            return;
        }
        let sender = &self.hosts[from].config;
        let sending = sender.channels.to_member(contact).unwrap();
        let receiving = self.hosts[to].config.channels.find(&sending.name, &sender.name).unwrap();
        let channel = Channel::new(ChannelEnd::new(from, sending), ChannelEnd::new(to, receiving));
        self.channels.push(channel);
        self.schedule_in(0..5, Event::Connect(self.channels.len() - 1));
    }

    fn run_for(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(next) = self.schedule.first_entry().filter(|next| next.key().0 <= end) {
            let ((time, _), event) = next.remove_entry();
            self.now = time;
            self.handle(event);
        }
        self.now = end;
    }

    fn live_members(&self) -> Vec<HostId> {
        (0..MEMBERS).filter(|&host| !self.hosts[host].is_dead).collect()
    }

    fn put_work(&mut self, host: HostId, serials: Range<usize>) {
        let message = |serial: usize| {
            let is_grouped = self.cluster.uses_groups && serial + 1 == serials.end;
            let headers = Headers {
                id: Some(Id::U64(serial as u64)),
                group: is_grouped.then_some(Id::U64(host as u64)),
                persistent: true,
                ..Headers::default()
            };
            NewMessage {
                content: Content::new(&headers, b"work").unwrap(),
                dedupe: Some(Dedupe::new(serial.to_string().parse().unwrap())),
            }
        };
        let options = PutOptions { to: vec!["WORK".parse().unwrap()], ..PutOptions::default() };
        let messages = serials.clone().map(message).collect();
        let request = |reply| ClientRequest::Put { options, messages, reply };
        self.start_client(host, Client::ClusterMember(MemberTask::Put(serials)), request);
    }

    /// In each round, every live member makes one put.
    fn put_rounds(&mut self, rounds: usize) {
        for _ in 0..rounds {
            for host in self.live_members() {
                let first = self.cluster.messages_put;
                self.cluster.messages_put += MESSAGES_PER_PUT;
                self.put_work(host, first..first + MESSAGES_PER_PUT);
            }
            self.run_for(200);
        }
    }

    /// Runs until every live member knows the outcome of its puts, and its status satisfies
    /// `passes`.
    fn run_until(&mut self, what: &str, passes: impl Fn(&Summary) -> bool) {
        for _ in 0..120 {
            for (host, serials) in std::mem::take(&mut self.cluster.unknown_puts) {
                self.put_work(host, serials);
            }
            self.run_for(250);
            self.cluster.summaries.clear();
            for host in self.live_members() {
                let request = |reply| OperatorRequest::Summary { reply };
                self.start_client(host, Client::ClusterMember(MemberTask::ReadStatus), request);
            }
            self.run_for(250);

            let ClusterScenario { summaries, unknown_puts, .. } = &self.cluster;
            let are_puts_known = unknown_puts.iter().all(|(host, _)| self.hosts[*host].is_dead);
            let passing = summaries.values().filter(|summary| passes(summary)).count();
            if are_puts_known && passing == self.live_members().len() {
                return;
            }
        }
        let failing = self.cluster.summaries.values().find(|summary| !passes(summary));
        panic!("gave up waiting until {what}: {failing:?}");
    }

    /// Returns the headers of the scenario's messages on a host's disk.
    fn work_messages_on(&self, host: HostId) -> Vec<Headers> {
        let image = self.hosts[host].disk.image();
        let all = image.contents().map(|encoded| Content::decode(encoded.clone()).unwrap());
        all.filter(|content| content.body() == b"work").map(|content| content.headers()).collect()
    }

    fn kill_and_keep_down(&mut self, host: HostId) {
        self.hosts[host].is_dead = true;
        if self.hosts[host].is_up() {
            self.crash(host, Crash::Kill);
        }
    }
}

/// Says whether a member has nothing left to send, and no warnings.
fn is_quiet(summary: &Summary) -> bool {
    let mut members = summary.cluster.iter().flat_map(|cluster| &cluster.members);
    members.all(|member| member.waiting == 0) && summary.warnings.is_empty()
}

/// Puts messages with no faults. Returns the largest relative difference between a host's load and
/// the share that its weight gives it.
fn share_the_load(world: &mut World) -> f64 {
    world.run_until("each knows all the others", |summary| {
        summary.cluster.as_ref().unwrap().members.len() == MEMBERS && is_quiet(summary)
    });
    world.put_rounds(15);
    world.run_until("all has arrived", is_quiet);
    let total_weight: usize = QUEUE_HOSTS.map(weight).sum();
    let load_per_weight = world.cluster.messages_put as f64 / total_weight as f64;
    let error = |host| {
        let load = world.work_messages_on(host).len() as f64;
        (load / weight(host) as f64 / load_per_weight - 1.0).abs()
    };
    QUEUE_HOSTS.map(error).fold(0.0, f64::max)
}

/// Kills one host of the queue, with both repositories down and faults everywhere, and then brings
/// every member back. Returns how many messages were in doubt meanwhile.
fn lose_a_host(world: &mut World) -> u64 {
    let victim = world.rng.usize(QUEUE_HOSTS);
    for repository in REPOSITORIES {
        world.kill_and_keep_down(repository);
    }
    world.cluster.uses_groups = true;
    world.plan.faults_until = world.now + Duration::from_secs(4);
    world.schedule_in(0..1, Event::Fault);
    world.put_rounds(5);

    // With a slow disk, the victim dies with messages that it has stored and not confirmed.
    world.hosts[victim].has_slow_disk = true;
    world.put_rounds(5);
    world.kill_and_keep_down(victim);
    world.hosts[victim].has_slow_disk = false;
    world.put_rounds(15);
    world.run_for(15_000);
    world.run_until("they are up", |_| true);
    world.run_for(5000);
    world.run_until("they are still up", |_| true);

    // Every message outside a group must have been rerouted, unless it is in doubt.
    let victims_queue = format!("SYSTEM.CLUSTER.M{victim}").parse().unwrap();
    let mut total_in_doubt = 0;
    for (&host, summary) in &world.cluster.summaries {
        if QUEUE_HOSTS.contains(&host) {
            continue;
        }
        let kept =
            world.work_messages_on(host).iter().filter(|headers| headers.group.is_none()).count();
        let in_doubt = summary.in_doubt[&victims_queue];
        assert!(
            kept as u64 <= in_doubt,
            "M{host} keeps {kept} for the dead, with {in_doubt} in doubt"
        );
        total_in_doubt += in_doubt;
    }

    for host in &mut world.hosts {
        host.is_dead = false;
    }
    world.run_until("all has arrived", is_quiet);
    total_in_doubt
}

/// Returns how many messages are lost or repeated, and how many groups are split between hosts.
fn count_violations(world: &World) -> (usize, usize) {
    let mut copies = vec![0; world.cluster.messages_put];
    let mut hosts_by_group = BTreeMap::<_, BTreeSet<_>>::new();
    for host in QUEUE_HOSTS {
        for Headers { id, group, .. } in world.work_messages_on(host) {
            let Some(Id::U64(serial)) = id else { panic!("the message has no serial number") };
            copies[serial as usize] += 1;
            if let Some(group) = group {
                hosts_by_group.entry(group.to_string()).or_default().insert(host);
            }
        }
    }
    assert_eq!(hosts_by_group.len(), MEMBERS - REPOSITORIES.len());
    let lost_or_repeated = copies.iter().filter(|&&count| count != 1).count();
    let split_groups = hosts_by_group.values().filter(|hosts| hosts.len() > 1).count();
    (lost_or_repeated, split_groups)
}

/// `XMITQ_CLUSTERS` sets the number of seeds.
#[test]
fn fifty_members_share_the_load_and_outlive_a_host() {
    for seed in 0..env_number("XMITQ_CLUSTERS").unwrap_or(1) {
        let mut world = World::new_cluster(seed);
        let error = share_the_load(&mut world);
        let in_doubt = lose_a_host(&mut world);
        println!(
            "seed {seed}: {} puts, {} channels, load within {error:.3}, {in_doubt} in doubt",
            world.cluster.messages_put,
            world.channels.len()
        );
        assert!(error < 0.1);
        assert_eq!(count_violations(&world), (0, 0));
    }
}

#[test]
fn rerouting_what_is_in_doubt_would_be_caught() {
    BROKEN.set(Some(Rule::HoldInDoubt));
    let mut world = World::new_cluster(0);
    share_the_load(&mut world);
    lose_a_host(&mut world);
    let (lost_or_repeated, _) = count_violations(&world);
    assert!(lost_or_repeated > 0);
}
