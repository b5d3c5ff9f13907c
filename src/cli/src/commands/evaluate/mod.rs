//! Commands that try xmitq out on this host, with temporary agents of their own.

pub mod bench;
pub mod demo;
mod testbed;
