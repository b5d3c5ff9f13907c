//! A client's puts and transactions, from the messages that it has sent to requests of the store.

use super::commands::{Client, Halt, Step};
use xmitq_core::config::MAX_TARGETS;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::command::{
    ContextChoice, Gathered, MAX_BATCH, MAX_PUT, NewMessage, PutOptions,
};
use xmitq_manager::{Checked, Event, Request, after_refusal};

/// About what a staged message takes besides its content, for each queue that it goes on.
const OVERHEAD: usize = 400;
/// So few publications may go to the store as one, however many subscribe.
const FEW: usize = MAX_PUT / MAX_TARGETS;

#[derive(Default)]
pub struct Gathering {
    /// For the next put.
    messages: Vec<NewMessage>,
    /// For the next commit, with the first refusal among them.
    staged: Vec<(PutOptions, Vec<NewMessage>)>,
    refusal: Option<Refusal>,
    /// Of both.
    size: Gathered,
    /// The last put was refused before it reached the store.
    is_broken: bool,
}

impl Gathering {
    pub fn add(&mut self, message: NewMessage) -> Checked {
        self.size.add(&message).map(|()| self.messages.push(message))
    }
}

impl Client {
    pub(super) async fn put(&mut self, mut options: PutOptions) -> Step {
        let Gathering { messages, staged, size, is_broken, .. } =
            std::mem::take(&mut self.gathering);
        if !staged.is_empty() {
            return Err(Halt::Closing(
                Reason::BadRequest.because("a put has come within a transaction"),
            ));
        }
        self.gathering.is_broken = true;
        if is_broken && options.follows {
            return Err(after_refusal().into());
        }
        let messages = self.stamp(&options, messages).await?;
        let (copies, mut bytes) = (self.copies(&options, messages.len()).await?, size.bytes);
        let mut parts =
            if options.atomic { vec![messages] } else { in_parts(messages, copies)? }.into_iter();
        self.gathering.is_broken = false;
        let mut is_begun = false;
        while let Some(part) = parts.next() {
            let cost = std::mem::take(&mut bytes) + part.len() * copies * OVERHEAD;
            let posted =
                self.post(Request::Put(options.clone(), part), cost, parts.len() == 0).await;
            // After a first part, the connection must not end as if nothing had changed.
            posted.map_err(|halt| if is_begun { Halt::Gone } else { halt })?;
            (options.follows, is_begun) = (true, true);
        }
        Ok(())
    }

    pub(super) async fn stage(&mut self, options: PutOptions) -> Step {
        let messages = std::mem::take(&mut self.gathering.messages);
        if messages.is_empty() {
            return Err(Halt::Closing(Reason::BadRequest.because("nothing has come to be staged")));
        }
        self.gathering.size.bytes += options.to.len().saturating_sub(1) * OVERHEAD;
        match self.stamp(&options, messages).await {
            Ok(messages) => self
                .gathering
                .staged
                .push((PutOptions { context: ContextChoice::Default, ..options }, messages)),
            Err(refusal) => drop(self.gathering.refusal.get_or_insert(refusal)),
        }
        Ok(())
    }

    pub(super) async fn commit(&mut self, leases: Vec<u64>) -> Step {
        let Gathering { messages, staged: puts, refusal, size, is_broken } =
            std::mem::take(&mut self.gathering);
        self.gathering.is_broken = is_broken;
        if !messages.is_empty() {
            return Err(Halt::Closing(
                Reason::BadRequest.because("a message has come that is not staged"),
            ));
        }
        refusal.map_or(Ok(()), Err)?;
        let commit = Request::Commit { puts, leases, rejected: Vec::new() };
        self.post(commit, size.bytes + size.messages * OVERHEAD, true).await
    }

    async fn stamp(
        &self,
        options: &PutOptions,
        messages: Vec<NewMessage>,
    ) -> Checked<Vec<NewMessage>> {
        let stamped = self.caller.stamp(&self.shared, options, messages).await?;
        stamped.iter().for_each(|fresh| self.tally.add(&fresh.content));
        Ok(stamped)
    }

    /// On about how many queues each message goes.
    async fn copies(&self, options: &PutOptions, messages: usize) -> Checked<usize> {
        if let Some(topic) = options.topic.clone().filter(|_| messages > FEW) {
            let event = self.shared.storage.ask(Request::Subscribers(topic)).await?;
            return Ok(if let Event::Done(count) = event { count as usize } else { 1 });
        }
        let queues = &self.shared.current().config.queues;
        Ok(options.to.iter().flat_map(|to| queues.resolve(to)).flatten().take(MAX_TARGETS).count())
    }
}

/// A long list makes many `copies` of each message, so its put goes to the store in parts. A put of
/// nothing is one part, since its address is still checked.
fn in_parts<T>(messages: Vec<T>, copies: usize) -> Result<Vec<Vec<T>>, Refusal> {
    if messages.len() > MAX_BATCH {
        let detail = format!("a put that is not atomic may have {MAX_BATCH} messages; split it");
        return Err(Reason::TooBig.because(detail));
    }
    let each = MAX_PUT / copies.clamp(1, MAX_PUT);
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
