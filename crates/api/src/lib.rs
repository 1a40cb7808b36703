//! Creel's own protocols: the HTTP API with its client, and the link between agent and manager.

mod client;
mod cluster;
mod drivers;
pub mod exec;
mod flows;
pub mod framing;
pub mod image;
mod jobs;
pub mod link;
mod monitoring;
mod security;
mod sizing;
mod token;

pub use client::{Client, Error};
pub use cluster::*;
pub use drivers::*;
pub use flows::*;
pub use jobs::*;
pub use monitoring::*;
pub use security::*;
pub use sizing::*;
pub use token::{join_token, split_token};

/// Every native route starts with this.
pub const PREFIX: &str = "/api/v1";

/// The refusal of a reload that has nothing to read. It shares its code with that of a bad file.
pub const NO_QUEUE_FILE: &str = "the manager has no queue file; start it with --queues FILE";
