//! `creel watch-driver`: runs a `spark-submit`, and tells the cluster how its driver ended.
//!
//! The `spark-env.sh` that `creel env` hands out puts this around Spark's own launcher. Input,
//! output, signals and the exit status all pass through, so that the job cannot tell.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use creel_agent::ClassArchives;
use creel_api::{Client, DriverExit, DriverReport, WATCHER_VARIABLE};
use creel_doctor::plan::Submit;
use creel_spark::{Circumstances, Failure, Settings};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::class_archives;
use crate::daemon::StopSignals;
use crate::locate::{Target, block_on};
use crate::output::note;
use crate::streams::patiently;

const REPORT_EVERY: Duration = Duration::from_secs(10);
const REPORT_PATIENCE: Duration = Duration::from_secs(15);
/// Of each output, searched for the error that ended the driver.
const TAIL_BYTES: usize = 1 << 20;
/// A daemon that the driver left behind may keep its output open for ever.
const QUIET_AFTER_EXIT: Duration = Duration::from_millis(200);
const MOST_READS_AFTER_EXIT: u32 = 32;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flag: class_archives::Flag,
    /// Spark's bin/spark-class
    launcher: OsString,
    /// The class that it is to run
    class: OsString,
    /// Those of spark-submit
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut command = process::Command::new(&args.launcher);
    let client = args.target.resolve().and_then(|login| login.client());
    let (Some(settings), Ok(client)) = (client_mode_settings(&args.arguments), client) else {
        return Err(command.arg(&args.class).args(&args.arguments).exec())
            .context("cannot run Spark");
    };
    let has_archives = args.flag.class_archives == ClassArchives::On;
    if has_archives {
        command = class_archives::launcher(&args.launcher)?;
    }
    let client = proxy_user(&args.arguments).into_iter().fold(client, Client::acting_for);
    let watcher = format!("{:016x}", RandomState::new().hash_one(process::id()));
    // The master's environment is a part of the submission, and no job has a use for this name.
    let mark = format!("spark.yarn.appMasterEnv.{WATCHER_VARIABLE}={watcher}");
    command.arg(&args.class).args(["--conf", &mark]).args(&args.arguments);
    block_on(async {
        let running = async {
            loop {
                sleep(REPORT_EVERY).await;
                let report = DriverReport::default();
                timeout(REPORT_PATIENCE, client.report_driver(&watcher, &report)).await.ok();
            }
        };
        let (status, outputs) = tokio::select! {
            ended = run_to_end(command) => ended.context("cannot run Spark")?,
            never = running => never,
        };
        report_exit(&client, &watcher, describe(status, &outputs, &settings)).await;
        if let Some(Err(error)) = has_archives.then(class_archives::make_later) {
            note(format!("cannot make a class-data archive: {error:#}"));
        }
        Ok(ExitCode::from(status as u8))
    })
}

/// `None` for what has no driver to watch here: cluster mode, other masters, and Spark's own
/// shells and servers, which need their terminal or their process id.
fn client_mode_settings(arguments: &[OsString]) -> Option<Settings> {
    let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into()).collect();
    let is_sparks_own = |word: &String| {
        let is_class = word.starts_with("org.apache.spark.") && !word.contains(".examples.");
        is_class
            || ["pyspark-shell", "sparkr-shell", "run-example"]
                .iter()
                .any(|it| word.starts_with(it))
    };
    let settings = Submit::parse(&words).ok()?.settings;
    let is_elsewhere =
        settings.get("spark.master").is_some_and(|it| !["yarn", "yarn-client"].contains(&it))
            || settings.get("spark.submit.deployMode") == Some("cluster");
    (!words.is_empty() && !is_elsewhere && !words.iter().any(is_sparks_own)).then_some(settings)
}

/// The job will be that user's, and only its user's word about it counts.
fn proxy_user(arguments: &[OsString]) -> Option<String> {
    let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into()).collect();
    Submit::parse(&words).ok()?.proxy_user().map(Into::into)
}

/// Gives the status as a shell would, and the ends of standard output and standard error.
async fn run_to_end(mut command: process::Command) -> Result<(i32, [Vec<u8>; 2])> {
    let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
    // Outputs that go to one place share a pipe, so that they stay in order.
    let errors_end = Some(stderr_end).filter(|_| !is_one_output());
    let errors_end = errors_end.map_or_else(|| stdout_end.try_clone(), Ok)?;
    command.stdout(stdout_end).stderr(errors_end);
    // SAFETY: the closure makes one system call; it takes no lock and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        // KILL cannot be passed on, and must not leave the driver behind.
        command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?));
    }
    // Before any signal is caught, so that the driver ignores those that `nohup` told us to.
    let child = Command::from(command).spawn()?;
    let exited = CancellationToken::new();
    let (status, stdout, stderr) = tokio::join!(
        async {
            let _tell_relays = exited.clone().drop_guard();
            wait_passing_signals(child).await
        },
        relay(pipe::Receiver::from_owned_fd(stdout.into())?, tokio::io::stdout(), &exited),
        relay(pipe::Receiver::from_owned_fd(stderr.into())?, tokio::io::stderr(), &exited),
    );
    Ok((status?, [stdout, stderr]))
}

fn is_one_output() -> bool {
    let identity = |output: &dyn AsFd| {
        let file = File::from(output.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
        Some((file.dev(), file.ino()))
    };
    identity(&io::stdout()) == identity(&io::stderr())
}

async fn wait_passing_signals(mut child: Child) -> Result<i32> {
    // A JVM answers QUIT with a thread dump.
    let (mut stops, mut quits) = (StopSignals::catch()?, signal(SignalKind::quit())?);
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status?,
            signal = stops.next() => signal,
            _ = quits.recv() => Signal::SIGQUIT,
        };
        child.id().map(|pid| kill(Pid::from_raw(pid as i32), signal));
    };
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

/// Copies the pipe until it ends or our own output is closed, and gives its last bytes.
async fn relay(
    mut from: pipe::Receiver,
    mut to: impl AsyncWrite + Unpin,
    exited: &CancellationToken,
) -> Vec<u8> {
    let (mut tail, mut chunk, mut late_reads) = (Vec::new(), vec![0; 64 << 10], 0);
    while late_reads < MOST_READS_AFTER_EXIT {
        let read = tokio::select! {
            biased;
            read = from.read(&mut chunk) => read.unwrap_or(0),
            () = async { exited.cancelled().await; sleep(QUIET_AFTER_EXIT).await } => 0,
        };
        tail.extend(&chunk[..read]);
        if read == 0 || to.write_all(&chunk[..read]).await.and(to.flush().await).is_err() {
            break;
        }
        if tail.len() > 2 * TAIL_BYTES {
            tail.drain(..TAIL_BYTES);
        }
        late_reads += u32::from(exited.is_cancelled());
    }
    tail
}

/// A Python driver's traceback is on standard output, and a JVM's on standard error.
fn describe(status: i32, outputs: &[Vec<u8>], settings: &Settings) -> DriverExit {
    let uncaught = |output: &Vec<u8>| Failure::uncaught_in(&String::from_utf8_lossy(output));
    let failure = outputs.iter().filter(|_| status != 0).find_map(uncaught);
    DriverExit {
        status,
        error: failure.as_ref().map(|failure| failure.trace.to_string()),
        finding: failure
            .and_then(|it| it.finding(Some(Circumstances::new(it.role, settings, false)))),
    }
}

async fn report_exit(client: &Client, watcher: &str, exit: DriverExit) {
    let report = DriverReport { exit: Some(exit) };
    let sent = patiently(async || client.report_driver(watcher, &report).await);
    let cause = match timeout(REPORT_PATIENCE, sent).await {
        Ok(Ok(())) => return,
        Ok(Err(refused)) => format!("{refused:#}"),
        Err(_) => "no manager answers".into(),
    };
    note(format!("the cluster was not told how this driver ended: {cause}"));
}
