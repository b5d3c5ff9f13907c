//! The commands that are put to the control queue.

use super::command::{Fault, MAX_TOPICS, STREAM, TOPIC, Verb};
use super::desk::{Halt, Obeyed, Order};
use super::forward::Forwarder;
use super::glob::{self, Glob};
use super::registration::{Identity, Interest, Registration};
use super::{Broker, publication};
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::config::Permission;
use xmitq_core::message::{Reason, Topic};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::*;
use xmitq_manager::{Checked, ClientRequest};

pub struct Control {
    broker: Arc<Broker>,
    /// By the names of their subscriptions.
    forwarders: BTreeMap<String, Forwarder>,
    /// The subscriber of the last command. It rests until that is committed, so that what is
    /// published meanwhile comes after what was retained.
    resting: Option<String>,
}

impl Control {
    pub async fn start(broker: &Arc<Broker>) -> Checked<Self> {
        let mut control =
            Self { broker: broker.clone(), forwarders: BTreeMap::new(), resting: None };
        control.forward(None).await.map(|()| control)
    }

    /// After each commit.
    pub async fn resume(&mut self) -> Checked {
        self.forwarders.retain(|_, forwarder| !forwarder.has_ended());
        match self.resting.take() {
            Some(name) => self.forward(Some(name)).await,
            None => Ok(()),
        }
    }

    async fn forward(&mut self, name: Option<String>) -> Checked {
        for registration in Registration::load(&self.broker, name).await? {
            let name = registration.identity.name();
            self.forwarders.insert(name, Forwarder::start(self.broker.clone(), registration));
        }
        Ok(())
    }

    pub async fn obey(&mut self, order: &Order<'_>) -> Obeyed {
        let (broker, verb) = (self.broker.clone(), order.command.verb);
        let stream = order.command.stream.as_ref().unwrap_or(&broker.def.default_stream);
        if !broker.def.streams.contains(stream) {
            let fault = Fault::new(MQRCCF_UNKNOWN_STREAM, "`streams` in [ibm] does not list it");
            return Err(fault.at(STREAM, stream.as_str()).into());
        }
        let identity = Identity::of(&broker, order, stream)?;
        let globs = match verb {
            // A publisher needs no registration, so there is nothing to record.
            Verb::RegPub | Verb::DeregPub => {
                order.permitted_topics(&broker, stream, |topics| Permission::Publish(topics))?;
                return Ok(Vec::new());
            }
            Verb::DeregSub => order.topics(&broker, stream),
            _ => order.permitted_topics(&broker, stream, |topics| Permission::Subscribe(topics))?,
        };
        let registration = self.rest(identity, order).await?;
        match verb {
            Verb::RegSub => register(&broker, registration, order, globs).await,
            Verb::DeregSub => deregister(&broker, registration, &globs).await,
            _ => update(&broker, &registration, &globs).await,
        }
    }

    /// What has been published so far is delivered first, as the subscriber has asked for it so far.
    async fn rest(
        &mut self,
        identity: Identity,
        Order { author, .. }: &Order<'_>,
    ) -> Result<Registration, Halt> {
        let name = self.resting.insert(identity.name()).clone();
        if let Some(forwarder) = self.forwarders.remove(&name) {
            forwarder.finish().await;
        }
        let Some(mut known) = Registration::load(&self.broker, Some(name)).await?.pop() else {
            let (owner, author) = (author.user.clone().unwrap_or_default(), author.clone());
            return Ok(Registration {
                identity,
                owner,
                author,
                is_open: false,
                interests: Vec::new(),
            });
        };
        known.drop_expired();
        if known.author != *author {
            if !known.is_open {
                let detail = "another user, or one at another agent, has registered that queue, without VariableUserId";
                return Err(Fault::new(MQRCCF_DUPLICATE_IDENTITY, detail).into());
            }
            let covers = known.interests.iter().filter_map(|interest| interest.topic.cover());
            covers
                .into_iter()
                .try_for_each(|it| author.check(&self.broker.agent, Permission::Subscribe(&it)))?;
        }
        Ok(known)
    }
}

async fn register(
    broker: &Broker,
    mut registration: Registration,
    order: &Order<'_>,
    mut globs: Vec<Glob>,
) -> Obeyed {
    let command = &order.command;
    check_queue(broker, &registration.identity, order).await?;
    if command.has("NoAlter") {
        // After a crash, the command may meet what it has registered itself.
        let is_older =
            |glob: &Glob, known: &Interest| known.topic == *glob && known.since != order.n;
        globs.retain(|glob| !registration.interests.iter().any(|known| is_older(glob, known)));
        if globs.is_empty() {
            return Ok(Vec::new());
        }
    }
    for glob in &globs {
        let old = registration.interests.extract_if(.., |known| known.topic == *glob).last();
        registration.interests.push(Interest::new(
            glob.clone(),
            order,
            old.map_or(order.n, |it| it.since),
        ));
    }
    glob::check_effort(registration.interests.iter().map(|it| &it.topic))
        .map_err(|why| Fault::new(MQRCCF_TOPIC_ERROR, why))?;
    if registration.interests.len() > MAX_TOPICS {
        return Err(Fault::new(
            MQRCCF_TOPIC_ERROR,
            format!("a subscriber may have {MAX_TOPICS} topics"),
        )
        .into());
    }
    (registration.author, registration.is_open) =
        (order.author.clone(), command.has("VariableUserId"));
    let last = registration.save(broker).await?;
    if command.has("NewPubsOnly") || command.has("PubOnReqOnly") {
        return Ok(Vec::new());
    }
    // Later ones come through the subscription.
    copies(broker, &registration, &globs, last).await.map_err(|halt| match halt {
        Halt::Failed(fault) => Fault { completion: MQCC_WARNING, ..fault }.into(),
        halt => halt,
    })
}

async fn check_queue(
    broker: &Broker,
    Identity { queue, .. }: &Identity,
    order: &Order<'_>,
) -> Result<(), Halt> {
    order.author.check_sending_to(&broker.agent, queue)?;
    let reason = match broker
        .agent
        .store
        .ask(|reply| ClientRequest::CheckPut { to: queue.clone(), messages: 1, body: 0, reply })
        .await
    {
        Err(why) if why.reason == Reason::StoreUnavailable => return Err(why.into()),
        Err(why) if why.reason == Reason::UnknownManager => {
            Some((MQRCCF_Q_MGR_NAME_ERROR, why.detail))
        }
        Err(why) if !why.reason.is_transient() => Some((MQRCCF_Q_NAME_ERROR, why.detail)),
        _ if broker.names.queues().any(|own| *own == queue.queue) => {
            Some((MQRCCF_Q_NAME_ERROR, format!("{queue} is a broker's own queue")))
        }
        _ => None,
    };
    reason.map_or(Ok(()), |(reason, detail)| Err(Fault::new(reason, detail).into()))
}

async fn deregister(broker: &Broker, mut registration: Registration, globs: &[Glob]) -> Obeyed {
    let is_known = |glob: &&Glob| registration.interests.iter().any(|known| known.topic == **glob);
    let unknown = globs.iter().find(|glob| !is_known(glob));
    if registration.interests.is_empty() || unknown.is_some() {
        let fault = Fault::new(MQRCCF_NOT_REGISTERED, "the subscriber is not registered so");
        return Err(unknown
            .into_iter()
            .fold(fault, |fault, glob| fault.at(TOPIC, glob.clone()))
            .into());
    }
    // There are no globs with DeregAll.
    registration.interests.retain(|known| !globs.is_empty() && !globs.contains(&known.topic));
    registration.save(broker).await?;
    Ok(Vec::new())
}

async fn update(broker: &Broker, registration: &Registration, globs: &[Glob]) -> Obeyed {
    let overlaps =
        |glob: &Glob| registration.interests.iter().any(|known| known.topic.overlaps(glob));
    if !globs.iter().any(overlaps) {
        return Err(Fault::new(
            MQRCCF_NOT_REGISTERED,
            "the subscriber is not registered for that topic",
        )
        .into());
    }
    let puts = copies(broker, registration, globs, u64::MAX).await?;
    let none = || Fault::new(MQRCCF_NO_RETAINED_MSG, "nothing is retained for that topic").into();
    Some(puts).filter(|puts| !puts.is_empty()).ok_or_else(none)
}

/// Of the retained publications up to `last` that match both a glob and an interest.
async fn copies(broker: &Broker, registration: &Registration, globs: &[Glob], last: u64) -> Obeyed {
    let copy = |topic: Topic, Delivery { n, message, .. }| {
        // The latest interest is the one that has asked.
        let interest = registration.interests_in(&topic).last().filter(|_| n <= last);
        let put = interest.map(|it| publication::wrap(broker, (registration, it), &message, true));
        (put, message.content.encoded().len())
    };
    let all = publication::retained(broker, &registration.identity.stream, globs, copy).await?;
    Ok(all.into_iter().flatten().collect::<Checked<_>>()?)
}
