//! A native job's copies: which wait, which are run again, and when the job is over.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use creel_core::{Event, Request, RequestId};
use creel_types::node::Exit;
use creel_types::{ContainerId, JobId, Span, Time, counted};

use crate::cluster::Timer;
use crate::*;

/// A node that cannot start a copy is not the job's fault, so it gets this many tries elsewhere.
const FREE_TRIES: u32 = 3;
const MOST_RANGES_TOLD: usize = 20;
/// The request for copies that have paid for a miss, and are never right-sized again.
pub(crate) const IN_FULL: RequestId = RequestId(1);

#[derive(Clone, Default)]
pub(crate) struct Copies {
    /// Those that wait for room, under the first request and under [`IN_FULL`].
    pending: VecDeque<u32>,
    pending_in_full: VecDeque<u32>,
    /// Those that failed, by when they go back in line.
    resting: BTreeSet<(Time, u32)>,
    /// The earliest timer that is set for those.
    alarm: Option<Time>,
    reclaimed: BTreeSet<u32>,
    pub unfinished: u32,
    pub tally: Tally,
    /// Retries used, by index.
    failures: BTreeMap<u32, u32>,
}

impl Copies {
    pub fn all(indices: impl Iterator<Item = u32>) -> Self {
        let pending = VecDeque::from_iter(indices);
        Self { unfinished: pending.len() as u32, pending, ..Self::default() }
    }

    pub fn take_next(&mut self, request: RequestId) -> Option<u32> {
        if request == IN_FULL { &mut self.pending_in_full } else { &mut self.pending }.pop_front()
    }

    fn line_up(&mut self, index: u32) {
        match self.reclaimed.contains(&index) {
            true => self.pending_in_full.push_back(index),
            false => self.pending.push_back(index),
        }
    }

    /// Works out where each copy stands from the stored containers of the current attempt.
    pub fn replay<'a>(&mut self, containers: impl Iterator<Item = &'a Container>) {
        // When each copy that has run may run again, if it is to.
        let mut next_runs = BTreeMap::new();
        for container in containers {
            let Role::Copy(index) = container.role else { continue };
            let next = match container.end.as_deref() {
                Some(end) if end.rerun => Some(end.at + self.count_failure(index, end.cause)),
                end => {
                    end.inspect(|end| self.finish(end.cause));
                    None
                }
            };
            next_runs.insert(index, next);
        }
        self.pending.retain(|index| !next_runs.contains_key(index));
        self.resting.extend(next_runs.into_iter().filter_map(|(index, at)| Some((at?, index))));
    }

    fn finish(&mut self, cause: Cause) {
        self.unfinished -= 1;
        self.tally.succeeded += u32::from(cause.is_success());
        self.tally.failed += u32::from(cause.fails_a_copy());
    }

    /// Gives how long the copy is to rest.
    fn count_failure(&mut self, index: u32, cause: Cause) -> Span {
        if cause == Cause::RECLAIMED {
            self.reclaimed.insert(index);
        }
        if cause.is_eviction() {
            return Span::ZERO;
        }
        let failures = self.failures.entry(index).or_default();
        *failures += 1;
        retries::pause_for_copy(cause, *failures)
    }
}

impl JobRecord {
    pub(crate) fn native_request(&self, count: u32) -> Request {
        let Work::Native { resources, hosts, .. } = &self.submission.work else {
            unreachable!("only native jobs have copies")
        };
        Request {
            label: self.submission.label.clone(),
            hosts: hosts.iter().map(|host| (host.clone(), count)).collect(),
            ..Request::new(count, self.grown(Role::Worker, resources))
        }
    }
}

impl Job {
    pub(crate) fn has_retry_for(&self, index: u32, spare: u32) -> bool {
        let Work::Native { retries, .. } = self.record.submission.work else { return false };
        self.copies.failures.get(&index).copied().unwrap_or(0) < retries.saturating_add(spare)
    }

    /// Whether a container that ends by `cause` is a copy that goes back in line.
    pub(crate) fn reruns(&self, id: ContainerId, cause: Cause) -> bool {
        let container = &self.containers[id];
        let Role::Copy(index) = container.role else { return false };
        match cause {
            Cause::Exited(Exit::Code(0) | Exit::BadLaunch(_)) | Cause::TimeLimit => false,
            Cause::Preempted { .. } | Cause::LoanRevoked { .. } => true,
            Cause::NodeDrained if self.record.submission.preemptible => true,
            Cause::Exited(Exit::NodeFault) if container.started.is_none() => {
                self.has_retry_for(index, FREE_TRIES)
            }
            _ => self.has_retry_for(index, 0),
        }
    }
}

impl Cluster {
    pub(crate) fn copy_ended(&mut self, now: Time, id: ContainerId, index: u32) {
        let job = self.job_mut(id.job);
        let container = &job.containers[id];
        let &End { cause, rerun, .. } = container.end.as_deref().expect("it has just ended");
        let gang = job.record.submission.gang;
        if gang && cause.is_eviction() {
            let story = container.story().unwrap_or_default();
            self.restart(now, id.job, story);
        } else if rerun {
            let due = now + job.copies.count_failure(index, cause);
            job.copies.resting.insert((due, index));
            self.wake_copies(now, id.job);
        } else {
            job.copies.finish(cause);
            // Members of a gang need each other, so one failure is the end of all.
            if job.copies.unfinished == 0 || (gang && !cause.is_success()) {
                let outcome = job.native_outcome(now);
                self.end_job(now, id.job, outcome);
            } else if job.record.submission.flow.max_running.is_some() {
                self.request_copies(now, id.job);
            }
        }
    }

    /// Puts the copies that have rested back in line, and asks for all that may run.
    pub(crate) fn wake_copies(&mut self, now: Time, id: JobId) {
        let is_live = |job: &&mut Job| job.record.outcome.is_none();
        let Some(Job { copies, record, .. }) = self.jobs.get_mut(&id).filter(is_live) else {
            return;
        };
        while let Some(&(_, index)) = copies.resting.first().filter(|(due, _)| *due <= now) {
            copies.resting.pop_first();
            copies.line_up(index);
        }
        copies.alarm.take_if(|alarm| *alarm <= now);
        let next = copies.resting.first().map(|&(due, _)| due);
        let has_started = record.attempt_started.is_some();
        if let Some(due) = next.filter(|&due| copies.alarm.is_none_or(|alarm| due < alarm)) {
            copies.alarm = Some(due);
            self.set_timer(due, Timer::Backoff(id));
        }
        if has_started {
            self.request_copies(now, id);
        }
    }

    pub(crate) fn request_copies(&mut self, now: Time, id: JobId) {
        let job = &self.jobs[&id];
        let Some((_, asked)) = job.record.submission.work.members() else { return };
        if job.record.is_out_of_line() {
            return;
        }
        let mut allowed = match job.record.submission.flow.max_running {
            _ if job.record.standing.is_paused => 0,
            Some(most) => most.saturating_sub(job.live_containers),
            None => u32::MAX,
        };
        let mut request = |waiting: &VecDeque<u32>| {
            let count = allowed.min(waiting.len() as u32);
            allowed -= count;
            job.record.native_request(count)
        };
        let in_full =
            (!job.copies.reclaimed.is_empty()).then(|| request(&job.copies.pending_in_full));
        let first =
            Request { resources: self.room_for(job, asked), ..request(&job.copies.pending) };
        let mut requests =
            [(RequestId::FIRST, first)].into_iter().chain(in_full.map(|it| (IN_FULL, it)));
        let send = |(name, request)| {
            self.scheduler.apply(now, Event::Requested { job: id, id: name, request })
        };
        if let Err(rejected) = requests.try_for_each(send) {
            self.end_job(now, id, Outcome::refused(now, &rejected.into()));
        }
    }
}

impl Job {
    /// Why nothing of it runs or is in line, while all that is left waits to be retried.
    pub(crate) fn rest(&self, now: Time) -> Option<Why> {
        let Copies { resting, unfinished, .. } = &self.copies;
        let &(due, index) = resting.first().filter(|_| resting.len() == *unfinished as usize)?;
        let message = format!("Copy {index} failed, and is run again in {}.", due - now);
        let remedy = format!("`creel logs {}` has its output.", self.record.id);
        Some(Why::new("between-attempts", message, remedy))
    }

    fn native_outcome(&self, now: Time) -> Outcome {
        let ends =
            self.containers().filter_map(|container| Some((container, container.end.as_deref()?)));
        // Earlier than now, if it ended while its node was out of touch.
        let now = ends.clone().map(|(_, end)| end.at).max().unwrap_or(now);
        let failures: Vec<_> = ends
            .filter(|(container, end)| {
                self.depends_on(container.id) && !end.rerun && !end.cause.is_success()
            })
            .collect();
        let Some((first, _)) = failures.iter().min_by_key(|(_, end)| end.at) else {
            return self.record.success(now);
        };
        let mut outcome = self.record.failure_of(now, first);
        if failures.len() > 1 {
            outcome.message += &format!("\n{} failed too.", counted(failures.len() - 1, "other"));
            let failed = self.record.failed_copies(self.containers()).abridged(MOST_RANGES_TOLD);
            outcome.message += &format!(" The failed copies are {failed}.");
        }
        outcome
    }
}
