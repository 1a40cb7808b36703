//! Sees holds through: starts their holders when the room is there, and moves them to sooner room.

use std::mem::take;

use super::{State, holds, line, start};
use crate::collections::RequestSlot;
use crate::ledger::{LostHold, ROOT, Seat, entries};
use crate::policy::outlook::{self, Ends};
use crate::policy::{Occasion, Verdict, decide, hold, holder, limits, place};
use crate::{NodeId, StopCause};

/// Runs until holders have had first pick of all the room there is.
pub fn serve(state: &mut State) {
    loop {
        state.sync();
        if take(&mut state.agenda.quota_released) {
            fund(state);
        }
        while let Some(node) = next_to_check(state) {
            check(state, node);
        }
        if take(&mut state.agenda.holds_changed) {
            retry_lost_holds(state);
            state.index.shapes.may_hold = hold::shapes_that_may(&state.peek());
            state.index.shapes.cannot_hold.clear();
        }
        state.index.shapes.catch_up(&state.ledger.nodes);
        if !serve_one_elsewhere(state) && state.agenda.to_check.is_empty() {
            return;
        }
    }
}

fn next_to_check(state: &mut State) -> Option<NodeId> {
    state.sync();
    state.agenda.to_check.pop()
}

/// Settles the claims on quota that queues can now meet, or never will.
fn fund(state: &mut State) {
    // The youngest give way first, which may be enough for the rest.
    for (_, id) in state.ledger.awaiting_quota.clone().into_iter().rev() {
        if limits::is_claim_hopeless(&state.ledger, id) {
            for node in state.ledger.requests[id].held_nodes().to_vec() {
                holds::void(state, node, LostHold::QueuesChanged);
            }
            state.sync();
        }
    }
    for (_, id) in state.ledger.awaiting_quota.clone() {
        if limits::on_holder(&state.ledger, id).is_none() {
            entries::set_awaiting_quota(&mut state.ledger, id, false);
            state.agenda.to_check.extend(state.ledger.requests[id].held_nodes());
            state.index.shapes.wake(state.ledger.requests[id].shape);
            state.sync();
        }
    }
}

fn retry_lost_holds(state: &mut State) {
    for id in take(&mut state.agenda.to_hold) {
        if state.ledger.is_in_line(id)
            && !line::give_first_pick(state, id)
            && !state.agenda.to_hold.contains(&id)
            && state.ledger.requests[id].covered == 0
        {
            holds::release(state, id);
        }
    }
    state.sync();
    // What those tries changed does not call for more of them.
    state.agenda.holds_changed = false;
}

/// Follows a change on a held node.
fn check(state: &mut State, node: NodeId) {
    let Some(id) = state.ledger.nodes[node].holder() else { return };
    if let Some(seats) = holder::ready_seats(&state.ledger, node) {
        if line::serve_one_above(state, id) {
            return state.agenda.to_check.push(node);
        }
        if let Some((other, given)) = holder::better_claim(&state.peek(), node) {
            return exchange(state, (id, node), (other, given));
        }
        let notes = state.ledger.hold_notes(node);
        let is_owed = notes.is_some_and(|it| it.promised.is_some() || it.is_closed);
        if !is_owed && start::start_older_equal(state, id, &seats) {
            return;
        }
        let is_single = state.ledger.shape_of(id).key.is_single();
        return start::start(state, id, &seats, is_single.then_some(node));
    }
    let Some(plan) = outlook::plan(&state.peek(), node, Ends::Likely) else {
        holds::void(state, node, LostHold::Unusable);
        state.agenda.to_hold.remove(&id);
        return;
    };
    let promised = outlook::promise(&state.peek(), node).map(|plan| plan.start.at);
    if let Some(notes) = state.ledger.hold_notes(node) {
        (notes.ready, notes.grounded_until, notes.promised) =
            (plan.start.at, plan.grounded_until, promised);
    }
    state.agenda.to_backfill.insert(node);
    if plan.start.at <= state.ledger.now && !state.ledger.requests[id].is_awaiting_quota() {
        recall_loans(state, id, node);
    }
}

/// `other` starts on the node that `id` held, and gives up a hold of its own. A request of the
/// same priority takes that over, and one of a lower priority looks for a new one.
fn exchange(
    state: &mut State,
    (id, node): (RequestSlot, NodeId),
    (other, given): (RequestSlot, NodeId),
) {
    let (books, winner) = (&state.ledger, state.ledger.job_of(other));
    if winner.priority > books.job_of(id).priority {
        holds::void(state, node, LostHold::Outranked(winner.id));
        return start::in_open_room(state, other, &[Seat::one(node)], Some(given));
    }
    entries::exchange_holds(&mut state.ledger, node, given);
    state.sync();
    start::start(state, other, &[Seat::one(node)], Some(node));
}

/// Stops the loans if they are all that stands between the request and its start.
fn recall_loans(state: &mut State, id: RequestSlot, node: NodeId) {
    let nodes = holder::siblings(&state.ledger, id, node);
    let loans = nodes.iter().map(|&node| holder::loans_in_the_way(&state.ledger, node));
    let Some(loans) = loans.collect::<Option<Vec<_>>>() else { return };
    for node in nodes {
        state.ledger.hold_notes(node).into_iter().for_each(|notes| notes.is_closed = true);
    }
    let cause = StopCause::LoanRevoked { holder: state.ledger.job_of(id).id };
    loans.into_iter().flatten().for_each(|loan| start::stop(state, loan, cause));
}

/// Lets the first holder that can use open room use it.
fn serve_one_elsewhere(state: &mut State) -> bool {
    let mut shapes = state.index.shapes.may_fit.and(&state.index.shapes.held);
    while let Some(id) = holder::first_of(&state.peek(), &shapes) {
        if line::serve_one_above(state, id) || serve_elsewhere(state, id) {
            return true;
        }
        shapes.remove(state.ledger.requests[id].shape);
    }
    false
}

fn serve_elsewhere(state: &mut State, id: RequestSlot) -> bool {
    let shape = state.ledger.requests[id].shape;
    if !place::is_confined(&state.peek(), shape) {
        state.index.grid.settle(&state.ledger.nodes);
    }
    let view = state.peek();
    let mut holders = view.shapes[shape].holders.iter().map(|&(_, id)| id);
    if view.shapes[shape].key.is_single() {
        if let Verdict::Start(seats) = decide(&view, id, Occasion::Holder) {
            let spent = holder::worst(&view, id);
            start::in_open_room(state, id, &seats, spent);
            return true;
        }
    } else if let Some((id, seats)) =
        holders.find_map(|id| Some((id, holder::move_a_member(&view, id)?)))
    {
        seats.into_iter().for_each(|seat| holds::set_seat(state, id, seat));
        return true;
    } else if view.index.lines.demand(ROOT).wanted.contains(shape) {
        // A group of this shape that is in line may still fit whole.
        return false;
    }
    state.index.shapes.park(shape);
    false
}

/// Compares a few holds with other nodes, and moves those that would be ready sooner there.
pub fn relocate_some(state: &mut State) {
    for node in state.index.rotation.next_holds(&state.ledger.nodes, state.tuning.holds_reviewed) {
        if let (Some(id), Some(rivals)) =
            (state.ledger.nodes[node].holder(), holder::rivals(&state.peek(), node))
        {
            let relocation = holder::relocation(&state.peek(), node, rivals);
            state.index.rotation.step(rivals);
            if let Some((seats, stays_until)) = relocation {
                entries::stay_until(&mut state.ledger, id, stays_until);
                seats.into_iter().for_each(|seat| holds::set_seat(state, id, seat));
            }
        }
        state.sync();
        state.agenda.to_check.push(node);
    }
}
