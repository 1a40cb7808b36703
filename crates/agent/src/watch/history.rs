//! A container's recent samples, and what they show: quiet, thrash, or neither.

use std::collections::VecDeque;

use creel_types::Span;

use super::counters::Reading;

const KEPT: Span = Span::seconds(40);

const QUIET_WINDOW: Span = Span::seconds(12);
/// An executor with nothing to do still spends about 1% of a core on heartbeats and timers.
const QUIET_CPU_SHARE: f64 = 0.05;
const QUIET_BYTES_PER_SECOND: f64 = 16_384.0;

/// A high share of GC alone is no thrash: jobs that finish well can spend 80% of their time in it.
/// What marks thrash is an old generation that full collections leave full.
const THRASH: Bar = Bar { window: Span::seconds(8), gc_share: 0.6, old_fullness: 0.85 };
const HOPELESS: Bar = Bar { window: Span::seconds(20), gc_share: 0.85, old_fullness: 0.9 };

struct Bar {
    window: Span,
    gc_share: f64,
    old_fullness: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    /// Since the watch began.
    pub at: Span,
    pub cpu_time: Span,
    pub io_bytes: u64,
    pub jvm: Option<Reading>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Thrash {
    pub over: Span,
    pub gc_share: f64,
    /// The least that the old generation held in that time.
    pub old_fullness: f64,
    pub latest: Reading,
}

#[derive(Default)]
pub struct History(VecDeque<Sample>);

impl History {
    pub fn push(&mut self, sample: Sample) {
        while self.0.front().is_some_and(|oldest| sample.at.saturating_sub(oldest.at) > KEPT) {
            self.0.pop_front();
        }
        self.0.push_back(sample);
    }

    /// The share of a core that the container has used lately, if that is next to nothing and so
    /// is its I/O. Collecting garbage takes CPU, so this rules that out too.
    pub fn quiet(&self) -> Option<f64> {
        let (first, last) = (self.0.get(self.start_of(QUIET_WINDOW)?)?, self.0.back()?);
        let seconds = (last.at - first.at).as_seconds();
        let cpu_share = last.cpu_time.saturating_sub(first.cpu_time).as_seconds() / seconds;
        let io_rate = last.io_bytes.abs_diff(first.io_bytes) as f64 / seconds;
        (cpu_share < QUIET_CPU_SHARE && io_rate < QUIET_BYTES_PER_SECOND).then_some(cpu_share)
    }

    pub fn old_fullness(&self) -> f64 {
        self.0.back().and_then(|sample| sample.jvm).map_or(0.0, |jvm| jvm.old_fullness)
    }

    pub fn thrash(&self) -> Option<Thrash> {
        self.reaches(&THRASH)
    }

    pub fn hopeless_thrash(&self) -> Option<Thrash> {
        self.reaches(&HOPELESS)
    }

    fn reaches(&self, bar: &Bar) -> Option<Thrash> {
        let start = self.start_of(bar.window)?;
        let (first, last) = (self.0.get(start)?, self.0.back()?);
        let (over, latest) = (last.at - first.at, last.jvm?);
        let gc_share =
            latest.gc_time.saturating_sub(first.jvm?.gc_time).as_seconds() / over.as_seconds();
        let fullness =
            self.0.range(start..).map(|sample| sample.jvm.map_or(0.0, |jvm| jvm.old_fullness));
        let old_fullness = fullness.fold(1.0, f64::min);
        // The first full collection may yet free plenty.
        let has_tried = latest.full_collections >= 2;
        let thrash = Thrash { over, gc_share: gc_share.min(1.0), old_fullness, latest };
        (has_tried && gc_share >= bar.gc_share && old_fullness >= bar.old_fullness)
            .then_some(thrash)
    }

    /// The latest sample that is at least `window` old.
    fn start_of(&self, window: Span) -> Option<usize> {
        let now = self.0.back()?.at;
        self.0.iter().rposition(|sample| sample.at + window <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Half a minute at steady rates, each given per second.
    fn steady(
        cpu_ms: u64,
        io_bytes: u64,
        gc_ms: u64,
        old_fullness: impl Fn(u64) -> f64,
    ) -> History {
        let mut history = History::default();
        for second in (0..=30).step_by(2) {
            let jvm = Reading {
                gc_time: Span(gc_ms * second),
                old_fullness: old_fullness(second),
                full_collections: second,
                ..Reading::default()
            };
            history.push(Sample {
                at: Span::seconds(second),
                cpu_time: Span(cpu_ms * second),
                io_bytes: io_bytes * second,
                jvm: Some(jvm),
            });
        }
        history
    }

    #[test]
    fn thrash_takes_both_much_collecting_and_little_freed() {
        let verdicts =
            |history: History| (history.thrash().is_some(), history.hopeless_thrash().is_some());
        assert_eq!(verdicts(steady(1000, 0, 950, |_| 0.98)), (true, true));
        assert_eq!(verdicts(steady(1000, 0, 700, |_| 0.98)), (true, false));
        assert_eq!(verdicts(steady(1000, 0, 100, |_| 0.98)), (false, false));
        let freed_now_and_then = |second| if second % 6 == 0 { 0.3 } else { 0.98 };
        assert_eq!(verdicts(steady(1000, 0, 950, freed_now_and_then)), (false, false));
    }

    #[test]
    fn quiet_takes_both_little_cpu_and_little_io() {
        assert!(steady(10, 500, 0, |_| 0.62).quiet().is_some());
        assert!(steady(300, 0, 0, |_| 0.62).quiet().is_none());
        assert!(steady(10, 1 << 20, 0, |_| 0.62).quiet().is_none());
    }
}
