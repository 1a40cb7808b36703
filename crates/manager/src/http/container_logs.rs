//! A container's logs where YARN has them: behind the links that jobs print, and on the routes of a
//! NodeManager that `yarn logs` asks.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_TYPE, HeaderName, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use creel_api::link::{LogQuery, LogReply};
use creel_api::{LogEvent, LogFilter};
use creel_control::Refused;
use creel_types::ContainerId;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::logs;
use super::reply::{Error, Params};
use crate::archive::archived_logs;
use crate::site::access::{Caller, Viewer};
use crate::term::Term;

#[derive(Deserialize)]
pub struct Range {
    /// Below zero, it counts from the end.
    #[serde(default)]
    start: i64,
}

#[derive(Deserialize)]
pub struct Size {
    /// The first so many bytes or, below zero, the last.
    size: Option<i64>,
}

fn container_named(term: &Term, name: &str) -> Result<ContainerId, Refused> {
    let unknown = || Refused::new("not-found", format!("this cluster has no container {name}"));
    term.site.id.parse_container(name).ok_or_else(unknown)
}

/// `/node/containerlogs/<container>/<user>/<file>`. Without a file's name, every file under a heading.
pub async fn read(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Path(path): Path<String>,
    Params(Range { start }): Params<Range>,
) -> Result<impl IntoResponse, Error> {
    let mut parts = path.split('/').filter(|part| !part.is_empty());
    let container = container_named(&term, parts.next().unwrap_or_default())?;
    text(term, caller, container, parts.nth(1).map(String::from), (start, usize::MAX)).await
}

pub async fn list(
    State(term): State<Term>,
    viewer: Viewer,
    Path(name): Path<String>,
) -> Result<Json<Value>, Error> {
    let id = container_named(&term, &name)?;
    term.engine.try_look(move |view| view.job_of(&viewer, id.job).map(drop)).await?;
    let containers = term.readers.containers(id.job).await?;
    let link = match containers.iter().find(|it| it.id == id) {
        Some(container) => term.link_to(container).await?,
        None => None,
    };
    let reply = match link {
        Some(link) => link.logs(id, LogQuery::List).await.and_then(Result::ok),
        None => archived_logs(&term.site, id, LogQuery::List).await,
    };
    let Some(LogReply::Files(files)) = reply else {
        return Err(Refused::new("not-found", format!("the logs of {name} are not at hand")).into());
    };
    let describe =
        |(file, size): (String, u64)| json!({ "fileName": file, "fileSize": size.to_string() });
    Ok(Json(json!({ "containerLogsInfo": [{
        "containerId": name,
        "logAggregationType": "LOCAL",
        "containerLogInfo": Vec::from_iter(files.into_iter().map(describe)),
    }]})))
}

pub async fn read_file(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Path((name, file)): Path<(String, String)>,
    Params(Size { size }): Params<Size>,
) -> Result<impl IntoResponse, Error> {
    let (container, size) = (container_named(&term, &name)?, size.unwrap_or(i64::MAX));
    let range = (size.min(0), size.try_into().unwrap_or(usize::MAX));
    let heading = format!("Container: {name}\nLogType:{file}\nLogContents:\n");
    let (headers, body) = text(term, caller, container, Some(file), range).await?;
    let whole = stream::iter([Ok(heading.into())]).chain(body.into_data_stream());
    Ok((headers, Body::from_stream(whole)))
}

async fn text(
    term: Term,
    caller: Caller,
    container: ContainerId,
    file: Option<String>,
    (start, mut most): (i64, usize),
) -> Result<([(HeaderName, &'static str); 2], Body), Error> {
    let (mut current, mut to_skip) = (file.clone(), start.max(0) as usize);
    let tail = (start < 0).then(|| start.unsigned_abs());
    let filter = LogFilter { follow: false, container: Some(container), file, tail };
    let mut events = logs::stream(term, caller, container.job, filter, Default::default()).await?;
    let mut text_of = move |event| match event {
        LogEvent::Output { file, mut bytes, .. } => {
            to_skip -= bytes.drain(..to_skip.min(bytes.len())).len();
            bytes.truncate(most);
            most -= bytes.len();
            match current.replace(file.clone()) {
                Some(last) if last == file => bytes,
                _ => [format!("\n==> {file} <==\n").into_bytes(), bytes].concat(),
            }
        }
        LogEvent::Unavailable { cause, .. } => format!("The logs are not here: {cause}\n").into(),
        _ => Vec::new(),
    };
    let text = stream::poll_fn(move |context| {
        events.poll_recv(context).map(|event| event.map(|event| event.map(&mut text_of)))
    });
    let headers =
        [(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(text)))
}
