//! Refuses what could never run, judged against every known node, lost and drained ones too.

use creel_types::{Resources, Span};

use super::routing;
use crate::collections::{JobSlot, PoolId, QueueId};
use crate::ledger::{Amounts, Books, CPU, Group, MEMORY, NewRequest, Offer, SizeKey};
use crate::{JobSpec, Rejected};

/// Whether the queue lets the job in. One that is restored was let in before.
pub fn check_job(
    books: &Books,
    queue: QueueId,
    spec: &JobSpec,
    needs_images: bool,
) -> Result<(), Rejected> {
    if spec.restored {
        return Ok(());
    }
    routing::check_entry(books, queue, &spec.user, &spec.groups, None)?;
    check_time_limit(books, queue, spec.time_limit)?;
    let first = NewRequest::first(&spec.demand, spec.gang, &books.queues[queue].settings);
    first.map_or(Ok(()), |first| check(books, queue, &first.needing_images(needs_images)))
}

pub fn check(books: &Books, queue: QueueId, request: &NewRequest) -> Result<(), Rejected> {
    request.sizes().try_for_each(|size| check_allowed(books, queue, size))?;
    let total = check_nodes(books, request)?.total();
    let mut lineage = books.queues.lineage(queue).map(|id| &books.queues[id]);
    match lineage.find(|queue| !total.fits_in(&queue.limits.ceiling)) {
        Some(queue) => Err(Rejected::LargerThanQueue {
            queue: queue.path.clone(),
            asked: books.units.resources(&total).into(),
            limit: books.units.resources(&queue.limits.ceiling.least(&books.nodes.known)).into(),
        }),
        None => Ok(()),
    }
}

/// Whether the job, with all that it has and asks for, may go to another queue.
pub fn check_move(books: &Books, slot: JobSlot, to: QueueId) -> Result<(), Rejected> {
    let job = &books.jobs[slot];
    let user = &books.accounts[job.account].user;
    routing::check_entry(books, to, user, &job.groups, Some(job.queue))?;
    check_time_limit(books, to, job.time_limit)?;
    job.requests.iter().try_for_each(|&id| check(books, to, &books.restated(id)))?;
    let has = job.running() + job.placeholders.iter().map(|&it| books.cost_of(it)).sum();
    let new_to_it = books.queues.lineage(to).filter(|&id| !books.queues.is_within(job.queue, id));
    match new_to_it.map(|id| &books.queues[id]).find(|queue| !has.fits_in(&queue.headroom())) {
        Some(queue) => Err(Rejected::LargerThanQueue {
            queue: queue.path.clone(),
            asked: books.units.resources(&has).into(),
            limit: books.units.resources(&queue.headroom().least(&books.nodes.known)).into(),
        }),
        None => Ok(()),
    }
}

/// With no node of the right kind known, the job may wait for one.
pub fn check_nodes(books: &Books, request: &NewRequest) -> Result<Group, Rejected> {
    request.sizes().try_for_each(|size| check_size(books, size))?;
    let cost = |size: &SizeKey| books.units.cost(&size.resources);
    let group = Group {
        each: cost(&request.size),
        count: request.together,
        master: request.master.as_ref().map(cost),
    };
    if group.count > 1 || group.master.is_some() {
        check_group(books, &group, request)?;
    }
    Ok(group)
}

fn check_allowed(books: &Books, id: QueueId, size: &SizeKey) -> Result<(), Rejected> {
    let (queue, asked) = (&books.queues[id], &size.resources);
    if let (Some(label), Some(allowed)) = (&size.label, &queue.settings.labels)
        && !allowed.contains(label)
        && !allowed.contains("*")
    {
        return Err(Rejected::LabelDenied { queue: queue.path.clone(), label: label.clone() });
    }
    if let Some(limit) = &queue.settings.max_container
        && capped(asked.clone(), limit) != *asked
    {
        let (asked, limit) = (asked.clone().into(), capped(asked.clone(), limit).into());
        return Err(Rejected::LargerThanQueue { queue: queue.path.clone(), asked, limit });
    }
    Ok(())
}

fn check_size(books: &Books, size: &SizeKey) -> Result<(), Rejected> {
    let (asked, cost) = (&size.resources, books.units.cost(&size.resources));
    let pools = books.nodes.pools.iter().filter(|(id, _)| pool_takes(books, *id, size));
    let mut models = pools.flat_map(|(_, pool)| pool.models.keys()).peekable();
    if models.peek().is_none() || models.any(|capacity| cost.fits_in(capacity)) {
        return Ok(());
    }
    let nodes = books.nodes.iter().filter(|(_, node)| pool_takes(books, node.pool, size));
    let closest = nodes.max_by_key(|(_, node)| {
        let met = cost.0.iter().zip(node.capacity.0).filter(|(cost, has)| *cost <= has).count();
        (met, node.capacity.0[MEMORY], node.capacity.0[CPU])
    });
    let closest = closest.map(|(_, node)| node.spec.capacity.clone()).unwrap_or_default();
    Err(Rejected::LargerThanAnyNode { asked: asked.clone().into(), closest: closest.into() })
}

fn check_group(books: &Books, group: &Group, request: &NewRequest) -> Result<(), Rejected> {
    let mut offers = Vec::new();
    for (id, pool) in books.nodes.pools.iter() {
        let for_members = pool_takes(books, id, &request.size);
        let for_master = request.master.as_ref().is_none_or(|master| pool_takes(books, id, master));
        let offer = |room: Amounts| Offer { room, for_members, for_master };
        offers.extend(pool.models.iter().map(|(&room, &nodes)| (offer(room), nodes)));
    }
    let has_nodes = offers.iter().any(|(offer, _)| offer.for_members)
        && offers.iter().any(|(offer, _)| offer.for_master);
    let room_for = group.room_for(&offers);
    if !has_nodes || room_for >= group.count.into() {
        return Ok(());
    }
    Err(Rejected::GangTooLarge {
        count: group.count,
        each: request.size.resources.clone().into(),
        master: request.master.as_ref().map(|master| master.resources.clone().into()),
        room_for,
    })
}

fn pool_takes(books: &Books, pool: PoolId, size: &SizeKey) -> bool {
    books.nodes.pools[pool].kind.takes(size, &books.config.exclusive_labels)
}

pub fn check_time_limit(books: &Books, id: QueueId, asked: Option<Span>) -> Result<(), Rejected> {
    match (asked, books.queues[id].settings.max_time_limit) {
        (Some(asked), Some(limit)) if asked > limit => {
            Err(Rejected::TimeLimitTooLong { queue: books.queues[id].path.clone(), asked, limit })
        }
        _ => Ok(()),
    }
}

/// Cut down to a limit in which zero means none.
pub fn capped(mut size: Resources, limit: &Resources) -> Resources {
    let cap = |amount: &mut u64, limit: u64| {
        if limit > 0 {
            *amount = limit.min(*amount);
        }
    };
    cap(&mut size.memory.0, limit.memory.0);
    cap(&mut size.cpu.0, limit.cpu.0);
    size.extras.iter_mut().for_each(|(name, count)| cap(count, limit.extra(name)));
    size
}
