//! A job's memory and garbage collection as charts. The page gives each ink its theme's colour.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_api as api;
use creel_chart::{Axis, Chart, Ink, Mark, Point};
use creel_control::{Cause, Container, Refused};
use creel_types::node::MemoryKind;
use creel_types::{ContainerId, JobId, Mebibytes, Sample, Time};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::reply::{Error, NamedJob, Params, bad_request};
use crate::readers::aside;
use crate::term::Term;

const HEIGHT: u32 = 158;
const SHORTEST_SECONDS: f64 = 5.0;
const GRANTED: Ink = Ink("ink-granted", "#99ccdd");
const USED: Ink = Ink("ink-used", "#117799");
const HEAP: Ink = Ink("ink-heap", "#8855cc");
const ALARM: Ink = Ink("ink-alarm", "#cc4433");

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
    let svg = aside(move || draw(kind, lines).image(width.unwrap_or(720).clamp(240, 2400)));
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

/// How it is drawn, and its points: seconds, and megabytes or a rate.
type Series = (Ink, fn(Vec<Point>) -> Mark, Vec<Point>);

fn amounts(timeline: &[Sample], start: Time, part: fn(&Sample) -> Mebibytes) -> Vec<Point> {
    timeline.iter().map(|it| ((it.at - start).as_seconds(), part(it).0 as f64)).collect()
}

fn job_memory(timeline: &[Sample]) -> Vec<Series> {
    let start = timeline.first().map(|it| it.at).unwrap_or_default();
    vec![
        (GRANTED, Mark::Area, amounts(timeline, start, |it| it.granted)),
        (USED, Mark::Area, amounts(timeline, start, |it| it.used)),
        (HEAP, Mark::Area, amounts(timeline, start, |it| it.heap)),
    ]
}

fn collections(timeline: &[Sample]) -> Vec<Series> {
    let rate = |pair: &[Sample]| {
        let spent = pair[1].gc_time.saturating_sub(pair[0].gc_time);
        let rate = spent.0 as f64 / (pair[1].at - pair[0].at).0.max(1) as f64;
        [pair[0].at, pair[1].at].map(|at| ((at - timeline[0].at).as_seconds(), rate))
    };
    vec![(ALARM, Mark::Area, timeline.windows(2).flat_map(rate).collect())]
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
    let ending: Series = match death {
        Some(height) => (colour, Mark::Dashed, vec![from, (last, height.0 as f64)]),
        None => (USED, Mark::Dashed, level(container.peak_memory())),
    };
    let height = death.or(timeline.last().map(|it| it.used)).unwrap_or(container.peak_memory());
    let cross = Vec::from_iter(container.has_failed().then_some((last, height.0.max(1) as f64)));
    vec![
        (USED, Mark::Area, used),
        (HEAP, Mark::Area, heap),
        (HEAP, Mark::Line, level(jvm.max_heap)),
        (ALARM, Mark::Line, level(limit)),
        ending,
        (ALARM, |points| Mark::Cross(points[0]), cross),
    ]
}

fn draw(kind: Kind, mut series: Vec<Series>) -> Chart<'static> {
    series.retain(|(.., points)| points.iter().any(|it| it.1 > 0.0));
    let points = series.iter().flat_map(|(.., points)| points);
    let (end, most) =
        points.fold((SHORTEST_SECONDS, 0.1), |(end, most), &(x, y)| (x.max(end), y.max(most)));
    let (name, y) = match kind {
        Kind::Gc => ("Garbage collection over time", Axis::share(most * 1.08)),
        Kind::Memory => ("The job's memory over time", Axis::megabytes(most * 1.08)),
        Kind::Container => {
            ("One container's memory against its limit", Axis::megabytes(most * 1.08))
        }
    };
    let marks = series.into_iter().map(|(ink, mark, points)| (ink, mark(points))).collect();
    Chart { name, x: Axis::seconds(end), y, height: HEIGHT, marks }
}
