//! The host of exits that were written for IBM MQ. `docs/reference/ibm-exits.md` says how they are
//! called.
//!
//! Such an exit is trusted to keep the contract in IBM's `cmqxc.h`. Null pointers, lengths and
//! responses are checked all the same.

#[allow(unsafe_code)]
mod call;
mod channel_info;
#[allow(unsafe_code)]
mod credentials;
#[allow(unsafe_code)]
mod definition;
#[allow(unsafe_code)]
mod entry_points;
mod host;
mod instance;
#[allow(unsafe_code)]
mod lent;
mod retry;
mod security;

pub use host::IbmHost;
