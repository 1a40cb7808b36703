//! Everything that the ledger records, as others read it.

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{JobId, Time};
use rustc_hash::FxHashMap;

use super::*;
use crate::collections::{AccountId, JobSlot, RequestSlot, Table};
use crate::config::Ratio;
use crate::{NodeId, QueueConfig, Rejected, RequestId, Role};

#[derive(Clone, Default)]
pub struct Books {
    /// The latest time seen, so that a clock set back cannot confuse the books.
    pub now: Time,
    /// As declared.
    pub config: QueueConfig,
    pub created: Created,
    pub units: Dimensions,
    pub nodes: Nodes,
    pub queues: Queues,
    pub accounts: Table<AccountId, Account>,
    pub jobs: Table<JobSlot, Job>,
    pub requests: Table<RequestSlot, PendingRequest>,
    pub allocations: Allocations,
    pub sizes: Sizes,
    pub shapes: Shapes,
    pub history: History,
    /// Requests whose holds wait for quota, by seniority.
    pub awaiting_quota: BTreeSet<(Seniority, RequestSlot)>,
    /// Accounts with jobs behind a limit on running jobs.
    pub backlogged: BTreeSet<AccountId>,
    /// Jobs that keep their room until they get workers, and since when.
    pub starved: BTreeMap<JobSlot, Time>,
    /// The starved job for which others are being requeued. No master starts meanwhile.
    pub making_way_for: Option<JobSlot>,
    pub(super) slots: FxHashMap<JobId, JobSlot>,
}

impl Books {
    pub fn slot(&self, job: JobId) -> Result<JobSlot, Rejected> {
        self.slots.get(&job).copied().ok_or(Rejected::UnknownJob(job))
    }

    /// While that is still waiting or running.
    pub fn launcher_of(&self, job: &Job) -> Option<JobSlot> {
        self.slots.get(&job.notes.launcher?).copied()
    }

    pub fn job_of(&self, request: RequestSlot) -> &Job {
        &self.jobs[self.requests[request].job]
    }

    pub fn shape_of(&self, request: RequestSlot) -> &Shape {
        &self.shapes[self.requests[request].shape]
    }

    /// The size of the request's members.
    pub fn size_of(&self, request: RequestSlot) -> &Size {
        &self.sizes[self.shape_of(request).key.size]
    }

    pub fn holds_of(&self, request: RequestSlot) -> impl Iterator<Item = &Hold> {
        let nodes = self.requests[request].held_nodes().iter();
        nodes.filter_map(|&node| self.nodes[node].hold.as_deref())
    }

    pub fn seat_on(&self, node: NodeId) -> Seat {
        self.nodes[node].hold.as_ref().map_or(Seat::empty(node), |hold| hold.seat)
    }

    pub fn owner_of(&self, allocation: AllocationId) -> &Job {
        &self.jobs[self.allocations[allocation].job]
    }

    pub fn cost_of(&self, allocation: AllocationId) -> Amounts {
        self.sizes[self.allocations[allocation].size].cost
    }

    pub fn is_master(&self, allocation: AllocationId) -> bool {
        self.sizes[self.allocations[allocation].size].role == Role::Master
    }

    /// A request is in line exactly while it wants more than its holds cover.
    pub fn is_in_line(&self, id: RequestSlot) -> bool {
        self.requests.get(id).is_some_and(|request| {
            request.wanted > request.covered && self.jobs[request.job].stage == Stage::Admitted
        })
    }

    /// Whether its containers may be lent room that is taken back by stopping them.
    pub fn may_take_loans(&self, id: RequestSlot) -> bool {
        let job = self.job_of(id);
        let is_lone_worker = !job.is_gang
            && !self.shape_of(id).is_master
            && self.requests[id].id != RequestId::PLACEHOLDERS;
        job.is_preemptible && is_lone_worker
    }

    pub fn find_request(&self, job: JobSlot, id: RequestId) -> Option<RequestSlot> {
        self.jobs[job].requests.iter().copied().find(|&it| self.requests[it].id == id)
    }

    /// Those that its master has made, as against its placeholders.
    pub fn worker_requests(&self, job: JobSlot) -> impl Iterator<Item = RequestSlot> {
        self.jobs[job].requests.iter().copied().filter(|&it| {
            self.requests[it].id != RequestId::PLACEHOLDERS && !self.shape_of(it).is_master
        })
    }

    /// The request as it would be made now, without its preferred places.
    pub fn restated(&self, id: RequestSlot) -> NewRequest {
        let (request, key) = (&self.requests[id], self.shape_of(id).key);
        NewRequest {
            id: request.id,
            size: self.sizes.key(key.size).clone(),
            master: key.master.map(|master| self.sizes.key(master).clone()),
            together: key.count,
            times: request.wanted,
            locality: None,
        }
    }

    pub(super) fn is_over_share(&self, id: AccountId) -> bool {
        let account = &self.accounts[id];
        let leaf = &self.queues[account.queue];
        leaf.settings.user_share.is_some_and(|share| {
            let equal = Ratio(Ratio::ONE.0 / leaf.accounts.len() as u64);
            let limit = leaf.limits.guarantee.part(share.max(equal));
            !account.charged.fits_in(&limit.unless_all_of(&self.nodes.present))
        })
    }
}
