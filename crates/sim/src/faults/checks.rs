//! The invariants that are checked from outside the control plane.

use creel_control::{Job, Work};
use creel_core::config::Queue;
use creel_core::{Event, Explanation, NodeId, NodeSpec, NodeState, QueueConfig, Reason, Scheduler};
use creel_types::{JobId, JobState, Resources, Span};

use super::script::{HEALED, LABEL, sized, tree};
use super::world::World;
use super::{Checked, Invariant, require};

/// A promise is for when room is asked back. Stopping what is in it takes a moment more.
const PROMISE_SLACK: Span = Span::seconds(3);
/// One explanation in this many is put to the test.
const TESTED: u32 = 16;
const MOST_BLOCKERS_NAMED: usize = 10;

impl World<'_> {
    pub fn check_books(&self) -> Checked {
        let faults = self.cluster.audit(self.now);
        require(faults.is_empty(), Invariant::Books, || self.stamp(faults.join("; ")))?;
        self.flows.check(&self.cluster, self.now)?;
        for (&id, plan) in &self.plans {
            let job = self.cluster.job(id);
            require(job.is_some(), Invariant::Durability, || {
                self.stamp(format!("job {id} is gone"))
            })?;
            if let (Some(job), true, Work::Native { copies, .. }) =
                (job, plan.submission.gang, &plan.submission.work)
            {
                let members =
                    job.containers().filter(|it| it.id.attempt == job.record.attempt).count();
                let is_whole = members == 0 || members >= *copies as usize;
                require(is_whole, Invariant::Books, || {
                    self.stamp(format!("gang {id} started in part"))
                })?;
            }
        }
        Ok(())
    }

    fn stamp(&self, problem: String) -> String {
        format!("at {:.3}s, {problem}", Span(self.now.0).as_seconds())
    }

    pub fn check_waiting_jobs(&mut self) -> Checked {
        self.excuse_cut_requests();
        for id in self.plans.keys().copied().collect::<Vec<_>>() {
            let has_started =
                self.cluster.job(id).is_some_and(|it| it.record.attempt_started.is_some());
            // An unmanaged master's submitter keeps asking after its job.
            self.cluster.submitter_seen(self.now, id);
            let Some(status) = self.cluster.scheduler().job(self.now, id) else { continue };
            let promised = self.promises.get(&id).copied();
            if has_started || status.lost_hold {
                self.tally.promises_kept +=
                    u64::from(self.promises.remove(&id).is_some() && has_started);
            }
            require(
                promised.is_none_or(|at| status.lost_hold || self.now <= at + PROMISE_SLACK),
                Invariant::Promise,
                || self.stamp(format!("job {id} is late for its promised start, {promised:?}")),
            )?;
            let is_tested = self.rng.u32(..TESTED) == 0;
            if !has_started && !status.lost_hold && status.held != Resources::default() {
                // The earliest that it was ever told is the one that counts.
                let told = self.cluster.scheduler().promised_start(id).into_iter().chain(promised);
                self.promises.extend(told.min().map(|at| (id, at)));
            }
            if is_tested || self.now >= HEALED && status.wanted > 0 {
                self.check_explanation(id, has_started, is_tested)?;
            }
        }
        Ok(())
    }

    fn check_explanation(&mut self, id: JobId, has_started: bool, is_tested: bool) -> Checked {
        let Some(why) = self.cluster.scheduler().explain(self.now, id) else {
            return require(
                has_started || self.flows.paused.contains(&id),
                Invariant::Explanation,
                || self.stamp(format!("job {id} waits with no reason")),
            );
        };
        if is_tested {
            self.tally.explanations_tested += 1;
            require(self.is_true(id, &why), Invariant::Explanation, || {
                self.stamp(format!("job {id} still waits without its cause: {}", why.message))
            })?;
        }
        // Told on a whole cluster that it can never run, its user gives up.
        if self.now >= HEALED && why.reason == Reason::TooLarge {
            self.cluster.kill(self.now, id, why.message);
            self.step()?;
        }
        Ok(())
    }

    /// Removes the stated cause from a copy of the scheduler, and looks again.
    fn is_true(&self, id: JobId, why: &Explanation) -> bool {
        let (mut core, now) = (self.cluster.scheduler().clone(), self.now);
        let wanted = |core: &Scheduler| core.job(now, id).map(|status| status.wanted);
        let (before, mut events) = (wanted(&core), Vec::new());
        match why.reason {
            Reason::Starting => return false,
            Reason::Locality => return why.expected_start.is_some(),
            Reason::MakingWay => return !why.blocked_by.is_empty(),
            Reason::NoNodes | Reason::NoUsableNodes | Reason::TooLarge => {
                let node = NodeId(self.cluster.node_count() as u32);
                let capacity = sized(4096, 4096).with_extra(Resources::GPU, 64);
                let spec = NodeSpec {
                    capacity,
                    labels: [LABEL.into()].into(),
                    runs_native: true,
                    ..NodeSpec::default()
                };
                events.extend([
                    Event::NodeUpdated { node, spec },
                    Event::NodeStateChanged { node, state: NodeState::Ready },
                ]);
            }
            Reason::QueueJobLimit
            | Reason::UserJobLimit
            | Reason::MasterLimit
            | Reason::QueueMaximum
            | Reason::UserLimit => {
                let unlimited = QueueConfig { fitting: self.queues.fitting, ..tree(Queue::new) };
                events.push(Event::QueuesReloaded(unlimited.into()));
            }
            _ if why.blocked_by.len() == MOST_BLOCKERS_NAMED => return true,
            _ => {
                // Nobody else may take the room that the jobs named, and its own copies, give up.
                let others = self.plans.keys().filter(|&&job| job != id);
                events.extend(others.map(|&job| Event::JobEnded { job, succeeded: false }));
                let gone = why.blocked_by.iter().chain([&id]).flat_map(|&job| core.grants(job));
                events.extend(gone.map(|grant| Event::ContainerEnded { grant, replace: false }));
            }
        }
        let is_accepted = events.into_iter().all(|event| core.apply(now, event).is_ok());
        core.schedule(now, usize::MAX, &mut Vec::new());
        is_accepted
            && (wanted(&core) < before
                || core.explain(now, id).is_none_or(|new| new.reason != why.reason))
    }

    pub fn check_ending(&self) -> Checked {
        for job in self.cluster.jobs() {
            let id = job.record.id;
            let why = || self.cluster.why(self.now, id).unwrap_or_default().message;
            require(job.is_settled(), Invariant::Liveness, || {
                format!("job {id} never finished: {}", why())
            })?;
            require(self.has_fitting_end(job), Invariant::Durability, || {
                format!("job {id} ended wrongly: {}", why())
            })?;
        }
        Ok(())
    }

    /// A success really ran, and without faults only a job's own limit or size can fail it.
    fn has_fitting_end(&self, job: &Job) -> bool {
        let (id, Some(outcome)) = (job.record.id, &job.record.outcome) else { return false };
        let own_doing = [
            "time-limit",
            "killed",
            "dependency-failed",
            "gang-cannot-start",
            "larger-than-any-node",
            "larger-than-queue",
        ];
        match (outcome.state, &job.record.submission.work) {
            (JobState::Succeeded, &Work::Native { copies, .. }) => {
                (0..copies).all(|copy| self.copies_done.contains(&(id, copy)))
            }
            (JobState::Succeeded, _) => true,
            _ => self.script.is_lossy || own_doing.contains(&outcome.reason.as_str()),
        }
    }
}
