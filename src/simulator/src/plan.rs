//! What a seed decides before its run begins: who sends to whom, each agent's configuration, and
//! what may go wrong.

use crate::faults::Fault;
use crate::messages::{HOST_NAMES, SELECTOR, topic_for};
use crate::world::HostId;
use fastrand::Rng;
use std::time::Duration;
use xmitq_core::message::Reason;

/// The channels of a run are one of these: one way, both ways, a chain, or two into one.
const TOPOLOGIES: [&[(HostId, HostId)]; 4] =
    [&[(0, 1)], &[(0, 1), (1, 0)], &[(0, 1), (1, 2)], &[(0, 2), (1, 2)]];

pub struct Plan {
    /// The sending and the receiving host of each channel.
    pub channels: Vec<(HostId, HostId)>,
    /// The text of each host's configuration file.
    pub configs: Vec<String>,
    /// A run has only some kinds of fault, because frequent faults would hide the bugs that need
    /// time to show.
    pub faults: Vec<Fault>,
    /// The end of the fault phase.
    pub faults_until: Duration,
    pub max_fault_gap_millis: u64,
    pub max_put_gap_millis: u64,
    pub max_get_gap_millis: u64,
    pub max_latency_millis: u64,
    /// The speed of the network in bytes per second, if it is slow enough to matter.
    pub network_rate: Option<u64>,
    /// If this is false, the channels behave as if a partner were too old to take parts.
    pub has_parts: bool,
    pub max_commit_millis: u64,
    /// The number of priorities that producers use.
    pub priority_count: u64,
}

impl Plan {
    pub fn random(rng: &mut Rng) -> Self {
        let channels = pick(rng, &TOPOLOGIES).to_vec();
        Self {
            configs: random_configs(&channels, rng),
            faults: random_faults(rng),
            faults_until: Duration::from_secs(rng.u64(2..12)),
            max_fault_gap_millis: pick(rng, &[100, 400, 1500]),
            max_put_gap_millis: pick(rng, &[60, 200, 1500]),
            max_get_gap_millis: pick(rng, &[5, 50, 400]),
            max_latency_millis: pick(rng, &[1, 20, 150]),
            network_rate: pick(rng, &[None, Some(200_000), Some(20_000)]),
            has_parts: pick(rng, &[true, true, true, false]),
            max_commit_millis: pick(rng, &[1, 10, 60, 250]),
            priority_count: pick(rng, &[1, 3]),
            channels,
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Returns the reasons for which these configurations let an agent make a dead letter.
    pub fn dead_letter_reasons(&self) -> Vec<Reason> {
        let any_config_has = |text| self.configs.iter().any(|config| config.contains(text));
        let retries_can_end = any_config_has("put_retries") || any_config_has("retry_exit");
        let mut reasons = Vec::new();
        if retries_can_end || any_config_has("'dead_letter'") {
            reasons.push(Reason::QueueFull);
        }
        if retries_can_end && self.has(Fault::Inhibit) {
            reasons.push(Reason::PutInhibited);
        }
        if retries_can_end && self.has(Fault::FullDisk) {
            reasons.push(Reason::DiskFull);
        }
        reasons
    }

    pub fn reachable_from(&self, host: HostId) -> Vec<HostId> {
        reachable(&self.channels, host)
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Returns the hosts that a host's messages can reach, directly or through one other host.
fn reachable(channels: &[(HostId, HostId)], origin: HostId) -> Vec<HostId> {
    let next_hop = |host| channels.iter().find(|(from, _)| *from == host).map(|(_, to)| *to);
    let first = next_hop(origin);
    let second = first.and_then(next_hop).filter(|&host| host != origin);
    first.into_iter().chain(second).collect()
}

fn random_faults(rng: &mut Rng) -> Vec<Fault> {
    // Restores are rare, because they exempt messages from some of the checks.
    let has_restores = rng.u8(..4) == 0;
    let mut faults = Vec::new();
    for fault in Fault::OPTIONAL {
        let is_chosen =
            if fault.is_restore() { has_restores && rng.u8(..4) > 0 } else { rng.bool() };
        if is_chosen {
            faults.push(fault);
        }
    }
    faults.push(Fault::Repair);
    faults
}

fn random_configs(channels: &[(HostId, HostId)], rng: &mut Rng) -> Vec<String> {
    let host_count = channels.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap();
    let mut configs: Vec<_> =
        HOST_NAMES[..host_count].iter().map(|name| agent_config(name, rng)).collect();
    for &(from, to) in channels {
        let [sending, receiving] = channel_tables(HOST_NAMES[from], HOST_NAMES[to], rng);
        configs[from]
            .insert_str(0, &format!("default_transmission_queue = '{}'\n", HOST_NAMES[to]));
        configs[from] += &sending;
        configs[to] += &receiving;
    }
    for (from, config) in configs.iter_mut().enumerate() {
        for to in reachable(channels, from) {
            let to = HOST_NAMES[to];
            let topic = topic_for(to);
            *config += &format!(
                "[[subscription]]\nname = '{to}'\ntopic = '{topic}'\nqueue = 'FEED@{to}'\n\
                 when_full = 'fail'\n"
            );
        }
    }
    configs
}

fn random_max_depth(rng: &mut Rng, smallest: u64) -> u64 {
    pick(rng, &[smallest, 30, 10_000])
}

fn agent_config(name: &str, rng: &mut Rng) -> String {
    let in_depth = random_max_depth(rng, 2);
    let dlq_depth = random_max_depth(rng, 1);
    let copies_depth = random_max_depth(rng, 2);
    let topics_depth = random_max_depth(rng, 2);
    let when_full = pick(rng, &["fail", "fail", "dead_letter"]);
    let topic = topic_for(name);
    format!(
        "name = '{name}'\nlisten = 'h:1'\n\
         [[queue]]\nname = 'IN'\nmax_depth = {in_depth}\n\
         [[queue]]\nname = 'DLQ'\nmax_depth = {dlq_depth}\n\
         [[queue]]\nname = 'REPORTS'\n\
         [[queue]]\nname = 'MOVED'\n\
         [[queue]]\nname = 'HERE'\ntype = 'remote'\nremote_manager = '{name}'\n\
         [[queue]]\nname = 'WORK'\n\
         [[queue]]\nname = 'FEED'\ntype = 'topic'\ntopic = 'News/#'\n\
         [[queue]]\nname = 'COPIES'\nmax_depth = {copies_depth}\n\
         [topics]\nmax_depth = {topics_depth}\nwhen_full = '{when_full}'\n\
         [[subscription]]\nname = 'copies'\ntopic = '{topic}'\nselector = '{SELECTOR}'\n\
         queue = 'COPIES'\nwhen_full = 'fail'\n"
    )
}

/// Returns the tables for the sending host, and then those for the receiving host.
fn channel_tables(from: &str, to: &str, rng: &mut Rng) -> [String; 2] {
    let connect = "connect = 'h:1'\nreconnect_min = '50ms'\nreconnect_max = '1s'";
    let (sender_keys, receiver_keys) = if rng.bool() {
        (format!("type = 'sender'\n{connect}"), "type = 'receiver'".to_owned())
    } else {
        ("type = 'server'".to_owned(), format!("type = 'requester'\n{connect}"))
    };
    let depth = random_max_depth(rng, 8);
    let queue = format!("[[queue]]\nname = '{to}'\ntype = 'transmission'\nmax_depth = {depth}\n");
    let retries = pick(rng, &["", "", "put_retries = 2", "retry_exit = 'x'"]);
    let name = format!("{from}.{to}");
    let sending = channel_table(&name, to, rng);
    let receiving = channel_table(&name, from, rng);
    [
        format!("{queue}{sending}{sender_keys}\n"),
        format!(
            "{receiving}{receiver_keys}\nallow_queues = ['*@*']\nput_retry_interval = '200ms'\n\
             {retries}\n"
        ),
    ]
}

/// Returns the keys that both ends of a channel have. Each end gets its own random values.
fn channel_table(name: &str, partner: &str, rng: &mut Rng) -> String {
    let heartbeat = pick(rng, &["500ms", "1s", "3s"]);
    let window = pick(rng, &["1KiB", "8KiB", "1MiB", "1MiB"]);
    let batch_size = pick(rng, &[1, 3, 100]);
    let exits = pick(rng, &["", "message_exits = ['x']"]);
    let idle_disconnect = pick(rng, &["", "", "", "idle_disconnect = '100ms'"]);
    format!(
        "[[channel]]\nname = '{name}'\npartner = '{partner}'\ntls = false\n\
         heartbeat = '{heartbeat}'\nwindow = '{window}'\nbatch_size = {batch_size}\n\
         {exits}\n{idle_disconnect}\n"
    )
}
