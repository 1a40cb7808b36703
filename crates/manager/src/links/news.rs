//! What a node has to tell the cluster, kept small: much of it may wait for the engine at once.

use creel_api::link::FromAgent;
use creel_control::Cluster;
use creel_core::NodeId;
use creel_types::node::{Course, Exit, ExitReport, Usage};
use creel_types::{ContainerId, Finding, JobId, Mebibytes, Time};

pub enum News {
    Fetching(ContainerId),
    Started(ContainerId),
    Output(ContainerId),
    /// Both at once, since a stock node does not tell them apart.
    Running(ContainerId),
    Exited(Box<ExitReport>),
    Finished(Box<(ExitReport, Course)>),
    /// With output, and with nothing else to report. Most exits on stock nodes are such.
    Succeeded(ContainerId),
    Usage(Vec<(ContainerId, Usage)>),
    Finding(ContainerId, Box<Finding>),
    Health(Option<String>),
    Pulling(JobId, Option<(Mebibytes, Mebibytes)>),
    Images(Vec<String>),
    Executor(ContainerId, u32),
}

impl News {
    pub fn of(message: FromAgent) -> Option<Self> {
        Some(match message {
            FromAgent::Started { container, .. } => Self::Started(container),
            FromAgent::Output(container) => Self::Output(container),
            FromAgent::Exited(report) => Self::Exited(report.into()),
            FromAgent::Usage(readings) if !readings.is_empty() => Self::Usage(readings),
            FromAgent::Finding { container, finding } => Self::Finding(container, finding.into()),
            FromAgent::Health(problem) => Self::Health(problem),
            FromAgent::Usage(_) | FromAgent::Hello(_) | FromAgent::Logs { .. } => return None,
        })
    }

    pub fn tell(self, cluster: &mut Cluster, now: Time, node: NodeId) {
        match self {
            Self::Fetching(container) => cluster.container_fetching(container),
            Self::Started(container) => cluster.container_started(now, container),
            Self::Output(container) => cluster.container_wrote(container),
            Self::Running(container) => {
                cluster.container_started(now, container);
                cluster.container_wrote(container)
            }
            Self::Exited(report) => cluster.container_exited(now, node, *report),
            Self::Finished(end) => cluster.container_finished(now, node, end.0, end.1),
            Self::Succeeded(container) => {
                let report = ExitReport::new(container, now, Exit::Code(0));
                cluster.container_exited(now, node, ExitReport { has_output: true, ..report })
            }
            Self::Usage(readings) => cluster.usage_reported(now, node, readings),
            Self::Finding(container, finding) => cluster.container_finding(container, *finding),
            Self::Health(problem) => cluster.node_health(now, node, problem),
            Self::Pulling(job, progress) => cluster.images_mut().note_pull(job, node, progress),
            Self::Executor(container, number) => cluster.container_is_executor(container, number),
            Self::Images(references) => cluster.images_mut().note_kept(node, references),
        }
    }
}
