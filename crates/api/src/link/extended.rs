//! The link's messages with durations and causes added, so that no two clocks are compared.
//!
//! Each end names [`HEADER`] in the HTTP upgrade. If either does not, the [`Codec`] speaks the
//! plain messages, and what they cannot carry is left out.

use std::io;
use std::ops::Range;

use bytes::BytesMut;
use creel_types::node::{Absence, Course, ExitReport, TimeLimit};
use creel_types::sizing::Loan;
use creel_types::{ContainerId, JobId, Mebibytes, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Decoder, Encoder, Framed};

use super::{FromAgent, Hello, ToAgent, Welcome};
use crate::framing::JsonCodec;

/// Its value is the newest [`REVISION`] that the sender knows.
pub const HEADER: &str = "creel-link-extended";
pub const REVISION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Report {
    Plain(FromAgent),
    Hello(Hello, Absence),
    Exited(ExitReport, Course),
    /// Its master has launched the container, which has no process until its files are here.
    Fetching {
        container: ContainerId,
        at: Time,
    },
    /// Asks which digest the reference stands for in this job. The first that is `found` counts.
    Resolve {
        job: JobId,
        reference: String,
        found: Option<String>,
    },
    /// How much of the job's image is here, of how much. `None` once the pull is over.
    Pulling(JobId, Option<(Mebibytes, Mebibytes)>),
    /// All the references whose images the node keeps.
    Images(Vec<String>),
    /// The container is the Spark executor of this number.
    Executor(ContainerId, u32),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Order {
    Plain(ToAgent),
    /// Answers [`Report::Resolve`], once the digest is stored.
    Resolved {
        job: JobId,
        reference: String,
        digest: Option<String>,
    },
    /// No job with a number in `strangers` has run on this node. Files under such a number are from
    /// a past that the manager has lost, as when its folder was put back, and must go.
    Welcome {
        welcome: Welcome,
        strangers: Range<JobId>,
    },
    /// A launch or a reservation.
    Limited(ToAgent, TimeLimit),
    /// The same for a container that opted in to right-sizing. Only for a node that says it lends.
    Lent(ToAgent, Option<TimeLimit>, Loan),
    /// A running container's loan is now for this smaller reservation.
    Lower(ContainerId, Mebibytes),
    /// A container's time limit is now this. Only for a node that says it retimes.
    Retime(ContainerId, TimeLimit),
    /// Someone waits to run a command in the container: call the manager back for that session.
    /// Only for a node that says it can.
    Exec {
        session: u64,
        container: ContainerId,
    },
}

/// An extended message, and the plain one that stands for it.
pub trait Message: Serialize + DeserializeOwned + From<Self::Plain> {
    type Plain: Serialize + DeserializeOwned;
    fn into_plain(self) -> Self::Plain;
}

impl From<FromAgent> for Report {
    fn from(message: FromAgent) -> Self {
        Self::Plain(message)
    }
}

impl Message for Report {
    type Plain = FromAgent;

    fn into_plain(self) -> FromAgent {
        match self {
            Self::Plain(message) => message,
            Self::Hello(hello, _) => FromAgent::Hello(hello),
            Self::Exited(report, _) => FromAgent::Exited(report),
            Self::Fetching { container, at } => FromAgent::Started { container, at },
            Self::Resolve { .. } | Self::Pulling(..) | Self::Images(_) | Self::Executor(..) => {
                FromAgent::Usage(Vec::new())
            }
        }
    }
}

impl From<ToAgent> for Order {
    fn from(message: ToAgent) -> Self {
        Self::Plain(message)
    }
}

impl Message for Order {
    type Plain = ToAgent;

    fn into_plain(self) -> ToAgent {
        match self {
            Self::Plain(message) | Self::Limited(message, _) | Self::Lent(message, ..) => message,
            Self::Resolved { .. } => ToAgent::Ping,
            Self::Lower(..) | Self::Retime(..) | Self::Exec { .. } => ToAgent::Ping,
            Self::Welcome { welcome, .. } => ToAgent::Welcome(welcome),
        }
    }
}

/// A `Stream` of `In` and a `Sink` of `Out`.
pub type Channel<Io, In, Out> = Framed<Io, Codec<In, Out>>;

pub fn channel<Io, In, Out>(io: Io, peer_is_extended: bool) -> Channel<Io, In, Out>
where
    Io: AsyncRead + AsyncWrite,
    In: Message,
    Out: Message,
{
    let codec = match peer_is_extended {
        true => Codec::Extended(JsonCodec::default()),
        false => Codec::Plain(JsonCodec::default()),
    };
    Framed::new(io, codec)
}

pub enum Codec<In: Message, Out: Message> {
    Plain(JsonCodec<In::Plain, Out::Plain>),
    Extended(JsonCodec<In, Out>),
}

impl<In: Message, Out: Message> Decoder for Codec<In, Out> {
    type Item = In;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<In>> {
        match self {
            Self::Plain(codec) => Ok(codec.decode(buffer)?.map(In::from)),
            Self::Extended(codec) => codec.decode(buffer),
        }
    }
}

impl<In: Message, Out: Message> Encoder<Out> for Codec<In, Out> {
    type Error = io::Error;

    fn encode(&mut self, message: Out, buffer: &mut BytesMut) -> io::Result<()> {
        match self {
            Self::Plain(codec) => codec.encode(message.into_plain(), buffer),
            Self::Extended(codec) => codec.encode(message, buffer),
        }
    }
}
