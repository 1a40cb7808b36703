//! Why a job waits. The cause comes from the same checks that placement makes.

mod wording;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use creel_types::{JobId, Time};

use super::Scheduler;
use super::admission::JobLimit;
use super::line::Limit;
use crate::state::jobs::{Job, Stage};
use crate::state::nodes::Node;
use crate::state::packing::Offer;
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot, QueueId};
use crate::state::tenants::TenantId;
use crate::{Basis, Blocked, Estimate, Explanation, NodeId, Refusal};

const BLOCKERS_NAMED: usize = 10;

#[derive(Clone, Copy)]
enum Cause {
    Starting,
    NoNodes,
    NoUsableNodes,
    TooLargeForNodes,
    TooLargeBesideMaster,
    TooLargeForQueue(QueueId),
    Limit(Limit),
    Locality,
    PartlyStarted(JobId),
    Holding,
    Preempting,
    BehindGang(JobId),
    HeldForOthers,
    Fragmented,
    Full,
}

impl Scheduler {
    /// Why the job, or a request of a running job, waits. `None` if it wants nothing.
    pub fn explain(&self, now: Time, job: JobId) -> Option<Explanation> {
        let job = &self.jobs[self.slot(job).ok()?];
        if job.stage == Stage::Backlogged {
            return self.explain_backlog(now, job);
        }
        let ask = job.asks.iter().copied().min_by_key(|&ask| self.asks[ask].request)?;
        let cause = self.cause(ask);
        let blockers = self.blockers(ask, cause);
        let expected_start = self.expected_start(ask, cause, &blockers);
        let mut explanation = Explanation {
            reason: cause.reason(),
            message: String::new(),
            remedy: self.remedy(ask, cause),
            expected_start: expected_start.map(|start| Estimate { at: start.at.max(now), ..start }),
            blocked_by: self.blocking_jobs(ask, cause, &blockers),
            refusals: self.refusals(ask),
        };
        explanation.message = self.message(now, ask, cause, &explanation);
        Some(explanation)
    }

    fn explain_backlog(&self, now: Time, job: &Job) -> Option<Explanation> {
        let limit = self.job_limit(job.account)?;
        let is_counted = |other: &Job| match limit {
            JobLimit::User(_) => other.account == job.account,
            JobLimit::Queue(queue, _) => self.queues.is_within(other.queue, queue),
        };
        let others = self.jobs.iter().map(|(_, other)| other);
        let others = others.filter(|other| other.stage == Stage::Admitted && is_counted(other));
        let blocked_by = others.map(|other| other.id).take(BLOCKERS_NAMED).collect();
        let expected_start = self.first_end(&self.tenants_where(|_, job| is_counted(job)));
        Some(self.word_backlog(now, job, limit, blocked_by, expected_start))
    }

    fn cause(&self, id: AskId) -> Cause {
        let (ask, job) = (&self.asks[id], self.job_of(id));
        let total = self.shape_of(id).total;
        if self.nodes.is_empty() {
            return Cause::NoNodes;
        }
        if !self.fits(id, |node| node.capacity) {
            let want = self.want_of(id);
            let is_possible = self.check_nodes(&want).is_ok();
            return if is_possible { Cause::NoUsableNodes } else { Cause::TooLargeForNodes };
        }
        let mut lineage = self.queues.lineage(job.queue);
        if ask.covered == 0
            && let Some(queue) = lineage.find(|&it| !total.fits_in(&self.queues[it].limits.maximum))
        {
            return Cause::TooLargeForQueue(queue);
        }
        let slot = ask.job;
        if self.starved.contains_key(&slot) && !self.could_get_workers(slot, &self.kept_by(&[slot]))
        {
            return Cause::TooLargeBesideMaster;
        }
        if self.victims_of(id).next().is_some() {
            return Cause::Preempting;
        }
        let is_over =
            |&it: &QueueId| !self.queues[it].charged.fits_in(&self.queues[it].limits.maximum);
        let limit = match ask.covered {
            0 => self.limit_on(id),
            _ if ask.is_funded() => None,
            _ => self.queues.lineage(job.queue).find(is_over).map(Limit::Queue),
        };
        match limit {
            Some(limit) => Cause::Limit(limit),
            None if self.fits_open_room(id) && self.policy.blocked != Blocked::Drain => {
                Cause::Starting
            }
            None => self.lack_of_room(id),
        }
    }

    fn victims_of(&self, id: AskId) -> impl Iterator<Item = TenantId> {
        let holds =
            self.asks[id].held_nodes().iter().filter_map(|&it| self.nodes[it].hold.as_ref());
        holds.flat_map(|hold| &hold.victims).filter_map(|&victim| self.tenant_of(victim))
    }

    fn lack_of_room(&self, id: AskId) -> Cause {
        let (ask, shape) = (&self.asks[id], self.shape_of(id));
        let pools = self.sizes[shape.key.size].pools.iter();
        let gang = pools.filter_map(|&pool| self.nodes.pools[pool].gang).find(|&gang| gang != id);
        let usable = self.nodes.iter().filter(|&(node, _)| self.could_ever_take(id, node));
        let free: Room = usable.map(|(_, node)| node.free.clipped()).sum();
        if self.awaits_locality(id) && self.fits(id, |node| node.open) {
            Cause::Locality
        } else if let Some(rival) = self.partly_started_rival(id) {
            Cause::PartlyStarted(rival)
        } else if ask.covered > 0 {
            Cause::Holding
        } else if let Some(gang) = gang.filter(|_| shape.key.count > 1) {
            Cause::BehindGang(self.job_of(gang).id)
        } else if self.fits(id, |node| node.free.clipped()) {
            Cause::HeldForOthers
        } else if shape.total.fits_in(&free) {
            Cause::Fragmented
        } else {
            Cause::Full
        }
    }

    fn offers(&self, id: AskId, room: impl Fn(&Node) -> Room) -> Vec<(Offer, u64)> {
        self.nodes.iter().map(|(node, host)| (self.offer(id, node, room(host)), 1)).collect()
    }

    /// Whether one of the ask's shape fits in the given room of the nodes that it may use.
    fn fits(&self, id: AskId, room: impl Fn(&Node) -> Room) -> bool {
        let party = self.shape_of(id).party;
        party.room_for(&self.offers(id, room)) >= party.count.into()
    }

    /// Looks at every node, and at no index.
    pub(super) fn fits_open_room(&self, id: AskId) -> bool {
        let is_party_holding = !self.shape_of(id).key.is_single() && self.asks[id].covered > 0;
        !is_party_holding && !self.awaits_locality(id) && self.fits(id, |node| node.open)
    }

    /// Another job that, like this one, has a master and only part of what it asked for.
    fn partly_started_rival(&self, id: AskId) -> Option<JobId> {
        let is_partial = |job: &Job| {
            !job.is_native && !job.is_gang && job.containers() > 0 && !job.asks.is_empty()
        };
        if !is_partial(self.job_of(id)) {
            return None;
        }
        let rivals =
            self.tenants_where(|node, job| is_partial(job) && self.could_ever_take(id, node));
        self.jobs_by_share(self.asks[id].job, &rivals).first().copied()
    }

    fn refusals(&self, id: AskId) -> Vec<(Refusal, u32)> {
        let size = self.shape_of(id).key.size;
        let (cost, is_native) = (self.sizes[size].cost, self.sizes.key(size).is_native);
        let mut counts = BTreeMap::new();
        for (node, host) in self.nodes.iter() {
            let refusal = match self.objection(id, node) {
                Some(objection) => Some(objection),
                None if is_native && !host.spec.runs_native => Some(Refusal::RunsNoNativeJobs),
                None if !self.sizes[size].pool_set.contains(host.pool) => Some(Refusal::WrongLabel),
                None if !cost.fits_in(&host.capacity) => Some(Refusal::TooSmall),
                None => self.units.shortage(&cost, &host.free).or_else(|| {
                    (host.holder() != Some(id) && !cost.fits_in(&host.open))
                        .then_some(Refusal::Held)
                }),
            };
            refusal.into_iter().for_each(|refusal| *counts.entry(refusal).or_default() += 1);
        }
        counts.into_iter().collect()
    }

    fn tenants_where(&self, is_so: impl Fn(NodeId, &Job) -> bool) -> Vec<TenantId> {
        let tenants = self.tenants.iter().filter(|(id, it)| is_so(id.node, &self.jobs[it.job]));
        tenants.map(|(id, _)| id).collect()
    }

    /// The containers that have what the ask needs.
    fn blockers(&self, id: AskId, cause: Cause) -> Vec<TenantId> {
        let own = self.job_of(id);
        match cause {
            Cause::Limit(Limit::Queue(queue)) => {
                self.tenants_where(|_, job| self.queues.is_within(job.queue, queue))
            }
            Cause::Limit(Limit::User) => self.tenants_where(|_, job| job.account == own.account),
            Cause::Limit(Limit::Masters) => {
                let mut masters = self.tenants_where(|_, job| job.queue == own.queue);
                masters.retain(|&tenant| self.is_master(tenant));
                masters
            }
            Cause::Holding | Cause::Preempting => {
                let held = self.asks[id].held_nodes().iter();
                held.filter_map(|&node| self.in_the_way_of_hold(node))
                    .flatten()
                    .chain(self.victims_of(id))
                    .collect()
            }
            Cause::PartlyStarted(_)
            | Cause::BehindGang(_)
            | Cause::HeldForOthers
            | Cause::Fragmented
            | Cause::Full => self.tenants_where(|node, _| self.could_ever_take(id, node)),
            _ => Vec::new(),
        }
    }

    fn blocking_jobs(&self, id: AskId, cause: Cause, blockers: &[TenantId]) -> Vec<JobId> {
        let holders =
            self.held_nodes.iter().filter_map(|&node| Some((node, self.nodes[node].holder()?)));
        let holders = holders.filter(|&(node, holder)| match cause {
            Cause::HeldForOthers => self.could_ever_take(id, node),
            Cause::Limit(Limit::User) => self.job_of(holder).account == self.job_of(id).account,
            Cause::Limit(Limit::Masters) => {
                self.job_of(holder).queue == self.job_of(id).queue && self.includes_master(holder)
            }
            Cause::Limit(Limit::Queue(queue)) => {
                self.queues.is_within(self.job_of(holder).queue, queue)
            }
            _ => false,
        });
        let named = match cause {
            Cause::PartlyStarted(job) | Cause::BehindGang(job) => Some(job),
            Cause::Limit(Limit::Rescue(slot)) => Some(self.jobs[slot].id),
            _ => None,
        };
        let all = named.into_iter().chain(holders.map(|(_, holder)| self.job_of(holder).id));
        let mut jobs = Vec::new();
        for job in all.chain(self.jobs_by_share(self.asks[id].job, blockers)) {
            if jobs.len() < BLOCKERS_NAMED && job != self.job_of(id).id && !jobs.contains(&job) {
                jobs.push(job);
            }
        }
        jobs
    }

    /// The containers' jobs, those with most first.
    fn jobs_by_share(&self, except: JobSlot, tenants: &[TenantId]) -> Vec<JobId> {
        let mut rooms = BTreeMap::<JobId, Room>::new();
        for &tenant in tenants.iter().filter(|&&it| self.tenants[it].job != except) {
            *rooms.entry(self.jobs[self.tenants[tenant].job].id).or_default() +=
                self.cost_of(tenant);
        }
        let mut jobs: Vec<_> = rooms.into_iter().collect();
        jobs.sort_by_key(|&(_, room)| Reverse(room));
        jobs.into_iter().map(|(job, _)| job).collect()
    }

    fn first_end(&self, tenants: &[TenantId]) -> Option<Estimate> {
        let (at, basis) = tenants
            .iter()
            .map(|&it| self.tenants.expected_end(it, &self.tenants[it], self.now))
            .min()?;
        Some(Estimate { at, basis })
    }

    fn expected_start(&self, id: AskId, cause: Cause, blockers: &[TenantId]) -> Option<Estimate> {
        let ask = &self.asks[id];
        match cause {
            Cause::Limit(_) => self.first_end(blockers),
            Cause::Preempting if !ask.is_funded() => self.first_end(blockers),
            Cause::Locality => {
                let at = ask.locality.as_ref()?.since + self.policy.locality_delay * 2;
                Some(Estimate { at, basis: Basis::TimeLimits })
            }
            _ if ask.covered > 0 => self.held_start(id).map(|start| match start.basis {
                Basis::TimeLimits if ask.is_funded() => Estimate { basis: Basis::Promise, ..start },
                _ => start,
            }),
            _ if blockers.is_empty() => None,
            _ => self.start_after_holders(id),
        }
    }

    /// For an ask with no hold: when there is room, on a held node only after its holder's run.
    fn start_after_holders(&self, id: AskId) -> Option<Estimate> {
        let usable = self.nodes.iter().filter(|&(node, _)| self.could_ever_take(id, node));
        let (unheld, held): (Vec<_>, Vec<_>) =
            usable.map(|(node, _)| node).partition(|&it| self.nodes[it].hold.is_none());
        let beside = self.earliest_seats(id, &unheld).map(|(_, start)| start);
        let after = self.earliest_seats(id, &[unheld, held].concat()).map(|(seats, start)| {
            let holds = seats.iter().filter_map(|seat| self.nodes[seat.node].hold.as_ref());
            let ends = holds.map(|hold| Estimate {
                at: hold.start + self.job_of(hold.ask).predicted,
                basis: Basis::History,
            });
            ends.fold(start, Estimate::and)
        });
        beside.into_iter().chain(after).min_by_key(|start| start.at)
    }
}
