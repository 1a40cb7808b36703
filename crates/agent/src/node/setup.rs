//! Brings a node up: its folder, its ports, its supervisor and the containers it already has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use creel_api::Client;
use creel_types::node::{NodeInfo, capability};
use creel_types::{Mebibytes, Resources};
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Done, Node, Rpc, manager, timer};
use crate::disks::Disks;
use crate::folder::Folder;
use crate::gpus::Gpus;
use crate::images::{Images, Registrar};
use crate::launch::{Cache, Launcher};
use crate::supervisor::link;
use crate::watch::SURVEY_INTERVAL;
use crate::{Config, Options, RunAs, machine, redirect, shuffle};

impl Node {
    pub async fn set_up(config: Config, options: Options, client: Client) -> anyhow::Result<Self> {
        ensure!(
            config.run_as == RunAs::Owner || rustix::process::geteuid().is_root(),
            "only an agent started as root can run jobs as the users who submit them"
        );
        ensure!(config.log_cap > Mebibytes::ZERO, "the log cap must be at least 1m");
        let folder = Folder::open(&config.dir)?;
        let claim = folder.claim()?;
        let saved_record = folder.read_record()?;
        let mut record = saved_record.clone();
        record.last_job = record.last_job.or_else(|| folder.jobs().max());
        let rpc = listen(config.bind, config.rpc_port, &mut record.rpc_port).await?;
        let http = listen(config.bind, config.http_port, &mut record.http_port).await?;
        let (supervisor, hello) = link::Link::open(&folder, &config.supervisor).await?;

        let gpus = Gpus::discover(config.extras.get(Resources::GPU).copied());
        let capacity = Resources {
            memory: config.memory.map_or_else(machine::memory, Ok)?,
            cpu: config.cores.unwrap_or_else(machine::cores),
            extras: config.extras.clone(),
        };
        let capabilities = [
            capability::NATIVE,
            capability::GROWTH,
            capability::WATCHDOG,
            capability::EXEC,
            capability::SHUFFLE,
            capability::SPARK_SHUFFLE,
        ];
        let is_open = options.spark_shuffle.takes_jobs_without_secret(config.bind);
        let capabilities =
            capabilities.into_iter().chain(is_open.then_some(capability::OPEN_SPARK_SHUFFLE));
        let info = NodeInfo {
            name: config.name.clone(),
            host: config.host.clone(),
            rack: config.rack.clone(),
            labels: config.labels.clone(),
            capacity: capacity.with_extra(Resources::GPU, gpus.count()),
            rpc_port: record.rpc_port,
            http_port: record.http_port,
            capabilities: capabilities.map(String::from).collect(),
            enforcement: hello.enforcement.clone(),
        };

        let disks = Disks::open(folder.clone(), &options.scratch, &config.name);
        let cache = Cache::open(folder.clone(), options.cache_size);
        let mut tasks = JoinSet::new();
        tasks.spawn(disks.clone().watch().map(|()| Done::Nothing));
        let routes = redirect::routes(client.clone()).merge(shuffle::routes(
            folder.clone(),
            disks.clone(),
            record.http_port,
        ));
        tasks.spawn(async {
            let _ = axum::serve(http, routes).await;
            Done::Nothing
        });
        let (request_sender, requests) = mpsc::unbounded_channel();
        let (reporter, image_reports) = mpsc::unbounded_channel();
        let images = options
            .images
            .clone()
            .map(|policy| Images::new(policy, folder.clone(), Registrar::new(reporter)));
        let mut node = Self {
            problem: machine::problem(folder.root(), false).or(disks.problem()),
            launcher: Arc::new(Launcher::new(
                folder.clone(),
                disks,
                cache,
                images,
                info.clone(),
                config.log_cap,
                options.class_archives,
            )),
            manager: manager::Link::new(client),
            config,
            options,
            info,
            folder,
            record,
            saved_record,
            gpus,
            supervisor,
            slots: BTreeMap::new(),
            unacknowledged: BTreeMap::new(),
            shuffle_servers: BTreeMap::new(),
            ended_jobs: BTreeSet::new(),
            closing: false,
            rpc: Rpc::Bound(rpc, request_sender),
            requests,
            image_reports,
            tasks,
            report_timer: timer(SURVEY_INTERVAL),
            survey_timer: timer(SURVEY_INTERVAL),
            surveying: false,
            _claim: claim,
        };
        node.save_record();
        node.recall_shuffle_servers();
        node.adopt(hello);
        Ok(node)
    }
}

/// Running masters know the node by its ports, so it keeps the `recorded` one if it can.
async fn listen(address: IpAddr, asked: u16, recorded: &mut u16) -> anyhow::Result<TcpListener> {
    let bound = match TcpListener::bind((address, if asked == 0 { *recorded } else { asked })).await
    {
        Err(_) if asked == 0 => TcpListener::bind((address, 0)).await,
        bound => bound,
    };
    let listener = bound.with_context(|| {
        format!(
            "cannot listen on {address}, port {asked}; choose another, or port 0 for a free one"
        )
    })?;
    *recorded = listener.local_addr()?.port();
    Ok(listener)
}
