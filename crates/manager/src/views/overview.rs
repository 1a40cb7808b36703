//! One pass over the nodes and one over the jobs, for the overview and the metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creel_api::{self as api, JobLabel, MemorySplit, NodeGroup};
use creel_control::{Job, Node};
use creel_core::NodeId;
use creel_types::{JobId, JobState, Millicores, Span};

use super::{View, memory_split, node_state};
use crate::site::access::Viewer;

const RUNNING_SHOWN: usize = 30;
/// An explanation looks at every node.
const EXPLAINED: usize = 12;
const MOST_GROUPS: usize = 200;
const FAILURE_IS_NEWS_FOR: Span = Span::hours(1);

#[derive(Default)]
pub struct NodeSummary {
    pub states: BTreeMap<String, u32>,
    pub memory: MemorySplit,
    pub cpu: Millicores,
    pub granted_cpu: Millicores,
    pub map: Vec<NodeGroup>,
    pub holders: BTreeSet<JobId>,
}

#[derive(Default)]
pub struct JobSummary<'a> {
    pub states: BTreeMap<JobState, u32>,
    pub running: Vec<&'a Job>,
    /// For all of their room, or for the rest of it.
    pub waiting: Vec<&'a Job>,
    /// Live jobs, each with the code of its most important finding.
    pub troubled: Vec<(&'a Job, String)>,
    pub failed_lately: Vec<&'a Job>,
}

/// The `count` jobs with the least keys, in order.
fn first_by<K: Ord>(jobs: &[&Job], count: usize, key: impl Fn(&Job) -> K) -> Vec<JobId> {
    let mut keyed: Vec<_> = jobs.iter().map(|job| (key(job), job.record.id)).collect();
    if keyed.len() > count {
        keyed.select_nth_unstable(count);
        keyed.truncate(count);
    }
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, id)| id).collect()
}

/// `node2` comes before `node10`.
pub fn nodes_by_name(view: View<'_>) -> Vec<(NodeId, &Node)> {
    let mut nodes: Vec<_> = view.cluster.nodes().collect();
    nodes.sort_by_cached_key(|&(_, node)| {
        let name = node.record.info.name.as_str();
        (name.trim_end_matches(|it: char| it.is_ascii_digit()), name.len(), name)
    });
    nodes
}

impl NodeSummary {
    pub fn of(view: View) -> Self {
        let (nodes, mut summary) = (nodes_by_name(view), NodeSummary::default());
        for neighbours in nodes.chunks(nodes.len().div_ceil(MOST_GROUPS).max(1)) {
            let name = |index: usize| neighbours[index].1.record.info.name.clone();
            let mut group = NodeGroup {
                first: name(0),
                last: name(neighbours.len() - 1),
                ..NodeGroup::default()
            };
            for &(id, node) in neighbours {
                let Some(status) = view.cluster.scheduler().node(id) else { continue };
                *group.nodes.entry(node_state(&node.condition()).into()).or_default() += 1;
                group.memory += memory_split(node, &status);
                summary.cpu += node.record.info.capacity.cpu;
                summary.granted_cpu += status.running.cpu;
                summary.holders.extend(status.holds.iter().map(|hold| hold.job));
                group.held_for = group.held_for.or_else(|| label(view, status.holds.first()?.job));
            }
            summary.memory += group.memory;
            for (state, count) in &group.nodes {
                *summary.states.entry(state.clone()).or_default() += count;
            }
            summary.map.push(group);
        }
        summary
    }
}

pub fn label(view: View, id: JobId) -> Option<JobLabel> {
    let name = view.cluster.job(id)?.record.submission.name.clone();
    Some(JobLabel { id: view.job_name(id), name })
}

/// It is live with a warning or worse, or has failed lately.
pub fn is_in_trouble(view: View, job: &Job) -> bool {
    match &job.record.outcome {
        Some(end) => end.state == JobState::Failed && view.now - end.at < FAILURE_IS_NEWS_FOR,
        None => view.cluster.trouble(view.now, job).is_some(),
    }
}

impl<'a> JobSummary<'a> {
    pub fn of(view: View<'a>) -> Self {
        let now = view.now;
        let states = JobState::ALL.map(|state| (state, 0)).into();
        let mut summary = JobSummary { states, ..JobSummary::default() };
        for job in view.cluster.jobs().rev() {
            let (record, state) = (&job.record, job.record.state());
            *summary.states.entry(state).or_default() += 1;
            if record.outcome.is_some() {
                summary.failed_lately.extend(is_in_trouble(view, job).then_some(job));
                continue;
            }
            summary.running.extend((state == JobState::Running).then_some(job));
            summary.waiting.extend(view.is_waiting(job).then_some(job));
            summary.troubled.extend(view.cluster.trouble(now, job).map(|code| (job, code)));
        }
        summary
    }

    fn largest(&self, count: usize) -> Vec<JobId> {
        first_by(&self.running, count, |job| Reverse(job.reading().granted))
    }

    fn next_in_line(&self, count: usize, holders: &BTreeSet<JobId>) -> Vec<JobId> {
        first_by(&self.waiting, count, |job| {
            Reverse((holders.contains(&job.record.id), job.record.submission.priority))
        })
    }
}

pub fn overview(view: View, viewer: &Viewer) -> api::Overview {
    let (nodes, jobs) = (NodeSummary::of(view), JobSummary::of(view));
    let explained = |id| {
        Some(api::Explained { job: view.job_view_of(id).ok()?, why: view.why_of(viewer, id).ok()? })
    };
    let shortlist = |total, first: Vec<JobId>| api::Shortlist {
        total,
        first: first.into_iter().filter_map(explained).collect(),
    };
    let troubled = jobs.troubled.iter().map(|(job, _)| job).chain(&jobs.failed_lately);
    let largest = jobs.largest(RUNNING_SHOWN).into_iter();
    api::Overview {
        at_ms: view.wall(view.now),
        memory: nodes.memory,
        millicores: nodes.cpu,
        granted_millicores: nodes.granted_cpu,
        nodes: nodes.states,
        map: nodes.map,
        running: largest.filter_map(|id| view.job_view_of(id).ok()).collect(),
        waiting: shortlist(jobs.waiting.len(), jobs.next_in_line(EXPLAINED, &nodes.holders)),
        trouble: shortlist(
            jobs.troubled.len() + jobs.failed_lately.len(),
            troubled.map(|job| job.record.id).take(EXPLAINED).collect(),
        ),
        jobs: jobs.states,
    }
}
