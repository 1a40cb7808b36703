//! A connection's frames, which once SASL has agreed on it travel signed or encrypted.
//!
//! The stream of frames is then cut anywhere, and each piece is wrapped in a SASL frame.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use creel_kerberos::Context;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use super::digest_layer::DigestLayer;
use super::frame::{self, FrameReader, LARGEST_FRAME, SASL_CALL};
use crate::Exception;
use crate::messages::more::rpc_sasl::SaslState;
use crate::messages::{RpcRequestHeader, RpcSasl};

/// Clients ping every minute while a call is open, and hang up after ten idle seconds.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// Wrapped, it fits SASL's usual buffer of 64 kB.
const PIECE: usize = 60_000;
/// Java wraps a large frame whole.
const WRAPPING: usize = 1024;

#[derive(Clone, Copy)]
pub enum Side {
    Client,
    Server,
}

pub enum Layer {
    Digest(Box<DigestLayer>),
    Kerberos { context: Context, seals: bool },
}

pub enum Hangup {
    Io(io::Error),
    Refused(Exception),
}

pub struct Wire<R, W> {
    frames: FrameReader<R>,
    writer: W,
    side: Side,
    largest: usize,
    /// Boxed, so that a plain connection keeps no room for it.
    wrapping: Option<Box<Wrapping>>,
}

struct Wrapping {
    layer: Layer,
    unwrapped: BytesMut,
    codec: LengthDelimitedCodec,
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Refused(Exception::malformed(format!(
                "frame too large: the limit is {LARGEST_FRAME} bytes"
            ))),
            _ => Self::Io(error),
        }
    }
}

impl From<Exception> for Hangup {
    fn from(exception: Exception) -> Self {
        Self::Refused(exception)
    }
}

impl Layer {
    fn wrap(&mut self, piece: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Digest(layer) => layer.wrap(piece).ok_or(io::Error::other("the key is used up")),
            Self::Kerberos { context, seals } => {
                context.wrap(piece, *seals).map_err(io::Error::other)
            }
        }
    }

    fn unwrap(&mut self, token: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Digest(layer) => layer.unwrap(token),
            Self::Kerberos { context, seals } => context.unwrap(token, *seals).ok(),
        }
    }
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Wire<R, W> {
    pub fn new(reader: R, writer: W, side: Side, largest: usize) -> Self {
        Self { frames: FrameReader::new(reader, largest), writer, side, largest, wrapping: None }
    }

    pub fn allow(&mut self, largest: usize) {
        self.largest = largest;
        self.frames.allow(largest + self.wrapping.as_ref().map_or(0, |_| WRAPPING));
        self.wrapping.iter_mut().for_each(|it| it.codec.set_max_frame_length(largest));
    }

    /// From the next frame on, both ways.
    pub fn protect(&mut self, layer: Option<Layer>) {
        let (unwrapped, codec) = (BytesMut::new(), LengthDelimitedCodec::new());
        self.wrapping = layer.map(|layer| Box::new(Wrapping { layer, unwrapped, codec }));
        self.allow(self.largest);
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Bytes, Hangup> {
        let Some(wrapping) = &mut self.wrapping else { return Ok(self.frames.next().await?) };
        loop {
            if let Some(frame) = wrapping.codec.decode(&mut wrapping.unwrapped)? {
                return Ok(frame.freeze());
            }
            let mut outer = self.frames.next().await?;
            let call_id = match self.side {
                Side::Server => frame::take::<RpcRequestHeader>(&mut outer)?.call_id,
                Side::Client => frame::take_success(&mut outer)?,
            };
            let sasl = (call_id == SASL_CALL).then(|| frame::take::<RpcSasl>(&mut outer).ok());
            let piece = (sasl.flatten())
                .filter(|sasl| sasl.state == SaslState::Wrap as i32)
                .and_then(|sasl| wrapping.layer.unwrap(sasl.token()));
            wrapping.unwrapped.extend_from_slice(&piece.ok_or_else(|| {
                Exception::access_denied("a message lacks the agreed protection, or was altered")
            })?);
        }
    }

    pub async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        let Some(wrapping) = &mut self.wrapping else {
            return timeout(LONGEST_SILENCE, self.writer.write_all(frame)).await?;
        };
        for piece in frame.chunks(PIECE) {
            let token = Some(wrapping.layer.wrap(piece)?);
            let sasl = RpcSasl { state: SaslState::Wrap.into(), token, auths: Vec::new() };
            let outer = match self.side {
                Side::Server => frame::reply(SASL_CALL, Ok(sasl.encode_to_vec())),
                Side::Client => frame::request(SASL_CALL, &[], &[&sasl.encode_to_vec()]),
            };
            timeout(LONGEST_SILENCE, self.writer.write_all(&outer)).await??;
        }
        Ok(())
    }

    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.writer.shutdown().await
    }
}
