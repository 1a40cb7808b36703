//! Holds: claims on room that a node has yet to free.

use creel_types::{JobId, Time};

use super::amounts::{Amounts, MEMORY};
use super::groups::Seat;
use crate::collections::{JobSlot, RequestSlot};
use crate::{GrantId, NodeId};

/// A node has at most one.
#[derive(Clone)]
pub struct Hold {
    pub request: RequestSlot,
    pub job: JobSlot,
    pub seat: Seat,
    pub need: Amounts,
    /// The part of `need` that is free already.
    pub idle: Amounts,
    pub notes: HoldNotes,
}

/// What rounds remember about a hold. No sum in the books depends on it.
#[derive(Clone, Default)]
pub struct HoldNotes {
    /// When it was expected to be ready, at the node's last change.
    pub ready: Time,
    /// The last end before that which rested on more than a container's age.
    pub grounded_until: Time,
    /// By when it was certain to be ready.
    pub promised: Option<Time>,
    pub has_loans: bool,
    /// Its room is being cleared, so nothing more is let in.
    pub is_closed: bool,
    pub victims: Vec<GrantId>,
}

impl Hold {
    pub(super) fn new(request: RequestSlot, job: JobSlot, node: NodeId, now: Time) -> Self {
        let (need, idle) = (Amounts::ZERO, Amounts::ZERO);
        let notes = HoldNotes { ready: now, ..HoldNotes::default() };
        Self { request, job, seat: Seat::empty(node), need, idle, notes }
    }

    pub fn is_gathered(&self) -> bool {
        self.idle == self.need
    }
}

/// Which holder goes first when either could start: the least. The number breaks ties.
pub type Seniority = (Time, u64);

/// All the holds of one request.
#[derive(Clone)]
pub struct Holding {
    pub nodes: Vec<NodeId>,
    pub seniority: Seniority,
    pub since: Time,
    /// It moves on a mere guess no sooner than this.
    pub stays_until: Time,
    /// Its queue has yet to release the quota that it has claimed.
    pub is_awaiting_quota: bool,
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

/// Room in holds and placeholders, and the meter of how long it has stood empty.
#[derive(Debug, Clone, Default)]
pub struct Held {
    pub all: Amounts,
    pub idle: Amounts,
    idle_mb_ms: u128,
    metered_to: Time,
}

impl Held {
    pub(super) fn add(&mut self, now: Time, held: Amounts, idle: Amounts) {
        self.idle_mb_ms = self.idle_mb_ms_at(now);
        self.metered_to = now;
        self.all += held;
        self.idle += idle;
    }

    pub(super) fn recall(&mut self, idle_mb_s: u64) {
        self.idle_mb_ms += u128::from(idle_mb_s) * 1000;
    }

    fn idle_mb_ms_at(&self, now: Time) -> u128 {
        self.idle_mb_ms + self.idle.0[MEMORY] as u128 * u128::from((now - self.metered_to).0)
    }

    pub fn idle_mb_s(&self, now: Time) -> u64 {
        (self.idle_mb_ms_at(now) / 1000).try_into().unwrap_or(u64::MAX)
    }
}
