//! The rest of the client protocol: what the `yarn` command looks at and changes.

use creel_control::{Job, Refused};
use creel_types::JobId;
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::*;
use prost::Message;

use super::client::job_named;
use super::exception;
use crate::access::Caller;
use crate::state::State;
use crate::term::Term;

pub async fn answer(term: &Term, caller: &Caller, call: Call) -> Result<Vec<u8>, Exception> {
    match call.method.as_str() {
        "getClusterNodes" => {
            let filter: GetClusterNodesRequest = call.request()?;
            let wanted = move |node: &NodeReport| {
                filter.states.is_empty() || filter.states.contains(&node.state().into())
            };
            read(term, |state, now| GetClusterNodesResponse {
                nodes: state.node_reports(now).filter(wanted).collect(),
            })
            .await
        }
        "getClusterNodeLabels" => read(term, |state, _| labels(state)).await,
        "getQueueInfo" => {
            let request: GetQueueInfoRequest = call.request()?;
            read(term, move |state, now| GetQueueInfoResponse {
                queue: state.queue_info(now, &request),
            })
            .await
        }
        "getQueueUserAcls" => {
            let (caller, groups) = (caller.clone(), caller.groups().await);
            read(term, move |state, now| state.queue_rights(now, &caller, &groups)).await
        }
        "getApplicationAttempts" => {
            let request: GetApplicationAttemptsRequest = call.request()?;
            let history =
                History::of(term, job_named(term, request.application).map_err(exception)?).await;
            Ok(GetApplicationAttemptsResponse { attempts: history.map_err(exception)?.attempts }
                .encode_to_vec())
        }
        "getApplicationAttemptReport" => {
            let request: GetApplicationAttemptReportRequest = call.request()?;
            let report = History::of_attempt(term, request.attempt).await?.attempts.pop();
            Ok(GetApplicationAttemptReportResponse { report }.encode_to_vec())
        }
        "getContainers" => {
            let request: GetContainersRequest = call.request()?;
            let mut containers = History::of_attempt(term, request.attempt).await?.containers;
            containers.retain(|container| container.state() != ContainerState::CComplete);
            Ok(GetContainersResponse { containers }.encode_to_vec())
        }
        "getContainerReport" => {
            let GetContainerReportRequest { container } = call.request()?;
            let history = History::of_attempt(term, container.unwrap_or_default().attempt).await?;
            let report = history.containers.into_iter().find(|it| it.container == container);
            let report = report
                .ok_or_else(|| Exception::no_such_container("the attempt has no such container"))?;
            Ok(GetContainerReportResponse { report: Some(report) }.encode_to_vec())
        }
        "moveApplicationAcrossQueues" => {
            let MoveApplicationAcrossQueuesRequest { application, queue } = call.request()?;
            let id = job_named(term, Some(application)).map_err(exception)?;
            move_job(term, caller, id, queue).await.map(|_| Vec::new()).map_err(exception)
        }
        "updateApplicationPriority" => {
            let UpdateApplicationPriorityRequest { application, priority } = call.request()?;
            let id = job_named(term, Some(application)).map_err(exception)?;
            let priority =
                set_priority(term, caller, id, priority.priority()).await.map_err(exception)?;
            Ok(UpdateApplicationPriorityResponse {
                priority: Some(Priority { priority: Some(priority) }),
            }
            .encode_to_vec())
        }
        "getDelegationToken" | "renewDelegationToken" | "cancelDelegationToken" => {
            Err(std::io::Error::other(
                "Creel has no Kerberos; its tokens come from `creel token create`",
            )
            .into())
        }
        "getResourceProfiles" | "getResourceProfile" => {
            Err(Exception::not_enabled("Creel has no resource profiles; ask for memory and cores"))
        }
        _ => Err(call.unknown()),
    }
}

async fn read<M: Message + 'static>(
    term: &Term,
    report: impl FnOnce(&State, creel_types::Time) -> M + Send + 'static,
) -> Result<Vec<u8>, Exception> {
    let report = term.engine.call(|state, now| report(state, now)).await;
    Ok(report.map_err(exception)?.encode_to_vec())
}

fn labels(state: &State) -> GetClusterNodeLabelsResponse {
    let names = state.cluster.nodes().flat_map(|(_, node)| &node.record.info.labels);
    let names: std::collections::BTreeSet<_> = names.collect();
    let label = |name: &String| NodeLabel { name: Some(name.clone()), exclusive: Some(false) };
    GetClusterNodeLabelsResponse { labels: names.into_iter().map(label).collect() }
}

/// Gives the queue's full path.
pub async fn move_job(
    term: &Term,
    caller: &Caller,
    id: JobId,
    queue: String,
) -> Result<String, Refused> {
    let (caller, groups) = (caller.clone(), caller.groups().await);
    let moved = term.engine.try_call(move |state, now| {
        if state.job_of(&caller, &groups, id)?.record.outcome.is_some() {
            return Err(Refused::new(
                "bad-request",
                format!("job {id} has ended, so it cannot move"),
            ));
        }
        state.cluster.move_job(now, id, queue)?;
        Ok(state.job(id)?.record.queue().into())
    });
    moved.await
}

/// Gives the priority that it has now. As in YARN, an ended job keeps its own.
pub async fn set_priority(
    term: &Term,
    caller: &Caller,
    id: JobId,
    priority: i32,
) -> Result<i32, Refused> {
    let (caller, groups) = (caller.clone(), caller.groups().await);
    let changed = term.engine.try_call(move |state, now| {
        if state.job_of(&caller, &groups, id)?.record.outcome.is_none() {
            state.cluster.set_priority(now, id, priority)?;
        }
        Ok(state.job(id)?.record.submission.priority)
    });
    changed.await
}

/// A job's attempts and all its containers.
pub struct History {
    pub attempts: Vec<ApplicationAttemptReport>,
    pub containers: Vec<ContainerReport>,
}

impl History {
    pub async fn of(term: &Term, id: JobId) -> Result<Self, Refused> {
        let containers = term.engine.containers(id).await?;
        term.engine
            .try_call(move |state, now| {
                Ok(Self::new(state, now, state.job(id)?, containers.iter().collect()))
            })
            .await
    }

    async fn of_attempt(
        term: &Term,
        attempt: Option<ApplicationAttemptId>,
    ) -> Result<Self, Exception> {
        let job = job_named(term, attempt.unwrap_or_default().application).map_err(exception)?;
        let history = Self::of(term, job).await.map_err(exception)?.only(attempt);
        history.ok_or_else(|| Exception::no_such_attempt(format!("job {job} has no such attempt")))
    }

    pub fn only(mut self, attempt: Option<ApplicationAttemptId>) -> Option<Self> {
        self.attempts.retain(|it| it.attempt == attempt);
        self.containers.retain(|it| it.container.is_some_and(|id| id.attempt == attempt));
        (!self.attempts.is_empty()).then_some(self)
    }

    fn new(
        state: &State,
        now: creel_types::Time,
        job: &Job,
        containers: Vec<&creel_control::Container>,
    ) -> Self {
        Self {
            attempts: state.attempt_reports(now, job, &containers),
            containers: containers
                .iter()
                .map(|it| state.container_report(&job.record, it))
                .collect(),
        }
    }
}
