//! The manager's life, as a series of terms. A term begins by loading the store and ends when a
//! write fails, so memory never runs ahead of what is durable. Containers run on between terms.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use creel_control::Cluster;
use creel_core::{Policy, QueueConfig};
use creel_yarn::ClusterId;
use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, Secrets};
use crate::engine::Engine;
use crate::state::State;
use crate::store::writer::Writer;
use crate::store::{Sqlite, Store, records};
use crate::{Config, Ports, http, listeners, now, yarn};

const LOCK_RETRY: Duration = Duration::from_millis(20);
const RETRY_EVERY: Duration = Duration::from_millis(500);

/// What stays the same throughout a term.
pub struct Site {
    pub id: ClusterId,
    pub epoch: u32,
    pub secrets: Secrets,
    pub access: Access,
    /// The HTTP address that others use, without a trailing slash.
    pub url: String,
    pub rpc_port: u16,
    pub queue_file: Option<PathBuf>,
}

/// What every handler is given.
#[derive(Clone)]
pub struct Term {
    pub site: Arc<Site>,
    pub engine: Engine,
    pub ended: CancellationToken,
    /// Cancelling it ends the manager.
    pub stop: CancellationToken,
}

struct Manager {
    config: Config,
    queues: QueueConfig,
    http: Vec<TcpListener>,
    rpc: Vec<TcpListener>,
    ports: Ports,
    stop: CancellationToken,
}

/// Serves until `stop` is cancelled. `ready` is called once the ports answer.
pub async fn run(config: Config, stop: CancellationToken, ready: impl FnOnce(Ports)) -> Result<()> {
    let queues = crate::queues::read(config.queues.as_deref())?.config;
    let _lock = claim_folder(&config)?;
    let http = listeners::open(config.bind, config.http_port, "--port")?;
    let rpc = listeners::open(config.bind, config.rpc_port, "--rpc-port")?;
    let ports = Ports { http: http[0].local_addr()?.port(), rpc: rpc[0].local_addr()?.port() };
    let mut store: Box<dyn Store> = Box::new(Sqlite::open(&config.dir.join("state/state.db"))?);
    let mut manager = Manager { config, queues, http, rpc, ports, stop };
    let mut ready = Some(ready);
    loop {
        let outcome;
        (store, outcome) =
            manager.try_term(store, || ready.take().map_or((), |ready| ready(ports))).await?;
        let why_not = match outcome {
            Ok(()) if manager.stop.is_cancelled() => break,
            Ok(()) => "this manager is a standby; name every manager in CREEL_URL".to_string(),
            Err(error) if ready.is_some() => return Err(error),
            Err(error) => format!(
                "the manager cannot use its store: {error:#}. Running containers go on, and it keeps trying"
            ),
        };
        ready.take().into_iter().for_each(|ready| ready(ports));
        tracing::debug!("{why_not}");
        tokio::select! {
            () = manager.stop.cancelled() => break,
            () = tokio::time::sleep(RETRY_EVERY) => {}
            _ = join_all(manager.http.iter().map(|listener| http::serve(listener, http::unavailable(&why_not)))) => {}
        }
        // The file may have been reloaded during the term.
        if let Ok(file) = crate::queues::read(manager.config.queues.as_deref()) {
            manager.queues = file.config;
        }
    }
    Ok(fs::remove_file(manager.config.dir.join("manager.pid"))?)
}

fn claim_folder(Config { dir, .. }: &Config) -> Result<File> {
    let claim = || {
        fs::create_dir_all(dir)?;
        // The state holds keys and jobs' environments.
        DirBuilder::new().recursive(true).mode(0o700).create(dir.join("state"))?;
        let (lock, pid_file) = (File::create(dir.join("state/lock"))?, dir.join("manager.pid"));
        // A manager whose `creel up` was just killed takes a moment to notice.
        let taken = |_| lock.try_lock().inspect_err(|_| std::thread::sleep(LOCK_RETRY)).is_err();
        if (0..10).all(taken) {
            let pid = fs::read_to_string(pid_file).unwrap_or_default();
            bail!(
                "a manager (process {}) already runs there; stop it, or choose another folder with --dir",
                pid.trim()
            );
        }
        fs::write(pid_file, format!("{}\n", std::process::id()))?;
        Ok(lock)
    };
    claim().with_context(|| format!("cannot use {}", dir.display()))
}

impl Manager {
    /// Serves one term if the store lets us lead. Gives the store back, and why the term ended.
    async fn try_term(
        &self,
        mut store: Box<dyn Store>,
        begun: impl FnOnce(),
    ) -> Result<(Box<dyn Store>, Result<()>)> {
        let load = move || {
            let loaded = store
                .lead()
                .and_then(|leads| leads.then(|| records::load(store.as_mut())).transpose());
            (store, loaded)
        };
        let (mut store, loaded) = spawn_blocking(load).await?;
        let state =
            match loaded.and_then(|loaded| loaded.map(|loaded| self.restore(loaded)).transpose()) {
                Ok(Some(state)) => state,
                other => return Ok((store, other.map(drop))),
            };
        let site = state.site.clone();
        tracing::debug!("leading in epoch {}", site.epoch);
        let (writer, write) = Writer::new();
        let (engine, turn) = Engine::new(state, writer);
        let term = Term { site, engine, ended: self.stop.child_token(), stop: self.stop.clone() };
        // Either thread's end, by a panic too, ends the term.
        let guards = (term.ended.clone().drop_guard(), term.ended.clone().drop_guard());
        let engine_thread = spawn_blocking(move || (turn(), drop(guards.0)));
        let writer_thread = spawn_blocking(move || (write(store.as_mut()), store, drop(guards.1)));
        begun();
        let (routes, service) = (http::routes(term.clone()), Arc::new(yarn::Gateway(term.clone())));
        tokio::select! {
            () = term.ended.cancelled() => {}
            _ = join_all(self.http.iter().map(|listener| http::serve(listener, routes.clone()))) => {}
            _ = join_all(self.rpc.iter().map(|listener| creel_yarn::ipc::serve(listener, service.clone()))) => {}
        }
        term.engine.stop();
        engine_thread.await.context("the manager's books broke")?;
        let (written, store, ()) = writer_thread.await?;
        Ok((
            store,
            written.inspect_err(|error| tracing::error!("cannot store the state: {error:#}")),
        ))
    }

    fn restore(&self, loaded: records::Loaded) -> Result<State> {
        let records::Loaded { secrets, tokens, cluster, programs } = loaded;
        let Config { settings, host, queues, only_nodes, .. } = &self.config;
        let mut cluster = Cluster::restore(
            now(),
            settings.clone(),
            Policy::default(),
            self.queues.clone(),
            cluster,
        )?;
        let unwanted = |name| only_nodes.as_ref().is_some_and(|wanted| !wanted.contains(name));
        let gone: Vec<_> = cluster
            .nodes()
            .filter(|(_, node)| unwanted(&node.record.info.name))
            .map(|(id, _)| id)
            .collect();
        gone.into_iter().try_for_each(|node| cluster.forget_node(now(), node))?;
        let site = Site {
            id: ClusterId(secrets.cluster_timestamp),
            epoch: cluster.epoch(),
            access: Access::new(&secrets, tokens),
            secrets,
            url: format!("http://{host}:{}", self.ports.http),
            rpc_port: self.ports.rpc,
            queue_file: queues.clone(),
        };
        Ok(State::new(cluster, Arc::new(site), programs))
    }
}
