//! How a job that has its room fares: starting, late to start, or running.

use creel_types::{Finding, Sample, Severity, Span, Time, counted};

use crate::*;

/// A master registers within this long, even on a busy node.
const USUAL_REGISTRATION: Span = Span::seconds(30);
/// A master launches a grant within this long of hearing of it.
const USUAL_LAUNCH: Span = Span::seconds(10);

impl Cluster {
    /// Room that was granted and has not come to life: how long it has been, and what comes next.
    pub(crate) fn lateness(&self, now: Time, job: &Job) -> Option<Finding> {
        match job.record.outcome {
            Some(_) => None,
            None => self.late_master(now, job).or_else(|| self.late_launches(now, job)),
        }
    }

    fn late_master(&self, now: Time, job: &Job) -> Option<Finding> {
        let (master, record) = (job.master.as_ref()?, &job.record);
        let container =
            job.containers.get(master.container?).filter(|_| record.endpoint.is_none())?;
        let (waited, node) = (now - container.granted, &container.node);
        if waited < USUAL_REGISTRATION {
            return None;
        }
        let state = match container.started {
            Some(started) => format!("has run for {} on {node} and not registered", now - started),
            None => format!("has had room on {node} for {waited} and not started"),
        };
        let message = format!(
            "Its master {state}. It is given up after {}, in {}.",
            self.settings.master_timeout,
            master.deadline? - now
        );
        let fix = match (container.started, record.submission.work.kind()) {
            (None, _) => "Its node may still be fetching its files; see `creel nodes`.".into(),
            (_, Work::SPARK) => format!(
                "`creel logs {}` shows what it is doing. A driver registers when it makes its SparkContext.",
                record.id
            ),
            _ => format!("`creel logs {}` shows what it is doing.", record.id),
        };
        Some(Finding::new("master-not-registered", Severity::Warning, message, fix))
    }

    fn late_launches(&self, now: Time, job: &Job) -> Option<Finding> {
        let (waited, message) = job.unlaunched_grants(now, self.settings.launch_timeout)?;
        let fix = "A master must start or release what it is granted. Its log shows whether it is \
                   stuck, or cannot reach the nodes.";
        (waited >= USUAL_LAUNCH)
            .then(|| Finding::new("containers-not-launched", Severity::Warning, message, fix))
    }

    /// `findings` has the most important first.
    pub(crate) fn progress(
        &self,
        now: Time,
        job: &Job,
        late: Option<Finding>,
        findings: &[Finding],
    ) -> Why {
        if let Some(Finding { code, message, fix, .. }) = late {
            return Why::new(&code, message, fix);
        }
        if !job.record.submission.work.is_native() && job.record.endpoint.is_none() {
            return Why::starting();
        }
        let Sample { granted, used, .. } = job.reading();
        let unlaunched = job.unlaunched_grants(now, self.settings.launch_timeout);
        let message = match (job.live_containers, unlaunched) {
            (0, _) => "It has no container at present.".into(),
            (_, Some((_, grants))) => grants,
            (1, None) => {
                format!("It is running in 1 container, which uses {used} of its {granted}.")
            }
            (count, None) => format!(
                "It is running in {}, which use {used} of their {granted}.",
                counted(count, "container")
            ),
        };
        let is_present = |it: &&Finding| it.severity < Severity::Info && !it.has_passed();
        match findings.iter().find(is_present) {
            Some(worst) => Why::new("running", format!("{message} {}", worst.message), &worst.fix),
            None => Why::new("running", message, ""),
        }
    }
}

impl Job {
    /// How long the oldest has lain unused, and all that in words.
    fn unlaunched_grants(&self, now: Time, timeout: Span) -> Option<(Span, String)> {
        let unlaunched = self.live().filter(|container| {
            let awaited = container.live.as_ref().is_some_and(|live| !live.confirmed);
            container.role == Role::Worker && awaited && !container.is_stopping()
        });
        let granted: Vec<Time> = unlaunched.map(|container| container.granted).collect();
        let waited = now - *granted.iter().min()?;
        let message = format!(
            "It has {} granted and not launched, the first {waited} ago. That grant expires in {}.",
            counted(granted.len(), "container"),
            timeout.saturating_sub(waited)
        );
        Some((waited, message))
    }
}
