//! Hadoop IPC: length-prefixed protobuf calls over TCP, after an optional SASL exchange.

mod accept;
mod client;
mod digest;
mod digest_layer;
mod frame;
mod gssapi;
mod handshake;
mod security;
mod server;
mod wire;

use std::net::SocketAddr;
use std::time::Duration;

pub use accept::accept;
use bytes::Bytes;
pub use client::{Client, Credential};
use creel_kerberos::Principal;
use prost::Message;
pub use security::{Protection, Protections, Security};
pub use server::{converse, serve};

use crate::Exception;

pub const CLIENT_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
pub const MASTER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
pub const CONTAINER_PROTOCOL: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";
pub const TRACKER_PROTOCOL: &str = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB";

/// The two ends of a connection.
#[derive(Debug, Clone, Copy)]
pub struct Peer {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// A peer's word that it is `caller`, and acts for `user`. Hadoop calls that a proxy user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProxyClaim {
    pub caller: String,
    pub user: String,
}

/// What stands behind a port.
pub trait Service: Send + Sync + 'static {
    /// Who is on a connection.
    type Caller: Send + Sync;

    fn security(&self) -> &Security {
        static TOKENS_ONLY: Security = Security { protections: Protections::ANY, kerberos: None };
        &TOKENS_ONLY
    }

    /// Who a peer is that has proved to be this principal.
    fn ticket_holder(&self, principal: &Principal, _: Peer) -> Result<Self::Caller, Exception> {
        Err(Exception::access_denied(format!("{principal} is nobody here")))
    }

    /// Whom a token identifier names, and the password that the peer must now prove it has.
    fn token_holder(&self, identifier: &[u8]) -> Result<(Self::Caller, Vec<u8>), Exception>;

    /// Who a peer without a token is, if it may connect at all.
    fn tokenless(&self, peer: Peer) -> Result<Self::Caller, Exception>;

    /// Who is on a connection whose peer acts for another user. `signed_in` is who the peer has
    /// proved to be, if it has.
    fn proxy(
        &self,
        _signed_in: Option<Self::Caller>,
        claim: ProxyClaim,
        _peer: Peer,
    ) -> impl Future<Output = Result<Self::Caller, Exception>> + Send {
        async move { Err(Exception::access_denied(format!("nobody may act for {} here", claim.user))) }
    }

    /// Answers with the encoded response.
    fn call(
        &self,
        caller: &Self::Caller,
        call: Call,
    ) -> impl Future<Output = Result<Vec<u8>, Exception>> + Send;

    /// The connection ended, `quiet_for` after its last reply.
    fn disconnected(&self, _caller: &Self::Caller, _quiet_for: Duration) {}
}

pub struct Call {
    pub protocol: String,
    pub method: String,
    body: Bytes,
}

impl Call {
    pub fn request<M: Message + Default>(&self) -> Result<M, Exception> {
        frame::take(&mut self.body.as_ref())
    }

    /// The answer to a method that this service does not have.
    pub fn unknown(&self) -> Exception {
        Exception::no_such_method(format!(
            "Creel does not implement {} of {}",
            self.method, self.protocol
        ))
    }
}
