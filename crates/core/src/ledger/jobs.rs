//! Jobs, and what they have.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use creel_types::{JobId, Span, Time};
use smallvec::SmallVec;

use super::allocations::AllocationId;
use super::amounts::Amounts;
use super::history::{Expectation, HistoryKey};
use super::holds::{Held, LostHold};
use crate::collections::{AccountId, JobSlot, QueueId, RequestSlot};
use crate::config::Settings;
use crate::{Demand, JobSpec, NodeId};

/// The deadline of what has no time limit.
pub const NEVER: Time = Time(u64::MAX);

#[derive(Clone)]
pub struct Job {
    pub id: JobId,
    pub queue: QueueId,
    pub account: AccountId,
    pub stage: Stage,
    pub priority: i32,
    pub is_native: bool,
    pub needs_images: bool,
    pub is_gang: bool,
    pub is_preemptible: bool,
    pub is_spread: bool,
    pub is_restored: bool,
    pub groups: Box<[String]>,
    pub blacklist: BTreeSet<NodeId>,

    pub submitted: Time,
    pub started: Option<Time>,
    pub time_limit: Option<Span>,
    pub history: HistoryKey,
    /// The run time that its place in line goes by.
    pub predicted: Span,
    pub expected: Expectation,
    /// The life of its latest container to end.
    pub last_life: Option<Span>,

    pub requests: SmallVec<[RequestSlot; 4]>,
    /// Running containers that are not masters.
    pub workers: u32,
    pub masters: Vec<AllocationId>,
    pub placeholders: Vec<AllocationId>,
    /// Running and held.
    pub charged: Amounts,
    /// Absent until it first holds room, which most jobs never do.
    pub held: Option<Box<Held>>,
    pub notes: JobNotes,
}

/// What rounds remember about a job. No sum in the books depends on it.
#[derive(Clone, Default)]
pub struct JobNotes {
    /// The job that submitted this one, and may be waiting for it.
    pub launcher: Option<JobId>,
    pub lost_hold: Option<LostHold>,
    /// It made way for another job's workers, and may not take the room back by preemption.
    pub was_requeued: bool,
    /// An unmanaged master with nothing to gather, yet to be told to go ahead.
    pub awaits_admit: bool,
    pub placeholders_expire: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Behind a limit on running jobs.
    Backlogged,
    Admitted,
    /// Kept only until its last container ends.
    Ended,
}

pub type BacklogEntry = (Reverse<i32>, Time, JobId, JobSlot);

impl Job {
    /// It starts in the backlog.
    pub(super) fn new(
        id: JobId,
        spec: JobSpec,
        (queue, settings): (QueueId, &Settings),
        account: AccountId,
        needs_images: bool,
    ) -> Self {
        let time_limit =
            spec.time_limit.or(settings.default_time_limit).or(settings.max_time_limit);
        let default_priority = settings.default_priority.filter(|_| spec.priority == 0);
        let history = HistoryKey::new(&spec.user, &spec.name);
        let mut held = (spec.held_idle_mb_s > 0).then(Box::<Held>::default);
        held.iter_mut().for_each(|held| held.recall(spec.held_idle_mb_s));
        Self {
            id,
            queue,
            account,
            stage: Stage::Backlogged,
            priority: default_priority.unwrap_or(spec.priority),
            is_native: matches!(spec.demand, Demand::Native(_) | Demand::Started { native: true }),
            needs_images,
            is_gang: spec.gang,
            is_preemptible: spec.preemptible,
            is_spread: spec.spread,
            is_restored: spec.restored,
            groups: spec.groups.into(),
            blacklist: BTreeSet::new(),
            submitted: spec.submitted,
            started: None,
            time_limit,
            history,
            predicted: Span::ZERO,
            expected: Expectation::default(),
            last_life: None,
            requests: SmallVec::new(),
            workers: 0,
            masters: Vec::new(),
            placeholders: Vec::new(),
            charged: Amounts::ZERO,
            held,
            notes: JobNotes::default(),
        }
    }

    /// Its containers start, end and are timed each on its own.
    pub fn is_array(&self) -> bool {
        self.is_native && !self.is_gang
    }

    /// What the time limit of a container that starts now counts from.
    pub fn origin(&self, now: Time) -> Time {
        self.started.filter(|_| !self.is_array()).unwrap_or(now)
    }

    /// Of a container that starts now.
    pub fn expected_end(&self, now: Time) -> Time {
        self.origin(now) + self.time_limit.map_or(self.expected.run, |it| it.min(self.expected.run))
    }

    /// Only meaningful while it asks for workers.
    pub fn is_broken_gang(&self) -> bool {
        self.is_gang && self.workers > 0
    }

    pub fn containers(&self) -> u32 {
        self.workers + self.masters.len() as u32
    }

    pub fn running(&self) -> Amounts {
        self.charged - self.held.as_ref().map_or(Amounts::ZERO, |held| held.all)
    }

    pub fn backlog_entry(&self, slot: JobSlot) -> BacklogEntry {
        (Reverse(self.priority), self.submitted, self.id, slot)
    }
}
