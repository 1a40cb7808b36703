//! Jobs, what they ask for and what they have.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use creel_types::{JobId, Span, Time};
use smallvec::SmallVec;

use super::history::HistoryKey;
use super::room::{MEMORY, Room};
use super::table::{AccountId, AskId, JobSlot, LaneId, QueueId, ShapeId};
use super::tenants::TenantId;
use crate::{NodeId, RequestId};

/// The deadline of what has no time limit.
pub const NEVER: Time = Time(u64::MAX);

/// What each container's start and end touch comes first.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Job {
    pub asks: SmallVec<[AskId; 4]>,
    pub id: JobId,
    pub queue: QueueId,
    pub account: AccountId,
    /// Running containers that are not masters.
    pub workers: u32,
    pub priority: i32,
    pub lost_hold: Option<LostHold>,
    pub stage: Stage,
    pub is_native: bool,
    pub is_gang: bool,
    pub is_preemptible: bool,
    pub is_spread: bool,
    pub is_restored: bool,
    /// It made way for another job's workers, and may not take the room back by preemption.
    pub was_requeued: bool,
    /// An unmanaged master with nothing to gather, yet to be told to go ahead.
    pub awaits_admit: bool,
    pub started: Option<Time>,
    pub time_limit: Option<Span>,
    /// How long earlier runs of the same user and name took; zero if there were none.
    pub usual: Span,
    /// The life of its latest container to end.
    pub last_life: Option<Span>,
    /// Absent until it first holds room, which most jobs never do.
    pub held: Option<Box<Held>>,
    /// Running and held.
    pub charged: Room,

    pub masters: Vec<TenantId>,
    pub placeholders: Vec<TenantId>,
    pub submitted: Time,
    pub predicted: Span,
    pub placeholders_expire: Time,
    pub history: HistoryKey,
    pub groups: Box<[String]>,
    pub blacklist: BTreeSet<NodeId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Behind a limit on running jobs.
    Backlogged,
    Admitted,
    /// Kept only until its last container ends.
    Ended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LostHold {
    NodeGone,
    /// The job blacklisted the node, or came to need the room for its own containers.
    Unusable,
    Outranked(JobId),
    QueuesChanged,
    /// A master in its way could not finish without the room.
    MasterStarved(JobId),
}

impl Job {
    pub const BUSY_BYTES: usize = std::mem::offset_of!(Job, masters);

    /// Its containers start, end and are timed each on its own.
    pub fn is_array(&self) -> bool {
        self.is_native && !self.is_gang
    }

    /// Only meaningful while it asks for workers.
    pub fn is_broken_gang(&self) -> bool {
        self.is_gang && self.workers > 0
    }

    pub fn containers(&self) -> u32 {
        self.workers + self.masters.len() as u32
    }

    pub fn running(&self) -> Room {
        self.charged - self.held.as_ref().map_or(Room::ZERO, |held| held.all)
    }

    pub fn backlog_entry(&self, slot: JobSlot) -> BacklogEntry {
        (Reverse(self.priority), self.submitted, self.id, slot)
    }
}

pub type BacklogEntry = (Reverse<i32>, Time, JobId, JobSlot);

/// Room in holds and placeholders, and the meter of how long it has stood empty.
#[derive(Debug, Clone, Default)]
pub struct Held {
    pub all: Room,
    pub idle: Room,
    idle_mb_ms: u128,
    metered_to: Time,
}

impl Held {
    pub fn add(&mut self, now: Time, held: Room, idle: Room) {
        self.idle_mb_ms = self.idle_mb_ms_at(now);
        self.metered_to = now;
        self.all += held;
        self.idle += idle;
    }

    pub fn recall(&mut self, idle_mb_s: u64) {
        self.idle_mb_ms += u128::from(idle_mb_s) * 1000;
    }

    fn idle_mb_ms_at(&self, now: Time) -> u128 {
        self.idle_mb_ms + self.idle.0[MEMORY] as u128 * u128::from((now - self.metered_to).0)
    }

    pub fn idle_mb_s(&self, now: Time) -> u64 {
        (self.idle_mb_ms_at(now) / 1000).try_into().unwrap_or(u64::MAX)
    }
}

/// A request that still wants something. Its counts are of its shape, so a gang counts once.
#[derive(Clone)]
pub struct Ask {
    pub job: JobSlot,
    pub request: RequestId,
    pub shape: ShapeId,
    pub wanted: u32,
    /// How many of `wanted` have holds.
    pub covered: u32,
    pub since: Time,
    /// How long it goes without a hold.
    pub patience: Span,
    /// Present while it is in line.
    pub in_lane: Option<(LaneId, Rank)>,
    pub locality: Option<Box<Locality>>,
    pub holding: Option<Box<Holding>>,
}

impl Ask {
    pub fn held_nodes(&self) -> &[NodeId] {
        self.holding.as_ref().map_or(&[], |holding| &holding.nodes)
    }

    pub fn is_funded(&self) -> bool {
        self.holding.as_ref().is_none_or(|holding| holding.is_funded)
    }
}

#[derive(Clone)]
pub struct Holding {
    pub nodes: Vec<NodeId>,
    pub seniority: u64,
    pub since: Time,
    /// It moves on a mere guess no sooner than this.
    pub stays_until: Time,
    /// False while its queue has yet to release the quota that it has claimed.
    pub is_funded: bool,
}

#[derive(Clone)]
pub struct Locality {
    pub hosts: Vec<(String, u32)>,
    pub racks: Vec<(String, u32)>,
    pub is_strict: bool,
    pub since: Time,
}

/// A place in line; the least goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub is_over_share: bool,
    pub priority: Reverse<i32>,
    /// What the queue's order goes by.
    pub key: u64,
    pub job: u32,
    pub request: u32,
    pub ask: AskId,
    pub slot: JobSlot,
}
