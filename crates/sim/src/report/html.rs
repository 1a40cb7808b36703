//! Reports side by side, as one page with charts that needs no script and no other file.

use std::collections::BTreeSet;

use creel_chart::{Axis, Chart, Ink, Mark, ranks};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::tables::{Table, duration, percent, tables};
use super::{Group, Report, SIZES, caveats};

const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#8a7d00", "#888"];
const LOWER: &str = "lower is better";

pub fn page(title: &str, reports: &[Report]) -> String {
    page_with(title, reports, &tables(reports))
}

/// As [`page`], ending with these tables.
pub fn page_with(title: &str, reports: &[Report], tables: &[Table]) -> String {
    page_warning(title, reports, tables, &caveats::of_skipped(reports))
}

/// As [`page_with`], opening with these warnings.
pub fn page_warning(
    title: &str,
    reports: &[Report],
    tables: &[Table],
    warnings: &[String],
) -> String {
    let queues = BTreeSet::from_iter(reports.iter().flat_map(|it| &it.by_queue).map(|it| &it.name));
    let mean_wait = |groups: &[Group], name: &str| {
        groups.iter().find(|it| it.name == name).map(|it| it.waits.mean_wait_s)
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "Replay of " (title) }
            style { (PreEscaped(include_str!("page.css"))) (PreEscaped(creel_chart::STYLE)) }
            h1 { "Replay of " (title) }
            @for warning in warnings { p.warning role="alert" { (warning) } }
            section {
                @if reports.iter().any(|it| it.skipped > 0) {
                    (figure("Jobs that never ran", LOWER, reports, |it| Some(it.skipped as f64), |it| it.to_string()))
                }
                (figure("Mean bounded slowdown", LOWER, reports, |it| Some(it.all.mean_bounded_slowdown), |it| format!("{it:.2}")))
                (figure("Longest wait", LOWER, reports, |it| Some(it.all.max_wait_s), duration))
                (figure("Utilisation", "higher is better", reports, |it| Some(it.utilization), percent))
                (figure("Held idle", LOWER, reports, |it| Some(it.held_idle), percent))
            }
            h2 { "How long jobs waited" }
            (percentiles(reports))
            @if queues.len() > 1 {
                h2 { "Mean wait by queue" }
                section { @for queue in queues { (figure(queue, LOWER, reports, |it| mean_wait(&it.by_queue, queue), duration)) } }
            }
            h2 { "Mean wait by size" }
            section {
                @for (_, size) in SIZES {
                    (figure(&format!("Jobs of {size} of the cluster"), LOWER, reports, |it| mean_wait(&it.by_size, size), duration))
                }
            }
            h2 { "All figures" }
            @for Table { header, rows } in tables {
                table {
                    tr { @for cell in header { th { (cell) } } }
                    @for row in rows { tr { @for cell in row { td { (cell) } } } }
                }
            }
        }
    };
    page.into_string()
}

fn ink(run: usize) -> Ink {
    Ink("run", COLOURS[run % COLOURS.len()])
}

/// A run that left jobs out says so wherever it is compared.
fn name(report: &Report) -> String {
    match report.skipped {
        0 => report.name.clone(),
        skipped => format!("{} ({skipped} never ran)", report.name),
    }
}

fn figure(
    title: &str,
    direction: &str,
    reports: &[Report],
    amount: impl Fn(&Report) -> Option<f64>,
    label: fn(f64) -> String,
) -> Markup {
    let names = Vec::from_iter(reports.iter().map(name));
    let row =
        |(run, report)| amount(report).map(|it| (ink(run), names[run].as_str(), it, label(it)));
    let rows = Vec::from_iter(reports.iter().enumerate().filter_map(row));
    html! { @if !rows.is_empty() { figure { figcaption { (title) " " small { (direction) } } (ranks(&rows)) } } }
}

fn percentiles(reports: &[Report]) -> Markup {
    let line = |(run, report): (usize, &Report)| {
        let waits = report.wait_percentiles_s.iter().enumerate();
        (
            ink(run),
            Mark::Line(waits.map(|(percent, &wait)| (percent as f64 / 100.0, wait)).collect()),
        )
    };
    let chart = Chart {
        name: "Wait by percentile",
        x: Axis::share(1.0),
        y: Axis::waits(reports.iter().map(|report| report.all.max_wait_s).fold(0.0, f64::max)),
        height: 240,
        marks: reports.iter().enumerate().map(line).collect(),
    };
    html! {
        figure {
            figcaption { "The wait that each share of the jobs stayed within " small { (LOWER) } }
            (chart.svg())
            @for (run, report) in reports.iter().enumerate() {
                p.key { i style={ "background:" (ink(run).1) } {} (name(report)) }
            }
        }
    }
}
