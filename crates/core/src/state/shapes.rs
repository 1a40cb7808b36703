//! Interned descriptions of what is asked for, so that one failure speaks for all its like.

use std::collections::BTreeSet;
use std::sync::Arc;

use creel_types::Resources;

use super::bits::Bits;
use super::packing::Party;
use super::room::Room;
use super::stays::Stays;
use super::table::{AskId, JobSlot, PoolId, ShapeId, SizeId};
use crate::{RequestId, Role};

/// One kind of container.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SizeKey {
    pub resources: Resources,
    pub label: Option<String>,
    pub is_native: bool,
    pub role: Role,
}

#[derive(Clone)]
pub struct Size {
    pub cost: Room,
    pub role: Role,
    pub resources: Arc<Resources>,
    /// The pools that take it, in order of preference and as a set.
    pub pools: Vec<PoolId>,
    pub pool_set: Bits<PoolId>,
}

/// What is placed in one step: one container, or a gang, or a master with its first workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ShapeKey {
    pub size: SizeId,
    pub count: u32,
    pub master: Option<SizeId>,
    pub is_spread: bool,
    /// Set for a request with rules of its own, such as locality, whose failure speaks for no other.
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
}

#[derive(Clone)]
pub struct Shape {
    pub key: ShapeKey,
    pub party: Party,
    /// The whole party's cost.
    pub total: Room,

    /// Requests with holds, by seniority.
    pub holders: BTreeSet<(u64, AskId)>,
    pub by_stay: Stays,
}

/// Which shapes are worth looking at. A shape in neither `live` nor `holdable` is parked.
#[derive(Clone, Default)]
pub struct Prospects {
    pub all: Bits<ShapeId>,
    /// Those of one container, and those of them with no rules of their own.
    pub single: Bits<ShapeId>,
    pub plain: Bits<ShapeId>,
    /// May fit in open room.
    pub live: Bits<ShapeId>,
    /// Live shapes that may fit anywhere. The others can only fit on nodes just freed.
    pub roaming: Bits<ShapeId>,
    /// May be able to take a hold.
    pub holdable: Bits<ShapeId>,
    /// Holdable, but for now the next in line is too fresh to hold.
    pub patient: Bits<ShapeId>,
    /// Fit on freed nodes so often that they need no holds.
    pub plentiful: Bits<ShapeId>,
    /// Have holders.
    pub held: Bits<ShapeId>,
    /// By shape: the scheduler's serial number when open room was last found for it.
    pub last_fitted: Vec<u64>,
    /// How many of the freed nodes the parked shapes have been checked against.
    pub freed_seen: usize,
}

impl Prospects {
    pub fn wake(&mut self, shape: ShapeId) {
        self.live.insert(shape);
        self.roaming.insert(shape);
    }

    pub fn wake_all(&mut self) {
        self.live = self.all.clone();
        self.roaming = self.all.clone();
    }

    pub fn park(&mut self, shape: ShapeId) {
        self.live.remove(shape);
        self.roaming.remove(shape);
    }
}
