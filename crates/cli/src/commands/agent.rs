//! `creel agent`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_agent::{Config, RunAs, Shutdown};
use creel_types::{Mebibytes, Millicores};
use nix::sys::signal::Signal;

use super::run::named_count;
use crate::daemon::{
    Logging, StopSignals, advertised_host, host_name, own_command, raise_file_limit,
};
use crate::locate::{Target, default_dir};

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
    /// [default: the machine's]
    #[arg(long)]
    cores: Option<Millicores>,
    /// Something else to hand out, such as licence=4. GPUs are found without it
    #[arg(long = "resource", value_name = "NAME=COUNT", value_parser = named_count)]
    resources: Vec<(String, u64)>,
    /// How much of each log file is kept: half from its start, half from its end
    #[arg(long, default_value_t = Config::DEFAULT_LOG_CAP, value_name = "SIZE")]
    log_cap: Mebibytes,
    /// As root, also run the jobs that root submits
    #[arg(long)]
    allow_root: bool,
    #[command(flatten)]
    logging: Logging,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.logging.start();
    raise_file_limit()?;
    if let Some(path) = &args.token_file {
        args.target.token = Some(
            std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {}", path.display()))?,
        );
    }
    let dir = std::path::absolute(args.dir.unwrap_or_else(|| default_dir().join("agent")))?;
    let as_root = nix::unistd::Uid::effective().is_root();
    let config = Config {
        host: advertised_host(args.host, args.bind)?,
        bind: args.bind,
        rpc_port: args.rpc_port.unwrap_or(0),
        http_port: args.port.unwrap_or(0),
        rack: format!("/{}", args.rack.trim_start_matches('/')),
        labels: args.labels.into_iter().collect(),
        memory: args.memory,
        cores: args.cores,
        extras: args.resources.into_iter().collect(),
        log_cap: args.log_cap,
        run_as: if as_root {
            RunAs::Submitter { allow_root: args.allow_root }
        } else {
            RunAs::Owner
        },
        ..Config::local(dir, args.name.map_or_else(host_name, Ok)?, own_command("supervisor")?)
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
        creel_agent::run(config, client.clone(), stop).await?;
        Ok(ExitCode::SUCCESS)
    })
}
