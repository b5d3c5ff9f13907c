//! An authenticated request, and the checks that handlers make on it.

use crate::authentication::{Identity, authenticate, check_session};
use crate::connection::Connection;
use crate::cross_site;
use crate::params::Params;
use crate::problem::{ApiResult, Problem};
use crate::state::HttpState;
use axum::extract::FromRequestParts;
use axum::http::header::{CONNECTION, USER_AGENT};
use axum::http::request::Parts;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;
use xmitq_admin::Operator;
use xmitq_core::config::{Permission, Protocol};
use xmitq_core::message::Reason;
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_runtime::memory::Meter;
use xmitq_session::Principal;

/// A request from a known user. A handler that takes one runs only after authentication.
pub struct ApiRequest {
    pub agent: Arc<Agent>,
    pub state: Arc<HttpState>,
    pub principal: Principal,
    pub params: Params,
    pub is_anonymous: bool,
    /// The token of the session that the request belongs to.
    pub session: Option<Uuid>,
    pub session_timeout: Duration,
    pub idle_timeout: Duration,
    connection: Arc<Connection>,
}

impl FromRequestParts<()> for ApiRequest {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> ApiResult<Self> {
        let connection: Arc<Connection> =
            parts.extensions.get().cloned().ok_or_else(Problem::unknown_path)?;
        let agent = connection.agent.clone();
        let snapshot = agent.snapshot();
        if let Some(why) = connection.why_invalid(&snapshot) {
            return Err(reconnect_problem(why));
        }
        let Some(listener) = snapshot.config.listeners.get(&Protocol::Http) else {
            return Err(reconnect_problem(String::new()));
        };
        cross_site::check_origin(parts)?;

        let Identity { user, password, session } =
            authenticate(&parts.headers, &connection, listener).await?;
        let is_anonymous = password.is_none() && connection.security.certificate_user.is_none();
        let user_agent = parts.headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
        let program = format!("{:.100}", user_agent.unwrap_or("http"));
        let principal =
            Principal::new(user, Protocol::Http.as_str(), program).with_password(password);
        agent.authorize(&principal, Permission::UseAgent)?;

        // These two paths report that the listener is full, so they must work while it is.
        let ignores_limit = matches!(parts.uri.path(), "/metrics" | "/v1/status");
        if let Err(why) = connection.admit(listener)
            && !ignores_limit
        {
            return Err(reconnect_problem(why));
        }
        Ok(Self {
            agent,
            state: connection.state.clone(),
            principal,
            params: Params::from_request(parts).await?,
            is_anonymous,
            session,
            session_timeout: listener.session_timeout,
            idle_timeout: listener.idle_timeout,
            connection,
        })
    }
}

impl ApiRequest {
    pub fn meter(&self) -> &Meter {
        &self.connection.meter
    }

    pub fn client_address(&self) -> IpAddr {
        self.connection.security.from
    }

    /// Checks a permission against the current configuration.
    ///
    /// A reload may have happened while the request waited, so this also checks that the
    /// connection, the session and the anonymous user are still valid.
    pub fn authorize(&self, permission: Permission) -> ApiResult<()> {
        let snapshot = self.agent.snapshot();
        if let Some(why) = self.connection.why_invalid(&snapshot) {
            return Err(reconnect_problem(why));
        }
        if let Some(token) = self.session {
            check_session(&self.state, token, &snapshot.config.queues.access)?;
        }
        let listener = snapshot.config.listeners.get(&Protocol::Http);
        let anonymous_user = listener.and_then(|listener| listener.anonymous.as_deref());
        if self.is_anonymous && anonymous_user != Some(self.principal.user()) {
            return Err(Problem::unavailable(
                "a configuration reload has changed `anonymous` in [http]; send the request again",
            ));
        }
        Ok(self.agent.authorize(&self.principal, permission)?)
    }

    /// Fails if the store has failed. Checking first lets the client be told that nothing was
    /// done, instead of that the outcome is unknown.
    pub fn check_store(&self) -> ApiResult<()> {
        match self.agent.store.failure() {
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }

    /// Runs an operator's command, which runs to its end even if the client disconnects.
    pub async fn run_as_operator<T: Send + 'static, F>(
        self,
        command: impl FnOnce(Operator) -> F,
    ) -> ApiResult<T>
    where
        F: Future<Output = Checked<T>> + Send + 'static,
    {
        self.params.finish()?;
        self.authorize(Permission::Admin)?;
        self.check_store()?;
        let task = tokio::spawn(command(Operator::authorize(&self.agent, &self.principal)?));
        let interrupted = |_| Reason::StoreUnavailable.because("the agent is stopping");
        task.await.map_err(interrupted).flatten().map_err(Problem::from_attempted_change)
    }
}

/// Returns a 503 response that closes the connection, so that the client opens a new one.
fn reconnect_problem(why: String) -> Problem {
    Problem::unavailable(why).with_header(CONNECTION, "close")
}
