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
            return Err((Level::Security, "nobody may call it".into()));
        }
        table.set_string("type", "client");
        self.set_listener_tls(channel, &mut table);
        if !channel.peek("SSLCIPH").is_empty() && channel.take_text("SSLPEER").is_some() {
            admission.gaps.push("its SSLPEER picks callers".into());
        }
        if !admission.cert_names.is_empty() {
            admission.gaps.push("a rule picks callers by their certificates".into());
        }
        let is_open = admission.gaps.is_empty() && !admission.needs_password;
        match &admission.user {
            Some(user) if is_open && !is_administrator(user) => {
                self.set_user(channel, user, &mut table);
                let text =
                    format!("a caller with no credentials is {user:.64}, and any other is itself");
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
            "each caller needs credentials and an [[access]] entry of its own".to_owned();
        if let Some(user) = user {
            text += &format!(", and MCAUSER({user:.64}) is not carried over");
        }
        if !gaps.is_empty() {
            text += &format!("; it is no longer so that {}", joined(gaps, ", or that "));
        }
        self.note(channel, "MCAUSER", Level::Security, text);
        self.note_tls_needed(channel);
    }

    fn note_tls_needed(&self, channel: &Object) {
        if channel.peek("SSLCIPH").is_empty() {
            let text = "credentials need TLS: remove `tls = false`, and add [tls] with certificates, as certs/README.md says";
            self.note(channel, "SSLCIPH", Level::Task, text);
        }
    }

    pub(super) fn amqp(&self, channel: &Object) -> Converted {
        if channel.is_stopped() || channel.peek("MCAUSER").contains('*') {
            return Err((Level::Security, "nobody may call it".into()));
        }
        let mut table = Table::new(Heading::Single("amqp"), channel.line, channel.label());
        channel.take_all(&["CHLTYPE", "DESCR", "PORT", "MCAUSER"]);
        table.set_string("listen", &format!("0.0.0.0:{}", channel.peek("PORT")));
        self.set_listener_tls(channel, &mut table);
        let text = "it becomes [amqp], where each caller needs a certificate or a password, and neither MCAUSER nor CHLAUTH holds";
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
