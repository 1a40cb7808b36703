//! A one-call-at-a-time client: for renewing tokens at a name node, tests and load generators.

use std::io;

use creel_kerberos::{Context, Login, Mechanism, Principal};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::task::spawn_blocking;

use super::digest::{self, Exchange};
use super::frame::{self, AUTH_NONE, AUTH_SASL, CONTEXT_CALL, MAGIC, SASL_CALL, VERSION};
use super::gssapi;
use super::wire::{Hangup, Side, Wire};
use crate::Exception;
use crate::messages::more::rpc_sasl::SaslState as MoreState;
use crate::messages::rpc_sasl::{SaslAuth, SaslState};
use crate::messages::{IpcConnectionContext, RequestHeader, RpcSasl, Token};

type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub struct Client {
    wire: Wire<Reader, Writer>,
    protocol: &'static str,
    client_id: [u8; 16],
    next_call: i32,
}

/// What a client shows.
pub enum Credential<'a> {
    None,
    /// With the weakest protection that the server allows.
    Token(&'a Token),
    /// With the strongest. The server says which principal it is, and the function checks that.
    Ticket(Login, Box<dyn FnOnce(Principal) -> Result<Principal, String> + Send>),
}

impl From<io::Error> for Exception {
    fn from(error: io::Error) -> Self {
        Self { class: "java.io.IOException".into(), message: error.to_string() }
    }
}

impl Client {
    pub async fn connect(
        address: impl ToSocketAddrs,
        protocol: &'static str,
        token: Option<&Token>,
    ) -> Result<Self, Exception> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        let credential = token.map_or(Credential::None, Credential::Token);
        Self::over(Box::new(reader), Box::new(writer), protocol, credential, i32::MAX as usize)
            .await
    }

    /// On a connection that is already open, taking replies of at most `largest` bytes.
    pub async fn over(
        reader: Reader,
        writer: Writer,
        protocol: &'static str,
        credential: Credential<'_>,
        largest: usize,
    ) -> Result<Self, Exception> {
        let mut wire = Wire::new(reader, writer, Side::Client, largest);
        let auth = if let Credential::None = credential { AUTH_NONE } else { AUTH_SASL };
        wire.send(&[MAGIC, &[VERSION, 0, auth]].concat()).await?;
        let mut client = Self { wire, protocol, client_id: rand::random(), next_call: 0 };
        match credential {
            Credential::None => {}
            Credential::Token(token) => client.show_token(token).await?,
            Credential::Ticket(login, check) => client.show_ticket(login, check).await?,
        }
        let context = IpcConnectionContext { protocol: Some(protocol.into()) };
        client.send(CONTEXT_CALL, &[&context.encode_to_vec()]).await?;
        Ok(client)
    }

    pub async fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, Exception> {
        let header = RequestHeader {
            method: method.into(),
            protocol: self.protocol.into(),
            protocol_version: 1,
        };
        self.next_call = self.next_call.wrapping_add(1) & i32::MAX;
        self.send(self.next_call, &[&header.encode_to_vec(), &request.encode_to_vec()]).await?;
        self.receive().await
    }

    async fn show_token(&mut self, token: &Token) -> Result<(), Exception> {
        let mut offer = self.offer_of("TOKEN").await?;
        let challenge = offer.challenge.take().unwrap_or_default();
        let (nonce, level) = digest::directive(&challenge, "nonce")
            .zip(digest::weakest_level(&challenge))
            .ok_or_else(|| Exception::malformed("no token challenge"))?;
        let (Token { identifier, password, .. }, client_nonce) = (token, &digest::new_nonce());
        let exchange = Exchange { identifier, password, nonce, client_nonce, level };
        let response = exchange.client_response();
        let success = self.sasl(SaslState::Initiate.into(), Some(response), Some(offer)).await?;
        if success.token() != exchange.server_proof() {
            return Err(Exception::access_denied("the server does not know the token's password"));
        }
        self.wire.protect(exchange.layer(Side::Client));
        Ok(())
    }

    async fn show_ticket(
        &mut self,
        login: Login,
        check: impl FnOnce(Principal) -> Result<Principal, String> + Send + 'static,
    ) -> Result<(), Exception> {
        let offer = self.offer_of("KERBEROS").await?;
        let server: Principal = format!("{}/{}", offer.protocol(), offer.server_id()).parse()?;
        let begun = spawn_blocking(move || -> Result<_, Exception> {
            let server = check(server).map_err(Exception::access_denied)?;
            Ok(Context::initiate(&login, &server, Mechanism::Kerberos)?)
        });
        let (mut context, ticket) = begun.await.map_err(io::Error::other)??;
        let proof = self.sasl(SaslState::Initiate.into(), Some(ticket), Some(offer)).await?;
        context.confirm(proof.token())?;
        let levels = self.sasl(MoreState::Response.into(), Some(Vec::new()), None).await?;
        let level = gssapi::read_levels(&mut context, levels.token())?.0.levels().next_back();
        let level = level.ok_or_else(|| Exception::malformed("no protection is on offer"))?;
        let choice = gssapi::write_levels(&mut context, level.into())?;
        self.sasl(MoreState::Response.into(), Some(choice), None).await?;
        self.wire.protect(gssapi::layer(context, level));
        Ok(())
    }

    async fn offer_of(&mut self, method: &str) -> Result<SaslAuth, Exception> {
        let offers = self.sasl(SaslState::Negotiate.into(), None, None).await?;
        let offer = offers.auths.into_iter().find(|auth| auth.method == method);
        offer.ok_or_else(|| Exception::access_denied(format!("the server offers no {method}")))
    }

    async fn sasl(
        &mut self,
        state: i32,
        token: Option<Vec<u8>>,
        auth: Option<SaslAuth>,
    ) -> Result<RpcSasl, Exception> {
        let message = RpcSasl { state, token, auths: auth.into_iter().collect() };
        self.send(SASL_CALL, &[&message.encode_to_vec()]).await?;
        self.receive().await
    }

    async fn send(&mut self, call_id: i32, messages: &[&[u8]]) -> io::Result<()> {
        self.wire.send(&frame::request(call_id, &self.client_id, messages)).await
    }

    async fn receive<R: Message + Default>(&mut self) -> Result<R, Exception> {
        let mut frame = self.wire.next().await.map_err(|hangup| match hangup {
            Hangup::Io(error) => error.into(),
            Hangup::Refused(exception) => exception,
        })?;
        frame::take_success(&mut frame)?;
        frame::take(&mut frame)
    }
}
