//! A container's end: freeing its room, and deciding what becomes of its job.

use creel_core::{Event, NodeId};
use creel_types::node::{Course, Exit, ExitReport, MemoryKind, Stop, Usage};
use creel_types::{ContainerId, Mebibytes, Time};

use crate::*;

impl Cluster {
    /// As [`container_finished`](Self::container_finished), for a node that reports no course.
    pub fn container_exited(&mut self, now: Time, node: NodeId, report: ExitReport) {
        let course = self.likely_course(&report);
        self.container_finished(now, node, report, course);
    }

    /// Hearing of an exit twice is harmless. The report's own time is of another clock, and unused.
    pub fn container_finished(
        &mut self,
        now: Time,
        node: NodeId,
        report: ExitReport,
        course: Course,
    ) {
        self.adopt(now, node, report.container, None, course);
        self.take_exit(now, node, report, course, now);
    }

    /// A stop that went out before the exit came in is taken to have caused it. If the two crossed,
    /// finished work is run again or called unfinished, which is the lesser harm.
    pub(crate) fn likely_course(&self, report: &ExitReport) -> Course {
        let stopping = self.container(report.container).and_then(|it| it.stopping.as_deref());
        let blames_supervisor = report.error.as_ref().is_some_and(|it| it.contains("supervisor"));
        Course {
            may_have_run: report.exit == Exit::NodeFault
                && (report.has_output || blames_supervisor),
            stop: stopping.filter(|stopping| !stopping.is_unsent).map(|_| Stop::Asked),
            ..Course::default()
        }
    }

    pub(crate) fn take_exit(
        &mut self,
        now: Time,
        node: NodeId,
        mut report: ExitReport,
        course: Course,
        at: Time,
    ) {
        let id = report.container;
        let is_here = |it: &&mut Container| it.live.as_ref().is_some_and(|live| live.node == node);
        let Some(container) = self.container_mut(id).filter(is_here) else {
            // A master that has yet to hear of this exit sends the acknowledgement when it has.
            if !self
                .jobs
                .get(&id.job)
                .and_then(|job| job.master.as_ref())
                .is_some_and(|master| master.has_yet_to_hear(id))
            {
                self.outbox.effects.push(Effect::Acknowledge { node, container: id });
            }
            return;
        };
        if course.may_have_run {
            container.started.get_or_insert(container.granted);
        }
        let launch_failed = report.exit == Exit::NodeFault && container.started.is_none();
        let has_cut_heap = container.has_cut_heap();
        let stopped_for = container.stopping.as_ref().map(|stopping| stopping.cause);
        // A worker's master may ask too. For any other, it was the node's own agent.
        if course.stop == Some(Stop::Asked)
            && stopped_for.is_none()
            && container.role != Role::Worker
        {
            report.exit = Exit::NodeFault;
            report.error = Some("its agent was shut down, and stopped it".into());
        }
        if report.has_output {
            self.container_wrote(id);
        }
        // A stock node has no readings.
        if report.usage != Usage::default() {
            self.record_usage(now, id, report.usage);
        }
        self.count_launch(now, node, !launch_failed);
        let has_no_status = matches!(report.exit, Exit::NeverStarted | Exit::NodeFault);
        // A program that catches TERM may exit with any status, even 0.
        let cause = match (course.stop, stopped_for, report.out_of_memory) {
            (Some(Stop::TimeLimit), ..) => Cause::TimeLimit,
            (stop, Some(cause), _) if stop.is_some() || has_no_status => cause,
            (Some(Stop::Reclaimed), ..) => Cause::RECLAIMED,
            (.., Some(kind @ MemoryKind::Heap)) if has_cut_heap => {
                // Their advice would be for the cut heap, which is none of the user's doing.
                report.findings.retain(|finding| !finding.is_about_memory());
                Cause::OutOfMemory { kind, replaced_by: self.restore_heaps(id) }
            }
            (.., Some(kind)) => {
                let replaced_by = self.grow(now, id, kind, report.error.as_deref());
                Cause::OutOfMemory { kind, replaced_by }
            }
            (.., None) => Cause::Exited(report.exit),
        };
        let exit_code = match report.exit {
            Exit::Code(code) | Exit::BadLaunch(code) => Some(code),
            Exit::Signal(signal) => Some(signal.saturating_add(128)),
            Exit::NeverStarted | Exit::NodeFault | Exit::Stalled => None,
        };
        let own_doing = matches!(cause, Cause::Exited(_) | Cause::OutOfMemory { .. });
        self.learn_from_exit(id, cause, &course);
        self.note_exit_findings(id, cause, report.findings);
        let error = report.error.filter(|_| own_doing);
        if cause == Cause::TimeLimit {
            self.run_out_of_time(now, id);
        }
        self.end_container(now, id, End { at, cause, exit_code, error, rerun: false });
    }

    pub fn container_started(&mut self, now: Time, id: ContainerId) {
        if let Some(Container { live: Some(live), started, .. }) = self.container_mut(id) {
            live.confirmed = true;
            live.active = now;
            started.get_or_insert(now);
        }
    }

    /// Its master has launched it and its node is fetching its files, so the grant does not expire.
    pub fn container_fetching(&mut self, id: ContainerId) {
        if let Some(Container { live: Some(live), .. }) = self.container_mut(id) {
            live.confirmed = true;
        }
    }

    pub fn container_is_executor(&mut self, id: ContainerId, executor: u32) {
        self.container_mut(id)
            .into_iter()
            .for_each(|container| container.executor = Some(executor));
    }

    pub fn container_wrote(&mut self, id: ContainerId) {
        if let Some(container) = self.container_mut(id).filter(|container| !container.has_output) {
            container.has_output = true;
            self.job_mut(id.job).note_output(id);
            self.outbox.changed.insert(id.job);
        }
    }

    /// Ends a container whose node will never report on it.
    pub(crate) fn write_off(
        &mut self,
        now: Time,
        id: ContainerId,
        cause: Cause,
        error: Option<&str>,
    ) {
        let Some(container) = self.container(id).filter(|it| it.live.is_some()) else { return };
        let (cause, error) = match &container.stopping {
            Some(stopping) => (stopping.cause, None),
            None => (cause, error.map(Into::into)),
        };
        // What it wrote while its node was away is there to read, should the node return.
        if cause == Cause::NodeLost && container.started.is_some() {
            self.container_wrote(id);
        }
        self.end_container(now, id, End { at: now, cause, exit_code: None, error, rerun: false });
    }

    fn end_container(&mut self, now: Time, id: ContainerId, mut end: End) {
        let job = self.jobs.get_mut(&id.job).expect("a live container has a job");
        let matters = job.depends_on(id);
        end.rerun = matters && job.reruns(id, end.cause);
        let container = job.containers.get_mut(id).expect("it was live a moment ago");
        let live = container.live.take().expect("it was live a moment ago");
        let (role, cause, rerun) = (container.role, end.cause, end.rerun);
        (container.end, container.stopping) = (Some(Box::new(end)), None);
        job.live_containers -= 1;
        job.gauge.remove(now, &mut job.record.meters, container);
        let is_largest = container.peak_memory() >= job.record.meters.peak_container;
        job.gauge.followed.see_off(container, is_largest);
        if let Some(account) = &mut job.account {
            account.lend(now, container.lent(), Mebibytes::ZERO);
        }
        let node = &mut self.nodes[live.node.0 as usize];
        node.containers.remove(&id);
        node.used = node
            .used
            .saturating_sub(container.usage.as_ref().map(|usage| usage.memory).unwrap_or_default());
        self.outbox.changed.insert(id.job);
        let eviction = evictions::finding(container).filter(|_| matters);

        let worker_lost = role == Role::Worker && !cause.is_success() && cause != Cause::Released;
        let replace =
            matters && job.record.submission.gang && !cause.is_eviction() && (rerun || worker_lost);
        self.tell_scheduler(now, Event::ContainerEnded { grant: live.grant, replace });
        if let Some(eviction) = eviction {
            self.job_to_save(id.job).record.replace_finding(eviction);
        }
        if matters {
            self.note_failure(now, id);
        }
        if matters && cause == Cause::NodeLost {
            let node = self.node(live.node).name.clone();
            lost_nodes::note_loss(&mut self.job_to_save(id.job).record, &node);
        }
        match role {
            Role::Worker if matters => self.worker_ended(id, live.node),
            _ => self.file_exit(id),
        }
        match role {
            Role::Copy(index) if matters => self.copy_ended(now, id, index),
            Role::Master if matters => self.master_ended(now, id),
            _ if matters => {}
            _ => self.settle_if_done(now, id.job),
        }
    }
}
