//! One term of leadership. It begins by loading the store and ends when a write fails, so memory
//! never runs ahead of what is durable. Containers run on between terms.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use creel_control::Cluster;
use creel_core::{Policy, QueueConfig};
use creel_storage::{Identity, Place};
use creel_yarn::ClusterId;
use futures_util::future::join;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::access::{Access, Secrets};
use crate::engine::Engine;
use crate::state::State;
use crate::store::writer::Writer;
use crate::store::{Store, records};
use crate::{Config, Ports, Tls, archive, now};

/// What stays the same throughout a term.
pub struct Site {
    pub id: ClusterId,
    pub epoch: u32,
    pub started: creel_types::Time,
    pub secrets: Secrets,
    pub access: Access,
    /// The HTTP address that others use, without a trailing slash.
    pub url: String,
    pub rpc_port: u16,
    /// The certificate that tokens carry, if TLS rests on the cluster's own authority.
    pub authority: Option<Vec<u8>>,
    pub queue_file: Option<PathBuf>,
    pub archive: Option<Place>,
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

pub fn restore(
    config: &Config,
    ports: Ports,
    queues: QueueConfig,
    loaded: records::Loaded,
) -> Result<State> {
    let records::Loaded { secrets, tokens, cluster, programs } = loaded;
    let mut cluster =
        Cluster::restore(now(), config.settings.clone(), Policy::default(), queues, cluster)?;
    let unwanted = |name| config.only_nodes.as_ref().is_some_and(|wanted| !wanted.contains(name));
    let gone: Vec<_> = cluster
        .nodes()
        .filter(|(_, node)| unwanted(&node.record.info.name))
        .map(|(id, _)| id)
        .collect();
    gone.into_iter().try_for_each(|node| cluster.forget_node(now(), node))?;
    let scheme = if config.tls == Tls::Off { "http" } else { "https" };
    let access = Access::new(&secrets, tokens, config.requests_per_second);
    let ourselves = Identity { user: access.owner(), environment: &Default::default() };
    let archive = config
        .log_archive
        .as_ref()
        .map(|address| Place::open(address, &ourselves))
        .transpose()
        .context("cannot use --log-archive")?;
    let site = Site {
        id: ClusterId(secrets.cluster_timestamp),
        epoch: cluster.epoch(),
        started: now(),
        access,
        authority: (config.tls == Tls::OwnAuthority)
            .then(|| secrets.authority.certificate_der())
            .transpose()?,
        secrets,
        url: format!("{scheme}://{}:{}", config.host, ports.http),
        rpc_port: ports.rpc,
        queue_file: config.queues.clone(),
        archive,
    };
    let mut state = State::new(cluster, Arc::new(site), programs);
    state.monitor.webhook.clone_from(&config.webhook);
    Ok(state)
}

/// Runs the engine and the writer, and `serve` beside them, until the term ends. Gives the store
/// back, with the error if it was the store that ended it.
pub async fn run(
    mut state: State,
    mut store: Box<dyn Store>,
    stop: &CancellationToken,
    serve: impl AsyncFnOnce(&Term),
) -> Result<(Box<dyn Store>, Result<()>)> {
    let site = state.site.clone();
    let (chores, archive_chores) = mpsc::unbounded_channel();
    state.archive_chores = site.archive.is_some().then_some(chores);
    let (writer, write) = Writer::new();
    let (engine, turn) = Engine::new(state, writer);
    let term = Term { site, engine, ended: stop.child_token(), stop: stop.clone() };
    // Either thread's end, by a panic too, ends the term.
    let (engine_alive, writer_alive) =
        (term.ended.clone().drop_guard(), term.ended.clone().drop_guard());
    let engine_thread = spawn_blocking(move || {
        turn();
        drop(engine_alive);
    });
    let writer_thread = spawn_blocking(move || {
        let written = write(store.as_mut());
        drop(writer_alive);
        store.resign();
        (store, written)
    });
    term.ended.run_until_cancelled(join(serve(&term), archive::work(&term, archive_chores))).await;
    term.engine.stop();
    engine_thread.await.context("the manager's books broke")?;
    Ok(writer_thread.await?)
}
