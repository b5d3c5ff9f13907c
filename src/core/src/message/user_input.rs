//! Parses what people type about messages, as an option of a command or a parameter of a URL.

use super::{Priority, Reason, Selector, Value};
use serde_json::Value as Json;
use std::time::Duration;

/// Parses a duration that is not zero.
pub fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = duration(text)?;
    if lifetime.as_millis() == 0 {
        Err("the message would expire immediately; omit the expiry if the message should never \
             expire"
            .into())
    } else {
        Ok(lifetime)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|error| format!("{error}; expected a duration such as 30s or 2h"))
}

pub fn priority(text: &str) -> Result<Priority, &'static str> {
    text.parse::<u64>()
        .ok()
        .and_then(|n| n.try_into().ok())
        .ok_or("the priority must be a whole number from 0 to 9")
}

/// Parses `KEY=TEXT`, `KEY:=JSON` or `KEY:TYPE=VALUE`.
pub fn property(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=TEXT or KEY:=JSON")?;
    let (key, value) = match key.rsplit_once(':') {
        Some((key, kind)) => (key, parse_typed(kind, value)?),
        None => (key, Value::String(value.into())),
    };
    match key {
        "" => Err("the property name is empty; expected KEY=TEXT".into()),
        _ if Selector::is_header(key) => Err(format!(
            "{key} cannot be a property name, because selectors use that name for a message \
             header; set the header with its own option or parameter, such as `--type` or `--group`"
        )),
        _ => Ok((key.into(), value)),
    }
}

/// Returns the properties, unless one of them is given twice.
pub fn distinct(properties: &[(String, Value)]) -> Result<Vec<(String, Value)>, String> {
    let mut seen = std::collections::BTreeSet::new();
    match properties.iter().find(|(key, _)| !seen.insert(key)) {
        Some((key, _)) => Err(format!("the property {key} is given twice; give it only once")),
        None => Ok(properties.to_vec()),
    }
}

fn parse_typed(kind: &str, text: &str) -> Result<Value, String> {
    let value = match &*kind.to_lowercase() {
        "" => return parse_json(text),
        "boolean" => text.to_lowercase().parse().ok().map(Value::Bool),
        "byte" => text.parse().ok().map(Value::I8),
        "short" => text.parse().ok().map(Value::I16),
        "int" => text.parse().ok().map(Value::I32),
        "long" => text.parse().ok().map(Value::I64),
        "float" => text.parse().ok().filter(|number: &f32| number.is_finite()).map(Value::F32),
        "double" => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::F64),
        "string" => Some(Value::String(text.into())),
        _ => {
            return Err(format!(
                "unknown property type `{kind}`; use boolean, byte, short, int, long, float, \
                 double or string. If the colon is part of the property name, use KEY:string=TEXT"
            ));
        }
    };
    value
        .ok_or_else(|| format!("the value is not a valid {kind}, or is out of range for that type"))
}

fn parse_json(text: &str) -> Result<Value, String> {
    let json = serde_json::from_str(text).map_err(|error| {
        format!("the value is not valid JSON ({error}); for text, use KEY=TEXT")
    })?;
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(flag) => Ok(Value::Bool(flag)),
        Json::String(text) => Ok(Value::String(text)),
        Json::Number(number) => {
            // An integer that is too large is refused, rather than rounded to a float.
            let is_float = text.contains(['.', 'e', 'E']);
            let integer = number.as_i64().map(Value::I64).or(number.as_u64().map(Value::U64));
            let float = number.as_f64().filter(|_| is_float).map(Value::F64);
            integer
                .or(float)
                .ok_or("the number is too large for 64 bits; pass it as text, with KEY=TEXT".into())
        }
        Json::Array(_) | Json::Object(_) => {
            Err("a property must be a single value, not a list or an object; pass it as text, \
                 with KEY=TEXT"
                .into())
        }
    }
}

pub fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("the selector is empty; omit the selector to match every message".into());
    }
    text.parse::<Selector>().map_err(|error| error.render())
}

/// Parses a known reason. An unknown word is an error, because a misspelling would otherwise
/// silently match no message.
pub fn reason(word: &str) -> Result<Reason, String> {
    match word.to_lowercase().parse() {
        Ok(Reason::Other(_)) => {
            Err(format!("unknown dead-letter reason{}", Reason::suggestion(word)))
        }
        Ok(reason) => Ok(reason),
    }
}
