//! Sessions, with which the console stays signed in without keeping a password.
//!
//! The token goes in the `Authorization` header, and not in a cookie. A browser would send a cookie
//! to every other port of the same host, and with requests that other sites trigger.

use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use async_trait::async_trait;
use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use uuid::Uuid;
use xmitq_core::config::{Access, Config, PasswordHash, Protocol};
use xmitq_core::message::text::timestamp;
use xmitq_platform::wall_clock;
use xmitq_runtime::{Activation, Agent, AgentError, Reload, Service};

/// A further session of the same user ends the oldest.
const MAX_PER_USER: usize = 100;

/// The sessions of all users, by their tokens. A restart of the agent ends them.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Uuid, Session>>);

struct Session {
    user: String,
    /// The session ends when this is no longer the user's password.
    password: PasswordHash,
    lifetime: Duration,
    started: Instant,
    /// The monotonic clock may stand still while the host sleeps, so both clocks are checked.
    started_wall: u64,
}

impl Session {
    fn has_expired(&self) -> bool {
        let by_wall_clock = Duration::from_millis(wall_clock().saturating_sub(self.started_wall));
        self.started.elapsed().max(by_wall_clock) >= self.lifetime
    }
}

impl Sessions {
    fn lock(&self) -> MutexGuard<'_, HashMap<Uuid, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, user: &str, password: PasswordHash, lifetime: Duration) -> Uuid {
        let mut sessions = self.lock();
        sessions.retain(|_, session| !session.has_expired());
        let of_user = || sessions.iter().filter(|(_, session)| session.user == user);
        if of_user().count() >= MAX_PER_USER
            && let Some((&oldest, _)) = of_user().min_by_key(|(_, session)| session.started)
        {
            sessions.remove(&oldest);
        }
        let token = Uuid::new_v4();
        let session = Session {
            user: user.into(),
            password,
            lifetime,
            started: Instant::now(),
            started_wall: wall_clock(),
        };
        sessions.insert(token, session);
        token
    }

    /// Returns the session's user and password. The error says why the session has ended.
    pub fn resume(
        &self,
        token: Uuid,
        access: &Access,
    ) -> Result<(String, PasswordHash), &'static str> {
        match self.lock().get(&token) {
            Some(session) if session.has_expired() => Err("the session has expired; sign in again"),
            // A sign-in may have overlapped the reload that changed the password.
            Some(session) if access.password(&session.user) == Some(&session.password) => {
                Ok((session.user.clone(), session.password.clone()))
            }
            _ => Err("the session has ended, at a sign-out, a change of password or a restart of \
                      the agent; sign in again"),
        }
    }

    /// Ends or shortens sessions at once, so that no later configuration can bring one back.
    fn adapt_to(&self, config: &Config) {
        let listener = config.listeners.get(&Protocol::Http);
        let timeout = listener.map_or(Duration::ZERO, |listener| listener.session_timeout);
        self.lock().retain(|_, session| {
            session.lifetime = session.lifetime.min(timeout);
            config.queues.access.password(&session.user) == Some(&session.password)
        });
    }
}

#[async_trait]
impl Service for Sessions {
    async fn prepare_start(self: Arc<Self>, _: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::none())
    }

    async fn prepare_reload(self: Arc<Self>, _: &Arc<Agent>, reload: &mut Reload) -> Activation {
        let config = reload.config.clone();
        Activation::new(async move { self.adapt_to(&config) })
    }
}

/// A session that has just begun.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema), schema(as = Session))]
pub struct SessionResponse {
    /// Send this in place of a password, as `Authorization: Bearer TOKEN`.
    token: String,
    /// When the session ends, unless something ends it sooner.
    #[cfg_attr(test, schema(format = DateTime))]
    expires: String,
}

pub async fn sign_in(request: ApiRequest) -> ApiResult<Json<SessionResponse>> {
    request.params.finish()?;
    // A session that could begin another would never expire.
    let password = request.principal.password().filter(|_| request.session.is_none());
    let Some(password) = password.cloned() else {
        return Err(Problem::bad_request(
            "a session must begin with a user name and a password; send them with Basic \
             authentication",
        ));
    };
    let lifetime = request.session_timeout;
    let token = request.state.sessions.start(request.principal.user(), password, lifetime);
    let expires = timestamp(wall_clock() + lifetime.as_millis() as u64);
    Ok(Json(SessionResponse { token: token.simple().to_string(), expires }))
}

pub async fn sign_out(request: ApiRequest) -> ApiResult<StatusCode> {
    request.params.finish()?;
    let Some(token) = request.session else {
        return Err(Problem::bad_request(
            "this request does not belong to a session; send the token of the session to end",
        ));
    };
    request.state.sessions.lock().remove(&token);
    Ok(StatusCode::NO_CONTENT)
}
