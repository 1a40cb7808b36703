//! When a job may run, which of its copies, and what people have done to it since.

use std::sync::Arc;

use creel_types::{Indices, JobId, Time};
use serde::{Deserialize, Serialize};

use super::JobRecord;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    /// Jobs that must have succeeded, and those that need only have ended. Sorted once it is in.
    pub after: Arc<[JobId]>,
    pub after_any: Arc<[JobId]>,
    pub max_running: Option<u32>,
    /// Without it, the copies count from 0.
    pub part: Option<Part>,
    pub key: Option<Box<Key>>,
    pub webhook: Option<Box<Hook>>,
    pub rerun_of: Option<JobId>,
}

/// Some copies of a larger sweep.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub indices: Indices,
    pub of: u32,
}

/// What makes a repeated submission known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    /// Of what was asked for, to tell a repetition from another job under the same name.
    pub digest: String,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub url: String,
    pub only_failures: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub is_paused: bool,
    /// Its time limit has changed, so what a node says is left of it may be out of date.
    pub is_retimed: bool,
    /// When the last job that it waited for ended.
    pub released: Option<Time>,
    pub doom: Option<Doom>,
    /// Its failure was the end of others.
    pub has_doomed: bool,
    /// Of a native job that has settled.
    pub tally: Option<Tally>,
}

/// Why a job can never start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doom {
    /// The job that it needed, and the first of the chain that did not succeed.
    pub step: JobId,
    pub origin: JobId,
}

/// Copies that are done with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub succeeded: u32,
    pub failed: u32,
}

impl Flow {
    /// The jobs that it depends on.
    pub fn steps(&self) -> impl Iterator<Item = JobId> {
        self.after.iter().chain(self.after_any.iter()).copied()
    }
}

impl JobRecord {
    pub fn awaits_steps(&self) -> bool {
        self.standing.released.is_none() && self.submission.flow.steps().next().is_some()
    }

    /// The scheduler does not know it, so it has no room, hold or place in line.
    pub fn is_out_of_line(&self) -> bool {
        self.outcome.is_none()
            && self.started.is_none()
            && (self.standing.is_paused || self.awaits_steps())
    }

    /// From when its wait for room counts.
    pub fn eligible(&self) -> Time {
        self.standing.released.unwrap_or(self.submitted)
    }
}

/// The address often holds a secret.
impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Hook(..)")
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
