//! A job: what is stored about it, and what is rebuilt after a restart.

mod flow;
mod register;
mod roster;
mod submission;

use creel_types::{ContainerId, Finding, JobId, JobState, Mebibytes, Sample, Severity, Time};
pub use flow::{Doom, Flow, Hook, Key, Part, Standing, Tally};
use serde::{Deserialize, Serialize};
pub use submission::{Submission, Work, Workers};

pub(crate) use self::register::Register;
pub(crate) use self::roster::Roster;
use crate::master::Master;
use crate::native::Copies;
use crate::node_set::NodeSet;
use crate::sizing::{Account, Savings};
use crate::stalls::Waits;
use crate::usage::Gauge;
use crate::{Cause, Container, Growth, Role};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    /// With `queue` as a full path, and `gang` and `growth` as the queue decided.
    pub submission: Submission,
    pub submitted: Time,
    pub started: Option<Time>,
    pub attempt: u32,
    pub attempt_started: Option<Time>,
    /// Attempts that count against the job. Requeues and preemptions do not.
    pub failed_attempts: u32,
    /// Set once this attempt's master has registered.
    pub endpoint: Option<Endpoint>,
    /// Its state is `Running` while a client-mode driver outlives its application.
    pub outcome: Option<Outcome>,
    pub meters: Meters,
    pub growth: Vec<Growth>,
    /// One of each code.
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "flow::is_default")]
    pub standing: Standing,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub port: i32,
    pub tracking_url: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub at: Time,
    pub state: JobState,
    /// Stable and kebab-case.
    pub reason: String,
    pub message: String,
    pub remedy: String,
    pub exit_code: Option<i32>,
    /// The master said so itself. YARN calls such a job finished even if it failed.
    pub from_master: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meters {
    pub granted_mb_ms: u64,
    pub used_mb_ms: u64,
    pub millicore_ms: u64,
    pub held_idle_mb_s: u64,
    /// The most that any one container used.
    pub peak_container: Mebibytes,
}

#[derive(Clone)]
pub struct Job {
    pub record: JobRecord,
    /// Live and ended ones, until the job settles.
    pub(crate) containers: Roster,
    pub(crate) live_containers: u32,
    /// Some of its ended workers may be in the store alone.
    pub(crate) may_have_shed: bool,
    /// Ended and stored, but kept in memory while the job is short.
    pub(crate) stored_workers: Vec<ContainerId>,
    /// Containers that have written something, numbered in the order they first did.
    pub(crate) with_output: Vec<(u64, ContainerId)>,
    outputs: u64,
    /// A timer is set for its grants that have yet to be launched.
    pub(crate) awaits_launches: bool,
    /// An attempt, and when its time is up by the word of a node that kept it through an outage.
    pub(crate) deadline_by_node: Option<(u32, Time)>,
    pub(crate) last_container: u32,
    pub(crate) nodes_used: NodeSet,
    pub(crate) gauge: Gauge,
    pub(crate) copies: Copies,
    /// The jobs that wait for this one, and how many this one waits for.
    pub(crate) dependents: Vec<JobId>,
    pub(crate) steps_left: u32,
    pub(crate) master: Option<Box<Master>>,
    pub(crate) waits: Waits,
    /// Once right-sizing has anything to note of it.
    pub(crate) account: Option<Box<Account>>,
    /// When its driver's watcher counts as gone, unless it is heard from.
    pub(crate) watcher_deadline: Time,
}

impl Outcome {
    pub const NO_FINAL_STATUS: &str = "no-final-status";

    pub(crate) fn new(
        at: Time,
        state: JobState,
        reason: &str,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        let (message, remedy) = (message.into(), remedy.into());
        Self {
            at,
            state,
            reason: reason.into(),
            message,
            remedy,
            exit_code: None,
            from_master: false,
        }
    }
}

impl JobRecord {
    pub fn state(&self) -> JobState {
        match (&self.outcome, self.attempt_started) {
            (Some(outcome), _) => outcome.state,
            (None, Some(_)) => JobState::Running,
            (None, None) => JobState::Waiting,
        }
    }

    pub fn finished(&self) -> Option<Time> {
        self.outcome.as_ref().filter(|outcome| outcome.state.has_ended()).map(|outcome| outcome.at)
    }

    pub fn queue(&self) -> &str {
        self.submission.queue.as_deref().unwrap_or_default()
    }

    /// Its most important warning or critical finding.
    pub fn trouble(&self) -> Option<&Finding> {
        self.findings.iter().filter(|it| it.severity < Severity::Info).min_by_key(|it| it.severity)
    }

    /// The first finding of a code is the one nearest the cause, so it stays.
    pub(crate) fn add_finding(&mut self, finding: Finding) {
        if !self.has_finding(&finding.code) {
            self.findings.push(finding);
        }
    }

    pub(crate) fn replace_finding(&mut self, finding: Finding) {
        match self.findings.iter_mut().find(|known| known.code == finding.code) {
            Some(known) => *known = finding,
            None => self.findings.push(finding),
        }
    }
}

impl Job {
    pub(crate) fn new(record: JobRecord) -> Self {
        Self {
            record,
            containers: Roster::default(),
            live_containers: 0,
            may_have_shed: false,
            stored_workers: Vec::new(),
            with_output: Vec::new(),
            outputs: 0,
            awaits_launches: false,
            deadline_by_node: None,
            last_container: 0,
            nodes_used: NodeSet::default(),
            gauge: Gauge::default(),
            copies: Copies::default(),
            dependents: Vec::new(),
            steps_left: 0,
            master: None,
            waits: Waits::default(),
            account: None,
            watcher_deadline: Time::default(),
        }
    }

    /// It has ended and its containers are gone.
    pub fn is_settled(&self) -> bool {
        self.record.state().has_ended() && self.live_containers == 0
    }

    /// Whether [`containers`](Self::containers) gives them all. The store has the others.
    pub fn has_all_containers(&self) -> bool {
        !self.is_settled() && !self.may_have_shed
    }

    /// Those in memory: none once the job has settled.
    pub fn containers(&self) -> impl DoubleEndedIterator<Item = &Container> + Clone {
        self.containers.iter()
    }

    pub fn live_containers(&self) -> u32 {
        self.live_containers
    }

    /// How many jobs it still waits for.
    pub fn steps_left(&self) -> u32 {
        self.steps_left
    }

    pub(crate) fn note_output(&mut self, container: ContainerId) {
        self.with_output.push((self.outputs, container));
        self.outputs += 1;
    }

    /// How many of its containers have written something.
    pub fn outputs(&self) -> u64 {
        self.outputs
    }

    /// Those in memory that began to write after the first `count` did.
    pub fn with_output_after(&self, count: u64) -> impl Iterator<Item = &Container> {
        let later = &self.with_output[self.with_output.partition_point(|it| it.0 < count)..];
        later.iter().filter_map(|&(_, id)| self.containers.get(id))
    }

    /// The sums over its containers now.
    pub fn reading(&self) -> Sample {
        self.gauge.now
    }

    pub fn timeline(&self) -> &[Sample] {
        &self.gauge.timeline.samples
    }

    /// What its live containers have requested and not reserved.
    pub fn lent(&self) -> Mebibytes {
        self.account.as_ref().map(|account| account.lent()).unwrap_or_default()
    }

    pub fn savings(&self, now: Time) -> Savings {
        self.account.as_ref().map(|account| account.savings(now)).unwrap_or_default()
    }

    pub(crate) fn account(&mut self) -> &mut Account {
        self.account.get_or_insert_default()
    }

    /// From 0 to 1, as its master last said.
    pub fn progress(&self) -> f32 {
        self.master.as_ref().map_or(0.0, |master| master.progress)
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Container> {
        self.containers().filter(|container| container.end.is_none())
    }

    /// Whether the container's end still matters to how the job goes on.
    pub(crate) fn depends_on(&self, container: ContainerId) -> bool {
        self.record.outcome.is_none()
            && (container.attempt == self.record.attempt
                || self.containers.get(container).is_some_and(|it| self.has_inherited(it)))
    }

    /// Workers that earlier attempts left running for this one.
    pub fn inherited_workers(&self) -> impl Iterator<Item = &Container> {
        self.live().filter(|it| self.has_inherited(it))
    }

    fn has_inherited(&self, container: &Container) -> bool {
        container.role == Role::Worker
            && container.id.attempt < self.record.attempt
            && container.stopping.as_ref().is_none_or(|it| it.cause != Cause::Restarted)
    }
}
