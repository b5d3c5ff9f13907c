//! Applies SET CHLAUTH and SET AUTHREC, and holds the records that they leave.

use crate::object::Object;
use std::collections::{BTreeMap, BTreeSet};

const MQI_AUTHORITIES: &str =
    "ALTUSR BROWSE CONNECT GET INQ PUT SET PUB SUB RESUME PASSID PASSALL SETID SETALL";
const ADMIN_AUTHORITIES: &str = "CHG CLR DLT DSP CTRL CTRLX";
const OTHER_AUTHORITIES: &str = "CRT SYSTEM";
/// Two channel rules are the same rule if they have the same profile, and the same values for these
/// attributes.
const IDENTITY_ATTRIBUTES: [&str; 6] =
    ["TYPE", "ADDRESS", "QMNAME", "CLNTUSER", "SSLPEER", "SSLCERTI"];

#[derive(Default)]
pub struct Rules {
    /// The CHLAUTH rules. The name of each is its profile.
    pub channel_rules: Vec<Object>,
    pub authorities: BTreeMap<Holder, BTreeMap<Profile, Grant>>,
}

/// The user or group that an authority record is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    User(String),
    Group(String),
}

/// The objects that an authority record covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Profile {
    pub object_type: String,
    pub pattern: String,
}

#[derive(Default)]
pub struct Grant {
    pub rights: BTreeSet<&'static str>,
    /// The lines of the commands that contributed to the grant.
    pub lines: Vec<usize>,
}

impl Rules {
    pub fn set_channel_rule(&mut self, rule: Object) -> Result<(), String> {
        let action = rule.peek("ACTION");
        let rules = &mut self.channel_rules;
        let agrees_on = |other: &Object, names: &[&str]| {
            other.name == rule.name
                && names.iter().all(|name| first_value(other, name) == first_value(&rule, name))
        };
        if action == "REMOVEALL" {
            rules.retain(|other| !agrees_on(other, &["TYPE"]));
            return Ok(());
        }
        let list = check_rule(&rule, &action)?;
        let known = rules.iter().position(|other| agrees_on(other, &IDENTITY_ATTRIBUTES));
        match (&*action, known, list) {
            ("REMOVE", None, _) => {}
            (_, None, _) => rules.push(rule),
            ("REPLACE", Some(at), _) => rules[at] = rule,
            ("REMOVE", Some(at), None) => {
                rules.remove(at);
            }
            (_, Some(at), None) => {
                return Err(format!(
                    "the rule is already set at line {}; to replace it, add ACTION(REPLACE)",
                    rules[at].line
                ));
            }
            (_, Some(at), Some(list)) => {
                let listed = rule
                    .attributes
                    .get(list)
                    .map(|attribute| attribute.values.clone())
                    .unwrap_or_default();
                if let Some(known) = rules[at].attributes.get_mut(list) {
                    known
                        .values
                        .retain(|value| listed.iter().all(|other| other.text != value.text));
                }
                rules.retain(|other| {
                    !agrees_on(other, &IDENTITY_ATTRIBUTES) || !other.peek(list).is_empty()
                });
                // The addition stays a separate rule, so that its line gets its own note.
                if action == "ADD" {
                    rules.push(rule);
                }
            }
        }
        Ok(())
    }

    pub fn set_authority(&mut self, record: &Object, deletes: bool) -> Result<(), String> {
        let object_type = record.peek("OBJTYPE");
        let pattern = record.peek("PROFILE");
        let users = record.take_list("PRINCIPAL").into_iter().map(|name| Holder::User(name.into()));
        let holders: Vec<_> = users
            .chain(record.take_list("GROUP").into_iter().map(|name| Holder::Group(name.into())))
            .collect();
        let is_for_manager = object_type == "QMGR" && !pattern.eq_ignore_ascii_case("@class");
        if object_type.is_empty() || holders.is_empty() || (pattern.is_empty() && !is_for_manager) {
            return Err(
                "a required attribute is missing; the command must have OBJTYPE, PROFILE, and \
                 either PRINCIPAL or GROUP"
                    .into(),
            );
        }
        let profile =
            Profile { object_type, pattern: if is_for_manager { "self".into() } else { pattern } };
        let added = rights(record, "AUTHADD")?;
        let removed = rights(record, "AUTHRMV")?;
        for holder in holders {
            let grants = self.authorities.entry(holder).or_default();
            if deletes {
                grants.remove(&profile);
                continue;
            }
            let grant = grants.entry(profile.clone()).or_default();
            grant.rights.extend(&added);
            // People write AUTHRMV(ALL) to start from nothing, so AUTHADD wins over it. Any other
            // AUTHRMV may be meant as an exception to AUTHADD.
            let removes_all =
                record.take_list("AUTHRMV").iter().any(|right| right.eq_ignore_ascii_case("ALL"));
            grant
                .rights
                .retain(|right| !removed.contains(right) || (removes_all && added.contains(right)));
            grant.lines.push(record.line);
        }
        Ok(())
    }

    /// Removes the authority records of an object that is deleted.
    pub fn remove_authorities(&mut self, object_type: &str, name: &str) {
        let profile = Profile { object_type: object_type.into(), pattern: name.into() };
        for grants in self.authorities.values_mut() {
            grants.remove(&profile);
        }
    }
}

/// Returns an attribute's first value, or an empty string. Unlike `Object::peek`, it does not copy
/// the value, because each rule is compared with all earlier rules.
fn first_value<'a>(rule: &'a Object, name: &str) -> &'a str {
    rule.attributes
        .get(name)
        .and_then(|attribute| attribute.values.first())
        .map_or("", |value| &value.text)
}

/// Checks that the rule has what its type needs, and returns the name of its list attribute, if
/// any.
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
    let maps_user = !is_list && action != "REMOVE" && rule.peek("USERSRC") == "MAP";
    match [needed]
        .into_iter()
        .chain(maps_user.then_some("MCAUSER"))
        .find(|name| rule.peek(name).is_empty())
    {
        Some(name) => Err(format!("the required attribute {name} is missing")),
        None => Ok(is_list.then_some(needed)),
    }
}

/// Expands the authorities in AUTHADD or AUTHRMV, including groups such as ALLMQI.
fn rights(record: &Object, list: &str) -> Result<BTreeSet<&'static str>, String> {
    let mut rights = BTreeSet::new();
    let all_groups = [MQI_AUTHORITIES, ADMIN_AUTHORITIES, OTHER_AUTHORITIES];
    for word in record.take_list(list).into_iter().map(str::to_uppercase) {
        let groups = match &*word {
            "NONE" => &[],
            "ALL" => &all_groups[..2],
            "ALLMQI" => &all_groups[..1],
            "ALLADM" => &all_groups[1..2],
            _ => {
                let known = all_groups
                    .iter()
                    .flat_map(|group| group.split(' '))
                    .find(|right| *right == word);
                rights.insert(known.ok_or_else(|| {
                    format!("{list} contains {word:.20}, which is not an IBM MQ authority")
                })?);
                continue;
            }
        };
        rights.extend(groups.iter().flat_map(|group| group.split(' ')));
    }
    Ok(rights)
}
