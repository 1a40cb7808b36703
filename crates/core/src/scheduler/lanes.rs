//! Keeps asks in their lanes, and lanes in their lines, so that the next in line is at hand.

use std::mem::take;

use creel_types::Span;

use super::Scheduler;
use crate::RequestId;
use crate::Role;
use crate::state::jobs::{Rank, Stage};
use crate::state::queues::Lane;
use crate::state::table::{AccountId, AskId, JobSlot, LaneId, QueueId};

/// The stay of work that leaves whenever it is told to, and of work with no time limit.
pub(super) const ON_DEMAND: Span = Span::ZERO;
const ENDLESS: Span = Span(u64::MAX);

impl Scheduler {
    /// An ask is in line exactly while it wants more than its holds cover.
    pub(super) fn line_up(&mut self, id: AskId) {
        let (ask, job) = (&self.asks[id], self.job_of(id));
        if ask.wanted <= ask.covered || job.stage != Stage::Admitted {
            return self.leave_line(id);
        }
        if ask.in_lane.is_some() {
            return;
        }
        self.queues[job.queue].lines.prefetch_line(ask.shape);
        let outranks = self.queues[job.queue].holds.first().is_some_and(|it| it.0 < job.priority);
        let (account, leaf, shape) = (job.account, job.queue, ask.shape);
        let (stay, rank) = (self.stay(id), self.rank(id));
        let lane = *self.accounts[account].lanes.entry((shape, stay)).or_insert_with(|| {
            let asks = Default::default();
            self.lanes.insert(Lane {
                account,
                leaf,
                shape,
                stay,
                asks,
                listed: None,
                in_stays: 0,
                is_parked: false,
            })
        });
        self.lanes[lane].asks.insert(rank);
        self.asks[id].in_lane = Some((lane, rank));
        self.relist(lane);
        if outranks {
            self.agenda.outranking.push(id);
        }
    }

    pub(super) fn leave_line(&mut self, id: AskId) {
        let Some((lane, rank)) = self.asks[id].in_lane.take() else { return };
        self.lanes[lane].asks.remove(&rank);
        self.relist(lane);
        if self.lanes[lane].asks.first().is_none() {
            let Lane { account, shape, stay, .. } = self.lanes.remove(lane);
            self.accounts[account].lanes.remove(&(shape, stay));
        }
    }

    pub(super) fn line_up_job(&mut self, slot: JobSlot) {
        self.for_asks(slot, Self::line_up);
    }

    pub(super) fn leave_line_job(&mut self, slot: JobSlot) {
        self.for_asks(slot, Self::leave_line);
    }

    pub(super) fn rerank(&mut self, slot: JobSlot) {
        self.for_asks(slot, |this, id| {
            let Some((lane, old)) = this.asks[id].in_lane else { return };
            let new = this.rank(id);
            this.lanes[lane].asks.remove(&old);
            this.lanes[lane].asks.insert(new);
            this.asks[id].in_lane = Some((lane, new));
            this.relist(lane);
        });
    }

    fn for_asks(&mut self, slot: JobSlot, change: impl Fn(&mut Self, AskId)) {
        for position in 0..self.jobs[slot].asks.len() {
            change(self, self.jobs[slot].asks[position]);
        }
    }

    /// The longest that one of its containers would keep borrowed room.
    fn stay(&self, id: AskId) -> Span {
        let (job, key) = (self.job_of(id), self.shape_of(id).key);
        let is_lone_worker = !job.is_gang
            && self.sizes[key.size].role == Role::Worker
            && self.asks[id].request != RequestId::PLACEHOLDERS;
        match job.time_limit {
            _ if job.is_preemptible && is_lone_worker => ON_DEMAND,
            limit => limit.map_or(ENDLESS, |limit| limit.max(Span(1))),
        }
    }

    /// Brings the lane's entry in its line up to date.
    pub(super) fn relist(&mut self, id: LaneId) {
        let lane = &mut self.lanes[id];
        let account = &self.accounts[lane.account];
        let head = lane.asks.first().filter(|_| !lane.is_parked);
        let new = head.map(|head| Rank { is_over_share: account.is_over_share, ..head });
        let old = std::mem::replace(&mut lane.listed, new);
        if old == new {
            return;
        }
        let (leaf, shape, stay) = (lane.leaf, lane.shape, lane.stay);
        let lines = &mut self.queues[leaf].lines;
        if let Some([before, after]) = lines.replace(shape, old, new) {
            if let Some(head) = after.map(|head| &self.asks[head.ask]) {
                lines.set_head(shape, self.now, head.since, head.patience);
            }
            if before.is_some() != after.is_some() {
                self.queues.set_wanted(leaf, shape, after.is_some());
            }
        }
        if new.is_none() {
            let position = self.lanes[id].in_stays;
            if let Some(moved) = self.shapes[shape].by_stay.remove(stay, position) {
                self.lanes[moved].in_stays = position;
            }
        } else if old.is_none() {
            self.lanes[id].in_stays = self.shapes[shape].by_stay.insert(stay, id, leaf);
            if !self.prospects.holdable.contains(shape) && self.may_hold(shape) {
                self.prospects.holdable.insert(shape);
            }
            self.offer_held_room(shape, id);
        }
    }

    /// Takes the ask's lane out of line until the limit that stops it may have eased.
    pub(super) fn park_lane(&mut self, ask: AskId, is_for_user: bool) {
        let Some((lane, _)) = self.asks[ask].in_lane else { return };
        let account = &mut self.accounts[self.lanes[lane].account];
        match is_for_user {
            true => account.behind_user_limit.push(lane),
            false => self.queues[account.queue].behind_master_limit.push(lane),
        }
        self.lanes[lane].is_parked = true;
        self.relist(lane);
    }

    pub(super) fn unpark_user(&mut self, account: AccountId) {
        let lanes = take(&mut self.accounts[account].behind_user_limit);
        self.unpark(lanes);
    }

    pub(super) fn unpark_masters(&mut self, leaf: QueueId) {
        let lanes = take(&mut self.queues[leaf].behind_master_limit);
        self.unpark(lanes);
    }

    /// An id may have gone to another lane since, which at worst is then parked again.
    fn unpark(&mut self, lanes: Vec<LaneId>) {
        for lane in lanes {
            if self.lanes.get(lane).is_some() {
                self.lanes[lane].is_parked = false;
                self.relist(lane);
            }
        }
    }
}
