//! Seats a master and some equal workers on nodes, all or none.

use std::collections::BTreeMap;

use super::room::Room;
use crate::NodeId;

/// What has to start at once.
#[derive(Debug, Clone, Copy, Default)]
pub struct Party {
    pub each: Room,
    pub count: u32,
    pub master: Option<Room>,
}

/// The part of a party that goes on one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub node: NodeId,
    pub members: u32,
    pub has_master: bool,
}

impl Seat {
    pub fn empty(node: NodeId) -> Self {
        Self { node, members: 0, has_master: false }
    }

    pub fn one(node: NodeId) -> Self {
        Self { node, members: 1, has_master: false }
    }
}

/// Room on a node, and which kinds of member may go there.
#[derive(Debug, Clone, Copy)]
pub struct Offer {
    pub room: Room,
    pub for_members: bool,
    pub for_master: bool,
}

impl Party {
    pub fn total(&self) -> Room {
        match (self.count, self.master) {
            (1, None) => self.each,
            (count, master) => self.each.times(count) + master.unwrap_or_default(),
        }
    }

    pub fn need(&self, seat: &Seat) -> Room {
        self.each.times(seat.members) + self.master.filter(|_| seat.has_master).unwrap_or_default()
    }

    pub fn members_in(&self, offer: &Offer) -> u64 {
        if offer.for_members { self.each.count_in(&offer.room).min(u32::MAX.into()) } else { 0 }
    }

    pub fn has_use_for(&self, offer: &Offer) -> bool {
        offer.for_members && self.each.fits_in(&offer.room)
            || offer.for_master && self.master.is_some_and(|master| master.fits_in(&offer.room))
    }

    /// How many members' places the master would take here, if it fits.
    pub fn displaced_in(&self, offer: &Offer) -> Option<u64> {
        let master = self.master.filter(|it| offer.for_master && it.fits_in(&offer.room))?;
        let rest = Offer { room: offer.room - master, ..*offer };
        Some(self.members_in(offer) - self.members_in(&rest))
    }

    /// How many members fit beside the master, given each offer and how many nodes make it.
    pub fn room_for(&self, offers: &[(Offer, u64)]) -> u64 {
        let all: u64 = offers.iter().map(|(offer, nodes)| self.members_in(offer) * nodes).sum();
        let displaced = offers.iter().filter_map(|(offer, _)| self.displaced_in(offer)).min();
        all - displaced.unwrap_or(if self.master.is_some() { all } else { 0 })
    }
}

/// Takes offers, best first, until they suffice.
pub struct Packing {
    party: Party,
    offers: Vec<(NodeId, Offer)>,
    positions: BTreeMap<NodeId, usize>,
    places: u64,
}

impl Packing {
    pub fn new(party: Party) -> Self {
        Self { party, offers: Vec::new(), positions: BTreeMap::new(), places: 0 }
    }

    pub fn nodes(&self) -> usize {
        self.offers.len()
    }

    /// Replaces any earlier offer of the node.
    pub fn offer(&mut self, node: NodeId, offer: Offer) {
        self.places += self.party.members_in(&offer);
        match self.positions.get(&node) {
            Some(&position) => {
                self.places -= self.party.members_in(&self.offers[position].1);
                self.offers[position].1 = offer;
            }
            None => {
                self.positions.insert(node, self.offers.len());
                self.offers.push((node, offer));
            }
        }
    }

    /// Fills the earliest offers first or, to `spread`, deals the members round all of them.
    pub fn seats(&self, spread: bool) -> Option<Vec<Seat>> {
        let to_spare = self.places.checked_sub(self.party.count.into())?;
        let mut places: Vec<u64> =
            self.offers.iter().map(|(_, offer)| self.party.members_in(offer)).collect();
        let mut seats: Vec<Seat> = self.offers.iter().map(|&(node, _)| Seat::empty(node)).collect();
        if self.party.master.is_some() {
            let displaced = self.offers.iter().map(|(_, offer)| self.party.displaced_in(offer));
            let mut hosts = displaced.enumerate().filter_map(|(at, lost)| Some((at, lost?)));
            let (position, lost) = hosts.find(|&(_, lost)| lost <= to_spare)?;
            seats[position].has_master = true;
            places[position] -= lost;
        }
        let mut left = u64::from(self.party.count);
        while left > 0 {
            for (seat, places) in seats.iter_mut().zip(&mut places) {
                let taken = left.min(*places).min(if spread { 1 } else { u64::MAX });
                seat.members += taken as u32;
                *places -= taken;
                left -= taken;
            }
        }
        seats.retain(|seat| seat.members > 0 || seat.has_master);
        Some(seats)
    }
}
