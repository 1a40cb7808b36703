//! Why an event was refused. Each message names the cause, the arithmetic and the remedy.

use creel_types::{JobId, Resources, Span};

use crate::NodeId;
use crate::config::BadQueues;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    #[error("job {0} is not waiting or running")]
    UnknownJob(JobId),
    #[error("job {0} was already submitted")]
    DuplicateJob(JobId),
    #[error("node {} has not registered", .0.0)]
    UnknownNode(NodeId),
    #[error("no queue `{queue}` takes jobs; choose one of: {}", .known.join(", "))]
    UnknownQueue { queue: String, known: Vec<String> },
    #[error("more than one queue is called `{queue}`; choose one of: {}", .paths.join(", "))]
    AmbiguousQueue { queue: String, paths: Vec<String> },
    #[error("queue {queue} is stopped and takes no new jobs; choose another queue")]
    QueueStopped { queue: String },
    #[error(
        "{user} may not submit to queue {queue}; choose another queue, or ask to be put on its \
         access list"
    )]
    AccessDenied { user: String, queue: String },
    #[error("queue {queue} already has {jobs} jobs and takes {limit}; submit when some have ended")]
    QueueFull { queue: String, jobs: u32, limit: u32 },
    #[error("queue {queue} may not use nodes labelled `{label}`; choose a queue that may")]
    LabelDenied { queue: String, label: String },
    #[error(
        "the time limit of {asked} is over the {limit} that queue {queue} allows; ask for less \
         or choose another queue"
    )]
    TimeLimitTooLong { queue: String, asked: Span, limit: Span },
    #[error(
        "a container asks for {asked}, but the node that comes closest has {closest}; ask for \
         less or add a larger node"
    )]
    LargerThanAnyNode { asked: Box<Resources>, closest: Box<Resources> },
    #[error(
        "the job needs {asked} at once, but queue {queue} allows at most {limit}; ask for less, \
         choose another queue or raise the queue's maximum"
    )]
    LargerThanQueue { queue: String, asked: Box<Resources>, limit: Box<Resources> },
    #[error(
        "the job needs {count} × ({each}) at once{}, but even empty the nodes have room for only \
         {room_for}; ask for fewer or smaller containers, or add nodes",
        .master.as_ref().map(|size| format!(" beside a master of {size}")).unwrap_or_default()
    )]
    GangTooLarge { count: u32, each: Box<Resources>, master: Option<Box<Resources>>, room_for: u64 },
    #[error(
        "the resource `{name}` is one too many: a cluster counts at most {limit} kinds besides \
         memory and cores"
    )]
    TooManyResourceKinds { name: String, limit: usize },
    #[error(
        "queue {queue} still has jobs, so it must stay a leaf; move them or let them end first"
    )]
    QueueInUse { queue: String },
    #[error(transparent)]
    BadQueues(#[from] BadQueues),
}

impl Rejected {
    /// Stable and kebab-case.
    pub fn code(&self) -> &'static str {
        match self {
            Self::UnknownJob(_) => "unknown-job",
            Self::DuplicateJob(_) => "duplicate-job",
            Self::UnknownNode(_) => "unknown-node",
            Self::UnknownQueue { .. } => "unknown-queue",
            Self::AmbiguousQueue { .. } => "ambiguous-queue",
            Self::QueueStopped { .. } => "queue-stopped",
            Self::AccessDenied { .. } => "access-denied",
            Self::QueueFull { .. } => "queue-full",
            Self::LabelDenied { .. } => "label-denied",
            Self::TimeLimitTooLong { .. } => "time-limit-too-long",
            Self::LargerThanAnyNode { .. } => "larger-than-any-node",
            Self::LargerThanQueue { .. } => "larger-than-queue",
            Self::GangTooLarge { .. } => "gang-cannot-start",
            Self::TooManyResourceKinds { .. } => "too-many-resource-kinds",
            Self::QueueInUse { .. } => "queue-in-use",
            Self::BadQueues(_) => "bad-queues",
        }
    }
}
