//! From `[[channel]]` tables, each of which may have many partners, to a definition for each partner.

use super::table::{Item, Table};
use super::{
    AddressPattern, CertName, ChannelDef, ChannelType, ClientChannel, ClusterDef, ConfigError,
    Contact, NamedFile, PARTNER, QueueKind, Queues, Role, Start, TlsFiles, cluster, exit,
};
use crate::message::text::joined;
use crate::message::{Name, Pattern};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// The default `idle_disconnect` in a cluster.
const MEMBER_IDLE: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Channels {
    /// For every partner that the file names, or has a transmission queue for.
    pub known: Vec<Arc<ChannelDef>>,
    /// The tables with a `*` in `partner`.
    pub open: Vec<Template>,
    pub clients: Vec<ClientChannel>,
    /// For the channels to the members of the cluster. The one from them is in `open`.
    to_members: Option<(ClusterDef, Template)>,
    pub own_tls: BTreeMap<Name, TlsFiles>,
    /// The names of the transmission queues, which are the partners that `listed_only` admits.
    listed: BTreeSet<Name>,
    /// How each partner in `known` is written.
    spellings: BTreeMap<(Name, String), Name>,
}

/// A table, with the partner still to be filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    def: ChannelDef,
    partners: Vec<Pattern>,
    /// A `*` takes only a partner that has a transmission queue here.
    is_listed_only: bool,
    cert_names: Vec<String>,
    allow_queues: Option<Vec<String>>,
}

/// What a channel's definition is checked against.
pub(super) struct Agent<'a> {
    pub name: &'a Name,
    pub listens: bool,
    pub tls: Option<&'a TlsFiles>,
}

impl Agent<'_> {
    pub fn revocations(&self) -> &[NamedFile] {
        self.tls.map_or(&[], |tls| &tls.crl)
    }

    /// Whether it has the port and the certificates that the channel needs.
    pub fn check(&self, def: &ChannelDef, table: &Table) -> Result<(), ConfigError> {
        let has_own_tls = table.get("tls").is_some_and(|item| item.value().is_table());
        let (problem, remedy) = if !def.dials() && !self.listens {
            let remedy = "add listen = \"0.0.0.0:1414\" at the top of the file";
            ("waits for calls, but this agent does not listen", remedy)
        } else if def.tls && self.tls.is_none() && !has_own_tls {
            let remedy =
                "add [tls] with cert, key and ca, or write tls = false on the channel at both ends";
            ("uses TLS, but there is no [tls] table", remedy)
        } else {
            return Ok(());
        };
        Err(table.place().error(format!("{} {problem}", def.name), remedy))
    }
}

pub(super) fn takes(patterns: &[Pattern], partner: &Name) -> bool {
    // A caller chooses its name, and `{partner}` may put it in a path.
    let is_plain = !partner.as_str().contains('/') && !partner.as_str().starts_with('.');
    patterns
        .iter()
        .any(|pattern| pattern.matches(partner) && (is_plain || pattern.name().is_some()))
}

impl Template {
    pub fn name(&self) -> &Name {
        &self.def.name
    }

    pub fn partners(&self) -> String {
        joined(&self.partners, ",")
    }

    pub fn takes(&self, partner: &Name) -> bool {
        takes(&self.partners, partner)
    }

    /// For checking before any partner has called. It lacks the exits whose settings hold one's name.
    pub fn sample(&self) -> ChannelDef {
        ChannelDef { exits: self.def.exits.for_any_partner(), ..self.def.clone() }
    }

    pub fn def(&self, partner: &Name) -> ChannelDef {
        let mut def = ChannelDef { partner: partner.clone(), ..self.def.clone() };
        let fill = |text: &String| text.replace(PARTNER, partner.as_str());
        def.partner_cert_name =
            self.cert_names.iter().flat_map(|name| fill(name).parse()).collect();
        // A pattern that a long name makes too long could match no queue.
        def.allow_queues = (self.allow_queues.as_ref())
            .map(|all| all.iter().flat_map(|pattern| fill(pattern).parse()).collect());
        let needs_queue = self.is_listed_only || (def.sends() && !def.is_clustered);
        def.is_by_wildcard = !needs_queue && self.named().all(|named| named != *partner);
        if def.is_one_of_many && def.sends() {
            def.role = Role::Sends { transmission_queue: partner.clone() };
        }
        def
    }

    fn read(table: &Table, agent: &Agent) -> Result<Self, ConfigError> {
        let item = table.need("partner", "partner = \"PARIS\", the name of the other agent")?;
        let partners: Vec<Pattern> = item.some(Item::parse)?;
        let only = partners[0].name().filter(|_| partners.len() == 1);
        let first = only.clone().unwrap_or(agent.name.clone());
        let def = ChannelDef::read(table, first, agent.listens)?;
        Self::of(ChannelDef { is_one_of_many: only.is_none(), ..def }, partners, table, agent)
    }

    /// That of the receiving end, and that of the sending ends.
    fn of_cluster(
        table: &Table,
        agent: &Agent,
        cluster: &ClusterDef,
    ) -> Result<[Self; 2], ConfigError> {
        let (name, own) = (cluster.channel_to(agent.name), agent.name.clone());
        let def = ChannelDef::read_as(table, name, ChannelType::Receiver, own, agent.listens)?;
        let def =
            ChannelDef { is_one_of_many: true, is_clustered: true, start: Start::OnMessage, ..def };
        let others = cluster.members.iter().filter(|it| it.name().as_ref() != Some(agent.name));
        let mut receiving = Self::of(def, others.cloned().collect(), table, agent)?;
        let sending =
            Self { def: cluster::sending(&receiving.def), allow_queues: None, ..receiving.clone() };
        // The sender decides, so that it can stay connected to a repository.
        receiving.def.idle_disconnect = None;
        if table.get("inbound_message_exits").is_some() {
            receiving.def.exits.message = exit::chain(table, "inbound_message_exits")?;
        }
        Ok([receiving, sending])
    }

    fn of(
        mut def: ChannelDef,
        partners: Vec<Pattern>,
        table: &Table,
        agent: &Agent,
    ) -> Result<Self, ConfigError> {
        def.exits.inherit_revocations(agent.revocations());
        let template = Self {
            def,
            partners,
            is_listed_only: table.map("listed_only", Item::flag)?.unwrap_or(false),
            cert_names: table.each("partner_cert_name", Item::template::<CertName>)?,
            allow_queues: table
                .map("allow_queues", |item| item.each(Item::template::<AddressPattern>))?,
        };
        template.check_many(table)?;
        template.check_agent(table, agent)?;
        Ok(template)
    }

    fn has_wildcard(&self) -> bool {
        self.partners.iter().any(|pattern| pattern.name().is_none())
    }

    fn check_many(&self, table: &Table) -> Result<(), ConfigError> {
        if table.get("listed_only").is_some() && (!self.has_wildcard() || self.def.sends()) {
            let problem = "`listed_only` is only for a receiver with a * in `partner`";
            return Err(table.error_at("listed_only", problem, "remove this key"));
        }
        if !self.def.is_one_of_many {
            return Ok(());
        }
        if self.def.dials() {
            let problem = "a channel with many partners only answers, so it cannot have `connect`";
            let remedy = "make it a server or a receiver, or define one for each partner";
            return Err(table.error_at("connect", problem, remedy));
        }
        if table.get("transmission_queue").is_some() {
            let problem = "with many partners, each has the transmission queue of its own name";
            return Err(table.error_at("transmission_queue", problem, "remove this key"));
        }
        if self.cert_names.iter().any(|name| !name.contains(PARTNER)) {
            let problem = "with this `partner_cert_name`, any partner could pass for another";
            let remedy = "write {partner} in it, as in \"{partner}.shops.example\"";
            return Err(table.error_at("partner_cert_name", problem, remedy));
        }
        if self.has_wildcard() && self.def.start == Start::Manual {
            let problem = "a channel with a * in `partner` cannot have start = \"manual\"";
            return Err(table.error_at("start", problem, "use `xmitq channel stop` to hold it"));
        }
        Ok(())
    }

    fn check_agent(&self, table: &Table, agent: &Agent) -> Result<(), ConfigError> {
        let (def, name) = (&self.def, self.name());
        let has_pki = def.exits.security.as_ref().is_some_and(|exit| exit.name == "pki");
        let (key, problem, remedy) = if self.named().any(|partner| partner == *agent.name) {
            let problem = format!("the partner of {name} is this agent itself");
            ("partner", problem, "name the agent at the other end")
        } else if let Err(error) = agent.check(def, table) {
            return Err(error);
        } else if !self.cert_names.is_empty() && !def.tls && !has_pki {
            let problem = format!("{name} has `tls = false`, so it is shown no certificate");
            ("partner_cert_name", problem, "remove one of the two")
        } else if def.start == Start::OnMessage && def.dials() && !def.sends() {
            let problem = "a requester cannot tell when its partner has a message".into();
            ("start", problem, "use `idle_disconnect`: it then calls once in each `reconnect_max`")
        } else {
            return Ok(());
        };
        Err(table.error_at(key, problem, remedy))
    }

    fn named(&self) -> impl Iterator<Item = Name> {
        self.partners.iter().filter_map(Pattern::name)
    }
}

impl Channels {
    pub(super) fn read(
        tables: &[Table],
        agent: &Agent,
        queues: &mut Queues,
    ) -> Result<Self, ConfigError> {
        let (mut channels, mut names, mut servers) = (Self::default(), BTreeSet::new(), Vec::new());
        for table in tables {
            let name: Name = table.need("name", "name = \"LONDON.TO.PARIS\"")?.parse()?;
            if !names.insert(name.clone()) {
                let problem = format!("channel {name} is defined twice");
                return Err(table.error_at("name", problem, "remove or rename one of the two"));
            }
            if let Some(item) = table.get("tls").filter(|item| item.value().is_table()) {
                channels.own_tls.insert(name, TlsFiles::read(item, agent.tls)?);
            }
            if ChannelType::read(table)? == ChannelType::Client {
                channels.clients.push(ClientChannel::read(table, agent)?);
                continue;
            }
            let template = Template::read(table, agent)?;
            for partner in template.named().collect::<BTreeSet<_>>() {
                channels.add(template.def(&partner), table, queues)?;
            }
            if template.has_wildcard() {
                servers.extend(template.def.sends().then(|| (template.clone(), table)));
                channels.open.push(template);
            }
        }
        let listed = queues.by_name.iter().filter(|(_, def)| def.kind == QueueKind::Transmission);
        channels.listed = listed.map(|(name, _)| name.clone()).collect();
        let unread = queues.by_name.iter().filter(|(name, def)| {
            def.kind == QueueKind::Transmission && def.partner.is_none() && *name != agent.name
        });
        let unread: Vec<_> = unread.map(|(name, _)| name.clone()).collect();
        for (template, table) in servers {
            for partner in unread.iter().filter(|name| template.takes(name)) {
                channels.add(template.def(partner), table, queues)?;
            }
        }
        Ok(channels)
    }

    pub(super) fn read_cluster(
        &mut self,
        table: &Table,
        agent: &Agent,
        cluster: &ClusterDef,
    ) -> Result<(), ConfigError> {
        if let Some(ChannelDef { name, .. }) =
            self.one_of_each().iter().find(|it| cluster.has_channel(&it.name))
        {
            let problem = format!("the channel {name} begins as those of the cluster do");
            return Err(table.error_at("name", problem, "rename the channel or the cluster"));
        }
        let [receiving, sending] = Template::of_cluster(table, agent, cluster)?;
        if let Some(item) = table.get("tls").filter(|item| item.value().is_table()) {
            self.own_tls.insert(receiving.name().clone(), TlsFiles::read(item, agent.tls)?);
        }
        self.open.push(receiving);
        self.to_members = Some((cluster.clone(), sending));
        Ok(())
    }

    /// The channel to a repository stays connected, so that news comes and a fault shows.
    pub fn to_member(&self, Contact { member, address }: &Contact) -> Option<Arc<ChannelDef>> {
        let (cluster, template) = self.to_members.as_ref()?;
        let def = template.def(member);
        let (start, idle_disconnect) = match cluster.repositories.contains_key(member) {
            true => (Start::Auto, None),
            false => (Start::OnMessage, def.idle_disconnect.or(Some(MEMBER_IDLE))),
        };
        let (name, connect) = (cluster.channel_to(member), address.clone());
        let role = Role::Sends { transmission_queue: member.cluster_queue() };
        Some(Arc::new(ChannelDef { name, role, connect, start, idle_disconnect, ..def }))
    }

    /// For checking before there is any partner.
    pub fn samples(&self) -> Vec<ChannelDef> {
        let sending = self.to_members.iter().map(|(cluster, template)| ChannelDef {
            role: Role::Sends { transmission_queue: Name::notices() },
            connect: cluster.address.clone(),
            ..template.sample()
        });
        self.open.iter().map(Template::sample).chain(sending).collect()
    }

    fn add(
        &mut self,
        def: ChannelDef,
        table: &Table,
        queues: &mut Queues,
    ) -> Result<(), ConfigError> {
        if let Some(other) = self.spellings.insert(def.folded(), def.partner.clone()) {
            let ChannelDef { name, partner, .. } = &def;
            let problem = format!(
                "{name} has the partners {other} and {partner}, which differ only in letter case"
            );
            return Err(table.error_at(
                "partner",
                problem,
                "rename one of them, and its transmission queue",
            ));
        }
        if let Some(queue) = def.transmission_queue() {
            let key = table.get("transmission_queue").map_or("partner", |item| &item.key);
            queues.check_transmission(queue, table.need(key, "")?)?;
            if !queues.connect(queue, &def) {
                let earlier = self.known.iter().filter(|earlier| earlier.role == def.role);
                let earlier = joined(earlier.map(|earlier| &earlier.name), ", ");
                return Err(table.place().error(
                    format!("{earlier} and {} both read transmission queue {queue}", def.name),
                    "give one of them a `transmission_queue` of its own, or other partners",
                ));
            }
        }
        self.known.push(Arc::new(def));
        Ok(())
    }

    /// `partner` matters only to a definition that has many. A server has no partners but the known.
    pub fn find(&self, name: &Name, partner: &Name) -> Option<Arc<ChannelDef>> {
        let is_it = |def: &&Arc<ChannelDef>| {
            def.name == *name && (!def.is_one_of_many || def.partner == *partner)
        };
        self.known.iter().find(is_it).cloned().or_else(|| {
            let template = self.template(name).filter(|template| template.takes(partner))?;
            let is_admitted = !template.is_listed_only || self.listed.contains(partner);
            (is_admitted && !template.def.sends()).then(|| Arc::new(template.def(partner)))
        })
    }

    pub fn template(&self, name: &Name) -> Option<&Template> {
        self.open.iter().find(|template| template.name() == name)
    }

    /// With one definition for each name, for what does not depend on the partner.
    pub fn one_of_each(&self) -> Vec<ChannelDef> {
        let mut names = BTreeSet::new();
        let all = self.known.iter().map(Arc::as_ref).chain(self.open.iter().map(|open| &open.def));
        let all = all.chain(self.clients.iter().map(|client| &*client.def));
        all.filter(|def| names.insert(&def.name)).cloned().collect()
    }
}
