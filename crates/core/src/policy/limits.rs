//! What stops a job or a request whatever room there is.

use crate::collections::{AccountId, JobSlot, QueueId, RequestSlot};
use crate::ledger::{Amounts, Books, Job, Stage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// No master starts until this starved job has its workers.
    MakingWay(JobSlot),
    Masters,
    User,
    Queue(QueueId),
}

/// On how many jobs may run at once.
#[derive(Clone, Copy)]
pub enum JobLimit {
    User(u32),
    Queue(QueueId, u32),
}

impl JobLimit {
    /// Whether `other` uses up part of this limit on `job`.
    pub fn counts(self, books: &Books, job: &Job, other: &Job) -> bool {
        other.stage == Stage::Admitted
            && match self {
                Self::User(_) => other.account == job.account,
                Self::Queue(queue, _) => books.queues.is_within(other.queue, queue),
            }
    }
}

pub fn on(books: &Books, id: RequestSlot) -> Option<Limit> {
    let (job, shape) = (books.job_of(id), books.shape_of(id));
    let (leaf, master) = (&books.queues[job.queue], shape.master_cost());
    if let Some(master) = master {
        if let Some(starved) = books.making_way_for {
            return Some(Limit::MakingWay(starved));
        }
        let is_over = |limit: Amounts| !(leaf.masters + master).fits_in(&limit);
        if leaf.masters != Amounts::ZERO && leaf.limits.masters.is_some_and(is_over) {
            return Some(Limit::Masters);
        }
    }
    // Masters alone never use up a user's limit, nor does a gang that is missing a member: they
    // would wait for ever.
    if let Some(limit) = &leaf.limits.per_user
        && let account = &books.accounts[job.account]
        && account.charged.has_reached(limit, &shape.total)
        && (master.is_some() || account.charged != account.masters)
        && !job.is_broken_gang()
    {
        return Some(Limit::User);
    }
    full_queue(books, job.queue, &shape.total).map(Limit::Queue)
}

/// The queue that has yet to release the quota that the request's holds have claimed.
pub fn on_holder(books: &Books, id: RequestSlot) -> Option<Limit> {
    let is_over = |&queue: &QueueId| books.queues[queue].is_over_maximum();
    let mut lineage = books.queues.lineage(books.job_of(id).queue);
    books.requests[id].is_awaiting_quota().then(|| lineage.find(is_over))?.map(Limit::Queue)
}

/// Whether nothing but room or quota, which a hold can claim, is in the request's way.
pub fn allow_a_hold(books: &Books, id: RequestSlot) -> bool {
    matches!(on(books, id), None | Some(Limit::Queue(_)))
}

/// The lowest queue whose maximum leaves no room for `cost`.
pub fn full_queue(books: &Books, leaf: QueueId, cost: &Amounts) -> Option<QueueId> {
    books.queues.lineage(leaf).find(|&id| {
        books.queues[id].limits.is_capped && !cost.fits_in(&books.queues[id].headroom())
    })
}

/// The lowest queue that could not take one of the request's shape even if it were empty.
pub fn small_queue(books: &Books, id: RequestSlot) -> Option<QueueId> {
    let total = &books.shape_of(id).total;
    let mut lineage = books.queues.lineage(books.job_of(id).queue);
    lineage.find(|&queue| !total.fits_in(&books.queues[queue].limits.maximum))
}

/// A queue at its maximum may claim quota that it has yet to release, but not one over it.
pub fn may_claim_quota(books: &Books, id: RequestSlot) -> bool {
    let (job, cost) = (books.job_of(id), books.shape_of(id).total);
    books.queues.lineage(job.queue).map(|id| &books.queues[id]).all(|queue| {
        cost.fits_in(&queue.headroom())
            || books.requests[id].covered == 0
                && !queue.is_over_maximum()
                && (queue.held.all + kept_while_waiting(job) + cost).fits_in(&queue.limits.maximum)
    })
}

/// Whether a maximum has shrunk so far that no release of quota can meet the request's claim.
pub fn is_claim_hopeless(books: &Books, id: RequestSlot) -> bool {
    let job = books.job_of(id);
    let mut lineage = books.queues.lineage(job.queue).map(|id| &books.queues[id]);
    small_queue(books, id).is_some()
        || lineage.any(|it| !(it.held.all + kept_while_waiting(job)).fits_in(&it.limits.maximum))
}

fn kept_while_waiting(job: &Job) -> Amounts {
    if job.is_array() { Amounts::ZERO } else { job.running() }
}

pub fn on_jobs(books: &Books, id: AccountId) -> Option<JobLimit> {
    let account = &books.accounts[id];
    let per_user = books.queues[account.queue].settings.max_running_jobs_per_user;
    let user = per_user.filter(|&limit| account.admitted_jobs >= limit).map(JobLimit::User);
    user.or_else(|| {
        books.queues.lineage(account.queue).find_map(|id| {
            let limit = books.queues[id].max_running_jobs?;
            (books.queues[id].admitted_jobs >= limit).then_some(JobLimit::Queue(id, limit))
        })
    })
}

/// The first job in the backlog, by priority and then age, that the limits now allow.
pub fn next_to_admit(books: &Books) -> Option<JobSlot> {
    let open = books.backlogged.iter().filter(|&&account| on_jobs(books, account).is_none());
    let first = open.filter_map(|&account| books.accounts[account].backlog.first()).min();
    first.map(|&(.., slot)| slot)
}
