//! `creel exec`.

use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_api::exec::{Choice, Input, Output, Size, Start, Terminal};
use creel_types::ContainerId;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::daemon::StopSignals;
use crate::locate::Target;
use crate::output::note;

const CHUNK: usize = 32 << 10;
const USUAL_SIZE: Size = Size { rows: 24, columns: 80 };

#[derive(clap::Args)]
#[command(
    after_help = "It has the container's user, folder, environment and limits, and ends with the container."
)]
pub struct Args {
    /// Its number or application id
    job: String,
    /// The copy to enter [default: the master, or the only container]
    #[arg(long, conflicts_with = "container")]
    index: Option<u32>,
    /// The container to enter, as `creel job` lists it
    #[arg(long)]
    container: Option<ContainerId>,
    /// Give it a terminal [default: if this command's input and output are one]
    #[arg(long, short)]
    tty: bool,
    #[arg(long, short = 'T', conflicts_with = "tty")]
    no_tty: bool,
    #[command(flatten)]
    target: Target,
    /// The program and its arguments; no shell reads them
    #[arg(trailing_var_arg = true, default_value = "sh")]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut choice = Choice::default();
    (choice.index, choice.container) = (args.index, args.container);
    let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
    let terminal = (args.tty || is_interactive && !args.no_tty).then(|| Terminal {
        kind: std::env::var("TERM").unwrap_or_else(|_| "dumb".into()),
        size: size(),
    });
    args.target.with_client(async |client| {
        let (mut sink, stream) = client.exec(&args.job, &choice).await?.split();
        let mut signals = StopSignals::catch()?;
        let raw_mode = terminal.as_ref().and_then(|_| RawMode::enter());
        sink.send(Input::Start(Start { command: args.command, terminal })).await?;
        // A command may end without reading its input, so only its output says when it has.
        let feeding = async { (feed(sink).await, std::future::pending().await).1 };
        let (status, cause) = tokio::select! {
            end = show(stream) => end?,
            end = feeding => end,
            signal = signals.next() => (128 + signal as u8, None),
        };
        drop(raw_mode);
        cause.inspect(|cause| note(cause));
        Ok(ExitCode::from(status))
    })
}

async fn feed(mut sink: impl Sink<Input, Error = io::Error> + Unpin) -> io::Result<()> {
    let (typed, mut input) = mpsc::channel(1);
    // A thread of its own, since a read of standard input cannot be cancelled.
    std::thread::spawn(move || {
        let mut bytes = [0; CHUNK];
        while let Ok(count @ 1..) = io::stdin().read(&mut bytes) {
            typed.blocking_send(Input::Bytes(bytes[..count].into())).ok()?;
        }
        typed.blocking_send(Input::End).ok()
    });
    let mut resized = signal(SignalKind::window_change())?;
    loop {
        let message = tokio::select! {
            Some(message) = input.recv() => message,
            _ = resized.recv() => Input::Resize(size()),
        };
        sink.send(message).await?;
    }
}

async fn show(
    mut stream: impl Stream<Item = io::Result<Output>> + Unpin,
) -> Result<(u8, Option<String>)> {
    loop {
        let message = stream.next().await.and_then(Result::ok);
        match message.context("the connection to the container broke, which ends the command")? {
            Output::Stdout(bytes) => io::stdout().write_all(&bytes).and(io::stdout().flush())?,
            Output::Stderr(bytes) => io::stderr().write_all(&bytes)?,
            Output::Exited { status, cause } => return Ok((status, cause)),
            _ => {}
        }
    }
}

fn size() -> Size {
    let window = tcgetwinsize(io::stdout()).ok().filter(|it| it.ws_row > 0);
    window.map_or(USUAL_SIZE, |it| Size { rows: it.ws_row, columns: it.ws_col })
}

/// Passes every key on, Ctrl-C too, until it is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let usual = tcgetattr(io::stdin()).ok()?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok()?;
        Some(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
