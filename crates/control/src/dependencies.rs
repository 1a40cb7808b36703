//! Jobs that wait for other jobs.
//!
//! Only the names are stored. Who waits for whom is rebuilt from them, and each edge is then
//! visited once. A step counts as over when its containers are gone, so nothing of it still writes.

use std::collections::BTreeSet;

use creel_types::{JobId, JobState, Time, counted};

use crate::*;

/// Keeps a job's record well below what a store takes.
const MOST_STEPS: usize = 50_000;
const MOST_NAMED: usize = 10;
const MOST_DESCRIBED: usize = 3;

/// A job that has settled, with those that have yet to hear of it.
#[derive(Clone)]
pub(crate) struct Settled {
    step: JobId,
    /// Kept here, since a short history may forget the job first.
    failure: Option<Failure>,
    dependents: Vec<JobId>,
}

#[derive(Clone)]
struct Failure {
    doom: Doom,
    message: String,
}

impl Cluster {
    /// Refuses unknown jobs, and leaves each named once.
    pub(crate) fn check_steps(&self, flow: &mut Flow) -> Result<(), Refused> {
        if flow.after.len() + flow.after_any.len() > MOST_STEPS {
            let message = format!(
                "a job depends on at most {MOST_STEPS} others; gather them in groups, or use a sweep"
            );
            return Err(Refused::new("bad-job", message));
        }
        if let Some(unknown) = flow.steps().find(|step| !self.jobs.contains(step)) {
            let message = format!("there is no job {unknown} to wait for; `creel jobs` lists them");
            return Err(Refused::new("not-found", message));
        }
        if flow.steps().next().is_some() {
            let after = BTreeSet::from_iter(flow.after.iter().copied());
            let any = BTreeSet::from_iter(flow.after_any.iter().copied());
            flow.after_any = any.difference(&after).copied().collect();
            flow.after = after.into_iter().collect();
        }
        Ok(())
    }

    /// A step that has left the history is over, and did not doom the job when it ended.
    pub(crate) fn await_steps(&mut self, now: Time, id: JobId) {
        let Some(Job { record, .. }) = self.job(id) else { return };
        if record.outcome.is_some() || !record.awaits_steps() {
            return;
        }
        let flow = &record.submission.flow;
        if let Some(failure) = flow.after.iter().find_map(|&step| self.failure(self.job(step)?)) {
            return self.doom(now, id, failure);
        }
        let is_open = |step: &JobId| self.job(*step).is_some_and(|step| !step.is_settled());
        let open = Vec::from_iter(flow.steps().filter(is_open));
        open.iter().for_each(|&step| self.job_mut(step).dependents.push(id));
        self.job_mut(id).steps_left = open.len() as u32;
        if open.is_empty() {
            self.release_job(now, id);
        }
    }

    /// For a job that has just settled.
    pub(crate) fn note_settled(&mut self, step: JobId, dependents: Vec<JobId>) {
        if !dependents.is_empty() {
            let failure = self.failure(&self.jobs[&step]);
            self.settled_steps.push(Settled { step, failure, dependents });
        }
    }

    /// A loop and no recursion, since one failure may doom a chain of any length.
    pub(crate) fn tell_dependents(&mut self, now: Time) {
        while let Some(Settled { step, failure, dependents }) = self.settled_steps.pop() {
            for id in dependents {
                let Some(job) = self.jobs.get_mut(&id).filter(|it| it.record.outcome.is_none())
                else {
                    continue;
                };
                job.steps_left -= 1;
                let needs_success = job.record.submission.flow.after.binary_search(&step).is_ok();
                match failure.as_ref().filter(|_| needs_success) {
                    Some(failure) => self.doom(now, id, failure.clone()),
                    None if job.steps_left == 0 => self.release_job(now, id),
                    None => {}
                }
            }
        }
    }

    fn release_job(&mut self, now: Time, id: JobId) {
        let record = &mut self.job_to_save(id).record;
        record.standing.released = Some(now);
        if !record.standing.is_paused {
            self.enter_line(now, id);
        }
    }

    fn doom(&mut self, now: Time, id: JobId, Failure { doom, message }: Failure) {
        self.job_to_save(id).record.standing.doom = Some(doom);
        if self.job(doom.step).is_some_and(|step| !step.record.standing.has_doomed) {
            self.job_to_save(doom.step).record.standing.has_doomed = true;
        }
        let remedy = format!("`creel why {}` says what went wrong.", doom.origin);
        let outcome = Outcome::new(now, JobState::Failed, "dependency-failed", message, remedy);
        self.end_job(now, id, outcome);
    }

    /// What to tell a job that needed this one to succeed, if it did not.
    fn failure(&self, job: &Job) -> Option<Failure> {
        let record = &job.record;
        if !job.is_settled() || record.state() == JobState::Succeeded {
            return None;
        }
        let origin = record.standing.doom.map_or(record.id, |doom| doom.origin);
        let mut message = format!("It was to run after {}.", describe(job));
        if origin != record.id {
            let first = self.job(origin).map_or(format!("job {origin}"), describe);
            message += &format!(" That goes back to {first}.");
        }
        Some(Failure { doom: Doom { step: record.id, origin }, message })
    }

    /// Why the job is not in line, if that is for other jobs.
    pub(crate) fn wait_for_steps(&self, job: &Job) -> Option<Why> {
        let steps = job.record.awaits_steps().then(|| job.record.submission.flow.steps())?;
        let open = steps.filter_map(|step| self.job(step)).filter(|step| !step.is_settled());
        let open = Vec::from_iter(open.take(MOST_NAMED));
        let described = Vec::from_iter(open.iter().copied().take(MOST_DESCRIBED).map(describe));
        let rest = match (job.steps_left as usize).saturating_sub(described.len()) {
            0 => String::new(),
            rest => format!("; and {}", counted(rest, "other")),
        };
        let message = format!(
            "It waits for {}{rest}. Until then it takes no room and no place in line.",
            described.join("; ")
        );
        let remedy = format!("`creel why {}` says how that one fares.", open.first()?.record.id);
        let blocked_by = open.iter().map(|step| step.record.id).collect();
        Some(Why { blocked_by, ..Why::new("dependency", message, remedy) })
    }
}

fn describe(Job { record, live_containers, .. }: &Job) -> String {
    let reason = record.outcome.as_ref().map_or("", |outcome| &outcome.reason);
    let state = match record.state() {
        state if state.has_ended() && *live_containers > 0 => "is stopping its containers".into(),
        JobState::Failed if record.standing.doom.is_some() => "never started".into(),
        JobState::Failed => format!("failed ({reason})"),
        JobState::Killed => "was killed".into(),
        _ if record.standing.is_paused => "is paused".into(),
        state => format!("is {state}"),
    };
    format!("job {} ({}), which {state}", record.id, record.submission.name)
}
