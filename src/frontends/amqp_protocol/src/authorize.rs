//! Checking that the user may use a link's node, at the attach and again after a reload.

use crate::connection::{Connection, PendingReply};
use crate::node::Node;
use crate::terminus::SourceSpec;
use xmitq_core::config::Permission;
use xmitq_core::wire::command::ReadFrom;
use xmitq_manager::Checked;
use xmitq_session::{consume, put};

impl Connection {
    pub(crate) fn authorize_target(&self, node: &Node) -> Checked {
        node.check_reachable(&self.host.config().queues)?;
        let options = node.clone().into();
        let destination = self.temporary_nodes.classify(node);
        self.host
            .authorize(|principal, access| put::authorize(principal, access, &options, destination))
    }

    pub(crate) fn authorize_source(&self, source: &SourceSpec) -> Checked {
        self.host.authorize(|principal, access| match &source.from {
            ReadFrom::Queue { address, .. } if source.is_browser => {
                consume::authorize_browse(principal, access, address, None)
            }
            // A connection needs no further permission to subscribe to its own temporary topic. A
            // named subscription does need it, because it could outlast the topic.
            ReadFrom::Topic(subscription)
                if subscription.name.is_none()
                    && self.temporary_nodes.has_topic(subscription.topic.as_str()) =>
            {
                principal.check(access, Permission::UseAgent)
            }
            from => consume::authorize_reader(principal, access, from),
        })
    }

    /// Detaches the consumers that a reload has left without permission. Producers need no such
    /// check, because each of their messages is checked.
    pub fn reauthorize_links(&mut self) {
        self.is_reauthorization_due = matches!(self.pending_reply, Some(PendingReply::Attach(_)));
        let mut refused = Vec::new();
        for (&id, link) in &self.links {
            if let Some(sender) = link.sender()
                && let Err(refusal) = self.authorize_source(&sender.source)
            {
                refused.push((id, refusal));
            }
        }
        for (id, refusal) in refused {
            self.refuse_link(id, refusal);
        }
    }
}
