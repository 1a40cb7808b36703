//! A set of dense ids that is one machine word until an id passes 63.

use std::iter::from_fn;
use std::marker::PhantomData;

use super::table::Id;

#[derive(Debug, Default)]
pub struct Bits<I> {
    first: u64,
    rest: Option<Box<[u64]>>,
    ids: PhantomData<I>,
}

impl<I> Clone for Bits<I> {
    #[inline]
    fn clone(&self) -> Self {
        Self { first: self.first, rest: self.rest.clone(), ids: PhantomData }
    }
}

impl<I: Id> Bits<I> {
    fn rest(&self) -> &[u64] {
        self.rest.as_deref().unwrap_or_default()
    }

    #[inline]
    fn word(&self, position: usize) -> u64 {
        match position {
            0 => self.first,
            _ => self.rest().get(position - 1).copied().unwrap_or(0),
        }
    }

    fn word_mut(&mut self, position: usize) -> &mut u64 {
        if position == 0 {
            return &mut self.first;
        }
        if self.rest().len() < position {
            self.rest = Some((1..=position).map(|at| self.word(at)).collect());
        }
        &mut self.rest.get_or_insert_default()[position - 1]
    }

    #[inline]
    pub fn contains(&self, id: I) -> bool {
        self.word(id.index() / 64) >> (id.index() % 64) & 1 == 1
    }

    pub fn insert(&mut self, id: I) {
        *self.word_mut(id.index() / 64) |= 1 << (id.index() % 64);
    }

    pub fn remove(&mut self, id: I) {
        if self.contains(id) {
            *self.word_mut(id.index() / 64) &= !(1 << (id.index() % 64));
        }
    }

    pub fn set(&mut self, id: I, is_member: bool) {
        if is_member { self.insert(id) } else { self.remove(id) }
    }

    #[inline]
    pub fn remove_all(&mut self, other: &Self) {
        self.first &= !other.first;
        if let Some(rest) = &mut self.rest {
            rest.iter_mut().zip(other.rest()).for_each(|(ours, theirs)| *ours &= !theirs);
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
    #[inline]
    pub fn meets(&self, among: &Self, except: &Self) -> bool {
        let common = |position| self.word(position) & among.word(position) & !except.word(position);
        (common(0) != 0) | (0..among.rest().len()).any(|position| common(position + 1) != 0)
    }

    #[inline(always)]
    fn combine(&self, other: &Self, words: fn(u64, u64) -> u64) -> Self {
        let is_long = self.rest.is_some() || other.rest.is_some();
        let rest = is_long.then(|| self.combine_rest(other, words));
        Self { first: words(self.first, other.first), rest, ids: PhantomData }
    }

    #[cold]
    fn combine_rest(&self, other: &Self, words: fn(u64, u64) -> u64) -> Box<[u64]> {
        let length = self.rest().len().max(other.rest().len());
        (1..=length).map(|at| words(self.word(at), other.word(at))).collect()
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
