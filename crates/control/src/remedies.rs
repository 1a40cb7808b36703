//! Follows a remedy with the commands that carry it out, ready to paste.

use creel_core::{Demand, JobSpec, QueueStatus, RemedyStep};
use creel_types::{JobId, JobState, Span, Time};

use crate::*;

impl Cluster {
    pub(crate) fn add_commands(&self, now: Time, job: &Job, steps: &[RemedyStep], why: &mut Why) {
        let commands = match &job.record.outcome {
            Some(outcome) => Vec::from_iter(self.to_run_again(job, outcome, &why.remedy)),
            None => Vec::from_iter(
                steps.iter().filter_map(|&step| self.to_take(now, job, step, &why.blocked_by)),
            ),
        };
        for command in commands {
            why.remedy += if why.remedy.is_empty() { "" } else { "\n" };
            why.remedy += &command;
        }
    }

    fn to_run_again(&self, job: &Job, outcome: &Outcome, words: &str) -> Option<String> {
        if let Some(origin) = job.record.standing.doom.and_then(|doom| self.job(doom.origin)) {
            return Some(match rerun(origin) {
                Some(rerun) => format!("Once that is mended: `{rerun}`"),
                None => String::from(
                    "Submit that job again, and then rerun the first that waited for it with \
                     --dependents and the new job as --after.",
                ),
            });
        }
        let record = &job.record;
        let longer = || typed(record.submission.time_limit.unwrap_or_default() * 2);
        let Some(rerun) = rerun(job) else {
            let is_late = outcome.reason == Cause::TimeLimit.code();
            return is_late
                .then(|| format!("For example: `--conf spark.yarn.tags=time-limit={}`", longer()));
        };
        match outcome.reason.as_str() {
            "cluster-stopped" | "node-lost" | "node-drained" | "node-fault" | "preempted" => {
                Some(format!("To run it again: `{rerun}`"))
            }
            _ if outcome.state != JobState::Failed => None,
            "time-limit" => {
                Some(format!("With twice as long: `{rerun} --time-limit {}`", longer()))
            }
            // A new size would leave the remembered one behind, and with it the larger heap.
            "out-of-memory" if !record.growth.is_empty() => {
                Some(format!("With the larger heap: `{rerun}`"))
            }
            "out-of-memory" | "killed-for-memory" => {
                let had = record.grown(Role::Worker, record.submission.work.members()?.1).memory;
                let most = self.scheduler.largest_container(None)?.memory;
                let advised = words.split_once("--memory ").and_then(|(_, rest)| {
                    rest.split(|it: char| !it.is_alphanumeric()).next()?.parse().ok()
                });
                let more = advised.or(Some((had * 2).min(most)).filter(|&more| more > had))?;
                Some(format!("With more memory: `{rerun} --memory {}`", more.as_setting()))
            }
            _ => Some(format!("Once that is mended: `{rerun}`")),
        }
    }

    fn to_take(
        &self,
        now: Time,
        job: &Job,
        step: RemedyStep,
        blockers: &[JobId],
    ) -> Option<String> {
        let (record, id) = (&job.record, job.record.id);
        let is_unstarted_native = record.submission.work.is_native() && record.started.is_none();
        let resubmit = |flag: String| {
            is_unstarted_native
                .then(|| format!("To ask for less: `creel kill {id} && creel rerun {id} {flag}`"))
        };
        match step {
            RemedyStep::LessMemory(memory) => resubmit(format!("--memory {}", memory.as_setting())),
            RemedyStep::FewerCores(cores) => resubmit(format!("--cores {cores}")),
            RemedyStep::TimeLimitUnder(window) => {
                // The window closes as the reader types.
                let limit = typed(Span(window.0 / 10 * 9));
                Some(format!("To backfill: `creel update {id} --time-limit {limit}`"))
            }
            RemedyStep::OtherQueue => {
                let queue = self.roomier_queue(now, record)?.path;
                Some(format!("To move it: `creel update {id} --queue {queue}`"))
            }
            RemedyStep::EndBlocker => {
                let others = blockers.iter().filter(|&&it| it != id);
                let own = others
                    .filter_map(|&it| self.job(it))
                    .find(|it| it.record.submission.user == record.submission.user)?;
                Some(format!("To end one of yours: `creel kill {}`", own.record.id))
            }
            RemedyStep::RestoreNodes => Some("To see them: `creel nodes`".into()),
            RemedyStep::StartAgent => Some("On a machine: `creel agent`".into()),
            _ => None,
        }
    }

    /// The leaf with the most room of those that the job may enter and start in.
    fn roomier_queue(&self, now: Time, record: &JobRecord) -> Option<QueueStatus> {
        let Submission { user, groups, name, work, time_limit, .. } = &record.submission;
        let size = work.members().map(|(_, size)| size.memory).unwrap_or_default();
        let room = |queue: &QueueStatus| queue.maximum.memory.saturating_sub(queue.running.memory);
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        let admits = |queue: &QueueStatus| {
            let settings = &queue.settings;
            let spec = JobSpec {
                queue: Some(queue.path.clone()),
                groups: groups.clone(),
                ..JobSpec::new(user, name, now, Demand::Unmanaged { workers: None })
            };
            queue.is_leaf
                && !queue.stopped
                && queue.path != record.queue()
                && queue.path.chars().all(is_plain)
                && room(queue) >= size
                && queue.max_running_jobs.is_none_or(|most| queue.running_jobs < most)
                && settings.submitters.as_ref().is_none_or(|it| it.allows(user, groups))
                && settings.max_time_limit.is_none_or(|most| *time_limit <= Some(most))
                && self.scheduler.route(&spec).is_ok_and(|routed| routed.path == queue.path)
        };
        self.scheduler.queues(now).into_iter().filter(admits).max_by_key(room)
    }
}

/// The command that does what the job left undone. A YARN job has none.
fn rerun(job: &Job) -> Option<String> {
    let Job { record, .. } = job;
    let has_done_some = job.copy_progress().is_some_and(|it| it.succeeded > 0);
    let part = if has_done_some && !record.submission.gang { " --failed" } else { "" };
    let more = if record.standing.has_doomed { " --dependents" } else { "" };
    record.submission.work.is_native().then(|| format!("creel rerun {}{part}{more}", record.id))
}

/// As one word.
fn typed(span: Span) -> String {
    span.to_string().replace(' ', "")
}
