//! The checks that a put must pass, and what the agent writes into each message whatever the client
//! has said.

use crate::Principal;
use xmitq_core::config::{Access, Permission, Queues};
use xmitq_core::message::{Content, Context, Headers, Id, Reason, Refusal, report};
use xmitq_core::wire::command::{ContextChoice, ContextPart, Dedupe, NewMessage, PutOptions};
use xmitq_manager::{Checked, ClientRequest, Reply};

/// The rule that a put has broken. A front end may word the first two in the terms of its own
/// protocol, or convert to a [`Refusal`].
#[derive(Debug, PartialEq)]
pub enum PutError {
    ExpiresBeforeDelay,
    DedupeKeyOutlastsMessage,
    Refused(Refusal),
}

impl From<Refusal> for PutError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<PutError> for Refusal {
    fn from(error: PutError) -> Self {
        match error {
            PutError::ExpiresBeforeDelay => Reason::BadRequest.because(
                "the message would expire before its delay ends; use an expiry that is longer \
                 than the delay",
            ),
            PutError::DedupeKeyOutlastsMessage => Reason::BadRequest.because(
                "a non-persistent message cannot have a dedupe key, because a restart could lose \
                 the message but keep the key; make the message persistent, or omit the key",
            ),
            PutError::Refused(refusal) => refusal,
        }
    }
}

/// Says whether a put's destination belongs to the connection that makes the put.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Shared,
    /// The connection has created this temporary queue or topic, and needs no permission for it.
    OwnTemporary,
}

/// Checks that the client may put to every queue in `options`, and publish to its topic.
pub fn authorize(
    principal: &Principal,
    access: &Access,
    options: &PutOptions,
    destination: Destination,
) -> Checked {
    if destination == Destination::OwnTemporary {
        return principal.check(access, Permission::UseAgent);
    }
    for address in &options.to {
        principal.check(access, Permission::Put(address))?;
    }
    if let Some(topic) = &options.topic {
        principal.check(access, Permission::Publish(&topic.clone().into()))?;
    }
    Ok(())
}

/// Checks that the message could be delivered between the end of its delay and its expiry.
pub fn check_times(options: &PutOptions) -> Result<(), PutError> {
    match (options.expiry, options.delay) {
        (Some(expiry), Some(delay)) if expiry <= delay => Err(PutError::ExpiresBeforeDelay),
        _ => Ok(()),
    }
}

/// Gives the messages of one put their ids, context and addresses. Creating a stamper checks the
/// put as a whole, so no message can be stamped for a put that is not allowed.
pub struct Stamper<'a> {
    principal: &'a Principal,
    queues: &'a Queues,
    options: &'a PutOptions,
    context: Context,
}

impl<'a> Stamper<'a> {
    /// `now` is in milliseconds since 1970.
    pub fn new(
        principal: &'a Principal,
        queues: &'a Queues,
        options: &'a PutOptions,
        destination: Destination,
        now: u64,
    ) -> Result<Self, PutError> {
        authorize(principal, &queues.access, options, destination)?;
        check_times(options)?;
        if options.context != ContextChoice::Default {
            principal.check(&queues.access, Permission::Context)?;
        }
        let context = match options.context {
            ContextChoice::None => Context::default(),
            _ => principal.context(now),
        };
        Ok(Self { principal, queues, options, context })
    }

    /// If the put passes on the context of a message that the client has got, this returns the
    /// request that fetches that context. Give its reply to [`Stamper::pass_context`].
    pub fn context_request(&self) -> Option<impl FnOnce(Reply<Context>) -> ClientRequest + use<>> {
        let ContextChoice::Pass { lease, id, .. } = self.options.context.clone() else {
            return None;
        };
        let user = self.principal.user().to_owned();
        Some(move |reply| ClientRequest::ContextOf { lease, id, user, reply })
    }

    pub fn pass_context(&mut self, passed: Context) {
        if let ContextChoice::Pass { part, .. } = self.options.context {
            self.context = combine_contexts(passed, part, &self.context);
        }
    }

    /// Puts another user in the context, for a protocol in which a message names its own user.
    pub fn claim_user(&mut self, claimed: &str) -> Checked {
        if claimed != self.principal.user() {
            self.principal.check(&self.queues.access, Permission::Context)?;
            self.context.user = Some(claimed.into());
        }
        Ok(())
    }

    /// Stamps the headers of a put's only message, before its content is encoded.
    pub fn stamp(self, headers: &mut Headers, dedupe: Option<&mut Dedupe>) -> Result<(), PutError> {
        self.stamp_headers(headers, dedupe, uuid::Uuid::new_v4)?;
        headers.context = self.context_for(std::mem::take(&mut headers.context), None);
        Ok(())
    }

    /// Stamps messages that are encoded already. This copies their bodies.
    pub fn stamp_all(&self, messages: Vec<NewMessage>) -> Checked<Vec<NewMessage>> {
        // One system call serves the whole batch.
        let mut random = vec![[0; 16]; messages.len()];
        getrandom::fill(random.as_flattened_mut()).map_err(|error| {
            Reason::BadRequest
                .because(format!("the agent cannot generate random message ids: {error}"))
        })?;
        // Handing the context from each message to the next saves cloning it for each.
        let mut spare_context = None;
        let mut stamped = Vec::with_capacity(messages.len());
        for (NewMessage { content, mut dedupe }, random) in messages.into_iter().zip(random) {
            let mut headers = content.headers();
            let new_id = || uuid::Builder::from_random_bytes(random).into_uuid();
            self.stamp_headers(&mut headers, dedupe.as_deref_mut(), new_id)?;
            headers.context = self.context_for(std::mem::take(&mut headers.context), spare_context);
            stamped.push(NewMessage { content: Content::new(&headers, content.body())?, dedupe });
            spare_context = Some(headers.context);
        }
        Ok(stamped)
    }

    /// Returns a message's context. `given` is what the client has written in the message, and
    /// `spare` is the previous message's context, which is reused to save a clone.
    fn context_for(&self, given: Context, spare: Option<Context>) -> Context {
        match self.options.context {
            ContextChoice::Set(part) => combine_contexts(given, part, &self.context),
            ContextChoice::Import => given,
            _ => spare.unwrap_or_else(|| self.context.clone()),
        }
    }

    fn stamp_headers(
        &self,
        headers: &mut Headers,
        dedupe: Option<&mut Dedupe>,
        new_id: impl FnOnce() -> uuid::Uuid,
    ) -> Result<(), PutError> {
        let is_import =
            self.options.context == ContextChoice::Import && self.options.topic.is_none();
        if is_import {
            self.check_imported_topic(headers)?;
        } else {
            headers.topic.clone_from(&self.options.topic);
            headers.addressed_to = match &self.options.to[..] {
                [only] => Some(only.clone()),
                _ => None,
            };
        }
        if let Some(dedupe) = dedupe {
            // An import promises only that nothing is stored twice.
            if !headers.persistent && !is_import {
                return Err(PutError::DedupeKeyOutlastsMessage);
            }
            let principal = self.principal;
            dedupe.owner = (!principal.is_privileged()).then(|| principal.user().into());
        }
        self.check_reports(headers)?;
        headers.id.get_or_insert_with(|| Id::Uuid(new_id()));
        headers.reply_to = headers.reply_to.as_ref().map(|to| self.queues.reply_address(to));
        Ok(())
    }

    /// A message that keeps its topic is published again if it reaches a topic queue, here or on
    /// another agent. So it needs the permission to publish, unless it stays on ordinary queues.
    fn check_imported_topic(&self, headers: &Headers) -> Checked {
        let Some(topic) = &headers.topic else { return Ok(()) };
        let stays_here = |to| {
            self.queues.resolve(to).is_ok_and(|targets| {
                targets.iter().all(|target| target.is_local() && !target.publishes)
            })
        };
        if self.options.to.iter().all(stays_here) {
            return Ok(());
        }
        self.principal.check(&self.queues.access, Permission::Publish(&topic.clone().into()))
    }

    fn check_reports(&self, headers: &Headers) -> Checked {
        if !report::is_wanted(headers.report) {
            return Ok(());
        }
        if headers.topic.is_some() {
            return Err(Reason::BadRequest.because(
                "a message that is published to a topic cannot request reports; remove the report \
                 options, or put the message to a queue",
            ));
        }
        let Some(reply_to) = &headers.reply_to else {
            return Err(Reason::BadRequest.because(
                "a message that requests reports must have a reply queue; set a reply queue, or \
                 remove the report options",
            ));
        };
        // A report can carry a body, so it must not reach a queue that the client cannot.
        let check = |permission| self.principal.check(&self.queues.access, permission);
        check(Permission::Get(reply_to)).or_else(|_| check(Permission::Put(reply_to)))
    }
}

fn combine_contexts(given: Context, part: ContextPart, own: &Context) -> Context {
    match part {
        ContextPart::Identity => given.with_origin(own.clone()),
        ContextPart::All => given,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;
    use xmitq_core::config::Config;

    const CONFIG: &str = r#"
        name = "HERE"
        [[queue]]
        name = "ORDERS"
        [[access]]
        user = "ann"
        put = ["ORDERS"]
    "#;

    fn to(queue: &str) -> PutOptions {
        PutOptions { to: vec![queue.parse().unwrap()], ..PutOptions::default() }
    }

    fn stamp(
        options: &PutOptions,
        headers: &mut Headers,
        dedupe: Option<&mut Dedupe>,
    ) -> Result<(), PutError> {
        let config = Config::parse(CONFIG).unwrap();
        let ann = Principal::new("ann".into(), "test", "till".into());
        Stamper::new(&ann, &config.queues, options, Destination::Shared, 7)?.stamp(headers, dedupe)
    }

    #[test]
    fn the_agent_replaces_the_context_that_a_client_has_written() {
        let forged = Context { user: Some("root".into()), ..Context::default() };
        let mut headers = Headers { context: forged, persistent: true, ..Headers::default() };
        let mut dedupe = Dedupe::new("key".parse().unwrap());
        stamp(&to("ORDERS"), &mut headers, Some(&mut dedupe)).unwrap();
        assert_eq!(headers.context.user.as_deref(), Some("ann"));
        assert_eq!(headers.context.put_time, Some(7));
        assert_eq!(headers.addressed_to, Some("ORDERS".parse().unwrap()));
        assert!(headers.id.is_some());
        assert_eq!(dedupe.owner.as_deref(), Some("ann"));
    }

    #[test]
    fn a_put_needs_permission_for_its_queue_and_for_any_other_context() {
        for options in [to("PAYROLL"), PutOptions { context: ContextChoice::None, ..to("ORDERS") }]
        {
            let error = stamp(&options, &mut Headers::default(), None).unwrap_err();
            assert_eq!(Refusal::from(error).reason, Reason::NotAuthorized);
        }
    }

    #[test]
    fn a_put_that_contradicts_itself_is_refused() {
        let second = Some(Duration::from_secs(1));
        let undeliverable = PutOptions { expiry: second, delay: second, ..to("ORDERS") };
        let stamped = stamp(&undeliverable, &mut Headers::default(), None);
        assert_eq!(stamped, Err(PutError::ExpiresBeforeDelay));

        let mut headers = Headers { persistent: false, ..Headers::default() };
        let mut dedupe = Dedupe::new("key".parse().unwrap());
        let stamped = stamp(&to("ORDERS"), &mut headers, Some(&mut dedupe));
        assert_eq!(stamped, Err(PutError::DedupeKeyOutlastsMessage));
    }
}
