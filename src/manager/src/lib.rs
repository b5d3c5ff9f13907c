//! The queue manager, as a state machine over a [`Store`](xmitq_store::Store).
//!
//! Its driver repeats one turn: [`Manager::handle`] for every waiting request,
//! [`Manager::commit`] once for all of them, then [`Manager::serve`] for the reads.
//! [`Manager::deliver`] gives out no reply that depends on an uncommitted change.
//! After any error, drop the manager and open the store again.
//!
//! Every message has a number, `n`, which rises with each put to any queue. A *lane* holds one
//! queue's messages of one priority and persistence, in the order of their `n`.
//!
//! [`Manager`] owns the parts below and dispatches to them. Each part keeps its state to itself,
//! and uses only parts from its own row and the rows below.
//!
//! | Modules | Job |
//! |---|---|
//! | `puts`, `browse`, `repair`, `expiry`, `reroute` | Work that also looks at the sessions below |
//! | `readers`, `senders`, `receivers` | The sessions of programs and of the two channel ends |
//! | `router` | Admitting a message and putting it on its queues, with reports and dead letters |
//! | `cluster`, `topics`, `dedupe` | Cluster members, subscriptions, and the memory of repeats |
//! | `stage`, `catalog`, `queue_set` | The next commit, what each name means, and all queues |
//! | `request`, `records`, `queue` | The requests, the stored formats, and one queue in memory |
//!
//! `base` bundles `stage`, `catalog` and `queue_set`, which nearly every part borrows. The other
//! modules are small helpers, and each begins by saying what it is for.

mod base;
mod browse;
mod catalog;
mod clock;
mod cluster;
mod dedupe;
mod depth_watchers;
mod expiry;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod ids;
mod manager;
mod openings;
mod outcome;
mod permission;
mod puts;
mod queue;
mod queue_set;
mod readers;
mod receivers;
mod records;
mod repair;
mod request;
mod reroute;
mod router;
pub mod rules;
mod senders;
mod stage;
mod stops;
#[cfg(test)]
mod tests;
mod timers;
mod topics;
mod warnings;
#[cfg(test)]
mod watched_store;

pub use clock::Now;
pub use ids::Random;
pub use manager::Manager;
pub use outcome::{Checked, OpenError};
pub use permission::IncomingChannel;
pub use puts::follow_on_refusal;
pub use readers::too_many_leases_refusal;
pub use records::{Note, RecordChange, RecordQuery, backup_label_changes};
pub use repair::in_doubt_refusal;
pub use request::{
    Arrival, ChannelEvent, ClientRequest, Disposal, Fix, OperatorRequest, Presence, ReceiverEvent,
    ReceiverRequest, Rejected, RepairOrder, Reply, Request, Route, Seen, SenderEvent,
    SenderRequest, ServiceWork, SessionId, Settled, Summary, TracedArrival, Undelivered,
};
pub use stops::StoppedChannels;
