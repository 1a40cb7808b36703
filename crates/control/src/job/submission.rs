//! What a job asks for. What it runs is the caller's to keep.

use creel_types::{Finding, Resources, Span};
use serde::{Deserialize, Serialize};

use super::flow::{Flow, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    pub user: String,
    /// The primary group comes first.
    pub groups: Vec<String>,
    pub name: String,
    pub queue: Option<String>,
    pub priority: i32,
    pub time_limit: Option<Span>,
    pub preemptible: bool,
    pub spread: bool,
    pub gang: bool,
    /// Containers may grow after running out of memory.
    pub growth: bool,
    pub end_stalls: bool,
    pub label: Option<String>,
    pub tags: Vec<String>,
    /// What its settings already showed.
    #[serde(skip)]
    pub findings: Vec<Finding>,
    pub work: Work,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: Flow,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// Copies of one command, each run again up to `retries` times.
    Native { copies: u32, resources: Resources, retries: u32, hosts: Vec<String> },
    /// A master that asks for workers. Without a size, it runs outside the cluster.
    Yarn {
        kind: String,
        master: Option<Resources>,
        max_attempts: Option<u32>,
        workers: Option<Workers>,
    },
}

/// The workers that a job's settings say it will ask for. A hint: its requests are the truth.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workers {
    pub count: u32,
    pub resources: Resources,
    /// It does not scale up and down.
    pub fixed: bool,
}

impl Submission {
    /// With no queue, limit or flag.
    pub fn new(user: &str, name: &str, work: Work) -> Self {
        Self {
            user: user.into(),
            groups: Vec::new(),
            name: name.into(),
            queue: None,
            priority: 0,
            time_limit: None,
            preemptible: false,
            spread: false,
            gang: false,
            growth: true,
            end_stalls: false,
            label: None,
            tags: Vec::new(),
            findings: Vec::new(),
            work,
            flow: Flow::default(),
        }
    }
}

impl Work {
    pub const SPARK: &str = "SPARK";

    pub fn kind(&self) -> &str {
        match self {
            Work::Native { .. } => "native",
            Work::Yarn { kind, .. } => kind,
        }
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Work::Native { .. })
    }

    pub fn is_unmanaged(&self) -> bool {
        matches!(self, Work::Yarn { master: None, .. })
    }

    /// How many copies or workers it asks for at first, and the size of each.
    pub fn members(&self) -> Option<(u32, &Resources)> {
        match self {
            Work::Native { copies, resources, .. } => Some((*copies, resources)),
            Work::Yarn { workers, .. } => {
                workers.as_ref().map(|workers| (workers.count, &workers.resources))
            }
        }
    }
}
