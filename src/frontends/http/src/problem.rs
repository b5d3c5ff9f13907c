//! An error as a response: a status, and JSON with a stable reason and a sentence.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use xmitq_core::message::{Reason, Refusal};

pub type ApiResult<T = Response> = Result<T, Problem>;

/// Why a request has failed, with all that its response needs.
#[derive(Clone)]
pub struct Problem {
    pub status: StatusCode,
    pub refusal: Refusal,
    /// Whether the same request may succeed later. If so, the response has `Retry-After`.
    is_retryable: bool,
    header: Option<(HeaderName, &'static str)>,
}

/// Why a request failed.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema), schema(as = Problem))]
pub struct ProblemBody<'a> {
    /// A stable reason code for programs, such as `queue_full`. Later versions may add codes.
    reason: &'a str,
    /// An explanation for people: what went wrong, and how to fix it.
    detail: &'a str,
}

impl Problem {
    /// Returns a problem with a reason that only HTTP has. The others come from a [`Refusal`].
    pub fn new(status: StatusCode, reason: &str, detail: impl Into<String>) -> Self {
        let refusal = Reason::Other(reason.into()).because(detail);
        Self { status, refusal, is_retryable: false, header: None }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Reason::BadRequest.because(detail).into()
    }

    pub fn unknown_path() -> Self {
        let detail = "unknown URL path; see /openapi.json for the valid paths, and encode any / in \
                      a queue name or a channel name as %2F";
        Self::new(StatusCode::NOT_FOUND, "unknown_path", detail)
    }

    /// Says that nothing has been done, and that the same request may succeed in a moment.
    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail).retryable()
    }

    /// Converts the failure of a change that was already handed to the store. If the store itself
    /// has failed, the change may still have been made.
    pub fn from_attempted_change(refusal: Refusal) -> Self {
        if refusal.reason != Reason::StoreUnavailable {
            return refusal.into();
        }
        let detail = format!("the request may or may not have taken effect: {}", refusal.detail);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "outcome_unknown", detail)
    }

    pub fn retryable(self) -> Self {
        Self { is_retryable: true, ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn with_header(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.reason {
            Reason::BadRequest => StatusCode::BAD_REQUEST,
            Reason::NotAuthorized => StatusCode::FORBIDDEN,
            Reason::UnknownQueue | Reason::UnknownManager | Reason::UnknownChannel => {
                StatusCode::NOT_FOUND
            }
            Reason::TooBig => StatusCode::PAYLOAD_TOO_LARGE,
            Reason::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Reason::QueueFull => StatusCode::TOO_MANY_REQUESTS,
            Reason::StoreUnavailable | Reason::NotActive | Reason::Unreadable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Reason::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::CONFLICT,
        };
        let is_retryable = refusal.reason.is_transient()
            || matches!(refusal.reason, Reason::StoreUnavailable | Reason::GetInhibited);
        Self { status, refusal, is_retryable, header: None }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Refusal { reason, detail } = &self.refusal;
        let body = ProblemBody { reason: reason.as_str(), detail };
        let mut response = (self.status, Json(body)).into_response();
        if let Some((name, value)) = &self.header {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        if self.is_retryable {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // The connection looks for the problem here, and decides whether to log it.
        response.extensions_mut().insert(self);
        response
    }
}
