//! Frames: a 4-byte length, then protobuf messages that each carry their own.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::Exception;
use crate::messages::rpc_request_header::Operation;
use crate::messages::rpc_response_header::{RpcErrorCode, RpcStatus};
use crate::messages::{RpcKind, RpcRequestHeader, RpcResponseHeader};

pub const MAGIC: &[u8] = b"hrpc";
pub const VERSION: u8 = 9;
pub const AUTH_NONE: u8 = 0;
pub const AUTH_SASL: u8 = 0xDF;

pub const NO_CALL: i32 = -1;
pub const CONTEXT_CALL: i32 = -3;
pub const PING_CALL: i32 = -4;
pub const SASL_CALL: i32 = -33;

/// Before a peer is known it gets little of our memory.
pub const LARGEST_HANDSHAKE_FRAME: usize = 64 << 10;
pub const LARGEST_FRAME: usize = 8 << 20;
/// How long a frame may take from its first byte to its last.
pub const FRAME_PATIENCE: Duration = Duration::from_secs(10);

pub struct FrameReader<R> {
    source: R,
    buffer: BytesMut,
    codec: LengthDelimitedCodec,
    /// When the frame now half read must be whole.
    deadline: Option<Instant>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R, largest: usize) -> Self {
        let codec = LengthDelimitedCodec::builder().max_frame_length(largest).new_codec();
        Self { source, buffer: BytesMut::new(), codec, deadline: None }
    }

    pub fn allow(&mut self, largest: usize) {
        self.codec.set_max_frame_length(largest);
    }

    /// Safe to cancel: what was read stays in the buffer.
    pub async fn next(&mut self) -> io::Result<Bytes> {
        loop {
            if !self.buffer.is_empty() {
                self.deadline.get_or_insert_with(|| Instant::now() + FRAME_PATIENCE);
            }
            if let Some(frame) = self.codec.decode(&mut self.buffer)? {
                self.deadline = None;
                return Ok(frame.freeze());
            }
            self.buffer.reserve(1024);
            let read = self.source.read_buf(&mut self.buffer);
            let count = match self.deadline {
                Some(deadline) => timeout_at(deadline, read).await??,
                None => read.await?,
            };
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// Takes the next message off a frame.
pub fn take<M: Message + Default>(frame: &mut impl Buf) -> Result<M, Exception> {
    M::decode_length_delimited(frame)
        .map_err(|error| Exception::malformed(format!("malformed frame: {error}")))
}

/// Takes a reply's header off, and gives its call's id or the exception in it.
pub fn take_success(frame: &mut impl Buf) -> Result<i32, Exception> {
    let header: RpcResponseHeader = take(frame)?;
    match header.status() {
        RpcStatus::Success => Ok(header.call_id as i32),
        _ => Err(Exception {
            class: header.exception_class().to_owned().into(),
            message: header.error_message().into(),
        }),
    }
}

/// A frame of already encoded messages.
pub fn join(messages: &[&[u8]]) -> Vec<u8> {
    let length: usize = messages
        .iter()
        .map(|message| prost::length_delimiter_len(message.len()) + message.len())
        .sum();
    let mut frame = Vec::with_capacity(4 + length);
    frame.extend((length as u32).to_be_bytes());
    for message in messages {
        prost::encode_length_delimiter(message.len(), &mut frame).expect("a Vec grows");
        frame.extend(*message);
    }
    frame
}

pub fn request(call_id: i32, client_id: &[u8], messages: &[&[u8]]) -> Vec<u8> {
    let kind = Some(RpcKind::RpcProtocolBuffer.into());
    let operation = Some(Operation::RpcFinalPacket.into());
    let header = RpcRequestHeader { kind, operation, call_id, client_id: client_id.into() };
    join(&[&[header.encode_to_vec().as_slice()], messages].concat())
}

pub fn reply(call_id: i32, answer: Result<Vec<u8>, Exception>) -> Vec<u8> {
    match answer {
        Ok(response) => join(&[&header(call_id, RpcStatus::Success).encode_to_vec(), &response]),
        Err(exception) => {
            failure(call_id, RpcStatus::Error, RpcErrorCode::ErrorApplication, exception)
        }
    }
}

/// The last frame of a connection. The client fails every open call with it.
pub fn fatal(call_id: i32, exception: Exception) -> Vec<u8> {
    let denied = exception.class.starts_with("org.apache.hadoop.security.");
    let code =
        if denied { RpcErrorCode::FatalUnauthorized } else { RpcErrorCode::FatalInvalidRpcHeader };
    failure(call_id, RpcStatus::Fatal, code, exception)
}

fn failure(call_id: i32, status: RpcStatus, code: RpcErrorCode, exception: Exception) -> Vec<u8> {
    let header = RpcResponseHeader {
        exception_class: Some(exception.class.into()),
        error_message: Some(exception.message),
        error_code: Some(code.into()),
        ..header(call_id, status)
    };
    join(&[&header.encode_to_vec()])
}

fn header(call_id: i32, status: RpcStatus) -> RpcResponseHeader {
    let server_version = Some(VERSION.into());
    RpcResponseHeader {
        call_id: call_id as u32,
        status: status.into(),
        server_version,
        ..Default::default()
    }
}
