//! The events of a job's life.

use creel_types::{JobId, Time};

use super::requests;
use crate::collections::{JobSlot, QueueId};
use crate::ledger::{NewRequest, Stage, entries};
use crate::policy::routing::{self, Route};
use crate::policy::{feasibility, limits, run_time};
use crate::round::{State, holds, placeholders, start};
use crate::{Adoption, Demand, GrantId, JobSpec, Rejected};

pub fn submit(
    state: &mut State,
    id: JobId,
    spec: JobSpec,
    needs_images: bool,
) -> Result<(), Rejected> {
    if state.ledger.slot(id).is_ok() {
        return Err(Rejected::DuplicateJob(id));
    }
    entries::refresh_limits(&mut state.ledger);
    let queue = enter_queue(state, &spec, needs_images)?;
    let first = NewRequest::first(&spec.demand, spec.gang, &state.ledger.queues[queue].settings);
    let (since, has_started) = (spec.submitted, matches!(spec.demand, Demand::Started { .. }));
    let slot = entries::add_job(&mut state.ledger, id, spec, queue, needs_images);
    entries::refresh_limits(&mut state.ledger);
    let predicted = run_time::for_order(&state.peek(), &state.ledger.jobs[slot]);
    entries::predict(&mut state.ledger, slot, predicted);
    start::expect_afresh(state, slot);
    if has_started || limits::on_jobs(&state.ledger, state.ledger.jobs[slot].account).is_none() {
        admit(state, slot);
    }
    begin(state, slot, first, since, has_started);
    Ok(())
}

/// Finds or creates the job's leaf, if that lets it in.
fn enter_queue(state: &mut State, spec: &JobSpec, needs_images: bool) -> Result<QueueId, Rejected> {
    let books = &state.ledger;
    let route = match spec.restored {
        true => routing::restored_route(books, spec),
        false => routing::find_route(books, spec)?,
    };
    feasibility::check_job(books, route.nearest(), spec, needs_images)?;
    let path = match route {
        Route::Leaf(leaf) => return Ok(leaf),
        Route::Create { path, .. } => path,
    };
    entries::create_leaf(&mut state.ledger, path.clone());
    // A template may give the leaf tighter limits than its parent's.
    let leaf = routing::find_leaf(&state.ledger, &path).and_then(|leaf| {
        feasibility::check_job(&state.ledger, leaf, spec, needs_images).map(|()| leaf)
    });
    leaf.inspect_err(|_| entries::discard_leaf(&mut state.ledger))
}

fn begin(
    state: &mut State,
    slot: JobSlot,
    first: Option<NewRequest>,
    since: Time,
    has_started: bool,
) {
    let (now, is_native) = (state.ledger.now, state.ledger.jobs[slot].is_native);
    state.ledger.job_notes(slot).awaits_admit = first.is_none() && !has_started && !is_native;
    match first.map(|first| first.needing_images(state.ledger.jobs[slot].needs_images)) {
        Some(first) => requests::add(state, slot, first, since),
        None if has_started => entries::mark_started(&mut state.ledger, slot, now),
        None => state.agenda.to_convert.push(slot),
    }
}

pub fn restart(state: &mut State, slot: JobSlot, demand: Demand) {
    start::withdraw_all(state, slot);
    entries::mark_unstarted(&mut state.ledger, slot);
    let job = &state.ledger.jobs[slot];
    let first = NewRequest::first(&demand, job.is_gang, &state.ledger.queues[job.queue].settings);
    begin(state, slot, first, job.submitted, matches!(demand, Demand::Started { .. }));
}

pub fn end(state: &mut State, id: JobId, succeeded: bool) {
    let Ok(slot) = state.ledger.slot(id) else { return };
    start::withdraw_all(state, slot);
    entries::end_job(&mut state.ledger, slot, succeeded);
    admit_backlog(state);
}

pub fn end_container(state: &mut State, grant: GrantId, replace: bool) {
    let Some(id) = state.ledger.allocations.find(grant) else { return };
    if replace {
        placeholders::keep_room_of(state, id);
    }
    entries::end_container(&mut state.ledger, id);
}

pub fn adopt(state: &mut State, container: Adoption) -> Result<GrantId, Rejected> {
    let Adoption { job, node, resources, role, started } = container;
    let slot = state.ledger.slot(job)?;
    state.ledger.nodes.get(node).ok_or(Rejected::UnknownNode(node))?;
    if state.ledger.jobs[slot].stage == Stage::Backlogged {
        admit(state, slot);
    }
    let id = entries::adopt(&mut state.ledger, slot, node, (resources, role), started);
    start::watch_time_limit(state, id);
    Ok(state.ledger.allocations.grant_id(id))
}

pub fn move_to(state: &mut State, slot: JobSlot, name: &str) -> Result<(), Rejected> {
    entries::refresh_limits(&mut state.ledger);
    let to = routing::find_leaf(&state.ledger, name)?;
    if to == state.ledger.jobs[slot].queue {
        return Ok(());
    }
    feasibility::check_move(&state.ledger, slot, to)?;
    state.ledger.jobs[slot].requests.clone().into_iter().for_each(|id| holds::release(state, id));
    // In the backlog it does not count against its new queue's limit on running jobs.
    if state.ledger.jobs[slot].started.is_none() {
        let stage = state.ledger.jobs[slot].stage;
        entries::set_stage(&mut state.ledger, slot, Stage::Backlogged);
        entries::move_job(&mut state.ledger, slot, to);
        if limits::on_jobs(&state.ledger, state.ledger.jobs[slot].account).is_none() {
            entries::set_stage(&mut state.ledger, slot, stage);
        }
    } else {
        entries::move_job(&mut state.ledger, slot, to);
    }
    entries::refresh_limits(&mut state.ledger);
    admit_backlog(state);
    Ok(())
}

pub fn admit_backlog(state: &mut State) {
    while let Some(slot) = limits::next_to_admit(&state.ledger) {
        admit(state, slot);
    }
}

fn admit(state: &mut State, slot: JobSlot) {
    entries::set_stage(&mut state.ledger, slot, Stage::Admitted);
    if state.ledger.jobs[slot].notes.awaits_admit {
        state.agenda.to_convert.push(slot);
    }
}
