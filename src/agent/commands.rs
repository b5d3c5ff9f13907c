//! Carrying out one client's commands.

use super::caller::Caller;
use super::socket::Socket;
use super::storage::Session;
use super::{Shared, orders};
use crate::config::{MAX_TARGETS, Right};
use crate::message::text::{clipped, size};
use crate::message::{Reason, Refusal};
use crate::queue::{Event, Request};
use crate::store::Limit;
use crate::wire::command::{
    BATCH_BYTES, Command, Fresh, MAX_BATCH, MAX_DEDUPE_KEY, MAX_PUT, PUT_BYTES, PutOptions, Reply,
    VERSION,
};
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

/// A client is not read while this much of its work is waiting for the store.
const MAX_UNANSWERED: usize = 64;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;
/// About what a staged message takes besides its content.
const OVERHEAD: usize = 400;

pub struct Client {
    shared: Arc<Shared>,
    session: Session,
    caller: Caller,
    /// For the next put.
    contents: Vec<Fresh>,
    content_bytes: usize,
    /// The size of each put that is not yet answered.
    puts: VecDeque<usize>,
    acknowledgements: usize,
    reads: usize,
}

impl Client {
    pub fn new(shared: Arc<Shared>, caller: Caller) -> Self {
        let (contents, content_bytes, puts, acknowledgements, reads) = Default::default();
        let session = shared.storage.session();
        Self { shared, session, caller, contents, content_bytes, puts, acknowledgements, reads }
    }

    pub async fn attend(mut self, socket: &mut Socket) -> io::Result<()> {
        let shared = self.shared.clone();
        let mut stopping = std::pin::pin!(shared.stopping());
        let last = loop {
            let waiting = self.puts.len() + self.acknowledgements + self.reads;
            let has_room =
                waiting < MAX_UNANSWERED && self.puts.iter().sum::<usize>() < MAX_UNANSWERED_BYTES;
            let outcome = tokio::select! {
                biased;
                () = &mut stopping => Err(Reason::StoreUnavailable.because(format!("agent {} is stopping", shared.name))),
                event = self.session.next(), if waiting > 0 => self.replies(event.map_err(io::Error::other)?),
                command = socket.next(), if has_room => match command {
                    Ok(Some(command)) => self.obey(command).await.map(Vec::from_iter),
                    Ok(None) => break Reply::Done(0),
                    Err(refusal) => Err(refusal),
                },
            };
            match outcome {
                Ok(replies) => socket.send(replies).await?,
                Err(refusal) => break Reply::Refused(refusal),
            }
        };
        // So that the client knows of every change whether it was made.
        while self.puts.len() + self.acknowledgements > 0 {
            let event = self.session.next().await.map_err(io::Error::other)?;
            let Ok(replies) = self.replies(event) else { return Ok(()) };
            socket.send(replies).await?;
        }
        socket.send([last]).await
    }

    async fn obey(&mut self, command: Command) -> Result<Option<Reply>, Refusal> {
        let limit = |max: usize| Limit { messages: max.min(MAX_BATCH), bytes: BATCH_BYTES };
        let request = match command {
            Command::Hello { version, application } => {
                return self.hello(version, &application).map(Some);
            }
            _ if self.caller.application.is_none() => {
                return Err(Reason::BadRequest.because("the first command must be a hello"));
            }
            Command::Order(order) => {
                let answer = orders::obey(&self.shared, &self.caller, order).await?;
                return Ok(Some(Reply::Answer(Box::new(answer))));
            }
            Command::Content(content) => return self.gather(content).map(|()| None),
            Command::Put(options) => {
                let messages = std::mem::take(&mut self.contents);
                let messages = self.caller.stamp(&self.shared, &options, messages).await?;
                return self.put(options, messages).map(|()| None);
            }
            Command::Get { queue, max, wait } => {
                self.caller.check(&self.shared, Right::Get(&queue))?;
                Request::Get { queue, limit: limit(max), wait, user: self.caller.user.clone() }
            }
            Command::Acknowledge(leases) => Request::Acknowledge(leases),
            Command::Release => Request::Release,
            Command::Browse { queue, max, cursor, only_in_doubt } => {
                let may = |right| self.caller.check(&self.shared, right);
                may(Right::Admin).or_else(|_| may(Right::Get(&queue)))?;
                Request::Browse { queue, limit: limit(max), cursor, only_in_doubt }
            }
        };
        self.shared.storage.failure().map_or(Ok(()), Err)?;
        match request {
            Request::Acknowledge(_) | Request::Release => self.acknowledgements += 1,
            _ => self.reads += 1,
        }
        self.session.send(request);
        Ok(None)
    }

    fn put(&mut self, mut options: PutOptions, messages: Vec<Fresh>) -> Result<(), Refusal> {
        self.shared.storage.failure().map_or(Ok(()), Err)?;
        let queues = &self.shared.current().config.queues;
        let copies =
            options.to.iter().flat_map(|to| queues.resolve(to)).flatten().take(MAX_TARGETS).count();
        let parts = if options.atomic { vec![messages] } else { in_parts(messages, copies)? };
        for part in parts {
            self.puts.push_back(
                std::mem::take(&mut self.content_bytes) + part.len() * copies * OVERHEAD,
            );
            self.session.send(Request::Put(options.clone(), part));
            options.follows = true;
        }
        Ok(())
    }

    fn replies(&mut self, event: Event) -> Result<Vec<Reply>, Refusal> {
        Ok(match event {
            Event::Stored(stored) => {
                self.puts.pop_front();
                vec![Reply::Stored(stored)]
            }
            Event::Acknowledged(count) => {
                self.acknowledgements = self.acknowledgements.saturating_sub(1);
                vec![Reply::Acknowledged(count)]
            }
            Event::Messages(deliveries) => {
                self.reads -= 1;
                let done = Reply::Done(deliveries.len() as u64);
                deliveries
                    .into_iter()
                    .map(|delivery| Reply::Delivery(Box::new(delivery)))
                    .chain([done])
                    .collect()
            }
            Event::Refused(refusal) => {
                // It may be the answer to an acknowledgement, so none is waited for.
                self.acknowledgements = 0;
                return Err(refusal);
            }
            _ => Vec::new(),
        })
    }

    fn hello(&mut self, version: u32, application: &str) -> Result<Reply, Refusal> {
        if version != VERSION {
            let detail = format!(
                "the client speaks version {version}, and the agent {VERSION}; use the agent's own xmitq"
            );
            return Err(Reason::BadRequest.because(detail));
        }
        self.caller.application = Some(clipped(application));
        Ok(Reply::Done(0))
    }

    fn gather(&mut self, message: Fresh) -> Result<(), Refusal> {
        if self.contents.len() >= MAX_PUT || self.content_bytes >= PUT_BYTES {
            let detail = format!(
                "one atomic put may have {MAX_PUT} messages and {}; split it",
                size(PUT_BYTES)
            );
            return Err(Reason::TooBig.because(detail));
        }
        if message.dedupe_key.as_ref().is_some_and(|key| key.len() > MAX_DEDUPE_KEY) {
            return Err(
                Reason::BadRequest.because(format!("a dedupe key may have {MAX_DEDUPE_KEY} bytes"))
            );
        }
        self.content_bytes += message.content.encoded().len();
        self.contents.push(message);
        Ok(())
    }
}

/// A long list makes many `copies` of each message, so its put goes to the store in parts. A put of
/// nothing is one part, since its address is still checked.
fn in_parts<T>(messages: Vec<T>, copies: usize) -> Result<Vec<Vec<T>>, Refusal> {
    if messages.len() > MAX_BATCH {
        let detail = format!("a put that is not atomic may have {MAX_BATCH} messages; split it");
        return Err(Reason::TooBig.because(detail));
    }
    let each = MAX_PUT / copies.max(1);
    let (count, mut messages) = (messages.len().div_ceil(each).max(1), messages.into_iter());
    Ok((0..count).map(|_| messages.by_ref().take(each).collect()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_put_keep_its_order_and_take_no_more_room_than_it_did() {
        let all = |count: usize| (0..count).collect::<Vec<_>>();
        let parts = in_parts(all(MAX_BATCH - 1), MAX_TARGETS).unwrap();
        assert_eq!(parts.concat(), all(MAX_BATCH - 1));
        assert!(parts.iter().all(|part| part.capacity() * MAX_TARGETS <= MAX_PUT));
        assert_eq!(in_parts(all(0), 0).unwrap(), [all(0)]);
        assert_eq!(in_parts(all(MAX_BATCH + 1), 1).unwrap_err().reason, Reason::TooBig);
    }
}
