//! The one port on which a host serves Spark's shuffle. It is open only while a job uses it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fmt, fs, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::account::{Account, acting_as};
use crate::lock;

/// A connection's first frame is a request whose body starts with a tag and the application's id,
/// whether it signs in or asks for blocks. Before the id's length come the frame's length and kind,
/// the request's number, the body's length and the tag.
const BYTES_BEFORE_ID: usize = 8 + 1 + 8 + 4 + 1;
const LONGEST_ID: u32 = 64;
/// For a client to name its job, and for that job's server to start.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 64 << 10;

/// Clones share the port.
#[derive(Clone)]
pub struct SparkShuffle {
    port: u16,
    is_open: bool,
    routes: Arc<Mutex<Routes>>,
}

#[derive(Default)]
struct Routes {
    /// By application id.
    servers: BTreeMap<String, Route>,
    is_listening: bool,
}

#[derive(Clone)]
pub struct Route {
    pub secret: Vec<u8>,
    /// A link, made by the server, whose target is the number of its port on loopback.
    pub port_link: PathBuf,
    pub account: Option<Account>,
}

impl SparkShuffle {
    pub const USUAL_PORT: u16 = 7337;

    /// With `is_open`, jobs without a secret are served beyond loopback too.
    pub fn new(port: u16, is_open: bool) -> Self {
        Self { port, is_open, routes: Arc::default() }
    }

    pub(crate) fn takes_jobs_without_secret(&self, address: IpAddr) -> bool {
        self.is_open || address.is_loopback()
    }

    /// Whether some node of this host has a server for the job and its secret.
    pub(crate) fn serves(&self, application: &str, secret: &[u8]) -> bool {
        lock(&self.routes).servers.get(application).is_some_and(|route| route.secret == secret)
    }

    pub(crate) fn add(
        &self,
        address: IpAddr,
        application: String,
        route: Route,
    ) -> Result<(), String> {
        let mut routes = lock(&self.routes);
        if !routes.is_listening {
            let listener = listen((address, self.port).into()).map_err(|error| {
                format!(
                    "the node cannot serve Spark's shuffle on port {} ({error}); free that port, or \
                     choose another with --spark-shuffle-port and spark.shuffle.service.port",
                    self.port
                )
            })?;
            routes.is_listening = true;
            tokio::spawn(serve(listener, Arc::downgrade(&self.routes)));
        }
        routes.servers.insert(application, route);
        Ok(())
    }

    pub(crate) fn remove(&self, application: &str) {
        lock(&self.routes).servers.remove(application);
    }
}

impl fmt::Debug for SparkShuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SparkShuffle({})", self.port)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Until no job has a server. Its connections end with it.
async fn serve(listener: TcpListener, routes: Weak<Mutex<Routes>>) {
    let mut connections = JoinSet::new();
    loop {
        match timeout(LOOK_EVERY, listener.accept()).await {
            Ok(Ok((client, _))) => drop(connections.spawn(pass_on(client, routes.clone()))),
            Ok(Err(_)) => sleep(RETRY_EVERY).await,
            Err(_) => {}
        }
        while connections.try_join_next().is_some() {}
        let Some(routes) = routes.upgrade() else { return };
        let mut routes = lock(&routes);
        if routes.servers.is_empty() {
            routes.is_listening = false;
            // Under the lock, so that the next job finds the port free.
            return drop(listener);
        }
    }
}

async fn pass_on(mut client: TcpStream, routes: Weak<Mutex<Routes>>) -> io::Result<()> {
    let introduce = async {
        let mut start = [0; BYTES_BEFORE_ID];
        client.read_exact(&mut start).await?;
        let length = client.read_u32().await?;
        let mut id = vec![0; length.min(LONGEST_ID) as usize];
        client.read_exact(&mut id).await?;
        let mut server = reach(&routes, &String::from_utf8_lossy(&id)).await?;
        server.write_all(&[&start[..], &length.to_be_bytes(), &id].concat()).await?;
        io::Result::Ok(server)
    };
    let mut server = timeout(PATIENCE, introduce).await??;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES)
        .await
        .map(drop)
}

/// Waits for a server that is starting.
async fn reach(routes: &Weak<Mutex<Routes>>, application: &str) -> io::Result<TcpStream> {
    loop {
        let route = routes.upgrade().and_then(|all| lock(&all).servers.get(application).cloned());
        let Route { port_link, account, .. } = route.ok_or(io::ErrorKind::NotFound)?;
        if let Some(port) =
            fs::read_link(port_link).ok().and_then(|it| it.to_str()?.parse::<u16>().ok())
        {
            // As the job's user, who chose the port: a manager trusts sockets by their owner.
            let connect = move || std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port));
            if let Ok(server) = acting_as(account.as_ref(), connect).await? {
                server.set_nonblocking(true)?;
                return TcpStream::from_std(server);
            }
        }
        sleep(RETRY_EVERY).await;
    }
}
