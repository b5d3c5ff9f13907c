//! `[cluster]`: who this agent is in it. The keys of its channels are read with the other channels.

use super::table::{Item, Table};
use super::{ChannelDef, ConfigError, Endpoint, QueueDef, QueueKind, channel, exit, partners};
use crate::message::{Name, Pattern};
use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

/// The most addresses of one member, and the most repositories.
pub const MAX_ADDRESSES: usize = 8;
pub const MAX_CLUSTERED: usize = 1000;
pub const MAX_WEIGHT: u64 = 1000;
/// Leaves room for a member's name in that of a channel.
const MAX_NAME: usize = 24;
/// Holds any notice.
const LEAST_MESSAGE_SIZE: usize = 256 << 10;

const OWN_KEYS: &[&str] = &[
    "name",
    "address",
    "repositories",
    "members",
    "reroute_after",
    "max_depth",
    "inbound_message_exits",
];

pub(super) fn keys() -> Vec<&'static str> {
    [OWN_KEYS, channel::CLUSTER_KEYS, channel::RECEIVING_KEYS, exit::KEYS].concat()
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterDef {
    pub name: Name,
    /// Where the others call this agent.
    pub address: Vec<Endpoint>,
    pub repositories: BTreeMap<Name, Vec<Endpoint>>,
    /// Who may be one. The repositories are among them.
    pub(super) members: Vec<Pattern>,
    pub reroute_after: Duration,
    /// Of each transmission queue.
    pub queue: QueueDef,
}

/// A member that there is a channel to.
#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub member: Name,
    pub address: Vec<Endpoint>,
}

struct Repository(Name, Endpoint);

impl FromStr for Repository {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str =
            "write NAME=HOST:PORT, such as \"HUB=hub.example:1414\", and several in a list";
        let (name, address) = text.split_once('=').ok_or(FORM)?;
        let name = name.trim().parse::<Name>().map_err(|why| why.to_string())?;
        Ok(Self(name, address.parse().map_err(|_| FORM)?))
    }
}

impl ClusterDef {
    pub(super) fn read(table: &Table, manager: &Name) -> Result<Self, ConfigError> {
        let name: Name = table.need("name", "name = \"SHOPS\"")?.parse()?;
        if name.as_str().len() > MAX_NAME {
            let problem = format!("the name of a cluster has at most {MAX_NAME} characters");
            return Err(table.error_at("name", problem, "shorten it"));
        }
        let address =
            table.need("address", "address = \"london.example:1414\", where the others call")?;
        let (address, repositories) = (few(address, callable)?, repositories(table, manager)?);
        let members = table.map("members", |item| item.some(Item::parse))?;
        let named = repositories.keys().map(Name::as_str);
        let everyone = members.is_none().then_some("*");
        let implied =
            everyone.into_iter().chain(named.filter(|_| everyone.is_none())).flat_map(str::parse);
        let time =
            |item: &Item| item.duration(Duration::from_millis(100)..=Duration::from_secs(86_400));
        Ok(Self {
            members: members.into_iter().flatten().chain(implied).collect(),
            reroute_after: table.map("reroute_after", time)?.unwrap_or(Duration::from_secs(5)),
            queue: transmission_queue(table)?,
            name,
            address,
            repositories,
        })
    }

    pub fn takes(&self, member: &Name) -> bool {
        partners::takes(&self.members, member)
    }

    /// The one on which every other member sends to this one.
    pub fn channel_to(&self, member: &Name) -> Name {
        self.name.dot(member)
    }

    pub fn has_channel(&self, channel: &Name) -> bool {
        channel.as_str().strip_prefix(self.name.as_str()).is_some_and(|rest| rest.starts_with('.'))
    }
}

fn few<T>(
    item: &Item,
    read: impl Fn(&Item) -> Result<T, ConfigError>,
) -> Result<Vec<T>, ConfigError> {
    let problem = format!("`{}` has more than {MAX_ADDRESSES} entries", item.key);
    let all = Some(item.some(read)?).filter(|all| all.len() <= MAX_ADDRESSES);
    all.ok_or_else(|| item.place().error(problem, "remove some"))
}

fn callable(item: &Item) -> Result<Endpoint, ConfigError> {
    let address: Endpoint = item.parse()?;
    let is_any = address.host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_unspecified());
    if is_any || address.port == 0 || address.host.len() > 255 {
        let remedy = "write the host and port at which the other members reach this one";
        return Err(item.place().error(format!("nobody can call {address:.40}"), remedy));
    }
    Ok(address)
}

/// A name that comes again has another address.
fn repositories(
    table: &Table,
    manager: &Name,
) -> Result<BTreeMap<Name, Vec<Endpoint>>, ConfigError> {
    let item = table.need("repositories", "repositories = [\"HUB=hub.example:1414\"]")?;
    let mut all = BTreeMap::<Name, Vec<_>>::new();
    for Repository(name, address) in few(item, |item| item.parse())? {
        if let Some(other) =
            all.keys().chain([manager]).find(|it| it.is_like(&name) && **it != name)
        {
            let problem = format!("{name} and {other} differ only in letter case");
            return Err(item.place().error(problem, "spell each as its agent's `name` does"));
        }
        all.entry(name).or_default().push(address);
    }
    Ok(all)
}

fn transmission_queue(table: &Table) -> Result<QueueDef, ConfigError> {
    let size = |item: &Item| item.size(LEAST_MESSAGE_SIZE..=crate::message::MAX_BODY);
    Ok(QueueDef {
        kind: QueueKind::Transmission,
        max_depth: table.map("max_depth", |item| item.count(1..=i64::MAX as u64))?,
        max_message_size: table.map("max_message_size", size)?,
        ..QueueDef::default()
    })
}

/// What all the sending ends have, from the receiving end as the table gives it.
pub(super) fn sending(receiving: &ChannelDef) -> ChannelDef {
    let mut def = ChannelDef {
        channel_type: channel::ChannelType::Sender,
        is_one_of_many: false,
        user: None,
        ..receiving.clone()
    };
    def.exits.retry = None;
    def
}
