//! Resources as a fixed vector of whole numbers, which is what the books are kept in.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use creel_types::{Mebibytes, Millicores, Resources};

use crate::config::{Fitting, Ratio};
use crate::{Refusal, Rejected};

pub const DIMENSIONS: usize = 8;
pub const MEMORY: usize = 0;
pub const CPU: usize = 1;
const FIRST_EXTRA: usize = 2;

/// Amounts from outside are cut to this, so that a million nodes' worth cannot overflow.
const LARGEST: i64 = 1 << 40;

/// Signed, because a node that shrinks under its containers has less than nothing free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(align(16))]
pub struct Room(pub [i64; DIMENSIONS]);

impl Room {
    pub const ZERO: Self = Self([0; DIMENSIONS]);
    pub const UNLIMITED: Self = Self([1 << 61; DIMENSIONS]);

    fn zip(&self, other: &Room, combine: impl Fn(i64, i64) -> i64) -> Room {
        Room(from_fn(|i| combine(self.0[i], other.0[i])))
    }

    pub fn fits_in(&self, room: &Room) -> bool {
        // One sign test and no branches, which compiles to a few vector instructions.
        (*room - *self).0.iter().fold(0, |signs, left| signs | left) >= 0
    }

    /// How many of these the room takes.
    pub fn count_in(&self, room: &Room) -> u64 {
        let used = self.0.iter().zip(room.0).filter(|(each, _)| **each > 0);
        used.map(|(each, room)| (room.max(0) / each) as u64).min().unwrap_or(0)
    }

    pub fn least(&self, other: &Room) -> Room {
        self.zip(other, i64::min)
    }

    pub fn most(&self, other: &Room) -> Room {
        self.zip(other, i64::max)
    }

    /// With what is below zero raised to it.
    pub fn clipped(&self) -> Room {
        Room(self.0.map(|amount| amount & !(amount >> 63)))
    }

    pub fn times(&self, count: u32) -> Room {
        Room(self.0.map(|each| each.saturating_mul(count.into()).min(1 << 59)))
    }

    pub fn part(&self, ratio: Ratio) -> Room {
        Room(self.0.map(|all| ratio.of(all as u64).min(1 << 61) as i64))
    }

    /// As a limit: what is no less than the whole cluster limits nothing.
    pub fn unless_all_of(&self, cluster: &Room) -> Room {
        self.zip(cluster, |limit, all| if limit >= all { Room::UNLIMITED.0[0] } else { limit })
    }

    /// Whether any resource that `cost` needs has reached its limit.
    pub fn has_reached(&self, limit: &Room, cost: &Room) -> bool {
        (0..DIMENSIONS).any(|i| cost.0[i] > 0 && self.0[i] > 0 && self.0[i] >= limit.0[i])
    }

    /// Whether any resource that `cost` needs is over its limit.
    pub fn is_over(&self, limit: &Room, cost: &Room) -> bool {
        (0..DIMENSIONS).any(|i| cost.0[i] > 0 && self.0[i] > limit.0[i])
    }

    pub fn has_extras(&self) -> bool {
        self.0[FIRST_EXTRA..].iter().fold(0, |any, count| any | count) != 0
    }

    /// Most containers have no named resources, and leave that part of the books untouched.
    #[inline(always)]
    fn update(&mut self, change: &Room, combine: impl Fn(i64, i64) -> i64) {
        let mut update = |i: usize| self.0[i] = combine(self.0[i], change.0[i]);
        (0..FIRST_EXTRA).for_each(&mut update);
        if change.has_extras() {
            (FIRST_EXTRA..DIMENSIONS).for_each(update);
        }
    }
}

impl Add for Room {
    type Output = Room;
    fn add(self, other: Room) -> Room {
        self.zip(&other, i64::add)
    }
}

impl Sub for Room {
    type Output = Room;
    fn sub(self, other: Room) -> Room {
        self.zip(&other, i64::sub)
    }
}

impl Neg for Room {
    type Output = Room;
    fn neg(self) -> Room {
        Room::ZERO - self
    }
}

impl AddAssign for Room {
    #[inline(always)]
    fn add_assign(&mut self, other: Room) {
        self.update(&other, i64::add);
    }
}

impl SubAssign for Room {
    #[inline(always)]
    fn sub_assign(&mut self, other: Room) {
        self.update(&other, i64::sub);
    }
}

impl std::iter::Sum for Room {
    fn sum<I: Iterator<Item = Room>>(rooms: I) -> Room {
        rooms.fold(Room::ZERO, Room::add)
    }
}

/// Measures room by its largest share of some whole. Shares only order things; no book has one.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Scale {
    has_extras: bool,
    per_unit: [f64; DIMENSIONS],
}

impl Scale {
    /// Where `whole` has none of what the cluster has, any use at all is a very large share.
    pub fn new(whole: &Room, cluster: &Room) -> Self {
        let per_unit = from_fn(|i| match (whole.0[i], cluster.0[i]) {
            (_, 0) => 0.0,
            (0, all) => 1e6 / all as f64,
            (whole, _) => 1.0 / whole as f64,
        });
        Self { has_extras: cluster.has_extras(), per_unit }
    }

    #[inline]
    pub fn share(&self, room: &Room) -> f64 {
        let share = |i: usize| room.0[i] as f64 * self.per_unit[i];
        let larger = |most: f64, share: f64| if share > most { share } else { most };
        let basic = (0..FIRST_EXTRA).map(share).fold(0.0, larger);
        if self.has_extras {
            (FIRST_EXTRA..DIMENSIONS).map(share).fold(basic, larger)
        } else {
            basic
        }
    }
}

/// Translates between [`Resources`] and [`Room`]. Only nodes introduce named resources.
#[derive(Clone, Debug, Default)]
pub struct Dimensions {
    extras: Vec<String>,
    pub fitting: Fitting,
}

impl Dimensions {
    /// Returns whether any name was new.
    pub fn learn(&mut self, capacity: &Resources) -> Result<bool, Rejected> {
        let new: Vec<_> = capacity.extras.keys().filter(|name| !self.knows(name)).collect();
        let limit = DIMENSIONS - FIRST_EXTRA;
        if let Some(&name) = new.get(limit - self.extras.len()) {
            return Err(Rejected::TooManyResourceKinds { name: name.clone(), limit });
        }
        self.extras.extend(new.iter().copied().cloned());
        Ok(!new.is_empty())
    }

    pub fn knows(&self, name: &str) -> bool {
        self.extras.iter().any(|known| known == name)
    }

    pub fn room(&self, resources: &Resources) -> Room {
        let amount = |i| match i {
            MEMORY => resources.memory.0,
            CPU => resources.cpu.0,
            _ => self.extras.get(i - FIRST_EXTRA).map_or(0, |name| resources.extra(name)),
        };
        Room(from_fn(|i| amount(i).min(LARGEST as u64) as i64))
    }

    /// What a container is charged: never nothing, and more than any node has if it names a
    /// resource that no node has.
    pub fn cost(&self, resources: &Resources) -> Room {
        if resources.extras.iter().any(|(name, &count)| count > 0 && !self.knows(name)) {
            return Room([2 * LARGEST; DIMENSIONS]);
        }
        let mut cost = self.room(resources);
        match self.fitting {
            Fitting::Slots => cost.0[CPU] = Millicores::cores(1).0 as i64,
            Fitting::Everything if cost != Room::ZERO => {}
            _ => cost.0[MEMORY] = cost.0[MEMORY].max(1),
        }
        cost
    }

    /// A resource that is left out of fitting is still counted, but never runs out.
    pub fn capacity(&self, resources: &Resources) -> Room {
        self.with_ignored(self.room(resources), LARGEST)
    }

    pub fn limit(&self, resources: &Resources) -> Room {
        self.with_ignored(self.room(resources), Room::UNLIMITED.0[0])
    }

    /// Without the resource that is left out of fitting.
    pub fn fitted(&self, room: Room) -> Room {
        self.with_ignored(room, 0)
    }

    fn with_ignored(&self, mut room: Room, amount: i64) -> Room {
        match self.fitting {
            Fitting::Everything => {}
            Fitting::IgnoreCores => room.0[CPU] = amount,
            Fitting::Slots => room.0[MEMORY] = amount,
        }
        room
    }

    pub fn resources(&self, room: &Room) -> Resources {
        let amounts = room.clipped().0.map(|amount| amount as u64);
        let base = Resources::new(Mebibytes(amounts[MEMORY]), Millicores(amounts[CPU]));
        let extras = self.extras.iter().zip(&amounts[FIRST_EXTRA..]);
        extras.fold(base, |resources, (name, &count)| resources.with_extra(name, count))
    }

    /// The scarcest kind of thing that `room` has too little of: named resources, then memory.
    pub fn shortage(&self, cost: &Room, room: &Room) -> Option<Refusal> {
        let is_short = |i: usize| cost.0[i] > room.0[i].max(0);
        let mut extras = self.extras.iter().zip(FIRST_EXTRA..);
        match extras.find(|&(_, i)| is_short(i)) {
            Some((name, _)) => Some(Refusal::ShortOf(name.clone())),
            None if is_short(MEMORY) => Some(Refusal::ShortOfMemory),
            None => is_short(CPU).then_some(Refusal::ShortOfCores),
        }
    }
}
