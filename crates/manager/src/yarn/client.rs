//! The client protocol: submitting, watching and killing applications.

use std::time::Duration;

use creel_control::{NodeCondition, Refused};
use creel_types::{JobId, JobState, Time};
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::*;
use prost::Message;

use super::reports::{bare_report, diagnostics, jobs_matching, lister, resource_types, state_of};
use super::submission::{self, Application};
use super::{Client, exception, timeouts};
use crate::engine::State;
use crate::lock;
use crate::site::access::Caller;
use crate::site::clock::wall_time;
use crate::site::delegation::Name;
use crate::site::no_such_job;
use crate::site::tokens::{client_token, master_token};
use crate::store::records;
use crate::term::Term;
use crate::views::View;

/// A repeated poll waits this long for news, so the client hears of it at once and logs little.
const REPORT_HOLD: Duration = Duration::from_secs(1);

/// The parts of a report that a polling client acts on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Glance {
    job: JobId,
    state: YarnApplicationState,
}

pub async fn answer(term: &Term, client: &Client, call: Call) -> Result<Vec<u8>, Exception> {
    let answer = match call.method.as_str() {
        "getNewApplication" => new_application(term).await.map(encode),
        "submitApplication" => {
            let request: SubmitApplicationRequest = call.request()?;
            let more: more::SubmitApplicationRequest = call.request()?;
            let (context, more) =
                (request.context.unwrap_or_default(), more.context.unwrap_or_default());
            submit(term, &client.caller, context, more).await.map(encode)
        }
        "getApplicationReport" => report(term, client, call.request()?).await,
        "getApplications" => applications(term, client, call.request()?).await,
        "forceKillApplication" => kill(term, client, call.request()?).await.map(encode),
        "getClusterMetrics" => term.engine.look(|view| encode(metrics(view))).await,
        "getResourceTypeInfo" => {
            let types = term.engine.look(resource_types).await;
            types.map(|types| encode(GetAllResourceTypeInfoResponse { types }))
        }
        _ => return super::inspect::answer(term, &client.caller, call).await,
    };
    answer.map_err(exception)
}

fn encode(message: impl Message) -> Vec<u8> {
    message.encode_to_vec()
}

pub(super) fn job_named(term: &Term, id: Option<ApplicationId>) -> Result<JobId, Refused> {
    let id = id.unwrap_or_default();
    let name = || format!("application_{}_{:04}", id.cluster_timestamp(), id.id());
    term.site.id.read_application(&id).ok_or_else(|| no_such_job(&name()))
}

async fn new_application(term: &Term) -> Result<GetNewApplicationResponse, Refused> {
    let id = term.engine.call(|state, _| state.cluster.new_job_id()).await?;
    // Spark would refuse anything above the true limit itself, and blame a Hadoop setting. This
    // way the job reaches us, and its user reads our arithmetic.
    let no_limit =
        Resource { memory_mb: Some(i32::MAX.into()), cores: Some(i32::MAX), named: Vec::new() };
    Ok(GetNewApplicationResponse {
        application: Some(term.site.id.application(id)),
        largest_container: Some(no_limit),
    })
}

pub async fn submit(
    term: &Term,
    caller: &Caller,
    context: ApplicationSubmissionContext,
    more: more::ApplicationSubmissionContext,
) -> Result<(), Refused> {
    let id = job_named(term, context.application)?;
    let by = caller.viewer().await;
    let application =
        submission::read(&term.site, context, more, &by.user, by.groups.clone()).await?;
    let parent = caller.token;
    let submitted = term.engine.try_call(move |state, now| match state.cluster.job(id) {
        None => {
            // Hadoop's client takes `not-found` to be about the job that it submits.
            let checked = state.view(now).check_steps(&by, &application.submission.flow);
            checked.map_err(|it| Refused::new("bad-job", it.message))?;
            take_in(state, now, id, application, parent)
        }
        // The client repeats a call whose answer it lost.
        Some(known)
            if known.record.submission.user == application.submission.user
                && !known.record.submission.work.is_native() =>
        {
            Ok(())
        }
        Some(_) => state.submit(now, id, application.submission, None),
    });
    submitted.await
}

/// `parent` is the personal token that the submitter's rights rest on.
fn take_in(
    state: &mut State,
    now: Time,
    id: JobId,
    application: Application,
    parent: Option<u32>,
) -> Result<(), Refused> {
    application.check_nodes(&state.cluster)?;
    let Application { submission, master, acl, tokens, .. } = application;
    let user = &submission.user;
    let own_token = || state.delegate(|all| all.issue_to_job(wall_time(), id, user, parent));
    let program = master.map(|master| master.into_program(user, own_token));
    let submitted = state.submit(now, id, submission, program);
    if let Some(tokens) = tokens.filter(|_| submitted.is_ok()) {
        state.save(records::job_tokens(id, Some(&tokens)));
        state.site.renewer.send((id, tokens)).ok();
    }
    match (&submitted, acl) {
        (Ok(()), Some(acl)) => state.share(id, acl),
        (Ok(()), None) => {}
        (Err(_), _) => state.delegate(|all| all.remove(Name::OfJob(id))),
    }
    submitted
}

async fn report(
    term: &Term,
    client: &Client,
    request: GetApplicationReportRequest,
) -> Result<Vec<u8>, Refused> {
    let id = job_named(term, request.application)?;
    let (viewer, last) = (client.caller.viewer().await, *lock(&client.last_report));
    let reader = viewer.clone();
    let fresh = term.engine.watch(id, REPORT_HOLD, move |state, now, overdue| {
        let view = state.view(now);
        let job = match view.job(id) {
            Ok(job) => job,
            Err(refused) => return Some(Err(refused)),
        };
        let (record, glance) = (&job.record, Glance { job: id, state: state_of(&job.record) });
        let is_submitter = record.submission.user == reader.user;
        let runs_master = is_submitter
            && record.submission.work.is_unmanaged()
            && record.state() == JobState::Running;
        let awaited = runs_master && glance.state == YarnApplicationState::Accepted;
        let over = glance.state > YarnApplicationState::Running;
        let report =
            (overdue || awaited || over || last != Some(glance)).then(|| ApplicationReport {
                diagnostics: (!view.is_waiting(job)).then(|| diagnostics(view, &reader, job)),
                master_token: runs_master.then(|| master_token(view.site, id, record.attempt)),
                ..bare_report(view, job)
            });
        let report = report.map(|report| {
            let mut more = timeouts::report(view, record);
            let calls_master = view.site.kerberos.is_some() && record.endpoint.is_some();
            more.report.get_or_insert_default().client_token =
                calls_master.then(|| client_token(view.site, record, &reader.user));
            (glance, report, more)
        });
        if is_submitter {
            state.cluster.submitter_seen(now, id);
        }
        report.map(Ok)
    });
    let (glance, mut report, more) = fresh.await??;
    if report.diagnostics.is_none() {
        let why = term.readers.try_read(move |view| Ok(diagnostics(view, &viewer, view.job(id)?)));
        report.diagnostics = Some(why.await?);
    }
    *lock(&client.last_report) = Some(glance);
    Ok([encode(GetApplicationReportResponse { report: Some(report) }), encode(more)].concat())
}

async fn applications(
    term: &Term,
    client: &Client,
    filter: GetApplicationsRequest,
) -> Result<Vec<u8>, Refused> {
    let viewer = client.caller.viewer().await;
    let listing = term.readers.read(move |view| {
        let limit = filter.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let jobs = jobs_matching(view, &filter).take(limit);
        let reports = jobs.map(lister(view, &viewer)).collect();
        encode(GetApplicationsResponse { reports })
    });
    listing.await
}

async fn kill(
    term: &Term,
    client: &Client,
    request: KillApplicationRequest,
) -> Result<KillApplicationResponse, Refused> {
    let id = job_named(term, request.application)?;
    let by = client.caller.viewer().await;
    term.engine.try_call(move |state, now| state.kill(now, &by, id, request.diagnostics())).await?;
    let gone = term.engine.watch(id, REPORT_HOLD, move |state, _, overdue| {
        let gone = state.cluster.job(id).is_none_or(|job| job.is_settled());
        (gone || overdue).then_some(gone)
    });
    Ok(KillApplicationResponse { completed: Some(gone.await?) })
}

fn metrics(view: View) -> GetClusterMetricsResponse {
    let mut metrics = YarnClusterMetrics::default();
    for (_, node) in view.cluster.nodes() {
        let count = match node.condition() {
            NodeCondition::Ready => &mut metrics.active_nodes,
            NodeCondition::Draining | NodeCondition::Drained => &mut metrics.draining_nodes,
            NodeCondition::Unhealthy(_) | NodeCondition::Disconnected => {
                &mut metrics.unhealthy_nodes
            }
            NodeCondition::Lost => &mut metrics.lost_nodes,
        };
        *count.get_or_insert(0) += 1;
    }
    metrics.nodes = Some(metrics.active_nodes() + metrics.draining_nodes());
    GetClusterMetricsResponse { metrics: Some(metrics) }
}
