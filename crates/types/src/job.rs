//! A job's state and its use of memory over time.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{BadAmount, Mebibytes, Span, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Waiting,
    Running,
    Succeeded,
    Failed,
    Killed,
}

impl JobState {
    pub const ALL: [Self; 5] =
        [Self::Waiting, Self::Running, Self::Succeeded, Self::Failed, Self::Killed];

    pub fn has_ended(self) -> bool {
        self > Self::Running
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for JobState {
    type Err = BadAmount;

    fn from_str(text: &str) -> Result<Self, BadAmount> {
        let state = Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(text));
        state.ok_or_else(|| BadAmount {
            text: text.into(),
            expected: "waiting, running, succeeded, failed or killed",
        })
    }
}

/// The sums over a job's containers at one moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Sample {
    #[serde(rename = "at_ms")]
    pub at: Time,
    #[serde(rename = "granted_mb")]
    pub granted: Mebibytes,
    #[serde(rename = "used_mb")]
    pub used: Mebibytes,
    #[serde(rename = "heap_mb")]
    pub heap: Mebibytes,
    /// Since the job began.
    #[serde(rename = "gc_ms")]
    pub gc_time: Span,
}

/// A native job's copies. Each is counted once, however often it is retried.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Progress {
    pub succeeded: u32,
    /// With no retry left.
    pub failed: u32,
    pub running: u32,
    pub waiting: u32,
    /// Stopped or never started, because the job ended.
    pub cancelled: u32,
}
