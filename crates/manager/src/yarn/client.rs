//! The client protocol: submitting, watching and killing applications.

use std::time::Duration;

use creel_control::{NodeCondition, Refused};
use creel_types::JobId;
use creel_types::node::capability;
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::*;
use prost::Message;

use super::{Client, exception, submission};
use crate::access::Caller;
use crate::lock;
use crate::state::State;
use crate::term::Term;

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
        "submitApplication" => submit(term, &client.caller, call.request()?).await.map(encode),
        "getApplicationReport" => report(term, client, call.request()?).await.map(encode),
        "getApplications" => applications(term, call.request()?).await.map(encode),
        "forceKillApplication" => kill(term, client, call.request()?).await.map(encode),
        "getClusterMetrics" => term.engine.call(|state, _| encode(metrics(state))).await,
        "getResourceTypeInfo" => {
            term.engine
                .call(|state, _| {
                    encode(GetAllResourceTypeInfoResponse { types: state.resource_types() })
                })
                .await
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
    term.site.id.read_application(&id).ok_or_else(|| crate::state::no_such_job(&name()))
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
    request: SubmitApplicationRequest,
) -> Result<(), Refused> {
    let context = request.context.unwrap_or_default();
    let id = job_named(term, context.application)?;
    let groups = caller.groups().await;
    let java_services = term.engine.call(|state, _| {
        let mut nodes = state.cluster.nodes().peekable();
        nodes.peek().is_some() && nodes.all(|(_, node)| node.has(capability::JAVA_SERVICES))
    });
    let java_services = java_services.await?;
    let (submission, program) =
        submission::read(context, &caller.user, groups, java_services).await?;
    let submitted = term.engine.try_call(move |state, now| match state.cluster.job(id) {
        // The client repeats a call whose answer it lost.
        Some(known)
            if known.record.submission.user == submission.user
                && !known.record.submission.work.is_native() =>
        {
            Ok(())
        }
        _ => state.submit(now, id, submission, program),
    });
    submitted.await
}

async fn report(
    term: &Term,
    client: &Client,
    request: GetApplicationReportRequest,
) -> Result<GetApplicationReportResponse, Refused> {
    let id = job_named(term, request.application)?;
    let user = client.caller.user.clone();
    let last = *lock(&client.last_report);
    let fresh = term.engine.watch(id, REPORT_HOLD, move |state, now, overdue| {
        let report = match state.job(id) {
            Ok(job) => state.application_report(now, job, Some(&user)),
            Err(refused) => return Some(Err(refused)),
        };
        if report.user() == user {
            state.cluster.submitter_seen(now, id);
        }
        let glance = Glance { job: id, state: report.state() };
        let awaited =
            report.master_token.is_some() && glance.state == YarnApplicationState::Accepted;
        let over = glance.state > YarnApplicationState::Running;
        (overdue || awaited || over || last != Some(glance)).then_some(Ok((glance, report)))
    });
    let (glance, report) = fresh.await??;
    *lock(&client.last_report) = Some(glance);
    Ok(GetApplicationReportResponse { report: Some(report) })
}

async fn applications(
    term: &Term,
    filter: GetApplicationsRequest,
) -> Result<GetApplicationsResponse, Refused> {
    let listing = term.engine.call(move |state, now| {
        let limit = filter.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        state
            .jobs_matching(&filter)
            .take(limit)
            .map(|job| state.application_report(now, job, None))
            .collect()
    });
    Ok(GetApplicationsResponse { reports: listing.await? })
}

async fn kill(
    term: &Term,
    client: &Client,
    request: KillApplicationRequest,
) -> Result<KillApplicationResponse, Refused> {
    let id = job_named(term, request.application)?;
    let (caller, groups) = (client.caller.clone(), client.caller.groups().await);
    term.engine
        .try_call(move |state, now| state.kill(now, &caller, &groups, id, request.diagnostics()))
        .await?;
    let gone = term.engine.watch(id, REPORT_HOLD, move |state, _, overdue| {
        let gone = state.cluster.job(id).is_none_or(|job| job.is_settled());
        (gone || overdue).then_some(gone)
    });
    Ok(KillApplicationResponse { completed: Some(gone.await?) })
}

fn metrics(state: &State) -> GetClusterMetricsResponse {
    let mut metrics = YarnClusterMetrics::default();
    for (_, node) in state.cluster.nodes() {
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
