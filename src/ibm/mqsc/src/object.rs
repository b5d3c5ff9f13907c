//! An object with its attributes, each of which remembers its line and whether it is carried over.

use super::lexer::{Mistake, Value, Word};
use super::notes::{Level, Notes};
use super::vocabulary::{Kind, Meaning};
use std::cell::Cell;
use std::collections::BTreeMap;
use xmitq_core::message::Name;
use xmitq_core::message::text::{joined, suggestion};

/// They stand alone, and have a twin that begins with NO.
const FLAGS: [&str; 3] = ["TRIGGER", "SHARE", "HARDENBO"];
/// Those that may have several values. Any other with a comma in it needs quotes.
const LISTS: &str = "MSGEXIT MSGDATA SENDEXIT SENDDATA RCVEXIT RCVDATA COMPMSG COMPHDR NAMES SUITEB ADDRLIST \
    USERLIST PRINCIPAL GROUP AUTHADD AUTHRMV PROTOCOL CONNAME";

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub line: usize,
    /// Its command's place in the script, since one line may have several.
    pub order: usize,
    /// The line of its last START or STOP, and whether that was a START.
    pub switched: Option<(usize, bool)>,
    pub attributes: BTreeMap<String, Attribute>,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub values: Vec<Value>,
    pub line: usize,
    meaning: Meaning,
    is_taken: Cell<bool>,
}

impl Attribute {
    /// Also returns its usual name.
    fn read(kind: Kind, Word { name, values, line }: Word) -> Result<(String, Self), Mistake> {
        let keyword = |text: &str| Some(vec![Value { text: text.into(), is_folded: false }]);
        let (name, values) = match (name.strip_prefix("NO").filter(|it| FLAGS.contains(it)), values)
        {
            (Some(flag), None) => (flag.into(), keyword("NO")),
            (_, None) if FLAGS.contains(&&*name) => (name, keyword("YES")),
            (_, values) => (if name == "TARGQ" { "TARGET".into() } else { name }, values),
        };
        let meaning = kind.attribute(&name).ok_or_else(|| (line, unknown(kind, &name)))?;
        let mut values = values.ok_or_else(|| (line, unknown(kind, &name)))?;
        if values.len() > 1
            && !meaning.name.is_empty()
            && !LISTS.split(' ').any(|list| list == name)
        {
            return Err((
                line,
                format!("{name} takes one value; one with a blank or a comma needs quotes"),
            ));
        }
        for value in &mut values {
            value.text.truncate(value.text.trim_end().len());
            check(meaning, &mut value.text).map_err(|why| (line, format!("{name} {why}")))?;
        }
        Ok((name, Self { values, line, meaning, is_taken: false.into() }))
    }

    pub fn text(&self) -> String {
        joined(self.values.iter().map(|value| &value.text), ",")
    }

    pub fn is_default(&self) -> bool {
        let (text, default) = (self.text(), self.meaning.default());
        // Dumps write an id of no value as zeros.
        text.eq_ignore_ascii_case(default)
            || (default.is_empty() && text.bytes().all(|byte| byte == b'0'))
    }
}

fn is_known(kind: Kind, name: &str) -> bool {
    kind.attribute(name.strip_prefix("NO").filter(|it| FLAGS.contains(it)).unwrap_or(name))
        .is_some()
}

fn unknown(kind: Kind, name: &str) -> String {
    let known = kind.entries().map(|it| it.name);
    match name {
        "DEFINE" | "DEF" | "ALTER" | "SET" | "START" | "REFRESH" | "DELETE" => {
            format!(
                "{name} begins a command, and the one before it has not ended; remove that one's last +"
            )
        }
        _ if kind.entries().any(|it| it.name == name) => {
            format!("{name} needs a value in parentheses")
        }
        _ => format!("{name:.20} is no attribute of {}{}", kind.word(), suggestion(name, known)),
    }
}

/// Brings a keyword or a number into its usual form.
fn check(meaning: Meaning, text: &mut String) -> Result<(), String> {
    if let Some(keywords) = meaning.keywords() {
        let keywords = keywords.filter(|word| !word.is_empty());
        let known = keywords.clone().find(|word| word.eq_ignore_ascii_case(text.trim()));
        *text = known.ok_or_else(|| format!("takes {}", joined(keywords, ", ")))?.into();
    } else if meaning.is_number() {
        let number = text.trim().parse::<u32>().ok().filter(|&number| number <= 999_999_999);
        *text = number.ok_or("takes a number from 0 to 999999999")?.to_string();
    } else if meaning.is_name() && !text.is_empty() {
        text.parse::<Name>().map_err(|why| format!("is not valid: {why}"))?;
    }
    Ok(())
}

impl Object {
    pub fn new(kind: Kind, name: &str, line: usize) -> Self {
        Self {
            kind,
            name: name.into(),
            line,
            order: 0,
            switched: None,
            attributes: BTreeMap::new(),
        }
    }

    /// What one command says of it.
    pub fn read(kind: Kind, name: &str, line: usize, words: Vec<Word>) -> Result<Self, Mistake> {
        let mut object = Self::new(kind, name, line);
        let mut secret = None;
        for word in words.into_iter().filter(|_| !matches!(kind, Kind::Other(_))) {
            if let Some(secret) = secret.filter(|_| !is_known(kind, &word.name)) {
                return Err((
                    word.line,
                    format!(
                        "the word after {secret} is no attribute; is a quote or a parenthesis misplaced?"
                    ),
                ));
            }
            let (name, attribute) = Attribute::read(kind, word)?;
            let line = attribute.line;
            secret = Some(attribute.meaning.name)
                .filter(|name| !name.is_empty() && attribute.meaning.is_secret());
            if object.attributes.insert(name.clone(), attribute).is_some() {
                return Err((line, format!("{name} is given twice")));
            }
        }
        Ok(object)
    }

    pub fn label(&self) -> String {
        let word = self.kind.word();
        if self.name.is_empty() { word.into() } else { format!("{word}({:.60})", self.name) }
    }

    pub fn is_ibms_own(&self) -> bool {
        const FAMILIES: &str = "ADMIN AMQP AUTH AUTO BASE BROKER CHANNEL CHLAUTH CICS CLUSTER COMMAND DDELAY DEAD DEF \
            DEFAULT DOTNET DURABLE HIERARCHY INTER INTERNAL JMS MANAGED MQEXPLORER MQSC MQTT MQXR NDURABLE PENDING \
            PROTECTION QPUBSUB QSG REST RETAINED SELECTION";
        let family =
            self.name.strip_prefix("SYSTEM.").and_then(|rest| rest.split(['.', ' ']).next());
        family.is_some_and(|family| FAMILIES.split(' ').any(|known| known == family))
    }

    /// As the script has it, or else IBM's default. It does not count as carried over.
    pub fn peek(&self, name: &str) -> String {
        let default = || self.kind.attribute(name).map_or("", |it| it.default()).into();
        self.attributes.get(name).map_or_else(default, Attribute::text)
    }

    /// For what is carried over, or has had a note of its own.
    pub fn take(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).inspect(|attribute| attribute.is_taken.set(true))
    }

    pub fn take_all(&self, names: &[&str]) {
        names
            .iter()
            .filter_map(|name| self.attributes.get(*name))
            .for_each(|it| it.is_taken.set(true));
    }

    /// Takes it. None if it is blank or not given.
    pub fn text(&self, name: &str) -> Option<String> {
        self.take(name).map(Attribute::text).filter(|text| !text.is_empty())
    }

    /// Takes it.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    /// Takes it.
    pub fn is(&self, name: &str, keyword: &str) -> bool {
        self.take(name);
        self.peek(name) == keyword
    }

    /// Takes it.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.take(name)
            .into_iter()
            .flat_map(|it| &it.values)
            .map(|value| value.text.as_str())
            .collect()
    }

    pub fn line_of(&self, name: &str) -> usize {
        self.attributes.get(name).map_or(self.line, |attribute| attribute.line)
    }

    /// Lists each attribute that nothing has taken, unless it says only what IBM's default does.
    pub fn list_rest(&self, notes: &Notes) {
        let rest = self.attributes.iter().filter(|(_, it)| !it.is_taken.get() && !it.is_default());
        for (name, attribute @ Attribute { line, meaning, .. }) in rest {
            let value = if meaning.is_secret() {
                String::new()
            } else {
                format!("({:.100})", attribute.text())
            };
            notes.add(
                *line,
                meaning.level,
                format!("{}: {name}{value} is not carried over: {}", self.label(), meaning.why),
            );
        }
    }

    /// Points out values that are probably not what their writer has meant.
    pub fn list_doubts(&self, notes: &Notes) {
        const CASED: &str = "MCAUSER PRINCIPAL GROUP CLNTUSER USERLIST TOPICSTR SCYEXIT MSGEXIT SENDEXIT RCVEXIT MREXIT \
            SCYDATA MSGDATA SENDDATA RCVDATA MRDATA";
        for (name, Attribute { values, line, .. }) in
            self.attributes.iter().filter(|(name, _)| *name != "DESCR")
        {
            if values.iter().any(|value| value.is_folded)
                && CASED.split(' ').any(|cased| cased == name)
            {
                notes.add(
                    *line,
                    Level::Remark,
                    format!(
                        "{}: {name} has no quotes, so it is read in upper case, as IBM MQ reads it",
                        self.label()
                    ),
                );
            }
            if values.iter().any(|value| is_placeholder(&value.text)) {
                notes.add(
                    *line,
                    Level::Task,
                    format!("{}: {name} looks like a placeholder; fill it in", self.label()),
                );
            }
        }
        if is_placeholder(&self.name) {
            notes.add(
                self.line,
                Level::Task,
                format!("{}: its name looks like a placeholder; fill it in", self.label()),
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
