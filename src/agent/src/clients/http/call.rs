//! A request of a known user. Taking one is what makes a handler private.

use super::connection::Peer;
use super::guard;
use super::params::Params;
use super::problem::{Answered, Problem};
use crate::clients::Caller;
use crate::clients::caller::check_password;
use crate::{Shared, orders};
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, CONNECTION, USER_AGENT, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ListenerDef, PasswordHash, Permission, Protocol};
use xmitq_core::message::Reason;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::Password;

pub struct Call {
    pub shared: Arc<Shared>,
    pub caller: Caller,
    pub params: Params,
    pub is_anonymous: bool,
    pub idle_timeout: Duration,
    peer: Arc<Peer>,
}

impl FromRequestParts<()> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Answered<Self> {
        let peer: Arc<Peer> = parts.extensions.get().cloned().ok_or_else(Problem::no_route)?;
        let (shared, current) = (peer.shared.clone(), peer.shared.current());
        let def = match (peer.flaw(&current), current.config.listeners.get(&Protocol::Http)) {
            (None, Some(def)) => def,
            (flaw, _) => return Err(reconnect(flaw.unwrap_or_default())),
        };
        guard::check_origin(parts)?;
        let (user, password) = identify(&parts.headers, &peer, def).await?;
        let is_anonymous = password.is_none() && peer.proof.certified.is_none();
        let program = parts.headers.get(USER_AGENT).and_then(|it| it.to_str().ok());
        let program = format!("{:.100}", program.unwrap_or("http"));
        let caller = Caller::listened(Protocol::Http, user, password, &program);
        caller.check(&shared, Permission::Look)?;
        // These say that the listener is full, so they must answer then.
        let is_watching = matches!(parts.uri.path(), "/metrics" | "/v1/status");
        peer.admit(def).or_else(|why| if is_watching { Ok(()) } else { Err(reconnect(why)) })?;
        let (params, idle_timeout) = (Params::of(parts).await?, def.idle_timeout);
        Ok(Self { shared, caller, params, is_anonymous, idle_timeout, peer })
    }
}

impl Call {
    /// Also right for a request that has waited, and may have been overtaken by a reload.
    pub fn check(&self, right: Permission) -> Answered<()> {
        let current = self.shared.current();
        self.peer.flaw(&current).map_or(Ok(()), |why| Err(reconnect(why)))?;
        let anonymous =
            current.config.listeners.get(&Protocol::Http).and_then(|it| it.anonymous.as_ref());
        if self.is_anonymous && anonymous != Some(&self.caller.user) {
            return Err(Problem::unavailable("a reload has changed `anonymous`; ask again"));
        }
        Ok(self.caller.check(&self.shared, right)?)
    }

    /// So that a request that is not begun is not of unknown outcome.
    pub fn check_store(&self) -> Answered<()> {
        self.shared.storage.failure().map_or(Ok(()), |why| Err(why.into()))
    }

    /// It is carried through even if the caller hangs up.
    pub async fn order(self, order: AdminRequest) -> Answered<AdminResponse> {
        self.params.finish()?;
        self.check(Permission::Admin)?;
        self.check_store()?;
        let obey = async move { orders::obey(&self.shared, &self.caller, order).await };
        let cut_short = |_| Reason::StoreUnavailable.because("the agent is stopping");
        tokio::spawn(obey).await.map_err(cut_short).flatten().map_err(Problem::after_change)
    }
}

fn reconnect(why: String) -> Problem {
    Problem::unavailable(why).with(CONNECTION, "close")
}

/// A password counts before a certificate, as it does for AMQP.
async fn identify(
    headers: &HeaderMap,
    Peer { shared, proof, .. }: &Peer,
    def: &ListenerDef,
) -> Answered<(String, Option<PasswordHash>)> {
    let stranger = |detail: &str| challenge(headers, detail);
    match (headers.get(AUTHORIZATION), &proof.certified, &def.anonymous) {
        (Some(given), ..) => {
            let wrong = "the header Authorization must be Basic, with a user and a password";
            let (user, password) = read_basic(given).ok_or_else(|| stranger(wrong))?;
            let hash = check_password(shared, proof.from, &user, Password(password)).await;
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
