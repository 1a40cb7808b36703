//! The manager's end of an agent's link.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use creel_api::framing::channel;
use creel_api::link::{self, FromAgent, Hello, LogQuery, LogReply, ToAgent, Welcome};
use creel_control::{Container, Refused};
use creel_core::NodeId;
use creel_types::{ContainerId, Span, Time};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use rustc_hash::FxHashMap;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::access::Caller;
use crate::lock;
use crate::news::News;
use crate::state::State;
use crate::term::Term;

const REPORT_INTERVAL: Span = Span::seconds(1);
/// After this much silence the link counts as broken, and the node's own timeout begins.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const LOG_PATIENCE: Duration = Duration::from_secs(60);

pub type Links = FxHashMap<NodeId, Arc<Link>>;
type LogAnswer = Result<LogReply, String>;

/// Takes orders to a node.
pub trait Carrier: Send + Sync {
    /// Gives false once the link is broken. It must not block.
    fn carry(&self, link: &Arc<Link>, message: ToAgent) -> bool;
}

impl Carrier for mpsc::UnboundedSender<ToAgent> {
    fn carry(&self, _: &Arc<Link>, message: ToAgent) -> bool {
        self.send(message).is_ok()
    }
}

pub struct Link {
    carrier: Arc<dyn Carrier>,
    log_requests: Mutex<HashMap<u64, oneshot::Sender<LogAnswer>>>,
    last_request: AtomicU64,
}

impl Link {
    pub fn new(carrier: Arc<dyn Carrier>) -> Arc<Self> {
        Arc::new(Self { carrier, log_requests: Mutex::default(), last_request: AtomicU64::new(0) })
    }

    /// A message for a broken link is dropped; the node's next hello makes up for it.
    pub fn send(self: &Arc<Self>, message: ToAgent) {
        self.carrier.carry(self, message);
    }

    /// `None` if the agent does not answer.
    pub async fn logs(
        self: &Arc<Self>,
        container: ContainerId,
        query: LogQuery,
    ) -> Option<LogAnswer> {
        let request = self.last_request.fetch_add(1, Ordering::Relaxed);
        let (reply, answer) = oneshot::channel();
        self.log_requests().insert(request, reply);
        let answer = match self.carrier.carry(self, ToAgent::Logs { request, container, query }) {
            true => timeout(LOG_PATIENCE, answer).await.ok().and_then(Result::ok),
            false => None,
        };
        self.log_requests().remove(&request);
        answer
    }

    /// Takes in what the node said.
    pub fn deliver(self: &Arc<Self>, term: &Term, node: NodeId, batch: Vec<FromAgent>) {
        let mut news = Vec::with_capacity(batch.len());
        for message in batch {
            match message {
                FromAgent::Logs { request, reply } => {
                    drop(self.log_requests().remove(&request).map(|asker| asker.send(reply)))
                }
                other => news.extend(News::of(other)),
            }
        }
        self.tell(term, node, news);
    }

    pub fn tell(self: &Arc<Self>, term: &Term, node: NodeId, news: Vec<News>) {
        if !news.is_empty() {
            let link = self.clone();
            term.engine.tell(move |state, now| {
                if state.is_current(node, &link) {
                    news.into_iter().for_each(|it| it.tell(&mut state.cluster, now, node));
                }
            });
        }
    }

    pub fn close(self: &Arc<Self>, term: &Term, node: NodeId) {
        self.log_requests().clear();
        let link = self.clone();
        term.engine.tell(move |state, now| {
            if state.is_current(node, &link) {
                state.links.remove(&node);
                state.cluster.node_disconnected(now, node);
            }
        });
    }

    fn log_requests(&self) -> std::sync::MutexGuard<'_, HashMap<u64, oneshot::Sender<LogAnswer>>> {
        lock(&self.log_requests)
    }
}

impl Term {
    /// The link to the container's node, if that is connected.
    pub async fn link_to(&self, container: &Container) -> Result<Option<Arc<Link>>, Refused> {
        let node = container.node.clone();
        self.engine
            .call(move |state, _| state.links.get(&state.cluster.find_node(&node)?).cloned())
            .await
    }
}

/// Serves one agent until its link breaks or the term ends.
pub async fn serve(term: Term, caller: Caller, io: impl AsyncRead + AsyncWrite) {
    let (mut sink, mut stream) = channel::<_, FromAgent, ToAgent>(io).split();
    let Ok(Some(Ok(FromAgent::Hello(hello)))) = timeout(LONGEST_SILENCE, stream.next()).await
    else {
        return;
    };
    let (name, version) = (hello.node.name.clone(), hello.version.min(link::VERSION));
    let (sender, outgoing) = mpsc::unbounded_channel();
    let link = Link::new(Arc::new(sender));
    let joining = link.clone();
    let Ok(joined) = term.engine.call(move |state, now| state.join(now, hello, joining)).await
    else {
        return;
    };
    let node = match joined {
        Ok(node) => node,
        Err(refused) => {
            tracing::warn!("refused node {name:?}: {refused}");
            return sink.send(ToAgent::Refused(refused.message)).await.unwrap_or(());
        }
    };
    tracing::debug!("node {name} joined");
    let site = &term.site;
    let welcome = Welcome {
        version,
        cluster_timestamp: site.id.0,
        epoch: site.epoch,
        node_token_key: site.secrets.node_key.clone(),
        container_token_key: site.secrets.container_key.clone(),
        report_interval: REPORT_INTERVAL,
    };
    let broken = tokio::select! {
        broken = speak(sink, welcome, outgoing) => broken,
        broken = listen(&term, &caller, node, &link, stream) => broken,
        () = term.ended.cancelled() => Ok(()),
    };
    if let Err(error) = broken {
        tracing::warn!("the link to node {name} broke: {error}");
    }
    link.close(&term, node);
}

async fn speak(
    mut sink: impl Sink<ToAgent, Error = io::Error> + Unpin,
    welcome: Welcome,
    mut outgoing: mpsc::UnboundedReceiver<ToAgent>,
) -> io::Result<()> {
    sink.send(ToAgent::Welcome(welcome)).await?;
    let mut batch = Vec::new();
    loop {
        if timeout(link::PING_EVERY, outgoing.recv_many(&mut batch, 1024)).await.is_err() {
            batch.push(ToAgent::Ping);
        }
        for message in batch.drain(..) {
            sink.feed(message).await?;
        }
        sink.flush().await?;
    }
}

async fn listen(
    term: &Term,
    caller: &Caller,
    node: NodeId,
    link: &Arc<Link>,
    stream: impl Stream<Item = io::Result<FromAgent>> + Unpin,
) -> io::Result<()> {
    let mut batches = stream.ready_chunks(256);
    while let Some(batch) = timeout(LONGEST_SILENCE, batches.next()).await? {
        term.site.access.recheck(caller).map_err(io::Error::other)?;
        link.deliver(term, node, batch.into_iter().collect::<io::Result<_>>()?);
        term.engine.keep_pace().await;
    }
    Ok(())
}

impl State {
    pub fn join(&mut self, now: Time, hello: Hello, link: Arc<Link>) -> Result<NodeId, Refused> {
        let Hello { version, node, cluster_timestamp, running, exited, problem } = hello;
        let refuse = |message: String| Err(Refused::new("node-refused", message));
        if version < link::OLDEST_VERSION {
            return refuse(format!(
                "the agent speaks link version {version}, which is too old; upgrade it"
            ));
        }
        if cluster_timestamp.is_some_and(|theirs| theirs != self.site.id.0) {
            return refuse(
                "the agent's folder belongs to another cluster; give it an empty one with --dir"
                    .into(),
            );
        }
        let connected = self.cluster.find_node(&node.name).filter(|id| self.links.contains_key(id));
        if let Some(twin) = connected.map(|id| &self.cluster.node(id).record.info)
            && (&twin.host, twin.rpc_port) != (&node.host, node.rpc_port)
        {
            return refuse(format!(
                "a node called {} is already connected from {}; choose another --name",
                node.name, twin.host
            ));
        }
        let id = self.cluster.node_joined(now, node, running, exited)?;
        self.cluster.node_health(now, id, problem);
        self.links.insert(id, link);
        Ok(id)
    }

    /// A newer link replaces an older one, which may take a while to notice.
    fn is_current(&self, node: NodeId, link: &Arc<Link>) -> bool {
        self.links.get(&node).is_some_and(|current| Arc::ptr_eq(current, link))
    }
}
