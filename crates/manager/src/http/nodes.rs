//! Routes about nodes, and the one through which an agent joins.

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use creel_api as api;
use creel_control::Refused;
use creel_core::NodeId;
use creel_types::Time;
use hyper_util::rt::TokioIo;

use super::guard::Admin;
use super::reply::{Body, Error, Reply, bad_request};
use crate::access::Caller;
use crate::term::Term;
use crate::{links, state, views};

async fn with_node<T: Send + 'static>(
    term: Term,
    name: String,
    task: impl FnOnce(&mut state::State, Time, NodeId) -> Result<T, Refused> + Send + 'static,
) -> Reply<T> {
    let done = term.engine.try_call(move |state, now| {
        let unknown = || {
            Refused::new("not-found", format!("there is no node {name}; `creel nodes` lists them"))
        };
        let node = state.cluster.find_node(&name).ok_or_else(unknown)?;
        task(state, now, node)
    });
    Ok(Json(done.await?))
}

/// Every known node, by name.
#[utoipa::path(get, path = "/nodes", operation_id = "list_nodes", responses((status = OK, body = Vec<api::Node>)))]
pub async fn list(State(term): State<Term>) -> Reply<Vec<api::Node>> {
    let mut nodes: Vec<_> = term
        .engine
        .call(|state, _| state.cluster.nodes().map(|(id, _)| state.node_view(id)).collect())
        .await?;
    nodes.sort_by(|a: &api::Node, b| a.name.cmp(&b.name));
    Ok(Json(nodes))
}

/// A node with its containers.
#[utoipa::path(get, path = "/nodes/{name}", operation_id = "node_detail", params(("name" = String, Path)), responses((status = OK, body = api::NodeDetail), (status = "4XX", body = api::Problem)))]
pub async fn detail(State(term): State<Term>, Path(name): Path<String>) -> Reply<api::NodeDetail> {
    with_node(term, name, |state, _, node| {
        let containers =
            state.cluster.node(node).containers().filter_map(|id| state.cluster.container(id));
        Ok(api::NodeDetail {
            node: state.node_view(node),
            running_containers: containers.map(views::container).collect(),
        })
    })
    .await
}

/// Gives a node no new work.
#[utoipa::path(post, path = "/nodes/{name}/drain", params(("name" = String, Path)), request_body = api::Drain, responses((status = OK, body = api::Node), (status = "4XX", body = api::Problem)))]
pub async fn drain(
    State(term): State<Term>,
    _: Admin,
    Path(name): Path<String>,
    Body(drain): Body<api::Drain>,
) -> Reply<api::Node> {
    with_node(term, name, move |state, now, node| {
        state.cluster.drain(now, node, drain.deadline_ms);
        Ok(state.node_view(node))
    })
    .await
}

/// Lets a node that was drained or set aside take work again.
#[utoipa::path(post, path = "/nodes/{name}/resume", params(("name" = String, Path)), responses((status = OK, body = api::Node), (status = "4XX", body = api::Problem)))]
pub async fn resume(
    State(term): State<Term>,
    _: Admin,
    Path(name): Path<String>,
) -> Reply<api::Node> {
    with_node(term, name, |state, now, node| {
        state.cluster.resume(now, node);
        Ok(state.node_view(node))
    })
    .await
}

/// Forgets a node that is gone for good.
#[utoipa::path(delete, path = "/nodes/{name}", params(("name" = String, Path)), responses((status = OK), (status = "4XX", body = api::Problem)))]
pub async fn forget(State(term): State<Term>, _: Admin, Path(name): Path<String>) -> Reply<()> {
    with_node(term, name, |state, now, node| state.cluster.forget_node(now, node)).await
}

/// Upgrades to an agent's link. It takes an agent or admin token.
#[utoipa::path(get, path = "/link", responses((status = SWITCHING_PROTOCOLS), (status = "4XX", body = api::Problem)))]
pub async fn link(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<impl IntoResponse, Error> {
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != api::link::PROTOCOL) {
        return Err(bad_request("this route is for `creel agent`"));
    }
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            links::serve(term, caller, TokioIo::new(upgraded)).await;
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, api::link::PROTOCOL)]))
}
