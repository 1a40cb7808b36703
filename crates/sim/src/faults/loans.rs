//! Right-sizing under faults: containers that use little and then swell, nodes that run short, and
//! the rule that only those who opted in pay, and only once.

use std::collections::BTreeMap;

use creel_control::{Cause, Container, NodeCondition, Role, Submission, Work};
use creel_types::node::{Exit, Stop, capability};
use creel_types::sizing::{Loan, victims};
use creel_types::{ContainerId, JobId, Mebibytes, Millicores, Resources, Span, Time};
use fastrand::Rng;
use serde::Serialize;

use super::agent::Message;
use super::script::{Action, HEALED, LEAVES, Plan, Script, one_in, pick};
use super::world::{Happening, World};
use super::{Checked, Invariant, require};

const STREAM: u64 = 0x10a2_5eed_0000_0000;
/// Often enough that a long-lived container's reservation is lowered.
const BETWEEN_READINGS: Span = Span::minutes(1);

/// How much happened, as evidence that the checks had something to check.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LoanTally {
    /// Containers that started with less reserved than requested.
    pub lent: u64,
    pub lowered: u64,
    pub reclaimed: u64,
}

impl std::ops::AddAssign for LoanTally {
    fn add_assign(&mut self, other: Self) {
        self.lent += other.lent;
        self.lowered += other.lowered;
        self.reclaimed += other.reclaimed;
    }
}

#[derive(Default)]
pub struct Loans {
    pub tally: LoanTally,
    /// When the manager heard that a copy, or any of a job's workers, was reclaimed.
    paid: BTreeMap<(JobId, Option<u32>), Time>,
    /// Whether a node that takes work could not lend, at the last look.
    had_unlending: bool,
}

impl Script {
    /// The same nodes and faults, with most nodes lending, most jobs opted in, and sweeps besides.
    pub fn right_sized(mut self) -> Self {
        let rng = &mut Rng::with_seed(self.seed ^ STREAM);
        self.has_swelling = true;
        for node in self.nodes.iter_mut().filter(|_| !one_in(rng, 8)) {
            node.capabilities.insert(capability::RIGHT_SIZE.into());
        }
        for job in 0..rng.usize(1..=3) {
            let submit = Action::Submit(usize::MAX - job, sweep(rng).into());
            self.actions.push((Time(rng.u64(..HEALED.0 / 4)), submit));
        }
        self.actions.sort_by_key(|(at, _)| *at);
        for (_, action) in &mut self.actions {
            if let Action::Submit(_, plan) = action
                && !one_in(rng, 4)
            {
                plan.submission.tags.push(Submission::RIGHT_SIZE_TAG.into());
            }
        }
        self
    }
}

/// Many copies or tasks that memory alone holds back.
fn sweep(rng: &mut Rng) -> Plan {
    let worker = Resources::new(Mebibytes::gib(pick(rng, [2, 3])), Millicores(100));
    let is_long = one_in(rng, 6);
    let workers = if is_long { 2 } else { rng.u32(4..=12) };
    let work = match one_in(rng, 3) {
        true => {
            Work::Yarn { kind: "MAPREDUCE".into(), master: None, max_attempts: None, workers: None }
        }
        false => Work::Native {
            copies: workers,
            resources: worker.clone(),
            retries: rng.u32(..2),
            hosts: Vec::new(),
        },
    };
    let submission = Submission {
        queue: Some(pick(rng, LEAVES).into()),
        ..Submission::new("ann", "sweep", work)
    };
    let run_time = if is_long { Span::minutes(9) } else { Span::seconds(pick(rng, [3, 10])) };
    Plan {
        submission,
        run_time,
        workers,
        worker,
        rounds: 1,
        preferred_host: None,
        steps: Default::default(),
    }
}

impl World<'_> {
    /// For a container that has just started.
    pub fn plan_use(&mut self, node: usize, container: ContainerId) -> Checked {
        if !self.script.has_swelling {
            return Ok(());
        }
        let process = self.agents[node].running.get_mut(&container).expect("it has just started");
        let (request, rng) = (process.request(), &mut self.host_rng);
        self.loans.tally.lent += u64::from(process.reserved() < request);
        process.used = Mebibytes(request.0 / 10);
        if one_in(rng, 3) {
            let at = self.now + Span(rng.u64(..self.plans[&container.job].run_time.0));
            self.plan(at, Happening::Swell { node, container });
        }
        self.plan(self.now + BETWEEN_READINGS, Happening::Reading { node, container });
        self.guard(node)
    }

    /// It uses all that it asked for.
    pub fn swell(&mut self, node: usize, container: ContainerId) -> Checked {
        let Some(process) = self.agents[node].running.get_mut(&container) else { return Ok(()) };
        process.used = process.request();
        self.guard(node)?;
        self.report_use(node, container);
        Ok(())
    }

    pub fn take_reading(&mut self, node: usize, container: ContainerId) {
        if self.report_use(node, container) {
            self.plan(self.now + BETWEEN_READINGS, Happening::Reading { node, container });
        }
    }

    fn report_use(&mut self, node: usize, container: ContainerId) -> bool {
        let usage = self.agents[node].running.get(&container).map(|process| process.usage());
        usage.map(|usage| self.send(node, Message::Usage(container, usage.into()))).is_some()
    }

    pub fn lower(&mut self, node: usize, container: ContainerId, reserved: Mebibytes) -> Checked {
        let process = self.agents[node].running.get_mut(&container);
        if let Some(loan) = process.and_then(|process| process.loan.as_mut()) {
            loan.reserved = reserved;
            self.loans.tally.lowered += 1;
        }
        self.guard(node)
    }

    /// As a supervisor does, whether or not the manager is there.
    fn guard(&mut self, node: usize) -> Checked {
        let (real, capacity) = (self.real(), self.script.nodes[node].capacity.memory);
        let occupants =
            Vec::from_iter(self.agents[node].running.values().map(|it| it.occupant(real)));
        for victim in victims(capacity, &occupants) {
            let job = &self.plans[&victim.job].submission;
            let is_master = self.masters.get(&victim.job).is_some_and(|it| it.lives_in(victim));
            require(has_opted_in(job) && !is_master, Invariant::Durability, || {
                format!("{victim} was stopped for a miss, and had not opted in")
            })?;
            self.loans.tally.reclaimed += 1;
            self.runs.stopped(victim);
            let process = self.agents[node].running.get_mut(&victim).expect("it was just weighed");
            process.stop.get_or_insert(Stop::Reclaimed);
            self.exit(node, victim, Exit::Signal(9), None);
        }
        let used: Mebibytes = self.agents[node].running.values().map(|it| it.used).sum();
        require(used <= capacity, Invariant::Books, || {
            format!("n{node} uses {used} of {capacity}, and has nobody left to stop")
        })
    }

    /// The first node that cannot lend makes right-sized jobs ask anew, for all of their request.
    pub fn excuse_cut_requests(&mut self) {
        let mut ready = self.cluster.nodes().filter(|it| it.1.condition() == NodeCondition::Ready);
        let has_unlending = ready.any(|(_, node)| !node.has(capability::RIGHT_SIZE));
        if !std::mem::replace(&mut self.loans.had_unlending, has_unlending) && has_unlending {
            self.promises.retain(|job, _| !has_opted_in(&self.plans[job].submission));
        }
    }
}

impl Loans {
    /// For each container that the manager stores.
    pub fn note(&mut self, now: Time, container: &Container) {
        if container.end.as_ref().is_some_and(|end| end.cause == Cause::RECLAIMED) {
            self.paid.entry(payer(container)).or_insert(now);
        }
    }

    /// Only what opted in has a loan, and only until it has been stopped once.
    pub fn check_grant(&self, job: &Submission, container: &Container) -> Checked<Option<Loan>> {
        let may_borrow = has_opted_in(job) && container.role != Role::Master;
        require(may_borrow || container.loan().is_none(), Invariant::Durability, || {
            format!("{} is right-sized, and had not opted in", container.id)
        })?;
        let has_paid = self.paid.get(&payer(container)).is_some_and(|&at| at <= container.granted);
        require(!has_paid || container.loan().is_none(), Invariant::Durability, || {
            format!("{} could be stopped a second time for a miss", container.id)
        })?;
        Ok(container.loan())
    }
}

fn has_opted_in(job: &Submission) -> bool {
    job.tags.iter().any(|tag| tag == Submission::RIGHT_SIZE_TAG) && !job.gang
}

fn payer(container: &Container) -> (JobId, Option<u32>) {
    let index = if let Role::Copy(index) = container.role { Some(index) } else { None };
    (container.id.job, index)
}
