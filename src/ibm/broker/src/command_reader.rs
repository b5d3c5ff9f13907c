//! Reading and committing the commands of one queue, which is the control queue or a stream.

use crate::broker::{Broker, RETRY_DELAY};
use crate::command::Verb;
use crate::consumer::Consumer;
use crate::control::ControlHandler;
use crate::error::{CommandError, HandlerError};
use crate::request::Request;
use crate::unit_of_work::{Put, UnitOfWork};
use crate::{response, stream};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::message::{Address, Name, Reason, Refusal};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::MQRCCF_INCORRECT_Q;
use xmitq_manager::Checked;

struct CommandReader {
    broker: Arc<Broker>,
    queue: Name,
    consumer: Consumer,
    /// Only the reader of the control queue has this.
    control: Option<ControlHandler>,
}

/// Handles the commands of a queue until the task is aborted.
pub async fn run(broker: Arc<Broker>, queue: Name) {
    loop {
        let Err(refusal) = run_until_refused(broker.clone(), queue.clone()).await;
        broker.warn(format_args!("cannot read commands from {queue}, and will retry: {refusal}"));
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

async fn run_until_refused(broker: Arc<Broker>, queue: Name) -> Checked<Infallible> {
    let is_control = queue == broker.def.control;
    let control = if is_control { Some(ControlHandler::start(&broker).await?) } else { None };
    let from = Address::from(queue.clone()).into();
    let consumer = Consumer::open(&broker.agent, from, String::new()).await?;
    let mut reader = CommandReader { broker, queue, consumer, control };
    loop {
        match reader.consumer.get(Duration::MAX).await {
            Ok(batch) => reader.handle_batch(&batch).await?,
            // Returning would stop the forwarders, and subscribers must still be served.
            Err(refusal) if refusal.reason == Reason::GetInhibited => {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            Err(refusal) => return Err(refusal),
        }
    }
}

impl CommandReader {
    async fn handle_batch(&mut self, mut batch: &[Delivery]) -> Checked {
        while !batch.is_empty() {
            let (work, count) = self.prepare_commit(batch).await?;
            let (handled, rest) = batch.split_at(count);
            if let Err(refusal) = self.consumer.commit(work, handled).await {
                match handled {
                    [only] if !self.should_retry(&refusal) => self.fail(only, refusal).await?,
                    _ => return self.release_for_retry(batch, count, &refusal).await,
                }
            }
            batch = rest;
            if let Some(control) = &mut self.control {
                control.after_commit().await?;
            }
        }
        Ok(())
    }

    /// Handles as many leading commands as can share a commit, and returns their work and their
    /// count. `Publish` commands share a commit. Any other command changes the store immediately,
    /// so it gets a commit of its own.
    async fn prepare_commit(&mut self, batch: &[Delivery]) -> Checked<(UnitOfWork, usize)> {
        let mut work = UnitOfWork::default();
        let mut count = 0;
        for delivery in batch {
            let request = Request::parse(delivery);
            let needs_own_commit =
                request.as_ref().is_ok_and(|request| request.command.verb != Verb::Publish);
            if needs_own_commit && count > 0 {
                break;
            }
            let result = match request {
                Ok(request) => self.handle(request).await,
                Err(error) => Err(error.into()),
            };
            let error = match result {
                Ok(puts) => {
                    work.puts.extend(puts);
                    None
                }
                Err(HandlerError::Command(error)) => Some(error),
                Err(HandlerError::StoreUnavailable(refusal)) => return Err(refusal),
            };
            response::report_outcome(&self.broker, &mut work, delivery, error.as_ref()).await?;
            count += 1;
            if needs_own_commit {
                break;
            }
        }
        Ok((work, count))
    }

    /// Returns what must be put in the commit that removes the command.
    async fn handle(&mut self, request: Request<'_>) -> Result<Vec<Put>, HandlerError> {
        let verb = request.command.verb;
        let right_queue = match (&mut self.control, verb.is_for_stream()) {
            (Some(control), false) => return control.handle(&request).await,
            (None, true) => return stream::handle(&self.broker, &self.queue, &request).await,
            (Some(_), true) => "a stream",
            (None, false) => self.broker.def.control.as_str(),
        };
        let detail =
            format!("the command is on the wrong queue; put {verb:?} commands to {right_queue}");
        Err(CommandError::new(MQRCCF_INCORRECT_Q, detail).into())
    }

    /// A stream retries after a transient refusal, to keep its publications in order. The control
    /// queue retries only if the store is unavailable, because one subscriber's full queue must not
    /// block everyone's commands.
    fn should_retry(&self, refusal: &Refusal) -> bool {
        refusal.reason == Reason::StoreUnavailable
            || (self.control.is_none() && refusal.reason.is_transient())
    }

    /// Releases the batch. If several commands shared the refused commit, they are retried
    /// immediately, starting with a batch of one. A single command is retried after a delay.
    async fn release_for_retry(
        &mut self,
        batch: &[Delivery],
        tried_count: usize,
        refusal: &Refusal,
    ) -> Checked {
        self.consumer.release(batch).await?;
        if tried_count == 1 {
            self.broker.warn(format_args!(
                "cannot process the next command on {}, and will retry: {refusal}",
                self.queue
            ));
            tokio::time::sleep(RETRY_DELAY).await;
        }
        Ok(())
    }

    /// Removes a command whose puts have been refused, and reports the refusal.
    async fn fail(&mut self, delivery: &Delivery, refusal: Refusal) -> Checked {
        let mut error = CommandError::from(refusal);
        // A registration is saved before the commit, so it has taken effect all the same.
        if Request::parse(delivery).is_ok_and(|request| request.command.verb == Verb::RegSub) {
            error = error.into_warning();
        }
        let mut work = UnitOfWork::default();
        response::report_outcome(&self.broker, &mut work, delivery, Some(&error)).await?;
        self.consumer.commit(work, std::slice::from_ref(delivery)).await
    }
}
