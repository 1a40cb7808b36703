//! Plays the manager to one agent process.

use std::collections::VecDeque;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use creel_api::framing::{Channel, channel};
use creel_api::link::*;
use creel_types::node::ExitReport;
use creel_types::{ContainerId, JobId, Mebibytes, Millicores, Resources, Span};
use futures_util::{SinkExt, StreamExt};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

pub const CLUSTER: u64 = 1_700_000_000_000;
pub const EPOCH: u32 = 2;
pub const NODE_KEY: &[u8] = b"node key";
pub const CONTAINER_KEY: &[u8] = b"container key";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// With cgroups, where the machine lets us make them.
    Plain,
    Sampling,
    Submitter,
    /// The node's folder is a disk of 16 MB, which only the node sees.
    SmallDisk,
}

impl Mode {
    pub fn is_possible(self) -> bool {
        match self {
            Self::Plain | Self::Sampling => true,
            Self::Submitter => rustix::process::geteuid().is_root(),
            Self::SmallDisk => Command::new("unshare")
                .args(["-m", "true"])
                .output()
                .is_ok_and(|ran| ran.status.success()),
        }
    }
}

type Link = Channel<TcpStream, FromAgent, ToAgent>;

pub struct Node {
    pub hello: Hello,
    pub agent: Child,
    pub command: Command,
    listener: TcpListener,
    link: Link,
    unread: VecDeque<FromAgent>,
    dir: TempDir,
    granted: u32,
}

impl Node {
    pub async fn start(mode: Mode) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut command = Command::new("env");
        if mode == Mode::SmallDisk {
            let mount = r#"mount -t tmpfs -o size=16m small "$0" && exec "$@""#;
            command.args(["unshare", "-m", "sh", "-c", mount]).arg(dir.path());
        }
        command.arg(std::env::current_exe().unwrap());
        command.arg("--agent").arg(dir.path().join("node"));
        command.args([format!("http://{}", listener.local_addr().unwrap()), format!("{mode:?}")]);
        command.env("AGENTS_SECRET", "hidden").env_remove("CUDA_VISIBLE_DEVICES");
        command.env("CREEL_CGROUPS", if mode == Mode::Sampling { "off" } else { "on" });
        let agent = command.spawn().unwrap();
        let (link, hello) = welcome(&listener).await;
        Self { hello, agent, command, listener, link, unread: VecDeque::new(), dir, granted: 0 }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub async fn restart_agent(&mut self, meanwhile: impl AsyncFnOnce(&Self)) {
        self.agent.kill().unwrap();
        self.agent.wait().unwrap();
        meanwhile(self).await;
        self.agent = self.command.spawn().unwrap();
        (self.link, self.hello) = welcome(&self.listener).await;
        self.unread.clear();
    }

    pub async fn drop_link(&mut self) {
        self.link.close().await.unwrap();
        (self.link, self.hello) = welcome(&self.listener).await;
        self.unread.clear();
    }

    pub async fn send(&mut self, message: ToAgent) {
        self.link.send(message).await.unwrap();
    }

    /// The first message that `pick` takes. The others stay for later.
    pub async fn expect<T>(&mut self, pick: impl Fn(&FromAgent) -> Option<T>) -> T {
        let search = async {
            loop {
                if let Some(index) = self.unread.iter().position(|message| pick(message).is_some())
                {
                    return pick(&self.unread.remove(index).unwrap()).unwrap();
                }
                self.unread.push_back(self.link.next().await.unwrap().unwrap());
            }
        };
        timeout(PATIENCE, search).await.expect("the agent should have said it by now")
    }

    pub fn grant(&mut self, memory: u64) -> Grant {
        self.granted += 1;
        Grant {
            container: ContainerId {
                job: JobId(7),
                attempt: 1,
                epoch: EPOCH,
                number: self.granted,
            },
            user: "nobody".into(),
            resources: Resources::new(Mebibytes(memory), Millicores::cores(1)),
            extra_heap: Mebibytes::ZERO,
            end_thrash: false,
            end_stalls: false,
        }
    }

    pub async fn launch(&mut self, grant: Grant, arguments: &[&str]) -> ContainerId {
        let container = grant.container;
        let program = Program::Native {
            files: Vec::new(),
            arguments: arguments.iter().map(|&argument| argument.into()).collect(),
            environment: [("SHARED".into(), self.dir.path().display().to_string())].into(),
            directory: None,
        };
        self.send(ToAgent::Launch(grant, program)).await;
        container
    }

    /// `$SHARED` is the test's folder.
    pub async fn bash(&mut self, script: &str) -> ContainerId {
        let grant = self.grant(128);
        self.launch(grant, &["bash", "-c", script]).await
    }

    pub async fn exit(&mut self, container: ContainerId) -> ExitReport {
        self.expect(|message| match message {
            FromAgent::Exited(report) if report.container == container => Some(report.clone()),
            _ => None,
        })
        .await
    }

    /// The chunk's offset and text, and whether it is the last.
    pub async fn read(
        &mut self,
        container: ContainerId,
        file: &str,
        offset: u64,
    ) -> Result<(u64, String, bool), String> {
        let query = LogQuery::Read { file: file.into(), offset, limit: u32::MAX, wait: true };
        self.send(ToAgent::Logs { request: 1, container, query }).await;
        self.expect(|message| match message {
            FromAgent::Logs { reply: Ok(LogReply::Chunk { offset, bytes, last }), .. } => {
                Some(Ok((*offset, String::from_utf8(bytes.clone()).unwrap(), *last)))
            }
            FromAgent::Logs { reply: Err(error), .. } => Some(Err(error.clone())),
            _ => None,
        })
        .await
    }

    /// Follows standard output until the container ends.
    pub async fn stdout(&mut self, container: ContainerId) -> String {
        let (mut whole, mut next) = (String::new(), 0);
        loop {
            let (offset, text, last) = self.read(container, "stdout", next).await.unwrap();
            next = offset + text.len() as u64;
            whole += &text;
            if last {
                return whole;
            }
        }
    }

    /// Waits for a process id to be written to a file in the test's folder.
    pub async fn pid(&self, name: &str) -> i32 {
        let read = || fs::read_to_string(self.path(name)).ok()?.trim().parse().ok();
        eventually(|| read().is_some()).await;
        read().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.agent.try_wait().unwrap().is_none() {
            signal(self.agent.id() as i32, Signal::TERM);
            self.agent.wait().unwrap();
        }
    }
}

async fn welcome(listener: &TcpListener) -> (Link, Hello) {
    let (mut socket, _) = timeout(PATIENCE, listener.accept()).await.unwrap().unwrap();
    socket.set_nodelay(true).unwrap();
    let mut request = Vec::new();
    while !request.ends_with(b"\r\n\r\n") {
        request.push(socket.read_u8().await.unwrap());
    }
    let switch = format!("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: {PROTOCOL}\r\n\r\n");
    socket.write_all(switch.as_bytes()).await.unwrap();
    let mut link: Link = channel(socket);
    let Some(Ok(FromAgent::Hello(hello))) = link.next().await else { panic!("no hello") };
    let welcome = Welcome {
        version: VERSION,
        cluster_timestamp: CLUSTER,
        epoch: EPOCH,
        node_token_key: Key { id: 1, bytes: NODE_KEY.into() },
        container_token_key: Key { id: 2, bytes: CONTAINER_KEY.into() },
        report_interval: Span(200),
    };
    link.send(ToAgent::Welcome(welcome)).await.unwrap();
    (link, hello)
}

pub async fn eventually(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect("it should have happened by now");
}

pub fn is_alive(pid: i32) -> bool {
    procfs::process::Process::new(pid).is_ok_and(|process| process.is_alive())
}

pub fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}
