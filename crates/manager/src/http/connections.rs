//! Accepting HTTP connections, with or without TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::header::HOST;
use axum::response::Redirect;
use creel_yarn::ipc::{Peer, accept};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::guard::Connection;

/// An agent's link stops counting once it has been upgraded from HTTP.
const MOST_CONNECTIONS: usize = 32_768;
/// For a handshake, and for a request's headers.
const PATIENCE: Duration = Duration::from_secs(30);
/// The first byte of a TLS handshake. No HTTP method starts with it.
const TLS_HANDSHAKE: u8 = 0x16;

/// Runs until dropped, which also closes its connections.
pub async fn serve(listener: &TcpListener, tls: Option<&TlsAcceptor>, routes: Router) {
    serve_at_most(MOST_CONNECTIONS, listener, tls, routes).await
}

async fn serve_at_most(
    most: usize,
    listener: &TcpListener,
    tls: Option<&TlsAcceptor>,
    routes: Router,
) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, peer) = accept(listener).await;
        while connections.try_join_next().is_some() {}
        let routes = match connections.len() < most {
            true => routes.clone(),
            false => super::unavailable(move || {
                format!("over {most} connections are open; try again later")
            }),
        };
        connections.spawn(greet(socket, peer, tls.cloned(), routes));
    }
}

/// With TLS on, plain HTTP is still served on loopback, and sent to `https` from anywhere else.
async fn greet(
    socket: TcpStream,
    peer: Peer,
    tls: Option<TlsAcceptor>,
    routes: Router,
) -> io::Result<()> {
    let Some(tls) = tls else {
        return converse(socket, Connection::new(peer, false), routes).await;
    };
    let mut first = [0];
    timeout(PATIENCE, socket.peek(&mut first)).await??;
    match first {
        [TLS_HANDSHAKE] => {
            converse(
                timeout(PATIENCE, tls.accept(socket)).await??,
                Connection::new(peer, true),
                routes,
            )
            .await
        }
        _ if peer.local.ip().to_canonical().is_loopback() => {
            converse(socket, Connection::new(peer, false), routes).await
        }
        _ => converse(socket, Connection::new(peer, false), Router::new().fallback(to_https)).await,
    }
}

async fn to_https(request: Request) -> Redirect {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    Redirect::temporary(&format!(
        "https://{host}{}",
        request.uri().path_and_query().map_or("/", |path| path.as_str())
    ))
}

async fn converse(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Arc<Connection>,
    routes: Router,
) -> io::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    builder
        .serve_connection(TokioIo::new(io), service)
        .with_upgrades()
        .await
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn upgraded_links_do_not_count_against_the_limit() {
        let link = async |request: Request| {
            tokio::spawn(async {
                let _link = hyper::upgrade::on(request).await;
                std::future::pending::<()>().await
            });
            StatusCode::SWITCHING_PROTOCOLS
        };
        let routes = Router::new().route("/link", get(link)).route("/", get(async || ()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move { serve_at_most(2, &listener, None, routes).await });
        let (mut open, mut statuses) = (Vec::new(), Vec::new());
        for path in ["/link", "/link", "/link", "/", "/", "/"] {
            let mut socket = TcpStream::connect(address).await.unwrap();
            let request = format!("GET {path} HTTP/1.1\r\nUpgrade: link\r\n\r\n");
            socket.write_all(request.as_bytes()).await.unwrap();
            let mut line = [0; 12];
            socket.read_exact(&mut line).await.unwrap();
            statuses.push(String::from_utf8_lossy(&line[9..]).into_owned());
            open.push(socket);
        }
        assert_eq!(statuses, ["101", "101", "101", "200", "200", "503"]);
    }
}
