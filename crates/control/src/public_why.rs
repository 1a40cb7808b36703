//! Why a job waits or ended, for those who may not read its logs.
//!
//! Outcomes and findings quote a job's output, which may hold secrets. So none of their text is
//! passed on: only codes, and what the scheduler itself has to say.

use creel_types::{Finding, JobId, Time};

use crate::{Cluster, Job, Why};

impl Cluster {
    pub fn public_why(&self, now: Time, id: JobId) -> Option<Why> {
        let job @ Job { record, .. } = self.job(id)?;
        let private = format!(
            "The details may quote its output, so only {} and administrators see them.",
            record.submission.user
        );
        let bare = |it: &Finding| Finding::new(&it.code, it.severity, &private, "");
        let mut findings: Vec<_> = record.findings.iter().map(bare).collect();
        findings.extend(crate::lost_nodes::out_of_touch(self, now, job));
        findings.sort_by_key(|finding| finding.severity);
        let told = |reason: &str, message| Why { reason: reason.into(), message, ..Why::default() };
        let why = match (&record.outcome, self.scheduler.explain(now, id)) {
            (Some(outcome), _) if record.awaits_driver() => {
                told(&outcome.reason, outcome.message.clone())
            }
            (Some(outcome), _) => {
                let (state, reason) = (outcome.state, &outcome.reason);
                told(reason, format!("It has ended as {state} ({reason}). {private}"))
            }
            (None, _) if let Some(holdup) = self.holdup(now, job) => holdup,
            (None, Some(explanation)) => self.waiting(explanation),
            (None, None) => told("running", "It is running.".into()),
        };
        Some(Why { findings, ..why })
    }
}
