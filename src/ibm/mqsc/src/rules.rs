//! The records that SET CHLAUTH and SET AUTHREC leave.

use super::object::Object;
use std::collections::{BTreeMap, BTreeSet};

const FOR_PROGRAMS: &str =
    "ALTUSR BROWSE CONNECT GET INQ PUT SET PUB SUB RESUME PASSID PASSALL SETID SETALL";
const FOR_OPERATORS: &str = "CHG CLR DLT DSP CTRL CTRLX";
const FOR_OTHERS: &str = "CRT SYSTEM";
/// What tells one channel rule from another, besides its profile.
const IDENTITY: [&str; 6] = ["TYPE", "ADDRESS", "QMNAME", "CLNTUSER", "SSLPEER", "SSLCERTI"];

#[derive(Default)]
pub struct Rules {
    /// The name of each is its profile.
    pub for_channels: Vec<Object>,
    pub authorities: BTreeMap<Holder, BTreeMap<Profile, Grant>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    User(String),
    Group(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Profile {
    pub object_type: String,
    pub pattern: String,
}

#[derive(Default)]
pub struct Grant {
    pub rights: BTreeSet<&'static str>,
    /// Of each command that has had a part in it.
    pub lines: Vec<usize>,
}

impl Rules {
    pub fn set_for_channels(&mut self, rule: Object) -> Result<(), String> {
        let (action, rules) = (rule.peek("ACTION"), &mut self.for_channels);
        let shares = |other: &Object, names: &[&str]| {
            other.name == rule.name && names.iter().all(|it| given(other, it) == given(&rule, it))
        };
        if action == "REMOVEALL" {
            rules.retain(|other| !shares(other, &["TYPE"]));
            return Ok(());
        }
        let list = check_rule(&rule, &action)?;
        let known = rules.iter().position(|other| shares(other, &IDENTITY));
        match (&*action, known, list) {
            ("REMOVE", None, _) => {}
            (_, None, _) => rules.push(rule),
            ("REPLACE", Some(at), _) => rules[at] = rule,
            ("REMOVE", Some(at), None) => drop(rules.remove(at)),
            (_, Some(at), None) => {
                return Err(format!("line {} has set it; add ACTION(REPLACE)", rules[at].line));
            }
            (_, Some(at), Some(list)) => {
                let listed =
                    rule.attributes.get(list).map(|it| it.values.clone()).unwrap_or_default();
                if let Some(known) = rules[at].attributes.get_mut(list) {
                    known
                        .values
                        .retain(|value| listed.iter().all(|other| other.text != value.text));
                }
                rules.retain(|other| !shares(other, &IDENTITY) || !other.peek(list).is_empty());
                // It stays a rule of its own, so that its line gets its own note.
                rules.extend((action == "ADD").then_some(rule));
            }
        }
        Ok(())
    }

    pub fn set_authority(&mut self, record: &Object, deletes: bool) -> Result<(), String> {
        let (object_type, pattern) = (record.peek("OBJTYPE"), record.peek("PROFILE"));
        let users = record.list("PRINCIPAL").into_iter().map(|name| Holder::User(name.into()));
        let holders: Vec<_> = users
            .chain(record.list("GROUP").into_iter().map(|name| Holder::Group(name.into())))
            .collect();
        let is_for_manager = object_type == "QMGR" && !pattern.eq_ignore_ascii_case("@class");
        if object_type.is_empty() || holders.is_empty() || (pattern.is_empty() && !is_for_manager) {
            return Err("it needs OBJTYPE, PROFILE, and PRINCIPAL or GROUP".into());
        }
        let profile =
            Profile { object_type, pattern: if is_for_manager { "self".into() } else { pattern } };
        let (added, removed) = (rights(record, "AUTHADD")?, rights(record, "AUTHRMV")?);
        for holder in holders {
            let held = self.authorities.entry(holder).or_default();
            if deletes {
                held.remove(&profile);
                continue;
            }
            let grant = held.entry(profile.clone()).or_default();
            grant.rights.extend(&added);
            // AUTHRMV(ALL) is written to start afresh. Any other may be meant as an exception.
            let starts_afresh =
                record.list("AUTHRMV").iter().any(|it| it.eq_ignore_ascii_case("ALL"));
            grant.rights.retain(|right| {
                !removed.contains(right) || (starts_afresh && added.contains(right))
            });
            grant.lines.push(record.line);
        }
        Ok(())
    }

    /// For an object that is deleted.
    pub fn forget(&mut self, object_type: &str, name: &str) {
        let profile = Profile { object_type: object_type.into(), pattern: name.into() };
        self.authorities.values_mut().for_each(|held| drop(held.remove(&profile)));
    }
}

/// With no copy made, since each rule is compared with all before it.
fn given<'a>(rule: &'a Object, name: &str) -> &'a str {
    rule.attributes.get(name).and_then(|it| it.values.first()).map_or("", |value| &value.text)
}

/// Returns the name of its list, if it is of a type that has one.
fn check_rule(rule: &Object, action: &str) -> Result<Option<&'static str>, String> {
    let (needed, is_list) = match &*rule.peek("TYPE") {
        "BLOCKADDR" => ("ADDRLIST", true),
        "BLOCKUSER" => ("USERLIST", true),
        "SSLPEERMAP" => ("SSLPEER", false),
        "QMGRMAP" => ("QMNAME", false),
        "USERMAP" => ("CLNTUSER", false),
        "ADDRESSMAP" => ("ADDRESS", false),
        _ => ("TYPE", false),
    };
    let maps = !is_list && action != "REMOVE" && rule.peek("USERSRC") == "MAP";
    match [needed]
        .into_iter()
        .chain(maps.then_some("MCAUSER"))
        .find(|name| rule.peek(name).is_empty())
    {
        Some(name) => Err(format!("it needs {name}")),
        None => Ok(is_list.then_some(needed)),
    }
}

fn rights(record: &Object, list: &str) -> Result<BTreeSet<&'static str>, String> {
    let (mut rights, every) = (BTreeSet::new(), [FOR_PROGRAMS, FOR_OPERATORS, FOR_OTHERS]);
    for word in record.list(list).into_iter().map(str::to_uppercase) {
        let groups = match &*word {
            "NONE" => &[],
            "ALL" => &every[..2],
            "ALLMQI" => &every[..1],
            "ALLADM" => &every[1..2],
            _ => {
                let known =
                    every.iter().flat_map(|group| group.split(' ')).find(|right| *right == word);
                rights.insert(
                    known.ok_or_else(|| format!("{list} has {word:.20}, which is no authority"))?,
                );
                continue;
            }
        };
        rights.extend(groups.iter().flat_map(|group| group.split(' ')));
    }
    Ok(rights)
}
