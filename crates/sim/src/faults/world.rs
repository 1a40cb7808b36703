//! The clock, the network and the manager's loop, which plays a script to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use creel_control::{Cause, Cluster, Effect, Settings, Write};
use creel_core::{NodeId, QueueConfig};
use creel_types::node::{Exit, Stop};
use creel_types::{ContainerId, JobId, Span, Time};
use fastrand::Rng;

use super::agent::{Agent, Message};
use super::clocks::ManagerClock;
use super::flows::Flows;
use super::loans::{LoanTally, Loans};
use super::master::Master;
use super::runs::Runs;
use super::script::{Action, HEALED, Plan, Script, one_in};
use super::store::Store;
use super::{Broken, Checked, Invariant, Tally, require};

/// Far longer than any script's jobs take, one after another.
const HORIZON: Time = Time(4 * 3_600_000);
/// Far more than any script needs for every five nodes, so that going round in circles is found quickly.
const MOST_STEPS: u64 = 4000;
const STEPS_AT_ONE_MOMENT: u32 = 1000;
const HOST_STREAM: u64 = 0x5eed_c10c_0000_0000;

pub enum Happening<'a> {
    Action(&'a Action),
    Heal,
    /// The agent connects, unless it is being kept away.
    Connect(usize),
    /// Lost if the link it was sent on has broken since.
    Arrival {
        node: usize,
        link: u32,
        message: Message,
    },
    Exit {
        node: usize,
        container: ContainerId,
        exit: Exit,
    },
    /// Its work is done, unless it has ended sooner.
    Done {
        node: usize,
        container: ContainerId,
    },
    TimeIsUp {
        node: usize,
        container: ContainerId,
    },
    Swell {
        node: usize,
        container: ContainerId,
    },
    Reading {
        node: usize,
        container: ContainerId,
    },
    SupervisorCrashes(usize),
    /// A node's wall clock is set, or else the manager's.
    ClockSteps(Option<usize>),
    MasterWakes(JobId),
}

pub struct World<'a> {
    pub script: &'a Script,
    pub rng: Rng,
    /// For clocks, versions and supervisors, so that they leave the other draws as they are.
    pub host_rng: Rng,
    /// In cluster time, which is the manager's.
    pub now: Time,
    pub runs: Runs,
    pub loans: Loans,
    pub flows: Flows,
    clock: ManagerClock,
    /// The containers that ran through an overrated outage. Starts that were promised on their
    /// time limits are late by as much.
    mistimed: Vec<ContainerId>,
    pub cluster: Cluster,
    pub queues: QueueConfig,
    pub agents: Vec<Agent>,
    pub masters: BTreeMap<JobId, Master>,
    /// The jobs whose submission was acknowledged.
    pub plans: BTreeMap<JobId, &'a Plan>,
    /// The copies that really ran to their end.
    pub copies_done: BTreeSet<(JobId, u32)>,
    pub promises: BTreeMap<JobId, Time>,
    pub tally: Tally,
    ids: BTreeMap<usize, JobId>,
    store: Store,
    future: BTreeMap<(Time, u64), Happening<'a>>,
    planned: u64,
    digest: DefaultHasher,
}

impl<'a> World<'a> {
    pub fn new(script: &'a Script) -> Self {
        let cluster =
            Cluster::new(Settings::default(), script.policy.clone(), script.queues.clone());
        let mut host_rng = Rng::with_seed(script.seed ^ HOST_STREAM);
        let mut world = Self {
            runs: Runs::default(),
            loans: Loans::default(),
            flows: Flows::default(),
            clock: ManagerClock::new(&mut host_rng),
            mistimed: Vec::new(),
            script,
            rng: Rng::with_seed(!script.seed),
            now: Time(0),
            cluster: cluster.expect("generated queues are valid"),
            queues: script.queues.clone(),
            agents: script.nodes.iter().map(|node| Agent::new(&mut host_rng, node)).collect(),
            host_rng,
            masters: BTreeMap::new(),
            plans: BTreeMap::new(),
            copies_done: BTreeSet::new(),
            promises: BTreeMap::new(),
            tally: Tally::default(),
            ids: BTreeMap::new(),
            store: Store::default(),
            future: BTreeMap::new(),
            planned: 0,
            digest: DefaultHasher::new(),
        };
        (0..script.nodes.len()).for_each(|node| world.plan(Time(0), Happening::Connect(node)));
        script.actions.iter().for_each(|(at, action)| world.plan(*at, Happening::Action(action)));
        world.plan(HEALED, Happening::Heal);
        world.plan_host_faults();
        world
    }

    /// Clocks step in calm scripts too, since that must harm no job.
    fn plan_host_faults(&mut self) {
        for _ in 0..self.host_rng.u32(1..=4) {
            let rng = &mut self.host_rng;
            let (at, node) = (Time(rng.u64(..HEALED.0 / 2)), rng.usize(..self.agents.len()));
            let fault = match self.script.is_lossy && one_in(rng, 4) {
                true => Happening::SupervisorCrashes(node),
                false => Happening::ClockSteps(rng.bool().then_some(node)),
            };
            self.plan(at, fault);
        }
    }

    pub fn real(&self) -> Time {
        self.clock.real(self.now)
    }

    pub fn plan(&mut self, at: Time, happening: Happening<'a>) {
        self.planned += 1;
        self.future.insert((at, self.planned), happening);
    }

    /// Whether one more thing goes wrong with a message.
    pub fn is_unlucky(&mut self) -> bool {
        self.script.is_lossy && self.now < HEALED && self.rng.u32(..10) == 0
    }

    /// Also gives a digest of everything that the manager did.
    pub fn run(mut self) -> Checked<(Tally, LoanTally, u64)> {
        while self.now <= HEALED || self.cluster.jobs().any(|job| !job.is_settled()) {
            let planned = self.future.first_key_value().map(|((at, _), _)| *at);
            let next = planned.into_iter().chain(self.cluster.next_deadline()).min();
            let is_hopeful = |next: &Time| {
                *next <= HORIZON
                    && self.tally.steps < MOST_STEPS * self.agents.len().div_ceil(5) as u64
            };
            let Some(next) = next.filter(is_hopeful) else { break };
            self.now = self.now.max(next);
            if let Some(entry) = self.future.first_entry().filter(|it| it.key().0 <= self.now) {
                let happening = entry.remove();
                if !self.handle(happening)? {
                    continue;
                }
            }
            self.step()?;
            self.check_waiting_jobs()?;
            if !self.mistimed.is_empty() {
                self.promises.clear();
                self.mistimed.retain(|&id| has_running_limit(&self.cluster, id));
            }
        }
        self.check_ending()?;
        Ok((self.tally, self.loans.tally, self.digest.finish()))
    }

    /// Returns whether the manager heard of it.
    fn handle(&mut self, happening: Happening<'a>) -> Checked<bool> {
        let is_heard =
            matches!(happening, Happening::Action(_) | Happening::Heal | Happening::Connect(_));
        match happening {
            Happening::Action(action) => self.act(action)?,
            Happening::Heal => self.heal(),
            Happening::Connect(node) => self.connect(node),
            Happening::Arrival { node, link, message } => return self.deliver(node, link, message),
            Happening::MasterWakes(job) => return self.wake_master(job),
            Happening::Exit { node, container, exit } => self.exit(node, container, exit, None),
            Happening::Done { node, container } => self.finish(node, container)?,
            Happening::TimeIsUp { node, container } => {
                self.terminate(node, container, Settings::default().stop_grace, Stop::TimeLimit)
            }
            Happening::Swell { node, container } => self.swell(node, container)?,
            Happening::Reading { node, container } => self.take_reading(node, container),
            Happening::SupervisorCrashes(node) => self.crash_supervisor(node),
            Happening::ClockSteps(node) => {
                let clock = node.map_or(&mut self.clock.wall, |node| &mut self.agents[node].clock);
                clock.step(&mut self.host_rng)
            }
        }
        Ok(is_heard)
    }

    /// As the manager does: writes first, then effects, until nothing more is due.
    pub fn step(&mut self) -> Checked {
        for _ in 0..STEPS_AT_ONE_MOMENT {
            let outbox = self.cluster.step(self.now);
            self.tally.steps += 1;
            for write in outbox.writes {
                if let Write::Container(it) = &write {
                    self.loans.note(self.now, it);
                    if it.end.as_ref().is_some_and(|end| end.cause == Cause::TimeLimit) {
                        self.runs.timed_out(
                            &self.plans[&it.id.job].submission,
                            it.id,
                            self.real(),
                        )?;
                    }
                }
                self.store.write(write);
            }
            let sizing = self.cluster.take_sizing();
            sizing.writes.into_iter().for_each(|write| self.store.write_sizing(write));
            for (node, container, reserved) in sizing.lowered {
                self.send(self.agent_of(node), Message::Lower(container, reserved));
            }
            for effect in outbox.effects {
                let (node, container) = addressee(&effect);
                (self.now, node, container, std::mem::discriminant(&effect)).hash(&mut self.digest);
                self.order(self.agent_of(node), effect)?;
            }
            outbox.changed.into_iter().for_each(|job| self.tell_master(job));
            self.check_books()?;
            if self.cluster.next_deadline().is_none_or(|deadline| deadline > self.now) {
                return Ok(());
            }
        }
        require(false, Invariant::Liveness, || "the manager never comes to rest".into())
    }

    fn agent_of(&self, node: NodeId) -> usize {
        let name = &self.cluster.node(node).record.info.name;
        self.script
            .nodes
            .iter()
            .position(|it| it.name == *name)
            .expect("only the script's nodes join")
    }

    fn order(&mut self, node: usize, effect: Effect) -> Checked {
        self.flows.check_effect(&effect)?;
        let granted = match &effect {
            Effect::Launch { terms, .. } | Effect::Reserve { terms, .. } => {
                self.cluster.container(terms.container)
            }
            _ => None,
        };
        let loan = granted.map(|it| self.loans.check_grant(&self.plans[&it.id.job].submission, it));
        let loan = loan.transpose()?.flatten();
        let limit = addressee(&effect).1.and_then(|id| self.cluster.time_limit(self.now, id));
        match &effect {
            Effect::Launch { terms, .. } if self.agents[node].is_extended => {
                self.runs.granted(terms.container, self.real())
            }
            Effect::Stop { container, .. } => self.runs.stopped(*container),
            _ => {}
        }
        self.send(node, Message::Effect(effect, limit, loan));
        Ok(())
    }

    /// Moves cluster time on while no real time passes.
    fn overrate_outage(&mut self, by: Span) {
        self.now = self.now + by;
        let future = std::mem::take(&mut self.future).into_iter();
        self.future = future.map(|((at, order), what)| ((at + by, order), what)).collect();
        self.masters.values_mut().for_each(|master| master.postpone(by));
        for agent in &mut self.agents {
            (agent.away_until, agent.last_arrival) =
                (agent.away_until + by, agent.last_arrival + by);
            self.mistimed.extend(agent.running.keys().filter(|_| by > Span::seconds(1)));
        }
    }

    fn act(&mut self, action: &'a Action) -> Checked {
        let (now, id) = (self.now, |job| self.ids.get(job).copied().unwrap_or(JobId(0)));
        match action {
            Action::Submit(job, plan) => return self.submit(*job, plan),
            Action::Kill(job) => self.cluster.kill(now, id(job), "Killed.".into()),
            Action::Move(job, queue) => _ = self.cluster.move_job(now, id(job), queue.to_string()),
            Action::Prioritize(job, priority) => {
                _ = self.cluster.set_priority(now, id(job), *priority)
            }
            Action::Pause(job, is_paused) => self.set_paused(id(job), *is_paused),
            Action::Blacklist { job, node } => self.blacklist(id(job), Some(*node)),
            Action::Disconnect { node, span, reboots } => self.disconnect(*node, *span, *reboots),
            Action::Drain { node, within } => {
                let node = self.cluster.find_node(&self.script.nodes[*node].name);
                node.into_iter().for_each(|node| self.cluster.drain(now, node, *within));
            }
            Action::CrashContainer { node, out_of_memory } => {
                self.crash_container(*node, *out_of_memory)
            }
            Action::RestartManager => self.restart_manager()?,
            Action::Reload(queues) => {
                if self.cluster.reload_queues(now, (**queues).clone()).is_ok() {
                    self.queues = (**queues).clone();
                }
            }
        }
        self.tally.faults += 1;
        // The scheduler owns up to the other ways in which a promise can be lost.
        match action {
            Action::Move(job, _) => _ = self.ids.get(job).map(|job| self.promises.remove(job)),
            Action::RestartManager => self.promises.clear(),
            _ => {}
        }
        Ok(())
    }

    fn submit(&mut self, job: usize, plan: &'a Plan) -> Checked {
        let id = self.cluster.new_job_id();
        require(!self.plans.contains_key(&id), Invariant::Durability, || {
            format!("job id {id} came twice")
        })?;
        let known =
            |jobs: &[usize]| jobs.iter().filter_map(|it| self.ids.get(it).copied()).collect();
        let mut submission = plan.submission.clone();
        submission.flow.after = known(&plan.steps.after);
        submission.flow.after_any = known(&plan.steps.after_any);
        if self.cluster.submit(self.now, id, submission.clone()).is_ok() {
            self.flows.submitted(id, submission.flow);
            self.ids.insert(job, id);
            self.plans.insert(id, plan);
            self.tally.jobs += 1;
        }
        Ok(())
    }

    fn restart_manager(&mut self) -> Checked {
        let outage = self.clock.fail_over(self.now, &mut self.host_rng);
        self.overrate_outage(outage);
        self.runs.manager_restarted();
        let (policy, queues) = (self.script.policy.clone(), self.queues.clone());
        let restored =
            Cluster::restore(self.now, Settings::default(), policy, queues, self.store.read());
        self.cluster =
            restored.map_err(|refused| Broken(Invariant::Durability, refused.message))?;
        self.cluster.recall_sizing(Some(self.store.read_sizing()));
        for node in 0..self.agents.len() {
            let span = Span(self.rng.u64(..3000));
            self.break_link(node, span);
        }
        self.masters
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|job| self.tell_master(job));
        Ok(())
    }

    fn set_paused(&mut self, id: JobId, is_paused: bool) {
        if self.cluster.set_paused(self.now, id, is_paused).is_ok() {
            _ = if is_paused {
                self.flows.paused.insert(id)
            } else {
                self.flows.paused.remove(&id)
            };
            self.promises.remove(&id);
        }
    }

    fn heal(&mut self) {
        self.flows.paused.clone().into_iter().for_each(|id| self.set_paused(id, false));
        for node in 0..self.agents.len() {
            self.agents[node].away_until = self.now;
            self.connect(node);
            self.agents[node].id.into_iter().for_each(|id| self.cluster.resume(self.now, id));
        }
        self.masters
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| self.blacklist(it, None));
    }
}

/// Whether the container still runs, or the attempt that shares its time limit. A new manager knows
/// of no workers until their nodes are back.
fn has_running_limit(cluster: &Cluster, id: ContainerId) -> bool {
    let Some(job) = cluster.job(id.job) else { return false };
    let submission = &job.record.submission;
    let is_shared = submission.gang || !submission.work.is_native();
    let mut running = job.containers().filter(|it| it.end.is_none());
    is_shared && job.record.outcome.is_none() && job.record.attempt == id.attempt
        || running.any(|it| it.id == id || is_shared && it.id.attempt == id.attempt)
}

fn addressee(effect: &Effect) -> (NodeId, Option<ContainerId>) {
    match effect {
        Effect::Launch { node, terms, .. } | Effect::Reserve { node, terms } => {
            (*node, Some(terms.container))
        }
        Effect::Stop { node, container, .. }
        | Effect::Retime { node, container }
        | Effect::Acknowledge { node, container } => (*node, Some(*container)),
        Effect::CleanUp { node, .. } => (*node, None),
    }
}
