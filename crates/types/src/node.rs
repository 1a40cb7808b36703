//! What a node reports about itself and its containers.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::sizing::{HeapUse, Loan};
use crate::{ContainerId, Finding, JobId, Mebibytes, Resources, Span, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    /// Unique in the cluster, and the same after a restart.
    pub name: String,
    /// Where masters reach the node, and what locality requests call it.
    pub host: String,
    pub rack: String,
    pub labels: BTreeSet<String>,
    pub capacity: Resources,
    /// Serves YARN's container protocol.
    pub rpc_port: u16,
    /// Serves the log links that YARN jobs print.
    pub http_port: u16,
    /// Names from [`capability`]. Text, so that a newer node's can pass through an older manager.
    pub capabilities: BTreeSet<String>,
    /// How memory limits are kept, in words: `cgroup v2`, `cgroup v1`, `sampling (…why)`.
    pub enforcement: String,
}

pub mod capability {
    /// Runs native jobs.
    pub const NATIVE: &str = "native";
    /// Raises a JVM's heap along with its container.
    pub const GROWTH: &str = "growth";
    pub const WATCHDOG: &str = "watchdog";
    /// Lends what containers have requested and not reserved, and takes it back in time.
    pub const RIGHT_SIZE: &str = "right-size";
    /// Changes the time limit of a container that runs.
    pub const RETIME: &str = "retime";
    /// Runs another command in a container.
    pub const EXEC: &str = "exec";
    /// Serves MapReduce's map output.
    pub const SHUFFLE: &str = "shuffle";
    /// Serves Spark's external shuffle to a job that has a secret.
    pub const SPARK_SHUFFLE: &str = "spark-shuffle";
    /// And to one that has none.
    pub const OPEN_SPARK_SHUFFLE: &str = "open-spark-shuffle";
    /// Runs containers in OCI images.
    pub const IMAGES: &str = "images";
    /// Can host YARN's auxiliary services, as a stock NodeManager does.
    pub const JAVA_SERVICES: &str = "java-services";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningContainer {
    pub id: ContainerId,
    pub resources: Resources,
    pub started: Time,
    pub has_output: bool,
}

/// One reading of a running container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    #[serde(rename = "memory_mb")]
    pub memory: Mebibytes,
    #[serde(rename = "peak_memory_mb")]
    pub peak_memory: Mebibytes,
    #[serde(rename = "cpu_ms")]
    pub cpu_time: Span,
    pub jvm: Option<JvmUsage>,
    pub activity: Activity,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JvmUsage {
    #[serde(rename = "heap_mb")]
    pub heap: Mebibytes,
    #[serde(rename = "peak_heap_mb")]
    pub peak_heap: Mebibytes,
    #[serde(rename = "max_heap_mb")]
    pub max_heap: Mebibytes,
    #[serde(rename = "gc_ms")]
    pub gc_time: Span,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    #[default]
    Busy,
    /// No work to do.
    Idle,
    /// Work outstanding, but no CPU, I/O or GC.
    Stalled,
    /// GC takes most of the time and frees little.
    Thrashing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExitReport {
    pub container: ContainerId,
    pub at: Time,
    pub exit: Exit,
    /// The last reading, with the peaks of the container's whole life.
    pub usage: Usage,
    pub has_output: bool,
    /// Set when the container ended for want of memory, whatever `exit` says: a Spark executor
    /// answers a full heap by sending itself TERM.
    pub out_of_memory: Option<MemoryKind>,
    /// For a failure: why it could not start, or the first real error in its logs.
    pub error: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Stopped before it had a process.
    NeverStarted,
    /// Something in the request is wrong, such as a missing program or file. It holds the status
    /// a shell would give, and would fail on any node.
    BadLaunch(i32),
    /// The node could not start it or lost track of it. Another node may do better.
    NodeFault,
    /// Ended by the watchdog, as the job asked.
    Stalled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryKind {
    /// A JVM's heap was full, or it was ended for thrashing.
    Heap,
    /// The processes together outgrew the container, or a JVM ran out of room outside its heap.
    Overhead,
}

/// How a container's life has gone, in causes and durations, which need no shared clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// False only if it surely never had a process.
    pub may_have_run: bool,
    /// From its start to its end, or to now.
    pub ran: Option<Span>,
    /// Until the node stops it, if the node keeps a time limit for it.
    pub left: Option<Span>,
    /// Set if the node began to stop it before it ended, so its exit status proves nothing.
    pub stop: Option<Stop>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loan: Option<Loan>,
    /// Once a JVM has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<HeapUse>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// By the manager or by the job's master.
    Asked,
    TimeLimit,
    /// It had lent memory, and the node ran short.
    Reclaimed,
}

/// The node stops the container after `left`, whether or not a manager is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeLimit {
    pub left: Span,
    /// From TERM to KILL.
    pub grace: Span,
}

/// What a joining node knows of the time in which it was out of touch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Absence {
    pub courses: BTreeMap<ContainerId, Course>,
    /// A container that it does not list may then have run all the same.
    pub has_rebooted: bool,
    /// The highest number among the jobs that it has files of.
    pub last_job: Option<JobId>,
    /// Those that it keeps files or a shuffle server for, until it is told that they have ended.
    pub jobs: BTreeSet<JobId>,
}

impl ExitReport {
    pub fn new(container: ContainerId, at: Time, exit: Exit) -> Self {
        let usage = Usage::default();
        Self {
            container,
            at,
            exit,
            usage,
            has_output: false,
            out_of_memory: None,
            error: None,
            findings: Vec::new(),
        }
    }
}
