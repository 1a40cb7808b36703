//! What an operator decides about a node.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use creel_types::{Mebibytes, Millicores};
use creel_yarn::ipc::Protections;

use crate::{ClassArchives, ImagePolicy, SparkShuffle};

#[derive(Debug, Clone)]
pub struct Config {
    /// Holds the node's state, logs and scratch space. One agent to a folder.
    pub dir: PathBuf,
    pub name: String,
    /// Where masters reach this node.
    pub host: String,
    pub bind: IpAddr,
    /// Zero is the port recorded in `dir`, or else a free one.
    pub rpc_port: u16,
    /// Zero is the port recorded in `dir`, or else a free one.
    pub http_port: u16,
    pub rack: String,
    pub labels: BTreeSet<String>,
    /// The machine's by default. It may exceed the machine's.
    pub memory: Option<Mebibytes>,
    pub cores: Option<Millicores>,
    /// GPUs are discovered unless they are counted here.
    pub extras: BTreeMap<String, u64>,
    /// Each log file keeps this much: half from its start and half from its end.
    pub log_cap: Mebibytes,
    pub run_as: RunAs,
    /// A program and arguments that call [`crate::supervise`] on one more argument.
    pub supervisor: Vec<OsString>,
}

/// The settings that have a default.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Folders, one on each disk, for YARN jobs' scratch space. With none, that is in `dir`.
    pub scratch: Vec<PathBuf>,
    /// How much is kept of the fetched files that no running job uses.
    pub cache_size: Mebibytes,
    /// Nodes on one host share it, since Spark expects one service on each.
    pub spark_shuffle: SparkShuffle,
    /// Without it, the node runs no images.
    pub images: Option<ImagePolicy>,
    /// What masters must use when they call this node.
    pub rpc_protection: Protections,
    /// For Spark's JVMs.
    pub class_archives: ClassArchives,
}

impl Default for Options {
    fn default() -> Self {
        let spark_shuffle = SparkShuffle::new(SparkShuffle::USUAL_PORT, false);
        let (cache_size, rpc_protection) = (Mebibytes::gib(10), Protections::ANY);
        Self {
            scratch: Vec::new(),
            cache_size,
            spark_shuffle,
            rpc_protection,
            images: None,
            class_archives: ClassArchives::On,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunAs {
    /// Every container runs as the agent's own user.
    Owner,
    /// A container runs as the user who submitted its job. The agent must be root.
    Submitter { allow_root: bool },
}

/// What becomes of running containers when the agent stops.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shutdown {
    KillContainers,
    /// They go on under the supervisor, and the next agent on the folder takes them over.
    LeaveContainers,
}

impl Config {
    pub const DEFAULT_LOG_CAP: Mebibytes = Mebibytes(256);

    /// A node of this machine's size on loopback, which runs containers as its owner.
    pub fn local(dir: PathBuf, name: String, supervisor: Vec<OsString>) -> Self {
        Self {
            dir,
            name,
            host: "localhost".into(),
            bind: Ipv4Addr::LOCALHOST.into(),
            rpc_port: 0,
            http_port: 0,
            rack: "/default-rack".into(),
            labels: BTreeSet::new(),
            memory: None,
            cores: None,
            extras: BTreeMap::new(),
            log_cap: Self::DEFAULT_LOG_CAP,
            run_as: RunAs::Owner,
            supervisor,
        }
    }
}
