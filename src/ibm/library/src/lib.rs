//! The C interface of `include/cmqc.h`. What the calls do is in the crate `xmitq`.
//!
//! # Safety
//! Each pointer is null, or is valid for what the header and the lengths beside it say, and is not
//! written by another thread during the call. Every `unsafe` block here rests on that.

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]
#![deny(clippy::undocumented_unsafe_blocks)]

mod calls;
mod connect;
mod handles;
mod memory;
mod report;
mod unsupported;
