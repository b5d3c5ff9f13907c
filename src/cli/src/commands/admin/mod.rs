//! Commands that inspect and operate a running agent's channels, queues and cluster.

pub mod channel;
pub mod cluster;
pub mod connections;
pub mod dlq;
mod export;
pub mod queue;
mod repair;
pub mod route;
pub mod status;
pub mod trace;
