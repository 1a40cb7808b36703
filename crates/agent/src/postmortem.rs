//! Works out why a container ended, from its exit, its logs and what the watchdog saw.

use std::path::Path;

use creel_spark::{
    Exhausted, Failure, Known, Trace, error_chains, short_stack, unmended_task, user_frame,
};
use creel_types::node::{Exit, ExitReport, JvmUsage, MemoryKind};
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
/// What Spark's master logs if it fails, though its JVM may then exit with 0.
const MASTER_FAILED: &str = "Final app status: FAILED";
/// Spark's default for one task.
const TASK_ATTEMPTS: u32 = 4;

fn has_failed(ended: &Ended) -> bool {
    !ended.stopped && matches!(ended.report.exit, Exit::Code(1..) | Exit::Signal(_))
}

/// A worker can be stopped while it is already dying of a full heap, and a master can fail with 0.
pub fn needs_logs(ended: &Ended) -> bool {
    ended.report.has_output && (has_failed(ended) || ended.terms.role != Role::Native)
}

pub fn report(ended: Ended, watched: Summary, log_folder: &Path) -> ExitReport {
    let log = if needs_logs(&ended) { read_logs(log_folder) } else { String::new() };
    let gave_up = ended.terms.role == Role::Master && !ended.stopped && log.contains(MASTER_FAILED);
    let failed = has_failed(&ended) || gave_up;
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
            Some(Finding { severity: Severity::Critical, ..*finding })
        }
        None if failed || log.contains(DYING_OF_MEMORY) => own_memory_error(&log, terms.role)
            .and_then(|error| out_of_memory(&terms, &mut report, error, watched.filling)),
        None => None,
    };
    if let Some(cause) = cause {
        report.error = Some(cause.message.clone());
        report.findings.retain(|finding| finding.code != cause.code);
        report.findings.insert(0, cause);
    } else if failed {
        let failure = Failure::first_in(&log);
        report.findings.extend(failure.as_ref().and_then(|it| advice::finding(&terms, it, &log)));
        report.error = failure.map(|it| it.trace.to_string()).or_else(|| last_line(log_folder));
    }
    if let (Exit::BadLaunch(_), Some(error)) = (report.exit, &report.error) {
        report.findings.extend(Known::find(error).and_then(|known| known.native_finding()));
    }
    if terms.role == Role::Worker {
        report.findings.extend(failed_task(&log));
    }
    report
}

/// For an executor. Only the start and the end of a long log are read.
pub fn spills(log_folder: &Path) -> u32 {
    creel_spark::spills(&read_logs(log_folder)).try_into().unwrap_or(u32::MAX)
}

/// In client mode this may be all that the cluster sees of why a driver ended.
fn failed_task(log: &str) -> Option<Finding> {
    let (task, error) = unmended_task(log)?;
    let (index, stage, attempts) = (task.index, task.stage, task.attempt + 1);
    let (severity, how) = match attempts >= TASK_ATTEMPTS {
        true => (Severity::Warning, format!("for good, after {attempts} attempts")),
        false => (Severity::Info, format!("in attempt {attempts}, its last on that executor")),
    };
    let cause = error.headline();
    let message =
        format!("Task {index} of stage {stage} failed {how}: {}.", cause.trim_end_matches('.'));
    let fix = "`creel doctor` with this job's id explains that error.";
    Some(
        Finding::new(Finding::TASK_FAILED, severity, message, fix)
            .with_evidence(short_stack(&error.frames)),
    )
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

#[derive(Debug)]
struct MemoryError {
    exhausted: Exhausted,
    trace: Trace,
    known: Option<Known>,
}

/// A full heap fails every thread that allocates, so an error in the user's code is preferred.
fn own_memory_error(log: &str, role: Role) -> Option<MemoryError> {
    let is_own = |trace: &Trace| {
        let in_task =
            trace.frames.iter().any(|frame| TASK_FRAMES.iter().any(|sign| frame.contains(sign)));
        let quoted = trace.context.is_empty()
            || QUOTED_CONTEXTS.iter().any(|sign| trace.context.contains(sign));
        role == Role::Worker || trace.context.contains("Exception in task") || !(in_task || quoted)
    };
    let errors = error_chains(log).into_iter().filter(|chain| is_own(&chain.trace));
    let errors = errors.filter_map(|chain| Some((chain.trace.exhausted()?, chain)));
    let (exhausted, chain) = errors.min_by_key(|(_, chain)| {
        (user_frame(&chain.trace.frames).is_none(), chain.trace.frames.is_empty())
    })?;
    Some(MemoryError { exhausted, known: chain.known(), trace: chain.trace })
}

/// Also says which part of the container to grow. `None` if a larger one would not help.
fn out_of_memory(
    terms: &Terms,
    report: &mut ExitReport,
    MemoryError { exhausted, mut trace, known }: MemoryError,
    filling: Vec<String>,
) -> Option<Finding> {
    let heap = terms.heap.or(report.usage.jvm.as_ref().map(|jvm| jvm.max_heap));
    if let Some(max_heap) = heap {
        // A JVM can die before its first reading, and growth goes by its heap.
        report.usage.jvm.get_or_insert(JvmUsage { max_heap, ..JvmUsage::default() });
    }
    let cause = known.as_ref().map_or("heap", |known| known.cause().id.as_str());
    let (part, what, fix) = match (cause, exhausted) {
        // Their limit rises with the heap, and not with the container.
        ("direct-memory" | "direct-memory-in-fetch", _) => {
            let limit = known.as_ref().and_then(Known::limit).or(heap);
            (
                Some(MemoryKind::Heap),
                Finding::DIRECT_BUFFERS.into(),
                advice::more_direct(terms, limit),
            )
        }
        ("heap" | "broadcast-memory", Exhausted::Heap) => match heap {
            Some(heap) => (
                exhausted.part_to_grow(),
                format!("its {heap} heap"),
                advice::more_heap(terms, heap),
            ),
            None => (
                exhausted.part_to_grow(),
                "heap".into(),
                "Raise the JVM's -Xmx, and --memory with it.".into(),
            ),
        },
        ("heap" | "python-memory" | "native-memory", _) => {
            let fix = advice::more_room(terms, report.usage.peak_memory);
            (exhausted.part_to_grow(), "memory outside any Java heap".into(), fix)
        }
        // A limit that no container's size moves, which is a failure like any other.
        _ => return None,
    };
    report.out_of_memory = part;
    let is_sampled = trace.frames.is_empty() && exhausted == Exhausted::Heap && !filling.is_empty();
    if is_sampled {
        trace.frames = filling;
    }
    let place = trace.culprit().map(|frame| format!(" at {frame}")).unwrap_or_default();
    let message = format!("Container {} ran out of {what}{place}.", terms.id());
    let sampled = is_sampled.then_some("it logged no stack; this one was taken as the heap filled");
    let finding = Finding::new(Finding::OUT_OF_MEMORY, Severity::Critical, message, fix);
    Some(
        finding
            .with_evidence([trace.headline()])
            .with_evidence(sampled)
            .with_evidence(short_stack(&trace.frames)),
    )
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
    let fix = advice::more_room(terms, report.usage.peak_memory);
    Finding::new(Finding::KILLED_FOR_MEMORY, Severity::Critical, message, fix)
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
            assert!(own_memory_error(&log, Role::Master).is_none(), "{log}");
            assert!(own_memory_error(&log, Role::Worker).is_some(), "{log}");
        }
        let own = "26/01/01 10:00:00 ERROR ApplicationMaster: User class threw exception: \n\
            java.lang.OutOfMemoryError: Java heap space\n\tat Job.main(Job.java:4)\n";
        assert_eq!(
            own_memory_error(own, Role::Master).unwrap().trace.culprit(),
            Some("Job.main(Job.java:4)")
        );
    }
}
