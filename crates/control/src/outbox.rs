//! What a step leaves for its caller to store and to send.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_core::NodeId;
use creel_types::{ContainerId, JobId, Mebibytes, Resources, Sample, Span};
use serde::{Deserialize, Serialize};

use crate::{Container, JobRecord, NodeRecord, Role, Run};

/// Make `writes` durable, all or none, before carrying out `effects`, and keep outboxes in order.
/// Then no crash can lose an acknowledged job or start a copy twice. An effect for a node whose
/// link has broken can be dropped: joining again makes up for it.
#[derive(Debug, Clone, Default)]
pub struct Outbox {
    pub writes: Vec<Write>,
    pub effects: Vec<Effect>,
    /// Jobs with news for whoever waits on them.
    pub changed: BTreeSet<JobId>,
}

#[derive(Debug, Clone)]
pub enum Write {
    Counters(Counters),
    Job(Box<JobRecord>),
    Container(Box<Container>),
    /// Ended workers of one job that have left memory. A restart does not need them.
    Workers(Vec<Run>),
    /// The job's containers are all gone, so what launched them is needed no more.
    Settled {
        job: JobId,
        timeline: Vec<Sample>,
    },
    /// With its containers, timeline and logs.
    ForgetJob(JobId),
    Node(Box<NodeRecord>),
    ForgetNode(String),
}

impl Write {
    /// Only [`Effect::Acknowledge`] need wait for such a write.
    pub fn is_history(&self) -> bool {
        match self {
            Self::Container(container) => container.role == Role::Worker,
            other => matches!(other, Self::Workers(_)),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Rises with each start of a manager.
    pub epoch: u32,
    pub last_job: u32,
    /// By leaf queue.
    pub held_idle_mb_s: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Start a native copy or a master. `gang_hosts` has each member's host, by index.
    Launch {
        node: NodeId,
        terms: Terms,
        copy: Option<u32>,
        gang_hosts: Option<Arc<[String]>>,
    },
    /// Let the job's master start a worker.
    Reserve {
        node: NodeId,
        terms: Terms,
    },
    Stop {
        node: NodeId,
        container: ContainerId,
        grace: Span,
    },
    /// The container has another time limit.
    Retime {
        node: NodeId,
        container: ContainerId,
    },
    /// The container's exit is stored.
    Acknowledge {
        node: NodeId,
        container: ContainerId,
    },
    /// The job's files on the node can go.
    CleanUp {
        node: NodeId,
        job: JobId,
    },
}

/// What a node needs to know about a container, besides what to run in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Terms {
    pub container: ContainerId,
    pub resources: Arc<Resources>,
    pub extra_heap: Mebibytes,
    /// A larger container would follow this one, so thrashing need not be sat out.
    pub end_thrash: bool,
}
