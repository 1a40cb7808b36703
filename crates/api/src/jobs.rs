//! Jobs as the HTTP API shows and takes them.

use std::collections::BTreeMap;

use creel_types::node::Usage;
use creel_types::{
    ContainerId, Finding, JobState, Mebibytes, Millicores, Resources, Sample, Span, Time,
};
use serde::{Deserialize, Serialize};
use serde_with::base64::Base64;
use serde_with::serde_as;
use utoipa::{IntoParams, ToSchema};

/// A command to run. Only `command` is required.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewJob {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Where it runs; by default a new folder on its node.
    pub directory: Option<String>,
    /// Fetched into that new folder, so there can be no `directory` with them.
    pub files: Vec<ShippedFile>,
    /// By default the program's.
    pub name: Option<String>,
    pub queue: Option<String>,
    /// For each copy.
    pub resources: Resources,
    pub copies: u32,
    /// All copies start together or none does.
    pub gang: bool,
    pub priority: i32,
    pub time_limit_ms: Option<Span>,
    /// May borrow held room, and be stopped and run again to give it back.
    pub preemptible: bool,
    /// Copies go to different nodes where they can.
    pub spread: bool,
    /// A label that the nodes must have.
    pub label: Option<String>,
    /// Hosts to prefer, such as those that store the input.
    pub hosts: Vec<String>,
    /// How often a copy that fails is run again.
    pub retries: u32,
    /// A copy that ran out of memory is retried with more.
    pub growth: bool,
    pub end_stalls: bool,
}

/// More that a [`NewJob`] may ask for, in the query of its submission.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct JobOptions {
    /// How long its work may wait before that is critical. By default its queue's limit.
    pub stall_after_ms: Option<Span>,
    /// Reserve what it is predicted to use, or never do. By default as its queue says.
    pub right_size: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ShippedFile {
    /// `hdfs://…`, `s3a://…`, or a `file://…` that every node sees.
    pub address: String,
    /// What it is called in the copy's folder.
    pub name: String,
    /// It is a zip, jar or tar archive, and `name` is the folder of its contents.
    #[serde(default)]
    pub unpack: bool,
}

impl Default for NewJob {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            environment: BTreeMap::new(),
            directory: None,
            files: Vec::new(),
            name: None,
            queue: None,
            resources: Resources::new(Mebibytes(512), Millicores::cores(1)),
            copies: 1,
            gang: false,
            priority: 0,
            time_limit_ms: None,
            preemptible: false,
            spread: false,
            label: None,
            hosts: Vec::new(),
            retries: 0,
            growth: true,
            end_stalls: false,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    /// A native job's number, or a YARN job's application id. Routes take either for any job.
    pub id: String,
    /// Unlike a number, this can never name a job of another cluster.
    pub application_id: String,
    pub name: String,
    pub user: String,
    pub queue: String,
    /// `native`, or YARN's application type, such as `SPARK`.
    pub kind: String,
    pub state: JobState,
    pub submitted_ms: Time,
    pub started_ms: Option<Time>,
    pub finished_ms: Option<Time>,
    /// Of one copy or one executor, as asked for.
    pub resources: Resources,
    /// Copies, or the executors that a Spark job starts with.
    pub copies: u32,
    pub gang: bool,
    pub priority: i32,
    pub time_limit_ms: Option<Span>,
    pub attempt: u32,
    /// Containers that have room now.
    pub containers: u32,
    /// Containers asked for and not yet granted.
    pub wanted: u64,
    pub running: Resources,
    pub held: Resources,
    /// The part of `held` that is gathered and empty.
    pub held_idle: Resources,
    pub used_mb: Mebibytes,
    /// The most that any one container used.
    pub peak_container_mb: Mebibytes,
    pub granted_mb_s: u64,
    pub used_mb_s: u64,
    pub held_idle_mb_s: u64,
    /// The status of the copy or master that made it fail.
    pub exit_code: Option<i32>,
    /// The code of its most important warning or critical finding.
    pub trouble: Option<String>,
    /// Its own web page.
    pub tracking_url: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub state: Option<JobState>,
    pub user: Option<String>,
    /// A full path; its children match too.
    pub queue: Option<String>,
    /// Words that are each its id, or part of its name, user or queue, in any letter case.
    pub search: Option<String>,
    /// Only the newest so many.
    pub limit: Option<usize>,
    /// Of those that have ended, only the newest so many.
    pub ended: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryFilter {
    /// Only the newest so many containers.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: Job,
    pub history: Vec<Container>,
    pub timeline: Vec<Sample>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Container {
    pub id: ContainerId,
    /// `master`, `worker` or `copy N`.
    pub role: String,
    pub node: String,
    pub resources: Resources,
    pub granted_ms: Time,
    pub started_ms: Option<Time>,
    pub finished_ms: Option<Time>,
    pub exit_code: Option<i32>,
    /// How it ended, in words.
    pub end: Option<String>,
    pub usage: Option<Usage>,
    pub has_output: bool,
}

/// Why a job waits, how it fares, or why it ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// Stable and kebab-case.
    pub reason: String,
    pub message: String,
    pub remedy: String,
    pub expected_start_ms: Option<Time>,
    /// `promise`, `time-limits`, `history` or `age`.
    pub expected_start_basis: Option<String>,
    pub blocked_by: Vec<String>,
    /// How many nodes refuse it, by cause.
    pub refusals: BTreeMap<String, u32>,
    pub findings: Vec<Finding>,
}

/// A Spark job that is not yet submitted.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Proposal {
    pub name: String,
    pub queue: Option<String>,
    /// `None` when the master runs inside the driver.
    pub master: Option<Resources>,
    pub executor: Resources,
    pub executors: u32,
    pub gang: bool,
}

/// What would happen to a [`Proposal`] now.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub accepted: bool,
    /// Where it would go, unless that is why it would be refused.
    pub queue: Option<crate::Queue>,
    /// The refusal, or what it would wait for. The reason is `starting` if nothing.
    pub why: Why,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct LogFilter {
    /// Go on until the job ends.
    pub follow: bool,
    pub container: Option<ContainerId>,
    /// By default every file; while following, `stdout` and `stderr`.
    pub file: Option<String>,
    /// Only so many bytes from the end of each file.
    pub tail: Option<u64>,
}

/// One line of the logs route.
#[serde_as]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LogEvent {
    /// While following: the job waits, for a new reason.
    Waiting(Why),
    Output {
        container: ContainerId,
        role: String,
        file: String,
        /// Bytes before these that the size cap dropped.
        skipped: u64,
        #[serde_as(as = "Base64")]
        #[schema(value_type = String, format = Byte)]
        bytes: Vec<u8>,
    },
    /// A container's logs cannot be read.
    Unavailable { container: ContainerId, cause: String },
    /// While following, the last event.
    Ended { job: Box<Job>, why: Why },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobChange {
    pub queue: Option<String>,
    pub priority: Option<i32>,
}
