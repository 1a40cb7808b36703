//! Which parked shapes the freed nodes wake, and for how long those nodes can still take them.

use super::Scheduler;
use crate::NodeId;
use crate::state::bits::Bits;
use crate::state::table::{Id, ShapeId};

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
        let woken = fits.without(&prospects.live);
        if !woken.is_empty() {
            woken.iter().for_each(|id| prospects.last_fitted[id.index()] = self.serial);
            prospects.live = prospects.live.or(&woken);
            prospects.roaming =
                prospects.roaming.without(&woken).or(&woken.without(&prospects.plain));
        }
        if fits.is_empty() {
            return;
        }
        match self.openings.open(node) {
            Some(position) => self.openings.widen(position, fits),
            // With so many nodes freed, a shape that is woken looks among all nodes.
            None => prospects.roaming = prospects.roaming.or(&fits),
        }
    }

    fn narrow_opening(&mut self, node: NodeId) {
        let Some(position) = self.openings.position(node) else { return };
        let homeless = self.openings.narrow(position, self.fitting(node));
        self.prospects.live.remove_all(&homeless.without(&self.prospects.roaming));
    }
}
