//! Carries out preemption: takes the hold, warns its victims, and stops or spares them.

use creel_types::{Span, Time};

use super::timers::Timer;
use super::{State, holds, start};
use crate::collections::RequestSlot;
use crate::ledger::{AllocationId, Seat, Warning, entries};
use crate::policy::holder;
use crate::policy::preempt::{self, Seizure};
use crate::{Decision, GrantId, NodeId, StopCause};

/// Returns when to look again.
pub fn review(state: &mut State) -> Option<Time> {
    let (timing, now) = (state.ledger.config.preemption?, state.ledger.now);
    let (mut again, mut searches) = (None, state.tuning.victim_searches);
    for id in preempt::claimants(&state.view()) {
        let ripe = state.ledger.requests[id].since + timing.after;
        if ripe > now {
            again = again.into_iter().chain([ripe]).min();
            continue;
        }
        while searches > 0
            && let view = state.view()
            && let Some(search) = preempt::grounds(&view, id, timing)
        {
            let (seizure, step) = (preempt::choose(&view, search), preempt::sample_size(&view, id));
            state.index.rotation.step(step);
            searches -= 1;
            let Some(Seizure { seats, victims }) = seizure else { break };
            seize(state, id, &seats);
            victims.into_iter().for_each(|(victim, node)| warn(state, victim, node, timing.grace));
            again = Some(now);
        }
    }
    again
}

/// Takes the seats from whoever holds them, in place of a hold of the request's with no victims.
fn seize(state: &mut State, id: RequestSlot, seats: &[Seat]) {
    let (books, has_quota) = (&state.ledger, preempt::has_quota(&state.peek(), id));
    let is_open = |&node: &NodeId| {
        books.nodes[node].holder() == Some(id) && !books.nodes[node].has_closed_hold()
    };
    match Some(seats[0].node).filter(is_open).or(holder::worst(books, id).filter(is_open)) {
        _ if !books.shape_of(id).key.is_single() => holds::release(state, id),
        Some(node) => holds::set_seat(state, id, Seat::empty(node)),
        None => {}
    }
    holds::take(state, id, seats);
    if has_quota {
        entries::set_awaiting_quota(&mut state.ledger, id, false);
    }
    for seat in seats {
        state.ledger.hold_notes(seat.node).into_iter().for_each(|notes| notes.is_closed = true);
    }
}

fn warn(state: &mut State, victim: AllocationId, node: NodeId, grace: Span) {
    let books = &state.ledger;
    let Some(holder) = books.nodes[node].holder() else { return };
    let (grant, at) = (books.allocations.grant_id(victim), books.now + grace);
    let (job, beneficiary) = (books.owner_of(victim).id, books.job_of(holder).id);
    state.timers.set(&books.allocations, at, Timer::Victim(grant));
    state.decisions.push(Decision::Warn { job, grant, at, beneficiary });
    entries::warn(&mut state.ledger, victim, Warning { hold: node, at });
}

pub fn stop_if_still_needed(state: &mut State, grant: GrantId) {
    let view = state.view();
    let Some(victim) = view.allocations.find(grant) else { return };
    let Some(Warning { hold: node, at }) = view.allocations.warning(victim) else { return };
    let Some(id) = view.nodes[node].holder().filter(|_| at <= view.now) else { return };
    if preempt::is_still_needed(&view, victim, node, id) {
        let beneficiary = view.job_of(id).id;
        start::stop(state, victim, StopCause::Preempted { beneficiary });
    } else {
        reprieve(state, grant, node);
    }
}

pub fn reprieve(state: &mut State, grant: GrantId, node: NodeId) {
    let Some(id) = state.ledger.allocations.find(grant) else { return };
    if state.ledger.allocations.warning(id).is_some_and(|it| it.hold == node) {
        entries::spare(&mut state.ledger, id, node);
        state.decisions.push(Decision::Reprieve { job: state.ledger.owner_of(id).id, grant });
    }
}
