//! A cluster of fifty, each of which is told only of the repositories. A run goes through set
//! phases, and the seed decides the timing, the faults, and which host dies.

use super::faults::Fault;
use super::host::Downfall;
use super::route::Post;
use super::*;
use std::collections::BTreeSet;
use xmitq_core::config::Contact;
use xmitq_core::message::{Content, Headers, Id};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions};
use xmitq_manager::Summary;
use xmitq_manager::rules::{BROKEN, Rule};

const MEMBERS: usize = 50;
/// The first two are the repositories.
const HOSTS: Range<usize> = 2..22;
/// Each member puts so many at a time. The last is in a group of that member's.
const PUT: usize = 6;

/// What the clients have put and seen.
#[derive(Default)]
pub struct Watch {
    puts: usize,
    summaries: BTreeMap<usize, Summary>,
    /// Puts whose outcome is not known. Their keys let them be made again.
    unsettled: Vec<(usize, Range<usize>)>,
    has_groups: bool,
}

pub enum Errand {
    /// As `agent::cluster` does.
    Follow,
    Put(Range<usize>),
    Look,
}

fn weight(host: usize) -> usize {
    1 + host % 4
}

fn config(index: usize) -> String {
    let queue = format!("[[queue]]\nname = 'WORK'\ncluster = true\nweight = {}", weight(index));
    format!(
        "name = 'M{index}'\nlisten = 'h:1'\n[cluster]\nname = 'ALL'\naddress = 'm{index}:1'\n\
         repositories = ['M0=m0:1', 'M1=m1:1']\ntls = false\nheartbeat = '3s'\nreconnect_max = '2s'\n\
         reroute_after = '2s'\n{}",
        if HOSTS.contains(&index) { &queue } else { "" }
    )
}

impl World {
    fn cluster(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (routes, configs) = (Vec::new(), (0..MEMBERS).map(config).collect());
        let (faults, storm) =
            (vec![Fault::Cut, Fault::Stall, Fault::Kill, Fault::PowerCut], Duration::ZERO);
        let timing = Plan { latency: 20, commit: 5, fault_gap: 200, ..Plan::draw(&mut rng) };
        let mut world = Self::of(rng, Plan { routes, configs, faults, storm, ..timing }, false);
        (0..MEMBERS).for_each(|host| world.soon(0..3000, Happening::Boot(host)));
        world
    }

    pub(super) fn follow(&mut self, host: usize, known: Vec<Contact>) {
        self.open(host, Client::Member(Errand::Follow), |reply| OperatorRequest::WatchContacts {
            known,
            reply,
        });
    }

    pub(super) fn errand_ends(&mut self, host: usize, errand: Errand, event: Option<Answer>) {
        match (errand, event) {
            (Errand::Follow, Some(Answer::Contacts(contacts))) => {
                contacts.iter().for_each(|contact| self.lay_route(host, contact));
                self.follow(host, contacts);
            }
            (Errand::Look, Some(Answer::Summary(summary))) => {
                drop(self.cluster.summaries.insert(host, summary))
            }
            (Errand::Put(_), Some(Answer::Stored(stored))) => assert_eq!(stored.refusal, None),
            (Errand::Put(serials), _) => self.cluster.unsettled.push((host, serials)),
            _ => {}
        }
    }

    /// To whichever host has the address that was advertised.
    fn lay_route(&mut self, from: usize, contact: &Contact) {
        let to: usize = contact.address[0].host[1..].parse().unwrap();
        if self.routes.iter().any(|route| route.posts.each_ref().map(|it| it.host) == [from, to]) {
            return;
        }
        let sending = self.hosts[from].config.channels.to_member(contact).unwrap();
        let receiving =
            self.hosts[to].config.channels.find(&sending.name, &self.hosts[from].config.name);
        let post = |(host, def)| Post { host, def, is_stopped: false, current: None };
        self.routes.push(Route::between([(from, sending), (to, receiving.unwrap())].map(post)));
        self.soon(0..5, Happening::Dial { route: self.routes.len() - 1 });
    }

    fn pass(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            let ((now, _), happening) = next.remove_entry();
            self.now = now;
            self.happen(happening);
        }
        self.now = end;
    }

    fn living(&self) -> Vec<usize> {
        (0..MEMBERS).filter(|&host| !self.hosts[host].is_dead).collect()
    }

    fn put_work(&mut self, host: usize, serials: Range<usize>) {
        let message = |serial: usize| {
            let is_grouped = self.cluster.has_groups && serial + 1 == serials.end;
            let (id, group) =
                (Some(Id::U64(serial as u64)), is_grouped.then_some(Id::U64(host as u64)));
            let headers = Headers { id, group, persistent: true, ..Headers::default() };
            NewMessage {
                content: Content::new(&headers, b"work").unwrap(),
                dedupe: Some(Dedupe::new(serial.to_string().parse().unwrap())),
            }
        };
        let options = PutOptions { to: vec!["WORK".parse().unwrap()], ..PutOptions::default() };
        let messages = serials.clone().map(message).collect();
        let request = |reply| ClientRequest::Put { options, messages, reply };
        self.open(host, Client::Member(Errand::Put(serials)), request);
    }

    fn put_rounds(&mut self, rounds: usize) {
        for _ in 0..rounds {
            for host in self.living() {
                self.cluster.puts += PUT;
                self.put_work(host, self.cluster.puts - PUT..self.cluster.puts);
            }
            self.pass(200);
        }
    }

    /// Until the status of every member that is not dead passes the test.
    fn await_all(&mut self, what: &str, holds: impl Fn(&Summary) -> bool) {
        for _ in 0..120 {
            for (host, serials) in std::mem::take(&mut self.cluster.unsettled) {
                self.put_work(host, serials);
            }
            self.pass(250);
            self.cluster.summaries.clear();
            for host in self.living() {
                self.open(host, Client::Member(Errand::Look), |reply| OperatorRequest::Summary {
                    reply,
                });
            }
            self.pass(250);
            let Watch { summaries, unsettled, .. } = &self.cluster;
            let is_settled = unsettled.iter().all(|(host, _)| self.hosts[*host].is_dead);
            if is_settled
                && summaries.values().filter(|it| holds(it)).count() == self.living().len()
            {
                return;
            }
        }
        panic!(
            "gave up waiting until {what}: {:?}",
            self.cluster.summaries.values().find(|it| !holds(it))
        );
    }

    /// The headers of the work on a host's disk.
    fn work_on(&self, host: usize) -> Vec<Headers> {
        let image = self.hosts[host].disk.image();
        let all = image.contents().map(|encoded| Content::decode(encoded.clone()).unwrap());
        all.filter(|content| content.body() == b"work").map(|content| content.headers()).collect()
    }

    fn slay(&mut self, host: usize) {
        self.hosts[host].is_dead = true;
        if self.hosts[host].is_up() {
            self.fall(host, Downfall::Kill);
        }
    }
}

fn waiting(summary: &Summary) -> u64 {
    summary.cluster.iter().flat_map(|cluster| &cluster.members).map(|member| member.waiting).sum()
}

fn is_quiet(summary: &Summary) -> bool {
    waiting(summary) == 0 && summary.warnings.is_empty()
}

/// Returns how far the load of any host is from its weight, as a part of that.
fn share_the_load(world: &mut World) -> f64 {
    let knows_all =
        |it: &Summary| it.cluster.as_ref().unwrap().members.len() == MEMBERS && is_quiet(it);
    world.await_all("each knows all the others", knows_all);
    world.put_rounds(15);
    world.await_all("all has arrived", is_quiet);
    let for_each_weight = world.cluster.puts as f64 / HOSTS.map(weight).sum::<usize>() as f64;
    let error = |host| {
        (world.work_on(host).len() as f64 / weight(host) as f64 / for_each_weight - 1.0).abs()
    };
    HOSTS.map(error).fold(0.0, f64::max)
}

/// With the repositories down, and faults everywhere. Returns how many were left in doubt.
fn lose_a_host(world: &mut World) -> u64 {
    let victim = world.rng.usize(HOSTS);
    [0, 1].into_iter().for_each(|repository| world.slay(repository));
    world.cluster.has_groups = true;
    world.plan.storm = world.now + Duration::from_secs(4);
    world.soon(0..1, Happening::Fault);
    world.put_rounds(5);
    // So that it dies with messages that it has stored, and not confirmed.
    world.hosts[victim].is_slow = true;
    world.put_rounds(5);
    world.slay(victim);
    world.hosts[victim].is_slow = false;
    world.put_rounds(15);
    world.pass(15_000);
    world.await_all("they are up", |_| true);
    world.pass(5000);
    world.await_all("they are still up", |_| true);
    let mut in_doubt = 0;
    for (&host, summary) in world.cluster.summaries.iter().filter(|(host, _)| !HOSTS.contains(host))
    {
        let free = world.work_on(host).iter().filter(|headers| headers.group.is_none()).count();
        let doubted = summary.in_doubt[&format!("SYSTEM.CLUSTER.M{victim}").parse().unwrap()];
        assert!(
            free as u64 <= doubted,
            "M{host} keeps {free} for the dead, with {doubted} in doubt"
        );
        in_doubt += doubted;
    }
    world.hosts.iter_mut().for_each(|host| host.is_dead = false);
    world.await_all("all has arrived", is_quiet);
    in_doubt
}

/// How many messages are not on exactly one host, and how many groups.
fn flaws(world: &World) -> (usize, usize) {
    let (mut copies, mut homes) = (vec![0; world.cluster.puts], BTreeMap::<_, BTreeSet<_>>::new());
    for host in HOSTS {
        for Headers { id, group, .. } in world.work_on(host) {
            let Some(Id::U64(serial)) = id else { panic!("it has no serial") };
            copies[serial as usize] += 1;
            if let Some(group) = group {
                homes.entry(group.to_string()).or_default().insert(host);
            }
        }
    }
    assert_eq!(homes.len(), MEMBERS - 2);
    (copies.iter().filter(|&&it| it != 1).count(), homes.values().filter(|it| it.len() > 1).count())
}

/// `XMITQ_CLUSTERS` runs so many seeds.
#[test]
fn fifty_members_share_the_load_and_outlive_a_host() {
    for seed in 0..tests::setting("XMITQ_CLUSTERS").unwrap_or(1) {
        let mut world = World::cluster(seed);
        let (error, in_doubt) = (share_the_load(&mut world), lose_a_host(&mut world));
        let (puts, channels) = (world.cluster.puts, world.routes.len());
        println!(
            "seed {seed}: {puts} puts, {channels} channels, load within {error:.3}, {in_doubt} in doubt"
        );
        assert!(error < 0.1);
        assert_eq!(flaws(&world), (0, 0));
    }
}

#[test]
fn rerouting_what_is_in_doubt_would_be_caught() {
    BROKEN.set(Some(Rule::HoldInDoubt));
    let mut world = World::cluster(0);
    share_the_load(&mut world);
    lose_a_host(&mut world);
    assert!(flaws(&world).0 > 0);
}
