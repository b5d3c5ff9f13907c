//! The delivery rules on a real store, with each crash placed between two chosen commits.

use super::*;
use crate::queue_set::DISK_RESERVE;
use crate::watched_store::WatchedStore;
use proptest::prelude::*;
use std::time::{Duration, Instant};
use xmitq_core::config::Config;
use xmitq_core::message::{
    Address, Content, Headers, Lane, Name, Priority, Reason, Refusal, StoreId,
};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, ReadFrom, Stored};
use xmitq_core::wire::{Mark, Marks, ResyncRequest, Transfer};
use xmitq_store::{Batch, Change, Entry, Limit, Span, Store};
use xmitq_store_backends::DataDir;

const CLIENT: SessionId = SessionId(1);
const CHANNEL: SessionId = SessionId(2);
const OTHER: SessionId = SessionId(3);

struct Node {
    open: Option<(WatchedStore, Manager)>,
    dir: DataDir,
    _temporary: tempfile::TempDir,
    /// The time stands still, so that a lazy change is committed only along with another.
    now: Now,
    last_reader: u32,
}

/// The first channel sends, and the second receives.
pub fn config() -> Config {
    let text = "name = 'B'\nlisten = 'h:1'\ndedupe_window = '60s'\n\
        queue = [{ name = 'IN' }, { name = 'X', type = 'transmission' }]\n\
        channel = [{ name = 'C', type = 'server', partner = 'X', tls = false },\
                   { name = 'D', type = 'receiver', partner = 'A', tls = false }]";
    Config::parse(text).unwrap()
}

fn open_sender() -> SenderRequest {
    SenderRequest::Open(config().channels.known.remove(0))
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Every message here is persistent, so no reply may depend on what a power cut could undo.
fn deliver(store: &WatchedStore, manager: &mut Manager, events: &mut Vec<ChannelEvent>) -> usize {
    let answers = manager.deliver(|_, event| events.push(event));
    assert!(answers == 0 || !store.unsynced, "{answers} answers, with {events:?}");
    answers
}

impl Node {
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let dir = DataDir::lock(temporary.path()).unwrap();
        let now = Now { instant: Instant::now(), wall: 0 };
        let mut node = Self { open: None, dir, _temporary: temporary, now, last_reader: 0 };
        node.crash();
        node
    }

    /// Loses whatever is staged.
    fn crash(&mut self) {
        let config = config();
        self.open = None;
        let mut store = WatchedStore::open(&self.dir);
        let random = Box::new(|| uuid::Uuid::new_v4().into_bytes());
        let (manager, _) = Manager::open(&mut store, &config.queues, random, self.now).unwrap();
        self.open = Some((store, manager));
    }

    /// Handles the request without a commit, and returns how many replies have left.
    fn stage(&mut self, session: SessionId, request: impl Into<Request>) -> usize {
        let (store, manager) = self.open.as_mut().unwrap();
        manager.handle(store, session, request.into(), self.now).unwrap();
        deliver(store, manager, &mut Vec::new())
    }

    /// Takes turns until nothing more is due, and returns the last event for a channel.
    fn turn(&mut self, session: SessionId, request: impl Into<Request>) -> Option<ChannelEvent> {
        let (store, manager) = self.open.as_mut().unwrap();
        let mut events = Vec::new();
        manager.handle(store, session, request.into(), self.now).unwrap();
        deliver(store, manager, &mut events);
        loop {
            manager.commit(store, self.now).unwrap();
            manager.serve(store, self.now).unwrap();
            deliver(store, manager, &mut events);
            if manager.deadline(self.now.instant) != Some(self.now.instant) {
                return events.pop();
            }
        }
    }

    fn ask<T: Send + 'static, R: Into<Request>>(
        &mut self,
        session: SessionId,
        request: impl FnOnce(Reply<T>) -> R,
    ) -> Checked<T> {
        let (sender, receiver) = std::sync::mpsc::channel();
        self.turn(session, request(Reply::new(move |result| sender.send(result).unwrap())));
        receiver.try_recv().unwrap()
    }

    fn ask_as_sender(&mut self, session: SessionId, request: SenderRequest) -> SenderEvent {
        let Some(ChannelEvent::Sender(event)) = self.turn(session, request) else { panic!() };
        event
    }

    fn ask_as_receiver(&mut self, session: SessionId, request: ReceiverRequest) -> ReceiverEvent {
        let Some(ChannelEvent::Receiver(event)) = self.turn(session, request) else { panic!() };
        event
    }

    fn acknowledge(&mut self, session: SessionId, lease: u64) -> Checked<u64> {
        self.ask(session, |reply| ClientRequest::acknowledge(vec![lease], reply))
    }

    fn put(&mut self, to: &str, priority: u64, body: u8) {
        let stored = self.ask(CLIENT, |reply| put(to, priority, body, reply));
        assert!(matches!(stored, Ok(Stored { count: 1, refusal: None, .. })));
    }

    /// Returns the lease and the one-byte body of each message.
    fn get(&mut self, session: SessionId, messages: usize) -> Vec<(u64, u8)> {
        self.last_reader += 1;
        let reader = self.last_reader;
        let limit = Limit { messages, bytes: 1 << 20 };
        let from = ReadFrom::from(Address::from(name("IN"))).into();
        self.ask(session, |reply| ClientRequest::OpenReader {
            reader,
            from,
            user: String::new(),
            reply,
        })
        .unwrap();
        let got = self
            .ask(session, |reply| ClientRequest::Get { reader, limit, wait: Duration::ZERO, reply })
            .unwrap();
        got.iter().map(|delivery| (delivery.n, delivery.message.content.body()[0])).collect()
    }

    fn summary(&mut self) -> Summary {
        self.ask(CLIENT, |reply| OperatorRequest::Summary { reply }).unwrap()
    }

    fn in_doubt(&mut self) -> u64 {
        self.summary().in_doubt[&name("X")]
    }

    fn resync_request(&mut self) -> ResyncRequest {
        let SenderEvent::Opened(resync_request) = self.ask_as_sender(CHANNEL, open_sender()) else {
            panic!()
        };
        resync_request
    }

    fn connect(&mut self, receiver: &mut Node) {
        let ReceiverEvent::Marks(marks) =
            receiver.ask_as_receiver(CHANNEL, open_receiver(self.resync_request()))
        else {
            panic!()
        };
        assert!(matches!(
            self.ask_as_sender(CHANNEL, SenderRequest::Resynchronise(marks)),
            SenderEvent::Resynchronised { .. }
        ));
    }

    /// Fetches messages and notes them as sent. Returns none if the fetch would wait.
    fn send(&mut self, messages: usize) -> Vec<Transfer> {
        if !self.open.as_ref().unwrap().1.queue("X").has_unread_from(Priority::LOWEST) {
            return Vec::new();
        }
        let Some(ChannelEvent::Sender(SenderEvent::Fetched(transfers))) = self.turn(
            CHANNEL,
            SenderRequest::Fetch {
                limit: Limit { messages, bytes: 1 << 20 },
                min_priority: Priority::LOWEST,
            },
        ) else {
            self.open.as_mut().unwrap().1.cancel_fetches();
            return Vec::new();
        };
        self.stage(CHANNEL, SenderRequest::Sent(places(&transfers)));
        transfers
    }
}

fn put(to: &str, priority: u64, body: u8, reply: Reply<Stored>) -> ClientRequest {
    let headers =
        Headers { priority: priority.try_into().unwrap(), persistent: true, ..Headers::default() };
    let options = PutOptions { to: vec![to.parse().unwrap()], ..PutOptions::default() };
    ClientRequest::Put {
        options,
        messages: vec![Content::new(&headers, &[body]).unwrap().into()],
        reply,
    }
}

fn open_receiver(resync: ResyncRequest) -> ReceiverRequest {
    ReceiverRequest::Open {
        source: IncomingChannel { def: config().channels.known.remove(1), user: None },
        resync,
    }
}

fn settle(transfers: &[Transfer]) -> ReceiverRequest {
    let arrive = |transfer: &Transfer| {
        let mut transfer = transfer.clone();
        transfer.message.envelope.destination = Some(name("IN").into());
        Arrival { transfer, disposal: Disposal::Deliver, as_arrived: None }
    };
    ReceiverRequest::Settle { arrivals: transfers.iter().map(arrive).collect(), divert: true }
}

fn places(transfers: &[Transfer]) -> Vec<(Lane, u64)> {
    transfers.iter().map(|transfer| (transfer.lane(), transfer.position.n)).collect()
}

fn bodies(got: Vec<(u64, u8)>) -> Vec<u8> {
    got.into_iter().map(|(_, body)| body).collect()
}

/// A sender with messages 1 to 3, connected to a receiver.
fn loaded() -> (Node, Node) {
    let mut sender = Node::new();
    let mut receiver = Node::new();
    for body in 1..=3 {
        sender.put("IN@X", 4, body);
    }
    sender.connect(&mut receiver);
    (sender, receiver)
}

#[test]
fn no_answer_leaves_before_its_commit() {
    let (mut sender, mut receiver) = loaded();
    assert_eq!(receiver.stage(CHANNEL, settle(&sender.send(3))), 0);
    assert_eq!(receiver.stage(CLIENT, put("IN", 4, 9, Reply::ignore())), 0);
    receiver.crash();
    assert_eq!(receiver.get(CLIENT, 9), []);
}

#[test]
fn a_replaced_session_settles_nothing_more_and_its_staged_work_is_in_the_marks() {
    let (mut sender, mut receiver) = loaded();
    let transfers = sender.send(3);
    receiver.stage(CHANNEL, settle(&transfers[..2]));
    sender.turn(CHANNEL, Request::Close);
    let ReceiverEvent::Marks(Marks { marks, .. }) =
        receiver.ask_as_receiver(OTHER, open_receiver(sender.resync_request()))
    else {
        panic!()
    };
    assert_eq!(
        marks.iter().map(|mark: &Mark| mark.position).collect::<Vec<_>>(),
        [transfers[1].position]
    );
    assert!(matches!(
        receiver.ask_as_receiver(CHANNEL, settle(&transfers[2..])),
        ReceiverEvent::Replaced
    ));
    assert!(
        matches!(receiver.ask_as_receiver(OTHER, settle(&transfers[1..])), ReceiverEvent::Refused(why) if why.reason == Reason::AlreadyDelivered)
    );
    assert_eq!(bodies(receiver.get(CLIENT, 9)), [1, 2]);
}

#[test]
fn doubt_covers_what_may_have_been_sent_and_no_more() {
    let (mut sender, mut receiver) = loaded();
    sender.send(1);
    assert_eq!(sender.in_doubt(), 1);
    sender.turn(CHANNEL, Request::Close);
    assert_eq!(sender.in_doubt(), 1, "an orderly end pulls the horizon back");
    sender.connect(&mut receiver);
    sender.send(2);
    sender.crash();
    sender.put("IN@X", 4, 4);
    assert_eq!(sender.in_doubt(), 3, "after a crash, all within the horizon");
    sender.resync_request();
    let another = sender.ask_as_sender(
        CHANNEL,
        SenderRequest::Resynchronise(Marks {
            store: StoreId([7; 16]),
            marks: Vec::new(),
            opening: None,
            settled: None,
        }),
    );
    assert!(matches!(another, SenderEvent::Refused(why) if why.reason == Reason::InDoubt));
    sender.turn(CHANNEL, Request::Close);
    assert_eq!(sender.in_doubt(), 3, "a connection that did not resynchronise clears no doubt");
}

#[test]
fn a_mark_that_a_partner_repeats_removes_its_messages_once() {
    let (mut sender, mut receiver) = loaded();
    receiver.turn(CHANNEL, settle(&sender.send(1)));
    sender.turn(CHANNEL, Request::Close);
    let ReceiverEvent::Marks(mut marks) =
        receiver.ask_as_receiver(OTHER, open_receiver(sender.resync_request()))
    else {
        panic!()
    };
    marks.marks = marks.marks.repeat(3);
    sender.ask_as_sender(CHANNEL, SenderRequest::Resynchronise(marks));
    assert_eq!(sender.depth("X"), 2);
    assert_eq!(sender.send(9).len(), 2);
}

#[test]
fn a_message_that_is_stored_in_the_wrong_lane_is_set_aside_as_damaged() {
    let mut sender = Node::new();
    sender.put("IN@X", 4, 1);
    let (store, manager) = sender.open.as_mut().unwrap();
    let queue = manager.queue("X");
    let right = queue.key(Lane::persistent(4.try_into().unwrap()));
    let wrong = queue.key(Lane::persistent(5.try_into().unwrap()));
    let limit = Limit { messages: 1, bytes: 1 << 20 };
    let entry = store.entries(right, Span::after(0), limit).unwrap().entries.remove(0);
    let Entry { n, envelope, content, .. } = entry;
    let changes = vec![Change::Remove { lane: right, span: Span::only(n) }];
    store.commit(&Batch { contents: Vec::new(), changes, sync: true }).unwrap();
    let changes = vec![Change::Add {
        lane: wrong,
        n,
        arrived: 0,
        expiry: None,
        tag: None,
        envelope,
        content: 0,
    }];
    store.commit(&Batch { contents: vec![content], changes, sync: true }).unwrap();
    sender.crash();

    sender.connect(&mut Node::new());
    assert_eq!(sender.send(9), []);
    assert_eq!(sender.depth("X"), 0);
    assert_eq!(sender.depth(config().queues.set_aside_queue.as_str()), 1);
}

#[test]
fn one_channel_at_a_time_reads_a_transmission_queue() {
    let second = loaded().0.ask_as_sender(OTHER, open_sender());
    assert!(matches!(second, SenderEvent::Refused(why) if why.reason == Reason::InUse));
}

#[test]
fn leases_hide_messages_and_return_them_to_their_places() {
    let mut node = Node::new();
    for body in 1..=5 {
        node.put("IN", 4, body);
    }
    let first = node.get(CLIENT, 2);
    let second = node.get(OTHER, 2);
    assert!(node.acknowledge(OTHER, first[0].0).is_err());
    node.acknowledge(OTHER, second[1].0).unwrap();
    node.turn(CLIENT, Request::Close);
    assert_eq!(bodies(node.get(CLIENT, 9)), [1, 2, 5]);
    node.crash();
    assert_eq!(bodies(node.get(CLIENT, 9)), [1, 2, 3, 5]);
}

#[test]
fn a_nearly_full_disk_refuses_puts_and_arrivals_but_not_gets() {
    let (mut sender, mut receiver) = loaded();
    receiver.put("IN", 4, 9);
    receiver.open.as_mut().unwrap().0.free_space = DISK_RESERVE - 1;
    receiver.now.instant += Duration::from_secs(1);
    let full = |refusal: Option<Refusal>| refusal.unwrap().reason == Reason::DiskFull;
    let Ok(Stored { count: 0, refusal, .. }) = receiver.ask(CLIENT, |reply| put("IN", 4, 8, reply))
    else {
        panic!()
    };
    let ReceiverEvent::Settled(Settled { count: 0, failure, .. }) =
        receiver.ask_as_receiver(CHANNEL, settle(&sender.send(3)))
    else {
        panic!()
    };
    assert!(full(refusal) && full(failure));
    let lease = receiver.get(CLIENT, 9)[0].0;
    assert!(matches!(receiver.acknowledge(CLIENT, lease), Ok(1)));
}

impl Node {
    fn wait(&mut self, seconds: u64) {
        self.now.instant += Duration::from_secs(seconds);
        self.now.wall += seconds * 1000;
        self.turn(OTHER, Request::Close);
    }

    fn put_with(
        &mut self,
        to: &str,
        change: impl FnOnce(&mut PutOptions, &mut NewMessage),
    ) -> Stored {
        let request = |reply| {
            let ClientRequest::Put { mut options, mut messages, reply } = put(to, 4, 0, reply)
            else {
                panic!()
            };
            change(&mut options, &mut messages[0]);
            ClientRequest::Put { options, messages, reply }
        };
        self.ask(CLIENT, request).unwrap()
    }

    fn depth(&mut self, queue: &str) -> u64 {
        self.summary().queues.iter().find(|row| row.name == queue).unwrap().depth
    }
}

fn for_ten_seconds(options: &mut PutOptions, _: &mut NewMessage) {
    options.expiry = Some(Duration::from_secs(10));
}

#[test]
fn a_message_in_doubt_outlives_its_expiry_until_the_marks_are_known() {
    let mut sender = Node::new();
    let mut receiver = Node::new();
    for _ in 0..3 {
        sender.put_with("IN@X", for_ten_seconds);
    }
    sender.connect(&mut receiver);
    let sent = sender.send(2);
    receiver.ask_as_receiver(CHANNEL, settle(&sent[..1]));
    sender.turn(CHANNEL, Request::Close);
    sender.wait(11);
    assert_eq!((sender.depth("X"), sender.in_doubt()), (2, 2));
    sender.connect(&mut receiver);
    assert_eq!((sender.depth("X"), receiver.depth("IN")), (0, 1));
}

#[test]
fn expiry_holds_on_arrival_and_after_a_restart_and_spares_a_lease() {
    let mut sender = Node::new();
    let mut receiver = Node::new();
    sender.put_with("IN@X", for_ten_seconds);
    sender.connect(&mut receiver);
    for _ in 0..2 {
        receiver.put_with("IN", for_ten_seconds);
    }
    receiver.crash();
    sender.turn(CHANNEL, Request::Close);
    sender.connect(&mut receiver);
    assert_eq!(receiver.get(CLIENT, 1).len(), 1);
    receiver.wait(11);
    let ReceiverEvent::Settled(settled) =
        receiver.ask_as_receiver(CHANNEL, settle(&sender.send(1)))
    else {
        panic!()
    };
    assert!(matches!(settled.undelivered[..], [Undelivered::Dropped(_)]));
    assert_eq!(receiver.depth("IN"), 1);
    receiver.turn(CLIENT, Request::Close);
    assert_eq!((receiver.depth("IN"), receiver.depth("DLQ")), (0, 0));
}

#[test]
fn a_dedupe_key_lasts_while_its_message_waits_and_for_the_window_after() {
    let mut node = Node::new();
    let is_new = |node: &mut Node, to| {
        node.put_with(to, |_, message| message.dedupe = Some(Dedupe::new("k".parse().unwrap())))
            .repeated
            == 0
    };
    assert!(is_new(&mut node, "IN") && is_new(&mut node, "IN@X") && !is_new(&mut node, "IN@B"));
    for _ in 0..3 {
        node.wait(600);
    }
    node.crash();
    assert!(!is_new(&mut node, "IN"));
    let lease = node.get(CLIENT, 9)[0].0;
    node.acknowledge(CLIENT, lease).unwrap();
    node.wait(1);
    node.wait(59);
    node.crash();
    assert!(!is_new(&mut node, "IN"));
    node.wait(2);
    assert!(is_new(&mut node, "IN") && !is_new(&mut node, "IN@X"));
}

#[test]
fn a_clock_that_jumps_does_not_change_the_life_of_a_dedupe_key() {
    const DAY: i64 = 86_400_000;
    for (before, after) in [(&[][..], DAY), (&[-DAY], DAY), (&[DAY, -DAY], 0)] {
        let mut node = Node::new();
        let is_new = |node: &mut Node| {
            node.put_with("IN", |_, message| {
                message.dedupe = Some(Dedupe::new("k".parse().unwrap()))
            })
            .repeated
                == 0
        };
        node.wait(200_000);
        for &jump in before {
            node.now.wall = node.now.wall.strict_add_signed(jump);
            node.wait(0);
        }
        assert!(is_new(&mut node));
        let lease = node.get(CLIENT, 9)[0].0;
        node.acknowledge(CLIENT, lease).unwrap();
        node.wait(1);
        node.now.wall = node.now.wall.strict_add_signed(after);
        node.wait(1);
        node.wait(55);
        node.crash();
        node.wait(0);
        assert!(!is_new(&mut node));
        node.wait(11);
        assert!(is_new(&mut node));
    }
}

#[derive(Clone, Debug)]
enum Step {
    Put(u64),
    Send(usize),
    Settle(usize),
    Confirm(usize),
    Break { sender_crashes: bool, receiver_crashes: bool },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (3..6u64).prop_map(Step::Put),
        2 => (1..4usize).prop_map(Step::Send),
        2 => (1..4usize).prop_map(Step::Settle),
        1 => (1..4usize).prop_map(Step::Confirm),
        1 => any::<(bool, bool)>().prop_map(|(sender_crashes, receiver_crashes)| Step::Break { sender_crashes, receiver_crashes }),
    ]
}

proptest! {
    #![proptest_config(xmitq_testing::seeded(60))]

    #[test]
    fn any_mix_of_breaks_and_crashes_delivers_once_and_in_order(steps in prop::collection::vec(step(), 0..60)) {
        let mut sender = Node::new();
        let mut receiver = Node::new();
        sender.connect(&mut receiver);
        let mut put = Vec::new();
        let mut on_the_line = Vec::new();
        let mut settled = Vec::new();
        let last = [Step::Break { sender_crashes: false, receiver_crashes: false }, Step::Send(99), Step::Settle(99), Step::Confirm(99)];
        for step in steps.into_iter().chain(last) {
            match step {
                Step::Put(priority) => {
                    sender.put("IN@X", priority, put.len() as u8);
                    put.push((std::cmp::Reverse(priority), put.len() as u8));
                }
                Step::Send(most) => on_the_line.extend(sender.send(most)),
                Step::Settle(most) => {
                    let batch: Vec<_> = on_the_line.drain(..most.min(on_the_line.len())).collect();
                    let event = receiver.ask_as_receiver(CHANNEL, settle(&batch));
                    prop_assert!(matches!(&event, ReceiverEvent::Settled(done) if done.count == batch.len()), "{event:?}");
                    settled.extend(places(&batch));
                }
                Step::Confirm(most) => drop(sender.turn(CHANNEL, SenderRequest::Confirmed(settled.drain(..most.min(settled.len())).collect()))),
                Step::Break { sender_crashes, receiver_crashes } => {
                    for (node, crashes) in [(&mut sender, sender_crashes), (&mut receiver, receiver_crashes)] {
                        if crashes { node.crash() } else { drop(node.turn(CHANNEL, Request::Close)) }
                    }
                    on_the_line.clear();
                    settled.clear();
                    sender.connect(&mut receiver);
                    prop_assert_eq!(sender.summary().warnings, Vec::<String>::new());
                }
            }
        }
        put.sort();
        prop_assert_eq!(bodies(receiver.get(CLIENT, 99)), put.iter().map(|(_, body)| *body).collect::<Vec<_>>());
        prop_assert!(sender.summary().queues.iter().all(|queue| queue.depth == 0));
    }
}
