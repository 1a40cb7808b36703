//! The ids that cross process boundaries.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::BadAmount;
use crate::as_text::serde_as_text;

/// A job's number, which a cluster never uses twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobId(pub u32);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One container, written `job.attempt.epoch.number`. It has YARN's parts, so that the two
/// convert without a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub job: JobId,
    /// From 1.
    pub attempt: u32,
    /// The manager's epoch at the grant, so that numbers need no storing to stay unique.
    pub epoch: u32,
    /// From 1, within the attempt and the epoch.
    pub number: u32,
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.job, self.attempt, self.epoch, self.number)
    }
}

impl FromStr for ContainerId {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let parts: Result<Vec<u32>, _> = text.split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok(&[job, attempt, epoch, number]) => {
                Ok(Self { job: JobId(job), attempt, epoch, number })
            }
            _ => Err(BadAmount { text: text.into(), expected: "a container id, such as 7.1.1.2" }),
        }
    }
}

serde_as_text!(ContainerId);
