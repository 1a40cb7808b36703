//! An axis: where an amount falls on it, and its round numbers.

use creel_types::{Mebibytes, Span};

/// Their labels must fit side by side on a phone.
const MOST_STEPS: f64 = 4.0;
const ROUND_SECONDS: [f64; 12] =
    [1.0, 2.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 1800.0, 3600.0, 21_600.0];
const DAY: f64 = 86_400.0;

#[derive(Clone)]
pub struct Axis {
    most: f64,
    is_logarithmic: bool,
    pub(crate) ticks: Vec<(f64, String)>,
}

/// The least of 1, 2 and 5 times a power of ten that is at least `amount`.
fn round_up(amount: f64) -> f64 {
    let power = 10_f64.powf(amount.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|it| it * power)
        .find(|&it| it >= amount)
        .unwrap_or(10.0 * power)
}

fn span(seconds: f64) -> String {
    Span((seconds * 1000.0).round() as u64).to_string()
}

impl Axis {
    /// With no labels.
    pub fn bare(most: f64) -> Self {
        Self { most: most.max(0.001), is_logarithmic: false, ticks: Vec::new() }
    }

    fn stepped(self, step: f64, label: impl Fn(f64) -> String) -> Self {
        let amounts = (0..=MOST_STEPS as u32).map(|count| f64::from(count) * step);
        // Three times 0.1 comes out a little over 0.3.
        let fitting = amounts.filter(|&it| it <= self.most * (1.0 + 1e-9));
        Self { ticks: fitting.map(|it| (it, label(it))).collect(), ..self }
    }

    pub fn seconds(most: f64) -> Self {
        let axis = Self::bare(most);
        let step = match axis.most / MOST_STEPS {
            least @ ..1.0 => round_up(least).max(0.001),
            least => ROUND_SECONDS
                .into_iter()
                .find(|&it| it >= least)
                .unwrap_or_else(|| round_up(least / DAY) * DAY),
        };
        axis.stepped(step, span)
    }

    pub fn megabytes(most: f64) -> Self {
        let unit =
            [1024.0 * 1024.0, 1024.0].into_iter().find(|&unit| most >= 2.0 * unit).unwrap_or(1.0);
        let step = (round_up(most.max(1.0) / MOST_STEPS / unit) * unit).max(1.0);
        Self::bare(most).stepped(step, |it| Mebibytes(it as u64).to_string())
    }

    /// One is 100%.
    pub fn share(most: f64) -> Self {
        let step = if most == 1.0 { 0.25 } else { round_up(most.max(0.04) / MOST_STEPS) };
        Self::bare(most).stepped(step, |it| format!("{:.0}%", it * 100.0))
    }

    /// Seconds that range from none to weeks.
    pub fn waits(most: f64) -> Self {
        let ticks = [0.0, 10.0, 60.0, 600.0, 3600.0, DAY, 30.0 * DAY].into_iter();
        let most = most.max(10.0);
        Self {
            most,
            is_logarithmic: true,
            ticks: ticks.filter(|&it| it <= most).map(|it| (it, span(it))).collect(),
        }
    }

    /// From 0 to 100.
    pub(crate) fn place(&self, amount: f64) -> f64 {
        let part = if self.is_logarithmic {
            amount.max(0.0).ln_1p() / self.most.ln_1p()
        } else {
            amount / self.most
        };
        (part.clamp(0.0, 1.0) * 10_000.0).round() / 100.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_few_and_round() {
        let labels = |axis: Axis| Vec::from_iter(axis.ticks.into_iter().map(|it| it.1)).join(", ");
        assert_eq!(labels(Axis::seconds(200.0)), "0s, 1m, 2m, 3m");
        assert_eq!(labels(Axis::seconds(0.0)), "0s, 1ms");
        assert_eq!(labels(Axis::megabytes(216.0)), "0 MB, 100 MB, 200 MB");
        assert_eq!(labels(Axis::megabytes(7000.0)), "0 MB, 2 GB, 4 GB, 6 GB");
        assert_eq!(labels(Axis::share(0.3)), "0%, 10%, 20%, 30%");
    }
}
