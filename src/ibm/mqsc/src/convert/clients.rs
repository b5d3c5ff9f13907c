//! Converts the channels that programs connect to: SVRCONN and AMQP.

use super::Converter;
use super::access::is_administrator;
use super::admission::{Admission, RuleUses};
use super::channels::{Converted, HEADING};
use super::queues::UNLIMITED;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use xmitq_core::message::text::joined;

impl Converter<'_> {
    /// Converts a SVRCONN channel. If it gets no `user`, it admits only clients whose password or
    /// certificate an `[[access]]` entry knows.
    pub(super) fn client_channel(&self, channel: &Object, uses: &mut RuleUses) -> Converted {
        let mut table = Table::for_object(HEADING, channel);
        let mut admission = self.admission(channel, uses);
        let limit = channel.take_number("MAXINST").filter(|&limit| limit < UNLIMITED);
        if admission.is_blocked || channel.is_stopped() || limit == Some(0) {
            let why = "no client may connect to the channel in IBM MQ, because the script blocks \
                       it with CHLAUTH, MCAUSER, MAXINST(0) or STOP CHANNEL";
            return Err((Level::Security, why.into()));
        }
        table.set_string("type", "client");
        self.set_listener_tls(channel, &mut table);
        if !channel.peek("SSLCIPH").is_empty() && channel.take_text("SSLPEER").is_some() {
            admission.gaps.push("SSLPEER restricts which clients may connect".into());
        }
        if !admission.cert_names.is_empty() {
            admission.gaps.push("a CHLAUTH rule accepts clients by their certificates".into());
        }
        let is_open = admission.gaps.is_empty() && !admission.needs_password;
        match &admission.user {
            Some(user) if is_open && !is_administrator(user) => {
                self.set_user(channel, user, &mut table);
                let text = format!(
                    "a client without credentials connects as the user {user:.64}; a client with \
                     credentials connects as its own user"
                );
                self.note(channel, "MCAUSER", Level::Security, text);
            }
            _ => self.note_credentials_needed(channel, &admission),
        }
        if let Some(limit) = limit {
            table.set_number(
                "max_connections",
                self.clamp_with_note(channel, "MAXINST", limit, 1..=100_000),
            );
        }
        self.set_heartbeat(channel, &mut table);
        // A client channel has no idle timeout, so DISCINT needs no note.
        channel.take("DISCINT");
        self.set_exits(channel, &mut table).map_err(|why| (Level::Security, why))?;
        Ok(table)
    }

    fn note_credentials_needed(&self, channel: &Object, Admission { user, gaps, .. }: &Admission) {
        let mut text =
            "each client needs its own credentials (a password or a certificate) and an [[access]] \
             entry"
                .to_owned();
        if let Some(user) = user {
            text += &format!("; MCAUSER({user:.64}) is not imported");
        }
        if !gaps.is_empty() {
            text += &format!(
                "; the agent does not enforce the IBM MQ restrictions on the channel ({})",
                joined(gaps, "; ")
            );
        }
        self.note(channel, "MCAUSER", Level::Security, text);
        self.note_tls_needed(channel);
    }

    fn note_tls_needed(&self, channel: &Object) {
        if channel.peek("SSLCIPH").is_empty() {
            let text = "clients can send credentials only over TLS; remove `tls = false`, and add \
                        a [tls] table with certificates (see docs/guides/certificates.md)";
            self.note(channel, "SSLCIPH", Level::Task, text);
        }
    }

    pub(super) fn amqp(&self, channel: &Object) -> Converted {
        if channel.is_stopped() || channel.peek("MCAUSER").contains('*') {
            let why = "no client may connect to the channel in IBM MQ, because the script blocks \
                       it with MCAUSER or STOP CHANNEL";
            return Err((Level::Security, why.into()));
        }
        let mut table = Table::new(Heading::Single("amqp"), channel.line, channel.label());
        channel.take_all(&["CHLTYPE", "DESCR", "PORT", "MCAUSER"]);
        table.set_string("listen", &format!("0.0.0.0:{}", channel.peek("PORT")));
        self.set_listener_tls(channel, &mut table);
        let text = "the channel becomes the [amqp] listener, where each client needs a certificate \
                    or a password; MCAUSER and CHLAUTH no longer apply";
        self.note(channel, "", Level::Security, text);
        self.note_tls_needed(channel);
        Ok(table)
    }

    fn set_listener_tls(&self, channel: &Object, table: &mut Table) {
        match (self.note_tls(channel), channel.take_equals("SSLCAUTH", "REQUIRED")) {
            (false, _) => table.set("tls", false),
            (true, true) => table.set("require_certificate", true),
            (true, false) => {}
        }
    }
}
