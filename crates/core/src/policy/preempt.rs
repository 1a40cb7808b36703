//! Preemption: a hold, plus the cheapest containers whose ending makes it ready. It restores a
//! queue's guarantee or serves a higher priority within a queue.

use std::collections::BTreeMap;

use creel_types::{Span, Time};

use super::packing::Packing;
use super::{View, fit, hold, limits, order, outlook};
use crate::NodeId;
use crate::collections::{QueueId, RequestSlot};
use crate::config::Preemption;
use crate::ledger::{AllocationId, Amounts, Books, Job, Phase, Seats, Stage};

pub struct Seizure {
    pub seats: Seats,
    /// Each with the held node that it is stopped for.
    pub victims: Vec<(AllocationId, NodeId)>,
}

/// What stopping a container costs; the least goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Loss {
    /// From work that offered to be preempted, through gang members, to masters.
    kind: u8,
    priority: i32,
    work: Span,
}

/// One search for victims.
#[derive(Clone)]
pub struct Search {
    request: RequestSlot,
    restores_guarantee: bool,
    /// By queue, the room of containers that are already to be stopped.
    doomed: BTreeMap<QueueId, Amounts>,
}

/// The requests that might preempt, those of the least-served queues first.
pub fn claimants(view: &View) -> Vec<RequestSlot> {
    let heads = view.queues.leaves().flat_map(|leaf| view.index.lines.of_leaf(leaf).heads());
    let holders = view.nodes.holds().map(|hold| hold.request);
    let mut ids: Vec<_> = heads.map(|head| head.request).chain(holders).collect();
    ids.sort_by_cached_key(|&id| (view.queues.share(view.job_of(id).queue), order::rank(view, id)));
    ids.dedup();
    ids
}

/// What one more of the request's shape adds to its queue's charge: nothing if it takes the
/// place of a hold that has no victims yet. `None` if all that it wants has victims.
fn added_charge(view: &View, id: RequestSlot) -> Option<Amounts> {
    let request = &view.requests[id];
    let closed =
        request.held_nodes().iter().filter(|&&node| view.nodes[node].has_closed_hold()).count();
    if closed > 0 && !view.shape_of(id).key.is_single() {
        return None;
    }
    match request.held_nodes().len() > closed {
        true => Some(Amounts::ZERO),
        false => (request.wanted > request.covered).then(|| view.shape_of(id).total),
    }
}

/// Whether a seizure takes over quota that the request has been given already. To claim it anew
/// from a queue that has since shrunk could break a promised start.
pub fn has_quota(view: &View, id: RequestSlot) -> bool {
    added_charge(view, id) == Some(Amounts::ZERO) && !view.requests[id].is_awaiting_quota()
}

/// `None` unless the request has a right to preempt, and a need.
pub fn grounds(view: &View, id: RequestSlot, timing: Preemption) -> Option<Search> {
    let (job, added) = (view.job_of(id), added_charge(view, id)?);
    if job.notes.was_requeued {
        return None;
    }
    let leaf = &view.queues[job.queue];
    let is_over =
        |leaf: QueueId| !view.queues[leaf].running().fits_in(&view.queues[leaf].limits.guarantee);
    let restores_guarantee =
        (leaf.charged + added).fits_in(&leaf.limits.guarantee) && view.queues.leaves().any(is_over);
    let is_limited = !limits::allow_a_hold(view, id) || view.accounts[job.account].is_over_share;
    if !restores_guarantee && job.priority <= leaf.priority_floor
        || is_limited && added != Amounts::ZERO
    {
        return None;
    }
    let is_imminent = |start: Time| start <= view.now + timing.grace;
    let request = &view.requests[id];
    let has_victims = request.held_nodes().iter().any(|&node| view.nodes[node].has_closed_hold());
    // A claim on quota would keep all of its holds waiting, the promised one too.
    let lacks_quota =
        added != Amounts::ZERO && limits::full_queue(view, job.queue, &added).is_some();
    let is_enough = |start: Time| lacks_quota || !has_victims && is_imminent(start);
    if outlook::promised_start(view, id).is_some_and(is_enough) {
        return None;
    }
    let mut search = Search { request: id, restores_guarantee, doomed: BTreeMap::new() };
    let holds = view.nodes.holds();
    for victim in
        holds.flat_map(|hold| &hold.notes.victims).filter_map(|&it| view.allocations.find(it))
    {
        doom(view, &mut search, victim);
    }
    Some(search)
}

fn doom(view: &View, search: &mut Search, victim: AllocationId) {
    for queue in view.queues.lineage(view.jobs[view.allocations[victim].job].queue) {
        *search.doomed.entry(queue).or_default() += view.cost_of(victim);
    }
}

/// Whether `other`, whose queue would still have `has`, must give way.
fn must_yield(view: &View, search: &Search, other: &Job, has: Amounts, cost: &Amounts) -> bool {
    let (job, leaf) = (view.job_of(search.request), &view.queues[other.queue]);
    let has = has - search.doomed.get(&other.queue).copied().unwrap_or_default();
    leaf.settings.protected != Some(true)
        && match other.queue == job.queue {
            true => other.priority < job.priority,
            false => search.restores_guarantee && has.is_over(&leaf.limits.guarantee, cost),
        }
}

fn may_stop(view: &View, search: &Search, id: AllocationId) -> bool {
    let (allocation, job) = (&view.allocations[id], &view.jobs[view.allocations[id].job]);
    matches!(allocation.phase, Phase::Running | Phase::OnLoan)
        && job.stage != Stage::Ended
        && must_yield(view, search, job, view.queues[job.queue].running(), &view.cost_of(id))
}

fn loss_of(view: &View, id: AllocationId) -> Loss {
    let (allocation, job) = (&view.allocations[id], &view.jobs[view.allocations[id].job]);
    let kind = [!job.is_preemptible, job.is_gang, view.is_master(id)].iter().rposition(|&is| is);
    Loss {
        kind: kind.map_or(0, |kind| kind as u8 + 1),
        priority: job.priority,
        work: view.now - allocation.started,
    }
}

/// Cheapest first, and no more of a queue's than brings it down to its guarantee.
fn candidates(view: &View, search: &Search, nodes: &[NodeId]) -> Vec<AllocationId> {
    let mut allocations: Vec<_> =
        nodes.iter().flat_map(|&it| view.allocations.on(it)).map(|(id, _)| id).collect();
    allocations.sort_by_cached_key(|&allocation| loss_of(view, allocation));
    let mut search = search.clone();
    allocations.retain(|&allocation| {
        may_stop(view, &search, allocation) && {
            doom(view, &mut search, allocation);
            true
        }
    });
    allocations
}

/// The node's room for the request once the containers that are already leaving have left.
fn room_coming(view: &View, id: RequestSlot, node: NodeId) -> Amounts {
    let host = &view.nodes[node];
    let is_ours = host.holder() == Some(id) && view.nodes[node].has_closed_hold();
    let leaving =
        view.allocations.on(node).filter(|&(id, it)| match view.allocations.warning(id) {
            Some(warning) => is_ours && warning.hold == node,
            None => it.phase == Phase::Stopping,
        });
    let taken = host.hold.as_ref().filter(|_| is_ours).map_or(Amounts::ZERO, |hold| hold.need);
    host.free + leaving.map(|(it, _)| view.cost_of(it)).sum() - taken
}

/// How many nodes are searched for the request's victims.
pub fn sample_size(view: &View, id: RequestSlot) -> usize {
    view.tuning.victim_sample * view.shape_of(id).key.count as usize
}

pub fn choose(view: &View, mut search: Search) -> Option<Seizure> {
    let (id, pools) = (search.request, view.nodes.pools.ids());
    let searched = sample_size(view, id);
    let nodes: Vec<_> = hold::sample(view, id, &pools, searched).take(searched).collect();
    let seats = cheapest_seats(view, &search, &nodes)?;
    let mut victims = Vec::new();
    for seat in &seats {
        let (need, room) = (view.shape_of(id).group.need(seat), room_coming(view, id, seat.node));
        let needed = fewest_needed(view, &need, room, candidates(view, &search, &[seat.node]))?;
        needed.iter().for_each(|&victim| doom(view, &mut search, victim));
        victims.extend(needed.into_iter().map(|victim| (victim, seat.node)));
    }
    if !has_quota(view, id) {
        let more = victims_for_quota(view, &mut search, &nodes, &victims)?;
        victims.extend(more.into_iter().map(|victim| (victim, seats[0].node)));
    }
    Some(Seizure { seats, victims })
}

/// Whether a container that was warned for the node's hold is still in its way.
pub fn is_still_needed(view: &View, victim: AllocationId, node: NodeId, id: RequestSlot) -> bool {
    let without = room_coming(view, id, node) - view.cost_of(victim);
    victim.node == node && !Amounts::ZERO.fits_in(&without) || view.requests[id].is_awaiting_quota()
}

fn cheapest_seats(view: &View, search: &Search, nodes: &[NodeId]) -> Option<Seats> {
    let id = search.request;
    let is_available = |&&node: &&NodeId| {
        view.nodes[node].hold.as_ref().is_none_or(|hold| {
            let holder = view.job_of(hold.request);
            hold.request == id
                || !hold.notes.is_closed
                    && must_yield(
                        view,
                        search,
                        holder,
                        view.queues[holder.queue].charged,
                        &hold.need,
                    )
        })
    };
    let mut offers = Vec::new();
    for &node in nodes.iter().filter(is_available) {
        let (mut loss, mut room) = (None, room_coming(view, id, node));
        offers.push((loss, node, room));
        for victim in candidates(view, search, &[node]) {
            let (one, before) =
                (loss_of(view, victim), loss.map_or(Span::ZERO, |it: Loss| it.work));
            loss = Some(Loss { work: before + one.work + Span(1), ..one });
            room += view.cost_of(victim);
            offers.push((loss, node, room));
        }
    }
    offers.sort_by_key(|&(loss, node, _)| (loss, node));
    let mut packing = Packing::new(view.shape_of(id).group);
    offers.into_iter().find_map(|(_, node, room)| {
        packing.offer(node, fit::offer(view, id, node, room.clipped()));
        packing.seats(false)
    })
}

/// More victims, from any node, if a queue's maximum would still keep the request out.
fn victims_for_quota(
    view: &View,
    search: &mut Search,
    nodes: &[NodeId],
    chosen: &[(AllocationId, NodeId)],
) -> Option<Vec<AllocationId>> {
    let (leaf, added) = (view.job_of(search.request).queue, added_charge(view, search.request)?);
    let mut more = Vec::new();
    for id in view.queues.lineage(leaf).filter(|&id| view.queues[id].limits.is_capped) {
        let queue = &view.queues[id];
        let excess = queue.charged + added
            - search.doomed.get(&id).copied().unwrap_or_default()
            - queue.limits.maximum;
        let mut inside = candidates(view, search, nodes);
        inside.retain(|it| {
            view.queues.is_within(view.jobs[view.allocations[*it].job].queue, id)
                && !more.contains(it)
                && chosen.iter().all(|(victim, _)| victim != it)
        });
        let needed = fewest_needed(view, &excess.clipped(), Amounts::ZERO, inside)?;
        needed.iter().for_each(|&victim| doom(view, search, victim));
        more.extend(needed);
    }
    Some(more)
}

/// Takes candidates in order until `need` fits, then spares the dearest that prove unneeded.
pub fn fewest_needed(
    books: &Books,
    need: &Amounts,
    mut room: Amounts,
    candidates: Vec<AllocationId>,
) -> Option<Vec<AllocationId>> {
    let (mut candidates, mut taken) = (candidates.into_iter(), Vec::new());
    while !need.fits_in(&room.clipped()) {
        let next = candidates.next()?;
        room += books.cost_of(next);
        taken.push(next);
    }
    taken.reverse();
    taken.retain(|&allocation| {
        let is_needed = !need.fits_in(&(room - books.cost_of(allocation)).clipped());
        if !is_needed {
            room -= books.cost_of(allocation);
        }
        is_needed
    });
    Some(taken)
}
