//! Reads the rules of the built-in exit `route`.

use super::table::{Item, Table};
use super::{ConfigError, key};
use crate::message::{Address, Selector, Value};
use toml::de::DeValue;

const MAX_RULES: usize = 1000;

/// What to do with the messages that a selector matches.
#[derive(Clone, Debug, PartialEq)]
pub struct RouteRule {
    /// A rule without a selector matches every message.
    pub when: Option<Selector>,
    pub action: RouteAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RouteAction {
    /// The message goes on, with these changes.
    Change { to: Option<Address>, properties: Vec<(String, Value)> },
    /// The message becomes a dead letter, for this reason.
    Reject(String),
}

/// Returns whether a value holds rules. Anything else is an ordinary setting, which a library that
/// is also named `route` may have under the same key.
pub(super) fn holds_rules(item: &Item) -> bool {
    let is_rule = |table: Table| table.first_of(key::SECRET_KEYS).is_none();
    item.elements().iter().any(|element| element.table_with_any_keys().is_ok_and(is_rule))
}

pub(super) fn read_rules(item: &Item) -> Result<Vec<RouteRule>, ConfigError> {
    let mut rules: Vec<RouteRule> = Vec::new();
    for element in item.elements() {
        if rules.len() == MAX_RULES {
            let problem = format!("`{}` has more than {MAX_RULES} rules", item.key);
            return Err(element.place().error(problem, "combine some rules with OR or IN"));
        }
        if rules.last().is_some_and(|rule| rule.when.is_none()) {
            return Err(element.place().error(
                "this rule can never apply, because the rule before it has no `when` and so \
                 matches every message",
                "move the rule without `when` to the end of the list",
            ));
        }
        let table = element.table(key::ROUTE_RULE_KEYS)?;
        let when = table.optional(key::WHEN, read_selector)?;
        rules.push(RouteRule { when, action: read_action(&table)? });
    }
    Ok(rules)
}

fn read_selector(item: &Item) -> Result<Selector, ConfigError> {
    if item.text()?.trim().is_empty() {
        let remedy = "write a selector, or remove `when` to match every message";
        return Err(item.place().error("`when` is empty", remedy));
    }
    item.parse()
}

fn read_action(table: &Table) -> Result<RouteAction, ConfigError> {
    let change = table.first_of(&[key::TO, key::SET]);
    match (table.get(key::REJECT), change) {
        (Some(_), Some(change)) => Err(change.key_place.error(
            format!("`{}` has no effect in a rule that rejects the message", change.key),
            format!("remove `{}` or `reject`", change.key),
        )),
        (Some(reason), None) => match reason.value().as_str() {
            Some(text) if !text.trim().is_empty() => Ok(RouteAction::Reject(text.into())),
            _ => Err(reason.expected("the reason for the dead letter", "\"a test order\"")),
        },
        (None, Some(_)) => Ok(RouteAction::Change {
            to: table.optional(key::TO, Item::parse)?,
            properties: table.optional(key::SET, read_properties)?.unwrap_or_default(),
        }),
        (None, None) => Err(table.place().error(
            "this rule does not say what to do with a message",
            "add `to = \"QUEUE\"`, `set = { NAME = VALUE }` or `reject = \"REASON\"`",
        )),
    }
}

fn read_properties(item: &Item) -> Result<Vec<(String, Value)>, ConfigError> {
    item.table_with_any_keys()?.items.iter().map(read_property).collect()
}

fn read_property(item: &Item) -> Result<(String, Value), ConfigError> {
    // Unlike keys, the names of properties are case-sensitive.
    let name = item.key_as_written;
    if name.is_empty() || Selector::is_header(name) {
        return Err(item.key_place.error(
            format!("\"{name}\" cannot be the name of a property"),
            "choose a name that is not empty, and that selectors do not use for a header",
        ));
    }
    let value = match item.value() {
        DeValue::String(_) => Some(Value::String(item.text()?.into())),
        DeValue::Integer(_) => item.integer().map(Value::I64),
        DeValue::Float(number) => number.as_str().parse().ok().map(Value::F64),
        DeValue::Boolean(flag) => Some(Value::Bool(*flag)),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    };
    let value = value.ok_or_else(|| {
        item.place().error(
            format!("the property {name} must be text, a number, true or false"),
            "for example, `set = { tier = \"gold\" }`; put a name that contains a dot in quotes",
        )
    })?;
    Ok((name.into(), value))
}
