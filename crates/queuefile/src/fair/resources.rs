//! The Fair Scheduler's ways to write an amount of resources.

use creel_core::config::{Amount, Quota};

use crate::hadoop::{self, Parsed, count, millicores, number, ratio};

/// `memory-mb=1024, vcores=2`, `1024 mb, 2 vcores`, `50% memory, 25% cpu` or `50%`.
pub fn parse(text: &str) -> Parsed<Quota> {
    if text.contains('=') {
        if text.contains('%') && hadoop::list(text).any(|part| !part.ends_with('%')) {
            return Err(format!("`{text}` mixes percentages and amounts; use one kind"));
        }
        return hadoop::resource_list(text, of_cluster);
    }
    let lower = text.to_ascii_lowercase();
    if lower.ends_with('%') {
        return Ok(Quota { rest: Some(of_cluster(&lower)?), ..Quota::default() });
    }
    let before = |unit: &str| {
        let head = &lower[..lower.find(unit)?];
        let is_figure = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".%-".contains(c);
        let (lead, figure) = head.split_at(head.trim_end_matches(is_figure).len());
        let figure = figure.trim();
        // `1,024 mb` must not be read as 24.
        let is_grouped = lead.strip_suffix(',').is_some_and(|it| it.ends_with(char::is_numeric));
        (!is_grouped && !figure.is_empty()).then_some(figure)
    };
    let (memory, cpu) = match [before("mb"), before("vcores"), before("memory"), before("cpu")] {
        [Some(mib), Some(cores), ..] => {
            (Amount::Absolute(count(mib)?), Amount::Absolute(millicores(cores)?))
        }
        [.., Some(memory), Some(cpu)] => (of_cluster(memory)?, of_cluster(cpu)?),
        _ => {
            return Err(format!(
                "`{text}` is not like `4096 mb, 2 vcores` or `50% memory, 50% cpu`"
            ));
        }
    };
    Ok(Quota { memory: Some(memory), cpu: Some(cpu), ..Quota::default() })
}

fn of_cluster(text: &str) -> Parsed<Amount> {
    let percent = text.strip_suffix('%').ok_or(format!("`{text}` is not a percentage like 50%"))?;
    ratio(number(percent)? / 100.0).map(Amount::OfCluster)
}
