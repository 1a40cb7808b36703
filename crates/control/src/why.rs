//! Why a job waits, how it fares, or why it ended.

use creel_core::{Estimate, Explanation, Refusal};
use creel_types::{Finding, JobId, JobState, Severity, Time};

use crate::*;

const BLOCKERS_NAMED: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Why {
    /// Stable and kebab-case.
    pub reason: String,
    pub message: String,
    pub remedy: String,
    pub expected_start: Option<Estimate>,
    pub blocked_by: Vec<JobId>,
    pub refusals: Vec<(Refusal, u32)>,
    /// Most important first.
    pub findings: Vec<Finding>,
}

impl Why {
    pub(crate) fn new(reason: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            remedy: remedy.into(),
            ..Self::default()
        }
    }

    pub(crate) fn starting() -> Self {
        Self::new("starting", "It has its room and is starting.", "")
    }

    /// The message and the remedy as one text, for a console.
    pub fn sentence(&self) -> String {
        let separator = if self.message.contains('\n') { "\n" } else { " " };
        format!("{}{separator}{}", self.message, self.remedy).trim_end().into()
    }
}

impl From<Explanation> for Why {
    fn from(
        Explanation { reason, message, remedy, expected_start, blocked_by, refusals }: Explanation,
    ) -> Self {
        Self { expected_start, blocked_by, refusals, ..Self::new(reason.code(), message, remedy) }
    }
}

impl From<Refused> for Why {
    fn from(refused: Refused) -> Self {
        Self::new(refused.code, refused.message, "")
    }
}

impl Cluster {
    pub fn why(&self, now: Time, id: JobId) -> Option<Why> {
        let job = self.job(id)?;
        let mut findings = job.record.findings.clone();
        let late = self.lateness(now, job);
        findings.extend(job.idleness(now).into_iter().chain(late.clone()));
        findings.extend(lost_nodes::out_of_touch(self, now, job));
        findings.extend(self.sizing_finding(now, job));
        findings.sort_by_key(|finding| finding.severity);
        let mut steps = Vec::new();
        let mut why = match &job.record.outcome {
            Some(outcome) => ended(&job.record, outcome),
            None if let Some(holdup) = self.holdup(now, job) => holdup,
            None if let Some(pull) = self.images.pulling(job, &self.nodes) => pull,
            None if job.live_containers == 0
                && let Some(lack) = images::without_runtime(self, &job.record.submission) =>
            {
                lack
            }
            None if let Some((explanation, advised)) = self.scheduler.advise(now, id) => {
                steps = advised;
                self.waiting(explanation)
            }
            None => self.progress(now, job, late, &findings),
        };
        if let Some(preemption) = job.record.preemption().filter(|_| job.record.outcome.is_none()) {
            why.message += &format!(" {preemption}");
        }
        // What is said before a master registers is what Spark prints on its console.
        if job.master.is_some() && job.record.endpoint.is_none() && job.record.outcome.is_none() {
            self.size_notes(now, job).iter().for_each(|note| why.message += &format!(" {note}"));
        }
        job.sweep_note().inspect(|note| why.message += &format!(" {note}"));
        self.add_commands(now, job, &steps, &mut why);
        Some(Why { findings, ..why })
    }

    /// The code of the job's most important warning or critical finding.
    pub fn trouble(&self, now: Time, job: &Job) -> Option<String> {
        let of_the_moment =
            || lost_nodes::out_of_touch(self, now, job).or_else(|| job.idleness(now));
        let lasting = job.record.trouble().map(|finding| finding.code.clone());
        lasting.or_else(|| Some(of_the_moment().filter(|_| job.record.outcome.is_none())?.code))
    }

    /// The scheduler knows the jobs in the way by number; people know them by name.
    pub(crate) fn waiting(&self, explanation: Explanation) -> Why {
        let mut why = Why::from(explanation);
        for job in why.blocked_by.iter().take(BLOCKERS_NAMED).filter_map(|&id| self.job(id)) {
            let Submission { user, name, .. } = &job.record.submission;
            why.message += &format!(
                " Job {} is {user}'s ({name}) and has {}.",
                job.record.id,
                job.reading().granted
            );
        }
        why
    }
}

/// A failure's last error is often only a consequence, so critical findings are told with it. The
/// latest that names a cause is the nearest to the failure, and gives the remedy.
fn ended(record: &JobRecord, outcome: &Outcome) -> Why {
    let mut why = Why::new(&outcome.reason, &outcome.message, &outcome.remedy);
    if let Some(Doom { step, origin }) = record.standing.doom {
        why.blocked_by = vec![step, origin];
        why.blocked_by.dedup();
    }
    if let Some(task) = record.suspect_task() {
        why.message += &format!("\n{}", task.message);
    }
    if outcome.state != JobState::Failed {
        return why;
    }
    let critical = record.findings.iter().filter(|it| it.severity == Severity::Critical);
    // That one repeats the error that the outcome has.
    for finding in critical.clone().filter(|it| it.code != Finding::USER_CODE_ERROR) {
        if !why.message.contains(&finding.message) {
            why.message += &format!("\n{}", finding.message);
        }
    }
    if let Some(cause) = critical.max_by_key(|finding| finding.code != Finding::JOB_FAILED) {
        why.remedy.clone_from(&cause.fix);
    }
    why
}
