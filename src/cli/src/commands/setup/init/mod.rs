//! `xmitq init` writes a folder for each of a set of agents, ready to connect to each other.

mod templates;

use super::cert;
use crate::agent_spec::AgentSpec;
use crate::certificates::{AGENT_DAYS, Authority, Subject};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::files::{HEADER, PRIVATE, PUBLIC, create, exists};
use crate::terminal::print_note;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xmitq_core::message::Name;
use xmitq_core::message::text::count;

#[derive(clap::Args)]
pub struct InitArgs {
    /// Where to write a folder for each agent, and the key of their CA
    dir: PathBuf,
    /// Each agent, with the address at which it is reached. One with no address calls for both
    /// directions. With more than two, one has an address, and is the partner of all the others
    #[arg(value_name = "NAME[=HOST:PORT]", num_args = 2.., required = true)]
    sites: Vec<AgentSpec>,
}

pub fn run(InitArgs { dir, sites: specs }: &InitArgs) -> Outcome {
    write(dir, specs)?;
    let is_listed = |spec: &&AgentSpec| specs.len() == 2 || spec.address.is_some();
    for spec in specs.iter().filter(is_listed) {
        let host = spec.address.as_ref().map_or("its host", |address| &address.host);
        print_note(format_args!(
            "wrote {}: copy it to {host}, and there run `xmitq run` in it",
            dir.join(spec.folder()).display()
        ));
    }
    if specs.len() > 2 {
        print_note(format_args!(
            "wrote {} beside it, one for each partner: do the same with those",
            count(specs.len() - 1, "folder")
        ));
    }
    print_note(format_args!(
        "wrote {}: keep it private; only `xmitq cert issue` and `xmitq client new` need it",
        dir.join("ca.key").display()
    ));
    Ok(())
}

/// Writes the CA and each agent's folder. It overwrites nothing.
pub fn write(dir: &Path, specs: &[AgentSpec]) -> Outcome {
    let hub =
        check_and_find_hub(dir, specs).map_err(|problem| ExitStatus::Usage.because(problem))?;
    let ca = Authority::create().map_err(cannot("make the CA"))?;
    create(&dir.join("ca.key"), &ca.key, PRIVATE)?;
    create(&dir.join("ca.pem"), &ca.certificate, PUBLIC)?;
    for (index, spec) in specs.iter().enumerate() {
        let folder = dir.join(spec.folder());
        let configuration = match specs.len() {
            2 => templates::one_of_two(spec, &specs[1 - index]),
            _ if spec.name == hub.name => templates::hub(hub),
            _ => {
                let path = dir.join(hub.folder()).join(format!("partners/{}.toml", spec.folder()));
                create(&path, &templates::transmission_queue(&spec.name), PUBLIC)?;
                templates::spoke(spec, hub)
            }
        };
        create(&folder.join("xmitq.toml"), &configuration, PUBLIC)?;
        create(&folder.join("exits/xmitq_exit.h"), HEADER, PUBLIC)?;
        // A certificate proves every name in it, so a host name must not be an agent's name.
        let host = spec.address.iter().map(|address| address.host.clone());
        let host: Vec<_> =
            host.filter(|host| specs.iter().all(|other| other.name.as_str() != host)).collect();
        cert::write(&ca, Subject::agent(&spec.name, &host), AGENT_DAYS, &folder.join("certs"))?;
    }
    Ok(())
}

/// Checks that the agents can be written, and returns the first that has an address.
fn check_and_find_hub<'a>(dir: &Path, specs: &'a [AgentSpec]) -> Result<&'a AgentSpec, String> {
    let reachable: Vec<_> = specs.iter().filter(|spec| spec.address.is_some()).collect();
    let hub = *reachable
        .first()
        .ok_or("one agent needs an address for the others to call: write NAME=HOST:PORT")?;
    let folders: BTreeSet<_> = specs.iter().map(AgentSpec::folder).collect();
    let mut paths =
        folders.iter().map(String::as_str).chain(["ca.key", "ca.pem"]).map(|name| dir.join(name));
    let longest_channel = match specs {
        [first, second] => format!("{}.TO.{}", first.name, second.name),
        _ => format!("FROM.{}", hub.name),
    };
    if folders.len() < specs.len() {
        return Err("the agents need names that differ by more than letter case".into());
    }
    if reachable.len() > 1 && specs.len() > 2 {
        return Err(
            "of more than two agents, only one may have an address: the others all call it".into(),
        );
    }
    if let [AgentSpec { address: Some(address), .. }, second] = reachable[..]
        && second.address.as_ref() == Some(address)
    {
        return Err(format!("both agents would listen at {address}; give one another port"));
    }
    if longest_channel.parse::<Name>().is_err() {
        return Err(format!(
            "the names are too long: {longest_channel} names a channel, which may have 48 characters"
        ));
    }
    if let Some(path) = paths.find(|path| exists(path)) {
        return Err(format!(
            "{} exists, and init overwrites nothing; choose another folder",
            path.display()
        ));
    }
    Ok(hub)
}
