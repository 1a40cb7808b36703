//! Dense tables with typed ids.

use std::hash::Hash;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

const KNOWN: &str = "the books name only rows that exist";

pub trait Id: Copy {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl Id for $name {
            fn at(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
ids!(AccountId, AskId, JobSlot, LaneId, Place, PoolId, QueueId, ShapeId, SizeId);

/// Ids are used again once their rows are removed.
#[derive(Clone)]
pub struct Table<I, T> {
    rows: Vec<Option<T>>,
    vacant: Vec<I>,
}

impl<I, T> Table<I, T> {
    pub const EMPTY: Self = Self { rows: Vec::new(), vacant: Vec::new() };
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<I: Id, T> Table<I, T> {
    pub fn insert(&mut self, row: T) -> I {
        let id = self.vacant.pop().unwrap_or(I::at(self.rows.len()));
        *grown(&mut self.rows, id.index()) = Some(row);
        id
    }

    pub fn next_id(&self) -> I {
        self.vacant.last().copied().unwrap_or(I::at(self.rows.len()))
    }

    pub fn remove(&mut self, id: I) -> T {
        self.vacant.push(id);
        self.rows[id.index()].take().expect(KNOWN)
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.rows.get(id.index())?.as_ref()
    }

    /// Starts fetching the row from memory, for use in a moment.
    pub fn prefetch(&self, id: I) {
        prefetch(&self.rows, id.index());
    }

    pub fn len(&self) -> usize {
        self.rows.len() - self.vacant.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.rows.iter().enumerate().filter_map(|(index, row)| Some((I::at(index), row.as_ref()?)))
    }

    /// A copy, so that the caller may change the table as it goes.
    pub fn ids(&self) -> Vec<I> {
        self.iter().map(|(id, _)| id).collect()
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        self.rows[id.index()].as_ref().expect(KNOWN)
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        self.rows[id.index()].as_mut().expect(KNOWN)
    }
}

/// One row per distinct key, for as long as anything uses it.
#[derive(Clone)]
pub struct Interner<I, K, T> {
    rows: Table<I, (T, u32, K)>,
    by_key: FxHashMap<K, I>,
}

impl<I, K, T> Default for Interner<I, K, T> {
    fn default() -> Self {
        Self { rows: Table::default(), by_key: FxHashMap::default() }
    }
}

impl<I: Id, K: Clone + Eq + Hash, T> Interner<I, K, T> {
    /// Counts one more use of the key's row, which `make` supplies if it is new.
    pub fn acquire(&mut self, key: K, make: impl FnOnce(&K) -> T) -> I {
        let row = |key: &K| self.rows.insert((make(key), 0, key.clone()));
        let id = *self.by_key.entry(key).or_insert_with_key(row);
        self.retain(id);
        id
    }

    pub fn retain(&mut self, id: I) {
        self.rows[id].1 += 1;
    }

    /// Returns the row if that was its last use.
    pub fn release(&mut self, id: I) -> Option<T> {
        self.rows[id].1 -= 1;
        (self.rows[id].1 == 0).then(|| {
            let (row, _, key) = self.rows.remove(id);
            self.by_key.remove(&key);
            row
        })
    }

    pub fn key(&self, id: I) -> &K {
        &self.rows[id].2
    }

    pub fn uses(&self, id: I) -> u32 {
        self.rows[id].1
    }

    pub fn ids(&self) -> Vec<I> {
        self.rows.ids()
    }
}

impl<I: Id, K, T> Index<I> for Interner<I, K, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.rows[id].0
    }
}

impl<I: Id, K, T> IndexMut<I> for Interner<I, K, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.rows[id].0
    }
}

/// Unlike reading the element, this does not wait for it.
pub fn prefetch<T>(list: &[T], index: usize) {
    const CACHE_LINE: usize = 64;
    let start = list.as_ptr().wrapping_add(index).cast::<u8>();
    for offset in (0..size_of::<T>()).step_by(CACHE_LINE).chain([size_of::<T>() - 1]) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset));
    }
}

/// The element at `index`, growing the list with defaults to have one.
pub fn grown<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}
