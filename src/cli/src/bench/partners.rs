//! A head office and its shops, each a real agent, with a backlog in each direction for each shop.
//!
//! Every INBOX is inhibited until all have connected. So all channels hold as much as they may at
//! one time, and all then start together.

use super::cargo::Cargo;
use super::meters;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::Setup;
use crate::Outcome;
use crate::failure::cannot;
use crate::init::Site;
use crate::lab::{self, Agent, parsed};
use std::time::Instant;
use tempfile::TempDir;
use xmitq_core::message::text::count;
use xmitq_core::wire::admin::{AdminRequest, Inhibits};
use xmitq_core::wire::status::{ChannelState, Status};
use xmitq_platform::process::set_frozen;

const OUTWARD: &str = "FROM.HQ";
const INWARD: &str = "TO.HQ";
/// What a store holds in reserve.
const DISK_FOR_EACH: u64 = 30_000_000;

struct Estate {
    hub: Agent,
    shops: Vec<(Site, Agent)>,
    /// Last, so that it goes after the agents.
    _dir: TempDir,
}

pub fn cases(setup: &Setup, partners: u16) -> Vec<Case<'_>> {
    let cargo = setup.cargo(2 << 10, 500, (1 << 30) / u64::from(partners));
    let run = move || measure(setup, cargo, partners);
    vec![Case::new(count(partners, "partner"), cargo, run).counted(" to and from each")]
}

fn measure(setup: &Setup, cargo: Cargo, partners: u16) -> Outcome<Figures> {
    setup.check_room(u64::from(partners) * (DISK_FOR_EACH + 3 * cargo.disk()))?;
    let mut estate = Estate::create(setup, cargo, partners)?;
    estate.load(cargo)?;
    let (Estate { hub, shops, .. }, all) = (&estate, cargo.count * u64::from(partners));
    let paused = |status: &Status| {
        Ok(status.channels.iter().filter(|it| it.state == ChannelState::Paused).count() as u64)
    };
    hub.await_count(2 * u64::from(partners), "not all partners connected", paused)?;
    let started = estate.release()?;
    let mut shares = [None, None];
    let moved = |status: &Status| {
        let moved = [OUTWARD, INWARD].map(|name| moved(status, name));
        for (share, moved) in shares.iter_mut().zip(&moved) {
            *share = share.or(Shares::at_half(moved, all));
        }
        Ok(moved.iter().flatten().sum())
    };
    hub.await_count(2 * all, "messages stopped moving", moved)?;
    let mut figures = Figures::of_rate(2 * all, cargo.size, started.elapsed());
    for (shares, way) in shares.into_iter().zip(["outward", "inward"]) {
        let Some(shares) = shares else { continue };
        let label = |who| format!("times the mean, for the {who} partner, halfway {way}");
        figures = figures
            .with(&format!("{way}_least"), &label("slowest"), Unit::Ratio, shares.least)
            .with(&format!("{way}_most"), &label("fastest"), Unit::Ratio, shares.most);
    }
    let mut changed = 0;
    for (_, shop) in shops {
        changed += shop.await_all_sent().and_then(|()| cargo.audit(1).finish(shop))?;
    }
    changed += cargo.audit(partners).finish(hub)?;
    let peak = meters::peak_memory(hub);
    Ok(figures
        .with("peak_memory", "most memory of the one agent", Unit::Bytes, peak)
        .audited(changed))
}

/// For each partner.
fn moved(status: &Status, channel: &str) -> Vec<u64> {
    status.channels.iter().filter(|it| it.name == channel).map(|it| it.messages).collect()
}

#[derive(Clone, Copy)]
struct Shares {
    least: f64,
    most: f64,
}

impl Shares {
    /// Near the end all look alike, so a run too short to be seen before that shows nothing.
    fn at_half(moved: &[u64], all: u64) -> Option<Self> {
        let sum: u64 = moved.iter().sum();
        let share = |end| percentile(moved, end) as f64 * moved.len() as f64 / sum as f64;
        (2 * all..=3 * all).contains(&(4 * sum)).then(|| Self { least: share(0), most: share(100) })
    }
}

fn inhibit(agent: &Agent, inhibited: bool) -> Outcome {
    let which = Inhibits { puts: true, gets: false };
    agent.order(AdminRequest::Inhibit { queue: parsed("INBOX")?, which, inhibited })
}

impl Estate {
    fn create(setup: &Setup, cargo: Cargo, partners: u16) -> Outcome<Self> {
        let (hub, _held) = lab::listening_site("HQ")?;
        let shop = |number| Ok(Site { name: parsed(&format!("SHOP{number}"))?, address: None });
        let sites = [Ok(hub.clone())].into_iter().chain((1..=partners).map(shop));
        let sites = sites.collect::<Outcome<Vec<_>>>()?;
        let dir = lab::folder(&setup.dir, &sites)?;
        let hub = Agent::of(dir.path(), &hub);
        setup.equip(&hub, [Some(OUTWARD), Some(INWARD)], cargo)?;
        let equipped = |site: Site| {
            let shop = Agent::of(dir.path(), &site);
            setup.equip(&shop, [Some(INWARD), Some(OUTWARD)], cargo).map(|()| (site, shop))
        };
        let shops = sites.into_iter().skip(1).map(equipped).collect::<Outcome<_>>()?;
        Ok(Self { hub, shops, _dir: dir })
    }

    fn load(&mut self, cargo: Cargo) -> Outcome {
        self.hub.start()?;
        inhibit(&self.hub, true)?;
        for (stream, (site, shop)) in (0..).zip(&mut self.shops) {
            shop.start()?;
            inhibit(shop, true)?;
            shop.load("INBOX@HQ", cargo.count, cargo.maker(stream))?;
            self.hub.load(&format!("INBOX@{}", site.name), cargo.count, cargo.maker(0))?;
        }
        Ok(())
    }

    /// The shops can only be released in turn, so the hub is frozen meanwhile. Returns when it thawed.
    fn release(&self) -> Outcome<Instant> {
        let freeze = |is_frozen| self.hub.pid().map_or(Ok(()), |pid| set_frozen(pid, is_frozen));
        freeze(true).map_err(cannot("freeze the agent"))?;
        self.shops.iter().try_for_each(|(_, shop)| inhibit(shop, false))?;
        let started = Instant::now();
        freeze(false).map_err(cannot("thaw the agent"))?;
        inhibit(&self.hub, false).map(|()| started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fairness_is_judged_only_near_halfway() {
        let shares = |moved: &[u64]| Shares::at_half(moved, 400).map(|it| (it.least, it.most));
        assert_eq!(shares(&[50, 0, 100, 50]), Some((0.0, 2.0)));
        assert_eq!((shares(&[49; 4]), shares(&[76; 4])), (None, None));
    }
}
