//! What a browser needs beyond its token: a cookie for plain links, and the way to the next leader.
//!
//! The cookie opens jobs' pages and logs and nothing else, since a browser sends it to every port of
//! this host, a job's among them.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::*;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use utoipa::ToSchema;

use super::guard::Connection;
use super::reply::{Encoded, Error};
use crate::site::Site;
use crate::site::access::Caller;
use crate::site::passes::{self, Scope};
use crate::term::Term;

const LINKS: [&str; 3] = ["/proxy/", "/pass/", "/node/containerlogs/"];

#[derive(Serialize, ToSchema)]
pub struct Session {
    /// A cookie that scripts can delete, and without which the session's own does not count. So
    /// signing out needs no manager.
    switch: String,
    /// The addresses of the managers that lead or stand by.
    managers: Vec<String>,
}

fn cookie_names(site: &Site) -> (String, String) {
    (format!("creel_session_{}", site.id.0), format!("creel_signed_in_{}", site.id.0))
}

/// Sets the cookies with which a browser follows links to jobs' pages and logs, for twelve hours.
#[utoipa::path(post, path = "/session", responses((status = OK, body = Session)))]
pub async fn begin(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Extension(connection): Extension<Arc<Connection>>,
    headers: HeaderMap,
) -> Encoded {
    let managers = term.readers.stored(|store| store.managers()).await?;
    let session = Session { switch: cookie_names(&term.site).1, managers };
    Ok((cookies(&term.site, &caller, &connection, &headers), Json(session)).into_response())
}

/// None for a caller who showed nothing, and so needs nothing.
pub fn cookies(
    site: &Site,
    caller: &Caller,
    connection: &Connection,
    headers: &HeaderMap,
) -> Option<AppendHeaders<[(HeaderName, String); 2]>> {
    headers.get(AUTHORIZATION)?;
    let ((name, switch), pass) = (cookie_names(site), passes::issue(site, caller, Scope::Links));
    let terms = format!("Path=/; SameSite=Lax{}", if connection.has_tls { "; Secure" } else { "" });
    let cookies = [format!("{name}={pass}; HttpOnly; {terms}"), format!("{switch}=1; {terms}")];
    Some(AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie))))
}

fn is_link(uri: &Uri) -> bool {
    LINKS.iter().any(|start| uri.path().starts_with(start))
}

pub fn holder(site: &Site, uri: &Uri, headers: &HeaderMap) -> Option<Caller> {
    let cookies = headers.get(COOKIE).filter(|_| is_link(uri))?.to_str().ok()?;
    let value = |name: String| {
        cookies.split(';').find_map(|it| it.trim().strip_prefix(&name)?.strip_prefix('='))
    };
    let (name, switch) = cookie_names(site);
    passes::holder(site, value(switch).and(value(name))?, Scope::Links)
}

/// Whether a browser is about to show the answer as a page.
pub fn is_visit(method: &Method, headers: &HeaderMap) -> bool {
    method == Method::GET
        && headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"))
}

/// A job's sandboxed page counts as another site.
pub fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|it| it == "cross-site" || it == "same-site")
}

/// A person who follows a link is asked to sign in, or told in words why not.
pub async fn answer_people(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let is_person = is_link(&uri) && is_visit(request.method(), request.headers());
    let mut response = next.run(request).await;
    let Some(refusal) = response.extensions_mut().remove::<Error>().filter(|_| is_person) else {
        return response;
    };
    let link = uri.path_and_query().map_or("/", |it| it.as_str());
    let sign_in = format!("/#/follow?link={}", utf8_percent_encode(link, NON_ALPHANUMERIC));
    match response.status() {
        // A browser with a Kerberos ticket answers the challenge, and any other goes on.
        StatusCode::UNAUTHORIZED if response.headers().contains_key(WWW_AUTHENTICATE) => {
            let challenge =
                [(WWW_AUTHENTICATE, "Negotiate".into()), (REFRESH, format!("0; url={sign_in}"))];
            (response.status(), challenge, refusal.0.message).into_response()
        }
        StatusCode::UNAUTHORIZED => Redirect::to(&sign_in).into_response(),
        status => {
            (status, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], refusal.0.message).into_response()
        }
    }
}

/// Lets a page that another manager served call this one. Only its token counts, which a browser
/// never adds by itself.
pub async fn welcome_other_pages(mut request: Request, next: Next) -> Response {
    let headers = request.headers();
    let has_token =
        headers.get(AUTHORIZATION).is_some_and(|it| it.as_bytes().starts_with(b"Bearer "));
    let is_question =
        request.method() == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
    if !headers.contains_key(ORIGIN)
        || !(has_token || is_question)
        || !request.uri().path().starts_with(creel_api::PREFIX)
    {
        return next.run(request).await;
    }
    request.extensions_mut().insert(ShowsToken);
    let allowed = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PATCH"),
        (ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type"),
        (ACCESS_CONTROL_EXPOSE_HEADERS, "date"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    let answer = if is_question { Response::default() } else { next.run(request).await };
    (allowed, answer).into_response()
}

/// Marks a request whose origin does not matter.
#[derive(Clone, Copy)]
pub struct ShowsToken;
