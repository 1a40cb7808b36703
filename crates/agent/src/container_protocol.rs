//! YARN's container protocol, through which a master starts and stops its own containers.

use std::time::Duration;

use creel_api::link::Welcome;
use creel_types::node::Exit;
use creel_types::{ContainerId, JobId};
use creel_yarn::ipc::{CONTAINER_PROTOCOL, Call, Peer, Security, Service};
use creel_yarn::messages::{
    self as wire, ContainerExceptionMap, ContainerLaunchContext, ContainerState, ContainerStatus,
    ContainerTokenIdentifier, GetContainerStatusesRequest, GetContainerStatusesResponse,
    NmTokenIdentifier, NodeId, StartContainerRequest, StartContainersRequest,
    StartContainersResponse, StopContainersRequest, StopContainersResponse,
};
use creel_yarn::tokens::MasterKey;
use creel_yarn::{ClusterId, Exception, exit_status};
use prost::Message;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};

use crate::{machine, shuffle};

/// A master can hear of a grant before the node does.
const RESERVATION_PATIENCE: Duration = Duration::from_secs(5);

/// A master's wish for one of its containers. The answer is where that stood beforehand.
pub struct Request {
    pub container: ContainerId,
    pub wish: Wish,
    pub answer: oneshot::Sender<Standing>,
}

pub enum Wish {
    /// Has no effect unless the container is reserved.
    Start(Box<ContainerLaunchContext>),
    Stop,
    Status,
}

pub enum Standing {
    Unknown,
    Reserved,
    Running,
    Exited(Exit),
}

pub struct ContainerService {
    pub node: NodeId,
    pub http_port: u16,
    pub security: Security,
    pub welcome: watch::Receiver<Welcome>,
    pub requests: mpsc::UnboundedSender<Request>,
}

impl Service for ContainerService {
    type Caller = JobId;

    fn security(&self) -> &Security {
        &self.security
    }

    fn token_holder(&self, identifier: &[u8]) -> Result<(JobId, Vec<u8>), Exception> {
        let key = self.welcome.borrow().node_token_key.clone();
        let key = MasterKey::new(key.id, &key.bytes);
        let token: NmTokenIdentifier = key.read(identifier)?;
        let attempt = token.attempt.and_then(|attempt| self.cluster().read_attempt(&attempt));
        match attempt.filter(|_| token.node.as_ref() == Some(&self.node)) {
            Some((job, _)) => Ok((job, key.password(identifier))),
            None => Err(Exception::invalid_token("this node token is for another node or cluster")),
        }
    }

    fn tokenless(&self, _: Peer) -> Result<JobId, Exception> {
        Err(Exception::access_denied("a node takes calls only with the node token from `allocate`"))
    }

    async fn call(&self, &job: &JobId, call: Call) -> Result<Vec<u8>, Exception> {
        match (call.protocol.as_str(), call.method.as_str()) {
            (CONTAINER_PROTOCOL, "startContainers") => {
                Ok(self.start_all(job, call.request()?).await?.encode_to_vec())
            }
            (CONTAINER_PROTOCOL, "stopContainers") => {
                Ok(self.stop_all(job, call.request()?).await.encode_to_vec())
            }
            (CONTAINER_PROTOCOL, "getContainerStatuses") => {
                Ok(self.statuses(job, call.request()?).await.encode_to_vec())
            }
            _ => Err(call.unknown()),
        }
    }
}

impl ContainerService {
    async fn start_all(
        &self,
        job: JobId,
        all: StartContainersRequest,
    ) -> Result<StartContainersResponse, Exception> {
        let key = self.welcome.borrow().container_token_key.clone();
        let key = MasterKey::new(key.id, &key.bytes);
        let mut response = StartContainersResponse::default();
        response.services.push(shuffle::advertisement(self.http_port));
        for StartContainerRequest { context, token } in all.requests {
            let token: ContainerTokenIdentifier = key.verify(&token.unwrap_or_default())?;
            let id = token.container.unwrap_or_default();
            match self.start(job, &token, context.unwrap_or_default()).await {
                Ok(()) => response.succeeded.push(id),
                Err(exception) => response.failed.push(failed(id, exception)),
            }
        }
        Ok(response)
    }

    async fn start(
        &self,
        job: JobId,
        token: &ContainerTokenIdentifier,
        context: ContainerLaunchContext,
    ) -> Result<(), Exception> {
        let container = self.owned(job, &token.container.unwrap_or_default())?;
        let refused =
            |why| Err(Exception::refused(format!("container {container} {why}; ask for another")));
        if token.manager_id() < self.welcome.borrow().epoch.into() {
            return refused("was granted before the manager restarted");
        }
        if token.expires_ms.is_some_and(|expiry| expiry < machine::now().0 as i64) {
            return refused("was not started before its grant expired");
        }
        shuffle::refuse_other_services(&context)?;
        let deadline = Instant::now() + RESERVATION_PATIENCE;
        loop {
            match self.ask(container, Wish::Start(Box::new(context.clone()))).await? {
                Standing::Reserved => return Ok(()),
                Standing::Running | Standing::Exited(_) => {
                    return refused("can be started only once");
                }
                Standing::Unknown if Instant::now() < deadline => {
                    sleep(Duration::from_millis(20)).await
                }
                Standing::Unknown => {
                    return refused("has no room on this node: it ended or was taken back");
                }
            }
        }
    }

    async fn stop_all(&self, job: JobId, request: StopContainersRequest) -> StopContainersResponse {
        let mut response = StopContainersResponse::default();
        for id in request.containers {
            match async { self.ask(self.owned(job, &id)?, Wish::Stop).await }.await {
                Ok(_) => response.succeeded.push(id),
                Err(exception) => response.failed.push(failed(id, exception)),
            }
        }
        response
    }

    async fn statuses(
        &self,
        job: JobId,
        request: GetContainerStatusesRequest,
    ) -> GetContainerStatusesResponse {
        let mut response = GetContainerStatusesResponse::default();
        for id in request.containers {
            match self.status(job, id).await {
                Ok(status) => response.statuses.push(status),
                Err(exception) => response.failed.push(failed(id, exception)),
            }
        }
        response
    }

    async fn status(
        &self,
        job: JobId,
        id: wire::ContainerId,
    ) -> Result<ContainerStatus, Exception> {
        let container = self.owned(job, &id)?;
        let (state, status) = match self.ask(container, Wish::Status).await? {
            Standing::Reserved => (ContainerState::CNew, exit_status::NONE),
            Standing::Running => (ContainerState::CRunning, exit_status::NONE),
            Standing::Exited(Exit::Code(code) | Exit::BadLaunch(code)) => {
                (ContainerState::CComplete, code)
            }
            Standing::Exited(Exit::Signal(signal)) => (ContainerState::CComplete, 128 + signal),
            Standing::Exited(_) => (ContainerState::CComplete, exit_status::ABORTED),
            // Hadoop's clients match on these last words.
            Standing::Unknown => {
                return Err(Exception::refused(format!(
                    "container {container} is not handled by this NodeManager"
                )));
            }
        };
        Ok(ContainerStatus {
            container: Some(id),
            state: Some(state.into()),
            exit_status: Some(status),
            ..ContainerStatus::default()
        })
    }

    fn cluster(&self) -> ClusterId {
        ClusterId(self.welcome.borrow().cluster_timestamp)
    }

    fn owned(&self, job: JobId, id: &wire::ContainerId) -> Result<ContainerId, Exception> {
        let container = self.cluster().read_container(id).filter(|container| container.job == job);
        container.ok_or_else(|| {
            Exception::refused(format!("this container does not belong to job {job}"))
        })
    }

    async fn ask(&self, container: ContainerId, wish: Wish) -> Result<Standing, Exception> {
        let (answer, answered) = oneshot::channel();
        let _ = self.requests.send(Request { container, wish, answer });
        answered.await.map_err(|_| Exception::refused("the node is shutting down"))
    }
}

fn failed(id: wire::ContainerId, exception: Exception) -> ContainerExceptionMap {
    ContainerExceptionMap { container: Some(id), exception: Some(exception.into()) }
}
