//! A job's timeline, drawn as SVG. The page's style sheet finds each part by its colour here, and
//! gives it the theme's.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_api as api;
use creel_control::{Cause, Container, Refused};
use creel_types::node::MemoryKind;
use creel_types::{ContainerId, JobId, Mebibytes, Sample, Span, Time};
use plotters::prelude::*;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::reply::{Error, NamedJob, Params, bad_request};
use crate::readers::aside;
use crate::term::Term;

const HEIGHT: u32 = 190;
/// Ticks fall on round numbers of the largest unit that suits.
const TIME_UNITS: [f64; 3] = [86_400.0, 3600.0, 60.0];
const MEMORY_UNITS: [(f64, &str); 2] = [(1024.0 * 1024.0, "TB"), (1024.0, "GB")];
const TEXT: RGBColor = RGBColor(0x66, 0x66, 0x66);
const GRID: RGBColor = RGBColor(0xDD, 0xDD, 0xDD);
const GRANTED: RGBColor = RGBColor(0x99, 0xCC, 0xDD);
const USED: RGBColor = RGBColor(0x11, 0x77, 0x99);
const HEAP: RGBColor = RGBColor(0x88, 0x55, 0xCC);
const ALARM: RGBColor = RGBColor(0xCC, 0x44, 0x33);

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Granted, used, and in JVMs' heaps.
    Memory,
    /// Seconds of garbage collection in each second, summed over the containers.
    Gc,
    /// One container's use against its limit, and its heap's against that, with how it ended.
    Container,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Request {
    #[param(inline)]
    kind: Kind,
    /// In pixels.
    width: Option<u32>,
    /// For the kind `container`.
    container: Option<ContainerId>,
}

/// A chart of a job's memory or garbage collection since its first reading.
#[utoipa::path(get, path = "/jobs/{id}/chart", params(("id" = String, Path), Request),
    responses((status = OK, body = String, content_type = "image/svg+xml"), (status = "4XX", body = api::Problem)))]
pub async fn chart(
    State(term): State<Term>,
    NamedJob(id): NamedJob,
    Params(Request { kind, width, container }): Params<Request>,
) -> Result<impl IntoResponse, Error> {
    let lines = match kind {
        Kind::Memory => job_memory(&timeline(&term, id).await?),
        Kind::Gc => collections(&timeline(&term, id).await?),
        Kind::Container => {
            let wanted = container.filter(|it| it.job == id);
            let wanted = wanted.ok_or_else(|| bad_request("name one of the job's containers"))?;
            one_container(&find(&term, wanted).await?)
        }
    };
    let svg = aside(move || {
        let mut svg = String::new();
        draw(&mut svg, kind, lines, width.unwrap_or(720).clamp(240, 2400))
            .expect("drawing into a string cannot fail");
        svg
    });
    Ok(([(CONTENT_TYPE, "image/svg+xml")], svg.await?))
}

async fn timeline(term: &Term, id: JobId) -> Result<Vec<Sample>, Refused> {
    let live = term.engine.try_look(move |view| {
        view.job(id).map(|job| (!job.is_settled()).then(|| job.timeline().to_vec()))
    });
    match live.await? {
        Some(timeline) => Ok(timeline),
        None => Ok(term.readers.remains(id).await?.timeline),
    }
}

async fn find(term: &Term, id: ContainerId) -> Result<Container, Refused> {
    if let Some(found) = term.engine.look(move |view| view.cluster.container(id).cloned()).await? {
        return Ok(found);
    }
    let stored = term.readers.containers(id.job).await?.into_iter().find(|it| it.id == id);
    stored.ok_or_else(|| Refused::new("not-found", format!("there is no container {id}")))
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Area,
    Line,
    /// A level, or a way between two readings that nobody saw.
    Dashed,
    Cross,
}

/// Its points are seconds, and megabytes or a rate.
type Series = (RGBColor, Style, Vec<(f64, f64)>);

fn amounts(timeline: &[Sample], start: Time, part: fn(&Sample) -> Mebibytes) -> Vec<(f64, f64)> {
    timeline.iter().map(|it| ((it.at - start).as_seconds(), part(it).0 as f64)).collect()
}

fn job_memory(timeline: &[Sample]) -> Vec<Series> {
    let start = timeline.first().map(|it| it.at).unwrap_or_default();
    vec![
        (GRANTED, Style::Area, amounts(timeline, start, |it| it.granted)),
        (USED, Style::Area, amounts(timeline, start, |it| it.used)),
        (HEAP, Style::Area, amounts(timeline, start, |it| it.heap)),
    ]
}

fn collections(timeline: &[Sample]) -> Vec<Series> {
    let rate = |pair: &[Sample]| {
        let spent = pair[1].gc_time.saturating_sub(pair[0].gc_time);
        let rate = spent.0 as f64 / (pair[1].at - pair[0].at).0.max(1) as f64;
        [pair[0].at, pair[1].at].map(|at| ((at - timeline[0].at).as_seconds(), rate))
    };
    vec![(ALARM, Style::Area, timeline.windows(2).flat_map(rate).collect())]
}

/// Readings are seconds apart, so a container that dies of a lack of memory is never seen at the
/// limit that it hit.
fn one_container(container: &Container) -> Vec<Series> {
    let (timeline, end) = (container.timeline(), container.end.as_deref());
    let (start, limit) =
        (container.started.unwrap_or(container.granted), container.resources.memory);
    let last = end.map(|end| end.at).or(timeline.last().map(|it| it.at)).unwrap_or(start);
    let last = (last - start).as_seconds().max(0.1);
    let level = |height: Mebibytes| vec![(0.0, height.0 as f64), (last, height.0 as f64)];
    let jvm = container.usage.as_ref().and_then(|usage| usage.jvm.clone()).unwrap_or_default();
    let (used, heap) =
        (amounts(timeline, start, |it| it.used), amounts(timeline, start, |it| it.heap));
    let (colour, seen, death) = match end.map(|end| end.cause) {
        Some(Cause::OutOfMemory { kind: MemoryKind::Heap, .. })
            if jvm.max_heap > Mebibytes::ZERO =>
        {
            (HEAP, &heap, Some(jvm.max_heap))
        }
        Some(Cause::OutOfMemory { kind: MemoryKind::Overhead, .. }) => (USED, &used, Some(limit)),
        _ => (USED, &used, None),
    };
    let from = seen.last().copied().unwrap_or_default();
    let ending = match death {
        Some(height) => (colour, Style::Dashed, vec![from, (last, height.0 as f64)]),
        None => (USED, Style::Dashed, level(container.peak_memory())),
    };
    let height = death.or(timeline.last().map(|it| it.used)).unwrap_or(container.peak_memory());
    let cross = Vec::from_iter(container.has_failed().then_some((last, height.0 as f64)));
    vec![
        (USED, Style::Area, used),
        (HEAP, Style::Area, heap),
        (HEAP, Style::Line, level(jvm.max_heap)),
        (ALARM, Style::Line, level(limit)),
        ending,
        (ALARM, Style::Cross, cross),
    ]
}

fn draw(svg: &mut String, kind: Kind, mut series: Vec<Series>, width: u32) -> anyhow::Result<()> {
    series
        .retain(|(_, style, points)| *style == Style::Cross || points.iter().any(|it| it.1 > 0.0));
    let points = series.iter().flat_map(|(.., points)| points);
    let (end, most) = points.fold((5.0, 0.1), |(end, most), &(x, y)| (x.max(end), y.max(most)));
    let across = TIME_UNITS.into_iter().find(|unit| end >= 3.0 * unit).unwrap_or(1.0);
    let (up, up_name) =
        MEMORY_UNITS.into_iter().find(|&(unit, _)| most >= unit).unwrap_or((1.0, "MB"));
    let area = SVGBackend::with_string(svg, (width, HEIGHT)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(8)
        .margin_right(22)
        .x_label_area_size(24)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..end / across, 0.0..most * 1.08 / up)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GRID)
        .label_style(("sans-serif", 14).into_font().color(&TEXT))
        .x_labels((width as usize / 80).min(end as usize + 1))
        .y_labels(6)
        .x_label_formatter(&|x| Span((x * across * 1000.0).round() as u64).to_string())
        .y_label_formatter(&|y| match kind {
            Kind::Gc => format!("{:.0}%", y * up * 100.0),
            _ => format!("{} {up_name}", (y * 100.0).round() / 100.0),
        })
        .draw()?;
    for (colour, style, points) in series {
        let (scaled, pen) =
            (points.into_iter().map(|(x, y)| (x / across, y / up)), colour.stroke_width(2));
        match style {
            Style::Area => {
                chart.draw_series(AreaSeries::new(scaled, 0.0, colour.mix(0.25)).border_style(pen))
            }
            Style::Line => chart.draw_series(LineSeries::new(scaled, pen)),
            Style::Dashed => chart.draw_series(DashedLineSeries::new(scaled, 5, 4, pen)),
            Style::Cross => {
                chart.draw_series(scaled.map(|at| Cross::new(at, 6, colour.stroke_width(3))))
            }
        }?;
    }
    Ok(area.present()?)
}
