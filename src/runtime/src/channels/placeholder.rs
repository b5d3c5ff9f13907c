//! The status of a channel whose partner is a pattern that no partner has matched yet.

use super::ChannelStatusCell;
use std::sync::Arc;
use xmitq_core::config::{Start, Template};
use xmitq_core::wire::status::ChannelState;

/// Gives a definition with a `*` in `partner` a row in the status, while it has no partner.
#[derive(Clone)]
pub(crate) struct PatternPlaceholder {
    pub template: Template,
    pub status: Arc<ChannelStatusCell>,
}

impl PatternPlaceholder {
    pub fn new(template: &Template) -> Self {
        let def = template.sample();
        let partners = template.partners();
        let reason = if def.sends() {
            Some(format!(
                "no transmission queue matches the partner pattern {partners}; define a \
                 transmission queue for each partner, with the partner's name"
            ))
        } else if def.start == Start::OnMessage {
            None
        } else {
            Some(format!("waiting for a partner that matches {partners} to connect"))
        };
        let status = Arc::new(ChannelStatusCell::new(Arc::new(def)));
        status.set_disconnected(ChannelState::Inactive, reason, None);
        Self { template: template.clone(), status }
    }
}
