//! An error as a response: a status, and JSON with a stable reason and a sentence.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use xmitq_core::message::{Reason, Refusal};

pub type Answered<T = Response> = Result<T, Problem>;

#[derive(Clone)]
pub struct Problem {
    pub status: StatusCode,
    pub why: Refusal,
    /// The same request may succeed later.
    may_pass: bool,
    header: Option<(HeaderName, &'static str)>,
}

impl Problem {
    /// For a reason that only HTTP has.
    pub fn new(status: StatusCode, reason: &str, detail: impl Into<String>) -> Self {
        Self {
            status,
            why: Reason::Other(reason.into()).because(detail),
            may_pass: false,
            header: None,
        }
    }

    pub fn bad(detail: impl Into<String>) -> Self {
        Reason::BadRequest.because(detail).into()
    }

    pub fn no_route() -> Self {
        let detail = "there is no such path; /openapi.json lists them, and a / in the name of a \
                      queue or a channel is written %2F";
        Self::new(StatusCode::NOT_FOUND, "unknown_path", detail)
    }

    /// Nothing has been done, and the same request may succeed in a moment.
    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail).passing()
    }

    /// For a request that the store has been given. Its failure does not mean that nothing changed.
    pub fn after_change(why: Refusal) -> Self {
        if why.reason != Reason::StoreUnavailable {
            return why.into();
        }
        let detail = format!("it is not known whether this was done: {}", why.detail);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "outcome_unknown", detail)
    }

    pub fn passing(self) -> Self {
        Self { may_pass: true, ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

impl From<Refusal> for Problem {
    fn from(why: Refusal) -> Self {
        use Reason::*;
        let status = match why.reason {
            BadRequest => StatusCode::BAD_REQUEST,
            NotAuthorized => StatusCode::FORBIDDEN,
            UnknownQueue | UnknownManager | UnknownChannel => StatusCode::NOT_FOUND,
            TooBig => StatusCode::PAYLOAD_TOO_LARGE,
            KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            QueueFull => StatusCode::TOO_MANY_REQUESTS,
            StoreUnavailable | NotActive | Unreadable => StatusCode::SERVICE_UNAVAILABLE,
            DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::CONFLICT,
        };
        let may_pass =
            why.reason.is_transient() || matches!(why.reason, StoreUnavailable | GetInhibited);
        Self { status, why, may_pass, header: None }
    }
}

/// The response keeps the problem, for the log.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self.why)).into_response();
        let headers =
            self.header.clone().into_iter().chain(self.may_pass.then_some((RETRY_AFTER, "1")));
        response
            .headers_mut()
            .extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response.extensions_mut().insert(self);
        response
    }
}
