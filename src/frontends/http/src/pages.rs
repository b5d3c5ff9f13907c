//! The files that are built into the program: the console, and the description of the interface.
//! They hold nothing about the agent, so anyone may fetch them.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! console {
    ($name:literal, $kind:expr) => {
        (concat!("/console/", $name), $kind, include_str!(concat!("../../../../console/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../../../console/index.html")),
    ("/openapi.json", "application/json", include_str!("../../../../docs/openapi.json")),
    console!("style.css", "text/css; charset=utf-8"),
    console!("icon.svg", "image/svg+xml"),
    console!("main.js", SCRIPT),
    console!("actions.js", SCRIPT),
    console!("api.js", SCRIPT),
    console!("channel.js", SCRIPT),
    console!("chart.js", SCRIPT),
    console!("dom.js", SCRIPT),
    console!("messages.js", SCRIPT),
    console!("model.js", SCRIPT),
    console!("overview.js", SCRIPT),
    console!("queue.js", SCRIPT),
    console!("routes.js", SCRIPT),
    console!("words.js", SCRIPT),
];

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
