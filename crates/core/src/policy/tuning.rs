//! Every constant of the policy, with its reason. docs/figures.md says how they were chosen.

use creel_types::Span;

use crate::config::Ratio;
use crate::{Blocked, Policy};

#[derive(Clone)]
pub struct Tuning {
    /// The policies that Creel is compared with put work on the fullest node, plan by time limits
    /// first, and lend held room only on time limits and to single containers.
    pub is_baseline: bool,

    /// Shortest first ranks a request as if it had arrived this many of its run times later, times
    /// the square root of its part of the cluster, over the number of nodes to the power of the
    /// dilution.
    pub handicap_factor: u64,
    pub handicap_dilution: f64,
    /// For each container of a large request instead. Holds go by age, the shorter a little first.
    pub large_handicap: Ratio,
    /// No handicap reaches this many typical run times, within these bounds, so nothing starves.
    pub handicap_in_typical_runs: u64,
    pub handicap_bounds: [Span; 2],
    /// How much a place in line goes by the time limit, and not by earlier runs.
    pub weight_of_limit: f64,

    /// A running container always has this much of its expected run left, since runs vary.
    pub least_left_percent: u64,
    /// One that is late has at least that lateness over this left.
    pub lateness_divisor: u64,

    /// A container is placed as if it ran this long, since the last of several ends late.
    pub alignment_margin: Ratio,
    /// Against keeping a node busy for a typical run longer, these count so many times less:
    /// ending that much before the node's others, leaving a whole node's memory or cores spare,
    /// and leaving all its memory without cores or the reverse.
    pub early_end_divisor: u64,
    pub slack_divisor: i64,
    pub stranding_divisor: i64,
    /// How many nodes with room are compared for a container, the fullest first.
    pub nodes_compared: usize,
    /// In a larger pool than that, a baseline compares only this many.
    pub glimpse: Option<usize>,

    /// Where nothing fragments, a request goes without a hold for this many of its own run times.
    pub patience_factor: u64,
    pub longest_patience: Span,
    /// Among jobs of this length that is at most one of their runs. It grows with their square.
    pub patience_pivot: Span,
    /// A shape that found room within this part of a typical run needs no hold before the next
    /// review.
    pub moment: Ratio,
    /// How many nodes are compared for each container that takes a hold.
    pub hold_sample: usize,
    /// How many of the nodes just freed join that sample.
    pub hold_sample_freed: usize,
    /// How many other holders are asked whether they come first, when one is about to start.
    pub holders_compared: usize,

    /// Work that is too costly to do at every event is done at most this often.
    pub review_interval: Span,
    pub holds_reviewed: usize,
    /// How many nodes a hold is compared with at a review, for each container.
    pub hold_rivals: usize,
    /// A hold moves on a guess if that cuts its wait to this part, or to the second part if it
    /// leaves a preferred place.
    pub move_part: Ratio,
    pub far_move_part: Ratio,
    /// It then stays for this part of the time that its request has held, so that moving ends.
    pub stay_part: Ratio,

    /// Work with no time limit fills held room if this much of its expected run ends first.
    pub backfill_margin: Ratio,
    /// Held room is offered to the shapes with the shortest requests, and so many of those in all.
    pub filler_shapes: usize,
    pub fillers_compared: usize,
    /// How many holds are tried for a new request, and put together for a group.
    pub holds_offered: usize,

    /// Bounds on one review: searches for victims, and nodes searched for each container.
    pub victim_searches: usize,
    pub victim_sample: usize,
    /// How long a job goes without workers before anything is given up for it.
    pub deadlock_after: Span,
    /// How long a gang keeps the placeholders that its first request left over, in case the rest
    /// of the request is on its way.
    pub leftover_grace: Span,
}

const CREEL: Tuning = Tuning {
    is_baseline: false,
    handicap_factor: 100,
    handicap_dilution: 0.75,
    large_handicap: Ratio::percent(25),
    handicap_in_typical_runs: 100,
    handicap_bounds: [Span::minutes(10), Span::hours(27)],
    weight_of_limit: 0.6,
    least_left_percent: 20,
    lateness_divisor: 2,
    alignment_margin: Ratio::percent(115),
    early_end_divisor: 20,
    slack_divisor: 5,
    stranding_divisor: 2,
    nodes_compared: 64,
    glimpse: None,
    patience_factor: 16,
    longest_patience: Span::hours(36),
    patience_pivot: Span::minutes(1),
    moment: Ratio::percent(1),
    hold_sample: 16,
    hold_sample_freed: 4,
    holders_compared: 16,
    review_interval: Span::seconds(1),
    holds_reviewed: 16,
    hold_rivals: 48,
    move_part: Ratio::percent(80),
    far_move_part: Ratio::percent(50),
    stay_part: Ratio::percent(10),
    backfill_margin: Ratio::percent(130),
    filler_shapes: 8,
    fillers_compared: 24,
    holds_offered: 12,
    victim_searches: 64,
    victim_sample: 128,
    deadlock_after: Span::seconds(5),
    leftover_grace: Span::seconds(10),
};

/// Fixed, so that a figure beside a baseline means the same from one version to the next.
const BASELINE: Tuning = Tuning {
    is_baseline: true,
    handicap_dilution: 0.0,
    handicap_bounds: [Span::minutes(10), Span::hours(36)],
    nodes_compared: 16,
    glimpse: Some(4),
    patience_factor: 0,
    moment: Ratio(0),
    holds_reviewed: 4,
    hold_rivals: 8,
    move_part: Ratio::percent(50),
    stay_part: Ratio::ONE,
    filler_shapes: usize::MAX,
    fillers_compared: usize::MAX,
    holds_offered: 8,
    ..CREEL
};

impl Tuning {
    pub fn of(policy: &Policy) -> Self {
        if policy.blocked == Blocked::Hold { CREEL } else { BASELINE }
    }
}
