//! Follows a remedy with the commands that carry it out, ready to paste.

use creel_core::{Demand, JobSpec, QueueStatus};
use creel_types::{JobState, Mebibytes, Span, Time};

use crate::*;

impl Cluster {
    pub(crate) fn add_commands(&self, now: Time, job: &Job, why: &mut Why) {
        let commands = match &job.record.outcome {
            Some(outcome) => Vec::from_iter(self.to_run_again(job, outcome, &why.remedy)),
            None => self.to_start_sooner(now, job, why),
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

    /// The scheduler words its remedies for any caller, and knows no commands. So its words say
    /// which apply.
    fn to_start_sooner(&self, now: Time, job: &Job, why: &Why) -> Vec<String> {
        let (record, id, words) = (&job.record, job.record.id, why.remedy.as_str());
        let offers = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let between = |before, after| Some(words.split_once(before)?.1.split_once(after)?.0);
        let is_unstarted_native = record.submission.work.is_native() && record.started.is_none();
        let resubmit = |lead: &str, flag: String| {
            is_unstarted_native
                .then(|| format!("{lead}: `creel kill {id} && creel rerun {id} {flag}`"))
        };
        let smaller = between("At ", " per container").and_then(|size| {
            let flag = match size.split_once(" core") {
                Some((cores, _)) => format!("--cores {cores}"),
                None => {
                    // It was a multiple of 128 MB before it was rounded for people.
                    let shown: Mebibytes = size.parse().ok()?;
                    format!("--memory {}", Mebibytes((shown.0 + 64) / 128 * 128).as_setting())
                }
            };
            resubmit("To ask for less", flag)
        });
        let limit =
            between("time limit under ", ",").and_then(|window| window.parse::<Span>().ok());
        // The window closes as the reader types.
        let limit = limit.map(|window| typed(Span(window.0 / 10 * 9)));
        let limit = limit.map(|it| format!("To backfill: `creel update {id} --time-limit {it}`"));
        let queue = offers(&["another queue"]).then(|| self.roomier_queue(now, record)).flatten();
        let queue = queue.map(|it| format!("To move it: `creel update {id} --queue {}`", it.path));
        let is_own = |job: &&Job| job.record.submission.user == record.submission.user;
        let own = why
            .blocked_by
            .iter()
            .filter(|&&it| it != id)
            .filter_map(|&it| self.job(it))
            .find(is_own);
        let kill = own.filter(|_| offers(&["end a job", "kill one", "Kill a launcher"]));
        let kill = kill.map(|it| format!("To end one of yours: `creel kill {}`", it.record.id));
        let nodes = offers(&["Bring those nodes"]).then(|| "To see them: `creel nodes`".into());
        let agent = offers(&["Start an agent"]).then(|| "On a machine: `creel agent`".into());
        [smaller, limit, queue, kill, nodes, agent].into_iter().flatten().collect()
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
