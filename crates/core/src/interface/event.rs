//! The facts that the scheduler is told.

use std::collections::BTreeSet;

use creel_types::{JobId, Resources, Span, Time};

use crate::QueueConfig;
use crate::ledger::AllocationId;

/// Given by the caller, densely from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// Names one of a job's requests. Given by the caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u32);

impl RequestId {
    /// The request that a [`Demand`] makes: a native job's copies, or a managed master.
    pub const FIRST: Self = Self(0);
    /// Reserved for placeholders. No grant carries it.
    pub const PLACEHOLDERS: Self = Self(u32::MAX);
}

/// Names a container's room until the container ends. A stale id names nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GrantId {
    pub(crate) allocation: AllocationId,
    pub(crate) generation: u32,
}

impl GrantId {
    pub fn node(self) -> NodeId {
        self.allocation.node
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A node is new, and then ready, or has changed, and then keeps its state.
    NodeUpdated {
        node: NodeId,
        spec: NodeSpec,
    },
    /// Leaving `Ready` clears the node's holds and placeholders. Containers stay until they end.
    NodeStateChanged {
        node: NodeId,
        state: NodeState,
    },
    Submitted {
        job: JobId,
        spec: JobSpec,
    },
    /// Replaces what the job still wants under this id. A count of zero withdraws it.
    Requested {
        job: JobId,
        id: RequestId,
        request: Request,
    },
    /// Replaces the job's blacklist.
    Blacklisted {
        job: JobId,
        nodes: BTreeSet<NodeId>,
    },
    /// Frees the room; ending twice is harmless. With `replace`, a gang member's room stays with
    /// its gang as a placeholder. The replacement is still asked for with `Requested`.
    ContainerEnded {
        grant: GrantId,
        replace: bool,
    },
    /// Clears requests, holds and placeholders, and is harmless twice. The job's containers keep
    /// their room until each ends. Read [`Scheduler::job`](crate::Scheduler::job) first.
    JobEnded {
        job: JobId,
        succeeded: bool,
    },
    /// The job starts over and keeps its place in line. Requests, holds, placeholders and the
    /// blacklist are cleared, and the time limit counts anew. Old containers keep their room until
    /// each ends.
    JobRestarted {
        job: JobId,
        demand: Demand,
    },
    Moved {
        job: JobId,
        queue: String,
    },
    PriorityChanged {
        job: JobId,
        priority: i32,
    },
    /// Changes the limit of containers that have yet to start, but not the job's place in line.
    TimeLimitChanged {
        job: JobId,
        limit: Span,
    },
    QueuesReloaded(Box<QueueConfig>),
    /// A successful run from before a restart. Feed them oldest first.
    RunRecalled {
        user: String,
        name: String,
        run_time: Span,
    },
    /// Adds to the meters of a queue and its parents what was counted before a restart. Feed
    /// leaves only; [`JobSpec::held_idle_mb_s`] does not add to a queue's meter.
    QueueMeterRecalled {
        queue: String,
        held_idle_mb_s: u64,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeSpec {
    pub name: String,
    pub host: String,
    pub rack: String,
    pub labels: BTreeSet<String>,
    pub capacity: Resources,
    /// False for a stock NodeManager.
    pub runs_native: bool,
}

impl NodeSpec {
    /// The label of a node that can run container images.
    pub const RUNS_IMAGES: &str = "creel:images";
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    Draining,
    Unhealthy(String),
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobSpec {
    pub user: String,
    /// The primary group comes first.
    pub groups: Vec<String>,
    pub name: String,
    /// A full path, a path below `root`, or a leaf's name if no other leaf has it.
    pub queue: Option<String>,
    /// Higher goes first within a queue. Zero takes the queue's default.
    pub priority: i32,
    /// Counts from a gang's or a master's start, and for other native jobs from each copy's.
    pub time_limit: Option<Span>,
    /// May borrow held room, and be stopped to give it back.
    pub preemptible: bool,
    /// Puts its containers on different nodes where it can.
    pub spread: bool,
    /// The copies, or the master and placeholders, start together or not at all.
    pub gang: bool,
    pub submitted: Time,
    pub demand: Demand,
    /// Accepted before a restart, so never rejected. If its queue is gone it gets another.
    pub restored: bool,
    /// The job's meter before a restart.
    pub held_idle_mb_s: u64,
}

impl JobSpec {
    /// An ordinary job: default queue, priority 0, no limit and no flags.
    pub fn new(user: &str, name: &str, submitted: Time, demand: Demand) -> Self {
        Self {
            user: user.into(),
            groups: Vec::new(),
            name: name.into(),
            queue: None,
            priority: 0,
            time_limit: None,
            preemptible: false,
            spread: false,
            gang: false,
            submitted,
            demand,
            restored: false,
            held_idle_mb_s: 0,
        }
    }
}

/// What a job needs in order to start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Demand {
    /// Copies of one command, granted under [`RequestId::FIRST`].
    Native(Request),
    /// A master, granted under [`RequestId::FIRST`] once the placeholders are secured too.
    Managed { master: Resources, label: Option<String>, workers: Option<Placeholders> },
    /// A master that runs elsewhere. [`Decision::Admit`](crate::Decision::Admit) lets it begin.
    Unmanaged { workers: Option<Placeholders> },
    /// A restored job that had already started: nothing is gathered, and its containers are
    /// adopted. For a native job, ask for any missing copies with `Requested`.
    Started { native: bool },
}

/// Room kept for a master's workers until it asks for them, or for too long does not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placeholders {
    pub count: u32,
    pub resources: Resources,
    pub label: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// How many are still wanted. The scheduler subtracts its own grants.
    pub count: u32,
    pub resources: Resources,
    pub role: Role,
    /// A label that the node must have.
    pub label: Option<String>,
    /// Preferred hosts, and how many of the `count` containers would like each.
    pub hosts: Vec<(String, u32)>,
    pub racks: Vec<(String, u32)>,
    /// When false, only the hosts and racks named will do.
    pub relax_locality: bool,
}

impl Request {
    /// Workers that may run anywhere.
    pub fn new(count: u32, resources: Resources) -> Self {
        Self {
            count,
            resources,
            role: Role::Worker,
            label: None,
            hosts: Vec::new(),
            racks: Vec::new(),
            relax_locality: true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Master,
    Worker,
}

/// A container found running after a restart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Adoption {
    pub job: JobId,
    pub node: NodeId,
    pub resources: Resources,
    pub role: Role,
    pub started: Time,
}
