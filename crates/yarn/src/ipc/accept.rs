//! Takes a port's next connection, and says why if it cannot.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};

use super::Peer;

const PAUSE: Duration = Duration::from_millis(50);

/// Keeps trying, and warns only of the first failure.
pub async fn accept(listener: &TcpListener) -> (TcpStream, Peer) {
    let mut has_warned = false;
    loop {
        let accepted = listener.accept().await.and_then(|(socket, remote)| {
            socket.set_nodelay(true)?;
            let peer = Peer { local: socket.local_addr()?, remote };
            Ok((socket, peer))
        });
        match accepted {
            Ok(accepted) => return accepted,
            Err(_) if std::mem::replace(&mut has_warned, true) => {}
            Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => tracing::warn!(
                "new connections wait, because this process may open only {} files and each node \
                 takes one; raise `ulimit -Hn`, or LimitNOFILE in its systemd unit",
                getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
            ),
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(PAUSE).await;
    }
}
