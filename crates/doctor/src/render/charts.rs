//! The task timeline and the heap and GC charts, as SVG.

use std::cmp::Reverse;

use creel_chart::{Axis, Chart, Ink, Mark};
use creel_types::{Mebibytes, Time};
use maud::{Markup, html};

use crate::case::Case;
use crate::read::gc::{GcLog, Pause};
use crate::run::Run;
use crate::stage::{Outcome, Task};

const PLAIN: Ink = Ink("plain", "#3f7fc4");
const BAD: Ink = Ink("bad", "#d1453b");
const OPEN: Ink = Ink("open", "#c98a12");
const MOST_GC_LOGS: usize = 4;
const MOST_OUTLIERS: usize = 500;

pub fn all(case: &Case) -> Markup {
    let mut gc_logs: Vec<&GcLog> =
        case.gc_logs.iter().filter(|log| log.pauses.seen() > 0).collect();
    gc_logs.sort_by_key(|log| Reverse(log.paused as u64));
    html! {
        (timeline(&case.run))
        (sampled_heap(case))
        @for log in gc_logs.iter().take(MOST_GC_LOGS) { (collections(log)) }
    }
}

fn since_start(run: &Run, moment: Time) -> f64 {
    (moment - run.start.unwrap_or(moment)).as_seconds()
}

fn timeline(run: &Run) -> Markup {
    // Thinning must not hide the tasks that findings speak of.
    let slowest = run.stages.values().filter_map(|stage| stage.slowest.as_ref());
    let mut tasks: Vec<&Task> = run.open_tasks.values().chain(slowest).collect();
    tasks.sort_by_key(|task| Reverse(task.work.duration));
    tasks.truncate(MOST_OUTLIERS);
    tasks.extend(run.timeline.items());
    tasks.sort_by_key(|task| task.name.id);
    tasks.dedup_by_key(|task| task.name.id);
    if tasks.is_empty() {
        return html! {};
    }
    let end = |task: &Task| since_start(run, task.launched + task.work.duration);
    let seconds = tasks.iter().map(|task| end(task)).fold(run.length().as_seconds(), f64::max);
    let rows = tasks.len() as f64;
    let bar = |(row, task): (usize, &&Task)| {
        let ink = match task.outcome {
            Outcome::Succeeded => PLAIN,
            Outcome::Failed => BAD,
            Outcome::Unfinished => OPEN,
        };
        let (top, title) = (
            rows - row as f64,
            format!("{}, executor {}: {}", task.name, task.executor, task.work.duration),
        );
        (
            ink,
            Mark::Block(
                (since_start(run, task.launched), top),
                (end(task), top - 0.8),
                Some(title),
            ),
        )
    };
    let chart = Chart {
        name: "Task timeline",
        x: Axis::seconds(seconds),
        y: Axis::bare(rows),
        height: (tasks.len() as u32 * 8).clamp(60, 400),
        marks: tasks.iter().enumerate().map(bar).collect(),
    };
    html! {
        h2 { "Tasks" }
        p.quiet { (tasks.len()) " tasks in order of launch. Red failed; amber never finished." }
        (chart.svg())
    }
}

fn sampled_heap(case: &Case) -> Markup {
    let run = &case.run;
    let limit = case.heap(case.task_role()).unwrap_or_default().max(run.peak_heap);
    let dot = |&(at, heap): &(Time, Mebibytes)| {
        (PLAIN, Mark::Dot((since_start(run, at), heap.0 as f64), heap.to_string()))
    };
    let chart = Chart {
        name: "Heap samples",
        x: Axis::seconds(run.length().as_seconds()),
        y: Axis::megabytes(limit.0 as f64),
        height: 140,
        marks: run.heap_samples.items().iter().map(dot).collect(),
    };
    html! {
        @if run.heap_samples.seen() > 0 {
            h2 { "Heap in use, sampled over all executors" }
            p.quiet { "The top of the chart is " (limit) "." }
            (chart.svg())
        }
    }
}

fn collections(log: &GcLog) -> Markup {
    let limit = log.max_heap.unwrap_or(log.largest_capacity).max(Mebibytes(1)).0 as f64;
    let changes = log.pauses.items().iter().filter_map(|pause| Some((pause.start, pause.heap?)));
    let sawtooth = changes.flat_map(|(at, heap)| [(at, heap.before), (at, heap.after)]);
    let heap = Chart {
        name: "Heap around each collection",
        x: Axis::seconds(log.length),
        y: Axis::megabytes(limit),
        height: 120,
        marks: vec![
            (BAD, Mark::Dashed(vec![(0.0, limit), (log.length, limit)])),
            (PLAIN, Mark::Line(sawtooth.collect())),
        ],
    };
    let bar = |it: &Pause| {
        (
            if it.is_full { BAD } else { PLAIN },
            Mark::Block((it.start, 0.0), (it.start + it.length, it.length), None),
        )
    };
    let pauses = Chart {
        name: "GC pauses",
        x: Axis::seconds(log.length),
        y: Axis::seconds(log.longest.length),
        height: 70,
        marks: log.pauses.items().iter().chain([&log.longest]).map(bar).collect(),
    };
    html! {
        h2 { "Heap and GC pauses" }
        p.quiet { (log.file) ". The dashed line is the heap's limit, and red pauses are full collections." }
        (heap.svg())
        (pauses.svg())
    }
}
