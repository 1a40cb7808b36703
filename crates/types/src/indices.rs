//! Which copies of a sweep are meant.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::BadAmount;
use crate::as_text::serde_as_text;

/// A set of copies' indices, written `3,7-9`. Its size in memory is that of its ranges.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Indices(Arc<[(u32, u32)]>);

impl Indices {
    fn merged(mut ranges: Vec<(u32, u32)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(ranges.into())
    }

    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|&(first, last)| u64::from(last - first) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> usize {
        self.0.len()
    }

    pub fn highest(&self) -> Option<u32> {
        self.0.last().map(|&(_, last)| last)
    }

    /// For a sentence: no more than `most` ranges, and how many indices that leaves out.
    pub fn abridged(&self, most: usize) -> String {
        let shown = Self(self.0.iter().copied().take(most).collect());
        match self.len() - shown.len() {
            0 => shown.to_string(),
            rest => format!("{shown} and {rest} more"),
        }
    }
}

impl FromIterator<u32> for Indices {
    fn from_iter<T: IntoIterator<Item = u32>>(indices: T) -> Self {
        Self::merged(indices.into_iter().map(|index| (index, index)).collect())
    }
}

impl FromStr for Indices {
    type Err = BadAmount;

    /// Also takes a list as `seq` or a spreadsheet gives it, with spaces or lines between.
    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let bad = |part: &str| BadAmount {
            text: part.chars().take(40).collect(),
            expected: "indices and rising ranges, such as 3,7-9",
        };
        let tight = Vec::from_iter(text.split(['-', '–']).map(str::trim)).join("-");
        let parts = tight.split(|it: char| it == ',' || it.is_whitespace());
        let ranges = parts.filter(|part| !part.is_empty()).map(|part| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = first.parse().ok().zip(last.parse().ok());
            range.filter(|(first, last)| first <= last).ok_or_else(|| bad(part))
        });
        let indices = Self::merged(ranges.collect::<Result<_, _>>()?);
        if indices.is_empty() { Err(bad(text)) } else { Ok(indices) }
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(place, &(first, last))| {
            let comma = if place == 0 { "" } else { "," };
            match first == last {
                true => write!(f, "{comma}{first}"),
                false => write!(f, "{comma}{first}-{last}"),
            }
        })
    }
}

serde_as_text!(Indices);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_read_as_people_type_them_and_print_one_way() {
        for typed in ["3,7-9", " 9, 3, 7 - 8,", "3\r\n7\r\n8\r\n9\r\n", "7–9 3 8", "3,7-8,8-9"] {
            assert_eq!(typed.parse::<Indices>().unwrap().to_string(), "3,7-9", "{typed:?}");
        }
        for typed in ["", ",", "9-7", "-1", "1-", "1-9:2", "1..5", "a", "4294967296"] {
            assert!(typed.parse::<Indices>().is_err(), "{typed:?}");
        }
        assert_eq!("0-4294967295".parse::<Indices>().unwrap().len(), 1 << 32);
        assert_eq!(Indices::from_iter([1, 3, 5, 6]).abridged(1), "1 and 3 more");
    }
}
