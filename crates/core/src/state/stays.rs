//! One shape's lanes in line, by how long they would stay in borrowed room.

use std::collections::BTreeMap;

use creel_types::Span;

use super::table::{LaneId, QueueId};

#[derive(Clone, Default)]
pub struct Stays(BTreeMap<Span, Vec<(LaneId, QueueId)>>);

impl Stays {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The shortest stays first.
    pub fn iter(&self) -> impl Iterator<Item = (Span, LaneId, QueueId)> {
        self.0
            .iter()
            .flat_map(|(&stay, lanes)| lanes.iter().map(move |&(lane, leaf)| (stay, lane, leaf)))
    }

    /// Returns its position among the lanes with that stay.
    pub fn insert(&mut self, stay: Span, lane: LaneId, leaf: QueueId) -> u32 {
        let lanes = self.0.entry(stay).or_default();
        lanes.push((lane, leaf));
        lanes.len() as u32 - 1
    }

    /// Returns the lane that took over the position, if any.
    pub fn remove(&mut self, stay: Span, position: u32) -> Option<LaneId> {
        let lanes = self.0.get_mut(&stay)?;
        lanes.swap_remove(position as usize);
        let moved = lanes.get(position as usize).map(|&(lane, _)| lane);
        if lanes.is_empty() {
            self.0.remove(&stay);
        }
        moved
    }
}
