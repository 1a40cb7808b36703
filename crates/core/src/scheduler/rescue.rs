//! Breaks the deadlocks in which masters, each waiting for its first worker, are all that is in
//! each other's way.

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{Span, Time};

use super::Scheduler;
use crate::state::jobs::LostHold;
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot};
use crate::{Decision, NodeId, RequestId, Role};

/// How long a job goes without workers before anything is given up for it.
const PATIENCE: Span = Span::seconds(5);

impl Scheduler {
    pub(super) fn note_starvation(&mut self, slot: JobSlot) {
        let job = &self.jobs[slot];
        if job.is_native {
            return;
        }
        let is_fed = job.workers > 0 || !job.placeholders.is_empty();
        if !is_fed && !job.masters.is_empty() && self.worker_ask(slot).is_some() {
            self.starved.entry(slot).or_insert(self.now);
            // Another starved job's hold can no longer count on this master's room.
            self.agenda.touched.extend(job.masters.iter().map(|&it| self.tenants[it].node));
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
        jobs.sort_by_key(|&slot| self.jobs[slot].backlog_entry(slot));
        let Some(&slot) = jobs.iter().find(|&&slot| self.could_get_workers(slot, &jobs)) else {
            return self.requeue_youngest(&jobs);
        };
        self.end_rescue();
        self.clear_way_for(slot);
        (ripe > self.now).then_some(ripe)
    }

    /// Whether the job's workers would fit once everything has ended but these jobs' masters.
    pub(super) fn could_get_workers(&self, slot: JobSlot, staying: &[JobSlot]) -> bool {
        let Some(ask) = self.worker_ask(slot) else { return false };
        let party = self.shape_of(ask).party;
        let within_quota = self.queues.lineage(self.jobs[slot].queue).all(|queue| {
            let jobs = staying.iter().map(|&slot| &self.jobs[slot]);
            let inside = jobs.filter(|job| self.queues.is_within(job.queue, queue));
            (party.total() + inside.map(|job| job.running()).sum())
                .fits_in(&self.queues[queue].limits.maximum)
        });
        let mut taken = BTreeMap::<NodeId, Room>::new();
        for &master in staying.iter().flat_map(|&slot| &self.jobs[slot].masters) {
            *taken.entry(self.tenants[master].node).or_default() += self.cost_of(master);
        }
        let mut places = self.nodes.iter().scan(0, |places, (id, node)| {
            let room = node.capacity - taken.get(&id).copied().unwrap_or_default();
            *places += party.members_in(&self.offer(ask, id, room));
            Some(*places)
        });
        within_quota && places.any(|places| places >= party.count.into())
    }

    fn requeue_youngest(&mut self, jobs: &[JobSlot]) -> Option<Time> {
        let hopeful = jobs.iter().copied().find(|&slot| self.could_get_workers(slot, &[slot]));
        let Some((beneficiary, victim)) = hopeful.and_then(|hopeful| {
            Some((hopeful, jobs.iter().copied().rfind(|&slot| slot != hopeful)?))
        }) else {
            self.end_rescue();
            return None;
        };
        self.withdraw_all(victim);
        self.jobs[victim].was_requeued = true;
        self.rescuing = Some(beneficiary);
        // A master that is waiting would only take the victim's place.
        for node in self.held_nodes.clone() {
            if self.nodes[node].holder().is_some_and(|holder| self.master_cost(holder).is_some()) {
                self.void_hold(node, LostHold::MasterStarved(self.jobs[beneficiary].id));
            }
        }
        // The next requeue waits until this one has had time to work.
        self.starved.values_mut().for_each(|since| *since = self.now);
        let (job, beneficiary) = (self.jobs[victim].id, self.jobs[beneficiary].id);
        self.decisions.push(Decision::Requeue { job, beneficiary });
        Some(self.now + PATIENCE)
    }

    /// A hold that waits for a starved master, or for the quota that it has, must not keep any
    /// starved master's workers out.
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
                    || self.plan(*node).is_some_and(|plan| plan.in_the_way.iter().any(is_starved))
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
