//! The names by which a client, its subscriptions and its publications are known.

use fe2o3_amqp_types::performatives::Open;

pub struct ClientIdentity {
    /// JMS calls this the client id.
    container_id: String,
    /// Marks the publications of this connection.
    connection_publisher: String,
    /// Marks the publications of every connection with this container id.
    container_publisher: String,
    /// Qpid JMS gives some frames a meaning of its own.
    pub is_qpid_jms: bool,
}

impl ClientIdentity {
    pub fn new(open: Open) -> Self {
        let product = open.properties.as_ref().and_then(|properties| properties.get("product"));
        Self {
            connection_publisher: uuid::Uuid::new_v4().to_string(),
            container_publisher: format!("client {}", open.container_id),
            is_qpid_jms: product == Some(&"QpidJMS".into()),
            container_id: open.container_id,
        }
    }

    /// Returns the names that mark the client's publications, for the `no-local` filter.
    pub fn publisher_names(&self) -> Vec<String> {
        vec![self.connection_publisher.clone(), self.container_publisher.clone()]
    }

    /// Returns the publisher that a `no-local` subscription ignores. A durable subscription
    /// outlives its connection, so it identifies the publisher by the container id.
    pub fn no_local_publisher(&self, is_durable: bool) -> &str {
        if is_durable { &self.container_publisher } else { &self.connection_publisher }
    }

    /// Returns the name of a link's subscription. It is the link's name up to any `|`, prefixed
    /// with the container id unless the subscription is global. A name that is not durable ends in
    /// `|shared`, because JMS gives such subscriptions a namespace of their own.
    pub fn subscription_name(&self, link_name: &str, is_global: bool, is_durable: bool) -> String {
        let name = link_name.split('|').next().unwrap_or_default();
        match (is_global, is_durable) {
            (true, true) => name.into(),
            (true, false) => format!("|{name}|shared"),
            (false, true) => format!("{}|{name}", self.container_id),
            (false, false) => format!("{}|{name}|shared", self.container_id),
        }
    }
}
