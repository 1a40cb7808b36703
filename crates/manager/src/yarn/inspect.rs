//! The rest of the client protocol: what the `yarn` command looks at and changes.

use creel_control::{Refused, Update};
use creel_types::JobId;
use creel_yarn::Exception;
use creel_yarn::ipc::Call;
use creel_yarn::messages::*;
use prost::Message;

use super::client::job_named;
use super::inventory::{attempt_reports, container_report, node_reports, queue_info, queue_rights};
use super::{delegation, exception, timeouts};
use crate::site::access::{Caller, Viewer};
use crate::term::Term;
use crate::views::View;

pub async fn answer(term: &Term, caller: &Caller, call: Call) -> Result<Vec<u8>, Exception> {
    let viewer = caller.viewer().await;
    match call.method.as_str() {
        "getClusterNodes" => {
            let filter: GetClusterNodesRequest = call.request()?;
            let wanted = move |node: &NodeReport| {
                filter.states.is_empty() || filter.states.contains(&node.state().into())
            };
            let nodes = |view: View| node_reports(view).filter(wanted).collect();
            read(term, |view| GetClusterNodesResponse { nodes: nodes(view) }).await
        }
        "getClusterNodeLabels" => read(term, labels).await,
        "getQueueInfo" => {
            let request: GetQueueInfoRequest = call.request()?;
            read(term, move |view| GetQueueInfoResponse {
                queue: queue_info(view, &viewer, &request),
            })
            .await
        }
        "getQueueUserAcls" => read(term, move |view| queue_rights(view, &viewer)).await,
        "getApplicationAttempts" => {
            let request: GetApplicationAttemptsRequest = call.request()?;
            let job = job_named(term, request.application).map_err(exception)?;
            let encode = |History { attempts, .. }| {
                GetApplicationAttemptsResponse { attempts }.encode_to_vec()
            };
            History::read(term, viewer, job, encode).await.map_err(exception)
        }
        "getApplicationAttemptReport" => {
            let request: GetApplicationAttemptReportRequest = call.request()?;
            read_attempt(term, viewer, request.attempt, |mut history| {
                Ok(GetApplicationAttemptReportResponse { report: history.attempts.pop() })
            })
            .await
        }
        "getContainers" => {
            let request: GetContainersRequest = call.request()?;
            read_attempt(term, viewer, request.attempt, |History { mut containers, .. }| {
                containers.retain(|container| container.state() != ContainerState::CComplete);
                Ok(GetContainersResponse { containers })
            })
            .await
        }
        "getContainerReport" => {
            let GetContainerReportRequest { container } = call.request()?;
            read_attempt(term, viewer, container.unwrap_or_default().attempt, move |history| {
                let report = history.containers.into_iter().find(|it| it.container == container);
                let unknown = || Exception::no_such_container("the attempt has no such container");
                Ok(GetContainerReportResponse { report: Some(report.ok_or_else(unknown)?) })
            })
            .await
        }
        "moveApplicationAcrossQueues" => {
            let MoveApplicationAcrossQueuesRequest { application, queue } = call.request()?;
            let id = job_named(term, Some(application)).map_err(exception)?;
            move_job(term, viewer, id, queue).await.map(|_| Vec::new()).map_err(exception)
        }
        "updateApplicationPriority" => {
            let UpdateApplicationPriorityRequest { application, priority } = call.request()?;
            let id = job_named(term, Some(application)).map_err(exception)?;
            let priority =
                set_priority(term, viewer, id, priority.priority()).await.map_err(exception)?;
            Ok(UpdateApplicationPriorityResponse {
                priority: Some(Priority { priority: Some(priority) }),
            }
            .encode_to_vec())
        }
        "updateApplicationTimeouts" => {
            timeouts::update(term, viewer, call.request()?).await.map_err(exception)
        }
        "getDelegationToken" | "renewDelegationToken" | "cancelDelegationToken" => {
            delegation::answer(term, caller.clone(), call).await
        }
        "getResourceProfiles" | "getResourceProfile" => {
            Err(Exception::not_enabled("Creel has no resource profiles; ask for memory and cores"))
        }
        _ => Err(call.unknown()),
    }
}

async fn read<M: Message>(
    term: &Term,
    report: impl FnOnce(View) -> M + Send + 'static,
) -> Result<Vec<u8>, Exception> {
    term.readers.read(|view| report(view).encode_to_vec()).await.map_err(exception)
}

async fn read_attempt<M: Message>(
    term: &Term,
    viewer: Viewer,
    attempt: Option<ApplicationAttemptId>,
    report: impl FnOnce(History) -> Result<M, Exception> + Send + 'static,
) -> Result<Vec<u8>, Exception> {
    let job = job_named(term, attempt.unwrap_or_default().application).map_err(exception)?;
    let encoded = History::read(term, viewer, job, move |history| {
        let unknown = || Exception::no_such_attempt(format!("job {job} has no such attempt"));
        Ok(report(history.only(attempt).ok_or_else(unknown)?)?.encode_to_vec())
    });
    encoded.await.map_err(exception)?
}

fn labels(view: View) -> GetClusterNodeLabelsResponse {
    let names = view.cluster.nodes().flat_map(|(_, node)| &node.record.info.labels);
    let names: std::collections::BTreeSet<_> = names.collect();
    let label = |name: &String| NodeLabel { name: Some(name.clone()), exclusive: Some(false) };
    GetClusterNodeLabelsResponse { labels: names.into_iter().map(label).collect() }
}

/// Gives the queue's full path.
pub async fn move_job(
    term: &Term,
    by: Viewer,
    id: JobId,
    queue: String,
) -> Result<String, Refused> {
    let moved = term.engine.try_call(move |state, now| {
        if state.view(now).job_to_change(&by, id)?.record.outcome.is_some() {
            let message = format!("job {id} has ended, so it cannot move");
            return Err(Refused::new("bad-request", message));
        }
        state.change(now, &by, id, Update { queue: Some(queue), ..Update::default() })?;
        Ok(state.view(now).job(id)?.record.queue().into())
    });
    moved.await
}

/// Gives the priority that it has now. As in YARN, an ended job keeps its own.
pub async fn set_priority(
    term: &Term,
    by: Viewer,
    id: JobId,
    priority: i32,
) -> Result<i32, Refused> {
    let changed = term.engine.try_call(move |state, now| {
        if state.view(now).job_to_change(&by, id)?.record.outcome.is_none() {
            state.change(now, &by, id, Update { priority: Some(priority), ..Update::default() })?;
        }
        Ok(state.view(now).job(id)?.record.submission.priority)
    });
    changed.await
}

/// A job's attempts and all its containers.
pub struct History {
    pub attempts: Vec<ApplicationAttemptReport>,
    pub containers: Vec<ContainerReport>,
}

impl History {
    /// It may be long, so it never leaves the reader's thread.
    pub async fn read<T: Send + 'static>(
        term: &Term,
        viewer: Viewer,
        id: JobId,
        read: impl FnOnce(Self) -> T + Send + 'static,
    ) -> Result<T, Refused> {
        let all = term.readers.containers(id).await?;
        let answer = term.readers.try_read(move |view| {
            let job = view.job(id)?;
            let containers =
                all.iter().map(|it| container_report(view, &viewer, job, it)).collect();
            Ok(read(Self { attempts: attempt_reports(view, &viewer, job, &all), containers }))
        });
        answer.await
    }

    pub fn only(mut self, attempt: Option<ApplicationAttemptId>) -> Option<Self> {
        self.attempts.retain(|it| it.attempt == attempt);
        self.containers.retain(|it| it.container.is_some_and(|id| id.attempt == attempt));
        (!self.attempts.is_empty()).then_some(self)
    }
}
