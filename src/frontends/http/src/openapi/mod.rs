//! Generates `docs/openapi.json` and `console/types.d.ts`, and tests that both are up to date.
//!
//! The schemas come from the structs that the handlers return, and their descriptions from the doc
//! comments. This module is compiled only for tests, so the release binary does not build `utoipa`.

mod operations;
mod parameters;
mod typescript;

use crate::{admin, assets, get, router};
use axum::body::Body;
use axum::http::Request;
use axum::http::header::ALLOW;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

const REGENERATE: &str = "REGENERATE=1 cargo test -p xmitq-http generated";

/// Returns the OpenAPI description of the API.
fn description() -> Value {
    let mut description = json!(operations::describe_api());
    require_nullable_fields(&mut description["components"]["schemas"]);
    description
}

/// Marks each field that may be null as required, in every schema under `node`.
///
/// `utoipa` describes an `Option` as both nullable and optional, but serde writes `None` as null.
/// A field that serde skips instead must have `schema(nullable = false)`, which keeps it optional.
fn require_nullable_fields(node: &mut Value) {
    if node["type"] == "object"
        && let Some(fields) = node["properties"].as_object()
    {
        let is_listed = |name: &str| items(&node["required"]).contains(&json!(name));
        let mut required = Vec::new();
        for (name, field) in fields {
            if is_listed(name) || is_nullable(field) {
                required.push(name.clone());
            }
        }
        node["required"] = required.into();
    }
    match node {
        Value::Object(children) => children.values_mut().for_each(require_nullable_fields),
        Value::Array(children) => children.iter_mut().for_each(require_nullable_fields),
        _ => {}
    }
}

fn is_nullable(schema: &Value) -> bool {
    schema["type"] == "null"
        || items(&schema["type"]).contains(&json!("null"))
        || items(&schema["oneOf"]).iter().any(is_nullable)
}

/// Returns the items of an array. Anything else, such as a missing keyword, has none.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Fails if a committed file differs from what has been generated, or rewrites it on request.
fn check_or_regenerate(path: &str, committed: &str, generated: &str) {
    if committed.lines().eq(generated.lines()) {
        return;
    }
    assert!(env::var_os("REGENERATE").is_some(), "{path} is stale; run `{REGENERATE}`");
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    fs::write(project.join(path), generated).unwrap();
}

#[test]
fn the_generated_description_is_up_to_date() {
    let generated = format!("{:#}\n", description());
    check_or_regenerate("docs/openapi.json", assets::OPENAPI_JSON, &generated);
}

#[test]
fn the_generated_console_types_are_up_to_date() {
    let generated = format!(
        "// The JSON that the HTTP API returns. This file is generated from the Rust types with\n\
         // `{REGENERATE}`, so do not edit it.\n{}",
        typescript::declarations(&description()["components"]["schemas"])
    );
    let committed = include_str!("../../../../../console/types.d.ts");
    check_or_regenerate("console/types.d.ts", committed, &generated);
}

/// Returns the paths that a route of the router corresponds to in the description.
fn described_paths(route: &str) -> Vec<String> {
    fn expand<T>(route: &str, actions: &[(&str, T)]) -> Vec<String> {
        actions.iter().map(|(action, _)| route.replace("{action}", action)).collect()
    }
    match route {
        "/v1/leases/{lease}/{action}" => expand(route, &get::LEASE_ACTIONS),
        "/v1/channels/{channel}/{action}" => expand(route, &admin::CHANNEL_ACTIONS),
        "/v1/dead-letters/{action}" => expand(route, &admin::DEAD_LETTER_ACTIONS),
        "/v1/queues/{queue}/{action}" => expand(route, &admin::QUEUE_ACTIONS),
        "/v1/topics/{*topic}" => vec!["/v1/topics/{topic}/messages".into()],
        _ => vec![route.into()],
    }
}

/// Returns the methods of a path. The router lists them only when it refuses another method.
async fn allowed_methods(path: &str) -> Vec<String> {
    let request = Request::trace(path.replace(['{', '}'], "")).body(Body::empty()).unwrap();
    let response = TowerToHyperService::new(router::build()).call(request).await.unwrap();
    let methods = response.headers()[ALLOW].to_str().unwrap().split(',');
    methods.filter(|&method| method != "HEAD").map(str::to_lowercase).collect()
}

#[tokio::test]
async fn the_description_has_exactly_the_routes_of_the_router() {
    let mut served = BTreeSet::new();
    for (route, _) in router::api_routes() {
        for path in described_paths(route) {
            for method in allowed_methods(&path).await {
                served.insert(format!("{method} {path}"));
            }
        }
    }
    let mut described = BTreeSet::new();
    for (path, operations) in description()["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            described.insert(format!("{method} {path}"));
        }
    }
    let undescribed: Vec<_> = served.difference(&described).collect();
    assert!(undescribed.is_empty(), "add these to openapi/operations.rs: {undescribed:?}");
    let unserved: Vec<_> = described.difference(&served).collect();
    assert!(unserved.is_empty(), "these are described, but have no route: {unserved:?}");
}
