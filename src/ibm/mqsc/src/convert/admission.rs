//! Who may call a channel, by its own attributes and by SET CHLAUTH.
//!
//! What has no equivalent closes the channel until an operator has looked at it.

use super::Converter;
use crate::notes::Level;
use crate::object::Object;
use crate::vocabulary::Kind;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::CertName;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Pattern, fits};

#[derive(Default)]
pub struct Admission {
    /// Nobody may call.
    pub is_blocked: bool,
    /// Why it would let in more callers than it did, or give them more.
    pub gaps: Vec<String>,
    /// Empty unless the rules name them.
    pub partners: Vec<String>,
    pub cert_names: Vec<String>,
    pub user: Option<String>,
    pub needs_password: bool,
}

/// For the line of each rule, the channels that it has had a say on.
pub type Uses = BTreeMap<usize, BTreeSet<String>>;

fn denies(rule: &Object) -> bool {
    rule.peek("TYPE").starts_with("BLOCK") || rule.peek("USERSRC") == "NOACCESS"
}

fn is_for_all(rule: &Object) -> bool {
    let is_any = |name| rule.peek(name) == "*";
    match &*rule.peek("TYPE") {
        "ADDRESSMAP" => is_any("ADDRESS"),
        "QMGRMAP" => is_any("QMNAME") && !is_tied(rule),
        "USERMAP" => is_any("CLNTUSER") && !is_tied(rule),
        _ => false,
    }
}

/// To an address or an issuer, neither of which the agent checks.
fn is_tied(rule: &Object) -> bool {
    !["", "*"].contains(&&*rule.peek("ADDRESS")) || !rule.peek("SSLCERTI").is_empty()
}

/// Of the rules that fit a caller, the one with the highest of these decides.
fn rank(rule: &Object) -> (bool, usize, usize, Option<usize>) {
    let order = ["ADDRESSMAP", "QMGRMAP", "USERMAP", "SSLPEERMAP"]
        .iter()
        .position(|it| *it == rule.peek("TYPE"));
    (
        !rule.name.contains('*'),
        rule.name.find('*').unwrap_or(0),
        rule.name.replace('*', "").len(),
        order,
    )
}

/// In the words of `partner_cert_name`, if it has only attributes that those know.
pub fn cert_name(peer: &str) -> Option<String> {
    let part = |part: &str| match part
        .split_once('=')
        .map(|(key, value)| (key.trim().to_uppercase(), value))
    {
        Some((key, value)) if key == "E" || key == "MAIL" => Some(format!("Email={value}")),
        Some((key, value)) if key == "S" || key == "SP" => Some(format!("ST={value}")),
        // IBM's is that of the certificate, and ours that of its subject.
        Some((key, _)) if key == "SERIALNUMBER" => None,
        _ => Some(part.to_owned()),
    };
    let parts: Vec<_> = peer.split(',').map(part).collect::<Option<_>>()?;
    let name = parts.join(",").parse::<CertName>().ok().filter(|_| !peer.contains([';', '{']))?;
    matches!(name, CertName::Subject(_)).then(|| name.to_string())
}

impl Converter<'_> {
    pub(super) fn admission(&self, channel: &Object, uses: &mut Uses) -> Admission {
        let is_client = channel.peek("CHLTYPE") == "SVRCONN";
        let mut admission = Admission { user: channel.text("MCAUSER"), ..Admission::default() };
        let mut rules = self.rules_for(channel, is_client);
        let blocks: Vec<_> =
            rules.extract_if(.., |rule| rule.peek("TYPE").starts_with("BLOCK")).collect();
        let general =
            rules.iter().copied().filter(|rule| is_for_all(rule)).max_by_key(|rule| rank(rule));
        rules.retain(|rule| {
            !is_for_all(rule) && general.is_none_or(|general| rank(rule) >= rank(general))
        });
        for rule in rules.iter().chain(&blocks).chain(&general) {
            uses.entry(rule.line).or_default().insert(channel.name.clone());
        }
        admission.needs_password = self.needs_password()
            || rules.iter().chain(&general).any(|it| it.peek("CHCKCLNT") == "REQUIRED");
        let own = admission.user.clone();
        let user_by = |rule: &Object| {
            if rule.peek("USERSRC") == "MAP" { Some(rule.peek("MCAUSER")) } else { own.clone() }
        };
        let is_open = !general.is_some_and(denies);
        if let Some(general) = general.filter(|_| is_open) {
            admission.user = user_by(general);
        }
        let (refusing, mut allowing): (Vec<_>, Vec<_>) =
            rules.into_iter().partition(|rule| denies(rule));
        // Where a rule names partners, it is safe to take them for the only ones.
        let names_partner = |rule: &&Object| rule.peek("TYPE") == "QMGRMAP" && !is_tied(rule);
        if is_open
            && !allowing.iter().all(names_partner)
            && refusing.is_empty()
            && allowing.iter().all(|rule| user_by(rule) == admission.user)
        {
            allowing.clear();
        }
        admission.is_blocked = !is_open && allowing.is_empty();
        admission
            .gaps
            .extend(refusing.iter().map(|rule| format!("line {} refuses some callers", rule.line)));
        // One is enough to close it, and a script may have thousands.
        if let Some(skipped) = self.estate.skipped.iter().find(|it| it.may_concern(&channel.name)) {
            let gap = format!("line {}, which cannot be read, may refuse callers", skipped.line);
            admission.gaps.push(gap);
        }
        admission.allow_only(&allowing, user_by);
        blocks.iter().for_each(|rule| admission.block(rule));
        // No user has such a name, so people give it to a channel to close it.
        admission.is_blocked |= admission.user.as_ref().is_some_and(|user| user.contains('*'));
        admission
    }

    fn rules_for(&self, channel: &Object, is_client: bool) -> Vec<&Object> {
        let is_enabled = self.estate.manager.is("CHLAUTH", "ENABLED");
        let unfit: &[_] = if is_client { &["QMGRMAP"] } else { &["USERMAP", "BLOCKUSER"] };
        let applies = |rule: &&Object| {
            let only_warns = denies(rule) && rule.peek("WARN") == "YES";
            is_enabled
                && fits(&rule.name, &channel.name)
                && !only_warns
                && !unfit.contains(&&*rule.peek("TYPE"))
        };
        self.estate.rules.for_channels.iter().filter(applies).collect()
    }

    fn needs_password(&self) -> bool {
        let name = self.estate.manager.peek("CONNAUTH");
        match self.estate.get(Kind::AuthInfo, &name) {
            Some(source) if source.attributes.contains_key("CHCKCLNT") => {
                source.peek("CHCKCLNT") == "REQUIRED"
            }
            // Only the operating system's check lets a client leave its password out by default.
            Some(source) => source.peek("AUTHTYPE") == "IDPWLDAP" || name.ends_with(".IDPWLDAP"),
            None => !name.is_empty() && name != Kind::AuthInfo.template(""),
        }
    }

    /// Each rule gets a note, whatever has become of it.
    pub(super) fn explain_rules(&self, uses: &Uses) {
        for rule in &self.estate.rules.for_channels {
            let fate = match uses.get(&rule.line) {
                Some(channels) if rule.peek("TYPE") == "BLOCKUSER" => format!(
                    "is not carried over: {:.200} may call {:.300} if you give them credentials and an [[access]] entry",
                    rule.peek("USERLIST"),
                    joined(channels, ", ")
                ),
                Some(channels) => format!("has a say on {:.300}; see the notes on each", joined(channels, ", ")),
                None if self.estate.manager.peek("CHLAUTH") == "DISABLED" => "is not carried over: CHLAUTH is disabled".into(),
                None if rule.peek("WARN") == "YES" => "is not carried over: it only warns".into(),
                None => "decides nothing for the channels that are carried over, and will not hold for later ones".into(),
            };
            self.notes.add(
                rule.line,
                Level::Security,
                format!("{} TYPE({}) {fate}", rule.label(), rule.peek("TYPE")),
            );
        }
    }
}

impl Admission {
    /// The rules held only when it was called back. `own` is its user when it has called.
    pub fn for_requester(mut self, own: Option<String>) -> Self {
        if self.is_blocked {
            return Self { user: own, ..Self::default() };
        }
        if own.is_some() && own != self.user {
            self.gaps.push("a rule gives it another user when it is called back".into());
        }
        Self { user: own.or(self.user), gaps: self.gaps, ..Self::default() }
    }

    fn allow_only(&mut self, rules: &[&Object], user_by: impl Fn(&Object) -> Option<String>) {
        let Some(first) = rules.first() else { return };
        self.user = user_by(first);
        for rule in rules {
            let (line, kind) = (rule.line, rule.peek("TYPE"));
            let (partner, peer) = (rule.peek("QMNAME"), cert_name(&rule.peek("SSLPEER")));
            match (&*kind, peer) {
                ("QMGRMAP", _) if partner.parse::<Pattern>().is_ok() => {
                    self.partners.extend(Some(partner).filter(|it| !self.partners.contains(it)))
                }
                ("SSLPEERMAP", Some(name)) => self.cert_names.push(name),
                _ if kind == "ADDRESSMAP" => {}
                _ => self.gaps.push(format!("line {line} picks callers by {kind}")),
            }
            if is_tied(rule) {
                self.gaps
                    .push(format!("line {line} picks callers by their address or their issuer"));
            }
            if user_by(rule) != self.user || kind != first.peek("TYPE") {
                self.gaps
                    .push(format!("lines {} and {line} treat callers differently", first.line));
            }
        }
    }

    fn block(&mut self, rule: &Object) {
        let is_own = |blocked: &&str| {
            self.user.as_ref().is_some_and(|user| user.eq_ignore_ascii_case(blocked))
        };
        if rule.peek("TYPE") == "BLOCKADDR" {
            self.gaps.push(format!("line {} refuses some addresses", rule.line));
        } else if rule.list("USERLIST").iter().any(is_own) {
            self.gaps.push(format!("line {} refuses its user", rule.line));
        }
    }
}
