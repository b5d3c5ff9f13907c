//! The C interface that `mqi/include/cmqc.h` declares. The crate `xmitq-mqi-calls` implements the
//! calls.
//!
//! # Safety
//!
//! Every function here has the same contract with the calling program. Each pointer is null, or is
//! valid for the type that the header declares and for the length that is passed beside it. No
//! other thread writes to that memory during the call. Each `unsafe fn` of this crate requires the
//! same of its pointers, and of the pointers and offsets inside the structures that they lead to.

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]
#![deny(clippy::undocumented_unsafe_blocks)]

mod calls;
mod connect;
mod handles;
mod memory;
mod report;
mod unsupported;
