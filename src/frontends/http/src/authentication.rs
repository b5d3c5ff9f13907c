//! Finds out which user a request comes from.

use crate::connection::Connection;
use crate::cross_site;
use crate::problem::{ApiResult, Problem};
use crate::state::HttpState;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
use uuid::Uuid;
use xmitq_core::config::{Access, ListenerDef, PasswordHash};
use xmitq_core::message::Reason;
use xmitq_core::wire::command::Password;

pub struct Identity {
    pub user: String,
    /// The hash that the password of the request, or of its session, has matched.
    pub password: Option<PasswordHash>,
    /// The token of the session that the request belongs to.
    pub session: Option<Uuid>,
}

/// A password or a session takes precedence over a certificate, as it does for AMQP.
pub async fn authenticate(
    headers: &HeaderMap,
    Connection { agent, security, state, .. }: &Connection,
    listener: &ListenerDef,
) -> ApiResult<Identity> {
    let without_password =
        |user: &String| Identity { user: user.clone(), password: None, session: None };
    if let Some(bearer) = headers.typed_get::<Authorization<Bearer>>() {
        // No session has the nil token.
        let token = bearer.token().parse().unwrap_or_default();
        let access = &agent.config().queues.access;
        return match state.sessions.resume(token, access) {
            Ok((user, hash)) => Ok(Identity { user, password: Some(hash), session: Some(token) }),
            Err(why) => Err(unauthorized_problem(headers, why)),
        };
    }
    if headers.contains_key(AUTHORIZATION) {
        let Some(credentials) = basic_credentials(headers) else {
            let detail = "the Authorization header must use Basic authentication, with a user name \
                          and a password";
            return Err(unauthorized_problem(headers, detail));
        };
        let user = credentials.username();
        let password = Password(credentials.password().into());
        return match agent.check_password(security.from, user, password).await {
            Ok(hash) => Ok(Identity { user: user.into(), password: Some(hash), session: None }),
            Err(refusal) => Err(unauthorized_problem(headers, &refusal.detail)),
        };
    }
    if let Some(user) = &security.certificate_user {
        return Ok(without_password(user));
    }
    if let Some(user) = &listener.anonymous {
        cross_site::check_host(headers, listener)?;
        return Ok(without_password(user));
    }
    let detail = "authentication is required, because `anonymous` is not set in [http]; send a \
                  user name and a password with Basic authentication, or a client certificate";
    Err(unauthorized_problem(headers, detail))
}

fn basic_credentials(headers: &HeaderMap) -> Option<Authorization<Basic>> {
    headers.typed_get()
}

/// Returns the 401 response that asks for credentials.
/// Refuses a request whose session has ended while the request waited.
pub fn check_session(state: &HttpState, token: Uuid, access: &Access) -> ApiResult<()> {
    let refuse = |why| unauthorized("Bearer", why);
    state.sessions.resume(token, access).map(drop).map_err(refuse)
}

fn unauthorized_problem(headers: &HeaderMap, detail: &str) -> Problem {
    // The console has its own sign-in form. A Basic challenge would make the browser cover that
    // form with a dialog.
    let scheme = if headers.contains_key("xmitq-console") {
        "Console"
    } else {
        "Basic realm=\"xmitq\", charset=\"UTF-8\""
    };
    unauthorized(scheme, detail)
}

fn unauthorized(scheme: &'static str, detail: &str) -> Problem {
    let problem = Problem::from(Reason::NotAuthorized.because(detail));
    problem.with_status(StatusCode::UNAUTHORIZED).with_header(WWW_AUTHENTICATE, scheme)
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::http::HeaderValue;

    fn parse(header: &'static str) -> Option<Authorization<Basic>> {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(header))]);
        basic_credentials(&headers)
    }

    #[test]
    fn the_scheme_has_any_case_and_the_password_may_contain_a_colon() {
        for header in ["Basic YW5uOmE6Yg==", "bASIC YW5uOmE6Yg==", "Basic   YW5uOmE6Yg=="] {
            assert_eq!(parse(header), Some(Authorization::basic("ann", "a:b")), "{header}");
        }
        assert_eq!(parse("Basic Og=="), Some(Authorization::basic("", "")));
    }

    #[test]
    fn malformed_credentials_are_refused() {
        for (fault, header) in [
            ("no credentials", "Basic "),
            ("no scheme", "YW5uOmE6Yg=="),
            ("another scheme", "Bearer YW5uOmE6Yg=="),
            ("no space", "Basic\tYW5uOmE6Yg=="),
            ("no padding", "Basic YW5uOmE6Yg"),
            ("not base64", "Basic ann:a"),
            ("no colon", "Basic YW5u"),
            ("not UTF-8", "Basic /zph"),
        ] {
            assert_eq!(parse(header), None, "{fault}");
        }
    }
}
