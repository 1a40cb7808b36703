//! Finds the fullest nodes that have some amount free. Nodes sit in cells by roughly how much
//! memory and how many cores they have open, so moving one takes constant time.

use super::bits::ones;
use super::room::{CPU, MEMORY, Room};
use super::table::grown;
use crate::NodeId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    /// Nodes with a named resource open have a layer to themselves.
    layer: u8,
    row: u8,
    column: u8,
}

impl Cell {
    pub fn of(room: &Room) -> Self {
        let (row, column) = (class(room.0[MEMORY] / 128), class(room.0[CPU] / 1000));
        Self { layer: room.has_extras().into(), row, column }
    }
}

/// Four classes to each doubling, and never more than 63.
fn class(amount: i64) -> u8 {
    if amount < 8 {
        return amount.max(0) as u8;
    }
    let doublings = i64::from(amount.ilog2());
    (4 * (doublings - 1) + (amount >> (doublings - 2) & 3)).min(63) as u8
}

#[derive(Clone, Default)]
pub struct Grid([Level<Level<Vec<NodeId>>>; 2]);

#[derive(Clone, Default)]
struct Level<T> {
    occupied: u64,
    classes: Vec<T>,
}

impl<T> Level<T> {
    fn from(&self, least: u8) -> impl Iterator<Item = &T> {
        ones(self.occupied >> least << least).map(|class| &self.classes[class])
    }
}

impl Grid {
    /// Returns the node's position in the cell.
    pub fn insert(&mut self, cell: Cell, node: NodeId) -> u32 {
        let layer = &mut self.0[usize::from(cell.layer)];
        layer.occupied |= 1 << cell.row;
        let row = grown(&mut layer.classes, cell.row.into());
        row.occupied |= 1 << cell.column;
        let nodes = grown(&mut row.classes, cell.column.into());
        nodes.push(node);
        nodes.len() as u32 - 1
    }

    /// Returns the node that took over the position, if any.
    pub fn remove(&mut self, cell: Cell, position: u32) -> Option<NodeId> {
        let layer = &mut self.0[usize::from(cell.layer)];
        let row = &mut layer.classes[usize::from(cell.row)];
        let nodes = &mut row.classes[usize::from(cell.column)];
        nodes.swap_remove(position as usize);
        if nodes.is_empty() {
            row.occupied &= !(1 << cell.column);
            if row.occupied == 0 {
                layer.occupied &= !(1 << cell.row);
            }
        }
        nodes.get(position as usize).copied()
    }

    /// Every cell in which a node may have room for `cost`, those with least memory first.
    pub fn cells_for(&self, cost: &Room) -> impl Iterator<Item = &[NodeId]> {
        let least = Cell::of(cost);
        let rows = self.0[least.layer.into()..].iter().flat_map(move |it| it.from(least.row));
        rows.flat_map(move |row| row.from(least.column)).map(Vec::as_slice)
    }
}
