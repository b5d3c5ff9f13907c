//! The state that all HTTP connections share.

use crate::history::History;
use crate::leases::Leases;
use std::sync::Arc;
use xmitq_runtime::listener::ConnectionLimiter;

#[derive(Default)]
pub struct HttpState {
    pub connections: Arc<ConnectionLimiter>,
    pub leases: Arc<Leases>,
    pub history: Arc<History>,
}
