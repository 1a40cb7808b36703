//! Snapshots of the books. *Running* room has containers in it. *Held* room is claimed by holds
//! and placeholders; the part of it that is gathered and empty is *held idle*.

use creel_types::{JobId, Resources, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobStatus {
    pub queue: String,
    pub priority: i32,
    /// Its own, or else its queue's default.
    pub time_limit: Option<Span>,
    pub containers: u32,
    /// Containers asked for and not yet granted.
    pub wanted: u64,
    /// Their sizes together.
    pub asked: Resources,
    pub running: Resources,
    pub held: Resources,
    pub held_idle: Resources,
    pub held_idle_mb_s: u64,
    /// It has lost a hold since its last grant, and with it any promised start.
    pub lost_hold: bool,
    /// How much more it could be given now, by free room and its queue's and user's limits.
    pub headroom: Resources,
}

/// A parent's figures include its children's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueStatus {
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
    pub spark_gangs: bool,
    pub growth: bool,
    pub max_running_jobs: Option<u32>,
    /// With what it inherits filled in.
    pub settings: crate::config::Settings,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeStatus {
    pub running: Resources,
    pub containers: u32,
    /// Holds and placeholders.
    pub holds: Vec<HoldStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HoldStatus {
    pub job: JobId,
    pub held: Resources,
    pub idle: Resources,
}

/// A place where the books differ from a recount, or break a rule.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);
