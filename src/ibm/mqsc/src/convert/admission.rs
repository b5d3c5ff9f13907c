//! Works out who may connect to a channel, from its attributes and the SET CHLAUTH rules.
//!
//! A restriction that has no equivalent keeps the channel closed until an operator has reviewed it.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::vocabulary::Kind;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::CertName;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Pattern, matches_glob};

/// Who may connect to one channel, and as which user.
#[derive(Default)]
pub struct Admission {
    /// Nobody may connect.
    pub is_blocked: bool,
    /// The reasons why the converted channel would admit more than the original, or grant more.
    pub gaps: Vec<String>,
    /// The partners that the rules name, if they name any.
    pub partners: Vec<String>,
    pub cert_names: Vec<String>,
    pub user: Option<String>,
    pub needs_password: bool,
}

/// Maps the line of each rule to the channels that the rule applied to.
pub type RuleUses = BTreeMap<usize, BTreeSet<String>>;

fn denies(rule: &Object) -> bool {
    rule.peek("TYPE").starts_with("BLOCK") || rule.peek("USERSRC") == "NOACCESS"
}

fn is_catch_all(rule: &Object) -> bool {
    let is_any = |name| rule.peek(name) == "*";
    match &*rule.peek("TYPE") {
        "ADDRESSMAP" => is_any("ADDRESS"),
        "QMGRMAP" => is_any("QMNAME") && !checks_address_or_issuer(rule),
        "USERMAP" => is_any("CLNTUSER") && !checks_address_or_issuer(rule),
        _ => false,
    }
}

/// Returns whether the rule depends on an address or an issuer, neither of which the agent checks.
fn checks_address_or_issuer(rule: &Object) -> bool {
    !["", "*"].contains(&&*rule.peek("ADDRESS")) || !rule.peek("SSLCERTI").is_empty()
}

/// When several rules match a connection, the one with the highest rank decides. A rank compares,
/// in order: whether the profile has no `*`, the position of its first `*`, its number of literal
/// characters, and the rule's type.
fn rank(rule: &Object) -> (bool, usize, usize, Option<usize>) {
    let order = ["ADDRESSMAP", "QMGRMAP", "USERMAP", "SSLPEERMAP"]
        .iter()
        .position(|kind| *kind == rule.peek("TYPE"));
    (
        !rule.name.contains('*'),
        rule.name.find('*').unwrap_or(0),
        rule.name.replace('*', "").len(),
        order,
    )
}

/// Converts SSLPEER to a `partner_cert_name`. Returns `None` if it uses anything that has no
/// equivalent.
pub fn cert_name(peer: &str) -> Option<String> {
    let convert = |part: &str| {
        let Some((key, value)) = part.split_once('=') else { return Some(part.to_owned()) };
        match key.trim().to_uppercase().as_str() {
            "E" | "MAIL" => Some(format!("Email={value}")),
            "S" | "SP" => Some(format!("ST={value}")),
            // To IBM this is the certificate's serial number, but to xmitq it is an attribute of
            // the subject.
            "SERIALNUMBER" => None,
            _ => Some(part.to_owned()),
        }
    };
    let parts: Vec<_> = peer.split(',').map(convert).collect::<Option<_>>()?;
    let name = parts.join(",").parse::<CertName>().ok().filter(|_| !peer.contains([';', '{']))?;
    matches!(name, CertName::Subject(_)).then(|| name.to_string())
}

impl Converter<'_> {
    /// Applies the CHLAUTH rules to a channel, and records in `uses` which rules had an effect.
    pub(super) fn admission(&self, channel: &Object, uses: &mut RuleUses) -> Admission {
        let is_client = channel.peek("CHLTYPE") == "SVRCONN";
        let mut admission =
            Admission { user: channel.take_text("MCAUSER"), ..Admission::default() };
        let mut rules = self.rules_for(channel, is_client);
        let blocks: Vec<_> =
            rules.extract_if(.., |rule| rule.peek("TYPE").starts_with("BLOCK")).collect();
        // The best rule that matches every connection hides all rules of a lower rank.
        let catch_all =
            rules.iter().copied().filter(|rule| is_catch_all(rule)).max_by_key(|rule| rank(rule));
        rules.retain(|rule| {
            !is_catch_all(rule) && catch_all.is_none_or(|catch_all| rank(rule) >= rank(catch_all))
        });
        for rule in rules.iter().chain(&blocks).chain(&catch_all) {
            uses.entry(rule.line).or_default().insert(channel.name.clone());
        }
        admission.needs_password = self.needs_password()
            || rules.iter().chain(&catch_all).any(|rule| rule.peek("CHCKCLNT") == "REQUIRED");
        let own_user = admission.user.clone();
        let user_for_rule = |rule: &Object| {
            if rule.peek("USERSRC") == "MAP" {
                Some(rule.peek("MCAUSER"))
            } else {
                own_user.clone()
            }
        };
        let is_open = !catch_all.is_some_and(denies);
        if is_open && let Some(catch_all) = catch_all {
            admission.user = user_for_rule(catch_all);
        }
        let (refusing, mut allowing): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| denies(rule));
        // On an open channel, rules that neither refuse anyone nor change the user can be ignored.
        // Rules that name partners are kept, since it is safe to treat those partners as the only
        // ones.
        let names_partner =
            |rule: &&Object| rule.peek("TYPE") == "QMGRMAP" && !checks_address_or_issuer(rule);
        if is_open
            && !allowing.iter().all(names_partner)
            && refusing.is_empty()
            && allowing.iter().all(|rule| user_for_rule(rule) == admission.user)
        {
            allowing.clear();
        }
        admission.is_blocked = !is_open && allowing.is_empty();
        for rule in &refusing {
            admission
                .gaps
                .push(format!("the CHLAUTH rule at line {} refuses some connections", rule.line));
        }
        // One skipped command is enough to close the channel, and a script may have thousands.
        if let Some(skipped) =
            self.definitions.skipped.iter().find(|skipped| skipped.may_concern(&channel.name))
        {
            let gap = format!(
                "the invalid command at line {} may have been meant to refuse some connections",
                skipped.line
            );
            admission.gaps.push(gap);
        }
        admission.apply_allowing_rules(&allowing, user_for_rule);
        for rule in &blocks {
            admission.apply_block_rule(rule);
        }
        // No real user has a `*` in its name, so people use such a name to close a channel.
        admission.is_blocked |= admission.user.as_ref().is_some_and(|user| user.contains('*'));
        admission
    }

    fn rules_for(&self, channel: &Object, is_client: bool) -> Vec<&Object> {
        let is_enabled = self.definitions.manager.take_equals("CHLAUTH", "ENABLED");
        let inapplicable: &[_] = if is_client { &["QMGRMAP"] } else { &["USERMAP", "BLOCKUSER"] };
        let applies = |rule: &&Object| {
            let only_warns = denies(rule) && rule.peek("WARN") == "YES";
            is_enabled
                && matches_glob(&rule.name, &channel.name)
                && !only_warns
                && !inapplicable.contains(&&*rule.peek("TYPE"))
        };
        self.definitions.rules.channel_rules.iter().filter(applies).collect()
    }

    fn needs_password(&self) -> bool {
        let name = self.definitions.manager.peek("CONNAUTH");
        match self.definitions.get(Kind::AuthInfo, &name) {
            Some(source) if source.attributes.contains_key("CHCKCLNT") => {
                source.peek("CHCKCLNT") == "REQUIRED"
            }
            // By default, LDAP (IDPWLDAP) requires a password, and the operating system's check
            // (IDPWOS) does not.
            Some(source) => source.peek("AUTHTYPE") == "IDPWLDAP" || name.ends_with(".IDPWLDAP"),
            None => !name.is_empty() && name != Kind::AuthInfo.template(""),
        }
    }

    /// Adds a note for every rule, saying what became of it.
    pub(super) fn explain_rules(&self, uses: &RuleUses) {
        for rule in &self.definitions.rules.channel_rules {
            let outcome = match uses.get(&rule.line) {
                Some(channels) if rule.peek("TYPE") == "BLOCKUSER" => format!(
                    "is not imported: a user that this rule blocked ({:.200}) can connect to \
                     {:.300} if you give that user credentials and an [[access]] entry",
                    rule.peek("USERLIST"),
                    joined(channels, ", ")
                ),
                Some(channels) => format!(
                    "applies to {:.300}; the notes on each channel say how this rule was imported",
                    joined(channels, ", ")
                ),
                None if self.definitions.manager.peek("CHLAUTH") == "DISABLED" => {
                    "is not imported: the queue manager has CHLAUTH(DISABLED)".into()
                }
                None if rule.peek("WARN") == "YES" => {
                    "is not imported: the rule has WARN(YES), so it only warns".into()
                }
                None => "has no effect on the imported channels, and will not apply to channels \
                         that you add later"
                    .into(),
            };
            self.notes.add(
                rule.line,
                Level::Security,
                format!("{} TYPE({}) {outcome}", rule.label(), rule.peek("TYPE")),
            );
        }
    }
}

impl Admission {
    /// Adapts the admission to a requester, to which the rules applied only when its partner
    /// connected back. `own_user` is the user of connections that the requester opens itself.
    pub fn for_requester(mut self, own_user: Option<String>) -> Self {
        if self.is_blocked {
            return Self { user: own_user, ..Self::default() };
        }
        if own_user.is_some() && own_user != self.user {
            self.gaps.push(
                "a CHLAUTH rule gives this requester channel a different user when the partner \
                 opens the connection"
                    .into(),
            );
        }
        Self { user: own_user.or(self.user), gaps: self.gaps, ..Self::default() }
    }

    fn apply_allowing_rules(
        &mut self,
        rules: &[&Object],
        user_for_rule: impl Fn(&Object) -> Option<String>,
    ) {
        let Some(first) = rules.first() else { return };
        self.user = user_for_rule(first);
        for rule in rules {
            let line = rule.line;
            let kind = rule.peek("TYPE");
            let partner = rule.peek("QMNAME");
            let peer = cert_name(&rule.peek("SSLPEER"));
            match (&*kind, peer) {
                ("QMGRMAP", _) if partner.parse::<Pattern>().is_ok() => {
                    if !self.partners.contains(&partner) {
                        self.partners.push(partner);
                    }
                }
                ("SSLPEERMAP", Some(name)) => self.cert_names.push(name),
                _ if kind == "ADDRESSMAP" => {}
                _ => self
                    .gaps
                    .push(format!("the {kind} rule at line {line} restricts who may connect")),
            }
            if checks_address_or_issuer(rule) {
                self.gaps.push(format!(
                    "the CHLAUTH rule at line {line} checks the address or the certificate issuer \
                     of each connection"
                ));
            }
            if user_for_rule(rule) != self.user || kind != first.peek("TYPE") {
                self.gaps.push(format!(
                    "the CHLAUTH rules at lines {} and {line} have different types or assign \
                     different users",
                    first.line
                ));
            }
        }
    }

    fn apply_block_rule(&mut self, rule: &Object) {
        let is_channel_user = |blocked: &&str| {
            self.user.as_ref().is_some_and(|user| user.eq_ignore_ascii_case(blocked))
        };
        if rule.peek("TYPE") == "BLOCKADDR" {
            self.gaps.push(format!("the CHLAUTH rule at line {} blocks some addresses", rule.line));
        } else if rule.take_list("USERLIST").iter().any(is_channel_user) {
            self.gaps
                .push(format!("the CHLAUTH rule at line {} blocks the channel's user", rule.line));
        }
    }
}
