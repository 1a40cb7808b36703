//! Driving jobs over the HTTP API: dependencies, sweeps, changes and reruns.

pub use creel_types::Progress;
use creel_types::{Indices, JobState, Mebibytes, Millicores, Span};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::image::{Image, JobImage};
use crate::{NewJob, SizedJob};

/// A job, with when and how it is to run. Only `job` is required.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Submission {
    pub job: NewJob,
    /// Jobs that must have succeeded first.
    #[serde(default)]
    pub after: Vec<String>,
    /// Jobs that must have ended first, in any way.
    #[serde(default)]
    pub after_any: Vec<String>,
    /// At most so many copies at once.
    pub max_running: Option<u32>,
    /// Runs only these copies, such as `3,7-9`. With one copy asked for, it means any indices.
    pub indices: Option<Indices>,
    /// Another submission with this key, by the same user, gives this job and starts none.
    pub key: Option<String>,
    pub webhook: Option<JobWebhook>,
    /// Each copy runs in it, and in a new folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// How long its work may wait before that is critical. By default its queue's limit.
    pub stall_after_ms: Option<Span>,
    /// Reserve what it is predicted to use, or never do. By default as its queue says.
    pub right_size: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobWebhook {
    /// The operator must have allowed it.
    pub url: String,
    /// Say nothing of a job that succeeds.
    #[serde(default)]
    pub only_failures: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Submitted {
    #[serde(flatten)]
    pub job: SizedJob,
    /// Its key was known, so this is the earlier job.
    pub repeated: bool,
}

impl Submitted {
    pub fn new(job: SizedJob, repeated: bool) -> Self {
        Self { job, repeated }
    }
}

/// How a job is driven, and how far it has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobFlow {
    pub paused: bool,
    /// How many jobs it still waits for.
    pub waits_for: u32,
    pub max_running: Option<u32>,
    pub rerun_of: Option<String>,
    /// For a native job.
    pub progress: Option<Progress>,
}

/// What only a job's own route tells.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobFacts {
    pub after: Vec<Step>,
    pub after_any: Vec<Step>,
    /// Absent if it runs all from 0.
    pub indices: Option<Indices>,
    /// Copies that failed with no retry left.
    pub failed_indices: Option<Indices>,
    /// Of a native job, for its owner and administrators.
    pub command: Option<Vec<String>>,
    pub directory: Option<String>,
    pub image: Option<JobImage>,
    /// Up to fifty that failed, those out of memory first; with none, the one nearest its limit.
    pub notable: Vec<crate::SizedContainer>,
    pub rights: Rights,
}

/// What the caller may do with a job.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Rights {
    /// Its output and its own page.
    pub read: bool,
    /// Kill, pause and change it.
    pub manage: bool,
    /// Use its user's rights, as to run it again.
    pub own: bool,
}

/// A job that another depends on.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub id: String,
    /// Both are absent once it has left the history.
    pub name: Option<String>,
    pub state: Option<JobState>,
}

/// All of it is done, or none.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct JobUpdate {
    pub queue: Option<String>,
    pub priority: Option<i32>,
    /// For running containers too, counted from their start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_ms: Option<Span>,
}

/// How a new job differs from the ended one that it repeats.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rerun {
    /// Only the copies that did not succeed, with their old indices.
    pub failed: bool,
    /// Also the jobs that its failure doomed, in their old order.
    pub dependents: bool,
    /// Jobs to wait for, in place of those that it waited for in vain.
    pub after: Vec<String>,
    pub memory_mb: Option<Mebibytes>,
    pub millicores: Option<Millicores>,
    pub time_limit_ms: Option<Span>,
    pub queue: Option<String>,
    pub priority: Option<i32>,
    pub retries: Option<u32>,
    pub max_running: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Reran {
    #[serde(flatten)]
    pub job: SizedJob,
    /// Each comes after those that it depends on. Its `rerun_of` names the doomed job.
    pub dependents: Vec<SizedJob>,
}

/// Jobs to kill in one moment, so that none starts in the room of another.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Kills {
    pub jobs: Vec<String>,
}
