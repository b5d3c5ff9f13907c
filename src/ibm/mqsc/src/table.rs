//! Builds one table of the configuration and renders it as TOML.

use crate::object::Object;
use std::time::Duration;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Value};
use toml_writer::{ToTomlValue, TomlStringBuilder};
use xmitq_core::config::pasted;

/// An array whose items need more bytes than this is written with one item on each line.
const MAX_ONE_LINE_ARRAY: usize = 80;

/// Where a table goes in the configuration.
#[derive(Clone, Copy, PartialEq)]
pub enum Heading {
    /// The keys are at the top of the configuration, with no heading.
    Top,
    /// The heading is `[name]`.
    Single(&'static str),
    /// The heading is `[[name]]`. The name may have one dot, as `ibm.topic` has.
    Repeated(&'static str),
}

/// A table of the configuration, with the place in the script that it comes from.
pub struct Table {
    pub heading: Heading,
    /// The object's DESCR, which becomes a comment above the table.
    pub description: Option<String>,
    /// The line of the script at which notes about this table are reported.
    pub line: usize,
    /// What notes call the table, such as `QLOCAL(ORDERS)`.
    pub label: String,
    entries: toml_edit::Table,
}

/// Creates a string value that is written in double quotes, on one line.
///
/// By default, `toml_edit` writes some text unescaped in single or triple quotes. Text from the
/// script could then span lines, or be mistaken for a key when `document::first_error` replaces
/// unknown names.
pub fn string_value(text: &str) -> Value {
    let mut quoted = TomlStringBuilder::new(text).as_basic().to_toml_value();
    // The agent accepts these characters only as escapes.
    for c in pasted::INVISIBLE {
        quoted = quoted.replace(c, &format!("\\u{:04X}", u32::from(c)));
    }
    quoted.parse().expect("toml_writer writes valid strings")
}

impl Table {
    pub fn new(heading: Heading, line: usize, label: String) -> Self {
        Self { heading, description: None, line, label, entries: toml_edit::Table::new() }
    }

    /// Starts a table with the object's name and description.
    pub fn for_object(heading: Heading, object: &Object) -> Self {
        let mut table = Self::new(heading, object.line, object.label());
        table.description = object.take_text("DESCR");
        table.set_string("name", &object.name);
        table
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let previous = self.entries.insert(key, toml_edit::value(value));
        assert!(previous.is_none(), "the converters set `{key}` twice");
    }

    pub fn set_string(&mut self, key: &str, text: &str) {
        self.set(key, string_value(text));
    }

    pub fn set_number(&mut self, key: &str, number: u64) {
        self.set(key, i64::try_from(number).expect("a number in MQSC has at most nine digits"));
    }

    /// Writes the size in the largest unit that divides it exactly.
    pub fn set_size(&mut self, key: &str, bytes: u64) {
        let units = [(1 << 20, "MiB"), (1 << 10, "KiB")];
        match units.into_iter().find(|&(size, _)| bytes.is_multiple_of(size)) {
            Some((size, unit)) => self.set_string(key, &format!("{}{unit}", bytes / size)),
            None => self.set_number(key, bytes),
        }
    }

    pub fn set_duration(&mut self, key: &str, duration: Duration) {
        self.set_string(key, &humantime::format_duration(duration).to_string());
    }

    /// Sets the key to an array, or omits the key if there are no items.
    pub fn set_array(&mut self, key: &str, items: impl IntoIterator<Item = Value>) {
        let mut array: Array = items.into_iter().collect();
        if array.is_empty() {
            return;
        }
        let width: usize = array.iter().map(|item| item.to_string().len() + ", ".len()).sum();
        if width > MAX_ONE_LINE_ARRAY {
            for item in array.iter_mut() {
                item.decor_mut().set_prefix("\n    ");
            }
            array.set_trailing_comma(true);
            array.set_trailing("\n");
        }
        self.set(key, array);
    }

    pub fn set_strings<T: ToString>(&mut self, key: &str, texts: impl IntoIterator<Item = T>) {
        self.set_array(key, texts.into_iter().map(|text| string_value(&text.to_string())));
    }

    /// Writes a single text as a string, and several as an array.
    pub fn set_one_or_more<T: ToString>(&mut self, key: &str, texts: &[T]) {
        match texts {
            [only] => self.set_string(key, &only.to_string()),
            _ => self.set_strings(key, texts.iter().map(T::to_string)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Renders the heading and the keys. Each table is rendered separately, so that it can be
    /// commented out without the others.
    pub fn to_toml(&self) -> String {
        let entries = self.entries.clone();
        let (path, item) = match self.heading {
            Heading::Top => return DocumentMut::from(entries).to_string(),
            Heading::Single(path) => (path, Item::Table(entries)),
            Heading::Repeated(path) => (path, ArrayOfTables::from_iter([entries]).into()),
        };
        let mut document = DocumentMut::new();
        if let Some((parent_name, name)) = path.split_once('.') {
            let mut parent = toml_edit::Table::new();
            parent.set_implicit(true);
            parent.insert(name, item);
            document.insert(parent_name, Item::Table(parent));
        } else {
            document.insert(path, item);
        }
        document.to_string()
    }
}
