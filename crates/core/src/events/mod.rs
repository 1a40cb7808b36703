//! Writes in the ledger what the caller reports, once the policy has found nothing to refuse.

mod cluster;
mod jobs;
mod requests;

pub use self::cluster::{reload, set_on_demand};
pub use self::jobs::{adopt, submit};
use crate::ledger::entries;
use crate::policy::routing;
use crate::round::State;
use crate::{Event, Rejected};

pub fn apply(state: &mut State, event: Event) -> Result<(), Rejected> {
    let books = &state.ledger;
    match event {
        Event::NodeUpdated { node, spec } => cluster::update_node(state, node, spec)?,
        Event::NodeStateChanged { node, state: new } => cluster::set_node_state(state, node, new)?,
        Event::QueuesReloaded(config) => reload(state, *config)?,
        Event::Submitted { job, spec } => jobs::submit(state, job, spec, false)?,
        Event::Requested { job, id, request } => {
            requests::replace(state, state.ledger.slot(job)?, id, request)?
        }
        Event::Blacklisted { job, nodes } => {
            requests::blacklist(state, state.ledger.slot(job)?, nodes)
        }
        Event::ContainerEnded { grant, replace } => jobs::end_container(state, grant, replace),
        Event::JobEnded { job, succeeded } => jobs::end(state, job, succeeded),
        Event::JobRestarted { job, demand } => {
            jobs::restart(state, state.ledger.slot(job)?, demand)
        }
        Event::Moved { job, queue } => jobs::move_to(state, state.ledger.slot(job)?, &queue)?,
        Event::PriorityChanged { job, priority } => {
            let slot = books.slot(job)?;
            entries::set_priority(&mut state.ledger, slot, priority);
        }
        Event::TimeLimitChanged { job, limit } => {
            let slot = books.slot(job)?;
            entries::set_time_limit(&mut state.ledger, slot, limit);
        }
        Event::RunRecalled { user, name, run_time } => {
            entries::recall_run(&mut state.ledger, &user, &name, run_time)
        }
        Event::QueueMeterRecalled { queue, held_idle_mb_s } => {
            if let Ok(leaf) = routing::find_leaf(books, &queue) {
                entries::recall_meter(&mut state.ledger, leaf, held_idle_mb_s);
            }
        }
    }
    Ok(())
}
