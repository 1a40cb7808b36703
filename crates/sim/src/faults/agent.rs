//! A node as the manager sees it: it runs what it is told to, by clocks of its own, over a link
//! that is ordered, slow, and loses whatever is on it when it breaks.

use std::collections::BTreeMap;

use creel_control::{Effect, Terms};
use creel_core::NodeId;
use creel_types::node::{
    Absence, Course, Exit, ExitReport, MemoryKind, NodeInfo, RunningContainer, Stop, TimeLimit,
    Usage, capability,
};
use creel_types::sizing::{Loan, Occupant};
use creel_types::{ContainerId, Mebibytes, Span, Time};
use fastrand::Rng;

use super::clocks::Clock;
use super::script::{HEALED, one_in};
use super::world::{Happening, World};
use super::{Checked, Invariant, require};

const LONGEST_DELAY: Span = Span(200);
const LONGEST_EXIT: Span = Span(800);
/// One launch in this many kills the supervisor, between starting the process and saying so.
const FATAL_LAUNCHES: u32 = 100;

#[derive(Clone)]
pub enum Message {
    Effect(Effect, Option<TimeLimit>, Option<Loan>),
    Lower(ContainerId, Mebibytes),
    Usage(ContainerId, Box<Usage>),
    Started(ContainerId),
    Exited(Box<(ExitReport, Course)>),
}

pub struct Agent {
    /// Present while its link is up.
    pub id: Option<NodeId>,
    pub away_until: Time,
    pub last_arrival: Time,
    pub clock: Clock,
    /// If not, it is of the first release: it reports no courses and keeps no time limits.
    pub is_extended: bool,
    pub reserved: BTreeMap<ContainerId, (Terms, Option<Loan>)>,
    pub running: BTreeMap<ContainerId, Process>,
    /// In real time.
    deadlines: BTreeMap<ContainerId, Time>,
    /// Until they are acknowledged.
    exited: BTreeMap<ContainerId, (ExitReport, Course)>,
    has_rebooted: bool,
    link: u32,
}

pub struct Process {
    container: RunningContainer,
    /// Its index, if it is a native copy.
    copy: Option<u32>,
    /// In real time.
    began: Time,
    pub stop: Option<Stop>,
    pub loan: Option<Loan>,
    /// It never falls.
    pub used: Mebibytes,
}

impl Process {
    pub fn request(&self) -> Mebibytes {
        self.container.resources.memory
    }

    pub fn reserved(&self) -> Mebibytes {
        self.loan.map_or(self.request(), |loan| loan.reserved)
    }

    pub fn usage(&self) -> Usage {
        Usage { memory: self.used, peak_memory: self.used, ..Usage::default() }
    }

    pub fn occupant(&self, real: Time) -> Occupant<ContainerId> {
        Occupant { id: self.container.id, used: self.used, ran: real - self.began, loan: self.loan }
    }
}

impl Agent {
    pub fn new(rng: &mut Rng, node: &NodeInfo) -> Self {
        Self {
            id: None,
            away_until: Time(0),
            last_arrival: Time(0),
            clock: Clock::new(rng),
            is_extended: !one_in(rng, 4) || node.capabilities.contains(capability::RIGHT_SIZE),
            reserved: BTreeMap::new(),
            running: BTreeMap::new(),
            deadlines: BTreeMap::new(),
            exited: BTreeMap::new(),
            has_rebooted: false,
            link: 0,
        }
    }

    fn course(&self, process: &Process, real: Time) -> Course {
        let deadline = self.deadlines.get(&process.container.id);
        Course {
            may_have_run: true,
            ran: Some(self.clock.measure(real - process.began)),
            left: deadline.map(|&deadline| self.clock.measure(deadline - real)),
            stop: process.stop,
            loan: process.loan,
            heap: None,
        }
    }
}

impl World<'_> {
    pub fn send(&mut self, node: usize, message: Message) {
        let is_repeated =
            !matches!(message, Message::Effect(..) | Message::Lower(..)) && self.is_unlucky();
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
            Message::Exited(end) => {
                match self.agents[node].is_extended {
                    true => self.cluster.container_finished(self.now, id, end.0, end.1),
                    false => self.cluster.container_exited(self.now, id, end.0),
                }
                return Ok(true);
            }
            Message::Usage(container, usage) => {
                self.report_usage(id, container, *usage);
                return Ok(true);
            }
            Message::Lower(container, reserved) => self.lower(node, container, reserved)?,
            Message::Effect(Effect::Launch { terms, copy, .. }, limit, loan) => {
                self.keep_limit(node, terms.container, limit);
                self.launch(node, terms, copy, loan)?
            }
            Message::Effect(Effect::Reserve { terms, .. }, limit, loan) => {
                self.keep_limit(node, terms.container, limit);
                self.agents[node].reserved.insert(terms.container, (terms, loan));
            }
            Message::Effect(Effect::Stop { container, grace, .. }, ..) => {
                self.stop(node, container, grace)
            }
            Message::Effect(Effect::Acknowledge { container, .. }, ..) => {
                _ = self.agents[node].exited.remove(&container)
            }
            Message::Effect(Effect::CleanUp { .. } | Effect::Retime { .. }, ..) => {}
        }
        Ok(false)
    }

    /// A reservation that rises may take room that a promise counted on.
    fn report_usage(&mut self, node: NodeId, container: ContainerId, usage: Usage) {
        let has_risen =
            self.cluster.container(container).is_some_and(|it| usage.memory > it.reserved());
        let holds = self.cluster.scheduler().node(node).into_iter().flat_map(|it| it.holds);
        holds.filter(|_| has_risen).for_each(|hold| _ = self.promises.remove(&hold.job));
        self.cluster.usage_reported(self.now, node, vec![(container, usage)]);
    }

    fn keep_limit(&mut self, node: usize, container: ContainerId, limit: Option<TimeLimit>) {
        let (real, agent) = (self.real(), &mut self.agents[node]);
        if let Some(limit) = limit.filter(|_| agent.is_extended) {
            agent.deadlines.entry(container).or_insert(real + agent.clock.wait(limit.left));
        }
    }

    pub fn launch(
        &mut self,
        node: usize,
        terms: Terms,
        copy: Option<u32>,
        loan: Option<Loan>,
    ) -> Checked {
        let (real, agent, container) = (self.real(), &mut self.agents[node], terms.container);
        if agent.running.contains_key(&container) || agent.exited.contains_key(&container) {
            return Ok(());
        }
        let is_worker = agent.reserved.remove(&container).is_some();
        let (resources, started) = ((*terms.resources).clone(), agent.clock.wall(real));
        let running = RunningContainer { id: container, resources, started, has_output: false };
        let process = Process {
            container: running,
            copy,
            began: real,
            stop: None,
            loan,
            used: Mebibytes::ZERO,
        };
        agent.running.insert(container, process);
        let used: Mebibytes = agent.running.values().map(Process::reserved).sum();
        let (capacity, deadline) =
            (self.script.nodes[node].capacity.memory, agent.deadlines.get(&container).copied());
        require(used <= capacity, Invariant::Books, || {
            format!("n{node} really runs {used} in {capacity}")
        })?;
        self.tally.containers += 1;
        let plan = self.plans[&container.job];
        copy.map(|index| self.runs.launched(&plan.submission, container, index)).transpose()?;
        if self.script.is_lossy && self.now < HEALED && one_in(&mut self.host_rng, FATAL_LAUNCHES) {
            self.crash_supervisor(node);
            return Ok(());
        }
        self.send(node, Message::Started(container));
        if is_worker || copy.is_some() {
            self.plan(self.now + plan.run_time, Happening::Done { node, container });
        } else {
            self.start_master(container.job, container.attempt, Some((node, container)));
        }
        if let Some(deadline) = deadline {
            self.plan(self.now + (deadline - real), Happening::TimeIsUp { node, container });
        }
        self.plan_use(node, container)
    }

    fn stop(&mut self, node: usize, container: ContainerId, grace: Span) {
        let (real, agent) = (self.real(), &mut self.agents[node]);
        if agent.running.contains_key(&container) {
            return self.terminate(node, container, grace, Stop::Asked);
        }
        agent.reserved.remove(&container);
        let never = ExitReport::new(container, agent.clock.wall(real), Exit::NeverStarted);
        let end = agent.exited.entry(container).or_insert((never, Course::default())).clone();
        self.send(node, Message::Exited(end.into()));
    }

    /// Some programs answer TERM by exiting with 0, their work undone.
    pub fn terminate(&mut self, node: usize, container: ContainerId, grace: Span, why: Stop) {
        let Some(process) = self.agents[node].running.get_mut(&container) else { return };
        process.stop.get_or_insert(why);
        if grace == Span::ZERO {
            return self.exit(node, container, Exit::Signal(9), None);
        }
        let exit = if one_in(&mut self.host_rng, 3) { Exit::Code(0) } else { Exit::Signal(15) };
        let rng = if why == Stop::Asked { &mut self.rng } else { &mut self.host_rng };
        let at = self.now + Span(rng.u64(..LONGEST_EXIT.0));
        self.plan(at, Happening::Exit { node, container, exit });
    }

    /// The container has done all its work.
    pub fn finish(&mut self, node: usize, container: ContainerId) -> Checked {
        let agent = &self.agents[node];
        let Some(process) = agent.running.get(&container) else { return Ok(()) };
        if agent.is_extended {
            let job = &self.plans[&container.job].submission;
            self.runs.ran(job, container, self.real() - process.began)?;
        }
        self.copies_done.extend(process.copy.map(|index| (container.job, index)));
        self.exit(node, container, Exit::Code(0), None);
        Ok(())
    }

    pub fn exit(
        &mut self,
        node: usize,
        container: ContainerId,
        exit: Exit,
        out_of_memory: Option<MemoryKind>,
    ) {
        let (real, agent) = (self.real(), &mut self.agents[node]);
        let Some(process) = agent.running.remove(&container) else { return };
        let report = ExitReport {
            out_of_memory,
            usage: process.usage(),
            // As a supervisor says of all that its predecessor left.
            has_output: exit == Exit::NodeFault,
            ..ExitReport::new(container, agent.clock.wall(real), exit)
        };
        let end = (report, agent.course(&process, real));
        agent.exited.insert(container, end.clone());
        self.send(node, Message::Exited(end.into()));
    }

    pub fn crash_container(&mut self, node: usize, out_of_memory: bool) {
        let running: Vec<_> = self.agents[node].running.keys().copied().collect();
        if let Some(container) = self.rng.choice(running) {
            self.exit(node, container, Exit::Signal(9), out_of_memory.then_some(MemoryKind::Heap));
        }
    }

    pub fn crash_supervisor(&mut self, node: usize) {
        self.tally.faults += 1;
        for container in Vec::from_iter(self.agents[node].running.keys().copied()) {
            self.exit(node, container, Exit::NodeFault, None);
        }
    }

    pub fn disconnect(&mut self, node: usize, span: Span, reboots: bool) {
        self.agents[node]
            .id
            .into_iter()
            .for_each(|id| self.cluster.node_disconnected(self.now, id));
        self.break_link(node, span);
        let agent = &mut self.agents[node];
        match (reboots, agent.is_extended) {
            (false, _) => {}
            // The power fails, and takes the journal's starts with it.
            (true, true) => (agent.running, agent.has_rebooted) = (BTreeMap::new(), true),
            // Without its journal, such a node can promise nothing.
            (true, false) => self.crash_supervisor(node),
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
        let (real, agent) = (self.real(), &mut self.agents[node]);
        if agent.id.is_some() || agent.away_until > self.now {
            return;
        }
        let running = agent.running.values().map(|process| process.container.clone()).collect();
        let exited = agent.exited.values().map(|(report, _)| report.clone()).collect();
        let live = agent.running.iter().map(|(&id, process)| (id, agent.course(process, real)));
        let ended = agent.exited.iter().map(|(&id, &(_, course))| (id, course));
        let absence = Absence {
            courses: live.chain(ended).filter(|_| agent.is_extended).collect(),
            has_rebooted: agent.has_rebooted,
            last_job: None,
            ..Absence::default()
        };
        let info = self.script.nodes[node].clone();
        agent.id = self.cluster.node_returned(self.now, info, running, exited, absence).ok();
        agent.has_rebooted = false;
    }
}
