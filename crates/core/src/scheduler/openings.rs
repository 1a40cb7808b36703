//! Which parked shapes the freed nodes wake, and for how long those nodes can still take them.

use super::Scheduler;
use crate::NodeId;
use crate::state::bits::Bits;
use crate::state::table::ShapeId;

/// Past this many freed nodes in a round, a shape that is woken looks among all nodes.
const MOST_OPENINGS: usize = 64;

/// A node freed in this round.
#[derive(Clone)]
pub(super) struct Opening {
    pub node: NodeId,
    pub fits: Bits<ShapeId>,
}

impl Scheduler {
    /// Follows the changes to open room since the last call.
    pub(super) fn wake_shapes(&mut self) {
        while let Some(node) = self.nodes.shrunk.pop() {
            self.narrow_opening(node);
        }
        while let Some(&node) = self.nodes.freed.get(self.prospects.freed_seen) {
            self.prospects.freed_seen += 1;
            self.widen_opening(node);
        }
    }

    /// What is still live has not been ruled out anywhere.
    pub(super) fn close_openings(&mut self) {
        self.wake_shapes();
        self.prospects.roaming = self.prospects.live.clone();
        self.prospects.freed_seen = 0;
        self.nodes.freed.clear();
        self.openings.clear();
    }

    fn fitting(&self, node: NodeId) -> Bits<ShapeId> {
        self.sieve.fitting(self.nodes[node].pool, &self.nodes[node].open)
    }

    fn widen_opening(&mut self, node: NodeId) {
        let (fits, prospects) = (self.fitting(node), &mut self.prospects);
        for id in fits.without(&prospects.live).iter() {
            let shape = &mut self.shapes[id];
            shape.last_fitted = self.serial;
            prospects.live.insert(id);
            prospects.roaming.set(id, !shape.key.is_plain());
        }
        match self.openings.iter().position(|opening| opening.node == node) {
            Some(known) => self.openings[known].fits = fits,
            None if fits.is_empty() => {}
            None if self.openings.len() < MOST_OPENINGS => {
                self.openings.push(Opening { node, fits })
            }
            None => prospects.roaming = prospects.roaming.or(&fits),
        }
    }

    fn narrow_opening(&mut self, node: NodeId) {
        let Some(known) = self.openings.iter().position(|it| it.node == node) else { return };
        let fits = self.fitting(node);
        let mut homeless = std::mem::replace(&mut self.openings[known].fits, fits);
        if self.openings[known].fits.is_empty() {
            self.openings.remove(known);
        }
        homeless.remove_all(&self.prospects.roaming);
        self.openings.iter().for_each(|opening| homeless.remove_all(&opening.fits));
        self.prospects.live.remove_all(&homeless);
    }
}
