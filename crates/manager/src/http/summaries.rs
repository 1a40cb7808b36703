//! Routes that sum the cluster up, for the page, `creel top` and `creel usage`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::extract::State;
use creel_api as api;
use creel_control::{Node, NodeCondition};
use creel_core::NodeId;

use super::reply::{Encoded, Params, report};
use crate::site::access::Viewer;
use crate::term::Term;
use crate::views::nodes::{self, NodePage};
use crate::views::overview::nodes_by_name;
use crate::views::{self, node_state};

const NODES_A_PAGE: usize = 100;

/// Who has the memory, who waits, why, and until when.
#[utoipa::path(get, path = "/overview", responses((status = OK, body = api::Overview)))]
pub async fn overview(State(term): State<Term>, viewer: Viewer) -> Encoded {
    Ok(report(&term, move |view| Ok(views::overview::overview(view, &viewer))).await?)
}

/// Searches the nodes, a page at a time.
#[utoipa::path(get, path = "/overview/nodes", params(api::NodeFilter), responses((status = OK, body = NodePage)))]
pub async fn node_page(
    State(term): State<Term>,
    Params(filter): Params<api::NodeFilter>,
) -> Encoded {
    let search = filter.search.unwrap_or_default().trim().to_lowercase();
    let page = report(&term, move |view| {
        let matches = |&(id, node): &(NodeId, &Node)| {
            let info = &node.record.info;
            let texts = [&info.name, &info.host, &info.rack].into_iter().chain(&info.labels);
            let is_in = |wanted| match wanted {
                "held" => view.cluster.scheduler().node(id).is_some_and(|it| !it.holds.is_empty()),
                "draining"
                    if node.record.draining && node.condition() != NodeCondition::Drained =>
                {
                    true
                }
                wanted => wanted == node_state(&node.condition()),
            };
            filter.state.as_deref().is_none_or(is_in)
                && search
                    .split_whitespace()
                    .all(|word| texts.clone().any(|text| text.to_lowercase().contains(word)))
        };
        let found: Vec<_> = nodes_by_name(view).into_iter().filter(matches).collect();
        let page = found.iter().skip(filter.skip.unwrap_or(0)).take(NODES_A_PAGE);
        Ok(NodePage {
            total: found.len(),
            nodes: page.map(|&(id, _)| nodes::listed(view, id)).collect(),
        })
    });
    Ok(page.await?)
}

/// Memory granted, used and held idle over time, with the most granted first.
#[utoipa::path(get, path = "/usage", params(api::UsageFilter), responses((status = OK, body = Vec<api::UsageRow>)))]
pub async fn usage(State(term): State<Term>, Params(filter): Params<api::UsageFilter>) -> Encoded {
    let rows = report(&term, move |view| {
        // Summed in milliseconds, or many short jobs would each round down to little.
        let mut sums = BTreeMap::<_, (u32, [u128; 3])>::new();
        for job in view.cluster.jobs() {
            let (record, meters) = (&job.record, job.meters(view.now));
            if record
                .outcome
                .as_ref()
                .is_some_and(|outcome| Some(view.wall(outcome.at)) < filter.since_ms)
            {
                continue;
            }
            let key = [
                filter.by_user.then_some(record.submission.user.as_str()),
                filter.by_queue.then_some(record.queue()),
                filter.by_name.then_some(record.submission.name.as_str()),
            ];
            let live = view.cluster.scheduler().job(view.now, record.id);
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
        let mut rows: Vec<_> = sums.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.granted_mb_s));
        Ok(rows)
    });
    Ok(rows.await?)
}
