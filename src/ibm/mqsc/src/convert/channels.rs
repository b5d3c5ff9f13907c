//! Converts channels, and writes the keys of those that move messages between agents.

use super::Converter;
use super::access::is_administrator;
use super::admission::{Admission, RuleUses, cert_name};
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
    /// The line of the first channel that accepts connections, and so needs a port.
    pub first_accepting_line: Option<usize>,
    /// The line of the first channel that needs certificates.
    pub first_tls_line: Option<usize>,
}

/// The table for a channel, or the level and text of a note on why it is omitted.
pub type Converted = Result<Table, (Level, String)>;

impl Converter<'_> {
    pub(super) fn channels(&self) -> Channels {
        let mut converted = Channels::default();
        let mut uses = RuleUses::new();
        let is_needed =
            |channel: &Object| channel.name == "SYSTEM.DEF.AMQP" && channel.is_started();
        for channel in self.select(|kind| kind == Kind::Channel, is_needed) {
            let kind = if channel.is_ibm_default() {
                "AMQP".into()
            } else {
                channel.take_text("CHLTYPE").unwrap_or_default()
            };
            let table = match &*kind {
                "SDR" | "SVR" | "RCVR" | "RQSTR" => self.message_channel(channel, &kind, &mut uses),
                "SVRCONN" => self.client_channel(channel, &mut uses),
                "AMQP" if converted.amqp.is_none() => self.amqp(channel),
                "AMQP" => Err((
                    Level::Remark,
                    "an agent has only one [amqp] listener, and an earlier AMQP channel in the \
                     script has already become that listener"
                        .into(),
                )),
                "CLNTCONN" => Err((
                    Level::Remark,
                    "in xmitq, each client has its own configuration file instead of a CLNTCONN \
                     channel; create the file with `xmitq client new`"
                        .into(),
                )),
                "MQTT" => Err((Level::Remark, "MQTT is not supported".into())),
                _ => Err((
                    Level::Task,
                    "IBM MQ clusters cannot be converted; configure [cluster] by hand (see \
                     docs/guides/cluster.md)"
                        .into(),
                )),
            };
            let table = match table {
                Ok(table) => table,
                Err((level, why)) => {
                    self.leave_out(channel, level, why);
                    continue;
                }
            };
            channel.note_untaken(self.notes);
            if !channel.peek("SSLCIPH").is_empty() {
                converted.first_tls_line.get_or_insert(channel.line);
            }
            if kind == "AMQP" {
                converted.amqp = Some(table);
                continue;
            }
            let connects =
                ["SDR", "SVR", "RQSTR"].contains(&&*kind) && !channel.peek("CONNAME").is_empty();
            if !connects {
                converted.first_accepting_line.get_or_insert(channel.line);
            }
            if converted.tables.is_empty() {
                let text = "xmitq does not speak IBM's wire protocol, so the other end of each \
                            channel must also run xmitq; by default, xmitq channels start with the \
                            agent, retry failed connections forever, and wait while a destination \
                            queue is full";
                self.notes.add(channel.line, Level::Remark, text);
            }
            converted.tables.push(table);
        }
        self.explain_rules(&uses);
        converted
    }

    fn message_channel(&self, channel: &Object, kind: &str, uses: &mut RuleUses) -> Converted {
        let sends = kind == "SDR" || kind == "SVR";
        let mut table = Table::for_object(HEADING, channel);
        let connect = if kind == "RCVR" { None } else { channel.take_text("CONNAME") };
        let connect =
            connect.and_then(|text| connection_name::endpoints(&text)).unwrap_or_default();
        // A sender only connects to its own address, so no rule applies to it. A partner connects
        // back to a requester only after the requester has connected to it.
        let mut admission =
            if kind == "SDR" { Admission::default() } else { self.admission(channel, uses) };
        if kind == "RQSTR" {
            admission = admission.for_requester(channel.take_text("MCAUSER"));
        } else if admission.is_blocked && connect.is_empty() {
            return Err((
                Level::Security,
                "the script blocks every connection to the channel, with CHLAUTH or MCAUSER".into(),
            ));
        } else if admission.is_blocked {
            admission.gaps.push(
                "in IBM MQ, CHLAUTH or MCAUSER blocks every incoming connection, but the imported \
                 channel would accept a connection from the partner"
                    .into(),
            );
        }
        let channel_type = match kind {
            "SDR" => "sender",
            "SVR" => "server",
            "RCVR" => "receiver",
            "RQSTR" => "requester",
            _ => unreachable!("{kind} is not a message channel"),
        };
        table.set_string("type", channel_type);
        let has_tls = self.apply_tls_attributes(channel, &mut admission);
        let partners = self.partners(channel, kind, &mut admission);
        table.set_one_or_more("partner", &partners);
        table.set_one_or_more("connect", &connect);
        if sends
            && let Some(queue) = channel.take_text("XMITQ")
            && partners != [queue.clone()]
        {
            table.set_string("transmission_queue", &queue);
        }
        if has_tls {
            table.set_one_or_more("partner_cert_name", &admission.cert_names);
        } else {
            table.set("tls", false);
        }
        self.set_start(channel, &admission, sends && !connect.is_empty(), &mut table);
        self.set_tuning(channel, sends, !connect.is_empty(), &mut table);
        if !sends {
            self.set_put_authority(channel, admission.user, &mut table);
        }
        self.set_exits(channel, &mut table).map_err(|why| (Level::Security, why))?;
        Ok(table)
    }

    /// Returns whether the channel has TLS, and adds a note on what that means.
    pub(super) fn note_tls(&self, channel: &Object) -> bool {
        let cipher = channel.take_text("SSLCIPH");
        let text = match &cipher {
            Some(cipher) => format!("SSLCIPH({cipher:.48}) becomes TLS 1.3"),
            None => "SSLCIPH is not set, so the channel gets `tls = false`: its traffic is not \
                     encrypted, and no certificate proves who is at the other end"
                .into(),
        };
        self.note(channel, "SSLCIPH", Level::Security, text);
        cipher.is_some()
    }

    /// Adds the channel's SSLPEER to `admission`, and returns whether the channel has TLS.
    fn apply_tls_attributes(&self, channel: &Object, admission: &mut Admission) -> bool {
        let has_tls = self.note_tls(channel);
        if channel.take_equals("SSLCAUTH", "OPTIONAL") && has_tls {
            self.note(
                channel,
                "SSLCAUTH",
                Level::Task,
                "SSLCAUTH(OPTIONAL) is not supported on a message channel; give both ends a \
                 certificate",
            );
        }
        let peer = if has_tls { channel.take_text("SSLPEER") } else { None };
        match peer.map(|peer| cert_name(&peer)) {
            Some(Some(name)) if admission.cert_names.is_empty() => {
                admission.cert_names.push(name);
                self.note(
                    channel,
                    "SSLPEER",
                    Level::Security,
                    "SSLPEER becomes `partner_cert_name`, which ignores letter case and the order \
                     of OU attributes",
                );
            }
            Some(_) => {
                admission.gaps.push("SSLPEER cannot be converted to `partner_cert_name`".into())
            }
            None if !has_tls && !admission.cert_names.is_empty() => admission
                .gaps
                .push("a CHLAUTH rule requires a certificate, but the channel has no TLS".into()),
            None => {}
        }
        has_tls
    }

    fn partners(&self, channel: &Object, kind: &str, admission: &mut Admission) -> Vec<String> {
        let may_be_many = kind == "RCVR"
            && admission.gaps.is_empty()
            && admission.cert_names.is_empty()
            && !channel.is_stopped();
        let names_one_partner = matches!(&admission.partners[..], [only] if !only.contains('*'));
        if let Some(given) = self.options.partners.get(&channel.name) {
            let is_allowed = admission
                .partners
                .iter()
                .any(|pattern| xmitq_core::message::matches_glob(pattern, given.as_str()));
            if !is_allowed && !admission.partners.is_empty() {
                admission.gaps.push(format!(
                    "no CHLAUTH rule accepts {given}, the partner given with `--partner`"
                ));
            }
            return vec![given.to_string()];
        }
        if admission.partners.is_empty() {
            return vec![self.guess_partner(channel, may_be_many)];
        }
        self.note(
            channel,
            "",
            Level::Security,
            format_args!(
                "the CHLAUTH rules accept connections from {}, so no other partner may connect",
                joined(&admission.partners, ", ")
            ),
        );
        if names_one_partner || may_be_many {
            return admission.partners.clone();
        }
        admission.gaps.push(
            "the CHLAUTH rules accept several partners, but this channel can have only one".into(),
        );
        vec![self.guess_partner(channel, false)]
    }

    fn set_start(
        &self,
        channel: &Object,
        admission: &Admission,
        sends_and_connects: bool,
        table: &mut Table,
    ) {
        let queue = self.definitions.get(Kind::Local, &channel.peek("XMITQ"));
        if !admission.gaps.is_empty() {
            let text = format!(
                "the channel gets `start = \"manual\"`, because the agent cannot enforce all of \
                 the IBM MQ restrictions on it ({}); protect the channel with certificates or a \
                 firewall, then remove `start = \"manual\"`",
                joined(&admission.gaps, "; ")
            );
            self.note(channel, "", Level::Security, text);
        }
        if !admission.gaps.is_empty() || channel.is_stopped() {
            table.set_string("start", "manual");
        } else if sends_and_connects && queue.is_some_and(|queue| queue.peek("TRIGGER") == "YES") {
            table.set_string("start", "on_message");
        }
    }

    fn set_put_authority(&self, channel: &Object, user: Option<String>, table: &mut Table) {
        match user {
            Some(user) if is_administrator(&user) => {
                let text = format!(
                    "the channel's user {user:.64} is an administrator in IBM MQ, so the imported \
                     channel has no `user` setting; without that setting, the channel may put to \
                     every local queue"
                );
                self.note(channel, "MCAUSER", Level::Security, text)
            }
            Some(user) => self.set_user(channel, &user, table),
            None => {}
        }
        if channel.take_equals("PUTAUT", "CTX") || channel.take_equals("PUTAUT", "ALTMCA") {
            table.set_string("put_authority", "message");
            self.note(
                channel,
                "PUTAUT",
                Level::Security,
                "PUTAUT becomes `put_authority = \"message\"`, so the user that each message names \
                 needs the `put` permission in [[access]], even if that user is an administrator",
            );
        }
        if self
            .definitions
            .all(|kind| kind == Kind::Remote)
            .iter()
            .any(|queue| !queue.is_ibm_default())
        {
            self.note(
                channel,
                "",
                Level::Remark,
                "the channel may put only to local queues; to let it forward messages to other \
                 agents, set `allow_queues`",
            );
        }
    }

    pub(super) fn set_user(&self, channel: &Object, user: &str, table: &mut Table) {
        table.set_string("user", user.trim());
        if !self.has_authorities(user) {
            self.note(
                channel,
                "MCAUSER",
                Level::Task,
                format_args!(
                    "the channel's user {user:.64} has no permissions; add an [[access]] entry for \
                     that user"
                ),
            );
        }
    }
}
