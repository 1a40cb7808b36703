//! When nodes are expected to have room, from when their containers are expected to end.

use creel_types::Time;

use super::Scheduler;
use crate::state::jobs::Tenancy;
use crate::state::packing::{Offer, Packing, Seat};
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot, TenantId};
use crate::{Basis, Estimate, NodeId};

/// A node's free room from some moment on, if nothing more is put there.
#[derive(Clone, Copy)]
struct Step {
    when: Estimate,
    room: Room,
    /// The part of it that rests on time limits alone.
    firm: Room,
}

impl Step {
    fn after(&mut self, at: Time, basis: Basis, cost: Room) -> Step {
        self.when = self.when.and(Estimate { at, basis });
        self.room += cost;
        if basis == Basis::TimeLimits {
            self.firm += cost;
        }
        *self
    }

    /// A guess about containers that need not end does not weaken an estimate.
    fn estimate(&self, is_enough: impl Fn(&Room) -> bool) -> Estimate {
        let basis =
            if is_enough(&self.firm.clipped()) { Basis::TimeLimits } else { self.when.basis };
        Estimate { basis, ..self.when }
    }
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
    /// job count on another starved job's room.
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

    fn present_step(&self, node: NodeId) -> Step {
        let (when, room) =
            (Estimate { at: self.now, basis: Basis::TimeLimits }, self.nodes[node].free);
        Step { when, room, firm: room }
    }

    fn steps(&self, node: NodeId, waiter: JobSlot) -> impl Iterator<Item = Step> {
        let mut step = self.present_step(node);
        let later = self.departures(node, waiter).into_iter();
        [step]
            .into_iter()
            .chain(later.map(move |(at, basis, id)| step.after(at, basis, self.cost_of(id))))
    }

    /// `None` if the node can never have room for its hold.
    pub(super) fn plan(&self, node: NodeId) -> Option<Plan> {
        let hold = self.nodes[node].hold.as_ref()?;
        let is_enough = |room: &Room| hold.need.fits_in(&room.clipped());
        let (mut step, mut in_the_way) = (self.present_step(node), Vec::new());
        for (at, basis, id) in self.departures(node, self.asks[hold.ask].job) {
            if !is_enough(&step.room) {
                in_the_way.push(id);
            } else if at > step.when.at {
                break;
            }
            step.after(at, basis, self.cost_of(id));
        }
        let spare =
            if is_enough(&step.firm) { (step.firm - hold.need).clipped() } else { Room::ZERO };
        is_enough(&step.room).then_some(Plan { start: step.estimate(is_enough), spare, in_the_way })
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
            let mut most = 0;
            for step in self.steps(node, self.asks[id].job) {
                let offer = self.offer(id, node, step.room.clipped());
                let takes = |&room: &Room| {
                    let offer = Offer { room, ..offer };
                    (party.members_in(&offer), party.displaced_in(&offer))
                };
                let (members, master) = takes(&offer.room);
                if members > most || master.is_some() {
                    offers.push((
                        step.estimate(|firm| takes(firm) == (members, master)),
                        node,
                        offer,
                    ));
                    most = members;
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
