//! Which waiting requests are equal, so that a newer one never goes ahead of an older.

use creel_types::Span;

use super::ranks::{Rank, Ranks};
use crate::collections::{Id, Interner, KindId, QueueId, RequestSlot, ShapeId, grown};
use crate::ledger::{Books, HistoryKey};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    queue: QueueId,
    user_and_name: HistoryKey,
    shape: ShapeId,
    wanted: u32,
    priority: i32,
    time_limit: Option<Span>,
    is_preemptible: bool,
    may_take_loans: bool,
}

#[derive(Clone, Default)]
pub struct Equals {
    kinds: Interner<KindId, Kind, Ranks>,
    by_request: Vec<Option<(KindId, Rank)>>,
}

impl Equals {
    /// The rank that the request got before, or else `rank`, put behind those of its equals.
    pub fn enter(&mut self, books: &Books, rank: Rank) -> Rank {
        let (request, job) = (&books.requests[rank.request], books.job_of(rank.request));
        let entry = grown(&mut self.by_request, rank.request.index()).get_or_insert_with(|| {
            let kind = Kind {
                queue: job.queue,
                user_and_name: job.history,
                shape: request.shape,
                wanted: request.wanted,
                priority: job.priority,
                time_limit: job.time_limit,
                is_preemptible: job.is_preemptible,
                may_take_loans: books.may_take_loans(rank.request),
            };
            let kind = self.kinds.acquire(kind, |_| Ranks::default());
            let equals = &mut self.kinds[kind];
            let earlier = equals.last().filter(|last| last.arrival < rank.arrival);
            let rank = Rank { key: earlier.map_or(rank.key, |it| it.key.max(rank.key)), ..rank };
            equals.insert(rank);
            (kind, rank)
        });
        entry.1
    }

    pub fn leave(&mut self, id: RequestSlot) {
        let Some((kind, rank)) = grown(&mut self.by_request, id.index()).take() else { return };
        self.kinds[kind].remove(&rank);
        self.kinds.release(kind);
    }

    /// The first of the request's equals, which may be itself.
    pub fn first(&self, id: RequestSlot) -> Option<RequestSlot> {
        let &(kind, _) = self.by_request.get(id.index())?.as_ref()?;
        self.kinds[kind].first().map(|first| first.request)
    }
}
