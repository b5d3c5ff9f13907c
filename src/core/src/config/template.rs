//! Makes a definition for each partner from a `[[channel]]` table, which may have many partners.

use super::channel::AgentContext;
use super::key;
use super::table::{Item, Table};
use super::{
    CertName, ChannelDef, ChannelType, ClusterDef, ConfigError, PARTNER_PLACEHOLDER, Role, Start,
    exit,
};
use crate::message::text::joined;
use crate::message::{AddressPattern, Name, Pattern, matches_partner};

/// A channel's table, with the partner still to be filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// What the definitions of all its partners have in common.
    pub(super) common: ChannelDef,
    partners: Vec<Pattern>,
    /// A `*` admits only a partner that has a transmission queue here.
    pub(super) is_listed_only: bool,
    cert_names: Vec<String>,
    allow_queues: Option<Vec<String>>,
}

impl Template {
    pub fn name(&self) -> &Name {
        &self.common.name
    }

    /// Returns the value of `partner` as text, to show to an operator.
    pub fn partners(&self) -> String {
        joined(&self.partners, ",")
    }

    /// Whether the table names this partner, or has a pattern that matches it.
    pub fn admits(&self, partner: &Name) -> bool {
        matches_partner(&self.partners, partner)
    }

    /// Returns a definition that can be checked before any partner has connected. It omits the
    /// exits whose settings contain `{partner}`.
    pub fn sample(&self) -> ChannelDef {
        ChannelDef { exits: self.common.exits.for_any_partner(), ..self.common.clone() }
    }

    /// Returns the definition for one partner.
    pub fn def(&self, partner: &Name) -> ChannelDef {
        let mut def = ChannelDef { partner: partner.clone(), ..self.common.clone() };
        let fill = |text: &String| text.replace(PARTNER_PLACEHOLDER, partner.as_str());
        def.partner_cert_name =
            self.cert_names.iter().flat_map(|name| fill(name).parse()).collect();
        // A long partner name can make a pattern too long to parse. Such a pattern could match no
        // queue, so it is dropped.
        def.allow_queues = self
            .allow_queues
            .as_ref()
            .map(|patterns| patterns.iter().flat_map(|pattern| fill(pattern).parse()).collect());
        let needs_queue = self.is_listed_only || (def.sends() && !def.is_clustered);
        def.is_by_wildcard = !needs_queue && self.named_partners().all(|named| named != *partner);
        if def.has_other_partners && def.sends() {
            def.role = Role::Sends { transmission_queue: partner.clone() };
        }
        def
    }

    pub(super) fn read(table: &Table, agent: &AgentContext) -> Result<Self, ConfigError> {
        let item =
            table.required(key::PARTNER, "`partner = \"PARIS\"`, the name of the other agent")?;
        let partners: Vec<Pattern> = item.non_empty_list(Item::parse)?;
        let only_partner = partners[0].name().filter(|_| partners.len() == 1);
        let has_other_partners = only_partner.is_none();
        // With many partners, the agent's own name is a stand-in until one is filled in.
        let partner = only_partner.unwrap_or(agent.name.clone());
        let def =
            ChannelDef { has_other_partners, ..ChannelDef::read(table, partner, agent.listens)? };
        Self::new(def, partners, table, agent)
    }

    /// Reads `[cluster]`, and returns the templates of its receiving end and of its sending ends.
    pub(super) fn read_cluster(
        table: &Table,
        agent: &AgentContext,
        cluster: &ClusterDef,
    ) -> Result<(Self, Self), ConfigError> {
        let name = cluster.channel_to(agent.name);
        let stand_in = agent.name.clone();
        let def = ChannelDef::read_as(table, name, ChannelType::Receiver, stand_in, agent.listens)?;
        let def = ChannelDef {
            has_other_partners: true,
            is_clustered: true,
            start: Start::OnMessage,
            ..def
        };
        let mut other_members = cluster.members.clone();
        other_members.retain(|member| member.name().as_ref() != Some(agent.name));
        let mut receiving = Self::new(def, other_members, table, agent)?;

        let mut sending = receiving.clone();
        sending.allow_queues = None;
        sending.common.channel_type = ChannelType::Sender;
        sending.common.has_other_partners = false;
        sending.common.user = None;
        sending.common.exits.retry = None;

        // Only the sending end disconnects when idle, so that a channel to a repository can stay
        // connected.
        receiving.common.idle_disconnect = None;
        if table.has(key::INBOUND_MESSAGE_EXITS) {
            receiving.common.exits.message = exit::read_chain(table, key::INBOUND_MESSAGE_EXITS)?;
        }
        Ok((receiving, sending))
    }

    fn new(
        mut def: ChannelDef,
        partners: Vec<Pattern>,
        table: &Table,
        agent: &AgentContext,
    ) -> Result<Self, ConfigError> {
        def.exits.inherit_revocations(agent.revocation_lists());
        let template = Self {
            common: def,
            partners,
            is_listed_only: table.flag(key::LISTED_ONLY)?,
            cert_names: table.list(key::PARTNER_CERT_NAME, Item::template::<CertName>)?,
            allow_queues: table
                .optional(key::ALLOW_QUEUES, |item| item.list(Item::template::<AddressPattern>))?,
        };
        template.check_many_partners(table)?;
        template.check_agent(table, agent)?;
        Ok(template)
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.partners.iter().any(|pattern| pattern.name().is_none())
    }

    fn check_many_partners(&self, table: &Table) -> Result<(), ConfigError> {
        if table.has(key::LISTED_ONLY) && (!self.has_wildcard() || self.common.sends()) {
            let problem =
                "`listed_only` applies only to a receiving channel that has a * in `partner`";
            return Err(table.error_at(key::LISTED_ONLY, problem, "remove this key"));
        }
        if !self.common.has_other_partners {
            return Ok(());
        }
        if self.common.dials() {
            let problem = "a channel with many partners only accepts connections, so it cannot \
                           have `connect`";
            let remedy = "remove `connect` and use the type \"server\" or \"receiver\", or define \
                          a separate channel for each partner";
            return Err(table.error_at(key::CONNECT, problem, remedy));
        }
        if table.has(key::TRANSMISSION_QUEUE) {
            let problem = "a channel with many partners cannot have `transmission_queue`, because \
                           the channel uses a separate transmission queue named after each partner";
            return Err(table.error_at(key::TRANSMISSION_QUEUE, problem, "remove this key"));
        }
        if self.cert_names.iter().any(|name| !name.contains(PARTNER_PLACEHOLDER)) {
            let problem = "this `partner_cert_name` is the same for all of the channel's \
                           partners, so any partner could impersonate another";
            let remedy = "include {partner} in each name, as in \"{partner}.shops.example\"";
            return Err(table.error_at(key::PARTNER_CERT_NAME, problem, remedy));
        }
        if self.has_wildcard() && self.common.start == Start::Manual {
            let problem = "a channel with a * in `partner` cannot have `start = \"manual\"`";
            return Err(table.error_at(
                key::START,
                problem,
                "remove `start`, and use `xmitq channel stop` to keep the channel stopped",
            ));
        }
        Ok(())
    }

    fn check_agent(&self, table: &Table, agent: &AgentContext) -> Result<(), ConfigError> {
        let def = &self.common;
        let name = self.name();
        if self.named_partners().any(|partner| partner == *agent.name) {
            let problem = format!("the partner of channel {name} is this agent itself");
            return Err(table.error_at(
                key::PARTNER,
                problem,
                "set `partner` to the name of the agent at the other end",
            ));
        }
        agent.check(def, table)?;
        let has_pki = def.exits.security.as_ref().is_some_and(|exit| exit.name == "pki");
        if !self.cert_names.is_empty() && !def.tls && !has_pki {
            let problem = format!(
                "`partner_cert_name` cannot be checked: channel {name} has `tls = false`, so its \
                 partner presents no certificate"
            );
            return Err(table.error_at(
                key::PARTNER_CERT_NAME,
                problem,
                "remove `partner_cert_name` or `tls = false`",
            ));
        }
        if def.start == Start::OnMessage && def.dials() && !def.sends() {
            let problem = "a requester cannot have `start = \"on_message\"`, because it cannot \
                           tell when its partner has a message";
            let remedy = "use `idle_disconnect` instead; an idle requester then reconnects every \
                          `reconnect_max` to check for messages";
            return Err(table.error_at(key::START, problem, remedy));
        }
        Ok(())
    }

    /// Returns the partners that are written without a `*`.
    pub(super) fn named_partners(&self) -> impl Iterator<Item = Name> {
        self.partners.iter().filter_map(Pattern::name)
    }
}
