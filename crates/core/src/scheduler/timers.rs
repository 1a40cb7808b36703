//! Everything that happens because time has passed.

use std::collections::BTreeSet;
use std::mem::take;

use creel_types::{Span, Time};
use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::state::table::{AskId, JobSlot};
use crate::state::tenants::Tenancy;
use crate::{GrantId, StopCause};

/// Work that is too costly to do at every event is done at most this often.
pub(super) const REVIEW_INTERVAL: Span = Span::seconds(1);
const HOLDS_REVIEWED: usize = 4;

/// Timers are never cancelled; each checks when it fires that it still applies.
#[derive(Clone, Copy)]
pub(super) enum Timer {
    TimeLimit(GrantId),
    Victim(GrantId),
    Placeholders(JobSlot),
    Locality(AskId),
}

#[derive(Clone, Default)]
pub(super) struct Timers {
    by_time: FxHashMap<Time, Vec<Timer>>,
    /// Its keys in order. Many timers share a time, so most are set without a search.
    times: BTreeSet<Time>,
    count: usize,
    /// The count at which timers of ended containers are swept out.
    sweep_at: usize,
    last_review: Time,
    next_review: Option<Time>,
}

impl Timers {
    pub fn next(&self) -> Option<Time> {
        self.times.first().copied().into_iter().chain(self.next_review).min()
    }
}

impl Scheduler {
    pub(super) fn set_timer(&mut self, at: Time, timer: Timer) {
        if self.timers.count >= self.timers.sweep_at {
            self.sweep_timers();
        }
        let first = || {
            self.timers.times.insert(at);
            Vec::with_capacity(1)
        };
        self.timers.by_time.entry(at).or_insert_with(first).push(timer);
        self.timers.count += 1;
    }

    fn sweep_timers(&mut self) {
        let mut by_time = take(&mut self.timers.by_time);
        by_time.retain(|_, timers| {
            timers.retain(|timer| self.may_apply(timer));
            !timers.is_empty()
        });
        self.timers.count = by_time.values().map(Vec::len).sum();
        self.timers.sweep_at = 4 * self.timers.count + 64;
        self.timers.times.retain(|at| by_time.contains_key(at));
        self.timers.by_time = by_time;
    }

    fn may_apply(&self, timer: &Timer) -> bool {
        !matches!(*timer, Timer::TimeLimit(grant) if self.tenant_of(grant).is_none())
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&due) = self.timers.times.first().filter(|&&at| at <= self.now) {
            self.timers.times.pop_first();
            let mut timers = self.timers.by_time.remove(&due).unwrap_or_default();
            self.timers.count -= timers.len();
            // In a pass of its own, many tenants are fetched from memory at a time.
            timers.retain(|timer| self.may_apply(timer));
            timers.into_iter().for_each(|timer| self.fire(timer));
        }
    }

    fn fire(&mut self, timer: Timer) {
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
