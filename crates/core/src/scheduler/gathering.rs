//! Sees holds through: starts their holders when the room is there, and moves them to sooner room.

use std::mem::take;

use super::Scheduler;
use crate::state::jobs::LostHold;
use crate::state::packing::Seat;
use crate::state::room::Room;
use crate::state::table::{AskId, ShapeId};
use crate::state::tenants::{Tenancy, TenantId};
use crate::{Basis, Estimate, NodeId, StopCause};

/// How many nodes a hold is compared with when it is reviewed, for each container.
const RIVALS: usize = 8;

impl Scheduler {
    /// Runs until holders have had first pick of all the room there is.
    pub(super) fn serve_holders(&mut self) {
        loop {
            if take(&mut self.agenda.quota_released) {
                self.fund_holds();
            }
            while let Some(node) = self.agenda.touched.pop() {
                self.check_hold(node);
            }
            if take(&mut self.agenda.holds_changed) {
                self.retry_holds();
                self.refresh_holdable();
            }
            self.wake_shapes();
            let shapes = self.prospects.live.and(&self.prospects.held);
            if !shapes.iter().any(|shape| self.serve_a_holder_elsewhere(shape))
                && self.agenda.touched.is_empty()
            {
                return;
            }
        }
    }

    fn fund_holds(&mut self) {
        for (seniority, id) in self.unfunded.clone() {
            let (leaf, total) = (self.job_of(id).queue, self.shape_of(id).total);
            let lineage = || self.queues.lineage(leaf).map(|id| &self.queues[id]);
            if lineage().any(|queue| !total.fits_in(&queue.limits.maximum)) {
                // The queue has shrunk, and will never release enough.
                for node in self.asks[id].held_nodes().to_vec() {
                    self.void_hold(node, LostHold::QueuesChanged);
                }
            } else if lineage().all(|queue| queue.charged.fits_in(&queue.limits.maximum))
                && let Some(holding) = &mut self.asks[id].holding
            {
                holding.is_funded = true;
                self.unfunded.remove(&(seniority, id));
                self.agenda.touched.extend(&holding.nodes);
                self.prospects.wake(self.asks[id].shape);
            }
        }
    }

    fn retry_holds(&mut self) {
        for id in take(&mut self.agenda.to_hold) {
            let has_turn = |this: &Self| this.agenda.to_hold.contains(&id);
            if self.asks[id].in_lane.is_some()
                && !self.start_or_hold(id)
                && !has_turn(self)
                && self.asks[id].covered == 0
            {
                self.release_holds(id);
            }
        }
        // Taking the turn again changed nothing that calls for another try.
        self.agenda.holds_changed = false;
    }

    /// Follows a change on a held node.
    fn check_hold(&mut self, node: NodeId) {
        let Some(id) = self.nodes[node].holder() else { return };
        let (shape, is_funded) = (self.shape_of(id), self.asks[id].is_funded());
        if shape.key.is_single() {
            if is_funded && shape.party.each.fits_in(&self.nodes[node].free.clipped()) {
                return self.start(id, &[Seat::one(node)], Some(node));
            }
        } else if is_funded && self.is_gathered(node) {
            let nodes = self.asks[id].held_nodes();
            if nodes.iter().all(|&node| self.is_gathered(node)) {
                let seats: Vec<_> = nodes.iter().map(|&node| self.seat_on(node)).collect();
                return self.start(id, &seats, None);
            }
        }
        let Some(plan) = self.plan(node) else {
            self.void_hold(node, LostHold::Unusable);
            self.agenda.to_hold.remove(&id);
            return;
        };
        let start = plan.start.at;
        if let Some(hold) = &mut self.nodes[node].hold {
            (hold.start, hold.fresh_plan) = (start, Some((self.now, plan)));
        }
        self.agenda.to_backfill.insert(node);
        if is_funded && start <= self.now {
            self.recall_loans(id, node);
        }
    }

    fn is_gathered(&self, node: NodeId) -> bool {
        self.nodes[node].hold.as_ref().is_some_and(|hold| hold.idle == hold.need)
    }

    /// Stops the loans that are all that stands between the ask and its start.
    fn recall_loans(&mut self, id: AskId, node: NodeId) {
        let is_single = self.shape_of(id).key.is_single();
        let nodes = if is_single { vec![node] } else { self.asks[id].held_nodes().to_vec() };
        let loans: Option<Vec<_>> = nodes.iter().map(|&node| self.loans_in_the_way(node)).collect();
        let Some(loans) = loans else { return };
        for node in nodes {
            self.nodes[node].hold.iter_mut().for_each(|hold| hold.is_closed = true);
        }
        let cause = StopCause::LoanRevoked { holder: self.job_of(id).id };
        loans.into_iter().flatten().for_each(|loan| self.stop(loan, cause));
    }

    /// `None` if other work is in the way too.
    fn loans_in_the_way(&self, node: NodeId) -> Option<Vec<TenantId>> {
        let host = &self.nodes[node];
        let stopping = self.tenants.on_in_state(node, Tenancy::Stopping);
        let leaving: Room = stopping.into_iter().map(|it| self.cost_of(it)).sum();
        let mut loans = self.tenants.on_in_state(node, Tenancy::OnLoan);
        loans.sort_by_key(|&loan| self.now - self.tenants[loan].started);
        self.fewest_needed(&host.hold.as_ref()?.need, host.free + leaving, loans)
    }

    /// Lets the most senior holder of the shape that can use open room use it.
    fn serve_a_holder_elsewhere(&mut self, shape: ShapeId) -> bool {
        self.prepare_search(shape);
        let key = self.shapes[shape].key;
        let holders = self.shapes[shape].holders.iter().map(|&(_, id)| id);
        let Some(id) = holders.into_iter().find(|&id| self.asks[id].is_funded()) else {
            return false;
        };
        if !key.is_single() {
            let holders: Vec<_> = self.shapes[shape].holders.iter().map(|&(_, id)| id).collect();
            let has_moved = holders.into_iter().any(|id| self.move_a_member(id));
            if !has_moved && self.shapes[shape].by_stay.is_empty() {
                self.prospects.park(shape);
            }
            return has_moved;
        }
        let Some(node) = self.find_node(id, shape) else {
            self.prospects.park(shape);
            return false;
        };
        self.start(id, &[Seat::one(node)], self.worst_hold(id));
        true
    }

    /// Moves one member of a party from a hold that is not ready to room that is open now.
    fn move_a_member(&mut self, id: AskId) -> bool {
        let key = self.shape_of(id).key;
        let sizes = [(key.size, false)].into_iter().chain(key.master.map(|size| (size, true)));
        let found = sizes.into_iter().find_map(|(size, is_master)| {
            let is_free =
                |&node: &NodeId| self.nodes[node].holder().is_none_or(|holder| holder == id);
            let to = self.usable_with_open(id, &self.sizes[size]).find(is_free)?;
            let holds =
                self.asks[id].held_nodes().iter().filter_map(|&it| self.nodes[it].hold.as_ref());
            let has_one = |seat: Seat| if is_master { seat.has_master } else { seat.members > 0 };
            let late = holds.filter(|hold| {
                hold.idle != hold.need && has_one(hold.seat) && hold.seat.node != to
            });
            Some((late.max_by_key(|hold| hold.start)?.seat, self.seat_on(to), is_master))
        });
        let Some((mut from, mut to, is_master)) = found else { return false };
        match is_master {
            true => (from.has_master, to.has_master) = (false, true),
            false => (from.members, to.members) = (from.members - 1, to.members + 1),
        }
        self.set_seat(id, to);
        self.set_seat(id, from);
        true
    }

    /// Moves a hold to where it will be ready sooner. A promise is only traded for an earlier
    /// one, and each move on a guess doubles the wait for the next, so that moving ends.
    pub(super) fn relocate(&mut self, node: NodeId) {
        let Some(id) = self.nodes[node].holder() else { return };
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        let own = if key.is_single() { vec![node] } else { ask.held_nodes().to_vec() };
        let is_closed =
            |&node: &NodeId| self.nodes[node].hold.as_ref().is_some_and(|it| it.is_closed);
        if ask.locality.is_some()
            || own.iter().any(is_closed)
            || self.seat_on(node).members > key.count
        {
            return;
        }
        let rivals = RIVALS * key.count as usize;
        self.node_cursor = self.node_cursor.wrapping_add(rivals);
        let pools = [self.nodes[node].pool];
        let unheld = self.sample(id, &pools).filter(|&it| self.nodes[it].holder().is_none());
        let mut nodes: Vec<_> = unheld.take(rivals).collect();
        if nodes.is_empty() {
            return;
        }
        // Ties must not depend on where the sample began.
        nodes.sort_unstable();
        nodes.extend(&own);
        let starts = own.iter().filter_map(|&node| Some(self.plan(node)?.start));
        let Some(((seats, new), old)) =
            self.earliest_seats(id, &nodes).zip(starts.reduce(Estimate::and))
        else {
            return;
        };
        let Some(holding) = &mut self.asks[id].holding else { return };
        let is_better = match (old.basis, new.basis) {
            (_, Basis::TimeLimits) => new.at < old.at,
            (Basis::TimeLimits, _) => false,
            _ => self.now >= holding.stays_until && (new.at - self.now) * 2 < old.at - self.now,
        };
        if is_better {
            holding.stays_until = self.now + (self.now - holding.since);
            let left = own.into_iter().filter(|&node| seats.iter().all(|seat| seat.node != node));
            let changes: Vec<_> = seats.iter().copied().chain(left.map(Seat::empty)).collect();
            changes.into_iter().for_each(|seat| self.set_seat(id, seat));
        }
    }
}
