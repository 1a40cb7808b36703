//! The messages that show a job waiting for more task slots than it has.

use std::sync::LazyLock;

use regex::Regex;

/// A barrier stage that needs `needed` tasks at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlotShortage {
    pub needed: u64,
    pub available: u64,
}

static WORDINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"requires (?<needed>[0-9]+) slots, but only (?<available>[0-9]+) are available",
        r"because only (?<available>[0-9]+) out of a total number of (?<needed>[0-9]+) tasks got resource offers",
    ]
    .map(|wording| Regex::new(wording).expect("a valid pattern"))
});

impl SlotShortage {
    /// The latest such message in a driver's log, or in one line of it.
    pub fn find(log: &str) -> Option<Self> {
        let found = WORDINGS.iter().find_map(|wording| wording.captures_iter(log).last())?;
        Some(Self {
            needed: found["needed"].parse().ok()?,
            available: found["available"].parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_count_wins() {
        let log = "WARN DAGScheduler: Barrier stage in job 3 requires 4 slots, but only 1 are available.\n\
                   WARN DAGScheduler: Barrier stage in job 3 requires 4 slots, but only 2 are available.";
        assert_eq!(SlotShortage::find(log), Some(SlotShortage { needed: 4, available: 2 }));
        assert_eq!(SlotShortage::find("requires many slots"), None);
    }
}
