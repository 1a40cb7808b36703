//! Too little memory, and too much.

use creel_spark::{Exhausted, user_frame};
use creel_types::{Finding, Mebibytes, Severity, Span, counted};

use super::errors::describe;
use super::{critical_unless, fix, percent, warning_if};
use crate::case::Case;
use crate::executors::{Loss, LossKind};
use crate::pattern;
use crate::read::gc::GcLog;

const SMALLER_TASKS: &str =
    "Or give each task less to hold: more partitions, or fewer cores for each executor.";

pub fn out_of_memory(case: &Case) -> Option<Finding> {
    let errors = case.run.faults.iter().filter(|fault| fault.trace.exhausted().is_some());
    let fault = errors.min_by_key(|fault| {
        (user_frame(&fault.trace.frames).is_none(), fault.trace.frames.is_empty())
    });
    let mut lost = case.run.executors.lost(LossKind::OutOfMemory);
    let is_certain = fault.is_some() || !lost.is_empty();
    if !is_certain && case.run.jobs.failed > 0 {
        // On YARN an executor answers a full heap by sending itself TERM, before it can tell the driver.
        lost = case.run.executors.lost(LossKind::Other);
        lost.retain(|(_, loss)| loss.reason.contains("Exit status: 143"));
    }
    let exhausted = match fault {
        Some(fault) => fault.trace.exhausted()?,
        None => lost.first().map(|_| Exhausted::Heap)?,
    };
    let role = if fault.is_none_or(|fault| fault.on_executor) || !lost.is_empty() {
        case.task_role()
    } else {
        "driver"
    };
    let who = if role == "driver" { "The driver" } else { "An executor" };
    let (what, remedy) = match exhausted {
        Exhausted::Heap => {
            let heap = heap_of(case, role);
            let advice = if role == "driver" { "Or bring less to the driver: no collect() or broadcast of large data." } else { SMALLER_TASKS };
            (heap.map_or("heap".into(), |heap| format!("its {heap} heap")), double_heap(role, heap, advice))
        }
        Exhausted::OutsideHeap => ("memory outside the heap (overhead)".into(), more_overhead(case, role, None)),
        Exhausted::Python => ("memory in Python".into(), more_for_python(case, role)),
        Exhausted::Gpu => (
            "GPU memory".into(),
            "Run fewer tasks on each GPU, or smaller batches; a larger heap will not help. With RAPIDS, lower \
             spark.rapids.sql.concurrentGpuTasks and spark.rapids.sql.batchSizeBytes."
                .into(),
        ),
    };
    let place = match fault.and_then(|fault| fault.trace.culprit()) {
        Some(frame) => format!(", allocating in {frame}."),
        None => {
            ". These inputs do not show which code allocated; the executor's own log may.".into()
        }
    };
    let doubt = if is_certain { "" } else { " most likely" };
    let message = format!("{who}{doubt} ran out of {what}{place}");
    let finding =
        Finding::new(Finding::OUT_OF_MEMORY, critical_unless(case.succeeded()), message, remedy);
    Some(finding.with_evidence(fault.into_iter().flat_map(describe)).with_evidence(losses(&lost)))
}

pub fn killed(case: &Case) -> Option<Finding> {
    let lost = case.run.executors.lost(LossKind::KilledForMemory);
    let (_, first) = lost.first()?;
    let limit = pattern!(r"of ([0-9.]+ ?[MGT]i?B) (physical|virtual)")
        .captures(&first.reason)
        .and_then(|found| found[1].parse().ok());
    let is_certain = pattern!("(?i)memory|OOM").is_match(&first.reason);
    let doubt = if is_certain { "" } else { "most likely " };
    let message = format!(
        "{} killed, {doubt}for using more memory than its container had. What outgrows a container lies outside \
         the heap: native buffers and Python workers.",
        if lost.len() == 1 {
            "An executor was".into()
        } else {
            format!("Each of {} executors was", lost.len())
        },
    );
    // -XX:OnOutOfMemoryError='kill -9 %p' gives the same exit code.
    let is_echo =
        !is_certain && case.run.faults.iter().any(|fault| fault.trace.exhausted().is_some());
    let finding = Finding::new(
        Finding::KILLED_FOR_MEMORY,
        critical_unless(case.succeeded()),
        message,
        more_overhead(case, "executor", limit),
    );
    (!is_echo).then(|| finding.with_evidence(losses(&lost)))
}

pub fn losses(lost: &[(&String, &Loss)]) -> Option<String> {
    let (_, Loss { reason, place, .. }) = lost.first()?;
    Some(format!("{} lost; the first at {place}: {reason}", counted(lost.len(), "executor")))
}

pub fn thrash(case: &Case) -> Option<Finding> {
    let thrashing = case.gc_logs.iter().filter_map(|log| Some((log, log.thrash?)));
    let Some((log, streak)) = thrashing.clone().max_by_key(|(_, streak)| streak.count) else {
        return thrash_in_tasks(case);
    };
    let heap = streak.last.heap.unwrap_or_default();
    let message = format!(
        "A JVM thrashed: {} full collections in a row took {:.0}% of {}, and the last left {} of {} in use.",
        streak.count,
        100.0 * streak.paused / streak.length().max(f64::MIN_POSITIVE),
        seconds(streak.length()),
        Mebibytes(heap.after as u64),
        Mebibytes(heap.capacity as u64),
    );
    let role = if log.file.contains("driver") { "driver" } else { case.task_role() };
    let remedy = double_heap(role, heap_of(case, role), SMALLER_TASKS);
    let evidence = thrashing.take(5).map(|(log, streak)| {
        let (from, to) = streak.lines();
        format!(
            "{}:{from}-{to}: {} full collections, paused for {}",
            log.file,
            streak.count,
            seconds(streak.paused)
        )
    });
    Some(
        Finding::new(Finding::GC_THRASH, critical_unless(case.succeeded()), message, remedy)
            .with_evidence(evidence),
    )
}

/// Without a GC log, only the share of time shows it, and a job that passes can have a high share too.
fn thrash_in_tasks(case: &Case) -> Option<Finding> {
    let work = case.run.work;
    let share = percent(work.gc.0, work.run.0);
    let is_thrash =
        case.gc_logs.is_empty() && !case.succeeded() && share >= 65 && work.gc >= Span::minutes(1);
    let message = format!(
        "Tasks spent {share}% of their {} collecting garbage, and the job did not finish.",
        work.run
    );
    let remedy = double_heap(case.task_role(), heap_of(case, case.task_role()), SMALLER_TASKS);
    is_thrash.then(|| Finding::new(Finding::GC_THRASH, Severity::Warning, message, remedy))
}

/// A heap that is enough, but only just.
pub fn pressure(case: &Case) -> Option<Finding> {
    let (role, work, peak) = (case.task_role(), case.run.work, case.run.peak_heap);
    let heap = heap_of(case, role);
    let share = percent(work.gc.0, work.run.0);
    let is_burdened = |log: &&GcLog| {
        log.longest.length >= 10.0 || (log.paused >= 5.0 && log.paused >= 0.25 * log.length)
    };
    let burdened = case.gc_logs.iter().find(is_burdened);
    let (message, paused) = if share >= 30 && work.gc >= Span::seconds(1) {
        let top = heap
            .filter(|_| peak.0 > 0)
            .map(|heap| format!(", and the heap reached {peak} of {heap}"));
        (
            format!(
                "Memory was tight, though enough: tasks spent {share}% of their time collecting garbage{}.",
                top.unwrap_or_default()
            ),
            work.gc,
        )
    } else {
        let log = burdened?;
        let (paused, length, longest) =
            (seconds(log.paused), seconds(log.length), seconds(log.longest.length));
        (
            format!(
                "Collections paused a JVM for {paused} of {length}, the longest for {longest}, but it did not thrash."
            ),
            paused,
        )
    };
    let larger = heap.map(|heap| {
        (
            format!("spark.{role}.memory"),
            rounded(Mebibytes(heap.0.saturating_mul(3) / 2)).as_setting(),
        )
    });
    let flags: Vec<_> = larger.iter().map(|(key, size)| (key.as_str(), size.clone())).collect();
    let finding = Finding::new(
        "gc-pressure",
        warning_if(paused >= Span::minutes(5)),
        message,
        fix(&flags, SMALLER_TASKS),
    );
    Some(finding.with_evidence(
        burdened.map(|log| {
            format!("{}: {}", log.file, counted(log.full_collections, "full collection"))
        }),
    ))
}

pub fn over_provisioned(case: &Case) -> Option<Finding> {
    let heap = case.heap("executor").filter(|&heap| heap > Mebibytes::gib(1))?;
    let peak = case.gc_logs.iter().map(|log| log.peak_used).fold(case.run.peak_heap, Ord::max);
    if !case.succeeded()
        || case.is_local()
        || peak.0 == 0
        || peak * 4 > heap
        || case.run.work.bytes_spilled > 0
    {
        return None;
    }
    let message = format!(
        "Executors used at most {peak} of their {heap} heap ({}%), and nothing spilled.",
        percent(peak.0, heap.0)
    );
    let enough = rounded(peak * 2).max(Mebibytes(512));
    let advice = "Heap peaks are samples, so leave this margin, and more if the input will grow.";
    let finding = Finding::new(
        Finding::OVER_PROVISIONED,
        Severity::Info,
        message,
        fix(&[("spark.executor.memory", enough.as_setting())], advice),
    );
    let samples = counted(case.run.heap_samples.seen(), "heap sample");
    Some(finding.with_evidence([format!(
        "the largest of {samples} and {}",
        counted(case.gc_logs.len(), "GC log")
    )]))
}

fn heap_of(case: &Case, role: &str) -> Option<Mebibytes> {
    let seen =
        case.gc_logs.iter().map(|log| log.max_heap.unwrap_or(rounded(log.largest_capacity))).max();
    case.heap(role).or(seen).filter(|heap| heap.0 > 0)
}

/// A log cannot show how much more was needed, and each failed try costs a run, so step boldly.
fn double_heap(role: &str, heap: Option<Mebibytes>, advice: &str) -> String {
    let key = format!("spark.{role}.memory");
    match heap {
        Some(heap) => fix(&[(&key, (heap * 2).as_setting())], advice),
        None => format!("Double {key}. {advice}"),
    }
}

fn more_overhead(case: &Case, role: &str, container: Option<Mebibytes>) -> String {
    let key = format!("spark.{role}.memoryOverhead");
    let size = case
        .demand()
        .map(|demand| if role == "driver" { demand.driver } else { demand.executor })
        .unwrap_or_default();
    let container = container.unwrap_or(size.memory());
    let overhead =
        rounded((size.overhead * 2).max(Mebibytes(container.0 / 4)).max(Mebibytes::gib(1)));
    fix(
        &[(&key, overhead.as_setting())],
        "A larger heap will not help. Fewer cores for each executor also leaves more for each task.",
    )
}

fn more_for_python(case: &Case, role: &str) -> String {
    let key = "spark.executor.pyspark.memory";
    match case.run.settings.memory(key).ok().flatten().filter(|_| role == "executor") {
        Some(limit) => fix(&[(key, (limit * 2).as_setting())], SMALLER_TASKS),
        None => more_overhead(case, role, None),
    }
}

fn rounded(size: Mebibytes) -> Mebibytes {
    Mebibytes(size.0.div_ceil(256).saturating_mul(256))
}

fn seconds(seconds: f64) -> Span {
    Span((seconds * 1000.0) as u64)
}
