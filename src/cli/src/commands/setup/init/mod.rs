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
    /// The parent folder. The command creates a folder in it for each agent, and also writes the
    /// key of the certificate authority (CA) there
    dir: PathBuf,
    /// The name of each agent, and the address at which other agents connect to it. An agent with
    /// no address opens the connections for both directions. With more than two agents, exactly one
    /// must have an address. That agent becomes the partner of all the others
    #[arg(value_name = "NAME[=HOST:PORT]", num_args = 2.., required = true)]
    sites: Vec<AgentSpec>,
}

pub fn run(InitArgs { dir, sites: specs }: &InitArgs) -> Outcome {
    write(dir, specs)?;
    let is_listed = |spec: &&AgentSpec| specs.len() == 2 || spec.address.is_some();
    for spec in specs.iter().filter(is_listed) {
        print_note(format_args!(
            "wrote {}: to start {}, run `xmitq run` in that folder, on the agent's host",
            dir.join(spec.folder()).display(),
            spec.name
        ));
    }
    if specs.len() > 2 {
        print_note(format_args!(
            "wrote {} in the same parent folder, one for each partner: copy each folder to its \
             partner's host, then run `xmitq run` in the copy",
            count(specs.len() - 1, "folder")
        ));
    }
    print_note(format_args!(
        "wrote {}: keep this CA key private; only `xmitq cert issue` and `xmitq client new` need \
         it",
        dir.join("ca.key").display()
    ));
    Ok(())
}

/// Writes the CA and each agent's folder. It overwrites nothing.
pub fn write(dir: &Path, specs: &[AgentSpec]) -> Outcome {
    let hub =
        check_and_find_hub(dir, specs).map_err(|problem| ExitStatus::Usage.because(problem))?;
    let ca = Authority::create().map_err(cannot("create the CA"))?;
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
    let hub = *reachable.first().ok_or(
        "at least one agent must have an address for the others to connect to; use NAME=HOST:PORT",
    )?;
    let folders: BTreeSet<_> = specs.iter().map(AgentSpec::folder).collect();
    let mut paths =
        folders.iter().map(String::as_str).chain(["ca.key", "ca.pem"]).map(|name| dir.join(name));
    let longest_channel = match specs {
        [first, second] => format!("{}.TO.{}", first.name, second.name),
        _ => format!("FROM.{}", hub.name),
    };
    if folders.len() < specs.len() {
        return Err(
            "two agents have the same name, ignoring letter case; give each agent a different name"
                .into(),
        );
    }
    if reachable.len() > 1 && specs.len() > 2 {
        return Err(
            "with more than two agents, only one can have an address, because all the others \
             connect to it; omit the other addresses"
                .into(),
        );
    }
    if let [AgentSpec { address: Some(address), .. }, second] = reachable[..]
        && second.address.as_ref() == Some(address)
    {
        return Err(format!(
            "both agents would listen at {address}; use a different port for one of them"
        ));
    }
    if longest_channel.parse::<Name>().is_err() {
        return Err(format!(
            "the channel name {longest_channel} would be longer than the limit of 48 characters; \
             use shorter agent names"
        ));
    }
    if let Some(path) = paths.find(|path| exists(path)) {
        return Err(format!(
            "{} already exists, and `xmitq init` never overwrites files; choose another folder",
            path.display()
        ));
    }
    Ok(hub)
}
