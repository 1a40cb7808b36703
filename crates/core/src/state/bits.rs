//! A set of dense ids that is one machine word until an id passes 63.

use std::iter::from_fn;
use std::marker::PhantomData;

use super::table::{Id, grown};

#[derive(Debug, Default)]
pub struct Bits<I> {
    first: u64,
    rest: Option<Box<Rest>>,
    ids: PhantomData<I>,
}

/// Behind a thin pointer, so that a set fits in two registers.
#[derive(Debug, Default)]
struct Rest(Vec<u64>);

impl<I: Id> Clone for Bits<I> {
    #[inline]
    fn clone(&self) -> Self {
        self.or(self)
    }
}

impl<I: Id> Bits<I> {
    fn rest(&self) -> &[u64] {
        self.rest.as_ref().map_or(&[], |rest| &rest.0)
    }

    #[cold]
    fn later_word(&self, position: usize) -> u64 {
        self.rest().get(position - 1).copied().unwrap_or(0)
    }

    #[cold]
    fn later_word_mut(&mut self, position: usize) -> &mut u64 {
        grown(&mut self.rest.get_or_insert_default().0, position - 1)
    }

    /// The whole set, if it is known to have no id past 63.
    #[inline]
    pub fn as_word(&self) -> Option<u64> {
        self.rest.is_none().then_some(self.first)
    }

    #[inline]
    pub fn first_word(&self) -> u64 {
        self.first
    }

    #[inline]
    pub fn contains(&self, id: I) -> bool {
        let word = if id.index() < 64 { self.first } else { self.later_word(id.index() / 64) };
        word >> (id.index() % 64) & 1 == 1
    }

    #[inline]
    pub fn insert(&mut self, id: I) {
        self.set(id, true);
    }

    #[inline]
    pub fn remove(&mut self, id: I) {
        self.set(id, false);
    }

    #[inline]
    pub fn set(&mut self, id: I, is_member: bool) {
        let word = match id.index() / 64 {
            0 => &mut self.first,
            _ if self.contains(id) == is_member => return,
            position => self.later_word_mut(position),
        };
        let bit = id.index() % 64;
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }

    #[inline]
    pub fn remove_all(&mut self, other: &Self) {
        self.first &= !other.first;
        if let Some(rest) = &mut self.rest {
            rest.0.iter_mut().zip(other.rest()).for_each(|(ours, theirs)| *ours &= !theirs);
        }
    }

    pub fn clear(&mut self) {
        (self.first, self.rest) = (0, None);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.rest().iter().all(|&word| word == 0)
    }

    /// Whether some member is in `among` and not in `except`.
    pub fn meets(&self, among: &Self, except: &Self) -> bool {
        let later = |at| self.later_word(at) & among.later_word(at) & !except.later_word(at);
        self.first & among.first & !except.first != 0
            || (1..=among.rest().len()).any(|at| later(at) != 0)
    }

    #[inline(always)]
    fn combine(&self, other: &Self, words: fn(u64, u64) -> u64) -> Self {
        let is_long = self.rest.is_some() || other.rest.is_some();
        let rest = if is_long { self.combine_rest(other, words) } else { None };
        Self { first: words(self.first, other.first), rest, ids: PhantomData }
    }

    #[cold]
    fn combine_rest(&self, other: &Self, words: fn(u64, u64) -> u64) -> Option<Box<Rest>> {
        let word = |at| words(self.later_word(at), other.later_word(at));
        let last = (1..=self.rest().len().max(other.rest().len())).rfind(|&at| word(at) != 0)?;
        Some(Box::new(Rest((1..=last).map(word).collect())))
    }

    #[inline]
    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }

    #[inline]
    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }

    #[inline]
    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = I> {
        let (mut position, mut word) = (0, ones(self.first));
        from_fn(move || {
            loop {
                if let Some(bit) = word.next() {
                    return Some(I::at(position * 64 + bit));
                }
                word = ones(*self.rest().get(position)?);
                position += 1;
            }
        })
    }
}

impl<I: Id + Default> FromIterator<I> for Bits<I> {
    fn from_iter<T: IntoIterator<Item = I>>(ids: T) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.insert(id));
        set
    }
}

/// The positions of a word's set bits, lowest first.
#[inline]
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::state::table::ShapeId;

    #[test]
    fn it_agrees_with_a_sorted_set_within_a_word_and_past_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = || {
            let (mut bits, mut set) = (Bits::default(), BTreeSet::new());
            let ids = [8, 64, 70, 200][rng.usize(..4)];
            for _ in 0..rng.u32(..60) {
                let (id, is_member) = (ShapeId(rng.u32(..ids)), rng.bool());
                bits.set(id, is_member);
                _ = if is_member { set.insert(id) } else { set.remove(&id) };
                assert_eq!(bits.contains(id), is_member);
            }
            (bits, set)
        };
        for _ in 0..500 {
            let [(mut one, ones), (other, others), (third, thirds)] = [draw(), draw(), draw()];
            assert!(one.and(&other).iter().eq(&ones & &others));
            assert!(one.or(&other).iter().eq(&ones | &others));
            assert!(one.without(&other).iter().eq(&ones - &others));
            assert_eq!(one.meets(&other, &third), !(&ones & &others).is_subset(&thirds));
            one.remove_all(&other);
            assert!(one.clone().iter().eq(&ones - &others));
            assert_eq!(one.is_empty(), ones.is_subset(&others));
        }
    }
}
