//! Commands that check, run and maintain the agent itself.

pub mod backup;
pub mod check;
pub mod reload;
pub mod run;
pub mod store;
