//! Preemption: a hold, plus the cheapest containers whose ending makes it ready. It restores a
//! queue's guarantee or serves a higher priority within a queue.

use std::collections::BTreeMap;

use creel_types::{Span, Time};

use super::Scheduler;
use super::line::Limit;
use super::timers::Timer;
use crate::config::Preemption;
use crate::state::jobs::{Job, LostHold, Stage};
use crate::state::packing::{Packing, Seat};
use crate::state::room::Room;
use crate::state::table::{AskId, Id, QueueId};
use crate::state::tenants::{Tenancy, TenantId, Warning};
use crate::{Basis, Decision, Estimate, GrantId, NodeId, StopCause};

/// Bounds on one review: searches for victims, and nodes searched for each container.
const SEARCHES: usize = 64;
const NODES_SEARCHED: usize = 128;

/// What stopping a container costs; the least goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Loss {
    /// From work that offered to be preempted, through gang members, to masters.
    kind: u8,
    priority: i32,
    work: Span,
}

/// One search for victims.
#[derive(Clone)]
struct Search {
    ask: AskId,
    restores_guarantee: bool,
    /// By queue, the room of containers that are already to be stopped.
    doomed: BTreeMap<QueueId, Room>,
}

impl Scheduler {
    /// Returns when to look again.
    pub(super) fn preempt(&mut self) -> Option<Time> {
        let timing = self.config.preemption?;
        let heads = self.queues.leaves().flat_map(|leaf| self.queues[leaf].lines.heads());
        let heads = heads.map(|head| head.ask);
        let holders = self.held_nodes.iter().filter_map(|&node| self.nodes[node].holder());
        let mut asks: Vec<_> = heads.chain(holders).collect();
        asks.sort_by_cached_key(|&id| {
            (self.queues.standings[self.job_of(id).queue.index()].share, self.rank(id))
        });
        asks.dedup();
        let (mut again, mut searches) = (None, SEARCHES);
        for id in asks {
            let ripe = self.asks[id].since + timing.after;
            if ripe > self.now {
                again = again.into_iter().chain([ripe]).min();
                continue;
            }
            while searches > 0
                && let Some(search) = self.grounds(id, timing)
            {
                searches -= 1;
                if !self.preempt_once(search, timing) {
                    break;
                }
                again = Some(self.now);
            }
        }
        again
    }

    fn is_closed(&self, node: NodeId) -> bool {
        self.nodes[node].hold.as_ref().is_some_and(|hold| hold.is_closed)
    }

    /// What one more of the ask's shape adds to its queue's charge: nothing if it takes the
    /// place of a hold that has no victims yet. `None` if all that it wants has victims.
    fn added_charge(&self, id: AskId) -> Option<Room> {
        let ask = &self.asks[id];
        let closed = ask.held_nodes().iter().filter(|&&node| self.is_closed(node)).count();
        if closed > 0 && !self.shape_of(id).key.is_single() {
            return None;
        }
        match ask.held_nodes().len() > closed {
            true => Some(Room::ZERO),
            false => (ask.wanted > ask.covered).then(|| self.shape_of(id).total),
        }
    }

    fn grounds(&self, id: AskId, timing: Preemption) -> Option<Search> {
        let (job, added) = (self.job_of(id), self.added_charge(id)?);
        if job.was_requeued {
            return None;
        }
        let leaf = &self.queues[job.queue];
        let is_over = |leaf: QueueId| {
            !self.queues[leaf].running().fits_in(&self.queues[leaf].limits.guarantee)
        };
        let restores_guarantee = (leaf.charged + added).fits_in(&leaf.limits.guarantee)
            && self.queues.leaves().any(is_over);
        let is_limited = !matches!(self.limit_on(id), None | Some(Limit::Queue(_)))
            || self.accounts[job.account].is_over_share;
        if !restores_guarantee && job.priority <= leaf.priority_floor
            || is_limited && added != Room::ZERO
        {
            return None;
        }
        let is_imminent = |start: Estimate| {
            start.basis == Basis::TimeLimits && start.at <= self.now + timing.grace
        };
        let ask = &self.asks[id];
        let has_victims = ask.held_nodes().iter().any(|&node| self.is_closed(node));
        if !has_victims && ask.is_funded() && self.held_start(id).is_some_and(is_imminent) {
            return None;
        }
        let mut search = Search { ask: id, restores_guarantee, doomed: BTreeMap::new() };
        let holds = self.held_nodes.iter().filter_map(|&node| self.nodes[node].hold.as_ref());
        for victim in holds.flat_map(|hold| &hold.victims).filter_map(|&it| self.tenant_of(it)) {
            self.doom(&mut search, victim);
        }
        Some(search)
    }

    fn doom(&self, search: &mut Search, victim: TenantId) {
        for queue in self.queues.lineage(self.jobs[self.tenants[victim].job].queue) {
            *search.doomed.entry(queue).or_default() += self.cost_of(victim);
        }
    }

    /// Whether `other`, whose queue would still have `has`, must give way.
    fn must_yield(&self, search: &Search, other: &Job, has: Room, cost: &Room) -> bool {
        let (job, leaf) = (self.job_of(search.ask), &self.queues[other.queue]);
        let has = has - search.doomed.get(&other.queue).copied().unwrap_or_default();
        leaf.settings.protected != Some(true)
            && match other.queue == job.queue {
                true => other.priority < job.priority,
                false => search.restores_guarantee && has.is_over(&leaf.limits.guarantee, cost),
            }
    }

    fn may_stop(&self, search: &Search, id: TenantId) -> bool {
        let (tenant, job) = (&self.tenants[id], &self.jobs[self.tenants[id].job]);
        matches!(tenant.state, Tenancy::Running | Tenancy::OnLoan)
            && job.stage != Stage::Ended
            && self.must_yield(search, job, self.queues[job.queue].running(), &self.cost_of(id))
    }

    fn loss(&self, id: TenantId) -> Loss {
        let (tenant, job) = (&self.tenants[id], &self.jobs[self.tenants[id].job]);
        let kind =
            [!job.is_preemptible, job.is_gang, self.is_master(id)].iter().rposition(|&is| is);
        Loss {
            kind: kind.map_or(0, |kind| kind as u8 + 1),
            priority: job.priority,
            work: self.now - tenant.started,
        }
    }

    /// Cheapest first, and no more of a queue's than brings it down to its guarantee.
    fn candidates(&self, search: &Search, nodes: &[NodeId]) -> Vec<TenantId> {
        let mut tenants: Vec<_> =
            nodes.iter().flat_map(|&it| self.tenants.on(it)).map(|(id, _)| id).collect();
        tenants.sort_by_cached_key(|&tenant| self.loss(tenant));
        let mut search = search.clone();
        tenants.retain(|&tenant| {
            self.may_stop(&search, tenant) && {
                self.doom(&mut search, tenant);
                true
            }
        });
        tenants
    }

    /// The node's room for the ask once the containers that are already leaving have left.
    fn room_coming(&self, id: AskId, node: NodeId) -> Room {
        let host = &self.nodes[node];
        let is_ours = host.holder() == Some(id) && self.is_closed(node);
        let leaving = self.tenants.on(node).filter(|&(id, it)| match self.tenants.warning(id) {
            Some(warning) => is_ours && warning.hold == node,
            None => it.state == Tenancy::Stopping,
        });
        let taken = host.hold.as_ref().filter(|_| is_ours).map_or(Room::ZERO, |hold| hold.need);
        host.free + leaving.map(|(it, _)| self.cost_of(it)).sum() - taken
    }

    fn preempt_once(&mut self, mut search: Search, timing: Preemption) -> bool {
        let (id, key) = (search.ask, self.shape_of(search.ask).key);
        let searched = NODES_SEARCHED * key.count as usize;
        self.node_cursor = self.node_cursor.wrapping_add(searched);
        let pools = self.nodes.pools.ids();
        let nodes: Vec<_> = self.sample(id, &pools).take(searched).collect();
        let Some(seats) = self.cheapest_seats(&search, &nodes) else { return false };
        let mut victims = Vec::new();
        for seat in &seats {
            let (need, room) =
                (self.shape_of(id).party.need(seat), self.room_coming(id, seat.node));
            let Some(needed) =
                self.fewest_needed(&need, room, self.candidates(&search, &[seat.node]))
            else {
                return false;
            };
            needed.iter().for_each(|&victim| self.doom(&mut search, victim));
            victims.extend(needed.into_iter().map(|victim| (victim, seat.node)));
        }
        let Some(more) = self.victims_for_quota(&mut search, &nodes, &victims) else {
            return false;
        };
        victims.extend(more.into_iter().map(|victim| (victim, seats[0].node)));
        self.seize(id, &seats);
        victims.into_iter().for_each(|(victim, node)| self.warn(victim, node, timing.grace));
        true
    }

    fn cheapest_seats(&self, search: &Search, nodes: &[NodeId]) -> Option<Vec<Seat>> {
        let id = search.ask;
        let is_available = |&&node: &&NodeId| {
            self.nodes[node].hold.as_ref().is_none_or(|hold| {
                let holder = self.job_of(hold.ask);
                hold.ask == id
                    || !hold.is_closed
                        && self.must_yield(
                            search,
                            holder,
                            self.queues[holder.queue].charged,
                            &hold.need,
                        )
            })
        };
        let mut offers = Vec::new();
        for &node in nodes.iter().filter(is_available) {
            let (mut loss, mut room) = (None, self.room_coming(id, node));
            offers.push((loss, node, room));
            for victim in self.candidates(search, &[node]) {
                let (one, before) =
                    (self.loss(victim), loss.map_or(Span::ZERO, |it: Loss| it.work));
                loss = Some(Loss { work: before + one.work + Span(1), ..one });
                room += self.cost_of(victim);
                offers.push((loss, node, room));
            }
        }
        offers.sort_by_key(|&(loss, node, _)| (loss, node));
        let mut packing = Packing::new(self.shape_of(id).party);
        offers.into_iter().find_map(|(_, node, room)| {
            packing.offer(node, self.offer(id, node, room.clipped()));
            packing.seats(false)
        })
    }

    /// More victims, from any node, if a queue's maximum would still keep the ask out.
    fn victims_for_quota(
        &self,
        search: &mut Search,
        nodes: &[NodeId],
        chosen: &[(TenantId, NodeId)],
    ) -> Option<Vec<TenantId>> {
        let (leaf, added) = (self.job_of(search.ask).queue, self.added_charge(search.ask)?);
        let mut more = Vec::new();
        for id in self.queues.lineage(leaf).filter(|&id| self.queues[id].limits.is_capped) {
            let queue = &self.queues[id];
            let excess = queue.charged + added
                - search.doomed.get(&id).copied().unwrap_or_default()
                - queue.limits.maximum;
            let mut inside = self.candidates(search, nodes);
            inside.retain(|it| {
                self.queues.is_within(self.jobs[self.tenants[*it].job].queue, id)
                    && !more.contains(it)
                    && chosen.iter().all(|(victim, _)| victim != it)
            });
            let needed = self.fewest_needed(&excess.clipped(), Room::ZERO, inside)?;
            needed.iter().for_each(|&victim| self.doom(search, victim));
            more.extend(needed);
        }
        Some(more)
    }

    /// Takes candidates in order until `need` fits, then spares the dearest that prove unneeded.
    pub(super) fn fewest_needed(
        &self,
        need: &Room,
        mut room: Room,
        candidates: Vec<TenantId>,
    ) -> Option<Vec<TenantId>> {
        let (mut candidates, mut taken) = (candidates.into_iter(), Vec::new());
        while !need.fits_in(&room.clipped()) {
            let next = candidates.next()?;
            room += self.cost_of(next);
            taken.push(next);
        }
        taken.reverse();
        taken.retain(|&tenant| {
            let is_needed = !need.fits_in(&(room - self.cost_of(tenant)).clipped());
            if !is_needed {
                room -= self.cost_of(tenant);
            }
            is_needed
        });
        Some(taken)
    }

    /// Takes the seats from whoever holds them, in place of a hold of the ask's with no victims.
    fn seize(&mut self, id: AskId, seats: &[Seat]) {
        let cause = LostHold::Outranked(self.job_of(id).id);
        for seat in seats {
            if self.nodes[seat.node].holder() != Some(id) {
                self.void_hold(seat.node, cause);
            }
        }
        let is_open =
            |node: &NodeId| self.nodes[*node].holder() == Some(id) && !self.is_closed(*node);
        let here = Some(seats[0].node).filter(is_open);
        match here.or(self.worst_hold(id).filter(is_open)) {
            _ if !self.shape_of(id).key.is_single() => self.release_holds(id),
            Some(node) => self.set_seat(id, Seat::empty(node)),
            None => {}
        }
        self.take_seats(id, seats);
        for seat in seats {
            self.nodes[seat.node].hold.iter_mut().for_each(|hold| hold.is_closed = true);
        }
    }

    fn warn(&mut self, victim: TenantId, node: NodeId, grace: Span) {
        let (grant, at) = (self.grant_id(victim), self.now + grace);
        let Some(hold) = &mut self.nodes[node].hold else { return };
        hold.victims.push(grant);
        let beneficiary = self.jobs[self.asks[hold.ask].job].id;
        self.tenants.warn(victim, Warning { hold: node, at });
        self.set_timer(at, Timer::Victim(grant));
        let job = self.jobs[self.tenants[victim].job].id;
        self.decisions.push(Decision::Warn { job, grant, at, beneficiary });
    }

    pub(super) fn stop_if_still_needed(&mut self, grant: GrantId) {
        let Some(id) = self.tenant_of(grant) else { return };
        let Some(Warning { hold: node, at }) = self.tenants.warning(id) else { return };
        let Some(ask) = self.nodes[node].holder().filter(|_| at <= self.now) else { return };
        let is_in_the_way = id.node == node
            && !Room::ZERO.fits_in(&(self.room_coming(ask, node) - self.cost_of(id)));
        if is_in_the_way || !self.asks[ask].is_funded() {
            self.stop(id, StopCause::Preempted { beneficiary: self.job_of(ask).id });
        } else {
            self.reprieve(grant, node);
            self.nodes[node]
                .hold
                .iter_mut()
                .for_each(|hold| hold.victims.retain(|&it| it != grant));
        }
    }

    pub(super) fn reprieve(&mut self, grant: GrantId, node: NodeId) {
        let Some(id) = self.tenant_of(grant) else { return };
        if self.tenants.warning(id).is_some_and(|it| it.hold == node) {
            let tenant = &mut self.tenants[id];
            tenant.state = Tenancy::Running;
            self.decisions.push(Decision::Reprieve { job: self.jobs[tenant.job].id, grant });
        }
    }
}
