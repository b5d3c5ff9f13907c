//! One connection: a task that writes commands and reads replies, and the callers that wait for them.

use super::error::{Error, Result};
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::Chunks;
use xmitq_core::wire::command::{Command, Delivery, MAX_FRAME, Reply};
use xmitq_net::frames::{self, Frames};
use xmitq_net::transport::Stream;

/// Bytes of messages that are sent and not yet answered.
const WINDOW: usize = 16 << 20;
/// What a put takes of that, at the least.
const OVERHEAD: usize = 1024;
const LOST: &str = "the agent went away or closed its store; its log may say why";
const ABANDONED: &str = "the runtime of the connection has ended";

/// Waits for whatever is under the stream to end, and says why it has, if it knows.
pub type Parting = Pin<Box<dyn Future<Output = Option<String>> + Send>>;
pub type Batches = mpsc::UnboundedReceiver<Result<Vec<Delivery>>>;
/// With the messages that came before it.
pub type Answered = (Reply, Vec<Delivery>);

/// The connection closes when the last clone is dropped.
#[derive(Clone)]
pub struct Link(Arc<Handle>);

struct Handle(Arc<Shared>);

/// The task's share. Its runtime may drop it at any point, and no caller must then wait for ever.
struct Running(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    has_work: Notify,
    window: Arc<Semaphore>,
    is_over: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    unsent: Chunks,
    awaited: VecDeque<Awaited>,
    readers: BTreeMap<u32, mpsc::UnboundedSender<Result<Vec<Delivery>>>>,
    last_reader: u32,
    /// What each call fails with from now on.
    ended: Option<Error>,
}

struct Awaited {
    reply: oneshot::Sender<Result<Answered>>,
    /// Its effect would outlast the connection.
    lasts: bool,
    _room: Option<OwnedSemaphorePermit>,
}

/// The reply to a command that is on its way, whether or not this is awaited.
pub struct Pending {
    reply: oneshot::Receiver<Result<Answered>>,
    _link: Link,
}

impl Future for Pending {
    type Output = Result<Answered>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let dropped = || Err(Error::Unknown(ABANDONED.into()));
        Poll::Ready(ready!(Pin::new(&mut self.reply).poll(context)).unwrap_or_else(|_| dropped()))
    }
}

impl Link {
    pub fn open(stream: Box<dyn Stream>, parting: Parting) -> Self {
        let (state, has_work, is_over) = Default::default();
        let shared =
            Arc::new(Shared { state, has_work, is_over, window: Semaphore::new(WINDOW).into() });
        let running = Running(shared.clone());
        tokio::spawn(async move { running.0.run(stream, parting).await });
        Self(Arc::new(Handle(shared)))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Only the last command may be one that has a reply, and it must be.
    pub fn ask(&self, commands: impl IntoIterator<Item = Command>) -> Pending {
        self.ask_within(None, commands)
    }

    pub fn ask_within(
        &self,
        room: Option<OwnedSemaphorePermit>,
        commands: impl IntoIterator<Item = Command>,
    ) -> Pending {
        Pending { reply: self.0.0.ask(room, commands), _link: self.clone() }
    }

    /// Waits until messages of this size may be sent.
    pub async fn room(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0.0.window.clone().acquire_many_owned((bytes + OVERHEAD).min(WINDOW) as u32).await.ok()
    }

    /// For a get. It fails only if the connection has ended.
    pub fn tell(&self, command: &Command) -> Result<()> {
        let mut state = self.0.0.state();
        state.ended.clone().map_or(Ok(()), Err)?;
        command.encode(&mut state.unsent);
        self.0.0.has_work.notify_one();
        Ok(())
    }

    /// A number for a reader, and what its gets are answered with.
    pub fn add_reader(&self) -> (u32, Batches) {
        let (mut state, (sender, batches)) = (self.0.0.state(), mpsc::unbounded_channel());
        let mut number = state.last_reader.wrapping_add(1);
        while state.readers.contains_key(&number) {
            number = number.wrapping_add(1);
        }
        state.last_reader = number;
        state.readers.insert(number, sender);
        (number, batches)
    }

    pub fn remove_reader(&self, number: u32) {
        self.0.0.state().readers.remove(&number);
    }

    /// For messages that the program has not seen.
    pub fn give_back(&self, unseen: impl IntoIterator<Item = Delivery>) {
        self.0.0.give_back(unseen);
    }

    /// Commands that have been given are still sent, and answered.
    pub fn close(&self) {
        self.0.0.close();
    }

    /// Waits for the connection to end, and returns why it has.
    pub async fn ended(&self) -> Error {
        let _ = self.0.0.is_over.subscribe().wait_for(|&is_over| is_over).await;
        self.0.0.state().ended.clone().unwrap_or(Error::Disconnected(LOST.into()))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.end(Err(ABANDONED.into()));
        self.0.is_over.send_replace(true);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(
        &self,
        room: Option<OwnedSemaphorePermit>,
        commands: impl IntoIterator<Item = Command>,
    ) -> oneshot::Receiver<Result<Answered>> {
        let (mut state, (reply, answer)) = (self.state(), oneshot::channel());
        if let Some(error) = &state.ended {
            let _ = reply.send(Err(error.clone()));
            return answer;
        }
        let mut lasts = false;
        for command in commands {
            lasts = command.may_outlast_connection();
            command.encode(&mut state.unsent);
        }
        state.awaited.push_back(Awaited { reply, lasts, _room: room });
        self.has_work.notify_one();
        answer
    }

    fn give_back(&self, unseen: impl IntoIterator<Item = Delivery>) {
        let leases: Vec<_> = unseen.into_iter().map(|delivery| delivery.n).collect();
        if !leases.is_empty() {
            drop(self.ask(None, [Command::Release { leases, were_seen: false }]));
        }
    }

    fn close(&self) {
        self.state().ended.get_or_insert(Error::Disconnected("the client has been closed".into()));
        self.has_work.notify_one();
    }

    async fn run(&self, stream: Box<dyn Stream>, parting: Parting) {
        let (heard, said) = tokio::io::split(stream);
        let closing = tokio::select! {
            closing = self.read(heard) => closing,
            never = self.write(said) => match never {},
        };
        let cause = parting.await;
        self.end(closing.map_err(|garbled| garbled.or(cause).unwrap_or(LOST.into())));
    }

    /// If a write fails, the reading ends too, and may first find out why.
    async fn write(&self, mut to: impl AsyncWrite + Unpin) -> std::convert::Infallible {
        loop {
            self.has_work.notified().await;
            let (unsent, is_last) = {
                let mut state = self.state();
                (std::mem::take(&mut state.unsent), state.ended.is_some())
            };
            if frames::write(unsent, &mut to, None).await.is_err() || is_last {
                let _ = to.shutdown().await;
                return std::future::pending().await;
            }
        }
    }

    /// Returns why the agent has closed the connection. The error is for any other end.
    async fn read(
        &self,
        mut from: impl AsyncRead + Unpin,
    ) -> std::result::Result<Refusal, Option<String>> {
        let (mut frames, mut deliveries) = (Frames::new(MAX_FRAME), Vec::new());
        let garbled = || Some(Error::garbled().to_string());
        loop {
            let raw = frames.next(&mut from).await.map_err(|_| garbled())?.ok_or(None)?;
            let answer = match Reply::decode(&raw).map_err(|_| garbled())? {
                Reply::Closing(why) => return Ok(why),
                Reply::Delivery(delivery) => {
                    deliveries.push(*delivery);
                    continue;
                }
                Reply::Got(reader, refusal) => {
                    self.hand_over(
                        reader,
                        refusal.map_or(Ok(std::mem::take(&mut deliveries)), |why| {
                            Err(Error::refused(why))
                        }),
                    );
                    continue;
                }
                Reply::Refused(refusal) => Err(Error::refused(refusal)),
                reply => Ok((reply, std::mem::take(&mut deliveries))),
            };
            let awaited = self.state().awaited.pop_front().ok_or_else(garbled)?;
            // Nobody need be waiting for it.
            let _ = awaited.reply.send(answer);
        }
    }

    fn hand_over(&self, reader: u32, got: Result<Vec<Delivery>>) {
        let unwanted = match self.state().readers.get(&reader) {
            Some(reader) => reader.send(got).err().map(|unsent| unsent.0),
            None => Some(got),
        };
        self.give_back(unwanted.into_iter().flatten().flatten());
    }

    fn end(&self, closing: std::result::Result<Refusal, String>) {
        let (error, if_lasting) = match closing {
            Ok(why) if matches!(why.reason, Reason::StoreUnavailable | Reason::ChannelDown) => {
                (Error::Disconnected(why.to_string()), None)
            }
            Ok(why) => (Error::refused(why), None),
            Err(why) => (Error::Disconnected(why.clone()), Some(Error::Unknown(why))),
        };
        let mut state = self.state();
        let error = state.ended.get_or_insert(error).clone();
        for Awaited { reply, lasts, .. } in state.awaited.drain(..) {
            let _ = reply.send(Err(if_lasting.clone().filter(|_| lasts).unwrap_or(error.clone())));
        }
        for (_, reader) in std::mem::take(&mut state.readers) {
            let _ = reader.send(Err(error.clone()));
        }
        state.unsent = Chunks::default();
    }
}
