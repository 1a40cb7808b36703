//! The manager daemon: the sockets, the clock and the disk around [`creel_control::Cluster`].

mod access;
mod census;
mod engine;
mod http;
mod links;
mod listeners;
mod queues;
mod socket_owner;
mod state;
pub mod store;
mod term;
mod views;
mod yarn;

use std::net::IpAddr;
use std::path::PathBuf;

pub use access::decode_secret;
pub use creel_control::Settings;
pub use listeners::{Port, Ports};
pub use term::run;

pub struct Config {
    /// Holds the lock, the process id and, with SQLite, the state.
    pub dir: PathBuf,
    pub bind: IpAddr,
    /// What others call this machine.
    pub host: String,
    pub http_port: Port,
    pub rpc_port: Port,
    pub queues: Option<PathBuf>,
    pub settings: Settings,
    /// When set, stored nodes that are not among these are forgotten at the start.
    pub only_nodes: Option<Vec<String>>,
}

fn now() -> creel_types::Time {
    std::time::SystemTime::now().into()
}
