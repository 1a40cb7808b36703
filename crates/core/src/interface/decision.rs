//! What the scheduler tells its caller to do.

use std::sync::Arc;

use creel_types::{JobId, Resources, Time};

use crate::{GrantId, NodeId, RequestId, Role};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// A gang's grants come together, from one call of `schedule`.
    Grant(Grant),
    /// An unmanaged master may go ahead.
    Admit { job: JobId },
    /// The container will be stopped at `at`, unless its room is no longer needed by then.
    Warn { job: JobId, grant: GrantId, at: Time, beneficiary: JobId },
    /// A warned container's room is no longer needed.
    Reprieve { job: JobId, grant: GrantId },
    /// Stop the container. Its room is taken until `ContainerEnded`. Said once per container.
    Stop { job: JobId, grant: GrantId, cause: StopCause },
    /// Jobs that wait for workers fill the room that those need. Stop this job's containers and send
    /// `JobRestarted`.
    Requeue { job: JobId, beneficiary: JobId },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub id: GrantId,
    pub job: JobId,
    pub request: RequestId,
    pub node: NodeId,
    pub role: Role,
    /// Exactly what the request asked for.
    pub resources: Arc<Resources>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopCause {
    Preempted {
        beneficiary: JobId,
    },
    /// It ran in room held for `holder`, which is now ready to start.
    LoanRevoked {
        holder: JobId,
    },
    TimeLimit,
}
