//! The books in the HTTP API's terms, whether they are the engine's own or a snapshot.

pub mod flows;
pub mod nodes;
pub mod overview;
pub mod sizing;

use creel_api::{self as api, MemorySplit};
use creel_control::{Cluster, Container, Flow, Job, Node, NodeCondition, Refused, Why};
use creel_core::{NodeId, NodeStatus, QueueStatus};
use creel_types::node::capability;
use creel_types::{JobId, Mebibytes, Sample, Time};

use crate::site::access::Viewer;
use crate::site::{Site, no_such_job};

const ALL_CAPABILITIES: [&str; 4] =
    [capability::NATIVE, capability::GROWTH, capability::WATCHDOG, capability::SHUFFLE];

pub const NODE_STATES: [&str; 6] =
    ["ready", "draining", "drained", "unhealthy", "disconnected", "lost"];

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub site: &'a Site,
    pub now: Time,
}

impl<'a> View<'a> {
    pub fn job(self, id: JobId) -> Result<&'a Job, Refused> {
        self.cluster.job(id).ok_or_else(|| no_such_job(&id.to_string()))
    }

    /// Whether the viewer may kill the job and change it.
    pub fn may_manage(self, viewer: &Viewer, job: &Job) -> bool {
        viewer.is_admin
            || viewer.user == job.record.submission.user
            || self.cluster.scheduler().administers(&viewer.user, &viewer.groups, job.record.id)
            || (job.record.is_out_of_line() && self.administers(viewer, job.record.queue()))
            || self.site.acls.lets_modify(viewer, job.record.id)
    }

    fn administers(self, viewer: &Viewer, queue: &str) -> bool {
        let queue = self.cluster.scheduler().queue(self.now, queue);
        let administrators = queue.and_then(|queue| queue.settings.administrators);
        administrators.is_some_and(|it| it.allows(&viewer.user, &viewer.groups))
    }

    /// A job whose user's rights the viewer may use. Managing a queue does not give those.
    pub fn own_job(self, viewer: &Viewer, id: JobId) -> Result<&'a Job, Refused> {
        self.job_if(id, |job| viewer.is_admin || viewer.user == job.record.submission.user)
    }

    /// Whether the viewer may have a job wait for all that the flow names.
    pub fn check_steps(self, viewer: &Viewer, flow: &Flow) -> Result<(), Refused> {
        flow.steps().try_for_each(|step| self.job_to_change(viewer, step).map(drop))
    }

    /// Whether the viewer may read what the job wrote.
    pub fn may_read(self, viewer: &Viewer, job: &Job) -> bool {
        self.may_manage(viewer, job) || self.site.acls.lets_view(viewer, job.record.id)
    }

    pub fn rights(self, viewer: &Viewer, job: &Job) -> api::Rights {
        let own = self.own_job(viewer, job.record.id).is_ok();
        api::Rights { read: self.may_read(viewer, job), manage: self.may_manage(viewer, job), own }
    }

    /// A job that the viewer may read.
    pub fn job_of(self, viewer: &Viewer, id: JobId) -> Result<&'a Job, Refused> {
        self.job_if(id, |job| self.may_read(viewer, job))
    }

    /// A job that the viewer may manage.
    pub fn job_to_change(self, viewer: &Viewer, id: JobId) -> Result<&'a Job, Refused> {
        self.job_if(id, |job| self.may_manage(viewer, job))
    }

    fn job_if(self, id: JobId, is_allowed: impl Fn(&Job) -> bool) -> Result<&'a Job, Refused> {
        let job = self.job(id)?;
        let owner = &job.record.submission.user;
        is_allowed(job).then_some(job).ok_or_else(|| {
            let message =
                format!("job {id} is {owner}'s; only its owner or an administrator may do that");
            Refused::new("forbidden", message)
        })
    }

    /// Explaining a wait looks at every node, so that is for a snapshot.
    pub fn is_waiting(self, job: &Job) -> bool {
        let wants_more = || {
            self.cluster.scheduler().job(self.now, job.record.id).is_some_and(|it| it.wanted > 0)
        };
        job.record.outcome.is_none() && (job.record.attempt_started.is_none() || wants_more())
    }

    pub fn why(self, viewer: &Viewer, job: &Job) -> Why {
        let tell = if self.may_read(viewer, job) { Cluster::why } else { Cluster::public_why };
        tell(self.cluster, self.now, job.record.id).unwrap_or_default()
    }

    pub fn wall(self, moment: Time) -> Time {
        self.site.clock.wall(moment)
    }

    /// A YARN job goes by the id that its own client prints.
    pub fn job_name(self, id: JobId) -> String {
        match self.cluster.job(id) {
            Some(job) if !job.record.submission.work.is_native() => {
                self.site.id.application_name(id)
            }
            _ => id.to_string(),
        }
    }

    pub fn job_view(self, job: &Job) -> api::Job {
        let now = self.now;
        let (record, meters) = (&job.record, job.meters(now));
        let submission = &record.submission;
        let status = record
            .outcome
            .is_none()
            .then(|| self.cluster.scheduler().job(now, record.id))
            .flatten();
        let members = submission.work.members();
        let books = |part: fn(&creel_core::JobStatus) -> &creel_types::Resources| {
            status.as_ref().map(part).cloned().unwrap_or_default()
        };
        api::Job {
            id: self.job_name(record.id),
            application_id: self.site.id.application_name(record.id),
            name: submission.name.clone(),
            user: submission.user.clone(),
            queue: record.queue().into(),
            kind: submission.work.kind().into(),
            state: record.state(),
            submitted_ms: self.wall(record.submitted),
            started_ms: record.started.map(|at| self.wall(at)),
            finished_ms: record.finished().map(|at| self.wall(at)),
            resources: members.map(|(_, size)| size.clone()).unwrap_or_default(),
            copies: members.map_or(0, |(count, _)| count),
            gang: submission.gang,
            priority: submission.priority,
            time_limit_ms: submission.time_limit,
            attempt: record.attempt,
            containers: job.live_containers(),
            wanted: status.as_ref().map_or(0, |status| status.wanted),
            running: books(|status| &status.running),
            held: books(|status| &status.held),
            held_idle: books(|status| &status.held_idle),
            used_mb: job.reading().used,
            peak_container_mb: meters.peak_container,
            granted_mb_s: meters.granted_mb_ms / 1000,
            used_mb_s: meters.used_mb_ms / 1000,
            held_idle_mb_s: status
                .as_ref()
                .map_or(meters.held_idle_mb_s, |status| status.held_idle_mb_s),
            exit_code: record.outcome.as_ref().and_then(|outcome| outcome.exit_code),
            trouble: self.cluster.trouble(now, job),
            tracking_url: record
                .endpoint
                .as_ref()
                .and_then(|endpoint| endpoint.tracking_url.clone()),
        }
    }

    pub fn job_view_of(self, id: JobId) -> Result<api::Job, Refused> {
        Ok(self.job_view(self.job(id)?))
    }

    pub fn why_of(self, viewer: &Viewer, id: JobId) -> Result<api::Why, Refused> {
        Ok(self.why_view(self.why(viewer, self.job(id)?)))
    }

    pub fn why_view(self, why: Why) -> api::Why {
        api::Why {
            reason: why.reason,
            message: why.message,
            remedy: why.remedy,
            expected_start_ms: why.expected_start.map(|estimate| self.wall(estimate.at)),
            expected_start_basis: why.expected_start.map(|estimate| estimate.basis.code().into()),
            blocked_by: why.blocked_by.into_iter().map(|job| self.job_name(job)).collect(),
            refusals: why
                .refusals
                .into_iter()
                .map(|(refusal, nodes)| (refusal.to_string(), nodes))
                .collect(),
            findings: why.findings,
        }
    }

    pub fn container_view(self, container: &Container) -> api::Container {
        let end = container.end.as_deref();
        api::Container {
            id: container.id,
            role: container.role.to_string(),
            node: container.node.to_string(),
            resources: container.resources.as_ref().clone(),
            granted_ms: self.wall(container.granted),
            started_ms: container.started.map(|at| self.wall(at)),
            finished_ms: end.map(|end| self.wall(end.at)),
            exit_code: end.and_then(|end| end.exit_code),
            end: end.map(|end| end.cause.to_string()),
            usage: container.usage.as_deref().cloned(),
            has_output: container.has_output,
        }
    }

    pub fn timeline(self, samples: &[Sample]) -> Vec<Sample> {
        samples.iter().map(|&sample| Sample { at: self.wall(sample.at), ..sample }).collect()
    }

    pub fn node_view(self, id: NodeId) -> api::Node {
        let node = self.cluster.node(id);
        let info = node.record.info.clone();
        let status = self.cluster.scheduler().node(id).expect("the scheduler knows every node");
        let problem = match node.condition() {
            NodeCondition::Ready | NodeCondition::Draining | NodeCondition::Drained => None,
            NodeCondition::Unhealthy(problem) => Some(problem),
            NodeCondition::Disconnected => {
                Some("its agent is not connected; its containers may still run".into())
            }
            NodeCondition::Lost => {
                Some("its agent stayed away; start it, or use `creel nodes forget`".into())
            }
        };
        let hold = |hold: creel_core::HoldStatus| api::Hold {
            job: self.job_name(hold.job),
            held: hold.held,
            idle: hold.idle,
        };
        api::Node {
            lacks: ALL_CAPABILITIES
                .iter()
                .chain(node.has(capability::NATIVE).then_some(&capability::RIGHT_SIZE))
                .filter(|name| !node.has(name))
                .map(|&name| name.into())
                .collect(),
            name: info.name,
            host: info.host,
            rack: info.rack,
            labels: info.labels,
            state: node_state(&node.condition()).into(),
            memory: memory_split(node, &status),
            problem,
            capacity: info.capacity,
            running: status.running,
            used_mb: node.used,
            containers: status.containers,
            holds: status.holds.into_iter().map(hold).collect(),
            enforcement: info.enforcement,
            capabilities: info.capabilities,
        }
    }
}

pub fn node_state(condition: &NodeCondition) -> &'static str {
    match condition {
        NodeCondition::Ready => "ready",
        NodeCondition::Draining => "draining",
        NodeCondition::Drained => "drained",
        NodeCondition::Unhealthy(_) => "unhealthy",
        NodeCondition::Disconnected => "disconnected",
        NodeCondition::Lost => "lost",
    }
}

pub fn memory_split(node: &Node, status: &NodeStatus) -> MemorySplit {
    let granted = status.running.memory;
    let empty = node.record.info.capacity.memory.saturating_sub(granted);
    let used = node.used.min(granted);
    let held = status.holds.iter().map(|hold| hold.idle.memory).sum::<Mebibytes>().min(empty);
    let free = if node.condition() == NodeCondition::Ready { empty - held } else { Mebibytes(0) };
    MemorySplit {
        used_mb: used,
        unused_mb: granted - used,
        held_mb: held,
        free_mb: free,
        unavailable_mb: empty - held - free,
    }
}

pub fn queue(status: QueueStatus) -> api::Queue {
    api::Queue {
        path: status.path,
        is_leaf: status.is_leaf,
        stopped: status.stopped,
        guarantee: status.guarantee,
        maximum: status.maximum,
        running: status.running,
        held: status.held,
        held_idle: status.held_idle,
        held_idle_mb_s: status.held_idle_mb_s,
        waiting_jobs: status.waiting_jobs,
        running_jobs: status.running_jobs,
        containers: status.containers,
    }
}
