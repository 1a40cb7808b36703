//! Accepts connections and carries their calls to a [`Service`].

use std::borrow::Borrow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::accept::accept;
use super::frame::{
    self, FRAME_PATIENCE, LARGEST_FRAME, LARGEST_HANDSHAKE_FRAME, NO_CALL, PING_CALL,
};
use super::handshake::{Handshake, Step};
use super::wire::{Hangup, LONGEST_SILENCE, Side, Wire};
use super::{Call, Peer, Service};
use crate::Exception;
use crate::messages::{RequestHeader, RpcRequestHeader};

/// Hadoop multiplexes a process's threads on one connection; past this many, we stop reading.
const MOST_OPEN_CALLS: usize = 32;
/// Each stock node keeps one. The limit on open files is usually twice this.
const MOST_CONNECTIONS: usize = 262_144;

/// Runs until dropped, which also closes its connections.
pub async fn serve<S: Service>(listener: impl Borrow<TcpListener>, service: Arc<S>) {
    let mut connections = JoinSet::new();
    loop {
        let (mut socket, peer) = accept(listener.borrow()).await;
        while connections.try_join_next().is_some() {}
        let (service, full) = (service.clone(), connections.len() >= MOST_CONNECTIONS);
        connections.spawn(async move {
            let (reader, writer) = socket.split();
            match full {
                true => {
                    let why = Exception::refused(format!("over {MOST_CONNECTIONS} connections"));
                    refuse(Wire::new(reader, writer, Side::Server, 0), why).await
                }
                false => converse(reader, writer, peer, &*service).await,
            }
        });
    }
}

/// Serves one connection to its end.
pub async fn converse<S, R, W>(mut reader: R, writer: W, peer: Peer, service: &S)
where
    S: Service,
    R: AsyncRead + Unpin,
    W: AsyncWrite + Unpin,
{
    let mut preamble = [0; 7];
    let Ok(Ok(_)) = timeout(FRAME_PATIENCE, reader.read_exact(&mut preamble)).await else { return };
    let mut wire = Wire::new(reader, writer, Side::Server, LARGEST_HANDSHAKE_FRAME);
    // Boxed, as calls are, so that an idle connection keeps no room for either.
    let greeting = Box::pin(timeout(FRAME_PATIENCE, greet(preamble, &mut wire, peer, service)));
    let hangup = match greeting.await {
        Ok(Ok(caller)) => {
            let mut last_reply = Instant::now();
            let Err(hangup) = answer_calls(&mut wire, service, &caller, &mut last_reply).await;
            service.disconnected(&caller, last_reply.elapsed());
            hangup
        }
        Ok(Err(hangup)) => hangup,
        Err(late) => Hangup::Io(late.into()),
    };
    match hangup {
        Hangup::Io(error) => tracing::debug!("YARN connection from {} ended: {error}", peer.remote),
        Hangup::Refused(exception) => {
            tracing::info!("refused {}: {exception}", peer.remote);
            refuse(wire, exception).await;
        }
    }
}

async fn refuse(mut wire: Wire<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>, why: Exception) {
    if wire.send(&frame::fatal(NO_CALL, why)).await.is_ok() && wire.shutdown().await.is_ok() {
        // Closing under a client that is still writing its first call would reset the
        // connection before it reads why.
        sleep(Duration::from_millis(500)).await;
    }
}

async fn greet<S: Service>(
    preamble: [u8; 7],
    wire: &mut Wire<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>,
    peer: Peer,
    service: &S,
) -> Result<S::Caller, Hangup> {
    let mut handshake = Handshake::new(preamble)?;
    let caller = loop {
        let frame = wire.next().await?;
        match handshake.step(service, peer, frame)? {
            Step::Continue(next, reply) => {
                wire.send(&reply).await?;
                handshake = next;
            }
            Step::SignedIn(proof, reply, layer) => {
                wire.send(&reply).await?;
                wire.protect(layer);
                handshake = Handshake::AwaitingContext(proof);
            }
            Step::Done(caller) => break caller,
            Step::Proxy(signed_in, claim) => break service.proxy(signed_in, claim, peer).await?,
        }
    };
    wire.allow(LARGEST_FRAME);
    Ok(caller)
}

async fn answer_calls<S: Service>(
    wire: &mut Wire<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>,
    service: &S,
    caller: &S::Caller,
    last_reply: &mut Instant,
) -> Result<std::convert::Infallible, Hangup> {
    let mut open_calls = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(reply) = open_calls.next() => {
                let reply: Vec<u8> = reply;
                wire.send(&reply).await?;
                *last_reply = Instant::now();
            }
            frame = timeout(LONGEST_SILENCE, wire.next()), if open_calls.len() < MOST_OPEN_CALLS => {
                let mut body = frame.map_err(io::Error::from)??;
                let RpcRequestHeader { call_id, .. } = frame::take(&mut body)?;
                if call_id != PING_CALL {
                    let RequestHeader { method, protocol, .. } = frame::take(&mut body)?;
                    let answer = service.call(caller, Call { protocol, method, body });
                    open_calls.push(Box::pin(answer).map(move |answer| frame::reply(call_id, answer)));
                }
            }
        }
    }
}
