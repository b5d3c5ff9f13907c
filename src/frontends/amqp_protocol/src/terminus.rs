//! Reading what a client asks for in a link's terminus, which is its source or its target.

use crate::client::ClientIdentity;
use crate::error::{Result, amqp_error, from_refusal};
use crate::node::Node;
use fe2o3_amqp_types::definitions::AmqpError;
use fe2o3_amqp_types::messaging::{
    DistributionMode, FilterSet, Source, TerminusDurability, TerminusExpiryPolicy,
};
use serde_amqp::Value;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::{Array, Symbol};
use std::time::Duration;
use xmitq_core::message::{Filter, Reason, Selector, TopicPattern};
use xmitq_core::wire::command::{ReadFrom, Subscribe, SubscriptionExpiry};

const SUPPORTED_CAPABILITIES: [&str; 6] =
    ["queue", "topic", "temporary-queue", "temporary-topic", "shared", "global"];

const SELECTOR: FilterType =
    FilterType { code: 0x468C_0000_0004, name: "apache.org:selector-filter:string" };
const NO_LOCAL: FilterType =
    FilterType { code: 0x468C_0000_0003, name: "apache.org:no-local-filter:list" };

pub type Capabilities = Option<Array<Symbol>>;

pub fn has_capability(capabilities: &Capabilities, name: &str) -> bool {
    let Some(Array(symbols)) = capabilities else { return false };
    symbols.iter().any(|symbol| symbol.as_str() == name)
}

pub fn is_topic(capabilities: &Capabilities) -> bool {
    has_capability(capabilities, "topic") || has_capability(capabilities, "temporary-topic")
}

/// Returns those of the client's capabilities that mean something to the agent.
pub fn supported_capabilities(capabilities: Capabilities) -> Capabilities {
    let Array(mut symbols) = capabilities?;
    symbols.retain(|symbol| SUPPORTED_CAPABILITIES.contains(&symbol.as_str()));
    (!symbols.is_empty()).then(|| symbols.into())
}

/// Where the messages of a sender link come from.
#[derive(Clone)]
pub struct SourceSpec {
    pub from: ReadFrom,
    /// A browser is sent copies, and the messages stay on their queue.
    pub is_browser: bool,
}

impl SourceSpec {
    /// Reads a client's source, and leaves in it only what the agent will honour.
    pub fn negotiate(
        source: &mut Source,
        link_name: &str,
        client: &ClientIdentity,
    ) -> Result<Self> {
        let address = source.address.as_deref().unwrap_or_default();
        let node = Node::<TopicPattern>::parse(address, is_topic(&source.capabilities))
            .map_err(from_refusal)?;
        let Filters { selector, no_local } =
            negotiate_filters(source, matches!(node, Node::Topic(_)))?;
        let topic = match node {
            Node::Topic(topic) => topic,
            Node::Queue(address) => {
                let filter = Filter { selector, ..Filter::default() };
                let is_browser = source.distribution_mode == Some(DistributionMode::Copy);
                return Ok(Self { from: ReadFrom::Queue { address, filter }, is_browser });
            }
        };
        let durable = source.durable != TerminusDurability::None;
        let shared = has_capability(&source.capabilities, "shared");
        let is_global = has_capability(&source.capabilities, "global");
        if !shared && durable && link_name.contains('|') {
            let why = "the name of a durable subscription must not contain the character `|`";
            return Err(amqp_error(AmqpError::InvalidField, why));
        }
        let expiry = if durable { read_expiry(source) } else { None };
        if durable {
            write_expiry(expiry, source);
        } else {
            source.expiry_policy = TerminusExpiryPolicy::LinkDetach;
            source.timeout = 0;
        }
        let has_name = durable || shared;
        let subscription = Subscribe {
            name: has_name.then(|| client.subscription_name(link_name, is_global, durable)),
            ignores: no_local.then(|| client.no_local_publisher(durable).into()),
            selector,
            durable,
            shared,
            replaces: true,
            expiry,
            ..topic.into()
        };
        Ok(Self { from: ReadFrom::Topic(subscription), is_browser: false })
    }
}

/// Returns when a durable subscription ends. A client that chooses no policy sends `session-end`.
/// Honouring that would lose the messages of every client that asks only for durability.
fn read_expiry(source: &Source) -> Option<SubscriptionExpiry> {
    let waits_for_connection = match source.expiry_policy {
        TerminusExpiryPolicy::LinkDetach => false,
        TerminusExpiryPolicy::ConnectionClose => true,
        TerminusExpiryPolicy::SessionEnd | TerminusExpiryPolicy::Never => return None,
    };
    let timeout = Duration::from_secs(source.timeout.into());
    Some(SubscriptionExpiry { waits_for_connection, timeout })
}

/// Sets the `expiry-policy` and the `timeout` that describe a durable subscription.
fn write_expiry(expiry: Option<SubscriptionExpiry>, source: &mut Source) {
    let Some(expiry) = expiry else {
        source.expiry_policy = TerminusExpiryPolicy::Never;
        source.timeout = 0;
        return;
    };
    source.expiry_policy = if expiry.waits_for_connection {
        TerminusExpiryPolicy::ConnectionClose
    } else {
        TerminusExpiryPolicy::LinkDetach
    };
    source.timeout = expiry.timeout.as_secs().try_into().unwrap_or(u32::MAX);
}

/// The numeric and the symbolic descriptor of a filter. A client may use either.
struct FilterType {
    code: u64,
    name: &'static str,
}

impl FilterType {
    /// Returns the value of a filter, if the filter is of this type.
    fn value_of<'a>(&self, filter: &'a Value) -> Option<&'a Value> {
        let Value::Described(described) = filter else { return None };
        let is_this_type = match &described.descriptor {
            Descriptor::Code(code) => *code == self.code,
            Descriptor::Name(name) => name.as_str() == self.name,
        };
        is_this_type.then_some(&described.value)
    }

    fn with_value(&self, text: String) -> Value {
        let described = Described { descriptor: Descriptor::Code(self.code), value: text.into() };
        Value::Described(described.into())
    }
}

#[derive(Default)]
struct Filters {
    selector: Option<Selector>,
    no_local: bool,
}

/// Reads the source's filters, and leaves in it those that apply. An unknown filter is refused,
/// because few clients would notice that the reply omits it.
fn negotiate_filters(source: &mut Source, is_topic: bool) -> Result<Filters> {
    let mut filters = Filters::default();
    let mut applied = FilterSet::new();
    for (name, filter) in source.filter.take().unwrap_or_default() {
        if let Some(Value::String(text)) = SELECTOR.value_of(&filter)
            && filters.selector.is_none()
        {
            filters.selector = Some(parse_selector(text)?);
            applied.insert(name, filter);
        } else if NO_LOCAL.value_of(&filter).is_some() {
            // JMS gives `no-local` no meaning on a queue, but sends it all the same.
            if is_topic {
                filters.no_local = true;
                applied.insert(name, filter);
            }
        } else if filter != Value::Null {
            let why = format!(
                "the filter {:.100} is not supported; the only filters that a link can have are \
                 one selector filter ({}) and one no-local filter ({})",
                name.as_str(),
                SELECTOR.name,
                NO_LOCAL.name
            );
            return Err(amqp_error(AmqpError::NotImplemented, why));
        }
    }
    source.filter = (!applied.is_empty()).then_some(applied);
    Ok(filters)
}

fn parse_selector(text: &str) -> Result<Selector> {
    text.parse().map_err(|why| {
        from_refusal(Reason::BadRequest.because(format!("the selector is not valid: {why}")))
    })
}

/// Describes a durable subscription to a client that has asked for it only by name.
pub fn subscription_source(subscription: &Subscribe) -> Source {
    let mut filters = FilterSet::new();
    if let Some(selector) = &subscription.selector {
        filters.insert("jms-selector".into(), SELECTOR.with_value(selector.to_string()));
    }
    if subscription.ignores.is_some() {
        filters.insert("no-local".into(), NO_LOCAL.with_value(String::new()));
    }
    let mut capabilities = vec![Symbol::from("topic")];
    if subscription.shared {
        capabilities.push("shared".into());
    }
    let mut source = Source {
        address: Some(Node::Topic(&subscription.topic).to_string()),
        durable: TerminusDurability::UnsettledState,
        distribution_mode: Some(DistributionMode::Copy),
        filter: Some(filters),
        capabilities: Some(capabilities.into()),
        ..Source::default()
    };
    write_expiry(subscription.expiry, &mut source);
    source
}
