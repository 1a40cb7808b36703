//! The task that plays an agent for one stock node: it starts masters there and relays heartbeats.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use creel_api::link::{FromAgent, Program, ToAgent};
use creel_core::NodeId;
use creel_types::ContainerId;
use creel_types::node::{Exit, ExitReport, NodeInfo};
use creel_yarn::Exception;
use creel_yarn::ipc::{CONTAINER_PROTOCOL, Client};
use creel_yarn::messages::{
    ContainerLaunchContext, NodeHeartbeatResponse, NodeStatus, StartContainerRequest,
    StartContainersRequest, StartContainersResponse,
};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::ledger::Ledger;
use crate::links::{LONGEST_SILENCE, Link};
use crate::now;
use crate::term::Term;
use crate::yarn::exception;

const LAUNCH_PATIENCE: Duration = Duration::from_secs(60);

pub struct Beat {
    pub status: NodeStatus,
    pub reply: oneshot::Sender<NodeHeartbeatResponse>,
}

pub struct StandIn {
    pub term: Term,
    pub node: NodeId,
    pub info: NodeInfo,
    /// Where its calls come from. We connect there, not to the host that it claims to be.
    pub address: IpAddr,
    pub link: Arc<Link>,
    pub ledger: Ledger,
}

type Launches = JoinSet<(ContainerId, Result<(), Exception>)>;

impl StandIn {
    pub async fn run(
        mut self,
        mut orders: mpsc::UnboundedReceiver<ToAgent>,
        mut beats: mpsc::Receiver<Beat>,
    ) {
        let mut launches = Launches::new();
        let mut heard = Instant::now();
        loop {
            // Orders first, so that a container is booked before a heartbeat lists it.
            tokio::select! {
                biased;
                () = self.term.ended.cancelled() => return,
                Some(order) = orders.recv() => self.obey(order, &mut launches),
                Some(Ok((container, launched))) = launches.join_next() => {
                    if let Err(error) = launched && self.ledger.cancel(container) {
                        let error = Some(format!("its NodeManager did not start it: {error}"));
                        let report = ExitReport { error, ..ExitReport::new(container, now(), Exit::NodeFault) };
                        self.link.deliver(&self.term, self.node, vec![FromAgent::Exited(report)]);
                    }
                }
                beat = beats.recv() => {
                    let Some(Beat { status, reply }) = beat else { break };
                    heard = Instant::now();
                    let (news, answer) = self.ledger.heartbeat(now(), &status);
                    self.link.deliver(&self.term, self.node, news);
                    reply.send(answer).ok();
                }
                () = sleep_until(heard + LONGEST_SILENCE) => break,
            }
        }
        self.link.close(&self.term, self.node);
    }

    fn obey(&mut self, order: ToAgent, launches: &mut Launches) {
        match order {
            ToAgent::Launch(grant, Program::Yarn(context)) if self.ledger.book(grant.container) => {
                let address = SocketAddr::new(self.address, self.info.rpc_port);
                let start =
                    start_master(self.term.clone(), self.node, address, grant.container, context);
                launches.spawn(async move {
                    let late = |_| Err(Exception::refused("it did not answer"));
                    (grant.container, timeout(LAUNCH_PATIENCE, start).await.unwrap_or_else(late))
                });
            }
            ToAgent::Reserve(grant) => drop(self.ledger.book(grant.container)),
            ToAgent::Stop { container, .. } => self.ledger.stop(container),
            ToAgent::Acknowledge(containers) => {
                containers.into_iter().for_each(|it| self.ledger.forget(it))
            }
            ToAgent::JobEnded(job) => self.ledger.clean_up(job),
            ToAgent::Logs { request, container, .. } => {
                let NodeInfo { host, http_port, .. } = &self.info;
                let name = self.term.site.id.container_name(container);
                let reply = Err(format!(
                    "a stock NodeManager has them, at http://{host}:{http_port}/node/container/{name}"
                ));
                self.link.deliver(&self.term, self.node, vec![FromAgent::Logs { request, reply }]);
            }
            _ => {}
        }
    }
}

async fn start_master(
    term: Term,
    node: NodeId,
    address: SocketAddr,
    id: ContainerId,
    context: Vec<u8>,
) -> Result<(), Exception> {
    let tokens = term.engine.call(move |state, _| {
        let (job, node) =
            (&state.cluster.job(id.job)?.record, &state.cluster.node(node).record.info);
        let container_token =
            state.site.container_token(job, state.cluster.container(id)?, node, None);
        Some((state.site.node_token(job, node).token, container_token))
    });
    let (node_token, container_token) =
        tokens.await.map_err(exception)?.ok_or_else(|| Exception::refused("its job has ended"))?;
    let context =
        ContainerLaunchContext::decode(context.as_slice()).map_err(Exception::malformed)?;
    let requests =
        vec![StartContainerRequest { context: Some(context), token: Some(container_token) }];
    let mut client = Client::connect(address, CONTAINER_PROTOCOL, node_token.as_ref()).await?;
    let response: StartContainersResponse =
        client.call("startContainers", &StartContainersRequest { requests }).await?;
    match response.failed.into_iter().find_map(|failure| failure.exception) {
        Some(failure) => Err(Exception::refused(failure.message())),
        None => Ok(()),
    }
}
