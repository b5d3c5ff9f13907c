//! The programs that use the agent: on its own host through a socket, and from others through a client
//! channel, AMQP or HTTP.

pub mod amqp;
mod browse;
mod caller;
mod commands;
mod desk;
mod guesses;
pub mod http;
pub mod inquiry;
pub mod local;
mod passwords;
mod proof;
mod puts;
mod readers;
mod register;
pub mod remote;
mod socket;

pub use caller::Caller;
pub use desk::Desk;
pub use passwords::Passwords;
pub use register::Register;
