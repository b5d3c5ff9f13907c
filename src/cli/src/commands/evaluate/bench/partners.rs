//! Measures a hub with many partners, each a real agent with a backlog in both directions.
//!
//! Every INBOX is inhibited until all partners have connected. All channels thus hold as much as
//! they may at the same time, and then start together.

use super::meters;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::agent_spec::AgentSpec;
use crate::commands::evaluate::testbed::{self, AgentProcess, parse_name};
use crate::failure::{Outcome, cannot};
use std::time::Instant;
use tempfile::TempDir;
use xmitq_core::message::text::count;
use xmitq_core::wire::admin::{AdminRequest, Inhibits};
use xmitq_core::wire::status::{ChannelState, Status};
use xmitq_platform::process::set_frozen;

const OUTWARD: &str = "FROM.HQ";
const INWARD: &str = "TO.HQ";
/// The disk space that each store reserves.
const DISK_PER_STORE: u64 = 30_000_000;

struct HubAndShops {
    hub: AgentProcess,
    shops: Vec<(AgentSpec, AgentProcess)>,
    /// This field is last, so that the folder is removed after the agents have been killed.
    _dir: TempDir,
}

pub fn cases(setup: &BenchSetup, partners: u16) -> Vec<Case<'_>> {
    let workload = setup.workload(2 << 10, 500, (1 << 30) / u64::from(partners));
    let run = move || measure(setup, workload, partners);
    vec![
        Case::new(count(partners, "partner"), workload, run)
            .with_count_suffix(" to and from each partner"),
    ]
}

fn measure(setup: &BenchSetup, workload: Workload, partners: u16) -> Outcome<Figures> {
    setup.check_room(u64::from(partners) * (DISK_PER_STORE + 3 * workload.disk()))?;
    let mut network = HubAndShops::create(setup, workload, partners)?;
    network.load(workload)?;
    let HubAndShops { hub, shops, .. } = &network;
    let all = workload.count * u64::from(partners);
    let paused_count = |status: &Status| {
        Ok(status.channels.iter().filter(|channel| channel.state == ChannelState::Paused).count()
            as u64)
    };
    hub.wait_for_count(2 * u64::from(partners), "not all partners connected", paused_count)?;
    let started = network.release()?;
    let mut shares = [None, None];
    let moved = |status: &Status| {
        let moved = [OUTWARD, INWARD].map(|name| moved(status, name));
        for (share, moved) in shares.iter_mut().zip(&moved) {
            *share = share.or(Shares::at_half(moved, all));
        }
        Ok(moved.iter().flatten().sum())
    };
    hub.wait_for_count(2 * all, "messages stopped moving", moved)?;
    let mut figures = Figures::from_rate(2 * all, workload.size, started.elapsed());
    for (shares, way) in shares.into_iter().zip(["outward", "inward"]) {
        let Some(shares) = shares else { continue };
        let label = |who| {
            format!(
                "progress of the {who} partner divided by the mean progress, halfway through the \
                 {way} transfer"
            )
        };
        figures = figures
            .with(&format!("{way}_least"), &label("slowest"), Unit::Ratio, shares.least)
            .with(&format!("{way}_most"), &label("fastest"), Unit::Ratio, shares.most);
    }
    let mut changed = 0;
    for (_, shop) in shops {
        shop.wait_until_all_sent()?;
        changed += workload.verifier(1).finish(shop)?;
    }
    changed += workload.verifier(partners).finish(hub)?;
    let peak = meters::peak_memory(hub);
    Ok(figures
        .with("peak_memory", "peak memory of the central agent", Unit::Bytes, peak)
        .with_changed_bodies(changed))
}

/// Returns how many messages the channel has moved for each partner.
fn moved(status: &Status, channel: &str) -> Vec<u64> {
    status.channels.iter().filter(|row| row.name == channel).map(|row| row.messages).collect()
}

/// The progress of the slowest and the fastest partner, as multiples of the mean.
#[derive(Clone, Copy)]
struct Shares {
    least: f64,
    most: f64,
}

impl Shares {
    /// Returns the shares if the run is between half and three quarters done. Near the end all
    /// partners look alike, so a run too short to be observed earlier gives no figure.
    fn at_half(moved: &[u64], all: u64) -> Option<Self> {
        let sum: u64 = moved.iter().sum();
        let share = |end| percentile(moved, end) as f64 * moved.len() as f64 / sum as f64;
        (2 * all..=3 * all).contains(&(4 * sum)).then(|| Self { least: share(0), most: share(100) })
    }
}

fn inhibit(agent: &AgentProcess, inhibited: bool) -> Outcome {
    let which = Inhibits { puts: true, gets: false };
    agent.admin_request(AdminRequest::Inhibit { queue: parse_name("INBOX")?, which, inhibited })
}

impl HubAndShops {
    fn create(setup: &BenchSetup, workload: Workload, partners: u16) -> Outcome<Self> {
        let (hub, _held) = testbed::listening_agent("HQ")?;
        let shop =
            |number| Ok(AgentSpec { name: parse_name(&format!("SHOP{number}"))?, address: None });
        let specs = [Ok(hub.clone())].into_iter().chain((1..=partners).map(shop));
        let specs = specs.collect::<Outcome<Vec<_>>>()?;
        let dir = testbed::folder(&setup.dir, &specs)?;
        let hub = AgentProcess::new(dir.path(), &hub);
        setup.configure(&hub, Some(OUTWARD), Some(INWARD), workload)?;
        let configure_shop = |spec: AgentSpec| {
            let shop = AgentProcess::new(dir.path(), &spec);
            setup.configure(&shop, Some(INWARD), Some(OUTWARD), workload)?;
            Ok((spec, shop))
        };
        let shops = specs.into_iter().skip(1).map(configure_shop).collect::<Outcome<_>>()?;
        Ok(Self { hub, shops, _dir: dir })
    }

    fn load(&mut self, workload: Workload) -> Outcome {
        self.hub.start()?;
        inhibit(&self.hub, true)?;
        for (stream, (spec, shop)) in (0..).zip(&mut self.shops) {
            shop.start()?;
            inhibit(shop, true)?;
            shop.put_stream("INBOX@HQ", workload.count, workload.maker(stream))?;
            self.hub.put_stream(
                &format!("INBOX@{}", spec.name),
                workload.count,
                workload.maker(0),
            )?;
        }
        Ok(())
    }

    /// Allows puts everywhere, and returns the moment at which the hub was thawed. The hub is
    /// frozen first, because the shops can only be released one by one.
    fn release(&self) -> Outcome<Instant> {
        let freeze = |is_frozen| self.hub.pid().map_or(Ok(()), |pid| set_frozen(pid, is_frozen));
        freeze(true).map_err(cannot("suspend the agent's process"))?;
        self.shops.iter().try_for_each(|(_, shop)| inhibit(shop, false))?;
        let started = Instant::now();
        freeze(false).map_err(cannot("resume the agent's process"))?;
        inhibit(&self.hub, false)?;
        Ok(started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fairness_is_judged_only_near_halfway() {
        let shares =
            |moved: &[u64]| Shares::at_half(moved, 400).map(|shares| (shares.least, shares.most));
        assert_eq!(shares(&[50, 0, 100, 50]), Some((0.0, 2.0)));
        assert_eq!((shares(&[49; 4]), shares(&[76; 4])), (None, None));
    }
}
