//! Settles who is calling before any route runs.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::Extension;
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, VIA};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use creel_api::TokenRole;
use creel_control::Refused;
use creel_yarn::ipc::Peer;

use super::reply::{Error, bad_request};
use super::{negotiate, session};
use crate::site::access::Caller;
use crate::term::Term;

const LINK_ROUTE: &str = "/api/v1/link";

/// Its owner cannot change, so the kernel is asked only once.
pub struct Connection {
    peer: Peer,
    pub has_tls: bool,
    owner: OnceLock<Caller>,
}

impl Connection {
    pub fn new(peer: Peer, has_tls: bool) -> Arc<Self> {
        Arc::new(Self { peer, has_tls, owner: OnceLock::new() })
    }

    fn owner(&self, term: &Term) -> Result<Caller, Refused> {
        if let Some(owner) = self.owner.get() {
            return Ok(owner.clone());
        }
        let owner = term.site.access.tokenless(self.peer)?;
        Ok(self.owner.get_or_init(|| owner).clone())
    }
}

/// Leaves the [`Caller`] in the request's extensions.
pub async fn identify(
    State(term): State<Term>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let mut added = HeaderMap::new();
    let (head, body) = request.into_parts();
    let caller = caller_of(&term, &connection, &head, &mut added).await;
    let mut request = Request::from_parts(head, body);
    let mut response = match caller {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().extend(added);
    response
}

/// Kerberos has headers to add to the `reply`, whichever that is.
pub async fn caller_of(
    term: &Term,
    connection: &Connection,
    Parts { method, uri, headers, extensions, .. }: &Parts,
    reply: &mut HeaderMap,
) -> Result<Caller, Error> {
    let is_joining = uri.path() == LINK_ROUTE;
    let host = text(headers, HOST).unwrap_or_default();
    // A browser on the owner's machine has the owner's sockets, whichever site's page it runs.
    let is_foreign = match text(headers, ORIGIN) {
        Some(origin) => origin.split_once("://").is_none_or(|(_, origin)| origin != host),
        None => session::is_from_elsewhere(headers) && !session::is_visit(method, headers),
    };
    if is_foreign && extensions.get::<session::ShowsToken>().is_none() {
        return Err(Refused::new(
            "foreign-origin",
            "pages from another origin may not call this manager",
        )
        .into());
    }
    if text(headers, VIA) == Some(super::proxy::VIA_CREEL) {
        return Err(Refused::new("forbidden", "a job's page cannot be the manager itself").into());
    }
    let caller = match text(headers, AUTHORIZATION) {
        Some(authorization) => match negotiate::ticket_in(authorization) {
            Some(ticket) => negotiate::sign_in(&term.site, ticket, is_joining, reply)?,
            None => (term.site.access)
                .bearer(authorization.split_once(' ').map_or("", |(_, secret)| secret))?,
        },
        None if let Some(caller) = session::holder(&term.site, uri, headers) => caller,
        None => {
            let owner = connection.owner(term).map_err(|refused| {
                negotiate::challenge(&term.site, reply);
                term.site.advise_stranger(refused)
            })?;
            // A site can point its own name at loopback, and is then no other origin.
            if !names_loopback(host) {
                return Err(Refused::new(
                    "foreign-origin",
                    "without a token, call the manager localhost or 127.0.0.1",
                )
                .into());
            }
            owner
        }
    };
    let caller = match acting_for(uri)? {
        Some(user) => term.site.access.act_for(caller, &user, connection.peer.remote.ip()).await?,
        None => caller,
    };
    match (caller.role, is_joining) {
        (TokenRole::Agent, false) => {
            return Err(Refused::new(
                "forbidden",
                "an agent token only joins a node; use a user token",
            )
            .into());
        }
        (TokenRole::User, true) => {
            return Err(Refused::new(
                "forbidden",
                "a node joins with an agent token from `creel token create`, or as a principal in \
                 `creel manager --node-principal`",
            )
            .into());
        }
        _ => {}
    }
    term.site.access.admit(&caller)?;
    Ok(caller)
}

/// The user in Hadoop's `doAs` parameter, whose letter case is free.
fn acting_for(uri: &Uri) -> Result<Option<String>, Error> {
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
        .map_err(|rejection| bad_request(rejection.body_text()))?;
    Ok(pairs.into_iter().find(|(name, _)| name.eq_ignore_ascii_case("doAs")).map(|(_, user)| user))
}

/// A header that is not text counts as present and empty.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// A route that takes this is for administrators only.
pub struct Admin;

impl FromRequestParts<Term> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Term) -> Result<Self, Error> {
        match parts.extensions.get::<Caller>().is_some_and(Caller::is_admin) {
            true => Ok(Self),
            false => Err(Refused::new(
                "forbidden",
                "only an administrator may do that; use an admin token",
            )
            .into()),
        }
    }
}
