#![allow(dead_code, unused_imports)]
mod channel;
mod config;
mod exit;
mod message;
mod queue;
mod store;
#[cfg(test)]
mod testing;
mod wire;
