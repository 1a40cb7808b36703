//! The end of an attempt or of a job, and how long it is remembered.

use std::mem::take;

use creel_core::{Demand, Event};
use creel_types::node::{Exit, MemoryKind};
use creel_types::{Finding, JobId, JobState, Severity, Span, Time};

use crate::cluster::Timer;
use crate::*;

/// After its goodbye a master still has files to delete and logs to flush.
const MASTER_LINGER: Span = Span::seconds(30);
/// ILL, ABRT, BUS, FPE and SEGV, which a program brings on itself.
const CRASH_SIGNALS: [i32; 5] = [4, 6, 7, 8, 11];

impl Cluster {
    /// Killing a job that has ended changes nothing.
    pub fn kill(&mut self, now: Time, job: JobId, message: String) {
        if self.jobs.contains(&job) {
            self.end_job(now, job, Outcome::new(now, JobState::Killed, "killed", message, ""));
        }
    }

    /// Kills what runs and starts nothing more. Waiting jobs stay stored for the next start.
    pub fn stop_cluster(&mut self, now: Time) {
        self.stopping = true;
        let running = self.jobs().filter(|job| job.record.state() == JobState::Running);
        for job in running.map(|job| job.record.id).collect::<Vec<_>>() {
            let message = "The cluster was stopped while it ran.";
            self.end_job(
                now,
                job,
                Outcome::new(now, JobState::Killed, "cluster-stopped", message, "Submit it again."),
            );
        }
        for container in self.nodes.iter().flat_map(Node::containers).collect::<Vec<_>>() {
            self.stop(container, Cause::JobEnded);
        }
        self.checkpoint(now);
    }

    /// The first outcome stands, unless it only said that the driver was still running.
    pub(crate) fn end_job(&mut self, now: Time, id: JobId, outcome: Outcome) {
        if self.jobs[&id].record.state().has_ended() {
            return;
        }
        let had_stopped = self.jobs[&id].record.awaits_driver();
        let (state, lingers) = (outcome.state, outcome.from_master || !outcome.state.has_ended());
        if !had_stopped {
            self.read_held_meter(now, id);
            let succeeded = matches!(state, JobState::Succeeded | JobState::Running);
            self.tell_scheduler(now, Event::JobEnded { job: id, succeeded });
        }
        let job = self.job_to_save(id);
        job.record.outcome = Some(outcome);
        job.close_memory_findings(now);
        job.record.close_findings();
        match state.has_ended() {
            true => self.unwatch_driver(id),
            false => self.await_driver(now, id),
        }
        if !had_stopped {
            let master = self.dismiss_master(id).filter(|_| lingers);
            if let Some(master) = master {
                self.set_timer(now + MASTER_LINGER, Timer::Linger(master));
            }
            self.stop_containers(id, Cause::JobEnded, |it| Some(it.id) == master);
        }
        self.settle_if_done(now, id);
    }

    /// Gives up the current attempt and all it runs for a new one, which keeps the job's place in line.
    pub(crate) fn restart(&mut self, now: Time, id: JobId, cause: String) {
        if self.jobs[&id].record.outcome.is_none() {
            self.dismiss_master(id);
            self.next_attempt(id, cause, |_| false);
            self.seek_room(now, id);
        }
    }

    /// Like [`restart`](Self::restart), after a pause, and with the workers if the job keeps them.
    pub(crate) fn replace_master(&mut self, now: Time, id: JobId, cause: String, pause: Span) {
        let job = self.job_mut(id);
        let keeps = job.record.submission.keeps_workers();
        let unheard =
            job.master.as_mut().filter(|_| keeps).map(|it| take(&mut it.unconfirmed_exits));
        self.dismiss_master(id);
        // The next master could not launch what was only granted.
        self.next_attempt(id, cause, |it| {
            keeps && it.role == Role::Worker && it.live.as_ref().is_some_and(|live| live.confirmed)
        });
        let master = self.job_mut(id).master.as_mut().expect("an attempt has a master");
        master.unconfirmed_exits = unheard.unwrap_or_default();
        if pause == Span::ZERO {
            return self.seek_room(now, id);
        }
        master.paused_until = Some(now + pause);
        self.set_timer(now + pause, Timer::Retry(id));
        let demand = Demand::Started { native: false };
        self.tell_scheduler(now, Event::JobRestarted { job: id, demand });
    }

    pub(crate) fn check_retry(&mut self, now: Time, id: JobId) {
        let master = self.jobs.get_mut(&id).and_then(|job| job.master.as_mut());
        if master.and_then(|it| it.paused_until.take_if(|until| *until <= now)).is_some() {
            self.seek_room(now, id);
        }
    }

    fn next_attempt(&mut self, id: JobId, cause: String, is_kept: impl Fn(&Container) -> bool) {
        self.stop_containers(id, Cause::Restarted, is_kept);
        let job = self.job_to_save(id);
        let message = format!("Attempt {} was given up. {cause}", job.record.attempt);
        job.record.replace_finding(Finding::new("restarted", Severity::Info, message, ""));
        job.record.attempt += 1;
        job.record.attempt_started = None;
        job.record.endpoint = None;
        job.begin_attempt();
    }

    pub(crate) fn seek_room(&mut self, now: Time, id: JobId) {
        let record = &self.jobs[&id].record;
        let demand = if record.standing.is_paused { record.no_demand() } else { record.demand() };
        match self.scheduler.apply(now, Event::JobRestarted { job: id, demand }) {
            Ok(()) => self.await_master(now, id),
            Err(rejected) => self.end_job(now, id, Outcome::refused(now, &rejected.into())),
        }
    }

    fn stop_containers(
        &mut self,
        job: JobId,
        cause: Cause,
        is_spared: impl Fn(&Container) -> bool,
    ) {
        let doomed: Vec<_> =
            self.jobs[&job].live().filter(|it| !is_spared(it)).map(|it| it.id).collect();
        doomed.into_iter().for_each(|container| self.stop(container, cause));
    }

    /// Once an ended job's last container is gone, only its record stays in memory.
    pub(crate) fn settle_if_done(&mut self, now: Time, id: JobId) {
        if !self.jobs[&id].is_settled() {
            return;
        }
        // Its last containers may have brought findings since it ended.
        self.job_mut(id).record.close_findings();
        self.review_sizes(id);
        self.learn_from_run(now, id);
        let job = self.job_to_save(id);
        let account = job.account.take().filter(|_| job.record.submission.is_right_sized());
        job.record.standing.tally = job.final_tally();
        let Job { nodes_used, gauge, dependents, .. } =
            std::mem::replace(job, Job::new(job.record.clone()));
        job.account = account;
        let user = job.record.submission.user.clone();
        if let Some(live_jobs) = self.live_jobs_by_user.get_mut(&user) {
            *live_jobs -= 1;
        }
        self.outbox.writes.push(Write::Settled { job: id, timeline: gauge.timeline.samples });
        nodes_used.iter().for_each(|node| self.clean_up(node, id));
        self.note_settled(id, dependents);
        self.prune(now);
        self.settled.push_back(id);
    }

    pub(crate) fn prune(&mut self, now: Time) {
        while let Some(&oldest) = self.settled.front() {
            let ended =
                self.jobs[&oldest].record.outcome.as_ref().map_or(now, |outcome| outcome.at);
            if self.settled.len() < self.settings.history_jobs
                && now - ended < self.settings.history_age
            {
                break;
            }
            self.settled.pop_front();
            self.jobs.remove(&oldest);
            self.outbox.writes.push(Write::ForgetJob(oldest));
        }
    }
}

impl Outcome {
    /// For a job that, once accepted, asked for what can never be given.
    pub(crate) fn refused(now: Time, refused: &Refused) -> Self {
        let message = format!("It asked for what it can never get: {refused}.");
        Self::new(
            now,
            JobState::Failed,
            refused.code,
            message,
            "Change the request and submit it again.",
        )
    }
}

impl JobRecord {
    pub(crate) fn success(&self, now: Time) -> Outcome {
        let message =
            format!("It succeeded after running for {}.", now - self.started.unwrap_or(now));
        Outcome {
            exit_code: Some(0),
            ..Outcome::new(now, JobState::Succeeded, "succeeded", message, "")
        }
    }

    pub(crate) fn out_of_time(&self, now: Time) -> Outcome {
        let limit = self.submission.time_limit.unwrap_or_default();
        let message = format!("It was stopped at its time limit of {limit}.");
        Outcome::new(now, JobState::Failed, Cause::TimeLimit.code(), message, self.longer_limit())
    }

    pub(crate) fn failure_of(&self, now: Time, container: &Container) -> Outcome {
        let end = container.end.as_deref().expect("only an ended container fails its job");
        let story = container.story().unwrap_or_default();
        let outcome = Outcome::new(
            now,
            JobState::Failed,
            end.cause.code(),
            story,
            self.remedy_for(container),
        );
        Outcome { exit_code: end.exit_code, ..outcome }
    }

    fn longer_limit(&self) -> &'static str {
        match self.submission.work.is_native() {
            true => "Raise --time-limit.",
            false => "Raise the limit with the application tag time-limit=….",
        }
    }

    /// What the end alone supports. A finding that names the cause has a better remedy.
    pub(crate) fn remedy_for(&self, container: &Container) -> String {
        let (native, id) = (self.submission.work.is_native(), self.id);
        let end = container.end.as_deref().expect("only an ended container needs a remedy");
        let output = match container.has_output {
            true => format!("`creel logs {id}` has its whole output."),
            false => "It printed nothing.".into(),
        };
        match end.cause {
            Cause::Exited(Exit::BadLaunch(_)) if self.submission.image().is_some() => {
                "Check the image, its login and its mounts.".into()
            }
            Cause::Exited(Exit::BadLaunch(_)) => {
                "Make sure that every node has the program and its files, and can run them.".into()
            }
            Cause::Exited(Exit::Signal(signal)) if CRASH_SIGNALS.contains(&signal) => {
                format!("Mend the program, which crashed. {output}")
            }
            Cause::Exited(Exit::Signal(_)) => {
                format!(
                    "Creel did not send that signal: see what did, on {}. {output}",
                    container.node
                )
            }
            Cause::Exited(Exit::Code(_)) => format!("See what the program means by that. {output}"),
            Cause::Exited(Exit::Stalled) => format!("See what it was waiting for. {output}"),
            Cause::OutOfMemory { .. } if native => {
                "Raise --memory, or allow --retries so that it is run again with more.".into()
            }
            Cause::OutOfMemory { kind: MemoryKind::Heap, .. } => {
                "Give the master a larger heap.".into()
            }
            Cause::OutOfMemory { .. } => "Give the master more memory outside its heap.".into(),
            Cause::TimeLimit => self.longer_limit().into(),
            _ if native => {
                "Submit it again; with --retries, such a copy is run again by itself.".into()
            }
            _ => "Check the nodes with `creel nodes`, and submit it again.".into(),
        }
    }
}
