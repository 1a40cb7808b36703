//! The manager daemon: the sockets, the clock and the disk around [`creel_control::Cluster`].

mod access;
mod archive;
mod census;
mod engine;
mod groups;
mod history;
mod http;
mod leadership;
mod links;
mod listeners;
mod monitor;
mod news;
mod queues;
mod socket_owner;
mod state;
pub mod store;
mod term;
mod tls;
mod views;
mod watchers;
mod yarn;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use access::decode_secret;
pub use creel_control::Settings;
pub use leadership::run;
pub use listeners::{Port, Ports};
pub use monitor::webhook::Webhook;
pub use tls::Tls;

pub struct Config {
    /// Holds the lock and the process id.
    pub dir: PathBuf,
    /// By default, SQLite in `dir`.
    pub store: Option<store::Location>,
    pub tls: Tls,
    /// Where ended jobs' logs are gathered.
    pub log_archive: Option<creel_storage::Address>,
    /// For each user who is not an administrator.
    pub requests_per_second: NonZeroU32,
    pub bind: IpAddr,
    /// What others call this machine.
    pub host: String,
    pub http_port: Port,
    pub rpc_port: Port,
    pub more_rpc_ports: Vec<u16>,
    /// Stock NodeManagers may join from these without proving who they are.
    pub stock_nodes: Vec<ipnet::IpNet>,
    pub queues: Option<PathBuf>,
    pub settings: Settings,
    pub webhook: Option<Webhook>,
    /// When set, stored nodes that are not among these are forgotten at the start.
    pub only_nodes: Option<Vec<String>>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now() -> creel_types::Time {
    std::time::SystemTime::now().into()
}
