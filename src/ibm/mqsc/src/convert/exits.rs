//! Converts a channel's exits to entries for the host of IBM's exits.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Table, string_value};
use toml_edit::{InlineTable, Value};
use xmitq_exit_host::{is_reserved_name, name_of};

impl Converter<'_> {
    /// Sets the keys for all exits. It fails if the channel would otherwise run without one of
    /// them.
    pub(super) fn set_exits(&self, channel: &Object, table: &mut Table) -> Result<(), String> {
        let kind = channel.peek("CHLTYPE");
        let is_client = kind == "SVRCONN";
        let receives = kind == "RCVR" || kind == "RQSTR";
        if let Some(exit) = self.exit_entries(channel, "SCY")?.pop() {
            table.set("security_exit", exit);
        }
        if !is_client {
            // IBM runs exits in the order written, and xmitq runs them backwards at the receiver.
            let mut exits = self.exit_entries(channel, "MSG")?;
            if receives {
                exits.reverse();
            }
            table.set_array("message_exits", exits);
        }
        table.set_array("send_exits", self.exit_entries(channel, "SEND")?);
        table.set_array("receive_exits", self.exit_entries(channel, "RCV")?);
        if receives && let Some(exit) = self.exit_entries(channel, "MR")?.pop() {
            table.set("retry_exit", exit);
        }
        Ok(())
    }

    /// Converts the attributes that begin with `prefix`, such as MSGEXIT and MSGDATA.
    fn exit_entries(&self, channel: &Object, prefix: &str) -> Result<Vec<Value>, String> {
        let attribute = format!("{prefix}EXIT");
        let exits = channel.take_list(&attribute);
        let data = if exits.iter().all(|exit| exit.is_empty()) {
            Vec::new()
        } else {
            channel.take_list(&format!("{prefix}DATA"))
        };
        if data.iter().skip(exits.len()).any(|data| !data.is_empty()) {
            let text = format!(
                "{prefix}DATA has more values than {attribute} has exits, so the extra values are \
                 ignored"
            );
            self.note(channel, &format!("{prefix}DATA"), Level::Remark, text);
        }
        let to_entry = |(index, exit): (usize, &&str)| {
            let (name, function) = split_exit(exit)
                .ok_or_else(|| format!("{attribute} must have the form library(function)"))?;
            let text = format!(
                "the exit {exit:.128} must be rebuilt for xmitq; compile its source with the \
                 headers in mqi/include, and install the library as exits/{name}.so"
            );
            self.note(channel, &attribute, Level::Task, text);
            let mut entry = InlineTable::new();
            entry.insert("name", string_value(&name));
            entry.insert("abi", string_value("ibm"));
            entry.insert("function", string_value(function));
            if let Some(data) = data.get(index).filter(|data| !data.is_empty()) {
                entry.insert("data", string_value(data));
            }
            Ok(entry.into())
        };
        exits.iter().enumerate().filter(|(_, exit)| !exit.is_empty()).map(to_entry).collect()
    }
}

/// Splits `library(function)` into a valid exit name and the function.
fn split_exit(exit: &str) -> Option<(String, &str)> {
    let (path, function) = exit.trim().strip_suffix(')')?.rsplit_once('(')?;
    let file = path.trim_end().rsplit(['/', '\\']).next()?;
    let stem = name_of(file).unwrap_or(file);
    let name = format!("{stem:.60}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let name = if is_reserved_name(&name) { name + "_ibm" } else { name };
    let function = function.trim();
    (!name.is_empty() && !function.is_empty()).then_some((name, function))
}
