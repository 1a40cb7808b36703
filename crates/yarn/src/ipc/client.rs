//! A one-call-at-a-time client, for tests and load generators.

use std::io;

use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpStream, ToSocketAddrs};

use super::digest::{self, Exchange};
use super::frame::{
    self, AUTH_NONE, AUTH_SASL, CONTEXT_CALL, FrameReader, MAGIC, SASL_CALL, VERSION,
};
use crate::Exception;
use crate::messages::rpc_request_header::Operation;
use crate::messages::rpc_response_header::RpcStatus;
use crate::messages::rpc_sasl::{SaslAuth, SaslState};
use crate::messages::{
    IpcConnectionContext, RequestHeader, RpcKind, RpcRequestHeader, RpcResponseHeader, RpcSasl,
    Token,
};

pub struct Client {
    frames: FrameReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    protocol: &'static str,
    client_id: [u8; 16],
    next_call: i32,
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
        let (reader, mut writer) = socket.into_split();
        let auth = if token.is_some() { AUTH_SASL } else { AUTH_NONE };
        writer.write_all(&[MAGIC, &[VERSION, 0, auth]].concat()).await?;
        let frames = FrameReader::new(reader, i32::MAX as usize);
        let mut client = Self { frames, writer, protocol, client_id: rand::random(), next_call: 0 };
        if let Some(token) = token {
            client.prove(token).await?;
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

    async fn prove(&mut self, token: &Token) -> Result<(), Exception> {
        let negotiate = RpcSasl { state: SaslState::Negotiate.into(), ..Default::default() };
        self.send(SASL_CALL, &[&negotiate.encode_to_vec()]).await?;
        let offers: RpcSasl = self.receive().await?;
        let offer =
            offers.auths.into_iter().find(|auth| auth.method == "TOKEN").unwrap_or_default();
        let nonce = digest::directive(offer.challenge(), "nonce")
            .ok_or_else(|| Exception::malformed("no token challenge"))?;
        let client_nonce = &digest::new_nonce();
        let exchange = Exchange {
            identifier: &token.identifier,
            password: &token.password,
            nonce,
            client_nonce,
        };
        let auths = vec![SaslAuth { challenge: None, ..offer.clone() }];
        let initiate = RpcSasl {
            state: SaslState::Initiate.into(),
            token: Some(exchange.client_response()),
            auths,
        };
        self.send(SASL_CALL, &[&initiate.encode_to_vec()]).await?;
        let success: RpcSasl = self.receive().await?;
        match success.token() == exchange.server_proof() {
            true => Ok(()),
            false => Err(Exception::access_denied("the server does not know the token's password")),
        }
    }

    async fn send(&mut self, call_id: i32, messages: &[&[u8]]) -> io::Result<()> {
        let kind = Some(RpcKind::RpcProtocolBuffer.into());
        let operation = Some(Operation::RpcFinalPacket.into());
        let header =
            RpcRequestHeader { kind, operation, call_id, client_id: self.client_id.into() }
                .encode_to_vec();
        self.writer.write_all(&frame::join(&[&[header.as_slice()], messages].concat())).await
    }

    async fn receive<R: Message + Default>(&mut self) -> Result<R, Exception> {
        let frame = self.frames.next().await?;
        let mut frame = frame.as_ref();
        let header: RpcResponseHeader = frame::take(&mut frame)?;
        match header.status() {
            RpcStatus::Success => frame::take(&mut frame),
            _ => Err(Exception {
                class: header.exception_class().to_owned().into(),
                message: header.error_message().into(),
            }),
        }
    }
}
