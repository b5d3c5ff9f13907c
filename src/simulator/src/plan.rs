//! What a seed decides before its run begins: who sends to whom, their files, and what may go wrong.

use super::applications::{SELECTOR, topic};
use super::faults::Fault;
use fastrand::Rng;
use std::time::Duration;
use xmitq_core::message::Reason;

pub const NAMES: [&str; 3] = ["A", "B", "C"];

pub struct Plan {
    /// Each channel, from host to host.
    pub routes: Vec<(usize, usize)>,
    pub configs: Vec<String>,
    /// Some of all, since a fault that always strikes would hide those that need time.
    pub faults: Vec<Fault>,
    pub storm: Duration,
    /// Each is the longest of its kind, in milliseconds.
    pub fault_gap: u64,
    pub put_gap: u64,
    pub get_gap: u64,
    pub latency: u64,
    pub commit: u64,
    pub priorities: u64,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Plan {
    pub fn draw(rng: &mut Rng) -> Self {
        let shapes: [&[_]; 4] =
            [&[(0, 1)], &[(0, 1), (1, 0)], &[(0, 1), (1, 2)], &[(0, 2), (1, 2)]];
        let routes = pick(rng, &shapes).to_vec();
        let hosts = routes.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap();
        let mut configs: Vec<_> = NAMES[..hosts].iter().map(|name| agent(name, rng)).collect();
        for &(from, to) in &routes {
            let [sending, receiving] = channel(NAMES[from], NAMES[to], rng);
            configs[from] =
                format!("default_transmission_queue = '{}'\n{}{sending}", NAMES[to], configs[from]);
            configs[to] += &receiving;
        }
        for (from, to) in (0..hosts)
            .flat_map(|from| reach(&routes, from).into_iter().map(move |to| (from, NAMES[to])))
        {
            configs[from] += &format!(
                "[[subscription]]\nname = '{to}'\ntopic = '{}'\nqueue = 'FEED@{to}'\nwhen_full = 'fail'\n",
                topic(to)
            );
        }
        // A restore excuses some of what the checker would hold against a run.
        let has_restores = rng.u8(..4) == 0;
        let is_drawn = |fault: &Fault| {
            if fault.is_restore() { has_restores && rng.u8(..4) > 0 } else { rng.bool() }
        };
        Self {
            faults: Fault::ALL.into_iter().filter(is_drawn).chain([Fault::Mend]).collect(),
            storm: Duration::from_secs(rng.u64(2..12)),
            fault_gap: pick(rng, &[100, 400, 1500]),
            put_gap: pick(rng, &[60, 200, 1500]),
            get_gap: pick(rng, &[5, 50, 400]),
            latency: pick(rng, &[1, 20, 150]),
            commit: pick(rng, &[1, 10, 60, 250]),
            priorities: pick(rng, &[1, 1, 3]),
            routes,
            configs,
        }
    }

    /// For which a receiver may make a dead letter, where its retries can end.
    pub fn reasons_to_give_up(&self) -> Vec<Reason> {
        let gives_up =
            |config: &String| config.contains("put_retries") || config.contains("retry_exit");
        let reasons = [
            (Reason::QueueFull, true),
            (Reason::PutInhibited, self.faults.contains(&Fault::Inhibit)),
            (Reason::DiskFull, self.faults.contains(&Fault::FullDisk)),
        ];
        let is_limited = self.configs.iter().any(gives_up);
        let has_overflow = self.configs.iter().any(|config| config.contains("'dead_letter'"));
        reasons
            .into_iter()
            .filter_map(|(reason, can)| (can && is_limited).then_some(reason))
            .chain(has_overflow.then_some(Reason::QueueFull))
            .collect()
    }

    pub fn reach(&self, from: usize) -> Vec<usize> {
        reach(&self.routes, from)
    }
}

/// The hosts that a host's messages can reach, directly or through another.
fn reach(routes: &[(usize, usize)], from: usize) -> Vec<usize> {
    let next = |host| routes.iter().find(|route| route.0 == host).map(|route| route.1);
    let (first, second) = (next(from), next(from).and_then(next).filter(|&to| to != from));
    first.into_iter().chain(second).collect()
}

fn depth(rng: &mut Rng, tight: u64) -> u64 {
    pick(rng, &[tight, 30, 10_000])
}

fn agent(name: &str, rng: &mut Rng) -> String {
    format!(
        "name = '{name}'\nlisten = 'h:1'\n\
         [[queue]]\nname = 'IN'\nmax_depth = {}\n[[queue]]\nname = 'DLQ'\nmax_depth = {}\n\
         [[queue]]\nname = 'REPORTS'\n[[queue]]\nname = 'MOVED'\n\
         [[queue]]\nname = 'HERE'\ntype = 'remote'\nremote_manager = '{name}'\n\
         [[queue]]\nname = 'WORK'\n[[queue]]\nname = 'FEED'\ntype = 'topic'\ntopic = 'News/#'\n\
         [[queue]]\nname = 'COPIES'\nmax_depth = {}\n[topics]\nmax_depth = {}\nwhen_full = '{}'\n\
         [[subscription]]\nname = 'copies'\ntopic = '{}'\nselector = '{SELECTOR}'\nqueue = 'COPIES'\nwhen_full = 'fail'\n",
        depth(rng, 2),
        depth(rng, 1),
        depth(rng, 2),
        depth(rng, 2),
        pick(rng, &["fail", "fail", "dead_letter"]),
        topic(name),
    )
}

/// Its tables at the sending and at the receiving end.
fn channel(from: &str, to: &str, rng: &mut Rng) -> [String; 2] {
    let dials = "connect = 'h:1'\nreconnect_min = '50ms'\nreconnect_max = '1s'";
    let (sender, receiver) = match rng.bool() {
        true => (format!("type = 'sender'\n{dials}"), "type = 'receiver'".to_owned()),
        false => ("type = 'server'".to_owned(), format!("type = 'requester'\n{dials}")),
    };
    let queue =
        format!("[[queue]]\nname = '{to}'\ntype = 'transmission'\nmax_depth = {}\n", depth(rng, 8));
    let retries = pick(rng, &["", "", "put_retries = 2", "retry_exit = 'x'"]);
    let mut table = |partner| {
        format!(
            "[[channel]]\nname = '{from}.{to}'\npartner = '{partner}'\ntls = false\n\
             heartbeat = '{}'\nwindow = '{}'\nbatch_size = {}\n{}\n{}\n",
            pick(rng, &["500ms", "1s", "3s"]),
            pick(rng, &["1KiB", "8KiB", "1MiB"]),
            pick(rng, &[1, 3, 100]),
            pick(rng, &["", "message_exits = ['x']"]),
            pick(rng, &["", "", "", "idle_disconnect = '100ms'"]),
        )
    };
    [
        format!("{queue}{}{sender}\n", table(to)),
        format!(
            "{}{receiver}\nallow_queues = ['*@*']\nput_retry_interval = '200ms'\n{retries}\n",
            table(from)
        ),
    ]
}
