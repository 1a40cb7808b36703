//! Finds the open room that suits a container, or a whole party.

use super::Scheduler;
use crate::state::jobs::Locality;
use crate::state::nodes::Node;
use crate::state::packing::{Offer, Packing, Seat};
use crate::state::room::{CPU, MEMORY, Room};
use crate::state::shapes::{Prospects, Size};
use crate::state::table::{AskId, PoolId, ShapeId};
use crate::{NodeId, NodeState, Refusal};

/// In a pool of up to this many nodes all are compared. In a larger one, a few good ones are.
const COMPARED: usize = 16;
const GLIMPSE: usize = 4;

impl Scheduler {
    /// Why the ask may not use the node, however much room it has.
    pub(super) fn objection(&self, id: AskId, node: NodeId) -> Option<Refusal> {
        let host = &self.nodes[node];
        let is_elsewhere = |it: &Locality| {
            it.is_strict && !names(&it.hosts, &host.spec.host) && !names(&it.racks, &host.spec.rack)
        };
        match host.state {
            NodeState::Lost => Some(Refusal::Lost),
            NodeState::Draining => Some(Refusal::Draining),
            NodeState::Unhealthy(_) => Some(Refusal::Unhealthy),
            _ if self.job_of(id).blacklist.contains(&node) => Some(Refusal::Blacklisted),
            _ => self.asks[id]
                .locality
                .as_deref()
                .is_some_and(is_elsewhere)
                .then_some(Refusal::WrongPlace),
        }
    }

    /// `room` on the node, marked with the members of the ask's party that may use it.
    pub(super) fn offer(&self, id: AskId, node: NodeId, room: Room) -> Offer {
        let (key, is_usable) = (self.shape_of(id).key, self.objection(id, node).is_none());
        let takes = |size| is_usable && self.sizes[size].pool_set.contains(self.nodes[node].pool);
        Offer { room, for_members: takes(key.size), for_master: key.master.is_some_and(takes) }
    }

    /// Whether the shape can fit only on the nodes freed in this round.
    fn is_confined(&self, shape: ShapeId) -> bool {
        let Prospects { live, roaming, .. } = &self.prospects;
        live.contains(shape) && !roaming.contains(shape) && !self.shapes[shape].key.is_spread
    }

    pub(super) fn prepare_search(&mut self, shape: ShapeId) {
        if !self.is_confined(shape) {
            self.nodes.settle();
        }
    }

    /// The best node with open room for one container of the ask.
    pub(super) fn find_node(&self, id: AskId, shape: ShapeId) -> Option<NodeId> {
        let key = &self.shapes[shape].key;
        let size = &self.sizes[key.size];
        if key.owner.is_some()
            && let Some(locality) = &self.asks[id].locality
        {
            let near = self.find_near(id, locality, size);
            if near.is_some() || self.awaits_locality(id) {
                return near;
            }
        }
        if key.is_spread {
            return self.least_crowded(id, size);
        }
        if self.is_confined(shape) {
            let compared = if self.nodes.len() <= COMPARED { usize::MAX } else { GLIMPSE };
            let fitting =
                self.openings.for_shape(shape).filter(|&node| has_open(&self.nodes[node], size));
            return self.best_of(size, fitting.take(compared));
        }
        size.pools.iter().find_map(|&pool| self.find_in_pool(id, size, pool))
    }

    fn find_in_pool(&self, id: AskId, size: &Size, pool: PoolId) -> Option<NodeId> {
        let suits = |&node: &NodeId| {
            size.cost.fits_in(&self.nodes[node].open) && self.objection(id, node).is_none()
        };
        let pools = [pool];
        let every = || self.nodes.with_open(&pools, &size.cost).filter(suits);
        let pool = &self.nodes.pools[pool];
        if pool.members.len() <= COMPARED {
            return self.best_of(size, every());
        }
        let glimpse = |cell: &[NodeId]| cell.iter().rev().take(GLIMPSE).copied().find(suits);
        let glimpsed = pool.grid.cells_for(&size.cost).filter_map(glimpse).take(GLIMPSE);
        self.best_of(size, glimpsed).or_else(|| every().next())
    }

    fn best_of(&self, size: &Size, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        let mut nodes = nodes.peekable();
        let first = nodes.next()?;
        if nodes.peek().is_none() {
            return Some(first);
        }
        [first].into_iter().chain(nodes).min_by_key(|&id| {
            let node = &self.nodes[id];
            (size.pools.iter().position(|&pool| pool == node.pool), waste(node, &size.cost), id)
        })
    }

    fn least_crowded(&self, id: AskId, size: &Size) -> Option<NodeId> {
        let mut best = None;
        for node in self.usable_with_open(id, size) {
            let own = self.tenants.on(node).filter(|(_, it)| it.job == self.asks[id].job).count();
            if own == 0 {
                return Some(node);
            }
            best = best.into_iter().chain([(own, node)]).min();
        }
        best.map(|(_, node)| node)
    }

    pub(super) fn usable_with_open<'a>(
        &'a self,
        id: AskId,
        size: &'a Size,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let nodes = self.nodes.with_open(&size.pools, &size.cost);
        nodes.filter(move |&node| self.objection(id, node).is_none())
    }

    /// On a preferred host or, once the wait for those is over, in a preferred rack.
    fn find_near(&self, id: AskId, locality: &Locality, size: &Size) -> Option<NodeId> {
        let suits = |&node: &NodeId| {
            has_open(&self.nodes[node], size) && self.objection(id, node).is_none()
        };
        let on_host = self.best_of(size, self.nodes.on_hosts(&locality.hosts).filter(suits));
        let insists = self.now - locality.since < self.policy.locality_delay
            && self.nodes.on_hosts(&locality.hosts).any(|node| self.could_ever_take(id, node));
        if on_host.is_some() || insists || locality.racks.is_empty() {
            return on_host;
        }
        let in_rack = |&node: &NodeId| wants(&locality.racks, &self.nodes[node].spec.rack);
        self.best_of(size, self.usable_with_open(id, size).filter(in_rack).take(COMPARED))
    }

    /// Nobody waits for a place that the cluster does not have.
    pub(super) fn awaits_locality(&self, id: AskId) -> bool {
        let Some(locality) = &self.asks[id].locality else { return false };
        let (waited, delay) = (self.now - locality.since, self.policy.locality_delay);
        let could = |node| self.could_ever_take(id, node);
        waited < delay && self.nodes.on_hosts(&locality.hosts).any(could)
            || waited < delay * 2 && self.nodes.in_racks(&locality.racks).any(could)
    }

    pub(super) fn could_ever_take(&self, id: AskId, node: NodeId) -> bool {
        self.shape_of(id).party.has_use_for(&self.offer(id, node, self.nodes[node].capacity))
    }

    pub(super) fn count_locality(&mut self, id: AskId, node: NodeId) {
        let Some(locality) = &mut self.asks[id].locality else { return };
        let spec = &self.nodes[node].spec;
        for (places, name) in [(&mut locality.hosts, &spec.host), (&mut locality.racks, &spec.rack)]
        {
            if let Some((_, count)) = places.iter_mut().find(|(place, _)| place == name) {
                *count = count.saturating_sub(1);
            }
        }
    }

    /// Open room for a whole party at once. It takes its preferred hosts if they have room, but
    /// does not wait for them.
    pub(super) fn find_seats(&self, id: AskId) -> Option<Vec<Seat>> {
        let shape = self.shape_of(id);
        let spread = shape.key.is_spread;
        if !shape.total.fits_in(&self.nodes.open) {
            return None;
        }
        let masters = || {
            shape.key.master.into_iter().flat_map(|it| self.usable_with_open(id, &self.sizes[it]))
        };
        let hosts = self.asks[id].locality.iter().flat_map(|it| self.nodes.on_hosts(&it.hosts));
        let members = self.usable_with_open(id, &self.sizes[shape.key.size]);
        let mut packing = Packing::new(shape.party);
        for node in masters().take(1).chain(hosts).chain(members).chain(masters()) {
            packing.offer(node, self.offer(id, node, self.nodes[node].open));
            let is_wide_enough = !spread || packing.nodes() > shape.key.count as usize;
            if let Some(seats) = is_wide_enough.then(|| packing.seats(spread)).flatten() {
                return Some(seats);
            }
        }
        packing.seats(spread)
    }
}

fn has_open(node: &Node, size: &Size) -> bool {
    size.cost.fits_in(&node.open) && size.pool_set.contains(node.pool)
}

fn names(places: &[(String, u32)], name: &str) -> bool {
    places.iter().any(|(place, _)| place == name)
}

fn wants(places: &[(String, u32)], name: &str) -> bool {
    places.iter().any(|(place, count)| *count > 0 && place == name)
}

/// In millionths of the node: what would be left over, plus how much further apart that would
/// put its spare memory and its spare cores, since either is useless without the other.
fn waste(node: &Node, cost: &Room) -> i64 {
    let [(memory, memory_left), (cores, cores_left)] = [MEMORY, CPU].map(|i| {
        let part = |amount: i64| amount * 1_000_000 / node.capacity.0[i].max(1);
        (part(node.open.0[i]), part(node.open.0[i] - cost.0[i]))
    });
    memory_left + cores_left + (memory_left - cores_left).abs() - (memory - cores).abs()
}
