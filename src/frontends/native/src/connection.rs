//! Carrying out one client's commands, and replying to them in order.

use crate::command_stream::CommandStream;
use crate::puts::{self, PutBuffer};
use crate::readers::Readers;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::Permission;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::{
    BATCH_BYTES, Browse, Command, Delivery, MAX_BATCH, MAX_READERS, NewMessage, PutOptions,
    ReadFrom, Reply,
};
use xmitq_manager::{Checked, ClientRequest, follow_on_refusal};
use xmitq_runtime::clients::ClientListing;
use xmitq_runtime::memory::Charge;
use xmitq_runtime::store::StoreSession;
use xmitq_runtime::{Agent, TrafficCounter};
use xmitq_session::{Pipeline, Principal, consume};
use xmitq_store::Limit;

/// A client is not read while this many of its requests wait for the store.
const MAX_UNANSWERED: usize = 1024;

/// When an operator closes a connection, a client that has stopped reading gets this long to learn
/// why.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

pub struct Connection {
    agent: Arc<Agent>,
    principal: Principal,
    traffic: Arc<TrafficCounter>,
    /// This is dropped before `stream`, so a client that sees the close finds its session over.
    session: StoreSession<StoreReply>,
    listing: ClientListing,
    stream: CommandStream,
    /// Each request's note holds the later replies that are ready, but must follow the reply to
    /// that request.
    pipeline: Pipeline<Vec<Reply>>,
    /// The number of replies in all the notes of `pipeline`.
    held_reply_count: usize,
    /// The store has closed for this reason since the session began.
    store_failure: Option<Refusal>,
    put_buffer: PutBuffer,
    /// The last put was refused before it reached the store, so a put with `follows` must be
    /// refused too.
    last_put_was_refused: bool,
    readers: Readers,
    waiting_gets: usize,
    /// The connection uses a descriptor that is kept for operators, so it may only administer.
    descriptor_shortage: Option<String>,
}

enum StoreReply {
    /// This answers the oldest request in the pipeline, and goes to the client as it is.
    Ordered(Reply),
    /// A get may wait forever, so its reply may come out of order.
    GetDone { reader: u32, result: Checked<Vec<Delivery>>, charge: Charge },
}

/// Why a command has not been carried out.
enum CommandError {
    /// The client is told, and may go on.
    Refused(Refusal),
    /// The client is told, and the connection closes.
    Fatal(Refusal),
    /// The connection closes with no reply, because the client has disconnected or the outcome of
    /// its commands is unknown. A refusal would wrongly tell the client that nothing has changed.
    Broken,
}

impl From<Refusal> for CommandError {
    fn from(refusal: Refusal) -> Self {
        if refusal.reason == Reason::StoreUnavailable {
            Self::Fatal(refusal)
        } else {
            Self::Refused(refusal)
        }
    }
}

type CommandResult = Result<(), CommandError>;

fn protocol_error(detail: &str) -> CommandResult {
    Err(CommandError::Fatal(Reason::BadRequest.because(format!("protocol error: {detail}"))))
}

impl Connection {
    pub fn new(
        agent: Arc<Agent>,
        principal: Principal,
        from: Option<IpAddr>,
        stream: CommandStream,
        traffic: Arc<TrafficCounter>,
    ) -> Self {
        let session = agent.store.session();
        Self {
            listing: agent.clients.add(&principal, from, session.id()),
            session,
            agent,
            principal,
            traffic,
            stream,
            pipeline: Pipeline::new(MAX_UNANSWERED),
            held_reply_count: 0,
            store_failure: None,
            put_buffer: PutBuffer::default(),
            last_put_was_refused: false,
            readers: Readers::default(),
            waiting_gets: 0,
            descriptor_shortage: None,
        }
    }

    pub fn with_descriptor_shortage(self, descriptor_shortage: Option<String>) -> Self {
        Self { descriptor_shortage, ..self }
    }

    /// Replies to the client's hello, and serves it until it leaves, the agent stops, an operator
    /// closes the connection, or `revoked` returns a reason to close.
    pub async fn serve(self, revoked: impl Future<Output = Refusal>) {
        let closed_by_operator = self.listing.closed_by_operator();
        let cut_off = async {
            closed_by_operator.await;
            tokio::time::sleep(CLOSE_GRACE).await;
        };
        tokio::select! {
            () = self.serve_commands(revoked) => {}
            () = cut_off => {}
        }
    }

    async fn serve_commands(mut self, revoked: impl Future<Output = Refusal>) {
        let agent = self.agent.clone();
        let closed_by_operator = self.listing.closed_by_operator();
        let mut must_close = std::pin::pin!(async {
            tokio::select! {
                () = agent.stopping() => {
                    Reason::StoreUnavailable.because(format!("agent {} is stopping", agent.name))
                }
                why = revoked => why,
                why = closed_by_operator => why,
            }
        });
        let mut reloads = agent.watch_snapshot();
        self.reply(Reply::Done(0));
        let closing_refusal = loop {
            self.stream.report_memory(self.put_buffer.bytes_in_memory(), self.pipeline.bytes());
            // Replies that are ready together share a write.
            if !self.session.has_event() && self.stream.flush().await.is_err() {
                return;
            }
            let has_room = self.has_room();
            let result = tokio::select! {
                biased;
                why = &mut must_close => break Some(why),
                Ok(()) = reloads.changed() => {
                    self.reauthorize_readers();
                    Ok(())
                }
                reply = self.session.next(), if self.store_failure.is_none() => {
                    self.on_store_reply(reply)
                }
                command = self.stream.next(), if has_room => match command {
                    Ok(Some(command)) => self.handle(command).await,
                    Ok(None) => break None,
                    Err(why) => break Some(why),
                },
            };
            match result {
                Ok(()) => {}
                Err(CommandError::Refused(refusal)) => {
                    agent.log_refusal(&self.principal, &refusal);
                    self.reply(Reply::Refused(refusal));
                }
                Err(CommandError::Fatal(why)) => break Some(why),
                Err(CommandError::Broken) => {
                    let _ = self.stream.flush().await;
                    return;
                }
            }
        };
        // Before the connection closes, the client must learn whether each change was made.
        if self.finish_requests().await.is_ok()
            && let Some(why) = closing_refusal
        {
            drop(self.session);
            self.stream.close(why).await;
        }
    }

    fn has_room(&self) -> bool {
        self.pipeline.has_room()
            && self.held_reply_count < MAX_UNANSWERED
            && self.waiting_gets < 2 * MAX_READERS
    }

    async fn handle(&mut self, command: Command) -> CommandResult {
        if let Some(why) = &self.descriptor_shortage
            && !matches!(command, Command::Admin(_))
        {
            return Err(CommandError::Fatal(Reason::ChannelDown.because(why)));
        }
        let request = match command {
            Command::Hello(_) => {
                return protocol_error(
                    "the client sent its opening command (hello) twice on the same connection",
                );
            }
            Command::Content(message) => {
                return self.put_buffer.add(message).map_err(CommandError::Fatal);
            }
            Command::Put(options) => return self.put(self.with_user(*options)).await,
            Command::Stage(options) => return self.stage(self.with_user(*options)).await,
            Command::Commit(leases) => return self.commit(leases).await,
            Command::Get { reader, max, max_bytes, wait } => {
                return self.get(reader, max, max_bytes, wait);
            }
            Command::Browse(browse) => return self.browse(*browse).await,
            Command::Admin(request) => return self.admin(*request).await,
            Command::Open(reader, from) => self.open_reader(reader, *from)?,
            Command::Release { leases, were_seen } => {
                let reply = self.ordered_reply(Reply::Done);
                ClientRequest::Release { leases, seen: were_seen.into(), reply }
            }
            Command::Claim(reader) => {
                ClientRequest::Claim { reader, reply: self.ordered_reply(|()| Reply::Done(0)) }
            }
            Command::Close(reader) => {
                self.readers.close(reader);
                let reply = self.ordered_reply(|()| Reply::Done(0));
                ClientRequest::CloseReader { reader, reply }
            }
            Command::MakeTemporary => {
                self.agent.authorize(&self.principal, Permission::UseAgent)?;
                ClientRequest::MakeTemporary { reply: self.ordered_reply(Reply::TemporaryCreated) }
            }
            Command::DeleteTemporary(queue) => {
                ClientRequest::DeleteTemporary { queue, reply: self.ordered_reply(Reply::Done) }
            }
        };
        self.submit(request, 0).await
    }

    fn with_user(&self, options: PutOptions) -> PutOptions {
        PutOptions { user: Some(self.principal.user().into()), ..options }
    }

    async fn put(&mut self, options: PutOptions) -> CommandResult {
        let bytes = self.put_buffer.bytes_in_memory();
        let PutBuffer { messages, staged, .. } = std::mem::take(&mut self.put_buffer);
        if !staged.is_empty() {
            return protocol_error(
                "the client sent a put command while a transaction was open; the client must end \
                 the transaction first",
            );
        }
        if std::mem::replace(&mut self.last_put_was_refused, true) && options.follows {
            return Err(follow_on_refusal().into());
        }
        let messages = self.stamp(&options, messages).await?;
        if !options.atomic && messages.len() > MAX_BATCH {
            let detail = format!(
                "the put has too many messages: a put that is not atomic (all-or-nothing) can \
                 contain at most {MAX_BATCH} messages; split the messages into several puts"
            );
            return Err(Reason::TooBig.because(detail).into());
        }
        self.last_put_was_refused = false;
        let reply = self.ordered_reply(Reply::Stored);
        let request = ClientRequest::Put { options, messages, reply };
        self.submit(request, bytes).await
    }

    async fn stage(&mut self, options: PutOptions) -> CommandResult {
        let messages = std::mem::take(&mut self.put_buffer.messages);
        if messages.is_empty() {
            return protocol_error(
                "the client asked to add messages to a transaction (a `stage` command), but sent \
                 no messages",
            );
        }
        let stamped = self.stamp(&options, messages).await;
        self.put_buffer.stage(options, stamped);
        Ok(())
    }

    async fn commit(&mut self, leases: Vec<u64>) -> CommandResult {
        let bytes = self.put_buffer.bytes_in_memory();
        let PutBuffer { messages, staged, staging_refusal, .. } =
            std::mem::take(&mut self.put_buffer);
        if !messages.is_empty() {
            return protocol_error(
                "the client asked to commit a transaction, but had not yet added all of its \
                 messages to the transaction",
            );
        }
        if let Some(refusal) = staging_refusal {
            return Err(refusal.into());
        }
        let reply = self.ordered_reply(Reply::Done);
        let request = ClientRequest::Commit { puts: staged, leases, rejected: Vec::new(), reply };
        self.submit(request, bytes).await
    }

    async fn stamp(
        &mut self,
        options: &PutOptions,
        messages: Vec<NewMessage>,
    ) -> Checked<Vec<NewMessage>> {
        let stamped = puts::stamp(&self.agent, &self.principal, options, messages).await?;
        for message in &stamped {
            self.traffic.add(&message.content);
        }
        Ok(stamped)
    }

    async fn admin(&mut self, request: AdminRequest) -> CommandResult {
        self.finish_requests().await?;
        let deletes_messages = request.is_deletion_by_program();
        if deletes_messages {
            self.check_store()?;
        }
        match xmitq_admin::handle(&self.agent, &self.principal, request).await {
            Ok(mut response) => {
                if let AdminResponse::Connections(connections) = &mut response {
                    connections.retain(|connection| connection.id != self.listing.id);
                }
                self.reply(Reply::Admin(response.into()));
                Ok(())
            }
            Err(why) if deletes_messages && why.reason == Reason::StoreUnavailable => {
                Err(CommandError::Broken)
            }
            Err(why) => Err(CommandError::Refused(why)),
        }
    }

    /// A page may be large, so the client is not read again until it has been sent.
    async fn browse(&mut self, mut browse: Browse) -> CommandResult {
        let access = &self.agent.config().queues.access;
        let request = consume::browse_request(&self.principal, access, &browse)?;
        self.finish_requests().await?;
        self.check_store()?;
        let (page, charge) = self.session.ask_for_messages(&self.stream.meter, request).await?;
        self.stream.keep_until_sent(charge);
        let matches = xmitq_runtime::filter_page(&mut browse, page);
        let next = matches.is_some().then_some(browse.cursor);
        for delivery in matches.unwrap_or_default() {
            self.stream.push(&Reply::Delivery(delivery.into()));
        }
        self.stream.push(&Reply::BrowseDone(next));
        Ok(())
    }

    fn open_reader(&mut self, reader: u32, from: ReadFrom) -> Checked<ClientRequest> {
        self.readers.open(reader, &from, &self.principal, &self.agent.config().queues.access)?;
        let reply = self.ordered_reply(|()| Reply::Done(0));
        Ok(consume::open_reader(&self.principal, reader, from, reply))
    }

    fn get(&mut self, reader: u32, max: usize, max_bytes: usize, wait: Duration) -> CommandResult {
        self.check_store()?;
        if let Err(refusal) = self.reauthorize_reader(reader, &[]) {
            self.stream.push(&Reply::GetDone(reader, Some(refusal)));
            return Ok(());
        }
        self.waiting_gets += 1;
        // All the gets that wait may complete at the same time, so they share one batch's worth of
        // memory.
        let bytes = max_bytes.min(BATCH_BYTES / self.waiting_gets).max(1);
        let limit = Limit { messages: max.min(MAX_BATCH), bytes };
        let meter = self.stream.meter.clone();
        let reply = self.session.reply_as(move |result: Checked<Vec<Delivery>>| {
            let charge = meter.charge_for(result.as_deref().unwrap_or_default());
            StoreReply::GetDone { reader, result, charge }
        });
        self.pipeline.push_unordered(ClientRequest::Get { reader, limit, wait, reply });
        self.send_requests();
        Ok(())
    }

    fn reauthorize_readers(&mut self) {
        for reader in self.readers.numbers() {
            // The client is told in the reply to its get.
            let _ = self.reauthorize_reader(reader, &[]);
        }
    }

    /// If the user may no longer read, this closes the reader, and releases `unsent` messages.
    fn reauthorize_reader(&mut self, reader: u32, unsent: &[Delivery]) -> Checked {
        let result =
            self.readers.reauthorize(reader, &self.principal, &self.agent.config().queues.access);
        if let Err(refusal) = &result {
            self.agent.log_refusal(&self.principal, refusal);
            let leases = unsent.iter().map(|delivery| delivery.n).collect();
            self.pipeline.push_unordered(ClientRequest::Revoke { reader, leases });
            self.send_requests();
        }
        result
    }

    fn check_store(&self) -> CommandResult {
        match self.store_failure.clone().or_else(|| self.agent.store.failure()) {
            Some(why) => Err(CommandError::Fatal(why)),
            None => Ok(()),
        }
    }

    /// Returns the reply for an ordered request. `to_client` converts a successful result to the
    /// reply that the client gets.
    fn ordered_reply<T: Send + 'static>(
        &self,
        to_client: fn(T) -> Reply,
    ) -> xmitq_manager::Reply<T> {
        self.session.reply_as(move |result: Checked<T>| {
            StoreReply::Ordered(result.map_or_else(Reply::Refused, to_client))
        })
    }

    async fn submit(&mut self, request: ClientRequest, bytes: usize) -> CommandResult {
        while !self.has_room() {
            self.stream.report_memory(0, self.pipeline.bytes() + bytes);
            self.wait_for_store_reply().await?;
        }
        self.check_store()?;
        self.pipeline.push(request, Vec::new(), bytes);
        self.send_requests();
        Ok(())
    }

    fn send_requests(&mut self) {
        while let Some(request) = self.pipeline.next_request() {
            self.session.send(request);
        }
    }

    /// Replies to every command so far, except the gets.
    async fn finish_requests(&mut self) -> CommandResult {
        while !self.pipeline.is_idle() {
            self.wait_for_store_reply().await?;
        }
        self.stream.flush().await.map_err(|_| CommandError::Broken)
    }

    async fn wait_for_store_reply(&mut self) -> CommandResult {
        self.stream.flush().await.map_err(|_| CommandError::Broken)?;
        let reply = self.session.next().await;
        self.on_store_reply(reply)
    }

    fn on_store_reply(&mut self, reply: Checked<StoreReply>) -> CommandResult {
        match reply {
            Ok(StoreReply::GetDone { reader, result, charge }) => {
                self.stream.keep_until_sent(charge);
                self.on_get_done(reader, result);
            }
            Ok(StoreReply::Ordered(reply)) => self.complete_oldest(&reply),
            Err(_) if !self.pipeline.is_idle() => return Err(CommandError::Broken),
            Err(why) if self.waiting_gets > 0 => return Err(CommandError::Fatal(why)),
            // The client can still ask for the status.
            Err(why) => self.store_failure = Some(why),
        }
        Ok(())
    }

    fn on_get_done(&mut self, reader: u32, result: Checked<Vec<Delivery>>) {
        self.waiting_gets -= 1;
        let allowed = self.reauthorize_reader(reader, result.as_deref().unwrap_or_default());
        match allowed.and(result) {
            Ok(deliveries) => {
                for delivery in deliveries {
                    self.traffic.add(&delivery.message.content);
                    self.stream.push(&Reply::Delivery(delivery.into()));
                }
                self.stream.push(&Reply::GetDone(reader, None));
            }
            Err(refusal) => self.stream.push(&Reply::GetDone(reader, Some(refusal))),
        }
    }

    /// Sends the oldest request's reply, and then the replies that were held
    /// behind it.
    fn complete_oldest(&mut self, reply: &Reply) {
        let held = self.pipeline.complete().expect("each ordered reply has a request");
        self.held_reply_count -= held.len();
        for reply in std::iter::once(reply).chain(&held) {
            self.stream.push(reply);
        }
        self.send_requests();
    }

    /// Sends a reply that does not come from the store, after those that are still owed.
    fn reply(&mut self, reply: Reply) {
        match self.pipeline.grow_last_note(0) {
            Some(held) => {
                held.push(reply);
                self.held_reply_count += 1;
            }
            None => self.stream.push(&reply),
        }
    }
}
