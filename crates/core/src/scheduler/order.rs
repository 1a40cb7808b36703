//! The order within a queue, and how long a request lets itself be passed.

use std::cmp::Reverse;

use creel_types::Span;

use super::Scheduler;
use crate::Blocked;
use crate::config::Order;
use crate::state::jobs::Rank;
use crate::state::queues::ROOT;
use crate::state::table::{AskId, JobSlot, QueueId};

/// The constants here were chosen by replaying traces; see docs/simulation.md.
const HANDICAP_FACTOR: u64 = 100;
const HANDICAP_BOUNDS: [Span; 2] = [Span::minutes(10), Span::hours(36)];
const PATIENCE_FACTOR: u64 = 16;
const LONGEST_PATIENCE: Span = Span::hours(24);
/// Among jobs of this length, a request lets itself be passed for as long as one of them runs.
const PATIENCE_PIVOT: Span = Span::minutes(1);

impl Scheduler {
    pub(super) fn order_of(&self, leaf: QueueId) -> Order {
        self.policy.order.unwrap_or(self.queues[leaf].order)
    }

    pub(super) fn rank(&self, id: AskId) -> Rank {
        let (ask, job) = (&self.asks[id], self.job_of(id));
        let key = match self.order_of(job.queue) {
            Order::FirstCome => job.submitted.0,
            Order::Fair => self.queues[ROOT].limits.scale.share(&job.charged).to_bits(),
            Order::ShortestFirst => (ask.since + self.handicap(id)).0,
        };
        let (priority, request) = (Reverse(job.priority), ask.request.0);
        Rank { is_over_share: false, priority, key, job: job.id.0, request, ask: id, slot: ask.job }
    }

    /// Shortest first ranks a request as if it had arrived this much later. That ages it without
    /// any clock: whatever comes after the handicap has passed goes behind it.
    fn handicap(&self, id: AskId) -> Span {
        let wanted = self.shape_of(id).total.times(self.asks[id].wanted);
        let share = self.queues[ROOT].limits.scale.share(&wanted);
        // Before any node has joined, there is nothing to measure it against.
        let size = if share > 0.0 { share.sqrt() } else { 1.0 };
        let work = (self.job_of(id).predicted * HANDICAP_FACTOR).0 as f64 * size;
        let [least, most] = HANDICAP_BOUNDS;
        let bound = (self.history.typical * HANDICAP_FACTOR).clamp(least, most).0 as f64;
        // It nears the bound without reaching it, so that long jobs keep their order too.
        Span((work * bound / (work + bound)) as u64)
    }

    /// How long a request goes without a hold, hoping that room turns up by itself. Among short
    /// jobs a hold wastes next to nothing, so there it is taken next to at once.
    pub(super) fn patience(&self, slot: JobSlot) -> Span {
        match self.policy.blocked {
            Blocked::Hold => {
                (self.jobs[slot].predicted * PATIENCE_FACTOR).min(self.most_patience())
            }
            _ => Span::ZERO,
        }
    }

    fn most_patience(&self) -> Span {
        let typical = self.history.typical;
        Span((typical * typical.0).0 / PATIENCE_PIVOT.0).min(LONGEST_PATIENCE)
    }
}
