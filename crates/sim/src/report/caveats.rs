//! What would make a comparison of replays misleading.

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{counted, printable};

use super::Report;
use crate::replay::Replay;
use crate::workload::Workload;

const MOST_NAMED: usize = 5;

/// A run that refuses the hard jobs wins every figure.
pub fn of_skipped(reports: &[Report]) -> Vec<String> {
    let fewest = reports.iter().map(|report| report.skipped).min().unwrap_or(0);
    let warn = |report: &Report| {
        let causes = report.skipped_by_cause.iter().map(|(cause, jobs)| format!("{jobs} {cause}"));
        let effect = match report.skipped > fewest {
            true => "so they look better than they are beside the other runs'",
            false => "as the other runs' do too",
        };
        format!(
            "Under {}, {} of {} never ran ({}). Its figures leave them out{}.",
            printable(&report.name),
            report.skipped,
            counted(report.skipped + report.all.jobs as u64, "job"),
            Vec::from_iter(causes).join(", "),
            if reports.len() > 1 { format!(", {effect}") } else { String::new() }
        )
    };
    reports.iter().filter(|report| report.skipped > 0).map(warn).collect()
}

/// Jobs that ran in another queue than the trace names, as when a queue has been renamed.
pub fn of_moved(run: &str, workload: &Workload, replay: &Replay) -> Option<String> {
    let mut moved = BTreeMap::<&str, (usize, BTreeSet<&str>)>::new();
    for (job, fate) in workload.jobs.iter().zip(&replay.fates) {
        let used = replay.queues[fate.queue].as_str();
        let is_it = |named: &&str| {
            used.strip_suffix(*named).is_some_and(|it| it.is_empty() || it.ends_with('.'))
        };
        if let Some(named) = job.queue.as_deref().filter(|named| !is_it(named)) {
            let (jobs, queues) = moved.entry(named).or_default();
            *jobs += 1;
            queues.insert(used);
        }
    }
    let tell = |(named, (jobs, queues)): (&&str, &(usize, BTreeSet<&str>))| {
        let queues = Vec::from_iter(queues.iter().copied().take(MOST_NAMED));
        format!("{} of queue {named} went to {}", counted(jobs, "job"), queues.join(", "))
    };
    let mut told = Vec::from_iter(moved.iter().take(MOST_NAMED).map(tell));
    told.extend(
        (moved.len() > MOST_NAMED).then(|| format!("and so on, for {} queues", moved.len())),
    );
    let warning = format!(
        "Under {run}, {}. Give the file leaves of the trace's names to keep them together.",
        told.join("; ")
    );
    (!moved.is_empty()).then(|| printable(&warning))
}
