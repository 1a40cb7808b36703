//! Carrying out the scheduler's decisions: booking, launching and stopping containers.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_core::{Decision, Event, Grant, GrantId, NodeId, StopCause};
use creel_types::node::capability;
use creel_types::{ContainerId, JobId, Mebibytes, Span, Time};

use crate::cluster::Timer;
use crate::container::{Live, Stopping};
use crate::*;

/// Each look for expired grants visits all of a job's containers.
const BETWEEN_LOOKS: Span = Span::seconds(1);

impl Cluster {
    pub(crate) fn carry_out(&mut self, now: Time, decisions: Vec<Decision>) {
        // Launched last, so that a gang's members know all their peers.
        let mut booked = Vec::new();
        for decision in decisions {
            match decision {
                Decision::Grant(grant) => booked.extend(self.book(now, grant)),
                Decision::Admit { job } => {
                    self.mark_started(now, job);
                    self.await_master(now, job);
                }
                Decision::Warn { grant, .. } | Decision::Reprieve { grant, .. } => {
                    if let Some(container) = self.container_of(grant) {
                        self.set_warned(container, matches!(decision, Decision::Warn { .. }));
                    }
                }
                Decision::Stop { grant, cause, .. } => {
                    if let Some(container) = self.container_of(grant) {
                        self.evict(now, container, cause);
                    }
                }
                Decision::Requeue { job, beneficiary } => {
                    let cause = format!(
                        "It and job {beneficiary} each kept the other's workers out, so it made way."
                    );
                    self.restart(now, job, cause);
                }
            }
        }
        self.launch(&booked);
    }

    pub(crate) fn container_of(&self, grant: GrantId) -> Option<ContainerId> {
        let grant_of = |id| Some(self.container(id)?.live.as_ref()?.grant);
        self.node(grant.node()).containers.iter().copied().find(|&id| grant_of(id) == Some(grant))
    }

    fn book(&mut self, now: Time, grant: Grant) -> Option<ContainerId> {
        let epoch = self.counters.epoch;
        let job = self.job_mut(grant.job);
        let Some((role, asked_memory)) = job.claim(&grant) else {
            // An earlier decision of this same round ended or restarted the job.
            self.tell_scheduler(now, Event::ContainerEnded { grant: grant.id, replace: false });
            return None;
        };
        job.last_container += 1;
        let id = ContainerId {
            job: grant.job,
            attempt: job.record.attempt,
            epoch,
            number: job.last_container,
        };
        let mut container = Container {
            id,
            role,
            extra_heap: job
                .record
                .growth_of(role, asked_memory)
                .map(|growth| growth.extra_heap)
                .unwrap_or_default(),
            node: self.nodes[grant.node.0 as usize].name.clone(),
            resources: grant.resources.clone(),
            asked_memory,
            granted: now,
            started: None,
            has_output: false,
            usage: None,
            end: None,
            stopping: None,
            executor: None,
            timeline: None,
            reservation: None,
            live: Some(Live::new(now, grant.id, false)),
        };
        self.reserve(now, &grant, &mut container);
        match role {
            Role::Worker => self.await_launches(now + self.settings.launch_timeout, id.job),
            // Stored before its launch, so that a restart cannot start it a second time.
            Role::Master | Role::Copy(_) => {
                self.outbox.writes.push(Write::Container(Box::new(container.clone())))
            }
        }
        self.install(now, container);
        self.mark_started(now, grant.job);
        if let Some(master) = &mut self.job_mut(grant.job).master {
            master.granted(id, role, grant.request);
        }
        if role == Role::Master {
            self.await_master(now, grant.job);
        }
        self.outbox.changed.insert(grant.job);
        Some(id)
    }

    /// Enters a container that has room in every index.
    pub(crate) fn install(&mut self, now: Time, container: Container) {
        let live = container.live.as_ref().expect("only live containers are installed");
        self.nodes[live.node.0 as usize].containers.insert(container.id);
        let job = self.job_mut(container.id.job);
        job.nodes_used.insert(live.node);
        job.live_containers += 1;
        job.gauge.add(now, &mut job.record.meters, &container);
        if container.reservation.is_some() {
            job.account().lend(now, Mebibytes::ZERO, container.lent());
        }
        job.containers.insert(container);
    }

    fn mark_started(&mut self, now: Time, id: JobId) {
        if self.jobs[&id].record.attempt_started.is_none() {
            let record = &mut self.job_to_save(id).record;
            record.attempt_started = Some(now);
            record.started.get_or_insert(now);
        }
    }

    /// Tells their nodes about containers, for the first time or again.
    pub(crate) fn launch(&mut self, containers: &[ContainerId]) {
        let mut gangs: BTreeMap<JobId, Arc<[String]>> = BTreeMap::new();
        for &id in containers {
            let Some(container @ Container { live: Some(live), .. }) = self.container(id) else {
                continue;
            };
            if container.is_stopping() {
                continue;
            }
            let (job, node) = (&self.jobs[&id.job], live.node);
            let terms = Terms {
                container: id,
                resources: container.resources.clone(),
                extra_heap: container.extra_heap,
                end_thrash: job.would_replace(container) && self.node(node).has(capability::GROWTH),
            };
            let effect = match container.role {
                Role::Worker => Effect::Reserve { node, terms },
                Role::Master => Effect::Launch { node, terms, copy: None, gang_hosts: None },
                Role::Copy(index) => {
                    let hosts =
                        || gangs.entry(id.job).or_insert_with(|| self.gang_hosts(job)).clone();
                    Effect::Launch {
                        node,
                        terms,
                        copy: Some(index),
                        gang_hosts: job.record.submission.gang.then(hosts),
                    }
                }
            };
            self.outbox.effects.push(effect);
        }
    }

    fn gang_hosts(&self, job: &Job) -> Arc<[String]> {
        let mut hosts = BTreeMap::new();
        for member in job.containers().filter(|member| member.id.attempt == job.record.attempt) {
            if let (Role::Copy(index), Some(node)) = (member.role, self.node_of(member)) {
                hosts.insert(index, self.node(node).record.info.host.clone());
            }
        }
        hosts.into_values().collect()
    }

    fn evict(&mut self, now: Time, container: ContainerId, cause: StopCause) {
        let cause = match cause {
            StopCause::Preempted { beneficiary } => Cause::Preempted { beneficiary },
            StopCause::LoanRevoked { holder } => Cause::LoanRevoked { holder },
            StopCause::TimeLimit => return self.check_time_limit(now, container),
        };
        self.stop(container, cause);
    }

    /// Its room stays taken until its node reports the exit, or is lost. The first cause stands.
    pub(crate) fn stop(&mut self, id: ContainerId, cause: Cause) {
        let Some(container) = self.container_mut(id).filter(|it| !it.is_stopping()) else { return };
        let Some(node) = container.live.as_ref().map(|live| live.node) else { return };
        container.stopping = Some(Box::new(Stopping { cause, is_unsent: true }));
        // A restart works those two out from the job's record, and knows of no workers.
        if container.role != Role::Worker && !matches!(cause, Cause::JobEnded | Cause::Restarted) {
            let record = Box::new(container.clone());
            self.outbox.writes.push(Write::Container(record));
        }
        self.send_stop(node, id);
    }

    pub(crate) fn send_stop(&mut self, node: NodeId, container: ContainerId) {
        let is_linked = self.node(node).is_linked();
        if let Some(stopping) = self.container_mut(container).and_then(|it| it.stopping.as_mut()) {
            stopping.is_unsent &= !is_linked;
        }
        self.outbox.effects.push(Effect::Stop { node, container, grace: self.settings.stop_grace });
    }

    /// One timer serves all of a job's grants, most of which are launched long before it fires.
    fn await_launches(&mut self, due: Time, job: JobId) {
        if !std::mem::replace(&mut self.job_mut(job).awaits_launches, true) {
            self.set_timer(due, Timer::Launches(job));
        }
    }

    pub(crate) fn expire_grants(&mut self, now: Time, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.awaits_launches = false;
        let unlaunched = job.live().filter(|it| {
            it.role == Role::Worker && it.live.as_ref().is_some_and(|live| !live.confirmed)
        });
        let dues = unlaunched.map(|it| (it.granted + self.settings.launch_timeout, it.id));
        let (expired, later): (Vec<_>, Vec<_>) = dues.partition(|&(due, _)| due <= now);
        expired.into_iter().for_each(|(_, worker)| self.stop(worker, Cause::Expired));
        if let Some((due, _)) = later.into_iter().min() {
            self.await_launches(due.max(now + BETWEEN_LOOKS), id);
        }
    }
}

impl Job {
    /// Takes what a grant answers off the job's wants. Gives its role and the memory asked for.
    fn claim(&mut self, grant: &Grant) -> Option<(Role, Mebibytes)> {
        if self.record.outcome.is_some() {
            return None;
        }
        match (&self.record.submission.work, grant.role) {
            (Work::Native { resources, .. }, _) => {
                Some((Role::Copy(self.copies.take_next(grant.request)?), resources.memory))
            }
            (Work::Yarn { master, .. }, creel_core::Role::Master) => {
                Some((Role::Master, master.as_ref()?.memory))
            }
            (Work::Yarn { .. }, creel_core::Role::Worker) => Some((
                Role::Worker,
                self.master.as_mut()?.asks.take_one(grant.request)?.resources.memory,
            )),
        }
    }
}
