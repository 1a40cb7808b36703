//! A job's logs, fetched from its nodes and streamed as one JSON event a line.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_api::link::{LogQuery, LogReply};
use creel_api::{self as api, LogEvent, LogFilter};
use creel_control::{Container, Refused};
use creel_types::{ContainerId, JobId, JobState};
use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::reply::{Error, NamedJob, Params};
use crate::archive::archived_logs;
use crate::site::access::{Caller, Viewer};
use crate::term::Term;

const CHUNK: u32 = 128 << 10;
/// Bounds what a slow reader makes us buffer. Further containers wait their turn.
const CONTAINERS_AT_ONCE: usize = 256;
/// On the deciding thread. A reader that has more to catch up with takes them from a snapshot.
const MOST_COPIED_AT_ONCE: u64 = 1000;
/// The reason for a wait can change without the job itself changing.
const ASK_WHY_EVERY: Duration = Duration::from_secs(1);
/// How often, a second apart, a running container's node is tried before its logs are given up.
const TRIES_WHILE_FOLLOWING: u32 = 60;

#[derive(Clone, Copy, Default, serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Marks {
    /// Count what `tail` leaves out as `skipped`, in each file's first event.
    #[serde(default)]
    mark_tail: bool,
}

/// A job's output. Only its owner or an administrator may read it.
#[utoipa::path(get, path = "/jobs/{id}/logs", params(("id" = String, Path), LogFilter, Marks),
    responses((status = OK, body = LogEvent, content_type = "application/x-ndjson"), (status = "4XX", body = api::Problem)))]
pub async fn logs(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    Params(filter): Params<LogFilter>,
    Params(marks): Params<Marks>,
) -> Result<impl IntoResponse, Error> {
    let mut events = stream(term, caller, job, filter, marks).await?;
    let line = |event| serde_json::to_string(&event).expect("events are plain data") + "\n";
    let lines = futures_util::stream::poll_fn(move |context| {
        events.poll_recv(context).map(|event| event.map(|event| event.map(line)))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

/// An error breaks the connection, so that what was cut short cannot pass for the whole.
pub async fn stream(
    term: Term,
    caller: Caller,
    job: JobId,
    filter: LogFilter,
    marks: Marks,
) -> Result<mpsc::Receiver<Result<LogEvent, Refused>>, Refused> {
    let viewer = caller.viewer().await;
    let allowed =
        term.engine.try_look(move |view| view.job_of(&viewer, job).map(drop).and(Ok(viewer)));
    let (viewer, (events, receiver)) = (allowed.await?, mpsc::channel(16));
    tokio::spawn(async move {
        let reader = Reader { term, viewer, job, filter, marks, events };
        let outcome = tokio::select! {
            outcome = reader.run() => outcome,
            revoked = reader.term.site.access.revocation(&caller) => Err(revoked),
            () = reader.events.closed() => Ok(()),
        };
        if let Err(refused) = outcome {
            reader.events.send(Err(refused)).await.ok();
        }
    });
    Ok(receiver)
}

#[derive(Clone)]
struct Reader {
    term: Term,
    viewer: Viewer,
    job: JobId,
    filter: LogFilter,
    marks: Marks,
    events: mpsc::Sender<Result<LogEvent, Refused>>,
}

/// What has changed since a reader last looked.
struct News {
    is_waiting: bool,
    /// Containers that have begun to write.
    sources: Vec<Container>,
    /// How many have, in all.
    outputs: u64,
    /// `sources` is left empty, and the whole list has to be fetched.
    is_partial: bool,
    settled: bool,
}

impl Reader {
    async fn run(&self) -> Result<(), Refused> {
        let at_once = if self.filter.follow { CONTAINERS_AT_ONCE } else { 1 };
        let (mut seen, mut queued, mut reading) =
            (BTreeSet::new(), VecDeque::new(), JoinSet::new());
        let mut asking = JoinSet::<Result<Option<api::Why>, Refused>>::new();
        let (mut reason, mut outputs, mut more_to_come) = (String::new(), None, true);
        while more_to_come || !queued.is_empty() || !reading.is_empty() {
            while reading.len() < at_once
                && let Some(container) = queued.pop_front()
            {
                reading.spawn(self.clone().read_container(container));
            }
            let news = tokio::select! {
                news = self.news(outputs), if more_to_come => news?,
                Some(_) = reading.join_next() => continue,
                Some(Ok(why)) = asking.join_next() => {
                    if let Some(why) = why?.filter(|why| why.reason != reason) {
                        reason.clone_from(&why.reason);
                        self.send(LogEvent::Waiting(why)).await;
                    }
                    continue;
                }
            };
            // A snapshot can be a second away, and the job's output must not wait for it.
            if !news.is_waiting {
                asking = JoinSet::new();
            } else if asking.is_empty() {
                asking.spawn(self.clone().why_it_waits());
            }
            outputs = Some(news.outputs);
            let sources = if news.is_partial {
                self.term.readers.containers(self.job).await?
            } else {
                news.sources
            };
            let wanted = |id: ContainerId| self.filter.container.is_none_or(|only| only == id);
            queued.extend(
                sources
                    .into_iter()
                    .filter(|it| it.has_output && seen.insert(it.id) && wanted(it.id)),
            );
            more_to_come = self.filter.follow && !news.settled;
        }
        if self.filter.follow {
            let (id, viewer) = (self.job, self.viewer.clone());
            let ended = self
                .term
                .engine
                .try_look(move |view| Ok((view.job_view_of(id)?, view.why_of(&viewer, id)?)));
            let (job, why) = ended.await?;
            self.send(LogEvent::Ended { job: Box::new(job), why }).await;
        }
        Ok(())
    }

    async fn why_it_waits(self) -> Result<Option<api::Why>, Refused> {
        let (id, viewer) = (self.job, self.viewer.clone());
        let why = self.term.readers.try_read(move |view| {
            let waits = view.job(id)?.record.state() == JobState::Waiting;
            waits.then(|| view.why_of(&viewer, id)).transpose()
        });
        Ok(why.await?.filter(|why| why.reason != "starting"))
    }

    async fn news(&self, seen: Option<u64>) -> Result<News, Refused> {
        let (id, follow) = (self.job, self.filter.follow);
        let news = self.term.engine.watch(id, ASK_WHY_EVERY, move |state, now, overdue| {
            let job = match state.view(now).job(id) {
                Ok(job) => job,
                Err(refused) => return Some(Err(refused)),
            };
            let is_first = seen.is_none();
            let is_partial = job.is_settled()
                || is_first && (!job.has_all_containers() || job.outputs() > MOST_COPIED_AT_ONCE);
            let sources = job.with_output_after(seen.unwrap_or(0)).take_while(|_| !is_partial);
            let news = News {
                is_waiting: follow
                    && (overdue || is_first && job.containers().next().is_none())
                    && job.record.state() == JobState::Waiting,
                sources: sources.cloned().collect(),
                outputs: job.outputs(),
                is_partial,
                settled: job.is_settled(),
            };
            (!follow || news.is_partial || news.is_waiting || !news.sources.is_empty())
                .then_some(Ok(news))
        });
        news.await?
    }

    async fn read_container(self, container: Container) {
        if let Err(cause) = self.read_files(&container).await {
            self.send(LogEvent::Unavailable { container: container.id, cause }).await;
        }
    }

    async fn read_files(&self, container: &Container) -> Result<(), String> {
        let LogFilter { follow, file, tail, .. } = &self.filter;
        let sizes = match !follow || tail.is_some() {
            true => match self.ask(container, || LogQuery::List).await? {
                LogReply::Files(sizes) => sizes,
                LogReply::Chunk { .. } => return Err("its node gave a chunk for a list".into()),
            },
            false => Default::default(),
        };
        let names = match (file, follow) {
            (Some(file), _) => vec![file.clone()],
            (None, true) => vec!["stdout".into(), "stderr".into()],
            (None, false) => sizes.keys().rev().cloned().collect(),
        };
        let reads = names.iter().map(|name| {
            let size = sizes.get(name).copied().unwrap_or(0);
            self.read_file(
                container,
                name,
                tail.map_or(0, |tail| size.saturating_sub(tail)),
                (!follow).then_some(size),
            )
        });
        if *follow {
            return try_join_all(reads).await.map(drop);
        }
        for read in reads.collect::<Vec<_>>() {
            read.await?;
        }
        Ok(())
    }

    /// Without an `end`, reads until the container has written its last.
    async fn read_file(
        &self,
        container: &Container,
        file: &str,
        mut position: u64,
        end: Option<u64>,
    ) -> Result<(), String> {
        let mut cut = if self.marks.mark_tail { position } else { 0 };
        while end.is_none_or(|end| position < end) {
            let query = || LogQuery::Read {
                file: file.into(),
                offset: position,
                limit: CHUNK,
                wait: end.is_none(),
            };
            let LogReply::Chunk { offset, bytes, last } = self.ask(container, query).await? else {
                return Err("its node gave a list for a chunk".into());
            };
            let (skipped, nothing) = (offset.saturating_sub(position), bytes.is_empty());
            position = offset + bytes.len() as u64;
            if !nothing {
                let role = container.role.to_string();
                self.send(LogEvent::Output {
                    container: container.id,
                    role,
                    file: file.into(),
                    skipped: skipped + std::mem::take(&mut cut),
                    bytes,
                })
                .await;
            }
            if last || (nothing && end.is_some()) {
                break;
            }
        }
        Ok(())
    }

    async fn ask(
        &self,
        container: &Container,
        query: impl Fn() -> LogQuery,
    ) -> Result<LogReply, String> {
        let mut tries_left =
            if self.filter.follow && container.end.is_none() { TRIES_WHILE_FOLLOWING } else { 1 };
        loop {
            let answer =
                match self.term.link_to(container).await.map_err(|refused| refused.message)? {
                    Some(link) => link.logs(container.id, query()).await,
                    None => archived_logs(&self.term.site, container.id, query()).await.map(Ok),
                };
            tries_left -= 1;
            match answer {
                Some(answer) => return answer,
                None if tries_left == 0 => {
                    return Err(format!(
                        "they are on {}, whose agent does not answer",
                        container.node
                    ));
                }
                None => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    async fn send(&self, event: LogEvent) {
        self.events.send(Ok(event)).await.ok();
    }
}
