//! The master protocol: registering, asking for containers, and saying goodbye.

use std::collections::BTreeSet;
use std::time::Duration;

use creel_control::{
    Allocation, AskKey, AskRow, Availability, Endpoint, Heartbeat, Job, MasterError, Verdict,
};
use creel_types::{JobId, JobState};
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::*;
use prost::Message;

use super::grants::Grants;
use super::inventory::node_report;
use super::reports::{container_status, resource_types};
use super::{Attempt, exception};
use crate::site::tokens::{client_token_key, node_token};
use crate::term::Term;
use crate::views::View;

/// How long a heartbeat with open requests waits for a grant. Spark holds its allocator's lock
/// meanwhile, so not for long.
const ALLOCATE_HOLD: Duration = Duration::from_millis(900);

/// About the mean of a grant and an exit on the wire.
const BYTES_A_CONTAINER: usize = 160;

pub async fn answer(term: &Term, attempt: Attempt, call: Call) -> Result<Vec<u8>, Exception> {
    match call.method.as_str() {
        "registerApplicationMaster" => register(term, attempt, call.request()?).await,
        "allocate" => allocate(term, attempt, call.request()?).await,
        "finishApplicationMaster" => {
            Ok(finish(term, attempt, call.request()?).await?.encode_to_vec())
        }
        _ => Err(call.unknown()),
    }
}

fn master_exception(error: MasterError) -> Exception {
    match error {
        MasterError::Gone(_) => Exception::no_such_attempt(error),
        MasterError::NotRegistered => Exception::not_registered(error),
        MasterError::OutOfStep { .. } => Exception::invalid_master_request(error),
        MasterError::Impossible(_) => Exception::invalid_resource_request(error),
    }
}

fn present(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

async fn register(
    term: &Term,
    Attempt { job, number }: Attempt,
    request: RegisterApplicationMasterRequest,
) -> Result<Vec<u8>, Exception> {
    let endpoint = Endpoint {
        host: request.host().into(),
        port: request.rpc_port(),
        tracking_url: present(request.tracking_url),
    };
    let registered = term.engine.call(move |state, now| {
        state.cluster.register_master(now, job, number, endpoint)?;
        let response = RegisterApplicationMasterResponse {
            largest_container: Some(
                (&state.cluster.scheduler().largest_container(Some(job)).unwrap_or_default())
                    .into(),
            ),
            queue: state.cluster.job(job).map(|job| job.record.queue().into()),
            scheduled_on: vec![
                SchedulerResourceTypes::Memory.into(),
                SchedulerResourceTypes::Cpu.into(),
            ],
            resource_types: resource_types(state.view(now)),
        };
        Ok([response.encode_to_vec(), inheritance(state.view(now), job).encode_to_vec()].concat())
    });
    registered.await.map_err(exception)?.map_err(master_exception)
}

/// The workers that earlier attempts left running, and the tokens for their nodes.
fn inheritance(
    View { site, cluster, .. }: View,
    job: JobId,
) -> more::RegisterApplicationMasterResponse {
    let job = cluster.job(job).expect("it has just registered");
    let (mut grants, mut inherited, mut nodes) =
        (Grants::new(site, &job.record), Vec::new(), BTreeSet::new());
    for (worker, node) in job.inherited_workers().filter_map(|it| Some((it, cluster.node_of(it)?)))
    {
        let mut grant = Container::default();
        grants.describe(worker, &cluster.node(node).record.info, None, &mut grant);
        inherited.push(grant);
        nodes.insert(node);
    }
    let token = |node| node_token(site, &job.record, &cluster.node(node).record.info);
    more::RegisterApplicationMasterResponse {
        client_token_key: Some(client_token_key(site, job.record.id, job.record.attempt)),
        inherited,
        node_tokens: nodes.into_iter().map(token).collect(),
    }
}

fn updated_nodes(view: View, job: &Job) -> more::AllocateResponse {
    let report = |&(node, availability)| {
        let state = match availability {
            Availability::Draining => NodeState::NsDecommissioning,
            Availability::Lost => NodeState::NsLost,
            _ => NodeState::NsRunning,
        };
        NodeReport { state: Some(state.into()), ..node_report(view, node) }
    };
    more::AllocateResponse { updated_nodes: job.updated_nodes().iter().map(report).collect() }
}

async fn allocate(
    term: &Term,
    Attempt { job, number }: Attempt,
    request: AllocateRequest,
) -> Result<Vec<u8>, Exception> {
    let response_id = request.response_id();
    let blacklist = request.blacklist.clone().unwrap_or_default();
    let mut beat = Some(Heartbeat {
        response_id,
        progress: request.progress(),
        releases: request
            .releases
            .iter()
            .filter_map(|id| term.site.id.read_container(id))
            .collect(),
        asks: request.asks.into_iter().map(ask_row).collect(),
        blacklist_additions: blacklist.additions,
        blacklist_removals: blacklist.removals,
    });
    let answered = term.engine.watch(job, ALLOCATE_HOLD, move |state, now, overdue| {
        let heard =
            beat.take().map_or(Ok(()), |beat| state.cluster.heartbeat(now, job, number, beat));
        let reply = heard
            .and_then(|()| state.cluster.reply(job, number, response_id, !overdue))
            .transpose()?;
        Some(reply.map(|allocation| allocate_response(state.view(now), job, allocation)))
    });
    answered.await.map_err(exception)?.map_err(master_exception)
}

fn ask_row(ask: ResourceRequest) -> AskRow {
    let key = AskKey {
        priority: ask.priority.unwrap_or_default().priority(),
        request_id: ask.request_id(),
        resources: ask.size.as_ref().map(Into::into).unwrap_or_default(),
    };
    let count = ask.count().try_into().unwrap_or(0);
    AskRow {
        key,
        count,
        relax_locality: ask.relax_locality(),
        place: ask.place().into(),
        label: present(ask.label),
    }
}

/// Encoded in parts, since joined messages decode as one.
fn allocate_response(view: View, job: JobId, allocation: Allocation) -> Vec<u8> {
    let (site, cluster) = (view.site, view.cluster);
    let entry @ Job { record, .. } = cluster.job(job).expect("it has just answered");
    let warned: Vec<_> = allocation
        .warned
        .iter()
        .map(|&id| PreemptionContainer { id: Some(site.id.container(id)) })
        .collect();
    let head = AllocateResponse {
        response_id: Some(allocation.response_id),
        headroom: cluster.scheduler().job(view.now, job).map(|status| (&status.headroom).into()),
        cluster_nodes: Some(cluster.node_count().max(1) as i32),
        preemption: (!warned.is_empty()).then_some(PreemptionMessage {
            strict: Some(StrictPreemptionContract { containers: warned }),
        }),
        node_tokens: allocation
            .new_nodes
            .iter()
            .map(|&node| node_token(site, record, &cluster.node(node).record.info))
            .collect(),
        priority: Some(Priority { priority: Some(record.submission.priority) }),
        ..Default::default()
    };
    let mut encoded = head.encode_to_vec();
    updated_nodes(view, entry).encode(&mut encoded).expect("a Vec grows");
    encoded.reserve((allocation.granted.len() + allocation.ended.len()) * BYTES_A_CONTAINER);
    let mut grants = Grants::new(site, record);
    let mut part = AllocateResponse { granted: vec![Container::default()], ..Default::default() };
    for (id, ask) in &allocation.granted {
        if let Some(container) = cluster.container(*id)
            && let Some(node) = cluster.node_of(container)
        {
            grants.describe(
                container,
                &cluster.node(node).record.info,
                Some(ask),
                &mut part.granted[0],
            );
            part.encode(&mut encoded).expect("a Vec grows");
        }
    }

    let ended = allocation.ended.iter().filter_map(|&id| cluster.container(id));
    let completed = ended.map(|it| container_status(view, it)).collect();
    AllocateResponse { completed, ..Default::default() }.encode(&mut encoded).expect("a Vec grows");
    encoded
}

async fn finish(
    term: &Term,
    Attempt { job, number }: Attempt,
    request: FinishApplicationMasterRequest,
) -> Result<FinishApplicationMasterResponse, Exception> {
    let state = match request.final_status() {
        FinalApplicationStatus::AppFailed => JobState::Failed,
        FinalApplicationStatus::AppKilled => JobState::Killed,
        FinalApplicationStatus::AppUndefined => JobState::Running,
        _ => JobState::Succeeded,
    };
    let verdict = Verdict {
        state,
        diagnostics: request.diagnostics().into(),
        tracking_url: present(request.tracking_url),
    };
    let finished =
        term.engine.call(move |state, now| state.cluster.finish_master(now, job, number, verdict));
    finished.await.map_err(exception)?.map_err(master_exception)?;
    Ok(FinishApplicationMasterResponse { unregistered: Some(true) })
}
