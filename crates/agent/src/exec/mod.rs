//! One session of `creel exec`: a command inside a running container, for as long as its caller
//! and the container are both there.

mod command;
mod process;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use creel_api::Client;
use creel_api::exec::{Input, Output, Start};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::command::Inside;
use self::process::{Process, Streams};
use crate::account::acting_as;
use crate::supervisor::protocol::Terms;
use crate::tree::{Census, Tree, processes};
use crate::watch::Watch;

const START_PATIENCE: Duration = Duration::from_secs(30);
const PING_EVERY: Duration = Duration::from_secs(2);
/// Streams close with the command, unless it passed them to a daemon.
const DRAIN_PATIENCE: Duration = Duration::from_millis(200);
const CHUNK: usize = 32 << 10;
const END_OF_INPUT: u8 = 4;

/// A container that runs.
pub struct Host {
    pub terms: Terms,
    pub watch: Watch,
    /// If it has an image, the command of its sandbox.
    pub sandbox: Option<Result<Vec<String>, &'static str>>,
    /// Closes when it has ended.
    pub life: watch::Receiver<bool>,
}

pub async fn serve(client: Client, session: u64, host: Option<Host>) -> anyhow::Result<()> {
    let (mut sink, mut stream) = client.answer_exec(session).await?.split();
    let Some(Ok(Input::Start(start))) = timeout(START_PATIENCE, stream.next()).await? else {
        return Ok(());
    };
    let failed = |status, cause| Output::Exited { status, cause: Some(cause) };
    let last = match host {
        None => failed(126, "the container does not run; `creel job` lists those that do".into()),
        Some(host) => match enter(&host, &start).await {
            Ok((process, Streams { input, stdout, stderr })) => tokio::select! {
                last = relay(process, host.life, (stdout, stderr), &mut sink) => last?,
                () = feed(input, &mut stream, start.terminal.is_some()) => return Ok(()),
            },
            Err(error) => failed(
                if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 },
                format!("cannot run `{}`: {error}", start.command.first().map_or("", |it| it)),
            ),
        },
    };
    sink.send(last).await?;
    // Closing with input unread would reset the connection, and lose the last messages.
    timeout(START_PATIENCE, stream.count()).await.ok();
    Ok(())
}

async fn enter(host: &Host, start: &Start) -> io::Result<(Process, Streams)> {
    let doors = match host.watch.tree() {
        Tree::Cgroup { cgroup, .. } => cgroup.doors()?,
        Tree::Descendants { .. } => Vec::new(),
    };
    let entry = match host.sandbox.clone() {
        _ if start.command.is_empty() => return Err(io::Error::other("name a program")),
        Some(sandbox) => command::entry_to_image(start, sandbox.map_err(io::Error::other)?),
        None => command::entry(start, look_inside(host).await?),
    };
    let (process, streams) =
        process::start(entry, doors, start.terminal.as_ref().map(|it| it.size))?;
    if host.terms.has_lent() {
        process.tree.make_expendable();
    }
    host.watch.add_guest(process.tree.clone());
    Ok((process, streams))
}

/// With the user's rights, so that nothing is copied from a process that is not theirs.
async fn look_inside(host: &Host) -> io::Result<Inside> {
    let (tree, account) = (host.watch.tree(), host.terms.account.clone());
    let inside = acting_as(host.terms.account.as_ref(), move || {
        let pids = tree.pids(&Census::default());
        let mut oldest = Vec::from_iter(processes(&pids));
        oldest.sort_by_cached_key(|it| (it.stat().map_or(u64::MAX, |it| it.starttime), it.pid));
        let (environment, directory) =
            oldest.iter().find_map(|it| it.environ().ok().zip(it.cwd().ok()))?;
        Some(Inside { environment: environment.into_iter().collect(), directory, account })
    });
    let gone = || io::Error::other("the container has no process left that its user may look at");
    inside.await?.ok_or_else(gone)
}

/// Returns when the caller hangs up.
async fn feed(
    input: Sender,
    messages: &mut (impl Stream<Item = io::Result<Input>> + Unpin),
    is_terminal: bool,
) {
    let mut input = Some(input);
    while let Some(Ok(message)) = messages.next().await {
        match (message, &mut input) {
            // The command need not read what it is given.
            (Input::Bytes(bytes), Some(input)) => drop(input.write_all(&bytes).await),
            (Input::End, Some(input)) if is_terminal => drop(input.write_u8(END_OF_INPUT).await),
            (Input::End, _) => input = None,
            (Input::Resize(size), Some(input)) => process::resize(input, size),
            _ => {}
        }
    }
}

/// Sends all the command's output, and gives the message that is to follow it.
async fn relay(
    mut process: Process,
    mut life: watch::Receiver<bool>,
    (stdout, mut stderr): (Receiver, Option<Receiver>),
    sink: &mut (impl Sink<Output, Error = io::Error> + Unpin),
) -> io::Result<Output> {
    let (has_exited, exited) = watch::channel(false);
    // Apart from the sending, so that a caller who stops reading cannot outlast the container.
    let tend = async {
        let outlived = tokio::select! {
            _ = process.child.wait() => false,
            _ = life.wait_for(|_| false) => true,
        };
        process.kill();
        let status = process.child.wait().await?;
        has_exited.send_replace(true);
        let cause = match status.signal() {
            _ if outlived => Some("the container has ended".into()),
            Some(9) => {
                Some("it was killed, as when its container ends or runs out of memory".into())
            }
            _ => None,
        };
        let status = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(Output::Exited { status: status.unwrap_or(1) as u8, cause })
    };
    let send = async {
        let mut stdout = Some(stdout);
        loop {
            let is_over = *exited.borrow();
            if is_over && stdout.is_none() && stderr.is_none() {
                return io::Result::Ok(());
            }
            let mut exited = exited.clone();
            let message = tokio::select! {
                bytes = read(&mut stdout) => bytes.map(Output::Stdout),
                bytes = read(&mut stderr) => bytes.map(Output::Stderr),
                _ = exited.wait_for(|&it| it), if !is_over => None,
                () = sleep(PING_EVERY) => Some(Output::Ping),
                () = sleep(DRAIN_PATIENCE), if is_over => return Ok(()),
            };
            if let Some(message) = message {
                sink.send(message).await?;
            }
        }
    };
    Ok(tokio::try_join!(tend, send)?.0)
}

/// `None` at its end, after which it never answers. A terminal's end reads as an error.
async fn read(stream: &mut Option<Receiver>) -> Option<Vec<u8>> {
    let Some(open) = stream else { return std::future::pending().await };
    let mut bytes = Vec::with_capacity(CHUNK);
    if open.read_buf(&mut bytes).await.unwrap_or(0) == 0 {
        *stream = None;
    }
    Some(bytes).filter(|bytes| !bytes.is_empty())
}
