//! Reservations below requests: who gets one, and how it moves while its container runs.

use std::collections::BTreeMap;

use creel_core::{Grant, NodeId};
use creel_types::node::capability;
use creel_types::sizing::Loan;
use creel_types::{ContainerId, JobId, Mebibytes, Resources, Time};

use super::{Identity, Profile, Reservation, SizingOutbox, telling};
use crate::native::IN_FULL;
use crate::*;

impl Submission {
    /// Whether it opted in, by itself or through its queue. A gang never does.
    pub fn is_right_sized(&self) -> bool {
        self.choice_of_sizing() == Some(true) && !self.gang
    }

    /// Opting out wins.
    fn choice_of_sizing(&self) -> Option<bool> {
        let has = |tag| self.tag(tag) == Some("");
        has(Self::NO_RIGHT_SIZE_TAG).then_some(false).or(has(Self::RIGHT_SIZE_TAG).then_some(true))
    }

    /// Whether its owner already allows for its work being stopped and done again.
    fn may_run_twice(&self) -> bool {
        let has_retries = matches!(self.work, Work::Native { retries: 1.., .. });
        self.preemptible || has_retries || self.work.kind() == Work::SPARK
    }
}

impl Cluster {
    /// Each queue's `right_size`, by its full path. Jobs that are already in keep what they have.
    pub fn set_right_sized_queues(&mut self, by_queue: BTreeMap<String, bool>) {
        self.sizer.queues = by_queue;
    }

    /// Call it after each [`step`](Self::step).
    pub fn take_sizing(&mut self) -> SizingOutbox {
        self.sizer.take_outbox()
    }

    /// Settles whether a new job opts in.
    pub(crate) fn opt_in(&self, job: &mut Submission, queue: &str) {
        match job.choice_of_sizing() {
            Some(true) if job.gang => job.findings.push(telling::gang_in_full()),
            None if !job.gang && job.may_run_twice() && self.sizer.opts_in(queue) => {
                job.tags.push(Submission::RIGHT_SIZE_TAG.into())
            }
            _ => {}
        }
    }

    /// A task that was lost with one executor goes to another, so after one loss all are safe.
    pub(super) fn may_borrow(&self, job: &Job) -> bool {
        let submission = &job.record.submission;
        let has_paid = job.account.as_ref().is_some_and(|account| account.has_paid());
        submission.is_right_sized() && (submission.work.is_native() || !has_paid)
    }

    fn profile_of(&self, job: &Job, asked: Mebibytes) -> Option<&Profile> {
        self.sizer.history.get(&Identity::of(&job.record.submission, Role::Worker, asked))
    }

    /// What the job's next container of that size would start with.
    pub(super) fn next_loan(&self, job: &Job, asked: Mebibytes) -> Loan {
        let growth = job.record.growth_of(Role::Worker, asked);
        let limit = growth.map_or(asked, |growth| growth.memory);
        let loan = self.profile_of(job, asked).map(|profile| profile.loan(limit));
        // A run that has grown since has outlived what was known of its heap.
        let may_cut = growth.is_none() && job.record.submission.work.kind() == Work::SPARK;
        let loan = loan.filter(|loan| loan.heap.is_none() || may_cut);
        loan.unwrap_or(Loan { reserved: limit, heap: None })
    }

    /// The room that the scheduler is to find for a copy or a worker. It cannot tell nodes that
    /// lend from those that do not, so among both it looks for all, and the grant is cut after.
    pub(crate) fn room_for(&self, job: &Job, asked: &Resources) -> Resources {
        let whole = job.record.grown(Role::Worker, asked);
        if !self.may_borrow(job) || !self.sizer.unlending.is_empty() {
            return whole;
        }
        // What could never run again in full is for the scheduler to refuse.
        let largest = self.scheduler.largest_container(Some(job.record.id)).unwrap_or_default();
        match self.profile_of(job, asked.memory).filter(|_| whole.memory <= largest.memory) {
            Some(profile) => {
                let least = self.next_loan(job, asked.memory).reserved;
                Resources { memory: profile.offer(whole.memory).max(least), ..whole }
            }
            None => whole,
        }
    }

    /// Has waiting requests follow their predictions. One of another size would lose its hold, so a
    /// job that was promised its start follows once it has started. But beside a node that cannot
    /// lend, a cut request could be granted where the whole does not fit.
    pub(crate) fn renew_requests(&mut self, now: Time) {
        let (mut promised, all_lend) = (Vec::new(), self.sizer.unlending.is_empty());
        while let Some(id) = self.sizer.stale.pop_first() {
            let Some(job) = self.jobs.get(&id).filter(|job| job.record.outcome.is_none()) else {
                continue;
            };
            let may_stay = all_lend && job.record.attempt_started.is_none();
            if may_stay && self.scheduler.promised_start(id).is_some() {
                promised.push(id);
                continue;
            }
            self.restate_requests(now, id);
        }
        self.sizer.stale.extend(promised);
    }

    /// Gives a container that has just been granted its whole request as its limit, and fixes its
    /// reservation.
    pub(crate) fn reserve(&mut self, now: Time, grant: &Grant, container: &mut Container) {
        let (job, node) = (&self.jobs[&grant.job], self.node(grant.node));
        if container.role == Role::Master || !job.record.submission.is_right_sized() {
            return;
        }
        let (room, asked) = (grant.resources.memory, container.asked_memory);
        let limit = job.record.growth_of(Role::Worker, asked).map_or(asked, |it| it.memory);
        container.resources = Resources { memory: limit, ..(*grant.resources).clone() }.into();
        let is_rerun = container.role != Role::Worker && grant.request == IN_FULL;
        if !node.has(capability::RIGHT_SIZE) {
            let finding = telling::node_in_full(&node.record.info);
            if !job.record.has_finding(&finding.code) {
                self.job_to_save(grant.job).record.add_finding(finding);
            }
        } else if self.may_borrow(job) && !is_rerun {
            let loan = self.next_loan(job, asked);
            let loan = Loan { reserved: loan.reserved.min(room), ..loan };
            container.reservation = Some(Reservation::new(loan).into());
            self.job_mut(grant.job).account().note_start(limit, loan);
        }
        if container.reserved() != room {
            self.scheduler.resize(now, grant.id, container.reserved());
        }
    }

    /// Follows a new reading: up at a miss, and down for a long-lived container that has settled.
    pub(crate) fn revise_reservation(&mut self, now: Time, id: ContainerId) {
        let job = self.job_mut(id.job);
        let Some(container) = job.containers.get_mut(id) else { return };
        let (limit, peak, asked) =
            (container.resources.memory, container.peak_memory(), container.asked_memory);
        let (Some(reservation), Some(live)) = (&mut container.reservation, &container.live) else {
            return;
        };
        let (old, ran) = (**reservation, now - container.started.unwrap_or(now));
        let (new, grant) = (old.revised(limit, peak, ran, now - live.peaked), live.grant);
        if new == old {
            return;
        }
        **reservation = new;
        job.gauge.recharge(now, &mut job.record.meters, old.charged, new.charged);
        job.account().lend(now, limit - old.charged, limit - new.charged);
        if new.charged < old.charged {
            self.sizer.lowered.push((grant.node(), id, new.charged));
        } else {
            if old.charged == old.loan.reserved {
                job.account().note_raise();
            }
            let identity = Identity::of(&job.record.submission, Role::Worker, asked);
            self.sizer.learn(&identity, |profile| profile.reached(id.job, peak));
        }
        self.scheduler.resize(now, grant, new.charged);
    }

    /// A node that was out of touch may not have heard that a reservation was lowered.
    pub(crate) fn repeat_lowering(&mut self, node: NodeId, id: ContainerId, theirs: Option<Loan>) {
        let loans = self.container(id).and_then(Container::loan).zip(theirs);
        if let Some((ours, _)) = loans.filter(|(ours, theirs)| ours.reserved < theirs.reserved) {
            self.sizer.lowered.push((node, id, ours.reserved));
        }
    }

    /// For an executor whose cut heap has proved too small. The job's others make way too, since
    /// the task will be tried again on any of them. Gives the size of their replacements.
    pub(crate) fn restore_heaps(&mut self, id: ContainerId) -> Option<Mebibytes> {
        let limit = self.container(id).filter(|it| it.has_cut_heap())?.resources.memory;
        let job = self.job_to_save(id.job);
        job.account().note_restored_heap();
        let cut: Vec<_> = job.live().filter(|it| it.has_cut_heap()).map(|it| it.id).collect();
        cut.into_iter().for_each(|container| self.stop(container, Cause::Outgrown));
        self.sizer.outdate(id.job);
        Some(limit)
    }

    pub(crate) fn save_account(&mut self, now: Time, id: JobId) {
        let job = self.jobs.get(&id).filter(|job| job.record.submission.is_right_sized());
        let statement = job.and_then(|job| Some(job.account.as_ref()?.statement(now)));
        self.sizer.unsaved_jobs.extend(statement.map(|statement| (id, statement)));
    }
}
