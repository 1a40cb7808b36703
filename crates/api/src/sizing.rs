//! Right-sizing as the HTTP API shows it: jobs' reservations, their history, and waste.

use creel_types::{Mebibytes, Sample, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Container, Job, JobFacts, JobFlow};

/// A job, with its flow and what right-sizing adds. It also reads as a plain [`Job`].
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SizedJob {
    #[serde(flatten)]
    pub job: Job,
    #[serde(flatten)]
    pub flow: JobFlow,
    /// Absent unless it opted in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizing: Option<JobSizing>,
    /// In the answer to a submission: why it starts at another size than it asked for, and the like.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// The job's `running` and `granted_mb_s` count reservations.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobSizing {
    /// The limit of its latest container, and what that started with.
    pub request_mb: Mebibytes,
    pub reservation_mb: Mebibytes,
    /// Its executors' heap, if that is cut.
    pub heap_mb: Option<Mebibytes>,
    /// Requested and not reserved, now and over time.
    pub lent_mb: Mebibytes,
    pub saved_mb_s: u64,
    /// Reserved for runs that were then stopped.
    pub lost_mb_s: u64,
    /// Containers whose reservation had to rise.
    pub raised: u64,
    /// Containers that were stopped, and run again in full.
    pub stopped: u64,
}

/// It also reads as a [`JobDetail`](crate::JobDetail).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = JobDetail)]
pub struct SizedDetail {
    #[serde(flatten)]
    pub job: SizedJob,
    #[serde(flatten)]
    pub facts: JobFacts,
    pub history: Vec<SizedContainer>,
    pub timeline: Vec<Sample>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SizedContainer {
    #[serde(flatten)]
    pub container: Container,
    /// What it is charged, or was last. Absent unless it is right-sized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_mb: Option<Mebibytes>,
    /// What Spark calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<u32>,
    /// It ended badly, by its own doing or its node's.
    #[serde(default)]
    pub failed: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SizeFilter {
    /// By default everyone's are listed, and the caller's own are reset.
    pub user: Option<String>,
    pub name: Option<String>,
}

/// What is remembered of one job's containers of one size.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RememberedSize {
    pub user: String,
    pub name: String,
    /// A digest of the command, for a job that was given no name.
    pub command: Option<String>,
    pub master: bool,
    pub asked_mb: Mebibytes,
    /// The most that a container used in each run, oldest first. Zero was not measured.
    pub peaks_mb: Vec<Mebibytes>,
    /// The request that its next run gets, if it has had to grow.
    pub grown_mb: Option<Mebibytes>,
    /// What its next container would start with, if it opted in.
    pub reservation_mb: Mebibytes,
    pub heap_mb: Option<Mebibytes>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WasteFilter {
    /// Leaves out jobs that ended before this. The others count in full.
    pub since_ms: Option<Time>,
}

/// Memory granted and not used, with the most first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Waste {
    pub users: Vec<UserWaste>,
    pub jobs: Vec<JobWaste>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct WasteMeters {
    pub runs: u32,
    pub granted_mb_s: u64,
    pub unused_mb_s: u64,
    /// What right-sizing has already taken off the grant, and what its misses cost.
    pub saved_mb_s: u64,
    pub lost_mb_s: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UserWaste {
    pub user: String,
    #[serde(flatten)]
    pub meters: WasteMeters,
}

/// The runs of one job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobWaste {
    pub user: String,
    pub name: String,
    /// The id of its latest run.
    pub latest: String,
    #[serde(flatten)]
    pub meters: WasteMeters,
    /// Of one copy or executor.
    pub asked_mb: Mebibytes,
    pub peak_mb: Mebibytes,
    /// Ready to paste. Absent if the request is about right, or no run has shown what is.
    pub ask_for: Option<String>,
}
