//! Converts a script's definitions to the tables of a configuration.

mod access;
mod admission;
mod agent;
mod channels;
mod clients;
mod exits;
mod partners;
mod profile;
mod queues;
mod topics;
mod tuning;

use crate::ImportOptions;
use crate::definitions::Definitions;
use crate::notes::{Level, Notes};
use crate::object::Object;
use crate::rules::Holder;
use crate::table::Table;
use crate::vocabulary::Kind;
use std::cell::RefCell;
use xmitq_core::message::text::{count, joined};

/// Up to this many of IBM's own objects get a note each. More than that share one note, since a
/// dump has about a hundred.
const MAX_INDIVIDUAL_NOTES: usize = 10;

struct Converter<'a> {
    definitions: &'a Definitions,
    options: &'a ImportOptions,
    notes: &'a Notes,
    /// The agent's name, or `UNKNOWN`.
    name: String,
    /// The line and label of each of IBM's own objects that is omitted.
    omitted_defaults: RefCell<Vec<(usize, String)>>,
}

pub fn convert(
    definitions: &Definitions,
    options: &ImportOptions,
    notes: &Notes,
) -> Result<Vec<Table>, String> {
    check_options(definitions, options)?;
    let name = partners::own_name(definitions, options, notes);
    let converter =
        Converter { definitions, options, notes, name, omitted_defaults: RefCell::default() };
    let channels = converter.channels();
    let subscriptions = converter.subscriptions();
    let queues = converter.queues();
    let ibm = converter.ibm();
    let access = converter.access();
    let mut tables = converter.agent(&channels);
    // This comes last, because it reports whatever the steps above have not taken.
    converter.note_remainder();
    tables.extend(channels.amqp);
    for group in [queues, channels.tables, subscriptions, access, ibm] {
        tables.extend(group);
    }
    Ok(tables)
}

/// Checks that each option names a channel or group that the script has.
fn check_options(
    definitions: &Definitions,
    ImportOptions { partners, groups, .. }: &ImportOptions,
) -> Result<(), String> {
    let is_message_channel =
        |channel: &Object| ["SDR", "SVR", "RCVR", "RQSTR"].contains(&&*channel.peek("CHLTYPE"));
    if let Some(name) = partners
        .keys()
        .find(|name| !definitions.get(Kind::Channel, name).is_some_and(is_message_channel))
    {
        return Err(format!(
            "`--partner` names {name}, but the script defines no such message channel; name a \
             channel of type SDR, SVR, RCVR or RQSTR"
        ));
    }
    match groups
        .keys()
        .find(|name| !definitions.rules.authorities.contains_key(&Holder::Group(name.to_string())))
    {
        Some(name) => Err(format!(
            "`--group` names {name}, but no SET AUTHREC command in the script names that group; \
             check the letter case, because MQSC reads an unquoted name as upper case"
        )),
        None => Ok(()),
    }
}

impl<'a> Converter<'a> {
    /// Adds a note at the line of `attribute`, or at the object's line if the attribute is absent.
    fn note(&self, object: &Object, attribute: &str, level: Level, text: impl std::fmt::Display) {
        self.notes.add(object.line_of(attribute), level, format!("{}: {text}", object.label()));
    }

    fn leave_out(&self, object: &Object, level: Level, why: impl std::fmt::Display) {
        self.notes.add(object.line, level, format!("{} is not imported: {why}", object.label()));
    }

    /// Returns the objects of a kind. IBM's own objects are recorded in `omitted_defaults` instead,
    /// unless they are needed.
    fn select(
        &self,
        is_kind: impl Fn(Kind) -> bool,
        is_needed: impl Fn(&Object) -> bool,
    ) -> Vec<&'a Object> {
        let mut all = self.definitions.all(is_kind);
        let omitted_defaults =
            all.extract_if(.., |object| object.is_ibm_default() && !is_needed(object));
        self.omitted_defaults
            .borrow_mut()
            .extend(omitted_defaults.map(|object| (object.line, object.label())));
        all
    }

    fn note_remainder(&self) {
        for list in
            self.select(|kind| kind == Kind::Namelist, |list| list.name == topics::STREAMS_NAMELIST)
        {
            if list.name != topics::STREAMS_NAMELIST {
                self.leave_out(list, Level::Remark, "xmitq has no namelists");
            }
        }
        self.definitions.manager.take("CONNAUTH");
        let named = self.definitions.manager.peek("CONNAUTH");
        for source in self.select(|kind| kind == Kind::AuthInfo, |source| source.name == named) {
            let why = "xmitq has no AUTHINFO objects; to check passwords, set `password_hash` in \
                       [[access]]; to refuse revoked certificates, set `crl` in [tls]";
            self.leave_out(source, Level::Security, why);
        }
        if self.definitions.manager.attributes.contains_key("CONNAUTH") {
            let text = "CONNAUTH is not imported: if a client sends a password, the agent always \
                        checks it against `password_hash` in [[access]]";
            self.note(&self.definitions.manager, "CONNAUTH", Level::Security, text);
        }
        self.definitions.manager.note_untaken(self.notes);
        let mut omitted_defaults = self.omitted_defaults.take();
        let why = "imported objects still get the attributes that they inherit from IBM MQ's \
                   default objects";
        omitted_defaults.sort();
        if omitted_defaults.len() > MAX_INDIVIDUAL_NOTES {
            let all = count(omitted_defaults.len(), "IBM MQ system object");
            let lines = joined(omitted_defaults.iter().map(|(line, _)| line), ", ");
            self.notes.add(
                omitted_defaults[0].0,
                Level::Remark,
                format!("{all} are not imported (lines {lines}); {why}"),
            );
        } else {
            for (line, label) in omitted_defaults {
                self.notes.add(
                    line,
                    Level::Remark,
                    format!("{label} is an IBM MQ system object, so it is not imported; {why}"),
                );
            }
        }
    }
}
