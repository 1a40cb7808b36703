//! The order within a queue, and how long a request lets itself be passed.

use std::cmp::Reverse;

use creel_types::Span;

use super::Scheduler;
use crate::config::Order;
use crate::state::jobs::Rank;
use crate::state::queues::ROOT;
use crate::state::table::{AskId, QueueId};

/// No arrival goes ahead of a request of its priority that has waited this long.
const LONGEST_HANDICAP: Span = Span::hours(24);

impl Scheduler {
    pub(super) fn order_of(&self, leaf: QueueId) -> Order {
        self.policy.order.or(self.queues[leaf].settings.order).unwrap_or_default()
    }

    pub(super) fn rank(&self, id: AskId) -> Rank {
        let (ask, job) = (&self.asks[id], self.job_of(id));
        let key = match self.order_of(job.queue) {
            Order::FirstCome => job.submitted.0,
            Order::Fair => self.queues[ROOT].limits.scale.share(&job.charged).to_bits(),
            Order::ShortestFirst => (ask.since + self.handicap(id)).0,
        };
        let (priority, request) = (Reverse(job.priority), ask.request.0);
        Rank { is_over_share: false, priority, key, job: job.id.0, request, ask: id }
    }

    /// Shortest first ranks a request as if it had arrived this much later. That ages it without
    /// any clock: whatever comes after the handicap has passed goes behind it.
    fn handicap(&self, id: AskId) -> Span {
        (self.job_of(id).predicted * 20).min(LONGEST_HANDICAP)
    }

    /// How long smaller requests may pass this one before it takes a hold out of turn.
    pub(super) fn patience(&self, _id: AskId) -> Span {
        Span(self.history.typical.0 / 2)
    }
}
