//! When nodes are expected to have room, from when their containers are expected to end.

use creel_types::Time;

use super::Scheduler;
use crate::state::jobs::Tenancy;
use crate::state::packing::{Packing, Seat};
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot, TenantId};
use crate::{Basis, Estimate, NodeId};

/// A node's free room from some moment on, if nothing more is put there.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub when: Estimate,
    pub room: Room,
}

/// The outlook for one hold.
pub(super) struct Plan {
    pub start: Estimate,
    /// What will be free at the start beyond the hold's need. Nothing, unless the start is firm.
    pub spare: Room,
    /// What has to end first.
    pub in_the_way: Vec<TenantId>,
}

impl Scheduler {
    /// The node's tenants in the order they should end. A job's own master, executors and gang
    /// members stay for as long as it waits, so for that job they never do. Nor does a starved
    /// job count on another starved job's master.
    fn departures(&self, node: NodeId, waiter: JobSlot) -> Vec<(Time, Basis, TenantId)> {
        let stays = (!self.jobs[waiter].is_array()).then_some(waiter);
        let is_starved = self.starved.contains_key(&waiter);
        let mut departures = Vec::with_capacity(self.nodes[node].tenants.len());
        for &id in &self.nodes[node].tenants {
            let tenant = &self.tenants[id];
            let is_stuck = is_starved && self.starved.contains_key(&tenant.job);
            if Some(tenant.job) != stays && !is_stuck || tenant.state == Tenancy::Stopping {
                let (end, basis) = tenant.expected_end(self.now);
                departures.push((end, basis, id));
            }
        }
        departures.sort_unstable();
        departures
    }

    pub(super) fn steps(&self, node: NodeId, waiter: JobSlot) -> impl Iterator<Item = Step> {
        let when = Estimate { at: self.now, basis: Basis::TimeLimits };
        let first = Step { when, room: self.nodes[node].free };
        let later =
            self.departures(node, waiter).into_iter().scan(first, |step, (at, basis, id)| {
                step.when = Estimate { at, basis: basis.max(step.when.basis) };
                step.room += self.cost_of(id);
                Some(*step)
            });
        [first].into_iter().chain(later)
    }

    /// `None` if the node can never have room for its hold.
    pub(super) fn plan(&self, node: NodeId) -> Option<Plan> {
        let hold = self.nodes[node].hold.as_ref()?;
        let mut start = Estimate { at: self.now, basis: Basis::TimeLimits };
        let (mut room, mut in_the_way) = (self.nodes[node].free, Vec::new());
        for (at, basis, id) in self.departures(node, self.asks[hold.ask].job) {
            if !hold.need.fits_in(&room.clipped()) {
                start = Estimate { at, basis: basis.max(start.basis) };
                in_the_way.push(id);
            } else if at > start.at || basis != Basis::TimeLimits {
                break;
            }
            room += self.cost_of(id);
        }
        let spare = if start.basis == Basis::TimeLimits {
            (room - hold.need).clipped()
        } else {
            Room::ZERO
        };
        hold.need.fits_in(&room.clipped()).then_some(Plan { start, spare, in_the_way })
    }

    /// When the ask's next start from its holds is expected.
    pub(super) fn held_start(&self, id: AskId) -> Option<Estimate> {
        let starts =
            self.asks[id].held_nodes().iter().filter_map(|&node| Some(self.plan(node)?.start));
        match self.shape_of(id).key.is_single() {
            true => starts.min_by_key(|start| (start.at, start.basis)),
            false => starts.reduce(Estimate::and),
        }
    }

    /// The soonest that one of the ask's shape could start on these nodes, and where.
    pub(super) fn earliest_seats(
        &self,
        id: AskId,
        nodes: &[NodeId],
    ) -> Option<(Vec<Seat>, Estimate)> {
        let party = self.shape_of(id).party;
        let mut offers = Vec::new();
        for &node in nodes {
            let mut best = (0, false);
            for Step { when, room } in self.steps(node, self.asks[id].job) {
                let offer = self.offer(id, node, room.clipped());
                let takes = (party.members_in(&offer), party.displaced_in(&offer).is_some());
                if takes > best || takes.1 {
                    offers.push((when, node, offer));
                    best = takes;
                }
                if party.total().fits_in(&offer.room) {
                    break;
                }
            }
        }
        offers.sort_by_key(|(when, ..)| (when.at, when.basis));
        let mut packing = Packing::new(party);
        let mut start = Estimate { at: self.now, basis: Basis::TimeLimits };
        offers.into_iter().find_map(|(when, node, offer)| {
            start = start.and(when);
            packing.offer(node, offer);
            Some((packing.seats(self.job_of(id).is_spread)?, start))
        })
    }
}

impl Estimate {
    /// When both will have happened.
    pub(super) fn and(self, other: Estimate) -> Estimate {
        Estimate { at: self.at.max(other.at), basis: self.basis.max(other.basis) }
    }
}
