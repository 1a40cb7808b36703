//! Going on after a restart: from the store, and then from what nodes say they have.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_core::{Adoption, Event, JobSpec, NodeId, Policy, QueueConfig};
use creel_types::node::Course;
use creel_types::{ContainerId, JobId, JobState, Resources, Time};

use crate::container::Live;
use crate::rejoin::before;
use crate::sizing::Reservation;
use crate::*;

/// More jobs, and more starts of a manager, than come between one backup and the next.
const JOBS_SKIPPED: u32 = 1_000_000;
const EPOCHS_SKIPPED: u32 = 1000;
/// YARN's job numbers are signed, and skipping must leave plenty of them.
pub(crate) const HIGHEST_SKIP: u32 = 2_000_000_000;

/// The latest of each [`Write`], less what was forgotten.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    pub counters: Counters,
    pub nodes: Vec<NodeRecord>,
    pub jobs: Vec<JobRecord>,
    /// For every job that has had no [`Write::Settled`], even if it has no containers yet.
    pub unsettled: BTreeMap<JobId, Vec<Container>>,
}

impl Cluster {
    /// Begins the next epoch. Every node counts as disconnected until it joins again.
    pub fn restore(
        now: Time,
        settings: Settings,
        policy: Policy,
        queues: QueueConfig,
        stored: Stored,
    ) -> Result<Self, Refused> {
        let Stored { counters, nodes, jobs, mut unsettled } = stored;
        let mut cluster = Self::new(settings, policy, queues)?;
        cluster.counters = Counters { epoch: counters.epoch + 1, ..counters };
        cluster.has_unsaved_counters = true;
        for (queue, &held_idle_mb_s) in &cluster.counters.held_idle_mb_s {
            // The queue file may have changed; a queue that is gone takes its meter with it.
            cluster
                .scheduler
                .apply(now, Event::QueueMeterRecalled { queue: queue.clone(), held_idle_mb_s })
                .ok();
        }
        for record in nodes {
            let node = cluster.enrol(now, record)?;
            cluster.await_node(now, node);
        }
        let (live, mut past): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| unsettled.contains_key(&job.id));
        past.sort_by_key(|record| record.outcome.as_ref().map(|outcome| outcome.at));
        past.into_iter().for_each(|record| cluster.recall(now, record));
        let live_ids = Vec::from_iter(live.iter().map(|record| record.id));
        for record in live {
            let containers = unsettled.remove(&record.id).unwrap_or_default();
            cluster.resume_job(now, record, containers)?;
        }
        live_ids.into_iter().for_each(|id| cluster.await_steps(now, id));
        Ok(cluster)
    }

    /// Call it after [`restore`](Self::restore) if the store is a copy, since the cluster may have
    /// gone on after the copy was made. No number of that lost past is given again, and no container
    /// that the copy lists is launched again.
    pub fn allow_for_lost_past(&mut self) {
        let Counters { last_job, epoch, .. } = &mut self.counters;
        *last_job = (*last_job + JOBS_SKIPPED).min(HIGHEST_SKIP).max(*last_job);
        *epoch += EPOCHS_SKIPPED;
        for id in self.nodes.iter().flat_map(Node::containers).collect::<Vec<_>>() {
            if let Some(live) = self.container_mut(id).and_then(|it| it.live.as_mut()) {
                live.confirmed = true;
            }
        }
    }

    /// The highest number that a job has been given.
    pub fn last_job(&self) -> JobId {
        JobId(self.counters.last_job)
    }

    fn recall(&mut self, now: Time, record: JobRecord) {
        if let (Some(Outcome { at, state: JobState::Succeeded, .. }), Some(started)) =
            (&record.outcome, record.attempt_started)
        {
            let Submission { user, name, .. } = record.submission.clone();
            self.tell_scheduler(now, Event::RunRecalled { user, name, run_time: *at - started });
            self.remember_sizes(&record);
        }
        self.settled.push_back(record.id);
        self.jobs.insert(Job::new(record));
    }

    fn resume_job(
        &mut self,
        now: Time,
        mut record: JobRecord,
        containers: Vec<Container>,
    ) -> Result<(), Refused> {
        let (id, native, started) =
            (record.id, record.submission.work.is_native(), record.attempt_started.is_some());
        let mut spec = JobSpec { restored: true, ..record.spec() };
        if started || record.standing.is_paused {
            spec.demand = record.no_demand();
        }
        if !record.is_out_of_line() {
            record.submit(&mut self.scheduler, now, spec)?;
        }
        // A job that ended with containers still running is ended again once they are booked.
        let outcome = record.outcome.take();
        self.enlist(record);
        self.watch_driver(now, id);

        let job = self.job_mut(id);
        let attempt = job.record.attempt;
        job.copies.replay(containers.iter().filter(|container| container.id.attempt == attempt));
        containers.iter().filter(|it| it.has_output).for_each(|it| job.note_output(it.id));
        job.may_have_shed = started && !native;
        for mut container in containers {
            let (container_id, node) = (container.id, self.find_node(&container.node));
            match (&container.end, node) {
                (None, Some(node)) => {
                    // It may have run, so a fault now does not earn it a free second run.
                    container.started.get_or_insert(container.granted);
                    self.book_again(now, node, container, false);
                }
                _ => {
                    let job = self.job_mut(id);
                    node.map(|node| job.nodes_used.insert(node));
                    job.containers.insert(container);
                }
            }
            if container_id.attempt != attempt {
                self.stop(container_id, Cause::Restarted);
            }
        }
        match outcome {
            Some(outcome) => self.end_job(now, id, outcome),
            None if native && started => self.wake_copies(now, id),
            None => self.await_master(now, id),
        }
        Ok(())
    }

    /// Books a worker that was granted before the restart, if its attempt still runs. One that has
    /// already exited comes without its size, and is booked only so that its master hears of it.
    pub(crate) fn adopt(
        &mut self,
        now: Time,
        node: NodeId,
        id: ContainerId,
        size: Option<Resources>,
        Course { ran, loan, .. }: Course,
    ) {
        if id.epoch >= self.counters.epoch || self.container(id).is_some() {
            return;
        }
        let Some(Job { master: Some(master), record, .. }) = self.jobs.get_mut(&id.job) else {
            return;
        };
        let is_current = id.attempt == record.attempt && record.attempt_started.is_some();
        let is_inherited = id.attempt < record.attempt && record.submission.keeps_workers();
        if !is_current && !is_inherited {
            return;
        }
        let released = master.released_unseen.remove(&id);
        let record = &self.jobs[&id.job].record;
        let earliest = record.attempt_started.unwrap_or(now);
        let started = ran.map_or(earliest, |ran| before(now, ran).max(earliest));
        let hinted =
            record.submission.work.members().map(|(_, asked)| record.grown(Role::Worker, asked));
        let resources = size.or(hinted).unwrap_or_default();
        let growth =
            record.growth.iter().find(|growth| !growth.master && growth.memory == resources.memory);
        let container = Container {
            id,
            role: Role::Worker,
            node: self.node(node).name.clone(),
            asked_memory: growth.map_or(resources.memory, |growth| growth.asked),
            extra_heap: growth.map(|growth| growth.extra_heap).unwrap_or_default(),
            resources: Arc::new(resources),
            granted: started,
            started: Some(started),
            has_output: false,
            usage: None,
            end: None,
            stopping: None,
            executor: None,
            timeline: None,
            reservation: loan.map(|loan| Reservation::new(loan).into()),
            live: None,
        };
        self.book_again(now, node, container, true);
        if released {
            self.stop(id, Cause::Released);
        }
    }

    fn book_again(&mut self, now: Time, node: NodeId, mut container: Container, confirmed: bool) {
        let Container { id, role, granted, .. } = container;
        let resources =
            Resources { memory: container.reserved(), ..(*container.resources).clone() };
        let adoption =
            Adoption { job: id.job, node, resources, role: role.for_scheduler(), started: granted };
        let Ok(grant) = self.scheduler.adopt(now, adoption) else { return };
        container.live = Some(Live::new(now, grant, confirmed));
        self.install(now, container);
        if let (Role::Master, Ok(master)) = (role, self.master_of(id.job, id.attempt)) {
            master.container = Some(id);
        }
    }
}
