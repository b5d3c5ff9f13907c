//! Replaces one record of a store with any bytes. The queue manager must refuse that store or work
//! with it.

use crate::{
    Arrival, ChannelEvent, ClientRequest, Disposal, IncomingChannel, Manager, Now, OperatorRequest,
    ReceiverEvent, ReceiverRequest, Reply, Request, SenderEvent, SenderRequest, SessionId,
};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use xmitq_core::config::{ChannelDef, Config};
use xmitq_core::message::{Content, Headers, StoreId, TopicPattern};
use xmitq_core::wire::admin::{Inhibits, Resolution};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, ReadFrom, Subscribe};
use xmitq_store::simulated::{Disk, Image, SimulatedStore};
use xmitq_store::{Limit, Result, StoreError};

/// The first channel sends to A, and the second receives from it.
pub static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let text = "name = 'B'\nlisten = 'h:1'\n\
        queue = [{ name = 'IN', max_depth = 4 }, { name = 'A', type = 'transmission' }]\n\
        channel = [{ name = 'C', type = 'server', partner = 'A', tls = false },\
                   { name = 'C2', type = 'receiver', partner = 'A', tls = false, allow_queues = ['*@*'] }]";
    Config::parse(text).unwrap().into()
});

pub fn channel(sends: bool) -> Arc<ChannelDef> {
    CONFIG.channels.known[usize::from(!sends)].clone()
}

/// Agent B, with ids that are the same each time.
pub struct Rig {
    pub now: Now,
    disk: Disk,
    store: SimulatedStore,
    manager: Manager,
}

impl Rig {
    /// Makes an agent that holds three messages for A.
    pub fn loaded() -> Self {
        let mut rig = Self::open(Image::empty(StoreId([1; 16]))).unwrap();
        for key in 0..3 {
            rig.put(key).unwrap();
        }
        rig
    }

    fn open(image: Image) -> Option<Self> {
        let mut last = image.records.len() as u8;
        let disk = Disk::new(image);
        let random = Box::new(move || {
            last = last.wrapping_add(1);
            [last; 16]
        });
        let mut store = disk.open();
        let now = Now { instant: Instant::now(), wall: 1 << 40 };
        let (manager, _) = Manager::open(&mut store, &CONFIG.queues, random, now).ok()?;
        Some(Self { now, disk, store, manager })
    }

    /// Runs until nothing more is due.
    pub fn ask(&mut self, session: u64, request: impl Into<Request>) -> Result<Vec<ChannelEvent>> {
        self.ask_all(session, vec![request.into()])
    }

    /// Like [`Rig::ask`], with all the requests in one turn.
    pub fn ask_all(&mut self, session: u64, requests: Vec<Request>) -> Result<Vec<ChannelEvent>> {
        let Self { store, manager, now, .. } = self;
        let mut events = Vec::new();
        for request in requests {
            manager.handle(store, SessionId(session), request, *now)?;
        }
        for _ in 0..100 {
            manager.commit(store, *now)?;
            manager.serve(store, *now)?;
            manager.deliver(|_, event| events.push(event));
            if manager.deadline(now.instant) != Some(now.instant) {
                return Ok(events);
            }
        }
        panic!("the queue manager never becomes idle")
    }

    fn put(&mut self, key: u8) -> Result<()> {
        let content =
            Content::new(&Headers { persistent: true, ..Headers::default() }, b"hi").unwrap();
        let options = PutOptions { to: vec!["IN@A".parse().unwrap()], ..PutOptions::default() };
        let message =
            NewMessage { content, dedupe: Some(Dedupe::new(key.to_string().parse().unwrap())) };
        self.ask(0, ClientRequest::Put { options, messages: vec![message], reply: Reply::ignore() })
            .map(drop)
    }

    /// Makes a durable subscription, and a retained publication for it.
    fn publish(&mut self) -> Result<()> {
        let all = Subscribe::from("#".parse::<TopicPattern>().unwrap());
        let from =
            ReadFrom::Topic(Subscribe { name: Some("s".into()), durable: true, ..all }).into();
        self.ask(
            3,
            ClientRequest::OpenReader {
                reader: 0,
                from,
                user: String::new(),
                reply: Reply::ignore(),
            },
        )?;
        let headers = Headers { persistent: true, topic: "t".parse().ok(), ..Headers::default() };
        let options =
            PutOptions { topic: headers.topic.clone(), retain: true, ..PutOptions::default() };
        self.ask(
            3,
            ClientRequest::Put {
                options,
                messages: vec![Content::new(&headers, b"").unwrap().into()],
                reply: Reply::ignore(),
            },
        )
        .map(drop)
    }

    /// Has B send to itself, which writes and reads every kind of record.
    fn exercise(&mut self) -> Result<()> {
        self.put(0)?;
        self.put(9)?;
        self.publish()?;
        let source = IncomingChannel { def: channel(false), user: None };
        let mut events = self.ask(1, SenderRequest::Open(channel(true)))?;
        while let Some(event) = events.pop() {
            events = match event {
                ChannelEvent::Sender(SenderEvent::Opened(resync)) => {
                    self.ask(2, ReceiverRequest::Open { source: source.clone(), resync })?
                }
                ChannelEvent::Receiver(ReceiverEvent::Marks(marks)) => {
                    self.ask(1, SenderRequest::Resynchronise(marks))?
                }
                ChannelEvent::Sender(SenderEvent::Resynchronised { .. }) => self.ask(
                    1,
                    SenderRequest::Fetch {
                        limit: Limit { messages: 2, bytes: 1000 },
                        min_priority: xmitq_core::message::Priority::LOWEST,
                    },
                )?,
                ChannelEvent::Sender(SenderEvent::Fetched(transfers)) => {
                    let lanes: Vec<_> =
                        transfers.iter().map(|sent| (sent.lane(), sent.position.n)).collect();
                    self.ask(1, SenderRequest::Sent(lanes.clone()))?;
                    self.ask(1, SenderRequest::Confirmed(lanes[..1].into()))?;
                    let arrive = |transfer| Arrival {
                        transfer,
                        disposal: Disposal::Deliver,
                        as_arrived: None,
                    };
                    let arrivals = transfers.into_iter().map(arrive).collect();
                    self.ask(2, ReceiverRequest::Settle { arrivals, divert: true })?
                }
                ChannelEvent::Sender(_) | ChannelEvent::Receiver(_) => continue,
            };
        }
        self.now.instant += Duration::from_secs(1);
        self.ask(1, Request::Close)?;
        let commands = [
            OperatorRequest::SetStopped {
                channel: channel(true).key(),
                stopped: true,
                reply: Reply::ignore(),
            },
            OperatorRequest::Resolve {
                user: "operator".into(),
                queue: "A".parse().unwrap(),
                resolution: Resolution::Resend,
                reply: Reply::ignore(),
            },
            OperatorRequest::Inhibit {
                queue: "IN".parse().unwrap(),
                which: Inhibits { puts: true, gets: true },
                inhibited: true,
                reply: Reply::ignore(),
            },
            OperatorRequest::Summary { reply: Reply::ignore() },
        ];
        for command in commands {
            self.ask(1, command)?;
        }
        Ok(())
    }
}

static EXERCISED_IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let mut rig = Rig::loaded();
    rig.exercise().unwrap();
    rig.disk.image()
});

/// The first byte chooses the record, and the rest is its value.
pub fn check(input: &[u8]) {
    let Some((&which, value)) = input.split_first() else { return };
    let mut image = EXERCISED_IMAGE.clone();
    let Some(record) = image.records.values_mut().nth(which.into()) else { return };
    *record = value.to_vec().into();
    if let Some(Err(error)) = Rig::open(image).map(|mut rig| rig.exercise()) {
        assert!(matches!(error, StoreError::Damaged(_)), "{error}");
    }
}

pub fn specimens() -> Vec<Vec<u8>> {
    EXERCISED_IMAGE
        .records
        .values()
        .zip(0..)
        .map(|(value, which)| [&[which], &value[..]].concat())
        .collect()
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
