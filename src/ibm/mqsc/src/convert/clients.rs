//! The channels that programs call.

use super::Converter;
use super::access::is_administrator;
use super::admission::{Admission, Uses};
use super::channels::{HEADING, is_stopped};
use super::queues::ENDLESS;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use xmitq_core::message::text::joined;

impl Converter<'_> {
    /// With no `user`, only a password or a certificate that an entry knows lets a caller in.
    pub(super) fn client_channel(
        &self,
        channel: &Object,
        uses: &mut Uses,
    ) -> Result<Table, (Level, String)> {
        let (mut table, mut admission) =
            (Table::for_object(HEADING, channel), self.admission(channel, uses));
        let limit = channel.number("MAXINST").filter(|&limit| limit < ENDLESS);
        if admission.is_blocked || is_stopped(channel) || limit == Some(0) {
            return Err((Level::Security, "nobody may call it".into()));
        }
        table.set_string("type", "client");
        self.listeners_tls(channel, &mut table);
        if !channel.peek("SSLCIPH").is_empty() && channel.text("SSLPEER").is_some() {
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
                self.say(channel, "MCAUSER", Level::Security, text);
            }
            _ => self.ask_for_credentials(channel, &admission),
        }
        limit.into_iter().for_each(|it| {
            table.set_number("max_connections", self.within(channel, "MAXINST", it, 1..=100_000))
        });
        self.heartbeat(channel, &mut table);
        channel.is("DISCINT", "0").then(|| channel.take("DISCINT"));
        self.exits(channel, &mut table).map_err(|why| (Level::Security, why))?;
        Ok(table)
    }

    fn ask_for_credentials(&self, channel: &Object, Admission { user, gaps, .. }: &Admission) {
        let mut text =
            "each caller needs credentials and an [[access]] entry of its own".to_owned();
        text.extend(
            user.iter().map(|user| format!(", and MCAUSER({user:.64}) is not carried over")),
        );
        if !gaps.is_empty() {
            text += &format!("; it is no longer so that {}", joined(gaps, ", or that "));
        }
        self.say(channel, "MCAUSER", Level::Security, text);
        self.ask_for_tls(channel);
    }

    fn ask_for_tls(&self, channel: &Object) {
        if channel.peek("SSLCIPH").is_empty() {
            let text = "credentials need TLS: remove `tls = false`, and add [tls] with certificates, as certs/README.md says";
            self.say(channel, "SSLCIPH", Level::Task, text);
        }
    }

    pub(super) fn amqp(&self, channel: &Object) -> Result<Table, (Level, String)> {
        if is_stopped(channel) || channel.peek("MCAUSER").contains('*') {
            return Err((Level::Security, "nobody may call it".into()));
        }
        let mut table = Table::new(Heading::Single("amqp"), channel.line, channel.label());
        channel.take_all(&["CHLTYPE", "DESCR", "PORT", "MCAUSER"]);
        table.set_string("listen", &format!("0.0.0.0:{}", channel.peek("PORT")));
        self.listeners_tls(channel, &mut table);
        let text = "it becomes [amqp], where each caller needs a certificate or a password, and neither MCAUSER nor CHLAUTH holds";
        self.say(channel, "", Level::Security, text);
        self.ask_for_tls(channel);
        Ok(table)
    }

    fn listeners_tls(&self, channel: &Object, table: &mut Table) {
        match (self.has_tls(channel), channel.is("SSLCAUTH", "REQUIRED")) {
            (false, _) => table.set("tls", false),
            (true, true) => table.set("require_certificate", true),
            (true, false) => {}
        }
    }
}
