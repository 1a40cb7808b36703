//! Why a job waits, as data.

use std::fmt;

use creel_types::{JobId, Mebibytes, Span, Time};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explanation {
    pub reason: Reason,
    /// The binding reason with its numbers, in full sentences.
    pub message: String,
    /// What would make it start.
    pub remedy: String,
    pub expected_start: Option<Estimate>,
    /// The jobs that have what it needs, those with the most first. At most ten.
    pub blocked_by: Vec<JobId>,
    /// How many nodes refuse it, by cause.
    pub refusals: Vec<(Refusal, u32)>,
}

/// A part of a remedy that a caller can turn into a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemedyStep {
    /// With this much for each container, it fits today.
    LessMemory(Mebibytes),
    /// With this many for each container, it fits today.
    FewerCores(u64),
    /// With a time limit under this, it may borrow held room.
    TimeLimitUnder(Span),
    OtherQueue,
    /// End one of the jobs that it is blocked by.
    EndBlocker,
    RestoreNodes,
    StartAgent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Nothing is in its way; the next round of scheduling will start it.
    Starting,
    NoNodes,
    /// Every node that is large enough is lost, draining, unhealthy, blacklisted or not for it.
    NoUsableNodes,
    /// The cluster or the queue has shrunk, or the request has grown, since it was accepted.
    TooLarge,
    QueueJobLimit,
    UserJobLimit,
    MasterLimit,
    QueueMaximum,
    UserLimit,
    /// Room is free, but not on the hosts or racks it prefers.
    Locality,
    /// It holds room, which running work has yet to leave.
    Holding,
    /// It holds room, and the work in it is being stopped.
    Preempting,
    /// Another gang is gathering, and gangs gather one at a time.
    BehindGang,
    /// Enough is free, but held for a job ahead of it.
    HeldForOthers,
    /// It runs with part of what it asked for, and so does a job that has the rest.
    PartlyStarted,
    /// Enough is free in total, but not on any one node.
    Fragmented,
    ClusterFull,
    /// No master starts until a job that others kept from its workers has them.
    MakingWay,
}

impl Reason {
    /// Stable and kebab-case.
    pub fn code(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::NoNodes => "no-nodes",
            Self::NoUsableNodes => "no-usable-nodes",
            Self::TooLarge => "too-large",
            Self::QueueJobLimit => "queue-job-limit",
            Self::UserJobLimit => "user-job-limit",
            Self::MasterLimit => "master-limit",
            Self::QueueMaximum => "queue-maximum",
            Self::UserLimit => "user-limit",
            Self::Locality => "locality",
            Self::Holding => "holding",
            Self::Preempting => "preempting",
            Self::BehindGang => "behind-gang",
            Self::HeldForOthers => "held-for-others",
            Self::PartlyStarted => "partly-started",
            Self::Fragmented => "fragmented",
            Self::ClusterFull => "cluster-full",
            Self::MakingWay => "making-way",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Estimate {
    pub at: Time,
    pub basis: Basis,
}

impl Estimate {
    pub(crate) fn certain(at: Time) -> Self {
        Self { at, basis: Basis::TimeLimits }
    }

    pub(crate) fn is_certain(self) -> bool {
        self.basis <= Basis::TimeLimits
    }

    /// When both will have happened.
    pub(crate) fn and(self, other: Self) -> Self {
        Self { at: self.at.max(other.at), basis: self.basis.max(other.basis) }
    }
}

/// What an estimate rests on, firmest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The job has its hold, and everything in its way has a time limit.
    Promise,
    /// The time limits of what runs and what waits ahead of it, though newer jobs may pass it.
    TimeLimits,
    /// Earlier runs of the same users and job names.
    History,
    /// How long the running work has run so far. Holds are chosen by it when nothing better is
    /// known, but it is too weak a ground to tell a user.
    Age,
}

impl Basis {
    /// Stable and kebab-case.
    pub fn code(self) -> &'static str {
        match self {
            Self::Promise => "promise",
            Self::TimeLimits => "time-limits",
            Self::History => "history",
            Self::Age => "age",
        }
    }
}

/// Why one node cannot take a container.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Lost,
    Draining,
    Unhealthy,
    RunsNoNativeJobs,
    WrongLabel,
    Blacklisted,
    /// Not among the hosts and racks that the request insists on.
    WrongPlace,
    /// Even when empty.
    TooSmall,
    ShortOfMemory,
    ShortOfCores,
    ShortOf(String),
    /// It has the room, but for another job.
    Held,
}

/// Reads after a count of nodes: `3 short of memory`.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lost => "lost",
            Self::Draining => "draining",
            Self::Unhealthy => "unhealthy",
            Self::RunsNoNativeJobs => "unable to run native jobs",
            Self::WrongLabel => "wrongly labelled",
            Self::Blacklisted => "blacklisted by the job",
            Self::WrongPlace => "not where it must run",
            Self::TooSmall => "too small",
            Self::ShortOfMemory => "short of memory",
            Self::ShortOfCores => "short of cores",
            Self::ShortOf(name) => return write!(f, "short of {name}"),
            Self::Held => "held for other jobs",
        })
    }
}
