//! What a port asks of its callers: `hadoop.rpc.protection`, and whether it takes Kerberos.

use std::fmt;
use std::str::FromStr;

use creel_kerberos::{Keytab, Principal};

/// The numbers are SASL's bits for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

/// The levels that a caller may choose from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Protections(pub(super) u8);

#[derive(Debug, Clone, Default)]
pub struct Security {
    pub protections: Protections,
    /// With the principal that callers are told to get a ticket for.
    pub kerberos: Option<(Keytab, Principal)>,
}

impl Protection {
    const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }

    /// DIGEST-MD5's word for it.
    pub(super) fn quality(self) -> &'static str {
        match self {
            Self::Authentication => "auth",
            Self::Integrity => "auth-int",
            Self::Privacy => "auth-conf",
        }
    }
}

impl Protections {
    pub const ANY: Self = Self(7);

    pub fn allows(self, level: Protection) -> bool {
        self.0 & level as u8 != 0
    }

    /// The weakest first.
    pub(super) fn levels(self) -> impl DoubleEndedIterator<Item = Protection> {
        Protection::ALL.into_iter().filter(move |level| self.allows(*level))
    }

    pub(super) fn refusal(self) -> String {
        format!("this port takes calls only with hadoop.rpc.protection={self}")
    }
}

impl Default for Protections {
    fn default() -> Self {
        Self::ANY
    }
}

impl From<Protection> for Protections {
    fn from(level: Protection) -> Self {
        Self(level as u8)
    }
}

impl FromStr for Protections {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bit = |word: &str| {
            let mut levels = Protection::ALL.into_iter();
            let level = levels.find(|level| level.name().eq_ignore_ascii_case(word.trim()));
            level.map(|level| level as u8).ok_or_else(|| {
                format!("{:.40?} is none of authentication, integrity and privacy", word.trim())
            })
        };
        let mut words = text.trim().trim_end_matches(',').split(',');
        words.try_fold(0, |bits, word| Ok(bits | bit(word)?)).map(Self)
    }
}

/// The strongest first, since Hadoop's clients take the first that they may.
impl fmt::Display for Protections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.levels().rev().map(Protection::name)).join(","))
    }
}
