//! Every entry in the books: containers coming and going, and what jobs and queues are charged.

use creel_types::Time;

use super::Scheduler;
use super::timers::Timer;
use crate::config::{Order, Ratio};
use crate::state::jobs::{NEVER, Stage};
use crate::state::room::Room;
use crate::state::table::{AccountId, JobSlot, SizeId};
use crate::state::tenants::{Tenancy, Tenant, TenantId};
use crate::{Decision, Grant, GrantId, NodeId, RequestId, Role, StopCause};

impl Scheduler {
    /// Starts a container and tells the caller.
    pub(super) fn grant(
        &mut self,
        slot: JobSlot,
        request: RequestId,
        size: SizeId,
        node: NodeId,
    ) -> TenantId {
        let tenant = self.add_tenant(slot, size, node, Tenancy::Running, self.now);
        let size = &self.sizes[size];
        self.decisions.push(Decision::Grant(Grant {
            id: self.grant_id(tenant),
            job: self.jobs[slot].id,
            request,
            node,
            role: size.role,
            resources: size.resources.clone(),
        }));
        self.budget = self.budget.saturating_sub(1);
        tenant
    }

    pub(super) fn stop(&mut self, id: TenantId, cause: StopCause) {
        self.tenants[id].state = Tenancy::Stopping;
        let (job, grant) = (self.jobs[self.tenants[id].job].id, self.grant_id(id));
        self.decisions.push(Decision::Stop { job, grant, cause });
        self.touch(id.node);
    }

    pub(super) fn grant_id(&self, tenant: TenantId) -> GrantId {
        GrantId { tenant, generation: self.tenants[tenant].generation }
    }

    pub(super) fn tenant_of(&self, grant: GrantId) -> Option<TenantId> {
        let id = grant.tenant;
        self.tenants.get(id).filter(|tenant| tenant.generation == grant.generation).map(|_| id)
    }

    pub(super) fn cost_of(&self, tenant: TenantId) -> Room {
        self.sizes[self.tenants[tenant].size].cost
    }

    pub(super) fn is_master(&self, tenant: TenantId) -> bool {
        self.sizes[self.tenants[tenant].size].role == Role::Master
    }

    pub(super) fn add_tenant(
        &mut self,
        slot: JobSlot,
        size: SizeId,
        node: NodeId,
        state: Tenancy,
        started: Time,
    ) -> TenantId {
        let generation = self.next_serial() as u32;
        let job_started = self.mark_started(slot, started);
        let job = &mut self.jobs[slot];
        let origin = if job.is_array() { started } else { job_started };
        let end = origin + job.time_limit.unwrap_or(job.usual);
        let has_limit = job.time_limit.is_some() && end != NEVER;
        let tenant = Tenant { job: slot, size, generation, state, has_limit, started, end };
        let id = self.tenants.insert(node, tenant);
        let (cost, role) = (self.sizes[size].cost, self.sizes[size].role);
        match (state, role) {
            (Tenancy::Placeholder, _) => job.placeholders.push(id),
            (_, Role::Master) => job.masters.push(id),
            (_, Role::Worker) => job.workers += 1,
        }
        self.sizes.retain(size);

        let host = &mut self.nodes[node];
        host.free -= cost;
        host.masters += u32::from(role == Role::Master);
        self.book_tenant(slot, state, role, cost, 1);
        self.touch(node);
        if has_limit {
            self.set_timer(end, Timer::TimeLimit(GrantId { tenant: id, generation }));
        }
        id
    }

    pub(super) fn remove_tenant(&mut self, id: TenantId) {
        let Tenant { job: slot, size, state, .. } = self.tenants.remove(id);
        let (cost, role) = (self.sizes[size].cost, self.sizes[size].role);
        let job = &mut self.jobs[slot];
        match (state, role) {
            (Tenancy::Placeholder, _) => remove_last_of(&mut job.placeholders, id),
            (_, Role::Master) => remove_last_of(&mut job.masters, id),
            (_, Role::Worker) => job.workers -= 1,
        }
        self.sizes.release(size);
        let host = &mut self.nodes[id.node];
        host.free += cost;
        host.masters -= u32::from(role == Role::Master);
        self.book_tenant(slot, state, role, -cost, -1);
        self.touch(id.node);
    }

    fn book_tenant(&mut self, slot: JobSlot, state: Tenancy, role: Role, change: Room, count: i32) {
        if state == Tenancy::Placeholder {
            self.charge_held(slot, change, change);
        } else {
            self.charge(slot, change, count);
        }
        if role == Role::Master {
            self.charge_masters(slot, change);
        }
        self.note_starvation(slot);
    }

    /// Returns when the job started.
    pub(super) fn mark_started(&mut self, slot: JobSlot, at: Time) -> Time {
        let job = &mut self.jobs[slot];
        if job.started.is_none() {
            self.queues.for_lineage(job.queue, |queue, _| queue.started_jobs += 1);
        }
        *job.started.insert(job.started.map_or(at, |started| started.min(at)))
    }

    /// Follows any change to a node.
    #[inline]
    pub(super) fn touch(&mut self, id: NodeId) {
        self.nodes.reindex(id);
        if self.nodes[id].hold.is_some() {
            self.touch_hold(id);
        }
    }

    fn touch_hold(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let Some(hold) = &mut node.hold else { return };
        let idle = hold.need.least(&node.free).clipped();
        let change = idle - std::mem::replace(&mut hold.idle, idle);
        let (ask, slot) = (hold.ask, hold.job);
        // For the forecast that follows.
        self.asks.prefetch(ask);
        self.tenants.prefetch_all_on(id);
        self.meter(slot, Room::ZERO, change);
        if self.agenda.touched.last() != Some(&id) {
            self.agenda.touched.push(id);
        }
    }

    /// Charges the job, its user and its queues, and wakes whatever a release may let through.
    pub(super) fn charge(&mut self, slot: JobSlot, change: Room, containers: i32) {
        let job = &mut self.jobs[slot];
        job.charged += change;
        let (leaf, account) = (job.queue, job.account);
        self.accounts[account].charged += change;
        let is_release = !Room::ZERO.fits_in(&change);
        self.queues.for_lineage(leaf, |queue, standing| {
            queue.charged += change;
            queue.containers = queue.containers.wrapping_add_signed(containers);
            standing.share = queue.limits.scale.share(&queue.charged).to_bits();
            if is_release && queue.limits.is_capped {
                standing.refused.clear();
                self.agenda.quota_released = true;
            }
        });
        if is_release && !self.accounts[account].behind_user_limit.is_empty() {
            self.unpark_user(account);
        }
        if self.queues[leaf].has_user_share {
            self.weigh_user(account);
        }
        if self.order_of(leaf) == Order::Fair {
            self.rerank(slot);
        }
    }

    pub(super) fn charge_held(&mut self, slot: JobSlot, held: Room, idle: Room) {
        self.meter(slot, held, idle);
        self.charge(slot, held, 0);
    }

    fn meter(&mut self, slot: JobSlot, held: Room, idle: Room) {
        let job = &mut self.jobs[slot];
        job.held.get_or_insert_default().add(self.now, held, idle);
        self.queues.for_lineage(job.queue, |queue, _| queue.held.add(self.now, held, idle));
    }

    pub(super) fn charge_masters(&mut self, slot: JobSlot, change: Room) {
        let job = &self.jobs[slot];
        self.accounts[job.account].masters += change;
        self.queues[job.queue].masters += change;
        if !Room::ZERO.fits_in(&change) {
            self.unpark_masters(job.queue);
        }
    }

    /// Settles whether a user is over their soft limit.
    pub(super) fn weigh_user(&mut self, id: AccountId) {
        let is_over = self.is_over_share(id);
        if std::mem::replace(&mut self.accounts[id].is_over_share, is_over) != is_over {
            let mut lanes: Vec<_> = self.accounts[id].lanes.values().copied().collect();
            lanes.sort_unstable();
            lanes.into_iter().for_each(|lane| self.relist(lane));
        }
    }

    pub(super) fn is_over_share(&self, id: AccountId) -> bool {
        let account = &self.accounts[id];
        let leaf = &self.queues[account.queue];
        leaf.settings.user_share.is_some_and(|share| {
            let equal = Ratio(Ratio::ONE.0 / leaf.accounts.len() as u64);
            let limit = leaf.limits.guarantee.part(share.max(equal)).unless_all_of(&self.present);
            !account.charged.fits_in(&limit)
        })
    }

    /// Drops an ended job's record once its last container is gone.
    #[inline]
    pub(super) fn forget_if_done(&mut self, slot: JobSlot) {
        let job = &self.jobs[slot];
        if job.stage == Stage::Ended && job.containers() == 0 {
            let account = self.jobs.remove(slot).account;
            self.leave_account(account);
        }
    }
}

/// Searches from the end, where the usual candidate is.
fn remove_last_of(list: &mut Vec<TenantId>, id: TenantId) {
    if let Some(position) = list.iter().rposition(|&other| other == id) {
        list.swap_remove(position);
    }
}
