//! NodeManagers whose containers are timers. Like Hadoop's, each has its own connection, beats as
//! often as it is told to and at once when a container ends, and lists all that it runs.

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use creel_yarn::ipc::{Client, TRACKER_PROTOCOL};
use creel_yarn::messages::*;
use creel_yarn::{Exception, HADOOP_VERSION};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::wire::{Grant, Size};

/// Hadoop's pause between tries at a connection.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A node's port is this plus its number. Nothing listens there.
const FIRST_PORT: i32 = 1024;
/// Hosts are loopback addresses, which a manager need not look up.
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);

pub struct Fleet {
    nodes: Vec<Node>,
    capacity: Resource,
    pub connected: Cell<usize>,
    pub registrations: Cell<usize>,
}

#[derive(Default)]
struct Node {
    tasks: RefCell<Vec<Task>>,
    launched: Notify,
}

struct Task {
    id: ContainerId,
    size: Size,
    ends: Instant,
}

/// With a core to each gigabyte.
pub fn gigabytes(count: i32) -> Resource {
    Resource { memory_mb: Some(i64::from(count) << 10), cores: Some(count), named: Vec::new() }
}

impl Fleet {
    pub fn new(nodes: usize, capacity: Resource) -> Rc<Self> {
        let nodes = (0..nodes).map(|_| Node::default()).collect();
        Rc::new(Self { nodes, capacity, connected: Cell::new(0), registrations: Cell::new(0) })
    }

    pub fn launch(&self, grant: Grant, life: Duration) {
        let node = &self.nodes[(grant.node.port - FIRST_PORT) as usize];
        node.tasks.borrow_mut().push(Task {
            id: grant.id,
            size: grant.size,
            ends: Instant::now() + life,
        });
        node.launched.notify_one();
    }

    pub async fn until_connected(&self) {
        while self.connected.get() < self.nodes.len() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Ends only if the manager turns a node away.
    pub async fn run(self: &Rc<Self>, tracker: SocketAddr) -> Result<()> {
        let mut nodes = JoinSet::new();
        for number in 0..self.nodes.len() {
            nodes.spawn_local(self.clone().play(tracker, number));
        }
        nodes.join_next().await.context("there are no nodes")??
    }

    async fn play(self: Rc<Self>, tracker: SocketAddr, number: usize) -> Result<()> {
        let node = &self.nodes[number];
        let host = Ipv4Addr::from_bits(FIRST_HOST.to_bits() + number as u32);
        let id = NodeId { host: Some(host.to_string()), port: Some(FIRST_PORT + number as i32) };
        // Real nodes do not beat in step.
        sleep(RETRY_PAUSE.mul_f64(fastrand::f64())).await;
        loop {
            match self.join_and_beat(tracker, node, &id).await {
                Ok(NodeAction::Shutdown) => bail!("the manager turned node {host} away"),
                Ok(_) => {}
                Err(error) if is_broken_connection(&error) => sleep(RETRY_PAUSE).await,
                Err(error) => bail!("node {host}: {}: {error}", error.class),
            }
        }
    }

    async fn join_and_beat(
        &self,
        tracker: SocketAddr,
        node: &Node,
        id: &NodeId,
    ) -> Result<NodeAction, Exception> {
        let mut client = Client::connect(tracker, TRACKER_PROTOCOL, None).await?;
        let request = node.registration(id, &self.capacity);
        let reply: RegisterNodeManagerResponse =
            client.call("registerNodeManager", &request).await?;
        if reply.action() != NodeAction::Normal {
            return Ok(reply.action());
        }
        self.registrations.update(|count| count + 1);
        self.connected.update(|count| count + 1);
        let ended = node.beat(&mut client, id).await;
        self.connected.update(|count| count - 1);
        ended
    }
}

pub fn is_broken_connection(error: &Exception) -> bool {
    error.class == "java.io.IOException"
}

impl Node {
    fn registration(&self, id: &NodeId, capacity: &Resource) -> RegisterNodeManagerRequest {
        let running = |task: &Task| NmContainerStatus {
            container: Some(task.id),
            state: Some(ContainerState::CRunning.into()),
            size: Some(task.size.into()),
            ..Default::default()
        };
        RegisterNodeManagerRequest {
            node: Some(id.clone()),
            http_port: id.port,
            capacity: Some(capacity.clone()),
            version: Some(HADOOP_VERSION.into()),
            containers: self.tasks.borrow().iter().map(running).collect(),
            status: Some(status(id, 0, Vec::new())),
            ..Default::default()
        }
    }

    async fn beat(&self, client: &mut Client, id: &NodeId) -> Result<NodeAction, Exception> {
        let mut response_id = 0;
        loop {
            let now = Instant::now();
            let containers = self.tasks.borrow().iter().map(|task| task.status(now)).collect();
            let request =
                NodeHeartbeatRequest { status: Some(status(id, response_id, containers)) };
            let reply: NodeHeartbeatResponse = client.call("nodeHeartbeat", &request).await?;
            if reply.action() != NodeAction::Normal {
                return Ok(reply.action());
            }
            response_id = reply.response_id();
            self.tasks.borrow_mut().retain_mut(|task| {
                let was_running = task.ends > now;
                if reply.containers_to_stop.contains(&task.id) {
                    task.ends = now;
                }
                was_running
            });
            let interval = Duration::from_millis(reply.next_heartbeat_ms().unsigned_abs());
            self.until_a_task_ends_or(Instant::now() + interval).await;
        }
    }

    async fn until_a_task_ends_or(&self, due: Instant) {
        loop {
            let wake = self.tasks.borrow().iter().map(|task| task.ends).fold(due, Instant::min);
            tokio::select! {
                () = sleep_until(wake) => return,
                () = self.launched.notified() => {}
            }
        }
    }
}

impl Task {
    fn status(&self, now: Instant) -> ContainerStatus {
        let has_ended = self.ends <= now;
        let state = if has_ended { ContainerState::CComplete } else { ContainerState::CRunning };
        ContainerStatus {
            container: Some(self.id),
            state: Some(state.into()),
            exit_status: has_ended.then_some(0),
            ..Default::default()
        }
    }
}

fn status(id: &NodeId, response_id: i32, containers: Vec<ContainerStatus>) -> NodeStatus {
    let health = Some(NodeHealthStatus { healthy: Some(true), report: Some(String::new()) });
    NodeStatus { node: Some(id.clone()), response_id: Some(response_id), containers, health }
}
