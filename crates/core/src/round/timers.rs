//! Everything that happens because time has passed.

use std::collections::BTreeMap;

use creel_types::{Span, Time};

use super::{State, preempt, start};
use crate::collections::{JobSlot, RequestSlot};
use crate::ledger::{Allocations, Phase, entries};
use crate::{GrantId, StopCause};

/// Timers are never cancelled; each checks when it fires that it still applies.
#[derive(Clone, Copy)]
pub enum Timer {
    TimeLimit(GrantId),
    Victim(GrantId),
    Placeholders(JobSlot),
    Locality(RequestSlot),
}

#[derive(Clone, Default)]
pub struct Timers {
    by_time: BTreeMap<Time, Vec<Timer>>,
    count: usize,
    /// The count at which timers of ended containers are swept out.
    sweep_at: usize,
    earliest_review: Time,
    next_review: Option<Time>,
    /// When the first request that was told to go without a hold may take one.
    deferral_ends: Option<Time>,
}

impl Timers {
    pub fn new(review_interval: Span) -> Self {
        Self { earliest_review: Time(0) + review_interval, ..Self::default() }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.keys().next().copied().into_iter().chain(self.review_time()).min()
    }

    fn review_time(&self) -> Option<Time> {
        let deferral_ends = self.deferral_ends.map(|at| at.max(self.earliest_review));
        self.next_review.into_iter().chain(deferral_ends).min()
    }

    pub fn review_by(&mut self, at: Time) {
        self.deferral_ends = self.deferral_ends.into_iter().chain([at]).min();
    }

    pub fn set(&mut self, allocations: &Allocations, at: Time, timer: Timer) {
        if self.count >= self.sweep_at {
            self.sweep(allocations);
        }
        self.by_time.entry(at).or_default().push(timer);
        self.count += 1;
    }

    fn sweep(&mut self, allocations: &Allocations) {
        self.by_time.retain(|_, timers| {
            timers.retain(
                |&it| !matches!(it, Timer::TimeLimit(grant) if allocations.find(grant).is_none()),
            );
            !timers.is_empty()
        });
        self.count = self.by_time.values().map(Vec::len).sum();
        self.sweep_at = 4 * self.count + 64;
    }

    fn take_due(&mut self, now: Time) -> Option<Vec<Timer>> {
        let timers = self.by_time.first_entry().filter(|it| *it.key() <= now)?.remove();
        self.count -= timers.len();
        Some(timers)
    }

    /// Reviews follow events, so that a quiet cluster is never woken.
    pub fn plan_review(&mut self) {
        self.next_review = Some(self.earliest_review);
    }

    pub fn reviewed(&mut self, now: Time, interval: Span, again: Option<Time>) {
        self.earliest_review = now + interval;
        self.next_review = again.map(|at| at.max(self.earliest_review));
    }
}

/// If one is due, every deferred hold is up for another look.
pub(super) fn begin_review(state: &mut State) -> bool {
    if state.ledger.requests.is_empty() {
        (state.timers.next_review, state.timers.deferral_ends) = (None, None);
    }
    let is_due = state.timers.review_time().is_some_and(|at| at <= state.ledger.now);
    if is_due {
        state.timers.deferral_ends = None;
        state.index.shapes.hold_deferred.clear();
        state.agenda.holds_changed = true;
    }
    is_due
}

pub(super) fn fire_due(state: &mut State) {
    while let Some(timers) = state.timers.take_due(state.ledger.now) {
        timers.into_iter().for_each(|timer| fire(state, timer));
    }
    state.sync();
}

fn fire(state: &mut State, timer: Timer) {
    let books = &state.ledger;
    match timer {
        Timer::TimeLimit(grant) => {
            let Some(id) = books.allocations.find(grant) else { return };
            match books.allocations[id].phase {
                Phase::Stopping => {}
                Phase::Placeholder => entries::free(&mut state.ledger, id),
                _ => start::stop(state, id, StopCause::TimeLimit),
            }
        }
        Timer::Victim(grant) => preempt::stop_if_still_needed(state, grant),
        Timer::Placeholders(job) => {
            if books.jobs.get(job).is_some_and(|job| job.notes.placeholders_expire <= books.now) {
                entries::free_placeholders(&mut state.ledger, job);
                state.timers.plan_review();
            }
        }
        Timer::Locality(id) => {
            if books.requests.get(id).is_some() {
                state.review_places(id);
                state.timers.plan_review();
            }
        }
    }
}
