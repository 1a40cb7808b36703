//! The manager daemon: the sockets, the clock and the disk around [`creel_control::Cluster`].
//!
//! The modules follow the way of a request, and each imports only those listed after it.

// Standing by, and beginning and ending a term.
mod leadership;

// Front ends. Each is given a `Term`.
mod http;

mod yarn;

mod agents;

mod archive;

mod notices;

mod renewer;

mod term;

// Snapshots and history, read on threads of their own.
mod readers;

// The one thread that decides.
mod engine;

// What those use.
mod views;

mod links;

pub mod store;

mod site;

mod webhook;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use creel_control::Settings;
pub use leadership::{Config, Options, Port, Ports, run, run_with};
pub use site::access::decode_secret;
pub use site::delegation::TokenLifetimes;
pub use site::kerberos::Kerberos;
pub use site::proxies::ProxyRules;
pub use site::tls::Tls;
pub use webhook::{Webhook, WebhookRules};

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
