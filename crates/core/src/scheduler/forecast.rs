//! When nodes are expected to have room, from when their containers are expected to end.

use std::hint::select_unpredictable;

use creel_types::Time;

use super::Scheduler;
use crate::state::nodes::Plan;
use crate::state::packing::{Offer, Packing, Seat};
use crate::state::room::Room;
use crate::state::table::{AskId, JobSlot, SizeId};
use crate::state::tenants::{Tenancy, TenantId};
use crate::{Basis, Estimate, NodeId};

struct Departure {
    at: Time,
    basis: Basis,
    id: TenantId,
    size: SizeId,
}

/// A node's free room from some moment on, if nothing more is put there.
#[derive(Clone, Copy)]
struct Step {
    when: Estimate,
    room: Room,
    /// The part of it that rests on time limits alone.
    firm: Room,
}

impl Step {
    #[inline]
    fn pass(&mut self, &Departure { at, basis, .. }: &Departure, cost: &Room) {
        self.when = self.when.and(Estimate { at, basis });
        self.room += *cost;
        self.firm += *select_unpredictable(basis == Basis::TimeLimits, cost, &Room::ZERO);
    }

    /// A guess about containers that need not end does not weaken an estimate.
    fn estimate(&self, is_enough: impl Fn(&Room) -> bool) -> Estimate {
        let basis =
            if is_enough(&self.firm.clipped()) { Basis::TimeLimits } else { self.when.basis };
        Estimate { basis, ..self.when }
    }
}

impl Scheduler {
    /// When the node's tenants should end. A job's own master, executors and gang members stay
    /// for as long as it waits, so for that job they never do. Nor does a starved job count on
    /// another starved job's room.
    fn departures(&self, node: NodeId, waiter: JobSlot) -> impl Iterator<Item = Departure> {
        let stays = (!self.jobs[waiter].is_array()).then_some(waiter);
        let is_starved = self.starved.contains_key(&waiter);
        let leaving = self.tenants.on(node).filter(move |(_, tenant)| {
            let is_stuck = is_starved && self.starved.contains_key(&tenant.job);
            Some(tenant.job) != stays && !is_stuck || tenant.state == Tenancy::Stopping
        });
        leaving.map(move |(id, tenant)| {
            let (at, basis) = self.tenants.expected_end(id, tenant, self.now);
            Departure { at, basis, id, size: tenant.size }
        })
    }

    fn departures_in_order(&self, node: NodeId, waiter: JobSlot) -> Vec<Departure> {
        let mut departures = Vec::with_capacity(self.tenants.count_on(node));
        departures.extend(self.departures(node, waiter));
        // One number compares faster than a pair.
        departures.sort_unstable_by_key(|it| it.at.0.saturating_mul(4) | it.basis as u64);
        departures
    }

    fn present_step(&self, node: NodeId) -> Step {
        let (when, room) =
            (Estimate { at: self.now, basis: Basis::TimeLimits }, self.nodes[node].free);
        Step { when, room, firm: room }
    }

    fn steps(&self, node: NodeId, waiter: JobSlot) -> impl Iterator<Item = Step> {
        let mut step = self.present_step(node);
        let later = self.departures_in_order(node, waiter).into_iter().map(move |it| {
            step.pass(&it, &self.sizes[it.size].cost);
            step
        });
        [step].into_iter().chain(later)
    }

    /// `None` if the node can never have room for its hold.
    pub(super) fn plan(&self, node: NodeId) -> Option<Plan> {
        let hold = self.nodes[node].hold.as_ref()?;
        self.plan_for(node, hold.job, &hold.need)
    }

    fn plan_for(&self, node: NodeId, waiter: JobSlot, need: &Room) -> Option<Plan> {
        let is_enough = |room: &Room| need.fits_in(&room.clipped());
        // A hold that lasts is mostly one that needs all to end, and then their order is no matter.
        let (mut step, mut last) = (self.present_step(node), None);
        for departure in self.departures(node, waiter) {
            last = select_unpredictable(departure.at >= step.when.at, Some(departure.size), last);
            step.pass(&departure, &self.sizes[departure.size].cost);
        }
        if last.is_some_and(|size| is_enough(&(step.room - self.sizes[size].cost))) {
            step = self.present_step(node);
            for departure in &self.departures_in_order(node, waiter) {
                if departure.at > step.when.at && is_enough(&step.room) {
                    break;
                }
                step.pass(departure, &self.sizes[departure.size].cost);
            }
        }
        let spare = if is_enough(&step.firm) { (step.firm - *need).clipped() } else { Room::ZERO };
        is_enough(&step.room).then_some(Plan { start: step.estimate(is_enough), spare })
    }

    /// What has to end before the node's hold is ready. A firm start waits for no guess.
    pub(super) fn in_the_way_of_hold(&self, node: NodeId) -> Option<Vec<TenantId>> {
        let (hold, plan) = (self.nodes[node].hold.as_ref()?, self.plan(node)?);
        let mut room = self.nodes[node].free;
        let departures = self.departures_in_order(node, hold.job).into_iter();
        let counted = departures
            .filter(|it| plan.start.basis != Basis::TimeLimits || it.basis == Basis::TimeLimits);
        let needed = counted.take_while(|it| {
            let is_short = !hold.need.fits_in(&room.clipped());
            room += self.sizes[it.size].cost;
            is_short
        });
        Some(needed.map(|it| it.id).collect())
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

    fn earliest_node(&self, id: AskId, nodes: &[NodeId]) -> Option<(NodeId, Estimate)> {
        let (waiter, need) = (self.asks[id].job, &self.shape_of(id).party.each);
        // Far cheaper than a plan, and it rules out most nodes.
        let has_room_by = |node: NodeId, at: Time| {
            let mut slack = self.nodes[node].capacity - *need;
            self.departures(node, waiter).all(|it| {
                slack -= *select_unpredictable(it.at > at, &self.sizes[it.size].cost, &Room::ZERO);
                Room::ZERO.fits_in(&slack)
            })
        };
        nodes.iter().for_each(|&node| self.tenants.prefetch_all_on(node));
        let mut best: Option<(NodeId, Estimate)> = None;
        for &node in nodes {
            if best.is_none_or(|(_, best)| has_room_by(node, best.at))
                && self.could_ever_take(id, node)
                && let Some(Plan { start, .. }) = self.plan_for(node, waiter, need)
                && best.is_none_or(|(_, best)| (start.at, start.basis) < (best.at, best.basis))
            {
                best = Some((node, start));
            }
        }
        best
    }

    /// The soonest that one of the ask's shape could start on these nodes, and where.
    pub(super) fn earliest_seats(
        &self,
        id: AskId,
        nodes: &[NodeId],
    ) -> Option<(Vec<Seat>, Estimate)> {
        if self.shape_of(id).key.is_single() {
            let (node, start) = self.earliest_node(id, nodes)?;
            return Some((vec![Seat::one(node)], start));
        }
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
            Some((packing.seats(self.shape_of(id).key.is_spread)?, start))
        })
    }
}

impl Estimate {
    /// When both will have happened.
    pub(super) fn and(self, other: Estimate) -> Estimate {
        Estimate { at: self.at.max(other.at), basis: self.basis.max(other.basis) }
    }
}
