//! Who is next: the order among queues, the order within one, and who has been passed too long.

use std::cmp::Reverse;

use creel_types::{Span, Time};

use super::{Occasion, View, backfill, fit, hold, limits};
use crate::Blocked;
use crate::collections::{Bits, JobSlot, QueueId, RequestSlot, ShapeId};
use crate::config::Order;
use crate::index::{Listing, Rank, Turn};
use crate::ledger::ROOT;

/// The first request that may be able to start or hold, in the least-served queue that has one.
pub fn next(view: &View) -> Option<Turn> {
    let shapes = &view.index.shapes;
    match view.policy.blocked {
        Blocked::Drain => next_in(view, ROOT, &shapes.all),
        _ => {
            next_in(view, ROOT, &shapes.may_hold.without(&shapes.hold_deferred).or(&shapes.may_fit))
        }
    }
}

fn next_in(view: &View, id: QueueId, shapes: &Bits<ShapeId>) -> Option<Turn> {
    let (queue, lines) = (&view.queues[id], &view.index.lines);
    let shapes = shapes.and(&lines.demand(id).wanted).without(&lines.demand(id).refused);
    if shapes.is_empty() {
        return None;
    }
    if queue.is_leaf {
        // A user over their share takes no holds.
        let (shape, &head) = lines.of_leaf(id).in_order(&shapes).find(|&(shape, head)| {
            !head.is_over_share || view.index.shapes.may_fit.contains(shape)
        })?;
        return Some(Turn { leaf: id, shape, head });
    }
    let least = least_served(view, id, &shapes)?;
    next_in(view, least, &shapes).or_else(|| {
        // What it wants is refused further down, or is over its user's share.
        let mut others = queue.children.clone();
        others.retain(|&other| other != least);
        others.sort_by_key(|&other| view.queues.share(other));
        others.into_iter().find_map(|other| next_in(view, other, &shapes))
    })
}

/// The child with the least share among those that want one of `shapes` and have not refused it.
fn least_served(view: &View, parent: QueueId, shapes: &Bits<ShapeId>) -> Option<QueueId> {
    let mut least = None;
    for &child in &view.queues[parent].children {
        let (share, demand) = (view.queues.share(child), view.index.lines.demand(child));
        if least.is_none_or(|(least, _)| share < least)
            && demand.wanted.meets(shapes, &demand.refused)
        {
            least = Some((share, child));
        }
    }
    least.map(|(_, child)| child)
}

/// Whom the queue serves in place of `next`, and why: a higher priority that `next` could delay,
/// or a larger request that has been passed for too long.
pub fn ahead_of(view: &View, next: Turn) -> Option<(RequestSlot, Occasion)> {
    if view.tuning.is_baseline {
        return None;
    }
    let passed = || passed_over(view, next).map(|id| (id, Occasion::PassedOver));
    let ahead =
        outranking(view, next.head.request).map(|id| (id, Occasion::Outranks)).or_else(passed);
    ahead.filter(|_| limits::on(view, next.head.request).is_none())
}

/// A higher priority in the request's queue that waits for the same nodes, and has yet to get all
/// the holds that it can. The request gets nothing before it, unless its job keeps room until it has
/// workers: the higher priority may be waiting for that very room.
pub fn outranking(view: &View, id: RequestSlot) -> Option<RequestSlot> {
    if view.tuning.is_baseline || view.starved.contains_key(&view.requests[id].job) {
        return None;
    }
    let (job, pools) = (view.job_of(id), &view.size_of(id).pool_set);
    let heads = view.index.lines.of_leaf(job.queue).heads().iter();
    let higher = heads.take_while(|head| !head.is_over_share && head.priority.0 > job.priority);
    higher.map(|head| head.request).find(|&id| {
        !view.index.shapes.cannot_hold.contains(&id)
            && !view.size_of(id).pool_set.and(pools).is_empty()
    })
}

fn passed_over(view: &View, next: Turn) -> Option<RequestSlot> {
    let (lines, served) = (view.index.lines.of_leaf(next.leaf), &view.shapes[next.shape].total);
    let status = &view.index.shapes;
    let shapes = lines
        .overdue()
        .and(&status.may_hold)
        .without(&status.hold_deferred.without(&status.may_fit));
    if shapes.is_empty() {
        return None;
    }
    let (_, head) =
        lines.in_order(&shapes).find(|&(it, _)| !view.shapes[it].total.fits_in(served))?;
    // Those that follow are further over their share, or lower in priority.
    (!head.is_over_share && head.priority <= next.head.priority).then_some(head.request)
}

/// An equal request that came earlier, and so takes the room that was found for this one.
pub fn older_equal(view: &View, id: RequestSlot) -> Option<RequestSlot> {
    let is_plain = |id| view.requests[id].locality.is_none() && view.shape_of(id).key.is_single();
    let first = is_plain(id).then(|| view.index.equals.first(id)).flatten();
    let older = first.filter(|&older| older != id && is_plain(older))?;
    let request = &view.requests[older];
    let may_start = match request.covered {
        0 => limits::on(view, older).is_none(),
        _ => !request.is_awaiting_quota(),
    };
    may_start.then_some(older)
}

pub fn of_leaf(view: &View, leaf: QueueId) -> Order {
    view.policy.order.or(view.queues[leaf].settings.order).unwrap_or_default()
}

pub fn listing(view: &View, id: RequestSlot) -> Listing {
    let request = &view.requests[id];
    let borrow_time = (!fit::awaits_locality(view, id)).then(|| backfill::borrow_time(view, id));
    Listing { rank: rank(view, id), borrow_time, since: request.since, patience: request.patience }
}

pub fn rank(view: &View, id: RequestSlot) -> Rank {
    let (request, job) = (&view.requests[id], view.job_of(id));
    let key = match of_leaf(view, job.queue) {
        Order::FirstCome => job.submitted.0,
        Order::Fair => view.queues[ROOT].limits.scale.share(&job.charged).to_bits(),
        Order::ShortestFirst => (request.since + handicap(view, id)).0,
    };
    let (priority, arrival) = (Reverse(job.priority), (job.id.0, request.id.0));
    Rank { is_over_share: false, priority, key, arrival, request: id }
}

/// Holders go by when they took their first hold, but none is senior before its handicap has passed.
pub fn senior_from(view: &View, id: RequestSlot) -> Time {
    match of_leaf(view, view.job_of(id).queue) {
        Order::ShortestFirst if !view.tuning.is_baseline => {
            let rank = view.index.lines.rank_of(id).unwrap_or_else(|| rank(view, id));
            view.now.max(Time(rank.key))
        }
        _ => view.now,
    }
}

/// Shortest first ranks a request as if it had arrived this much later. That ages it without any
/// clock: whatever comes after the handicap has passed goes behind it.
fn handicap(view: &View, id: RequestSlot) -> Span {
    let (tuning, run) = (view.tuning, view.job_of(id).predicted);
    let times = view.requests[id].wanted;
    let share = view.queues[ROOT].limits.scale.share(&view.shape_of(id).total.times(times));
    let work = if !tuning.is_baseline && hold::is_large(view, id) {
        tuning.large_handicap.of((run * times.into()).0) as f64
    } else {
        // Work that leaves most nodes alone delays others little. Before any node has joined, there
        // is nothing to measure it against.
        let spread = (view.nodes.len() as f64).powf(tuning.handicap_dilution);
        let size = if share > 0.0 { share.sqrt() / spread } else { 1.0 };
        (run * tuning.handicap_factor).0 as f64 * size
    };
    let [least, most] = tuning.handicap_bounds;
    let bound =
        (view.history.typical * tuning.handicap_in_typical_runs).clamp(least, most).0 as f64;
    // It nears the bound without reaching it, so that long jobs keep their order too.
    Span((work * bound / (work + bound)) as u64)
}

/// How long a request goes without a hold, hoping that room turns up by itself. Among short jobs
/// a hold wastes next to nothing, so there it is taken next to at once.
pub fn patience(view: &View, job: JobSlot) -> Span {
    let (typical, tuning) = (view.history.typical, view.tuning);
    let most = Span((typical * typical.0).0 / tuning.patience_pivot.0).min(tuning.longest_patience);
    (view.jobs[job].predicted * tuning.patience_factor).min(most)
}
