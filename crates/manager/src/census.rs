//! One pass over the nodes and one over the jobs, for the overview and the metrics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use creel_api::{JobLabel, MemorySplit, NodeGroup};
use creel_control::{Job, Node, NodeCondition};
use creel_core::{NodeId, NodeStatus};
use creel_types::{JobId, JobState, Mebibytes, Millicores, Span, Time};

use crate::state::State;
use crate::views::node_state;

const MOST_GROUPS: usize = 200;
const FAILURE_IS_NEWS_FOR: Span = Span::hours(1);

#[derive(Default)]
pub struct NodeCensus {
    pub states: BTreeMap<String, u32>,
    pub memory: MemorySplit,
    pub cpu: Millicores,
    pub granted_cpu: Millicores,
    pub map: Vec<NodeGroup>,
    pub holders: BTreeSet<JobId>,
}

#[derive(Default)]
pub struct JobCensus<'a> {
    pub states: BTreeMap<JobState, u32>,
    pub running: Vec<&'a Job>,
    /// For all of their room, or for the rest of it.
    pub waiting: Vec<&'a Job>,
    /// Live jobs, each with the code of its most important finding.
    pub troubled: Vec<(&'a Job, String)>,
    pub failed_lately: Vec<&'a Job>,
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

impl State {
    /// `node2` comes before `node10`.
    pub fn nodes_by_name(&self) -> Vec<(NodeId, &Node)> {
        let mut nodes: Vec<_> = self.cluster.nodes().collect();
        nodes.sort_by_cached_key(|&(_, node)| {
            let name = node.record.info.name.as_str();
            (name.trim_end_matches(|it: char| it.is_ascii_digit()), name.len(), name)
        });
        nodes
    }

    pub fn node_census(&self) -> NodeCensus {
        let (nodes, mut census) = (self.nodes_by_name(), NodeCensus::default());
        for neighbours in nodes.chunks(nodes.len().div_ceil(MOST_GROUPS).max(1)) {
            let name = |index: usize| neighbours[index].1.record.info.name.clone();
            let mut group = NodeGroup {
                first: name(0),
                last: name(neighbours.len() - 1),
                ..NodeGroup::default()
            };
            for &(id, node) in neighbours {
                let Some(status) = self.cluster.scheduler().node(id) else { continue };
                *group.nodes.entry(node_state(&node.condition()).into()).or_default() += 1;
                group.memory += memory_split(node, &status);
                census.cpu += node.record.info.capacity.cpu;
                census.granted_cpu += status.running.cpu;
                census.holders.extend(status.holds.iter().map(|hold| hold.job));
                group.held_for = group.held_for.or_else(|| self.label(status.holds.first()?.job));
            }
            census.memory += group.memory;
            for (state, count) in &group.nodes {
                *census.states.entry(state.clone()).or_default() += count;
            }
            census.map.push(group);
        }
        census
    }

    fn label(&self, id: JobId) -> Option<JobLabel> {
        let name = self.cluster.job(id)?.record.submission.name.clone();
        Some(JobLabel { id: self.job_name(id), name })
    }

    pub fn job_census(&self, now: Time) -> JobCensus<'_> {
        let states = JobState::ALL.map(|state| (state, 0)).into();
        let mut census = JobCensus { states, ..JobCensus::default() };
        for job in self.cluster.jobs().rev() {
            let (record, state) = (&job.record, job.record.state());
            *census.states.entry(state).or_default() += 1;
            if let Some(outcome) = &record.outcome {
                let is_news = state == JobState::Failed && now - outcome.at < FAILURE_IS_NEWS_FOR;
                census.failed_lately.extend(is_news.then_some(job));
                continue;
            }
            let wants_more =
                || self.cluster.scheduler().job(now, record.id).is_some_and(|it| it.wanted > 0);
            census.running.extend((state == JobState::Running).then_some(job));
            census.waiting.extend((state == JobState::Waiting || wants_more()).then_some(job));
            let trouble = record.trouble().map(|finding| finding.code.clone());
            let trouble = trouble.or_else(|| Some(job.idleness(now)?.code));
            census.troubled.extend(trouble.map(|code| (job, code)));
        }
        census
    }
}

impl JobCensus<'_> {
    pub fn largest(&self, count: usize) -> Vec<JobId> {
        first_by(&self.running, count, |job| Reverse(job.reading().granted))
    }

    pub fn next_in_line(&self, count: usize, holders: &BTreeSet<JobId>) -> Vec<JobId> {
        first_by(&self.waiting, count, |job| {
            Reverse((holders.contains(&job.record.id), job.record.submission.priority))
        })
    }
}
