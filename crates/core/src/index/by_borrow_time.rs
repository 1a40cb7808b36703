//! Who waits for each shape, by how long they would keep borrowed room.

use std::collections::BTreeSet;

use creel_types::Span;

use super::ranks::Rank;
use crate::collections::{Id, QueueId, ShapeId, grown};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BorrowTime {
    /// With a margin for error.
    pub likely: Span,
    pub longest: Span,
}

impl BorrowTime {
    /// Of work that leaves whenever it is told to.
    pub const ON_DEMAND: Self = Self { likely: Span::ZERO, longest: Span::ZERO };
    pub const ENDLESS: Span = Span(u64::MAX);
}

/// The head of a user's list, and its leaf.
pub type Borrower = (BorrowTime, Rank, QueueId);

#[derive(Clone, Default)]
pub struct ByBorrowTime {
    by_shape: Vec<BTreeSet<Borrower>>,
    /// The first one's likely time. Apart, since a search reads it for every shape.
    shortest: Vec<Span>,
}

impl ByBorrowTime {
    /// The shortest first.
    pub fn of(&self, shape: ShapeId) -> impl Iterator<Item = &Borrower> {
        self.by_shape.get(shape.index()).into_iter().flatten()
    }

    pub fn shortest(&self, shape: ShapeId) -> Span {
        self.shortest.get(shape.index()).copied().unwrap_or(BorrowTime::ENDLESS)
    }

    pub(super) fn replace(&mut self, shape: ShapeId, old: Option<Borrower>, new: Option<Borrower>) {
        let borrowers = grown(&mut self.by_shape, shape.index());
        old.inspect(|old| _ = borrowers.remove(old));
        borrowers.extend(new);
        let shortest = borrowers.first().map_or(BorrowTime::ENDLESS, |(time, ..)| time.likely);
        *grown(&mut self.shortest, shape.index()) = shortest;
    }
}
