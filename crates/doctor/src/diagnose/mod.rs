//! Turns the evidence about one application into findings, the root cause first.

mod errors;
mod fleet;
mod memory;
mod mismatch;
mod progress;
mod tuning;

use creel_types::{Finding, Mebibytes, Severity};

pub use progress::CANNOT_TELL;

use crate::case::Case;
use crate::lint;

/// Among findings of one severity, a cause comes before what it may bring about.
const CAUSES_FIRST: &[&str] = &[
    Finding::OUT_OF_MEMORY,
    Finding::KILLED_FOR_MEMORY,
    Finding::GC_THRASH,
    Finding::FRAGMENTED_EXECUTORS,
    Finding::GANG_CANNOT_START,
    Finding::STARVED,
    Finding::STALL,
    creel_spark::INVALID_SETTING,
    Finding::USER_CODE_ERROR,
    errors::JOB_FAILED,
    Finding::SKEW,
    CANNOT_TELL,
    Finding::OVER_PROVISIONED,
];

pub fn importance(finding: &Finding) -> (Severity, usize) {
    let rank = CAUSES_FIRST.iter().position(|&code| code == finding.code);
    (finding.severity, rank.unwrap_or(CAUSES_FIRST.len()))
}

pub fn diagnose(case: &Case) -> Vec<Finding> {
    let mut found: Vec<Finding> = [memory::out_of_memory, memory::killed, memory::thrash]
        .iter()
        .filter_map(|check| check(case))
        .collect();
    let lacks_memory = !found.is_empty();
    found.extend(fleet::fragmented(case));
    found.extend(fleet::too_few_slots(case).or_else(|| fleet::starved(case)));
    if case.run.first_task.is_none()
        && !found.iter().any(|finding| finding.code == Finding::GANG_CANNOT_START)
    {
        found.extend(creel_spark::check_settings(&case.run.settings));
    }
    if !lacks_memory {
        found.extend(progress::unfinished_tasks(case));
    }

    let cause = found
        .iter_mut()
        .filter(|finding| finding.severity == Severity::Critical)
        .min_by_key(|finding| importance(finding));
    match cause {
        Some(cause) => {
            let consequences = errors::consequences(case, cause);
            cause.evidence.extend(consequences);
            found.extend(errors::separate_error(case));
        }
        None => found.extend(errors::first_error(case)),
    }
    if !found.iter().any(|finding| finding.code == Finding::FRAGMENTED_EXECUTORS) {
        found.extend(fleet::churn(case));
    }
    if !found.iter().any(|finding| finding.severity < Severity::Info) {
        found.extend(progress::cannot_tell(case));
        found.extend(memory::over_provisioned(case).or_else(|| memory::pressure(case)));
    }
    found.extend(progress::slow_task(case));
    found.extend(tuning::check(case));
    found.extend(mismatch::check(case));
    found.extend(lint::check(case));
    for finding in found.iter_mut().filter(|finding| finding.evidence.is_empty()) {
        finding.evidence.push(format!("read from {}", case.anchor));
    }
    found.sort_by_key(importance);
    found
}

/// A fix that is flags to paste, and then a line of advice.
pub fn fix(settings: &[(&str, String)], advice: &str) -> String {
    let flags: Vec<String> =
        settings.iter().map(|(key, value)| format!("--conf {key}={value}")).collect();
    format!("{}\n{advice}", flags.join(" ")).trim().into()
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{} KB", bytes >> 10),
        1_048_576..10_485_760 => format!("{:.1} MB", bytes as f64 / 1_048_576.0),
        _ => Mebibytes((bytes >> 19).div_ceil(2)).to_string(),
    }
}

pub fn percent(part: u64, whole: u64) -> u64 {
    (part as f64 * 100.0 / whole.max(1) as f64).round() as u64
}

fn warning_if(is_serious: bool) -> Severity {
    if is_serious { Severity::Warning } else { Severity::Info }
}

/// Trouble that the job got over is a warning.
fn critical_unless(got_over: bool) -> Severity {
    if got_over { Severity::Warning } else { Severity::Critical }
}
