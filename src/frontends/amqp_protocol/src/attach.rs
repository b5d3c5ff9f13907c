//! Attaching a link: finding or creating its node, and replying to the client.
//!
//! An attach takes one or more steps. Each step either finishes the attach or makes a request to
//! the queue manager, whose result starts the next step.

use crate::completion::AttachProgress;
use crate::connection::{Connection, PendingReply};
use crate::delivery::LinkId;
use crate::error::{Error, Result, amqp_error, from_refusal};
use crate::link::{Endpoint, Link};
use crate::node::Node;
use crate::receiver::{MAX_MESSAGE_SIZE, ReceiverLink, TargetSpec};
use crate::sender::SenderLink;
use crate::session::MAX_LINKS;
use crate::terminus::{self, Capabilities, SourceSpec};
use fe2o3_amqp_types::definitions::{
    AmqpError, ReceiverSettleMode, Role, SenderSettleMode, SessionError,
};
use fe2o3_amqp_types::messaging::{
    Modified, Outcome, Target, TargetArchetype, TerminusDurability, TerminusExpiryPolicy,
};
use fe2o3_amqp_types::performatives::{Attach, Performative};
use fe2o3_amqp_types::transaction::TxnCapability;
use xmitq_core::message::{Address, Lane, Reason};
use xmitq_core::wire::command::{BrowseScope, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, OperatorRequest, Request, Route};
use xmitq_store::Limit;

const SUPPORTED_OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];
const COORDINATOR_CAPABILITIES: [TxnCapability; 3] = [
    TxnCapability::LocalTransactions,
    TxnCapability::MultiTxnsPerSsn,
    TxnCapability::MultiSsnsPerTxn,
];

/// An `attach` that the agent has not replied to yet.
pub struct PendingAttach {
    id: LinkId,
    /// The client's frame is edited until it describes what the agent grants.
    frame: Attach,
    link: Link,
}

/// What follows one step of an attach.
enum Step {
    Ready,
    Request(Box<Request>),
}

impl Step {
    fn request(request: impl Into<Request>) -> Self {
        Self::Request(Box::new(request.into()))
    }
}

impl PendingAttach {
    fn agent_sends(&self) -> bool {
        self.frame.role == Role::Receiver
    }

    fn target_mut(&mut self) -> Option<&mut Target> {
        match self.frame.target.as_deref_mut()? {
            TargetArchetype::Target(target) => Some(target),
            TargetArchetype::Coordinator(_) => None,
        }
    }

    /// Returns the capabilities of the terminus, if it asks the agent to create its node.
    fn dynamic_node_capabilities(&mut self) -> Option<&Capabilities> {
        if self.agent_sends() {
            let source = self.frame.source.as_ref()?;
            source.dynamic.then_some(&source.capabilities)
        } else {
            let target = self.target_mut()?;
            target.dynamic.then_some(&target.capabilities)
        }
    }

    /// Puts the node's address in the reply. Whatever lifetime the client asked for, the reply says
    /// that the node ends with the link.
    fn set_dynamic_node(&mut self, node: Node) {
        let address = Some(node.to_string());
        self.link.dynamic_node = Some(node);
        if self.agent_sends()
            && let Some(source) = &mut self.frame.source
        {
            source.address = address;
            source.expiry_policy = TerminusExpiryPolicy::LinkDetach;
            source.dynamic_node_properties = None;
            source.durable = TerminusDurability::None;
        } else if let Some(target) = self.target_mut() {
            target.address = address;
            target.expiry_policy = TerminusExpiryPolicy::LinkDetach;
            target.dynamic_node_properties = None;
            target.durable = TerminusDurability::None;
        }
    }
}

impl Connection {
    pub(crate) fn handle_attach(&mut self, channel: u16, frame: Attach) -> Result {
        self.sessions.require(channel)?;
        let id = LinkId { channel, handle: frame.handle.0 };
        if self.links.contains_key(&id) {
            let why = format!(
                "cannot attach the link: handle {} is already in use on this session",
                id.handle
            );
            return Err(amqp_error(SessionError::HandleInUse, why));
        }
        if self.links.len() >= MAX_LINKS {
            let why = format!("too many links: a connection can have at most {MAX_LINKS} links");
            return Err(amqp_error(AmqpError::ResourceLimitExceeded, why));
        }
        let mut attach = Box::new(PendingAttach { id, frame, link: Link::detached() });
        let step = self.first_attach_step(&mut attach);
        self.take_attach_step(attach, step);
        Ok(())
    }

    fn first_attach_step(&mut self, attach: &mut PendingAttach) -> Result<Step> {
        let Some(capabilities) = attach.dynamic_node_capabilities() else {
            return self.open_endpoint(attach);
        };
        if terminus::is_topic(capabilities) {
            let node = Node::new_temporary_topic(&self.host.config().name).map_err(from_refusal)?;
            self.open_dynamic_endpoint(attach, node)
        } else {
            let reply = self.requests.sink.attach_reply(AttachProgress::TemporaryQueue);
            Ok(Step::request(ClientRequest::MakeTemporary { reply }))
        }
    }

    /// A consumer that gives no source asks for the durable subscription with its link's name.
    fn find_subscription(&self, frame: &Attach) -> Step {
        let is_global = terminus::has_capability(&frame.desired_capabilities, "global");
        let name = self.client.subscription_name(&frame.name, is_global, true);
        let user = self.host.user().into();
        let reply =
            self.requests.sink.attach_reply(|found| AttachProgress::Subscription(Box::new(found)));
        Step::request(ClientRequest::FindSubscription { name, user, reply })
    }

    fn open_dynamic_endpoint(&mut self, attach: &mut PendingAttach, node: Node) -> Result<Step> {
        self.temporary_nodes.insert(node.clone());
        attach.set_dynamic_node(node);
        self.open_endpoint(attach)
    }

    fn open_endpoint(&mut self, attach: &mut PendingAttach) -> Result<Step> {
        if attach.agent_sends() { self.open_sender(attach) } else { self.open_receiver(attach) }
    }

    fn open_receiver(&mut self, attach: &mut PendingAttach) -> Result<Step> {
        let target = self.negotiate_target(&mut attach.frame)?;
        let step = if let TargetSpec::Node(Node::Queue(address)) = &target {
            let reply = self.requests.sink.attach_reply(AttachProgress::Routes);
            Step::request(OperatorRequest::Trace { to: address.clone(), from: None, reply })
        } else {
            Step::Ready
        };
        let delivery_count = attach.frame.initial_delivery_count.unwrap_or(0);
        attach.link.endpoint = Endpoint::Receiver(ReceiverLink::new(target, delivery_count));
        Ok(step)
    }

    /// Reads and authorizes the frame's target, and leaves in it only what the agent supports.
    fn negotiate_target(&self, frame: &mut Attach) -> Result<TargetSpec> {
        match frame.target.as_deref_mut() {
            None => Err(amqp_error(
                AmqpError::InvalidField,
                "the client attached a sending link that has no target; set a target on the link",
            )),
            Some(TargetArchetype::Coordinator(coordinator)) => {
                coordinator.capabilities = Some(Vec::from(COORDINATOR_CAPABILITIES).into());
                Ok(TargetSpec::Coordinator)
            }
            Some(TargetArchetype::Target(target)) => {
                target.capabilities = terminus::supported_capabilities(target.capabilities.take());
                let address = target.address.as_deref().unwrap_or_default();
                if address.is_empty() {
                    return Ok(TargetSpec::AnonymousRelay);
                }
                let is_topic = terminus::is_topic(&target.capabilities);
                let node = Node::parse(address, is_topic).map_err(from_refusal)?;
                self.authorize_target(&node).map_err(from_refusal)?;
                Ok(TargetSpec::Node(node))
            }
        }
    }

    fn open_sender(&mut self, attach: &mut PendingAttach) -> Result<Step> {
        let Attach { name, source, .. } = &mut attach.frame;
        let Some(source) = source else { return Ok(self.find_subscription(&attach.frame)) };
        let source = SourceSpec::negotiate(source, name, &self.client)?;
        self.authorize_source(&source).map_err(from_refusal)?;
        let mut sender = self.new_sender(&attach.frame, source)?;
        let request = match &sender.source {
            // Browsing from beyond the end returns nothing, but shows whether browsing is possible.
            SourceSpec { from: ReadFrom::Queue { address, .. }, is_browser: true } => {
                ClientRequest::Browse {
                    queue: address.clone(),
                    limit: Limit { messages: 1, bytes: 1 },
                    cursor: Box::new([u64::MAX; Lane::COUNT]),
                    scope: BrowseScope::All,
                    reply: self.requests.sink.attach_reply(|_| AttachProgress::Readable),
                }
            }
            _ => {
                let reply = self.requests.sink.attach_reply(|()| AttachProgress::Readable);
                sender.open_reader(self.host.principal(), reply)
            }
        };
        attach.link.endpoint = Endpoint::Sender(sender);
        Ok(Step::request(request))
    }

    fn new_sender(&mut self, frame: &Attach, source: SourceSpec) -> Result<Box<SenderLink>> {
        let reader = self.readers.next_number()?;
        let sends_settled = match frame.snd_settle_mode {
            SenderSettleMode::Settled => true,
            SenderSettleMode::Mixed => source.is_browser,
            SenderSettleMode::Unsettled => false,
        };
        let agent = self.host.config().name.clone();
        Ok(Box::new(SenderLink::new(reader, source, agent, sends_settled, frame.max_message_size)))
    }

    pub(crate) fn continue_attach(&mut self, progress: Checked<AttachProgress>) {
        let is_attach = |pending: &mut PendingReply| matches!(pending, PendingReply::Attach(_));
        let Some(PendingReply::Attach(mut attach)) = self.pending_reply.take_if(is_attach) else {
            // The connection began to close while the request was unanswered.
            return;
        };
        let step = match progress {
            Ok(progress) => self.next_attach_step(&mut attach, progress),
            Err(refusal) => Err(from_refusal(refusal)),
        };
        self.take_attach_step(attach, step);
    }

    fn next_attach_step(
        &mut self,
        attach: &mut PendingAttach,
        progress: AttachProgress,
    ) -> Result<Step> {
        match progress {
            AttachProgress::TemporaryQueue(name) => {
                // The address names this agent, so that replies find the queue from any agent.
                let address = Address::new(name, self.host.config().name.clone());
                self.open_dynamic_endpoint(attach, Node::Queue(address))
            }
            AttachProgress::Routes(routes) => {
                check_routes(routes).map_err(from_refusal)?;
                Ok(Step::Ready)
            }
            // The reader is opened only with the first credit, because most such links are attached
            // just to delete the subscription.
            AttachProgress::Subscription(subscription) => {
                attach.frame.source = Some(terminus::subscription_source(&subscription).into());
                let source = SourceSpec { from: ReadFrom::Topic(*subscription), is_browser: false };
                attach.link.endpoint = Endpoint::Sender(self.new_sender(&attach.frame, source)?);
                Ok(Step::Ready)
            }
            AttachProgress::Readable => Ok(Step::Ready),
        }
    }

    fn take_attach_step(&mut self, attach: Box<PendingAttach>, step: Result<Step>) {
        match step {
            Ok(Step::Request(request)) => {
                self.requests.push(*request);
                self.pending_reply = Some(PendingReply::Attach(attach));
            }
            Ok(Step::Ready) => self.accept_attach(*attach),
            Err(error) => self.refuse_attach(*attach, error),
        }
    }

    fn accept_attach(&mut self, PendingAttach { id, mut frame, link }: PendingAttach) {
        if let Some(sender) = link.sender()
            && let Some(source) = &mut frame.source
        {
            self.readers.insert(sender.reader, id);
            source.default_outcome = Some(Outcome::Modified(Modified {
                delivery_failed: Some(true),
                undeliverable_here: None,
                message_annotations: None,
            }));
            source.outcomes = Some(Vec::from(SUPPORTED_OUTCOMES.map(Into::into)).into());
            source.capabilities = terminus::supported_capabilities(source.capabilities.take());
        }
        let client_needs_credit = link.receiver().is_some();
        self.links.insert(id, link);
        self.writer.send(id.channel, into_reply(frame));
        if client_needs_credit {
            self.send_link_flow(id);
        }
    }

    /// AMQP refuses a link by attaching it with no terminus, and detaching it immediately.
    fn refuse_attach(&mut self, mut attach: PendingAttach, error: Error) {
        if attach.agent_sends() {
            attach.frame.source = None;
        } else {
            attach.frame.target = None;
        }
        let PendingAttach { id, frame, link } = attach;
        if let Some(node) = link.dynamic_node {
            self.delete_dynamic_node(node);
        }
        self.links.insert(id, Link::detached());
        self.writer.send(id.channel, into_reply(frame));
        self.send_detach(id, true, error);
    }
}

/// Refuses a target only for a lasting reason. A queue that is full or inhibited now may still
/// accept the link's first message.
fn check_routes(routes: Vec<Route>) -> Checked {
    for Route { target, share, obstacle } in routes {
        if share == Some(0.0) {
            continue;
        }
        if target.publishes {
            let why = format!(
                "cannot send to {} over AMQP, because it is a topic queue (a queue that only \
                 republishes messages); send directly to a topic instead, with the address \
                 `topic://TOPIC`",
                target.queue
            );
            return Err(Reason::WrongType.because(why));
        }
        if let Some(refusal) = obstacle
            && !refusal.reason.is_transient()
        {
            return Err(refusal);
        }
    }
    Ok(())
}

/// Turns the client's `attach` into the agent's. No delivery is resumed: one that was unsettled
/// when its link ended is a new delivery on the next link.
fn into_reply(frame: Attach) -> Performative {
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
        max_message_size: (!agent_sends).then_some(MAX_MESSAGE_SIZE as u64),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
        ..frame
    })
}
