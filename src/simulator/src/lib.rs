//! A deterministic simulator, which runs the real queue manager, channel and wire code of several
//! agents on simulated disks, networks and clocks.
//!
//! A seed decides everything that happens. A run begins with a fault phase, and ends with a healthy
//! phase in which every queue must drain. The [`checker`] then judges what the clients saw.
//! `docs/internals/testing.md` has the commands.
//!
//! All state is in one [`world::World`], and each module adds the methods for its own part. These
//! modules stand in for the parts of a real agent:
//!
//! | Module | Stands in for |
//! |---|---|
//! | [`host`] | The store's thread |
//! | [`endpoint`] | The driver of a connection |
//! | [`network`] | TCP |
//! | [`channel`] | A channel's supervisor |
//! | [`exits`] | The exit host |

#![cfg(test)]

mod channel;
mod checker;
mod clients;
mod cluster;
mod consumers;
mod endpoint;
mod exits;
mod faults;
mod host;
mod messages;
mod network;
mod operator;
mod plan;
mod producers;
mod response;
mod run;
mod tests;
mod world;
