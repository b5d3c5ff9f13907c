//! Writes the agent's own settings: the top-level keys of the configuration, and `[tls]`.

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
        let manager = &self.definitions.manager;
        let mut top = Table::new(Heading::Top, manager.line, manager.label());
        top.description = manager.take_text("DESCR");
        top.set_string("name", &self.name);
        if let Some(address) = self.listen(channels) {
            top.set_string("listen", &address.to_string());
        }
        if let Some(name) = self.dead_letter_queue() {
            top.set_string("dead_letter_queue", &name);
        }
        if let Some(name) = self.default_transmission_queue() {
            top.set_string("default_transmission_queue", &name);
        }
        let mut tables = vec![top];
        if let Some(line) = channels.first_tls_line {
            tables.push(self.tls(line));
        }
        tables
    }

    /// Returns the script's dead-letter queue. If the script has no usable DEADQ but defines a
    /// queue called DLQ, returns IBM's usual name instead, so that xmitq's default does not send
    /// dead letters to that ordinary queue.
    pub(super) fn dead_letter_queue(&self) -> Option<String> {
        let manager = &self.definitions.manager;
        let is_usable = |name: &String| {
            self.definitions
                .get(Kind::Local, name)
                .is_none_or(|queue| queue.kind == Kind::Local && queue.peek("USAGE") == "NORMAL")
        };
        let named = manager.take_text("DEADQ");
        if named.as_ref().is_some_and(is_usable) {
            return named;
        }
        let fallback =
            self.definitions.get(Kind::Local, "DLQ").map(|_| "SYSTEM.DEAD.LETTER.QUEUE".to_owned());
        let problem = if named.is_some() {
            "DEADQ does not name a normal local queue"
        } else {
            "DEADQ is not set"
        };
        let name = fallback.as_deref().unwrap_or("DLQ");
        let text = format!(
            "{problem}, so dead letters go to the queue {name}; to make a channel pause when it \
             cannot deliver a message, set `dead_letter_queue = false`"
        );
        self.note(manager, "DEADQ", Level::Remark, text);
        fallback
    }

    fn listen(&self, channels: &Channels) -> Option<Endpoint> {
        let is_used = |listener: &Object| listener.peek("PORT") != "0" || listener.is_started();
        let mut listeners = self.select(|kind| kind == Kind::Listener, is_used);
        // Stopped listeners come last, and the script's own come before IBM's.
        listeners.sort_by_key(|listener| (listener.is_stopped(), listener.is_ibm_default()));
        let mut chosen = None;
        for listener in listeners {
            match (&chosen, address(listener)) {
                (None, Some(address)) => {
                    chosen = Some(address);
                    listener.take_all(&["DESCR", "CONTROL"]);
                    if listener.peek("CONTROL") == "MANUAL" || listener.is_stopped() {
                        self.note(
                            listener,
                            "CONTROL",
                            Level::Remark,
                            "the listener cannot be started or stopped separately; the agent \
                             listens whenever it is running",
                        );
                    }
                    listener.note_untaken(self.notes);
                }
                (Some(first), Some(_)) => self.leave_out(
                    listener,
                    Level::Remark,
                    format_args!(
                        "an agent accepts channel connections on only one address, and another \
                         listener in the script already provides the address {first}"
                    ),
                ),
                (_, None) => self.leave_out(
                    listener,
                    Level::Task,
                    "the listener does not use TCP, or its IPADDR or PORT is not valid",
                ),
            }
        }
        if chosen.is_some() {
            return chosen;
        }
        let line = channels.first_accepting_line?;
        let text = format!(
            "this channel accepts incoming connections, but the script has no usable listener, so \
             `listen` is set to {ANY_HOST}:{DEFAULT_PORT}"
        );
        self.notes.add(line, Level::Remark, text);
        Some(Endpoint { host: ANY_HOST.into(), port: DEFAULT_PORT })
    }

    fn tls(&self, line: usize) -> Table {
        let mut table = Table::new(Heading::Single("tls"), line, "TLS".into());
        let manager = &self.definitions.manager;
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
            "TLS needs certificates, which an MQSC script does not contain; export three PEM \
             files: certs/{stem}.pem (the certificate), certs/{stem}.key (its key) and \
             certs/ca.pem (the CA certificate); to create new certificates instead, see \
             docs/guides/certificates.md"
        );
        self.notes.add(
            manager.attributes.get("SSLKEYR").map_or(line, |attribute| attribute.line),
            Level::Task,
            text,
        );
        table
    }
}

fn address(listener: &Object) -> Option<Endpoint> {
    let port =
        listener.take_number("PORT").filter(|&port| port != 0).unwrap_or(DEFAULT_PORT.into());
    let host = listener.take_text("IPADDR").filter(|host| host != "*").unwrap_or(ANY_HOST.into());
    let mut all = xmitq_ibm_structures::connection_name::endpoints(&format!("{host}({port})"))?;
    all.pop().filter(|_| listener.peek("TRPTYPE").eq_ignore_ascii_case("TCP"))
}
