//! Takes holds and gives them up.

use super::{State, line, preempt};
use crate::NodeId;
use crate::collections::RequestSlot;
use crate::ledger::{LostHold, Phase, Seat, entries};
use crate::policy::{fit, hold, holder, limits, order};

/// Adds the seats to the request's holds, taking them from whoever holds those nodes.
pub fn take(state: &mut State, id: RequestSlot, seats: &[Seat]) {
    let cause = LostHold::Outranked(state.ledger.job_of(id).id);
    for seat in seats {
        if state.ledger.nodes[seat.node].holder() != Some(id) {
            void(state, seat.node, cause);
        }
    }
    let books = &state.ledger;
    let lacks_quota =
        limits::full_queue(books, books.job_of(id).queue, &books.shape_of(id).total).is_some();
    if books.requests[id].holding.is_none() {
        let senior_from = order::senior_from(&state.peek(), id);
        entries::begin_holding(&mut state.ledger, id, senior_from);
    }
    for seat in seats {
        let held = state.ledger.seat_on(seat.node);
        let (members, has_master) =
            (held.members + seat.members, held.has_master || seat.has_master);
        set_seat(state, id, Seat { members, has_master, ..held });
    }
    if lacks_quota {
        entries::set_awaiting_quota(&mut state.ledger, id, true);
    }
    state.index.lines.mark_served(&state.ledger, id);
}

/// With an empty seat the hold ends, its victims are spared and its loans are forgiven.
pub fn set_seat(state: &mut State, id: RequestSlot, seat: Seat) {
    let node = seat.node;
    if let Some(notes) = state.ledger.hold_notes(node).filter(|_| seat == Seat::empty(node)) {
        let notes = std::mem::take(notes);
        notes.victims.into_iter().for_each(|victim| preempt::reprieve(state, victim, node));
        if notes.has_loans {
            for loan in state.ledger.allocations.on_in_phase(node, Phase::OnLoan) {
                entries::set_on_loan(&mut state.ledger, loan, false);
            }
        }
    }
    entries::set_seat(&mut state.ledger, id, seat);
}

/// Takes one container off a hold for single containers.
pub fn shrink(state: &mut State, node: NodeId) {
    if let Some(id) = state.ledger.nodes[node].holder() {
        let seat = state.ledger.seat_on(node);
        set_seat(state, id, Seat { members: seat.members - 1, ..seat });
    }
}

pub fn trim(state: &mut State, id: RequestSlot) {
    while state.ledger.requests[id].covered > state.ledger.requests[id].wanted
        && let Some(node) = holder::worst(&state.ledger, id)
    {
        shrink(state, node);
    }
}

/// Gives up all the request's holds, and a gang's turn.
pub fn release(state: &mut State, id: RequestSlot) {
    while let Some(&node) = state.ledger.requests[id].held_nodes().last() {
        set_seat(state, id, Seat::empty(node));
    }
    state.agenda.to_hold.remove(&id);
    if state.ledger.shape_of(id).key.count > 1 {
        entries::set_gang_turn(&mut state.ledger, id, &[]);
    }
}

/// Takes away the node's hold, and with a group's the rest of them. The request gets first pick
/// of a new one.
pub fn void(state: &mut State, node: NodeId, cause: LostHold) {
    let Some(id) = state.ledger.nodes[node].holder() else { return };
    match state.ledger.shape_of(id).key.is_single() {
        true => set_seat(state, id, Seat::empty(node)),
        false => release(state, id),
    }
    let job = state.ledger.requests[id].job;
    state.ledger.job_notes(job).lost_hold = Some(cause);
    state.agenda.to_hold.insert(id);
}

/// Gives a request that could get no hold the one of a lower priority in its queue. Returns false
/// when no such request is left.
pub fn outrank_one(state: &mut State) -> bool {
    let Some(id) = state.agenda.outranking.pop() else { return false };
    let view = state.view();
    if view.is_in_line(id) && limits::allow_a_hold(&view, id) && !fit::awaits_locality(&view, id) {
        let cause = LostHold::Outranked(view.job_of(id).id);
        while let Some(node) = hold::outranked_by(&state.ledger, id) {
            void(state, node, cause);
            let is_served = line::give_first_pick(state, id);
            if is_served && (state.tuning.is_baseline || !state.ledger.is_in_line(id)) {
                break;
            }
        }
    }
    true
}
