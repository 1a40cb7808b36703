//! Routes that tell of jobs.

use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use creel_api as api;
use creel_api::link::Program;
use creel_control::{Container, Job, JobRecord, Refused, Submission, Work, Workers};
use creel_types::{JobId, Sample};

use super::reply::{Body, Encoded, NamedJob, Params, Reply, report};
use crate::site::access::{Caller, Viewer};
use crate::store::records;
use crate::term::Term;
use crate::views::{self, View, flows, sizing};

/// What would happen to a Spark job if it were submitted now.
#[utoipa::path(post, path = "/preview", request_body = api::Proposal, responses((status = OK, body = api::Preview)))]
pub async fn preview(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Body(proposal): Body<api::Proposal>,
) -> Reply<api::Preview> {
    let api::Proposal { name, queue, master, executor, executors, gang } = proposal;
    let workers = Some(Workers { count: executors, resources: executor, fixed: true });
    let work = Work::Yarn { kind: Work::SPARK.into(), master, max_attempts: None, workers };
    let submission = Submission {
        groups: caller.groups().await,
        queue,
        gang,
        ..Submission::new(&caller.user, &name, work)
    };
    let preview = term.readers.read(|view| {
        let (queue, why) = view.cluster.preview(view.now, submission);
        api::Preview {
            accepted: why.is_ok(),
            queue: queue.map(views::queue),
            why: view.why_view(why.unwrap_or_else(Into::into)),
        }
    });
    Ok(Json(preview.await?))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TroubleFilter {
    /// Only live jobs with a warning or worse, and those that failed in the last hour.
    #[serde(default)]
    trouble: bool,
}

/// Jobs, ended ones too, oldest first.
#[utoipa::path(get, path = "/jobs", operation_id = "list_jobs", params(api::JobFilter, TroubleFilter), responses((status = OK, body = Vec<api::SizedJob>)))]
pub async fn list(
    State(term): State<Term>,
    Params(mut filter): Params<api::JobFilter>,
    Params(TroubleFilter { trouble }): Params<TroubleFilter>,
) -> Encoded {
    let word = |word: &str| (word.to_lowercase(), term.site.parse_job(word).ok());
    let words =
        Vec::from_iter(filter.search.take().unwrap_or_default().split_whitespace().map(word));
    let listing = report(&term, move |view| {
        let mut ended_left = 0..filter.ended.unwrap_or(usize::MAX);
        let newest = view.cluster.jobs().rev().filter(|job| {
            let has_ended = job.record.state().has_ended();
            !(has_ended && ended_left.is_empty())
                && matches(&filter, &words, &job.record)
                && (!trouble || views::overview::is_in_trouble(view, job))
                && (!has_ended || ended_left.next().is_some())
        });
        let newest = newest.take(filter.limit.unwrap_or(usize::MAX));
        let mut jobs: Vec<_> = newest.map(|job| sizing::job(view, job)).collect();
        jobs.reverse();
        Ok(jobs)
    });
    Ok(listing.await?)
}

/// Each word of a search comes with the job that it would name.
fn matches(filter: &api::JobFilter, words: &[(String, Option<JobId>)], job: &JobRecord) -> bool {
    let Submission { user, name, .. } = &job.submission;
    let within = |queue: &String| {
        job.queue()
            .strip_prefix(queue.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mentions = |(word, named): &(String, Option<JobId>)| {
        *named == Some(job.id)
            || [name, user, job.queue()].iter().any(|text| text.to_lowercase().contains(word))
    };
    filter.state.is_none_or(|state| state == job.state())
        && filter.user.as_ref().is_none_or(|wanted| wanted == user)
        && filter.queue.as_ref().is_none_or(within)
        && words.iter().all(mentions)
}

/// A job with its containers and its timeline.
#[utoipa::path(get, path = "/jobs/{id}", operation_id = "job_detail", params(("id" = String, Path), api::HistoryFilter), responses((status = OK, body = api::SizedDetail), (status = "4XX", body = api::Problem)))]
pub async fn detail(
    State(term): State<Term>,
    viewer: Viewer,
    NamedJob(id): NamedJob,
    Params(filter): Params<api::HistoryFilter>,
) -> Encoded {
    let limit = filter.limit.unwrap_or(usize::MAX);
    let command = (command(&term, viewer.clone(), id).await?, viewer);
    let spare = command.clone();
    let in_memory = term.readers.try_read(move |view| {
        let job = view.job(id)?;
        let has_enough = job.has_all_containers() || job.containers().take(limit).count() == limit;
        let detail = || describe(view, job, job.containers(), job.timeline(), limit, command);
        Ok((!job.is_settled() && has_enough).then(detail).ok_or(job.is_settled()))
    });
    let (containers, timeline) = match in_memory.await? {
        Ok(detail) => return Ok(detail),
        Err(true) => term.readers.remains(id).await.map(|it| (it.containers, Some(it.timeline)))?,
        Err(false) => (term.readers.containers(id).await?, None),
    };
    let detail = term.readers.try_read(move |view| {
        let job = view.job(id)?;
        let timeline = timeline.as_deref().unwrap_or(job.timeline());
        Ok(describe(view, job, containers.iter(), timeline, limit, spare))
    });
    Ok(detail.await?)
}

/// The arguments and the folder. The environment goes to nobody.
type Command = (Vec<String>, Option<String>);

/// `None` too for a job that ended under a release that did not keep it.
async fn command(term: &Term, viewer: Viewer, id: JobId) -> Result<Option<Command>, Refused> {
    let live = term.engine.call(move |state, now| {
        let job = state.view(now).own_job(&viewer, id).ok()?;
        job.record.submission.work.is_native().then(|| state.program(id).and_then(command_of))
    });
    match live.await? {
        None => Ok(None),
        Some(Some(command)) => Ok(Some(command)),
        Some(None) => {
            let stored = term.readers.stored(move |store| records::read_command(store, id));
            Ok(stored.await?.as_ref().and_then(command_of))
        }
    }
}

fn command_of(program: &Program) -> Option<Command> {
    let Program::Native { arguments, directory, .. } = program else { return None };
    Some((arguments.clone(), directory.as_ref().map(|it| it.to_string_lossy().into())))
}

fn describe<'a>(
    view: View,
    job: &Job,
    containers: impl DoubleEndedIterator<Item = &'a Container> + Clone,
    timeline: &[Sample],
    limit: usize,
    (command, viewer): (Option<Command>, Viewer),
) -> Response {
    let mut facts = flows::facts(view, job, containers.clone());
    (facts.rights, facts.notable) =
        (view.rights(&viewer, job), sizing::notable(view, containers.clone()));
    if let Some((arguments, directory)) = command {
        (facts.command, facts.directory) = (Some(arguments), directory);
    }
    let newest = containers.rev().take(limit).map(|container| sizing::container(view, container));
    let mut history: Vec<_> = newest.collect();
    history.reverse();
    let (job, timeline) = (sizing::job(view, job), view.timeline(timeline));
    Json(api::SizedDetail { job, facts, history, timeline }).into_response()
}

/// Why a job waits, how it fares, or why it ended.
#[utoipa::path(get, path = "/jobs/{id}/why", params(("id" = String, Path)), responses((status = OK, body = api::Why), (status = "4XX", body = api::Problem)))]
pub async fn why(State(term): State<Term>, viewer: Viewer, NamedJob(id): NamedJob) -> Encoded {
    Ok(report(&term, move |view| view.why_of(&viewer, id)).await?)
}

/// Answers once the job has ended and its containers are gone.
#[utoipa::path(get, path = "/jobs/{id}/end", params(("id" = String, Path)), responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn end(State(term): State<Term>, NamedJob(id): NamedJob) -> Reply<api::Job> {
    let settled = term.engine.watch(id, Duration::from_secs(60), move |state, now, _| {
        let view = state.view(now);
        view.job(id).map(|job| job.is_settled().then(|| view.job_view(job))).transpose()
    });
    Ok(Json(settled.await??))
}
