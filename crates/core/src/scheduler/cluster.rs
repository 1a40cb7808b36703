//! Changes to the cluster itself: its nodes and its queue tree.

use std::collections::BTreeSet;

use super::Scheduler;
use crate::state::jobs::LostHold;
use crate::state::room::Room;
use crate::state::tenants::Tenancy;
use crate::{NodeId, NodeSpec, NodeState, QueueConfig, Rejected};

impl Scheduler {
    pub(super) fn update_node(&mut self, id: NodeId, spec: NodeSpec) -> Result<(), Rejected> {
        if self.nodes.get(id).is_some_and(|node| *node.spec == spec) {
            return Ok(());
        }
        let has_new_kind = self.units.learn(&spec.capacity)?;
        let pools = self.nodes.pools.len();
        if self.nodes.get(id).is_some() {
            self.clear_node(id);
            self.count_capacity(id, |capacity| -capacity);
        }
        let capacity = self.units.capacity(&spec.capacity);
        self.nodes.describe(id, spec, capacity);
        self.count_capacity(id, |capacity| capacity);
        if has_new_kind || self.nodes.pools.len() > pools {
            self.refresh_sizes();
        }
        Ok(())
    }

    pub(super) fn set_node_state(&mut self, id: NodeId, state: NodeState) -> Result<(), Rejected> {
        self.nodes.get(id).ok_or(Rejected::UnknownNode(id))?;
        self.count_capacity(id, |capacity| -capacity);
        self.nodes[id].state = state;
        self.count_capacity(id, |capacity| capacity);
        if !self.nodes[id].is_ready() {
            self.clear_node(id);
        }
        self.touch(id);
        Ok(())
    }

    fn count_capacity(&mut self, id: NodeId, sign: impl Fn(Room) -> Room) {
        let change = sign(self.units.room(&self.nodes[id].spec.capacity));
        self.known += change;
        if self.nodes[id].state != NodeState::Lost {
            self.present += change;
        }
        self.agenda.cluster_resized = true;
        self.agenda.holds_changed = true;
    }

    /// Takes back all that was only claimed on the node.
    fn clear_node(&mut self, id: NodeId) {
        // Whoever was waiting for this host need wait no longer.
        self.prospects.wake_all();
        self.void_hold(id, LostHold::NodeGone);
        let placeholders = self.tenants.on_in_state(id, Tenancy::Placeholder);
        placeholders.into_iter().for_each(|tenant| self.remove_tenant(tenant));
    }

    /// Works out again what each size costs and where it may run.
    fn refresh_sizes(&mut self) {
        for size in self.sizes.ids() {
            self.sizes[size] =
                Self::size_of(self.sizes.key(size), &self.units, &self.nodes, &self.config);
        }
        self.sieve = Default::default();
        self.shapes.ids().into_iter().for_each(|shape| self.measure_shape(shape));
        self.prospects.wake_all();
    }

    /// Deferred, so that a thousand nodes joining cost one pass over the queues.
    pub(super) fn refresh_limits(&mut self) {
        if !std::mem::take(&mut self.agenda.cluster_resized) {
            return;
        }
        self.queues.configure(&self.config, &self.units, &self.present, &self.known);
        self.agenda.quota_released = true;
        self.agenda.holds_changed = true;
        for account in self.accounts.ids() {
            self.unpark_user(account);
            self.unpark_masters(self.accounts[account].queue);
            self.weigh_user(account);
        }
    }

    pub(super) fn reload(&mut self, mut config: QueueConfig) -> Result<(), Rejected> {
        config.validate()?;
        self.keep_created_queues(&mut config);
        let resolved = config.resolve(&Default::default());
        let leaves: BTreeSet<_> =
            resolved.iter().filter(|it| it.queue.is_leaf()).map(|it| &it.path).collect();
        let in_use = || self.accounts.iter().map(|(_, account)| &self.queues[account.queue].path);
        if let Some(queue) = in_use().find(|path| !leaves.contains(path)) {
            return Err(Rejected::QueueInUse { queue: queue.clone() });
        }
        let changes_fit = config.fitting != self.config.fitting
            || config.exclusive_labels != self.config.exclusive_labels;
        self.config = config;
        if changes_fit {
            self.refit();
        }
        self.agenda.cluster_resized = true;
        self.refresh_limits();
        self.jobs.ids().into_iter().for_each(|slot| self.rerank(slot));
        self.admit_backlog();
        Ok(())
    }

    /// Books every container again under new rules of fitting.
    fn refit(&mut self) {
        let nodes: Vec<_> = self.nodes.iter().map(|(id, _)| id).collect();
        for &node in &nodes {
            self.void_hold(node, LostHold::QueuesChanged);
        }
        self.units.fitting = self.config.fitting;
        for id in Vec::from_iter(self.tenants.iter().map(|(id, _)| id)) {
            let (tenant, old) = (&self.tenants[id], self.cost_of(id));
            let change = self.units.cost(&self.sizes[tenant.size].resources) - old;
            let slot = tenant.job;
            self.nodes[id.node].free -= change;
            match tenant.state {
                Tenancy::Placeholder => self.charge_held(slot, change, change),
                _ => self.charge(slot, change, 0),
            }
            if self.is_master(id) {
                self.charge_masters(slot, change);
            }
        }
        for node in nodes {
            let spec = (*self.nodes[node].spec).clone();
            let capacity = self.units.capacity(&spec.capacity);
            self.nodes.describe(node, spec, capacity);
        }
        self.refresh_sizes();
    }

    pub(super) fn recall_meter(&mut self, queue: &str, held_idle_mb_s: u64) {
        if let Ok(leaf) = self.find_leaf(queue) {
            self.queues.for_lineage(leaf, |queue, _| queue.held.recall(held_idle_mb_s));
        }
    }
}
