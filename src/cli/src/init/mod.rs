//! `init`.

mod text;

use super::certificates::{AGENT_DAYS, Authority, Subject};
use super::failure::{Code, cannot};
use super::files::{HEADER, PRIVATE, PUBLIC, create, exists};
use super::terminal::note;
use super::{Outcome, cert};
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use xmitq_core::config::Endpoint;
use xmitq_core::message::Name;
use xmitq_core::message::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write a folder for each agent, and the key of their CA
    dir: PathBuf,
    /// Each agent, with the address at which it is reached. One with no address calls for both
    /// directions. With more than two, one has an address, and is the partner of all the others
    #[arg(value_name = "NAME[=HOST:PORT]", num_args = 2.., required = true)]
    sites: Vec<Site>,
}

#[derive(Clone)]
pub struct Site {
    pub name: Name,
    pub address: Option<Endpoint>,
}

/// One that can name a folder and a transmission queue too.
pub fn agent_name(text: &str) -> Result<Name, String> {
    let name = text.parse::<Name>().map_err(|why| why.to_string())?;
    if text.contains('/') || text.starts_with('.') {
        return Err(
            "the name is also that of a folder, so it cannot contain / or start with a dot".into(),
        );
    }
    if matches!(text, "INBOX" | "DLQ") || text.eq_ignore_ascii_case("ca") {
        return Err(format!("{name} would clash with the name of a queue or of the CA"));
    }
    Ok(name)
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, address)) = text.split_once('=') else {
            let name =
                agent_name(text).map_err(|why| format!("{why}; write NAME, or NAME=HOST:PORT"))?;
            return Ok(Self { name, address: None });
        };
        let (name, address) =
            (agent_name(name)?, address.parse::<Endpoint>().map_err(|why| why.to_string())?);
        if address.port == 0 || address.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            return Err(
                "give the address and port at which the other agent reaches this one".into()
            );
        }
        Ok(Self { name, address: Some(address) })
    }
}

impl Site {
    pub fn folder(&self) -> String {
        cert::stem(&self.name)
    }
}

pub fn run(Args { dir, sites }: &Args) -> Outcome {
    write(dir, sites)?;
    let is_shown = |site: &&Site| sites.len() == 2 || site.address.is_some();
    for site in sites.iter().filter(is_shown) {
        let host = site.address.as_ref().map_or("its host", |address| &address.host);
        note(format_args!(
            "wrote {}: copy it to {host}, and there run `xmitq run` in it",
            dir.join(site.folder()).display()
        ));
    }
    if sites.len() > 2 {
        note(format_args!(
            "wrote {} beside it, one for each partner: do the same with those",
            count(sites.len() - 1, "folder")
        ));
    }
    note(format_args!(
        "wrote {}: keep it private; only `xmitq cert issue` and `xmitq client new` need it",
        dir.join("ca.key").display()
    ));
    Ok(())
}

/// Overwrites nothing.
pub fn write(dir: &Path, sites: &[Site]) -> Outcome {
    let hub = check(dir, sites).map_err(|problem| Code::Usage.because(problem))?;
    let ca = Authority::create().map_err(cannot("make the CA"))?;
    create(&dir.join("ca.key"), &ca.key, PRIVATE)?;
    create(&dir.join("ca.pem"), &ca.certificate, PUBLIC)?;
    for (index, site) in sites.iter().enumerate() {
        let folder = dir.join(site.folder());
        let configuration = match sites.len() {
            2 => text::one_of_two(site, &sites[1 - index]),
            _ if site.name == hub.name => text::hub(hub),
            _ => {
                let path = dir.join(hub.folder()).join(format!("partners/{}.toml", site.folder()));
                create(&path, &text::transmission_queue(&site.name), PUBLIC)?;
                text::spoke(site, hub)
            }
        };
        create(&folder.join("xmitq.toml"), &configuration, PUBLIC)?;
        create(&folder.join("exits/xmitq_exit.h"), HEADER, PUBLIC)?;
        // A certificate bears each of its names, so none of them may be an agent's.
        let host = site.address.iter().map(|address| address.host.clone());
        let host: Vec<_> =
            host.filter(|host| sites.iter().all(|it| it.name.as_str() != host)).collect();
        cert::write(&ca, Subject::agent(&site.name, &host), AGENT_DAYS, &folder.join("certs"))?;
    }
    Ok(())
}

/// Returns the first that has an address.
fn check<'a>(dir: &Path, sites: &'a [Site]) -> Result<&'a Site, String> {
    let reachable: Vec<_> = sites.iter().filter(|site| site.address.is_some()).collect();
    let hub = *reachable
        .first()
        .ok_or("one agent needs an address for the others to call: write NAME=HOST:PORT")?;
    let folders: BTreeSet<_> = sites.iter().map(Site::folder).collect();
    let mut taken =
        folders.iter().map(String::as_str).chain(["ca.key", "ca.pem"]).map(|name| dir.join(name));
    let longest_channel = match sites {
        [first, second] => format!("{}.TO.{}", first.name, second.name),
        _ => format!("FROM.{}", hub.name),
    };
    Err(match reachable[..] {
        _ if folders.len() < sites.len() => {
            "the agents need names that differ by more than letter case".into()
        }
        [_, _, ..] if sites.len() > 2 => {
            "of more than two agents, only one may have an address: the others all call it".into()
        }
        [Site { address: Some(address), .. }, second]
            if second.address.as_ref() == Some(address) =>
        {
            format!("both agents would listen at {address}; give one another port")
        }
        _ if longest_channel.parse::<Name>().is_err() => {
            format!(
                "the names are too long: {longest_channel} names a channel, which may have 48 characters"
            )
        }
        _ => match taken.find(|path| exists(path)) {
            Some(path) => format!(
                "{} exists, and init overwrites nothing; choose another folder",
                path.display()
            ),
            None => return Ok(hub),
        },
    })
}
