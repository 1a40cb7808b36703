//! Serves the line: finds who is next, checks their limits, and starts them or holds for them.

use super::Scheduler;
use crate::state::bits::Bits;
use crate::state::jobs::{Job, Rank};
use crate::state::packing::Seat;
use crate::state::queues::ROOT;
use crate::state::room::Room;
use crate::state::shapes::{Prospects, Shape};
use crate::state::table::{AskId, Id, JobSlot, QueueId, ShapeId};
use crate::{Blocked, Decision, NodeId, RequestId, Role};

/// With this many containers running, the next few grants are only a moment away.
const BUSY_CLUSTER: usize = 10_000;
const RECENTLY: u64 = 256;

/// What stops an ask whatever room there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    Rescue(JobSlot),
    Masters,
    User,
    Queue(QueueId),
}

impl Scheduler {
    /// Acts on one ask, if only by ruling it out. Returns false when none is left to try.
    pub(super) fn serve_next_in_line(&mut self) -> bool {
        let drains = self.policy.blocked == Blocked::Drain;
        let Prospects { all, live, holdable, patient, .. } = &self.prospects;
        let shapes = if drains { all.clone() } else { live.or(&holdable.without(patient)) };
        let Some(ask) = self.next_in(ROOT, &shapes) else { return false };
        let shape = self.asks[ask].shape;
        match self.limit_on(ask) {
            Some(Limit::Queue(queue)) => self.refuse_what_exceeds(queue),
            Some(limit) => self.park_lane(ask, limit == Limit::User),
            None if self.serve_one_passed_by(ask) => {}
            None if self.prospects.live.contains(shape) && self.try_start(ask) => {}
            None if drains => return false,
            None if self.now < self.asks[ask].since + self.asks[ask].patience => {
                self.prospects.patient.insert(shape)
            }
            None => self.hold_or_give_up(ask),
        }
        true
    }

    /// The first ask of these shapes in the least-served queue that has one.
    fn next_in(&self, id: QueueId, shapes: &Bits<ShapeId>) -> Option<AskId> {
        let (queue, standings) = (&self.queues[id], &self.queues.standings);
        let shapes =
            shapes.and(&standings[id.index()].wanted).without(&standings[id.index()].refused);
        if shapes.is_empty() {
            return None;
        }
        if queue.is_leaf {
            let heads = queue.lines.in_order(&shapes).map(|shape| (queue.lines.head(shape), shape));
            let mut heads = heads.filter(|(head, shape)| {
                !head.is_over_share || self.prospects.live.contains(*shape)
            });
            return heads.next().map(|(head, _)| head.ask);
        }
        let mut untried = 0;
        loop {
            let mut least = u128::MAX;
            for &child in &queue.children {
                let standing = &standings[child.index()];
                // One number compares faster than a pair.
                let turn = u128::from(standing.share) << 32 | u128::from(child.0);
                if (untried..least).contains(&turn)
                    && standing.wanted.meets(&shapes, &standing.refused)
                {
                    least = turn;
                }
            }
            untried = least.checked_add(1)?;
            if let Some(ask) = self.next_in(QueueId(least as u32), &shapes) {
                return Some(ask);
            }
        }
    }

    pub(super) fn limit_on(&self, id: AskId) -> Option<Limit> {
        let (job, shape) = (self.job_of(id), self.shape_of(id));
        let (leaf, account) = (&self.queues[job.queue], &self.accounts[job.account]);
        let (master, total) = (self.master_cost(id), &shape.total);
        if let Some(master) = master {
            if let Some(starved) = self.rescuing {
                return Some(Limit::Rescue(starved));
            }
            let is_over = |limit: Room| !(leaf.masters + master).fits_in(&limit);
            if leaf.masters != Room::ZERO && leaf.limits.masters.is_some_and(is_over) {
                return Some(Limit::Masters);
            }
        }
        // Masters alone never use up a user's limit, nor does a gang that is missing a member:
        // they would wait for ever.
        if leaf.limits.per_user.is_some_and(|limit| account.charged.has_reached(&limit, total))
            && (master.is_some() || account.charged != account.masters)
            && !job.is_broken_gang()
        {
            return Some(Limit::User);
        }
        self.full_queue(job.queue, total).map(Limit::Queue)
    }

    pub(super) fn master_cost(&self, id: AskId) -> Option<Room> {
        let Shape { key, party, .. } = self.shape_of(id);
        if self.sizes[key.size].role == Role::Master { Some(party.each) } else { party.master }
    }

    /// The lowest queue whose maximum leaves no room for `cost`.
    pub(super) fn full_queue(&self, leaf: QueueId, cost: &Room) -> Option<QueueId> {
        self.queues.lineage(leaf).find(|&id| {
            self.queues[id].limits.is_capped && !cost.fits_in(&self.queues[id].headroom())
        })
    }

    fn refuse_what_exceeds(&mut self, queue: QueueId) {
        let headroom = self.queues[queue].headroom();
        let standing = &mut self.queues.standings[queue.index()];
        let exceeds = |&shape: &ShapeId| !self.shapes[shape].total.fits_in(&headroom);
        standing.refused = standing.wanted.iter().filter(exceeds).collect();
    }

    /// Starts the ask in open room, or else parks its shape.
    pub(super) fn try_start(&mut self, id: AskId) -> bool {
        if self.shape_of(id).key.is_single() {
            if let Some(node) = self.find_node(id) {
                self.shapes[self.asks[id].shape].last_fitted = self.serial;
                self.start(id, &[Seat::one(node)], None);
                return true;
            }
        } else if let Some(seats) = self.find_seats(id) {
            self.start(id, &seats, None);
            return true;
        }
        self.prospects.park(self.asks[id].shape);
        false
    }

    /// Starts one of the ask's shape, in place of what it held on `spent`.
    pub(super) fn start(&mut self, id: AskId, seats: &[Seat], spent: Option<NodeId>) {
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        let (slot, request) = (ask.job, ask.request);
        if let (Some(master), Some(seat)) = (key.master, seats.iter().find(|it| it.has_master)) {
            self.grant(slot, RequestId::FIRST, master, seat.node);
        }
        for node in seats.iter().flat_map(|seat| (0..seat.members).map(|_| seat.node)) {
            match request {
                RequestId::PLACEHOLDERS => self.add_placeholder(slot, key.size, node),
                _ => _ = self.grant(slot, request, key.size, node),
            }
            self.count_locality(id, node);
        }
        if request == RequestId::PLACEHOLDERS && key.master.is_none() {
            self.decisions.push(Decision::Admit { job: self.jobs[slot].id });
        }
        self.jobs[slot].lost_hold = None;
        self.mark_served(id);
        spent.into_iter().for_each(|node| self.shrink_hold(node));
        self.count_down(id);
    }

    pub(super) fn count_down(&mut self, id: AskId) {
        self.asks[id].wanted -= 1;
        if self.asks[id].wanted == 0 {
            self.remove_ask(id);
        } else if self.asks[id].covered > 0 {
            self.trim_holds(id);
            self.line_up(id);
        } else if self.asks[id].in_lane.is_none() {
            self.line_up(id);
        }
    }

    /// Restarts the clock by which the ask's line counts as passed over.
    pub(super) fn mark_served(&mut self, id: AskId) {
        let (leaf, shape) = (self.job_of(id).queue, self.asks[id].shape);
        let lines = &mut self.queues[leaf].lines;
        lines.set_served(shape, self.now);
        lines.set_overdue_from(shape, self.now + self.asks[id].patience);
    }

    /// Before a queue serves `next`, it serves a larger request that has been passed too long.
    fn serve_one_passed_by(&mut self, next: AskId) -> bool {
        if self.policy.blocked != Blocked::Hold || self.prospects.holdable.is_empty() {
            return false;
        }
        let Job { queue: leaf, priority, .. } = *self.job_of(next);
        let Prospects { holdable, live, plentiful, .. } = &self.prospects;
        let shapes = self.queues[leaf].lines.overdue(self.now).and(holdable);
        let shapes = shapes.without(&plentiful.without(live));
        if shapes.is_empty() {
            return false;
        }
        let (lines, served) = (&self.queues[leaf].lines, &self.shape_of(next).total);
        let larger = lines.in_order(&shapes).filter(|&it| !self.shapes[it].total.fits_in(served));
        // Those that follow are further over their share, or lower in priority.
        let passed = larger.map(|shape| lines.head(shape)).next();
        let passed = passed.filter(|head| !head.is_over_share && head.priority.0 >= priority);
        let Some(&Rank { ask, .. }) = passed else { return false };
        match self.limit_on(ask) {
            None if self.prospects.live.contains(self.asks[ask].shape) && self.try_start(ask) => {}
            None | Some(Limit::Queue(_)) => self.hold_or_give_up(ask),
            Some(limit) => self.park_lane(ask, limit == Limit::User),
        }
        true
    }

    /// Follows a change to who may take a hold.
    pub(super) fn refresh_holdable(&mut self) {
        let all = &self.prospects.all;
        self.prospects.holdable = all.iter().filter(|&it| self.may_hold(it)).collect();
        self.prospects.plentiful = all.iter().filter(|&it| self.turns_up_often(it)).collect();
        self.prospects.patient = self.prospects.plentiful.clone();
    }

    /// Where room for a shape is freed every moment, a hold would be spent before it had helped.
    fn turns_up_often(&self, shape: ShapeId) -> bool {
        let shape = &self.shapes[shape];
        self.tenants.len() >= BUSY_CLUSTER
            && shape.key.is_plain()
            && self.serial < shape.last_fitted + RECENTLY
    }

    fn hold_or_give_up(&mut self, ask: AskId) {
        let shape = self.asks[ask].shape;
        let is_over_share = self.accounts[self.job_of(ask).account].is_over_share;
        if !is_over_share && self.prospects.holdable.contains(shape) && !self.try_hold(ask) {
            self.prospects.holdable.remove(shape);
        }
    }
}
