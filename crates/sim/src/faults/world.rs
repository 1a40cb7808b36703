//! The clock, the network and the manager's loop, which plays a script to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use creel_control::{Cluster, Effect, Settings};
use creel_core::{NodeId, QueueConfig};
use creel_types::node::Exit;
use creel_types::{ContainerId, JobId, Span, Time};
use fastrand::Rng;

use super::agent::{Agent, Message};
use super::master::Master;
use super::script::{Action, HEALED, Plan, Script};
use super::store::Store;
use super::{Broken, Checked, Invariant, Tally, require};

/// Far longer than any script's jobs take, one after another.
const HORIZON: Time = Time(4 * 3_600_000);
/// Far more than any script needs, so that going round in circles is found quickly.
const MOST_STEPS: u64 = 4000;
const STEPS_AT_ONE_MOMENT: u32 = 1000;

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
    MasterWakes(JobId),
}

pub struct World<'a> {
    pub script: &'a Script,
    pub rng: Rng,
    pub now: Time,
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
        let mut world = Self {
            script,
            rng: Rng::with_seed(!script.seed),
            now: Time(0),
            cluster: cluster.expect("generated queues are valid"),
            queues: script.queues.clone(),
            agents: script.nodes.iter().map(|_| Agent::default()).collect(),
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
        world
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
    pub fn run(mut self) -> Checked<(Tally, u64)> {
        while self.now <= HEALED || self.cluster.jobs().any(|job| !job.is_settled()) {
            let planned = self.future.first_key_value().map(|((at, _), _)| *at);
            let next = planned.into_iter().chain(self.cluster.next_deadline()).min();
            let is_hopeful = |next: &Time| *next <= HORIZON && self.tally.steps < MOST_STEPS;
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
        }
        self.check_ending()?;
        Ok((self.tally, self.digest.finish()))
    }

    /// Returns whether the manager heard of it.
    fn handle(&mut self, happening: Happening<'a>) -> Checked<bool> {
        match happening {
            Happening::Action(action) => self.act(action)?,
            Happening::Heal => self.heal(),
            Happening::Connect(node) => self.connect(node),
            Happening::Arrival { node, link, message } => return self.deliver(node, link, message),
            Happening::Exit { node, container, exit } => {
                self.exit(node, container, exit, None);
                return Ok(false);
            }
            Happening::MasterWakes(job) => return self.wake_master(job),
        }
        Ok(true)
    }

    /// As the manager does: writes first, then effects, until nothing more is due.
    pub fn step(&mut self) -> Checked {
        for _ in 0..STEPS_AT_ONE_MOMENT {
            let outbox = self.cluster.step(self.now);
            self.tally.steps += 1;
            outbox.writes.into_iter().for_each(|write| self.store.write(write));
            for effect in outbox.effects {
                let (node, container) = addressee(&effect);
                (self.now, node, container, std::mem::discriminant(&effect)).hash(&mut self.digest);
                let name = &self.cluster.node(node).record.info.name;
                let agent = self.script.nodes.iter().position(|it| it.name == *name);
                agent
                    .into_iter()
                    .for_each(|agent| self.send(agent, Message::Effect(effect.clone())));
            }
            outbox.changed.into_iter().for_each(|job| self.tell_master(job));
            self.check_books()?;
            if self.cluster.next_deadline().is_none_or(|deadline| deadline > self.now) {
                return Ok(());
            }
        }
        require(false, Invariant::Liveness, || "the manager never comes to rest".into())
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
        if self.cluster.submit(self.now, id, plan.submission.clone()).is_ok() {
            self.ids.insert(job, id);
            self.plans.insert(id, plan);
            self.tally.jobs += 1;
        }
        Ok(())
    }

    fn restart_manager(&mut self) -> Checked {
        let (policy, queues) = (self.script.policy.clone(), self.queues.clone());
        let restored =
            Cluster::restore(self.now, Settings::default(), policy, queues, self.store.read());
        self.cluster =
            restored.map_err(|refused| Broken(Invariant::Durability, refused.message))?;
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

    fn heal(&mut self) {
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

fn addressee(effect: &Effect) -> (NodeId, Option<ContainerId>) {
    match effect {
        Effect::Launch { node, terms, .. } | Effect::Reserve { node, terms } => {
            (*node, Some(terms.container))
        }
        Effect::Stop { node, container, .. } | Effect::Acknowledge { node, container } => {
            (*node, Some(*container))
        }
        Effect::CleanUp { node, .. } => (*node, None),
    }
}
