//! `/proxy/<application>/…`: a job's own web page, fetched from the address that its master gave.
//! Once the master has left, that is its history server's, and the browser is sent there.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::*;
use axum::http::request::Parts;
use axum::http::{Method, Request, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use creel_control::{Outcome, Refused, Role};
use creel_types::JobId;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::guard::{Connection, caller_of};
use super::reply::Encoded;
use super::sandbox;
use super::session::{self, is_from_elsewhere, is_visit};
use crate::site::access::Caller;
use crate::site::passes::{self, Scope};
use crate::term::Term;

/// Marks what we forward. It leaves from the owner's socket, so no manager may take it as theirs.
pub const VIA_CREEL: &str = "1.1 creel";
const PATIENCE: Duration = Duration::from_secs(60);
/// No credentials go to the job, and no cookies come back. Pages come unpacked, to be adapted.
const TO_JOB: [HeaderName; 4] = [ACCEPT, ACCEPT_LANGUAGE, CONTENT_TYPE, USER_AGENT];
const FROM_JOB: [HeaderName; 5] =
    [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_DISPOSITION, CACHE_CONTROL];

struct Page {
    url: Uri,
    owner: String,
    /// The host of the master's node. An unmanaged master has none.
    node: Option<String>,
}

/// Parts `<application>/…` into the job, its own prefix, and the rest.
fn parse<'a>(term: &Term, asked: &'a str) -> Result<(JobId, String, &'a str), Refused> {
    let (name, rest) = asked.split_at(asked.find(['/', '?']).unwrap_or(asked.len()));
    let id = term.site.parse_job(name)?;
    Ok((id, format!("/proxy/{}", term.site.id.application_name(id)), rest))
}

fn whole_path(head: &Parts) -> &str {
    head.uri.path_and_query().map_or("", |it| it.as_str())
}

pub async fn forward(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Extension(connection): Extension<Arc<Connection>>,
    head: Parts,
    body: Bytes,
) -> Encoded {
    let asked = whole_path(&head).trim_start_matches("/proxy/");
    // Spark sends a browser that came to it directly to `/proxy/redirect/<application>`.
    if let Some(rest) = asked.strip_prefix("redirect/") {
        return Ok(Redirect::temporary(&format!("/proxy/{rest}")).into_response());
    }
    let (id, base, rest) = parse(&term, asked)?;
    if !rest.starts_with('/') {
        return Ok(Redirect::temporary(&format!("{base}/{rest}")).into_response());
    } else if !is_visit(&head.method, &head.headers) {
        return relay(&term, &caller, (id, &base, rest), None, &head, body).await;
    } else if is_from_elsewhere(&head.headers) && rest != "/" {
        return Ok(sandbox::ask_first());
    }
    let pass = passes::issue(&term.site, &caller, Scope::Page(id));
    // A visitor who showed a Kerberos ticket is not asked for one again there.
    let cookies = session::cookies(&term.site, &caller, &connection, &head.headers);
    Ok((cookies, Redirect::temporary(&format!("/pass/{pass}{base}{rest}"))).into_response())
}

/// `/pass/<pass>/proxy/<application>/…`. Spark's scripts want the application right after `proxy`.
pub async fn forward_by_pass(
    State(term): State<Term>,
    Extension(connection): Extension<Arc<Connection>>,
    head: Parts,
    body: Bytes,
) -> Encoded {
    let (pass, asked) =
        whole_path(&head).trim_start_matches("/pass/").split_once("/proxy/").unwrap_or_default();
    let (id, base, rest) = parse(&term, asked)?;
    let holder =
        passes::holder(&term.site, pass, Scope::Page(id)).filter(|_| rest.starts_with('/'));
    if is_visit(&head.method, &head.headers) {
        // An address that is passed on opens nothing in another's browser.
        let visitor = caller_of(&term, &connection, &head, &mut HeaderMap::new()).await;
        let is_holder = |it: &Caller| visitor.as_ref().is_ok_and(|visitor| visitor.user == it.user);
        if !holder.as_ref().is_some_and(is_holder) {
            return Ok(Redirect::temporary(&format!("{base}{rest}")).into_response());
        }
    }
    let expired =
        || Refused::new("unauthenticated", "this page has been open too long; load it again");
    let caller = holder.ok_or_else(expired)?;
    term.site.access.admit(&caller)?;
    relay(&term, &caller, (id, &base, rest), Some(&format!("/pass/{pass}{base}")), &head, body)
        .await
}

async fn relay(
    term: &Term,
    caller: &Caller,
    (id, base, rest): (JobId, &str, &str),
    with_pass: Option<&str>,
    head: &Parts,
    body: Bytes,
) -> Encoded {
    if head.headers.get(VIA).is_some_and(|it| it == VIA_CREEL) {
        return Err(Refused::new("forbidden", "a job's page cannot be the manager itself").into());
    } else if head.method == Method::OPTIONS {
        let allowed = [
            ACCESS_CONTROL_ALLOW_ORIGIN,
            ACCESS_CONTROL_ALLOW_METHODS,
            ACCESS_CONTROL_ALLOW_HEADERS,
        ];
        return Ok(allowed.map(|name| (name, "*")).into_response());
    }
    // Spark's kill links are plain GETs.
    let changes = !head.method.is_safe()
        || percent_decode_str(head.uri.path()).decode_utf8_lossy().contains("/kill");
    let viewer = caller.viewer().await;
    let found = term.readers.try_read(move |view| {
        let job = if changes { view.job_to_change(&viewer, id) } else { view.job_of(&viewer, id) }?;
        let url = job.record.endpoint.as_ref().and_then(|it| it.tracking_url.as_deref());
        let Some(url) = url.filter(|_| job.record.outcome.is_none()).and_then(parse_url) else {
            let has_left = |it: &Outcome| it.from_master || !it.state.has_ended();
            let history = url.filter(|_| job.record.outcome.as_ref().is_some_and(has_left));
            let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
            return Ok(Err(match history.and_then(parse_url).filter(is_web) {
                Some(history) => Redirect::temporary(&history.to_string()).into_response(),
                None => {
                    let why = view.why(&viewer, job).sentence();
                    format!("Job {id} serves no page now. {why}\n").into_response()
                }
            }));
        };
        let master = job.containers().rfind(|container| container.role == Role::Master);
        let node = master.and_then(|master| view.cluster.find_node(&master.node));
        let node = node.map(|node| view.cluster.node(node).record.info.host.clone());
        Ok(Ok(Page { url, node, owner: job.record.submission.user.clone() }))
    });
    let page = match found.await? {
        Ok(page) => page,
        Err(instead) => return Ok(instead),
    };
    let fetch = async {
        let mut response = page.fetch(term, rest, head, body).await?;
        let theirs = std::mem::take(response.headers_mut());
        let ours = response.headers_mut();
        copy(&FROM_JOB, &theirs, ours);
        let location = theirs.get(LOCATION).and_then(|it| page.relocate(it.to_str().ok()?, base));
        let location =
            location.and_then(|rest| format!("{}{rest}", with_pass.unwrap_or(base)).parse().ok());
        ours.extend(location.map(|location| (LOCATION, location)));
        sandbox::confine(&mut response);
        match with_pass {
            Some(with_pass) => sandbox::adapt(response, base, with_pass).await,
            None => Ok(response),
        }
    };
    let fetched = timeout(PATIENCE, fetch).await.map_err(anyhow::Error::from).flatten();
    let failed = |cause| {
        Refused::new(
            "bad-gateway",
            format!("cannot fetch the job's page from {}: {cause}", page.url),
        )
    };
    Ok(fetched.map_err(failed)?)
}

/// MapReduce leaves the scheme out.
fn parse_url(url: &str) -> Option<Uri> {
    if url.contains("://") { url.parse() } else { format!("http://{url}").parse() }.ok()
}

fn copy(names: &[HeaderName], from: &HeaderMap, to: &mut HeaderMap) {
    to.extend(names.iter().filter_map(|name| Some((name.clone(), from.get(name)?.clone()))));
}

async fn resolve(host: &str, port: u16) -> std::io::Result<Vec<SocketAddr>> {
    Ok(lookup_host((host.trim_matches(['[', ']']), port)).await?.collect())
}

/// A job must not reach through the manager what only the manager's own machine can.
fn may_reach(address: IpAddr, job_is_local: bool) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => job_is_local,
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    }
}

impl Page {
    async fn fetch(
        &self,
        term: &Term,
        path: &str,
        head: &Parts,
        body: Bytes,
    ) -> anyhow::Result<Response> {
        anyhow::ensure!(
            self.url.scheme_str() == Some("http"),
            "only http is forwarded; open it directly"
        );
        let (host, port) = (self.url.host().unwrap_or_default(), self.url.port_u16().unwrap_or(80));
        let is_local = match &self.node {
            Some(node) => resolve(node, 0).await?.iter().any(|it| it.ip().is_loopback()),
            None => term.site.access.is_owner(&self.owner),
        };
        let mut addresses = resolve(host, port).await?;
        addresses.retain(|address| may_reach(address.ip(), is_local));
        anyhow::ensure!(!addresses.is_empty(), "that address is private to the manager's machine");
        let socket = TcpStream::connect(addresses.as_slice()).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let mut request = Request::builder()
            .method(&head.method)
            .uri(format!("{}{path}", self.url.path().trim_end_matches('/')))
            .header(HOST, format!("{host}:{port}"))
            .header(VIA, VIA_CREEL)
            .body(Body::from(body))?;
        copy(&TO_JOB, &head.headers, request.headers_mut());
        Ok(sender.send_request(request).await?.map(Body::new))
    }

    /// Where below `base` a redirect leads. One to another site is dropped.
    fn relocate(&self, location: &str, base: &str) -> Option<String> {
        let location: Uri = location.parse().ok()?;
        let path = location.path_and_query()?.as_str();
        let is_own = location.authority().is_none_or(|it| Some(it) == self.url.authority());
        let own = path.strip_prefix(self.url.path().trim_end_matches('/')).filter(|_| is_own);
        path.strip_prefix(base).or(own).map(Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_on_this_machine_may_name_loopback_and_none_a_link_local_address() {
        for (address, local, remote) in [
            ("127.0.0.1", true, false),
            ("::ffff:127.0.0.1", true, false),
            ("0.0.0.0", true, false),
            ("169.254.0.9", false, false),
            ("fe80::1", false, false),
            ("192.0.2.1", true, true),
        ] {
            let address = address.parse().unwrap();
            assert_eq!([may_reach(address, true), may_reach(address, false)], [local, remote]);
        }
    }

    #[test]
    fn redirects_stay_under_the_jobs_prefix() {
        let page = Page { url: parse_url("ui:4040").unwrap(), owner: String::new(), node: None };
        for location in
            ["http://ui:4040/jobs/?a=1", "/jobs/?a=1", "http://ui:4040/proxy/x/jobs/?a=1"]
        {
            assert_eq!(page.relocate(location, "/proxy/x").unwrap(), "/jobs/?a=1");
        }
        assert_eq!(page.relocate("http://elsewhere/jobs/", "/proxy/x"), None);
    }
}
