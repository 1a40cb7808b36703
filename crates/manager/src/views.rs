//! The manager's state in the HTTP API's terms.

use creel_api as api;
use creel_control::{Container, Job, NodeCondition, Refused, Why};
use creel_core::{NodeId, QueueStatus};
use creel_types::node::capability;
use creel_types::{JobId, Time};

use crate::census::memory_split;
use crate::state::{State, no_such_job};
use crate::term::Site;

const ALL_CAPABILITIES: [&str; 4] =
    [capability::NATIVE, capability::GROWTH, capability::WATCHDOG, capability::SHUFFLE];

pub const NODE_STATES: [&str; 6] =
    ["ready", "draining", "drained", "unhealthy", "disconnected", "lost"];

impl Site {
    /// Any job answers to its number and to its application id.
    pub fn parse_job(&self, id: &str) -> Result<JobId, Refused> {
        id.parse()
            .ok()
            .map(JobId)
            .or_else(|| self.id.parse_application(id))
            .ok_or_else(|| no_such_job(id))
    }
}

impl State {
    /// A YARN job goes by the id that its own client prints.
    pub fn job_name(&self, id: JobId) -> String {
        match self.cluster.job(id) {
            Some(job) if !job.record.submission.work.is_native() => {
                self.site.id.application_name(id)
            }
            _ => id.to_string(),
        }
    }

    pub fn job_view(&self, now: Time, job: &Job) -> api::Job {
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
            submitted_ms: record.submitted,
            started_ms: record.started,
            finished_ms: record.outcome.as_ref().map(|outcome| outcome.at),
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
            trouble: record.trouble().map(|finding| finding.code.clone()),
            tracking_url: record
                .endpoint
                .as_ref()
                .and_then(|endpoint| endpoint.tracking_url.clone()),
        }
    }

    pub fn view_of(&self, now: Time, id: JobId) -> Result<api::Job, Refused> {
        Ok(self.job_view(now, self.job(id)?))
    }

    pub fn why_of(&self, now: Time, id: JobId) -> Result<api::Why, Refused> {
        self.cluster
            .why(now, id)
            .map(|why| self.why_view(why))
            .ok_or_else(|| no_such_job(&id.to_string()))
    }

    pub fn why_view(&self, why: Why) -> api::Why {
        api::Why {
            reason: why.reason,
            message: why.message,
            remedy: why.remedy,
            expected_start_ms: why.expected_start.map(|estimate| estimate.at),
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

    pub fn node_view(&self, id: NodeId) -> api::Node {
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

pub fn container(container: &Container) -> api::Container {
    let end = container.end.as_deref();
    api::Container {
        id: container.id,
        role: container.role.to_string(),
        node: container.node.to_string(),
        resources: container.resources.as_ref().clone(),
        granted_ms: container.granted,
        started_ms: container.started,
        finished_ms: end.map(|end| end.at),
        exit_code: end.and_then(|end| end.exit_code),
        end: end.map(|end| end.cause.to_string()),
        usage: container.usage.as_deref().cloned(),
        has_output: container.has_output,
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
