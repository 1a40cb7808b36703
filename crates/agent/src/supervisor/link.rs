//! The agent's end of its connection to the supervisor, which it starts if there is none.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use creel_api::framing::{self, Channel};
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::protocol::{Event, Hello, Order, VERSION};
use crate::folder::Folder;
use crate::outbox::Outbox;

const PATIENCE: Duration = Duration::from_secs(30);

type Connection = Channel<UnixStream, Event, Order>;

pub struct Link {
    orders: Outbox<Order>,
    events: SplitStream<Connection>,
    /// Absent when an earlier agent started it.
    child: Option<Child>,
}

impl Link {
    pub async fn open(folder: &Folder, command: &[OsString]) -> anyhow::Result<(Self, Hello)> {
        let open = async {
            let mut child = None;
            loop {
                if let Some((connection, hello)) = knock(folder).await {
                    ensure!(
                        hello.version <= VERSION,
                        "a newer Creel supervises this node's folder"
                    );
                    let (sink, events) = connection.split();
                    return Ok((Self { orders: Outbox::new(sink), events, child }, hello));
                }
                let child = match &mut child {
                    Some(child) => child,
                    absent => absent.insert(start(folder, command)?),
                };
                if let Some(status) = child.try_wait()? {
                    let said = fs::read_to_string(folder.control_file("supervisor.log"))?;
                    bail!("the supervisor ended at once ({status}): {}", said.trim());
                }
                sleep(Duration::from_millis(1)).await;
            }
        };
        timeout(PATIENCE, open).await.context("the node's supervisor does not answer")?
    }

    pub fn send(&self, order: Order) {
        self.orders.send(order);
    }

    /// `None` once the supervisor is gone.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.next().await?.ok()
    }

    /// Hangs up, and waits for a supervisor with no containers to clear up and leave.
    pub async fn dismiss(self, folder: &Folder) {
        let Self { orders, events, child } = self;
        // Lets the last orders out.
        tokio::task::yield_now().await;
        drop((orders, events));
        if let Some(mut child) = child {
            let _ = child.wait().await;
        } else if let Ok(lock) = File::open(folder.control_file("supervisor.lock")) {
            while lock.try_lock().is_err() {
                sleep(Duration::from_millis(2)).await;
            }
        }
    }
}

async fn knock(folder: &Folder) -> Option<(Connection, Hello)> {
    let mut connection: Connection =
        framing::channel(UnixStream::connect(folder.socket()).await.ok()?);
    match connection.next().await?.ok()? {
        Event::Hello(hello) => Some((connection, hello)),
        _ => None,
    }
}

fn start(folder: &Folder, command: &[OsString]) -> anyhow::Result<Child> {
    let (program, arguments) = command.split_first().context("no supervisor command is set")?;
    Command::new(program)
        .args(arguments)
        .arg(folder.root())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(folder.control_file("supervisor.log"))?)
        .spawn()
        .with_context(|| format!("cannot start the supervisor, {}", program.display()))
}
