//! What takes up room on nodes. Each node's tenants lie together, since forecasts read them all.

use std::collections::BTreeMap;
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};

use creel_types::{Span, Time};

use super::table::{JobSlot, Place, SizeId, Table, grown, prefetch};
use crate::{Basis, NodeId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantId {
    pub node: NodeId,
    place: Place,
}

/// A container or a placeholder.
#[derive(Clone)]
#[repr(align(32))]
pub struct Tenant {
    pub job: JobSlot,
    pub size: SizeId,
    pub generation: u32,
    pub state: Tenancy,
    pub has_limit: bool,
    pub started: Time,
    /// By its time limit or else its job's history, and in the past with neither.
    pub end: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenancy {
    Placeholder,
    Running,
    /// Inside the node's hold, until the holder is ready.
    OnLoan,
    /// See [`Tenants::warning`].
    Warned,
    Stopping,
}

/// To be stopped at `at` for the hold on node `hold`.
#[derive(Clone, Copy)]
pub struct Warning {
    pub hold: NodeId,
    pub at: Time,
}

impl Tenant {
    /// Something that has run for a time is expected to run as long again.
    #[inline]
    fn end_if_spared(&self, now: Time) -> (Time, Basis) {
        let by_age = now + (now - self.started).max(Span::seconds(1));
        let guess = select_unpredictable(self.end > now, Basis::History, Basis::Age);
        let at = select_unpredictable(self.has_limit | (self.end > now), self.end.max(now), by_age);
        (at, select_unpredictable(self.has_limit, Basis::TimeLimits, guess))
    }
}

#[derive(Clone, Default)]
pub struct Tenants {
    by_node: Vec<Table<Place, Tenant>>,
    /// Each one's latest. Apart, so that two tenants fit in a cache line.
    warnings: BTreeMap<TenantId, Warning>,
    count: usize,
}

impl Tenants {
    #[inline]
    pub fn insert(&mut self, node: NodeId, tenant: Tenant) -> TenantId {
        self.count += 1;
        TenantId { node, place: grown(&mut self.by_node, node.0 as usize).insert(tenant) }
    }

    /// The id that the node's next tenant will get.
    pub fn next_on(&self, node: NodeId) -> TenantId {
        let place = self.by_node.get(node.0 as usize).map_or(Place(0), Table::next_id);
        TenantId { node, place }
    }

    #[inline]
    pub fn remove(&mut self, id: TenantId) -> Tenant {
        self.count -= 1;
        if !self.warnings.is_empty() {
            self.warnings.remove(&id);
        }
        self.by_node[id.node.0 as usize].remove(id.place)
    }

    pub fn warn(&mut self, id: TenantId, warning: Warning) {
        self[id].state = Tenancy::Warned;
        self.warnings.insert(id, warning);
    }

    pub fn warning(&self, id: TenantId) -> Option<Warning> {
        (self[id].state == Tenancy::Warned).then(|| self.warnings[&id])
    }

    /// A tenant that was warned for another node's hold is spared if that finds room first.
    #[inline]
    pub fn expected_end(&self, id: TenantId, tenant: &Tenant, now: Time) -> (Time, Basis) {
        match tenant.state {
            Tenancy::Placeholder | Tenancy::Running => tenant.end_if_spared(now),
            _ => self.early_end(id, now),
        }
    }

    #[cold]
    fn early_end(&self, id: TenantId, now: Time) -> (Time, Basis) {
        let tenant = &self[id];
        match self.warning(id) {
            None => (now, Basis::TimeLimits),
            Some(Warning { hold, .. }) if hold != id.node => tenant.end_if_spared(now),
            Some(Warning { at, .. }) if tenant.has_limit => {
                (at.min(tenant.end).max(now), Basis::TimeLimits)
            }
            Some(Warning { at, .. }) => (at.max(now), Basis::TimeLimits),
        }
    }

    pub fn get(&self, id: TenantId) -> Option<&Tenant> {
        self.by_node.get(id.node.0 as usize)?.get(id.place)
    }

    /// Comes a while before either of the prefetches below, which read it.
    pub fn prefetch_list(&self, node: NodeId) {
        prefetch(&self.by_node, node.0 as usize);
    }

    pub fn prefetch_all_on(&self, node: NodeId) {
        if let Some(tenants) = self.by_node.get(node.0 as usize) {
            tenants.prefetch_bytes(Place(0), tenants.len().min(32) * size_of::<Tenant>());
        }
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
