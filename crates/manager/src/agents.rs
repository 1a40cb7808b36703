//! Serving a node: its joining, its news, and its leaving.

use std::io;
use std::sync::Arc;

use creel_api::link::extended::{self, Order, Report};
use creel_api::link::{self, FromAgent, ToAgent, Welcome};
use creel_core::NodeId;
use creel_types::node::Absence;
use creel_types::{JobId, Span};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::links::{LONGEST_SILENCE, Link, News};
use crate::site::access::Caller;
use crate::term::Term;

const REPORT_INTERVAL: Span = Span::seconds(1);

/// Serves one agent until its link breaks or the term ends.
pub async fn serve(term: Term, caller: Caller, io: impl AsyncRead + AsyncWrite, is_extended: bool) {
    let (mut sink, mut stream) = extended::channel::<_, Report, Order>(io, is_extended).split();
    let (hello, absence) = match timeout(LONGEST_SILENCE, stream.next()).await {
        Ok(Some(Ok(Report::Hello(hello, absence)))) => (hello, absence),
        Ok(Some(Ok(Report::Plain(FromAgent::Hello(hello))))) => (hello, Absence::default()),
        _ => return,
    };
    let (name, version) = (hello.node.name.clone(), hello.version.min(link::VERSION));
    let (sender, outgoing) = mpsc::unbounded_channel();
    let link = Link::new(Arc::new(sender));
    let joining = link.clone();
    let joined = term.engine.call(move |state, now| state.join(now, hello, absence, joining));
    let (node, strangers) = match joined.await {
        Ok(Ok(joined)) => joined,
        Ok(Err(refused)) => {
            tracing::warn!("refused node {name:.255?}: {refused}");
            return sink.send(ToAgent::Refused(refused.message).into()).await.unwrap_or(());
        }
        Err(_) => return,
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
        broken = speak(sink, Order::Welcome { welcome, strangers }, outgoing) => broken,
        broken = listen(&term, &caller, node, &link, stream) => broken,
        () = term.ended.cancelled() => Ok(()),
    };
    if let Err(error) = broken {
        tracing::warn!("the link to node {name} broke: {error}");
    }
    close(&term, node, &link);
}

async fn speak(
    mut sink: impl Sink<Order, Error = io::Error> + Unpin,
    welcome: Order,
    mut outgoing: mpsc::UnboundedReceiver<Order>,
) -> io::Result<()> {
    sink.send(welcome).await?;
    let mut batch = Vec::new();
    loop {
        if timeout(link::PING_EVERY, outgoing.recv_many(&mut batch, 1024)).await.is_err() {
            batch.push(ToAgent::Ping.into());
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
    stream: impl Stream<Item = io::Result<Report>> + Unpin,
) -> io::Result<()> {
    let mut batches = stream.ready_chunks(256);
    while let Some(batch) = timeout(LONGEST_SILENCE, batches.next()).await? {
        term.site.access.recheck(caller).map_err(io::Error::other)?;
        let mut news = Vec::with_capacity(batch.len());
        for report in batch {
            match report? {
                Report::Plain(FromAgent::Logs { request, reply }) => {
                    link.take_answer(request, reply)
                }
                Report::Plain(message) => news.extend(News::of(message)),
                Report::Exited(report, course) => {
                    news.push(News::Finished((report, course).into()))
                }
                Report::Fetching { container, .. } => news.push(News::Fetching(container)),
                Report::Pulling(job, progress) => news.push(News::Pulling(job, progress)),
                Report::Executor(container, number) => news.push(News::Executor(container, number)),
                Report::Images(references) => news.push(News::Images(references)),
                Report::Resolve { job, reference, found } => {
                    resolve(term, link, job, reference, found)
                }
                _ => {}
            }
        }
        tell(term, node, link, news);
        term.engine.keep_pace().await;
    }
    Ok(())
}

fn resolve(term: &Term, link: &Arc<Link>, job: JobId, reference: String, found: Option<String>) {
    let link = link.clone();
    term.engine.tell(move |state, _| state.pin_image(link, job, reference, found));
}

pub fn tell(term: &Term, node: NodeId, link: &Arc<Link>, news: Vec<News>) {
    if !news.is_empty() {
        let link = link.clone();
        term.engine.tell(move |state, now| state.hear(now, node, &link, news));
    }
}

pub fn close(term: &Term, node: NodeId, link: &Arc<Link>) {
    link.drop_requests();
    let link = link.clone();
    term.engine.tell(move |state, now| state.leave(now, node, &link));
}
