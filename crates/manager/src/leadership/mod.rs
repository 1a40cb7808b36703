//! The manager's life: it stands by until the store lets it lead, serves a term, and starts over.

mod config;
mod listeners;
mod membership;
mod one_term;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
pub use config::{Config, Options};
use futures_util::future::join_all;
pub use listeners::{Port, Ports};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::one_term::Restored;
use crate::site::queues::{self, Queues};
use crate::site::tls::{self, Tls};
use crate::store::{self, Store, Vanished, records};
use crate::term::Term;
use crate::{http, yarn};

const CAMPAIGN_EVERY: Duration = Duration::from_millis(250);
const STANDING_BY: &str = "this manager is a standby; name every manager in CREEL_URL";

struct Manager {
    config: Config,
    options: Options,
    queues: Queues,
    http: Vec<TcpListener>,
    rpc: Vec<TcpListener>,
    ports: Ports,
    /// It has led the cluster, or stood by for it.
    has_served: AtomicBool,
}

/// The store, and the state that it holds if we now lead.
type Campaign = (Box<dyn Store>, Result<Option<Restored>>);

/// Serves until `stop` is cancelled. `ready` is called once the ports answer.
pub async fn run(config: Config, stop: CancellationToken, ready: impl FnOnce(Ports)) -> Result<()> {
    run_with(config, Options::default(), stop, ready).await
}

/// As [`run`], with options.
pub async fn run_with(
    config: Config,
    options: Options,
    stop: CancellationToken,
    ready: impl FnOnce(Ports),
) -> Result<()> {
    let queues = queues::read(config.queues.as_deref())?;
    let _lock = store::claim(&config.dir)?;
    let http = listeners::open(config.bind, config.http_port, "--port")?;
    let mut rpc = listeners::open(config.bind, config.rpc_port, "--rpc-port")?;
    for &port in &config.more_rpc_ports {
        rpc.extend(listeners::open(config.bind, Port::Exactly(port), "--also-rpc-port")?);
    }
    let ports = Ports { http: http[0].local_addr()?.port(), rpc: rpc[0].local_addr()?.port() };
    let location = config.location();
    let manager = Manager { config, options, queues, http, rpc, ports, has_served: false.into() };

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
        let serve = async |term: &Term| manager.serve(term, tls.as_ref()).await;
        (store, written) = one_term::run(&manager.config, leading, store, &stop, serve).await?;
        match written {
            Ok(()) => break,
            Err(error) => {
                explain(&why_not, store_trouble(&error));
                if error.is::<Vanished>() {
                    store = manager.rescue(store).await?;
                }
            }
        }
    }
    fs::remove_file(pid_file).ok();
    Ok(())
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
        let (dir, has_served) = (self.config.dir.clone(), self.has_served.load(Relaxed));
        // `creel up` often begins in a new folder, and says nothing that is not news.
        let is_quiet = self.config.only_nodes.is_some();
        let url = self.config.url(self.ports);
        let load = move |store: &mut dyn Store| {
            let is_new = membership::check(&dir, store, has_served)?;
            store.announce(&url)?;
            let loaded = store.lead()?.then(|| records::load(store)).transpose()?;
            if is_new && loaded.is_some() && !is_quiet {
                tracing::info!("the store is empty, so a new cluster begins");
            }
            let secrets = if has_served { None } else { records::secrets(store)? };
            secrets.as_ref().map(|it| membership::note(&dir, it.cluster_timestamp)).transpose()?;
            anyhow::Ok((loaded, secrets.is_some()))
        };
        let (loaded, store) = spawn_blocking(move || (load(store.as_mut()), store)).await?;
        let restored = loaded.and_then(|(loaded, is_member)| {
            self.has_served.fetch_or(is_member, Relaxed);
            // The file may have been reloaded since the start, or broken.
            let queues =
                || queues::read(self.config.queues.as_deref()).unwrap_or(self.queues.clone());
            loaded
                .map(|it| one_term::restore(&self.config, &self.options, self.ports, queues(), it))
                .transpose()
        });
        Ok((store, restored))
    }

    /// The open database is all that is left of a deleted one.
    async fn rescue(&self, mut store: Box<dyn Store>) -> Result<Box<dyn Store>> {
        let file = self.config.dir.join("rescued.backup");
        let rescue = move || {
            match store::rescue(store.as_mut(), &file) {
                Ok(_) => {
                    tracing::warn!("its state is saved in {file:?}, for `creel state restore`")
                }
                Err(error) => tracing::warn!("its state cannot be saved: {error:#}"),
            }
            store
        };
        Ok(spawn_blocking(rescue).await?)
    }

    async fn campaign_until_won(
        &self,
        mut store: Box<dyn Store>,
        why_not: &watch::Sender<String>,
    ) -> Result<(Box<dyn Store>, Restored)> {
        loop {
            tokio::time::sleep(CAMPAIGN_EVERY).await;
            let outcome;
            (store, outcome) = self.campaign(store).await?;
            match outcome {
                Ok(Some(restored)) => {
                    tracing::info!("leading, in epoch {}", restored.state.site.epoch);
                    return Ok((store, restored));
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
        let has_peers = self.config.has_standbys();
        tokio::join!(
            join_all(self.http.iter().map(|listener| http::serve(listener, tls, routes.clone()))),
            join_all(self.rpc.iter().filter(|_| has_peers).map(hang_up)),
        );
    }
}
