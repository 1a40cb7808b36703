//! Which job each submission's key has led to. A key passes to a job's reruns, and lasts as long as
//! the latest is remembered.

use std::collections::HashMap;

use creel_control::{Cluster, Submission};
use creel_types::JobId;
use rustc_hash::FxHashMap;

/// A user, and their key.
type Name = (String, String);

#[derive(Default)]
pub struct Keys {
    jobs: HashMap<Name, JobId>,
    names: FxHashMap<JobId, Name>,
}

impl Keys {
    pub fn of(cluster: &Cluster) -> Self {
        let mut keys = Self::default();
        cluster.jobs().for_each(|job| keys.note(job.record.id, &job.record.submission));
        keys
    }

    pub fn find(&self, user: &str, key: &str) -> Option<JobId> {
        self.jobs.get(&(user.into(), key.into())).copied()
    }

    pub fn note(&mut self, job: JobId, submission: &Submission) {
        if let Some(key) = &submission.flow.key {
            let name = (submission.user.clone(), key.name.clone());
            self.jobs.insert(name.clone(), job);
            self.names.insert(job, name);
        }
    }

    pub fn forget(&mut self, job: JobId) {
        let name = self.names.remove(&job).filter(|name| self.jobs.get(name) == Some(&job));
        name.and_then(|name| self.jobs.remove(&name));
    }
}
