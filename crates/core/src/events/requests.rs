//! What jobs ask for, and where they will not run.

use std::collections::BTreeSet;

use creel_types::Time;

use crate::collections::{JobSlot, RequestSlot};
use crate::ledger::{LostHold, NewRequest, entries};
use crate::policy::{feasibility, fit, order};
use crate::round::timers::Timer;
use crate::round::{State, holds, start};
use crate::{NodeId, Rejected, Request, RequestId};

pub fn replace(
    state: &mut State,
    slot: JobSlot,
    name: RequestId,
    request: Request,
) -> Result<(), Rejected> {
    entries::refresh_limits(&mut state.ledger);
    let books = &state.ledger;
    let (job, old) = (&books.jobs[slot], books.find_request(slot, name));
    let settings = &books.queues[job.queue].settings;
    let Some(new) = NewRequest::of(name, request, job.is_native, job.is_gang, settings) else {
        old.into_iter().for_each(|id| start::withdraw(state, id));
        return Ok(());
    };
    let new = new.needing_images(job.needs_images);
    let is_same = |&id: &RequestSlot| {
        let key = books.shape_of(id).key;
        (key.count, key.master) == (new.together, None) && *books.sizes.key(key.size) == new.size
    };
    if let Some(id) = old.filter(is_same) {
        update(state, id, new);
    } else {
        // A restored job's nodes may not all be back yet.
        if !job.is_restored {
            feasibility::check(books, job.queue, &new)?;
        }
        let since = old.map_or(books.now, |id| books.requests[id].since);
        old.into_iter().for_each(|id| start::withdraw(state, id));
        add(state, slot, new, since);
    }
    if !state.ledger.jobs[slot].placeholders.is_empty() {
        state.agenda.to_convert.push(slot);
    }
    Ok(())
}

pub fn add(state: &mut State, job: JobSlot, new: NewRequest, since: Time) {
    let (patience, has_locality) = (order::patience(&state.view(), job), new.locality.is_some());
    let id = entries::add_request(&mut state.ledger, job, new, since, patience);
    if has_locality {
        time_locality(state, id);
    }
    // A hold that waits for the job's master lets its workers in.
    state.agenda.to_backfill.extend(state.ledger.jobs[job].masters.iter().map(|it| it.node));
}

fn update(state: &mut State, id: RequestSlot, new: NewRequest) {
    start::set_wanted(state, id, new.times);
    let (had_locality, has_locality) =
        (state.ledger.requests[id].locality.is_some(), new.locality.is_some());
    if had_locality || has_locality {
        entries::set_locality(&mut state.ledger, id, new.locality);
        reconsider(state, id);
    }
    if has_locality && !had_locality {
        time_locality(state, id);
    }
}

fn time_locality(state: &mut State, id: RequestSlot) {
    for steps in [1, 2] {
        let at = state.ledger.now + state.policy.locality_delay * steps;
        state.timers.set(&state.ledger.allocations, at, Timer::Locality(id));
    }
}

pub fn blacklist(state: &mut State, job: JobSlot, nodes: BTreeSet<NodeId>) {
    if state.ledger.jobs[job].blacklist == nodes {
        return;
    }
    for placeholder in state.ledger.jobs[job].placeholders.clone() {
        if nodes.contains(&placeholder.node) {
            entries::free(&mut state.ledger, placeholder);
        }
    }
    entries::set_blacklist(&mut state.ledger, job, nodes);
    state.ledger.jobs[job].requests.clone().into_iter().for_each(|id| reconsider(state, id));
}

/// Follows a change to where the request may run.
fn reconsider(state: &mut State, id: RequestSlot) {
    let is_strict = state.ledger.requests[id].locality.as_ref().is_some_and(|it| it.is_strict);
    if is_strict || !state.ledger.job_of(id).blacklist.is_empty() {
        entries::give_own_shape(&mut state.ledger, id);
    }
    for node in state.ledger.requests[id].held_nodes().to_vec() {
        let books = &state.ledger;
        if books.nodes[node].holder() == Some(id) && fit::objection(books, id, node).is_some() {
            holds::void(state, node, LostHold::Unusable);
        }
    }
    state.review_places(id);
}
