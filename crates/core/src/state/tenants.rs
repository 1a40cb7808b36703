//! What takes up room on nodes. Each node's tenants lie together, since forecasts read them all.

use std::ops::{Index, IndexMut};

use creel_types::{Span, Time};

use super::jobs::NEVER;
use super::table::{JobSlot, Place, SizeId, Table, grown};
use crate::{Basis, NodeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantId {
    pub node: NodeId,
    place: Place,
}

/// A container or a placeholder.
#[derive(Clone)]
pub struct Tenant {
    pub job: JobSlot,
    pub size: SizeId,
    pub generation: u32,
    pub state: Tenancy,
    pub started: Time,
    pub deadline: Time,
    /// By the job's history; in the past if there is none.
    pub usual_end: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    Placeholder,
    Running,
    /// Inside the node's hold, until the holder is ready.
    OnLoan,
    /// To be stopped at `at` for the hold on node `hold`.
    Warned {
        hold: NodeId,
        at: Time,
    },
    Stopping,
}

impl Tenant {
    pub fn expected_end(&self, now: Time) -> (Time, Basis) {
        match self.state {
            Tenancy::Stopping | Tenancy::OnLoan => (now, Basis::TimeLimits),
            Tenancy::Warned { at, .. } => (at.min(self.deadline).max(now), Basis::TimeLimits),
            Tenancy::Placeholder | Tenancy::Running => self.end_if_spared(now),
        }
    }

    /// Something that has run for a time is expected to run as long again.
    pub fn end_if_spared(&self, now: Time) -> (Time, Basis) {
        if self.deadline != NEVER {
            (self.deadline.max(now), Basis::TimeLimits)
        } else if self.usual_end > now {
            (self.usual_end, Basis::History)
        } else {
            (now + (now - self.started).max(Span::seconds(1)), Basis::Age)
        }
    }
}

#[derive(Clone, Default)]
pub struct Tenants {
    by_node: Vec<Table<Place, Tenant>>,
    count: usize,
}

impl Tenants {
    pub fn insert(&mut self, node: NodeId, tenant: Tenant) -> TenantId {
        self.count += 1;
        TenantId { node, place: grown(&mut self.by_node, node.0 as usize).insert(tenant) }
    }

    /// The id that the node's next tenant will get.
    pub fn next_on(&self, node: NodeId) -> TenantId {
        let place = self.by_node.get(node.0 as usize).map_or(Place(0), Table::next_id);
        TenantId { node, place }
    }

    pub fn remove(&mut self, id: TenantId) -> Tenant {
        self.count -= 1;
        self.by_node[id.node.0 as usize].remove(id.place)
    }

    pub fn get(&self, id: TenantId) -> Option<&Tenant> {
        self.by_node.get(id.node.0 as usize)?.get(id.place)
    }

    pub fn prefetch(&self, id: TenantId) {
        self.by_node.get(id.node.0 as usize).inspect(|tenants| tenants.prefetch(id.place));
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn count_on(&self, node: NodeId) -> usize {
        self.by_node.get(node.0 as usize).map_or(0, Table::len)
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (TenantId, &Tenant)> {
        static NONE: Table<Place, Tenant> = Table::EMPTY;
        let tenants = self.by_node.get(node.0 as usize).unwrap_or(&NONE).iter();
        tenants.map(move |(place, tenant)| (TenantId { node, place }, tenant))
    }

    pub fn on_in_state(&self, node: NodeId, state: Tenancy) -> Vec<TenantId> {
        self.on(node).filter(|(_, tenant)| tenant.state == state).map(|(id, _)| id).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (TenantId, &Tenant)> {
        (0..self.by_node.len() as u32).flat_map(|node| self.on(NodeId(node)))
    }
}

impl Index<TenantId> for Tenants {
    type Output = Tenant;
    fn index(&self, id: TenantId) -> &Tenant {
        &self.by_node[id.node.0 as usize][id.place]
    }
}

impl IndexMut<TenantId> for Tenants {
    fn index_mut(&mut self, id: TenantId) -> &mut Tenant {
        &mut self.by_node[id.node.0 as usize][id.place]
    }
}
