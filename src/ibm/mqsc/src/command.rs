//! From the words of a command to what it does, and to which object.

use super::lexer::{Mistake, Word};
use super::object::Object;
use super::vocabulary::Kind;
use xmitq_core::message::Name;
use xmitq_core::message::text::suggestion;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Define,
    Alter,
    Delete,
    Set,
    Start,
    Stop,
    End,
    /// It acts on a running queue manager, and defines nothing.
    Operate,
}

const VERBS: &[(Verb, &str)] = &[
    (Verb::Define, "DEFINE DEF"),
    (Verb::Alter, "ALTER ALT"),
    (Verb::Delete, "DELETE"),
    (Verb::Set, "SET"),
    (Verb::Start, "START STA"),
    (Verb::Stop, "STOP"),
    (Verb::End, "END EXIT QUIT"),
    (
        Verb::Operate,
        "ARCHIVE BACKUP CLEAR DISPLAY DIS MOVE PING PURGE RECOVER REFRESH REF RESET RESOLVE RES RESUME RVERIFY SUSPEND",
    ),
];
/// They say how a command is carried out, and are no attributes.
const MANNERS: [&str; 9] = [
    "REPLACE",
    "NOREPLACE",
    "FORCE",
    "PURGE",
    "NOPURGE",
    "IGNSTATE",
    "AUTHREC",
    "CHLTABLE",
    "LIKE",
];

pub struct Command {
    pub verb: Verb,
    /// Its first two words.
    pub title: String,
    /// With the attributes that the command gives. None if it is about no object that is defined.
    pub object: Option<Object>,
    pub replaces: bool,
    pub like: Option<String>,
    /// Of a DELETE: the object's records stay.
    pub keeps_authorities: bool,
    /// Of a DELETE: it means the CLNTCONN of that name.
    pub is_for_client: bool,
}

impl Command {
    /// There is at least one word.
    pub fn read(line: usize, mut words: Vec<Word>) -> Result<Self, Mistake> {
        let title = words
            .iter()
            .take(2)
            .map(|word| format!("{:.20}", word.name))
            .collect::<Vec<_>>()
            .join(" ");
        let verb = verb(&words.remove(0))?;
        let mut command = Self {
            verb,
            title,
            object: None,
            replaces: false,
            like: None,
            keeps_authorities: false,
            is_for_client: false,
        };
        if matches!(verb, Verb::End | Verb::Operate) {
            return Ok(command);
        }
        let second = (!words.is_empty()).then(|| words.remove(0));
        let second = second.ok_or_else(|| (line, format!("{} names no object", command.title)))?;
        let kind = Kind::read(&second.name).filter(|&kind| takes(verb, kind));
        let kind =
            kind.ok_or_else(|| (line, format!("{} is no command of MQSC", command.title)))?;
        let name =
            name(verb, kind, &second).map_err(|why| (line, format!("{}: {why}", command.title)))?;
        let label = Object::new(kind, &name, line).label();
        let labelled = |(line, why)| (line, format!("{label}: {why}"));
        let manners: Vec<_> = words.extract_if(.., |word| MANNERS.contains(&&*word.name)).collect();
        command.take_manners(&manners).map_err(|why| labelled((line, why.into())))?;
        if matches!(verb, Verb::Start | Verb::Stop | Verb::Delete) {
            words.retain(|word| {
                matches!(kind, Kind::Listener | Kind::Authority)
                    && kind.attribute(&word.name).is_some()
            });
        }
        command.object = Some(Object::read(kind, &name, line, words).map_err(labelled)?);
        Ok(command)
    }

    fn take_manners(&mut self, manners: &[Word]) -> Result<(), &'static str> {
        let find = |name: &str| manners.iter().find(|word| word.name == name);
        self.replaces = find("REPLACE").is_some();
        if self.replaces && find("NOREPLACE").is_some() {
            return Err("it has both REPLACE and NOREPLACE");
        }
        let says = |name, value: &str| {
            find(name)
                .into_iter()
                .flat_map(|word| word.values.iter().flatten())
                .any(|it| it.text.eq_ignore_ascii_case(value))
        };
        (self.keeps_authorities, self.is_for_client) =
            (says("AUTHREC", "NO"), says("CHLTABLE", "CLNTTBL"));
        self.like = match find("LIKE").map(|word| word.values.as_deref()) {
            None => None,
            Some(Some([other])) if self.verb == Verb::Define => Some(other.text.trim_end().into()),
            Some(_) => return Err("LIKE takes one name, and only with DEFINE"),
        };
        Ok(())
    }
}

/// Whether the text begins as a command does, and not as the rest of one whose `+` is missing.
pub fn has_verb(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    VERBS.iter().flat_map(|(_, words)| words.split(' ')).any(|it| it.eq_ignore_ascii_case(first))
}

fn verb(Word { name, values, line }: &Word) -> Result<Verb, Mistake> {
    let known = VERBS
        .iter()
        .find(|(_, words)| values.is_none() && words.split(' ').any(|word| word == name));
    known.map(|(verb, _)| *verb).ok_or_else(|| {
        let hint = match values.is_some() || MANNERS.contains(&&**name) {
            true => "; if it goes on from the line before, end that line with +".into(),
            false => suggestion(name, VERBS.iter().flat_map(|(_, words)| words.split(' '))),
        };
        (*line, format!("{name:.20} is no command{hint}"))
    })
}

fn takes(verb: Verb, kind: Kind) -> bool {
    match (verb, kind) {
        (_, Kind::Other(_)) | (Verb::Delete, Kind::Authority) => true,
        (_, Kind::ChannelRule | Kind::Authority) => verb == Verb::Set,
        (Verb::Start | Verb::Stop, _) => {
            matches!(kind, Kind::Channel | Kind::Listener | Kind::Manager)
        }
        (_, Kind::Manager) => verb == Verb::Alter,
        _ => verb != Verb::Set,
    }
}

fn name(verb: Verb, kind: Kind, word: &Word) -> Result<String, String> {
    let name = match word.values.as_deref() {
        Some([name]) => name.text.trim_end().to_owned(),
        Some([_, _, ..]) => return Err("a name with a blank or a comma needs quotes".into()),
        _ => String::new(),
    };
    let is_switch = matches!(verb, Verb::Start | Verb::Stop);
    match kind {
        Kind::Manager | Kind::Authority | Kind::Other(_) => Ok(name),
        Kind::Listener if is_switch => Ok(name),
        _ if name.is_empty() => Err("it needs a name in parentheses".into()),
        Kind::Subscription | Kind::ChannelRule => Ok(name),
        _ => name.parse::<Name>().map(|_| name).map_err(|why| why.to_string()),
    }
}
