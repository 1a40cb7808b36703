//! Containers and placeholders, coming and going.

use creel_types::{Mebibytes, Resources, Time};

use super::charges::{charge, charge_held, charge_masters, touch};
use super::{acquire_size, forget_if_done, mark_started, weigh_starvation};
use crate::collections::{JobSlot, SizeId};
use crate::ledger::*;
use crate::{NodeId, Role};

pub fn allocate(
    ledger: &mut Ledger,
    slot: JobSlot,
    (size, node): (SizeId, NodeId),
    phase: Phase,
    started: Time,
) -> AllocationId {
    let generation = ledger.next_serial() as u32;
    mark_started(ledger, slot, started);
    let books = &mut ledger.books;
    let job = &mut books.jobs[slot];
    let limit = job.time_limit.map_or(NEVER, |limit| job.origin(started) + limit);
    let (expected_end, has_history) = (job.expected_end(started), job.expected.is_own);
    let allocation = Allocation {
        job: slot,
        size,
        generation,
        phase,
        has_history,
        started,
        expected_end,
        limit,
    };
    books.nodes[node].empties = books.nodes[node].empties.max(expected_end);
    let id = books.allocations.insert(node, allocation);
    let Size { cost, role, .. } = books.sizes[size];
    match (phase, role) {
        (Phase::Placeholder, _) => job.placeholders.push(id),
        (_, Role::Master) => job.masters.push(id),
        (_, Role::Worker) => job.workers += 1,
    }
    books.sizes.retain(size);
    book(ledger, slot, node, (phase, role), cost, 1);
    id
}

/// Books a container that is already running, even beyond its node's or queue's limit.
pub fn adopt(
    ledger: &mut Ledger,
    slot: JobSlot,
    node: NodeId,
    (mut resources, role): (Resources, Role),
    started: Time,
) -> AllocationId {
    resources.extras.retain(|name, _| ledger.units.knows(name));
    let is_native = ledger.jobs[slot].is_native;
    let size = acquire_size(
        ledger,
        SizeKey { resources, label: None, is_native, needs_images: false, role },
    );
    let id = allocate(ledger, slot, (size, node), Phase::Running, started.min(ledger.now));
    ledger.books.sizes.release(size);
    allow_excess(ledger, slot, node);
    id
}

/// Charges a container for another amount of memory, even beyond its node's or queue's limit.
pub fn resize(ledger: &mut Ledger, id: AllocationId, memory: Mebibytes) {
    let Allocation { job, size: old, phase, .. } = ledger.allocations[id];
    let mut key = ledger.sizes.key(old).clone();
    key.resources.memory = memory;
    let (role, size) = (key.role, acquire_size(ledger, key));
    let books = &mut ledger.books;
    let change = books.sizes[size].cost - books.sizes[old].cost;
    books.allocations[id].size = size;
    books.sizes.release(old);
    book(ledger, job, id.node, (phase, role), change, 0);
    allow_excess(ledger, job, id.node);
}

fn allow_excess(ledger: &mut Ledger, slot: JobSlot, node: NodeId) {
    let books = &mut ledger.books;
    let host = &mut books.nodes[node];
    host.may_be_overfull |= !Amounts::ZERO.fits_in(&host.free);
    let leaf = books.jobs[slot].queue;
    books.queues.for_lineage(leaf, |queue| queue.may_be_overfull |= queue.is_over_maximum());
}

/// Frees a container's room, and remembers how long it ran.
pub fn end_container(ledger: &mut Ledger, id: AllocationId) {
    let books = &mut ledger.books;
    let Allocation { job, started, .. } = books.allocations[id];
    books.history.record_container(books.now - started);
    books.jobs[job].last_life = Some(books.now - started);
    free(ledger, id);
    forget_if_done(ledger, job);
}

pub fn free(ledger: &mut Ledger, id: AllocationId) {
    let books = &mut ledger.books;
    let Allocation { job: slot, size, phase, expected_end, .. } = books.allocations.remove(id);
    if books.nodes[id.node].empties == expected_end {
        let others = books.allocations.on(id.node).map(|(_, it)| it.expected_end);
        books.nodes[id.node].empties = others.max().unwrap_or_default();
    }
    let (job, Size { cost, role, .. }) = (&mut books.jobs[slot], &books.sizes[size]);
    let (cost, role) = (*cost, *role);
    match (phase, role) {
        (Phase::Placeholder, _) => remove_last_of(&mut job.placeholders, id),
        (_, Role::Master) => remove_last_of(&mut job.masters, id),
        (_, Role::Worker) => job.workers -= 1,
    }
    books.sizes.release(size);
    book(ledger, slot, id.node, (phase, role), -cost, -1);
}

pub fn free_placeholders(ledger: &mut Ledger, job: JobSlot) {
    while let Some(&placeholder) = ledger.jobs[job].placeholders.last() {
        free(ledger, placeholder);
    }
}

/// Charges `change` for `count` more allocations of one kind.
pub(super) fn book(
    ledger: &mut Ledger,
    job: JobSlot,
    node: NodeId,
    (phase, role): (Phase, Role),
    change: Amounts,
    count: i32,
) {
    let host = &mut ledger.books.nodes[node];
    host.free -= change;
    if role == Role::Master {
        host.masters = host.masters.wrapping_add_signed(count);
        charge_masters(ledger, job, change);
    }
    match phase {
        Phase::Placeholder => charge_held(ledger, job, change, change),
        _ => charge(ledger, job, change, count),
    }
    weigh_starvation(ledger, job);
    touch(ledger, node);
}

/// For a container that is not being stopped.
pub fn set_on_loan(ledger: &mut Ledger, id: AllocationId, is_on_loan: bool) {
    ledger.books.allocations[id].phase = if is_on_loan { Phase::OnLoan } else { Phase::Running };
    ledger.hold_notes(id.node).into_iter().for_each(|notes| notes.has_loans |= is_on_loan);
}

pub fn warn(ledger: &mut Ledger, id: AllocationId, warning: Warning) {
    let grant = ledger.allocations.grant_id(id);
    ledger.hold_notes(warning.hold).into_iter().for_each(|notes| notes.victims.push(grant));
    ledger.books.allocations.warn(id, warning);
}

pub fn spare(ledger: &mut Ledger, id: AllocationId, hold: NodeId) {
    let grant = ledger.allocations.grant_id(id);
    ledger.hold_notes(hold).into_iter().for_each(|notes| notes.victims.retain(|&it| it != grant));
    ledger.books.allocations[id].phase = Phase::Running;
}

pub fn mark_stopping(ledger: &mut Ledger, id: AllocationId) {
    ledger.books.allocations[id].phase = Phase::Stopping;
    touch(ledger, id.node);
}

/// Searches from the end, where the usual candidate is.
fn remove_last_of(list: &mut Vec<AllocationId>, id: AllocationId) {
    if let Some(position) = list.iter().rposition(|&other| other == id) {
        list.swap_remove(position);
    }
}
