//! Who a client is, what it may do, and the context of its puts.

use crate::Shared;
use crate::log::Throttle;
use std::net::IpAddr;
use std::sync::{LazyLock, Mutex, PoisonError};
use xmitq_core::config::{PasswordHash, Permission, Protocol};
use xmitq_core::message::{Content, Context, Headers, Id, Reason, Refusal, report};
use xmitq_core::wire::command::{ContextChoice, ContextPart, NewMessage, Password, PutOptions};
use xmitq_manager::{Event, Request};
use xmitq_platform::wall_clock;
use xmitq_platform::{Account, local};

/// Copying a body longer than this would hold up the connections that share the thread.
pub const LONG_COPY: usize = 4 << 20;

static REFUSALS: LazyLock<Mutex<Throttle>> = LazyLock::new(Mutex::default);

pub struct Caller {
    pub user: String,
    /// None from another host.
    account: Option<Account>,
    application_type: &'static str,
    /// What its password was checked against, if it gave one.
    password: Option<PasswordHash>,
    application: String,
}

impl Caller {
    pub fn local(account: Account, application: String) -> Self {
        let caller = Self::remote(account.name.clone(), None, application);
        Self { account: Some(account), application_type: local::APPLICATION_TYPE, ..caller }
    }

    pub fn remote(user: String, password: Option<PasswordHash>, application: String) -> Self {
        Self { user, account: None, application_type: "client", password, application }
    }

    pub fn listened(
        protocol: Protocol,
        user: String,
        password: Option<PasswordHash>,
        application: &str,
    ) -> Self {
        let caller = Self::remote(user, password, application.into());
        Self { application_type: protocol.word(), ..caller }
    }

    pub fn is_privileged(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.is_privileged)
    }

    /// Each command is checked anew, so that a reload takes effect on open connections.
    pub fn check(&self, shared: &Shared, right: Permission) -> Result<(), Refusal> {
        if self.is_privileged() {
            return Ok(());
        }
        let access = &shared.current().config.queues.access;
        if self.password.is_some() && self.password.as_ref() != access.password(&self.user) {
            let detail =
                format!("the password of {} has been changed or removed; connect again", self.user);
            return Err(Reason::NotAuthorized.because(detail));
        }
        access.check(&self.user, right)
    }

    /// The operator is the one who can grant an authority, and does not see the client's errors.
    pub fn log(&self, refusal: &Refusal) {
        if refusal.reason == Reason::NotAuthorized {
            let line = format!("refused {:.100}: {}", self.application, refusal.detail);
            REFUSALS.lock().unwrap_or_else(PoisonError::into_inner).info(&line);
        }
    }

    /// Gives each message its id, context and addresses. They are the agent's word, not the client's.
    pub async fn stamp(
        &self,
        shared: &Shared,
        options: &PutOptions,
        messages: Vec<NewMessage>,
    ) -> Result<Vec<NewMessage>, Refusal> {
        options.to.iter().try_for_each(|to| self.check(shared, Permission::Put(to)))?;
        options
            .topic
            .iter()
            .try_for_each(|topic| self.check(shared, Permission::Publish(&topic.clone().into())))?;
        let (context, current) = (self.context(shared, &options.context).await?, shared.current());
        // One call to the system for the whole batch.
        let mut random = vec![[0; 16]; messages.len()];
        getrandom::fill(random.as_flattened_mut())
            .map_err(|error| Reason::BadRequest.because(error.to_string()))?;
        // Is passed from one message to the next, which saves cloning it for each.
        let mut last = context.clone();
        let stamp = |(NewMessage { content, mut dedupe }, random): (NewMessage, [u8; 16])| {
            let mut headers = content.headers();
            headers.topic.clone_from(&options.topic);
            self.check_headers(shared, &headers, dedupe.is_some())?;
            if let Some(dedupe) = &mut dedupe {
                dedupe.owner = (!self.is_privileged()).then(|| self.user.clone());
            }
            headers
                .id
                .get_or_insert(Id::Uuid(uuid::Builder::from_random_bytes(random).into_uuid()));
            if let ContextChoice::Set(part) = options.context {
                last = combine(std::mem::take(&mut headers.context), part, &context);
            }
            headers.context = std::mem::take(&mut last);
            headers.reply_to = headers.reply_to.map(|to| current.config.queues.reply_address(&to));
            headers.addressed_to = options.to.first().filter(|_| options.to.len() == 1).cloned();
            let stamped = Content::new(&headers, content.body());
            last = headers.context;
            Ok(NewMessage { content: stamped?, dedupe })
        };
        let is_long = messages.iter().any(|fresh| fresh.content.body().len() > LONG_COPY);
        let stamp_all = || messages.into_iter().zip(random).map(stamp).collect();
        if is_long { tokio::task::block_in_place(stamp_all) } else { stamp_all() }
    }

    fn check_headers(
        &self,
        shared: &Shared,
        headers: &Headers,
        has_dedupe_key: bool,
    ) -> Result<(), Refusal> {
        if has_dedupe_key && !headers.persistent {
            return Err(
                Reason::BadRequest.because("a dedupe key would outlast a non-persistent message; make it persistent, or give no key")
            );
        }
        match &headers.reply_to {
            _ if !report::is_wanted(headers.report) => Ok(()),
            _ if headers.topic.is_some() => {
                Err(Reason::BadRequest.because("a publication cannot ask for reports"))
            }
            // A report can carry a body, so it must not reach a queue that the caller cannot.
            Some(to) => self
                .check(shared, Permission::Get(to))
                .or_else(|_| self.check(shared, Permission::Put(to))),
            None => {
                Err(Reason::BadRequest
                    .because("a message that asks for reports needs a reply queue"))
            }
        }
    }

    pub fn own_context(&self) -> Context {
        Context {
            user: Some(self.user.clone()),
            accounting_token: self.account.as_ref().map(|account| account.id.clone().into()),
            application_type: Some(self.application_type.into()),
            application: Some(self.application.clone()),
            put_time: Some(wall_clock()),
            ..Context::default()
        }
    }

    async fn context(&self, shared: &Shared, choice: &ContextChoice) -> Result<Context, Refusal> {
        let own = self.own_context();
        if *choice != ContextChoice::Default {
            self.check(shared, Permission::Context)?;
        }
        match choice.clone() {
            ContextChoice::Default | ContextChoice::Set(_) => Ok(own),
            ContextChoice::None => Ok(Context::default()),
            ContextChoice::Pass { part, lease, id } => {
                match shared
                    .storage
                    .ask(Request::ContextOf { lease, id, user: self.user.clone() })
                    .await?
                {
                    Event::Context(got) => Ok(combine(*got, part, &own)),
                    _ => Err(crate::storage::out_of_turn()),
                }
            }
        }
    }
}

fn combine(given: Context, part: ContextPart, own: &Context) -> Context {
    match part {
        ContextPart::Identity => given.with_origin(own.clone()),
        ContextPart::All => given,
    }
}

/// Returns the hash that the password fits.
pub async fn check_password(
    shared: &Shared,
    from: IpAddr,
    user: &str,
    password: Password,
) -> Result<PasswordHash, Refusal> {
    shared.passwords.check(&shared.current().config.queues.access, from, user, password).await
}
