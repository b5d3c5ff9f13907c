//! Attaching a link: finding or making its node, and checking that the user may use it.

use super::completion::AttachProgress;
use super::connection::{Connection, Pending};
use super::error::{Error, Result, fault, from_refusal};
use super::inlet::{Inlet, Intake, MAX_MESSAGE};
use super::node::Node;
use super::outlet::Outlet;
use super::session::{End, Link, LinkId, MAX_LINKS};
use super::terminus::{self, Subscriber, Wish};
use fe2o3_amqp_types::definitions::{
    AmqpError, ReceiverSettleMode, Role, SenderSettleMode, SessionError,
};
use fe2o3_amqp_types::messaging::{self, Modified, Outcome, TargetArchetype, TerminusExpiryPolicy};
use fe2o3_amqp_types::performatives::{Attach, Performative};
use fe2o3_amqp_types::transaction::TxnCapability;
use xmitq_core::config::{Permission, Target};
use xmitq_core::message::{Address, Lane, Reason, Refusal, Topic};
use xmitq_core::wire::command::{Among, MAX_READERS, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, OperatorRequest, Request};
use xmitq_session::consume;
use xmitq_session::put::{self, Destination};
use xmitq_store::Limit;

const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

pub struct Attaching {
    id: LinkId,
    /// The client's, which is turned into the reply.
    frame: Attach,
    link: Link,
}

/// Whether a step has left the link ready, or asked the queue manager.
enum Step {
    Ready,
    Ask(Request),
}

impl Attaching {
    fn receives(&self) -> bool {
        self.frame.role == Role::Receiver
    }

    fn target(&mut self) -> Option<&mut messaging::Target> {
        match self.frame.target.as_deref_mut()? {
            TargetArchetype::Target(target) => Some(target),
            TargetArchetype::Coordinator(_) => None,
        }
    }

    fn take_in(&mut self, intake: Intake) {
        self.link.end = End::In(Inlet::new(intake, self.frame.initial_delivery_count.unwrap_or(0)));
    }

    /// The reply names it, with no promise but that it ends with the link.
    fn adopt(&mut self, node: Node) {
        let (address, ends) = (Some(node.to_string()), TerminusExpiryPolicy::LinkDetach);
        self.link.made = Some(node);
        if let (Role::Receiver, Some(it)) = (&self.frame.role, &mut self.frame.source) {
            (it.address, it.expiry_policy, it.dynamic_node_properties) = (address, ends, None);
            it.durable = Default::default();
        } else if let Some(it) = self.target() {
            (it.address, it.expiry_policy, it.dynamic_node_properties) = (address, ends, None);
            it.durable = Default::default();
        }
    }
}

impl Connection {
    pub(super) fn attach(&mut self, channel: u16, frame: Attach) -> Result {
        self.session(channel)?;
        let id = LinkId { channel, handle: frame.handle.0 };
        if self.links.contains_key(&id) {
            return Err(fault(
                SessionError::HandleInUse,
                format!("handle {} is in use", id.handle),
            ));
        }
        if self.links.len() >= MAX_LINKS {
            return Err(fault(
                AmqpError::ResourceLimitExceeded,
                format!("a connection may have {MAX_LINKS} links"),
            ));
        }
        let mut attaching = Attaching { id, frame, link: Link { end: End::Detached, made: None } };
        let step = self.first_step(&mut attaching);
        self.take_step(attaching.into(), step);
        Ok(())
    }

    fn first_step(&mut self, attaching: &mut Attaching) -> Result<Step> {
        let dynamic = match (attaching.receives(), &attaching.frame.source) {
            (true, None) => {
                let is_global = terminus::has(&attaching.frame.desired_capabilities, "global");
                let name = self.subscriber(&attaching.frame.name).subscription(is_global, true);
                let user = self.host.user().into();
                let reply = self
                    .orders
                    .sink
                    .attach_reply(|found| AttachProgress::Subscription(Box::new(found)));
                return Ok(Step::Ask(ClientRequest::FindSubscription { name, user, reply }.into()));
            }
            (true, Some(source)) => {
                source.dynamic.then(|| terminus::is_topic(&source.capabilities))
            }
            (false, _) => attaching
                .target()
                .filter(|it| it.dynamic)
                .map(|it| terminus::is_topic(&it.capabilities)),
        };
        match dynamic {
            Some(true) => self.use_made(
                attaching,
                Node::Topic(Node::temporary_topic(&self.host.config().name).map_err(from_refusal)?),
            ),
            Some(false) => {
                let reply = self.orders.sink.attach_reply(AttachProgress::TemporaryQueue);
                Ok(Step::Ask(ClientRequest::MakeTemporary { reply }.into()))
            }
            None => self.use_address(attaching),
        }
    }

    fn use_made(&mut self, attaching: &mut Attaching, node: Node) -> Result<Step> {
        self.temporaries.push(node.clone());
        attaching.adopt(node);
        self.use_address(attaching)
    }

    fn use_address(&mut self, attaching: &mut Attaching) -> Result<Step> {
        if attaching.receives() { self.open_outlet(attaching) } else { self.open_inlet(attaching) }
    }

    fn subscriber<'a>(&'a self, link: &'a str) -> Subscriber<'a> {
        Subscriber { link, container: &self.container, names: &self.names }
    }

    fn open_inlet(&mut self, attaching: &mut Attaching) -> Result<Step> {
        let (intake, step) = match attaching.frame.target.as_deref_mut() {
            None => return Err(fault(AmqpError::InvalidField, "a link that sends needs a target")),
            Some(TargetArchetype::Coordinator(coordinator)) => {
                let own = [
                    TxnCapability::LocalTransactions,
                    TxnCapability::MultiTxnsPerSsn,
                    TxnCapability::MultiSsnsPerTxn,
                ];
                coordinator.capabilities = Some(Vec::from(own).into());
                (Intake::Coordinator, Step::Ready)
            }
            Some(TargetArchetype::Target(target)) => {
                target.capabilities = terminus::understood(target.capabilities.take());
                match target.address.as_deref().filter(|address| !address.is_empty()) {
                    None => (Intake::Relay, Step::Ready),
                    Some(address) => {
                        let node = Node::parse(address, terminus::is_topic(&target.capabilities))
                            .map_err(from_refusal)?;
                        self.check_put(&node).map_err(from_refusal)?;
                        let step = match &node {
                            Node::Queue(to) => {
                                let reply = self.orders.sink.attach_reply(AttachProgress::Routes);
                                Step::Ask(
                                    OperatorRequest::Trace { to: to.clone(), from: None, reply }
                                        .into(),
                                )
                            }
                            Node::Topic(_) => Step::Ready,
                        };
                        (Intake::To(node), step)
                    }
                }
            }
        };
        attaching.take_in(intake);
        Ok(step)
    }

    fn open_outlet(&mut self, attaching: &mut Attaching) -> Result<Step> {
        let Attach { name, source, .. } = &mut attaching.frame;
        let Some(source) = source.as_deref_mut() else { return Ok(Step::Ready) };
        let (address, is_topic) = (
            source.address.as_deref().unwrap_or_default(),
            terminus::is_topic(&source.capabilities),
        );
        let node = Node::parse(address, is_topic).map_err(from_refusal)?;
        let wish = self.subscriber(name).wish(source, node)?;
        self.check_get(&wish).map_err(from_refusal)?;
        let mut outlet = self.new_outlet(&attaching.frame, wish)?;
        let request = match &outlet.wish {
            // From beyond the end, which only shows whether it may be browsed.
            Wish { from: ReadFrom::Queue { address, .. }, browses: true } => {
                ClientRequest::Browse {
                    queue: address.clone(),
                    limit: Limit { messages: 1, bytes: 1 },
                    cursor: Box::new([u64::MAX; Lane::COUNT]),
                    among: Among::All,
                    reply: self.orders.sink.attach_reply(|_| AttachProgress::Readable),
                }
            }
            _ => outlet.open(
                self.host.principal(),
                self.orders.sink.attach_reply(|()| AttachProgress::Readable),
            ),
        };
        attaching.link.end = End::Out(outlet);
        Ok(Step::Ask(request.into()))
    }

    fn new_outlet(&mut self, frame: &Attach, wish: Wish) -> Result<Box<Outlet>> {
        self.last_reader = self.last_reader.wrapping_add(1);
        if self.readers.len() >= MAX_READERS || self.readers.contains_key(&self.last_reader) {
            return Err(fault(
                AmqpError::ResourceLimitExceeded,
                format!("a connection may have {MAX_READERS} consumers"),
            ));
        }
        let settles = match frame.snd_settle_mode {
            SenderSettleMode::Settled => true,
            SenderSettleMode::Mixed => wish.browses,
            SenderSettleMode::Unsettled => false,
        };
        let manager = self.host.config().name.clone();
        Ok(Outlet::new(self.last_reader, wish, manager, settles, frame.max_message_size).into())
    }

    pub(super) fn go_on_attaching(&mut self, progress: Checked<AttachProgress>) {
        let Some(Pending::Attach(mut attaching)) =
            self.pending.take_if(|it| matches!(it, Pending::Attach(_)))
        else {
            return;
        };
        let step = progress.map_err(from_refusal).and_then(|progress| match progress {
            AttachProgress::TemporaryQueue(name) => {
                // With its manager, so that it serves for replies from any agent.
                self.use_made(
                    &mut attaching,
                    Node::Queue(Address::new(name, self.host.config().name.clone())),
                )
            }
            AttachProgress::Routes(ways) => {
                let taken = ways.into_iter().filter(|route| route.share != Some(0.0));
                lasting_obstacle(taken.map(|route| (route.target, route.obstacle)).collect())
                    .map_or(Ok(Step::Ready), |it| Err(from_refusal(it)))
            }
            // It is opened only with the first credit, since most such links come to delete it.
            AttachProgress::Subscription(known) => {
                attaching.frame.source = Some(terminus::source_of(&known).into());
                let wish = Wish { from: ReadFrom::Topic(*known), browses: false };
                attaching.link.end = End::Out(self.new_outlet(&attaching.frame, wish)?);
                Ok(Step::Ready)
            }
            AttachProgress::Readable => Ok(Step::Ready),
        });
        self.take_step(attaching, step);
    }

    fn take_step(&mut self, attaching: Box<Attaching>, step: Result<Step>) {
        match step {
            Ok(Step::Ask(request)) => {
                self.orders.post(request);
                self.pending = Some(Pending::Attach(attaching));
            }
            Ok(Step::Ready) => self.grant(*attaching),
            Err(error) => self.deny(*attaching, error),
        }
    }

    fn grant(&mut self, Attaching { id, mut frame, link }: Attaching) {
        if let (End::Out(outlet), Some(source)) = (&link.end, &mut frame.source) {
            self.readers.insert(outlet.number, id);
            let failed = Modified {
                delivery_failed: Some(true),
                undeliverable_here: None,
                message_annotations: None,
            };
            source.default_outcome = Some(Outcome::Modified(failed));
            source.outcomes = Some(Vec::from(OUTCOMES.map(Into::into)).into());
            source.capabilities = terminus::understood(source.capabilities.take());
        }
        let wants_credit = matches!(link.end, End::In(_));
        self.links.insert(id, link);
        self.send(id.channel, reply(frame));
        if wants_credit {
            self.send_flow(id.channel, Some(id.handle));
        }
    }

    /// A link is refused by attaching it with no node, and detaching it at once.
    fn deny(&mut self, Attaching { id, mut frame, link }: Attaching, error: Error) {
        link.made.into_iter().for_each(|made| self.delete_made(made));
        self.links.insert(id, Link { end: End::Detached, made: None });
        if frame.role == Role::Receiver {
            frame.source = None
        } else {
            frame.target = None
        }
        self.send(id.channel, reply(frame));
        self.send_detach(id, true, error);
    }

    fn is_own_topic(&self, topic: &str) -> bool {
        self.temporaries
            .iter()
            .any(|made| matches!(made, Node::Topic(own) if Topic::as_str(own) == topic))
    }

    pub(super) fn destination(&self, node: &Node) -> Destination {
        let is_own = match node {
            Node::Queue(address) => {
                address.queue.dynamic_kind().is_some() && self.temporaries.contains(node)
            }
            Node::Topic(topic) => self.is_own_topic(topic.as_str()),
        };
        if is_own { Destination::OwnTemporary } else { Destination::Shared }
    }

    pub(super) fn check_put(&self, node: &Node) -> Checked {
        node.check_reachable(&self.host.config().queues)?;
        let options = node.clone().into();
        self.host.authorize(|principal, access| {
            put::authorize(principal, access, &options, self.destination(node))
        })
    }

    pub(super) fn check_get(&self, Wish { from, browses }: &Wish) -> Checked {
        self.host.authorize(|principal, access| match from {
            ReadFrom::Queue { address, .. } if *browses => {
                consume::authorize_browse(principal, access, address, None)
            }
            // A subscription with a name could outlast the temporary topic that it is for.
            ReadFrom::Topic(asked)
                if asked.name.is_none() && self.is_own_topic(asked.topic.as_str()) =>
            {
                principal.check(access, Permission::Look)
            }
            _ => consume::authorize_reader(principal, access, from),
        })
    }
}

/// A queue that is full or inhibited may take the first message all the same.
fn lasting_obstacle(targets: Vec<(Target, Option<Refusal>)>) -> Option<Refusal> {
    targets.into_iter().find_map(|(target, obstacle)| match target.publishes {
        true => Some(
            Reason::WrongType
                .because(format!("{} is a topic queue; send to a topic", target.queue)),
        ),
        false => obstacle.filter(|refusal| !refusal.reason.is_transient()),
    })
}

/// No delivery is resumed: one that was unsettled when its link ended is a new one on the next.
fn reply(frame: Attach) -> Performative {
    let agent_sends = frame.role == Role::Receiver;
    Performative::Attach(Attach {
        role: if agent_sends { Role::Sender } else { Role::Receiver },
        rcv_settle_mode: if agent_sends {
            frame.rcv_settle_mode.clone()
        } else {
            ReceiverSettleMode::First
        },
        unsettled: None,
        incomplete_unsettled: false,
        initial_delivery_count: agent_sends.then_some(0),
        max_message_size: (!agent_sends).then_some(MAX_MESSAGE as u64),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
        ..frame
    })
}
