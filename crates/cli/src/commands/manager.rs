//! `creel manager`.

use std::io::{self, Write};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use creel_manager::store::Location;
use creel_manager::{Config, Options, Port, Ports, Settings, Tls, TokenLifetimes, Webhook};
use creel_types::Span;
use creel_yarn::ipc::Protection;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::daemon::{Logging, StopSignals, advertised_host, raise_file_limit};
use crate::locate::{DEFAULT_HTTP_PORT, default_dir, url_file, write_whole};
use crate::systemd;

const DEFAULT_RPC_PORT: u16 = 8032;
/// They only move bytes; one further thread does all the deciding.
const MOST_NETWORK_THREADS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Where state is kept [default: ~/.local/state/creel]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The address to listen on. On any but loopback, every caller needs a token or a ticket
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// What other machines call this one [default: from --bind, or else the host name]
    #[arg(long)]
    host: Option<String>,
    /// For HTTP and agents [default: 8088]
    #[arg(long)]
    port: Option<u16>,
    /// For YARN's protocols [default: 8032]
    #[arg(long)]
    rpc_port: Option<u16>,
    /// More ports for YARN's protocols, such as 8030,8031 where masters and nodes expect those
    #[arg(long = "also-rpc-port", value_name = "PORT", value_delimiter = ',')]
    more_rpc_ports: Vec<u16>,
    /// Addresses or networks whose stock NodeManagers may join. They cannot prove who they are, so
    /// every user of those machines is trusted with the keys that start containers
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    stock_nodes: Vec<IpNet>,
    #[command(flatten)]
    proxies: super::proxies::Args,
    /// Addresses or networks of such callers on other machines. Hadoop's client shows no token while
    /// it acts for a user, so every user of those machines is trusted to say who they are
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    proxy_hosts: Vec<IpNet>,
    /// How long a delegation token lasts without being renewed
    #[arg(long, default_value_t = TokenLifetimes::default().renewal, value_name = "TIME")]
    token_renewal: Span,
    /// How long it lasts at most
    #[arg(long, default_value_t = TokenLifetimes::default().longest, value_name = "TIME")]
    token_lifetime: Span,
    /// Creel's TOML, capacity-scheduler.xml or fair-scheduler.xml
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,
    /// Keep the state in etcd, so that standbys can take over: etcd://host:port,host:port/name, or
    /// etcds:// for TLS
    #[arg(long, value_name = "ETCD")]
    store: Option<Location>,
    /// A certificate chain in PEM [default beyond loopback: one from the cluster's own authority]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP beyond loopback too, for a proxy that does TLS itself
    #[arg(long, conflicts_with = "tls_cert")]
    no_tls: bool,
    /// How many requests a second each user may make, administrators aside
    #[arg(long, default_value = "1000", value_name = "COUNT")]
    requests_per_second: NonZeroU32,
    /// How long a node may be out of touch before its containers are given up
    #[arg(long, default_value_t = Settings::default().node_timeout, value_name = "TIME")]
    node_timeout: Span,
    /// Gather ended jobs' logs here, so that they outlive their nodes: hdfs://…, s3a://… or file://…
    #[arg(long, value_name = "ADDRESS")]
    log_archive: Option<creel_storage::Address>,
    /// How many ended jobs are remembered, with their logs
    #[arg(long, default_value_t = Settings::default().history_jobs, value_name = "COUNT")]
    history_jobs: usize,
    /// How long ended jobs are remembered
    #[arg(long, default_value_t = Settings::default().history_age, value_name = "TIME")]
    history_age: Span,
    /// How many jobs one user may have waiting or running
    #[arg(long, default_value_t = Settings::default().jobs_per_user, value_name = "COUNT")]
    jobs_per_user: usize,
    /// Post JSON here when a job ends or gets a critical finding
    #[arg(long, env = "CREEL_WEBHOOK", hide_env_values = true, value_name = "URL")]
    webhook: Option<String>,
    #[command(flatten)]
    webhooks: super::webhooks::Args,
    #[command(flatten)]
    logging: Logging,
    /// The nodes of the `creel up` that reads our ports from standard output and holds our input.
    #[arg(long, hide = true, value_delimiter = ',')]
    child_of_up: Option<Vec<String>>,
    #[arg(long, hide = true)]
    free_ports: bool,
    #[command(flatten)]
    security: super::security::ManagerArgs,
}

/// Jobs that outlive a `creel up` look for its manager on the ports it had.
#[derive(Serialize, Deserialize)]
struct LastPorts {
    version: u32,
    #[serde(flatten)]
    ports: Ports,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an address such as 10.0.0.7, or a network such as 10.0.0.0/24")
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.logging.start();
    raise_file_limit()?;
    let threads = std::thread::available_parallelism()?.get().div_ceil(2).min(MOST_NETWORK_THREADS);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let served = runtime.block_on(serve(args));
    // A campaign may still be waiting for etcd.
    runtime.shutdown_background();
    served?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: Args) -> Result<()> {
    let dir = args.dir.unwrap_or_else(default_dir);
    let (webhook, courier) = args.webhook.as_deref().map(Webhook::start).transpose()?.unzip();
    let (child, ports_file) = (args.child_of_up.is_some(), dir.join("ports.json"));
    let last = std::fs::read(&ports_file)
        .ok()
        .and_then(|text| serde_json::from_slice::<LastPorts>(&text).ok())
        .map(|last| last.ports);
    let port = |given: Option<u16>, last: Option<u16>, usual: u16| match given {
        None if child => Port::Preferably(last.unwrap_or(if args.free_ports { 0 } else { usual })),
        given => Port::Exactly(given.unwrap_or(usual)),
    };
    ensure!(
        !matches!(args.store, Some(Location::Folder(_))),
        "--store takes etcd://…; name a folder with --dir"
    );
    let host = advertised_host(args.host, args.bind)?;
    let (kerberos, rpc_protection) = args.security.for_manager(&host)?;
    // Jobs' commands travel on the agents' links too.
    let is_private = rpc_protection == Protection::Privacy.into();
    let tls = match args.tls_cert.zip(args.tls_key) {
        Some((certificate, key)) => Tls::Files { certificate, key },
        None if args.no_tls || (args.bind.is_loopback() && !is_private) => Tls::Off,
        None => Tls::OwnAuthority,
    };
    ensure!(
        args.token_renewal.min(args.token_lifetime) > Span::ZERO,
        "--token-renewal and --token-lifetime must be above zero"
    );
    let mut options = Options::default();
    (options.kerberos, options.rpc_protection) = (kerberos, rpc_protection);
    options.proxies = args.proxies.rules()?;
    options.job_webhooks = args.webhooks.rules()?;
    options.proxies.trust(args.proxy_hosts);
    options.delegation_tokens =
        TokenLifetimes { renewal: args.token_renewal, longest: args.token_lifetime };
    let config = Config {
        store: args.store,
        log_archive: args.log_archive,
        tls,
        requests_per_second: args.requests_per_second,
        dir: dir.clone(),
        bind: args.bind,
        host,
        http_port: port(args.port, last.map(|last| last.http), DEFAULT_HTTP_PORT),
        rpc_port: port(args.rpc_port, last.map(|last| last.rpc), DEFAULT_RPC_PORT),
        more_rpc_ports: args.more_rpc_ports,
        stock_nodes: args.stock_nodes,
        queues: args.queues,
        settings: Settings {
            node_timeout: args.node_timeout,
            history_jobs: args.history_jobs,
            history_age: args.history_age,
            jobs_per_user: args.jobs_per_user,
            ..Settings::default()
        },
        webhook: webhook.map(|it| it.only_failures(args.webhooks.only_failures())),
        only_nodes: args.child_of_up,
    };
    let stop = CancellationToken::new();
    let (mut signals, on_signal, on_orphaning) =
        (StopSignals::catch()?, stop.clone().drop_guard(), stop.clone());
    tokio::spawn(async move { (signals.next().await, drop(on_signal)) });
    if child {
        std::thread::spawn(move || {
            (io::copy(&mut io::stdin(), &mut io::sink()).ok(), on_orphaning.cancel())
        });
    }
    let announce = |ports: Ports| match child {
        true => {
            write_whole(&ports_file, &serde_json::to_vec(&LastPorts { version: 1, ports })?)?;
            Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&ports)?)?)
        }
        false => {
            tracing::info!(
                "ready on {}: HTTP on port {}, YARN on port {}",
                args.bind,
                ports.http,
                ports.rpc
            );
            let host = if args.bind.is_loopback() {
                advertised_host(None, args.bind)?
            } else {
                "127.0.0.1".into()
            };
            write_whole(&url_file(&dir), format!("http://{host}:{}\n", ports.http).as_bytes())
        }
    };
    creel_manager::run_with(config, options, stop, |ports| {
        announce(ports).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        if !child {
            systemd::say_ready();
        }
    })
    .await?;
    if let Some(courier) = courier {
        courier.finish().await;
    }
    Ok(())
}
