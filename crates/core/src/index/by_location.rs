//! The lists that want to know when a host or a rack has room.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::collections::{Bits, ListId, ShapeId};
use crate::ledger::Location;

/// A request's three hosts and their racks.
pub type Locations = SmallVec<[Location; 6]>;

/// A list stays here when it goes back in line, since it mostly takes one container and waits
/// again. Answers are in the order of the lists' ids, so that no hash decides anything.
#[derive(Clone, Default)]
pub struct ByLocation {
    waiting: FxHashMap<Location, Vec<(ListId, ShapeId)>>,
    awaited: FxHashMap<ListId, Locations>,
}

impl ByLocation {
    pub fn set(&mut self, list: ListId, shape: ShapeId, locations: Locations) {
        if self.awaited.get(&list) == Some(&locations) {
            return;
        }
        self.remove(list);
        for &location in &locations {
            let lists = self.waiting.entry(location).or_default();
            lists.insert(lists.partition_point(|&(other, _)| other < list), (list, shape));
        }
        self.awaited.insert(list, locations);
    }

    pub fn remove(&mut self, list: ListId) {
        for location in self.awaited.remove(&list).into_iter().flatten() {
            let lists = self.waiting.entry(location).or_default();
            lists.retain(|&(other, _)| other != list);
            if lists.is_empty() {
                self.waiting.remove(&location);
            }
        }
    }

    pub fn is_awaited(&self, location: Location) -> bool {
        self.waiting.contains_key(&location)
    }

    pub fn awaiting(&self, location: Location, shapes: &Bits<ShapeId>) -> Vec<ListId> {
        let lists = self.waiting.get(&location).into_iter().flatten();
        lists.filter(|&&(_, shape)| shapes.contains(shape)).map(|&(list, _)| list).collect()
    }

    pub fn all(&self) -> Vec<ListId> {
        let mut lists = Vec::from_iter(self.awaited.keys().copied());
        lists.sort_unstable();
        lists
    }
}
