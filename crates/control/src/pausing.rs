//! Pausing a job, and taking one out of the scheduler's sight and back.

use creel_core::{Demand, Event, JobSpec};
use creel_types::{JobId, Time, counted};

use crate::*;

impl Cluster {
    /// A paused job starts nothing more, and what runs goes on. Saying so twice is harmless.
    pub fn set_paused(&mut self, now: Time, id: JobId, is_paused: bool) -> Result<(), Refused> {
        if self.live_job(id)?.record.standing.is_paused == is_paused {
            return Ok(());
        }
        let job = self.job_to_save(id);
        job.record.standing.is_paused = is_paused;
        let is_resting = job.master.as_ref().is_some_and(|master| master.paused_until.is_some());
        match (job.record.started, job.record.attempt_started) {
            (None, _) if job.record.awaits_steps() => {}
            (None, _) if is_paused => self.leave_line(now, id),
            (None, _) => self.enter_line(now, id),
            (_, None) if is_resting => {}
            (_, None) => self.seek_room(now, id),
            (_, Some(_)) => self.restate_requests(now, id),
        }
        Ok(())
    }

    pub(crate) fn live_job(&self, id: JobId) -> Result<&Job, Refused> {
        self.job(id).filter(|job| job.record.outcome.is_none()).ok_or_else(|| {
            Refused::new("job-ended", format!("job {id} has ended, so there is nothing to change"))
        })
    }

    /// It was accepted once, so it is not refused now. It counts as restored only if it would be,
    /// since a restored job's later requests are not held to its queue's limits.
    pub(crate) fn enter_line(&mut self, now: Time, id: JobId) {
        let (record, scheduler) = (&self.jobs[&id].record, &mut self.scheduler);
        let is_routed = scheduler.route(&record.spec()).is_ok_and(|it| it.path == record.queue());
        if !(is_routed && record.submit(scheduler, now, record.spec()).is_ok())
            && let Err(rejected) =
                record.submit(scheduler, now, JobSpec { restored: true, ..record.spec() })
        {
            return self.end_job(now, id, Outcome::refused(now, &rejected.into()));
        }
        let queue = self.scheduler.job(now, id).map(|status| status.queue);
        let submission = &mut self.job_to_save(id).record.submission;
        submission.queue = queue;
        if submission.is_right_sized() {
            self.sizer.outdate(id);
        }
    }

    /// For a job that has never had a container.
    pub(crate) fn leave_line(&mut self, now: Time, id: JobId) {
        self.read_held_meter(now, id);
        self.tell_scheduler(now, Event::JobEnded { job: id, succeeded: false });
    }

    /// Tells the scheduler again all that the job wants.
    pub(crate) fn restate_requests(&mut self, now: Time, id: JobId) {
        let Some(master) = &self.jobs[&id].master else { return self.request_copies(now, id) };
        let open = master.asks.open().collect();
        if let Err(refused) = self.send_requests(now, id, open) {
            self.end_job(now, id, Outcome::refused(now, &refused));
        }
    }

    /// Why the job asks the scheduler for nothing, if it would like to.
    pub(crate) fn holdup(&self, now: Time, job: &Job) -> Option<Why> {
        if !job.record.standing.is_paused {
            return self.wait_for_steps(job).or_else(|| job.pause(now)).or_else(|| job.rest(now));
        }
        let running = match job.live_containers {
            0 => String::new(),
            count => format!(" It still has {}.", counted(count, "container")),
        };
        let message = format!("It is paused, and starts nothing more.{running}");
        Some(Why::new(
            "paused",
            message,
            format!("`creel resume {}` lets it go on.", job.record.id),
        ))
    }
}

impl JobRecord {
    /// What the scheduler is told of a paused job that has run before.
    pub(crate) fn no_demand(&self) -> Demand {
        Demand::Started { native: self.submission.work.is_native() }
    }
}
