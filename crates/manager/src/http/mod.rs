//! The HTTP port: its routes, and the connections that carry them.

mod charts;
mod cluster;
mod connections;
mod container_logs;
mod drivers;
mod exec;
mod guard;
mod jobs;
mod logs;
mod metrics;
mod negotiate;
mod nodes;
mod page;
mod probes;
mod proxy;
mod reply;
mod reruns;
mod rest;
mod sandbox;
mod session;
mod sizes;
mod steering;
mod submissions;
mod summaries;
mod tokens;

use std::sync::LazyLock;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONNECTION;
use axum::routing::{any, get};
use axum::{Extension, Json, Router, middleware};
pub use connections::serve;
use creel_control::Refused;
use reply::Error;
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::term::Term;

/// Above what the kernel lets one command line and its environment be.
const LARGEST_BODY: usize = 4 << 20;

fn native() -> OpenApiRouter<Term> {
    let routes = OpenApiRouter::new()
        .routes(routes!(cluster::describe))
        .routes(routes!(negotiate::security))
        .routes(routes!(session::begin))
        .routes(routes!(cluster::stop))
        .routes(routes!(cluster::audit))
        .routes(routes!(cluster::queues))
        .routes(routes!(cluster::reload_queues))
        .routes(routes!(jobs::list, submissions::submit))
        .routes(routes!(submissions::find, submissions::submit_flow))
        .routes(routes!(jobs::detail, steering::change))
        .routes(routes!(jobs::preview))
        .routes(routes!(jobs::why))
        .routes(routes!(jobs::end))
        .routes(routes!(steering::kill))
        .routes(routes!(steering::kill_all))
        .routes(routes!(steering::pause))
        .routes(routes!(steering::resume))
        .routes(routes!(reruns::rerun))
        .routes(routes!(exec::exec))
        .routes(routes!(drivers::report))
        .routes(routes!(logs::logs))
        .routes(routes!(nodes::list))
        .routes(routes!(nodes::detail, nodes::forget))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::resume))
        .routes(routes!(nodes::link))
        .routes(routes!(summaries::overview))
        .routes(routes!(summaries::node_page))
        .routes(routes!(summaries::usage))
        .routes(routes!(sizes::waste))
        .routes(routes!(sizes::list, sizes::reset))
        .routes(routes!(charts::chart))
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke));
    let document = OpenApi::new(Info::new("Creel", env!("CARGO_PKG_VERSION")), Paths::new());
    OpenApiRouter::with_openapi(document)
        .nest(creel_api::PREFIX, routes)
        .routes(routes!(metrics::metrics))
        .routes(routes!(probes::health))
        .routes(routes!(probes::readiness))
}

static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| native().into_openapi());

/// All but the page's own files, and what a pass opens, stands behind the guard.
pub fn routes(term: Term) -> Router {
    let not_found = || async {
        Error(Refused::new("not-found", "there is no such route; /api/v1/openapi.json lists them"))
    };
    let has_standbys = term.site.has_standbys;
    let routes = Router::from(native())
        .route("/api/v1/openapi.json", get(|| async { Json(&*DOCUMENT) }))
        .route("/node/containerlogs/{*path}", get(container_logs::read))
        .route("/ws/v1/node/containers/{name}/logs", get(container_logs::list))
        .route("/ws/v1/node/containers/{name}/logs/{file}", get(container_logs::read_file))
        .route("/proxy/{*path}", any(proxy::forward))
        .merge(rest::routes())
        .fallback(not_found)
        .layer(Extension(exec::Sessions::default()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(term.clone(), guard::identify))
        .route("/pass/{pass}/proxy/{*path}", any(proxy::forward_by_pass))
        .layer(middleware::from_fn(session::answer_people))
        .with_state(term)
        .merge(page::routes(has_standbys));
    if has_standbys {
        routes.layer(middleware::from_fn(session::welcome_other_pages))
    } else {
        routes
    }
}

/// What a manager answers when it cannot serve.
pub fn unavailable(why: impl Fn() -> String + Clone + Send + Sync + 'static) -> Router {
    // The connection would be cut when a term begins, perhaps under a request.
    let answer = move || ([(CONNECTION, "close")], Error(Refused::new("unavailable", why())));
    Router::new()
        .fallback(move || std::future::ready(answer()))
        .layer(middleware::from_fn(session::welcome_other_pages))
}
