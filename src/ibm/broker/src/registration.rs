//! A subscriber's registration, which is stored as JSON in the note on its subscription.
//!
//! The serialized names are part of the store's format, which `docs/internals/store-format.md`
//! describes.

use crate::author::Author;
use crate::broker::Broker;
use crate::command::STREAM_NAME;
use crate::error::CommandError;
use crate::glob::{self, Glob};
use crate::request::Request;
use serde::{Deserialize, Serialize};
use xmitq_core::message::{Address, Id, Name, Reason, Topic, TopicPattern};
use xmitq_ibm_structures::{Ids, MQRCCF_CORREL_ID_ERROR, MQRCCF_Q_NAME_ERROR};
use xmitq_manager::{Checked, ClientRequest, Note};
use xmitq_platform::wall_clock;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub identity: Identity,
    /// The subscription belongs to this user, who was the first author.
    pub owner: String,
    /// This is the author of the latest `RegSub`.
    pub author: Author,
    /// The option `VariableUserId` lets other users change the registration.
    #[serde(rename = "is_open")]
    pub allows_other_users: bool,
    pub interests: Vec<Interest>,
}

/// Identifies a subscriber or a publisher.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub stream: Name,
    pub queue: Address,
    /// With the option `CorrelAsId`, this has the 24 bytes of the CorrelId in hex.
    correlation: Option<String>,
}

/// One topic of a subscriber, with the options that it was registered with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interest {
    /// The topic includes the prefix of its stream.
    pub topic: Glob,
    /// With `PubOnReqOnly`, publications are sent only in reply to a `ReqUpdate`.
    pub is_on_request: bool,
    #[serde(rename = "is_told_stream")]
    pub includes_stream_name: bool,
    #[serde(rename = "is_told_if_retained")]
    pub informs_if_retained: bool,
    /// If this is `None`, each copy is as persistent as its publication.
    pub persistent: Option<bool>,
    /// When the interest expires, in milliseconds since 1970.
    pub expiry: Option<u64>,
    /// This is the `n` of the command that first registered the topic. Publications with a lower
    /// `n` are not forwarded.
    pub since: u64,
}

impl Identity {
    /// Returns the identity that a command gives. Its queue defaults to the reply queue.
    pub fn from_request(
        broker: &Broker,
        request: &Request,
        stream: &Name,
    ) -> Result<Self, CommandError> {
        let Request { command, headers, .. } = request;
        let reply_to = headers.reply_to.as_ref();
        let Some(queue) = command.queue.as_ref().or(reply_to.map(|to| &to.queue)) else {
            let detail = "the command names no queue; set MQPSQName or ReplyToQ";
            return Err(CommandError::new(MQRCCF_Q_NAME_ERROR, detail));
        };
        let manager = command.manager.as_ref().or(reply_to.and_then(|to| to.manager.as_ref()));
        let queue = Address::new(queue.clone(), manager.unwrap_or(&broker.agent.name).clone());
        let correlation = match (command.has_option("CorrelAsId"), &headers.correlation_id) {
            (false, _) => None,
            (true, Some(id)) => Some(hex::encode(Ids::default().encode(Some(id)))),
            (true, None) => {
                let detail = "the command has the option CorrelAsId, but its CorrelId is not set";
                return Err(CommandError::new(MQRCCF_CORREL_ID_ERROR, detail));
            }
        };
        Ok(Self { stream: stream.clone(), queue, correlation })
    }

    pub fn subscription_name(&self) -> String {
        let Self { stream, queue, correlation } = self;
        match correlation {
            Some(correlation) => format!("MQRFH {queue} {stream} {correlation}"),
            None => format!("MQRFH {queue} {stream}"),
        }
    }

    pub fn correlation_id(&self) -> Option<Id> {
        let bytes = hex::decode(self.correlation.as_ref()?).ok()?;
        Ids::default().decode(&bytes.try_into().ok()?)
    }
}

impl Interest {
    pub fn new(topic: Glob, request: &Request, since: u64) -> Self {
        let command = &request.command;
        let persistent = if command.has_option("Pers") || command.has_option("PersAsQueue") {
            Some(true)
        } else if command.has_option("NonPers") {
            Some(false)
        } else {
            None
        };
        Self {
            topic,
            is_on_request: command.has_option("PubOnReqOnly"),
            includes_stream_name: command.has_option("InclStreamName"),
            informs_if_retained: command.has_option("InformIfRet"),
            persistent,
            expiry: request.expiry,
            since,
        }
    }
}

impl Registration {
    /// Creates a registration that has no topics yet.
    pub fn new(identity: Identity, author: &Author) -> Self {
        Self {
            identity,
            owner: author.user.clone().unwrap_or_default(),
            author: author.clone(),
            allows_other_users: false,
            interests: Vec::new(),
        }
    }

    /// Loads the registration of the subscription with this name, or all if there is no name.
    pub async fn load(broker: &Broker, name: Option<String>) -> Checked<Vec<Self>> {
        let notes = broker.agent.store.ask(|reply| ClientRequest::Notes { name, reply }).await?;
        let mut registrations = Vec::new();
        for note in &notes {
            match serde_json::from_str(note) {
                Ok(registration) => registrations.push(registration),
                Err(why) => broker.warn(format_args!(
                    "ignoring a subscriber's stored registration, which cannot be read: {why}"
                )),
            }
        }
        Ok(registrations)
    }

    /// Stores the registration, and returns the store's last `n` from before the change. If the
    /// registration has no interests, this deletes its subscription instead, and returns 0.
    pub async fn save(&self, broker: &Broker) -> Checked<u64> {
        let store = &broker.agent.store;
        let name = self.identity.subscription_name();
        let Some(topic) = self.patterns().reduce(glob::common_pattern) else {
            let request =
                |reply| ClientRequest::Unsubscribe { name, user: None, force: true, reply };
            store.ask(request).await?;
            return Ok(0);
        };
        let text = serde_json::to_string(self)
            .map_err(|why| Reason::BadRequest.because(why.to_string()))?;
        // The subscription has one pattern for all the interests. The note narrows that to the
        // topics that are forwarded, so that the subscription collects little else.
        let forwarded = self.interests.iter().filter(|interest| !interest.is_on_request);
        let topics = forwarded.filter_map(|interest| interest.topic.covering_pattern()).collect();
        let note = Note { text, topics }.into();
        let stream = &self.identity.stream;
        let selector = format!("{STREAM_NAME} IS NULL OR {STREAM_NAME} = '{stream}'").parse().ok();
        let user = self.owner.clone();
        store.ask(|reply| ClientRequest::SetNote { name, user, topic, selector, note, reply }).await
    }

    pub fn remove_expired(&mut self) {
        let now = wall_clock();
        self.interests.retain(|interest| interest.expiry.is_none_or(|expiry| expiry > now));
    }

    /// Returns a pattern for each interest, which covers all the topics that it matches.
    pub fn patterns(&self) -> impl Iterator<Item = TopicPattern> {
        self.interests.iter().filter_map(|interest| interest.topic.covering_pattern())
    }

    pub fn interests_matching(&self, topic: &Topic) -> impl Iterator<Item = &Interest> {
        self.interests.iter().filter(|interest| interest.topic.matches(topic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_registration_is_read_and_written_unchanged() {
        let stored = concat!(
            r#"{"identity":{"stream":"RESULTS","queue":"INBOX@PARIS","correlation":null},"#,
            r#""owner":"ann","author":{"user":"bob","is_privileged":false,"partner":"PARIS"},"#,
            r#""is_open":true,"interests":[{"topic":"Sport/%**","is_on_request":false,"#,
            r#""is_told_stream":true,"is_told_if_retained":false,"persistent":null,"#,
            r#""expiry":1000,"since":7}]}"#,
        );
        let registration: Registration = serde_json::from_str(stored).unwrap();
        assert!(registration.allows_other_users);
        assert!(registration.interests[0].includes_stream_name);
        assert_eq!(registration.identity.subscription_name(), "MQRFH INBOX@PARIS RESULTS");
        assert_eq!(serde_json::to_string(&registration).unwrap(), stored);
    }
}
