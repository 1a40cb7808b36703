//! Tasks, and what is remembered of them for each stage.

use std::fmt;

use creel_spark::TaskName;
use creel_types::{Span, Time};

use crate::run::Place;
use crate::thinned::Thinned;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StageId {
    pub number: u32,
    pub attempt: u32,
}

impl From<TaskName> for StageId {
    fn from(task: TaskName) -> Self {
        Self { number: task.stage, attempt: task.stage_attempt }
    }
}

impl fmt::Display for StageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stage {}.{}", self.number, self.attempt)
    }
}

/// What one task did, or the sum over many. A driver's log gives only the duration.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub duration: Span,
    pub run: Span,
    pub cpu: Span,
    pub gc: Span,
    /// Time on the way to the executor and back, which Spark's UI calls scheduler delay.
    pub delay: Span,
    pub bytes_read: u64,
    pub records_read: u64,
    pub bytes_spilled: u64,
    pub result_bytes: u64,
}

impl Work {
    pub fn add(&mut self, other: &Work) {
        self.duration += other.duration;
        self.run += other.run;
        self.cpu += other.cpu;
        self.gc += other.gc;
        self.delay += other.delay;
        self.bytes_read = self.bytes_read.saturating_add(other.bytes_read);
        self.records_read = self.records_read.saturating_add(other.records_read);
        self.bytes_spilled = self.bytes_spilled.saturating_add(other.bytes_spilled);
        self.result_bytes = self.result_bytes.saturating_add(other.result_bytes);
    }
}

#[derive(Debug, Clone)]
pub struct Task {
    pub name: TaskName,
    pub executor: String,
    pub launched: Time,
    pub work: Work,
    pub outcome: Outcome,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// Still running where the log ends, or killed with its stage.
    Unfinished,
}

#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub duration: Span,
    pub bytes_read: u64,
    pub records_read: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Stage {
    /// The call that made it, such as `collect at Job.java:9`.
    pub call: String,
    pub task_count: u64,
    pub ended: Option<Time>,
    pub succeeded: bool,
    pub work: Work,
    /// The tasks that succeeded.
    pub peers: Thinned<Peer, 128>,
    pub slowest: Option<Task>,
}

impl Stage {
    pub fn record(&mut self, task: &Task) {
        self.work.add(&task.work);
        if task.outcome != Outcome::Succeeded {
            return;
        }
        let Work { duration, bytes_read, records_read, .. } = task.work;
        self.peers.push(Peer { duration, bytes_read, records_read });
        if self.slowest.as_ref().is_none_or(|slowest| duration > slowest.work.duration) {
            self.slowest = Some(task.clone());
        }
    }

    pub fn median_duration(&self) -> Span {
        self.peers.median(|peer| peer.duration)
    }

    /// `stage 1.0 (collect at Job.java:9)`.
    pub fn title(&self, id: StageId) -> String {
        match self.call.lines().next() {
            Some(call) => format!("{id} ({call})"),
            None => id.to_string(),
        }
    }
}
