//! Keeps a job's page from acting as its viewer, and still lets it work.
//!
//! The browser is told to give the page an origin of its own. It then has no cookies or storage, and
//! cannot call the manager. So its addresses begin with a pass, which opens that one job's page.

use axum::body::{Body, to_bytes};
use axum::http::HeaderValue;
use axum::http::header::*;
use axum::response::{Html, IntoResponse, Response};

const LARGEST_PAGE: usize = 64 << 20;
const CONFINED: [(HeaderName, &str); 3] = [
    (
        CONTENT_SECURITY_POLICY,
        "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads; frame-ancestors 'none'",
    ),
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
];
/// Spark's scripts stop at the first use of storage that is denied. This lasts for one page.
const STORAGE: &str = r#"<script>
for (const name of ["localStorage", "sessionStorage"]) {
  const kept = new Map();
  const value = {
    getItem: (key) => kept.get(`${key}`) ?? null,
    setItem: (key, text) => void kept.set(`${key}`, `${text}`),
    removeItem: (key) => void kept.delete(`${key}`),
    clear: () => kept.clear(),
  };
  Object.defineProperty(window, name, { value });
}
Object.defineProperty(document, "cookie", { get: () => "", set() {} });
</script>"#;

pub fn confine(response: &mut Response) {
    response
        .headers_mut()
        .extend(CONFINED.map(|(name, value)| (name, HeaderValue::from_static(value))));
}

/// Moves the page's own links from `base` to `with_pass`, and lets its scripts read what they fetch.
pub async fn adapt(response: Response, base: &str, with_pass: &str) -> anyhow::Result<Response> {
    let (mut head, body) = response.into_parts();
    head.headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    if !head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
        return Ok(Response::from_parts(head, body));
    }
    let mut page =
        String::from_utf8_lossy(&to_bytes(body, LARGEST_PAGE).await?).replace(base, with_pass);
    // Anything before a doctype would cancel it.
    if let Some(at) = page.find("<head>").map(|at| at + "<head>".len()).or(page.find("<script")) {
        page.insert_str(at, STORAGE);
    }
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, Body::from(page)))
}

/// For a link from another site to somewhere within a job's page: Spark kills a stage on a plain GET.
pub fn ask_first() -> Response {
    let page = "<!doctype html><title>Creel</title><p>Another site has sent you to a job's own page, \
                where a link can stop work. Check the address above.<p><a href=''>Go on</a>";
    (
        [
            (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
            (CACHE_CONTROL, "no-store"),
        ],
        Html(page),
    )
        .into_response()
}
