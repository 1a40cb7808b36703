//! A set of ranks whose first is at hand. Most hold one, and those allocate nothing.

use std::collections::BTreeSet;

use super::jobs::Rank;

#[derive(Clone, Default)]
pub struct Ranks {
    first: Option<Rank>,
    rest: BTreeSet<Rank>,
}

impl Ranks {
    pub fn first(&self) -> Option<Rank> {
        self.first
    }

    pub fn insert(&mut self, rank: Rank) {
        match &mut self.first {
            None => self.first = Some(rank),
            Some(first) if rank < *first => _ = self.rest.insert(std::mem::replace(first, rank)),
            Some(_) => _ = self.rest.insert(rank),
        }
    }

    pub fn remove(&mut self, rank: &Rank) {
        match self.first.as_ref() == Some(rank) {
            true => self.first = self.rest.pop_first(),
            false => _ = self.rest.remove(rank),
        }
    }
}
