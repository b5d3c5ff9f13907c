//! The state that all HTTP connections share.

use crate::leases::Leases;
use crate::samples::Sampler;
use crate::sessions::Sessions;
use std::sync::Arc;
use xmitq_runtime::listener::ConnectionLimiter;

#[derive(Default)]
pub struct HttpState {
    pub connections: Arc<ConnectionLimiter>,
    pub leases: Arc<Leases>,
    pub sessions: Arc<Sessions>,
    pub sampler: Arc<Sampler>,
}
