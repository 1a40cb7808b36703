//! The route that runs an ended job again, with the jobs that its failure doomed.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use creel_api as api;
use creel_api::link::Program;
use creel_control::{Flow, Job, JobRecord, Refused, Reruns, Submission, Work};
use creel_types::{Indices, JobId, JobState, Time};

use super::reply::{Body, NamedJob, Reply};
use super::submissions::take_in;
use crate::engine;
use crate::site::access::Viewer;
use crate::store::records;
use crate::term::Term;
use crate::views::View;

/// The job and its dependents, each after those that it waits for.
struct Plan {
    jobs: Vec<JobRecord>,
    reruns: Reruns,
    notes: Vec<String>,
}

/// Submits a new job like an ended native one, with its command, folder, environment and user.
#[utoipa::path(post, path = "/jobs/{id}/rerun", params(("id" = String, Path)), request_body = api::Rerun, responses((status = OK, body = api::Reran), (status = "4XX", body = api::Problem)))]
pub async fn rerun(
    State(term): State<Term>,
    by: Viewer,
    NamedJob(id): NamedJob,
    Body(wanted): Body<api::Rerun>,
) -> Reply<api::Reran> {
    let (viewer, with_dependents) = (by.clone(), wanted.dependents);
    let plan = term.readers.try_read(move |view| plan(view, &viewer, id, with_dependents)).await?;
    let after = wanted.after.iter().map(|name| term.site.parse_job(name.trim()));
    let after = Flow { after: after.collect::<Result<_, _>>()?, ..Flow::default() };
    let part = match wanted.failed {
        true => Some(unfinished(&term, &plan.jobs[0]).await?),
        false => None,
    };
    let ids = Vec::from_iter(plan.jobs.iter().map(|job| job.id));
    let programs = term.readers.stored(move |store| {
        ids.into_iter().map(|id| Ok(records::read_command(store, id)?.ok_or(id))).collect()
    });
    let programs: Result<Vec<_>, JobId> = programs.await?;
    let programs = programs.map_err(|id| {
        cannot(format!("job {id} ended before commands were kept; submit it with `creel run`"))
    })?;
    let reran = term.engine.try_call(move |state, now| {
        let mut submitted = Vec::new();
        state.view(now).check_steps(&by, &after)?;
        let first = |view: View, job: &mut Submission| {
            redirect(view, &mut job.flow, &after.after);
            change(job, wanted, part)
        };
        let reran = submit(state, now, &by, (plan, programs), first, &mut submitted);
        if reran.is_err() {
            let message = "It was withdrawn, since a job that was to follow it was refused.";
            submitted.into_iter().for_each(|id| state.cluster.kill(now, id, message.into()));
        }
        reran
    });
    Ok(Json(reran.await?))
}

fn cannot(message: String) -> Refused {
    Refused::new("cannot-rerun", message)
}

fn plan(view: View, by: &Viewer, id: JobId, with_dependents: bool) -> Result<Plan, Refused> {
    let job = view.own_job(by, id)?;
    if !job.record.submission.work.is_native() {
        return Err(cannot(format!(
            "job {id} is a YARN job, whose files its own client staged; submit it again with that"
        )));
    }
    if !job.is_settled() {
        return Err(cannot(format!(
            "job {id} has not finished; `creel wait {id}` or `creel kill {id}` first"
        )));
    }
    let reruns = Reruns::of(view.cluster);
    let doomed = if with_dependents { reruns.doomed_by(view.cluster, id) } else { Vec::new() };
    let (mut jobs, mut notes, mut left_out) =
        (vec![job.record.clone()], Vec::new(), BTreeSet::new());
    for id in doomed {
        let Job { record, .. } = view.job(id)?;
        let obstacle = if view.own_job(by, id).is_err() {
            "is another user's"
        } else if !record.submission.work.is_native() {
            "is a YARN job, which its own client has to submit"
        } else if record.submission.flow.after.iter().any(|step| left_out.contains(step)) {
            "waits for one that is left out"
        } else {
            jobs.push(record.clone());
            continue;
        };
        left_out.insert(id);
        notes.push(format!("Job {id} is left out: it {obstacle}."));
    }
    Ok(Plan { jobs, reruns, notes })
}

async fn unfinished(term: &Term, job: &JobRecord) -> Result<Indices, Refused> {
    let id = job.id;
    if job.submission.gang {
        return Err(cannot(format!("job {id} is a gang, which runs whole; leave out --failed")));
    }
    let (containers, job) = (term.readers.containers(id).await?, job.clone());
    let indices = crate::readers::aside(move || job.unfinished_copies(containers.iter())).await?;
    match indices.is_empty() {
        true => Err(cannot(format!("no copy of job {id} failed; leave out --failed to run all"))),
        false => Ok(indices),
    }
}

fn redirect(view: View, flow: &mut Flow, after: &[JobId]) {
    let is_lost = |&step: &JobId| {
        view.job(step)
            .is_ok_and(|it| matches!(it.record.state(), JobState::Failed | JobState::Killed))
    };
    if !after.is_empty() {
        flow.after = flow.after.iter().filter(|it| !is_lost(it)).chain(after).copied().collect();
    }
}

fn change(job: &mut Submission, wanted: api::Rerun, part: Option<Indices>) {
    if let Work::Native { resources, retries, .. } = &mut job.work {
        resources.memory = wanted.memory_mb.unwrap_or(resources.memory);
        resources.cpu = wanted.millicores.unwrap_or(resources.cpu);
        *retries = wanted.retries.unwrap_or(*retries);
    }
    job.time_limit = wanted.time_limit_ms.or(job.time_limit);
    job.queue = wanted.queue.or(job.queue.take());
    job.priority = wanted.priority.unwrap_or(job.priority);
    job.flow.max_running = wanted.max_running.or(job.flow.max_running);
    if let Some(indices) = part {
        job.keep_only(indices, job.sweep_size());
    }
}

fn submit(
    state: &mut engine::State,
    now: Time,
    by: &Viewer,
    (Plan { jobs, mut reruns, notes }, programs): (Plan, Vec<Program>),
    change_first: impl FnOnce(View, &mut Submission),
    submitted: &mut Vec<JobId>,
) -> Result<api::Reran, Refused> {
    let (mut change_first, mut shown) = (Some(change_first), Vec::new());
    for (record, program) in jobs.into_iter().zip(programs) {
        let mut submission = reruns.again(&state.cluster, &record);
        change_first.take().into_iter().for_each(|change| change(state.view(now), &mut submission));
        if submission.user == by.user {
            submission.groups.clone_from(&by.groups);
        }
        let (id, job) = take_in(state, now, submission, program)?;
        reruns.note(record.id, id);
        submitted.push(id);
        shown.push(job);
    }
    let mut job = shown.remove(0);
    job.notes.extend(notes);
    Ok(api::Reran { job, dependents: shown })
}
