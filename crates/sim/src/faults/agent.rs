//! A node as the manager sees it: it runs what it is told to, over a link that is ordered, slow,
//! and loses whatever is on it when it breaks.

use std::collections::BTreeMap;

use creel_control::{Effect, Terms};
use creel_core::NodeId;
use creel_types::node::{Exit, ExitReport, MemoryKind, RunningContainer};
use creel_types::{ContainerId, Mebibytes, Span, Time};

use super::world::{Happening, World};
use super::{Checked, Invariant, require};

const LONGEST_DELAY: Span = Span(200);
const LONGEST_EXIT: Span = Span(800);

#[derive(Clone)]
pub enum Message {
    Effect(Effect),
    Started(ContainerId),
    Exited(Box<ExitReport>),
}

#[derive(Default)]
pub struct Agent {
    /// Present while its link is up.
    pub id: Option<NodeId>,
    pub away_until: Time,
    pub reserved: BTreeMap<ContainerId, Terms>,
    /// With its index, if it is a native copy.
    pub running: BTreeMap<ContainerId, (RunningContainer, Option<u32>)>,
    /// Until they are acknowledged.
    exited: BTreeMap<ContainerId, ExitReport>,
    link: u32,
    last_arrival: Time,
}

impl World<'_> {
    pub fn send(&mut self, node: usize, message: Message) {
        let is_repeated = !matches!(message, Message::Effect(_)) && self.is_unlucky();
        let agent = &mut self.agents[node];
        agent.last_arrival =
            agent.last_arrival.max(self.now + Span(self.rng.u64(..LONGEST_DELAY.0)));
        let (at, link) = (agent.last_arrival, agent.link);
        if agent.id.is_some() {
            for message in std::iter::repeat_n(message, 1 + usize::from(is_repeated)) {
                self.plan(at, Happening::Arrival { node, link, message });
            }
        }
    }

    /// Returns whether it was for the manager.
    pub fn deliver(&mut self, node: usize, link: u32, message: Message) -> Checked<bool> {
        let Some(id) = self.agents[node].id.filter(|_| self.agents[node].link == link) else {
            return Ok(false);
        };
        match message {
            Message::Started(container) => self.cluster.container_started(self.now, container),
            Message::Exited(report) => {
                self.cluster.container_exited(self.now, id, *report);
                return Ok(true);
            }
            Message::Effect(Effect::Launch { terms, copy, .. }) => {
                self.launch(node, terms, copy)?
            }
            Message::Effect(Effect::Reserve { terms, .. }) => {
                self.agents[node].reserved.insert(terms.container, terms);
            }
            Message::Effect(Effect::Stop { container, grace, .. }) => {
                self.stop(node, container, grace)
            }
            Message::Effect(Effect::Acknowledge { container, .. }) => {
                _ = self.agents[node].exited.remove(&container)
            }
            Message::Effect(Effect::CleanUp { .. }) => {}
        }
        Ok(false)
    }

    pub fn launch(&mut self, node: usize, terms: Terms, copy: Option<u32>) -> Checked {
        let (agent, container) = (&mut self.agents[node], terms.container);
        if agent.running.contains_key(&container) || agent.exited.contains_key(&container) {
            return Ok(());
        }
        let is_worker = agent.reserved.remove(&container).is_some();
        let resources = (*terms.resources).clone();
        let process =
            RunningContainer { id: container, resources, started: self.now, has_output: false };
        agent.running.insert(container, (process, copy));
        let used: Mebibytes = agent.running.values().map(|(it, _)| it.resources.memory).sum();
        let capacity = self.script.nodes[node].capacity.memory;
        require(used <= capacity, Invariant::Books, || {
            format!("n{node} really runs {used} in {capacity}")
        })?;
        self.tally.containers += 1;
        self.send(node, Message::Started(container));
        if is_worker || copy.is_some() {
            let at = self.now + self.plans[&container.job].run_time;
            self.plan(at, Happening::Exit { node, container, exit: Exit::Code(0) });
        } else {
            self.start_master(container.job, container.attempt, Some((node, container)));
        }
        Ok(())
    }

    fn stop(&mut self, node: usize, container: ContainerId, grace: Span) {
        let agent = &mut self.agents[node];
        if !agent.running.contains_key(&container) {
            agent.reserved.remove(&container);
            let never = ExitReport::new(container, self.now, Exit::NeverStarted);
            let report = agent.exited.entry(container).or_insert(never).clone();
            self.send(node, Message::Exited(report.into()));
        } else if grace == Span::ZERO {
            self.exit(node, container, Exit::Signal(9), None);
        } else {
            let at = self.now + Span(self.rng.u64(..LONGEST_EXIT.0));
            self.plan(at, Happening::Exit { node, container, exit: Exit::Signal(15) });
        }
    }

    pub fn exit(
        &mut self,
        node: usize,
        container: ContainerId,
        exit: Exit,
        out_of_memory: Option<MemoryKind>,
    ) {
        let Some((_, copy)) = self.agents[node].running.remove(&container) else { return };
        self.copies_done
            .extend(copy.filter(|_| exit == Exit::Code(0)).map(|it| (container.job, it)));
        let report = ExitReport { out_of_memory, ..ExitReport::new(container, self.now, exit) };
        self.agents[node].exited.insert(container, report.clone());
        self.send(node, Message::Exited(report.into()));
    }

    pub fn crash_container(&mut self, node: usize, out_of_memory: bool) {
        let running: Vec<_> = self.agents[node].running.keys().copied().collect();
        if let Some(container) = self.rng.choice(running) {
            self.exit(node, container, Exit::Signal(9), out_of_memory.then_some(MemoryKind::Heap));
        }
    }

    pub fn disconnect(&mut self, node: usize, span: Span, reboots: bool) {
        self.agents[node]
            .id
            .into_iter()
            .for_each(|id| self.cluster.node_disconnected(self.now, id));
        self.break_link(node, span);
        if reboots {
            self.agents[node].running.clear();
        }
    }

    pub fn break_link(&mut self, node: usize, span: Span) {
        let agent = &mut self.agents[node];
        (agent.id, agent.link) = (None, agent.link + 1);
        agent.reserved.clear();
        agent.away_until = agent.away_until.max(self.now + span);
        self.plan(self.now + span, Happening::Connect(node));
    }

    pub fn connect(&mut self, node: usize) {
        let agent = &mut self.agents[node];
        if agent.id.is_none() && agent.away_until <= self.now {
            let running = agent.running.values().map(|(process, _)| process.clone()).collect();
            let (info, exited) =
                (self.script.nodes[node].clone(), agent.exited.values().cloned().collect());
            agent.id = self.cluster.node_joined(self.now, info, running, exited).ok();
        }
    }
}
