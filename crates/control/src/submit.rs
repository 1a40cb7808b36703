//! Taking a job in.

use creel_core::{Demand, Event, JobSpec, Placeholders, QueueStatus, Rejected, Scheduler};
use creel_types::{JobId, JobState, Resources, Span, Time};

use crate::master::Master;
use crate::native::Copies;
use crate::words::check_words;
use crate::*;

pub const MOST_COPIES: u32 = 1_000_000;
const LONGEST_NAME: usize = 1024;
const MOST_TAGS: usize = 100;
const MOST_HOSTS: usize = 2000;
/// No real job gets this id: YARN's ids are signed.
const PROPOSED: JobId = JobId(u32::MAX);

impl Cluster {
    /// A number for a job that is about to be submitted.
    pub fn new_job_id(&mut self) -> JobId {
        self.counters.last_job += 1;
        self.has_unsaved_counters = true;
        JobId(self.counters.last_job)
    }

    pub fn submit(&mut self, now: Time, id: JobId, submission: Submission) -> Result<(), Refused> {
        if !(1..=self.counters.last_job).contains(&id.0) || self.jobs.contains(&id) {
            return Err(Refused::new(
                "bad-job-id",
                format!("job number {id} is not free; ask for a new one"),
            ));
        }
        if self.stopping {
            return Err(Refused::new(
                "cluster-stopping",
                "the cluster is stopping; submit once it is up again",
            ));
        }
        let (user, limit) = (&submission.user, self.settings.jobs_per_user);
        if self.live_jobs_by_user.get(user).is_some_and(|&jobs| jobs >= limit) {
            let message = format!(
                "{user} already has {limit} jobs waiting or running; submit when some have ended"
            );
            return Err(Refused::new("too-many-jobs", message));
        }
        let mut record = self.drafts(now, id, submission)?.put_before(&mut self.scheduler, now)?;
        let status = self.scheduler.job(now, id).expect("it was just submitted");
        record.submission.queue = Some(status.queue);
        record.submission.time_limit = status.time_limit;
        record.submission.priority = status.priority;
        let awaits_steps = record.awaits_steps();
        self.enlist(record);
        // The scheduler has seen it only to say whether it could ever run.
        if awaits_steps {
            self.leave_line(now, id);
        }
        self.watch_driver(now, id);
        self.unsaved_jobs.insert(id);
        self.await_master(now, id);
        self.await_steps(now, id);
        Ok(())
    }

    /// The queue that a job would go to, and what it would wait for or why it would be refused.
    /// It is put before a copy of the scheduler, so nothing is left behind.
    pub fn preview(
        &self,
        now: Time,
        submission: Submission,
    ) -> (Option<QueueStatus>, Result<Why, Refused>) {
        let queue = self.scheduler.route(&routing_spec(&submission, now)).ok();
        let why = self.drafts(now, PROPOSED, submission).and_then(|drafts| {
            let mut scheduler = self.scheduler.clone();
            drafts.put_before(&mut scheduler, now)?;
            Ok(scheduler.explain(now, PROPOSED).map_or_else(Why::starting, |it| self.waiting(it)))
        });
        (queue, why)
    }

    fn drafts(&self, now: Time, id: JobId, mut submission: Submission) -> Result<Drafts, Refused> {
        check(&submission)?;
        images::check(self, &submission)?;
        let keepers = self.images.hosts_for(&submission, &self.nodes);
        if let Work::Native { hosts, .. } = &mut submission.work
            && hosts.is_empty()
        {
            *hosts = keepers;
        }
        submission.check_sweep()?;
        self.check_steps(&mut submission.flow)?;
        submission.defer_ending_stalls();
        if !self.may_have_launched(&submission) {
            submission.remove_tag(Submission::LAUNCHER_TAG);
        }
        let queue = self.scheduler.route(&routing_spec(&submission, now))?;
        submission.growth &= queue.growth;
        if let Work::Yarn { workers: Some(workers), .. } = &submission.work {
            submission.gang |= queue.spark_gangs && workers.fixed;
        }
        self.opt_in(&mut submission, &queue.path);
        let record = JobRecord {
            id,
            findings: std::mem::take(&mut submission.findings),
            submission,
            submitted: now,
            started: None,
            attempt: 1,
            attempt_started: None,
            failed_attempts: 0,
            endpoint: None,
            outcome: None,
            meters: Meters::default(),
            growth: Vec::new(),
            standing: Standing::default(),
        };
        Ok(Drafts { grown: self.with_sizes_that_worked(&record), asked: record })
    }

    /// A job's number may linger in an environment, or be another cluster's.
    fn may_have_launched(&self, submission: &Submission) -> bool {
        submission.launcher().and_then(|id| self.job(id)).is_some_and(|Job { record, .. }| {
            record.state() == JobState::Running
                && record.submission.work.is_native()
                && record.submission.user == submission.user
        })
    }

    /// Enters a job that has not settled in the books.
    pub(crate) fn enlist(&mut self, record: JobRecord) {
        *self.live_jobs_by_user.entry(record.submission.user.clone()).or_default() += 1;
        self.sizer.enlist(record.id, &record.submission);
        let mut job = Job::new(record);
        job.begin_attempt();
        let id = job.record.id;
        self.jobs.insert(job);
        self.await_expiry(id);
    }
}

/// A job as it was asked for, and with the larger sizes that it needed last time.
struct Drafts {
    asked: JobRecord,
    grown: Option<JobRecord>,
}

impl Drafts {
    /// Sizes that worked once may no longer fit; then the job runs as it was asked for.
    fn put_before(self, scheduler: &mut Scheduler, now: Time) -> Result<JobRecord, Refused> {
        let mut submit =
            |record: JobRecord| record.submit(scheduler, now, record.spec()).map(|()| record);
        match self.grown.map(&mut submit) {
            Some(Ok(grown)) => Ok(grown),
            _ => Ok(submit(self.asked)?),
        }
    }
}

impl Job {
    pub(crate) fn begin_attempt(&mut self) {
        self.last_container = 0;
        match self.record.submission.work {
            Work::Native { .. } => self.copies = Copies::all(self.record.submission.indices()),
            Work::Yarn { .. } => self.master = Some(Box::new(Master::default())),
        }
    }
}

impl JobRecord {
    pub(crate) fn submit(
        &self,
        scheduler: &mut Scheduler,
        now: Time,
        spec: JobSpec,
    ) -> Result<(), Rejected> {
        match self.submission.image() {
            Some(_) => scheduler.submit_with_image(now, self.id, spec)?,
            None => scheduler.apply(now, Event::Submitted { job: self.id, spec })?,
        }
        self.launcher().map_or(Ok(()), |launcher| scheduler.set_launcher(self.id, launcher))
    }

    pub(crate) fn spec(&self) -> JobSpec {
        JobSpec {
            demand: self.demand(),
            held_idle_mb_s: self.meters.held_idle_mb_s,
            ..routing_spec(&self.submission, self.eligible())
        }
    }

    /// What an attempt needs in order to start.
    pub(crate) fn demand(&self) -> Demand {
        let Submission { work, label, gang, flow, .. } = &self.submission;
        match work {
            &Work::Native { copies, .. } => {
                Demand::Native(self.native_request(copies.min(flow.max_running.unwrap_or(copies))))
            }
            Work::Yarn { master, workers, .. } => {
                // Workers that it has kept may fill all the room there is for them.
                let has_kept = self.attempt > 1 && self.submission.keeps_workers();
                let workers = workers.as_ref().filter(|_| !has_kept).map(|workers| Placeholders {
                    count: if *gang { workers.count.max(1) } else { 1 },
                    resources: self.grown(Role::Worker, &workers.resources),
                    label: label.clone(),
                });
                match master {
                    Some(size) => Demand::Managed {
                        master: self.grown(Role::Master, size),
                        label: self.submission.master_label(),
                        workers,
                    },
                    None => Demand::Unmanaged { workers },
                }
            }
        }
    }
}

/// All but the demand, which depends on the queue.
fn routing_spec(submission: &Submission, submitted: Time) -> JobSpec {
    JobSpec {
        groups: submission.groups.clone(),
        queue: submission.queue.clone(),
        priority: submission.priority,
        time_limit: submission.time_limit,
        preemptible: submission.preemptible,
        spread: submission.spread,
        gang: submission.gang,
        ..JobSpec::new(
            &submission.user,
            &submission.name,
            submitted,
            Demand::Unmanaged { workers: None },
        )
    }
}

fn check(submission: &Submission) -> Result<(), Refused> {
    let bad = |message: String| Err(Refused::new("bad-job", message));
    if submission.name.len() > LONGEST_NAME {
        return bad(format!("a job's name has at most {LONGEST_NAME} bytes; shorten it"));
    }
    check_words("label", &submission.label, 1)?;
    check_words("queue's name", &submission.queue, 1)?;
    check_words("key", submission.flow.key.iter().map(|key| &key.name), 1)?;
    check_words("tag", &submission.tags, MOST_TAGS)?;
    match &submission.work {
        Work::Native { hosts, resources, .. } => {
            check_words("host", hosts, MOST_HOSTS)?;
            check_words("resource", resources.extras.keys(), MOST_TAGS)?;
        }
        Work::Yarn { kind, .. } => check_words("job's type", [kind], 1)?,
    }
    if submission.time_limit.is_some_and(|limit| limit.0 == 0) {
        return bad("a time limit of zero lets nothing run; raise it or leave it out".into());
    }
    for tag in
        [Submission::STALL_AFTER_TAG, Submission::ATTEMPT_WINDOW_TAG, Submission::LIFETIME_TAG]
    {
        if let Some(Err(error)) = submission.tag(tag).map(str::parse::<Span>) {
            return bad(format!("in the tag {tag}, {error}"));
        }
    }
    let sized: Option<&Resources> = match &submission.work {
        Work::Native { copies, .. } if !(1..=MOST_COPIES).contains(copies) => {
            return bad(format!("a job has from 1 to {MOST_COPIES} copies, not {copies}"));
        }
        Work::Native { resources, .. } => Some(resources),
        Work::Yarn { master, .. } => master.as_ref(),
    };
    match sized {
        Some(size) if size.memory.0 == 0 => {
            bad("a container needs memory; ask for at least 1m".into())
        }
        _ => Ok(()),
    }
}
