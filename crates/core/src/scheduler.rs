//! The scheduler's surface.

use creel_types::{JobId, Resources, Time};

use crate::*;

/// Call [`apply`](Self::apply) for each fact, then [`schedule`](Self::schedule), and call
/// `schedule` again at [`next_deadline`](Self::next_deadline) if no fact comes first.
pub struct Scheduler {}

#[allow(unused_variables, clippy::ptr_arg)]
impl Scheduler {
    pub fn new(policy: Policy, queues: QueueConfig) -> Result<Self, Rejected> {
        unimplemented!()
    }

    /// Records one fact. A rejected event changes nothing.
    pub fn apply(&mut self, now: Time, event: Event) -> Result<(), Rejected> {
        unimplemented!()
    }

    /// Books a container that is already running, even beyond its node's or queue's limit.
    pub fn adopt(&mut self, now: Time, container: Adoption) -> Result<GrantId, Rejected> {
        unimplemented!()
    }

    /// Appends decisions to `out`, stopping after about `budget` grants. If that left work
    /// undone, the next deadline is already due.
    pub fn schedule(&mut self, now: Time, budget: usize, out: &mut Vec<Decision>) {
        unimplemented!()
    }

    /// When to call `schedule` again if no event comes first. It may be in the past.
    pub fn next_deadline(&self) -> Option<Time> {
        unimplemented!()
    }

    /// Why the job, or a request of a running job, waits. `None` if it wants nothing.
    pub fn explain(&self, now: Time, job: JobId) -> Option<Explanation> {
        unimplemented!()
    }

    /// Recounts the books from scratch, in tests and on a live cluster.
    pub fn audit(&self) -> Vec<Violation> {
        unimplemented!()
    }

    /// The queue that the job would go to. Its demand is not looked at, so the caller can ask
    /// before deciding whether it is a gang.
    pub fn route(&self, spec: &JobSpec) -> Result<QueueStatus, Rejected> {
        unimplemented!()
    }

    pub fn job(&self, now: Time, job: JobId) -> Option<JobStatus> {
        unimplemented!()
    }

    /// Every queue; a parent comes before its children.
    pub fn queues(&self, now: Time) -> Vec<QueueStatus> {
        unimplemented!()
    }

    pub fn queue(&self, now: Time, name: &str) -> Option<QueueStatus> {
        unimplemented!()
    }

    pub fn node(&self, node: NodeId) -> Option<NodeStatus> {
        unimplemented!()
    }

    /// The most of each resource that one container could have, by the known nodes and, given a
    /// job, by its queue. `None` while no node is known.
    pub fn largest_container(&self, job: Option<JobId>) -> Option<Resources> {
        unimplemented!()
    }

    /// Whether the user is an administrator of the job's queue.
    pub fn administers(&self, user: &str, groups: &[String], job: JobId) -> bool {
        unimplemented!()
    }
}
