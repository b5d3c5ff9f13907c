//! Tests through the real binary, real sockets and really loaded libraries.

mod authors;
mod built_ins;
mod channels;
mod commands;
mod containment;
mod delivery;
mod examples;
mod exits;
mod loading;
mod recovery;
mod reload;
mod startup;
mod support;
mod tls;
