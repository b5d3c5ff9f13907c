//! A channel's exits.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::table::{Table, string_value};
use toml_edit::{InlineTable, Value};
use xmitq_exit_host::{is_built_in, name_of};

impl Converter<'_> {
    /// Fails if the channel would run without one of them.
    pub(super) fn exits(&self, channel: &Object, table: &mut Table) -> Result<(), String> {
        let kind = channel.peek("CHLTYPE");
        let (is_client, receives) = (kind == "SVRCONN", kind == "RCVR" || kind == "RQSTR");
        self.list(channel, "SCY")?.into_iter().for_each(|exit| table.set("security_exit", exit));
        if !is_client {
            // IBM's lists run as they are written, and ours run backwards on what arrives.
            let mut exits = self.list(channel, "MSG")?;
            receives.then(|| exits.reverse());
            table.set_array("message_exits", exits);
        }
        table.set_array("send_exits", self.list(channel, "SEND")?);
        table.set_array("receive_exits", self.list(channel, "RCV")?);
        if receives {
            self.list(channel, "MR")?.into_iter().for_each(|exit| table.set("retry_exit", exit));
        }
        Ok(())
    }

    fn list(&self, channel: &Object, prefix: &str) -> Result<Vec<Value>, String> {
        let attribute = format!("{prefix}EXIT");
        let exits = channel.list(&attribute);
        let data = if exits.iter().all(|exit| exit.is_empty()) {
            Vec::new()
        } else {
            channel.list(&format!("{prefix}DATA"))
        };
        if data.iter().skip(exits.len()).any(|data| !data.is_empty()) {
            let text = format!(
                "{prefix}DATA has more values than there are exits, and the rest is left out"
            );
            self.say(channel, &format!("{prefix}DATA"), Level::Remark, text);
        }
        let mention = |(index, exit): (usize, &&str)| {
            let (name, function) =
                split(exit).ok_or_else(|| format!("{attribute} is not library(function)"))?;
            let text =
                format!("build the source of {exit:.128} against mqi/include, as exits/{name}.so");
            self.say(channel, &attribute, Level::Task, text);
            let mut entry = InlineTable::new();
            entry.insert("name", string_value(&name));
            entry.insert("abi", string_value("ibm"));
            entry.insert("function", string_value(function));
            if let Some(data) = data.get(index).filter(|data| !data.is_empty()) {
                entry.insert("data", string_value(data));
            }
            Ok(entry.into())
        };
        exits.iter().enumerate().filter(|(_, exit)| !exit.is_empty()).map(mention).collect()
    }
}

/// Returns a name that an exit may have here, and the function.
fn split(exit: &str) -> Option<(String, &str)> {
    let (path, function) = exit.trim().strip_suffix(')')?.rsplit_once('(')?;
    let file = path.trim_end().rsplit(['/', '\\']).next()?;
    let stem = name_of(file).unwrap_or(file);
    let name = format!("{stem:.60}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let name = if is_built_in(&name) { name + "_ibm" } else { name };
    Some((name, function.trim()))
        .filter(|(name, function)| !name.is_empty() && !function.is_empty())
}
