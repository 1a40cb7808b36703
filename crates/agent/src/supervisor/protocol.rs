//! What an agent and its supervisor say to each other.
//!
//! A supervisor outlives upgrades of its agent and stores these types in its journal, so a new
//! field needs a default, and any other change needs a new [`VERSION`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use creel_api::link::Grant;
use creel_types::node::{Course, ExitReport, TimeLimit};
use creel_types::sizing::Loan;
use creel_types::{ContainerId, Finding, Mebibytes, Span, Time};
use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::tree::Tree;

pub const VERSION: u32 = 1;
/// Counts what was added within the version. From 1, a supervisor answers [`Order::Ping`], keeps
/// time limits, reports courses, starts sandboxes, and records a start before it makes it.
pub const REVISION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Spawn(Box<Spawn>),
    /// TERM, then KILL after `grace`.
    Stop {
        container: ContainerId,
        grace: Span,
        verdict: Option<Verdict>,
    },
    /// The manager has stored these exits.
    Forget(Vec<ContainerId>),
    Ping,
    /// The memory that the node offers. This and the next are only for one that [`Hello::lends`].
    Capacity(Mebibytes),
    /// A container's loan is now for this smaller reservation.
    Lower(ContainerId, Mebibytes),
    /// Only for one that [`Hello::retimes`].
    Retime(ContainerId, TimeLimit),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Hello(Hello),
    Started { container: ContainerId, at: Time, tree: Tree },
    Output(ContainerId),
    Ended(Box<Ended>),
    Pong,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    #[serde(default)]
    pub revision: u32,
    pub enforcement: String,
    /// It takes lent memory back when the node runs short.
    #[serde(default)]
    pub lends: bool,
    /// It changes the time limit of a container that runs.
    #[serde(default)]
    pub retimes: bool,
    pub running: Vec<Running>,
    pub ended: Vec<Ended>,
    /// Of those that run.
    #[serde(default)]
    pub courses: BTreeMap<ContainerId, Course>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Spawn {
    pub terms: Terms,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub directory: PathBuf,
    pub log_cap: Mebibytes,
    #[serde(default)]
    pub limit: Option<TimeLimit>,
    /// It is a sandbox, which starts with the supervisor's rights and gives its command the account's.
    #[serde(default)]
    pub is_sandbox: bool,
}

/// All that a later agent needs to know of a container. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub grant: Grant,
    pub role: Role,
    pub account: Option<Account>,
    pub gpus: Vec<String>,
    /// The `-Xmx` in its command, after growth or a cut.
    pub heap: Option<Mebibytes>,
    /// What its loan took off that.
    #[serde(default)]
    pub heap_cut: Mebibytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loan: Option<Loan>,
    /// Its number among a Spark job's executors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Native,
    /// A YARN container that the manager starts.
    Master,
    /// A YARN container that a master starts.
    Worker,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    pub terms: Terms,
    pub at: Time,
    pub tree: Tree,
    pub has_output: bool,
}

/// The bare facts of an exit. The agent adds what the logs and the watchdog say.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ended {
    pub terms: Terms,
    pub report: ExitReport,
    pub verdict: Option<Verdict>,
    /// It was told to stop, so its exit status is no sign of failure.
    pub stopped: bool,
    #[serde(default)]
    pub course: Option<Course>,
    /// Bytes of its output that the disk did not take.
    #[serde(default)]
    pub lost_output: u64,
}

/// Why the node itself ended a container.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Its processes held this much, or the kernel stopped them at the limit.
    OverLimit(Option<Mebibytes>),
    Thrashing(Box<Finding>),
    Stalled(Box<Finding>),
}

impl Ended {
    /// For a container that nobody saw end.
    pub fn unwitnessed(terms: Terms, report: ExitReport, may_have_run: bool) -> Self {
        let course = Some(Course { may_have_run, ..Course::default() });
        Self { terms, report, verdict: None, stopped: false, course, lost_output: 0 }
    }
}

impl Terms {
    pub fn id(&self) -> ContainerId {
        self.grant.container
    }

    pub fn reserved(&self) -> Mebibytes {
        self.loan.map_or(self.grant.resources.memory, |loan| loan.reserved)
    }

    pub fn has_lent(&self) -> bool {
        self.reserved() < self.grant.resources.memory
    }

    /// Does nothing to a container that has no loan.
    pub fn lower(&mut self, reserved: Mebibytes) {
        self.loan.iter_mut().for_each(|loan| loan.reserved = reserved.min(loan.reserved));
    }
}
