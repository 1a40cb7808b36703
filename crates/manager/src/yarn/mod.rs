//! The YARN adapter: one port for clients and masters. No protobuf type goes past it.

mod client;
mod master;
mod reports;
mod submission;
mod tokens;

use std::sync::Mutex;
use std::time::Duration;

use creel_api::TokenRole;
use creel_control::Refused;
use creel_types::JobId;
use creel_yarn::Exception;
use creel_yarn::ipc::{CLIENT_PROTOCOL, Call, MASTER_PROTOCOL, Peer, Service};
use creel_yarn::messages::AmrmTokenIdentifier;
pub use tokens::master_context;

use crate::access::Caller;
use crate::term::Term;

pub struct Gateway(pub Term);

pub enum Party {
    Client(Client),
    Master(Attempt),
}

pub struct Client {
    caller: Caller,
    /// The last report on this connection, so that a poll can be held until there is news.
    last_report: Mutex<Option<client::Glance>>,
}

#[derive(Clone, Copy)]
pub struct Attempt {
    job: JobId,
    number: u32,
}

impl Party {
    fn client(caller: Caller) -> Result<Self, Exception> {
        match caller.role {
            TokenRole::Agent => {
                Err(Exception::access_denied("an agent token only joins a node; use a user token"))
            }
            _ => Ok(Self::Client(Client { caller, last_report: Mutex::default() })),
        }
    }
}

fn exception(refused: Refused) -> Exception {
    match refused.code {
        "not-found" => Exception::no_such_application(refused),
        "unauthenticated" => Exception::access_denied(refused),
        "interrupted" => Exception::retriable(refused),
        _ => Exception::refused(refused),
    }
}

impl Service for Gateway {
    type Caller = Party;

    fn token_holder(&self, identifier: &[u8]) -> Result<(Party, Vec<u8>), Exception> {
        let site = &self.0.site;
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
        Ok((Party::client(caller)?, password))
    }

    fn tokenless(&self, peer: Peer) -> Result<Party, Exception> {
        Party::client(self.0.site.access.tokenless(peer).map_err(exception)?)
    }

    async fn call(&self, party: &Party, call: Call) -> Result<Vec<u8>, Exception> {
        match (party, call.protocol.as_str()) {
            (Party::Client(client), CLIENT_PROTOCOL) => {
                self.0.site.access.recheck(&client.caller).map_err(Exception::invalid_token)?;
                self.0.site.access.admit(&client.caller).map_err(exception)?;
                client::answer(&self.0, client, call).await
            }
            (Party::Master(attempt), MASTER_PROTOCOL) => {
                master::answer(&self.0, *attempt, call).await
            }
            (Party::Client(_), MASTER_PROTOCOL) => Err(Exception::access_denied(
                "only a job's master, with its own token, may call this",
            )),
            (Party::Master(_), CLIENT_PROTOCOL) => {
                Err(Exception::access_denied("a master's token serves only the master protocol"))
            }
            _ => Err(call.unknown()),
        }
    }

    fn disconnected(&self, party: &Party, quiet_for: Duration) {
        if let &Party::Master(Attempt { job, number }) = party {
            self.0.engine.tell(move |state, now| {
                state.cluster.master_disconnected(now, job, number, quiet_for.into())
            });
        }
    }
}
