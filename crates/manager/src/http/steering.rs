//! Routes that change, pause and kill jobs.

use axum::Json;
use axum::extract::State;
use creel_api as api;
use creel_control::{Refused, Update};
use creel_types::JobId;

use super::reply::{Body, NamedJob, Reply};
use crate::site::access::Viewer;
use crate::term::Term;
use crate::views::sizing;

/// Kills a job. One that has ended stays as it is.
#[utoipa::path(post, path = "/jobs/{id}/kill", params(("id" = String, Path)), responses((status = OK, body = api::Job), (status = "4XX", body = api::Problem)))]
pub async fn kill(State(term): State<Term>, by: Viewer, NamedJob(id): NamedJob) -> Reply<api::Job> {
    let killed = term.engine.try_call(move |state, now| {
        state.kill(now, &by, id, "")?;
        state.view(now).job_view_of(id)
    });
    Ok(Json(killed.await?))
}

/// Kills several jobs in one moment, or none if any is not the caller's to kill.
#[utoipa::path(post, path = "/kills", request_body = api::Kills, responses((status = OK, body = Vec<api::Job>), (status = "4XX", body = api::Problem)))]
pub async fn kill_all(
    State(term): State<Term>,
    by: Viewer,
    Body(kills): Body<api::Kills>,
) -> Reply<Vec<api::Job>> {
    let ids = kills.jobs.iter().map(|name| term.site.parse_job(name));
    let mut ids = ids.collect::<Result<Vec<_>, Refused>>()?;
    ids.sort_unstable();
    ids.dedup();
    let killed = term.engine.try_call(move |state, now| {
        ids.iter().try_for_each(|&id| state.view(now).job_to_change(&by, id).map(drop))?;
        let mut killed = Vec::new();
        for id in ids {
            // A full history may forget an ended one as another ends.
            if state.kill(now, &by, id, "").is_ok() {
                killed.push(state.view(now).job_view_of(id)?);
            }
        }
        Ok(killed)
    });
    Ok(Json(killed.await?))
}

/// Changes a live job's queue, priority or time limit.
#[utoipa::path(patch, path = "/jobs/{id}", params(("id" = String, Path)), request_body = api::JobUpdate, responses((status = OK, body = api::SizedJob), (status = "4XX", body = api::Problem)))]
pub async fn change(
    State(term): State<Term>,
    by: Viewer,
    NamedJob(id): NamedJob,
    Body(wanted): Body<api::JobUpdate>,
) -> Reply<api::SizedJob> {
    let api::JobUpdate { queue, priority, time_limit_ms: time_limit, .. } = wanted;
    let changed = term.engine.try_call(move |state, now| {
        state.change(now, &by, id, Update { queue, priority, time_limit, ..Update::default() })?;
        Ok(sizing::job(state.view(now), state.view(now).job(id)?))
    });
    Ok(Json(changed.await?))
}

/// Has a live job start nothing more. What runs goes on.
#[utoipa::path(post, path = "/jobs/{id}/pause", operation_id = "pause_job", params(("id" = String, Path)), responses((status = OK, body = api::SizedJob), (status = "4XX", body = api::Problem)))]
pub async fn pause(term: State<Term>, by: Viewer, NamedJob(id): NamedJob) -> Reply<api::SizedJob> {
    set_paused(&term, by, id, true).await
}

/// Lets a paused job go on.
#[utoipa::path(post, path = "/jobs/{id}/resume", operation_id = "resume_job", params(("id" = String, Path)), responses((status = OK, body = api::SizedJob), (status = "4XX", body = api::Problem)))]
pub async fn resume(term: State<Term>, by: Viewer, NamedJob(id): NamedJob) -> Reply<api::SizedJob> {
    set_paused(&term, by, id, false).await
}

async fn set_paused(term: &Term, by: Viewer, id: JobId, is_paused: bool) -> Reply<api::SizedJob> {
    let changed = term.engine.try_call(move |state, now| {
        state.view(now).job_to_change(&by, id)?;
        state.cluster.set_paused(now, id, is_paused)?;
        Ok(sizing::job(state.view(now), state.view(now).job(id)?))
    });
    Ok(Json(changed.await?))
}
