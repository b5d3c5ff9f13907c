//! Handling the commands that are put to the control queue.

use crate::author::Author;
use crate::broker::Broker;
use crate::command::{MAX_TOPICS, STREAM_NAME, TOPIC, Verb};
use crate::error::{CommandError, HandlerError};
use crate::forwarder::Forwarder;
use crate::glob::{self, Glob};
use crate::registration::{Identity, Interest, Registration};
use crate::request::Request;
use crate::unit_of_work::Put;
use crate::{publication, retained};
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, Reason, Topic};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::{
    MQRCCF_DUPLICATE_IDENTITY, MQRCCF_NO_RETAINED_MSG, MQRCCF_NOT_REGISTERED,
    MQRCCF_Q_MGR_NAME_ERROR, MQRCCF_Q_NAME_ERROR, MQRCCF_TOPIC_ERROR, MQRCCF_UNKNOWN_STREAM,
};
use xmitq_manager::Checked;

pub struct ControlHandler {
    broker: Arc<Broker>,
    /// The key is the name of the forwarder's subscription.
    forwarders: BTreeMap<String, Forwarder>,
    /// The subscription that the last command was for. Its forwarder is paused until the command is
    /// committed, so that new publications come after the retained ones.
    paused_subscription: Option<String>,
}

impl ControlHandler {
    /// Starts a forwarder for every stored registration.
    pub async fn start(broker: &Arc<Broker>) -> Checked<Self> {
        let mut handler =
            Self { broker: broker.clone(), forwarders: BTreeMap::new(), paused_subscription: None };
        handler.start_forwarders(None).await?;
        Ok(handler)
    }

    /// Resumes the forwarder that the committed command had paused.
    pub async fn after_commit(&mut self) -> Checked {
        self.forwarders.retain(|_, forwarder| !forwarder.has_ended());
        match self.paused_subscription.take() {
            Some(name) => self.start_forwarders(Some(name)).await,
            None => Ok(()),
        }
    }

    async fn start_forwarders(&mut self, only: Option<String>) -> Checked {
        for registration in Registration::load(&self.broker, only).await? {
            let name = registration.identity.subscription_name();
            self.forwarders.insert(name, Forwarder::start(self.broker.clone(), registration));
        }
        Ok(())
    }

    /// Returns what must be put in the commit that removes the command.
    pub async fn handle(&mut self, request: &Request<'_>) -> Result<Vec<Put>, HandlerError> {
        let broker = self.broker.clone();
        let verb = request.command.verb;
        let stream = request.command.stream.as_ref().unwrap_or(&broker.def.default_stream);
        if !broker.def.streams.contains(stream) {
            let error = CommandError::new(
                MQRCCF_UNKNOWN_STREAM,
                "the stream is unknown; add it to `streams` in [ibm] in the agent's configuration",
            );
            return Err(error.with_parameter(STREAM_NAME, stream.as_str()).into());
        }
        let identity = Identity::from_request(&broker, request, stream)?;
        let globs = match verb {
            // A publisher needs no registration, so there is nothing to record.
            Verb::RegPub | Verb::DeregPub => {
                request.authorized_topics(&broker, stream, |topics| Permission::Publish(topics))?;
                return Ok(Vec::new());
            }
            Verb::DeregSub => request.topics(&broker, stream),
            _ => request
                .authorized_topics(&broker, stream, |topics| Permission::Subscribe(topics))?,
        };
        self.pause_forwarder(identity.subscription_name()).await;
        let registration = load_or_create(&broker, identity, &request.author).await?;
        match verb {
            Verb::RegSub => register(&broker, registration, request, globs).await,
            Verb::DeregSub => deregister(&broker, registration, &globs).await,
            _ => request_update(&broker, &registration, &globs).await,
        }
    }

    /// Stops a subscription's forwarder. The forwarder first delivers its backlog under the old
    /// registration, before the command changes that registration.
    async fn pause_forwarder(&mut self, name: String) {
        let forwarder = self.forwarders.remove(&name);
        self.paused_subscription = Some(name);
        if let Some(forwarder) = forwarder {
            forwarder.finish().await;
        }
    }
}

/// Returns the subscriber's registration if the author may use it, or a new one if there is none.
async fn load_or_create(
    broker: &Broker,
    identity: Identity,
    author: &Author,
) -> Result<Registration, HandlerError> {
    let stored = Registration::load(broker, Some(identity.subscription_name())).await?.pop();
    let Some(mut registration) = stored else { return Ok(Registration::new(identity, author)) };
    registration.remove_expired();
    if registration.author != *author {
        if !registration.allows_other_users {
            let detail = "the subscriber queue is already registered by another user or from \
                          another agent; that registration cannot be shared, because it does not \
                          have the option VariableUserId";
            return Err(CommandError::new(MQRCCF_DUPLICATE_IDENTITY, detail).into());
        }
        for pattern in registration.patterns() {
            author.check(&broker.agent, Permission::Subscribe(&pattern))?;
        }
    }
    Ok(registration)
}

async fn register(
    broker: &Broker,
    mut registration: Registration,
    request: &Request<'_>,
    mut globs: Vec<Glob>,
) -> Result<Vec<Put>, HandlerError> {
    let command = &request.command;
    check_subscriber_queue(broker, &registration.identity.queue, &request.author).await?;
    let interests = &mut registration.interests;
    if command.has_option("NoAlter") {
        // After a crash the command runs again, and must not be stopped by its own earlier work.
        globs.retain(|glob| {
            !interests.iter().any(|interest| interest.topic == *glob && interest.since != request.n)
        });
        if globs.is_empty() {
            return Ok(Vec::new());
        }
    }
    for glob in &globs {
        let replaced = interests.extract_if(.., |interest| interest.topic == *glob).last();
        let since = replaced.map_or(request.n, |interest| interest.since);
        interests.push(Interest::new(glob.clone(), request, since));
    }
    glob::check_cost(interests.iter().map(|interest| &interest.topic))
        .map_err(|why| CommandError::new(MQRCCF_TOPIC_ERROR, why))?;
    if interests.len() > MAX_TOPICS {
        let detail = format!(
            "the subscriber would have more than {MAX_TOPICS} topics, which is the limit; \
             deregister some topics first"
        );
        return Err(CommandError::new(MQRCCF_TOPIC_ERROR, detail).into());
    }
    registration.author = request.author.clone();
    registration.allows_other_users = command.has_option("VariableUserId");
    let last_n = registration.save(broker).await?;
    if command.has_option("NewPubsOnly") || command.has_option("PubOnReqOnly") {
        return Ok(Vec::new());
    }
    // Publications after `last_n` come through the subscription.
    match copy_retained(broker, &registration, &globs, last_n).await {
        // The subscriber is registered by now, so the command has succeeded in part.
        Err(HandlerError::Command(error)) => Err(error.into_warning().into()),
        result => result,
    }
}

/// A queue that is only full or inhibited is accepted, because publications can wait for it.
async fn check_subscriber_queue(
    broker: &Broker,
    queue: &Address,
    author: &Author,
) -> Result<(), HandlerError> {
    author.check_destination(&broker.agent, queue)?;
    if let Err(refusal) = broker.check_put(queue, 0).await {
        if refusal.reason == Reason::StoreUnavailable {
            return Err(HandlerError::StoreUnavailable(refusal));
        }
        if refusal.reason == Reason::UnknownManager {
            return Err(CommandError::new(MQRCCF_Q_MGR_NAME_ERROR, refusal.detail).into());
        }
        if !refusal.reason.is_transient() {
            return Err(CommandError::new(MQRCCF_Q_NAME_ERROR, refusal.detail).into());
        }
    }
    if broker.ibm.queues().any(|own| *own == queue.queue) {
        let detail = format!(
            "{queue} cannot be a subscriber queue, because it has the name of the broker's control \
             queue or of a stream"
        );
        return Err(CommandError::new(MQRCCF_Q_NAME_ERROR, detail).into());
    }
    Ok(())
}

async fn deregister(
    broker: &Broker,
    mut registration: Registration,
    globs: &[Glob],
) -> Result<Vec<Put>, HandlerError> {
    let interests = &mut registration.interests;
    let not_registered = || {
        CommandError::new(
            MQRCCF_NOT_REGISTERED,
            "there is nothing to deregister, because the subscriber has no registration that \
             matches the command",
        )
    };
    for glob in globs {
        if !interests.iter().any(|interest| interest.topic == *glob) {
            return Err(not_registered().with_parameter(TOPIC, glob.clone()).into());
        }
    }
    if interests.is_empty() {
        return Err(not_registered().into());
    }
    // Only a command with `DeregAll` has no topics.
    if globs.is_empty() {
        interests.clear();
    } else {
        interests.retain(|interest| !globs.contains(&interest.topic));
    }
    registration.save(broker).await?;
    Ok(Vec::new())
}

async fn request_update(
    broker: &Broker,
    registration: &Registration,
    globs: &[Glob],
) -> Result<Vec<Put>, HandlerError> {
    let is_registered =
        |glob| registration.interests.iter().any(|interest| interest.topic.may_overlap(glob));
    if !globs.iter().any(is_registered) {
        let detail =
            "the subscriber is not registered for the requested topic; send a RegSub command first";
        return Err(CommandError::new(MQRCCF_NOT_REGISTERED, detail).into());
    }
    let puts = copy_retained(broker, registration, globs, u64::MAX).await?;
    if puts.is_empty() {
        let detail = "there is no retained publication for the requested topic";
        return Err(CommandError::new(MQRCCF_NO_RETAINED_MSG, detail).into());
    }
    Ok(puts)
}

/// Copies for a subscriber the retained publications up to `last_n` that match both a glob and one
/// of its interests.
async fn copy_retained(
    broker: &Broker,
    registration: &Registration,
    globs: &[Glob],
    last_n: u64,
) -> Result<Vec<Put>, HandlerError> {
    let copy = |topic: Topic, Delivery { n, message, .. }| {
        // The newest matching interest is the one that asked for the retained publications, so its
        // options apply.
        let interest = registration.interests_matching(&topic).last().filter(|_| n <= last_n);
        let put = interest.map(|interest| {
            publication::put_for_subscriber(broker, registration, interest, &message, true)
        });
        (put, message.content.encoded().len())
    };
    let copies = retained::collect(broker, &registration.identity.stream, globs, copy).await?;
    Ok(copies.into_iter().flatten().collect::<Checked<_>>()?)
}
