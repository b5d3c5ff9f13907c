//! A subscriber, as the note on its subscription records it. `docs/store-format.md` has the format.

use super::Broker;
use super::author::Author;
use super::command::{Fault, STREAM};
use super::desk::Order;
use super::glob::{self, Glob};
use serde::{Deserialize, Serialize};
use xmitq_core::message::{Address, Id, Name, Reason, Topic, TopicPattern};
use xmitq_ibm_structures::*;
use xmitq_manager::{Checked, ClientRequest, Note};
use xmitq_platform::wall_clock;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub identity: Identity,
    /// The user that the subscription belongs to: the first author.
    pub owner: String,
    /// Of the latest `RegSub`.
    pub author: Author,
    /// Other users may change it.
    pub is_open: bool,
    pub interests: Vec<Interest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub stream: Name,
    pub queue: Address,
    /// The 24 bytes of its CorrelId in hex, if that is a part of it.
    correlation: Option<String>,
}

/// One topic of a subscriber, with the options that it was registered with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interest {
    /// With the prefix of its stream.
    pub topic: Glob,
    pub is_on_request: bool,
    pub is_told_stream: bool,
    pub is_told_if_retained: bool,
    /// None for as it was published.
    pub persistent: Option<bool>,
    /// Milliseconds since 1970.
    pub expiry: Option<u64>,
    /// The `n` of the command that has first asked for it. What came before is not for it.
    pub since: u64,
}

impl Identity {
    pub fn of(
        broker: &Broker,
        Order { command, headers, .. }: &Order,
        stream: &Name,
    ) -> Result<Self, Fault> {
        let reply_to = headers.reply_to.as_ref();
        let queue = command.queue.as_ref().or(reply_to.map(|to| &to.queue));
        let lacking = || Fault::new(MQRCCF_Q_NAME_ERROR, "it has neither MQPSQName nor ReplyToQ");
        let manager = command.manager.as_ref().or(reply_to.and_then(|to| to.manager.as_ref()));
        let queue = Address::new(
            queue.ok_or_else(lacking)?.clone(),
            manager.unwrap_or(&broker.agent.name).clone(),
        );
        let correlation = match (command.has("CorrelAsId"), &headers.correlation_id) {
            (true, None) => {
                return Err(Fault::new(MQRCCF_CORREL_ID_ERROR, "CorrelAsId needs a CorrelId"));
            }
            (is_part, id) => is_part.then(|| hex::encode(Ids::default().show(id.as_ref()))),
        };
        Ok(Self { stream: stream.clone(), queue, correlation })
    }

    /// That of its subscription.
    pub fn name(&self) -> String {
        let correlation = self.correlation.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        format!("MQRFH {} {}{correlation}", self.queue, self.stream)
    }

    pub fn correlation_id(&self) -> Option<Id> {
        Ids::default().read(&hex::decode(self.correlation.as_ref()?).ok()?.try_into().ok()?)
    }
}

impl Interest {
    pub fn new(topic: Glob, Order { command, expiry, .. }: &Order, since: u64) -> Self {
        let is_persistent = command.has("Pers") || command.has("PersAsQueue");
        Self {
            topic,
            is_on_request: command.has("PubOnReqOnly"),
            is_told_stream: command.has("InclStreamName"),
            is_told_if_retained: command.has("InformIfRet"),
            persistent: (is_persistent || command.has("NonPers")).then_some(is_persistent),
            expiry: *expiry,
            since,
        }
    }
}

impl Registration {
    /// The one of this name, or else all.
    pub async fn load(broker: &Broker, name: Option<String>) -> Checked<Vec<Self>> {
        let notes = broker.agent.store.ask(|reply| ClientRequest::Notes { name, reply }).await?;
        let unreadable =
            |why: &_| broker.warn(format_args!("a registration cannot be read: {why}"));
        Ok(notes
            .iter()
            .flat_map(|note| serde_json::from_str(note).inspect_err(unreadable))
            .collect())
    }

    /// With no interest, that removes it. Returns the last `n` from before the change.
    pub async fn save(&self, broker: &Broker) -> Checked<u64> {
        let (name, storage) = (self.identity.name(), &broker.agent.store);
        let Some(topic) = self.cover() else {
            return storage
                .ask(|reply| ClientRequest::Unsubscribe { name, user: None, force: true, reply })
                .await
                .map(|_| 0);
        };
        let text = serde_json::to_string(self)
            .map_err(|why| Reason::BadRequest.because(why.to_string()))?;
        let unasked = self.interests.iter().filter(|interest| !interest.is_on_request);
        let note =
            Note { text, topics: unasked.filter_map(|it| it.topic.cover()).collect() }.into();
        let selector =
            format!("{STREAM} IS NULL OR {STREAM} = '{}'", self.identity.stream).parse().ok();
        let user = self.owner.clone();
        storage
            .ask(|reply| ClientRequest::SetNote { name, user, topic, selector, note, reply })
            .await
    }

    pub fn drop_expired(&mut self) {
        let now = wall_clock();
        self.interests.retain(|interest| interest.expiry.is_none_or(|end| end > now));
    }

    fn cover(&self) -> Option<TopicPattern> {
        self.interests.iter().filter_map(|interest| interest.topic.cover()).reduce(glob::common)
    }

    pub fn interests_in(&self, topic: &Topic) -> impl Iterator<Item = &Interest> {
        self.interests.iter().filter(|interest| interest.topic.matches(topic))
    }
}
