//! Maps each path and method to its handler.

use crate::problem::Problem;
use crate::{admin, assets, browse, get, monitoring, put, sessions, trace};
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post};

/// Returns the routes of the API. A test fails unless `openapi/operations.rs` describes each one.
///
/// A handler that takes an [`ApiRequest`](crate::request::ApiRequest) serves only authenticated
/// users. The other handlers serve anyone.
pub fn api_routes() -> Vec<(&'static str, MethodRouter)> {
    vec![
        ("/healthz", get(monitoring::health)),
        ("/readyz", get(monitoring::readiness)),
        ("/metrics", get(monitoring::metrics)),
        ("/v1/status", get(monitoring::status)),
        ("/v1/history", get(monitoring::history)),
        ("/v1/routes", get(monitoring::routes)),
        ("/v1/user", get(monitoring::user)),
        ("/v1/session", post(sessions::sign_in).delete(sessions::sign_out)),
        ("/v1/trace", get(trace::trace)),
        ("/v1/queues/{queue}/messages", get(browse::queue).post(put::put)),
        ("/v1/queues/{queue}/leases", post(get::create_lease)),
        ("/v1/queues/{queue}/body", get(browse::download)),
        ("/v1/queues/{queue}/{action}", post(admin::operate_queue)),
        ("/v1/leases/{lease}/{action}", post(get::update_lease)),
        ("/v1/topics/{*topic}", post(put::publish)),
        ("/v1/channels/{channel}/{action}", post(admin::operate_channel)),
        ("/v1/dead-letters", get(browse::dead_letters)),
        ("/v1/dead-letters/groups", get(browse::dead_letter_groups)),
        ("/v1/dead-letters/{action}", post(admin::repair_dead_letters)),
    ]
}

pub fn build() -> Router {
    let mut router = assets::router();
    for (path, handlers) in api_routes() {
        router = router.route(path, handlers);
    }
    router.fallback(async || Problem::unknown_path()).method_not_allowed_fallback(wrong_method)
}

async fn wrong_method(request: Request) -> Problem {
    let detail = format!(
        "the method {:.20} is not allowed for this path; use a method that the Allow header lists",
        request.method().as_str()
    );
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", detail)
}
