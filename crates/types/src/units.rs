//! Amounts of memory and processor. Whole numbers, so that books balance exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Text that does not read as the amount it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct BadAmount {
    pub text: String,
    pub expected: &'static str,
}

/// Declares a `u64` amount. Sums saturate, so that no client's number can cause a panic;
/// a difference below zero is a bug in our books and panics in tests.
macro_rules! amount {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);

            pub fn saturating_sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl std::ops::Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl std::ops::Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl std::ops::Mul<u64> for $name {
            type Output = Self;
            fn mul(self, times: u64) -> Self {
                Self(self.0.saturating_mul(times))
            }
        }

        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl std::ops::SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self::ZERO, |total, amount| total + amount)
            }
        }
    };
}
pub(crate) use amount;

amount!(
    /// Memory in MiB. As in Spark and Hadoop, `m`, `MB` and `MiB` all mean 2^20 bytes.
    Mebibytes
);
amount!(
    /// Processor share in thousandths of a core.
    Millicores
);

/// No machine comes near this, and sums of such amounts stay far from overflow.
const LARGEST_AMOUNT: f64 = 1e12;

impl Mebibytes {
    pub const fn gib(count: u64) -> Self {
        Self(count << 10)
    }

    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes.div_ceil(1 << 20))
    }

    pub const fn bytes(self) -> u64 {
        self.0.saturating_mul(1 << 20)
    }

    /// The exact size as a setting takes it: `4g` or `1408m`.
    pub fn as_setting(self) -> String {
        match self.0 {
            mib if mib > 0 && mib % 1024 == 0 => format!("{}g", mib / 1024),
            mib => format!("{mib}m"),
        }
    }
}

impl FromStr for Mebibytes {
    type Err = BadAmount;

    /// A bare number is refused: it is bytes to the JVM and megabytes to YARN.
    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let bad =
            || BadAmount { text: text.into(), expected: "a size with a unit, such as 512m or 4g" };
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).ok_or_else(bad)?);
        let mib_per_unit = match unit {
            "k" | "kb" | "ki" | "kib" => 1.0 / 1024.0,
            "m" | "mb" | "mi" | "mib" => 1.0,
            "g" | "gb" | "gi" | "gib" => 1024.0,
            "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
            _ => return Err(bad()),
        };
        scaled(number, mib_per_unit).map(|mib| Self(mib.ceil() as u64)).ok_or_else(bad)
    }
}

impl fmt::Display for Mebibytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (per_unit, unit) = match self.0 {
            0..1024 => (1.0, "MB"),
            1024..1_048_576 => (1024.0, "GB"),
            _ => (1_048_576.0, "TB"),
        };
        let hundredths = (self.0 as f64 / per_unit * 100.0).round();
        f.pad(&format!("{} {unit}", hundredths / 100.0))
    }
}

impl Millicores {
    pub const fn cores(count: u64) -> Self {
        Self(count.saturating_mul(1000))
    }

    pub const fn whole_cores(self) -> u64 {
        self.0 / 1000
    }

    pub fn as_cores(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl FromStr for Millicores {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let bad =
            || BadAmount { text: text.into(), expected: "a number of cores, such as 2 or 0.5" };
        scaled(text, 1000.0).map(|milli| Self(milli.round() as u64)).ok_or_else(bad)
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.0 == 1000 { "" } else { "s" };
        f.pad(&format!("{} core{plural}", self.as_cores()))
    }
}

fn scaled(number: &str, factor: f64) -> Option<f64> {
    let value = number.trim().parse::<f64>().ok()? * factor;
    (0.0..=LARGEST_AMOUNT).contains(&value).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        let typed = [
            ("512m", 512),
            ("4g", 4096),
            ("14G", 14336),
            ("4GiB", 4096),
            (" 1.5 GB ", 1536),
            ("1k", 1),
        ];
        for (text, mib) in typed {
            assert_eq!(text.parse(), Ok(Mebibytes(mib)), "{text}");
        }
    }

    #[test]
    fn unclear_sizes_are_refused() {
        for text in ["", "512", "-1g", "4 gigs", "1,5g", "g", "99999999999t", "4é"] {
            assert!(text.parse::<Mebibytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_print_in_the_nearest_unit() {
        assert_eq!(Mebibytes(984).to_string(), "984 MB");
        assert_eq!(Mebibytes(5632).to_string(), "5.5 GB");
        assert_eq!(Mebibytes(1408).as_setting(), "1408m");
        assert_eq!(Millicores(500).to_string(), "0.5 cores");
        assert_eq!(Millicores::cores(1).to_string(), "1 core");
    }
}
