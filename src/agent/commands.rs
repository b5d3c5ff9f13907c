//! Carrying out one client's commands.

use super::socket::Socket;
use super::storage::Session;
use super::{Shared, status, wall_clock};
use crate::message::text::{clipped, suggestion};
use crate::message::{Address, Content, Context, Id, Name, Reason, Refusal};
use crate::queue::{Event, Request};
use crate::store::Limit;
use crate::wire::command::{BATCH_BYTES, ChannelAction, Command, MAX_BATCH, Reply, VERSION};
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
    user: String,
    /// None until its hello.
    application: Option<String>,
    /// For the next put.
    contents: Vec<Content>,
    content_bytes: usize,
    /// The size of each put that is not yet answered.
    puts: VecDeque<usize>,
    acknowledgements: usize,
    reads: usize,
}

impl Client {
    pub fn new(shared: Arc<Shared>, user: String) -> Self {
        let (application, contents, content_bytes, puts, acknowledgements, reads) =
            Default::default();
        let session = shared.storage.session();
        Self {
            shared,
            session,
            user,
            application,
            contents,
            content_bytes,
            puts,
            acknowledgements,
            reads,
        }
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
            _ if self.application.is_none() => {
                return Err(Reason::BadRequest.because("the first command must be a hello"));
            }
            Command::Status => {
                return Ok(Some(Reply::Status(status::gather(&self.shared).await)));
            }
            Command::Channel { name, action } => {
                return self.operate(&name, action).await.map(|count| Some(Reply::Done(count)));
            }
            Command::Reload { dry_run } => {
                return self
                    .shared
                    .reload(&self.user, dry_run)
                    .await
                    .map(|done| Some(Reply::Reloaded(done)));
            }
            Command::Content(content) => return self.gather(content).map(|()| None),
            Command::Put { to, follows } => {
                Request::Put { contents: self.stamp(&to)?, to, follows }
            }
            Command::Get { queue, max, wait } => Request::Get { queue, limit: limit(max), wait },
            Command::Acknowledge(leases) => Request::Acknowledge(leases),
            Command::Browse { queue, max, cursor, only_in_doubt } => {
                Request::Browse { queue, limit: limit(max), cursor, only_in_doubt }
            }
        };
        self.shared.storage.failure().map_or(Ok(()), Err)?;
        match request {
            Request::Put { ref contents, .. } => self
                .puts
                .push_back(std::mem::take(&mut self.content_bytes) + contents.len() * OVERHEAD),
            Request::Acknowledge(_) => self.acknowledgements += 1,
            _ => self.reads += 1,
        }
        self.session.send(request);
        Ok(None)
    }

    fn replies(&mut self, event: Event) -> Result<Vec<Reply>, Refusal> {
        Ok(match event {
            Event::Stored { count, refusal } => {
                self.puts.pop_front();
                vec![Reply::Stored { count, refusal }]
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
        self.application = Some(clipped(application));
        Ok(Reply::Done(0))
    }

    fn gather(&mut self, content: Content) -> Result<(), Refusal> {
        if self.contents.len() >= MAX_BATCH || self.content_bytes >= BATCH_BYTES {
            return Err(Reason::BadRequest.because("the batch of one put is too large"));
        }
        self.content_bytes += content.encoded().len();
        self.contents.push(content);
        Ok(())
    }

    /// The context is the agent's word, not the client's.
    fn stamp(&mut self, to: &Address) -> Result<Vec<Content>, Refusal> {
        let context = Context {
            user: Some(self.user.clone()),
            application: self.application.clone(),
            put_time: Some(wall_clock()),
            ..Context::default()
        };
        // One call to the system for the whole batch.
        let mut random = vec![[0; 16]; self.contents.len()];
        getrandom::fill(random.as_flattened_mut())
            .map_err(|error| Reason::BadRequest.because(error.to_string()))?;
        let stamp = |(content, random): (Content, [u8; 16])| {
            let mut headers = content.headers();
            headers
                .id
                .get_or_insert(Id::Uuid(uuid::Builder::from_random_bytes(random).into_uuid()));
            (headers.context, headers.addressed_to) = (context.clone(), Some(to.clone()));
            Content::new(&headers, content.body()).map_err(Refusal::from)
        };
        self.contents.drain(..).zip(random).map(stamp).collect()
    }

    async fn operate(&self, name: &Name, action: ChannelAction) -> Result<u64, Refusal> {
        let current = self.shared.current();
        let Some(channel) = current.channel(name) else {
            let hint = suggestion(
                name.as_str(),
                current.channels.iter().map(|channel| channel.name.as_str()),
            );
            return Err(Reason::UnknownChannel
                .because(format!("{} has no channel {name}{hint}", self.shared.name)));
        };
        // Whoever has stopped it to add an exit must not have it start without.
        if action == ChannelAction::Start
            && channel.board.is_stopped()
            && super::changes::is_edited(&self.shared.path, channel.def()).await
        {
            return Err(Reason::BadRequest.because(format!(
                "the definition of {name} has changed in the file; run `xmitq reload` first, or undo the change"
            )));
        }
        let verb = match action {
            ChannelAction::Start => "start",
            ChannelAction::Stop => "stop",
            ChannelAction::Resolve(_) => "resolve",
        };
        tracing::info!("{name}: {verb} ordered by {}", self.user);
        channel.operate(action).await
    }
}
