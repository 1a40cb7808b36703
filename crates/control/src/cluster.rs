//! The state that one thread owns, and the step that turns the scheduler's decisions and the
//! passing of time into effects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use creel_core::{Event, NodeId, Policy, QueueConfig, Rejected, Scheduler};
use creel_types::{ContainerId, JobId, Span, Time};
use rustc_hash::FxHashMap;

use crate::dependencies::Settled;
use crate::images::Images;
use crate::job::Register;
use crate::node_changes::NodeChanges;
use crate::sizing::Sizer;
use crate::{Container, Counters, Job, Node, Outbox, Write};

/// Grants in one step, so that a large job cannot keep other events waiting.
const GRANTS_PER_STEP: usize = 2000;

#[derive(Debug, Clone)]
pub struct Settings {
    /// From a node's link breaking to its containers being given up.
    pub node_timeout: Span,
    /// From a grant to its launch.
    pub launch_timeout: Span,
    /// How long a master may say nothing.
    pub master_timeout: Span,
    /// From TERM to KILL.
    pub stop_grace: Span,
    /// Failed masters of one job, unless it names a number of its own.
    pub master_attempts: u32,
    /// Ended jobs are forgotten beyond this many, or after this long.
    pub history_jobs: usize,
    pub history_age: Span,
    /// Waiting and running together.
    pub jobs_per_user: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_timeout: Span::minutes(1),
            launch_timeout: Span::minutes(2),
            master_timeout: Span::minutes(10),
            stop_grace: Span::seconds(5),
            master_attempts: 4,
            history_jobs: 100_000,
            history_age: Span::hours(30 * 24),
            jobs_per_user: 200_000,
        }
    }
}

/// Why a request changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    /// Stable and kebab-case.
    pub code: &'static str,
    pub message: String,
}

impl Refused {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl From<Rejected> for Refused {
    fn from(rejected: Rejected) -> Self {
        Self::new(rejected.code(), rejected.to_string())
    }
}

/// Timers are never cancelled: each checks, when it fires, whether it still applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Node(NodeId),
    Master(JobId),
    Launches(JobId),
    /// The pause before its next attempt is over.
    Retry(JobId),
    /// A failed copy has waited long enough to run again.
    Backoff(JobId),
    Expiry(JobId),
    /// The watcher of a driver that outlives its application may have gone.
    Watcher(JobId),
    /// A master that has said goodbye has had its time to exit.
    Linger(ContainerId),
    /// For a container from before a restart. The scheduler times the others.
    TimeLimit(ContainerId),
}

/// Tell it what happened through its methods, call [`step`](Self::step), and carry out the
/// [`Outbox`]. Call `step` again at [`next_deadline`](Self::next_deadline).
///
/// A clone is a snapshot that other threads can read. It shares the jobs that run nothing.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) scheduler: Scheduler,
    pub(crate) settings: Settings,
    pub(crate) counters: Counters,
    pub(crate) jobs: Register,
    pub(crate) nodes: Vec<Node>,
    pub(crate) node_ids: FxHashMap<String, NodeId>,
    pub(crate) node_changes: NodeChanges,
    /// Jobs whose containers are all gone, oldest first.
    pub(crate) settled: VecDeque<JobId>,
    pub(crate) settled_steps: Vec<Settled>,
    pub(crate) live_jobs_by_user: BTreeMap<String, usize>,
    pub(crate) sizer: Sizer,
    pub(crate) images: Images,
    /// The job of each driver that is watched, by user and watcher.
    pub(crate) watched_jobs: BTreeMap<(String, String), JobId>,
    pub(crate) stall_limits: BTreeMap<String, Span>,
    pub(crate) stopping: bool,
    pub(crate) outbox: Outbox,
    pub(crate) unsaved_jobs: BTreeSet<JobId>,
    pub(crate) has_unsaved_counters: bool,
    timers: BinaryHeap<Reverse<(Time, Timer)>>,
}

impl Cluster {
    /// A cluster with no past. See also [`restore`](Self::restore).
    pub fn new(settings: Settings, policy: Policy, queues: QueueConfig) -> Result<Self, Refused> {
        Ok(Self {
            scheduler: Scheduler::new(policy, queues)?,
            settings,
            counters: Counters { epoch: 1, ..Counters::default() },
            jobs: Register::default(),
            nodes: Vec::new(),
            node_ids: FxHashMap::default(),
            node_changes: NodeChanges::default(),
            settled: VecDeque::new(),
            settled_steps: Vec::new(),
            live_jobs_by_user: BTreeMap::new(),
            sizer: Sizer::default(),
            images: Images::default(),
            watched_jobs: BTreeMap::new(),
            stall_limits: BTreeMap::new(),
            stopping: false,
            outbox: Outbox::default(),
            unsaved_jobs: BTreeSet::new(),
            has_unsaved_counters: false,
            timers: BinaryHeap::new(),
        })
    }

    /// Fires the timers that are due, schedules, and gives all that must now be done.
    pub fn step(&mut self, now: Time) -> Outbox {
        while let Some(&Reverse((due, timer))) = self.timers.peek()
            && due <= now
        {
            self.timers.pop();
            match timer {
                Timer::Node(node) => self.check_node(now, node),
                Timer::Master(job) => self.check_master(now, job),
                Timer::Launches(job) => self.expire_grants(now, job),
                Timer::Retry(job) => self.check_retry(now, job),
                Timer::Backoff(job) => self.wake_copies(now, job),
                Timer::Expiry(job) => self.check_expiry(now, job),
                Timer::Watcher(job) => self.check_watcher(now, job),
                Timer::Linger(container) => self.stop(container, crate::Cause::JobEnded),
                Timer::TimeLimit(container) => self.check_time_limit(now, container),
            }
        }
        self.tell_dependents(now);
        if !self.stopping {
            self.renew_requests(now);
            let mut decisions = Vec::new();
            self.scheduler.schedule(now, GRANTS_PER_STEP, &mut decisions);
            self.carry_out(now, decisions);
            self.tell_dependents(now);
        }
        if std::mem::take(&mut self.has_unsaved_counters) {
            self.outbox.writes.push(Write::Counters(self.counters.clone()));
        }
        let unsaved = std::mem::take(&mut self.unsaved_jobs);
        unsaved.iter().for_each(|&id| self.save_account(now, id));
        let records = unsaved.iter().filter_map(|id| self.jobs.get(id));
        self.outbox.writes.extend(records.map(|job| Write::Job(Box::new(job.record.clone()))));
        self.outbox.changed.extend(unsaved);
        std::mem::take(&mut self.outbox)
    }

    /// It may be in the past.
    pub fn next_deadline(&self) -> Option<Time> {
        let own = self.timers.peek().map(|Reverse((due, _))| *due);
        own.into_iter().chain(self.scheduler.next_deadline().filter(|_| !self.stopping)).min()
    }

    pub fn set_policy(&mut self, policy: Policy) {
        self.scheduler.set_policy(policy);
    }

    pub fn set_on_demand(&mut self, now: Time, on_demand: creel_core::config::OnDemand) {
        self.scheduler.set_on_demand(now, on_demand);
    }

    pub fn reload_queues(&mut self, now: Time, queues: QueueConfig) -> Result<(), Refused> {
        Ok(self.scheduler.apply(now, Event::QueuesReloaded(Box::new(queues)))?)
    }

    /// For what nodes report of images.
    pub fn images_mut(&mut self) -> &mut Images {
        &mut self.images
    }

    /// The digest that a reference stands for in the job, which is the first that a node has `found`.
    pub fn pin_image(
        &mut self,
        job: JobId,
        reference: &str,
        found: Option<&str>,
    ) -> Option<String> {
        self.job(job).filter(|job| job.record.outcome.is_none())?;
        let job = if found.is_some() { self.job_to_save(job) } else { self.job_mut(job) };
        crate::images::pin(&mut job.record.submission, reference, found)
    }

    /// For reading the books.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn epoch(&self) -> u32 {
        self.counters.epoch
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// Oldest first, ended ones too.
    pub fn jobs(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.jobs.iter()
    }

    /// Any container of a job that has not settled. The store has the others.
    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.jobs.get(&id.job)?.containers.get(id)
    }

    pub(crate) fn container_mut(&mut self, id: ContainerId) -> Option<&mut Container> {
        self.jobs.get_mut(&id.job)?.containers.get_mut(id)
    }

    /// For an id that our own books gave us.
    pub(crate) fn job_mut(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).expect("the books name only known jobs")
    }

    /// The job, to be changed and then stored.
    pub(crate) fn job_to_save(&mut self, id: JobId) -> &mut Job {
        self.unsaved_jobs.insert(id);
        self.job_mut(id)
    }

    pub(crate) fn set_timer(&mut self, due: Time, timer: Timer) {
        self.timers.push(Reverse((due, timer)));
    }

    /// For a fact about things that the scheduler is known to know.
    pub(crate) fn tell_scheduler(&mut self, now: Time, event: Event) {
        let accepted = self.scheduler.apply(now, event);
        debug_assert_eq!(accepted, Ok(()));
    }
}
