//! The web page's files. They hold no data, so they stand outside the guard: whoever has a token
//! needs them to sign in.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Redirect;
use axum::routing::get;

/// Nothing inline, nothing from elsewhere, and no frame around it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types chart";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/page/", $name), $kind, include_str!(concat!("../../page/", $name))),)*)*]
    };
}

/// With standbys, the page goes on with whichever manager leads.
pub fn routes(has_standbys: bool) -> Router {
    let policy = format!("{POLICY}; connect-src {}", if has_standbys { "*" } else { "'self'" });
    let index = ("/", "text/html; charset=utf-8", include_str!("../../page/index.html"));
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css": "theme.css" "parts.css";
        "text/javascript": "main.js" "api.js" "dom.js" "format.js" "parts.js" "chart.js" "logs.js"
            "dialogs.js" "screen.js" "views/job-actions.js" "views/job-charts.js" "views/job-output.js"
            "views/overview.js" "views/jobs.js" "views/job.js" "views/nodes.js" "views/node.js"
            "views/queues.js" "views/sign-in.js" "views/follow.js";
    };
    files.into_iter().chain([index]).fold(yarn_pages(), |routes, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "same-origin"),
            (CACHE_CONTROL, "no-cache"),
        ];
        routes.route(path, get((headers, [(CONTENT_SECURITY_POLICY, policy.clone())], text)))
    })
}

/// The pages of YARN's that other programs link to.
fn yarn_pages() -> Router {
    let job = async |Path(name): Path<String>| {
        let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        Redirect::temporary(&format!("/#/jobs/{}", if is_plain { &name } else { "" }))
    };
    let view = |path| get(Redirect::temporary(path));
    Router::new()
        .route("/cluster/app/{name}", get(job))
        .route("/cluster/apps", view("/#/jobs"))
        .route("/cluster/nodes", view("/#/nodes"))
        .route("/cluster/scheduler", view("/#/queues"))
}
