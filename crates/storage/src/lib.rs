//! Files in HDFS, an object store or a shared folder: where jobs are staged and logs are gathered.

mod clouds;
mod delegate;
mod hadoop_conf;
mod identity;
mod job_place;
mod place;
mod renewal;
mod trouble;

use std::fmt;
use std::str::FromStr;

pub use delegate::{delegate_to, serve_delegated};
pub use identity::Identity;
pub use job_place::{JobIdentity, JobPlace};
pub use place::{Place, Upload};
pub use renewal::{NotRenewed, Renewer};
pub use trouble::is_passing;

/// The kind of HDFS's delegation tokens.
pub const HDFS_TOKEN: &str = "HDFS_DELEGATION_TOKEN";

/// As Hadoop writes them: `hdfs://host:port/path`, with nothing in the path escaped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub scheme: String,
    pub authority: String,
    pub path: String,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").ok_or(
            "write an address such as hdfs://host:8020/path, s3a://bucket/path or file:///path",
        )?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self {
            scheme: scheme.to_ascii_lowercase(),
            authority: authority.into(),
            path: path.into(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

impl Address {
    pub fn join(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path.trim_end_matches('/')), ..self.clone() }
    }
}
