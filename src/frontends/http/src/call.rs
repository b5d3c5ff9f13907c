//! A request of a known user. Taking one is what makes a handler private.

use super::connection::Peer;
use super::guard;
use super::params::Params;
use super::problem::{Answered, Problem};
use crate::HttpFrontend;
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, CONNECTION, USER_AGENT, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::Arc;
use std::time::Duration;
use xmitq_admin::Operator;
use xmitq_core::config::{ListenerDef, PasswordHash, Permission, Protocol};
use xmitq_core::message::Reason;
use xmitq_core::wire::command::Password;
use xmitq_manager::Checked;
use xmitq_runtime::Agent;
use xmitq_session::Principal;

pub struct Call {
    pub agent: Arc<Agent>,
    pub http: Arc<HttpFrontend>,
    pub principal: Principal,
    pub params: Params,
    pub is_anonymous: bool,
    pub idle_timeout: Duration,
    peer: Arc<Peer>,
}

impl FromRequestParts<()> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Answered<Self> {
        let peer: Arc<Peer> = parts.extensions.get().cloned().ok_or_else(Problem::no_route)?;
        let (agent, current) = (peer.agent.clone(), peer.agent.snapshot());
        let def = match (peer.flaw(&current), current.config.listeners.get(&Protocol::Http)) {
            (None, Some(def)) => def,
            (flaw, _) => return Err(reconnect(flaw.unwrap_or_default())),
        };
        guard::check_origin(parts)?;
        let (user, password) = identify(&parts.headers, &peer, def).await?;
        let is_anonymous = password.is_none() && peer.security.certificate_user.is_none();
        let program = parts.headers.get(USER_AGENT).and_then(|it| it.to_str().ok());
        let program = format!("{:.100}", program.unwrap_or("http"));
        let principal =
            Principal::new(user, Protocol::Http.word(), program).with_password(password);
        agent.authorize(&principal, Permission::Look)?;
        // These say that the listener is full, so they must answer then.
        let is_watching = matches!(parts.uri.path(), "/metrics" | "/v1/status");
        peer.admit(def).or_else(|why| if is_watching { Ok(()) } else { Err(reconnect(why)) })?;
        let (params, idle_timeout) = (Params::of(parts).await?, def.idle_timeout);
        Ok(Self {
            agent,
            http: peer.http.clone(),
            principal,
            params,
            is_anonymous,
            idle_timeout,
            peer,
        })
    }
}

impl Call {
    /// Also right for a request that has waited, and may have been overtaken by a reload.
    pub fn check(&self, right: Permission) -> Answered<()> {
        let current = self.agent.snapshot();
        self.peer.flaw(&current).map_or(Ok(()), |why| Err(reconnect(why)))?;
        let anonymous =
            current.config.listeners.get(&Protocol::Http).and_then(|it| it.anonymous.as_ref());
        if self.is_anonymous && anonymous.map(String::as_str) != Some(self.principal.user()) {
            return Err(Problem::unavailable("a reload has changed `anonymous`; ask again"));
        }
        Ok(self.agent.authorize(&self.principal, right)?)
    }

    /// So that a request that is not begun is not of unknown outcome.
    pub fn check_store(&self) -> Answered<()> {
        self.agent.store.failure().map_or(Ok(()), |why| Err(why.into()))
    }

    /// Runs an operator's command, which is carried through even if the client disconnects.
    pub async fn operate<T: Send + 'static, F>(
        self,
        command: impl FnOnce(Operator) -> F,
    ) -> Answered<T>
    where
        F: Future<Output = Checked<T>> + Send + 'static,
    {
        self.params.finish()?;
        self.check(Permission::Admin)?;
        self.check_store()?;
        let task = tokio::spawn(command(Operator::authorize(&self.agent, &self.principal)?));
        let cut_short = |_| Reason::StoreUnavailable.because("the agent is stopping");
        task.await.map_err(cut_short).flatten().map_err(Problem::after_change)
    }
}

fn reconnect(why: String) -> Problem {
    Problem::unavailable(why).with(CONNECTION, "close")
}

/// A password counts before a certificate, as it does for AMQP.
async fn identify(
    headers: &HeaderMap,
    Peer { agent, security, .. }: &Peer,
    def: &ListenerDef,
) -> Answered<(String, Option<PasswordHash>)> {
    let stranger = |detail: &str| challenge(headers, detail);
    match (headers.get(AUTHORIZATION), &security.certificate_user, &def.anonymous) {
        (Some(given), ..) => {
            let wrong = "the header Authorization must be Basic, with a user and a password";
            let (user, password) = read_basic(given).ok_or_else(|| stranger(wrong))?;
            let hash = agent.check_password(security.from, &user, Password(password)).await;
            Ok((user, Some(hash.map_err(|why| stranger(&why.detail))?)))
        }
        (None, Some(user), _) => Ok((user.clone(), None)),
        (None, None, Some(user)) => guard::check_host(headers, def).map(|()| (user.clone(), None)),
        (None, None, None) => {
            Err(stranger("give a user and a password, or a certificate; [http] has no `anonymous`"))
        }
    }
}

fn read_basic(header: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((user.into(), password.into()))
}

/// The console has a form of its own, which a challenge for Basic would cover with the browser's.
fn challenge(headers: &HeaderMap, detail: &str) -> Problem {
    let scheme = match headers.contains_key("xmitq-console") {
        true => "Console",
        false => "Basic realm=\"xmitq\", charset=\"UTF-8\"",
    };
    let problem = Problem::from(Reason::NotAuthorized.because(detail));
    problem.with_status(StatusCode::UNAUTHORIZED).with(WWW_AUTHENTICATE, scheme)
}
