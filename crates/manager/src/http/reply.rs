//! Refusals as HTTP errors, and extractors that refuse in the same form.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use creel_api::Problem;
use creel_control::Refused;
use creel_types::JobId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::site::access::{Caller, Viewer};
use crate::term::Term;
use crate::views::View;

#[derive(Clone)]
pub struct Error(pub Refused);

pub type Reply<T> = Result<Json<T>, Error>;
pub type Encoded = Result<Response, Error>;

/// Answers from a snapshot, with JSON that is made and encoded on a reader's thread.
pub async fn report<T: Serialize>(
    term: &Term,
    read: impl FnOnce(View) -> Result<T, Refused> + Send + 'static,
) -> Result<Response, Refused> {
    term.readers.try_read(|view| Ok(Json(read(view)?).into_response())).await
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        Self(refused)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let Refused { code, message } = self.0.clone();
        let status = match code {
            "bad-request" => StatusCode::BAD_REQUEST,
            "unauthenticated" => StatusCode::UNAUTHORIZED,
            "forbidden" | "access-denied" | "priority-denied" | "webhook-denied"
            | "foreign-origin" => StatusCode::FORBIDDEN,
            "not-found" | "unknown-key" => StatusCode::NOT_FOUND,
            "key-reused" => StatusCode::CONFLICT,
            "too-large-a-request" => StatusCode::PAYLOAD_TOO_LARGE,
            "too-many-jobs" | "too-many-requests" => StatusCode::TOO_MANY_REQUESTS,
            // Unlike the next, this one may have taken effect, so clients must not repeat it.
            "interrupted" => StatusCode::INTERNAL_SERVER_ERROR,
            "bad-gateway" => StatusCode::BAD_GATEWAY,
            "unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        (status, axum::Extension(self), Json(Problem { code: code.into(), message }))
            .into_response()
    }
}

pub fn bad_request(message: impl Into<String>) -> Error {
    Error(Refused::new("bad-request", message))
}

/// A JSON body.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Term> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, term: &Term) -> Result<Self, Error> {
        match Json::from_request(request, term).await {
            Ok(Json(body)) => Ok(Self(body)),
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Error(Refused::new(
                    "too-large-a-request",
                    format!("a request has at most {} bytes", super::LARGEST_BODY),
                )))
            }
            Err(rejection) => Err(bad_request(rejection.body_text())),
        }
    }
}

/// A query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Term> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Term) -> Result<Self, Error> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(params)| Self(params))
            .map_err(|rejection| bad_request(rejection.body_text()))
    }
}

/// The job that a route's one path parameter names.
pub struct NamedJob(pub JobId);

impl FromRequestParts<Term> for NamedJob {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, term: &Term) -> Result<Self, Error> {
        let Path(id) = Path::<String>::from_request_parts(parts, term)
            .await
            .map_err(|rejection| bad_request(rejection.body_text()))?;
        Ok(Self(term.site.parse_job(&id)?))
    }
}

impl FromRequestParts<Term> for Viewer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Term) -> Result<Self, Error> {
        let caller = parts.extensions.get::<Caller>().expect("the guard names every caller");
        Ok(caller.viewer().await)
    }
}
