//! The channels that programs call.

use super::Converter;
use super::access::is_administrator;
use super::admission::Uses;
use super::channels::{HEADING, is_stopped};
use super::queues::ENDLESS;
use crate::message::text::joined;
use crate::mqsc::document::Table;
use crate::mqsc::notes::Level;
use crate::mqsc::object::Object;

impl Converter<'_> {
    /// With no `user`, only a password or a certificate that an entry knows lets a caller in.
    pub(super) fn client_channel(
        &self,
        channel: &Object,
        uses: &mut Uses,
    ) -> Result<Table, (Level, String)> {
        let (mut table, mut admission) =
            (Table::of(HEADING, channel), self.admission(channel, uses));
        let limit = channel.number("MAXINST").filter(|&limit| limit < ENDLESS);
        if admission.is_blocked || is_stopped(channel) || limit == Some(0) {
            return Err((Level::Security, "nobody may call it".into()));
        }
        table.text("type", "client");
        self.listeners_tls(channel, &mut table);
        let has_peer = !channel.peek("SSLCIPH").is_empty() && channel.text("SSLPEER").is_some();
        admission.gaps.extend(
            (has_peer || !admission.cert_names.is_empty())
                .then(|| "it picks callers by their certificates".into()),
        );
        let is_open = admission.gaps.is_empty() && !admission.needs_password;
        match admission.user.filter(|user| is_open && !is_administrator(user)) {
            Some(user) => {
                self.set_user(channel, &user, &mut table);
                self.say(
                    channel,
                    "MCAUSER",
                    Level::Security,
                    format_args!(
                        "a caller with no credentials is {user:.64}, and any other is itself"
                    ),
                );
            }
            None => {
                let lost = if admission.gaps.is_empty() {
                    String::new()
                } else {
                    format!("; that is now the only check, where {}", joined(&admission.gaps, "; "))
                };
                let text = format!(
                    "each caller needs a certificate or a password, and an [[access]] entry, which `xmitq client new` makes{lost}"
                );
                self.say(channel, "MCAUSER", Level::Security, text);
            }
        }
        limit.into_iter().for_each(|it| {
            table.raw("max_connections", self.within(channel, "MAXINST", it, 1..=100_000))
        });
        self.heartbeat(channel, &mut table);
        channel.is("DISCINT", "0").then(|| channel.take("DISCINT"));
        self.exits(channel, &mut table).map_err(|why| (Level::Security, why))?;
        Ok(table)
    }

    pub(super) fn amqp(&self, channel: &Object) -> Table {
        let mut table = Table::new("[amqp]", channel.line, channel.label());
        channel.take_all(&["CHLTYPE", "DESCR", "PORT", "MCAUSER"]);
        table.text("listen", &format!("0.0.0.0:{}", channel.peek("PORT")));
        self.listeners_tls(channel, &mut table);
        let text = "it becomes [amqp], where each caller needs a certificate or a password, and neither MCAUSER nor CHLAUTH holds";
        self.say(channel, "", Level::Security, text);
        table
    }

    fn listeners_tls(&self, channel: &Object, table: &mut Table) {
        match (self.has_tls(channel), channel.is("SSLCAUTH", "REQUIRED")) {
            (false, _) => table.raw("tls", false),
            (true, true) => table.raw("require_certificate", true),
            (true, false) => {}
        }
    }
}
