//! Reads this agent's part in a cluster from `[cluster]`. The keys for the cluster's channels are
//! read with the other channels.

use super::key;
use super::table::{Item, Table};
use super::{ConfigError, DAY, Endpoint, QueueDef, QueueKind};
use crate::message::{MAX_BODY, Name, Pattern, matches_partner};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

/// The most addresses of one member, and the most repositories.
pub const MAX_ADDRESSES: usize = 8;
/// The most queues that one member may offer to the cluster.
pub const MAX_CLUSTER_QUEUES: usize = 1000;
pub const MAX_WEIGHT: u64 = 1000;
/// The longest name of a cluster. This leaves room for a member's name in the name of a channel.
const MAX_NAME_LEN: usize = 24;
/// The lowest `max_message_size` for a cluster. Any notice fits in a message of this size.
const MIN_MESSAGE_SIZE: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterDef {
    pub name: Name,
    /// The addresses at which the other members connect to this agent.
    pub address: Vec<Endpoint>,
    pub repositories: BTreeMap<Name, Vec<Endpoint>>,
    /// The agents that may be members. The repositories are always among them.
    pub(super) members: Vec<Pattern>,
    pub reroute_after: Duration,
    /// The definition of the transmission queue for each member.
    pub queue: QueueDef,
}

/// A member to which this agent has a channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub member: Name,
    pub address: Vec<Endpoint>,
}

/// One entry of `repositories`.
struct Repository(Name, Endpoint);

impl FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "expected NAME=HOST:PORT, such as \"HUB=hub.example:1414\"; for \
                            several repositories, use a list";
        let (name, address) = text.split_once('=').ok_or(FORM)?;
        let name = name.trim().parse::<Name>().map_err(|why| why.to_string())?;
        Ok(Self(name, address.parse().map_err(|_| FORM)?))
    }
}

impl ClusterDef {
    pub(super) fn read(table: &Table, manager: &Name) -> Result<Self, ConfigError> {
        let name: Name = table.required(key::NAME, "`name = \"SHOPS\"`")?.parse()?;
        if name.as_str().len() > MAX_NAME_LEN {
            let problem =
                format!("the cluster's name is longer than the limit of {MAX_NAME_LEN} characters");
            return Err(table.error_at(key::NAME, problem, "choose a shorter name"));
        }
        let address = table.required(
            key::ADDRESS,
            "`address = \"london.example:1414\"`, the address at which other members connect to \
             this agent",
        )?;
        let address = read_short_list(address, read_reachable_address)?;
        let repositories = read_repositories(table, manager)?;
        let pattern = |text: &str| text.parse().expect("a name or a star is a valid pattern");
        let members = match table.optional(key::MEMBERS, |item| item.non_empty_list(Item::parse))? {
            Some(mut members) => {
                members.extend(repositories.keys().map(|name| pattern(name.as_str())));
                members
            }
            None => vec![pattern("*")],
        };
        let read_duration = |item: &Item| item.duration(Duration::from_millis(100)..=DAY);
        Ok(Self {
            members,
            reroute_after: table
                .optional(key::REROUTE_AFTER, read_duration)?
                .unwrap_or(Duration::from_secs(5)),
            queue: read_transmission_queue(table)?,
            name,
            address,
            repositories,
        })
    }

    /// Whether the agent of this name may be a member.
    pub fn admits(&self, member: &Name) -> bool {
        matches_partner(&self.members, member)
    }

    /// Returns the name of the channel on which all other members send to `member`.
    pub fn channel_to(&self, member: &Name) -> Name {
        self.name.join(member)
    }

    /// Whether the name has the form of one of the cluster's channels.
    pub fn has_channel(&self, channel: &Name) -> bool {
        channel.as_str().strip_prefix(self.name.as_str()).is_some_and(|rest| rest.starts_with('.'))
    }
}

/// Reads a list of 1 to [`MAX_ADDRESSES`] entries.
fn read_short_list<T>(
    item: &Item,
    read: impl Fn(&Item) -> Result<T, ConfigError>,
) -> Result<Vec<T>, ConfigError> {
    let list = item.non_empty_list(read)?;
    if list.len() > MAX_ADDRESSES {
        let problem = format!("`{}` has more than {MAX_ADDRESSES} entries", item.key);
        return Err(item.place().error(problem, "remove some of the entries"));
    }
    Ok(list)
}

fn read_reachable_address(item: &Item) -> Result<Endpoint, ConfigError> {
    let address: Endpoint = item.parse()?;
    let is_unspecified = address.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified());
    if is_unspecified || address.port == 0 || address.host.len() > 255 {
        let remedy = "use a HOST:PORT at which the other members can reach this agent; HOST is a \
                      host name or an IP address";
        return Err(item
            .place()
            .error(format!("other members cannot connect to the address {address:.40}"), remedy));
    }
    Ok(address)
}

/// Reads `repositories`. A name that is repeated has several addresses.
fn read_repositories(
    table: &Table,
    manager: &Name,
) -> Result<BTreeMap<Name, Vec<Endpoint>>, ConfigError> {
    let item = table.required(key::REPOSITORIES, "`repositories = [\"HUB=hub.example:1414\"]`")?;
    let mut repositories = BTreeMap::<Name, Vec<_>>::new();
    for Repository(name, address) in read_short_list(item, |item| item.parse())? {
        let differs_only_in_case = |other: &&Name| other.eq_ignore_case(&name) && **other != name;
        if let Some(other) = repositories.keys().chain([manager]).find(differs_only_in_case) {
            let problem = format!(
                "the agent names `{name}` and `{other}` differ only in letter case, which is not \
                 allowed in a cluster"
            );
            return Err(item.place().error(
                problem,
                "spell each repository's name exactly like the `name` in that repository's own \
                 configuration",
            ));
        }
        repositories.entry(name).or_default().push(address);
    }
    Ok(repositories)
}

fn read_transmission_queue(table: &Table) -> Result<QueueDef, ConfigError> {
    let size = |item: &Item| item.size(MIN_MESSAGE_SIZE..=MAX_BODY);
    Ok(QueueDef {
        kind: QueueKind::Transmission,
        max_depth: table.optional(key::MAX_DEPTH, |item| item.count(1..=i64::MAX as u64))?,
        max_message_size: table.optional(key::MAX_MESSAGE_SIZE, size)?,
        ..QueueDef::default()
    })
}
