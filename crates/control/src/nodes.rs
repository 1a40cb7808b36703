//! Nodes: joining, draining, and being lost.

use std::sync::Arc;

use creel_core::{Event, NodeId, NodeSpec, NodeState};
use creel_types::node::{Absence, ExitReport, NodeInfo, RunningContainer, capability};
use creel_types::{ContainerId, JobId, Mebibytes, Resources, Span, Time};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::cluster::Timer;
use crate::container::in_order;
use crate::words::{check_word, check_words};
use crate::*;

const FAULTS_BEFORE_SET_ASIDE: u32 = 3;
const SET_ASIDE_FOR: Span = Span::minutes(2);
const MOST_LABELS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub info: NodeInfo,
    pub draining: bool,
    pub drain_deadline: Option<Time>,
}

#[derive(Clone)]
pub struct Node {
    pub record: NodeRecord,
    /// What its containers really use.
    pub used: Mebibytes,
    pub(crate) name: Arc<str>,
    pub(crate) containers: FxHashSet<ContainerId>,
    link: Link,
    /// In its agent's words.
    problem: Option<String>,
    faults_in_a_row: u32,
    set_aside_until: Option<Time>,
    jobs_to_clean_up: Vec<JobId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Link {
    Up,
    Down {
        since: Time,
    },
    Lost,
    /// Kept only because ids are never given twice.
    Forgotten,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeCondition {
    Ready,
    Draining,
    Drained,
    Unhealthy(String),
    /// Its containers are taken to be still running.
    Disconnected,
    Lost,
}

impl Node {
    pub fn condition(&self) -> NodeCondition {
        match (self.link, &self.problem) {
            (Link::Lost | Link::Forgotten, _) => NodeCondition::Lost,
            (Link::Down { .. }, _) => NodeCondition::Disconnected,
            _ if self.record.draining && self.containers.is_empty() => NodeCondition::Drained,
            _ if self.record.draining => NodeCondition::Draining,
            (_, Some(problem)) => NodeCondition::Unhealthy(problem.clone()),
            _ if self.set_aside_until.is_some() => NodeCondition::Unhealthy(format!(
                "{} launches in a row failed on it, so it is set aside for {SET_ASIDE_FOR}",
                self.faults_in_a_row
            )),
            _ => NodeCondition::Ready,
        }
    }

    pub(crate) fn away_since(&self) -> Option<Time> {
        if let Link::Down { since } = self.link { Some(since) } else { None }
    }

    pub fn has(&self, capability: &str) -> bool {
        self.record.info.capabilities.contains(capability)
    }

    /// In the order of their ids.
    pub fn containers(&self) -> impl Iterator<Item = ContainerId> + use<> {
        in_order(&self.containers).into_iter()
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.link == Link::Up
    }

    fn spec(&self) -> NodeSpec {
        let NodeInfo { name, host, rack, mut labels, capacity, .. } = self.record.info.clone();
        labels.remove(NodeSpec::RUNS_IMAGES);
        labels.extend(self.has(capability::IMAGES).then(|| NodeSpec::RUNS_IMAGES.into()));
        NodeSpec { name, host, rack, labels, capacity, runs_native: self.has(capability::NATIVE) }
    }
}

impl Cluster {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).map(NodeId).zip(&self.nodes).filter(|(_, node)| node.link != Link::Forgotten)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn find_node(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied().filter(|&id| self.node(id).link != Link::Forgotten)
    }

    pub fn node_of(&self, container: &Container) -> Option<NodeId> {
        container.live.as_ref().map(|live| live.node).or_else(|| self.find_node(&container.node))
    }

    /// As [`node_returned`](Self::node_returned), for a node that reports no durations.
    pub fn node_joined(
        &mut self,
        now: Time,
        info: NodeInfo,
        running: Vec<RunningContainer>,
        exited: Vec<ExitReport>,
    ) -> Result<NodeId, Refused> {
        self.node_returned(now, info, running, exited, Absence::default())
    }

    /// A node opens its link, for the first time or again, and says what it has.
    pub fn node_returned(
        &mut self,
        now: Time,
        info: NodeInfo,
        running: Vec<RunningContainer>,
        exited: Vec<ExitReport>,
        absence: Absence,
    ) -> Result<NodeId, Refused> {
        check_word("a node's name", &info.name)?;
        [&info.host, &info.rack].into_iter().try_for_each(|it| check_word("a host or rack", it))?;
        check_words("label", &info.labels, MOST_LABELS)?;
        let known = self.find_node(&info.name).map(|id| self.node(id).record.clone());
        let record = match known.clone() {
            Some(known) => NodeRecord { info, ..known },
            None => NodeRecord { info, draining: false, drain_deadline: None },
        };
        let id = self.enrol(now, record.clone())?;
        if known.as_ref() != Some(&record) {
            self.outbox.writes.push(Write::Node(Box::new(record)));
        }
        let node = self.node_mut(id);
        node.link = Link::Up;
        node.problem = None;
        for job in std::mem::take(&mut node.jobs_to_clean_up) {
            self.clean_up(id, job);
        }
        self.images.forget_pulls(id);
        self.reconcile(now, id, running, exited, absence);
        self.publish_condition(now, id);
        Ok(id)
    }

    pub fn node_disconnected(&mut self, now: Time, id: NodeId) {
        if self.node(id).link == Link::Up {
            self.await_node(now, id);
        }
    }

    pub fn node_health(&mut self, now: Time, id: NodeId, problem: Option<String>) {
        if self.node(id).problem != problem {
            self.node_mut(id).problem = problem;
            self.publish_condition(now, id);
        }
    }

    /// The node takes no new work. What still runs at the deadline is stopped.
    pub fn drain(&mut self, now: Time, id: NodeId, within: Option<Span>) {
        self.set_draining(now, id, true, within.map(|span| now + span));
    }

    pub fn resume(&mut self, now: Time, id: NodeId) {
        self.node_mut(id).set_aside_until = None;
        self.set_draining(now, id, false, None);
    }

    /// The node is gone for good, so no job should wait for it.
    pub fn forget_node(&mut self, now: Time, id: NodeId) -> Result<(), Refused> {
        let node = self.node(id);
        if node.link == Link::Up {
            return Err(Refused::new(
                "node-connected",
                format!("{} is connected; stop its agent first", node.name),
            ));
        }
        let spec = NodeSpec { capacity: Resources::default(), ..node.spec() };
        self.outbox.writes.push(Write::ForgetNode(spec.name.clone()));
        self.lose(now, id);
        self.node_mut(id).link = Link::Forgotten;
        self.tell_scheduler(now, Event::NodeUpdated { node: id, spec });
        Ok(())
    }

    /// Makes the node known, or updates what is known.
    pub(crate) fn enrol(&mut self, now: Time, record: NodeRecord) -> Result<NodeId, Refused> {
        let name = record.info.name.clone();
        let id = self.node_ids.get(&name).copied().unwrap_or(NodeId(self.nodes.len() as u32));
        let deadline = record.drain_deadline;
        let node = Node {
            record,
            used: Mebibytes::ZERO,
            name: name.as_str().into(),
            containers: FxHashSet::default(),
            link: Link::Down { since: now },
            problem: None,
            faults_in_a_row: 0,
            set_aside_until: None,
            jobs_to_clean_up: Vec::new(),
        };
        self.scheduler.apply(now, Event::NodeUpdated { node: id, spec: node.spec() })?;
        match self.nodes.get_mut(id.0 as usize) {
            Some(known) => known.record = node.record,
            None => self.nodes.push(node),
        }
        self.node_ids.insert(name, id);
        deadline.into_iter().for_each(|due| self.set_timer(due, Timer::Node(id)));
        Ok(id)
    }

    pub(crate) fn await_node(&mut self, now: Time, id: NodeId) {
        self.node_mut(id).link = Link::Down { since: now };
        self.set_timer(now + self.settings.node_timeout, Timer::Node(id));
        self.publish_condition(now, id);
    }

    pub(crate) fn check_node(&mut self, now: Time, id: NodeId) {
        let timeout = self.settings.node_timeout;
        let node = self.node_mut(id);
        if matches!(node.link, Link::Down { since } if since + timeout <= now) {
            return self.lose(now, id);
        }
        let deadline_passed = node.record.drain_deadline.is_some_and(|deadline| deadline <= now);
        if node.set_aside_until.take_if(|until| *until <= now).is_some() {
            self.publish_condition(now, id);
        }
        if deadline_passed {
            self.node(id)
                .containers()
                .for_each(|container| self.stop(container, Cause::NodeDrained));
        }
    }

    fn lose(&mut self, now: Time, id: NodeId) {
        self.node_mut(id).link = Link::Lost;
        self.publish_condition(now, id);
        self.node(id)
            .containers()
            .for_each(|container| self.write_off(now, container, Cause::NodeLost, None));
    }

    /// A node that fails every launch at once would otherwise swallow the whole backlog.
    pub(crate) fn count_launch(&mut self, now: Time, id: NodeId, worked: bool) {
        let node = self.node_mut(id);
        if node.set_aside_until.is_some() {
            return;
        }
        node.faults_in_a_row = if worked { 0 } else { node.faults_in_a_row + 1 };
        if node.faults_in_a_row >= FAULTS_BEFORE_SET_ASIDE {
            node.set_aside_until = Some(now + SET_ASIDE_FOR);
            self.set_timer(now + SET_ASIDE_FOR, Timer::Node(id));
            self.publish_condition(now, id);
        }
    }

    pub(crate) fn clean_up(&mut self, id: NodeId, job: JobId) {
        match self.node(id).link {
            Link::Up => self.outbox.effects.push(Effect::CleanUp { node: id, job }),
            _ => self.node_mut(id).jobs_to_clean_up.push(job),
        }
    }

    fn set_draining(&mut self, now: Time, id: NodeId, draining: bool, deadline: Option<Time>) {
        let record = &mut self.node_mut(id).record;
        (record.draining, record.drain_deadline) = (draining, deadline);
        let record = Box::new(record.clone());
        self.outbox.writes.push(Write::Node(record));
        deadline.into_iter().for_each(|due| self.set_timer(due, Timer::Node(id)));
        self.publish_condition(now, id);
    }

    fn publish_condition(&mut self, now: Time, node: NodeId) {
        let condition = self.node(node).condition();
        self.node_changes.note(node, &condition);
        let lends = self.node(node).has(capability::RIGHT_SIZE);
        self.sizer.note_node(node, condition == NodeCondition::Ready && !lends);
        let state = match condition {
            NodeCondition::Ready => NodeState::Ready,
            NodeCondition::Draining | NodeCondition::Drained => NodeState::Draining,
            NodeCondition::Unhealthy(problem) => NodeState::Unhealthy(problem),
            NodeCondition::Disconnected => {
                NodeState::Unhealthy("its agent is not connected".into())
            }
            NodeCondition::Lost => NodeState::Lost,
        };
        self.tell_scheduler(now, Event::NodeStateChanged { node, state });
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}
