//! Turning the messages that a client sends into puts and transactions for the queue manager.
//!
//! A client first sends messages, and then a command that says what to do with them: put them, or
//! stage them for the next commit.

use xmitq_core::message::{Reason, Refusal};
use xmitq_core::routing::MAX_TARGETS;
use xmitq_core::wire::command::{
    ContextChoice, MAX_BATCH, MAX_PUT, NewMessage, PutOptions, PutSize,
};
use xmitq_manager::{Checked, ClientRequest};
use xmitq_platform::wall_clock;
use xmitq_runtime::{Agent, LARGE_BODY};
use xmitq_session::put::Destination;
use xmitq_session::{Principal, Stamper};

/// Until it is committed, a message takes about this many bytes besides its content, for each queue
/// that it goes on.
pub const MESSAGE_OVERHEAD: usize = 400;
/// This many publications may go to the store together, however many subscribers they have.
const MAX_UNSPLIT_PUBLICATIONS: usize = MAX_PUT / MAX_TARGETS;

/// What a client has sent since its last put or commit.
#[derive(Default)]
pub struct PutBuffer {
    /// These wait for a command to put or stage them.
    pub messages: Vec<NewMessage>,
    /// These wait for the commit.
    pub staged: Vec<(PutOptions, Vec<NewMessage>)>,
    /// Staging has no reply, so its first refusal is kept for the commit.
    pub staging_refusal: Option<Refusal>,
    /// This counts both `messages` and `staged`.
    pub size: PutSize,
}

impl PutBuffer {
    pub fn add(&mut self, message: NewMessage) -> Checked {
        self.size.add(&message)?;
        self.messages.push(message);
        Ok(())
    }

    pub fn stage(&mut self, options: PutOptions, stamped: Checked<Vec<NewMessage>>) {
        self.size.bytes += options.to.len().saturating_sub(1) * MESSAGE_OVERHEAD;
        match stamped {
            // Stamping has given the messages their context.
            Ok(messages) => {
                self.staged
                    .push((PutOptions { context: ContextChoice::Default, ..options }, messages));
            }
            Err(refusal) => {
                self.staging_refusal.get_or_insert(refusal);
            }
        }
    }
}

/// Checks a put, and returns its messages as they are to be stored.
pub async fn stamp(
    agent: &Agent,
    principal: &Principal,
    options: &PutOptions,
    messages: Vec<NewMessage>,
) -> Checked<Vec<NewMessage>> {
    let queues = &agent.config().queues;
    let mut stamper = Stamper::new(principal, queues, options, Destination::Shared, wall_clock())?;
    if let Some(request) = stamper.context_request() {
        stamper.pass_context(agent.store.ask(request).await?);
    }
    if messages.iter().any(|message| message.content.body().len() > LARGE_BODY) {
        tokio::task::block_in_place(|| stamper.stamp_all(messages))
    } else {
        stamper.stamp_all(messages)
    }
}

/// Estimates on how many queues each message of a put will go.
pub async fn count_copies(
    agent: &Agent,
    options: &PutOptions,
    message_count: usize,
) -> Checked<usize> {
    if let Some(topic) = options.topic.clone()
        && message_count > MAX_UNSPLIT_PUBLICATIONS
    {
        let request = |reply| ClientRequest::CountSubscribers { topic, reply };
        return Ok(agent.store.ask(request).await? as usize);
    }
    let queues = &agent.config().queues;
    let targets = options.to.iter().filter_map(|to| queues.resolve(to).ok()).flatten();
    Ok(targets.take(MAX_TARGETS).count())
}

/// Splits a put so that no part makes more than `MAX_PUT` copies. Each message is copied to
/// `copies` queues. A put with no messages is one empty part, since its address must still be
/// checked.
pub fn split_into_parts<T>(messages: Vec<T>, copies: usize) -> Checked<Vec<Vec<T>>> {
    if messages.len() > MAX_BATCH {
        let detail = format!(
            "the put has too many messages: a put that is not atomic (all-or-nothing) can contain \
             at most {MAX_BATCH} messages; split the messages into several puts"
        );
        return Err(Reason::TooBig.because(detail));
    }
    let part_size = MAX_PUT / copies.clamp(1, MAX_PUT);
    let part_count = messages.len().div_ceil(part_size).max(1);
    let mut messages = messages.into_iter();
    Ok((0..part_count).map(|_| messages.by_ref().take(part_size).collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_put_keep_its_order_and_take_no_more_room_than_it_did() {
        let all = |count: usize| (0..count).collect::<Vec<_>>();
        let parts = split_into_parts(all(MAX_BATCH - 1), MAX_TARGETS).unwrap();
        assert_eq!(parts.concat(), all(MAX_BATCH - 1));
        assert!(parts.iter().all(|part| part.capacity() * MAX_TARGETS <= MAX_PUT));
        assert_eq!(split_into_parts(all(0), 0).unwrap(), [all(0)]);
        assert_eq!(split_into_parts(all(MAX_BATCH + 1), 1).unwrap_err().reason, Reason::TooBig);
    }
}
