//! Routes for Prometheus, load balancers and deployment scripts.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_api::Problem;
use creel_control::{NodeCondition, Refused};
use prometheus::{TEXT_FORMAT, TextEncoder};

use super::reply::Error;
use crate::monitor::metrics::gather;
use crate::term::Term;

/// Metrics in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub async fn metrics(State(term): State<Term>) -> Result<impl IntoResponse, Error> {
    let families = term.engine.call(|state, now| gather(state, now)).await?;
    let text = TextEncoder.encode_to_string(&families).expect("no gathered family is empty");
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}

/// This manager leads, its scheduler answers, and all that it has decided is stored.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String), (status = "5XX", body = Problem)))]
pub async fn health(State(term): State<Term>) -> Result<&'static str, Error> {
    Ok(term.engine.call(|_, _| "ok\n").await?)
}

/// It is healthy, and at least one node takes work.
#[utoipa::path(get, path = "/readyz", responses((status = OK, body = String), (status = "5XX", body = Problem)))]
pub async fn readiness(State(term): State<Term>) -> Result<&'static str, Error> {
    let ready = term.engine.call(|state, _| {
        state.cluster.nodes().any(|(_, node)| node.condition() == NodeCondition::Ready)
    });
    let no_node = || Refused::new("unavailable", "no node takes work; see `creel nodes`").into();
    ready.await?.then_some("ok\n").ok_or_else(no_node)
}
