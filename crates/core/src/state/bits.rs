//! A set of dense ids that is one machine word until an id passes 63.

use std::iter::{from_fn, once};
use std::marker::PhantomData;

use super::table::{Id, grown};

#[derive(Debug, Clone, Default)]
pub struct Bits<I> {
    first: u64,
    rest: Vec<u64>,
    ids: PhantomData<I>,
}

impl<I: Id> Bits<I> {
    fn word(&self, position: usize) -> u64 {
        match position {
            0 => self.first,
            _ => self.rest.get(position - 1).copied().unwrap_or(0),
        }
    }

    fn word_mut(&mut self, position: usize) -> &mut u64 {
        match position {
            0 => &mut self.first,
            _ => grown(&mut self.rest, position - 1),
        }
    }

    pub fn contains(&self, id: I) -> bool {
        self.word(id.index() / 64) >> (id.index() % 64) & 1 == 1
    }

    pub fn insert(&mut self, id: I) {
        *self.word_mut(id.index() / 64) |= 1 << (id.index() % 64);
    }

    pub fn remove(&mut self, id: I) {
        *self.word_mut(id.index() / 64) &= !(1 << (id.index() % 64));
    }

    pub fn set(&mut self, id: I, is_member: bool) {
        if is_member { self.insert(id) } else { self.remove(id) }
    }

    pub fn clear(&mut self) {
        self.first = 0;
        self.rest.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.rest.iter().all(|&word| word == 0)
    }

    /// Whether some member is in `among` and not in `except`.
    pub fn meets(&self, among: &Self, except: &Self) -> bool {
        let common = |position| self.word(position) & among.word(position) & !except.word(position);
        common(0) != 0 || (1..=self.rest.len()).any(|position| common(position) != 0)
    }

    #[inline]
    fn combine(&self, other: &Self, words: impl Fn(u64, u64) -> u64) -> Self {
        let mut rest = Vec::new();
        let length = self.rest.len().max(other.rest.len());
        if length > 0 {
            rest.extend((1..=length).map(|at| words(self.word(at), other.word(at))));
        }
        Self { first: words(self.first, other.first), rest, ids: PhantomData }
    }

    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }

    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }

    pub fn iter(&self) -> impl Iterator<Item = I> {
        let words = once(self.first).chain(self.rest.iter().copied()).enumerate();
        words.flat_map(|(position, word)| ones(word).map(move |bit| I::at(position * 64 + bit)))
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
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}
