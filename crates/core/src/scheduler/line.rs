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

/// The head of one line. It says enough for most of a decision, which is made while the ask and
/// its job are still on their way from memory.
#[derive(Clone, Copy)]
struct Turn {
    leaf: QueueId,
    shape: ShapeId,
    head: Rank,
}

impl Scheduler {
    /// Acts on one ask, if only by ruling it out. Returns false when none is left to try.
    pub(super) fn serve_next_in_line(&mut self) -> bool {
        let drains = self.policy.blocked == Blocked::Drain;
        let Prospects { all, live, holdable, patient, .. } = &self.prospects;
        let shapes = if drains { all.clone() } else { live.or(&holdable.without(patient)) };
        let Some(turn) = self.next_in(ROOT, &shapes) else { return false };
        let Turn { shape, head: Rank { ask, .. }, .. } = turn;
        match self.take_turn(turn) {
            Some(Limit::Queue(queue)) => self.refuse_what_exceeds(queue),
            Some(limit) => self.park_lane(ask, limit == Limit::User),
            None if self.serve_one_passed_by(turn) => {}
            None if self.prospects.live.contains(shape) && self.try_start(ask, shape) => {}
            None if drains => return false,
            None if self.now < self.asks[ask].since + self.asks[ask].patience => {
                self.prospects.patient.insert(shape)
            }
            None => self.hold_or_give_up(ask),
        }
        true
    }

    /// The first ask of these shapes in the least-served queue that has one.
    fn next_in(&self, id: QueueId, shapes: &Bits<ShapeId>) -> Option<Turn> {
        let (queue, standings) = (&self.queues[id], &self.queues.standings);
        let shapes =
            shapes.and(&standings[id.index()].wanted).without(&standings[id.index()].refused);
        if shapes.is_empty() {
            return None;
        }
        if queue.is_leaf {
            let (shape, &head) = queue.lines.in_order(&shapes).find(|&(shape, head)| {
                !head.is_over_share || self.prospects.live.contains(shape)
            })?;
            return Some(Turn { leaf: id, shape, head });
        }
        let least = self.queues.least_served(id, &shapes)?;
        self.next_in(least, &shapes).or_else(|| {
            // What it wants is refused further down, or is over its user's share.
            let mut others = queue.children.clone();
            others.retain(|&other| other != least);
            others.sort_by_key(|other| standings[other.index()].share);
            others.into_iter().find_map(|other| self.next_in(other, &shapes))
        })
    }

    /// Sends for what a start would touch, and checks the limits meanwhile.
    #[inline]
    fn take_turn(&self, Turn { leaf, shape, head }: Turn) -> Option<Limit> {
        self.jobs.prefetch_bytes(head.slot, Job::BUSY_BYTES);
        self.asks.prefetch(head.ask);
        self.queues[leaf].lines.prefetch_clock(shape);
        self.limit_in(leaf, shape, head.slot)
    }

    pub(super) fn limit_on(&self, id: AskId) -> Option<Limit> {
        self.limit_in(self.job_of(id).queue, self.asks[id].shape, self.asks[id].job)
    }

    fn limit_in(&self, queue: QueueId, shape: ShapeId, slot: JobSlot) -> Option<Limit> {
        let (leaf, master, total) =
            (&self.queues[queue], self.master_cost(shape), &self.shapes[shape].total);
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
        if let Some(limit) = &leaf.limits.per_user
            && let account = &self.accounts[self.jobs[slot].account]
            && account.charged.has_reached(limit, total)
            && (master.is_some() || account.charged != account.masters)
            && !self.jobs[slot].is_broken_gang()
        {
            return Some(Limit::User);
        }
        self.full_queue(queue, total).map(Limit::Queue)
    }

    pub(super) fn includes_master(&self, id: AskId) -> bool {
        self.master_cost(self.asks[id].shape).is_some()
    }

    fn master_cost(&self, shape: ShapeId) -> Option<Room> {
        let Shape { key, party, .. } = &self.shapes[shape];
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
    pub(super) fn try_start(&mut self, id: AskId, shape: ShapeId) -> bool {
        self.prepare_search(shape);
        if self.shapes[shape].key.is_single() {
            if let Some(node) = self.find_node(id, shape) {
                self.prospects.last_fitted[shape.index()] = self.serial;
                self.start(id, &[Seat::one(node)], None);
                return true;
            }
        } else if let Some(seats) = self.find_seats(id) {
            self.start(id, &seats, None);
            return true;
        }
        self.prospects.park(shape);
        false
    }

    /// Starts one of the ask's shape, in place of what it held on `spent`.
    pub(super) fn start(&mut self, id: AskId, seats: &[Seat], spent: Option<NodeId>) {
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        let (slot, request) = (ask.job, ask.request);
        if let (1, Some((lane, _))) = (ask.wanted, ask.in_lane) {
            // It is about to leave the line.
            self.lanes.prefetch(lane);
            self.queues[self.jobs[slot].queue].lines.prefetch_line(ask.shape);
        }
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
        self.queues[leaf].lines.set_served(shape, self.now, self.asks[id].patience);
    }

    /// Before a queue serves `next`, it serves a larger request that has been passed too long.
    fn serve_one_passed_by(&mut self, next: Turn) -> bool {
        if self.policy.blocked != Blocked::Hold || self.prospects.holdable.is_empty() {
            return false;
        }
        let (leaf, priority) = (next.leaf, next.head.priority.0);
        let Prospects { holdable, live, plentiful, .. } = &self.prospects;
        let shapes = self.queues[leaf].lines.overdue(self.now).and(holdable);
        let shapes = shapes.without(&plentiful.without(live));
        if shapes.is_empty() {
            return false;
        }
        let (lines, served) = (&self.queues[leaf].lines, &self.shapes[next.shape].total);
        let passed =
            lines.in_order(&shapes).find(|&(it, _)| !self.shapes[it].total.fits_in(served));
        // Those that follow are further over their share, or lower in priority.
        let passed = passed.filter(|(_, head)| !head.is_over_share && head.priority.0 >= priority);
        let Some((shape, &head @ Rank { ask, .. })) = passed else { return false };
        match self.take_turn(Turn { leaf, shape, head }) {
            None if self.prospects.live.contains(shape) && self.try_start(ask, shape) => {}
            None | Some(Limit::Queue(_)) => self.hold_or_give_up(ask),
            Some(limit) => self.park_lane(ask, limit == Limit::User),
        }
        true
    }

    /// Follows a change to who may take a hold.
    pub(super) fn refresh_holdable(&mut self) {
        let Prospects { all, single, plain, last_fitted, .. } = &self.prospects;
        let pools = self.nodes.pools.iter().filter(|&(pool, _)| self.pool_allows_hold(pool, false));
        let singles =
            pools.fold(Bits::default(), |shapes, (pool, _)| shapes.or(&self.sieve.taken_by(pool)));
        let parties = all.without(single).iter().filter(|&it| self.may_hold(it)).collect();
        // Where room for a shape is freed every moment, a hold would be spent before it had helped.
        let turns_up_often = |shape: &ShapeId| {
            self.tenants.len() >= BUSY_CLUSTER
                && self.serial < last_fitted[shape.index()] + RECENTLY
        };
        let plentiful: Bits<_> = all.and(plain).iter().filter(turns_up_often).collect();
        self.prospects.holdable = singles.and(single).or(&parties);
        self.prospects.patient = plentiful.clone();
        self.prospects.plentiful = plentiful;
    }

    fn hold_or_give_up(&mut self, ask: AskId) {
        let shape = self.asks[ask].shape;
        let is_over_share = self.accounts[self.job_of(ask).account].is_over_share;
        if !is_over_share && self.prospects.holdable.contains(shape) && !self.try_hold(ask) {
            self.prospects.holdable.remove(shape);
        }
    }
}
