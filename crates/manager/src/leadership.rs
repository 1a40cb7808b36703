//! The manager's life: it stands by until the store lets it lead, serves a term, and starts over.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use creel_core::QueueConfig;
use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::state::State;
use crate::store::{self, Location, Store, records};
use crate::term::{self, Term};
use crate::{Config, Ports, Tls, http, listeners, queues, tls, yarn};

const CAMPAIGN_EVERY: Duration = Duration::from_millis(250);
const STANDING_BY: &str = "this manager is a standby; name every manager in CREEL_URL";

struct Manager {
    config: Config,
    queues: QueueConfig,
    http: Vec<TcpListener>,
    rpc: Vec<TcpListener>,
    ports: Ports,
}

/// The store, and the state that it holds if we now lead.
type Campaign = (Box<dyn Store>, Result<Option<State>>);

/// Serves until `stop` is cancelled. `ready` is called once the ports answer.
pub async fn run(config: Config, stop: CancellationToken, ready: impl FnOnce(Ports)) -> Result<()> {
    let queues = queues::read(config.queues.as_deref())?.config;
    let _lock = store::claim(&config.dir)?;
    let http = listeners::open(config.bind, config.http_port, "--port")?;
    let mut rpc = listeners::open(config.bind, config.rpc_port, "--rpc-port")?;
    for &port in &config.more_rpc_ports {
        rpc.extend(listeners::open(config.bind, crate::Port::Exactly(port), "--also-rpc-port")?);
    }
    let ports = Ports { http: http[0].local_addr()?.port(), rpc: rpc[0].local_addr()?.port() };
    let location = config.store.clone().unwrap_or(Location::Folder(config.dir.clone()));
    let manager = Manager { config, queues, http, rpc, ports };

    // At the start, a store that cannot be used is an error; later it is waited for.
    let (store, first) = manager.campaign(spawn_blocking(move || location.open()).await??).await?;
    let mut state = first?;
    let (mut store, tls) = manager.acceptor(store).await?;
    let pid_file = manager.config.dir.join("manager.pid");
    let draft = pid_file.with_extension("new");
    fs::write(&draft, format!("{}\n", std::process::id()))?;
    fs::rename(draft, &pid_file)?;
    ready(ports);
    let why_not = watch::Sender::new(STANDING_BY.to_string());
    loop {
        let leading;
        (store, leading) = match state.take() {
            Some(state) => (store, state),
            None => tokio::select! {
                won = manager.campaign_until_won(store, &why_not) => won?,
                _ = manager.stand_by(tls.as_ref(), why_not.subscribe()) => break,
                () = stop.cancelled() => break,
            },
        };
        let written;
        (store, written) =
            term::run(leading, store, &stop, async |term| manager.serve(term, tls.as_ref()).await)
                .await?;
        match written {
            Ok(()) => break,
            Err(error) => explain(&why_not, store_trouble(&error)),
        }
    }
    Ok(fs::remove_file(pid_file)?)
}

fn store_trouble(error: &anyhow::Error) -> String {
    format!(
        "the manager cannot use its store: {error:#}. Running containers go on, and it keeps trying"
    )
}

fn explain(why_not: &watch::Sender<String>, why: String) {
    if why_not.send_replace(why.clone()) != why {
        tracing::warn!("{why}");
    }
}

impl Manager {
    async fn campaign(&self, mut store: Box<dyn Store>) -> Result<Campaign> {
        let attempt = move || {
            let loaded = store
                .lead()
                .and_then(|leads| leads.then(|| records::load(store.as_mut())).transpose());
            (store, loaded)
        };
        let (store, loaded) = spawn_blocking(attempt).await?;
        // The file may have been reloaded since the start, or broken.
        let queues = || {
            queues::read(self.config.queues.as_deref())
                .map_or_else(|_| self.queues.clone(), |file| file.config)
        };
        let restore = |loaded| term::restore(&self.config, self.ports, queues(), loaded);
        Ok((store, loaded.and_then(|loaded| loaded.map(restore).transpose())))
    }

    async fn campaign_until_won(
        &self,
        mut store: Box<dyn Store>,
        why_not: &watch::Sender<String>,
    ) -> Result<(Box<dyn Store>, State)> {
        loop {
            tokio::time::sleep(CAMPAIGN_EVERY).await;
            let outcome;
            (store, outcome) = self.campaign(store).await?;
            match outcome {
                Ok(Some(state)) => {
                    tracing::info!("leading, in epoch {}", state.site.epoch);
                    return Ok((store, state));
                }
                Ok(None) => explain(why_not, STANDING_BY.into()),
                Err(error) => explain(why_not, store_trouble(&error)),
            }
        }
    }

    async fn acceptor(
        &self,
        mut store: Box<dyn Store>,
    ) -> Result<(Box<dyn Store>, Option<TlsAcceptor>)> {
        match &self.config.tls {
            Tls::Off => return Ok((store, None)),
            Tls::Files { certificate, key } => {
                return Ok((store, Some(tls::acceptor_from_files(certificate, key)?)));
            }
            Tls::OwnAuthority => {}
        }
        let authority = loop {
            let secrets;
            (secrets, store) =
                spawn_blocking(move || (records::secrets(store.as_mut()), store)).await?;
            match secrets? {
                Some(secrets) => break secrets.authority,
                // A new cluster's first leader is about to make them.
                None => tokio::time::sleep(CAMPAIGN_EVERY).await,
            }
        };
        fs::write(self.config.dir.join("authority.pem"), &authority.certificate)?;
        let Config { host, bind, .. } = &self.config;
        let hosts = [host.trim_matches(['[', ']']), &bind.to_string(), "localhost", "127.0.0.1"];
        Ok((store, Some(authority.acceptor(hosts.map(Into::into).into())?)))
    }

    async fn serve(&self, term: &Term, tls: Option<&TlsAcceptor>) {
        let routes = http::routes(term.clone());
        let gateway = Arc::new(yarn::Gateway::new(term.clone(), self.config.stock_nodes.clone()));
        tokio::join!(
            join_all(self.http.iter().map(|listener| http::serve(listener, tls, routes.clone()))),
            join_all(
                self.rpc.iter().map(|listener| creel_yarn::ipc::serve(listener, gateway.clone()))
            ),
        );
    }

    /// A YARN client that is hung up on tries the next manager. With no next one, it is better
    /// left waiting.
    async fn stand_by(&self, tls: Option<&TlsAcceptor>, why_not: watch::Receiver<String>) {
        let routes = http::unavailable(move || why_not.borrow().clone());
        let hang_up = async |listener: &TcpListener| loop {
            if listener.accept().await.is_err() {
                tokio::time::sleep(CAMPAIGN_EVERY).await;
            }
        };
        let has_peers = matches!(self.config.store, Some(Location::Etcd { .. }));
        tokio::join!(
            join_all(self.http.iter().map(|listener| http::serve(listener, tls, routes.clone()))),
            join_all(self.rpc.iter().filter(|_| has_peers).map(hang_up)),
        );
    }
}
