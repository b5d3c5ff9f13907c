//! The implementation for Unix.

pub mod files;
pub mod folders;
pub mod helper;
pub mod library;
pub mod local;
pub mod output;
pub mod process;
pub mod supervisor;
