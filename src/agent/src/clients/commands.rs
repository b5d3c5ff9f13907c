//! Carrying out one client's commands, and answering them in order.

use super::browse;
use super::caller::Caller;
use super::desk::Tally;
use super::puts::Gathering;
use super::readers::Readers;
use super::socket::Socket;
use crate::storage::{Session, out_of_turn};
use crate::{Shared, orders};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::Permission;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::admin::AdminRequest;
use xmitq_core::wire::command::{
    BATCH_BYTES, Browse, Command, Delivery, MAX_BATCH, MAX_READERS, ReadFrom, Reply, Stored,
};
use xmitq_manager::{Checked, Event, Request};
use xmitq_store::Limit;

/// A client is not read while this much of its work is waiting for the store.
const MAX_UNANSWERED: usize = 1024;
const MAX_UNANSWERED_BYTES: usize = 8 << 20;

pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) caller: Caller,
    pub(super) gathering: Gathering,
    pub(super) tally: Arc<Tally>,
    /// Is dropped before the socket, so that whoever sees that close finds the session over.
    session: Session,
    /// The store has been closed since the session began.
    lost: Option<Refusal>,
    socket: Socket,
    awaited: VecDeque<Awaited>,
    awaited_bytes: usize,
    /// Of the parts of a put that are answered.
    stored: Stored,
    readers: Readers,
    gets: usize,
}

/// A reply that is owed.
enum Awaited {
    /// It only waits for those before it.
    Ready(Reply),
    /// From the store, for a request of this size. A put in parts is answered at its last.
    Event { bytes: usize, is_last: bool },
}

/// Why a command is not carried out.
pub(super) enum Halt {
    Refused(Refusal),
    Closing(Refusal),
    /// The client has gone, or what has come of its commands is not known.
    Gone,
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        if refusal.reason == Reason::StoreUnavailable {
            Self::Closing(refusal)
        } else {
            Self::Refused(refusal)
        }
    }
}

pub(super) type Step<T = ()> = Result<T, Halt>;

impl Client {
    pub fn new(shared: Arc<Shared>, caller: Caller, socket: Socket, tally: Arc<Tally>) -> Self {
        let (gathering, lost, awaited, awaited_bytes, stored, readers, gets) = Default::default();
        let session = shared.storage.session();
        Self {
            shared,
            caller,
            gathering,
            tally,
            session,
            lost,
            socket,
            awaited,
            awaited_bytes,
            stored,
            readers,
            gets,
        }
    }

    /// Answers its hello, and goes on until it leaves or `dismissed` says why it must.
    pub async fn attend(mut self, dismissed: impl Future<Output = Refusal>) {
        let shared = self.shared.clone();
        let mut dismissed = std::pin::pin!(async {
            tokio::select! {
                () = shared.stopping() => Reason::StoreUnavailable.because(format!("agent {} is stopping", shared.name)),
                why = dismissed => why,
            }
        });
        let mut reloads = shared.current.subscribe();
        self.reply(Reply::Done(0));
        let last = loop {
            // Replies that are ready together share a write.
            if !self.session.has_event() && self.socket.flush().await.is_err() {
                return;
            }
            let has_room = self.has_room();
            let step = tokio::select! {
                biased;
                why = &mut dismissed => break Some(why),
                Ok(()) = reloads.changed() => {
                    self.readers.numbers().into_iter().for_each(|it| drop(self.check_reader(it, &[])));
                    Ok(())
                }
                event = self.session.next(), if self.lost.is_none() => self.hear(event),
                command = self.socket.next(), if has_room => match command {
                    Ok(Some(command)) => self.obey(command).await,
                    Ok(None) => break None,
                    Err(why) => break Some(why),
                },
            };
            match step {
                Ok(()) => {}
                Err(Halt::Refused(refusal)) => {
                    self.caller.log(&refusal);
                    self.reply(Reply::Refused(refusal));
                }
                Err(Halt::Closing(why)) => break Some(why),
                Err(Halt::Gone) => return drop(self.socket.flush().await),
            }
        };
        // So that the client knows of every change whether it was made.
        if let (Ok(()), Some(why)) = (self.catch_up().await, last) {
            drop(self.session);
            self.socket.close(why).await;
        }
    }

    fn has_room(&self) -> bool {
        self.awaited.len() < MAX_UNANSWERED
            && self.awaited_bytes < MAX_UNANSWERED_BYTES
            && self.gets < 2 * MAX_READERS
    }

    async fn obey(&mut self, command: Command) -> Step {
        let request = match command {
            Command::Hello(_) => {
                return Err(Halt::Closing(
                    Reason::BadRequest.because("a connection has one hello"),
                ));
            }
            Command::Content(message) => return self.gathering.add(message).map_err(Halt::Closing),
            Command::Put(options) => return self.put(*options).await,
            Command::Stage(options) => return self.stage(*options).await,
            Command::Commit(leases) => return self.commit(leases).await,
            Command::Open(reader, from) => return self.open(reader, from).await,
            Command::Get { reader, max, wait } => return self.get(reader, max, wait),
            Command::Browse(browse) => return self.browse(*browse).await,
            Command::Order(order) => return self.order(*order).await,
            Command::Release { leases, were_seen } => {
                Request::Release { leases, seen: were_seen.into() }
            }
            Command::Claim(reader) => Request::Claim(reader),
            Command::Close(reader) => {
                self.readers.close(reader);
                Request::CloseReader(reader)
            }
            Command::MakeTemporary => self
                .caller
                .check(&self.shared, Permission::Look)
                .map(|()| Request::MakeTemporary)?,
            Command::DeleteTemporary(name) => Request::DeleteTemporary(name),
        };
        self.post(request, 0, true).await
    }

    async fn order(&mut self, order: AdminRequest) -> Step {
        self.catch_up().await?;
        let deletes =
            matches!(order, AdminRequest::Unsubscribe { .. } | AdminRequest::DeleteRetained(_));
        if deletes {
            self.check_store()?;
        }
        match orders::obey(&self.shared, &self.caller, order).await {
            Ok(answer) => self.reply(Reply::Answer(answer.into())),
            // A refusal would tell a program that nothing has changed.
            Err(why) if deletes && why.reason == Reason::StoreUnavailable => {
                return Err(Halt::Gone);
            }
            Err(why) => return Err(Halt::Refused(why)),
        }
        Ok(())
    }

    /// If the user may no longer read, the reader is closed, and what it has just `got` goes back.
    fn check_reader(&mut self, reader: u32, got: &[Delivery]) -> Checked {
        let checked = self.readers.check(reader, |right| self.caller.check(&self.shared, right));
        checked.inspect_err(|refusal| {
            self.caller.log(refusal);
            let leases = got.iter().map(|delivery| delivery.n).collect();
            self.session.send(Request::Revoke { reader, leases })
        })
    }

    async fn open(&mut self, reader: u32, mut from: Box<ReadFrom>) -> Step {
        if let ReadFrom::Topic(asked) = &mut *from {
            asked.is_restricted = !self.caller.is_privileged();
        }
        self.readers.open(reader, &from, |right| self.caller.check(&self.shared, right))?;
        // The store may answer for a subscription after a later command.
        let is_in_order = matches!(*from, ReadFrom::Queue { .. });
        self.post(Request::Open { reader, from, user: self.caller.user.clone() }, 0, true).await?;
        if is_in_order { Ok(()) } else { self.catch_up().await }
    }

    fn get(&mut self, reader: u32, max: usize, wait: Duration) -> Step {
        self.check_store()?;
        match self.check_reader(reader, &[]) {
            Ok(()) => {
                self.gets += 1;
                // All that wait may be answered at once.
                let limit = Limit { messages: max.min(MAX_BATCH), bytes: BATCH_BYTES / self.gets };
                self.session.send(Request::Get { reader, limit, wait });
            }
            Err(refusal) => self.socket.push(&Reply::Got(reader, Some(refusal))),
        }
        Ok(())
    }

    async fn browse(&mut self, mut browse: Browse) -> Step {
        let request = browse::request(&self.shared, &self.caller, &browse)?;
        let page = browse::sift(&mut browse, self.ask(request).await?)?;
        let next = page.is_some().then_some(browse.cursor);
        self.deliver(page.unwrap_or_default());
        self.socket.push(&Reply::Browsed(next));
        Ok(())
    }

    fn check_store(&self) -> Step {
        self.lost
            .clone()
            .or_else(|| self.shared.storage.failure())
            .map_or(Ok(()), |why| Err(Halt::Closing(why)))
    }

    pub(super) async fn post(&mut self, request: Request, bytes: usize, is_last: bool) -> Step {
        while !self.has_room() {
            self.hear_next().await?;
        }
        self.check_store()?;
        self.session.send(request);
        self.awaited.push_back(Awaited::Event { bytes, is_last });
        self.awaited_bytes += bytes;
        Ok(())
    }

    /// For a request whose answer is not the client's reply.
    pub(super) async fn ask(&mut self, request: Request) -> Step<Event> {
        self.catch_up().await?;
        self.check_store()?;
        self.session.send(request);
        loop {
            match self.session.next().await? {
                got @ Event::Got(..) => self.hear(Ok(got))?,
                Event::Refused(refusal) => return Err(refusal.into()),
                event => return Ok(event),
            }
        }
    }

    /// Answers every command so far but the gets.
    async fn catch_up(&mut self) -> Step {
        while !self.awaited.is_empty() {
            self.hear_next().await?;
        }
        self.socket.flush().await.map_err(|_| Halt::Gone)
    }

    async fn hear_next(&mut self) -> Step {
        self.socket.flush().await.map_err(|_| Halt::Gone)?;
        let event = self.session.next().await;
        self.hear(event)
    }

    fn hear(&mut self, event: Checked<Event>) -> Step {
        let reply = match event {
            Err(_) if !self.awaited.is_empty() => return Err(Halt::Gone),
            Err(why) if self.gets > 0 => return Err(Halt::Closing(why)),
            // The status can still be asked for.
            Err(why) => {
                self.lost = Some(why);
                return Ok(());
            }
            Ok(Event::Got(reader, got)) => {
                self.gets = self.gets.saturating_sub(1);
                let got = self.check_reader(reader, got.as_deref().unwrap_or_default()).and(got);
                got.iter().flatten().for_each(|delivery| self.tally.add(&delivery.message.content));
                let refusal = got.map(|deliveries| self.deliver(deliveries)).err();
                self.socket.push(&Reply::Got(reader, refusal));
                return Ok(());
            }
            Ok(Event::Stored(part)) => Reply::Stored(part),
            Ok(Event::Done(count)) => Reply::Done(count),
            Ok(Event::Made(name)) => Reply::Made(name),
            Ok(Event::Refused(refusal)) => Reply::Refused(refusal),
            Ok(_) => Reply::Refused(out_of_turn()),
        };
        self.answer_first(reply);
        Ok(())
    }

    fn answer_first(&mut self, mut reply: Reply) {
        let Some(Awaited::Event { bytes, is_last }) = self.awaited.pop_front() else { return };
        self.awaited_bytes -= bytes;
        if let Reply::Stored(part) = &mut reply {
            self.stored.add(std::mem::take(part));
            if !is_last {
                return;
            }
            *part = std::mem::take(&mut self.stored);
        }
        self.socket.push(&reply);
        while let Some(Awaited::Ready(reply)) =
            self.awaited.pop_front_if(|next| matches!(next, Awaited::Ready(_)))
        {
            self.socket.push(&reply);
        }
    }

    fn reply(&mut self, reply: Reply) {
        if self.awaited.is_empty() {
            self.socket.push(&reply)
        } else {
            self.awaited.push_back(Awaited::Ready(reply))
        }
    }

    fn deliver(&mut self, deliveries: Vec<Delivery>) {
        deliveries
            .into_iter()
            .for_each(|delivery| self.socket.push(&Reply::Delivery(delivery.into())));
    }
}
