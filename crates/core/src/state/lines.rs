//! One leaf's waiting lines, a line to each shape: whose turn it is, and who has waited too long.

use creel_types::{Span, Time};

use super::bits::Bits;
use super::jobs::{NEVER, Rank};
use super::ranks::Ranks;
use super::table::{Id, ShapeId, grown, prefetch};

#[derive(Clone, Default)]
pub struct Lines {
    /// By shape, as `clocks` is.
    lanes: Vec<Ranks>,
    /// The shapes that have lanes in line, by their heads' ranks.
    order: Vec<ShapeId>,
    /// Those heads, in the same order.
    heads: Vec<Rank>,
    clocks: Vec<Clock>,
    /// As of `next_overdue`, before which no other line joins them.
    overdue: Bits<ShapeId>,
    next_overdue: Time,
}

#[derive(Clone, Default)]
#[repr(align(16))]
struct Clock {
    served: Time,
    /// From when the line's head has been passed for too long.
    overdue_from: Time,
}

impl Lines {
    pub fn heads(&self) -> &[Rank] {
        &self.heads
    }

    /// The heads of the lines for `shapes`, first in turn first.
    pub fn in_order<'a>(
        &'a self,
        shapes: &'a Bits<ShapeId>,
    ) -> impl Iterator<Item = (ShapeId, &'a Rank)> {
        self.order.iter().copied().zip(&self.heads).filter(|&(shape, _)| shapes.contains(shape))
    }

    /// Swaps one lane's entry for another. If that changes the head, returns the old and the new.
    pub fn replace(
        &mut self,
        shape: ShapeId,
        old: Option<Rank>,
        new: Option<Rank>,
    ) -> Option<[Option<Rank>; 2]> {
        let lanes = grown(&mut self.lanes, shape.index());
        let before = lanes.first();
        old.inspect(|old| lanes.remove(old));
        new.inspect(|&new| lanes.insert(new));
        let after = lanes.first();
        if before == after {
            return None;
        }
        if let Some(position) = self.order.iter().position(|&other| other == shape) {
            self.order.remove(position);
            self.heads.remove(position);
        }
        if let Some(head) = after {
            let position = self.heads.partition_point(|other| *other < head);
            self.order.insert(position, shape);
            self.heads.insert(position, head);
        }
        Some([before, after])
    }

    pub fn prefetch_line(&self, shape: ShapeId) {
        prefetch(&self.lanes, shape.index());
    }

    pub fn prefetch_clock(&self, shape: ShapeId) {
        prefetch(&self.clocks, shape.index());
    }

    pub fn set_served(&mut self, shape: ShapeId, now: Time, patience: Span) {
        grown(&mut self.clocks, shape.index()).served = now;
        self.set_head(shape, now, now, patience);
    }

    /// Follows a new head, which has waited `since` then.
    pub fn set_head(&mut self, shape: ShapeId, now: Time, since: Time, patience: Span) {
        let clock = grown(&mut self.clocks, shape.index());
        clock.overdue_from = since.max(clock.served) + patience;
        self.overdue.set(shape, clock.overdue_from <= now);
        if clock.overdue_from > now {
            self.next_overdue = self.next_overdue.min(clock.overdue_from);
        }
    }

    /// May include shapes that are not in line.
    pub fn overdue(&mut self, now: Time) -> &Bits<ShapeId> {
        if self.next_overdue <= now {
            self.next_overdue = NEVER;
            for (index, &Clock { overdue_from: from, .. }) in self.clocks.iter().enumerate() {
                match from <= now {
                    true => self.overdue.insert(ShapeId::at(index)),
                    false => self.next_overdue = self.next_overdue.min(from),
                }
            }
        }
        &self.overdue
    }
}
