//! Who a client is, and what it may do.

use xmitq_core::config::{Access, PasswordHash, Permission};
use xmitq_core::message::{Context, Reason};
use xmitq_manager::Checked;

/// An authenticated client.
pub struct Principal {
    user: String,
    /// Only a client on the agent's own host has an account.
    account: Option<LocalAccount>,
    /// The client's password matched this hash, if it gave one.
    password: Option<PasswordHash>,
    application_type: &'static str,
    application: String,
}

/// What the operating system says of a client on the local socket.
pub struct LocalAccount {
    /// This is a uid or a SID.
    pub id: Vec<u8>,
    /// The agent's own user and administrators could take the agent's files anyway, so they need
    /// no permission.
    pub is_privileged: bool,
}

impl Principal {
    /// `application_type` names the front end, and `application` is the client's name for itself.
    /// Both go into the context of the client's messages.
    pub fn new(user: String, application_type: &'static str, application: String) -> Self {
        Self { user, account: None, password: None, application_type, application }
    }

    pub fn with_account(self, account: LocalAccount) -> Self {
        Self { account: Some(account), ..self }
    }

    /// Makes every later check fail once a reload has changed the password that matched `hash`.
    pub fn with_password(self, hash: Option<PasswordHash>) -> Self {
        Self { password: hash, ..self }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn application(&self) -> &str {
        &self.application
    }

    pub fn application_type(&self) -> &'static str {
        self.application_type
    }

    /// The hash that the client's password has matched, if it gave one.
    pub fn password(&self) -> Option<&PasswordHash> {
        self.password.as_ref()
    }

    pub fn account(&self) -> Option<&LocalAccount> {
        self.account.as_ref()
    }

    pub fn is_privileged(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.is_privileged)
    }

    /// Pass the `access` that is in force now, so that a reload takes effect on open connections.
    pub fn check(&self, access: &Access, permission: Permission) -> Checked {
        if self.is_privileged() {
            return Ok(());
        }
        if self.password.is_some() && self.password.as_ref() != access.password(&self.user) {
            return Err(Reason::NotAuthorized.because(format!(
                "the password of user {} has been changed or removed since this client connected; \
                 reconnect with the current credentials",
                self.user
            )));
        }
        access.check(&self.user, permission)
    }

    /// Returns the context of a message that this client puts at `now`, in milliseconds since 1970.
    pub fn context(&self, now: u64) -> Context {
        Context {
            user: Some(self.user.clone()),
            accounting_token: self.account.as_ref().map(|account| account.id.clone().into()),
            application_type: Some(self.application_type.into()),
            application: Some(self.application.clone()),
            put_time: Some(now),
            ..Context::default()
        }
    }
}
