//! Tasks that ran far longer than their peers: stalled, skewed, or not to be told.

use creel_spark::{Thread, short_stack, user_frame};
use creel_types::{Finding, Severity, Span, counted};

use super::{percent, size, warning_if};
use crate::case::Case;
use crate::run::Place;
use crate::stage::{Stage, Task};

pub const CANNOT_TELL: &str = "cannot-tell";
const STRAGGLER: &str = "straggler";

const CAPTURE: &str = "While it hangs, run `jstack PID` on an executor with such a task, and give the doctor the dump with these logs.";
const UNSTICK: &str = "Give that call a timeout, so that the task fails and is retried. More memory or cores will not help.";

/// A task is overdue once it has run this long, and this many times as long as its median peer.
const OVERDUE: (Span, u64) = (Span::seconds(55), 10);
const OVERDUE_IF_BLOCKED: (Span, u64) = (Span::seconds(15), 5);

pub fn unfinished_tasks(case: &Case) -> Option<Finding> {
    let run = &case.run;
    // A dump is beside the point if the logs show that its task went on to finish.
    let has_finished = |thread: &Thread| match thread.task() {
        Some(name) if !run.open_tasks.is_empty() => !run.open_tasks.contains_key(&name.id),
        _ => case.succeeded(),
    };
    let mut dumped: Vec<_> =
        run.task_threads.iter().filter(|(thread, _)| !has_finished(thread)).collect();
    dumped.sort_by_key(|(thread, _)| (&thread.name, thread.is_waiting()));
    let is_stuck = dumped.windows(2).any(|pair| has_not_moved(&pair[0].0, &pair[1].0));
    // Of a task dumped twice, a dump that shows it at work is kept.
    dumped.dedup_by_key(|(thread, _)| &thread.name);
    let (waiting, busy): (Vec<_>, Vec<_>) =
        dumped.into_iter().partition(|(thread, _)| thread.is_waiting() && !thread.is_in_python());
    let patience = if waiting.is_empty() { OVERDUE } else { OVERDUE_IF_BLOCKED };
    let with_stage =
        run.open_tasks.values().filter_map(|task| Some((task, run.stages.get(&task.name.into())?)));
    let overdue: Vec<_> =
        with_stage.filter(|(task, stage)| is_overdue(task, stage, patience)).collect();

    let lateness = overdue.iter().max_by_key(|(task, _)| task.work.duration).map(|(task, stage)| {
        format!(
            "{} of {} never finished, after up to {} against a median of {} for the {} that did.",
            counted(overdue.len(), "task"),
            stage.title(task.name.into()),
            task.work.duration,
            stage.median_duration(),
            stage.peers.seen(),
        )
    });
    let finding = match (lateness, waiting.first(), busy.first()) {
        (Some(late), Some((thread, _)), _) => {
            let message = format!(
                "{late} The thread dumps show a stall: blocked in {}.",
                blocking_call(thread)
            );
            Finding::new(Finding::STALL, Severity::Critical, message, UNSTICK)
                .with_evidence(stacks(&waiting))
        }
        (None, Some((thread, _)), _) => {
            let (severity, verdict) = match is_stuck {
                true => (Severity::Critical, "in one dump after another: a stall."),
                false => (
                    Severity::Warning,
                    "when the dump was taken. If a dump a minute later shows the same, it is a stall.",
                ),
            };
            let message = format!(
                "{} blocked in {} {verdict}",
                counted(waiting.len(), "task"),
                blocking_call(thread)
            );
            Finding::new(Finding::STALL, severity, message, UNSTICK).with_evidence(stacks(&waiting))
        }
        (Some(late), None, Some((thread, _))) => {
            let state = if thread.is_in_python() {
                "at work in Python, where a JVM's dump cannot see"
            } else {
                "busy, not blocked"
            };
            let remedy =
                "Look for a key with far more data than the rest, or a loop that does not end.";
            Finding::new(
                STRAGGLER,
                Severity::Warning,
                format!("{late} The thread dumps show them {state}."),
                remedy,
            )
            .with_evidence(stacks(&busy))
        }
        (Some(late), None, None) => {
            let message = format!(
                "{late} Without a thread dump the logs cannot tell whether they were blocked or busy."
            );
            Finding::new(Finding::STALL, Severity::Critical, message, CAPTURE)
        }
        (None, None, _) => return None,
    };
    let tasks = overdue.iter().take(5).map(|(task, _)| open_task(task));
    Some(finding.with_evidence(tasks).with_evidence(not_thrash(case)))
}

fn has_not_moved(first: &Thread, second: &Thread) -> bool {
    let cpu_between =
        first.cpu.zip(second.cpu).map_or(0, |(first, second)| first.0.abs_diff(second.0));
    first.name == second.name
        && first.is_waiting()
        && first.frames == second.frames
        && cpu_between < 100
}

fn is_overdue(task: &Task, stage: &Stage, (least, times): (Span, u64)) -> bool {
    stage.peers.seen() > 0 && task.work.duration >= least.max(stage.median_duration() * times)
}

fn open_task(task: &Task) -> String {
    let executor = if task.executor.is_empty() {
        String::new()
    } else {
        format!(" on executor {}", task.executor)
    };
    format!("{}: {}{executor} had run {}", task.place, task.name, task.work.duration)
}

fn blocking_call(thread: &Thread) -> String {
    let top = thread.frames.first().map_or("", String::as_str);
    user_frame(&thread.frames)
        .filter(|&frame| frame != top)
        .map_or(top.into(), |frame| format!("{top}, called from {frame}"))
}

/// The first thread's stack, and the names of the others.
fn stacks(threads: &[&(Thread, Place)]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, (thread, place)) in threads.iter().enumerate().take(5) {
        let name = thread.task().map_or(thread.name.clone(), |task| task.to_string());
        let is_repeat = index > 0 && thread.frames.first() == threads[0].0.frames.first();
        lines.push(format!(
            "{place}: {name} is {}{}",
            thread.state,
            if is_repeat { ", in the same call" } else { "" }
        ));
        lines.extend(
            short_stack(&thread.frames)
                .into_iter()
                .filter(|_| !is_repeat)
                .map(|frame| format!("  {frame}")),
        );
    }
    lines
}

fn not_thrash(case: &Case) -> Option<String> {
    let paused: f64 = case.gc_logs.iter().map(|log| log.paused).sum();
    let full: u64 = case.gc_logs.iter().map(|log| log.full_collections).sum();
    let line = format!(
        "not memory: the GC logs show {paused:.1}s of pauses and {}",
        counted(full, "full collection")
    );
    (!case.gc_logs.is_empty()).then_some(line)
}

/// Says what the inputs leave open, where nothing else explains the job.
pub fn cannot_tell(case: &Case) -> Option<Finding> {
    let run = &case.run;
    if run.jobs.started == 0 && run.open_tasks.is_empty() && !case.has_events {
        return None;
    }
    let idle = run.last - run.jobs.last_end.unwrap_or(run.last);
    let (severity, message, remedy) = if !run.open_tasks.is_empty() {
        let tasks = counted(run.open_tasks.len(), "task");
        let message = format!(
            "Cannot tell: the logs end with {tasks} unfinished, too soon to show whether blocked, busy or merely cut short."
        );
        (Severity::Warning, message, CAPTURE.into())
    } else if !run.ended {
        let message = "Cannot tell how the job ended: the log stops before its end. It is still running, or its driver was killed \
                       before the last stage was written out.";
        (
            warning_if(run.jobs.running() > 0),
            message.into(),
            format!("Add the driver's log, which has the last tasks. {CAPTURE}"),
        )
    } else if case.has_events
        && !case.has_logs
        && idle >= Span::seconds(20)
        && idle * 3 >= run.length()
    {
        let message = format!(
            "Cannot tell why no job ran in the last {idle} of {}. The driver may have been busy, or a barrier stage may have been \
             waiting for slots, which event logs omit.",
            run.length()
        );
        (Severity::Info, message, "Add the driver's log.".into())
    } else {
        return None;
    };
    let tasks = run.open_tasks.values().take(5).map(open_task);
    Some(
        Finding::new(CANNOT_TELL, severity, message, remedy)
            .with_evidence([format!("{}: the last line", run.end_place)])
            .with_evidence(tasks),
    )
}

/// The finished task that held its stage up for longest.
pub fn slow_task(case: &Case) -> Option<Finding> {
    let candidates = case.run.stages.values().filter(|stage| stage.peers.seen() >= 4);
    let findings = candidates.filter_map(|stage| {
        let task = stage.slowest.as_ref()?;
        let excess = task.work.duration.saturating_sub(stage.median_duration());
        let is_late =
            excess >= Span::seconds(3) && task.work.duration >= stage.median_duration() * 3;
        let severity = warning_if(excess * 10 >= case.run.length());
        let finding = is_late.then(|| {
            skew(task, stage, severity).or_else(|| straggler(case, task, stage, severity))
        })??;
        Some((excess, finding))
    });
    findings.max_by_key(|(excess, _)| *excess).map(|(_, finding)| finding)
}

fn skew(task: &Task, stage: &Stage, severity: Severity) -> Option<Finding> {
    let (bytes, records) =
        (stage.peers.median(|peer| peer.bytes_read), stage.peers.median(|peer| peer.records_read));
    let work = task.work;
    // Python's records are pickled batches, and compression can hide a repeated key, so either measure will do.
    let times = (work.bytes_read as f64 / bytes.max(1) as f64)
        .max(work.records_read as f64 / records.max(1) as f64)
        .round();
    let amount = if bytes == 0 {
        "data where most read none".into()
    } else {
        format!("{times} times the median's data")
    };
    let message = format!(
        "One task of {} read {amount} and took {} against {}. It was busy, not stalled.",
        stage.title(task.name.into()),
        work.duration,
        stage.median_duration(),
    );
    let remedy = "Spread the heavy key: salt it, or aggregate before the shuffle. More partitions or memory will not split one key. \
                  For SQL joins: --conf spark.sql.adaptive.enabled=true --conf spark.sql.adaptive.skewJoin.enabled=true";
    let evidence = format!(
        "{}: {} read {} in {} records; the median task {} in {records}",
        task.place,
        task.name,
        size(work.bytes_read),
        work.records_read,
        size(bytes),
    );
    (times >= 4.0)
        .then(|| Finding::new(Finding::SKEW, severity, message, remedy).with_evidence([evidence]))
}

fn straggler(case: &Case, task: &Task, stage: &Stage, severity: Severity) -> Option<Finding> {
    let work = task.work;
    let late = format!(
        "One task of {} took {} against a median of {}",
        stage.title(task.name.into()),
        work.duration,
        stage.median_duration()
    );
    let evidence = [format!("{}: {} on executor {}", task.place, task.name, task.executor)];
    if !case.has_events && work.duration >= Span::seconds(10).max(stage.median_duration() * 8) {
        let message =
            format!("{late}. A text log cannot tell skew from a slow node or a slow call.");
        return Some(
            Finding::new(
                STRAGGLER,
                severity,
                message,
                "Add the event log, which has each task's input.",
            )
            .with_evidence(evidence),
        );
    }
    // CPU time counts only the JVM's thread, so it says nothing about Python.
    let was_idle = !case.run.uses_python && percent((work.cpu + work.gc).0, work.run.0) < 5;
    let (code, cause) = match was_idle {
        true => (
            Finding::STALL,
            "with no more input, and shows next to no CPU or GC time: it was waiting for something",
        ),
        false => (STRAGGLER, "with no more input: its node was slow, or its records were costly"),
    };
    let remedy =
        format!("--conf spark.speculation=true\nThat reruns such a task elsewhere. {CAPTURE}");
    is_overdue(task, stage, OVERDUE).then(|| {
        Finding::new(code, severity, format!("{late}, {cause}."), remedy).with_evidence(evidence)
    })
}
