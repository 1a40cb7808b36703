//! Nodes, and pools of nodes that take the same kinds of request.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use creel_types::Time;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::amounts::Amounts;
use super::holds::Hold;
use super::locality::{Location, Preferences};
use super::shapes::SizeKey;
use crate::collections::{PoolId, RequestSlot, Table, grown};
use crate::{NodeId, NodeSpec, NodeState};

#[derive(Clone)]
pub struct Node {
    /// Capacity less containers and placeholders.
    pub free: Amounts,
    /// What anyone may take: free and not held, and nothing unless the node is ready.
    pub open: Amounts,
    pub capacity: Amounts,
    pub hold: Option<Box<Hold>>,
    pub pool: PoolId,
    pub state: NodeState,
    /// It shrank, or adopted more than it has room for.
    pub may_be_overfull: bool,
    /// When the last of its containers was expected to end, as each started.
    pub empties: Time,
    /// How many masters it has.
    pub masters: u32,
    pub host: Location,
    pub rack: Location,
    pub spec: Box<NodeSpec>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        matches!(self.state, NodeState::Ready)
    }

    pub fn holder(&self) -> Option<RequestSlot> {
        self.hold.as_ref().map(|hold| hold.request)
    }

    pub fn has_closed_hold(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.notes.is_closed)
    }

    pub fn unheld_room(&self) -> Amounts {
        match &self.hold {
            _ if !self.is_ready() => Amounts::ZERO,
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
    pub models: BTreeMap<Amounts, u64>,
    /// The sum of its members' open room.
    pub open: Amounts,
    pub holds: u32,
    /// The one gang that may gather here.
    pub gang: Option<RequestSlot>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct PoolKind {
    pub labels: BTreeSet<String>,
    pub extras: Vec<String>,
    pub runs_native: bool,
}

impl PoolKind {
    pub fn takes(&self, size: &SizeKey, exclusive: &BTreeSet<String>) -> bool {
        let label = size.label.as_ref();
        let mut reserved = self.labels.intersection(exclusive).peekable();
        (self.runs_native || !size.is_native)
            && (!size.needs_images || self.labels.contains(NodeSpec::RUNS_IMAGES))
            && label.is_none_or(|label| self.labels.contains(label))
            && (reserved.peek().is_none() || reserved.any(|name| Some(name) == label))
    }
}

#[derive(Clone, Default)]
pub struct Nodes {
    all: Vec<Option<Node>>,
    /// Only ever looked up, so its order decides nothing.
    by_location: FxHashMap<Location, SmallVec<[NodeId; 2]>>,
    pub pools: Table<PoolId, Pool>,
    /// Those with a hold.
    pub held: BTreeSet<NodeId>,
    /// The capacity of the nodes that are not lost, and of all nodes.
    pub present: Amounts,
    pub known: Amounts,
}

impl Nodes {
    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.all.get(id.0 as usize)?.as_ref()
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

    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.held.iter().filter_map(|&node| self[node].hold.as_deref())
    }

    /// The open room of all nodes together.
    pub fn open(&self) -> Amounts {
        self.pools.iter().map(|(_, pool)| pool.open).sum()
    }

    /// The nodes on the hosts, or in the racks, that are still wanted.
    pub fn at<'a>(&'a self, preferences: &'a Preferences) -> impl Iterator<Item = NodeId> + 'a {
        preferences.wanted().filter_map(|it| self.by_location.get(&it)).flatten().copied()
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

    /// Adds a node, or describes anew one that has no hold. It has no open room until `reopen`.
    pub(super) fn describe(&mut self, id: NodeId, spec: NodeSpec, capacity: Amounts) {
        let old = self.take(id);
        let extras = spec.capacity.extras.keys().cloned().collect();
        let kind = PoolKind { labels: spec.labels.clone(), extras, runs_native: spec.runs_native };
        let known = self.pools.iter().find(|(_, pool)| pool.kind == kind).map(|(id, _)| id);
        let pool = known.unwrap_or_else(|| self.pools.insert(Pool { kind, ..Pool::default() }));
        self.pools[pool].members.push(id);
        *self.pools[pool].models.entry(capacity).or_default() += 1;
        let (host, rack) = (Location::host(&spec.host), Location::rack(&spec.rack));
        for location in [host, rack] {
            let nodes = self.by_location.entry(location).or_default();
            nodes.insert(nodes.partition_point(|&other| other < id), id);
        }
        let (used, state, masters, empties) = match old {
            Some(old) => (old.capacity - old.free, old.state, old.masters, old.empties),
            None => (Amounts::ZERO, NodeState::Ready, 0, Time(0)),
        };
        *grown(&mut self.all, id.0 as usize) = Some(Node {
            free: capacity - used,
            open: Amounts::ZERO,
            capacity,
            hold: None,
            pool,
            state,
            may_be_overfull: !used.fits_in(&capacity),
            empties,
            masters,
            host,
            rack,
            spec: Box::new(spec),
        });
    }

    fn take(&mut self, id: NodeId) -> Option<Node> {
        let node = self.all.get_mut(id.0 as usize)?.take()?;
        let pool = &mut self.pools[node.pool];
        pool.members.retain(|&member| member != id);
        pool.models.entry(node.capacity).and_modify(|count| *count -= 1);
        pool.models.retain(|_, count| *count > 0);
        pool.open -= node.open;
        for location in [node.host, node.rack] {
            self.by_location.entry(location).or_default().retain(|other| *other != id);
        }
        Some(node)
    }

    /// Works out the node's open room again. Returns whether any of it grew, and any shrank.
    pub(super) fn reopen(&mut self, id: NodeId) -> (bool, bool) {
        let node = &mut self[id];
        let (before, open, pool) = (node.open, node.unheld_room(), node.pool);
        node.open = open;
        self.pools[pool].open += open - before;
        (!open.fits_in(&before), !before.fits_in(&open))
    }

    pub(super) fn put_hold(&mut self, hold: Hold) {
        let (node, pool) = (hold.seat.node, self[hold.seat.node].pool);
        self[node].hold = Some(hold.into());
        self.pools[pool].holds += 1;
        self.held.insert(node);
    }

    pub(super) fn remove_hold(&mut self, node: NodeId) {
        let pool = self[node].pool;
        self[node].hold = None;
        self.pools[pool].holds -= 1;
        self.held.remove(&node);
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
