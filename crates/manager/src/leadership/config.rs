//! What an operator decides about a manager.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use creel_control::Settings;
use creel_yarn::ipc::Protections;

use super::listeners::Port;
use crate::site::delegation::TokenLifetimes;
use crate::site::kerberos::Kerberos;
use crate::site::proxies::ProxyRules;
use crate::site::tls::Tls;
use crate::store;
use crate::webhook::{Webhook, WebhookRules};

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
    /// When set, stored nodes that are not among these are forgotten at the start, except stock
    /// nodes that have containers.
    pub only_nodes: Option<Vec<String>>,
}

/// The settings that have a default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    pub proxies: ProxyRules,
    pub delegation_tokens: TokenLifetimes,
    pub kerberos: Option<Kerberos>,
    /// What callers on YARN's port must use.
    pub rpc_protection: Protections,
    pub job_webhooks: WebhookRules,
}

impl Config {
    pub(super) fn url(&self, ports: super::Ports) -> String {
        let scheme = if self.tls == Tls::Off { "http" } else { "https" };
        format!("{scheme}://{}:{}", self.host, ports.http)
    }

    pub(super) fn has_standbys(&self) -> bool {
        matches!(self.store, Some(store::Location::Etcd { .. }))
    }

    pub(super) fn location(&self) -> store::Location {
        self.store.clone().unwrap_or_else(|| store::Location::Folder(self.dir.clone()))
    }
}
