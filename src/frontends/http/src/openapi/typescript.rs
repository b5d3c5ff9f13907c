//! Writes the schemas of the description as TypeScript declarations for the console.
//!
//! It knows only the keywords that `utoipa` writes for the API's types, and panics on an unknown
//! type.

use super::items;
use serde_json::Value;
use xmitq_core::message::text::joined;

/// Returns a global type alias for each schema.
pub fn declarations(schemas: &Value) -> String {
    let mut text = String::new();
    for (name, schema) in schemas.as_object().unwrap() {
        text += &format!("\n{}type {name} = {};\n", comment(schema, ""), type_of(schema));
    }
    text
}

fn type_of(schema: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        return reference.trim_start_matches("#/components/schemas/").into();
    }
    if let Some(values) = schema["enum"].as_array() {
        return joined(values, " | ");
    }
    if let Some(parts) = schema["allOf"].as_array() {
        return joined(parts.iter().map(type_of), " & ");
    }
    if let Some(alternatives) = schema["oneOf"].as_array() {
        return joined(alternatives.iter().map(type_of), " | ");
    }
    match &schema["type"] {
        Value::Null => "unknown".into(),
        Value::Array(names) => joined(names.iter().map(|name| named_type(name, schema)), " | "),
        name => named_type(name, schema),
    }
}

/// Converts one of the names in the `type` keyword of `schema`.
fn named_type(name: &Value, schema: &Value) -> String {
    match name.as_str().unwrap() {
        name @ ("string" | "boolean" | "number" | "null") => name.into(),
        "integer" => "number".into(),
        "array" => format!("Array<{}>", type_of(&schema["items"])),
        "object" => object_type(schema),
        name => panic!("there is no TypeScript for the type {name}"),
    }
}

fn object_type(schema: &Value) -> String {
    let Some(fields) = schema["properties"].as_object() else {
        return format!("Record<string, {}>", type_of(&schema["additionalProperties"]));
    };
    let mut text = String::from("{\n");
    for (name, field) in fields {
        let is_required = items(&schema["required"]).iter().any(|required| required == name);
        let optional = if is_required { "" } else { "?" };
        text += &format!("{}  {name}{optional}: {};\n", comment(field, "  "), type_of(field));
    }
    text + "}"
}

fn comment(schema: &Value, indent: &str) -> String {
    match schema["description"].as_str() {
        Some(description) => format!("{indent}/** {} */\n", description.replace('\n', " ")),
        None => String::new(),
    }
}
