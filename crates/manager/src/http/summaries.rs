//! Routes that sum the cluster up, for the page, `creel top` and `creel usage`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::{Extension, Json};
use creel_api as api;
use creel_control::{Node, Refused};
use creel_core::NodeId;
use creel_types::JobId;
use tokio::sync::Mutex;

use super::reply::{Params, Reply};
use crate::term::Term;
use crate::views::node_state;

const RUNNING_SHOWN: usize = 30;
/// An explanation looks at every node.
const EXPLAINED: usize = 12;
const NODES_A_PAGE: usize = 100;
/// An overview is served again for this many times as long as it took, so that any number of
/// viewers cost the scheduler a bounded share of its time.
const REST_PER_WORK: u32 = 9;

/// The last overview, and until when it serves.
#[derive(Clone, Default)]
pub struct LastOverview(Arc<Mutex<Option<(api::Overview, Instant)>>>);

/// Who has the memory, who waits, why, and until when.
#[utoipa::path(get, path = "/overview", responses((status = OK, body = api::Overview)))]
pub async fn overview(
    State(term): State<Term>,
    Extension(last): Extension<LastOverview>,
) -> Reply<api::Overview> {
    let mut last = last.0.lock().await;
    let began = Instant::now();
    if let Some((overview, _)) = last.as_ref().filter(|(_, until)| began < *until) {
        return Ok(Json(overview.clone()));
    }
    let overview = survey(&term).await?;
    *last = Some((overview.clone(), Instant::now() + began.elapsed() * REST_PER_WORK));
    Ok(Json(overview))
}

async fn survey(term: &Term) -> Result<api::Overview, Refused> {
    let nodes = term.engine.call(|state, _| state.node_census()).await?;
    let counted = term.engine.call(move |state, now| {
        let jobs = state.job_census(now);
        let waiting = jobs.next_in_line(EXPLAINED, &nodes.holders);
        let troubled = jobs.troubled.iter().map(|(job, _)| job).chain(&jobs.failed_lately);
        let troubled: Vec<_> = troubled.map(|job| job.record.id).take(EXPLAINED).collect();
        let largest = jobs.largest(RUNNING_SHOWN).into_iter();
        let out_of = |total| api::Shortlist { total, first: Vec::new() };
        let overview = api::Overview {
            at_ms: now,
            memory: nodes.memory,
            millicores: nodes.cpu,
            granted_millicores: nodes.granted_cpu,
            nodes: nodes.states,
            map: nodes.map,
            running: largest.filter_map(|id| state.view_of(now, id).ok()).collect(),
            waiting: out_of(jobs.waiting.len()),
            trouble: out_of(jobs.troubled.len() + jobs.failed_lately.len()),
            jobs: jobs.states,
        };
        (overview, waiting, troubled)
    });
    let (mut overview, waiting, troubled) = counted.await?;
    overview.waiting.first = explain(term, waiting).await?;
    overview.trouble.first = explain(term, troubled).await?;
    Ok(overview)
}

/// One job a call, so that the scheduler has its turn in between.
async fn explain(term: &Term, jobs: Vec<JobId>) -> Result<Vec<api::Explained>, Refused> {
    let mut explained = Vec::new();
    for id in jobs {
        let one = term.engine.call(move |state, now| {
            let (job, why) = (state.view_of(now, id).ok()?, state.why_of(now, id).ok()?);
            Some(api::Explained { job, why })
        });
        explained.extend(one.await?);
    }
    Ok(explained)
}

/// Searches the nodes, a page at a time.
#[utoipa::path(get, path = "/overview/nodes", params(api::NodeFilter), responses((status = OK, body = api::NodePage)))]
pub async fn node_page(
    State(term): State<Term>,
    Params(filter): Params<api::NodeFilter>,
) -> Reply<api::NodePage> {
    let search = filter.search.unwrap_or_default().trim().to_lowercase();
    let page = term.engine.call(move |state, _| {
        let matches = |&(id, node): &(NodeId, &Node)| {
            let info = &node.record.info;
            let mut texts = [&info.name, &info.host, &info.rack].into_iter().chain(&info.labels);
            let is_in = |wanted| match wanted {
                "held" => state.cluster.scheduler().node(id).is_some_and(|it| !it.holds.is_empty()),
                wanted => wanted == node_state(&node.condition()),
            };
            filter.state.as_deref().is_none_or(is_in)
                && texts.any(|text| text.to_lowercase().contains(&search))
        };
        let found: Vec<_> = state.nodes_by_name().into_iter().filter(matches).collect();
        let page = found.iter().skip(filter.skip.unwrap_or(0)).take(NODES_A_PAGE);
        api::NodePage {
            total: found.len(),
            nodes: page.map(|&(id, _)| state.node_view(id)).collect(),
        }
    });
    Ok(Json(page.await?))
}

/// Memory granted, used and held idle over time, with the most granted first.
#[utoipa::path(get, path = "/usage", params(api::UsageFilter), responses((status = OK, body = Vec<api::UsageRow>)))]
pub async fn usage(
    State(term): State<Term>,
    Params(filter): Params<api::UsageFilter>,
) -> Reply<Vec<api::UsageRow>> {
    let rows = term.engine.call(move |state, now| {
        // Summed in milliseconds, or many short jobs would each round down to little.
        let mut sums = BTreeMap::<_, (u32, [u128; 3])>::new();
        for job in state.cluster.jobs() {
            let (record, meters) = (&job.record, job.meters(now));
            if record.outcome.as_ref().is_some_and(|outcome| Some(outcome.at) < filter.since_ms) {
                continue;
            }
            let key = [
                filter.by_user.then_some(record.submission.user.as_str()),
                filter.by_queue.then_some(record.queue()),
                filter.by_name.then_some(record.submission.name.as_str()),
            ];
            let live = state.cluster.scheduler().job(now, record.id);
            let held_idle_mb_s = live.map_or(meters.held_idle_mb_s, |it| it.held_idle_mb_s);
            let (jobs, [granted, used, held_idle]) = sums.entry(key).or_default();
            *jobs += 1;
            *granted += u128::from(meters.granted_mb_ms);
            *used += u128::from(meters.used_mb_ms);
            *held_idle += u128::from(held_idle_mb_s) * 1000;
        }
        let row = |(key, (jobs, mb_ms)): ([Option<&str>; 3], (u32, [u128; 3]))| {
            let [user, queue, name] = key.map(|part| part.map(String::from));
            let [granted_mb_s, used_mb_s, held_idle_mb_s] = mb_ms.map(|sum| (sum / 1000) as u64);
            api::UsageRow { user, queue, name, jobs, granted_mb_s, used_mb_s, held_idle_mb_s }
        };
        sums.into_iter().map(row).collect::<Vec<_>>()
    });
    let mut rows = rows.await?;
    rows.sort_by_key(|row| Reverse(row.granted_mb_s));
    Ok(Json(rows))
}
