//! Routes that take native jobs in.

use std::hash::Hasher;
use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use creel_api as api;
use creel_api::image::Image;
use creel_api::link::Program;
use creel_control::{Flow, Hook, Key, Refused, Submission, Work};
use creel_types::{JobId, Time};
use fnv::FnvHasher;
use serde::Deserialize;
use utoipa::IntoParams;

use super::reply::{Body, Error, Params, Reply, bad_request};
use crate::engine;
use crate::site::access::Viewer;
use crate::term::Term;
use crate::views::sizing;

const KEY_HEADER: &str = "idempotency-key";

/// Submits a native job. The answer comes once the job is stored.
#[utoipa::path(post, path = "/jobs", params(api::JobOptions, ("Idempotency-Key" = Option<String>, Header, description = "As a submission's `key`")),
    request_body = api::NewJob, responses((status = OK, body = api::Submitted), (status = "4XX", body = api::Problem)))]
pub async fn submit(
    term: State<Term>,
    by: Viewer,
    headers: HeaderMap,
    Params(options): Params<api::JobOptions>,
    Body(job): Body<api::NewJob>,
) -> Reply<api::Submitted> {
    let mut wanted = api::Submission::default();
    (wanted.job, wanted.right_size) = (job, options.right_size);
    wanted.stall_after_ms = options.stall_after_ms;
    submit_flow(term, by, headers, Body(wanted)).await
}

/// Submits a native job that may wait for others, run part of a sweep, or have a key or a webhook.
#[utoipa::path(post, path = "/submissions", request_body = api::Submission, responses((status = OK, body = api::Submitted), (status = "4XX", body = api::Problem)))]
pub async fn submit_flow(
    State(term): State<Term>,
    by: Viewer,
    headers: HeaderMap,
    Body(mut wanted): Body<api::Submission>,
) -> Reply<api::Submitted> {
    if let Some(header) = headers.get(KEY_HEADER) {
        let key = String::from_utf8_lossy(header.as_bytes()).trim_matches('"').to_string();
        if wanted.key.replace(key.clone()).is_some_and(|in_body| in_body != key) {
            return Err(bad_request("`key` and the Idempotency-Key header differ; give one"));
        }
    }
    let (submission, program) = read(&term, &by, wanted)?;
    let submitted = term.engine.try_call(move |state, now| {
        if let Some(earlier) = earlier_job(state, now, &submission)? {
            let view = state.view(now);
            return Ok(api::Submitted::new(sizing::job(view, view.job(earlier)?), true));
        }
        state.view(now).check_steps(&by, &submission.flow)?;
        Ok(api::Submitted::new(take_in(state, now, submission, program)?.1, false))
    });
    Ok(Json(submitted.await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct KeyFilter {
    key: String,
}

/// The job that the caller submitted with this key, or its latest rerun.
#[utoipa::path(get, path = "/submissions", params(KeyFilter), responses((status = OK, body = api::SizedJob), (status = "4XX", body = api::Problem)))]
pub async fn find(
    State(term): State<Term>,
    by: Viewer,
    Params(KeyFilter { key }): Params<KeyFilter>,
) -> Reply<api::SizedJob> {
    let found = term.engine.try_call(move |state, now| {
        let unknown = || Refused::new("unknown-key", "none of your jobs has that key");
        let (id, view) = (state.job_with_key(&by.user, &key).ok_or_else(unknown)?, state.view(now));
        Ok(sizing::job(view, view.job(id)?))
    });
    Ok(Json(found.await?))
}

pub fn take_in(
    state: &mut engine::State,
    now: Time,
    submission: Submission,
    program: Program,
) -> Result<(JobId, api::SizedJob), Refused> {
    let id = state.cluster.new_job_id();
    state.submit(now, id, submission, Some(program))?;
    let (view, job) = (state.view(now), state.view(now).job(id)?);
    Ok((id, api::SizedJob { notes: view.cluster.size_notes(now, job), ..sizing::job(view, job) }))
}

fn earlier_job(
    state: &engine::State,
    now: Time,
    job: &Submission,
) -> Result<Option<JobId>, Refused> {
    let earlier = job.flow.key.as_ref().and_then(|key| state.job_with_key(&job.user, &key.name));
    let Some(id) = earlier else { return Ok(None) };
    if state.view(now).job(id)?.record.submission.flow.key == job.flow.key {
        return Ok(Some(id));
    }
    let message = format!(
        "that key belongs to job {id}, which has another command or other copies; choose a new key"
    );
    Err(Refused::new("key-reused", message))
}

fn read(
    term: &Term,
    by: &Viewer,
    mut wanted: api::Submission,
) -> Result<(Submission, Program), Error> {
    let parse = |names: &[String]| -> Result<_, Refused> {
        names.iter().map(|name| term.site.parse_job(name.trim())).collect()
    };
    if wanted.key.as_ref().is_some_and(|key| key.trim().is_empty()) {
        return Err(bad_request("the key is empty; give it some text, or leave it out"));
    }
    let key = wanted.key.clone().map(|name| Key { name, digest: request_digest(&wanted) }.into());
    let flow = Flow {
        after: parse(&wanted.after)?,
        after_any: parse(&wanted.after_any)?,
        max_running: wanted.max_running,
        key,
        webhook: wanted
            .webhook
            .map(|api::JobWebhook { url, only_failures }| Hook { url, only_failures }.into()),
        ..Flow::default()
    };
    let (copies, image) = (wanted.job.copies, hand_on_image(&mut wanted.job, wanted.image)?);
    let (mut submission, program) = split(wanted.job, &by.user, by.groups.clone())?;
    submission.flow = flow;
    image.inspect(|reference| submission.set_tag(Submission::IMAGE_TAG, reference));
    if let Some(indices) = wanted.indices {
        let enough = indices.highest().unwrap_or(0).saturating_add(1);
        submission.keep_only(indices, if copies == 1 { enough } else { copies });
    }
    wanted.stall_after_ms.inspect(|&it| submission.set_span(Submission::STALL_AFTER_TAG, it));
    submission.tags.extend(wanted.right_size.map(|is_wanted| match is_wanted {
        true => Submission::RIGHT_SIZE_TAG.into(),
        false => Submission::NO_RIGHT_SIZE_TAG.into(),
    }));
    Ok((submission, program))
}

/// Puts the image where a node looks for it, and gives its reference.
fn hand_on_image(job: &mut api::NewJob, image: Option<Image>) -> Result<Option<String>, Error> {
    if Image::is_in(&job.environment) {
        return Err(bad_request(
            "the variable CREEL_RUN_IMAGE is Creel's own; unset it, and use --image",
        ));
    }
    let Some(Image { reference, mounts, .. }) = image else { return Ok(None) };
    if job.directory.is_some() {
        return Err(bad_request("a job with an image runs in a new folder; leave `directory` out"));
    }
    let image = Image::new(&reference, mounts).map_err(bad_request)?;
    image.put_in(&mut job.environment);
    Ok(Some(image.reference))
}

/// Only what makes it other work. The rest may differ between one try and the next.
fn request_digest(wanted: &api::Submission) -> String {
    let indices = wanted.indices.as_ref().map(ToString::to_string).unwrap_or_default();
    digest(&[digest(&wanted.job.command), wanted.job.copies.to_string(), indices])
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
    let unnamed =
        job.name.is_none().then(|| format!("{}={}", Submission::COMMAND_TAG, digest(&command)));
    let name = job.name.unwrap_or_else(|| {
        Path::new(program).file_name().unwrap_or_default().to_string_lossy().into()
    });
    // Set for every native job, and so inherited by a `creel run` inside one.
    let launcher = environment.get("CREEL_JOB").and_then(|job| job.parse::<u32>().ok());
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
        tags: launcher
            .map(|job| format!("{}={job}", Submission::LAUNCHER_TAG))
            .into_iter()
            .chain(unnamed)
            .collect(),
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

/// Tells commands apart without showing their arguments. It is stored, so it must never change.
fn digest(command: &[String]) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(command.join("\0").as_bytes());
    format!("{:016x}", hasher.finish())
}
