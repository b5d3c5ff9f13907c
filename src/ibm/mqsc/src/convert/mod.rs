//! From an estate to the tables of a configuration.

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

use super::Answers;
use super::estate::Estate;
use super::notes::{Level, Notes};
use super::object::Object;
use super::rules::Holder;
use super::table::Table;
use super::vocabulary::Kind;
use std::cell::RefCell;
use xmitq_core::message::text::{count, joined};

/// So many of IBM's own objects are listed one by one. A dump has about a hundred.
const FEW: usize = 10;

struct Converter<'a> {
    estate: &'a Estate,
    answers: &'a Answers,
    notes: &'a Notes,
    /// Of the agent, or `UNKNOWN`.
    name: String,
    /// The lines of IBM's own objects that are left out, and what each is.
    skipped: RefCell<Vec<(usize, String)>>,
}

pub fn convert(estate: &Estate, answers: &Answers, notes: &Notes) -> Result<Vec<Table>, String> {
    check(estate, answers)?;
    let name = partners::own_name(estate, answers, notes);
    let it = Converter { estate, answers, notes, name, skipped: RefCell::default() };
    let (channels, subscriptions) = (it.channels(), it.subscriptions());
    let (queues, ibm, access) = (it.queues(), it.ibm(), it.access());
    let agent = it.agent(&channels);
    it.list_rest();
    let all = [
        agent,
        channels.amqp.into_iter().collect(),
        queues,
        channels.tables,
        subscriptions,
        access,
        ibm,
    ];
    Ok(all.into_iter().flatten().collect())
}

fn check(estate: &Estate, Answers { partners, groups, .. }: &Answers) -> Result<(), String> {
    let has_partner =
        |channel: &Object| ["SDR", "SVR", "RCVR", "RQSTR"].contains(&&*channel.peek("CHLTYPE"));
    if let Some(name) =
        partners.keys().find(|name| !estate.get(Kind::Channel, name).is_some_and(has_partner))
    {
        return Err(format!(
            "--partner names {name}, and the script defines no such message channel"
        ));
    }
    match groups
        .keys()
        .find(|name| !estate.rules.authorities.contains_key(&Holder::Group(name.to_string())))
    {
        Some(name) => Err(format!(
            "--group names {name}, and no SET AUTHREC does; one without quotes is in upper case"
        )),
        None => Ok(()),
    }
}

impl<'a> Converter<'a> {
    /// At the line of `attribute`, or of the object if it has none.
    fn say(&self, object: &Object, attribute: &str, level: Level, text: impl std::fmt::Display) {
        self.notes.add(object.line_of(attribute), level, format!("{}: {text}", object.label()));
    }

    fn leave_out(&self, object: &Object, level: Level, why: impl std::fmt::Display) {
        self.notes.add(
            object.line,
            level,
            format!("{} is not carried over: {why}", object.label()),
        );
    }

    /// Those of a kind, but for IBM's own that nothing needs.
    fn wanted(
        &self,
        is_kind: impl Fn(Kind) -> bool,
        is_needed: impl Fn(&Object) -> bool,
    ) -> Vec<&'a Object> {
        let mut all = self.estate.all(is_kind);
        let skipped = all.extract_if(.., |object| object.is_ibms_own() && !is_needed(object));
        self.skipped.borrow_mut().extend(skipped.map(|object| (object.line, object.label())));
        all
    }

    fn list_rest(&self) {
        for list in self.wanted(|kind| kind == Kind::Namelist, |it| it.name == topics::STREAMS) {
            if list.name != topics::STREAMS {
                self.leave_out(list, Level::Remark, "a namelist has no equivalent");
            }
        }
        self.estate.manager.take("CONNAUTH");
        let named = self.estate.manager.peek("CONNAUTH");
        for source in self.wanted(|kind| kind == Kind::AuthInfo, |it| it.name == named) {
            let why = "the agent checks passwords against `password_hash` in [[access]], and revocations against `crl` in [tls]";
            self.leave_out(source, Level::Security, why);
        }
        if self.estate.manager.attributes.contains_key("CONNAUTH") {
            let text = "CONNAUTH is not carried over: a password that a client gives is always checked, against `password_hash`";
            self.say(&self.estate.manager, "CONNAUTH", Level::Security, text);
        }
        self.estate.manager.list_rest(self.notes);
        let (mut skipped, why) =
            (self.skipped.take(), "what DEFINE takes from a default object is honoured");
        skipped.sort();
        match skipped.get(FEW) {
            Some(_) => {
                let (all, lines) =
                    (count(skipped.len(), "object"), joined(skipped.iter().map(|it| it.0), ", "));
                self.notes.add(
                    skipped[0].0,
                    Level::Remark,
                    format!("{all} of IBM MQ's own are left out, at lines {lines}; {why}"),
                );
            }
            None => skipped.iter().for_each(|(line, label)| {
                self.notes.add(
                    *line,
                    Level::Remark,
                    format!("{label} is IBM MQ's own, and is left out; {why}"),
                )
            }),
        }
    }
}
