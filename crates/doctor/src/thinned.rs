//! An even sample of a stream, in bounded memory.

/// Keeps every item until there are `LIMIT`, then every second, then every fourth, and so on.
#[derive(Debug, Clone)]
pub struct Thinned<T, const LIMIT: usize> {
    kept: Vec<T>,
    stride: u64,
    seen: u64,
}

impl<T, const LIMIT: usize> Default for Thinned<T, LIMIT> {
    fn default() -> Self {
        Self { kept: Vec::new(), stride: 1, seen: 0 }
    }
}

impl<T, const LIMIT: usize> Thinned<T, LIMIT> {
    pub fn push(&mut self, item: T) {
        if self.kept.len() == LIMIT {
            let mut keep = false;
            self.kept.retain(|_| {
                keep = !keep;
                keep
            });
            self.stride *= 2;
        }
        if self.seen.is_multiple_of(self.stride) {
            self.kept.push(item);
        }
        self.seen += 1;
    }

    pub fn items(&self) -> &[T] {
        &self.kept
    }

    pub fn seen(&self) -> u64 {
        self.seen
    }

    pub fn median<K: Ord + Default>(&self, key: impl Fn(&T) -> K) -> K {
        let mut keys: Vec<K> = self.kept.iter().map(key).collect();
        keys.sort_unstable();
        keys.into_iter().nth(self.kept.len().saturating_sub(1) / 2).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_leaves_an_even_sample() {
        let mut sample = Thinned::<u64, 8>::default();
        (0..100).for_each(|number| sample.push(number));
        assert_eq!(sample.items(), [0, 16, 32, 48, 64, 80, 96]);
        assert_eq!(sample.median(|&number| number), 48);
    }
}
