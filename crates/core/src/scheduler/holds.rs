//! Taking and giving up holds: who may have one, on which nodes, and what it is charged.

use std::cmp::Reverse;

use super::Scheduler;
use super::line::Limit;
use crate::state::jobs::{Holding, LostHold};
use crate::state::nodes::Hold;
use crate::state::packing::Seat;
use crate::state::room::Room;
use crate::state::table::{AskId, PoolId, ShapeId};
use crate::state::tenants::Tenancy;
use crate::{Blocked, NodeId, Role};

/// How many nodes are compared for each container that takes a hold.
const SAMPLE: usize = 16;

impl Scheduler {
    pub(super) fn may_hold(&self, shape: ShapeId) -> bool {
        let key = self.shapes[shape].key;
        self.sizes[key.size].pools.iter().any(|&pool| self.pool_allows_hold(pool, key.count > 1))
    }

    pub(super) fn pool_allows_hold(&self, id: PoolId, is_gang: bool) -> bool {
        let pool = &self.nodes.pools[id];
        let most = match self.policy.blocked {
            Blocked::Hold => self.policy.hold_share.of(pool.members.len() as u64).max(1),
            Blocked::Easy => 1,
            Blocked::Drain | Blocked::Skip => return false,
        };
        // A gang that has its turn but no holds is waiting for the others' to end.
        let is_clear = |gang: AskId| !is_gang && self.asks[gang].covered > 0;
        pool.gang.is_none_or(is_clear) && (is_gang || u64::from(pool.holds) < most)
    }

    /// Holds room for one more of the ask's shape. A gang that others' holds keep out takes the
    /// turn instead, and no new holds are taken until it has its own.
    pub(super) fn try_hold(&mut self, id: AskId) -> bool {
        let key = self.shape_of(id).key;
        if !self.may_claim_quota(id) || self.awaits_locality(id) && self.fits_somewhere(id) {
            return false;
        }
        self.give_up_turn(id);
        let mut pools = self.sizes[key.size].pools.clone();
        pools.retain(|&pool| self.pool_allows_hold(pool, key.count > 1));
        let seats = self.choose_seats(id, &pools, false);
        if key.count > 1 && (seats.is_some() || self.choose_seats(id, &pools, true).is_some()) {
            pools.into_iter().for_each(|pool| self.nodes.pools[pool].gang = Some(id));
            self.agenda.holds_changed = true;
            if seats.is_none() {
                self.agenda.to_hold.insert(id);
            }
        }
        let Some(seats) = seats else { return false };
        self.take_seats(id, &seats);
        true
    }

    fn fits_somewhere(&self, id: AskId) -> bool {
        self.usable_with_open(id, &self.sizes[self.shape_of(id).key.size]).next().is_some()
    }

    /// A queue at its maximum may claim quota that it has yet to release, but not one over it.
    fn may_claim_quota(&self, id: AskId) -> bool {
        let (job, cost) = (self.job_of(id), self.shape_of(id).total);
        let stays = if job.is_array() { Room::ZERO } else { job.running() };
        self.queues.lineage(job.queue).map(|id| &self.queues[id]).all(|queue| {
            cost.fits_in(&queue.headroom())
                || self.asks[id].covered == 0
                    && queue.charged.fits_in(&queue.limits.maximum)
                    && (queue.held.all + stays + cost).fits_in(&queue.limits.maximum)
        })
    }

    /// By locality first, and then by how soon they will have room.
    pub(super) fn choose_seats(
        &mut self,
        id: AskId,
        pools: &[PoolId],
        even_held: bool,
    ) -> Option<Vec<Seat>> {
        let wanted = SAMPLE * self.shape_of(id).key.count as usize;
        self.node_cursor = self.node_cursor.wrapping_add(wanted);
        let is_free = |&node: &NodeId| even_held || self.nodes[node].holder().is_none();
        let suits = |node: &NodeId| {
            is_free(node)
                && pools.contains(&self.nodes[*node].pool)
                && self.could_ever_take(id, *node)
        };
        let among = |nodes: &mut dyn Iterator<Item = NodeId>| {
            let mut nodes: Vec<_> = nodes.collect();
            let key = self.shape_of(id).key;
            let for_master =
                key.master.iter().flat_map(|&it| self.sample(id, &self.sizes[it].pools));
            nodes.extend(for_master.filter(is_free).take(SAMPLE));
            nodes.sort_unstable();
            nodes.dedup();
            self.earliest_seats(id, &nodes).map(|(seats, _)| seats)
        };
        let near = self.asks[id].locality.as_ref().and_then(|it| {
            among(&mut self.nodes.on_hosts(&it.hosts).filter(suits).take(wanted))
                .or_else(|| among(&mut self.nodes.in_racks(&it.racks).filter(suits).take(wanted)))
        });
        let just_freed = self.nodes.freed.iter().rev().take(4).copied().filter(suits);
        let sample = || self.sample(id, pools).filter(is_free);
        near.or_else(|| among(&mut just_freed.chain(sample().take(wanted))))
            .or_else(|| among(&mut sample()))
    }

    /// The pools' nodes that could ever take part of the ask, starting somewhere new each time.
    pub(super) fn sample<'a>(
        &'a self,
        id: AskId,
        pools: &'a [PoolId],
    ) -> impl Iterator<Item = NodeId> + 'a {
        let nodes = pools.iter().flat_map(|&pool| {
            let members = &self.nodes.pools[pool].members;
            let (before, after) = members.split_at(self.node_cursor % members.len().max(1));
            after.iter().chain(before).copied()
        });
        nodes.filter(move |&node| self.could_ever_take(id, node))
    }

    /// Adds the seats to the ask's holds.
    pub(super) fn take_seats(&mut self, id: AskId, seats: &[Seat]) {
        let cost = self.shape_of(id).total;
        let is_funded = self.full_queue(self.job_of(id).queue, &cost).is_none();
        for seat in seats {
            let held = self.seat_on(seat.node);
            let (members, has_master) =
                (held.members + seat.members, held.has_master || seat.has_master);
            self.set_seat(id, Seat { members, has_master, ..held });
        }
        if let (false, Some(holding)) = (is_funded, &mut self.asks[id].holding) {
            holding.is_funded = false;
            self.unfunded.insert((holding.seniority, id));
        }
        self.mark_served(id);
        self.line_up(id);
    }

    pub(super) fn seat_on(&self, node: NodeId) -> Seat {
        self.nodes[node].hold.as_ref().map_or(Seat::empty(node), |hold| hold.seat)
    }

    /// The one place where a hold is made, changed or, with an empty seat, removed.
    pub(super) fn set_seat(&mut self, id: AskId, seat: Seat) {
        let (node, old) = (seat.node, self.seat_on(seat.node));
        let (slot, shape) = (self.asks[id].job, self.shape_of(id));
        let (party, key) = (shape.party, shape.key);
        let are_masters = self.sizes[key.size].role == Role::Master;
        let masters =
            |seat: Seat| party.need(&if are_masters { seat } else { Seat { members: 0, ..seat } });
        if self.nodes[node].hold.is_none() {
            self.open_hold(id, node);
        }
        if let Some(hold) = &mut self.nodes[node].hold {
            (hold.seat, hold.need) = (seat, party.need(&seat));
        }
        self.charge_held(slot, party.need(&seat) - party.need(&old), Room::ZERO);
        self.charge_masters(slot, masters(seat) - masters(old));
        self.touch(node);
        if seat == Seat::empty(node) {
            self.close_hold(id, node);
        }
        let ask = &mut self.asks[id];
        ask.covered = match key.is_single() {
            true => ask.covered + seat.members - old.members,
            false => ask.holding.is_some().into(),
        };
    }

    fn open_hold(&mut self, id: AskId, node: NodeId) {
        self.nodes[node].hold = Some(Box::new(Hold::new(id, self.asks[id].job, node, self.now)));
        let (seniority, since) = (self.next_serial(), self.now);
        let first =
            || Holding { nodes: Vec::new(), seniority, since, stays_until: since, is_funded: true };
        self.asks[id].holding.get_or_insert_with(|| first().into()).nodes.push(node);
        self.list_holder(id, true);
        let (job, pool) = (&self.jobs[self.asks[id].job], self.nodes[node].pool);
        self.queues[job.queue].holds.insert((job.priority, node));
        self.nodes.pools[pool].holds += 1;
        self.held_nodes.insert(node);
        self.agenda.holds_changed = true;
    }

    fn close_hold(&mut self, id: AskId, node: NodeId) {
        let Some(hold) = self.nodes[node].hold.take() else { return };
        hold.victims.into_iter().for_each(|victim| self.reprieve(victim, node));
        if hold.has_loans {
            for loan in self.tenants.on_in_state(node, Tenancy::OnLoan) {
                self.tenants[loan].state = Tenancy::Running;
            }
        }
        if self.asks[id].held_nodes() == [node] {
            self.list_holder(id, false);
            self.asks[id]
                .holding
                .take()
                .inspect(|it| _ = self.unfunded.remove(&(it.seniority, id)));
        } else if let Some(holding) = &mut self.asks[id].holding {
            holding.nodes.retain(|&other| other != node);
        }
        let (job, pool) = (&self.jobs[self.asks[id].job], self.nodes[node].pool);
        self.queues[job.queue].holds.remove(&(job.priority, node));
        self.nodes.pools[pool].holds -= 1;
        self.held_nodes.remove(&node);
        self.agenda.holds_changed = true;
    }

    pub(super) fn list_holder(&mut self, id: AskId, is_listed: bool) {
        let ask = &self.asks[id];
        let Some(holding) = &ask.holding else { return };
        let holders = &mut self.shapes[ask.shape].holders;
        match is_listed {
            true => holders.insert((holding.seniority, id)),
            false => holders.remove(&(holding.seniority, id)),
        };
        self.prospects.held.set(ask.shape, !holders.is_empty());
    }

    /// Takes one container off a hold for single containers.
    pub(super) fn shrink_hold(&mut self, node: NodeId) {
        if let Some(id) = self.nodes[node].holder() {
            let seat = self.seat_on(node);
            self.set_seat(id, Seat { members: seat.members - 1, ..seat });
        }
    }

    /// The ask's hold that is worth least: the last to be ready among those with no victims.
    pub(super) fn worst_hold(&self, id: AskId) -> Option<NodeId> {
        self.asks[id].held_nodes().iter().copied().min_by_key(|&node| {
            self.nodes[node].hold.as_ref().map(|hold| (hold.is_closed, Reverse(hold.start)))
        })
    }

    /// Never more holds than containers still wanted.
    pub(super) fn trim_holds(&mut self, id: AskId) {
        while self.asks[id].covered > self.asks[id].wanted
            && let Some(node) = self.worst_hold(id)
        {
            self.shrink_hold(node);
        }
    }

    pub(super) fn release_holds(&mut self, id: AskId) {
        while let Some(&node) = self.asks[id].held_nodes().last() {
            self.set_seat(id, Seat::empty(node));
        }
        self.give_up_turn(id);
    }

    fn give_up_turn(&mut self, id: AskId) {
        self.agenda.to_hold.remove(&id);
        if self.shape_of(id).key.count > 1 {
            for pool in self.nodes.pools.ids() {
                self.agenda.holds_changed |=
                    self.nodes.pools[pool].gang.take_if(|gang| *gang == id).is_some();
            }
        }
    }

    /// Takes away the node's hold, and with a party's the rest of them. The ask gets first try
    /// at a new one.
    pub(super) fn void_hold(&mut self, node: NodeId, cause: LostHold) {
        let Some(id) = self.nodes[node].holder() else { return };
        match self.shape_of(id).key.is_single() {
            true => self.set_seat(id, Seat::empty(node)),
            false => self.release_holds(id),
        }
        self.jobs[self.asks[id].job].lost_hold = Some(cause);
        self.line_up(id);
        self.agenda.to_hold.insert(id);
    }

    /// Starts the ask or holds for it, out of turn.
    pub(super) fn start_or_hold(&mut self, id: AskId) -> bool {
        self.wake_shapes();
        let may_hold = !self.accounts[self.job_of(id).account].is_over_share;
        match self.limit_on(id) {
            None => self.try_start(id, self.asks[id].shape) || may_hold && self.try_hold(id),
            Some(Limit::Queue(_)) => may_hold && self.try_hold(id),
            Some(_) => false,
        }
    }

    /// Gives a request that could get no hold the one of a lower priority in its queue.
    pub(super) fn outrank_a_hold(&mut self) -> bool {
        let Some(id) = self.agenda.outranking.pop() else { return false };
        if self.asks.get(id).is_none_or(|ask| ask.in_lane.is_none())
            || !matches!(self.limit_on(id), None | Some(Limit::Queue(_)))
            || self.awaits_locality(id)
        {
            return true;
        }
        let job = self.job_of(id);
        let (leaf, priority, cause) = (job.queue, job.priority, LostHold::Outranked(job.id));
        loop {
            let lower = self.queues[leaf].holds.iter().take_while(|hold| hold.0 < priority);
            let mut nodes = lower.map(|&(_, node)| node);
            let Some(node) = nodes.find(|&node| self.could_ever_take(id, node)) else {
                return true;
            };
            self.void_hold(node, cause);
            if self.start_or_hold(id) {
                return true;
            }
        }
    }
}
