//! The keys at the top of the file, and `[tls]`.

use super::Converter;
use super::channels::Channels;
use crate::document::UNKNOWN;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Heading, Table};
use crate::vocabulary::Kind;
use xmitq_core::config::Endpoint;

const DEFAULT_PORT: u16 = 1414;
const ANY_HOST: &str = "0.0.0.0";

impl Converter<'_> {
    pub(super) fn agent(&self, channels: &Channels) -> Vec<Table> {
        let (manager, mut top) = (
            &self.estate.manager,
            Table::for_object(
                Heading::Top,
                &Object { name: self.name.clone(), ..self.estate.manager.clone() },
            ),
        );
        manager.take("DESCR");
        self.listen(channels)
            .into_iter()
            .for_each(|address| top.set_string("listen", &address.to_string()));
        self.dead_letter_queue()
            .into_iter()
            .for_each(|name| top.set_string("dead_letter_queue", &name));
        self.default_transmission_queue()
            .into_iter()
            .for_each(|name| top.set_string("default_transmission_queue", &name));
        [top].into_iter().chain(channels.first_with_tls.map(|line| self.tls(line))).collect()
    }

    /// The script's, or one that keeps a queue called DLQ from becoming it.
    pub(super) fn dead_letter_queue(&self) -> Option<String> {
        let manager = &self.estate.manager;
        let is_fit = |name: &String| {
            self.estate
                .get(Kind::Local, name)
                .is_none_or(|it| it.kind == Kind::Local && it.peek("USAGE") == "NORMAL")
        };
        let named = manager.text("DEADQ");
        if named.as_ref().is_some_and(is_fit) {
            return named;
        }
        let other =
            self.estate.get(Kind::Local, "DLQ").map(|_| "SYSTEM.DEAD.LETTER.QUEUE".to_owned());
        let lack = if named.is_some() { "DEADQ is no local queue" } else { "it has no DEADQ" };
        let name = other.as_deref().unwrap_or("DLQ");
        let text = format!(
            "{lack}, so dead letters go to {name}; with `dead_letter_queue = false` a channel pauses instead"
        );
        self.say(manager, "DEADQ", Level::Remark, text);
        other
    }

    fn listen(&self, channels: &Channels) -> Option<Endpoint> {
        let is_used = |it: &Object| {
            it.peek("PORT") != "0" || it.switched.is_some_and(|(_, is_started)| is_started)
        };
        let mut listeners = self.wanted(|kind| kind == Kind::Listener, is_used);
        // One that is stopped comes last, and one that the script has made comes first.
        listeners.sort_by_key(|it| {
            (it.switched.is_some_and(|(_, is_started)| !is_started), it.is_ibms_own())
        });
        let mut chosen = None;
        for listener in listeners {
            match (&chosen, address(listener)) {
                (None, Some(address)) => {
                    chosen = Some(address);
                    listener.take_all(&["DESCR", "CONTROL"]);
                    if listener.peek("CONTROL") == "MANUAL"
                        || listener.switched.is_some_and(|(_, is_started)| !is_started)
                    {
                        self.say(
                            listener,
                            "CONTROL",
                            Level::Remark,
                            "the agent listens for as long as it runs",
                        );
                    }
                    listener.list_rest(self.notes);
                }
                (Some(first), Some(_)) => self.leave_out(
                    listener,
                    Level::Remark,
                    format_args!("an agent has one port for channels, {first}"),
                ),
                (_, None) => self.leave_out(
                    listener,
                    Level::Task,
                    "it has no TCP address and port that can be read",
                ),
            }
        }
        let line = channels.first_to_answer.filter(|_| chosen.is_none());
        chosen.or(line.map(|line| {
            let text = format!("a channel waits for calls and there is no listener, so `listen` is {ANY_HOST}:{DEFAULT_PORT}");
            self.notes.add(line, Level::Remark, text);
            Endpoint { host: ANY_HOST.into(), port: DEFAULT_PORT }
        }))
    }

    fn tls(&self, line: usize) -> Table {
        let (mut table, manager) =
            (Table::new(Heading::Single("tls"), line, "TLS".into()), &self.estate.manager);
        let stem = if self.name == UNKNOWN {
            "agent".into()
        } else {
            self.name.to_lowercase().replace(['/', '%'], "_")
        };
        for (key, file) in [
            ("cert", format!("{stem}.pem")),
            ("key", format!("{stem}.key")),
            ("ca", "ca.pem".into()),
        ] {
            table.set_string(key, &format!("certs/{file}"));
        }
        manager.take_all(&["SSLKEYR", "CERTLABL"]);
        let text = format!(
            "a script has no certificates: export them as PEM to certs/{stem}.pem, certs/{stem}.key and certs/ca.pem, \
             or make new ones as certs/README.md says"
        );
        self.notes.add(
            manager.attributes.get("SSLKEYR").map_or(line, |it| it.line),
            Level::Task,
            text,
        );
        table
    }
}

fn address(listener: &Object) -> Option<Endpoint> {
    let port = listener.number("PORT").filter(|&port| port != 0).unwrap_or(DEFAULT_PORT.into());
    let host = listener.text("IPADDR").filter(|host| host != "*").unwrap_or(ANY_HOST.into());
    let mut all = xmitq_ibm_structures::connection_name::endpoints(&format!("{host}({port})"))?;
    all.pop().filter(|_| listener.peek("TRPTYPE").eq_ignore_ascii_case("TCP"))
}
