//! An MQSC object and its attributes, each of which records its line and whether it was carried
//! over.

use crate::lexer::{LineError, Value, Word};
use crate::notes::{Level, Notes};
use crate::vocabulary::{AttributeSpec, Kind};
use std::cell::Cell;
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_core::message::text::{joined, suggestion};

/// These attributes have no value. Each has an opposite that begins with NO.
const FLAG_ATTRIBUTES: [&str; 3] = ["TRIGGER", "SHARE", "HARDENBO"];
/// These attributes may have several values. Any other needs quotes around a comma.
const LIST_ATTRIBUTES: &str = "MSGEXIT MSGDATA SENDEXIT SENDDATA RCVEXIT RCVDATA COMPMSG COMPHDR NAMES SUITEB ADDRLIST \
    USERLIST PRINCIPAL GROUP AUTHADD AUTHRMV PROTOCOL CONNAME";

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub line: usize,
    /// The index of the object's command in the script. `line` cannot give the order, since one
    /// line may hold several commands.
    pub order: usize,
    /// Says whether the last START or STOP for the object was a START, if there was either.
    pub started: Option<bool>,
    pub attributes: BTreeMap<String, Attribute>,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub values: Vec<Value>,
    pub line: usize,
    spec: AttributeSpec,
    is_taken: Cell<bool>,
}

impl Attribute {
    /// Parses a word, and returns the attribute with its canonical name.
    fn read(kind: Kind, Word { name, values, line }: Word) -> Result<(String, Self), LineError> {
        let keyword = |text: &str| Some(vec![Value { text: text.into(), is_folded: false }]);
        let (name, values) =
            match (name.strip_prefix("NO").filter(|flag| FLAG_ATTRIBUTES.contains(flag)), values) {
                (Some(flag), None) => (flag.into(), keyword("NO")),
                (_, None) if FLAG_ATTRIBUTES.contains(&&*name) => (name, keyword("YES")),
                (_, values) => (if name == "TARGQ" { "TARGET".into() } else { name }, values),
            };
        let spec = kind.attribute(&name).ok_or_else(|| (line, explain_unknown(kind, &name)))?;
        let mut values = values.ok_or_else(|| (line, explain_unknown(kind, &name)))?;
        if values.len() > 1
            && !spec.name.is_empty()
            && !LIST_ATTRIBUTES.split(' ').any(|list| list == name)
        {
            return Err((
                line,
                format!(
                    "{name} accepts only one value; if the value contains a space or a comma, put \
                     it in single quotes"
                ),
            ));
        }
        for value in &mut values {
            value.text.truncate(value.text.trim_end().len());
            normalize(spec, &mut value.text).map_err(|why| (line, format!("{name} {why}")))?;
        }
        Ok((name, Self { values, line, spec, is_taken: false.into() }))
    }

    pub fn text(&self) -> String {
        joined(self.values.iter().map(|value| &value.text), ",")
    }

    pub fn is_default(&self) -> bool {
        let text = self.text();
        let default = self.spec.default();
        // A dump writes an empty id as zeros.
        text.eq_ignore_ascii_case(default)
            || (default.is_empty() && text.bytes().all(|byte| byte == b'0'))
    }
}

fn is_known(kind: Kind, name: &str) -> bool {
    kind.attribute(
        name.strip_prefix("NO").filter(|flag| FLAG_ATTRIBUTES.contains(flag)).unwrap_or(name),
    )
    .is_some()
}

fn explain_unknown(kind: Kind, name: &str) -> String {
    let known = kind.entries().map(|spec| spec.name);
    match name {
        "DEFINE" | "DEF" | "ALTER" | "SET" | "START" | "REFRESH" | "DELETE" => {
            format!(
                "{name} begins a new command, but the previous command has not ended; remove the + \
                 at the end of the previous command"
            )
        }
        _ if kind.entries().any(|spec| spec.name == name) => {
            format!("{name} needs a value in parentheses")
        }
        _ => format!(
            "{name:.20} is not an attribute of {}{}",
            kind.as_str(),
            suggestion(name, known)
        ),
    }
}

/// Validates a value, and rewrites a keyword or a number in its canonical form.
fn normalize(spec: AttributeSpec, text: &mut String) -> Result<(), String> {
    if let Some(keywords) = spec.keywords() {
        let keywords = keywords.filter(|word| !word.is_empty());
        let known = keywords.clone().find(|word| word.eq_ignore_ascii_case(text.trim()));
        *text = known.ok_or_else(|| format!("must be one of {}", joined(keywords, ", ")))?.into();
    } else if spec.is_number() {
        let number = text.trim().parse::<u32>().ok().filter(|&number| number <= 999_999_999);
        *text = number.ok_or("must be a number from 0 to 999999999")?.to_string();
    } else if spec.is_name() && !text.is_empty() {
        text.parse::<Name>().map_err(|why| format!("is not valid: {why}"))?;
    }
    Ok(())
}

impl Object {
    pub fn new(kind: Kind, name: &str, line: usize) -> Self {
        Self { kind, name: name.into(), line, order: 0, started: None, attributes: BTreeMap::new() }
    }

    /// Creates an object from the attributes that one command gives.
    pub fn read(kind: Kind, name: &str, line: usize, words: Vec<Word>) -> Result<Self, LineError> {
        let mut object = Self::new(kind, name, line);
        if matches!(kind, Kind::Other(_)) {
            return Ok(object);
        }
        // A word after a secret may be the rest of that secret, so no error may quote the word.
        // `secret` holds the name of the previous attribute, if its value is a secret.
        let mut secret = None;
        for word in words {
            if let Some(secret) = secret.filter(|_| !is_known(kind, &word.name)) {
                return Err((
                    word.line,
                    format!(
                        "the word after {secret} is not an attribute; check for a misplaced quote \
                         or parenthesis"
                    ),
                ));
            }
            let (name, attribute) = Attribute::read(kind, word)?;
            let line = attribute.line;
            secret = Some(attribute.spec.name)
                .filter(|name| !name.is_empty() && attribute.spec.is_secret());
            if object.attributes.insert(name.clone(), attribute).is_some() {
                return Err((line, format!("{name} is given twice; give it only once")));
            }
        }
        Ok(object)
    }

    pub fn label(&self) -> String {
        let word = self.kind.as_str();
        if self.name.is_empty() { word.into() } else { format!("{word}({:.60})", self.name) }
    }

    pub fn is_started(&self) -> bool {
        self.started == Some(true)
    }

    pub fn is_stopped(&self) -> bool {
        self.started == Some(false)
    }

    /// Returns whether IBM MQ itself defines the object on every queue manager.
    pub fn is_ibm_default(&self) -> bool {
        const FAMILIES: &str = "ADMIN AMQP AUTH AUTO BASE BROKER CHANNEL CHLAUTH CICS CLUSTER COMMAND DDELAY DEAD DEF \
            DEFAULT DOTNET DURABLE HIERARCHY INTER INTERNAL JMS MANAGED MQEXPLORER MQSC MQTT MQXR NDURABLE PENDING \
            PROTECTION QPUBSUB QSG REST RETAINED SELECTION";
        let family =
            self.name.strip_prefix("SYSTEM.").and_then(|rest| rest.split(['.', ' ']).next());
        family.is_some_and(|family| FAMILIES.split(' ').any(|known| known == family))
    }

    /// Returns the script's value, or else IBM's default, without taking the attribute.
    pub fn peek(&self, name: &str) -> String {
        let default = || self.kind.attribute(name).map_or("", |spec| spec.default()).into();
        self.attributes.get(name).map_or_else(default, Attribute::text)
    }

    /// Marks the attribute as carried over or explained, so that `note_untaken` skips it.
    pub fn take(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).inspect(|attribute| attribute.is_taken.set(true))
    }

    pub fn take_all(&self, names: &[&str]) {
        for name in names {
            self.take(name);
        }
    }

    /// Takes the attribute, and returns its value unless that is blank or not given.
    pub fn take_text(&self, name: &str) -> Option<String> {
        self.take(name).map(Attribute::text).filter(|text| !text.is_empty())
    }

    pub fn take_number(&self, name: &str) -> Option<u64> {
        self.take_text(name)?.parse().ok()
    }

    /// Takes the attribute, and returns whether it has this keyword, explicitly or by default.
    pub fn take_equals(&self, name: &str, keyword: &str) -> bool {
        self.take(name);
        self.peek(name) == keyword
    }

    pub fn take_list(&self, name: &str) -> Vec<&str> {
        let Some(attribute) = self.take(name) else { return Vec::new() };
        attribute.values.iter().map(|value| value.text.as_str()).collect()
    }

    pub fn line_of(&self, name: &str) -> usize {
        self.attributes.get(name).map_or(self.line, |attribute| attribute.line)
    }

    /// Adds a note for each attribute that was not taken, unless it has IBM's default value.
    pub fn note_untaken(&self, notes: &Notes) {
        let rest = self
            .attributes
            .iter()
            .filter(|(_, attribute)| !attribute.is_taken.get() && !attribute.is_default());
        for (name, attribute @ Attribute { line, spec, .. }) in rest {
            let value = if spec.is_secret() {
                String::new()
            } else {
                format!("({:.100})", attribute.text())
            };
            notes.add(
                *line,
                spec.level,
                format!("{}: {name}{value} is not imported: {}", self.label(), spec.why),
            );
        }
    }

    /// Adds a note for each value that is probably not what its author meant.
    pub fn note_suspicious_values(&self, notes: &Notes) {
        const CASE_SENSITIVE: &str = "MCAUSER PRINCIPAL GROUP CLNTUSER USERLIST TOPICSTR SCYEXIT MSGEXIT SENDEXIT RCVEXIT MREXIT \
            SCYDATA MSGDATA SENDDATA RCVDATA MRDATA";
        for (name, Attribute { values, line, .. }) in
            self.attributes.iter().filter(|(name, _)| *name != "DESCR")
        {
            if values.iter().any(|value| value.is_folded)
                && CASE_SENSITIVE.split(' ').any(|cased| cased == name)
            {
                notes.add(
                    *line,
                    Level::Remark,
                    format!(
                        "{}: the value of {name} is not in quotes, so it is converted to upper \
                         case, as in IBM MQ",
                        self.label()
                    ),
                );
            }
            if values.iter().any(|value| is_placeholder(&value.text)) {
                notes.add(
                    *line,
                    Level::Task,
                    format!(
                        "{}: the value of {name} looks like a placeholder; replace it with a real \
                         value",
                        self.label()
                    ),
                );
            }
        }
        if is_placeholder(&self.name) {
            notes.add(
                self.line,
                Level::Task,
                format!(
                    "{}: the name looks like a placeholder; replace it with a real name",
                    self.label()
                ),
            );
        }
    }
}

fn is_placeholder(text: &str) -> bool {
    let encloses = |open: &str, close: &str| {
        let inner = text.split_once(open).and_then(|(_, rest)| rest.split_once(close));
        inner.is_some_and(|(inner, _)| !inner.is_empty() && !inner.trim().contains([' ', '/']))
    };
    [("{{", "}}"), ("${", "}"), ("<", ">"), ("__", "__"), ("+", "+")]
        .iter()
        .any(|(open, close)| encloses(open, close))
}
