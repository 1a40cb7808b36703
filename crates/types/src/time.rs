//! Moments and lengths of time, as plain numbers that a simulator can supply.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::units::{BadAmount, amount};

/// A moment, in Unix milliseconds.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Time(pub u64);

amount!(
    /// A length of time, in milliseconds.
    Span
);

impl From<SystemTime> for Time {
    fn from(moment: SystemTime) -> Self {
        Self(Span::from(moment.duration_since(UNIX_EPOCH).unwrap_or_default()).0)
    }
}

impl Add<Span> for Time {
    type Output = Time;
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

/// Zero when `earlier` is in fact later, as it can be between two hosts' clocks.
impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl Span {
    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(1000))
    }

    pub const fn minutes(count: u64) -> Self {
        Self(count.saturating_mul(60_000))
    }

    pub const fn hours(count: u64) -> Self {
        Self(count.saturating_mul(3_600_000))
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Duration::from_millis(span.0)
    }
}

impl FromStr for Span {
    type Err = BadAmount;

    /// Letter case is ignored, so `10M` is ten minutes and not ten months.
    fn from_str(text: &str) -> Result<Self, BadAmount> {
        humantime::parse_duration(&text.trim().to_ascii_lowercase()).map(Span::from).map_err(|_| {
            BadAmount { text: text.into(), expected: "a time with a unit, such as 90s, 10m or 2h" }
        })
    }
}

/// The two largest units, which is as exact as a person needs: `3m 20s`, `2d 4h`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1000;
        let (large, large_unit, small, small_unit) = match seconds {
            0 if self.0 > 0 => (self.0, "ms", 0, ""),
            0..60 => (seconds, "s", 0, ""),
            60..3600 => (seconds / 60, "m", seconds % 60, "s"),
            3600..86_400 => (seconds / 3600, "h", seconds % 3600 / 60, "m"),
            _ => (seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
        };
        match small {
            0 => f.pad(&format!("{large}{large_unit}")),
            _ => f.pad(&format!("{large}{large_unit} {small}{small_unit}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_in_either_case_and_need_a_unit() {
        assert_eq!("90s".parse(), Ok(Span::seconds(90)));
        assert_eq!("10M".parse(), Ok(Span::minutes(10)));
        assert_eq!("1h 30m".parse(), Ok(Span::minutes(90)));
        assert!("90".parse::<Span>().is_err());
    }

    #[test]
    fn spans_print_their_two_largest_units() {
        assert_eq!(Span(250).to_string(), "250ms");
        assert_eq!(Span::seconds(200).to_string(), "3m 20s");
        assert_eq!(Span::hours(48).to_string(), "2d");
    }
}
