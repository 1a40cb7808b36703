//! How long jobs have run, from which run times are predicted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use creel_types::Span;
use rustc_hash::FxHashMap;

/// Keys beyond twice this many are forgotten, those unused for longest first.
const GENERATION: usize = 100_000;

/// Digests, so that history costs the same whatever users call their jobs.
#[derive(Debug, Clone, Copy)]
pub struct HistoryKey {
    user: u64,
    job: u64,
}

impl HistoryKey {
    pub fn new(user: &str, name: &str) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self { user: hasher.hash_one(user), job: hasher.hash_one((user, name)) }
    }
}

#[derive(Default)]
pub struct History {
    recent: FxHashMap<u64, [Span; 2]>,
    older: FxHashMap<u64, [Span; 2]>,
    /// About the median life of the latest containers; zero until one has ended.
    pub typical: Span,
}

impl History {
    pub fn record_job(&mut self, key: HistoryKey, run: Span) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        for key in [key.user, key.job] {
            let last = self.last_two(key).map_or(run, |[last, _]| last);
            self.recent.insert(key, [run, last]);
        }
    }

    /// Steps towards each sample, which settles where half are above and half below.
    pub fn record_container(&mut self, life: Span) {
        let (typical, step) = (self.typical.0, self.typical.0 / 8 + 1);
        let near = life.0.clamp(typical.saturating_sub(step), typical.saturating_add(step));
        self.typical = Span(if typical == 0 { life.0 } else { near });
    }

    fn last_two(&self, key: u64) -> Option<[Span; 2]> {
        self.recent.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    /// From earlier runs of the same user and name.
    pub fn of_job(&self, key: HistoryKey) -> Option<Span> {
        self.last_two(key.job).map(|runs| geometric_mean(&runs))
    }

    /// A best guess from the time limit, the job's earlier runs, or else its user's.
    pub fn predict(&self, key: HistoryKey, limit: Option<Span>) -> Span {
        match (self.last_two(key.job).or_else(|| self.last_two(key.user)), limit) {
            (Some([last, before]), Some(limit)) => {
                geometric_mean(&[last, before, limit]).min(limit)
            }
            (Some(runs), None) => geometric_mean(&runs),
            (None, limit) => limit.unwrap_or(self.typical),
        }
    }
}

fn geometric_mean(spans: &[Span]) -> Span {
    let product: f64 = spans.iter().map(|span| span.0.max(1) as f64).product();
    Span(product.powf(1.0 / spans.len() as f64).round() as u64)
}
