//! The rules that every front end applies to its clients, written once.
//!
//! A front end authenticates a client as a [`Principal`]. It prepares each put with a [`Stamper`],
//! checks each reader with the functions in [`consume`], and sends its requests through a
//! [`Pipeline`], which keeps their replies in order. Nothing here does any I/O, so the state
//! machine of a protocol can use it.

pub mod consume;
mod pipeline;
mod principal;
pub mod put;

pub use pipeline::Pipeline;
pub use principal::{LocalAccount, Principal};
pub use put::{PutError, Stamper};
