//! Reads the books out.

use creel_types::{JobId, Resources, Time};

use super::Scheduler;
use super::feasibility::capped;
use super::routing::Route;
use crate::state::queues::ROOT;
use crate::state::room::Room;
use crate::state::table::QueueId;
use crate::state::tenants::Tenancy;
use crate::{GrantId, HoldStatus, JobSpec, JobStatus, NodeId, NodeStatus, QueueStatus, Rejected};

impl Scheduler {
    /// The queue that the job would go to. Its demand is not looked at, so the caller can ask
    /// before deciding whether it is a gang.
    pub fn route(&self, spec: &JobSpec) -> Result<QueueStatus, Rejected> {
        let route = self.find_route(spec)?;
        let mut status = self.queue_status(self.now, route.nearest());
        if let Route::Create { name, .. } = route {
            status.path = format!("{}.{name}", status.path);
        }
        Ok(status)
    }

    pub fn job(&self, now: Time, job: JobId) -> Option<JobStatus> {
        let job = &self.jobs[self.slot(job).ok()?];
        let held = job.held.as_deref().cloned().unwrap_or_default();
        let wanted = job.asks.iter().map(|&ask| {
            let key = self.shape_of(ask).key;
            u64::from(self.asks[ask].wanted)
                * (u64::from(key.count) + u64::from(key.master.is_some()))
        });
        let mut asked = Resources::default();
        for &ask in job.asks.iter() {
            let (key, times) = (self.shape_of(ask).key, u64::from(self.asks[ask].wanted));
            let size = |id| self.units.resources(&self.sizes[id].cost);
            asked += &size(key.size).times(times * u64::from(key.count));
            key.master.inspect(|&master| asked += &size(master).times(times));
        }
        let for_user = self.queues[job.queue]
            .limits
            .per_user
            .map(|it| it - self.accounts[job.account].charged);
        let limits =
            self.queues.lineage(job.queue).map(|id| self.queues[id].headroom()).chain(for_user);
        let headroom =
            limits.fold(self.nodes.open.least(&self.present), |room, it| room.least(&it));
        Some(JobStatus {
            queue: self.queues[job.queue].path.clone(),
            priority: job.priority,
            time_limit: job.time_limit,
            containers: job.containers(),
            wanted: wanted.sum(),
            asked,
            running: self.units.resources(&job.running()),
            held: self.units.resources(&held.all),
            held_idle: self.units.resources(&held.idle),
            held_idle_mb_s: held.idle_mb_s(now),
            lost_hold: job.lost_hold.is_some(),
            headroom: self.units.resources(&(headroom.clipped() + held.all)),
        })
    }

    /// The job's containers. This looks at all of the cluster's.
    pub fn grants(&self, job: JobId) -> Vec<GrantId> {
        let tenants = self
            .tenants
            .iter()
            .filter(|(_, it)| self.jobs[it.job].id == job && it.state != Tenancy::Placeholder);
        tenants.map(|(id, _)| self.grant_id(id)).collect()
    }

    /// Every queue; a parent comes before its children.
    pub fn queues(&self, now: Time) -> Vec<QueueStatus> {
        self.queues.current.iter().map(|&id| self.queue_status(now, id)).collect()
    }

    /// The whole cluster's room that is held and empty.
    pub fn held_idle(&self) -> Resources {
        self.units.resources(&self.queues[ROOT].held.idle)
    }

    pub fn queue(&self, now: Time, name: &str) -> Option<QueueStatus> {
        match self.queues.by_name.get(name)?[..] {
            [id] => Some(self.queue_status(now, id)),
            _ => None,
        }
    }

    fn queue_status(&self, now: Time, id: QueueId) -> QueueStatus {
        let queue = &self.queues[id];
        QueueStatus {
            path: queue.path.clone(),
            is_leaf: queue.is_leaf,
            stopped: queue.is_stopped,
            guarantee: queue.limits.stated_guarantee.clone(),
            maximum: queue.limits.stated_maximum.clone(),
            running: self.units.resources(&queue.running()),
            held: self.units.resources(&queue.held.all),
            held_idle: self.units.resources(&queue.held.idle),
            held_idle_mb_s: queue.held.idle_mb_s(now),
            waiting_jobs: queue.jobs - queue.started_jobs,
            running_jobs: queue.started_jobs,
            containers: queue.containers,
            spark_gangs: queue.settings.spark_gangs.unwrap_or(false),
            growth: queue.settings.growth.unwrap_or(true),
            max_running_jobs: queue.max_running_jobs,
            settings: queue.settings.clone(),
        }
    }

    pub fn node(&self, node: NodeId) -> Option<NodeStatus> {
        let (node, tenants) = (self.nodes.get(node)?, self.tenants.on(node));
        let status = |job, held: Room, idle: Room| HoldStatus {
            job,
            held: self.units.resources(&held),
            idle: self.units.resources(&idle),
        };
        let hold =
            node.hold.iter().map(|hold| status(self.job_of(hold.ask).id, hold.need, hold.idle));
        let (mut holds, mut running, mut containers): (Vec<_>, _, _) =
            (hold.collect(), Room::ZERO, 0);
        for (id, tenant) in tenants {
            let cost = self.cost_of(id);
            match tenant.state {
                Tenancy::Placeholder => holds.push(status(self.jobs[tenant.job].id, cost, cost)),
                _ => (running, containers) = (running + cost, containers + 1),
            }
        }
        Some(NodeStatus { running: self.units.resources(&running), containers, holds })
    }

    /// The most of each resource that one container could have, by the known nodes and, given a
    /// job, by its queue. `None` while no node is known.
    pub fn largest_container(&self, job: Option<JobId>) -> Option<Resources> {
        let models = self.nodes.pools.iter().flat_map(|(_, pool)| pool.models.keys().copied());
        let largest = models.reduce(|most, model| most.most(&model))?.least(&self.known);
        let Some(slot) = job.and_then(|job| self.slot(job).ok()) else {
            return Some(self.units.resources(&largest));
        };
        let leaf = self.jobs[slot].queue;
        let ceilings = self.queues.lineage(leaf).map(|id| self.queues[id].limits.ceiling);
        let largest = self.units.resources(&ceilings.fold(largest, |room, it| room.least(&it)));
        Some(capped(largest, &self.queues[leaf].settings.max_container.clone().unwrap_or_default()))
    }

    /// Whether the user is an administrator of the job's queue.
    pub fn administers(&self, user: &str, groups: &[String], job: JobId) -> bool {
        let settings = self.slot(job).map(|slot| &self.queues[self.jobs[slot].queue].settings);
        settings
            .is_ok_and(|it| it.administrators.as_ref().is_some_and(|it| it.allows(user, groups)))
    }
}
