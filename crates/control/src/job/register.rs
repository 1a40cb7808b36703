//! Every job that is known, by id. Each container's every event looks its job up.

use std::collections::BTreeSet;
use std::ops::Index;

use creel_types::JobId;
use rustc_hash::FxHashMap;

use super::Job;

#[derive(Default)]
pub(crate) struct Register {
    jobs: FxHashMap<JobId, Box<Job>>,
    ids: BTreeSet<JobId>,
}

impl Register {
    pub fn get(&self, id: &JobId) -> Option<&Job> {
        self.jobs.get(id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: &JobId) -> Option<&mut Job> {
        self.jobs.get_mut(id).map(Box::as_mut)
    }

    pub fn contains(&self, id: &JobId) -> bool {
        self.jobs.contains_key(id)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.ids.iter().map(|id| &self[id])
    }

    pub fn insert(&mut self, job: Job) {
        self.ids.insert(job.record.id);
        self.jobs.insert(job.record.id, Box::new(job));
    }

    pub fn remove(&mut self, id: &JobId) {
        self.ids.remove(id);
        self.jobs.remove(id);
    }
}

impl Index<&JobId> for Register {
    type Output = Job;
    fn index(&self, id: &JobId) -> &Job {
        self.get(id).expect("the books name only known jobs")
    }
}
