//! What a client asks for in the source or the target of a link.

use super::error::{Result, fault, from_refusal};
use super::node::Node;
use fe2o3_amqp_types::definitions::AmqpError;
use fe2o3_amqp_types::messaging::{
    DistributionMode, Source, TerminusDurability, TerminusExpiryPolicy,
};
use serde_amqp::Value;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::{Array, Symbol};
use std::time::Duration;
use xmitq_core::message::{Filter, Selector, TopicPattern};
use xmitq_core::wire::command::{ReadFrom, Subscribe, SubscriptionExpiry};

const SELECTOR: (u64, &str) = (0x468C_0000_0004, "apache.org:selector-filter:string");
const NO_LOCAL: (u64, &str) = (0x468C_0000_0003, "apache.org:no-local-filter:list");

pub type Capabilities = Option<Array<Symbol>>;

pub fn has(capabilities: &Capabilities, name: &str) -> bool {
    capabilities.iter().flat_map(|all| &all.0).any(|it| it.as_str() == name)
}

pub fn is_topic(capabilities: &Capabilities) -> bool {
    has(capabilities, "topic") || has(capabilities, "temporary-topic")
}

/// Those of them that mean something here.
pub fn understood(capabilities: Capabilities) -> Capabilities {
    let mut all = capabilities?.0;
    let known = ["queue", "topic", "temporary-queue", "temporary-topic", "shared", "global"];
    all.retain(|it| known.contains(&it.as_str()));
    (!all.is_empty()).then(|| all.into())
}

/// What a link reads.
#[derive(Clone)]
pub struct Wish {
    pub from: ReadFrom,
    pub browses: bool,
}

/// How the client is known.
pub struct Subscriber<'a> {
    pub link: &'a str,
    pub container: &'a str,
    /// As a publisher: its connection, and its client id.
    pub names: &'a [String; 2],
}

impl Subscriber<'_> {
    /// The name of the link up to any `|`, after the client id unless it is global. JMS keeps the names
    /// of shared subscriptions that are not durable apart from the others.
    pub fn subscription(&self, is_global: bool, is_durable: bool) -> String {
        let name = self.link.split('|').next().unwrap_or_default();
        match (is_global, is_durable) {
            (true, true) => name.into(),
            (true, false) => format!("|{name}|shared"),
            (false, true) => format!("{}|{name}", self.container),
            (false, false) => format!("{}|{name}|shared", self.container),
        }
    }

    /// Leaves in the source only what will hold.
    pub fn wish(&self, source: &mut Source, node: Node<TopicPattern>) -> Result<Wish> {
        let (selector, no_local) = filters(source, matches!(node, Node::Topic(_)))?;
        let topic = match node {
            Node::Topic(topic) => topic,
            Node::Queue(address) => {
                let filter = Filter { selector, ..Filter::default() };
                let browses = source.distribution_mode == Some(DistributionMode::Copy);
                return Ok(Wish { from: ReadFrom::Queue { address, filter }, browses });
            }
        };
        let durable = source.durable != TerminusDurability::None;
        let (shared, is_global) =
            (has(&source.capabilities, "shared"), has(&source.capabilities, "global"));
        if !shared && durable && self.link.contains('|') {
            return Err(fault(
                AmqpError::InvalidField,
                "the name of a durable subscription cannot contain |",
            ));
        }
        let expiry = expiry_of(source).filter(|_| durable);
        (source.expiry_policy, source.timeout) =
            if durable { expiry_fields(expiry) } else { (TerminusExpiryPolicy::LinkDetach, 0) };
        let asked = Subscribe {
            name: (durable || shared).then(|| self.subscription(is_global, durable)),
            ignores: no_local.then(|| self.names[usize::from(durable)].clone()),
            selector,
            durable,
            shared,
            replaces: true,
            expiry,
            ..topic.into()
        };
        Ok(Wish { from: ReadFrom::Topic(asked), browses: false })
    }
}

/// `session-end` is what a client sends if it chooses no policy. Ending a durable subscription for
/// that would lose the messages of every client that asks only for durability.
fn expiry_of(source: &Source) -> Option<SubscriptionExpiry> {
    let waits_for_connection = match source.expiry_policy {
        TerminusExpiryPolicy::LinkDetach => false,
        TerminusExpiryPolicy::ConnectionClose => true,
        TerminusExpiryPolicy::SessionEnd | TerminusExpiryPolicy::Never => return None,
    };
    let timeout = Duration::from_secs(source.timeout.into());
    Some(SubscriptionExpiry { waits_for_connection, timeout })
}

/// The `expiry-policy` and the `timeout` that describe a durable subscription.
fn expiry_fields(expiry: Option<SubscriptionExpiry>) -> (TerminusExpiryPolicy, u32) {
    let Some(expiry) = expiry else { return (TerminusExpiryPolicy::Never, 0) };
    let policy = match expiry.waits_for_connection {
        true => TerminusExpiryPolicy::ConnectionClose,
        false => TerminusExpiryPolicy::LinkDetach,
    };
    (policy, expiry.timeout.as_secs().try_into().unwrap_or(u32::MAX))
}

/// The selector, and whether no-local is asked for. An unknown filter is refused, since few clients
/// would notice that it was left out.
fn filters(source: &mut Source, is_topic: bool) -> Result<(Option<Selector>, bool)> {
    let (mut selector, mut no_local, mut held) = (None, false, Vec::new());
    for (name, filter) in source.filter.take().into_iter().flatten() {
        let kind = |(code, symbol): (u64, &str)| match &filter {
            Value::Described(it) if it.descriptor == Descriptor::Code(code) => Some(&it.value),
            Value::Described(it) if it.descriptor == Descriptor::Name(symbol.into()) => {
                Some(&it.value)
            }
            _ => None,
        };
        match (kind(SELECTOR), kind(NO_LOCAL)) {
            (Some(Value::String(text)), _) if selector.is_none() => {
                selector = Some(parse_selector(text)?)
            }
            (_, Some(_)) if is_topic => no_local = true,
            // JMS gives it no meaning on a queue, and passes it all the same.
            (_, Some(_)) => continue,
            _ if filter == Value::Null => continue,
            _ => {
                let why = format!(
                    "the filter {:.100} is not supported; a link may have one {} and {}",
                    name.as_str(),
                    SELECTOR.1,
                    NO_LOCAL.1
                );
                return Err(fault(AmqpError::NotImplemented, why));
            }
        }
        held.push((name, filter));
    }
    source.filter = (!held.is_empty()).then(|| held.into_iter().collect());
    Ok((selector, no_local))
}

fn parse_selector(text: &str) -> Result<Selector> {
    text.parse().map_err(|why| {
        from_refusal(
            xmitq_core::message::Reason::BadRequest
                .because(format!("the selector is not valid: {why}")),
        )
    })
}

/// Of a durable subscription that a client has asked for by its name alone.
pub fn source_of(known: &Subscribe) -> Source {
    let described = |name: &str, (code, _): (u64, &str), text: String| {
        let filter = serde_amqp::described::Described {
            descriptor: Descriptor::Code(code),
            value: text.into(),
        };
        (Symbol::from(name), Value::Described(filter.into()))
    };
    let selector =
        known.selector.iter().map(|it| described("jms-selector", SELECTOR, it.to_string()));
    let no_local = known.ignores.iter().map(|_| described("no-local", NO_LOCAL, String::new()));
    let capabilities = ["topic"].into_iter().chain(known.shared.then_some("shared"));
    let (expiry_policy, timeout) = expiry_fields(known.expiry);
    Source {
        address: Some(Node::Topic(&known.topic).to_string()),
        durable: TerminusDurability::UnsettledState,
        expiry_policy,
        timeout,
        distribution_mode: Some(DistributionMode::Copy),
        filter: Some(selector.chain(no_local).collect()),
        capabilities: Some(capabilities.map(Symbol::from).collect::<Vec<_>>().into()),
        ..Source::default()
    }
}
