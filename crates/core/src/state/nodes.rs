//! Nodes, the holds on them, and pools of nodes that take the same kinds of request.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use creel_types::Time;

use super::grid::{Cell, Grid};
use super::packing::Seat;
use super::room::Room;
use super::shapes::SizeKey;
use super::table::{AskId, JobSlot, PoolId, Table, grown, prefetch};
use crate::{Estimate, GrantId, NodeId, NodeSpec, NodeState};

#[derive(Clone)]
#[repr(align(64))]
pub struct Node {
    /// Capacity less containers and placeholders.
    pub free: Room,
    /// What anyone may take: free and not held, and nothing unless the node is ready.
    pub open: Room,
    pub capacity: Room,
    pub hold: Option<Box<Hold>>,
    pub pool: PoolId,
    pub state: NodeState,
    /// It shrank, or adopted more than it has room for.
    pub may_be_overfull: bool,
    /// Its open room has changed since it was given its cell in the grid.
    is_astray: bool,
    /// How many masters, and placeholders for them, it has.
    pub masters: u32,
    pub spec: Box<NodeSpec>,
}

/// One request's claim on room that a node has yet to free. A node has at most one.
#[derive(Clone)]
pub struct Hold {
    pub ask: AskId,
    /// The ask's.
    pub job: JobSlot,
    pub seat: Seat,
    pub need: Room,
    /// The part of `need` that is free already.
    pub idle: Room,
    /// When it was expected to be ready, at the node's last change.
    pub start: Time,
    /// Made at that change, and left for backfill to use once.
    pub fresh_plan: Option<(Time, Plan)>,
    pub has_loans: bool,
    /// Its room is being cleared, so nothing more is let in.
    pub is_closed: bool,
    pub victims: Vec<GrantId>,
}

/// The outlook for one hold.
#[derive(Clone, Copy)]
pub struct Plan {
    pub start: Estimate,
    /// What will be free at the start beyond the hold's need. Nothing, unless the start is firm.
    pub spare: Room,
}

impl Hold {
    pub fn new(ask: AskId, job: JobSlot, node: NodeId, start: Time) -> Self {
        let (seat, need, idle) = (Seat::empty(node), Room::ZERO, Room::ZERO);
        Self {
            ask,
            job,
            seat,
            need,
            idle,
            start,
            fresh_plan: None,
            has_loans: false,
            is_closed: false,
            victims: Vec::new(),
        }
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        matches!(self.state, NodeState::Ready)
    }

    pub fn holder(&self) -> Option<AskId> {
        self.hold.as_ref().map(|hold| hold.ask)
    }

    #[inline]
    pub fn unheld_room(&self) -> Room {
        match &self.hold {
            _ if !self.is_ready() => Room::ZERO,
            Some(hold) => (self.free - hold.need).clipped(),
            None => self.free.clipped(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Pool {
    pub kind: PoolKind,
    pub members: Vec<NodeId>,
    /// How many members have each capacity, whatever their state.
    pub models: BTreeMap<Room, u64>,
    pub grid: Grid,
    pub holds: u32,
    /// The one gang that may gather here.
    pub gang: Option<AskId>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct PoolKind {
    pub labels: BTreeSet<String>,
    pub extras: Vec<String>,
    pub runs_native: bool,
}

#[derive(Clone, Default)]
pub struct Nodes {
    all: Vec<Option<Node>>,
    /// By node: its cell and its position there. Apart, because moving one node changes another.
    in_grid: Vec<Option<(Cell, u32)>>,
    /// Most rounds fill only the nodes just freed, so the grid is put right when it is searched.
    astray: Vec<NodeId>,
    pub pools: Table<PoolId, Pool>,
    by_host: BTreeMap<String, BTreeSet<NodeId>>,
    by_rack: BTreeMap<String, BTreeSet<NodeId>>,
    /// The sum of `open`.
    pub open: Room,
    /// Nodes whose open room has grown since the last round of scheduling.
    pub freed: Vec<NodeId>,
    /// Nodes whose open room has shrunk since shapes were last woken.
    pub shrunk: Vec<NodeId>,
}

impl Nodes {
    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.all.get(id.0 as usize)?.as_ref()
    }

    pub fn prefetch(&self, id: NodeId) {
        prefetch(&self.all, id.0 as usize);
    }

    pub fn prefetch_hold(&self, id: NodeId) {
        if let Some(hold) = self.get(id).and_then(|node| node.hold.as_deref()) {
            prefetch(std::slice::from_ref(hold), 0);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).map(NodeId).zip(&self.all).filter_map(|(id, node)| Some((id, node.as_ref()?)))
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Adds a node, or describes anew one that has no hold.
    pub fn describe(&mut self, id: NodeId, spec: NodeSpec, capacity: Room) {
        let old = self.take(id);
        let extras = spec.capacity.extras.keys().cloned().collect();
        let kind = PoolKind { labels: spec.labels.clone(), extras, runs_native: spec.runs_native };
        let known = self.pools.iter().find(|(_, pool)| pool.kind == kind).map(|(id, _)| id);
        let pool = known.unwrap_or_else(|| self.pools.insert(Pool { kind, ..Pool::default() }));
        self.pools[pool].members.push(id);
        *self.pools[pool].models.entry(capacity).or_default() += 1;
        self.by_host.entry(spec.host.clone()).or_default().insert(id);
        self.by_rack.entry(spec.rack.clone()).or_default().insert(id);
        let (used, state, masters) = match old {
            Some(old) => (old.capacity - old.free, old.state, old.masters),
            None => (Room::ZERO, NodeState::Ready, 0),
        };
        grown(&mut self.in_grid, id.0 as usize);
        *grown(&mut self.all, id.0 as usize) = Some(Node {
            free: capacity - used,
            open: Room::ZERO,
            capacity,
            hold: None,
            pool,
            state,
            may_be_overfull: !used.fits_in(&capacity),
            is_astray: false,
            masters,
            spec: Box::new(spec),
        });
        self.reindex(id);
    }

    fn take(&mut self, id: NodeId) -> Option<Node> {
        self.get(id)?;
        self.settle();
        self.move_in_grid(id, None);
        let node = self.all[id.0 as usize].take()?;
        let pool = &mut self.pools[node.pool];
        pool.members.retain(|&member| member != id);
        pool.models.entry(node.capacity).and_modify(|count| *count -= 1);
        pool.models.retain(|_, count| *count > 0);
        self.by_host.get_mut(&node.spec.host).map(|nodes| nodes.remove(&id));
        self.by_rack.get_mut(&node.spec.rack).map(|nodes| nodes.remove(&id));
        self.open -= node.open;
        Some(node)
    }

    /// Follows any change to a node's free room, hold or state.
    pub fn reindex(&mut self, id: NodeId) {
        let node = &mut self[id];
        let (before, open) = (node.open, node.unheld_room());
        node.open = open;
        if !std::mem::replace(&mut node.is_astray, true) {
            self.astray.push(id);
        }
        self.open += open - before;
        if !open.fits_in(&before) {
            self.freed.push(id);
        }
        if !before.fits_in(&open) {
            self.shrunk.push(id);
        }
    }

    /// Brings the grid up to date, which makes searches quick and their order good.
    pub fn settle(&mut self) {
        while let Some(id) = self.astray.pop() {
            let node = &mut self[id];
            node.is_astray = false;
            let cell = node.is_ready().then(|| Cell::of(&node.open));
            if cell != self.in_grid[id.0 as usize].map(|(cell, _)| cell) {
                self.move_in_grid(id, cell);
            }
        }
    }

    fn move_in_grid(&mut self, id: NodeId, to: Option<Cell>) {
        let pool = self[id].pool;
        if let Some((cell, position)) = self.in_grid[id.0 as usize]
            && let Some(moved) = self.pools[pool].grid.remove(cell, position)
        {
            self.in_grid[moved.0 as usize] = Some((cell, position));
        }
        self.in_grid[id.0 as usize] = to.map(|cell| (cell, self.pools[pool].grid.insert(cell, id)));
    }

    /// Every node of these pools with `cost` open, roughly the fullest first.
    pub fn with_open<'a>(
        &'a self,
        pools: &'a [PoolId],
        cost: &'a Room,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let cells = pools.iter().flat_map(move |&pool| self.pools[pool].grid.cells_for(cost));
        let settled = cells.flatten().filter(|&&node| !self[node].is_astray);
        let astray = self
            .astray
            .iter()
            .filter(|&&node| pools.contains(&self[node].pool) && self[node].is_ready());
        settled.chain(astray).copied().filter(move |&node| cost.fits_in(&self[node].open))
    }

    /// The nodes on the hosts that are still wanted.
    pub fn on_hosts<'a>(&'a self, hosts: &'a [(String, u32)]) -> impl Iterator<Item = NodeId> + 'a {
        still_wanted(&self.by_host, hosts)
    }

    pub fn in_racks<'a>(&'a self, racks: &'a [(String, u32)]) -> impl Iterator<Item = NodeId> + 'a {
        still_wanted(&self.by_rack, racks)
    }

    /// The pools that take such a request, the least special first, so that labelled nodes and
    /// those with GPUs are left to work that needs them.
    pub fn pools_for(&self, size: &SizeKey, exclusive: &BTreeSet<String>) -> Vec<PoolId> {
        let mut pools = self.pools.ids();
        pools.retain(|&pool| self.pools[pool].kind.takes(size, exclusive));
        pools.sort_by_key(|&pool| {
            let kind = &self.pools[pool].kind;
            (kind.extras.len(), kind.labels.len(), kind.runs_native)
        });
        pools
    }
}

fn still_wanted<'a>(
    nodes: &'a BTreeMap<String, BTreeSet<NodeId>>,
    places: &'a [(String, u32)],
) -> impl Iterator<Item = NodeId> + 'a {
    let places = places.iter().filter(|(_, count)| *count > 0);
    places.filter_map(|(name, _)| nodes.get(name)).flatten().copied()
}

impl PoolKind {
    pub fn takes(&self, size: &SizeKey, exclusive: &BTreeSet<String>) -> bool {
        let label = size.label.as_ref();
        let mut reserved = self.labels.intersection(exclusive).peekable();
        (self.runs_native || !size.is_native)
            && label.is_none_or(|label| self.labels.contains(label))
            && (reserved.peek().is_none() || reserved.any(|name| Some(name) == label))
    }
}

impl Index<NodeId> for Nodes {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        self.get(id).expect("ids from outside are checked on the way in")
    }
}

impl IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        self.all[id.0 as usize].as_mut().expect("ids from outside are checked on the way in")
    }
}
