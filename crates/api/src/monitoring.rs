//! Summaries whose size does not grow with the cluster's, and what the webhook is sent.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use creel_types::{Finding, JobState, Mebibytes, Millicores, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Job, Node, Why};

/// Parts that add up to the memory of one node, or of many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MemorySplit {
    pub used_mb: Mebibytes,
    /// Granted to containers that do not use it.
    pub unused_mb: Mebibytes,
    /// Kept empty for a waiting job.
    pub held_mb: Mebibytes,
    pub free_mb: Mebibytes,
    /// Empty, on a node that takes no work.
    pub unavailable_mb: Mebibytes,
}

impl MemorySplit {
    pub fn parts(&self) -> [(&'static str, Mebibytes); 5] {
        [
            ("used", self.used_mb),
            ("unused", self.unused_mb),
            ("held", self.held_mb),
            ("free", self.free_mb),
            ("unavailable", self.unavailable_mb),
        ]
    }

    pub fn total(&self) -> Mebibytes {
        self.parts().into_iter().map(|(_, amount)| amount).sum()
    }
}

impl AddAssign for MemorySplit {
    fn add_assign(&mut self, other: Self) {
        self.used_mb += other.used_mb;
        self.unused_mb += other.unused_mb;
        self.held_mb += other.held_mb;
        self.free_mb += other.free_mb;
        self.unavailable_mb += other.unavailable_mb;
    }
}

/// Who has the memory, who waits, why, and until when.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub at_ms: Time,
    pub memory: MemorySplit,
    pub millicores: Millicores,
    pub granted_millicores: Millicores,
    /// How many nodes are in each state.
    pub nodes: BTreeMap<String, u32>,
    /// How many of the remembered jobs are in each state.
    pub jobs: BTreeMap<JobState, u32>,
    /// Every node, in the order of their names. In a large cluster, neighbours share an entry.
    pub map: Vec<NodeGroup>,
    /// Those with the most memory first.
    pub running: Vec<Job>,
    /// Jobs that wait for all or part of their room: holders first, then by priority and age.
    pub waiting: Shortlist,
    /// Live jobs with a warning or worse, then those that failed in the last hour, newest first.
    pub trouble: Shortlist,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct NodeGroup {
    pub first: String,
    pub last: String,
    /// How many of its nodes are in each state.
    pub nodes: BTreeMap<String, u32>,
    pub memory: MemorySplit,
    /// One of the jobs that hold room here.
    pub held_for: Option<JobLabel>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobLabel {
    pub id: String,
    pub name: String,
}

/// The first few of `total` jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Shortlist {
    pub total: usize,
    pub first: Vec<Explained>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Explained {
    pub job: Job,
    pub why: Why,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NodeFilter {
    /// Part of a name, host, rack or label, in any letter case.
    pub search: Option<String>,
    /// A node's state, or `held`.
    pub state: Option<String>,
    /// How many matches to pass over.
    pub skip: Option<usize>,
}

/// Up to a hundred of `total` matching nodes, in the order of the overview's map.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodePage {
    pub total: usize,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    pub by_user: bool,
    pub by_queue: bool,
    pub by_name: bool,
    /// Leaves out jobs that ended before this. The others count in full.
    pub since_ms: Option<Time>,
}

/// The meters of the remembered jobs that share a user, a queue or a name, as asked.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub user: Option<String>,
    pub queue: Option<String>,
    pub name: Option<String>,
    pub jobs: u32,
    pub granted_mb_s: u64,
    pub used_mb_s: u64,
    pub held_idle_mb_s: u64,
}

/// The body of a call to the webhook.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    /// One line for people, under the key that chat services show.
    pub text: String,
    /// The job's page.
    pub url: String,
    pub job: Job,
    #[serde(flatten)]
    pub event: NoticeEvent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum NoticeEvent {
    JobEnded { why: Why },
    CriticalFinding { finding: Finding },
}
