//! Routes about nodes, and the one through which an agent joins.

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use creel_api as api;
use creel_api::link::extended;
use creel_control::Refused;
use creel_core::NodeId;
use creel_types::Time;
use hyper_util::rt::TokioIo;

use super::exec::Sessions;
use super::guard::Admin;
use super::reply::{Body, Encoded, Params, Reply, bad_request, report};
use crate::site::access::Caller;
use crate::term::Term;
use crate::views::{View, nodes};
use crate::{agents, engine};

fn find(view: View, name: &str) -> Result<NodeId, Refused> {
    view.cluster.find_node(name).ok_or_else(|| {
        Refused::new("not-found", format!("there is no node {name}; `creel nodes` lists them"))
    })
}

async fn with_node<T: Send + 'static>(
    term: Term,
    name: String,
    task: impl FnOnce(&mut engine::State, Time, NodeId) -> Result<T, Refused> + Send + 'static,
) -> Reply<T> {
    let done = term.engine.try_call(move |state, now| {
        let node = find(state.view(now), &name)?;
        task(state, now, node)
    });
    Ok(Json(done.await?))
}

/// Every known node, by name.
#[utoipa::path(get, path = "/nodes", operation_id = "list_nodes", responses((status = OK, body = Vec<api::Node>)))]
pub async fn list(State(term): State<Term>) -> Encoded {
    let nodes = report(&term, |view| {
        let mut nodes: Vec<_> = view.cluster.nodes().map(|(id, _)| view.node_view(id)).collect();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(nodes)
    });
    Ok(nodes.await?)
}

/// A node with its containers.
#[utoipa::path(get, path = "/nodes/{name}", operation_id = "node_detail", params(("name" = String, Path)), responses((status = OK, body = nodes::NodeDetail), (status = "4XX", body = api::Problem)))]
pub async fn detail(State(term): State<Term>, Path(name): Path<String>) -> Encoded {
    Ok(report(&term, move |view| Ok(nodes::detail(view, find(view, &name)?))).await?)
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
        Ok(state.view(now).node_view(node))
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
        Ok(state.view(now).node_view(node))
    })
    .await
}

/// Forgets a node that is gone for good.
#[utoipa::path(delete, path = "/nodes/{name}", params(("name" = String, Path)), responses((status = OK), (status = "4XX", body = api::Problem)))]
pub async fn forget(State(term): State<Term>, _: Admin, Path(name): Path<String>) -> Reply<()> {
    with_node(term, name, |state, now, node| state.cluster.forget_node(now, node)).await
}

#[derive(serde::Deserialize)]
pub struct Callback {
    /// Set when the agent calls for a session of `creel exec`, and not to join.
    session: Option<u64>,
}

/// Upgrades to an agent's link. It takes an agent or admin token.
#[utoipa::path(get, path = "/link", responses((status = SWITCHING_PROTOCOLS), (status = "4XX", body = api::Problem)))]
pub async fn link(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Extension(sessions): Extension<Sessions>,
    Params(Callback { session }): Params<Callback>,
    request: Request,
) -> Encoded {
    if let Some(session) = session {
        return sessions.answer(session, request);
    }
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != api::link::PROTOCOL) {
        return Err(bad_request("this route is for `creel agent`"));
    }
    let is_extended = request.headers().contains_key(extended::HEADER);
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            agents::serve(term, caller, TokioIo::new(upgraded), is_extended).await;
        }
    });
    let switch = [(CONNECTION, "upgrade"), (UPGRADE, api::link::PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, switch, [(extended::HEADER, extended::REVISION)])
        .into_response())
}
