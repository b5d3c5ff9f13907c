//! Tests through the real binary, real sockets and really loaded libraries.

mod channels;
mod commands;
mod delivery;
mod examples;
mod exits;
mod loading;
mod recovery;
mod startup;
mod support;
mod tls;
