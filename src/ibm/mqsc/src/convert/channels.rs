//! Channels, and the keys of those that move messages.

use super::Converter;
use super::access::is_administrator;
use super::admission::{Admission, Uses, cert_name};
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use xmitq_core::message::text::joined;
use xmitq_ibm_structures::connection_name;

pub const HEADING: Heading = Heading::Repeated("channel");

#[derive(Default)]
pub struct Channels {
    pub tables: Vec<Table>,
    pub amqp: Option<Table>,
    /// The lines of the first channels that need a port and certificates.
    pub first_to_answer: Option<usize>,
    pub first_with_tls: Option<usize>,
}

pub fn is_stopped(channel: &Object) -> bool {
    channel.switched.is_some_and(|(_, is_started)| !is_started)
}

impl Converter<'_> {
    pub(super) fn channels(&self) -> Channels {
        let (mut all, mut uses) = (Channels::default(), Uses::new());
        let is_needed = |it: &Object| {
            it.name == "SYSTEM.DEF.AMQP" && it.switched.is_some_and(|(_, is_started)| is_started)
        };
        for channel in self.wanted(|kind| kind == Kind::Channel, is_needed) {
            let kind = if channel.is_ibms_own() {
                "AMQP".into()
            } else {
                channel.text("CHLTYPE").unwrap_or_default()
            };
            let table = match &*kind {
                "SDR" | "SVR" | "RCVR" | "RQSTR" => self.message_channel(channel, &kind, &mut uses),
                "SVRCONN" => self.client_channel(channel, &mut uses),
                "AMQP" if all.amqp.is_none() => self.amqp(channel),
                "AMQP" => Err((Level::Remark, "an agent has one [amqp] listener".into())),
                "CLNTCONN" => Err((
                    Level::Remark,
                    "a client has a file of its own; `xmitq client new` makes one".into(),
                )),
                "MQTT" => Err((Level::Remark, "MQTT is not supported".into())),
                _ => Err((
                    Level::Task,
                    "clusters are not carried over; write [cluster] by hand, as docs/clusters.md says".into(),
                )),
            };
            let Ok(table) = table.map_err(|(level, why)| self.leave_out(channel, level, why))
            else {
                continue;
            };
            channel.list_rest(self.notes);
            all.first_with_tls = all
                .first_with_tls
                .or((!channel.peek("SSLCIPH").is_empty()).then_some(channel.line));
            if kind == "AMQP" {
                all.amqp = Some(table);
                continue;
            }
            let dials =
                ["SDR", "SVR", "RQSTR"].contains(&&*kind) && !channel.peek("CONNAME").is_empty();
            all.first_to_answer = all.first_to_answer.or((!dials).then_some(channel.line));
            if all.tables.is_empty() {
                let text = "xmitq does not speak IBM's wire protocol, so the other end of each channel must run xmitq too. \
                            Channels start with the agent, never give up calling, and wait for a full queue";
                self.notes.add(channel.line, Level::Remark, text);
            }
            all.tables.push(table);
        }
        self.explain_rules(&uses);
        all
    }

    fn message_channel(
        &self,
        channel: &Object,
        kind: &str,
        uses: &mut Uses,
    ) -> Result<Table, (Level, String)> {
        let (sends, mut table) =
            (kind == "SDR" || kind == "SVR", Table::for_object(HEADING, channel));
        let connect = (kind != "RCVR").then(|| channel.text("CONNAME")).flatten();
        let connect = connect.and_then(|it| connection_name::endpoints(&it)).unwrap_or_default();
        // A sender only ever sends to its own address, and a requester that is called back has called first.
        let mut admission =
            if kind == "SDR" { Admission::default() } else { self.admission(channel, uses) };
        if kind == "RQSTR" {
            admission = admission.for_requester(channel.text("MCAUSER"));
        } else if admission.is_blocked && connect.is_empty() {
            return Err((Level::Security, "CHLAUTH or MCAUSER lets nobody call it".into()));
        } else if admission.is_blocked {
            admission.gaps.push("CHLAUTH lets nobody call it, and its partner now may".into());
        }
        let types =
            [("SDR", "sender"), ("SVR", "server"), ("RCVR", "receiver"), ("RQSTR", "requester")];
        types.iter().filter(|it| it.0 == kind).for_each(|it| table.set_string("type", it.1));
        let has_tls = self.require_certificate(channel, &mut admission);
        let partners = self.partners(channel, kind, &mut admission);
        table.set_one_or_more("partner", &partners);
        table.set_one_or_more("connect", &connect);
        if sends {
            let queue = channel.text("XMITQ").filter(|queue| partners != [queue.clone()]);
            queue.iter().for_each(|queue| table.set_string("transmission_queue", queue));
        }
        match has_tls {
            true => table.set_one_or_more("partner_cert_name", &admission.cert_names),
            false => table.set("tls", false),
        }
        self.start(channel, &admission, sends && !connect.is_empty(), &mut table);
        self.tune(channel, sends, !connect.is_empty(), &mut table);
        if !sends {
            self.put_authority(channel, admission.user, &mut table);
        }
        self.exits(channel, &mut table).map_err(|why| (Level::Security, why))?;
        Ok(table)
    }

    /// Says whether it has TLS.
    pub(super) fn has_tls(&self, channel: &Object) -> bool {
        let cipher = channel.text("SSLCIPH");
        let text = match &cipher {
            Some(cipher) => format!("SSLCIPH({cipher:.48}) becomes TLS 1.3"),
            None => "it has no SSLCIPH, so it has `tls = false`: nothing is encrypted, and no name is proved".into(),
        };
        self.say(channel, "SSLCIPH", Level::Security, text);
        cipher.is_some()
    }

    fn require_certificate(&self, channel: &Object, admission: &mut Admission) -> bool {
        let has_tls = self.has_tls(channel);
        if channel.is("SSLCAUTH", "OPTIONAL") && has_tls {
            self.say(
                channel,
                "SSLCAUTH",
                Level::Task,
                "both ends of a message channel need a certificate",
            );
        }
        match has_tls.then(|| channel.text("SSLPEER")).flatten().map(|peer| cert_name(&peer)) {
            Some(Some(name)) if admission.cert_names.is_empty() => {
                admission.cert_names.push(name);
                self.say(channel, "SSLPEER", Level::Security, "SSLPEER becomes `partner_cert_name`, which ignores letter case and the order of OU");
            }
            Some(_) => {
                admission.gaps.push("its SSLPEER cannot be written as `partner_cert_name`".into())
            }
            None if !has_tls && !admission.cert_names.is_empty() => {
                admission.gaps.push("a rule asks for a certificate".into())
            }
            None => {}
        }
        has_tls
    }

    fn partners(&self, channel: &Object, kind: &str, admission: &mut Admission) -> Vec<String> {
        let may_be_many = kind == "RCVR"
            && admission.gaps.is_empty()
            && admission.cert_names.is_empty()
            && !is_stopped(channel);
        let is_one = matches!(&admission.partners[..], [only] if !only.contains('*'));
        if let Some(given) = self.answers.partners.get(&channel.name) {
            let is_allowed = admission
                .partners
                .iter()
                .any(|pattern| xmitq_core::message::fits(pattern, given.as_str()));
            admission.gaps.extend(
                (!is_allowed && !admission.partners.is_empty())
                    .then(|| format!("no rule lets {given} in")),
            );
            return vec![given.to_string()];
        }
        if admission.partners.is_empty() {
            return vec![self.partner(channel, may_be_many)];
        }
        self.say(
            channel,
            "",
            Level::Security,
            format_args!(
                "CHLAUTH names {}, and no other partner may call",
                joined(&admission.partners, ", ")
            ),
        );
        if is_one || may_be_many {
            return admission.partners.clone();
        }
        admission.gaps.push("it can have only one of those partners".into());
        vec![self.partner(channel, false)]
    }

    fn start(
        &self,
        channel: &Object,
        admission: &Admission,
        sends_unasked: bool,
        table: &mut Table,
    ) {
        let queue = self.estate.get(Kind::Local, &channel.peek("XMITQ"));
        if !admission.gaps.is_empty() {
            let text = format!(
                "it has start = \"manual\", since the agent cannot check all that was checked: {}. \
                 Use certificates or a firewall, and then remove that key",
                joined(&admission.gaps, "; ")
            );
            self.say(channel, "", Level::Security, text);
        }
        if !admission.gaps.is_empty() || is_stopped(channel) {
            table.set_string("start", "manual");
        } else if sends_unasked && queue.is_some_and(|queue| queue.peek("TRIGGER") == "YES") {
            table.set_string("start", "on_message");
        }
    }

    fn put_authority(&self, channel: &Object, user: Option<String>, table: &mut Table) {
        match user {
            Some(user) if is_administrator(&user) => {
                let text = format!(
                    "its user, {user:.64}, is an administrator, so it has none, and may put to every local queue"
                );
                self.say(channel, "MCAUSER", Level::Security, text)
            }
            Some(user) => self.set_user(channel, &user, table),
            None => {}
        }
        if channel.is("PUTAUT", "CTX") || channel.is("PUTAUT", "ALTMCA") {
            table.set_string("put_authority", "message");
            self.say(
                channel,
                "PUTAUT",
                Level::Security,
                "the user of each message needs `put` in [[access]], even an administrator",
            );
        }
        if self.estate.all(|kind| kind == Kind::Remote).iter().any(|queue| !queue.is_ibms_own()) {
            self.say(
                channel,
                "",
                Level::Remark,
                "it puts only to local queues; `allow_queues` lets it pass messages on",
            );
        }
    }

    pub(super) fn set_user(&self, channel: &Object, user: &str, table: &mut Table) {
        table.set_string("user", user.trim());
        if !self.has_authorities(user) {
            self.say(
                channel,
                "MCAUSER",
                Level::Task,
                format_args!(
                    "its user, {user:.64}, can do nothing until it has an [[access]] entry"
                ),
            );
        }
    }
}
