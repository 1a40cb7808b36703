//! The nodes freed in this round, and which shapes each can still take.

use super::bits::{Bits, ones};
use super::table::{ShapeId, grown};
use crate::NodeId;

/// One to each bit of a word.
const MOST_OPENINGS: usize = 64;

#[derive(Clone, Default)]
pub struct Openings {
    all: Vec<(NodeId, Bits<ShapeId>)>,
    /// By node: its position in `all`.
    positions: Vec<Option<u8>>,
}

impl Openings {
    /// In the order that they were freed.
    pub fn for_shape(&self, shape: ShapeId) -> impl Iterator<Item = NodeId> {
        // Counted out first, since which ones fit is too random to branch on.
        let fitting =
            self.all.iter().rfold(0, |bits, (_, fits)| bits << 1 | u64::from(fits.contains(shape)));
        ones(fitting).map(|position| self.all[position].0)
    }

    pub fn position(&self, node: NodeId) -> Option<usize> {
        self.positions.get(node.0 as usize).copied().flatten().map(usize::from)
    }

    /// Returns the node's position, unless there are too many openings to add it.
    pub fn open(&mut self, node: NodeId) -> Option<usize> {
        let position = grown(&mut self.positions, node.0 as usize);
        if position.is_none() && self.all.len() < MOST_OPENINGS {
            *position = Some(self.all.len() as u8);
            self.all.push((node, Bits::default()));
        }
        position.map(usize::from)
    }

    pub fn widen(&mut self, position: usize, fits: Bits<ShapeId>) {
        self.all[position].1 = fits;
    }

    /// Returns the shapes whose last opening that was.
    pub fn narrow(&mut self, position: usize, fits: Bits<ShapeId>) -> Bits<ShapeId> {
        let mut homeless = std::mem::replace(&mut self.all[position].1, fits);
        self.all.iter().for_each(|(_, fits)| homeless.remove_all(fits));
        homeless
    }

    pub fn clear(&mut self) {
        self.all.drain(..).for_each(|(node, _)| self.positions[node.0 as usize] = None);
    }
}
