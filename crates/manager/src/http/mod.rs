//! The HTTP port: its routes, and the connections that carry them.

mod charts;
mod cluster;
mod guard;
mod jobs;
mod logs;
mod nodes;
mod page;
mod reply;
mod summaries;
mod tokens;

use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use creel_control::Refused;
use creel_yarn::ipc::Peer;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use reply::Error;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::term::Term;

/// Above what the kernel lets one command line and its environment be.
const LARGEST_BODY: usize = 4 << 20;
const MOST_CONNECTIONS: usize = 32_768;
const HEADER_PATIENCE: Duration = Duration::from_secs(30);

fn native() -> OpenApiRouter<Term> {
    let routes = OpenApiRouter::new()
        .routes(routes!(cluster::describe))
        .routes(routes!(cluster::stop))
        .routes(routes!(cluster::audit))
        .routes(routes!(cluster::queues))
        .routes(routes!(cluster::reload_queues))
        .routes(routes!(jobs::list, jobs::submit))
        .routes(routes!(jobs::detail, jobs::change))
        .routes(routes!(jobs::preview))
        .routes(routes!(jobs::why))
        .routes(routes!(jobs::end))
        .routes(routes!(jobs::kill))
        .routes(routes!(logs::logs))
        .routes(routes!(nodes::list))
        .routes(routes!(nodes::detail, nodes::forget))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::resume))
        .routes(routes!(nodes::link))
        .routes(routes!(summaries::overview))
        .routes(routes!(summaries::node_page))
        .routes(routes!(summaries::usage))
        .routes(routes!(charts::chart))
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke));
    let document = OpenApi::new(Info::new("Creel", env!("CARGO_PKG_VERSION")), Paths::new());
    OpenApiRouter::with_openapi(document).nest(creel_api::PREFIX, routes)
}

static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| native().into_openapi());

/// All but the page's own files stands behind the guard.
pub fn routes(term: Term) -> Router {
    let not_found = || async {
        Error(Refused::new("not-found", "there is no such route; /api/v1/openapi.json lists them"))
    };
    Router::from(native())
        .route("/api/v1/openapi.json", get(|| async { Json(&*DOCUMENT) }))
        .fallback(not_found)
        .layer(Extension(summaries::LastOverview::default()))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(term.clone(), guard::identify))
        .with_state(term)
        .merge(page::routes())
}

/// What a manager answers between terms.
pub fn unavailable(why: &str) -> Router {
    let refused = Refused::new("unavailable", why);
    Router::new().fallback(|| async { Error(refused) })
}

/// Runs until dropped, which also closes its connections.
pub async fn serve(listener: &TcpListener, routes: Router) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener.accept().await.and_then(|(socket, remote)| {
            let peer = Peer { local: socket.local_addr()?, remote };
            socket.set_nodelay(true)?;
            while connections.try_join_next().is_some() {}
            let full = connections.len() >= MOST_CONNECTIONS;
            let routes = if full {
                unavailable(&format!("over {MOST_CONNECTIONS} connections are open"))
            } else {
                routes.clone()
            };
            let routes = TowerToHyperService::new(routes);
            let service = service_fn(move |mut request: hyper::Request<_>| {
                request.extensions_mut().insert(peer);
                routes.call(request)
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_PATIENCE).keep_alive(!full);
            connections
                .spawn(builder.serve_connection(TokioIo::new(socket), service).with_upgrades());
            Ok(())
        });
        if let Err(error) = accepted {
            tracing::warn!("cannot accept an HTTP connection: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
