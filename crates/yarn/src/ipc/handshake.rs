//! The start of a connection, up to knowing who is on it. No sockets: frames in, frames out.

use bytes::Bytes;
use creel_kerberos::{Accepted, Context, Principal};
use prost::Message;

use super::digest::{self, Exchange};
use super::frame::{self, AUTH_NONE, AUTH_SASL, CONTEXT_CALL, MAGIC, SASL_CALL, VERSION};
use super::security::{Protection, Security};
use super::wire::{Layer, Side};
use super::{Peer, ProxyClaim, Service, gssapi};
use crate::Exception;
use crate::messages::more::rpc_sasl::SaslState as MoreState;
use crate::messages::rpc_sasl::{SaslAuth, SaslState};
use crate::messages::{RpcRequestHeader, RpcSasl, more};

/// A client that has nothing to show lists the methods on offer, and skips those it does not know.
const HINT: &str = "but it has no Kerberos ticket, or an expired one, and no token for this \
                    cluster; run kinit or `creel login`, and then `creel env`";

pub enum Handshake<Caller> {
    Opened,
    Challenged {
        nonce: String,
    },
    /// The client has our proof, and says with an empty message that it will do.
    Proved(Context, Principal),
    OfferedProtections(Context, Principal),
    AwaitingContext(Proof<Caller>),
}

pub enum Proof<Caller> {
    None,
    Token(Caller),
    Ticket(Principal),
}

pub enum Step<Caller> {
    /// Send these bytes, if any, and pass the next frame to the new state.
    Continue(Handshake<Caller>, Vec<u8>),
    /// The same, and then wrap all further frames in the layer, if there is one.
    SignedIn(Proof<Caller>, Vec<u8>, Option<Layer>),
    Done(Caller),
    /// It is over, if the service lets this peer act for another user.
    Proxy(Option<Caller>, ProxyClaim),
}

impl<Caller> Handshake<Caller> {
    pub fn new(preamble: [u8; 7]) -> Result<Self, Exception> {
        match (preamble.starts_with(MAGIC), preamble[4], preamble[6]) {
            (true, VERSION, AUTH_NONE) => Ok(Self::AwaitingContext(Proof::None)),
            (true, VERSION, AUTH_SASL) => Ok(Self::Opened),
            _ => Err(Exception::malformed(
                "this port speaks Hadoop IPC version 9; for HTTP, use CREEL_URL",
            )),
        }
    }

    pub fn step<S>(
        self,
        service: &S,
        peer: Peer,
        mut frame: Bytes,
    ) -> Result<Step<Caller>, Exception>
    where
        S: Service<Caller = Caller>,
    {
        let (header, security) = (frame::take::<RpcRequestHeader>(&mut frame)?, service.security());
        match (self, header.call_id) {
            (Self::Opened, SASL_CALL) => {
                let nonce = digest::new_nonce();
                let offer = sasl_frame(SaslState::Negotiate, None, offers(security, &nonce));
                Ok(Step::Continue(Self::Challenged { nonce }, offer))
            }
            (Self::Challenged { nonce }, SASL_CALL) => {
                let initiate: RpcSasl = frame::take(&mut frame)?;
                match initiate.auths.first().map(|auth| auth.method.as_str()) {
                    // A client that picks SIMPLE goes on without waiting for an answer.
                    Some("SIMPLE") => Ok(Step::SignedIn(Proof::None, Vec::new(), None)),
                    Some("KERBEROS") => check_ticket(security, initiate.token()),
                    _ => check_token(service, &nonce, initiate.token()),
                }
            }
            (Self::Proved(context, caller), SASL_CALL) => offer_levels(security, context, caller),
            (Self::OfferedProtections(mut context, caller), SASL_CALL) => {
                let response: RpcSasl = frame::take(&mut frame)?;
                let (choice, acts_as) = gssapi::read_levels(&mut context, response.token())?;
                let level = security.protections.levels().find(|&level| choice == level.into());
                let level =
                    level.ok_or(Exception::access_denied(security.protections.refusal()))?;
                if !acts_as.is_empty() && acts_as != caller.to_string().as_bytes() {
                    return Err(Exception::access_denied("SASL cannot be used to act for others"));
                }
                let success = sasl_frame(SaslState::Success, None, Vec::new());
                Ok(Step::SignedIn(Proof::Ticket(caller), success, gssapi::layer(context, level)))
            }
            (Self::AwaitingContext(proof), CONTEXT_CALL) => {
                let context: more::IpcConnectionContext = frame::take(&mut frame)?;
                settle(service, peer, proof, context.user.unwrap_or_default())
            }
            (_, call_id) => Err(Exception::malformed(format!(
                "call {call_id} came out of turn in the handshake"
            ))),
        }
    }
}

fn settle<S: Service>(
    service: &S,
    peer: Peer,
    proof: Proof<S::Caller>,
    more::UserInformation { effective_user, real_user }: more::UserInformation,
) -> Result<Step<S::Caller>, Exception> {
    let protections = service.security().protections;
    let (signed_in, real_user) = match proof {
        Proof::None if !protections.allows(Protection::Authentication) => {
            return Err(Exception::access_denied(format!(
                "{}, and that takes a Kerberos ticket or a token; run kinit or `creel login`, and \
                 then `creel env`",
                protections.refusal()
            )));
        }
        Proof::None => (None, real_user),
        Proof::Token(holder) => (Some(holder), real_user),
        // With a ticket, the client names only the user that it acts as: itself, or another.
        Proof::Ticket(principal) => {
            let other =
                Some(principal.to_string()).filter(|it| Some(it) != effective_user.as_ref());
            (Some(service.ticket_holder(&principal, peer)?), other)
        }
    };
    match real_user.zip(effective_user) {
        Some((caller, user)) => Ok(Step::Proxy(signed_in, ProxyClaim { caller, user })),
        // A name by itself is whatever the peer's machine calls it, and proves nothing.
        None => signed_in.map_or_else(|| service.tokenless(peer), Ok).map(Step::Done),
    }
}

/// Without Kerberos, SIMPLE is on offer because a client with no matching token would otherwise
/// retry in silence; this way it gets far enough to be told why it is refused. A client that is set
/// up for Kerberos would blame the server for that offer, so it gets the hint.
fn offers(security: &Security, nonce: &str) -> Vec<SaslAuth> {
    let named = |method: &str| SaslAuth { method: method.into(), ..Default::default() };
    let token = SaslAuth {
        method: "TOKEN".into(),
        mechanism: "DIGEST-MD5".into(),
        protocol: Some(String::new()),
        server_id: Some(digest::REALM.into()),
        challenge: Some(digest::challenge(nonce, security.protections)),
    };
    let Some((_, principal)) = &security.kerberos else { return vec![token, named("SIMPLE")] };
    let ticket = SaslAuth {
        mechanism: "GSSAPI".into(),
        protocol: Some(principal.name.clone()),
        server_id: principal.host.clone(),
        ..named("KERBEROS")
    };
    vec![token, ticket, named(HINT)]
}

fn check_ticket<Caller>(security: &Security, token: &[u8]) -> Result<Step<Caller>, Exception> {
    let (keytab, _) = security.kerberos.as_ref().ok_or_else(|| {
        Exception::access_denied("this port takes no Kerberos; a manager does with --keytab")
    })?;
    let Accepted { context, caller, proof } = Context::accept(keytab, token)?;
    if proof.is_empty() {
        return offer_levels(security, context, caller);
    }
    let challenge = sasl_frame(MoreState::Challenge, Some(proof), Vec::new());
    Ok(Step::Continue(Handshake::Proved(context, caller), challenge))
}

fn offer_levels<Caller>(
    security: &Security,
    mut context: Context,
    caller: Principal,
) -> Result<Step<Caller>, Exception> {
    let offer = gssapi::write_levels(&mut context, security.protections)?;
    let challenge = sasl_frame(MoreState::Challenge, Some(offer), Vec::new());
    Ok(Step::Continue(Handshake::OfferedProtections(context, caller), challenge))
}

fn check_token<S: Service>(
    service: &S,
    nonce: &str,
    response: &[u8],
) -> Result<Step<S::Caller>, Exception> {
    let (identifier, client_nonce) = digest::claimed_identifier(response)
        .zip(digest::directive(response, "cnonce"))
        .ok_or_else(|| Exception::access_denied("the SASL response is not DIGEST-MD5"))?;
    let protections = service.security().protections;
    let level = digest::chosen_level(response, protections)
        .ok_or_else(|| Exception::access_denied(protections.refusal()))?;
    let (caller, password) = service.token_holder(&identifier)?;
    let exchange =
        Exchange { identifier: &identifier, password: &password, nonce, client_nonce, level };
    if !exchange.is_proved_by(response) {
        return Err(Exception::invalid_token(
            "the token's password is wrong: it was not issued by this cluster",
        ));
    }
    let success = sasl_frame(SaslState::Success, Some(exchange.server_proof()), Vec::new());
    Ok(Step::SignedIn(Proof::Token(caller), success, exchange.layer(Side::Server)))
}

fn sasl_frame(state: impl Into<i32>, token: Option<Vec<u8>>, auths: Vec<SaslAuth>) -> Vec<u8> {
    frame::reply(SASL_CALL, Ok(RpcSasl { state: state.into(), token, auths }.encode_to_vec()))
}
