//! `creel agent`.

use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use creel_agent::{Config, Options, RunAs, Shutdown, SparkShuffle};
use creel_types::{Mebibytes, Millicores};
use nix::sys::signal::Signal;

use super::run::named_count;
use crate::daemon::{
    Logging, StopSignals, advertised_host, host_name, own_command, raise_file_limit,
};
use crate::locate::{Target, default_dir, read_token};
use crate::systemd;

#[derive(clap::Args)]
#[command(
    after_help = "Ctrl-C kills the node's containers. TERM leaves them running for the next agent on the folder."
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A file that holds the agent token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Where state, logs and scratch space are kept [default: ~/.local/state/creel/agent]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Unique in the cluster [default: the host name]
    #[arg(long)]
    name: Option<String>,
    /// The address on which masters reach this node
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// What other machines call this one [default: from --bind, or else the host name]
    #[arg(long)]
    host: Option<String>,
    /// For YARN's container protocol [default: the last one used, or a free one]
    #[arg(long)]
    rpc_port: Option<u16>,
    /// For the log links that jobs print [default: the last one used, or a free one]
    #[arg(long)]
    port: Option<u16>,
    #[arg(long, default_value = "/default-rack")]
    rack: String,
    #[arg(long = "label", value_name = "LABEL", value_delimiter = ',')]
    labels: Vec<String>,
    /// [default: the machine's]
    #[arg(long)]
    memory: Option<Mebibytes>,
    /// Of the machine's memory, keep this much for the system: a size, or a part such as 10%
    #[arg(long, env = "CREEL_RESERVE_MEMORY", value_name = "SIZE")]
    reserve_memory: Option<Reserve>,
    /// [default: the machine's]
    #[arg(long)]
    cores: Option<Millicores>,
    /// Something else to hand out, such as licence=4. GPUs are found without it
    #[arg(long = "resource", value_name = "NAME=COUNT", value_parser = named_count)]
    resources: Vec<(String, u64)>,
    /// How much of each log file is kept: half from its start, half from its end
    #[arg(long, default_value_t = Config::DEFAULT_LOG_CAP, value_name = "SIZE")]
    log_cap: Mebibytes,
    /// A folder on each disk that YARN jobs may use as scratch space [default: within --dir]
    #[arg(long, value_name = "FOLDER", value_delimiter = ',')]
    scratch: Vec<PathBuf>,
    /// How much is kept of images, and of the files that jobs share. What running jobs use is never removed
    #[arg(long, default_value_t = Options::default().cache_size, value_name = "SIZE")]
    cache_size: Mebibytes,
    /// For Spark's external shuffle: the jobs' spark.shuffle.service.port
    #[arg(long, default_value_t = SparkShuffle::USUAL_PORT, value_name = "PORT")]
    spark_shuffle_port: u16,
    /// Beyond loopback, serve it also to jobs without spark.authenticate. Whoever can reach the
    /// port can then read their shuffle files
    #[arg(long)]
    open_spark_shuffle: bool,
    /// As root, also run the jobs that root submits
    #[arg(long)]
    allow_root: bool,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    security: super::security::Args,
    #[command(flatten)]
    images: super::images::Args,
    #[command(flatten)]
    archives: super::class_archives::Flag,
}

#[derive(Clone, Copy)]
enum Reserve {
    Size(Mebibytes),
    Percent(u8),
}

impl FromStr for Reserve {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let reserve = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().map(Self::Percent),
            None => text.parse().ok().map(Self::Size),
        };
        reserve.ok_or("expected a size such as 2g, or a whole percentage such as 10%")
    }
}

impl Reserve {
    /// What is left to offer.
    fn taken_from(self, machine: Mebibytes) -> Result<Mebibytes> {
        let kept = match self {
            Self::Size(size) => size,
            Self::Percent(percent) => Mebibytes(machine.0 * u64::from(percent) / 100),
        };
        ensure!(kept < machine, "a reserve of {kept} leaves nothing of {machine}; lower it");
        Ok(machine - kept)
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.logging.start();
    raise_file_limit()?;
    if let Some(path) = &args.token_file {
        let token = File::open(path).map_err(Into::into).and_then(read_token);
        args.target.token = Some(token.with_context(|| {
            format!(
                "cannot use {}, which is for the output of `creel token create NAME --agent`",
                path.display()
            )
        })?);
    }
    let memory = match (args.memory, args.reserve_memory) {
        (None, Some(reserve)) => Some(reserve.taken_from(creel_agent::machine_memory()?)?),
        (Some(memory), Some(_)) => {
            tracing::info!("--memory says what the node offers, so --reserve-memory has no effect");
            Some(memory)
        }
        (memory, None) => memory,
    };
    let mut supervisor = own_command("supervisor")?;
    supervisor.extend(systemd::runs_us().then(|| "--own-unit".into()));
    let dir = std::path::absolute(args.dir.unwrap_or_else(|| default_dir().join("agent")))?;
    let as_root = nix::unistd::Uid::effective().is_root();
    let mut options = Options::default();
    options.scratch = args.scratch.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    options.cache_size = args.cache_size;
    options.images = args.images.policy()?;
    options.class_archives = args.archives.class_archives;
    options.spark_shuffle = SparkShuffle::new(args.spark_shuffle_port, args.open_spark_shuffle);
    let login;
    let host = advertised_host(args.host, args.bind)?;
    (login, options.rpc_protection) = args.security.for_agent(&host)?;
    let config = Config {
        host,
        bind: args.bind,
        rpc_port: args.rpc_port.unwrap_or(0),
        http_port: args.port.unwrap_or(0),
        rack: format!("/{}", args.rack.trim_start_matches('/')),
        labels: args.labels.into_iter().collect(),
        memory,
        cores: args.cores,
        extras: args.resources.into_iter().collect(),
        log_cap: args.log_cap,
        run_as: if as_root {
            RunAs::Submitter { allow_root: args.allow_root }
        } else {
            RunAs::Owner
        },
        ..Config::local(dir, args.name.map_or_else(host_name, Ok)?, supervisor)
    };
    args.target.with_client(async |client| {
        let mut signals = StopSignals::catch()?;
        let stop = async move {
            if signals.next().await == Signal::SIGINT {
                Shutdown::KillContainers
            } else {
                Shutdown::LeaveContainers
            }
        };
        let client = client.clone().with_login(login.unwrap_or_default());
        creel_agent::run_with(config, options, client, stop).await?;
        Ok(ExitCode::SUCCESS)
    })
}
