//! Interned descriptions of what is asked for, so that one failure speaks for all its like.

use std::collections::BTreeSet;
use std::sync::Arc;

use creel_types::Resources;

use super::amounts::Amounts;
use super::dimensions::Dimensions;
use super::groups::{Group, Seat};
use super::holds::Seniority;
use super::nodes::Nodes;
use crate::collections::{Bits, Interner, JobSlot, PoolId, RequestSlot, ShapeId, SizeId};
use crate::{QueueConfig, RequestId, Role};

pub type Sizes = Interner<SizeId, SizeKey, Size>;
pub type Shapes = Interner<ShapeId, ShapeKey, Shape>;

/// One kind of container.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SizeKey {
    pub resources: Resources,
    pub label: Option<String>,
    pub is_native: bool,
    pub needs_images: bool,
    pub role: Role,
}

#[derive(Clone)]
pub struct Size {
    pub cost: Amounts,
    pub role: Role,
    pub resources: Arc<Resources>,
    /// The pools that take it, in order of preference and as a set.
    pub pools: Vec<PoolId>,
    pub pool_set: Bits<PoolId>,
}

impl Size {
    pub(super) fn new(
        key: &SizeKey,
        units: &Dimensions,
        nodes: &Nodes,
        config: &QueueConfig,
    ) -> Self {
        let pools = nodes.pools_for(key, &config.exclusive_labels);
        Self {
            cost: units.cost(&key.resources),
            role: key.role,
            resources: key.resources.clone().into(),
            pool_set: pools.iter().copied().collect(),
            pools,
        }
    }
}

/// What is placed in one step: one container, or a gang, or a master with its first workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShapeKey {
    pub size: SizeId,
    pub count: u32,
    pub master: Option<SizeId>,
    pub is_spread: bool,
    /// Set for a request with rules of its own, such as a blacklist: its failure speaks for no other.
    pub owner: Option<(JobSlot, RequestId)>,
}

impl ShapeKey {
    pub fn is_single(&self) -> bool {
        self.count == 1 && self.master.is_none()
    }

    /// It can start wherever one container of its size fits.
    pub fn is_plain(&self) -> bool {
        self.is_single() && self.owner.is_none()
    }

    pub fn sizes(&self) -> impl Iterator<Item = SizeId> + use<> {
        self.master.into_iter().chain([self.size])
    }
}

#[derive(Clone)]
pub struct Shape {
    pub key: ShapeKey,
    pub group: Group,
    /// The whole group's cost.
    pub total: Amounts,
    /// Its members are masters themselves.
    pub is_master: bool,
    /// Requests with holds, by seniority.
    pub holders: BTreeSet<(Seniority, RequestSlot)>,
}

impl Shape {
    pub(super) fn new(key: ShapeKey, sizes: &Sizes) -> Self {
        let (member, master) = (&sizes[key.size], key.master.map(|it| sizes[it].cost));
        let group = Group { each: member.cost, count: key.count, master };
        let is_master = member.role == Role::Master;
        Self { key, group, total: group.total(), is_master, holders: BTreeSet::new() }
    }

    pub fn master_cost(&self) -> Option<Amounts> {
        if self.is_master { Some(self.group.each) } else { self.group.master }
    }

    /// The part of the seat's need that is for masters.
    pub fn masters_in(&self, seat: Seat) -> Amounts {
        self.group.need(&if self.is_master { seat } else { Seat { members: 0, ..seat } })
    }
}
