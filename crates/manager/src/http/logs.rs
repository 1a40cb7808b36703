//! A job's logs, fetched from its nodes and streamed as one JSON event a line.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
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
use crate::access::Caller;
use crate::term::Term;

const CHUNK: u32 = 128 << 10;
/// Bounds what a slow reader makes us buffer. Further containers wait their turn.
const CONTAINERS_AT_ONCE: usize = 256;
/// The reason for a wait can change without the job itself changing.
const ASK_WHY_EVERY: Duration = Duration::from_secs(1);
/// How often, a second apart, a running container's node is tried before its logs are given up.
const TRIES_WHILE_FOLLOWING: u32 = 60;

/// A job's output. Only its owner or an administrator may read it.
#[utoipa::path(get, path = "/jobs/{id}/logs", params(("id" = String, Path), LogFilter),
    responses((status = OK, body = LogEvent, content_type = "application/x-ndjson"), (status = "4XX", body = api::Problem)))]
pub async fn logs(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    NamedJob(job): NamedJob,
    Params(filter): Params<LogFilter>,
) -> Result<impl IntoResponse, Error> {
    let groups = caller.groups().await;
    term.engine.try_call(move |state, _| state.job_of(&caller, &groups, job).map(drop)).await?;
    let mut events = stream(term, job, filter);
    let lines = futures_util::stream::poll_fn(move |context| {
        let line = |event| {
            Ok::<_, Infallible>(
                serde_json::to_string(&event).expect("events are plain data") + "\n",
            )
        };
        events.poll_recv(context).map(|event| event.map(line))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

/// The caller has checked who may read.
pub fn stream(term: Term, job: JobId, filter: LogFilter) -> mpsc::Receiver<LogEvent> {
    let (events, receiver) = mpsc::channel(16);
    tokio::spawn(async move {
        let reader = Reader { term, job, filter, events };
        tokio::select! {
            _ = reader.run() => {}
            () = reader.events.closed() => {}
        }
    });
    receiver
}

#[derive(Clone)]
struct Reader {
    term: Term,
    job: JobId,
    filter: LogFilter,
    events: mpsc::Sender<LogEvent>,
}

/// What has changed since a reader last looked.
struct News {
    waiting: Option<api::Why>,
    /// Containers that have begun to write.
    sources: Vec<Container>,
    /// How many have, in all.
    outputs: u64,
    /// Memory lacks some of those that are new to the reader.
    is_partial: bool,
    settled: bool,
}

impl Reader {
    async fn run(&self) -> Result<(), Refused> {
        let at_once = if self.filter.follow { CONTAINERS_AT_ONCE } else { 1 };
        let (mut seen, mut queued, mut reading) =
            (BTreeSet::new(), VecDeque::new(), JoinSet::new());
        let (mut reason, mut outputs, mut more_to_come) = (String::new(), None, true);
        while more_to_come || !queued.is_empty() || !reading.is_empty() {
            while reading.len() < at_once
                && let Some(container) = queued.pop_front()
            {
                reading.spawn(self.clone().read_container(container));
            }
            let news = tokio::select! {
                news = self.news(outputs, reason.clone()), if more_to_come => news?,
                Some(_) = reading.join_next() => continue,
            };
            if let Some(why) = news.waiting {
                reason.clone_from(&why.reason);
                self.send(LogEvent::Waiting(why)).await;
            }
            outputs = Some(news.outputs);
            let sources = if news.is_partial {
                self.term.engine.containers(self.job).await?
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
            let id = self.job;
            let ended = self
                .term
                .engine
                .try_call(move |state, now| Ok((state.view_of(now, id)?, state.why_of(now, id)?)));
            let (job, why) = ended.await?;
            self.send(LogEvent::Ended { job: Box::new(job), why }).await;
        }
        Ok(())
    }

    async fn news(&self, seen: Option<u64>, told: String) -> Result<News, Refused> {
        let (id, follow) = (self.job, self.filter.follow);
        let news = self.term.engine.watch(id, ASK_WHY_EVERY, move |state, now, _| {
            let job = match state.job(id) {
                Ok(job) => job,
                Err(refused) => return Some(Err(refused)),
            };
            let waiting = (follow && job.record.state() == JobState::Waiting)
                .then(|| state.why_of(now, id).ok())
                .flatten();
            let news = News {
                waiting: waiting.filter(|why| why.reason != told && why.reason != "starting"),
                sources: job.with_output_after(seen.unwrap_or(0)).cloned().collect(),
                outputs: job.outputs(),
                is_partial: job.is_settled() || seen.is_none() && !job.has_all_containers(),
                settled: job.is_settled(),
            };
            (!follow || news.is_partial || news.waiting.is_some() || !news.sources.is_empty())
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
                    skipped,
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
                    None => self.term.site.archived_logs(container.id, query()).await.map(Ok),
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
        self.events.send(event).await.ok();
    }
}
