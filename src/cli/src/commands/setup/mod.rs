//! Commands that write configurations, certificates, keys and manuals. They need no agent.

pub mod cert;
pub mod client;
pub mod import;
pub mod init;
pub mod key;
pub mod manual;
