//! Who goes before a job in its queue.

use std::cmp::Reverse;

use creel_types::JobId;

use crate::collections::{Bits, PoolId, QueueId, RequestSlot};
use crate::index::Rank;
use crate::ledger::{BacklogEntry, Job, NEVER, Seniority, Stage};
use crate::policy::View;

/// The least goes first: by priority, holders by seniority and then the rest by rank; and last
/// the jobs behind a limit on running jobs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Admitted(Reverse<i32>, Seniority, Option<Rank>),
    Backlogged(BacklogEntry),
}

struct Waiter {
    queue: QueueId,
    turn: Turn,
    job: JobId,
    pools: Bits<PoolId>,
}

/// Every waiting job, by queue and turn.
#[derive(Default)]
pub struct Line(Vec<Waiter>);

impl Line {
    pub(super) fn of(view: &View) -> Self {
        let waiter = |(_, job): (_, &Job)| {
            let turn = job.requests.iter().map(|&id| turn(view, id)).min()?;
            let pools = job
                .requests
                .iter()
                .fold(Bits::default(), |all, &id| all.or(&view.size_of(id).pool_set));
            Some(Waiter { queue: job.queue, turn, job: job.id, pools })
        };
        let mut waiters = Vec::from_iter(view.jobs.iter().filter_map(waiter));
        waiters.sort_unstable_by_key(|it| (it.queue, it.turn));
        Self(waiters)
    }

    /// The other jobs that wait for the same nodes and go before the request, the first first.
    pub fn ahead_of(&self, view: &View, id: RequestSlot) -> Vec<JobId> {
        let (job, pools, none) = (view.job_of(id), &view.size_of(id).pool_set, Bits::default());
        let own = (job.queue, turn(view, id));
        let ahead = &self.0[..self.0.partition_point(|it| (it.queue, it.turn) < own)];
        let ahead = &ahead[ahead.partition_point(|it| it.queue < job.queue)..];
        ahead
            .iter()
            .filter(|it| it.job != job.id && it.pools.meets(pools, &none))
            .map(|it| it.job)
            .collect()
    }
}

fn turn(view: &View, id: RequestSlot) -> Turn {
    let (request, job) = (&view.requests[id], view.job_of(id));
    if job.stage == Stage::Backlogged {
        return Turn::Backlogged(job.backlog_entry(request.job));
    }
    let seniority = request.holding.as_ref().map_or((NEVER, 0), |it| it.seniority);
    Turn::Admitted(Reverse(job.priority), seniority, view.index.lines.rank_of(id))
}
