//! Running the channels.
//!
//! Each channel has a supervisor task for each partner, which others reach through a
//! [`ChannelHandle`]. A supervisor dials its partner, or is given a connection that the channels'
//! port has accepted. It then runs that connection, which drives the state machine in
//! `xmitq_channel`. A client channel has no supervisor, only a [`ClientChannelState`].

mod accept;
mod changes;
mod client_channel;
mod cluster;
mod connection;
mod enrol;
mod establish;
mod frame_stream;
mod handle;
mod load;
mod pacer;
mod placeholder;
mod probes;
mod refused_peer;
mod report;
pub mod route;
mod service;
mod status_cell;
mod supervisor;
mod timetable;

pub use accept::{ChannelPort, ClientChannelHandler};
pub use client_channel::{ClientChannelState, ClientPermit};
pub use cluster::member_channels;
pub use enrol::enrol;
pub use handle::{ChannelHandle, Operation, OperationResult};
pub use load::{load_channel, load_failure_for_partner};
pub(crate) use placeholder::PatternPlaceholder;
pub use service::ChannelService;
pub use status_cell::ChannelStatusCell;
