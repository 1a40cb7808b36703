//! A container, from its grant to its end.

use std::fmt;
use std::sync::Arc;

use creel_core::{GrantId, NodeId};
use creel_types::node::{Exit, MemoryKind, Usage};
use creel_types::sizing::Loan;
use creel_types::{ContainerId, Finding, JobId, Mebibytes, Resources, Time};
use serde::{Deserialize, Serialize};

use crate::sizing::Reservation;
use crate::timeline::Timeline;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub id: ContainerId,
    pub role: Role,
    pub node: Arc<str>,
    /// Its memory is its limit. It may have less [`reserved`](Self::reserved).
    pub resources: Arc<Resources>,
    /// Less than `resources` has if it was grown.
    pub asked_memory: Mebibytes,
    pub extra_heap: Mebibytes,
    pub granted: Time,
    pub started: Option<Time>,
    pub has_output: bool,
    pub usage: Option<Box<Usage>>,
    pub end: Option<Box<End>>,
    /// Stored, so that a restart does not mistake what follows TERM for the container's own doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stopping: Option<Box<Stopping>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reservation: Option<Box<Reservation>>,
    /// What Spark calls it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeline: Option<Box<Timeline>>,
    #[serde(skip)]
    pub(crate) live: Option<Live>,
}

/// What is known only while the container has room.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Live {
    pub grant: GrantId,
    pub node: NodeId,
    /// Its node has said that it has it, so it must never be launched again.
    pub confirmed: bool,
    /// When its time is up, by the word of the node that kept it through an outage.
    pub deadline_by_node: Option<Time>,
    /// When it was last seen doing something.
    pub active: Time,
    /// When it last used more memory than ever before.
    pub peaked: Time,
}

impl Live {
    pub fn new(now: Time, grant: GrantId, confirmed: bool) -> Self {
        Self {
            grant,
            node: grant.node(),
            confirmed,
            deadline_by_node: None,
            active: now,
            peaked: now,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stopping {
    pub cause: Cause,
    /// Its node was out of touch then, and has yet to be told.
    #[serde(skip)]
    pub is_unsent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Master,
    Worker,
    /// Of a native job, counted from 0.
    Copy(u32),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at: Time,
    pub cause: Cause,
    /// As a shell would give it: 128 more than the signal, if one ended it.
    pub exit_code: Option<i32>,
    /// The first real error in its logs, or why it could not start.
    pub error: Option<String>,
    /// A native copy that was put back in line.
    pub rerun: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The manager had no part in it.
    Exited(Exit),
    /// With `replaced_by`, the next container of its shape gets that much.
    OutOfMemory {
        kind: MemoryKind,
        replaced_by: Option<Mebibytes>,
    },
    /// Another container of its size ran out of memory, so it makes way for a larger one.
    Outgrown,
    JobEnded,
    /// Its attempt was given up for a new one.
    Restarted,
    Released,
    /// Granted and never launched.
    Expired,
    Preempted {
        beneficiary: JobId,
    },
    LoanRevoked {
        holder: JobId,
    },
    TimeLimit,
    NodeLost,
    NodeDrained,
}

pub(crate) fn in_order<'a>(
    containers: impl IntoIterator<Item = &'a ContainerId>,
) -> Vec<ContainerId> {
    let mut containers = Vec::from_iter(containers.into_iter().copied());
    containers.sort_unstable();
    containers
}

impl Role {
    pub(crate) fn for_scheduler(self) -> creel_core::Role {
        if self == Role::Master { creel_core::Role::Master } else { creel_core::Role::Worker }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Role::Master => f.write_str("master"),
            Role::Worker => f.write_str("worker"),
            Role::Copy(index) => write!(f, "copy {index}"),
        }
    }
}

impl Cause {
    /// It had lent memory, and its node ran short. No job has the number 0.
    pub const RECLAIMED: Self = Self::LoanRevoked { holder: JobId(0) };

    pub fn is_success(self) -> bool {
        self == Cause::Exited(Exit::Code(0))
    }

    /// A copy that was stopped because its job ended counts as cancelled.
    pub(crate) fn fails_a_copy(self) -> bool {
        !self.is_success() && self != Cause::JobEnded
    }

    /// The scheduler wanted the room, which is no fault of the job's.
    pub(crate) fn is_eviction(self) -> bool {
        matches!(self, Cause::Preempted { .. } | Cause::LoanRevoked { .. })
    }

    /// Stable and kebab-case: the reason of a job that fails by this.
    pub fn code(self) -> &'static str {
        match self {
            Cause::Exited(Exit::Code(_)) => "exit-status",
            Cause::Exited(Exit::Signal(_)) => "signal",
            Cause::Exited(Exit::BadLaunch(_)) => "launch-failed",
            Cause::Exited(Exit::NodeFault | Exit::NeverStarted) | Cause::Expired => "node-fault",
            Cause::Exited(Exit::Stalled) => "stall",
            Cause::OutOfMemory { kind: MemoryKind::Heap, .. } | Cause::Outgrown => "out-of-memory",
            Cause::OutOfMemory { kind: MemoryKind::Overhead, .. } => "killed-for-memory",
            Cause::JobEnded | Cause::Restarted | Cause::Released => "stopped",
            Cause::Preempted { .. } | Cause::LoanRevoked { .. } => "preempted",
            Cause::TimeLimit => "time-limit",
            Cause::NodeLost => "node-lost",
            Cause::NodeDrained => "node-drained",
        }
    }
}

/// Reads after the container's name: `copy 3 exited with status 1`.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Cause::Exited(Exit::Code(code)) => write!(f, "exited with status {code}"),
            Cause::Exited(Exit::Signal(signal)) => write!(f, "was ended by signal {signal}"),
            Cause::Exited(Exit::NeverStarted) => f.write_str("was stopped before it started"),
            Cause::Exited(Exit::BadLaunch(_)) => f.write_str("could not start"),
            Cause::Exited(Exit::NodeFault) => f.write_str("was failed by its node"),
            Cause::Exited(Exit::Stalled) => f.write_str("stalled, and was ended as the job asked"),
            Cause::OutOfMemory { kind, replaced_by } => {
                f.write_str(match kind {
                    MemoryKind::Heap => "ran out of heap",
                    MemoryKind::Overhead => "outgrew its memory",
                })?;
                replaced_by.map_or(Ok(()), |size| write!(f, "; its replacement gets {size}"))
            }
            Cause::Outgrown => f.write_str(
                "made way for a larger one, after another of its size ran out of memory",
            ),
            Cause::JobEnded => f.write_str("was stopped because its job ended"),
            Cause::Restarted => f.write_str("was stopped because its job starts over"),
            Cause::Released => f.write_str("was given back by its master"),
            Cause::Expired => f.write_str("was granted but never launched"),
            Cause::Preempted { beneficiary } => write!(f, "was preempted for job {beneficiary}"),
            Cause::RECLAIMED => f.write_str(
                "was stopped when its node ran short of memory, to run again with its whole request",
            ),
            Cause::LoanRevoked { holder } => {
                write!(f, "gave back room that it had borrowed from job {holder}")
            }
            Cause::TimeLimit => f.write_str("reached the job's time limit"),
            Cause::NodeLost => f.write_str("was lost with its node"),
            Cause::NodeDrained => f.write_str("was stopped at its node's drain deadline"),
        }
    }
}

impl Container {
    /// How it ended, in a sentence, with its own error after it.
    pub fn story(&self) -> Option<String> {
        let End { cause, error, .. } = self.end.as_deref()?;
        let Self { role, id, resources, node, .. } = self;
        let mut cause = cause.to_string();
        // Direct buffers grow with the heap, so they count as heap, but they are not.
        if error.as_ref().is_some_and(|error| error.contains(Finding::DIRECT_BUFFERS)) {
            cause = cause.replacen("heap", Finding::DIRECT_BUFFERS, 1);
        }
        let error = error.as_ref().map_or(".".into(), |error| format!(": {error}"));
        let name = match role {
            Role::Master => "The master".into(),
            Role::Worker => format!("Worker {id}"),
            Role::Copy(index) => format!("Copy {index}"),
        };
        Some(format!("{name} ({} on {node}) {cause}{error}", resources.memory))
    }

    pub fn peak_memory(&self) -> Mebibytes {
        self.usage.as_ref().map_or(Mebibytes::ZERO, |usage| usage.peak_memory)
    }

    /// What its node and its queue are charged.
    pub fn reserved(&self) -> Mebibytes {
        self.reservation.as_ref().map_or(self.resources.memory, |it| it.charged)
    }

    /// `None` unless it is right-sized.
    pub fn loan(&self) -> Option<Loan> {
        self.reservation.as_ref().map(|it| it.loan)
    }

    pub(crate) fn lent(&self) -> Mebibytes {
        self.resources.memory.saturating_sub(self.reserved())
    }

    pub(crate) fn has_cut_heap(&self) -> bool {
        self.loan().is_some_and(|loan| loan.heap.is_some())
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }
}
