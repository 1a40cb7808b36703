//! Everything that happens because time has passed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use creel_types::{Span, Time};

use super::Scheduler;
use crate::state::jobs::Tenancy;
use crate::state::table::{AskId, JobSlot};
use crate::{GrantId, StopCause};

/// Work that is too costly to do at every event is done at most this often.
pub(super) const REVIEW_INTERVAL: Span = Span::seconds(1);
const HOLDS_REVIEWED: usize = 4;

/// Timers are never cancelled; each checks when it fires that it still applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    TimeLimit(GrantId),
    Victim(GrantId),
    Placeholders(JobSlot),
    Locality(AskId),
}

#[derive(Clone, Default)]
pub(super) struct Timers {
    heap: BinaryHeap<Reverse<(Time, Timer)>>,
    /// The length at which timers of ended containers are swept out.
    sweep_at: usize,
    last_review: Time,
    next_review: Option<Time>,
}

impl Timers {
    pub fn next(&self) -> Option<Time> {
        self.heap.peek().map(|first| first.0.0).into_iter().chain(self.next_review).min()
    }
}

impl Scheduler {
    pub(super) fn set_timer(&mut self, at: Time, timer: Timer) {
        if self.timers.heap.len() >= self.timers.sweep_at {
            let mut heap = take(&mut self.timers.heap);
            heap.retain(
                |entry| !matches!(entry.0.1, Timer::TimeLimit(it) if self.tenant_of(it).is_none()),
            );
            self.timers.sweep_at = 3 * heap.len() + 64;
            self.timers.heap = heap;
        }
        self.timers.heap.push(Reverse((at, timer)));
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&Reverse((at, timer))) = self.timers.heap.peek()
            && at <= self.now
        {
            self.timers.heap.pop();
            match timer {
                Timer::TimeLimit(grant) => self.enforce_time_limit(grant),
                Timer::Victim(grant) => self.stop_if_still_needed(grant),
                Timer::Placeholders(slot) => {
                    if self.jobs.get(slot).is_some_and(|job| job.placeholders_expire <= self.now) {
                        self.release_placeholders(slot);
                        self.plan_review();
                    }
                }
                Timer::Locality(id) => {
                    if let Some(ask) = self.asks.get(id) {
                        self.prospects.wake(ask.shape);
                        self.plan_review();
                    }
                }
            }
        }
    }

    fn enforce_time_limit(&mut self, grant: GrantId) {
        let Some(id) = self.tenant_of(grant) else { return };
        match self.tenants[id].state {
            Tenancy::Stopping => {}
            Tenancy::Placeholder => self.remove_tenant(id),
            _ => self.stop(id, StopCause::TimeLimit),
        }
    }

    /// Reviews follow events, so that a quiet cluster is never woken.
    pub(super) fn plan_review(&mut self) {
        self.timers.next_review = Some(self.timers.last_review + REVIEW_INTERVAL);
    }

    pub(super) fn is_review_due(&mut self) -> bool {
        if self.asks.is_empty() {
            self.timers.next_review = None;
        }
        self.timers.next_review.is_some_and(|at| at <= self.now)
    }

    pub(super) fn review(&mut self) {
        self.timers.last_review = self.now;

        for node in self.next_holds(HOLDS_REVIEWED) {
            self.relocate(node);
            self.agenda.touched.push(node);
        }
        let again = [self.preempt(), self.rescue()].into_iter().flatten().min();
        self.timers.next_review = again.map(|at| at.max(self.now + REVIEW_INTERVAL));
    }
}
