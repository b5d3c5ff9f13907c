//! A command, together with what the broker needs from the message that carried it.

use crate::author::Author;
use crate::broker::{APPLICATION_TYPE, Broker};
use crate::command::Command;
use crate::error::CommandError;
use crate::glob::{self, Glob};
use xmitq_core::config::Permission;
use xmitq_core::message::{Headers, Message, Name, TopicPattern};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::descriptor::DataFormat;
use xmitq_ibm_structures::{MQRCCF_INCORRECT_Q, MQRCCF_TOPIC_ERROR, rfh};

pub struct Request<'a> {
    pub command: Command,
    /// The number of the command's message. The store numbers all messages in order, so this number
    /// separates the publications before the command from those after it.
    pub n: u64,
    pub author: Author,
    pub headers: Headers,
    /// When the command's message expires, in milliseconds since 1970.
    pub expiry: Option<u64>,
    /// This is what follows the MQRFH in the message's body.
    pub data: &'a [u8],
    pub data_format: DataFormat,
}

impl<'a> Request<'a> {
    pub fn parse(delivery: &'a Delivery) -> Result<Self, CommandError> {
        let Message { envelope, content } = &delivery.message;
        let headers = content.headers();
        if headers.context.application_type.as_deref() == Some(APPLICATION_TYPE) {
            let detail = "the message was created by a publish/subscribe broker, so it is not \
                          accepted as a command; accepting it could cause an endless loop of \
                          messages";
            return Err(CommandError::new(MQRCCF_INCORRECT_Q, detail));
        }
        let (header, data) = rfh::Header::read(DataFormat::from_headers(&headers), content.body())?;
        Ok(Self {
            command: Command::parse(header.pairs)?,
            n: delivery.n,
            author: Author::from_message(envelope, &headers.context),
            headers,
            expiry: envelope.expiry,
            data,
            data_format: header.data_format,
        })
    }

    /// Returns the command's topics as other clients name them, with the stream's prefix.
    pub fn topics(&self, broker: &Broker, stream: &Name) -> Vec<Glob> {
        let prefix = broker.topic_prefix(stream);
        self.command.topics.iter().map(|glob| glob.with_prefix(&prefix)).collect()
    }

    /// Returns [`Request::topics`], if the author has `permission` for every topic that they may
    /// match.
    pub fn authorized_topics(
        &self,
        broker: &Broker,
        stream: &Name,
        permission: fn(&TopicPattern) -> Permission,
    ) -> Result<Vec<Glob>, CommandError> {
        let globs = self.topics(broker, stream);
        glob::check_cost(&globs).map_err(|why| CommandError::new(MQRCCF_TOPIC_ERROR, why))?;
        for glob in &globs {
            // The prefix may have made the topic too long to be read back from a registration.
            let reparsed = Glob::try_from(String::from(glob.clone())).ok();
            let Some(pattern) = reparsed.and_then(|glob| glob.covering_pattern()) else {
                return Err(CommandError::new(
                    MQRCCF_TOPIC_ERROR,
                    "a topic becomes too long when the broker adds the stream's prefix to it; use \
                     a shorter topic",
                ));
            };
            self.author.check(&broker.agent, permission(&pattern))?;
        }
        Ok(globs)
    }
}
