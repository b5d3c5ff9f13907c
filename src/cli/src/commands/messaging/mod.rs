//! Commands that put, get, publish and subscribe to messages.

pub mod context_args;
pub mod get;
mod header_args;
mod ids;
mod pipe;
pub mod put;
pub mod request;
pub mod retained;
pub mod sink;
pub mod subscribe;
pub mod subscription;
