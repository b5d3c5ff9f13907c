//! Serves the files that are built into the binary: the console and the OpenAPI description.
//!
//! They contain nothing about the agent, so anyone may fetch them.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};
use include_dir::{Dir, include_dir};
use mime::Mime;
use std::path::Path;

static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../../console");
pub const OPENAPI_JSON: &str = include_str!("../../../../docs/openapi.json");

pub fn router() -> Router {
    let description = static_route(mime::APPLICATION_JSON, OPENAPI_JSON.as_bytes());
    let mut router = Router::new().route("/openapi.json", description);
    for file in CONSOLE.files() {
        if file.path() == Path::new("index.html") {
            router = router.route("/", static_route(mime::TEXT_HTML_UTF_8, file.contents()));
        } else if let Some(media_type) = media_type(file.path()) {
            let path = format!("/console/{}", file.path().display());
            router = router.route(&path, static_route(media_type, file.contents()));
        }
    }
    router
}

fn static_route(media_type: Mime, contents: &'static [u8]) -> MethodRouter {
    get(async move || ([(CONTENT_TYPE, media_type.to_string())], contents))
}

/// Returns `None` for a file that the console's page does not load, such as a type declaration.
fn media_type(path: &Path) -> Option<Mime> {
    match path.extension()?.to_str()? {
        "css" => Some(mime::TEXT_CSS_UTF_8),
        "svg" => Some(mime::IMAGE_SVG),
        // The `mime` crate's constants for JavaScript either lack the charset or name an obsolete
        // type.
        "js" => "text/javascript; charset=utf-8".parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::body::Body;
    use axum::http::{Request, StatusCode};
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    /// Returns the content type of the file, or `None` if it is not served.
    async fn fetch(path: &str) -> Option<String> {
        let request = Request::get(path).body(Body::empty()).unwrap();
        let response = TowerToHyperService::new(router()).call(request).await.unwrap();
        let is_served = response.status() == StatusCode::OK;
        is_served.then(|| response.headers()[CONTENT_TYPE].to_str().unwrap().into())
    }

    #[tokio::test]
    async fn each_kind_of_file_has_its_media_type() {
        for (path, media_type) in [
            ("/", "text/html; charset=utf-8"),
            ("/openapi.json", "application/json"),
            ("/console/style.css", "text/css; charset=utf-8"),
            ("/console/icon.svg", "image/svg+xml"),
            ("/console/main.js", "text/javascript; charset=utf-8"),
        ] {
            assert_eq!(fetch(path).await.as_deref(), Some(media_type), "{path}");
        }
    }

    #[tokio::test]
    async fn type_declarations_are_not_served_and_the_page_is_only_at_the_root() {
        for name in ["types.d.ts", "view.d.ts", "index.html"] {
            assert!(CONSOLE.contains(name), "{name}");
            assert_eq!(fetch(&format!("/console/{name}")).await, None, "{name}");
        }
    }
}
