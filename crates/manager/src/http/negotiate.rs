//! Kerberos over HTTP (SPNEGO, RFC 4559), and the route that tells clients how to set Hadoop up.

use axum::Json;
use axum::extract::State;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, HeaderValue};
use base64::prelude::{BASE64_STANDARD, Engine};
use creel_api::{PRINCIPAL_HEADER, Security};
use creel_control::Refused;
use creel_kerberos::{Accepted, Context};
use creel_yarn::ipc::Protections;

use super::reply::Reply;
use crate::site::Site;
use crate::site::access::Caller;
use crate::term::Term;

const SCHEME: &str = "Negotiate";

/// The ticket in an `Authorization` header, if that is what it has.
pub fn ticket_in(authorization: &str) -> Option<&str> {
    let (scheme, ticket) = authorization.split_once(' ').unwrap_or((authorization, ""));
    scheme.eq_ignore_ascii_case(SCHEME).then_some(ticket.trim())
}

/// Leaves the manager's own proof in `reply`.
pub fn sign_in(
    site: &Site,
    ticket: &str,
    is_joining: bool,
    reply: &mut HeaderMap,
) -> Result<Caller, Refused> {
    let refused = |why: String| Refused::new("unauthenticated", why);
    let kerberos = site.kerberos.as_ref().ok_or_else(|| {
        refused("this manager takes no Kerberos, since it has no --keytab; use a token".into())
    })?;
    let ticket = BASE64_STANDARD.decode(ticket);
    let ticket = ticket.map_err(|_| refused("the Negotiate header is not base64".into()))?;
    let Accepted { caller, proof, .. } =
        Context::accept(&kerberos.keytab, &ticket).map_err(|error| refused(error.to_string()))?;
    let header = HeaderValue::try_from(format!("{SCHEME} {}", BASE64_STANDARD.encode(&proof)));
    reply.extend(header.ok().filter(|_| !proof.is_empty()).map(|it| (WWW_AUTHENTICATE, it)));
    match kerberos.node(&caller).filter(|_| is_joining) {
        Some(node) => Ok(node),
        None => kerberos.caller(&caller),
    }
}

/// Asks a caller that has shown nothing for a ticket.
pub fn challenge(site: &Site, reply: &mut HeaderMap) {
    if let Some(kerberos) = &site.kerberos {
        reply.insert(WWW_AUTHENTICATE, HeaderValue::from_static(SCHEME));
        let principal = HeaderValue::try_from(kerberos.web_principal().to_string());
        principal.map(|it| reply.insert(PRINCIPAL_HEADER, it)).ok();
    }
}

/// What YARN's clients have to be set up with.
#[utoipa::path(get, path = "/security", responses((status = OK, body = Security)))]
pub async fn security(State(term): State<Term>) -> Reply<Security> {
    let (site, mut security) = (&term.site, Security::default());
    security.principal = site.kerberos.as_ref().map(|it| it.principal.to_string());
    let protections = Some(site.rpc_security.protections).filter(|it| *it != Protections::ANY);
    security.rpc_protection = protections.map(|it| it.to_string());
    Ok(Json(security))
}
