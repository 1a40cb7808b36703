//! Fills held room with work that cannot delay the holder: work that the holder will not need
//! the room of, work that ends before the holder starts, and work that leaves when told to.

use creel_types::Span;

use super::Scheduler;
use super::lanes::ON_DEMAND;
use crate::state::bits::Bits;
use crate::state::nodes::Plan;
use crate::state::packing::Seat;
use crate::state::queues::ROOT;
use crate::state::table::{AskId, Id, JobSlot, LaneId, ShapeId};
use crate::state::tenants::Tenancy;
use crate::{Blocked, NodeId, Role};

/// While there are no more lanes than this, all are compared for held room. Beyond that, the
/// two of each shape that would stay least long are.
const FEW_LANES: usize = 1000;
/// How many holds are tried for a new lane. The others find it when their nodes next change.
const HOLDS_TRIED: usize = 8;

impl Scheduler {
    /// Returns false when no held room is left to try.
    pub(super) fn backfill_one(&mut self) -> bool {
        while let Some(node) = self.agenda.to_backfill.pop_first() {
            if self.fill(node) {
                return true;
            }
        }
        false
    }

    fn fill(&mut self, node: NodeId) -> bool {
        let fresh = self.nodes[node].hold.as_mut().and_then(|hold| hold.fresh_plan.take());
        let fresh = fresh.filter(|&(made, _)| made == self.now).map(|(_, plan)| plan);
        let host = &self.nodes[node];
        let Some(hold) = host.hold.as_ref().filter(|hold| !hold.is_closed) else { return false };
        let shapes =
            self.sieve.fitting(host.pool, &host.free.clipped()).and(&self.prospects.single);
        if shapes.is_empty() {
            return false;
        }
        let Some(plan) = fresh.or_else(|| self.plan(node)) else { return false };
        if let Some(ask) = self.find_guest(node, &shapes) {
            self.start(ask, &[Seat::one(node)], None);
            return true;
        }
        // A party starts when its last hold is ready.
        let others = self.asks[hold.ask]
            .held_nodes()
            .iter()
            .filter(|_| !self.shape_of(hold.ask).key.is_single());
        let starts = others.filter_map(|&other| Some(self.nodes[other].hold.as_ref()?.start));
        let window = starts.fold(plan.start.at, Ord::max) - self.now;
        let may_fill = |ask: AskId| self.may_fill(ask, node);
        // The first in turn nearly always may, and asking each candidate would be slow.
        let Some(first) = self.find_filler(&plan, window, &shapes, |_| true) else { return false };
        let others = || self.find_filler(&plan, window, &shapes, may_fill);
        let Some(ask) = may_fill(first).then_some(first).or_else(others) else { return false };
        let is_safe = self.shape_of(ask).party.each.fits_in(&plan.spare)
            || self.job_of(ask).time_limit.is_some_and(|limit| limit <= window);
        let tenant = self.tenants.next_on(node);
        self.start(ask, &[Seat::one(node)], None);
        if let (false, Some(hold)) = (is_safe, &mut self.nodes[node].hold) {
            hold.has_loans = true;
            self.tenants[tenant].state = Tenancy::OnLoan;
        }
        true
    }

    /// A master in the hold's way ends only when its job does, so its workers are let in.
    fn find_guest(&self, node: NodeId, shapes: &Bits<ShapeId>) -> Option<AskId> {
        if self.nodes[node].masters == 0 {
            return None;
        }
        let masters = self.in_the_way_of_hold(node)?.into_iter().filter(|&it| self.is_master(it));
        let masters = masters.map(|it| &self.tenants[it]).filter(|it| it.state == Tenancy::Running);
        let mut asks = masters.flat_map(|master| &self.jobs[master.job].asks).copied();
        asks.find(|&ask| {
            self.sizes[self.shape_of(ask).key.size].role == Role::Worker
                && shapes.contains(self.asks[ask].shape)
                && self.may_fill(ask, node)
        })
    }

    fn find_filler(
        &self,
        plan: &Plan,
        window: Span,
        shapes: &Bits<ShapeId>,
        suits: impl Fn(AskId) -> bool,
    ) -> Option<AskId> {
        let compared = self.lanes_compared();
        let wanted = &self.queues.standings[ROOT.index()].wanted;
        let mut best = None;
        for shape in shapes.and(wanted).iter().map(|it| &self.shapes[it]) {
            let is_beside = shape.party.each.fits_in(&plan.spare);
            let is_short =
                |stay: Span| stay <= window && (stay != ON_DEMAND || window > Span::ZERO);
            let lanes = shape.by_stay.iter().take_while(|&(stay, ..)| is_beside || is_short(stay));
            for (_, lane, leaf) in lanes.take(compared) {
                let share = self.queues.standings[leaf.index()].share;
                if best.is_none_or(|(least, _)| share <= least)
                    && let Some(head) = self.lanes[lane].listed
                    && best.is_none_or(|best| (share, head) < best)
                    && suits(head.ask)
                {
                    best = Some((share, head));
                }
            }
        }
        best.map(|(_, head)| head.ask)
    }

    fn lanes_compared(&self) -> usize {
        if self.lanes.len() <= FEW_LANES || self.policy.blocked == Blocked::Easy {
            usize::MAX
        } else {
            2
        }
    }

    fn may_fill(&self, ask: AskId, node: NodeId) -> bool {
        self.nodes[node].holder() != Some(ask)
            && self.objection(ask, node).is_none()
            && self.limit_on(ask).is_none()
            && !self.awaits_locality(ask)
    }

    /// Has a few holds try a lane that has just come into line.
    pub(super) fn offer_held_room(&mut self, shape: ShapeId, lane: LaneId) {
        let (each, lanes) = (self.shapes[shape].party.each, &self.shapes[shape].by_stay);
        if self.lanes_compared() < usize::MAX
            && lanes.iter().next().is_some_and(|first| first.1 != lane)
        {
            return;
        }
        for node in self.next_holds(HOLDS_TRIED) {
            if each.fits_in(&self.nodes[node].free.clipped()) {
                self.agenda.to_backfill.insert(node);
            }
        }
    }

    pub(super) fn offer_masters_node(&mut self, slot: JobSlot) {
        let nodes = self.jobs[slot].masters.iter().map(|&master| master.node);
        self.agenda.to_backfill.extend(nodes);
    }

    /// Up to `count` held nodes, going round all of them from call to call.
    pub(super) fn next_holds(&mut self, count: usize) -> Vec<NodeId> {
        let from = NodeId(self.hold_cursor);
        let round = self.held_nodes.range(from..).chain(self.held_nodes.range(..from));
        let nodes: Vec<_> = round.take(count).copied().collect();
        self.hold_cursor = nodes.last().map_or(0, |last| last.0 + 1);
        nodes
    }
}
