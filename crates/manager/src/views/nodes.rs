//! What the page's routes tell of nodes, beyond the API's plain node. Each also reads as the plain type.

use creel_api::{self as api, JobLabel};
use creel_core::NodeId;
use creel_types::Time;
use serde::Serialize;
use utoipa::ToSchema;

use super::View;
use super::overview::label;

const MOST_LOSSES: usize = 50;

#[derive(Serialize, ToSchema)]
pub struct ListedNode {
    #[serde(flatten)]
    node: api::Node,
    /// A drain stands, whatever its state.
    draining: bool,
    drain_deadline_ms: Option<Time>,
}

#[derive(Serialize, ToSchema)]
pub struct NodePage {
    pub total: usize,
    pub nodes: Vec<ListedNode>,
}

#[derive(Serialize, ToSchema)]
pub struct NodeDetail {
    #[serde(flatten)]
    node: ListedNode,
    running_containers: Vec<api::SizedContainer>,
    /// The newest jobs that lost containers when it was given up.
    lost_jobs: Vec<JobLabel>,
}

pub fn listed(view: View, id: NodeId) -> ListedNode {
    let record = &view.cluster.node(id).record;
    let drain_deadline_ms = record.drain_deadline.map(|at| view.wall(at));
    ListedNode { node: view.node_view(id), draining: record.draining, drain_deadline_ms }
}

pub fn detail(view: View, id: NodeId) -> NodeDetail {
    let node = view.cluster.node(id);
    let containers = node.containers().filter_map(|id| view.cluster.container(id));
    let losers = view
        .cluster
        .jobs()
        .rev()
        .filter(|job| job.record.lost_nodes().contains(&node.record.info.name));
    NodeDetail {
        node: listed(view, id),
        running_containers: containers.map(|it| super::sizing::container(view, it)).collect(),
        lost_jobs: losers.filter_map(|job| label(view, job.record.id)).take(MOST_LOSSES).collect(),
    }
}
