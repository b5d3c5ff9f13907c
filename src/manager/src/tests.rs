//! The delivery rules on a real store, with each crash placed between two chosen commits.

use super::*;
use crate::watched_store::Watched;
use proptest::prelude::*;
use xmitq_core::config::Config;
use xmitq_core::message::{Content, Headers, StoreId};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored};
use xmitq_core::wire::{Mark, Marks, ResyncRequest, Transfer};
use xmitq_store_backends::DataDir;

const CLIENT: SessionId = SessionId(1);
const CHANNEL: SessionId = SessionId(2);
const OTHER: SessionId = SessionId(3);

struct Node {
    open: Option<(Watched, Manager)>,
    dir: DataDir,
    _temporary: tempfile::TempDir,
    /// Stands still, so that a lazy change is committed only along with another.
    now: Now,
}

/// The first channel sends, and the second receives.
pub fn config() -> Config {
    let text = "name = 'B'\nlisten = 'h:1'\ndedupe_window = '60s'\n\
        queue = [{ name = 'IN' }, { name = 'X', type = 'transmission' }]\n\
        channel = [{ name = 'C', type = 'server', partner = 'X', tls = false },\
                   { name = 'D', type = 'receiver', partner = 'A', tls = false }]";
    Config::parse(text).unwrap()
}

fn send() -> Request {
    Request::Send(config().channels.known.remove(0))
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Every message here is persistent, so no answer may rest on what a power cut could undo.
fn answers(store: &Watched, manager: &mut Manager) -> Vec<(SessionId, Event)> {
    let events = manager.take_events();
    assert!(events.is_empty() || !store.unsynced, "{events:?}");
    events
}

impl Node {
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let (dir, now) =
            (DataDir::lock(temporary.path()).unwrap(), Now { instant: Instant::now(), wall: 0 });
        let mut node = Self { open: None, dir, _temporary: temporary, now };
        node.crash();
        node
    }

    /// Loses whatever is staged.
    fn crash(&mut self) {
        let config = config();
        self.open = None;
        let (mut store, random) =
            (Watched::open(&self.dir), Box::new(|| uuid::Uuid::new_v4().into_bytes()));
        let (manager, _) = Manager::open(&mut store, &config.queues, random, self.now).unwrap();
        self.open = Some((store, manager));
    }

    fn stage(&mut self, session: SessionId, request: Request) -> Vec<(SessionId, Event)> {
        let (store, manager) = self.open.as_mut().unwrap();
        manager.handle(store, session, request, self.now).unwrap();
        answers(store, manager)
    }

    fn turn(&mut self, session: SessionId, request: Request) -> Vec<(SessionId, Event)> {
        let mut events = self.stage(session, request);
        let (store, manager) = self.open.as_mut().unwrap();
        loop {
            manager.commit(store, self.now).unwrap();
            manager.serve(store, self.now).unwrap();
            events.extend(answers(store, manager));
            if manager.deadline(self.now.instant) != Some(self.now.instant) {
                return events;
            }
        }
    }

    fn ask(&mut self, session: SessionId, request: Request) -> Event {
        self.turn(session, request).pop().unwrap().1
    }

    fn put(&mut self, to: &str, priority: u64, body: u8) {
        assert!(matches!(
            self.ask(CLIENT, put(to, priority, body)),
            Event::Stored(Stored { count: 1, refusal: None, .. })
        ));
    }

    /// Returns the lease and the body of each.
    fn get(&mut self, session: SessionId, messages: usize) -> Vec<(u64, u8)> {
        let (reader, limit) = (
            self.open.as_ref().unwrap().1.last_reader.0 as u32,
            Limit { messages, bytes: 1 << 20 },
        );
        let from = ReadFrom::from(xmitq_core::message::Address::from(name("IN"))).into();
        self.turn(session, Request::Open { reader, from, user: String::new() });
        let Event::Got(_, Ok(got)) =
            self.ask(session, Request::Get { reader, limit, wait: Duration::ZERO })
        else {
            panic!()
        };
        got.iter().map(|delivery| (delivery.n, delivery.message.content.body()[0])).collect()
    }

    fn report(&mut self) -> Summary {
        let Event::Summary(report) = self.ask(CLIENT, Request::Summary) else { panic!() };
        report
    }

    fn in_doubt(&mut self) -> u64 {
        self.report().in_doubt[&name("X")]
    }

    fn question(&mut self) -> ResyncRequest {
        let Event::Question(question) = self.ask(CHANNEL, send()) else { panic!() };
        question
    }

    fn connect(&mut self, receiver: &mut Node) {
        let Event::Marks(marks) = receiver.ask(CHANNEL, receive(self.question())) else { panic!() };
        assert!(matches!(self.ask(CHANNEL, Request::Resynchronise(marks)), Event::Done(_)));
    }

    /// Nothing, if the fetch is left waiting.
    fn send(&mut self, messages: usize) -> Vec<Transfer> {
        if !self.open.as_ref().unwrap().1.queues[&name("X")].has_unread() {
            return Vec::new();
        }
        let Some((_, Event::Fetched(transfers))) =
            self.turn(CHANNEL, Request::Fetch(Limit { messages, bytes: 1 << 20 })).pop()
        else {
            self.open.as_mut().unwrap().1.waiting.clear();
            return Vec::new();
        };
        self.stage(CHANNEL, Request::Sent(places(&transfers)));
        transfers
    }
}

fn put(to: &str, priority: u64, body: u8) -> Request {
    let headers =
        Headers { priority: priority.try_into().unwrap(), persistent: true, ..Headers::default() };
    let options = PutOptions { to: vec![to.parse().unwrap()], ..PutOptions::default() };
    Request::Put(options, vec![Content::new(&headers, &[body]).unwrap().into()])
}

fn receive(question: ResyncRequest) -> Request {
    Request::Receive {
        source: IncomingChannel { def: config().channels.known.remove(1), user: None },
        question,
    }
}

fn settle(transfers: &[Transfer]) -> Request {
    let arrive = |transfer: &Transfer| {
        let mut transfer = transfer.clone();
        transfer.message.envelope.destination = Some(name("IN").into());
        Arrival { transfer, disposal: Disposal::Deliver, as_arrived: None }
    };
    Request::Settle { arrivals: transfers.iter().map(arrive).collect(), divert: true }
}

fn places(transfers: &[Transfer]) -> Vec<(Lane, u64)> {
    transfers.iter().map(|transfer| (transfer.lane(), transfer.position.n)).collect()
}

fn bodies(got: Vec<(u64, u8)>) -> Vec<u8> {
    got.into_iter().map(|(_, body)| body).collect()
}

/// A sender with messages 1 to 3, connected to a receiver.
fn loaded() -> (Node, Node) {
    let (mut sender, mut receiver) = (Node::new(), Node::new());
    (1..=3).for_each(|body| sender.put("IN@X", 4, body));
    sender.connect(&mut receiver);
    (sender, receiver)
}

#[test]
fn no_answer_leaves_before_its_commit() {
    let (mut sender, mut receiver) = loaded();
    assert!(receiver.stage(CHANNEL, settle(&sender.send(3))).is_empty());
    assert!(receiver.stage(CLIENT, put("IN", 4, 9)).is_empty());
    receiver.crash();
    assert_eq!(receiver.get(CLIENT, 9), []);
}

#[test]
fn a_replaced_session_settles_nothing_more_and_its_staged_work_is_in_the_marks() {
    let (mut sender, mut receiver) = loaded();
    let transfers = sender.send(3);
    receiver.stage(CHANNEL, settle(&transfers[..2]));
    sender.turn(CHANNEL, Request::Close);
    let Event::Marks(Marks { marks, .. }) = receiver.ask(OTHER, receive(sender.question())) else {
        panic!()
    };
    assert_eq!(
        marks.iter().map(|mark: &Mark| mark.position).collect::<Vec<_>>(),
        [transfers[1].position]
    );
    assert!(matches!(receiver.ask(CHANNEL, settle(&transfers[2..])), Event::Replaced));
    assert!(
        matches!(receiver.ask(OTHER, settle(&transfers[1..])), Event::Refused(why) if why.reason == Reason::AlreadyDelivered)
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
    sender.question();
    let another = sender.ask(
        CHANNEL,
        Request::Resynchronise(Marks {
            store: StoreId([7; 16]),
            marks: Vec::new(),
            opening: None,
            settled: None,
        }),
    );
    assert!(matches!(another, Event::Refused(why) if why.reason == Reason::InDoubt));
    sender.turn(CHANNEL, Request::Close);
    assert_eq!(sender.in_doubt(), 3, "a connection that did not resynchronise clears no doubt");
}

#[test]
fn one_channel_at_a_time_reads_a_transmission_queue() {
    let second = loaded().0.ask(OTHER, send());
    assert!(matches!(second, Event::Refused(why) if why.reason == Reason::InUse));
}

#[test]
fn leases_hide_messages_and_return_them_to_their_places() {
    let mut node = Node::new();
    (1..=5).for_each(|body| node.put("IN", 4, body));
    let (first, second) = (node.get(CLIENT, 2), node.get(OTHER, 2));
    assert!(matches!(node.ask(OTHER, Request::acknowledge(vec![first[0].0])), Event::Refused(_)));
    node.ask(OTHER, Request::acknowledge(vec![second[1].0]));
    node.turn(CLIENT, Request::Close);
    assert_eq!(bodies(node.get(CLIENT, 9)), [1, 2, 5]);
    node.crash();
    assert_eq!(bodies(node.get(CLIENT, 9)), [1, 2, 3, 5]);
}

#[test]
fn a_nearly_full_disk_refuses_puts_and_arrivals_but_not_gets() {
    let (mut sender, mut receiver) = loaded();
    receiver.put("IN", 4, 9);
    receiver.open.as_mut().unwrap().0.free_space = put::DISK_RESERVE - 1;
    receiver.now.instant += Duration::from_secs(1);
    let full =
        |refusal: Option<xmitq_core::message::Refusal>| refusal.unwrap().reason == Reason::DiskFull;
    let Event::Stored(Stored { count: 0, refusal, .. }) = receiver.ask(CLIENT, put("IN", 4, 8))
    else {
        panic!()
    };
    let Event::Settled(Settled { count: 0, failure, .. }) =
        receiver.ask(CHANNEL, settle(&sender.send(3)))
    else {
        panic!()
    };
    assert!(full(refusal) && full(failure));
    let lease = receiver.get(CLIENT, 9)[0].0;
    assert!(matches!(receiver.ask(CLIENT, Request::acknowledge(vec![lease])), Event::Done(1)));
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
        let Request::Put(mut options, mut messages) = put(to, 4, 0) else { panic!() };
        change(&mut options, &mut messages[0]);
        let Event::Stored(stored) = self.ask(CLIENT, Request::Put(options, messages)) else {
            panic!()
        };
        stored
    }

    fn depth(&mut self, queue: &str) -> u64 {
        self.report().queues.iter().find(|row| row.name == queue).unwrap().depth
    }
}

fn for_ten_seconds(options: &mut PutOptions, _: &mut NewMessage) {
    options.expiry = Some(Duration::from_secs(10));
}

#[test]
fn a_message_in_doubt_outlives_its_expiry_until_the_marks_are_known() {
    let (mut sender, mut receiver) = (Node::new(), Node::new());
    (0..3).for_each(|_| drop(sender.put_with("IN@X", for_ten_seconds)));
    sender.connect(&mut receiver);
    let sent = sender.send(2);
    receiver.ask(CHANNEL, settle(&sent[..1]));
    sender.turn(CHANNEL, Request::Close);
    sender.wait(11);
    assert_eq!((sender.depth("X"), sender.in_doubt()), (2, 2));
    sender.connect(&mut receiver);
    assert_eq!((sender.depth("X"), receiver.depth("IN")), (0, 1));
}

#[test]
fn expiry_holds_on_arrival_and_after_a_restart_and_spares_a_lease() {
    let (mut sender, mut receiver) = (Node::new(), Node::new());
    sender.put_with("IN@X", for_ten_seconds);
    sender.connect(&mut receiver);
    (0..2).for_each(|_| drop(receiver.put_with("IN", for_ten_seconds)));
    receiver.crash();
    sender.turn(CHANNEL, Request::Close);
    sender.connect(&mut receiver);
    assert_eq!(receiver.get(CLIENT, 1).len(), 1);
    receiver.wait(11);
    let Event::Settled(settled) = receiver.ask(CHANNEL, settle(&sender.send(1))) else { panic!() };
    assert!(matches!(settled.undelivered[..], [Undelivered::Dropped(_)]));
    assert_eq!(receiver.depth("IN"), 1);
    receiver.turn(CLIENT, Request::Close);
    assert_eq!((receiver.depth("IN"), receiver.depth("DLQ")), (0, 0));
}

#[test]
fn a_dedupe_key_lasts_while_its_message_waits_and_for_the_window_after() {
    let mut node = Node::new();
    let is_new = |node: &mut Node, to| {
        node.put_with(to, |_, fresh| fresh.dedupe = Some(Dedupe::new("k".parse().unwrap())))
            .repeated
            == 0
    };
    assert!(is_new(&mut node, "IN") && is_new(&mut node, "IN@X") && !is_new(&mut node, "IN@B"));
    (0..3).for_each(|_| node.wait(600));
    node.crash();
    assert!(!is_new(&mut node, "IN"));
    let lease = node.get(CLIENT, 9)[0].0;
    node.ask(CLIENT, Request::acknowledge(vec![lease]));
    [1, 59].into_iter().for_each(|seconds| node.wait(seconds));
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
            node.put_with("IN", |_, fresh| fresh.dedupe = Some(Dedupe::new("k".parse().unwrap())))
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
        node.ask(CLIENT, Request::acknowledge(vec![lease]));
        node.wait(1);
        node.now.wall = node.now.wall.strict_add_signed(after);
        [1, 55].into_iter().for_each(|seconds| node.wait(seconds));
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
        let (mut sender, mut receiver) = (Node::new(), Node::new());
        sender.connect(&mut receiver);
        let (mut put, mut on_the_line, mut settled) = (Vec::new(), Vec::new(), Vec::new());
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
                    let event = receiver.ask(CHANNEL, settle(&batch));
                    prop_assert!(matches!(&event, Event::Settled(done) if done.count == batch.len()), "{event:?}");
                    settled.extend(places(&batch));
                }
                Step::Confirm(most) => drop(sender.turn(CHANNEL, Request::Confirmed(settled.drain(..most.min(settled.len())).collect()))),
                Step::Break { sender_crashes, receiver_crashes } => {
                    for (node, crashes) in [(&mut sender, sender_crashes), (&mut receiver, receiver_crashes)] {
                        if crashes { node.crash() } else { drop(node.turn(CHANNEL, Request::Close)) }
                    }
                    (on_the_line, settled) = (Vec::new(), Vec::new());
                    sender.connect(&mut receiver);
                    prop_assert_eq!(sender.report().warnings, Vec::<String>::new());
                }
            }
        }
        put.sort();
        prop_assert_eq!(bodies(receiver.get(CLIENT, 99)), put.iter().map(|(_, body)| *body).collect::<Vec<_>>());
        prop_assert!(sender.report().queues.iter().all(|queue| queue.depth == 0));
    }
}
