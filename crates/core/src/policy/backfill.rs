//! Lends held room to work that should not delay the holder: work that fits beside it, work that
//! ends before it starts, and work that leaves when told to.

use creel_types::{Span, Time};
use smallvec::SmallVec;

use super::outlook::{self, Ends};
use super::{View, fit, limits, place};
use crate::NodeId;
use crate::collections::{Bits, RequestSlot, ShapeId};
use crate::index::{BorrowTime, Rank};
use crate::ledger::{Amounts, Hold, Phase, ROOT, Seat, Seats};

pub struct Filler {
    pub request: RequestSlot,
    pub seats: Seats,
    /// It is stopped if it is still there when the holder is ready.
    pub is_loan: bool,
}

/// How long one of the request's containers would keep borrowed room.
pub fn borrow_time(view: &View, id: RequestSlot) -> BorrowTime {
    if view.may_take_loans(id) {
        return BorrowTime::ON_DEMAND;
    }
    let (job, tuning) = (view.job_of(id), view.tuning);
    let longest = job.time_limit.map_or(BorrowTime::ENDLESS, |limit| limit.max(Span(1)));
    // A running job's executors stay for as long as it does, which history says too little about.
    let is_known =
        !tuning.is_baseline && job.expected.is_own && (job.is_array() || job.started.is_none());
    let guess = Span(tuning.backfill_margin.of(job.expected.run.0).max(1));
    BorrowTime { likely: if is_known { guess.min(longest) } else { longest }, longest }
}

/// What a hold can lend: any of its free room for this long, and `spare` for good.
#[derive(Clone, Copy)]
struct Window {
    length: Span,
    spare: Amounts,
}

/// What one hold can lend.
struct Terms<'a> {
    hold: &'a Hold,
    likely: Window,
    /// How long work with no time limit may be expected to stay.
    on_a_guess: Span,
    /// Present if the holder's start is promised.
    promised: Option<Window>,
}

impl<'a> Terms<'a> {
    fn of(view: &'a View, node: NodeId) -> Option<Self> {
        let hold = view.nodes[node].hold.as_deref().filter(|hold| !hold.notes.is_closed)?;
        let plan = outlook::plan(view, node, Ends::Likely)?;
        // A group starts when its last hold is ready.
        let is_group = !view.shape_of(hold.request).key.is_single();
        let others = || view.holds_of(hold.request).filter(|it| is_group && it.seat.node != node);
        let until = |own: Time, other: fn(&Hold) -> Time| {
            others().map(other).fold(own, Ord::max) - view.now
        };
        let length = until(plan.start.at, |it| it.notes.ready);
        if view.tuning.is_baseline {
            let likely = Window { length, spare: plan.certain_spare };
            return Some(Self { hold, likely, on_a_guess: Span::ZERO, promised: None });
        }
        let promised = outlook::promise(view, node).map(|plan| Window {
            length: until(plan.start.at, |it| it.notes.promised.unwrap_or(it.notes.ready)),
            spare: plan.certain_spare,
        });
        let on_a_guess = until(plan.grounded_until, |it| it.notes.grounded_until);
        Some(Self { hold, likely: Window { length, spare: plan.spare }, on_a_guess, promised })
    }

    /// How much of the node's free room work that stays so long may take, and not as a loan.
    fn room_for(&self, view: &View, id: RequestSlot, time: BorrowTime) -> Amounts {
        let free = view.nodes[self.hold.seat.node].free.clipped();
        let (job, holder) = (view.job_of(id), &view.jobs[self.hold.job]);
        let within =
            |is_short: bool, spare: Amounts| if is_short { free } else { free.least(&spare) };
        let is_short = time.longest <= self.likely.length || time.likely <= self.on_a_guess;
        let likely = within(is_short, self.likely.spare);
        // Lower priority gets nothing on a guess, nor what the holder's next container needs.
        let is_outranked =
            !view.tuning.is_baseline && job.queue == holder.queue && job.priority < holder.priority;
        match self.promised {
            None if is_outranked => Amounts::ZERO,
            None => likely,
            Some(Window { length, spare }) => {
                let is_wanted = is_outranked && view.is_in_line(self.hold.request);
                likely.least(&within(
                    time.longest <= length,
                    if is_wanted { Amounts::ZERO } else { spare },
                ))
            }
        }
    }

    /// Whether one container may start here and, if so, whether as a loan.
    fn admit(&self, view: &View, id: RequestSlot, time: BorrowTime) -> Option<bool> {
        let fits = |time| view.shape_of(id).group.each.fits_in(&self.room_for(view, id, time));
        if time != BorrowTime::ON_DEMAND {
            return fits(time).then_some(false);
        }
        let limit = view.job_of(id).time_limit.unwrap_or(BorrowTime::ENDLESS);
        let is_safe = fits(BorrowTime { likely: limit, longest: limit });
        (is_safe || self.likely.length > Span::ZERO).then_some(!is_safe)
    }
}

/// Who may start in the node's held room.
pub fn filler(view: &View, node: NodeId) -> Option<Filler> {
    let (host, status) = (&view.nodes[node], &view.index.shapes);
    host.hold.as_ref()?;
    let fitting = status.by_need.fitting(host.pool, &host.free.clipped());
    let shapes = fitting.and(&view.index.lines.demand(ROOT).wanted);
    if shapes.is_empty() && host.masters == 0 {
        return None;
    }
    let (terms, singles) = (Terms::of(view, node)?, shapes.and(&status.single));
    let one = guest(view, node, &fitting.and(&status.single))
        .map(|id| (id, false))
        .or_else(|| first_admitted(view, &terms, &singles));
    match one {
        Some((request, is_loan)) => {
            Some(Filler { request, seats: [Seat::one(node)].into(), is_loan })
        }
        None if view.tuning.is_baseline => None,
        None => first_group(view, &terms, &shapes.without(&singles)),
    }
}

/// A master in the hold's way ends only when its job does, so its workers are let in.
fn guest(view: &View, node: NodeId, shapes: &Bits<ShapeId>) -> Option<RequestSlot> {
    if view.nodes[node].masters == 0 {
        return None;
    }
    let masters =
        outlook::in_the_way_of_hold(view, node)?.into_iter().filter(|&it| view.is_master(it));
    let masters = masters.map(|it| &view.allocations[it]).filter(|it| it.phase == Phase::Running);
    masters.flat_map(|master| &view.jobs[master.job].requests).copied().find(|&id| {
        !view.shape_of(id).is_master
            && shapes.contains(view.requests[id].shape)
            && may_fill(view, id, node)
    })
}

/// Each with its queue's share, which they go by first.
type Candidates = SmallVec<[(u64, Rank, BorrowTime); 24]>;

/// Those that may be short or small enough, the shortest first and no more than are compared.
fn candidates(view: &View, terms: &Terms, shapes: &Bits<ShapeId>) -> Candidates {
    let (lines, tuning, window) = (&view.index.lines, view.tuning, terms.likely);
    let pool = view.nodes[terms.hold.seat.node].pool;
    let beside = view.index.shapes.by_need.fitting(pool, &window.spare);
    let is_hopeful = &|shape, time: Span| time <= window.length || beside.contains(shape);
    let shortest = shapes.iter().map(|shape| (lines.by_borrow_time.shortest(shape), shape));
    let mut shortest: SmallVec<[_; 128]> =
        shortest.filter(|&(time, shape)| is_hopeful(shape, time)).collect();
    if shortest.len() > tuning.filler_shapes {
        shortest.select_nth_unstable(tuning.filler_shapes);
        shortest.truncate(tuning.filler_shapes);
    }
    let each = tuning.fillers_compared / shortest.len().max(1);
    let heads = shortest.into_iter().flat_map(|(_, shape)| {
        let heads = lines.by_borrow_time.of(shape).take(each);
        heads.take_while(move |(time, ..)| is_hopeful(shape, time.likely))
    });
    let mut candidates: Candidates =
        heads.map(|&(time, head, leaf)| (view.queues.share(leaf), head, time)).collect();
    candidates.sort_unstable();
    candidates
}

/// The first in turn that the hold can lend room for one container, and whether as a loan.
fn first_admitted(
    view: &View,
    terms: &Terms,
    shapes: &Bits<ShapeId>,
) -> Option<(RequestSlot, bool)> {
    candidates(view, terms, shapes).into_iter().find_map(|(_, head, time)| {
        let is_loan = terms.admit(view, head.request, time)?;
        // An older equal may have come into line when less was known of its run time.
        let mut equals = view.index.equals.first(head.request).into_iter().chain([head.request]);
        Some((equals.find(|&id| may_fill(view, id, terms.hold.seat.node))?, is_loan))
    })
}

/// A gang, or a master with its first workers, may put together what several holds can lend.
fn first_group(view: &View, terms: &Terms, shapes: &Bits<ShapeId>) -> Option<Filler> {
    let node = terms.hold.seat.node;
    let mut groups = candidates(view, terms, shapes);
    groups.retain(|(_, head, _)| may_fill(view, head.request, node));
    groups.first()?;
    let others = view.nodes.held.range(node..).skip(1).chain(view.nodes.held.range(..node));
    let others: Vec<_> =
        others.take(view.tuning.holds_offered).filter_map(|&it| Terms::of(view, it)).collect();
    groups.into_iter().find_map(|(_, head, time)| {
        let lend = |terms: &Terms| {
            let node = terms.hold.seat.node;
            (node, terms.room_for(view, head.request, time).most(&view.nodes[node].open))
        };
        let lent: Vec<_> = [terms].into_iter().chain(&others).map(lend).collect();
        let seats = place::group_seats(view, head.request, &lent)?;
        Some(Filler { request: head.request, seats, is_loan: false })
    })
}

/// The longest time limit with which one of the request's containers would be lent room now.
pub fn longest_limit_admitted(view: &View, id: RequestSlot) -> Option<Span> {
    let usable = view.nodes.held.iter().filter(|&&node| fit::could_ever_take(view, id, node));
    let limits = usable.filter_map(|&node| Terms::of(view, node)).filter_map(|terms| {
        let limit =
            terms.promised.map_or(terms.likely.length, |it| it.length.min(terms.likely.length));
        terms.admit(view, id, BorrowTime { likely: limit, longest: limit }).map(|_| limit)
    });
    limits.max()
}

/// Whether a request that has just come to the head of its list would be compared for held room.
pub fn is_candidate(view: &View, id: RequestSlot) -> bool {
    let compared = || {
        view.index
            .lines
            .by_borrow_time
            .of(view.requests[id].shape)
            .take(view.tuning.fillers_compared / 2)
    };
    view.index.lines.may_borrow(id)
        && (view.tuning.is_baseline || compared().any(|(_, head, _)| head.request == id))
}

/// A quick look at whether the node is worth trying for the request.
pub fn may_lend(view: &View, node: NodeId, id: RequestSlot) -> bool {
    let (group, free) = (view.shape_of(id).group, view.nodes[node].free.clipped());
    group.each.fits_in(&free) || group.master.is_some_and(|master| master.fits_in(&free))
}

fn may_fill(view: &View, id: RequestSlot, node: NodeId) -> bool {
    view.nodes[node].holder() != Some(id)
        && fit::objection(view, id, node).is_none()
        && limits::on(view, id).is_none()
        && !fit::awaits_locality(view, id)
}
