//! Parses the words of a command into its verb, its object and its options.

use crate::lexer::{LineError, Word};
use crate::object::Object;
use crate::vocabulary::Kind;
use xmitq_core::message::Name;
use xmitq_core::message::text::{joined, suggestion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Define,
    Alter,
    Delete,
    Set,
    Start,
    Stop,
    End,
    /// Represents any verb that acts on a running queue manager and defines nothing.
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
/// These words say how a command is carried out. They are not attributes of its object.
const COMMAND_OPTIONS: [&str; 9] = [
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
    /// The command's first two words, by which notes refer to it.
    pub title: String,
    /// The object, with the attributes that this command gives it. END and operating commands have
    /// none.
    pub object: Option<Object>,
    pub replaces: bool,
    pub like: Option<String>,
    /// DELETE has AUTHREC(NO), so the object's authority records stay.
    pub keeps_authorities: bool,
    /// DELETE has CHLTABLE(CLNTTBL), so it means the CLNTCONN channel of that name.
    pub is_for_client: bool,
}

impl Command {
    /// Parses a command. `words` must not be empty.
    pub fn read(line: usize, mut words: Vec<Word>) -> Result<Self, LineError> {
        let title = joined(words.iter().take(2).map(|word| format!("{:.20}", word.name)), " ");
        let verb = parse_verb(&words.remove(0))?;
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
        if words.is_empty() {
            return Err((
                line,
                format!("{} is incomplete; add the type and name of an object", command.title),
            ));
        }
        let object_word = words.remove(0);
        let kind = Kind::read(&object_word.name).filter(|&kind| applies_to(verb, kind));
        let kind =
            kind.ok_or_else(|| (line, format!("{} is not a valid MQSC command", command.title)))?;
        let name = object_name(verb, kind, &object_word)
            .map_err(|why| (line, format!("{}: {why}", command.title)))?;
        let label = Object::new(kind, &name, line).label();
        let labelled = |(line, why)| (line, format!("{label}: {why}"));
        let options: Vec<_> =
            words.extract_if(.., |word| COMMAND_OPTIONS.contains(&&*word.name)).collect();
        command.set_options(&options).map_err(|why| labelled((line, why.into())))?;
        if matches!(verb, Verb::Start | Verb::Stop | Verb::Delete) {
            words.retain(|word| {
                matches!(kind, Kind::Listener | Kind::Authority)
                    && kind.attribute(&word.name).is_some()
            });
        }
        command.object = Some(Object::read(kind, &name, line, words).map_err(labelled)?);
        Ok(command)
    }

    fn set_options(&mut self, options: &[Word]) -> Result<(), &'static str> {
        let find = |name: &str| options.iter().find(|word| word.name == name);
        self.replaces = find("REPLACE").is_some();
        if self.replaces && find("NOREPLACE").is_some() {
            return Err("REPLACE and NOREPLACE cannot both be given; remove one of them");
        }
        let has_value = |name, value: &str| {
            let values = find(name).and_then(|word| word.values.as_deref()).unwrap_or_default();
            values.iter().any(|given| given.text.eq_ignore_ascii_case(value))
        };
        self.keeps_authorities = has_value("AUTHREC", "NO");
        self.is_for_client = has_value("CHLTABLE", "CLNTTBL");
        self.like = match find("LIKE").map(|word| word.values.as_deref()) {
            None => None,
            Some(Some([other])) if self.verb == Verb::Define => Some(other.text.trim_end().into()),
            Some(_) => {
                return Err("LIKE is used incorrectly; it must name exactly one object, and is \
                            valid only in a DEFINE command");
            }
        };
        Ok(())
    }
}

/// Returns whether the text starts a command, rather than continuing one whose `+` is missing.
pub fn has_verb(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    VERBS
        .iter()
        .flat_map(|(_, words)| words.split(' '))
        .any(|verb| verb.eq_ignore_ascii_case(first))
}

fn parse_verb(Word { name, values, line }: &Word) -> Result<Verb, LineError> {
    let known = VERBS
        .iter()
        .find(|(_, words)| values.is_none() && words.split(' ').any(|word| word == name));
    known.map(|(verb, _)| *verb).ok_or_else(|| {
        let hint = if values.is_some() || COMMAND_OPTIONS.contains(&&**name) {
            "; if this line continues the previous line, end the previous line with +".into()
        } else {
            suggestion(name, VERBS.iter().flat_map(|(_, words)| words.split(' ')))
        };
        (*line, format!("{name:.20} is not an MQSC command{hint}"))
    })
}

fn applies_to(verb: Verb, kind: Kind) -> bool {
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

fn object_name(verb: Verb, kind: Kind, word: &Word) -> Result<String, String> {
    let name = match word.values.as_deref() {
        Some([name]) => name.text.trim_end().to_owned(),
        Some([_, _, ..]) => {
            return Err("a name that contains a space or a comma must be in single quotes".into());
        }
        _ => String::new(),
    };
    let is_start_or_stop = matches!(verb, Verb::Start | Verb::Stop);
    match kind {
        Kind::Manager | Kind::Authority | Kind::Other(_) => Ok(name),
        Kind::Listener if is_start_or_stop => Ok(name),
        _ if name.is_empty() => {
            Err("the object's name is missing; add the name in parentheses".into())
        }
        Kind::Subscription | Kind::ChannelRule => Ok(name),
        _ => name.parse::<Name>().map(|_| name).map_err(|why| why.to_string()),
    }
}
