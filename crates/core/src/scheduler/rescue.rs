//! Breaks deadlocks among starved jobs: those that keep their room until they get more. A master
//! with no workers is one, and so is a gang that is missing a member.

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{Span, Time};

use super::Scheduler;
use crate::state::jobs::{Job, LostHold};
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot};
use crate::state::tenants::{Tenancy, TenantId};
use crate::{Decision, NodeId, RequestId, Role};

/// How long a job goes without workers before anything is given up for it.
const PATIENCE: Span = Span::seconds(5);

impl Scheduler {
    #[inline]
    pub(super) fn note_starvation(&mut self, slot: JobSlot) {
        if !self.jobs[slot].is_native {
            self.weigh_starvation(slot);
        }
    }

    fn weigh_starvation(&mut self, slot: JobSlot) {
        let job = &self.jobs[slot];
        let is_fed = job.workers > 0 || !job.placeholders.is_empty();
        let keeps_room = job.is_broken_gang() || job.workers == 0 && !job.masters.is_empty();
        if keeps_room && job.placeholders.is_empty() && self.worker_ask(slot).is_some() {
            // Another starved job's hold can no longer count on this job's room.
            if job.is_broken_gang() && !self.starved.contains_key(&slot) {
                self.agenda.touched.extend(&self.held_nodes);
            }
            self.starved.entry(slot).or_insert(self.now);
            self.agenda.touched.extend(job.masters.iter().map(|&it| it.node));
            self.agenda.touched.extend(job.asks.iter().flat_map(|&it| self.asks[it].held_nodes()));
        } else if self.starved.remove(&slot).is_some() && (is_fed || self.rescuing == Some(slot)) {
            self.end_rescue();
        }
    }

    fn end_rescue(&mut self) {
        if self.rescuing.take().is_some() {
            let leaves: Vec<_> = self.queues.leaves().collect();
            leaves.into_iter().for_each(|leaf| self.unpark_masters(leaf));
        }
    }

    fn worker_ask(&self, slot: JobSlot) -> Option<AskId> {
        self.jobs[slot].asks.iter().copied().find(|&ask| {
            self.asks[ask].request != RequestId::PLACEHOLDERS
                && self.sizes[self.shape_of(ask).key.size].role == Role::Worker
        })
    }

    /// Returns when to look again.
    pub(super) fn rescue(&mut self) -> Option<Time> {
        let ripe = *self.starved.values().max()? + PATIENCE;
        let oldest = *self.starved.values().min()? + PATIENCE;
        if oldest > self.now {
            return Some(oldest);
        }
        let mut jobs: Vec<_> = self.starved.keys().copied().collect();
        // Gangs have most to lose, and most of all one whose master we cannot start again.
        jobs.sort_by_key(|&slot| {
            let job = &self.jobs[slot];
            (job.workers == 0, !job.masters.is_empty(), job.backlog_entry(slot))
        });
        let kept = self.kept_by(&jobs);
        let Some(&slot) = jobs.iter().find(|&&slot| self.could_get_workers(slot, &kept)) else {
            return self.requeue_one(&jobs, &kept);
        };
        self.end_rescue();
        self.clear_way_for(slot);
        (ripe > self.now).then_some(ripe)
    }

    /// The containers that stay for as long as these jobs wait.
    pub(super) fn kept_by(&self, jobs: &[JobSlot]) -> Vec<TenantId> {
        let mut kept: Vec<_> = if jobs.iter().all(|&slot| self.jobs[slot].workers == 0) {
            jobs.iter().flat_map(|&slot| &self.jobs[slot].masters).copied().collect()
        } else {
            let jobs = BTreeSet::from_iter(jobs);
            self.tenants.iter().filter(|(_, it)| jobs.contains(&it.job)).map(|(id, _)| id).collect()
        };
        kept.retain(|&id| self.tenants[id].state != Tenancy::Stopping);
        kept
    }

    /// Whether the job could have its workers once everything but `kept` has ended.
    pub(super) fn could_get_workers(&self, slot: JobSlot, kept: &[TenantId]) -> bool {
        let Some(ask) = self.worker_ask(slot) else { return false };
        let party = self.shape_of(ask).party;
        let mut taken = BTreeMap::<NodeId, Room>::new();
        for &id in kept {
            *taken.entry(id.node).or_default() += self.cost_of(id);
        }
        let mut places = self.nodes.iter().scan(0, |places, (id, node)| {
            let room = node.capacity - taken.get(&id).copied().unwrap_or_default();
            *places += party.members_in(&self.offer(ask, id, room));
            Some(*places)
        });
        self.is_allowed_beside(ask, kept) && places.any(|places| places >= party.count.into())
    }

    fn is_allowed_beside(&self, ask: AskId, kept: &[TenantId]) -> bool {
        let (job, total) = (self.job_of(ask), self.shape_of(ask).total);
        let of = |is_counted: &dyn Fn(&Job) -> bool| {
            let counted = kept.iter().filter(|&&id| is_counted(&self.jobs[self.tenants[id].job]));
            counted.map(|&id| self.cost_of(id)).sum::<Room>()
        };
        let users = of(&|other| other.account == job.account);
        let gangs = of(&|other| other.account == job.account && other.is_broken_gang());
        let per_user = self.queues[job.queue].limits.per_user;
        let is_at_user_limit = per_user.is_some_and(|limit| users.has_reached(&limit, &total))
            && gangs != Room::ZERO
            && !job.is_broken_gang();
        !is_at_user_limit
            && self.queues.lineage(job.queue).all(|queue| {
                let inside = of(&|other| self.queues.is_within(other.queue, queue));
                (inside + total).fits_in(&self.queues[queue].limits.maximum)
            })
    }

    /// The first of the jobs that could go on by itself, and the last that is in its way.
    fn beneficiary_and_victim(
        &self,
        jobs: &[JobSlot],
        kept: &[TenantId],
    ) -> Option<(JobSlot, JobSlot)> {
        let of = |slot| kept.iter().copied().filter(move |&id| self.tenants[id].job == slot);
        let is_hopeful = |&slot: &JobSlot| self.could_get_workers(slot, &Vec::from_iter(of(slot)));
        let beneficiary = jobs.iter().copied().find(is_hopeful)?;
        let (mut spared, mut victim) = (Vec::from_iter(of(beneficiary)), None);
        for &slot in jobs.iter().filter(|&&slot| slot != beneficiary) {
            let before = spared.len();
            spared.extend(of(slot));
            if !self.could_get_workers(beneficiary, &spared) {
                spared.truncate(before);
                victim = Some(slot);
            }
        }
        Some((beneficiary, victim?))
    }

    fn requeue_one(&mut self, jobs: &[JobSlot], kept: &[TenantId]) -> Option<Time> {
        let Some((beneficiary, victim)) = self.beneficiary_and_victim(jobs, kept) else {
            self.end_rescue();
            return None;
        };
        self.withdraw_all(victim);
        self.jobs[victim].was_requeued = true;
        self.rescuing = Some(beneficiary);
        // A master that is waiting would only take the victim's place.
        for node in self.held_nodes.clone() {
            if self.nodes[node].holder().is_some_and(|holder| self.includes_master(holder)) {
                self.void_hold(node, LostHold::MasterStarved(self.jobs[beneficiary].id));
            }
        }
        // The next requeue waits until this one has had time to work.
        self.starved.values_mut().for_each(|since| *since = self.now);
        let (job, beneficiary) = (self.jobs[victim].id, self.jobs[beneficiary].id);
        self.decisions.push(Decision::Requeue { job, beneficiary });
        Some(self.now + PATIENCE)
    }

    /// A hold that waits for a starved job's room or quota must not keep any starved job's workers
    /// out.
    fn clear_way_for(&mut self, slot: JobSlot) {
        let Some(ask) = self.worker_ask(slot) else { return };
        let is_starved = |tenant: &_| self.starved.contains_key(&self.tenants[*tenant].job);
        let capped_above = |&starved: &JobSlot| {
            let lineage = self.queues.lineage(self.jobs[starved].queue);
            lineage.filter(|&it| self.queues[it].limits.is_capped).last()
        };
        let full: BTreeSet<_> = self.starved.keys().filter_map(capped_above).collect();
        let is_stuck = |node: &NodeId| {
            self.nodes[*node].holder().filter(|&holder| holder != ask).is_some_and(|holder| {
                let shares_quota =
                    self.queues.lineage(self.job_of(holder).queue).any(|it| full.contains(&it));
                shares_quota && !self.asks[holder].is_funded()
                    || self.in_the_way_of_hold(*node).is_none_or(|it| it.iter().any(is_starved))
            })
        };
        let stuck: Vec<_> = self.held_nodes.iter().copied().filter(is_stuck).collect();
        if stuck.is_empty() {
            return;
        }
        let cause = LostHold::MasterStarved(self.jobs[slot].id);
        stuck.into_iter().for_each(|node| self.void_hold(node, cause));
        self.release_holds(ask);
        self.line_up(ask);
        self.start_or_hold(ask);
    }
}
