//! Collects all the channels of an agent, and finds the definition for a given partner.

use super::channel::{AgentContext, own_tls_item};
use super::key;
use super::table::Table;
use super::{
    ChannelDef, ChannelType, ClientChannel, ClusterDef, ConfigError, Contact, QueueKind, Queues,
    Role, Start, Template, TlsFiles,
};
use crate::message::Name;
use crate::message::text::joined;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// The default `idle_disconnect` in a cluster.
const CLUSTER_IDLE_DISCONNECT: Duration = Duration::from_secs(300);

/// All the channels of an agent.
#[derive(Debug, Default)]
pub struct Channels {
    /// A definition for each partner that the configuration names, or has a transmission queue for.
    pub known: Vec<Arc<ChannelDef>>,
    /// The tables that have a `*` in `partner`, and the cluster's receiving end.
    pub wildcard_templates: Vec<Template>,
    pub clients: Vec<ClientChannel>,
    /// The template for the channels that send to members of the cluster.
    sender_to_members: Option<(ClusterDef, Template)>,
    /// The files of each channel that has a `tls` table of its own.
    pub own_tls: BTreeMap<Name, TlsFiles>,
    /// The names of the transmission queues, which are the partners that `listed_only` admits.
    listed_partners: BTreeSet<Name>,
    /// How each partner in `known` is spelled, keyed by the channel's name and the partner's name
    /// in lower case.
    spellings: BTreeMap<(Name, String), Name>,
}

impl Channels {
    pub(super) fn read(
        tables: &[Table],
        agent: &AgentContext,
        queues: &mut Queues,
    ) -> Result<Self, ConfigError> {
        let mut channels = Self::default();
        let mut names = BTreeSet::new();
        let mut wildcard_servers = Vec::new();
        for table in tables {
            let name: Name = table.required(key::NAME, "`name = \"LONDON.TO.PARIS\"`")?.parse()?;
            if !names.insert(name.clone()) {
                let problem = format!("channel {name} is defined twice");
                return Err(table.error_at(
                    key::NAME,
                    problem,
                    "remove or rename one of the two definitions",
                ));
            }
            if let Some(item) = own_tls_item(table) {
                channels.own_tls.insert(name, TlsFiles::read(item, agent.tls)?);
            }
            if ChannelType::read(table)? == ChannelType::Client {
                channels.clients.push(ClientChannel::read(table, agent)?);
                continue;
            }
            let template = Template::read(table, agent)?;
            for partner in template.named_partners().collect::<BTreeSet<_>>() {
                channels.add(template.def(&partner), table, queues)?;
            }
            if template.has_wildcard() {
                if template.common.sends() {
                    wildcard_servers.push((template.clone(), table));
                }
                channels.wildcard_templates.push(template);
            }
        }

        // A server with a `*` reads each matching transmission queue that no other channel reads.
        let mut unassigned_queues = Vec::new();
        for (name, def) in &queues.by_name {
            if def.kind == QueueKind::Transmission {
                channels.listed_partners.insert(name.clone());
                if def.partner.is_none() && name != agent.name {
                    unassigned_queues.push(name.clone());
                }
            }
        }
        for (template, table) in wildcard_servers {
            for partner in unassigned_queues.iter().filter(|name| template.admits(name)) {
                channels.add(template.def(partner), table, queues)?;
            }
        }
        Ok(channels)
    }

    pub(super) fn read_cluster(
        &mut self,
        table: &Table,
        agent: &AgentContext,
        cluster: &ClusterDef,
    ) -> Result<(), ConfigError> {
        if let Some(ChannelDef { name, .. }) =
            self.one_per_name().iter().find(|def| cluster.has_channel(&def.name))
        {
            let problem = format!(
                "the name of channel {name} starts with the cluster's name and a dot; that prefix \
                 is reserved for the cluster's own channels"
            );
            return Err(table.error_at(key::NAME, problem, "rename the channel or the cluster"));
        }
        let (receiving, sending) = Template::read_cluster(table, agent, cluster)?;
        if let Some(item) = own_tls_item(table) {
            self.own_tls.insert(receiving.name().clone(), TlsFiles::read(item, agent.tls)?);
        }
        self.wildcard_templates.push(receiving);
        self.sender_to_members = Some((cluster.clone(), sending));
        Ok(())
    }

    /// Returns the channel that sends to a member, or `None` outside a cluster. The channel to a
    /// repository stays connected, so that notices are not delayed and a connection failure is
    /// noticed early.
    pub fn to_member(&self, Contact { member, address }: &Contact) -> Option<Arc<ChannelDef>> {
        let (cluster, template) = self.sender_to_members.as_ref()?;
        let def = template.def(member);
        let is_repository = cluster.repositories.contains_key(member);
        let idle_disconnect = def.idle_disconnect.unwrap_or(CLUSTER_IDLE_DISCONNECT);
        Some(Arc::new(ChannelDef {
            name: cluster.channel_to(member),
            role: Role::Sends { transmission_queue: member.cluster_queue() },
            connect: address.clone(),
            start: if is_repository { Start::Auto } else { Start::OnMessage },
            idle_disconnect: if is_repository { None } else { Some(idle_disconnect) },
            ..def
        }))
    }

    /// Returns definitions with which the templates can be checked before they have a partner.
    pub fn samples(&self) -> Vec<ChannelDef> {
        let sending = self.sender_to_members.iter().map(|(cluster, template)| ChannelDef {
            role: Role::Sends { transmission_queue: Name::notices() },
            connect: cluster.address.clone(),
            ..template.sample()
        });
        self.wildcard_templates.iter().map(Template::sample).chain(sending).collect()
    }

    fn add(
        &mut self,
        def: ChannelDef,
        table: &Table,
        queues: &mut Queues,
    ) -> Result<(), ConfigError> {
        if let Some(other) = self.spellings.insert(def.case_folded(), def.partner.clone()) {
            let ChannelDef { name, partner, .. } = &def;
            let problem = format!(
                "channel {name} has the partners {other} and {partner}, whose names differ only \
                 in letter case"
            );
            return Err(table.error_at(
                key::PARTNER,
                problem,
                "rename one of the two partners, and its transmission queue",
            ));
        }
        if let Some(queue) = def.transmission_queue() {
            let names_queue = table.has(key::TRANSMISSION_QUEUE);
            let key = if names_queue { key::TRANSMISSION_QUEUE } else { key::PARTNER };
            queues.check_transmission(queue, table.already_read(key))?;
            if !queues.assign_channel(queue, &def) {
                let earlier = self.known.iter().filter(|earlier| earlier.role == def.role);
                let earlier = joined(earlier.map(|earlier| &earlier.name), ", ");
                return Err(table.place().error(
                    format!(
                        "channels {earlier} and {} both read transmission queue {queue}, but only \
                         one channel may read it",
                        def.name
                    ),
                    "give one of the channels a `transmission_queue` of its own, or give the \
                     channels different partners",
                ));
            }
        }
        self.known.push(Arc::new(def));
        Ok(())
    }

    /// Finds a channel's definition. `partner` matters only if the channel has many partners. A
    /// server accepts only the partners in `known`, because each needs a transmission queue.
    pub fn find(&self, name: &Name, partner: &Name) -> Option<Arc<ChannelDef>> {
        let is_match = |def: &&Arc<ChannelDef>| {
            def.name == *name && (!def.has_other_partners || def.partner == *partner)
        };
        if let Some(def) = self.known.iter().find(is_match) {
            return Some(def.clone());
        }
        let template = self.template(name).filter(|template| template.admits(partner))?;
        let is_admitted = !template.is_listed_only || self.listed_partners.contains(partner);
        (is_admitted && !template.common.sends()).then(|| Arc::new(template.def(partner)))
    }

    /// Finds the table of this name among those that have a `*` in `partner`.
    pub fn template(&self, name: &Name) -> Option<&Template> {
        self.wildcard_templates.iter().find(|template| template.name() == name)
    }

    /// Returns one definition for each channel name, for checks that do not depend on the partner.
    pub fn one_per_name(&self) -> Vec<ChannelDef> {
        let mut names = BTreeSet::new();
        let known = self.known.iter().map(Arc::as_ref);
        let templates = self.wildcard_templates.iter().map(|template| &template.common);
        let clients = self.clients.iter().map(|client| &*client.def);
        known
            .chain(templates)
            .chain(clients)
            .filter(|def| names.insert(&def.name))
            .cloned()
            .collect()
    }
}
