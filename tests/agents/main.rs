//! Tests that use the real binary, real sockets and really loaded libraries.
//!
//! [`support`] explains how to write one. Tests that need root or are slow are ignored, and
//! `tests/disks` runs them.

mod access;
mod amqp;
mod applications;
mod authors;
mod bench;
mod built_ins;
mod certificates;
mod channels;
mod clocks;
mod cluster;
mod commands;
mod connections;
mod containment;
mod damage;
mod dedupe;
mod delivery;
mod docs;
mod encoded;
mod endurance;
mod examples;
mod exits;
mod export;
mod fan_out;
mod files;
mod frozen;
mod hazards;
mod http;
mod ibm;
mod limits;
mod links;
mod loading;
mod logging;
mod pairings;
mod partners;
mod pipes;
mod recovery;
mod refusals;
mod reload;
mod repairs;
mod reports;
mod resynchronisation;
mod roles;
mod routing;
mod scripting;
mod service;
mod space;
mod startup;
mod support;
mod tls;
mod trace;
mod waiting;
