//! The task timeline and the heap and GC charts, as SVG.

use std::cmp::Reverse;

use creel_types::{Mebibytes, Span, Time};
use maud::{Markup, html};

use crate::case::Case;
use crate::read::gc::{GcLog, Pause};
use crate::run::Run;
use crate::stage::{Outcome, Task};

const LEFT: f64 = 70.0;
const WIDTH: f64 = 900.0;
const TOP: f64 = 10.0;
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

/// A plot of some amount against seconds.
struct Plot {
    seconds: f64,
    most: f64,
    height: f64,
}

impl Plot {
    fn x(&self, second: f64) -> f64 {
        tenths(LEFT + WIDTH * (second / self.seconds.max(0.001)).clamp(0.0, 1.0))
    }

    fn y(&self, amount: f64) -> f64 {
        tenths(TOP + self.height * (1.0 - (amount / self.most.max(0.001)).clamp(0.0, 1.0)))
    }

    fn draw(&self, name: &str, top_label: &str, marks: Markup) -> Markup {
        let bottom = TOP + self.height;
        html! {
            svg viewBox={ "0 0 1000 " (bottom + 22.0) } role="img" aria-label=(name) {
                @for second in (0..=4).map(|quarter| self.seconds * f64::from(quarter) / 4.0) {
                    line x1=(self.x(second)) x2=(self.x(second)) y1=(TOP) y2=(bottom) {}
                    text x=(self.x(second)) y=(bottom + 16.0) text-anchor="middle" { (span(second)) }
                }
                @for y in [TOP, bottom] { line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y) y2=(y) {} }
                text x=(LEFT - 6.0) y=(TOP + 4.0) text-anchor="end" { (top_label) }
                (marks)
            }
        }
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

fn span(seconds: f64) -> Span {
    Span((seconds * 1000.0) as u64)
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
    let plot = Plot { seconds, most: rows, height: (rows * 8.0).clamp(60.0, 400.0) };
    let bars = html! {
        @for (row, task) in tasks.iter().enumerate() {
            @let x = plot.x(since_start(run, task.launched));
            @let class = match task.outcome { Outcome::Succeeded => "plain", Outcome::Failed => "bad", Outcome::Unfinished => "open" };
            rect class=(class) x=(x) y=(plot.y(rows - row as f64)) width=(tenths(plot.x(end(task)) - x).max(1.0)) height=(tenths(plot.height / rows * 0.8).max(1.0)) {
                title { (task.name) ", executor " (task.executor) ": " (task.work.duration) }
            }
        }
    };
    html! {
        h2 { "Tasks" }
        p.quiet { (tasks.len()) " tasks in order of launch. Red failed; amber never finished." }
        (plot.draw("Task timeline", "", bars))
    }
}

fn sampled_heap(case: &Case) -> Markup {
    let run = &case.run;
    let limit = case.heap(case.task_role()).unwrap_or_default().max(run.peak_heap);
    let plot = Plot { seconds: run.length().as_seconds(), most: limit.0 as f64, height: 140.0 };
    let dots = html! {
        @for &(at, heap) in run.heap_samples.items() {
            circle.plain cx=(plot.x(since_start(run, at))) cy=(plot.y(heap.0 as f64)) r="2" { title { (heap) } }
        }
    };
    html! {
        @if run.heap_samples.seen() > 0 {
            h2 { "Heap in use, sampled over all executors" }
            (plot.draw("Heap samples", &limit.to_string(), dots))
        }
    }
}

fn collections(log: &GcLog) -> Markup {
    let limit = log.max_heap.unwrap_or(log.largest_capacity).max(Mebibytes(1));
    let heap = Plot { seconds: log.length, most: limit.0 as f64, height: 120.0 };
    let sawtooth = log.pauses.items().iter().filter_map(|pause| {
        let (x, change) = (heap.x(pause.start), pause.heap?);
        Some(format!("{x},{} {x},{} ", heap.y(change.before), heap.y(change.after)))
    });
    let pauses = Plot { seconds: log.length, most: log.longest.length, height: 70.0 };
    let bar = |pause: &Pause| {
        let (x, y) = (pauses.x(pause.start), pauses.y(pause.length));
        let width = tenths(pauses.x(pause.start + pause.length) - x).max(1.0);
        html! { rect class=(if pause.is_full { "bad" } else { "plain" }) x=(x) y=(y) width=(width) height=(tenths(pauses.y(0.0) - y)) {} }
    };
    html! {
        h2 { "Heap and GC pauses" }
        p.quiet { (log.file) ". Red pauses are full collections." }
        (heap.draw("Heap around each collection", &limit.to_string(), html! { polyline points=(sawtooth.collect::<String>()) {} }))
        (pauses.draw("GC pauses", &span(log.longest.length).to_string(), html! { @for pause in log.pauses.items().iter().chain([&log.longest]) { (bar(pause)) } }))
    }
}
