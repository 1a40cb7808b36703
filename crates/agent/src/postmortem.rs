//! Works out why a container ended, from its exit, its logs and what the watchdog saw.

use std::path::Path;

use creel_spark::{Exhausted, Trace, first_error, short_stack, traces, user_frame};
use creel_types::node::{Exit, ExitReport, MemoryKind};
use creel_types::{Finding, Mebibytes, Severity};

use crate::logs;
use crate::supervisor::protocol::{Ended, Role, Terms, Verdict};
use crate::watch::{Summary, advice};

/// How much of each log's start, and of its end, is searched.
const EXCERPT_BYTES: u64 = 512 << 10;
const MOST_LOGS: usize = 8;
const LONGEST_LINE: usize = 500;

/// What a JVM prints before it runs the command with which Spark answers a full heap.
const DYING_OF_MEMORY: &str = "-XX:OnOutOfMemoryError=";
/// Signs that a driver's log is only quoting one of its executors.
const QUOTED_CONTEXTS: &[&str] = &["Lost task", "Job aborted", "Lost executor", "Container "];
const TASK_FRAMES: &[&str] = &["org.apache.spark.scheduler.Task.run", "pyspark/worker.py"];

fn has_failed(ended: &Ended) -> bool {
    !ended.stopped && matches!(ended.report.exit, Exit::Code(1..) | Exit::Signal(_))
}

/// A worker can be stopped while it is already dying of a full heap.
pub fn needs_logs(ended: &Ended) -> bool {
    ended.report.has_output && (has_failed(ended) || ended.terms.role == Role::Worker)
}

pub fn report(ended: Ended, watched: Summary, log_folder: &Path) -> ExitReport {
    let log = if needs_logs(&ended) { read_logs(log_folder) } else { String::new() };
    let failed = has_failed(&ended);
    let Ended { terms, mut report, verdict, .. } = ended;
    let counted = std::mem::replace(&mut report.usage, watched.usage);
    report.usage.peak_memory = report.usage.peak_memory.max(counted.peak_memory);
    report.usage.cpu_time = report.usage.cpu_time.max(counted.cpu_time);
    report.findings = watched.findings;

    let cause = match verdict {
        Some(Verdict::OverLimit(held)) => Some(over_limit(&terms, held, &mut report)),
        Some(Verdict::Thrashing(finding)) => {
            report.out_of_memory = Some(MemoryKind::Heap);
            Some(*finding)
        }
        Some(Verdict::Stalled(finding)) => {
            report.exit = Exit::Stalled;
            Some(*finding)
        }
        None if failed || log.contains(DYING_OF_MEMORY) => {
            own_memory_error(&log, terms.role).map(|(exhausted, trace)| {
                report.out_of_memory = exhausted.part_to_grow();
                out_of_memory(&terms, &report, exhausted, trace, watched.filling)
            })
        }
        None => None,
    };
    if let Some(cause) = cause {
        report.error = Some(cause.message.clone());
        report.findings.retain(|finding| finding.code != cause.code);
        report.findings.insert(0, cause);
    } else if failed {
        report.error =
            first_error(&log).map(|trace| trace.to_string()).or_else(|| last_line(log_folder));
    }
    report
}

/// `stdout` comes first: a Python driver's traceback is there, and `stderr` has only its echo.
fn read_logs(folder: &Path) -> String {
    let mut names: Vec<_> = logs::list(folder).into_keys().collect();
    names.sort_by_key(|name| (name != "stdout", name != "stderr"));
    let excerpts =
        names.iter().take(MOST_LOGS).map(|name| logs::excerpt(&folder.join(name), EXCERPT_BYTES));
    excerpts.collect::<Vec<_>>().join("\n-\n")
}

fn last_line(folder: &Path) -> Option<String> {
    let stderr = logs::excerpt(&folder.join("stderr"), EXCERPT_BYTES);
    Some(stderr.lines().rfind(|line| !line.trim().is_empty())?.chars().take(LONGEST_LINE).collect())
}

/// A full heap fails every thread that allocates, so an error in the user's code is preferred.
fn own_memory_error(log: &str, role: Role) -> Option<(Exhausted, Trace)> {
    let is_own = |trace: &Trace| {
        let in_task =
            trace.frames.iter().any(|frame| TASK_FRAMES.iter().any(|sign| frame.contains(sign)));
        let quoted = trace.context.is_empty()
            || QUOTED_CONTEXTS.iter().any(|sign| trace.context.contains(sign));
        role == Role::Worker || trace.context.contains("Exception in task") || !(in_task || quoted)
    };
    let errors = traces(log)
        .into_iter()
        .filter(is_own)
        .filter_map(|trace| Some((trace.exhausted()?, trace)));
    errors.min_by_key(|(_, trace)| (user_frame(&trace.frames).is_none(), trace.frames.is_empty()))
}

fn out_of_memory(
    terms: &Terms,
    report: &ExitReport,
    exhausted: Exhausted,
    mut trace: Trace,
    filling: Vec<String>,
) -> Finding {
    let heap = terms.heap.or(report.usage.jvm.as_ref().map(|jvm| jvm.max_heap));
    let (what, fix) = match (exhausted, heap) {
        (Exhausted::Heap, Some(heap)) => {
            (format!("its {heap} heap"), advice::more_heap(terms, heap))
        }
        (Exhausted::Heap, None) => {
            ("heap".into(), "Raise the JVM's -Xmx, and --memory with it.".into())
        }
        (Exhausted::Gpu, _) => ("GPU memory".into(), "Use smaller batches or partitions.".into()),
        _ => ("memory outside any Java heap".into(), advice::more_room(terms)),
    };
    let is_sampled = trace.frames.is_empty() && exhausted == Exhausted::Heap && !filling.is_empty();
    if is_sampled {
        trace.frames = filling;
    }
    let place = trace.culprit().map(|frame| format!(" at {frame}")).unwrap_or_default();
    let message = format!("Container {} ran out of {what}{place}.", terms.id());
    Finding::new(Finding::OUT_OF_MEMORY, Severity::Critical, message, fix)
        .with_evidence([trace.headline()])
        .with_evidence(
            is_sampled.then_some("it logged no stack; this one was taken as the heap filled"),
        )
        .with_evidence(short_stack(&trace.frames))
}

fn over_limit(terms: &Terms, held: Option<Mebibytes>, report: &mut ExitReport) -> Finding {
    let (id, limit) = (terms.id(), terms.grant.resources.memory);
    // The kernel may have chosen a child, and the first process may have gone on to end well.
    report.exit = Exit::Signal(9);
    report.out_of_memory = Some(MemoryKind::Overhead);
    report.usage.peak_memory = held.unwrap_or(limit);
    let (message, killer) = match held {
        Some(held) => (
            format!("Container {id} was killed for using {held} of memory, over its {limit}."),
            "the agent, which samples memory on this node",
        ),
        None => (
            format!("Container {id} was killed for needing more than its {limit} of memory."),
            "the kernel, at the cgroup's limit",
        ),
    };
    let heap =
        report.usage.jvm.as_ref().map(|jvm| {
            format!("its JVM used at most {} of a {} heap", jvm.peak_heap, jvm.max_heap)
        });
    Finding::new(Finding::KILLED_FOR_MEMORY, Severity::Critical, message, advice::more_room(terms))
        .with_evidence([format!("killed by {killer}")])
        .with_evidence(heap)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK_STACK: &str = "java.lang.OutOfMemoryError: Java heap space\n\tat Job.fill(Job.java:9)\n\
        \tat org.apache.spark.scheduler.Task.run(Task.scala:141)\n";

    #[test]
    fn a_driver_is_not_blamed_for_the_heap_of_an_executor() {
        let quoted = [
            format!("26/01/01 10:00:00 WARN TaskSetManager: Lost task 0.0 in stage 1.0: {TASK_STACK}"),
            format!("Exception in thread \"main\" org.apache.spark.SparkException: failed\nCaused by: {TASK_STACK}"),
            "diagnostics:\njava.lang.OutOfMemoryError: Java heap space\n  at Job.fill(Job.java:9)\n".into(),
        ];
        for log in quoted {
            assert_eq!(own_memory_error(&log, Role::Master), None, "{log}");
            assert!(own_memory_error(&log, Role::Worker).is_some(), "{log}");
        }
        let own = "26/01/01 10:00:00 ERROR ApplicationMaster: User class threw exception: \n\
            java.lang.OutOfMemoryError: Java heap space\n\tat Job.main(Job.java:4)\n";
        assert_eq!(
            own_memory_error(own, Role::Master).unwrap().1.culprit(),
            Some("Job.main(Job.java:4)")
        );
    }
}
