//! Tests through the real binary, real sockets and really loaded libraries.

mod access;
mod authors;
mod built_ins;
mod certificates;
mod channels;
mod commands;
mod containment;
mod delivery;
mod examples;
mod exits;
mod loading;
mod pairings;
mod partners;
mod recovery;
mod reload;
mod repairs;
mod reports;
mod resynchronisation;
mod routing;
mod scripting;
mod startup;
mod support;
mod tls;
