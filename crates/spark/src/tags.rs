//! Application tags that look like a slip for one of Creel's.

use creel_types::{Finding, Severity};

const TAGS: &[&str] = &[
    "gang",
    "time-limit",
    "preemptible",
    "spread",
    "no-growth",
    "end-stalls",
    "stall-after",
    "right-size",
    "no-right-size",
    "after",
    "after-any",
];
const WITH_VALUES: &[&str] = &["gang", "time-limit", "stall-after", "after", "after-any"];

/// Other tags are people's own labels, so a near miss is only a warning.
pub fn mistyped_tags<'a>(tags: impl IntoIterator<Item = &'a str>) -> Option<Finding> {
    let slips: Vec<_> =
        tags.into_iter().filter_map(|tag| Some((tag.trim(), meant(tag)?))).collect();
    let said = slips.iter().map(|(typed, meant)| {
        format!("The tag `{typed}` has no effect, and looks like a slip for {meant}.")
    });
    let meant: Vec<_> = slips.iter().map(|(_, meant)| meant.as_str()).collect();
    let (message, fix) = (Vec::from_iter(said).join(" "), format!("Write {}", meant.join(",")));
    (!slips.is_empty()).then(|| Finding::new("misspelt-tag", Severity::Warning, message, fix))
}

fn meant(tag: &str) -> Option<String> {
    let tag = tag.trim().to_ascii_lowercase();
    let (name, value) =
        tag.split_once(['=', ':']).map_or((&*tag, None), |(name, it)| (name, Some(it)));
    let letters = |text: &str| text.replace(['-', '_', ' ', '.'], "");
    let distance = |ours: &str| strsim::osa_distance(&letters(name), &letters(ours));
    // One letter turns a short word into another, as `gang` into `lang`.
    let is_near = |ours: &&&str| distance(ours) <= ours.len().saturating_sub(3) / 4;
    let ours = *TAGS.iter().filter(is_near).min_by_key(|ours| distance(ours))?;
    match value {
        Some(value) if WITH_VALUES.contains(&ours) => {
            (name != ours).then(|| format!("{ours}={value}"))
        }
        Some(_) => Some(ours.into()),
        None => (name != ours).then(|| ours.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_caught_and_other_people_s_labels_are_not() {
        let slips = [
            ("time_limit=5s", "time-limit=5s"),
            ("TimeLimit:2h", "time-limit=2h"),
            ("preemptable", "preemptible"),
            ("no_right_size", "no-right-size"),
            ("no-growth=true", "no-growth"),
        ];
        for (typed, ours) in slips {
            assert_eq!(meant(typed).as_deref(), Some(ours));
        }
        assert_eq!(
            mistyped_tags(["Gang=2", "lang=en", "team:spread", "growth", "time-limit=1h"]),
            None
        );
    }
}
