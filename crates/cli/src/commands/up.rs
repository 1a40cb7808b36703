//! `creel up`: a manager in a process of its own, and agents in this one.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use creel_agent::{Shutdown, SparkShuffle};
use creel_api::Client;
use creel_manager::Ports;
use creel_types::{Mebibytes, Millicores, counted};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::client_config;
use crate::daemon::{Logging, StopSignals, own_command, raise_file_limit};
use crate::locate::{Login, block_on, default_dir, url_file, write_whole};
use crate::output::note;

const COMMAND_GRACE: Duration = Duration::from_secs(10);
const MANAGER_GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Where state and logs are kept [default: ~/.local/state/creel, or with a command, a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=256))]
    nodes: u16,
    /// For each node, such as 8g [default: the machine's]
    #[arg(long)]
    memory: Option<Mebibytes>,
    /// For each node [default: the machine's]
    #[arg(long)]
    cores: Option<Millicores>,
    /// Creel's TOML, capacity-scheduler.xml or fair-scheduler.xml
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,
    #[command(flatten)]
    proxies: super::proxies::Args,
    /// For HTTP [default: 8088, or a free one]
    #[arg(long)]
    port: Option<u16>,
    /// For YARN's protocols [default: 8032, or a free one]
    #[arg(long)]
    rpc_port: Option<u16>,
    /// For Spark's external shuffle, while a job uses it
    #[arg(long, default_value_t = SparkShuffle::USUAL_PORT, value_name = "PORT")]
    spark_shuffle_port: u16,
    /// Post JSON here when a job ends or gets a critical finding
    #[arg(long, env = "CREEL_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Option<String>,
    #[command(flatten)]
    webhooks: super::webhooks::Args,
    #[command(flatten)]
    logging: Logging,
    /// Run this with the cluster's environment, stop the cluster, and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    images: super::images::Args,
    #[command(flatten)]
    archives: super::class_archives::Flag,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.memory != Some(Mebibytes::ZERO) && args.cores != Some(Millicores::ZERO),
        "a node needs some memory and some cores"
    );
    args.logging.start();
    raise_file_limit()?;
    let temporary = (args.dir.is_none() && !args.command.is_empty())
        .then(|| tempfile::Builder::new().prefix("creel-").tempdir())
        .transpose()?;
    let dir = args
        .dir
        .clone()
        .or(temporary.as_ref().map(|dir| dir.path().into()))
        .unwrap_or_else(default_dir);
    block_on(LocalSet::new().run_until(up(&args, &std::path::absolute(dir)?)))
}

async fn up(args: &Args, dir: &Path) -> Result<ExitCode> {
    let mut signals = StopSignals::catch()?;
    let Some(manager) = Manager::start(args, dir, None).await? else {
        return Ok(ExitCode::from(crate::CANNOT));
    };
    std::fs::remove_file(url_file(dir)).ok();
    let login = Login::new(&format!("http://127.0.0.1:{}", manager.ports.http), None);
    let mut cluster = Cluster {
        args,
        dir,
        client: login.client()?,
        manager,
        agents: JoinSet::new(),
        stop_agents: CancellationToken::new(),
    };
    let outcome = cluster.serve(&login, &mut signals).await;
    cluster.stop().await;
    outcome
}

fn node_names(args: &Args) -> impl Iterator<Item = String> {
    (1..=args.nodes).map(|number| format!("node{number}"))
}

struct Manager {
    process: Child,
    ports: Ports,
    /// The manager ends when this closes, so it cannot outlive a killed `up`.
    lifeline: Option<ChildStdin>,
}

impl Manager {
    /// `None` if it could not start, in which case it has said why.
    async fn start(args: &Args, dir: &Path, again_on: Option<Ports>) -> Result<Option<Self>> {
        let own = own_command("manager")?;
        let mut command = Command::new(&own[0]);
        command
            .args(&own[1..])
            .arg("--dir")
            .arg(dir)
            .arg(format!("--child-of-up={}", node_names(args).collect::<Vec<_>>().join(",")));
        command
            .arg(format!("--log-level={}", args.logging.log_level))
            .args(args.logging.log_json.then_some("--log-json"));
        command.args((!args.command.is_empty()).then_some("--free-ports"));
        command.args(
            again_on.map(|ports| ports.http).or(args.port).map(|port| format!("--port={port}")),
        );
        command.args(
            again_on
                .map(|ports| ports.rpc)
                .or(args.rpc_port)
                .map(|port| format!("--rpc-port={port}")),
        );
        command.envs(args.webhook.iter().map(|address| ("CREEL_WEBHOOK", address)));
        command.args(args.proxies.flags()).args(args.webhooks.flags());
        if let Some(file) = &args.queues {
            command.arg("--queues").arg(file);
        }
        // In a group of its own, it is still there after Ctrl-C to record how its jobs ended.
        let mut process = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let Some(line) = BufReader::new(process.stdout.take().context("it has a pipe")?)
            .lines()
            .next_line()
            .await?
        else {
            process.wait().await?;
            return Ok(None);
        };
        Ok(Some(Self {
            lifeline: process.stdin.take(),
            process,
            ports: serde_json::from_str(&line)?,
        }))
    }
}

struct Cluster<'a> {
    args: &'a Args,
    dir: &'a Path,
    client: Client,
    manager: Manager,
    agents: JoinSet<Result<()>>,
    stop_agents: CancellationToken,
}

impl Cluster<'_> {
    async fn serve(&mut self, login: &Login, signals: &mut StopSignals) -> Result<ExitCode> {
        self.start_agents()?;
        let (client, args, dir) = (self.client.clone(), self.args, self.dir);
        let work = async {
            while client.nodes().await?.iter().filter(|node| node.state != "disconnected").count()
                < args.nodes.into()
            {
                sleep(Duration::from_millis(2)).await;
            }
            write_whole(&url_file(dir), format!("{}\n", login.url).as_bytes())?;
            if let [program, arguments @ ..] = &args.command[..] {
                let variables = client_config::prepare(
                    &dir.join("client"),
                    login,
                    &client_config::Cluster::ask(&client).await?,
                )?;
                let mut command = Command::new(program);
                command
                    .args(arguments)
                    .envs(variables)
                    .env_remove("CREEL_TOKEN")
                    .kill_on_drop(true);
                return supervise(
                    command.spawn().with_context(|| format!("cannot run {}", program.display()))?,
                    signals,
                )
                .await;
            }
            let flag =
                args.dir.as_ref().map_or(String::new(), |_| format!(" --dir {}", dir.display()));
            note(format!(
                "ready at {} with {}. To use it: eval \"$(creel env{flag})\"",
                login.url,
                counted(args.nodes, "node")
            ));
            signals.next().await;
            Ok(ExitCode::SUCCESS)
        };
        tokio::select! {
            outcome = work => outcome,
            failure = self.keep_running() => failure,
        }
    }

    fn start_agents(&mut self) -> Result<()> {
        let mut options = creel_agent::Options::default();
        options.spark_shuffle = SparkShuffle::new(self.args.spark_shuffle_port, false);
        options.images = self.args.images.policy()?;
        options.class_archives = self.args.archives.class_archives;
        for name in node_names(self.args) {
            let local =
                creel_agent::Config::local(self.dir.join(&name), name, own_command("supervisor")?);
            let config =
                creel_agent::Config { memory: self.args.memory, cores: self.args.cores, ..local };
            let stopped = self.stop_agents.clone().cancelled_owned();
            self.agents.spawn_local(creel_agent::run_with(
                config,
                options.clone(),
                self.client.clone(),
                async {
                    stopped.await;
                    Shutdown::KillContainers
                },
            ));
        }
        Ok(())
    }

    /// Starts the manager again whenever it dies. Returns only if the cluster cannot go on.
    async fn keep_running(&mut self) -> Result<ExitCode> {
        loop {
            let status = tokio::select! {
                Some(agent) = self.agents.join_next() => return Err(agent?.err().context("an agent ended")?),
                status = self.manager.process.wait() => status?,
            };
            if status.success() {
                bail!("the manager was stopped");
            }
            note(format!("the manager died ({status}); starting it again"));
            self.manager = Manager::start(self.args, self.dir, Some(self.manager.ports))
                .await?
                .context("the manager cannot start again")?;
        }
    }

    async fn stop(mut self) {
        std::fs::remove_file(url_file(self.dir)).ok();
        // Whether or not the manager answers, the agents kill what is left.
        timeout(MANAGER_GRACE, self.client.stop_cluster()).await.ok();
        self.stop_agents.cancel();
        self.manager.lifeline.take();
        for error in self.agents.join_all().await.into_iter().filter_map(Result::err) {
            note(format!("{error:#}"));
        }
        timeout(MANAGER_GRACE, self.manager.process.wait()).await.ok();
    }
}

/// Waits for the user's command, passing on signals that it has not had itself.
async fn supervise(mut child: Child, signals: &mut StopSignals) -> Result<ExitCode> {
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status?,
            signal = signals.next() => signal,
        };
        // A terminal sends Ctrl-C to the command too, and a shell may well go on after it.
        if signal == Signal::SIGINT && std::io::stdin().is_terminal() {
            continue;
        }
        child.id().map(|pid| kill(Pid::from_raw(pid as i32), signal));
        if timeout(COMMAND_GRACE, child.wait()).await.is_err() {
            child.kill().await?;
        }
    };
    Ok(ExitCode::from(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}
