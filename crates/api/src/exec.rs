//! What `creel exec` and a node say to each other. The manager only joins their two connections.

use creel_types::ContainerId;
use serde::{Deserialize, Serialize};
use serde_with::base64::Base64;
use serde_with::serde_as;
use utoipa::IntoParams;

/// The HTTP upgrade that opens a session. Its messages are [framed](crate::framing).
pub const PROTOCOL: &str = "creel-exec";

/// Without either: the master, or the only container that runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
#[non_exhaustive]
pub struct Choice {
    /// A native copy's.
    pub index: Option<u32>,
    pub container: Option<ContainerId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    pub terminal: Option<Terminal>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terminal {
    /// For `TERM`.
    pub kind: String,
    pub size: Size,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

/// `Start` comes first. Hanging up kills the command.
#[serde_as]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Input {
    Start(Start),
    Bytes(#[serde_as(as = "Base64")] Vec<u8>),
    End,
    Resize(Size),
}

#[serde_as]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Output {
    Stdout(#[serde_as(as = "Base64")] Vec<u8>),
    Stderr(#[serde_as(as = "Base64")] Vec<u8>),
    /// The last message: a status as a shell gives it, and Creel's word if it had a part in that.
    Exited {
        status: u8,
        cause: Option<String>,
    },
    /// Fills a silence, so that a node finds out that the caller is gone even while the command
    /// reads no input.
    Ping,
}
