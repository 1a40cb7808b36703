//! Routes about jobs.

use std::path::Path;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use creel_api as api;
use creel_api::link::Program;
use creel_control::{Container, JobRecord, Submission, Work, Workers};
use creel_types::JobId;

use super::reply::{Body, Error, NamedJob, Params, Reply, bad_request};
use crate::access::Caller;
use crate::term::Term;
use crate::views;

/// Submits a native job. The answer comes once the job is stored.
#[utoipa::path(post, path = "/jobs", request_body = api::NewJob, responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn submit(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Body(job): Body<api::NewJob>,
) -> Reply<api::Job> {
    let (submission, program) = split(job, &caller.user, caller.groups().await)?;
    let submitted = term.engine.try_call(|state, now| {
        let id = state.cluster.new_job_id();
        state.submit(now, id, submission, Some(program))?;
        state.view_of(now, id)
    });
    Ok(Json(submitted.await?))
}

/// Parts what the scheduler needs from what the node runs.
fn split(
    job: api::NewJob,
    user: &str,
    groups: Vec<String>,
) -> Result<(Submission, Program), Error> {
    let api::NewJob {
        command,
        environment,
        directory,
        files,
        resources,
        copies,
        retries,
        hosts,
        ..
    } = job;
    let program = command
        .first()
        .filter(|program| !program.is_empty())
        .ok_or_else(|| bad_request("`command` is empty; name a program"))?;
    if command
        .iter()
        .chain(environment.keys())
        .chain(environment.values())
        .chain(&directory)
        .any(|text| text.contains('\0'))
    {
        return Err(bad_request(
            "a command, its environment and its directory cannot hold a NUL character",
        ));
    }
    if directory.is_some() && !files.is_empty() {
        return Err(bad_request("shipped files go into a new folder; leave `directory` out"));
    }
    let name = job.name.unwrap_or_else(|| {
        Path::new(program).file_name().unwrap_or_default().to_string_lossy().into()
    });
    let submission = Submission {
        groups,
        queue: job.queue,
        priority: job.priority,
        time_limit: job.time_limit_ms,
        preemptible: job.preemptible,
        spread: job.spread,
        gang: job.gang,
        growth: job.growth,
        end_stalls: job.end_stalls,
        label: job.label,
        ..Submission::new(user, &name, Work::Native { copies, resources, retries, hosts })
    };
    Ok((
        submission,
        Program::Native {
            arguments: command,
            environment,
            directory: directory.map(Into::into),
            files,
        },
    ))
}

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
    let preview = term.engine.call(|state, now| {
        let (queue, why) = state.cluster.preview(now, submission);
        api::Preview {
            accepted: why.is_ok(),
            queue: queue.map(views::queue),
            why: state.why_view(why.unwrap_or_else(Into::into)),
        }
    });
    Ok(Json(preview.await?))
}

/// Jobs, ended ones too, oldest first.
#[utoipa::path(get, path = "/jobs", operation_id = "list_jobs", params(api::JobFilter), responses((status = OK, body = Vec<api::Job>)))]
pub async fn list(
    State(term): State<Term>,
    Params(mut filter): Params<api::JobFilter>,
) -> Reply<Vec<api::Job>> {
    let named = filter.search.as_ref().and_then(|search| term.site.parse_job(search.trim()).ok());
    filter.search = filter.search.map(|search| search.trim().to_lowercase());
    let listing = term.engine.call(move |state, now| {
        let mut ended_left = 0..filter.ended.unwrap_or(usize::MAX);
        let newest = state.cluster.jobs().rev().filter(|job| {
            let has_ended = job.record.outcome.is_some();
            !(has_ended && ended_left.is_empty())
                && matches(&filter, named, &job.record)
                && (!has_ended || ended_left.next().is_some())
        });
        newest
            .take(filter.limit.unwrap_or(usize::MAX))
            .map(|job| state.job_view(now, job))
            .collect::<Vec<_>>()
    });
    let mut jobs = listing.await?;
    jobs.reverse();
    Ok(Json(jobs))
}

fn matches(filter: &api::JobFilter, named: Option<JobId>, job: &JobRecord) -> bool {
    let Submission { user, name, .. } = &job.submission;
    let within = |queue: &String| {
        job.queue()
            .strip_prefix(queue.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mentions = |search: &String| {
        [name, user, job.queue()].iter().any(|text| text.to_lowercase().contains(search))
    };
    filter.state.is_none_or(|state| state == job.state())
        && filter.user.as_ref().is_none_or(|wanted| wanted == user)
        && filter.queue.as_ref().is_none_or(within)
        && (named == Some(job.id) || filter.search.as_ref().is_none_or(mentions))
}

/// A job with its containers and its timeline.
#[utoipa::path(get, path = "/jobs/{id}", operation_id = "job_detail", params(("id" = String, Path), api::HistoryFilter), responses((status = OK, body = api::JobDetail), (status = "4XX", body = api::Problem)))]
pub async fn detail(
    State(term): State<Term>,
    NamedJob(id): NamedJob,
    Params(filter): Params<api::HistoryFilter>,
) -> Reply<api::JobDetail> {
    let limit = filter.limit.unwrap_or(usize::MAX);
    let in_memory = term.engine.try_call(move |state, now| {
        let job = state.job(id)?;
        let history = newest(job.containers(), limit);
        Ok((
            api::JobDetail {
                job: state.job_view(now, job),
                history,
                timeline: job.timeline().into(),
            },
            job.is_settled(),
            job.has_all_containers(),
        ))
    });
    let (mut detail, settled, is_whole) = in_memory.await?;
    if settled {
        let remains = term.engine.remains(id).await?;
        detail.history = newest(remains.containers.iter(), limit);
        detail.timeline = remains.timeline;
    } else if !is_whole && detail.history.len() < limit {
        detail.history = newest(term.engine.containers(id).await?.iter(), limit);
    }
    Ok(Json(detail))
}

fn newest<'a>(
    all: impl DoubleEndedIterator<Item = &'a Container>,
    limit: usize,
) -> Vec<api::Container> {
    let mut newest: Vec<_> = all.rev().take(limit).map(views::container).collect();
    newest.reverse();
    newest
}

/// Why a job waits, how it fares, or why it ended.
#[utoipa::path(get, path = "/jobs/{id}/why", params(("id" = String, Path)), responses((status = OK, body = api::Why), (status = "4XX", body = api::Problem)))]
pub async fn why(State(term): State<Term>, NamedJob(id): NamedJob) -> Reply<api::Why> {
    Ok(Json(term.engine.try_call(move |state, now| state.why_of(now, id)).await?))
}

/// Answers once the job has ended and its containers are gone.
#[utoipa::path(get, path = "/jobs/{id}/end", params(("id" = String, Path)), responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn end(State(term): State<Term>, NamedJob(id): NamedJob) -> Reply<api::Job> {
    let settled = term.engine.watch(id, Duration::from_secs(60), move |state, now, _| {
        state.job(id).map(|job| job.is_settled().then(|| state.job_view(now, job))).transpose()
    });
    Ok(Json(settled.await??))
}

/// Kills a job. One that has ended stays as it is.
#[utoipa::path(post, path = "/jobs/{id}/kill", params(("id" = String, Path)), responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn kill(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    NamedJob(id): NamedJob,
) -> Reply<api::Job> {
    let groups = caller.groups().await;
    let killed = term.engine.try_call(move |state, now| {
        state.kill(now, &caller, &groups, id, "")?;
        state.view_of(now, id)
    });
    Ok(Json(killed.await?))
}

/// Moves a job to another queue, or changes its priority.
#[utoipa::path(patch, path = "/jobs/{id}", params(("id" = String, Path)), request_body = api::JobChange, responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn change(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    NamedJob(id): NamedJob,
    Body(change): Body<api::JobChange>,
) -> Reply<api::Job> {
    let groups = caller.groups().await;
    let changed = term.engine.try_call(move |state, now| {
        state.job_of(&caller, &groups, id)?;
        change.queue.map_or(Ok(()), |queue| state.cluster.move_job(now, id, queue))?;
        change.priority.map_or(Ok(()), |priority| state.cluster.set_priority(now, id, priority))?;
        state.view_of(now, id)
    });
    Ok(Json(changed.await?))
}
