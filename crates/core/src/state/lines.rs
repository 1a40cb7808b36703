//! One leaf's waiting lines, a line to each shape: whose turn it is, and who has waited too long.

use std::collections::BTreeSet;

use creel_types::Time;

use super::bits::Bits;
use super::jobs::{NEVER, Rank};
use super::table::{Id, ShapeId, grown};

#[derive(Clone, Default)]
pub struct Lines {
    by_shape: Vec<Line>,
    /// The shapes that have lanes in line, by their heads' ranks.
    order: Vec<ShapeId>,
    /// By shape: from when its head has been passed for too long. Apart, to be quick to scan.
    overdue_from: Vec<Time>,
    /// As of `next_overdue`, before which no other line joins them.
    overdue: Bits<ShapeId>,
    next_overdue: Time,
}

#[derive(Clone, Default)]
struct Line {
    head: Rank,
    served: Time,
    lanes: BTreeSet<Rank>,
}

impl Lines {
    pub fn head(&self, shape: ShapeId) -> &Rank {
        &self.by_shape[shape.index()].head
    }

    /// Those of `shapes` that are in line, first in turn first.
    pub fn in_order<'a>(&'a self, shapes: &'a Bits<ShapeId>) -> impl Iterator<Item = ShapeId> + 'a {
        self.order.iter().copied().filter(|&shape| shapes.contains(shape))
    }

    /// Swaps one lane's entry for another. If that changes the head, returns the old and the new.
    pub fn replace(
        &mut self,
        shape: ShapeId,
        old: Option<Rank>,
        new: Option<Rank>,
    ) -> Option<[Option<Rank>; 2]> {
        let line = grown(&mut self.by_shape, shape.index());
        let before = (!line.lanes.is_empty()).then_some(line.head);
        old.inspect(|old| _ = line.lanes.remove(old));
        line.lanes.extend(new);
        let after = line.lanes.first().copied();
        if before == after {
            return None;
        }
        line.head = after.unwrap_or_default();
        if let Some(position) = self.order.iter().position(|&other| other == shape) {
            self.order.remove(position);
        }
        if let Some(head) = after {
            let position = self.order.partition_point(|&other| *self.head(other) < head);
            self.order.insert(position, shape);
        }
        Some([before, after])
    }

    pub fn served(&self, shape: ShapeId) -> Time {
        self.by_shape[shape.index()].served
    }

    pub fn set_served(&mut self, shape: ShapeId, now: Time) {
        grown(&mut self.by_shape, shape.index()).served = now;
    }

    pub fn set_overdue_from(&mut self, shape: ShapeId, from: Time) {
        *grown(&mut self.overdue_from, shape.index()) = from;
        self.overdue.remove(shape);
        self.next_overdue = self.next_overdue.min(from);
    }

    /// May include shapes that are not in line.
    pub fn overdue(&mut self, now: Time) -> &Bits<ShapeId> {
        if self.next_overdue <= now {
            self.next_overdue = NEVER;
            for (index, &from) in self.overdue_from.iter().enumerate() {
                match from <= now {
                    true => self.overdue.insert(ShapeId::at(index)),
                    false => self.next_overdue = self.next_overdue.min(from),
                }
            }
        }
        &self.overdue
    }
}
