//! The YARN adapter: one port for clients and masters. No protobuf type goes past it.

pub mod client;
mod delegation;
mod grants;
pub mod inspect;
pub mod inventory;
mod master;
pub mod reports;
mod stock;
mod submission;
mod timeouts;

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use creel_api::TokenRole;
use creel_control::Refused;
use creel_kerberos::Principal;
use creel_types::JobId;
use creel_yarn::Exception;
use creel_yarn::ipc::{
    CLIENT_PROTOCOL, Call, MASTER_PROTOCOL, Peer, ProxyClaim, Security, Service, TRACKER_PROTOCOL,
};
use creel_yarn::messages::AmrmTokenIdentifier;
use ipnet::IpNet;

use self::stock::StockNodes;
use crate::site::access::Caller;
use crate::term::Term;

pub struct Gateway {
    term: Term,
    stock_networks: Vec<IpNet>,
    stock_nodes: StockNodes,
}

impl Gateway {
    pub fn new(term: Term, stock_networks: Vec<IpNet>) -> Self {
        Self { term, stock_networks, stock_nodes: StockNodes::default() }
    }
}

pub enum Party {
    Client(Client),
    Master(Attempt),
    /// It calls from a listed address or as a listed principal, and is refused all else for this reason.
    StockNode(IpAddr, Refused),
}

pub struct Client {
    caller: Caller,
    /// Set if it may also be a stock node there: the cluster's owner, or a node's principal.
    node_at: Option<IpAddr>,
    /// The last report on this connection, so that a poll can be held until there is news.
    last_report: Mutex<Option<client::Glance>>,
}

#[derive(Clone, Copy)]
pub struct Attempt {
    job: JobId,
    number: u32,
}

impl Party {
    fn client(caller: Caller, node_at: Option<IpAddr>) -> Result<Self, Exception> {
        match caller.role {
            TokenRole::Agent => {
                Err(Exception::access_denied("an agent token only joins a node; use a user token"))
            }
            _ => Ok(Self::Client(Client { caller, node_at, last_report: Mutex::default() })),
        }
    }
}

fn exception(refused: Refused) -> Exception {
    match refused.code {
        "not-found" => Exception::no_such_application(refused),
        "unauthenticated" => Exception::access_denied(refused),
        "bad-size" | "larger-than-any-node" | "larger-than-queue" => {
            Exception::invalid_resource_request(refused)
        }
        "interrupted" => Exception::retriable(refused),
        _ => Exception::refused(refused),
    }
}

impl Service for Gateway {
    type Caller = Party;

    fn security(&self) -> &Security {
        &self.term.site.rpc_security
    }

    fn ticket_holder(&self, principal: &Principal, peer: Peer) -> Result<Party, Exception> {
        let kerberos = self.term.site.kerberos.as_ref().expect("its keytab has taken the ticket");
        let node_at = kerberos.node(principal).map(|_| peer.remote.ip().to_canonical());
        match (kerberos.caller(principal), node_at) {
            (Ok(caller), _) => Party::client(caller, node_at),
            (Err(refused), Some(address)) => Ok(Party::StockNode(address, refused)),
            (Err(refused), None) => Err(exception(refused)),
        }
    }

    fn token_holder(&self, identifier: &[u8]) -> Result<(Party, Vec<u8>), Exception> {
        let site = &self.term.site;
        if let Ok(master) = site.access.master_key.read::<AmrmTokenIdentifier>(identifier)
            && let Some((job, number)) =
                master.attempt.and_then(|attempt| site.id.read_attempt(&attempt))
        {
            return Ok((
                Party::Master(Attempt { job, number }),
                site.access.master_key.password(identifier),
            ));
        }
        let (caller, password) =
            site.access.claimed(identifier).map_err(Exception::invalid_token)?;
        Ok((Party::client(caller, None)?, password))
    }

    fn tokenless(&self, peer: Peer) -> Result<Party, Exception> {
        let address = peer.remote.ip().to_canonical();
        match self.term.site.access.tokenless(peer) {
            Ok(owner) => Party::client(owner, Some(address)),
            Err(refused) if self.stock_networks.iter().any(|it| it.contains(&address)) => {
                Ok(Party::StockNode(address, refused))
            }
            Err(refused) => Err(Exception::access_denied(format!(
                "{}. A stock NodeManager here needs `creel manager --stock-nodes {address}`",
                self.term.site.advise_stranger(refused)
            ))),
        }
    }

    async fn proxy(
        &self,
        signed_in: Option<Party>,
        claim: ProxyClaim,
        peer: Peer,
    ) -> Result<Party, Exception> {
        let access = &self.term.site.access;
        let caller = match signed_in {
            Some(Party::Client(client)) => client.caller,
            Some(_) => return Err(Exception::access_denied("only a client may act for a user")),
            None => {
                access.tokenless_proxy(&claim.caller, peer).map_err(Exception::access_denied)?
            }
        };
        let user = self.term.site.short_name(claim.user);
        let acting = access.act_for(caller, &user, peer.remote.ip()).await;
        Party::client(acting.map_err(Exception::not_authorized)?, None)
    }

    async fn call(&self, party: &Party, call: Call) -> Result<Vec<u8>, Exception> {
        match (party, call.protocol.as_str()) {
            (Party::Client(client), CLIENT_PROTOCOL) => {
                self.term.site.access.recheck(&client.caller).map_err(Exception::invalid_token)?;
                self.term.site.access.admit(&client.caller).map_err(exception)?;
                // Boxed, or every heartbeat would copy a future as large as a submission's.
                Box::pin(client::answer(&self.term, client, call)).await
            }
            (Party::Master(attempt), MASTER_PROTOCOL) => {
                Box::pin(master::answer(&self.term, *attempt, call)).await
            }
            (
                Party::StockNode(address, _) | Party::Client(Client { node_at: Some(address), .. }),
                TRACKER_PROTOCOL,
            ) => self.stock_nodes.answer(&self.term, *address, call).await,
            (Party::StockNode(_, refused), _) => Err(exception(refused.clone())),
            (Party::Client(_), MASTER_PROTOCOL) => Err(Exception::access_denied(
                "only a job's master, with its own token, may call this",
            )),
            (Party::Client(_), TRACKER_PROTOCOL) => Err(Exception::access_denied(
                "a user does not join as a NodeManager; list its address in --stock-nodes, or its \
                 principal in --node-principal",
            )),
            (Party::Master(_), CLIENT_PROTOCOL | TRACKER_PROTOCOL) => {
                Err(Exception::access_denied("a master's token serves only the master protocol"))
            }
            _ => Err(call.unknown()),
        }
    }

    fn disconnected(&self, party: &Party, quiet_for: Duration) {
        if let &Party::Master(Attempt { job, number }) = party {
            self.term.engine.tell(move |state, now| {
                state.cluster.master_disconnected(now, job, number, quiet_for.into())
            });
        }
    }
}
