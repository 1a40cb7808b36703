//! Clients that each post one job after another over HTTP, on a connection of their own.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::either::Either;

#[derive(clap::Args)]
pub struct Args {
    /// An IP address with its port, or the path of a socket
    address: String,
    route: String,
    /// JSON, in which NUMBER is replaced by a new one each time
    body: String,
    #[arg(long)]
    clients: usize,
    #[arg(long)]
    seconds: u64,
}

/// Prints how many were accepted, and in how many seconds.
pub async fn run(args: Args) -> Result<()> {
    let (began, posted) = (Instant::now(), Cell::new(0));
    let end = began + Duration::from_secs(args.seconds);
    try_join_all((0..args.clients).map(|_| client(&args, end, &posted))).await?;
    println!("[{}, {}]", posted.get(), began.elapsed().as_secs_f64());
    Ok(())
}

async fn client(args: &Args, end: Instant, posted: &Cell<u64>) -> Result<()> {
    let stream = match args.address.parse::<SocketAddr>() {
        Ok(address) => Either::Left(TcpStream::connect(address).await?),
        Err(_) => Either::Right(UnixStream::connect(&args.address).await?),
    };
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    while Instant::now() < end {
        let body = args.body.replace("NUMBER", &posted.replace(posted.get() + 1).to_string());
        let request = Request::post(&args.route).header("Host", "localhost");
        let request = request.header("Accept", "application/json");
        let request = request.header("Content-Type", "application/json").body(body)?;
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
    }
    Ok(())
}
