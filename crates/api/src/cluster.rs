//! The cluster, its nodes, queues and tokens, as the HTTP API shows them.

use std::collections::BTreeSet;

use creel_types::{Mebibytes, Resources, Span, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub version: String,
    pub cluster_timestamp: u64,
    pub epoch: u32,
    /// Where YARN's protocols are served, on the same host.
    pub rpc_port: u16,
    /// Who the caller is.
    pub user: String,
    pub admin: bool,
    pub ready_nodes: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: String,
    pub host: String,
    pub rack: String,
    pub labels: BTreeSet<String>,
    /// `ready`, `draining`, `drained`, `unhealthy`, `disconnected` or `lost`.
    pub state: String,
    /// Why it takes no work.
    pub problem: Option<String>,
    pub capacity: Resources,
    /// Granted to containers.
    pub running: Resources,
    pub used_mb: Mebibytes,
    pub memory: crate::MemorySplit,
    pub containers: u32,
    pub holds: Vec<Hold>,
    /// How memory limits are kept.
    pub enforcement: String,
    pub capabilities: BTreeSet<String>,
    /// The capabilities that it does not have.
    pub lacks: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeDetail {
    #[serde(flatten)]
    pub node: Node,
    pub running_containers: Vec<crate::Container>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub job: String,
    pub held: Resources,
    pub idle: Resources,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    /// What still runs after this long is stopped. Without it, everything may finish.
    pub deadline_ms: Option<Span>,
}

/// A parent's figures include its children's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    pub path: String,
    pub is_leaf: bool,
    pub stopped: bool,
    pub guarantee: Resources,
    pub maximum: Resources,
    pub running: Resources,
    pub held: Resources,
    pub held_idle: Resources,
    pub held_idle_mb_s: u64,
    pub waiting_jobs: u32,
    pub running_jobs: u32,
    pub containers: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenRole {
    /// Submits jobs and manages its own.
    User,
    /// Manages every job, node, queue and token.
    Admin,
    /// Joins a node to the cluster, and nothing else.
    Agent,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub user: String,
    pub role: TokenRole,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: u32,
    pub user: String,
    pub role: TokenRole,
    pub created_ms: Time,
    pub revoked: bool,
    /// Only in the answer that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// The body of every error.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Stable and kebab-case.
    pub code: String,
    /// The cause and the remedy.
    pub message: String,
}
