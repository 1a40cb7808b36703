//! One term of leadership. It begins by loading the store and ends when a write fails, so memory
//! never runs ahead of what is durable. Containers run on between terms.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use creel_control::{Cluster, Node};
use creel_storage::{Identity, Place};
use creel_types::node::capability;
use creel_yarn::ClusterId;
use creel_yarn::ipc::Security;
use futures_util::future::join3;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Config, Options, Ports};
use crate::engine::{Chore, Counters, Engine, Monitor, State};
use crate::readers::Readers;
use crate::site::Site;
use crate::site::access::Access;
use crate::site::acls::Acls;
use crate::site::clock::{Clock, wall_time};
use crate::site::delegation::Delegations;
use crate::site::queues::Queues;
use crate::site::tls::Tls;
use crate::store::writer::Writer;
use crate::store::{Store, records};
use crate::term::Term;
use crate::webhook::{LAST_CALL, Letter};
use crate::{archive, notices, renewer};

/// A term that is ready to begin.
pub struct Restored {
    pub state: State,
    counters: Arc<Counters>,
    archive_chores: mpsc::UnboundedReceiver<Chore>,
    job_tokens: renewer::Arrivals,
    notices: mpsc::UnboundedReceiver<Letter>,
}

pub fn restore(
    config: &Config,
    options: &Options,
    ports: Ports,
    queues: Queues,
    loaded: records::Loaded,
) -> Result<Restored> {
    let records::Loaded {
        secrets,
        tokens,
        rights,
        cluster,
        sizing,
        programs,
        clock,
        notices,
        is_copy,
        claim,
    } = loaded;
    let (clock, settings) = (Clock::resume(clock), config.settings.clone());
    let now = clock.now();
    let mut cluster =
        Cluster::restore(now, settings, queues.extras.policy, queues.file.config, cluster)?;
    cluster.set_on_demand(now, queues.extras.on_demand);
    cluster.set_stall_limits(queues.extras.stall_limits);
    cluster.set_right_sized_queues(queues.extras.right_size);
    cluster.recall_sizing(sizing);
    if is_copy {
        cluster.allow_for_lost_past();
        let last = cluster.last_job();
        tracing::warn!("the store is a copy, so job numbers skip to {last} and none is used twice");
    }
    let unwanted = |name| config.only_nodes.as_ref().is_some_and(|wanted| !wanted.contains(name));
    // `creel up` starts no stock node, so one that has containers may well be back.
    let is_awaited =
        |node: &Node| !node.has(capability::NATIVE) && node.containers().next().is_some();
    let gone =
        cluster.nodes().filter(|(_, node)| unwanted(&node.record.info.name) && !is_awaited(node));
    let gone: Vec<_> = gone.map(|(id, _)| id).collect();
    gone.into_iter().try_for_each(|node| cluster.forget_node(now, node))?;

    let delegations = Delegations::new(options.delegation_tokens, rights.keys, rights.delegations);
    let (proxies, rate) = (options.proxies.clone(), config.requests_per_second);
    let access = Access::new(&secrets, tokens, delegations, proxies, rate);
    let ourselves = Identity { user: access.owner(), environment: &Default::default() };
    let keys = options.kerberos.as_ref().map(|it| (&it.keytab, &it.principal));
    let archive = config.log_archive.as_ref().map(|address| match keys {
        Some(keys) => Place::open_with_keytab(address, &ourselves, keys),
        None => Place::open(address, &ourselves),
    });
    let (renewer, job_tokens) = mpsc::unbounded_channel();
    rights.job_tokens.into_iter().for_each(|stored| renewer.send(stored).unwrap_or(()));
    let site = Site {
        id: ClusterId(secrets.cluster_timestamp),
        epoch: cluster.epoch(),
        clock,
        started: wall_time(),
        archive: archive.transpose().context("cannot use --log-archive")?,
        access,
        acls: Acls::new(rights.acls),
        kerberos: options.kerberos.clone(),
        rpc_security: Security {
            protections: options.rpc_protection,
            kerberos: keys.map(|(keytab, principal)| (keytab.clone(), principal.clone())),
        },
        renewer,
        authority: (config.tls == Tls::OwnAuthority)
            .then(|| secrets.authority.certificate_der())
            .transpose()?,
        secrets,
        url: config.url(ports),
        has_standbys: config.has_standbys(),
        rpc_port: ports.rpc,
        queue_file: config.queues.clone(),
    };
    let (monitor, notices) =
        Monitor::new(&cluster, config.webhook.clone(), options.job_webhooks.clone(), notices);
    let (counters, (chores, archive_chores)) =
        (monitor.counters.clone(), mpsc::unbounded_channel());
    let mut state = State::new(cluster, site.into(), programs, queues.extras.caps, monitor, chores);
    state.save(claim);
    state.save(records::sizing_format());
    Ok(Restored { state, counters, archive_chores, job_tokens, notices })
}

/// Runs the engine and the writer, and `serve` beside them, until the term ends. Gives the store
/// back, with the error if it was the store that ended it.
pub async fn run(
    config: &Config,
    Restored { state, counters, archive_chores, job_tokens, notices }: Restored,
    mut store: Box<dyn Store>,
    stop: &CancellationToken,
    serve: impl AsyncFnOnce(&Term),
) -> Result<(Box<dyn Store>, Result<()>)> {
    let site = state.site.clone();
    let (writer, write) = Writer::new();
    let (engine, turn) = Engine::new(state, writer);
    let term = Term {
        readers: Readers::new(engine.clone(), site.clone(), config.location()),
        site,
        engine,
        counters,
        webhook: config.webhook.clone(),
        ended: stop.child_token(),
        stop: stop.clone(),
    };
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
    let serving = async {
        let (archive, renewer) =
            (archive::work(&term, archive_chores), renewer::work(&term, job_tokens));
        let work = join3(serve(&term), archive, renewer);
        term.ended.run_until_cancelled(work).await;
        timeout(LAST_CALL, all_notices_delivered(&term)).await.ok();
    };
    tokio::select! {
        () = serving => {}
        never = notices::work(&term, notices) => match never {},
    }
    term.engine.stop();
    engine_thread.await.context("the manager's books broke")?;
    Ok(writer_thread.await?)
}

async fn all_notices_delivered(term: &Term) {
    while term.engine.call(|state, _| state.has_undelivered_notices()).await == Ok(true) {
        sleep(Duration::from_millis(5)).await;
    }
}
