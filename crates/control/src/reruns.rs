//! What it takes to run an ended job again, with the jobs that its failure doomed.

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{JobId, JobState};

use crate::*;

/// Which job has taken the place of which.
#[derive(Debug, Clone, Default)]
pub struct Reruns(BTreeMap<JobId, JobId>);

impl Reruns {
    /// It looks at every job, so it is for a snapshot.
    pub fn of(cluster: &Cluster) -> Self {
        let reruns = cluster.jobs().map(|job| &job.record);
        Self(reruns.filter_map(|it| Some((it.submission.flow.rerun_of?, it.id))).collect())
    }

    pub fn note(&mut self, old: JobId, new: JobId) {
        self.0.insert(old, new);
    }

    fn latest(&self, job: JobId) -> JobId {
        std::iter::successors(Some(job), |job| self.0.get(job).copied()).last().unwrap_or(job)
    }

    /// The jobs that `origin` doomed, oldest first, less those that are well in a later run.
    pub fn doomed_by(&self, cluster: &Cluster, origin: JobId) -> Vec<JobId> {
        let mut chain = BTreeSet::from([origin]);
        for Job { record, .. } in cluster.jobs() {
            if record.standing.doom.is_some_and(|doom| chain.contains(&doom.step)) {
                chain.insert(record.id);
            }
        }
        let is_lost = |job: &Job| matches!(job.record.state(), JobState::Failed | JobState::Killed);
        let is_due = |&id: &JobId| id != origin && cluster.job(self.latest(id)).is_none_or(is_lost);
        chain.into_iter().filter(is_due).collect()
    }

    /// The job's submission once more, with its key. It waits for the latest runs of what it did.
    pub fn again(&self, cluster: &Cluster, record: &JobRecord) -> Submission {
        let has_succeeded =
            |id| cluster.job(id).is_some_and(|it| it.record.state() == JobState::Succeeded);
        let latest = |steps: &[JobId]| {
            let steps =
                steps.iter().map(|&it| if has_succeeded(it) { it } else { self.latest(it) });
            steps.filter(|&step| cluster.job(step).is_some()).collect()
        };
        let old = &record.submission.flow;
        let flow = Flow {
            after: latest(&old.after),
            after_any: latest(&old.after_any),
            rerun_of: Some(record.id),
            ..old.clone()
        };
        let mut again = Submission { flow, ..record.submission.clone() };
        // The image may be what was mended.
        again.remove_tag(Submission::DIGEST_TAG);
        again
    }
}
