//! Creel's scheduler: who gets which room, and why not.
//!
//! A pure state machine with no I/O, clock, threads or hash order, so the same events always
//! give the same decisions. Start at [`Scheduler`].

pub mod config;
mod interface;
mod scheduler;
mod state;

pub use config::QueueConfig;
pub use interface::*;
pub use scheduler::Scheduler;
